"""The first stage of training, which reads and checks the user's data."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from cbp import _kernels, losses
from cbp._config.options import Options
from cbp._data.groups import read_groups
from cbp._data.identifiers import named_as_identifiers, require_no_leak
from cbp._data.lookup import LookupTables
from cbp._data.schema import Schema, column_stats, open_columns
from cbp._data.table import library_table, require_same_order, require_separated
from cbp._data.targets import (
    Target,
    TargetStats,
    checked_y,
    choose_target,
    has_copy_of_target,
    infer_task,
    read_y,
    target_name,
    target_stats,
)
from cbp._data.totals import require_no_total
from cbp._data.weights import weights_of_classes
from cbp._nn.dataset import Dataset, LocalDataset, balanced_parts, read_labelled, read_rows, require_same_rows
from cbp._solvers.base import Solver
from cbp._solvers.minibatch import MiniBatchSolver
from cbp._training.folds import split_by_group, with_copies_grouped
from cbp._utils.checks import Array
from cbp.model import Model
from cbp.network import Network
from cbp.optimizers import MiniBatchOptimizer

LEAK_ROWS = 20_000  # the sample in which an identifier is compared with y


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The checked rows for training and validation, with the descriptions of X and y."""

    schema: Schema
    target: Target
    rows: Dataset  # weights have a mean of 1
    validation: Dataset | None
    mean_weight: float  # before that division
    class_weights: Array | None
    on_cluster: bool  # where each epoch costs a round of messages
    minibatch_solver: Callable[..., Solver]  # takes the arguments of `MiniBatchSolver`, for an objective of these rows
    precision: str  # that SGD and Adam get on these rows
    tables: LookupTables | None = None  # whose columns the rows have, after the schema's
    one_hot: dict[int, list[int]] | None = None  # the codes of each categorical column that get inputs; None for all
    typical: Array | None = None  # for each column, the stand-in for a missing value that training did not meet
    narrow_schema: Schema | None = None  # of the user's X, once `schema` has the columns of its cycles too

    @property
    def model_schema(self) -> Schema:
        return self.narrow_schema or self.schema

    @property
    def columns(self) -> int:
        return self.schema.columns + (self.tables.columns if self.tables else 0)

    def one_hot_codes(self, column: int) -> list[int]:
        return self.one_hot[column] if self.one_hot else sorted(set(self.schema.categories[column].values()))


class Reader(Protocol):
    """The user's X, y and sample weights, on this machine or on a cluster."""

    on_cluster: bool
    minibatch_solver: Callable[..., Solver]
    y_header: Any  # y, or an empty table with its columns

    def require_no_total(self) -> None:
        """Raises if y's last row is the sum of the others."""

    def fit_schema(self, in_detail: bool) -> Schema: ...

    def extend_schema(self, schema: Schema) -> Schema:
        """With codes for the categories that are new in X."""

    def has_copy_of_y(self, column: Any) -> bool:
        """Whether the column of X with this name equals y."""

    def fit_target(self, task: str | None, choose: Callable[[TargetStats], Target]) -> Target:
        """Calls `choose` where y lies."""

    def training_rows(self, schema: Schema, target: Target) -> Dataset: ...

    def validation_rows(self, schema: Schema, target: Target, X: Any, y: Any) -> Dataset: ...


