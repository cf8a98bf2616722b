"""The schema, which records the columns that a model was trained on, and reads new rows to match them."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cbp._data.categories import (
    RARE_ROWS,
    CategoryMatcher,
    ValueCounts,
    as_values,
    distinct_cells,
    read_distinct,
    time_kind,
    to_codes,
    to_numbers,
    to_seconds,
)
from cbp._data.columns import Column
from cbp._data.cycles import PARTS, Cycles
from cbp._data.matrix import CHUNK_ITEMS, Matrix, as_matrix, is_sparse, require_width
from cbp._data.missing import warn
from cbp._data.row_error import RowError, joined
from cbp._data.table import Table, as_cells, is_pandas, is_series, named_table, of_array, plain_name, require_separated
from cbp._data.times import TimeKind, date_conversion, read_time
from cbp._data.values import folded, normalise_text, plain_value
from cbp._utils import checks
from cbp._utils.checks import Array
from cbp.errors import DataWarning

FEW_CELLS = 4096  # up to here, a loop over cells is quicker than a call for each column
QUICK_TYPES = {float, int, type(None), *(np.dtype(code).type for code in np.typecodes["AllInteger"] + "fd")}
GROUP = 8  # columns that are copied together, so that each cache line of the matrix is written about once
MANY_RARE = 10  # values, after which a new one is no surprise
SAVED_INDEXES = ("Unnamed: 0", "", "__index_level_0__")  # as the readers of pandas, Polars and Arrow name them


def open_columns(X: Any, name: str, columns: int | None = None) -> Table | Matrix:
    """X as a table, or as a matrix if it is nothing but numbers without names."""
    if isinstance(X, Table):
        return X
    if not is_sparse(X):
        if table := named_table(X, name):
            return table
        X = as_cells(X, name)
        if X.dtype.kind in "OUSTMm":
            return of_array(X, name, columns)
    return as_matrix(X, name, columns)


def _describe_column(names: Sequence[Any] | None, column: int, name: str = "X") -> str:
    return f"column {names[column] if names else column!r} of {name}"


def _normalise_name(name: Any) -> str:
    """A trip through a file turns the name 7 into "7", and may add spaces."""
    return normalise_text(str(plain_name(name)))


def _require_unique(names: Sequence[Any], wanted: Sequence[Any], name: str) -> None:
    counts = Counter(names)
    if repeated := [key for key in dict.fromkeys(wanted) if counts[key] > 1]:
        raise ValueError(f"{name} has repeated column names: {repeated}; rename or drop the repeats")


def _blaming_header(names: Sequence[Any], error: ValueError) -> ValueError:
    """A title above the header leaves most columns unnamed, and puts their names among their values."""
    unnamed = sum(str(name).startswith("Unnamed: ") for name in names[1:])
    if 2 * unnamed > len(names) or names[:1] == ("sep=",):
        return ValueError(
            f"X has the column names {list(names[:3])}, so its header was probably not the first line of its file; "
            f"see skiprows= and header= of pandas.read_csv. As it stands, {error}"
        )
    return error


def _fits_float32(values: Array) -> bool:
    with np.errstate(over="ignore"):
        return np.can_cast(values.dtype, np.float32) or all(
            np.array_equal(part.astype(np.float32), part, equal_nan=True) for part in (values[:100], values)
        )


@dataclass(frozen=True)
class Schema:
    """The count and names of X's columns in training, and what those hold that are not numeric."""

    columns: int
    names: tuple[Any, ...] | None = None
    # For each text, boolean or categorical column: the code, from 0, of each value. Rare values share one.
    categories: dict[int, dict[Any, int]] = field(default_factory=dict)
    # The columns that are read as seconds: since 1970 for a "date", since midnight for a "time", or of a "duration".
    times: dict[int, TimeKind] = field(default_factory=dict)
    cycles: tuple[tuple[int, str], ...] = ()  # for each column that those add: its source, and its name in PARTS

    @functools.cached_property
    def calendar(self) -> Cycles | None:
        return Cycles(self.cycles) if self.cycles else None

    def with_cycles(self, X: Matrix) -> Matrix:
        return self.calendar.appended(X) if self.calendar else X

    @property
    def wide(self) -> "Schema":
        """The schema of rows `with_cycles`, as the tables and the encodings see them."""
        if not self.cycles:
            return self
        names = self.names and (*self.names, *(f"{self.names[column]}: {name}" for column, name in self.cycles))
        counts = {at: PARTS[name].categories for at, (_, name) in enumerate(self.cycles, self.columns)}
        added = {at: {code: code for code in range(count)} for at, count in counts.items() if count}
        return Schema(self.columns + len(self.cycles), names, self.categories | added, self.times)

    @functools.cached_property
    def _matchers(self) -> dict[int, CategoryMatcher]:
        return {column: CategoryMatcher(known) for column, known in self.categories.items()}

    def read(self, X: Any, name: str = "X", index: Array | None = None) -> Matrix:
        """New rows as a matrix of numbers, seconds and codes, with NaN for a missing value and -1 for an unseen one.

        Rows outside `index` keep their places, but nothing in them is an error.
        """
        source = self.open(X, name)
        if not isinstance(source, Table):
            return source
        places = self._find_columns(source, name)
        matrix = self._read_few(source, places)
        return self._read_columns(source, places, name, index) if matrix is None else matrix

    def count_categories(self, X: Any, index: Array | None = None) -> "ColumnStats":
        """The statistics of this schema's categorical columns, in the rows of X in `index`."""
        if not self.categories:
            return ColumnStats(self.columns, self.names)
        table = self.open(X, "X")
        places, counts = self._find_columns(table, "X"), {}
        for at in self.categories:
            column = table.column(places[at])
            counts[at] = ValueCounts.of(
                read_distinct(column, index, _describe_column(self.names, at)), column.is_categorical
            )
        return ColumnStats(self.columns, self.names, counts)

    def extended(self, stats: "ColumnStats") -> "Schema":
        """With further codes for the new categories that `count_categories` found. No code is renumbered."""
        return replace(
            self, categories={at: stats.value_counts[at].extend(known) for at, known in self.categories.items()}
        )

    def open(self, X: Any, name: str) -> Table | Matrix:
        """New rows as a table or a matrix; always a table, if this schema has categories."""
        source = open_columns(self._as_row(X), name, self.columns)
        if isinstance(source, Table) or not self.categories:
            return source
        if is_sparse(source):
            self.require_numeric(f"a sparse {name}")
        return of_array(source, name)

    def _as_row(self, X: Any) -> Any:
        """A series is one row, unless the model has one column and the series is not labelled like a row."""
        if isinstance(X, np.ndarray):
            return X
        if is_pandas(X, "Series"):
            labels, names = X.index, self.names or ()
            if self.columns == 1 and not any(isinstance(key, str) and key in labels for key in names):
                return X
            is_unlabelled = is_pandas(labels, "RangeIndex") and not all(key in labels for key in names)
            return replace(of_array(X.to_numpy(object)[None], "X"), names=None if is_unlabelled else labels.tolist())
        return np.asarray(X) if self.columns > 1 and is_series(X) and hasattr(X, "to_numpy") else X

    def _find_columns(self, table: Table, name: str) -> Sequence[int]:
        if self.names is None or table.names is None:
            require_width(table.width, self.columns, name)
            return range(self.columns)
        if tuple(table.names) == self.names:
            return range(self.columns)
        given, wanted = table.names, list(self.names)
        if not set(given).issuperset(wanted) and len(set(map(_normalise_name, wanted))) == len(wanted):
            given, wanted = list(map(_normalise_name, given)), list(map(_normalise_name, wanted))
        places = {key: place for place, key in enumerate(given)}
        if missing := [key for key, form in zip(self.names, wanted, strict=True) if form not in places]:
            require_separated(table, name, is_suspect=True)
            forms = {folded(_normalise_name(key)) for key in given}
            note = "; letter case counts" * any(folded(_normalise_name(key)) in forms for key in missing)
            raise ValueError(
                f"{name} lacks the column(s) {missing} that the model was trained on{note}; it has {table.names[:20]}"
            )
        if len(places) < len(given):
            _require_unique(given, wanted, name)
        return [places[key] for key in wanted]

    def _read_few(self, table: Table, places: Sequence[int]) -> Array | None:
        """None unless there are few cells, and each is a plain number, a time, a missing value or a known category."""
        if table.cells is None or not 0 < table.rows * table.width <= FEW_CELLS:
            return None
        cells = table.mixed_cells if table.mixed_cells and (self.categories or self.times) else table.cells
        try:
            rows = [[row[place] for place in places] for row in cells()]
            for row in rows:
                for column, codes in self.categories.items():
                    if (code := codes.get(row[column])) is None and (value := plain_value(row[column])) is not None:
                        code = codes[value]
                    row[column] = code
                for column, kind in self.times.items():
                    if kind == "duration" or not (time := read_time(row[column])) or time[0] != kind:
                        return None  # as a Python object, a duration may have lost its nanoseconds
                    row[column] = time[1]
                if not QUICK_TYPES.issuperset(map(type, row)):
                    return None
            return np.array(rows, dtype=np.float64)
        except (KeyError, TypeError, OverflowError, NotImplementedError, ValueError):  # the last two are Arrow's
            return None

    def _read_columns(self, table: Table, places: Sequence[int], name: str, index: Array | None) -> Array:
        faults: dict[int, ValueError] = {}

        def values(column: int) -> Array:
            try:
                return self._read_column(table.column(places[column]), column, name, index)
            except ValueError as error:
                faults[column] = error
                return np.zeros(table.rows)

        numeric = (column for column in range(self.columns) if column not in self.categories)
        is_large = table.rows * self.columns > CHUNK_ITEMS
        is_narrow = is_large and not self.times and all(_fits_float32(values(column)) for column in numeric)
        dtype = np.dtype(np.float32 if is_narrow else np.float64)
        checks.require_memory(
            table.rows * self.columns * dtype.itemsize, f"reading {name}", "use fewer rows, a sparse matrix or cbp.dask"
        )
        # Row by row in memory, because training picks rows at random.
        matrix, step = np.empty((table.rows, self.columns), dtype), CHUNK_ITEMS // GROUP // 4
        for first in range(0, self.columns, GROUP):
            group = [values(column) for column in range(first, min(first + GROUP, self.columns))]
            for row in range(0, table.rows, step):
                for column, source in enumerate(group, first):
                    matrix[row : row + step, column] = source[row : row + step]
            group.clear()  # before the next one is made
        if faults:
            raise joined([faults[column] for column in sorted(faults)])
        return matrix

    def _read_column(self, source: Column, column: int, name: str, index: Array | None) -> Array:
        place = _describe_column(self.names, column, name)
        if column in self.categories:
            return to_codes(read_distinct(source, index, place), self._matchers[column])
        if kind := self.times.get(column):
            if (times := source.times()) and times.kind == kind:
                return times.seconds
            return to_seconds(distinct_cells(source, index, place), kind)
        numbers = source.numbers()
        return to_numbers(read_distinct(source, index, place)) if numbers is None else numbers

    def shared_code(self, column: int) -> int | None:
        """The code that a column's rare values share, if there is one."""
        code, values = [*Counter(self.categories.get(column, {}).values()).most_common(1), (None, 0)][0]
        return code if values > 1 else None

    def closed_columns(self, rows: int) -> list[int]:
        """The categorical columns that did not have many rare values, in so many rows of training."""
        return [
            column
            for column, codes in self.categories.items()
            if self._sharing[column] < MANY_RARE and not (len(codes) >= MANY_RARE and 0 < rows < RARE_ROWS * len(codes))
        ]

    @functools.cached_property
    def _sharing(self) -> dict[int, int]:
        """The most values that share a code."""
        return {column: max(Counter(codes.values()).values(), default=0) for column, codes in self.categories.items()}

    def require_numeric(self, purpose: str) -> None:
        if self.categories:
            names = [self.names[column] if self.names else column for column in self.categories]
            raise ValueError(
                f"{purpose} needs a model of numeric columns, and these are text, boolean or categorical: {names}; "
                "turn them into numbers yourself, and train on those"
            )


