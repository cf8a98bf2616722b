"""Gives the values of a categorical column their codes, and finds the codes of later values."""

import functools
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbp._data.columns import Column
from cbp._data.missing import warn
from cbp._data.row_error import RowError
from cbp._data.times import EXAMPLES, PLURALS, TimeKind, read_time
from cbp._data.values import Value, folded, is_date, is_number, numeric_values, parse_text, plain_value
from cbp._utils.checks import Array
from cbp.errors import DataWarning

MOST_VALUES = 50_000  # remembered for a column
MOST_CODES = 1000
RARE_ROWS, RARE_SHARE = 5, 0.01  # a rare value is under both
IDENTIFIER_ROWS, IDENTIFIER_SHARE = 20, 0.9  # in fewer rows, even a category's values may all differ
UNSEEN = -1
SHORT_CODE = 2  # letters, up to which case often has a meaning, as in "mW" and "MW"

AS_CATEGORIES = "if its values are categories, give it a categorical type"
DATE_REMEDY = "convert it with its format named, for example by pandas.to_datetime(column, format='%d/%m/%Y')"


@dataclass(frozen=True)
class DistinctValues:
    """A column's distinct values, with None for a missing value, and the count of rows in use that hold each."""

    values: list[Value | None]
    counts: list[int]
    codes: Array
    index: Array | None
    place: str  # "column 'a' of X"

    def error(self, code: int, what: str, remedy: str) -> RowError:
        """About the first row that holds this value."""
        found = self.codes == code
        row = found.argmax() if self.index is None else self.index[found[self.index].argmax()]
        return RowError(f"{self.place} has {what} {self.values[code]!r:.60} in row ", int(row), remedy)


def distinct_cells(column: Column, index: Array | None, place: str) -> DistinctValues:
    """Values that only rows outside `index` hold become missing. Objects that are no `Value` stay as they are."""
    cells, codes = column.factorize()
    counts = np.bincount(codes if index is None else codes[index], minlength=len(cells)).tolist()
    values = [plain_value(cell) if count else None for cell, count in zip(cells, counts, strict=True)]
    return DistinctValues(values, counts, codes, index, place)


def read_distinct(column: Column, index: Array | None, place: str) -> DistinctValues:
    return as_values(distinct_cells(column, index, place), column.is_categorical)


def as_values(distinct: DistinctValues, is_categorical: bool) -> DistinctValues:
    """Refuses other objects than text, numbers and booleans, unless they are categories."""
    values, place = distinct.values, distinct.place
    for code, value in enumerate(values):
        if value is None or isinstance(value, Value):
            continue
        if is_categorical:  # of intervals, periods and the like
            values[code] = str(value)
        elif time := read_time(value):
            raise ValueError(
                f"{place} holds {PLURALS[time[0]]}, such as {value}, where other rows or training have other values; "
                "give the column one type"
            )
        else:
            raise ValueError(
                f"{place} holds {type(value).__name__} values, such as {value!r:.60}; "
                "turn it into real numbers or text, or drop it"
            )
    return distinct


def why_no_time(value: Any) -> str:
    """About the value that keeps a column from being read as times."""
    if read_time(value):
        return f"but of several kinds, of which {value!r} is one; give the column one type"
    if is_date(value):
        return f"such as {value!r}, which is ambiguous or not valid ISO 8601 ({EXAMPLES['date']}); {DATE_REMEDY}"
    return f"but also {value!r:.60}; make that a missing value (see na_values= of pandas.read_csv)"


def _order(value: Value) -> tuple[bool, Any]:
    return isinstance(value, str), value


def _commonest(counts: Mapping[Value, int], most: int) -> list[Value]:
    """Ties are broken by value, so that the order of the rows does not matter."""
    return sorted(counts, key=lambda value: (-counts[value], _order(value)))[:most]


