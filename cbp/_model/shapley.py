"""Shapley values: each column's mean gain, over all orders in which a background row's columns can become a row's."""

import math
from typing import Any

import numpy as np

from cbp._data import missing
from cbp._data.matrix import Matrix, dense
from cbp._data.row_error import RowError
from cbp._model.pairs import Pairs, pair_width, paired, require_time
from cbp._model.prediction import ModelPredictor
from cbp._model.surprises import checked
from cbp._utils import checks
from cbp._utils.checks import Array

SAMPLED, EXACT = 4096, 16384  # predictions for one row: those aimed at, and the most that exact values may take
MOST_BACKGROUND = 500  # rows that each explained row is paired with


def _exact(predictor: ModelPredictor, x: Array, background: Array) -> Array:
    """From every subset of the columns."""
    rows, width = background.shape
    subsets, bits = np.arange(2**width), 1 << np.arange(width)
    members = subsets[:, None] & bits > 0
    mixed = np.where(members[:, None], x, background).reshape(-1, width)
    worth = predictor.outputs(mixed).reshape(len(subsets), rows, -1).mean(axis=1)
    chances = np.array([1 / (width * math.comb(width - 1, size)) for size in range(width)] + [0])
    gains = worth[subsets[:, None] | bits] - worth[:, None]
    return np.einsum("sco,s->co", gains, chances[members.sum(axis=1)])


def _walk(predictor: ModelPredictor, pairs: Pairs, order: Array, starts: Array) -> tuple[Array, Array, Array]:
    """Each step from the second rows, whose outputs are `starts`, to the first: its pair's place, column and gain."""
    pair, step = np.take_along_axis(pairs.differs, order, axis=1).nonzero()
    ranks, place = order.argsort(axis=1), pairs.places[pair]
    after = pairs.outputs(predictor, pair, ranks, np.less_equal, step)
    before = np.where(np.diff(pair, prepend=-1)[:, None] > 0, starts[place], np.roll(after, 1, axis=0))
    return place, pairs.columns[pair, order[pair, step]], after - before


def _sampled(
    predictor: ModelPredictor, A: Matrix, first: Array, B: Matrix, second: Array, starts: Array, shares: Array
) -> Array:
    """From a random order for each pair, and its reverse. The two are exact for all that two columns do together."""
    values, random = np.zeros((A.shape[1], predictor.width)), np.random.default_rng(0)
    for pairs in paired(A, first, B, second, predictor.width):
        order = np.argsort(random.random(pairs.first.shape), axis=1)
        for own in (order, order[:, ::-1]):
            place, column, gains = _walk(predictor, pairs, own, starts)
            np.add.at(values, column, gains * shares[place, None] / 2)
    return values


def _summary(predictor: ModelPredictor, background: Matrix, starts: Array) -> tuple[Array, Array, Array]:
    """A sample of a long background, each of its rows' share, and the values of that sample against the whole."""
    count = background.shape[0]
    sample = np.random.default_rng(0).choice(count, MOST_BACKGROUND, replace=False)
    partners, shares = np.arange(count) % MOST_BACKGROUND, np.full(count, 1 / count)
    offset = _sampled(predictor, background, sample[partners], background, np.arange(count), starts, shares)
    return sample, np.bincount(partners) / count, offset


def _of_background(message: str) -> str:
    return message.replace("X", "background", 1)


def explain(predictor: ModelPredictor, X: Any, background: Any) -> Array:
    """The work of `Model.explain`."""
    state = predictor.state
    X, background = checked(state, state.schema.read(X)), state.schema.read(background, "background")
    background = checked(state, background, warn=lambda message, kind: missing.warn(_of_background(message), kind))
    return shapley_values(predictor, X, background)


def shapley_values(predictor: ModelPredictor, X: Matrix, background: Matrix) -> Array:
    """Of rows that have been read and imputed."""
    (rows, columns), count, width = X.shape, background.shape[0], pair_width(X, background)
    if not count:
        raise ValueError("background has no rows")
    remedy = "explain fewer rows in a call, or pass fewer background rows"
    require_time(max(rows * min(count, MOST_BACKGROUND), count), width, "explain", remedy)
    checks.require_memory(8 * rows * predictor.width * columns, "these Shapley values", "explain fewer rows in a call")
    predictor.outputs(X)  # a bad value is refused under its own row's number
    try:
        starts, values = predictor.outputs(background), np.zeros((rows, predictor.width, columns))
    except RowError as error:
        raise ValueError(_of_background(str(error))) from None
    if count * 2**columns <= EXACT:
        for row in range(rows):
            values[row] = _exact(predictor, dense(X[[row]]), dense(background)).T
        return values
    if count > MOST_BACKGROUND:
        second, shares, offset = _summary(predictor, background, starts)
    else:
        second = np.tile(np.arange(count), max(1, int(SAMPLED / 2 / width / count)))
        shares, offset = np.full(len(second), 1 / len(second)), np.zeros(())
    for row in range(rows):
        first = np.full(len(second), row)
        values[row] = (offset + _sampled(predictor, X, first, background, second, starts[second], shares)).T
    return values