@dataclass(frozen=True)
class ColumnStats:
    """The statistics of some rows from which a schema is made. They hold a bounded number of counts, and no row."""

    columns: int
    names: tuple[Any, ...] | None = None
    value_counts: dict[int, ValueCounts] = field(default_factory=dict)  # of the columns that may not be numeric
    times: dict[int, TimeKind] = field(default_factory=dict)
    faults: dict[int, ValueError] = field(default_factory=dict)  # kept, so that one error can name them all

    def merge(self, other: "ColumnStats") -> "ColumnStats":
        if (self.columns, self.names) != (other.columns, other.names):
            raise ValueError(
                f"parts of X have different columns: {self.names or self.columns} and {other.names or other.columns}"
            )
        value_counts = self.value_counts | other.value_counts
        for column in self.value_counts.keys() & other.value_counts.keys():
            value_counts[column] = self.value_counts[column].merge(other.value_counts[column])
        # Where parts disagree on a column of times, reading the rows will name a value that does not fit.
        return ColumnStats(self.columns, self.names, value_counts, other.times | self.times, other.faults | self.faults)

    def schema(self, in_detail: bool = False) -> Schema:
        """Raises for the columns that cannot be used safely."""
        categories, faults = {}, dict(self.faults)
        for column in sorted(self.value_counts.keys() - self.times.keys()):
            try:
                if codes := self.value_counts[column].codes(_describe_column(self.names, column), in_detail):
                    categories[column] = codes
            except ValueError as error:
                faults[column] = error
        if faults:
            raise _blaming_header(self.names or (), joined([faults[column] for column in sorted(faults)]))
        return Schema(self.columns, self.names, categories, dict(sorted(self.times.items())))


