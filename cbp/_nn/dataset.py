"""Rows with their targets and weights: what training may ask of them, and the answers on one machine."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from cbp._config import activations
from cbp._data import input_checks, summary
from cbp._data.encoding import Encoding
from cbp._data.matrix import Matrix, chunks, is_sparse
from cbp._data.schema import Schema
from cbp._data.summary import Summary
from cbp._data.table import require_same_order
from cbp._data.targets import Target, checked_y, read_y
from cbp._data.weights import read_sample_weight
from cbp._nn.objective import LocalObjective, Objective, ObjectiveSpec
from cbp._utils.checks import Array

Answer = TypeVar("Answer")


class Dataset(Protocol):
    """Rows with their targets and weights. No answer holds a row, so the rows may be on other machines."""

    @property
    def count(self) -> int: ...

    @property
    def density(self) -> float | None:
        """The share of non-zeros, or None if the rows are dense."""

    @property
    def mean_weight(self) -> float: ...

    @property
    def has_groups(self) -> bool: ...

    def class_totals(self, classes: int) -> Array:
        """The total weight of each class."""

    def weighted_by_class(self, class_weights: Array | None) -> Self:
        """Rows whose weight becomes 0 are left out."""

    def weights_divided_by(self, mean: float) -> Self: ...

    def split(self, fraction: float, seed: int) -> tuple[Self, Self]:
        """The rest, and that share held out, class by class. Each part's weights have a mean of 1."""

    def fingerprint(self) -> str:
        """A hash of the rows, targets and weights, by which a checkpoint knows its data."""

    def is_within(self, limit: float) -> bool:
        """Whether X has no missing value, and no value larger than this."""

    def summary(self, of_targets: bool = False) -> Summary: ...

    def quantiles(self, of_targets: bool = False, of_distinct: bool = False) -> Array: ...

    def require_usable(self, inputs: Encoding, dtype: str, names: Sequence[Any] | None) -> None:
        """Raise an error that names the first value of X that the network cannot take."""

    def objective(self, spec: ObjectiveSpec) -> Objective: ...

    def map(self, change: Callable[["LocalDataset"], "LocalDataset"]) -> Self:
        """The rows with each of their parts changed."""

    def keep(self, question: Callable[["LocalDataset"], Any]) -> list[Any]:
        """An answer for each part of the rows. It stays where that part lies, and only `compute` can read it."""

    def compute(self, function: Callable[..., Answer], *kept: Any) -> Answer:
        """Calls a function of lists of kept answers, or of lists of such lists."""


SomeDataset = TypeVar("SomeDataset", bound=Dataset)


@dataclass(frozen=True, eq=False)
class LocalDataset:
    """A `Dataset` in this process's memory.

    The example at position p is row `index[p]` of X, with `targets[p]` and `weights[p]`. X is never copied.
    """

    X: Matrix
    targets: Array  # class numbers, or a matrix
    index: Array | None = None
    weights: Array | None = None
    name: str = "X"
    groups: Array | None = None  # a number for each example; those with the same one are held out together

    @property
    def has_groups(self) -> bool:
        return self.groups is not None

    @property
    def count(self) -> int:
        return len(self.targets)

    @property
    def density(self) -> float | None:
        return self.X.nnz / self.X.shape[0] / self.X.shape[1] if is_sparse(self.X) else None

    @property
    def row_weights(self) -> Array:
        return np.ones(self.count) if self.weights is None else self.weights

    def gathered(self) -> Matrix:
        """The rows of X that are examples, in their order."""
        return self.X if self.index is None else self.X[self.index]

    def take(self, positions: Array) -> Self:
        index = positions if self.index is None else self.index[positions]
        weights, groups = (None if values is None else values[positions] for values in (self.weights, self.groups))
        return replace(self, targets=self.targets[positions], index=index, weights=weights, groups=groups)

    def sample(self, most: int) -> Self:
        """A fixed, random choice of at most so many examples."""
        return self.take(np.sort(np.random.default_rng(0).choice(self.count, min(most, self.count), replace=False)))

    def sample_share(self, share: float) -> Self:
        return self.sample(math.ceil(share * self.count)) if share < 1 else self

    def class_totals(self, classes: int) -> Array:
        return np.bincount(self.targets, self.weights, classes)

    def weighted_by_class(self, class_weights: Array | None) -> Self:
        if class_weights is None:
            return self
        weights = class_weights[self.targets] * (1 if self.weights is None else self.weights)
        if not weights.any():
            raise ValueError("class_weight gives every row a weight of 0; give some class of y a weight above 0")
        rows = replace(self, weights=weights)
        return rows if weights.all() else rows.take(np.flatnonzero(weights))

    @property
    def mean_weight(self) -> float:
        return 1.0 if self.weights is None else mean_of(self.weights)

    def weights_divided_by(self, mean: float) -> Self:
        if self.weights is None and mean == 1:
            return self
        return replace(self, weights=self.row_weights / mean)

    def split(self, fraction: float, seed: int) -> tuple[Self, Self]:
        held = held_out(self.targets, fraction, seed)
        return balanced_parts(self.take(np.flatnonzero(~held)), self.take(np.flatnonzero(held)), fraction)

    def fingerprint(self) -> str:
        import hashlib

        digest = hashlib.sha256(repr((self.count, self.X.shape[1], self.targets.shape)).encode())
        parts = (chunk for _, chunk in chunks(self.X, self.index))
        for part in itertools.chain(
            parts, (one for one in (self.targets, self.weights, self.groups) if one is not None)
        ):
            for array in _arrays(part):
                digest.update(np.ascontiguousarray(array, dtype=np.float64).data)
        return digest.hexdigest()

    def is_within(self, limit: float) -> bool:
        return input_checks.is_within(self.X, self.index, limit)

    def summary(self, of_targets: bool = False) -> Summary:
        if of_targets:
            return summary.summarise(self.targets, None, self.weights)
        return summary.summarise(self.X, self.index, self.weights)

    def quantiles(self, of_targets: bool = False, of_distinct: bool = False) -> Array:
        return (
            summary.quantiles(self.targets, None) if of_targets else summary.quantiles(self.X, self.index, of_distinct)
        )

    def require_usable(self, inputs: Encoding, dtype: str, names: Sequence[Any] | None) -> None:
        input_checks.require_usable(self.X, self.index, inputs, dtype, self.name, names)

    def objective(self, spec: ObjectiveSpec) -> LocalObjective:
        return LocalObjective(spec, self.X, self.targets, self.index, self.weights)

    def map(self, change: Callable[["LocalDataset"], Any]) -> Self:
        return change(self)

    def keep(self, question: Callable[["LocalDataset"], Any]) -> list[Any]:
        return [question(self)]

    def compute(self, function: Callable[..., Answer], *kept: Any) -> Answer:
        return function(*kept)