@dataclass(frozen=True)
class ValueCounts:
    """The number of rows that hold each value of a column. `rows` includes those of values too rare to be kept."""

    counts: dict[Value, int]
    rows: int
    is_categorical: bool

    @classmethod
    def bounded(cls, counts: Mapping[Value, int], rows: int, is_categorical: bool) -> "ValueCounts":
        kept = counts if len(counts) <= MOST_VALUES else _commonest(counts, MOST_VALUES)
        return cls({value: counts[value] for value in kept}, rows, is_categorical)

    @classmethod
    def of(cls, distinct: DistinctValues, is_categorical: bool) -> "ValueCounts":
        counts: Counter[Value] = Counter()
        for code, (value, count) in enumerate(zip(distinct.values, distinct.counts, strict=True)):
            _require_finite(distinct, code)
            if value is not None:
                counts[value] += count
        return cls.bounded(counts, counts.total(), is_categorical)

    def merge(self, other: "ValueCounts") -> "ValueCounts":
        counts = Counter(self.counts) + Counter(other.counts)
        return self.bounded(counts, self.rows + other.rows, self.is_categorical or other.is_categorical)

    def _are_most(self, values: list[Value]) -> bool:
        """Whether these make up most of the rows, or most of the distinct values."""
        return 2 * len(values) > len(self.counts) or 2 * sum(self.counts[value] for value in values) > self.rows

    def _require_categories(self, place: str) -> None:
        if self._are_most(dates := list(filter(is_date, self.counts))):
            stray = next((value for value in self.counts if not read_time(value)), dates[0])
            raise ValueError(f"{place} holds dates or times as text, {why_no_time(stray)}; {AS_CATEGORIES}")
        texts = [value for value in self.counts if isinstance(value, str)]
        if self._are_most(numeric_values(self.counts)):
            strays = [text for text in texts if not is_number(text)] or [
                text for text in texts if parse_text(text) is None
            ]
            example = (strays or texts)[0]
            raise ValueError(
                f"{place} holds numbers stored as text, or text among numbers, such as {example!r}; convert it to "
                f"numbers, with NaN for missing values (see decimal=, thousands= and na_values= of pandas.read_csv); "
                f"{AS_CATEGORIES}"
            )
        distinct = len(self.counts) + self.rows - sum(self.counts.values())
        if self.rows >= IDENTIFIER_ROWS and distinct >= IDENTIFIER_SHARE * self.rows:
            raise ValueError(
                f"{place} looks like an identifier or free text, since nearly all of its values differ, such as "
                f"{texts[0]!r:.60}; drop it; {AS_CATEGORIES}"
            )

    def codes(self, place: str, in_detail: bool = False) -> dict[Value, int]:
        """Each value's code; none if the column holds just numbers and missing values.

        `in_detail` is for target encoding, which can use any value that repeats, where one-hot inputs need common ones.
        """
        kinds = set(map(type, self.counts))
        if not self.is_categorical and kinds != {bool}:
            if str not in kinds:
                return {}
            self._require_categories(place)
        counts = _join_spellings(self.counts)
        return _assign_codes(counts if self.is_categorical else _without_slips(counts, place), self.rows, 0, in_detail)

    def extend(self, known: Mapping[Value, int]) -> dict[Value, int]:
        """`known`, with further codes for values that are new, or that shared a code and are common in these rows."""
        matcher, sharing = CategoryMatcher(known), Counter(known.values())
        new: Counter[Value] = Counter()
        rare: Counter[Value] = Counter()
        for value, count in self.counts.items():
            matches = matcher.matches(value)
            if matches is None:  # which reading the rows will report
                continue
            if not matches:
                new[matcher.in_known_type(value)] += count
            elif sharing[known[matches[0]]] > 1:
                rare[matches[0]] += count
        counts = _join_spellings(new)
        counts = {value: counts[value] for value in _commonest(counts, max(MOST_VALUES - len(known), 0))}
        first = max(sharing) + 1
        for value in _common(counts | rare, self.rows, first):
            if value in rare and sharing[known[value]] > 1:  # the last one to share a code keeps it
                sharing[known[value]] -= 1
                counts[value] = rare[value]
        return {**known, **_assign_codes(counts, self.rows, first)}


def _join_spellings(counts: Mapping[Value, int]) -> dict[Value, int]:
    """A reader that guesses types by chunks gives both 1 and "1"."""
    joined = dict(counts)
    for text in sorted(value for value in counts if isinstance(value, str)):
        if (parsed := parse_text(text)) in joined:
            joined[text] += joined.pop(parsed)
    return joined


def _without_slips(counts: dict[Value, int], place: str) -> dict[Value, int]:
    """A rare text joins the one common value from which it differs only in case or width, as it would at prediction."""
    apart = []
    for form, spellings in CategoryMatcher(counts).lookalikes.items():
        common = [text for text in spellings if counts[text] >= RARE_ROWS]
        if len(common) == 1 < len(spellings):
            counts[common[0]] = sum(map(counts.pop, spellings))
        elif len(common) > 1 and len(form) > SHORT_CODE:
            apart.append(common)
    if apart:
        listed = " and ".join(f"{text!r:.60} ({counts[text]:,} rows)" for text in apart[0])
        warn(
            f"{place} has values that differ only in letter case or width, such as {listed}, which stay separate "
            "categories; spell them alike, or give the column a categorical type if they do differ",
            DataWarning,
        )
    return counts


def _common(counts: Mapping[Value, int], rows: int, taken: int, in_detail: bool = False) -> list[Value]:
    """The values that earn a code of their own, commonest first, when so many codes are taken."""
    least, most = min(2 if in_detail else RARE_ROWS, RARE_SHARE * rows), MOST_VALUES if in_detail else MOST_CODES
    return [value for value in _commonest(counts, max(most - taken, 0)) if counts[value] >= least]


def _assign_codes(counts: Mapping[Value, int], rows: int, first: int, in_detail: bool = False) -> dict[Value, int]:
    """From `first`, a code for each common value, and then one that the rest share."""
    codes = {
        value: code for code, value in enumerate(sorted(_common(counts, rows, first, in_detail), key=_order), first)
    }
    return {value: codes.get(value, first + len(codes)) for value in sorted(counts, key=_order)}


def _require_finite(distinct: DistinctValues, code: int) -> None:
    if distinct.values[code] in (math.inf, -math.inf):
        raise distinct.error(code, "the infinite value", "; replace it, or drop the row")


