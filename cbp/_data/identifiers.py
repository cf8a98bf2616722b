"""Recognises a numeric ID or row number that leaks y, as it does when a table was sorted by y and then numbered.

Only its name tells such a column from a year or a time step.
"""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from cbp._data.categories import IDENTIFIER_ROWS, IDENTIFIER_SHARE
from cbp._data.schema import Schema
from cbp._utils.checks import Array

# As in "Id", "user_id", "PassengerId" and "ID number", but not "humid", "PAID" or "price_index".
ID_NAME = re.compile(
    r"(?<![^\W_])(?i:id)(?![^\W_])|(?<=[a-z])I[Dd]\b|^(?:id|Id|ID)(?=[A-Z][a-z])"
    r"|(?i:^[\W_]*(?:index|idx|uid|row|level_0|unnamed: 0\.\d+"
    r"|(?:row|record|serial|s[lr]?)[\W_]*(?:id|index|no|nr|num|number|names?))[\W_]*$)|^(?:#|N[or]\.?)$"
)
ID_BINS, Y_BINS, BIN_ROWS = 10, 4, 6
MOST_OUTPUTS = 20  # that are looked at
LEAK = 0.2  # of the most that the bins could tell; a correlation of about 0.7 gives this
SURPRISE = 7  # an ID that says nothing of y passes for a leak with a chance under exp(-SURPRISE)


def named_as_identifiers(schema: Schema) -> list[int]:
    """The numeric columns that have such a name."""
    return [
        at
        for at, name in enumerate(schema.names or ())
        if isinstance(name, str) and ID_NAME.search(name) and at not in schema.categories and at not in schema.times
    ]


def _quantile_bins(values: Array, bins: int) -> Array:
    """Equal values share a bin."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2) * bins / len(values)).astype(np.intp)[places]


def _entropy(codes: Array) -> tuple[float, int]:
    """With its degrees of freedom."""
    shares = np.unique(codes, return_counts=True)[1] / len(codes)
    return float(-(shares * np.log(shares)).sum()), len(shares) - 1


def _predicts(id_bins: Array, y_codes: Array) -> bool:
    """Whether their mutual information is large, and beyond chance by a G-test."""
    (of_ids, id_freedom), (of_y, y_freedom) = _entropy(id_bins), _entropy(y_codes)
    information = of_ids + of_y - _entropy(y_codes.astype(np.intp) * ID_BINS + id_bins)[0]
    freedom, rows = id_freedom * y_freedom, len(y_codes)
    excess = 2 * rows * information - freedom
    by_chance = 2 * math.sqrt(freedom * SURPRISE) + 2 * SURPRISE  # Laurent and Massart's bound for chi-squared
    return excess > max(by_chance, 2 * rows * LEAK * min(of_ids, of_y))


def _leaks(ids: Array, targets: Array) -> bool:
    ids, targets = ids[np.isfinite(ids)], targets[np.isfinite(ids)]
    if len(ids) < IDENTIFIER_ROWS or (ids % 1).any() or len(np.unique(ids)) < IDENTIFIER_SHARE * len(ids):
        return False
    bins = _quantile_bins(ids, min(ID_BINS, len(ids) // BIN_ROWS))
    if targets.ndim == 1:
        return _predicts(bins, targets)
    return any(_predicts(bins, _quantile_bins(output, Y_BINS)) for output in targets.T[:MOST_OUTPUTS])


def require_no_leak(names: Sequence[Any], ids: Array, targets: Array) -> None:
    """`ids` has a column for each name. `targets` are class numbers, or a matrix."""
    if leaking := [name for name, column in zip(names, ids.T, strict=True) if _leaks(column, targets)]:
        raise ValueError(
            f"column {' and column '.join(map(repr, leaking))} of X looks like an identifier or row number, yet it "
            "predicts y, as when a table was sorted by y; the model would score well and then fail on new rows, so "
            "drop it, or rename it if it is a real input"
        )
