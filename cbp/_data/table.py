"""One interface to anything that has columns: pandas, Polars, Arrow, mappings, and arrays of mixed values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbp._data.columns import ArrayColumn, Column, NarwhalsColumn, pandas_column
from cbp._data.imports import if_imported
from cbp._data.matrix import as_array, two_dimensional
from cbp._data.values import Value, plain_value
from cbp._utils.checks import Array


@dataclass(frozen=True)
class Table:
    """A view of the user's table, which reads a column only when asked for it."""

    names: list[Any] | None
    rows: int
    width: int
    column: Callable[[int], Column]
    cells: Callable[[], Sequence[Sequence[Any]]] | None = None  # all rows at once: the quick way to read a few
    mixed_cells: Callable[[], Sequence[Sequence[Any]]] | None = None  # a quicker one, where not all are numbers

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.width


def plain_name(name: Any) -> Value:
    """A column's name in a type that a file can hold."""
    if isinstance(name, str):
        return str(name)
    value = plain_value(name)
    return value if isinstance(value, Value) else str(name)


def is_pandas(X: object, *kinds: str) -> bool:
    return isinstance(X, tuple(if_imported("pandas", kind) for kind in kinds))


def as_cells(X: Any, name: str) -> Array:
    """An array in which no number or missing value has been turned into text or a time to suit its neighbours."""
    array = as_array(X, name)
    is_list = isinstance(X, list | tuple) and X and not isinstance(X[0], np.ndarray)
    is_forced = array.dtype.kind in ("USMm" if is_list else "US")
    return np.array(X, dtype=object) if is_forced and not isinstance(X, np.ndarray) else array


def _of_columns(names: list[Any] | None, columns: Sequence[Column], rows: int) -> Table:
    return Table(names, rows, len(columns), columns.__getitem__)


def _of_narwhals(X: Any, name: str) -> Table | None:
    import narwhals.stable.v2 as nw

    if hasattr(type(X), "collect") or hasattr(type(X), "compute"):
        raise ValueError(f"{name} is a lazy table; collect it first, or use cbp.dask for a Dask frame")
    if isinstance(X, if_imported("pyarrow", "RecordBatch")):
        X = if_imported("pyarrow", "table")(X)
    elif isinstance(X, if_imported("pyarrow", "Array")):
        X = if_imported("pyarrow", "chunked_array")([X])
    frame = nw.from_native(X, pass_through=True, allow_series=True)
    if isinstance(frame, nw.Series) and frame.dtype != nw.Array:  # NumPy reads a series of arrays as a matrix
        return _of_columns([frame.name] if frame.name else None, [NarwhalsColumn(frame)], len(frame))
    if not isinstance(frame, nw.DataFrame):
        return None
    names = frame.columns
    return Table(names, len(frame), len(names), lambda at: NarwhalsColumn(frame.get_column(names[at])), frame.rows)


def _of_pandas(X: Any) -> Table:
    def cells() -> list[list[Any]]:
        return X.to_numpy(object).tolist()

    def mixed_cells() -> list[list[Any]]:
        """`iloc` is several times quicker for one such row. Unless it gives objects, it may have rounded integers."""
        return [row.tolist()] if len(X) == 1 and (row := X.iloc[0]).dtype == object else cells()

    names = X.columns.tolist()
    return Table(names, len(X), len(names), lambda at: pandas_column(X.iloc[:, at]), cells, mixed_cells)


def library_table(X: Any, name: str) -> Table | None:
    """None unless X is a frame or series of a table library."""
    if isinstance(X, np.ndarray | list | tuple):
        return None
    if is_pandas(X, "DataFrame"):
        return _of_pandas(X)
    if isinstance(X, if_imported("polars", "DataFrame")):  # wrapping it would take longer than predicting a row
        return Table(X.columns, X.height, X.width, lambda at: NarwhalsColumn(X.to_series(at)), X.rows)
    if is_pandas(X, "Series", "Categorical", "Index"):
        series = if_imported("pandas", "Series")(X, copy=False)
        return _of_columns(None if series.name is None else [series.name], [pandas_column(series)], len(series))
    is_arrow = hasattr(type(X), "__arrow_c_stream__") or hasattr(type(X), "__arrow_c_array__")
    return _of_narwhals(X, name) if is_arrow or hasattr(type(X), "columns") else None