def mean_of(weights: Array, counts: Sequence[int] | None = None) -> float:
    """Their sum might overflow."""
    return float(weights.max() * np.average(weights / weights.max(), weights=counts))


def balanced_parts(rest: SomeDataset, held: SomeDataset, fraction: float) -> tuple[SomeDataset, SomeDataset]:
    if not held.count:
        raise ValueError(
            f"validation={fraction} cannot hold out any of these {rest.count} rows; pass more rows, a pair (X, y) as "
            "validation, or no validation"
        )
    return rest.weights_divided_by(rest.mean_weight), held.weights_divided_by(held.mean_weight)


def _arrays(matrix: Matrix) -> tuple[Array, ...]:
    return (matrix.data, matrix.indices, matrix.indptr) if is_sparse(matrix) else (matrix,)


def held_out(targets: Array, fraction: float, seed: int) -> Array:
    """True for a random share of the rows, taken evenly from each class. Every class keeps a row for training."""
    rows = len(targets)
    order = np.random.default_rng([seed, 1 << 32]).permutation(rows)
    spare = np.arange(rows) > 0
    if targets.ndim == 1:
        order = order[np.argsort(targets[order], kind="stable")]
        spare[1:] = targets[order[1:]] == targets[order[:-1]]
    candidates = order[spare]
    count = min(len(candidates), max(1, round(fraction * rows)))
    held = np.zeros(rows, bool)
    held[candidates[((np.arange(count) + 0.5) * len(candidates) / max(count, 1)).astype(np.intp)]] = True
    return held


def weighted_rows(sample_weight: Any, rows: int) -> tuple[Array | None, Array | None]:
    """The index of the rows that have weight, unless all do, and their weights."""
    if sample_weight is None:
        return None, None
    weights = read_sample_weight(sample_weight, rows)
    return (None, weights) if weights.all() else (np.flatnonzero(weights), weights[weights > 0])


def require_rows(rows: int, weighted: int, name: str) -> None:
    if not rows:
        raise ValueError(f"{name} has no rows")
    if not weighted:
        raise ValueError("sample_weight is zero for every row")


def read_labelled(y: Any, sample_weight: Any, name: str = "y") -> tuple[Array, bool, Array | None, Array | None, int]:
    """The rows of y that have weight, whether it is categorical, their index and weights, and the count of all."""
    y, categorical = read_y(y, name)
    index, weights = weighted_rows(sample_weight, len(y))
    require_rows(len(y), len(y if index is None else index), name)
    return checked_y(y, index, name), categorical, index, weights, len(y)


def require_same_rows(X: Matrix, rows: int, prefix: str = "") -> None:
    if X.shape[0] != rows:
        raise ValueError(f"{prefix}X has {X.shape[0]} rows, but {prefix}y has {rows}")


def read_rows(
    schema: Schema, target: Target, X: Any, y: Any, sample_weight: Any = None, prefix: str = ""
) -> LocalDataset:
    """More rows, for a schema and target that are already settled."""
    require_same_order(**{f"{prefix}X": X, f"{prefix}y": y}, sample_weight=sample_weight)
    target.require_same_columns(y, f"{prefix}y")
    y, _, index, weights, count = read_labelled(y, sample_weight, f"{prefix}y")
    X = schema.read(X, f"{prefix}X", index)
    require_same_rows(X, count, prefix)
    return LocalDataset(X, target.encode(y, f"{prefix}y"), index, weights, f"{prefix}X")


def require_reachable(targets: Summary, spec: ObjectiveSpec) -> None:
    """For regression."""
    activation, dtype = spec.architecture.output_activation, spec.architecture.dtype
    (lowest, highest), low, high = activations.reach(activation), targets.low.min(), targets.high.max()
    if low < lowest - 1e-6 * (activation != "exp") or high > highest + 1e-6:
        culprit = "loss='poisson'" if spec.loss == "poisson" else f"output_activation={activation!r}"
        raise ValueError(
            f"y runs from {low:g} to {high:g}, but with {culprit} the outputs reach only {lowest:g} to {highest:g}; "
            "rescale y, or use an identity output"
        )
    input_checks.require_usable(np.array([targets.low, targets.high]), None, spec.targets, dtype, "the range of y")
