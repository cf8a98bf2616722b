"""A calculation on one row, recorded as a list of array operations for an export to spell in its own language.

operation                      operands                 result
input                                                   the encoded row
table                                                   `data`, an array
add, subtract, multiply,       values or numbers        element by element; each passes a NaN on
  divide, abs, sqrt, exp, log,
  sin, sigmoid
truncate, to_float32           a finite value           rounded towards 0, or to the nearest float32; still float64
is_zero, ramp                  a value                  1 or 0; the value held within 0 and 1. A NaN may be lost
less, at_least, isnan          values or numbers        booleans; a comparison with NaN is false
where                          booleans, a, b           a where true, else b
take                           a value, a table         the elements at the table's positions
at                             a table, a value         the table's elements at the value's positions
join                           values                   their elements, one value's after another's
sum, softmax                   a value                  along the row
cast                           a value                  the same, in the precision of the networks that take it
networks                       a cast value             the mean output of the networks in `data`, in float64
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cbp._utils.checks import Array
from cbp.network import Network

LEAK = 0.01  # leaky_relu's slope below 0


class Layer(NamedTuple):
    """The weights, biases and activation of one layer of a network."""

    weights: Array  # (fan_in, fan_out)
    biases: Array | None
    activation: str


def layers_of(network: Network) -> list[Layer]:
    layers = zip(network.weights, network.biases, (*network.activation, network.output_activation), strict=True)
    return [Layer(weights, biases if network.bias else None, name) for weights, biases, name in layers]


def stacked(networks: list[list[Layer]]) -> Iterator[Layer]:
    """The layers of equal networks, with a further first axis for the network."""
    for layers in zip(*networks, strict=True):
        weights, biases, activations = zip(*layers, strict=True)
        yield Layer(np.stack(weights), None if biases[0] is None else np.stack(biases), activations[0])


def _operator(operation: str, dtype: str = "float64") -> Callable[..., "Value"]:
    return lambda *operands: operands[0].graph.apply(operation, *operands, dtype=dtype)


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """One step of a graph, and the row of numbers that it gives. Python's operators record further steps."""

    graph: "Graph"
    name: str  # an identifier, unique in the graph
    operation: str
    operands: tuple["Value | float", ...]
    width: int
    dtype: str
    data: Any = None

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("multiply")
    __sub__, __truediv__, __abs__ = _operator("subtract"), _operator("divide"), _operator("abs")
    __lt__, __ge__, isnan = _operator("less", "bool"), _operator("at_least", "bool"), _operator("isnan", "bool")
    sqrt, exp, log, sin = _operator("sqrt"), _operator("exp"), _operator("log"), _operator("sin")
    sigmoid, softmax = _operator("sigmoid"), _operator("softmax")
    truncate, to_float32 = _operator("truncate"), _operator("to_float32")
    is_zero, ramp = _operator("is_zero"), _operator("ramp")

    def __gt__(self, number: float) -> "Value":
        return self.graph.apply("less", number, self, dtype="bool")

    def __rsub__(self, number: float) -> "Value":
        return self.graph.apply("subtract", number, self)

    def take(self, positions: "Value") -> "Value":
        return self.graph.record("take", (self, positions), positions.width)

    def at(self, positions: "Value") -> "Value":
        return self.graph.record("at", (self, positions), positions.width)

    def sum(self) -> "Value":
        return self.graph.record("sum", (self,), 1)

    def cast(self, dtype: str) -> "Value":
        return self.graph.record("cast", (self,), self.width, dtype)


def where(condition: Value, a: Value | float, b: Value | float) -> Value:
    return condition.graph.apply("where", condition, a, b)


class Graph:
    """A list of steps, each after its operands. The first is the input, and the last is the result."""

    def __init__(self, columns: int) -> None:
        self.steps: list[Value] = []
        self._uses: Counter[str] = Counter()  # of each name
        self.input = self.record("input", (), columns, name="x")

    @property
    def result(self) -> Value:
        return self.steps[-1]

    def record(
        self, operation: str, operands: Any, width: int, dtype: str = "float64", data: Any = None, name: str = "v"
    ) -> Value:
        self._uses[name] += 1
        name += str(self._uses[name]) if self._uses[name] > 1 else ""
        self.steps.append(Value(self, name, operation, operands, width, dtype, data))
        return self.steps[-1]

    def apply(self, operation: str, *operands: Value | float, dtype: str = "float64") -> Value:
        """An operation that is as wide as its widest operand."""
        width = max(operand.width for operand in operands if isinstance(operand, Value))
        return self.record(operation, tuple(o if isinstance(o, Value) else float(o) for o in operands), width, dtype)

    def table(self, name: str, values: Array) -> Value:
        return self.record("table", (), len(values), values.dtype.name, values, name)

    def join(self, *parts: Value) -> Value:
        return self.record("join", parts, sum(part.width for part in parts))

    def networks(self, name: str, networks: tuple[Network, ...], inputs: Value) -> Value:
        return self.record("networks", (inputs,), networks[0].sizes[-1], data=[*map(layers_of, networks)], name=name)