def is_series(X: Any) -> bool:
    """Whether something that has a `library_table` is a series and not a frame."""
    return not hasattr(type(X), "columns")


def of_array(array: Array, name: str, columns: int | None = None) -> Table:
    array = two_dimensional(array, name, columns)
    cells = None if array.dtype.kind in "Mm" else array.tolist  # which would turn nanoseconds into integers
    return Table(None, len(array), array.shape[1], lambda at: ArrayColumn(array[:, at]), cells)


def _of_records(records: Sequence[Mapping[Any, Any]]) -> Table:
    names = list(dict.fromkeys(key for record in records for key in record))
    return Table(
        names,
        len(records),
        len(names),
        lambda at: ArrayColumn(np.fromiter((record.get(names[at]) for record in records), object, len(records))),
        lambda: [[record.get(key) for key in names] for record in records],
    )


def _of_mapping(X: Mapping[Any, Any], name: str) -> Table:
    """One row's values, or whole columns."""
    if not X or any(np.isscalar(cell) or not hasattr(cell, "__len__") for cell in X.values()):
        return _of_records([X])
    require_same_order(**{f"column {key!r} of {name}": cells for key, cells in X.items()})
    tables = [
        library_table(cells, name) or of_array(np.atleast_1d(as_cells(cells, name)), name) for cells in X.values()
    ]
    for key, table in zip(X, tables, strict=True):
        if (table.rows, table.width) != (tables[0].rows, 1):
            raise ValueError(f"column {key!r} of {name} must have one value for each of {tables[0].rows} rows")
    return _of_columns(list(X), [table.column(0) for table in tables], tables[0].rows)


def named_table(X: Any, name: str) -> Table | None:
    """None for what is read by position: arrays and lists of rows."""
    if isinstance(X, Mapping):
        return _of_mapping(X, name)
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        return _of_records(X)
    if isinstance(X, np.ndarray | np.void) and X.dtype.names:
        return _of_mapping({key: np.atleast_1d(X)[key] for key in X.dtype.names}, name)
    return library_table(X, name)


def require_separated(table: Table | None, name: str, is_suspect: bool = False) -> None:
    """Refuses a file that was read with the wrong separator, so that its whole header is the name of one column.

    Decimal commas leave no separators in the cells. The name then decides, sooner if the table `is_suspect` anyway.
    """
    if table and table.names and table.width == 1 and isinstance(header := table.names[0], str):
        separator = max(";\t|,", key=header.count)
        cells = table.column(0).factorize().cells if separator in header else []
        texts = [cell for cell in cells if isinstance(cell, str)]
        is_plain_from_name = separator != "," and header.count(separator) > (0 if is_suspect else 1)
        if is_plain_from_name or (texts and all(separator in text for text in texts[:100])):
            raise ValueError(
                f"{name} has a single column, named {header!r:.80}, so its file was read with the wrong separator; "
                f"read it with sep={separator!r} (in Polars, separator=)"
            )


def require_same_order(**parts: Any) -> None:
    """Rows are paired by position, so pandas objects that list the same rows in different orders are refused."""
    indexes = [(name, part.index) for name, part in parts.items() if is_pandas(part, "DataFrame", "Series")]
    for name, index in indexes[1:]:
        first, ours = indexes[0]
        if len(index) == len(ours) and not index.equals(ours) and index.isin(ours).all() and ours.isin(index).all():
            raise ValueError(
                f"{first} and {name} have the same index labels in different orders; to pair rows by label, "
                f"reindex {name} like {first}, and to pair them by position, use reset_index(drop=True) on both"
            )
