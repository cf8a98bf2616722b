"""Imputes missing values in columns that had none in training, and warns of it."""

import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cbp._data.matrix import Matrix, chunks, is_sparse
from cbp._utils.checks import Array
from cbp.errors import DataWarning

MOST_NAMED = 10


def count_missing(X: Matrix, index: Array | None = None) -> Array:
    """For each column."""
    counts = np.zeros(X.shape[1], np.int64)
    for _, chunk in chunks(X, index):
        if (is_missing := np.isnan(chunk.data if is_sparse(chunk) else chunk)).any():
            np.add.at(counts, chunk.indices[is_missing] if is_sparse(chunk) else is_missing.nonzero()[1], 1)
    return counts


def imputed(X: Matrix, stand_ins: Array) -> Matrix:
    """A copy. A column whose stand-in is NaN keeps its missing values."""
    if not is_sparse(X):
        return np.where(np.isnan(X), stand_ins, X)
    return type(X)((np.where(np.isnan(X.data), stand_ins[X.indices], X.data), X.indices, X.indptr), shape=X.shape)


def warn(message: str, category: type[Warning]) -> None:
    """At the line that called cbp, however deep this call is."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("cbp."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_of_columns(what: str, counts: Array, names: Sequence[Any] | None, warn: Callable[..., None] = warn) -> None:
    """Lists the columns that have a count of rows, if any has."""
    if not (columns := np.flatnonzero(counts).tolist()):
        return
    listed = ", ".join(
        f"column {names[at] if names else at!r} ({counts[at]:,} row{'s' * int(counts[at] > 1)})"
        for at in columns[:MOST_NAMED]
    )
    rest = f" and {len(columns) - MOST_NAMED:,} more" if len(columns) > MOST_NAMED else ""
    warn(f"{what} {listed}{rest}", DataWarning)


def warn_of_missing(counts: Array, names: Sequence[Any] | None, name: str, warn: Callable[..., None] = warn) -> None:
    what = f"{name} has missing values where training had none, so typical values stand in:"
    warn_of_columns(what, counts, names, warn)
