"""Classifies a single cell as a missing value, a number, a label, or a number or date written as text."""

import datetime
import numbers
import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from decimal import Decimal
from typing import Any

import numpy as np

from cbp._data.imports import if_imported

Value = str | bool | int | float
DATE_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
MOST_LEVELS = 12  # "36 months" and "60 months" are categories, but more values than this are amounts

_DIGITS = r"(?:\d[\d.,'’\s_]*|[.,]\d+)(?:e[-+]?\d+)?"
_SIGNS = r"[-+−–$€£¥₹%()'\s]*"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?\.?"
NUMBER = rf"(?i){_SIGNS}{_DIGITS}{_SIGNS}"
QUANTITY = rf"(?i)[-+−]?{_DIGITS}\s*(\D+)"  # such as "12 kg"
DATE = (
    r"(?i)(?:[a-z]{3,9},?\s)?(?:"
    r"(?:1[89]|2[01])\d\d(?:[-/.]\s?\d\d?[-/.]\s?\d\d?\.?|[-/](?:0[1-9]|1[0-2])|年\d\d?月(?:\d\d?日)?)"
    r"|\d\d?[-/.]\s?\d\d?[-/.]\s?\d\d(?:\d\d)?"
    rf"|(?:\d\d?(?:st|nd|rd|th|\.)?[-\s]?{_MONTH}|{_MONTH}\s\d\d?(?:st|nd|rd|th)?),?[-\s]?\d\d(?:\d\d)?"
    rf"|{_MONTH}(?:[-\s]\d{{4}}|-\d\d)"
    r"|\d\d?:[0-5]\d(?::\d\d(?:\.\d+)?)?"
    r")(?:[T\s,].*)?"
)


def is_missing(cell: Any) -> bool:
    if isinstance(cell, (float, np.floating, Decimal, *DATE_TYPES)):
        return bool(cell != cell)
    return cell is None or isinstance(cell, if_imported("pandas.api.typing", "NAType"))


def normalise_text(text: str) -> str:
    """One form for texts that differ only in spacing, invisible padding, or how their accents are composed."""
    return " ".join(unicodedata.normalize("NFC", text).split()).strip(" \0\u200b\ufeff")


def folded(text: str) -> str:
    """One form for texts that differ only in letter case or character width."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def plain_value(cell: Any) -> Any:
    """A `Value`, or None for a missing value. Any other object stays as it is."""
    if isinstance(cell, str | bytes):
        return normalise_text(cell if isinstance(cell, str) else cell.decode(errors="backslashreplace")) or None
    if is_missing(cell):
        return None
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if isinstance(cell, np.timedelta64):  # which NumPy counts as an integer
        return cell
    if isinstance(cell, numbers.Integral):
        return int(cell)
    return float(cell) if isinstance(cell, numbers.Real | Decimal) else cell


def is_number(value: Value) -> bool:
    """Also if it is written as text, in any usual style."""
    return re.fullmatch(NUMBER, value) is not None if isinstance(value, str) else not isinstance(value, bool)


def is_date(value: Value) -> bool:
    return isinstance(value, str) and re.fullmatch(DATE, value) is not None


def numeric_values(values: Collection[Value]) -> list[Value]:
    """Those of some distinct values that are numbers: bare ones, or many with the same unit."""
    found = (re.fullmatch(QUANTITY, value) for value in values if isinstance(value, str))
    units: dict[Value, str] = {match[0]: match[1] for match in found if match}
    usual = {unit for unit, count in Counter(units.values()).items() if count > MOST_LEVELS}
    return [value for value in values if is_number(value) or units.get(value) in usual]


def parse_text(text: str) -> Value | None:
    """The boolean or number that a CSV reader would make of this text."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for kind in (int, float):
        try:
            return kind(text) if any(map(str.isdigit, text)) and "_" not in text else None
        except ValueError:
            pass
    return None
