"""Writes a model as an ONNX graph.

ONNX Runtime has no float64 kernel for Softplus, LeakyRelu or, in older releases, IsNaN, so these are spelled out.
A value has the shape (width, rows), in which it gathers whole lines and not single numbers.
"""

import json
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from cbp._model.state import ModelState
from cbp._utils.atomic import write_atomically
from cbp._utils.extras import require
from cbp._utils.version import VERSION
from cbp.export._formula import Formula
from cbp.export._graph import LEAK, Layer, Value, stacked
from cbp.export._metadata import metadata

OPSET, IR_VERSION = 13, 7  # those of ONNX 1.8; the onnx package's own defaults are too new for most runtimes


class Nodes:
    """A collector of ONNX nodes. `g("Add", a, b)` names a new value; an operand is such a name, or a constant."""

    def __init__(self) -> None:
        self.onnx = require("onnx", "onnx", "to_onnx")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.dtype = "float64"  # of a plain Python number

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        name = f"{operator.lower()}_{len(self.nodes)}"
        inputs = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        self.nodes.append(self.onnx.helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def constant(self, value: Any) -> str:
        array = value if isinstance(value, np.ndarray) else np.array(value, self.dtype)
        self.constants.append(self.onnx.numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def cast(self, value: str, source: str, dtype: str) -> str:
        if source == dtype:
            return value
        return self("Cast", value, to=self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _one_plus_exp(g: Nodes, x: str) -> str:
    return g("Add", g("Exp", x), 1)


def _flat(g: Nodes, table: str) -> str:
    return g("Reshape", table, np.array([-1], np.int64))


# ONNX Runtime's Sigmoid loses the digits of small values, and older releases cannot load x * Sigmoid(x) in float64.
_FUNCTIONS: dict[str, Callable[..., str]] = {
    "identity": lambda g, x: x,
    "relu": lambda g, x: g("Relu", x),
    "leaky_relu": lambda g, x: g("Max", x, g("Mul", x, LEAK)),
    "sigmoid": lambda g, x: g("Reciprocal", _one_plus_exp(g, g("Neg", x))),
    "bipolar_sigmoid": lambda g, x: g("Tanh", g("Mul", x, 0.5)),
    "tanh": lambda g, x: g("Tanh", x),
    "silu": lambda g, x: g("Div", x, _one_plus_exp(g, g("Neg", x))),
    "softplus": lambda g, x: g("Add", g("Relu", x), g("Log", _one_plus_exp(g, g("Neg", g("Abs", x))))),
    "exp": lambda g, x: g("Exp", x),
    "softmax": lambda g, x: g("Softmax", x, axis=-2),
    "isnan": lambda g, x: g("Not", g("Equal", x, x)),
    "take": lambda g, x, positions: g("Gather", x, _flat(g, positions)),
    "at": lambda g, table, positions: g("Gather", _flat(g, table), g.cast(positions, "float64", "int64")),
    "truncate": lambda g, x: g.cast(g.cast(x, "float64", "int64"), "int64", "float64"),
    # Older releases drop two casts in a row.
    "to_float32": lambda g, x: g("Neg", g.cast(g("Neg", g.cast(x, "float64", "float32")), "float32", "float64")),
    "is_zero": lambda g, x: g.cast(g("Equal", x, 0), "bool", "float64"),
    "ramp": lambda g, x: g("Clip", x, 0, 1),
    "join": lambda g, *parts: g("Concat", *parts, axis=0),
    "sum": lambda g, x: g("ReduceSum", x, np.array([0], np.int64)),
}
_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "abs": "Abs",
    "sqrt": "Sqrt",
    "log": "Log",
    "sin": "Sin",
    "less": "Less",
    "at_least": "GreaterOrEqual",
    "where": "Where",
}


def _networks(g: Nodes, networks: list[list[Layer]], y: str) -> str:
    """All at once, along a further first axis."""
    g.dtype = dtype = networks[0][0].weights.dtype.name
    for weights, biases, activation in stacked(networks):
        y = g("MatMul", weights.mT, y)
        y = _FUNCTIONS[activation](g, y if biases is None else g("Add", y, biases[..., None]))
    g.dtype = "float64"
    return g("Div", g("ReduceSum", g.cast(y, dtype, "float64"), np.array([0], np.int64), keepdims=0), len(networks))


def _spell(g: Nodes, step: Value, *operands: Any) -> str:
    if step.operation == "table":
        return g.constant(step.data[:, None])
    if step.operation == "cast":
        return g.cast(operands[0], "float64", step.dtype)
    if step.operation == "networks":
        return _networks(g, step.data, *operands)
    if step.operation in _OPERATORS:
        return g(_OPERATORS[step.operation], *operands)
    return _FUNCTIONS[step.operation](g, *operands)


def to_onnx(state: ModelState, path: str | os.PathLike[str]) -> None:
    formula, g = Formula(state), Nodes()
    spelled: dict[Value | float, str] = {formula.input: g("Transpose", "X")}
    for step in formula.steps[1:]:
        spelled[step] = _spell(g, step, *(spelled.get(operand, operand) for operand in step.operands))
    g("Transpose", spelled[formula.result])
    g.nodes[-1].output[0] = "outputs"
    helper = g.onnx.helper
    source, result = (
        helper.make_tensor_value_info(name, g.onnx.TensorProto.DOUBLE, ["rows", value.width])
        for name, value in (("X", formula.input), ("outputs", formula.result))
    )
    model = helper.make_model(
        helper.make_graph(g.nodes, "cbp", [source], [result], g.constants),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="cbp",
        producer_version=VERSION,
    )
    facts = {key: json.dumps(value) for key, value in metadata(state).items()}
    helper.set_model_props(model, facts | {"task": state.target.task})
    write_atomically(path, [model.SerializeToString()])
