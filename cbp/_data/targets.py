"""Reads y, infers its task, and converts between its values and a network's outputs."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cbp._data.amounts import look_like_amounts
from cbp._data.columns import ArrayColumn, Column
from cbp._data.matrix import as_numbers, is_sparse
from cbp._data.row_error import RowError
from cbp._data.table import Table, as_cells, is_series, library_table, named_table, plain_name
from cbp._data.values import MOST_LEVELS, Value, is_missing, normalise_text, numeric_values, plain_value
from cbp._utils.checks import Array

MOST_CODES = 50


def _values_of(column: Column) -> Array:
    """Whole numbers stay whole, even beside a missing value."""
    if isinstance(column, ArrayColumn):
        return column.array
    numbers = column.numbers()
    if numbers is not None and not np.isnan(numbers).any():
        return numbers
    cells, codes = column.factorize()
    used = np.bincount(codes, minlength=len(cells)) > 0
    cells, codes = list(itertools.compress(cells, used)), (np.cumsum(used) - 1)[codes]
    if column.is_categorical:  # of intervals, perhaps
        cells = [cell if isinstance(plain_value(cell), Value | None) else str(cell) for cell in cells]
    is_uniform = set(map(type, cells)) in ({str}, {bool}, {int}, {float})
    return (np.array(cells) if is_uniform else np.fromiter(cells, object, len(cells)))[codes]


def read_y(y: Any, name: str = "y") -> tuple[Array, bool]:
    """y as an array of one or two dimensions, and whether its type is categorical."""
    table, categorical = library_table(y, name), False
    if table is None:
        array = y.toarray() if is_sparse(y) else as_cells(y, name)
    else:
        columns = [table.column(at) for at in range(table.width)]
        values, categorical = list(map(_values_of, columns)), table.width == 1 and columns[0].is_categorical
        if any(part.dtype.kind not in "biuf" for part in values) and table.width > 1:
            values = [part.astype(object) for part in values]
        array = values[0] if is_series(y) else np.column_stack(values or [np.empty((table.rows, 0))])
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        flaw = f"its shape is {array.shape}"
        if isinstance(y, str):
            flaw = f"it is text; pass the column itself, as table[{y!r}], and drop it from X"
        elif isinstance(y, Mapping):
            flaw = "it is a mapping; make its columns a data frame, or an array with numpy.column_stack"
        raise ValueError(f"{name} must have a value, or a row of values, for each sample, but {flaw}")
    return array, categorical


def _column_names(y: Any) -> tuple[Any, ...] | None:
    table = library_table(y, "y")
    return tuple(map(plain_name, table.names)) if table and table.names and table.width > 1 else None


def target_name(y: Any) -> Value | None:
    """The name of a series, or of a table's only column."""
    table = library_table(y, "y")
    if table is None or table.width != 1:
        return None
    name = table.names[0] if table.names else getattr(y, "_name", None)  # where an Arrow table's column keeps it
    return None if name is None else plain_name(name)


def has_copy_of_target(X: Any, name: Value, y: Array, index: Array | None) -> bool:
    """Whether X has a column of this name whose rows in `index` equal y, which holds just those rows."""
    table = X if isinstance(X, Table) else named_table(X, "X")
    names = [plain_name(key) for key in table.names or ()] if table else []
    if table is None or name not in names:
        return False
    try:
        values = checked_y(_values_of(table.column(names.index(name))), index)
    except ValueError:  # it has missing values, or the like, and y has none
        return False
    if values.dtype.kind == y.dtype.kind == "f" and values.dtype != y.dtype:  # one may be the other, rounded
        with np.errstate(over="ignore"):
            values, y = values.astype(np.float32), y.astype(np.float32)
    return np.array_equal(values, y.ravel())


def checked_y(y: Array, index: Array | None = None, name: str = "y") -> Array:
    """The rows of y in `index`, as text or numbers. Raises for a missing or infinite value."""
    y = y if index is None else y[index]
    if y.dtype.kind in "OT":
        items = y.ravel().tolist()
        kinds = set(map(type, items))
        if not all(issubclass(kind, str) for kind in kinds):
            missing = list(map(is_missing, items))
            _require_none(np.reshape(missing, y.shape), index, f"{name} has a missing value")
            if len({issubclass(kind, str) for kind in kinds}) > 1:
                raise ValueError(f"{name} mixes text with other values; make its values all text or all numbers")
        y = np.array(items).reshape(y.shape)
    if y.dtype.kind in "US":
        _require_none(np.strings.isspace(y) | (y == y.dtype.type()), index, f"{name} has a missing value (blank text)")
        return y
    y = as_numbers(y, name)
    if y.dtype.kind == "f" and y.size and not (np.isfinite(y.min()) and np.isfinite(y.max())):
        _require_none(np.isnan(y), index, f"{name} has a missing value (NaN)")
        _require_none(np.isinf(y), index, f"{name} has an infinite value")
    return y


