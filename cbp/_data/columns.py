"""Adapters that read one column of any table library, as numbers, as times, or as distinct values and codes."""

from decimal import Decimal
from typing import Any, NamedTuple, Protocol

import numpy as np

from cbp._data.imports import if_imported
from cbp._data.times import Times, times_of_array
from cbp._utils.checks import Array

FEW_ROWS = 1000  # below this, Python is quicker than a query
NUMBER_TYPES = (float, int, np.floating, np.integer, Decimal, type(None))


class Factorized(NamedTuple):
    """A column as its distinct values and a code for each row: row i holds `cells[codes[i]]`."""

    cells: list[Any]
    codes: Array


class Column(Protocol):
    """One column of a table, whichever library holds it."""

    @property
    def is_categorical(self) -> bool: ...

    def numbers(self) -> Array | None:
        """With NaN for a missing value; None unless the column's type promises numbers."""

    def times(self) -> Times | None:
        """None unless the library can give the whole column as dates or durations. Its cells may still be times."""

    def factorize(self) -> Factorized: ...


def _factorize_list(cells: list[Any]) -> Factorized:
    try:
        codes = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
    except TypeError:  # lists and the like, which are refused by name later
        return Factorized(cells, np.arange(len(cells)))
    return Factorized(list(codes), np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells)))


def _factorize_arrow(array: Any) -> Factorized:
    """Takes a chunked array. Dictionaries are decoded first, since Arrow cannot join those that hold a null."""
    import pyarrow as pa

    try:
        if pa.types.is_dictionary(array.type):
            array = pa.chunked_array([chunk.dictionary_decode() for chunk in array.chunks], array.type.value_type)
        encoded = array.dictionary_encode().combine_chunks()
    except NotImplementedError:  # for nested types, and dictionaries of string views
        return _factorize_list(array.to_pylist())
    cells = encoded.dictionary.to_pylist()
    return Factorized([*cells, None], encoded.indices.fill_null(len(cells)).to_numpy())


class ArrayColumn:
    """A column in a NumPy array."""

    is_categorical = False

    def __init__(self, array: Array) -> None:
        self.array = array

    def numbers(self) -> Array | None:
        array = self.array
        if array.dtype.kind != "O":
            return array if array.dtype.kind in "iuf" else None
        for cells in (array[:8], array):
            kinds = set(map(type, cells))
            if not all(issubclass(kind, NUMBER_TYPES) for kind in kinds) or kinds & {bool, np.timedelta64}:
                return None
        try:
            return array.astype(np.float64)
        except OverflowError:
            return None

    def times(self) -> Times | None:
        return times_of_array(self.array)

    def factorize(self) -> Factorized:
        # tolist would turn nanosecond dates into integers
        return _factorize_list(list(self.array) if self.array.dtype.kind in "Mm" else self.array.tolist())


class PandasColumn:
    """A pandas column of an extension type. Narwhals lacks some of these types, and `factorize`."""

    def __init__(self, series: Any) -> None:
        self.series, self.is_categorical = series, str(series.dtype).startswith(("category", "dictionary"))

    def numbers(self) -> Array | None:
        if self.is_categorical or self.series.dtype.kind not in "iuf":
            return None
        if self.series.hasnans:
            return self.series.to_numpy(np.float64, na_value=np.nan)
        return self.series.to_numpy(getattr(self.series.dtype, "numpy_dtype", None))

    def times(self) -> Times | None:
        series = self.series
        if series.dtype.kind not in "Mm":
            return None
        if isinstance(series.dtype, if_imported("pandas", "ArrowDtype")):
            return NarwhalsColumn(series.array.__arrow_array__()).times()
        return times_of_array((series.dt.tz_localize(None) if series.dtype.kind == "M" else series).to_numpy())

    def factorize(self) -> Factorized:
        if isinstance(self.series.dtype, if_imported("pandas", "ArrowDtype")):
            return _factorize_arrow(self.series.array.__arrow_array__())
        try:
            codes, cells = self.series.factorize()
        except TypeError:  # lists and the like
            return _factorize_list(self.series.tolist())
        return Factorized([*cells.tolist(), None], np.where(codes < 0, len(cells), codes))


def pandas_column(series: Any) -> Column:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind not in "Mm":
        return ArrayColumn(series.to_numpy())
    return PandasColumn(series)


class NarwhalsColumn:
    """A column of Polars, Arrow or another library that Narwhals reads."""

    def __init__(self, series: Any) -> None:
        import narwhals.stable.v2 as nw

        self.series = nw.from_native(series, series_only=True)
        self.dtype = self.series.dtype
        self.is_categorical = self.dtype in (nw.Categorical, nw.Enum)

    def numbers(self) -> Array | None:
        import narwhals.stable.v2 as nw

        if self.dtype in (nw.Decimal, nw.Int128, nw.UInt128):
            return self.series.cast(nw.Float64).to_numpy()
        return self.series.to_numpy() if self.dtype.is_numeric() else None

    def times(self) -> Times | None:
        import narwhals.stable.v2 as nw

        if self.dtype not in (nw.Date, nw.Datetime, nw.Duration):
            return None
        is_zoned = getattr(self.dtype, "time_zone", None)
        return times_of_array((self.series.dt.replace_time_zone(None) if is_zoned else self.series).to_numpy())

    def factorize(self) -> Factorized:
        import narwhals.stable.v2 as nw

        series = self.series
        if series.implementation.is_pyarrow():
            return _factorize_arrow(series.to_native())
        is_quicker = len(series) >= FEW_ROWS and (self.is_categorical or self.dtype in (nw.String, nw.Boolean))
        if is_quicker and (cells := series.drop_nulls().unique().to_list()):
            codes = series.replace_strict(cells, list(range(len(cells))), return_dtype=nw.Int32)
            return Factorized([*cells, None], codes.fill_null(len(cells)).to_numpy())
        return _factorize_list(series.to_list())
