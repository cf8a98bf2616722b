"""The columns that a date, time or duration adds to its row: its places in the day, the week, the month and the year.

Each is made from the seconds v by a few steps of v = ⌊((a v + b) mod c) / d⌋, which the exports can take too. Those
for the Gregorian calendar count years from 1 March, so that a leap day comes last.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cbp._data.matrix import Matrix, chunks, dense
from cbp._utils import checks
from cbp._utils.checks import Array

MINUTE, HOUR, DAY, WEEK, YEAR = 60, 3600, 86_400, 604_800, 31_556_952
ERA = 146_097  # days in 400 years
NO_STEP = (1, 0, 2**30, 1)


class Part(NamedTuple):
    """How one column is made. A wave is then the sine of (frequency × v + shift), with v's fraction put back."""

    steps: tuple[tuple[int, int, int, int], ...]
    categories: int = 0  # none for a number
    frequency: float = 0.0
    shift: float = 0.0
    width: float = 2.0  # of a number's whole range


def _waves(name: str, period: int) -> dict[str, Part]:
    steps, frequency = ((1, 0, period, 1),), 2 * math.pi / period
    return {f"{name} sine": Part(steps, 0, frequency), f"{name} cosine": Part(steps, 0, frequency, math.pi / 2)}


_DAY_OF_YEAR = (1, 719_468 * DAY, ERA * DAY, DAY), (4, 3, ERA, 4), (4, 3, 1461, 4)
PARTS = {
    "minute": Part(((1, 0, HOUR, MINUTE),), width=60),
    "hour": Part(((1, 0, DAY, HOUR),), 24),
    **_waves("day", DAY),
    "weekday": Part(((1, 3 * DAY, WEEK, DAY),), 7),  # from Monday
    "day of month": Part((*_DAY_OF_YEAR, (5, 2, 153, 5)), width=31),  # from 0, as is the month
    "monthday": Part((*_DAY_OF_YEAR, (5, 2, 153, 5)), 31),
    "month": Part((*_DAY_OF_YEAR, (5, 2 + 2 * 153, 12 * 153, 153)), 12),
    **_waves("year", YEAR),
    **_waves("half-year", YEAR // 2),
}


class Cycles:
    """Makes the columns for some pairs of a source column and the name of a part."""

    def __init__(self, pairs: Sequence[tuple[int, str]]) -> None:
        parts = [PARTS[name] for _, name in pairs]
        depth = max(len(part.steps) for part in parts)
        steps = [(*part.steps, *[NO_STEP] * (depth - len(part.steps))) for part in parts]
        self.sources = np.array([column for column, _ in pairs], np.int64)
        self.steps = np.array(steps, np.float64).transpose(1, 2, 0).copy()  # by step, coefficient and column
        self.frequency, self.shift = np.array([(part.frequency, part.shift) for part in parts]).T.copy()

    def _angles(self, X: Array) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            counts = stepped(seconds := X[:, self.sources], self.steps, np.floor)
            return counts, (counts + seconds % 1) * self.frequency + self.shift

    def appended(self, X: Matrix) -> Array:
        rows, width = X.shape[0], X.shape[1] + len(self.sources)
        checks.require_memory(8 * rows * width, "encoding X", "use fewer rows, or cbp.dask")
        wide = np.empty((rows, width))
        wide[:, : X.shape[1]] = dense(X)
        for _, chunk in chunks(wide):
            counts, angles = self._angles(chunk)
            chunk[:, X.shape[1] :] = np.sin(angles, out=counts, where=self.frequency > 0)
        return wide

    def add_slopes(self, X: Array, slopes: Array) -> None:
        """The chain rule, from the waves among the last columns to their sources. Counts are flat between steps."""
        rates = np.nan_to_num(np.cos(self._angles(X)[1]) * self.frequency)
        for place, source in enumerate(self.sources, -len(self.sources)):
            slopes[..., source] += slopes[..., place] * rates[:, place, None]


def stepped(v: Any, steps: Any, floor: Callable[[Any], Any]) -> Any:
    """For arrays, or for the values of an export's graph."""
    for a, b, c, d in steps:
        v = v * a + b
        v = floor((v - floor(v / c) * c) / d)
    return v
