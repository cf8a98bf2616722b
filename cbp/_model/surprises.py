"""Finds the new categories and far numbers in some rows, and warns of them."""

import functools
from collections.abc import Callable

import numpy as np

from cbp._data import missing
from cbp._data.matrix import Matrix, chunks, is_sparse
from cbp._data.schema import Schema
from cbp._model.state import ModelState
from cbp._nn.dataset import Dataset, LocalDataset
from cbp._utils.checks import Array

FAR = 10  # widths of the training range
WIDE = 100  # columns that start or end at zero, from which X counts as sparse
NEAR_ZERO = 0.1  # of its width: the most for a sparse column's typical value


def _pooled(ranges: Array, typical: Array) -> Array:
    """The sparse columns of a wide X share one range, since the few values of a rare word say little of its next."""
    if len(typical) < WIDE:
        return ranges
    low, high = ranges
    is_sparse_column = (low <= 0) & (high >= 0) & (np.abs(typical) <= NEAR_ZERO * (high - low)) & (high < np.inf)
    if np.count_nonzero(is_sparse_column & ((low == 0) | (high == 0))) < WIDE:
        return ranges
    return np.where(
        is_sparse_column & (low < high), [[low[is_sparse_column].min()], [high[is_sparse_column].max()]], ranges
    )


def limits(state: ModelState) -> Array:
    """Of shape (2, columns): the lowest and the highest value that raise no warning."""
    schema = state.schema
    found = np.full((2, schema.columns), np.inf)
    found[0] = -np.inf
    if state.ranges is not None:
        with np.errstate(over="ignore"):
            low, high = _pooled(state.ranges, state.typical[: schema.columns])
            # A column that was constant has no width to go by.
            margin = np.where(high - low > 1e-9 * np.abs(high), FAR * (high - low), np.inf)
            found = np.array([low - margin, high + margin])
    found[0, schema.closed_columns(state.weighting.rows)] = 0  # a new category has the code -1
    return found


def count_beyond(X: Matrix, limits: Array, index: Array | None = None) -> Array | None:
    """For each column; None if there are none. A missing value is not beyond, and nor is a zero that is not stored."""
    found = []
    for _, chunk in chunks(X, index):
        values, own = (chunk.data, limits[:, chunk.indices]) if is_sparse(chunk) else (chunk, limits)
        if np.count_nonzero(is_beyond := (values < own[0]) | (values > own[1])):
            columns = chunk.indices[is_beyond] if is_sparse(chunk) else is_beyond.nonzero()[1]
            found.append(np.bincount(columns[np.isfinite(values[is_beyond])], None, X.shape[1]))  # infinity is an error
    return np.sum(found, axis=0) if found else None


def warn_of_beyond(counts: Array, schema: Schema, name: str, warn: Callable[..., None] = missing.warn) -> None:
    new, coded = np.zeros_like(counts), list(schema.categories)
    new[coded] = counts[coded]
    far = f"{name} has values beyond the training range by over {FAR} times its width, as if the unit had changed:"
    missing.warn_of_columns(far, counts - new, schema.names, warn)
    unseen = f"{name} has categories that training did not see, which get neutral inputs:"
    missing.warn_of_columns(unseen, new, schema.names, warn)


def _count_part(limits: Array, rows: LocalDataset) -> Array:
    X = rows.X[:, : limits.shape[1]] if rows.X.shape[1] > limits.shape[1] else rows.X
    counts = count_beyond(X, limits, rows.index)
    return np.zeros(limits.shape[1], np.int64) if counts is None else counts


def check_training_rows(state: ModelState, rows: Dataset, name: str) -> None:
    """Warns of the surprises in rows that were passed to `train`, which may lie on a cluster."""
    warn_of_beyond(rows.compute(sum, rows.keep(functools.partial(_count_part, limits(state)))), state.schema, name)


def checked(
    state: ModelState, X: Matrix, index: Array | None = None, warn: Callable[..., None] = missing.warn
) -> Matrix:
    """Rows that the schema has read, imputed, with a warning for each kind of surprise in those in `index`."""
    if (counts := count_beyond(X, limits(state), index)) is not None:
        warn_of_beyond(counts, state.schema, "X", warn)
    return state.imputed(X, index, warn)