def to_numbers(distinct: DistinctValues) -> Array:
    """The column as float64, with NaN for a missing value."""
    texts = [code for code, value in enumerate(distinct.values) if isinstance(value, str)]
    if texts:
        code = next((code for code in texts if parse_text(str(distinct.values[code])) is None), texts[0])
        raise distinct.error(
            code, "the text", ", but training saw no text there; convert it to numbers, with NaN for missing values"
        )
    try:
        return np.array(distinct.values, dtype=np.float64)[distinct.codes]
    except OverflowError:
        raise ValueError(f"{distinct.place} has a whole number that is too large for float64; rescale it") from None


def time_kind(distinct: DistinctValues) -> TimeKind | None:
    """The kind of time that all of the values are, if there is one."""
    values = [value for value in distinct.values if value is not None]
    if not (values and read_time(values[0])):
        return None
    kinds = {time[0] if time else None for time in map(read_time, values)}
    if kinds == {"time", "duration"} and all(isinstance(value, str) for value in values):
        return "duration"
    return kinds.pop() if len(kinds) == 1 else None


def to_seconds(distinct: DistinctValues, kind: TimeKind) -> Array:
    """The column as float64, with NaN for a missing value."""
    seconds = []
    for code, value in enumerate(distinct.values):
        time = (kind, math.nan) if value is None else read_time(value, kind)
        if not time or time[0] != kind:
            remedy = f", but training saw {PLURALS[kind]} there; give it that type, or text like {EXAMPLES[kind]}"
            if not time and is_date(value or ""):
                remedy = f", which is ambiguous or not valid ISO 8601 ({EXAMPLES[kind]}); {DATE_REMEDY}"
            raise distinct.error(code, "the value", remedy)
        seconds.append(time[1])
    return np.array(seconds)[distinct.codes]


class CategoryMatcher:
    """Finds a value among a column's known categories.

    File readers guess each column's type anew, so 7, 7.0 and "7" find one another, as do True and "true".
    Text also finds the one known value from which it differs only in case or character width.
    """

    def __init__(self, known: Mapping[Value, int]) -> None:
        self.known = known

    @functools.cached_property
    def kinds(self) -> set[type]:
        return set(map(type, self.known))

    @functools.cached_property
    def lookalikes(self) -> dict[str, list[Value]]:
        """The known texts that have each folded form."""
        lookalikes: dict[str, list[Value]] = {}
        for text in self.known:
            if isinstance(text, str):
                lookalikes.setdefault(folded(text), []).append(text)
        return lookalikes

    @functools.cached_property
    def spellings(self) -> dict[Value, list[Value]]:
        """The known texts that spell each number or boolean."""
        spellings: dict[Value, list[Value]] = {}
        for text in self.known:
            if isinstance(text, str) and (parsed := parse_text(text)) is not None:
                spellings.setdefault(parsed, []).append(text)
        return spellings

    def matches(self, value: Value) -> list[Value] | None:
        """The known values that it stands for, all of one code. None if it is ambiguous, or of the wrong type."""
        if value in self.known:
            return [value]
        if isinstance(value, str) and len(alike := self.lookalikes.get(folded(value), [])) == 1:
            return alike
        parsed = parse_text(value) if isinstance(value, str) else value
        if self.kinds == {bool}:
            is_foreign = parsed not in (0, 1)
        elif isinstance(value, str):
            is_foreign = parsed is None and str not in self.kinds
        else:  # a float this large may have been rounded from a known whole number
            is_rounded = isinstance(value, float) and abs(value) > 2**53
            is_foreign = is_rounded or (self.kinds == {str} and not self.spellings)
        if isinstance(value, str):
            matches = [parsed] if parsed is not None and parsed in self.known else []
        else:
            matches = self.spellings.get(value, [])
        return None if is_foreign or len({self.known[match] for match in matches}) > 1 else matches

    def in_known_type(self, value: Value) -> Value:
        """A new value as it is to be remembered, so that a column of numbers or booleans stays one."""
        parsed = parse_text(value) if isinstance(value, str) and str not in self.kinds else value
        return bool(parsed) if self.kinds == {bool} else value if parsed is None else parsed


def to_codes(distinct: DistinctValues, matcher: CategoryMatcher) -> Array:
    """The column as category codes, with NaN for a missing value and UNSEEN for an unknown category."""
    known = matcher.known
    table = [math.nan if value is None else known.get(value, UNSEEN) for value in distinct.values]
    if UNSEEN not in table:
        return np.array(table, np.float32)[distinct.codes]
    for code, value in enumerate(distinct.values):
        if table[code] != UNSEEN or value is None:
            continue
        _require_finite(distinct, code)
        matches = matcher.matches(value)
        if matches is None:
            raise distinct.error(
                code,
                "the value",
                f", which cannot be matched with the categories that the model was trained on, such as "
                f"{list(known)[:3]}; give the column the type that it had in training",
            )
        table[code] = known[matches[0]] if matches else UNSEEN
    return np.array(table, np.float32)[distinct.codes]
