"""The columns that a model's dates and times add, as steps of a graph."""

from cbp._data.cycles import Cycles, stepped
from cbp.export._graph import Value, where
from cbp.export._lookup import ALWAYS_WHOLE


def _floor(x: Value) -> Value:
    small = where(abs(x) < ALWAYS_WHOLE, x, 0)  # only these may be cast to integers
    whole = small.truncate()
    return x - small + where(small < whole, whole - 1, whole)


def with_cycles(x: Value, cycles: Cycles) -> Value:
    """The row, and then its cycles' columns."""
    table = x.graph.table
    steps = [[table("cycle_step", coefficient) for coefficient in step] for step in cycles.steps]
    seconds, frequency = x.take(table("clock", cycles.sources)), table("frequency", cycles.frequency)
    counts = stepped(seconds, steps, _floor)
    angles = (counts + (seconds - _floor(seconds))) * frequency + table("shift", cycles.shift)
    return x.graph.join(x, where(frequency > 0, angles.sin(), counts))