def column_stats(part: Any, index: Array | None = None) -> ColumnStats:
    """The statistics of the rows in `index`, of a table or an array."""
    table = open_columns(part, "X")
    if not isinstance(table, Table):
        return ColumnStats(table.shape[1])
    names = None if table.names is None else tuple(map(plain_name, table.names))
    _require_unique(names or (), names or (), "X")
    require_separated(table, "X")
    stats = ColumnStats(table.width, names)
    for at in range(table.width):
        try:
            _measure(stats, at, table.column(at), index)
        except RowError:  # whose number only the caller can correct
            raise
        except ValueError as error:
            stats.faults[at] = error
    return stats


def _measure(stats: ColumnStats, at: int, column: Column, index: Array | None) -> None:
    place = _describe_column(stats.names, at)
    if (numbers := column.numbers()) is not None:
        if stats.names and stats.names[at] in SAVED_INDEXES and not np.isnan(numbers).all():
            raise ValueError(
                f"{place} looks like row numbers that were saved with the file; drop it (as index_col=0 of "
                "pandas.read_csv does), or rename it to train on it"
            )
        if conversion := date_conversion(stats.names and stats.names[at], numbers):
            warn(
                f"{place} looks like dates written as {np.nanmax(numbers):.0f}, but its {len(numbers):,} rows are "
                f"taken as plain numbers; convert it, as pandas.to_datetime(column, {conversion}) does",
                DataWarning,
            )
    elif times := column.times():
        stats.times[at] = times.kind
    else:
        distinct = distinct_cells(column, index, place)
        if not column.is_categorical and (kind := time_kind(distinct)):
            stats.times[at] = kind
        else:
            stats.value_counts[at] = ValueCounts.of(as_values(distinct, column.is_categorical), column.is_categorical)
