"""Compares rows with the range that each column had in training."""

from dataclasses import replace

import numpy as np

from cbp._data.matrix import Matrix, chunks, is_sparse
from cbp._model.state import ModelState
from cbp._nn.dataset import LocalDataset
from cbp._utils.checks import Array


def _is_beyond(X: Matrix, ranges: Array) -> Array:
    """For each row. Comparisons with a missing value are false."""
    with np.errstate(over="ignore"):  # a training row stays within the ranges if both are rounded alike
        low, high = ranges.astype(np.float32) if X.dtype == np.float32 else ranges
    if not is_sparse(X):
        return ((low > X) | (high < X)).any(axis=1)
    rows, never_zero = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr)), (low > 0) | (high < 0)
    beyond = np.bincount(rows, never_zero[X.indices], X.shape[0]) < never_zero.sum()  # by a zero that is not stored
    beyond[rows[(X.data < low[X.indices]) | (X.data > high[X.indices])]] = True
    return beyond


def outside(state: ModelState, X: Matrix) -> Array:
    """The work of `Model.outside`, on rows that the schema has read."""
    if state.ranges is None:
        raise ValueError(
            "outside needs the columns' training ranges, and this model has none: it was saved by cbp 0.1.0, made by "
            "from_layers, or trained with no scaling; train it anew, with scale='auto' and no init"
        )
    ranges, found = state.ranges.copy(), np.zeros(X.shape[0], bool)
    ranges[0, list(state.schema.categories)] = 0  # a new category has the code -1
    for part, chunk in chunks(X):
        found[part] = _is_beyond(chunk, ranges)
    return found


def widened_ranges(state: ModelState, rows: LocalDataset) -> Array | None:
    """The model's ranges, with these rows within them."""
    ranges, X = state.ranges, rows.X[:, : state.schema.columns] if state.columns > state.schema.columns else rows.X
    if ranges is None or not any(_is_beyond(chunk, ranges).any() for _, chunk in chunks(X, rows.index)):
        return ranges
    summary = replace(rows, X=X).summary()
    return np.array([np.fmin(ranges[0], summary.low), np.fmax(ranges[1], summary.high)])
