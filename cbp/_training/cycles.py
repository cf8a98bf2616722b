"""Chooses the cycles that each column of times spans, and gives the rows their columns."""

import functools
from dataclasses import replace

import numpy as np

from cbp._data.cycles import DAY, HOUR, PARTS, WEEK, YEAR, Cycles
from cbp._data.schema import Schema
from cbp._data.times import TimeKind
from cbp._nn.dataset import LocalDataset
from cbp._training.prepare import TrainingData
from cbp._training.spikes import has_spike
from cbp._training.target_means.cells import Sample, joined, sample_of
from cbp._utils.checks import Array

SAMPLE_ROWS = 20_000
SLACK = 0.9  # on every length, for clocks that change, months that differ, and a last period that is not quite full
SLIVER = 0.1  # of a part's whole range
# The parts, their period, and the periods that the data must span. In fewer, the parts would only tell the trend again.
RULES = (
    (("minute",), HOUR, 3),
    (("hour", "day sine", "day cosine"), DAY, 1.5),
    (("weekday",), WEEK, 1.5),
    (("day of month",), YEAR / 12, 3),
    (("year sine", "year cosine"), YEAR, 1),
    (("month", "half-year sine", "half-year cosine"), YEAR, 2),
)


def _varies(name: str, seconds: Array) -> bool:
    """Dates that are all in November have much the same year's cosine, so its weights would stay random."""
    part, values = PARTS[name], Cycles([(0, name)]).appended(seconds[:, None])[:, 1]
    return bool(np.ptp(values) > (0 if part.categories else SLIVER * part.width))


def _parts(kind: TimeKind, seconds: Array) -> list[str]:
    """A cycle is left out if the data is too short for it, or too coarse: monthly rows tell nothing of weekdays."""
    distinct = np.unique(seconds[np.isfinite(seconds)])
    if len(distinct) < 3:
        return []
    step = np.diff(distinct).min()
    span = 2 * DAY if kind == "time" else distinct[-1] - distinct[0] + step
    rules = RULES if kind == "date" else RULES[:2] if kind == "time" else RULES[1:3]
    names = [name for names, period, count in rules if step < SLACK * period <= span / count for name in names]
    return [name for name in names if _varies(name, distinct)]


def _choose(times: dict[int, TimeKind], samples: list[Sample]) -> tuple[tuple[int, str], ...]:
    sample, cycles = joined(samples), []
    for (column, kind), seconds in zip(times.items(), sample.X.T, strict=True):
        names = _parts(kind, seconds)
        if "day of month" in names and has_spike(seconds, sample.targets):
            names.append("monthday")
        cycles += [(column, name) for name in names]
    return tuple(cycles)


def _with_columns(schema: Schema, rows: LocalDataset) -> LocalDataset:
    return replace(rows, X=schema.with_cycles(rows.X))


def with_cycles(data: TrainingData, are_settled: bool) -> TrainingData:
    """From here on, training takes the cycles' columns for some of X's own. They `are_settled` by a model as `init`."""
    rows, schema = data.rows, data.schema
    if schema.times and not are_settled:
        samples = rows.keep(functools.partial(sample_of, SAMPLE_ROWS / rows.count, list(schema.times)))
        schema = replace(schema, cycles=rows.compute(functools.partial(_choose, schema.times), samples))
    if not schema.cycles:
        return data
    change = functools.partial(_with_columns, schema)
    validation = data.validation and data.validation.map(change)
    return replace(data, schema=schema.wide, narrow_schema=schema, rows=rows.map(change), validation=validation)
