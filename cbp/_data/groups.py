"""Reads the labels of the groups that are held out together."""

import hashlib
from typing import Any

import numpy as np

from cbp._data.row_error import RowError
from cbp._data.table import as_cells, library_table, of_array
from cbp._data.values import plain_value
from cbp._utils.checks import Array


def _hash(label: Any) -> int:
    """7 and 7.0 are one label, as a reader may guess a column's type anew for each part of a file."""
    text = str(int(label) if isinstance(label, float) and label.is_integer() else label)
    return int.from_bytes(hashlib.blake2b(text.encode(errors="backslashreplace"), digest_size=8).digest())


def read_groups(groups: Any, rows: int, index: Array | None) -> Array:
    """A hash of the label of each row in `index`, which is the same in any process and on any part of the data."""
    if isinstance(groups, str):
        raise ValueError(f"groups must have one label for each row; pass the column itself, as table[{groups!r}]")
    table = library_table(groups, "groups") or of_array(np.atleast_1d(as_cells(groups, "groups")), "groups")
    if (table.rows, table.width) != (rows, 1):
        raise ValueError(f"groups must have one label for each of {rows} rows, not {table.rows} × {table.width}")
    cells, codes = table.column(0).factorize()
    labels, codes = list(map(plain_value, cells)), codes if index is None else codes[index]
    if (missing := np.array([label is None for label in labels])[codes]).any():
        row = missing.argmax() if index is None else index[missing.argmax()]
        raise RowError("groups has a missing value in row ", int(row), "; give that row a group, or drop it")
    return np.array(list(map(_hash, labels)), np.uint64)[codes]
