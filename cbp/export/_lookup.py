"""A model's target encodings as steps of a graph: binary searches for a row's levels, and then for its cells.

Positions are held as floats. They are small whole numbers, which even float32 keeps.
"""

import numpy as np

from cbp._data.lookup import LookupTables, split_keys
from cbp._data.schema import Schema
from cbp.export._graph import Value, where

ALWAYS_WHOLE = 2.0**52  # from this size on


def _canonical(x: Value) -> Value:
    small = where(abs(x) < ALWAYS_WHOLE, x, 0)
    return where(abs(small - small.truncate()) > 0, small.to_float32(), x)


def _find(x: Value, entries: Value, before: Value, last: Value, longest: int) -> Value:
    """The position of x among the ascending entries after `before` and up to `last`; or 0."""
    position = before
    for bit in reversed(range(longest.bit_length())):
        further = position + 2**bit
        further = where(further < last, further, last)
        position = where(x >= entries.at(further), further, position)
    return where(before < position, where(entries.at(position) >= x, position, 0), 0)


def widened(x: Value, tables: LookupTables, schema: Schema) -> Value:
    """The row, and then the columns that the tables add. Levels and cells count from 1, across columns and tables."""
    table = x.graph.table
    known = {at: np.arange(max(codes.values()) + 1.0) for at, codes in schema.categories.items()} | tables.levels
    used, places = np.unique(tables.sources, return_inverse=True)
    (first, second), levels = places.reshape(-1, 2).T, [known[column] for column in used]
    counts = np.array([len(own) for own in levels])
    offsets = counts.cumsum() - counts
    level = _find(
        _canonical(x.take(table("source", used))),
        table("levels", np.concatenate([[0.0], *levels])),
        table("before_levels", offsets * 1.0),
        table("last_level", (offsets + counts) * 1.0),
        int(counts.max()),
    )

    # The cells of one table and first level lie together, as a run in which the second level ascends.
    owner, a, b = split_keys(tables.keys)
    earlier_runs = counts[first].cumsum() - counts[first]
    lengths = np.bincount(earlier_runs[owner] + a, minlength=counts[first].sum() + 1)
    own = level.take(table("first", first))
    run = where(own > 0, own + table("run_offset", (earlier_runs - offsets[first]) * 1.0), 0)
    ends = table("run_ends", np.r_[0.0, lengths.cumsum()])
    seconds = table("seconds", np.r_[0.0, offsets[second][owner] + b])
    cell = _find(level.take(table("second", second)), seconds, ends.at(run), ends.at(run + 1), int(lengths.max()))

    width, added = tables.values.shape[1], np.arange(tables.columns)
    values = table("cell_values", np.r_[np.zeros(width), tables.values.ravel()])
    looked_up = values.at(cell.take(table("owner", added // width)) * width + table("part", added % width * 1.0))
    return x.graph.join(x, looked_up)