def _require_none(is_bad: Array, index: Array | None, message: str) -> None:
    if is_bad.any():
        row, *column = np.argwhere(is_bad)[0].tolist()
        place = f"column {column[0]}, " if column else ""
        remedy = "; drop that row" + ", as dropna(how='all') does with a file's blank rows" * ("missing" in message)
        if len(is_bad) > 1 and is_bad[(slice(None), *column)].all():
            remedy = ", as in the rows after it; is it the wrong column, such as the empty one after a last separator?"
        raise RowError(f"{message} in {place}row ", row if index is None else int(index[row]), remedy)


@dataclass(frozen=True)
class TargetStats:
    """The statistics of y from which the task and the classes are chosen. They can be merged across partitions."""

    rows: int
    shape: tuple[int, ...]  # of one row
    dtype: np.dtype[Any]
    categorical: bool
    distinct: Array | None  # the sorted values of a single column, unless one has a fraction
    counts: Array | None  # the rows that hold each of those
    binary: bool  # of several columns: nothing but 0 and 1
    one_hot: bool

    @property
    def width(self) -> int:
        return self.shape[0] if self.shape else 1

    @classmethod
    def merged(cls, parts: Sequence["TargetStats"]) -> "TargetStats":
        distinct, counts, values = None, None, [part.distinct for part in parts if part.distinct is not None]
        checked_y(np.array([some[0].item() for some in values], dtype=object))  # refuses text beside numbers
        if len(values) == len(parts):
            distinct, places = np.unique(np.concatenate(values), return_inverse=True)
            counts = np.bincount(places, np.concatenate([np.asarray(part.counts) for part in parts])).astype(np.int64)
        return cls(
            sum(part.rows for part in parts),
            parts[0].shape,
            np.result_type(*{part.dtype for part in parts}),
            any(part.categorical for part in parts),
            distinct,
            counts,
            all(part.binary for part in parts),
            all(part.one_hot for part in parts),
        )


def _value_counts(y: Array) -> tuple[Array, Array]:
    if y.dtype.kind in "iu" and y.min() >= 0 and y.max() < 1 << 16:
        counts = np.bincount(y.ravel().astype(np.intp, copy=False))
        return np.flatnonzero(counts).astype(y.dtype), counts[counts > 0]
    return np.unique(y, return_counts=True)


def target_stats(y: Array, categorical: bool, task: str | None) -> TargetStats:
    """The statistics of y. A known `task` skips those that it does not need."""
    distinct, counts, binary, one_hot = None, None, False, False
    if task == "regression":
        pass
    elif y.size > len(y):
        binary = y.dtype.kind in "biuf" and all(bool(((part == 0) | (part == 1)).all()) for part in (y[:1], y))
        one_hot = binary and bool((np.count_nonzero(y, axis=1) == 1).all())
    elif y.dtype.kind != "f" or categorical or task == "classification" or (y == np.floor(y)).all():
        distinct, counts = _value_counts(y)
    return TargetStats(len(y), y.shape[1:], y.dtype, categorical, distinct, counts, binary, one_hot)


def _require_labels(texts: list[str], rows: int) -> None:
    """Text that spells amounts would silently become a class for each of them."""
    are_codes = 2 * len(texts) <= rows and all(text.isdigit() for text in texts)
    if len(texts) > MOST_LEVELS and not are_codes and 2 * len(numbers := numeric_values(texts)) > len(texts):
        example = min(set(texts).difference(numbers), default=numbers[0])
        raise ValueError(
            f"y holds numbers stored as text, or text among numbers, such as {example!r}; convert it to numbers, "
            "or pass task='classification' if its values are labels"
        )


def infer_task(y: TargetStats) -> str:
    if y.width > 1:
        return "classification" if y.one_hot else "multilabel" if y.binary else "regression"
    if y.distinct is None or y.counts is None:
        return "regression"
    count, lowest, highest = len(y.distinct), y.distinct[0], y.distinct[-1]
    if y.dtype.kind == "U" and not y.categorical:
        _require_labels(y.distinct.tolist(), y.rows)
    if y.dtype.kind in "USb" or y.categorical or count == 2:
        return "classification"
    are_codes = lowest in (0, 1) and highest - lowest == count - 1
    if 2 * count > y.rows or (count > MOST_CODES and not are_codes):
        return "regression"
    if are_codes and count <= MOST_CODES and y.dtype.kind in "iu" and not look_like_amounts(y.counts, int(lowest)):
        return "classification"
    raise ValueError(
        f"y holds {count} different whole numbers from {lowest} to {highest}, which could be class labels "
        "or a regression target; pass task='classification' or task='regression'"
    )


