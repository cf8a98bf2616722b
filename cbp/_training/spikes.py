"""Tests for a spike on some day of the month, such as a payday. Without one, 31 more inputs would only add noise."""

import numpy as np

from cbp._data.cycles import DAY, Cycles
from cbp._utils.checks import Array

SIGNIFICANCE, FEWEST_MONTHS = 4.0, 3  # the standard errors by which a day must stand out, and the months that show it


def _means(codes: Array, values: Array) -> Array:
    sums = np.column_stack([np.bincount(codes, column) for column in values.T])
    return sums / np.maximum(np.bincount(codes), 1)[:, None]


def has_spike(seconds: Array, targets: Array) -> bool:
    """Each day is compared with those beside it, which removes even a trend that wanders."""
    is_known = np.isfinite(seconds)
    days, places = np.unique(seconds[is_known] // DAY, return_inverse=True)
    if len(days) < 3:
        return False
    calendar = Cycles([(0, "weekday"), (0, "monthday")]).appended(days[1:-1, None] * DAY)
    weekdays, codes = calendar[:, 1:].astype(np.intp).T
    jumps = np.diff(_means(places, targets[is_known]), 2, axis=0)
    jumps -= _means(weekdays, jumps)[weekdays]
    means, counts = _means(codes, jumps), np.bincount(codes)[:, None]
    squares = (jumps - means[codes]) ** 2
    pooled = squares.sum(axis=0) / max(len(codes) - np.count_nonzero(counts), 1)
    variances = np.maximum(_means(codes, squares), pooled + 1e-12)  # one wild day widens its own
    return bool(((counts >= FEWEST_MONTHS) & (counts * means**2 > SIGNIFICANCE**2 * variances)).any())
