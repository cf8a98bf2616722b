"""Decides whether a model can be computed in float32 alone, from its raw columns to its outputs."""

from collections.abc import Iterator

import numpy as np

from cbp._model.component import Component
from cbp._model.state import ModelState
from cbp._utils.checks import Array
from cbp.export._names import column_names, output_names

ROUNDING = 2.0**-24  # at most, as a share of a number's size
TOLERANCE = 1e-3  # on that rounding, as a share of the spread
LARGEST = 1e30  # size, and 1 / spread, that leaves room for values well beyond the data


def _faults(names: list[str], size: Array, spread: Array) -> Iterator[str]:
    for at in np.flatnonzero((np.maximum(size, spread) > LARGEST) | (spread < 1 / LARGEST)):
        yield f"the size of {names[at]}, which is about {max(size[at], spread[at]):.3g}; change its unit"
    for at in np.flatnonzero(ROUNDING * size > TOLERANCE * spread):
        yield (
            f"the digits of {names[at]}, which lies near {size[at]:.3g} with a spread of {spread[at]:.3g}; "
            "subtract a constant from it before you train"
        )


def _column_faults(state: ModelState) -> Iterator[str]:
    names, count = [f"column {name!r}" for name in column_names(state)], state.schema.columns
    names = names if state.schema.names else column_names(state)
    for column, _ in state.schema.cycles:
        if state.schema.times[column] != "time":  # those of one day fit
            yield f"the seconds of {names[column]}, whose hours and days the model counts"
    for inputs in (term.spec.inputs for component in state.components for term in component.terms):
        yield from _faults(names, np.abs(inputs.centre[:count]), 1 / inputs.factor[:count])
    if state.ranges is not None:  # an encoding that does not centre a column hides its spread
        low, high = np.where(np.isfinite(state.ranges).all(axis=0), state.ranges, 0)
        varies = low < high
        yield from _faults(names, np.maximum(-low, high) * varies, np.where(varies, high / 2 - low / 2, 1))
    for column, levels in state.tables.levels.items() if state.tables else ():
        if (levels.astype(np.float32) != levels).any():
            yield f"the digits of {names[column]}, whose exact values the model looks up"


def _output_faults(state: ModelState, component: Component) -> Iterator[str]:
    labels = output_names(state)
    names = [f"output {labels[k]!r}" if state.target.names else labels[k] for k in component.outputs]
    centres, spreads = zip(*(term.output_units(state.target.task) for term in component.terms), strict=True)
    centre, spread = np.sum(centres, axis=0), np.max(spreads, axis=0)
    if component.log_gain is None:
        yield from _faults(names, np.abs(centre), spread)
    else:
        typical = component.log_gain * np.exp(centre)
        yield from _faults(names, typical, typical * spread)


def _weight_faults(component: Component) -> Iterator[str]:
    for network in (network for term in component.terms for network in term.networks):
        if np.abs(network.parameters).max() > LARGEST:
            yield "the size of its weights"
        # A hidden unit bends within about 1 of its bias. An unscaled column that lies far from 0 shows here.
        if any(ROUNDING * np.abs(biases).max() > TOLERANCE for biases in network.biases[:-1]):
            yield "the digits of its hidden biases, which are very large; train with scaling, or with weight_decay"


def require_float32(state: ModelState) -> None:
    with np.errstate(over="ignore"):
        faults = [*_column_faults(state)]
        for component in state.components:
            faults += [*_output_faults(state, component), *_weight_faults(component)]
    if faults:
        raise ValueError(f"this model needs dtype='float64', because float32 cannot hold {faults[0]}")
