"""The function that a model computes, written once for all exports as a graph of array operations.

A value that the model would refuse becomes NaN when it is scaled, and from there reaches every output.
"""

import functools
import operator
from collections.abc import Callable, Hashable

import numpy as np

from cbp._data.encoding import Encoding, Shape
from cbp._data.input_checks import largest_input
from cbp._model.calibration import FLOOR, Calibration
from cbp._model.component import Component, Term
from cbp._model.prediction import LARGEST_EXPONENT
from cbp._model.state import ModelState
from cbp._utils.checks import Array
from cbp.export._cycles import with_cycles
from cbp.export._graph import Graph, Value, where
from cbp.export._lookup import widened


def _at_least(value: Value, low: float) -> Value:
    return where(value < low, low, value)


def _at_most(value: Value, high: float) -> Value:
    return where(value >= high, high, value)


def _soft(u: Value) -> Value:
    size = abs(u)
    return u / where(size < 1e9, (u * u + 1).sqrt(), size)  # the square might overflow


_SHAPES: dict[Shape, Callable[[Value], Value]] = {
    Shape.LINEAR: lambda u: u,
    Shape.SOFT: _soft,
    Shape.ONE_HOT: Value.is_zero,
    Shape.MISSING: lambda u: u,
    Shape.RAMP: Value.ramp,
    Shape.LOG: lambda u: where(u < 1, u - 1, _at_most(_at_least(u, 1), 1e30).log()),
}


def _calibrated(outputs: Value, calibration: Calibration) -> Value:
    link, low = calibration.link, calibration.low
    if link == "identity":
        logits = outputs
    elif link == "softmax":
        logits = _at_least(outputs, FLOOR).log()
    else:
        chances = (outputs - low) / (1 - low)
        logits = (_at_least(chances, FLOOR) / _at_least(1 - chances, FLOOR)).log()
    u = logits * calibration.scale + outputs.graph.table("calibration_offset", calibration.offset)
    if link == "identity":
        floor = None if calibration.floor is None else outputs.graph.table("floor", calibration.floor)
        return u if floor is None else where(u < floor, floor, u)
    return u.softmax() if link == "softmax" else u.sigmoid() * (1 - low) + low


def _content(encoding: Encoding) -> Hashable:
    return encoding.centre.tobytes(), encoding.factor.tobytes(), encoding.fill.tobytes(), encoding.features


class Formula(Graph):
    """The graph from an encoded row to a model's outputs. Its arrays are the model's own, so copy any that you keep."""

    def __init__(self, state: ModelState) -> None:
        super().__init__(state.schema.columns)
        self._state, x = state, self.input
        if not np.isnan(state.stand_ins).all():
            x = where(x.isnan(), self.table("stand_in", state.stand_ins), x)
        x = with_cycles(x, state.schema.calendar) if state.schema.calendar else x
        self._row = widened(x, state.tables, state.schema.wide) if state.tables else x
        self._checks: list[Value] = []  # each is 0, or NaN for a row that the model would refuse
        self._inputs = self._encode_all([term for component in state.components for term in component.terms])
        outputs = functools.reduce(operator.add, [*map(self._weighted, state.components), *self._checks])
        if state.calibration:
            _calibrated(outputs, state.calibration)

    def _encode_all(self, terms: list[Term]) -> dict[tuple[Encoding, str], Value]:
        """The networks' inputs, for each encoding and precision. Equal encodings are computed once."""
        groups: dict[Hashable, list[Term]] = {}
        for term in terms:
            groups.setdefault(_content(term.spec.inputs), []).append(term)
        inputs: dict[tuple[Encoding, str], Value] = {}
        for group in groups.values():
            dtypes = sorted({term.spec.architecture.dtype for term in group})
            encoded = self._encode(group[0].spec.inputs, min(map(largest_input, dtypes)))
            casts = {dtype: encoded.cast(dtype) for dtype in dtypes}
            inputs |= {(term.spec.inputs, dtype): casts[dtype] for term in group for dtype in dtypes}
        return inputs

    def _encode(self, encoding: Encoding, limit: float) -> Value:
        x = self._row
        z = (x - self.table("centre", encoding.centre)) * self.table("factor", encoding.factor)
        z = where(abs(z) < limit, z, np.nan)
        if not np.isnan(encoding.fill).all():
            z = where(x.isnan(), self.table("fill", encoding.fill), z)
        return self._features(encoding, x, z) if encoding.features else z

    def _features(self, encoding: Encoding, x: Value, z: Value) -> Value:
        """The inputs of each shape are computed together, and then put back in their order."""
        self._checks.append(z.sum() * 0)  # as no input need pass a column's NaN on
        shapes, columns, slope, offset, gain = map(np.array, zip(*encoding.features, strict=True))
        parts = []
        for shape in map(Shape, np.unique(shapes)):
            own = shapes == shape
            source = where(x.isnan(), 1, 0) if shape == Shape.MISSING else z
            u = source.take(self.table("column", columns[own].astype(np.int64)))
            if shape != Shape.MISSING:
                u = self._times(u, "slope", slope[own]) + self.table("offset", offset[own])
            parts.append(self._times(_SHAPES[shape](u), "gain", gain[own]))
        if len(parts) == 1:
            return parts[0]
        return self.join(*parts).take(self.table("order", shapes.argsort(kind="stable").argsort()))

    def _times(self, value: Value, name: str, factors: Array) -> Value:
        return value if (factors == 1).all() else value * self.table(name, factors)

    def _term(self, name: str, term: Term) -> Value:
        mean = self.networks(name, term.networks, self._inputs[term.spec.inputs, term.spec.architecture.dtype])
        centre, spread = term.output_units(self._state.target.task)
        return mean * self.table("output_spread", spread) + self.table("output_centre", centre)

    def _weighted(self, component: Component) -> Value:
        """A component's share of each of the model's outputs."""
        y = functools.reduce(operator.add, map(self._term, ("networks", "linear"), component.terms))
        if component.log_gain is not None:
            y = _at_most(y, LARGEST_EXPONENT).exp() * self.table("log_gain", component.log_gain)
        if len(self._state.components) == 1:
            return y
        places, weights = np.zeros(self._state.outputs, np.int64), np.zeros(self._state.outputs)
        places[component.outputs], weights[component.outputs] = range(y.width), component.weights
        if y.width < len(places):  # the others get 0 times its first output, which passes a NaN on
            y = y.take(self.table("place", places))
        return y * self.table("share", weights)
