"""Permutation importance: the rise in a model's loss when one column is shuffled."""

from dataclasses import replace
from typing import Any

import numpy as np

from cbp._model.pairs import MOST_WORK, Pairs, pair_width, paired, require_time
from cbp._model.prediction import ModelPredictor, outputs_of_rows
from cbp._model.selection import HeldOut
from cbp._nn.dataset import LocalDataset, read_rows
from cbp._utils.checks import Array

PREDICTIONS = 1_000_000  # for all the columns together
FEWEST_PAIRS, ENOUGH_PAIRS = 100, 4000  # however wide the rows; and up to which the shuffle is repeated


def _losses(predictor: ModelPredictor, targets: Array, outputs: Array, unit: Array) -> Array:
    config = predictor.state.components[0].config
    held = HeldOut(config, targets, np.ones(0), unit)
    return held.losses(held.errors(outputs)).mean(axis=1) * (2 if config.loss == "squared_error" else 1)


def output_units(rows: LocalDataset) -> Array:
    """Several outputs of a regression count alike, whatever their units. A single one keeps its own."""
    deviation = rows.targets.std(axis=0) if rows.targets.shape[1:] > (1,) else np.ones(1)
    return np.where(deviation > 0, deviation, 1)


def _swapped(predictor: ModelPredictor, pairs: Pairs) -> tuple[Array, Array, Array]:
    """For each cell that differs: the pair's place, the column, and the outputs with that cell of the second row."""
    pair, cell = pairs.differs.nonzero()
    cells = np.arange(pairs.first.shape[1])
    outputs = pairs.outputs(predictor, pair, lambda part: cells != cell[part, None])
    return pairs.places[pair], pairs.columns[pair, cell], outputs


def rises(predictor: ModelPredictor, rows: LocalDataset, count: int, unit: Array) -> Array:
    """For each column, as a mean over so many pairs of a row and another that gives it the column's value."""
    random = np.random.default_rng(0)
    order, (shuffle, place) = random.permutation(rows.count), np.divmod(np.arange(count), rows.count)
    shift = 1 + random.permutation(rows.count - 1)[shuffle]  # no row is its own donor, or has the same one twice
    takers, donors = rows.take(order[place]), rows.take(order[(place + shift) % rows.count])
    assert takers.index is not None
    assert donors.index is not None
    before = _losses(predictor, takers.targets, outputs_of_rows(predictor.outputs, takers), unit)
    shares, total = takers.row_weights / takers.row_weights.sum(), np.zeros(rows.X.shape[1])
    for pairs in paired(rows.X, takers.index, rows.X, donors.index, predictor.width):
        place, column, outputs = _swapped(predictor, pairs)
        np.add.at(
            total, column, shares[place] * (_losses(predictor, takers.targets[place], outputs, unit) - before[place])
        )
    return total


def importance(predictor: ModelPredictor, X: Any, y: Any) -> dict[Any, float]:
    """The work of `Model.importance`."""
    state = predictor.state
    rows = read_rows(state.schema, state.target, X, y)
    rows = replace(rows, X=state.imputed(rows.X))
    predictor.outputs(rows.X)  # a bad value is refused under its own row's number
    rows, width = rows.weighted_by_class(state.weighting.class_weights), pair_width(rows.X, rows.X)
    if rows.count < 2:
        raise ValueError("importance needs at least 2 rows to shuffle, and X has 1")
    shuffles = min(rows.count - 1, -(-ENOUGH_PAIRS // rows.count))
    count = min(shuffles * rows.count, int(max(min(PREDICTIONS / width, MOST_WORK / 5 / width**2), FEWEST_PAIRS)))
    require_time(count, width, "importance", "pass a sparse X, or train on fewer columns")
    values = rises(predictor, rows, count, output_units(rows))
    names = state.schema.names or range(state.schema.columns)
    return {names[column]: float(values[column]) for column in np.argsort(-values, kind="stable")}
