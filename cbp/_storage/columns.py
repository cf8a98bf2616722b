"""The records of a model's view of X and y: the columns, the target, and the encodings of both."""

import math
from typing import Any, Self

import msgspec
import numpy as np

from cbp._data.cycles import PARTS
from cbp._data.encoding import Encoding, Feature, Shape
from cbp._data.schema import Schema
from cbp._data.targets import Target
from cbp._data.times import TimeKind
from cbp._storage.container import Count, Record, Size, Tensors, require
from cbp._storage.values import NUMBER_TYPES, Labels, describe_value, read_value
from cbp._utils import checks
from cbp._utils.checks import Array


def _describe_names(names: tuple[Any, ...] | None) -> list[Any] | None:
    return None if names is None else [describe_value(name) for name in names]


def _read_names(names: list[Any] | None, count: int) -> tuple[Any, ...] | None:
    if names is not None and len(names) != count:
        raise ValueError(f"there are {len(names)} names for {count} columns")
    return None if names is None else tuple(map(read_value, names))


class Categories(Record):
    """The values of one categorical column, and the code of each."""

    column: Count
    values: list[Any]
    codes: list[Count]


class TimeColumn(Record):
    """A column of dates, times of day or durations, and the names of the columns that it adds."""

    column: Count
    kind: TimeKind
    cycles: list[str]


class SchemaRecord(Record):
    """A `Schema` in a file."""

    count: Size
    names: list[Any] | None
    categories: list[Categories]
    times: list[TimeColumn] = msgspec.field(default_factory=list)

    @classmethod
    def of(cls, schema: Schema) -> Self:
        categories = [
            Categories(column, [describe_value(value) for value in codes], list(codes.values()))
            for column, codes in schema.categories.items()
        ]
        times = [
            TimeColumn(column, kind, [name for source, name in schema.cycles if source == column])
            for column, kind in schema.times.items()
        ]
        return cls(schema.columns, _describe_names(schema.names), categories, times)

    def read(self) -> Schema:
        categories: dict[int, dict[Any, int]] = {}
        for one in self.categories:
            if one.column >= self.count or one.column in categories:
                raise ValueError(f"column {one.column} has categories twice, or does not exist")
            codes = categories[one.column] = dict(zip(map(read_value, one.values), one.codes, strict=True))
            if len(codes) != len(one.codes) or max(one.codes, default=-1) >= len(codes):
                raise ValueError(f"column {one.column} repeats a category, or has more codes than categories")
        times = {one.column: one.kind for one in self.times if one.column < self.count and one.column not in categories}
        require(len(times) == len(self.times), "a column of times is listed twice, has categories, or does not exist")
        cycles = (
            (one.column, checks.choice("a cycle", name, tuple(PARTS))) for one in self.times for name in one.cycles
        )
        return Schema(self.count, _read_names(self.names, self.count), categories, times, tuple(cycles))


class TargetRecord(Record):
    """A `Target` in a file, but for its task."""

    shape: list[Size]
    classes: Labels | None
    dtype: str
    names: list[Any] | None

    @classmethod
    def of(cls, target: Target) -> Self:
        classes = None if target.classes is None else Labels.of(target.classes)
        return cls(list(target.shape), classes, target.dtype, _describe_names(target.names))

    def read(self, task: str) -> Target:
        shape, classes = tuple(self.shape), self.classes.read() if self.classes else None
        if classes is None or task == "regression":
            fits = classes is None and task == "regression"
        elif shape or task == "multilabel":  # rows of 0 and 1
            fits = (len(classes),) == (shape or (1,)) and classes.tolist() == list(range(len(classes)))
        else:
            fits = len(classes) > 1
        require(fits and len(shape) <= 1, f"the target's shape and classes do not suit {task}")
        dtype = checks.choice("the target's dtype", self.dtype, NUMBER_TYPES)
        return Target(task, shape, classes, dtype, _read_names(self.names, math.prod(shape)))


def encoding_tensors(encoding: Encoding, name: str) -> dict[str, Array]:
    table = np.array(encoding.features, np.float64).reshape(-1, len(Feature._fields))
    arrays = {key: np.asarray(getattr(encoding, key), np.float64) for key in ("centre", "factor", "fill")}
    arrays |= {"sources": table[:, :2].astype(np.int64), "coefficients": table[:, 2:]}
    return {f"{name}.{key}": array for key, array in arrays.items()}


class EncodingRecord(Record):
    """An `Encoding` in a file. Its numbers are tensors."""

    columns: Size

    def read(self, name: str, tensors: Tensors) -> Encoding:
        centre, factor, fill = (
            tensors.take(f"{name}.{key}", "float64", self.columns) for key in ("centre", "factor", "fill")
        )
        sources = tensors.take(f"{name}.sources", "int64", None, 2)
        numbers = tensors.take(f"{name}.coefficients", "float64", len(sources), 3)
        if not np.isfinite([centre, factor]).all() or np.isinf(fill).any() or not np.isfinite(numbers).all():
            raise ValueError(f"{name} has a number that is not finite")
        require((factor >= 0).all() and factor.any(), f"{name} has a factor that is too small")
        if not ((sources >= 0) & (sources < (len(Shape), self.columns))).all():
            raise ValueError("an input has a shape or a column that does not exist")
        features = tuple(
            Feature(Shape(shape), column, *coefficients)
            for (shape, column), coefficients in zip(sources.tolist(), numbers.tolist(), strict=True)
        )
        return Encoding(centre, factor, fill, features)
