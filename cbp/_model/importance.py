"""Permutation importance: the rise in a model's loss when one column is shuffled."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from cbp._data.matrix import Matrix
from cbp._model.pairs import MOST_WORK, pair_width, paired, require_time
from cbp._model.prediction import ModelPredictor
from cbp._model.selection import HeldOut
from cbp._model.surprises import checked
from cbp._nn.dataset import LocalDataset, read_rows
from cbp._utils.checks import Array

PREDICTIONS = 1_000_000  # for all the columns together
FEWEST_PAIRS, ENOUGH_PAIRS = 100, 4000  # however wide the rows; and up to which the shuffle is repeated


def chosen(rows: LocalDataset, count: int) -> LocalDataset:
    """So many rows in a random order, or all of them again and again. Rare classes come first, at a lower weight."""
    sizes = np.bincount(rows.targets)[rows.targets] if rows.targets.ndim == 1 and count < rows.count else 1
    keys = np.random.default_rng(0).random(rows.count) * sizes
    order = keys.argsort()
    if count < rows.count:  # priority sampling: a row's weight is divided by its chance
        rows = replace(rows, weights=rows.row_weights * np.maximum(sizes / keys[order[count]], 1))
    return rows.take(np.resize(order, count))


def _output_units(targets: Array) -> Array:
    """Several outputs of a regression count alike, whatever their units. A single one keeps its own, if squares fit."""
    size = np.abs(targets).max(axis=0).astype(np.float64) + 1e-300
    if targets.shape[1:] <= (1,) and 1e-100 < size.max() < 1e100:
        return np.ones(1)
    deviation = np.atleast_1d((targets / size).std(axis=0) * size)
    return np.where(deviation > 0, deviation, 1)


def losses(predictor: ModelPredictor, unit: Array, targets: Array, outputs: Array) -> Array:
    """Of each row. A squared error is not halved."""
    config = predictor.state.components[0].config
    held = HeldOut(config, targets, np.ones(0), unit)
    return held.losses(held.errors(outputs)).mean(axis=1) * (2 if config.loss == "squared_error" else 1)


def rises(predictor: ModelPredictor, rows: LocalDataset, donors: Matrix, loss: Callable[..., Array]) -> Array:
    """For each column, the mean rise in `loss(targets, outputs)` when each row takes its donor's value."""
    X, places, total = rows.gathered(), np.arange(rows.count), np.zeros(predictor.state.schema.columns)
    before, shares = loss(rows.targets, predictor.outputs(X)), rows.row_weights / rows.row_weights.sum()
    for pairs in paired(X, places, donors, places, predictor.width):
        pair, cell = pairs.differs[:, : len(total)].nonzero()
        place, cells = pairs.places[pair], np.broadcast_to(np.arange(pairs.first.shape[1]), pairs.first.shape)
        after = loss(rows.targets[place], pairs.outputs(predictor, pair, cells, np.not_equal, cell))
        np.add.at(total, pairs.columns[pair, cell], shares[place] * (after - before[place]))
    return total


def importance(predictor: ModelPredictor, X: Any, y: Any) -> dict[Any, float]:
    """The work of `Model.importance`."""
    state = predictor.state
    rows = read_rows(state.schema, state.target, X, y)
    rows = replace(rows, X=checked(state, rows.X))
    predictor.outputs(rows.X)  # a bad value is refused under its own row's number
    rows, width = rows.weighted_by_class(state.weighting.class_weights), pair_width(rows.X, rows.X)
    if rows.count < 2:
        raise ValueError("importance needs at least 2 rows to shuffle, and X has 1")
    shuffles = min(rows.count - 1, -(-ENOUGH_PAIRS // rows.count))
    count = min(shuffles * rows.count, int(max(min(PREDICTIONS / width, MOST_WORK / 5 / width**2), FEWEST_PAIRS)))
    require_time(count, width, "importance", "pass a sparse X, or train on fewer columns")
    # Each shuffle is a shift along one random order, so no row is its own donor, or has the same one twice.
    order = np.random.default_rng(0).random(rows.count).argsort()  # that of `chosen`, where it takes every row
    shuffle, place = divmod(np.arange(count), rows.count)
    takers, unit = chosen(rows, count), _output_units(rows.targets)
    donors = rows.take(order[(place + 1 + shuffle) % rows.count]).gathered()
    values = rises(predictor, takers, donors, functools.partial(losses, predictor, unit))
    names = state.schema.names or range(state.schema.columns)
    return {names[column]: float(values[column]) for column in np.argsort(-values, kind="stable")}