@dataclass(frozen=True, eq=False)
class Target:
    """A description of y: its task, its classes, and the form in which predictions are returned."""

    task: str
    shape: tuple[int, ...]  # of one row's prediction
    classes: Array | None  # sorted labels; for rows of 0 and 1, the column numbers
    dtype: str  # of rows of 0 and 1
    names: tuple[Any, ...] | None = None  # of y's columns, if it was a table of several

    def named(self, y: Any) -> "Target":
        """With the column names of the user's y, unless it has some already."""
        return self if self.names else replace(self, names=_column_names(y))

    def require_same_columns(self, y: Any, name: str = "y") -> None:
        """y is read by position, so a table with the same columns in another order is refused."""
        names = self.names and _column_names(y)
        if self.names and names and names != self.names and set(names) == set(self.names):
            raise ValueError(f"{name} has the columns {list(names)}; put them in training's order, {list(self.names)}")

    @property
    def outputs(self) -> int:
        if self.classes is not None:
            return len(self.classes)
        return self.shape[0] if self.shape else 1

    def suits(self, outputs: int) -> bool:
        """Whether a network with so many outputs can learn it. Two classes may share one."""
        return outputs == self.outputs or (outputs, self.outputs, self.task) == (1, 2, "classification")

    def shaped(self, y: Array, name: str = "y") -> Array:
        """y in the shape of a prediction."""
        width = self.shape[0] if self.shape else 1
        if y.shape[1:] not in ((width,), self.shape) and not (y.ndim == 1 and width == 1):
            raise ValueError(f"{name} has the shape {y.shape}, but {width} value(s) for each row are expected")
        return y.reshape(len(y), *self.shape)

    def encode(self, y: Array, name: str = "y") -> Array:
        """Class numbers for classification, otherwise a matrix of numbers."""
        y = self.shaped(y, name)
        if self.task == "regression":
            if y.dtype.kind in "US":
                raise ValueError(f"{name} holds text, such as {y.flat[0].item()!r}, but regression needs numbers")
            return y.reshape(len(y), self.outputs)
        if self.task == "classification" and not self.shape:
            return self.class_numbers(y, name)
        if y.dtype.kind in "US" or not ((y == 0) | (y == 1)).all():
            raise ValueError(f"for {self.task} with several columns, {name} must hold only 0 and 1")
        if self.task == "multilabel":
            return y.reshape(len(y), self.outputs)
        if not (np.count_nonzero(y, axis=1) == 1).all():
            raise ValueError(f"for classification, each row of {name} must have exactly one 1; is task 'multilabel'?")
        return y.argmax(axis=1).astype(np.int32)

    def class_numbers(self, labels: Array, name: str) -> Array:
        classes = np.asarray(self.classes)
        if (labels.dtype.kind in "US") == (classes.dtype.kind in "US"):
            numbers = np.minimum(np.searchsorted(classes, labels), len(classes) - 1)
            labels = labels[classes[numbers] != labels]
        if len(labels):
            raise ValueError(
                f"{name} has the label {labels[0].item()!r}, which is not among the classes {classes.tolist()[:20]}; "
                "name every label in classes= when you train"
            )
        return numbers.astype(np.int32)

    def decode(self, outputs: Array, threshold: float) -> Array:
        """Predictions from outputs in the user's units. A single output above `threshold` means yes."""
        if self.classes is None:
            return outputs if self.shape else outputs[:, 0]
        if self.task == "multilabel":
            return (outputs > threshold).astype(self.dtype).reshape(len(outputs), *self.shape)
        numbers = outputs.argmax(1) if outputs.shape[1] > 1 else (outputs[:, 0] > threshold).astype(np.intp)
        return (numbers[:, None] == self.classes).astype(self.dtype) if self.shape else self.classes[numbers]


def choose_target(y: TargetStats, task: str, classes: Any) -> Target:
    if task == "regression":
        return Target(task, y.shape, None, "float64")
    if y.width > 1 or task == "multilabel":
        if classes is not None and list(classes) != list(range(y.width)):
            raise ValueError("classes cannot be passed when y has a column for each class")
        return Target(task, y.shape, np.arange(y.width), y.dtype.name)
    labels = (
        np.asarray(y.distinct)
        if classes is None
        else np.unique(checked_y(read_y(classes, "classes")[0], name="classes"))
    )
    if (
        labels.dtype.kind == "f"
        and not y.categorical
        and len(labels) > max(MOST_CODES, y.rows // 2)
        and (labels % 1).any()
    ):
        raise ValueError(
            f"y holds {len(labels)} different continuous values, which are not class labels; use task='regression'"
        )
    if labels.dtype.kind == "U":
        forms: dict[str, str] = {}
        for label in labels.tolist():
            if (twin := forms.setdefault(normalise_text(label), label)) != label:
                raise ValueError(f"y has the labels {twin!a} and {label!a}, which look alike; give them one spelling")
    if len(labels) < 2:
        raise ValueError(f"y has only one class, {labels.tolist()}; a classifier needs two, or all labels in classes=")
    return Target(task, (), labels, "float64")
