"""Writes a model as a C99 header.

Each global name is NAME, an underscore and one word, so the headers of different names cannot clash, and no keyword can
arise. The user's text appears only in string literals.
"""

import hashlib
import os
import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from cbp._model.state import ModelState
from cbp._utils import checks
from cbp._utils.atomic import write_atomically
from cbp._utils.checks import Array
from cbp._utils.version import VERSION
from cbp.export._c_text import code_function, names_function
from cbp.export._float32 import require_float32
from cbp.export._formula import Formula
from cbp.export._graph import LEAK, Value, stacked
from cbp.export._metadata import column_kinds, time_units
from cbp.export._names import column_names, output_names

LONGEST_EXPRESSION = 90  # characters; a longer one is given a name
_TYPES = {"float32": "float", "float64": "double", "int64": "long", "bool": "unsigned char"}
_SPECIAL = {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY"}
# {f} is the suffix of the precision. Each expression passes a NaN on.
_ACTIVATIONS = {
    "relu": "{y} < 0 ? 0 : {y}",
    "leaky_relu": "{y} < 0 ? {leak}{f} * {y} : {y}",
    "sigmoid": "1 / (1 + exp{f}(-{y}))",
    "bipolar_sigmoid": "tanh{f}({y} / 2)",
    "tanh": "tanh{f}({y})",
    "silu": "{y} / (1 + exp{f}(-{y}))",
    "softplus": "({y} < 0 ? 0 : {y}) + log1p{f}(exp{f}(-fabs{f}({y})))",
    "exp": "exp{f}({y})",
}
_OPERATIONS = {
    "add": "({0} + {1})",
    "subtract": "({0} - {1})",
    "multiply": "({0} * {1})",
    "divide": "({0} / {1})",
    "abs": "fabs({0})",
    "sqrt": "sqrt({0})",
    "exp": "exp({0})",
    "log": "log({0})",
    "sin": "sin({0})",
    "sigmoid": "(1 / (1 + exp(-{0})))",
    "truncate": "trunc({0})",
    "to_float32": "(float){0}",
    "is_zero": "(double)({0} == 0)",
    "ramp": "({0} < 0 ? 0 : {0} > 1 ? 1 : {0})",
    "less": "({0} < {1})",
    "at_least": "({0} >= {1})",
    "isnan": "(isnan({0}) != 0)",
    "where": "({0} ? {1} : {2})",
    "cast": "({type}){0}",
}
_NO_FAST_MATH = """\
#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "this model fills in NaN, which -ffast-math hides; add -fno-finite-math-only"
#endif
"""


def _numbers(values: Array) -> list[str]:
    """With enough digits to give the same bits."""
    spell = {"float32": "{:.8e}f", "float64": "{!r}"}.get(values.dtype.name, "{:d}").format
    texts = list(map(spell, values.ravel().tolist()))
    for i in np.flatnonzero(~np.isfinite(values)):
        texts[i] = f"({_TYPES[values.dtype.name]}){_SPECIAL[repr(values.flat[i].item())]}"
    return texts


def _in_float(code: str) -> str:
    """The same code, with float for each double: as a type, in a call to math.h, and as a constant."""
    code = re.sub(r"\b(fabs|sqrt|exp|log|log1p|sin|tanh|trunc)\(", r"\1f(", re.sub(r"\bdouble\b", "float", code))
    with np.errstate(over="ignore"):  # the limit on a float64 network's inputs becomes infinite
        return re.sub(
            r"\b\d+(\.\d+(e[+-]\d+)?|e[+-]\d+)\b", lambda number: _numbers(np.array([number[0]], np.float32))[0], code
        )


def _table(name: str, values: Array, dtype: str) -> list[str]:
    with np.errstate(over="ignore"):
        values = values.astype(dtype) if values.dtype == np.float64 else values
    texts, step = _numbers(values), 4 if values.dtype.kind == "f" else 16
    rows = [f"    {', '.join(texts[i : i + step])}," for i in range(0, len(texts), step)]
    return [f"static const {_TYPES[values.dtype.name]} {name}[{len(texts)}] = {{", *rows, "};"]


def _block(head: str, lines: list[str]) -> list[str]:
    return [f"{head} {{", *(f"    {line}" if line else "" for line in lines), "}"]


def _each(count: int, index: str = "i") -> str:
    return f"for (long {index} = 0; {index} < {count}; {index}++)"


def _activation(name: str, y: str, units: int, real: str) -> list[str]:
    each, f = _each(units), "f" if real == "float" else ""
    if name == "identity":
        return []
    if name == "softmax":
        return [
            f"{real} top = {y}, sum = 0;".replace("[i]", "[0]"),
            f"{each} if ({y} > top) top = {y};",
            f"{each} sum += {y} = exp{f}({y} - top);",
            f"{each} {y} /= sum;",
        ]
    return [f"{each} {y} = {_ACTIVATIONS[name].format(y=y, f=f, leak=LEAK)};"]


class Element(NamedTuple):
    """The C expression for element i of a value, with the declarations that it needs before it."""

    text: str
    declarations: tuple[str, ...] = ()


class Function:
    """The C function that computes a formula. Steps that go element by element share a loop, and need no array."""

    def __init__(self, formula: Formula) -> None:
        self.tables: dict[str, Array] = {}
        self.statements: list[str] = []
        self.elements: dict[Value, Element] = {}
        self.arrays: set[Value] = set()
        self.uses = Counter(operand for step in formula.steps for operand in step.operands)
        for step in formula.steps:
            self._spell(step)
        self._loop(formula.result, "out[i] =")

    def _spell(self, step: Value) -> None:
        name, values = step.name, [operand for operand in step.operands if isinstance(operand, Value)]
        if step.operation in _OPERATIONS:
            self._expression(step)
        elif step.operation == "take":
            self.elements[step] = Element(f"{self._array(values[0])}[{self.elements[values[1]].text}]")
        elif step.operation == "at":
            text, declarations = self.elements[values[1]]
            self.elements[step] = Element(f"{values[0].name}[(long){text}]", declarations)
        elif step.operation == "table":
            self.tables[name] = step.data
        elif step.operation == "sum":
            self.statements.append(f"double {name}[1] = {{0}};")
            self._loop(values[0], f"{name}[0] +=")
        elif step.operation == "join":
            self.statements.append(f"double {name}[{step.width}];")
            for k, part in enumerate(values):
                self._loop(part, f"{name}[{sum(one.width for one in values[:k])} + i] =")
        elif step.operation == "softmax":
            self.statements.append(f"double {name}[{step.width}];")
            self._loop(values[0], f"{name}[i] =")
            self.statements += _block("/* softmax */", _activation("softmax", f"{name}[i]", step.width, "double"))
        elif step.operation == "networks":
            self._networks(step, values[0])
        if step not in self.elements:
            self._mark_as_array(step)

    def _expression(self, step: Value) -> None:
        operands = [
            self.elements[operand] if isinstance(operand, Value) else Element(_numbers(np.array([operand]))[0])
            for operand in step.operands
        ]
        text = _OPERATIONS[step.operation].format(*(operand.text for operand in operands), type=_TYPES[step.dtype])
        declarations = tuple(dict.fromkeys(line for operand in operands for line in operand.declarations))
        if step.operation == "to_float32":  # which -ffast-math would skip
            text, declarations = f"(double){step.name}_i", (*declarations, f"volatile float {step.name}_i = {text};")
        elif self.uses[step] > 1 or len(text) > LONGEST_EXPRESSION:
            declaration = f"const {_TYPES[step.dtype]} {step.name}_i = {text};"
            text, declarations = f"{step.name}_i", (*declarations, declaration)
        self.elements[step] = Element(text, declarations)

    def _loop(self, value: Value, assignment: str) -> None:
        text, declarations = self.elements[value]
        self.statements += _block(_each(value.width), [*declarations, f"{assignment} {text};"])

    def _mark_as_array(self, value: Value) -> None:
        self.arrays.add(value)
        self.elements[value] = Element(f"{value.name}[{'i' if value.width > 1 else 0}]")

    def _array(self, value: Value) -> str:
        """The name of an array that holds the value."""
        if value not in self.arrays:
            self.statements.append(f"{_TYPES[value.dtype]} {value.name}[{value.width}];")
            self._loop(value, f"{value.name}[i] =")
            self._mark_as_array(value)
        return value.name

    def _networks(self, step: Value, inputs: Value) -> None:
        """A loop over the networks m. A layer's table holds their values one after another."""
        name, real, source, lines = step.name, _TYPES[inputs.dtype], self._array(inputs), []
        for h, layer in enumerate(stacked(step.data), 1):
            (_, fan_in, units), activation, y = layer.weights.shape, layer.activation, f"layer{h}[i]"
            weights, biases, has_biases = f"{name}_w{h}", f"{name}_b{h}", layer.biases is not None
            self.tables[weights] = layer.weights
            if layer.biases is not None:
                self.tables[biases] = layer.biases
            product = f"{_each(units)} {y} += {source}[j] * {weights}[(m * {fan_in} + j) * {units} + i];"
            skip = [f"if ({source}[j] == 0) continue;"] if h == 1 else []  # as most one-hot inputs are
            lines += [
                f"{real} layer{h}[{units}]; /* {activation} */",
                f"{_each(units)} {y} = {f'{biases}[m * {units} + i]' if has_biases else 0};",
                *_block(_each(fan_in, "j"), [*skip, product]),
                *_activation(activation, y, units, real),
                "",
            ]
            source = f"layer{h}"
        each, count = _each(step.width), len(step.data)
        self.statements += [
            f"double {name}[{step.width}] = {{0}};",
            *_block(_each(count, "m"), [*lines, f"{each} {name}[i] += (double){source}[i];"]),
            f"{each} {name}[i] /= {count};",
        ]


def to_c(state: ModelState, path: str | os.PathLike[str], name: str, dtype: Any) -> None:
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        raise ValueError(
            f"name must be a C identifier (ASCII letters, digits and _, with no digit first), not {name!r}"
        )
    formula = Formula(state)
    function, imputes = Function(formula), np.isnan(state.stand_ins).any()  # whether training met missing values
    dtype, statements = checks.precision(dtype), function.statements
    if dtype == "float32":
        require_float32(state)
        statements = list(map(_in_float, statements))
    real, tables = _TYPES[dtype], [line for table in function.tables.items() for line in _table(*table, dtype)]
    units = "".join(f"\n   A {kind} is in {unit}." for kind, unit in time_units(state).items())
    body = "\n".join(
        [
            "#include <math.h>",
            _NO_FAST_MATH if imputes else "",
            f"#define {name}_INPUTS {formula.input.width}",
            f"#define {name}_OUTPUTS {formula.result.width}",
            "",
            names_function(f"{name}_column", "The name of x[i], in UTF-8.", column_names(state)),
            names_function(f"{name}_kind", f"The kind of x[i].{units}", column_kinds(state)),
            names_function(f"{name}_label", "The class or name of out[i], in UTF-8.", output_names(state)),
            *([code_function(name, real, state.schema)] if state.schema.categories else []),
            f"/* From one row, x[{name}_INPUTS], to out[{name}_OUTPUTS]. A row that cannot be used gives NaN. */",
            *_block(f"static inline void {name}_outputs(const {real} *x, {real} *out)", [*tables, "", *statements]),
        ]
    )
    # Guarded by content: a second model under the same name must be a compile error, and not be skipped in silence.
    guard = f"CBP_{hashlib.sha256(body.encode()).hexdigest()[:16].upper()}_H"
    title = f"{state.parameter_count:,} weights, for {state.target.task}"
    text = f"/* {title}. Written by cbp {VERSION}. */\n#ifndef {guard}\n#define {guard}\n\n{body}\n\n#endif\n"
    write_atomically(path, [text.encode("ascii")])