class LocalReader:
    """A `Reader` of data in this process's memory."""

    on_cluster = False
    minibatch_solver: Callable[..., Solver] = MiniBatchSolver

    def __init__(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        require_same_order(X=X, y=y, sample_weight=sample_weight, groups=groups)
        self.X, self.y_header = X, y
        self.y, self.categorical, self.index, self.weights, self.count = read_labelled(y, sample_weight)
        self.groups = None if groups is None else read_groups(groups, self.count, self.index)

    def require_no_total(self) -> None:
        if not self.categorical:
            require_no_total([], self.y, self.count - 1 if self.index is None else self.index[-1])

    def fit_schema(self, in_detail: bool) -> Schema:
        self.X = open_columns(self.X, "X")  # kept, so that a list is converted once
        require_same_rows(self.X, self.count)
        return column_stats(self.X, self.index).schema(in_detail)

    def extend_schema(self, schema: Schema) -> Schema:
        self.X = schema.open(self.X, "X")
        require_same_rows(self.X, self.count)
        return schema.extended(schema.count_categories(self.X, self.index))

    def has_copy_of_y(self, column: Any) -> bool:
        return has_copy_of_target(self.X, column, self.y, self.index)

    def fit_target(self, task: str | None, choose: Callable[[TargetStats], Target]) -> Target:
        return choose(target_stats(self.y, self.categorical, task))

    def training_rows(self, schema: Schema, target: Target) -> LocalDataset:
        return LocalDataset(
            schema.read(self.X, "X", self.index), target.encode(self.y), self.index, self.weights, groups=self.groups
        )

    def validation_rows(self, schema: Schema, target: Target, X: Any, y: Any) -> LocalDataset:
        return read_rows(schema, target, X, y, prefix="validation's ")


def possible_tasks(options: Options) -> list[str]:
    """The tasks that the options leave open."""
    allowed: dict[str, list[str]] = {}
    if options.task:
        allowed["init" if isinstance(options.init, Model) else f"task={options.task!r}"] = [options.task]
    for name in ("classes", "class_weight"):
        if getattr(options, name) is not None:
            allowed[name] = ["classification"]
    if options.loss == "cross_entropy":
        allowed["loss='cross_entropy'"] = ["classification", "multilabel"]
    elif options.loss is not None and (options.loss == "poisson" or losses.is_robust(options.loss)):
        allowed[f"loss={options.loss!r}"] = ["regression"]
    tasks = [
        task for task in ("classification", "multilabel", "regression") if all(task in one for one in allowed.values())
    ]
    if not tasks:
        meanings = "; ".join(f"{name} means {' or '.join(one)}" for name, one in allowed.items())
        raise ValueError(f"these options clash over the task: {meanings}. Drop those that do not suit y")
    return tasks


def certain_task(options: Options) -> str | None:
    """The task, as far as the options tell what to look for in y."""
    tasks = possible_tasks(options)
    return tasks[0] if len(tasks) < 3 else None


def settle_target(options: Options, y: TargetStats) -> Target:
    if isinstance(options.init, Model):
        target = options.init._state.target
        if options.classes is not None and not np.array_equal(
            np.unique(checked_y(read_y(options.classes)[0])), np.asarray(target.classes)
        ):
            raise ValueError(f"classes clashes with init, whose classes are {options.init.classes}; drop classes")
        return target
    tasks = possible_tasks(options)
    if len(tasks) == 2:
        tasks = ["multilabel" if y.width > 1 and not y.one_hot else "classification"]
    target = choose_target(y, tasks[0] if len(tasks) == 1 else infer_task(y), options.classes)
    if isinstance(options.init, Network):
        outputs = options.init.sizes[-1]
        if not target.suits(outputs):
            raise ValueError(
                f"init has {outputs} output(s), but y, read as {target.task}, needs {target.outputs}; "
                "pass a Network with that many, or another task"
            )
    return target


def _resumes_plain_networks(options: Options) -> bool:
    """As a checkpoint of format 1 does, whatever the call."""
    if options.checkpoint is None:
        return False
    from cbp._storage.snapshot import read_snapshot

    return bool((snapshot := read_snapshot(options.checkpoint)) and snapshot.config)


def prepare(X: Any, y: Any, sample_weight: Any, groups: Any, options: Options) -> TrainingData:
    return prepare_from(LocalReader(X, y, sample_weight, groups), options)


def prepare_from(reader: Reader, options: Options) -> TrainingData:
    task = certain_task(options)
    if task in (None, "regression"):
        reader.require_no_total()
    if isinstance(options.init, Model):
        schema = reader.extend_schema(options.init._state.schema)
    else:
        schema = reader.fit_schema(options.wants_ensemble and not _resumes_plain_networks(options))
    if not schema.columns:
        require_separated(library_table(reader.y_header, "y"), "y", is_suspect=True)
        raise ValueError("X has no columns")
    name = target_name(reader.y_header)
    if name is not None and name in (schema.names or ()) and reader.has_copy_of_y(name):
        raise ValueError(
            f"column {name!r} of X has the name and values of y, so the model would only learn to copy it; "
            "drop it from X"
        )
    portable = replace(options, validation=None, callback=None, optimizer=None)  # it may be sent to a worker
    target = reader.fit_target(task, functools.partial(settle_target, portable)).named(reader.y_header)
    target.require_same_columns(reader.y_header)
    return _weight_and_split(reader, schema, target, options)


def _sample_columns(columns: list[int], share: float, rows: LocalDataset) -> tuple[Array, Array]:
    rows = rows.sample_share(share)
    return rows.X[:, columns] if rows.index is None else rows.X[rows.index[:, None], columns], rows.targets


def _check_samples(names: list[Any], parts: list[tuple[Array, Array]]) -> None:
    require_no_leak(names, *map(np.concatenate, zip(*parts, strict=True)))


def _require_no_leaking_id(schema: Schema, rows: Dataset) -> None:
    if schema.names and (columns := named_as_identifiers(schema)):
        samples = rows.keep(functools.partial(_sample_columns, columns, LEAK_ROWS / rows.count))
        rows.compute(functools.partial(_check_samples, [schema.names[at] for at in columns]), samples)


def _weight_and_split(reader: Reader, schema: Schema, target: Target, options: Options) -> TrainingData:
    """Reads the rows, applies the class weights, and sets the validation rows aside."""
    rows, class_weights = reader.training_rows(schema, target), None
    if not isinstance(options.init, Model):  # whose columns are settled
        _require_no_leaking_id(schema, rows)
    if options.class_weight is not None:
        totals = rows.class_totals(target.outputs)
        class_weights = weights_of_classes(options.class_weight, np.asarray(target.classes), totals)
    rows = rows.weighted_by_class(class_weights)
    mean_weight = rows.mean_weight
    rows, validation = rows.weights_divided_by(mean_weight), None
    if isinstance(options.validation, float):
        grouped = with_copies_grouped(rows, list(schema.categories)) if options.wants_ensemble else rows
        if grouped.has_groups:
            parts = split_by_group(grouped, options.validation, options.seed, reader.on_cluster)
            rows, validation = balanced_parts(*parts, options.validation)
        else:
            rows, validation = rows.split(options.validation, options.seed)
    elif options.validation is not None:
        validation = reader.validation_rows(schema, target, *options.validation).weighted_by_class(class_weights)
    solver, precision = reader.minibatch_solver, _usable_precision(rows, options)
    return TrainingData(
        schema, target, rows, validation, mean_weight, class_weights, reader.on_cluster, solver, precision
    )


def _has_bfloat16(part: LocalDataset) -> bool:
    return _kernels.has_bfloat16()


def _usable_precision(rows: Dataset, options: Options) -> str:
    """bfloat16 needs SGD or Adam in float32, and its instructions on every machine that holds rows."""
    may_round = options.dtype != "float64" and isinstance(options.passed_optimizer, MiniBatchOptimizer | None)
    if options.precision == "bfloat16" and may_round and rows.compute(all, rows.keep(_has_bfloat16)):
        return "bfloat16"
    return "full"
