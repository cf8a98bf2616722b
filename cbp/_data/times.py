"""Reads dates, times of day and durations as seconds: since 1970, since midnight, or in all.

A time with a zone keeps its local clock, since that is the one that people's days and weeks follow.
"""

import contextlib
import datetime
import re
from typing import Any, Literal, NamedTuple

import numpy as np

from cbp._data.imports import if_imported
from cbp._data.values import is_missing
from cbp._utils.checks import Array

TimeKind = Literal["date", "time", "duration"]
PLURALS = {"date": "dates", "time": "times of day", "duration": "durations"}
EXAMPLES = {"date": "2025-04-03 or 2025-04-03T14:30", "time": "14:30", "duration": "P1DT2H"}

EPOCH = datetime.datetime(1970, 1, 1)
# These only tell the forms apart, and keep out codes such as "2024-01-31_07", which `fromisoformat` would take.
ISO_TEXT = re.compile(
    r"(?P<date>\d{4}(?:-\d\d-\d\d|/\d\d/\d\d|-W\d\d(?:-\d)?)(?:[T ]\d\d.*)?|\d{8}T\d\d.*)"
    r"|(?P<month>(?:1[89]|2[01])\d\d-\d\d)"
    r"|(?P<time>\d\d?:\d\d.*)"
    r"|(?P<duration>-?P(?:[\d.]+D|(?:\d+D)?T\d.*))"
    r"|(?P<days>-?\d+) days?(?:,? \+?(?P<clock>\d\d?:\d\d.*))?"  # as pandas and Python write a duration
)
DATE_NAME = re.compile(r"(?<![^\W_])(?i:date|day|datetime|timestamp)(?![^\W_])|(?<=[a-z])Date\b")
SERIAL_DAYS = 10_000, 60_000  # a spreadsheet's numbers for 1927 and 2064


class Times(NamedTuple):
    """A column of one kind of time, with NaN for a missing value."""

    kind: TimeKind
    seconds: Array


def times_of_array(array: Array) -> Times | None:
    """None unless its type is datetime64 or timedelta64."""
    if array.dtype.kind == "M":
        return Times("date", (array.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s"))
    if array.dtype.kind == "m":
        is_fine = np.datetime_data(array.dtype)[0] == "ns"
        return Times("duration", (array if is_fine else array.astype("m8[us]")) / np.timedelta64(1, "s"))
    return None


def date_conversion(name: object, numbers: Array) -> str | None:
    """The arguments of pandas.to_datetime for numbers that seem to be dates."""
    if _spell_dates(numbers):
        return "format='%Y%m%d'"
    if isinstance(name, str) and DATE_NAME.search(name) and len(known := numbers[~np.isnan(numbers)]):
        return "unit='D', origin='1899-12-30'" if SERIAL_DAYS[0] < known.min() < known.max() < SERIAL_DAYS[1] else None
    return None


def _spell_dates(numbers: Array) -> bool:
    """Whether some numbers all look like 20250403, as a file's reader leaves such dates."""
    if not ((first := numbers[:100].astype(np.float64)) > 19e6).any() or (first > 21e6).any():
        return False
    distinct = np.unique(numbers[~np.isnan(numbers)]).tolist()
    return len(distinct) > 2 and all(19e6 < one < 21e6 and read_time(f"{one:.15g}T00") for one in distinct)


def _clock(text: str) -> datetime.time:
    return datetime.time.fromisoformat("0" * (text[1] == ":") + text)


def _since_midnight(time: datetime.time) -> datetime.timedelta:
    return datetime.datetime.combine(EPOCH, time, None) - EPOCH


def _parse(text: str) -> Any:
    """Raises ValueError for a form of ISO 8601 with a value that cannot be, such as 30 February."""
    if not (match := ISO_TEXT.fullmatch(text := text.strip())):
        return None
    if match["date"] or match["month"]:
        return datetime.datetime.fromisoformat(text.replace("/", "-") if match["date"] else f"{text}-01")
    if match["time"]:
        return _clock(text)
    if match["duration"]:
        import msgspec

        return msgspec.convert(text, datetime.timedelta)
    return datetime.timedelta(int(match["days"])) + _since_midnight(_clock(match["clock"] or "0:00"))


def read_time(cell: Any, expected: TimeKind | None = None) -> tuple[TimeKind, float] | None:
    """The kind and the seconds of one cell; None unless it is a time of some kind."""
    if isinstance(cell, str):
        is_short_duration = expected == "duration" and ":" in cell[:3]  # Python writes no days if there are none
        with contextlib.suppress(ValueError, OverflowError):
            return read_time(_parse("0 days " * is_short_duration + cell))
    elif is_missing(cell):
        return None
    elif isinstance(cell, datetime.datetime):
        return "date", (datetime.datetime.combine(cell.date(), cell.time()) - EPOCH).total_seconds()
    elif isinstance(cell, datetime.date):
        return "date", (cell - EPOCH.date()).total_seconds()
    elif isinstance(cell, datetime.time):
        return "time", _since_midnight(cell).total_seconds()
    elif isinstance(cell, if_imported("pandas", "Timedelta")):  # which may hold nanoseconds
        return read_time(cell.to_numpy())
    elif isinstance(cell, datetime.timedelta):
        return "duration", cell.total_seconds()
    elif isinstance(cell, if_imported("pandas", "Period")):
        return read_time(cell.start_time)
    elif isinstance(cell, np.generic) and (times := times_of_array(np.asarray(cell))):
        return times.kind, float(times.seconds)
    return None
