"""Recognises a spreadsheet's last row of totals, by a target that is the sum of the others."""

from collections.abc import Sequence

import numpy as np

from cbp._data.row_error import RowError
from cbp._utils.checks import Array

FEWEST_TERMS = 10
ROUNDING = 1e-3  # as a share of a total, whose terms may have been saved with fewer digits than it was made from
CHANCE = 1e-3  # with which an ordinary row may be taken for a total that lies among the others


@np.errstate(all="ignore")
def sums_of(y: Array) -> Array:
    """For each column of some rows: their sum, sum of squares, count of non-zeros, and largest size."""
    if y.dtype.kind not in "iuf" or not len(y):
        return np.zeros((4, 1))
    y = y.reshape(len(y), -1)
    largest = np.maximum(y.max(axis=0).astype(float), -y.min(axis=0).astype(float))
    squares = np.einsum("ij,ij->j", y, y, dtype=float, casting="same_kind")
    return np.array([y.sum(axis=0, dtype=float), squares, np.count_nonzero(y, axis=0), largest])


@np.errstate(all="ignore")
def require_no_total(earlier: Sequence[Array], y: Array, last_row: int) -> None:
    """`y` holds the last rows, and `earlier` the `sums_of` any parts before them."""
    if y.dtype.kind not in "iuf":
        return
    total = sum((part[0] for part in earlier), y[:-1].sum(axis=0, dtype=float))
    error, size = abs(y[-1] - total), abs(total)
    if not np.count_nonzero(error <= ROUNDING * size):
        return
    parts = np.array(np.broadcast_arrays(*earlier, sums_of(y[:-1])))
    (squares, terms), largest = parts[:, 1:3].sum(axis=0), parts[:, 3].max(axis=0)
    tail = y[-100:].reshape(min(len(y), 100), -1).astype(float)
    # Where signs are mixed, a small sum may be met by chance: the more easily, the coarser the values' common unit.
    unit = np.gcd.reduce(np.round(tail * 1e6).clip(-1e18, 1e18).astype(np.int64)) / 1e6
    is_telling = (size > largest) | ((unit < CHANCE * np.sqrt(squares)) & (size > CHANCE * largest))
    # In a series that doubles, each value is nearly the sum of those before it, so such a small total must be exact.
    is_total = np.where(size > 2.5 * largest, error <= ROUNDING * size, is_telling & (error <= 1e-12 * size))
    if (is_total & (terms >= FEWEST_TERMS) & np.isfinite(size)).any():
        cause = ", is the sum of all the others, as in a spreadsheet's 'Total' row"
        raise RowError("y in the last row, row ", last_row, f"{cause}; drop that row, or move it up if it is data")
