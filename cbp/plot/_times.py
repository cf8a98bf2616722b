"""Shows dates, times of day and durations, which a model reads as seconds."""

import datetime
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from cbp._model.state import ModelState
from cbp._utils.checks import Array
from cbp.export._names import column_names, shortened
from cbp.plot import _canvas as canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}


def _dates(seconds: Array) -> Array:
    return np.round(seconds * 1e6).astype("M8[us]")


def written(kind: str, seconds: float) -> str:
    if kind == "duration":
        return "-" * (seconds < 0) + str(datetime.timedelta(seconds=abs(seconds))).removesuffix(", 0:00:00")
    day, clock = str(_dates(np.array(seconds)).astype("M8[s]")).split("T")
    clock = clock.removesuffix(":00")
    return clock if kind == "time" else f"{day} {clock}".removesuffix(" 00:00")


def column_across(ax: "Axes", state: ModelState, column: int, values: Array) -> Callable[[Array], Array]:
    """Gives the x axis to a column of numbers or times, and returns the function that places its values there."""
    name, kind, unit = shortened(column_names(state)[column], 50), state.schema.times.get(column), 1
    if kind == "date":
        dates = canvas.matplotlib("dates")
        ax.xaxis_date()
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=8))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif kind:
        fitting = [word for word in ("second", "minute", "hour", "day") if 3 * SECONDS[word] <= abs(values).max()]
        word = "hour" if kind == "time" else ["second", *fitting][-1]
        name, unit = f"{name} ({word}s)", SECONDS[word]
    if kind in (None, "duration") and canvas.crowds_at_the_low_end(values):
        ax.set_xscale("log")
    ax.set_xlabel(name, **canvas.VERBATIM)
    return _dates if kind == "date" else lambda values: values / unit
