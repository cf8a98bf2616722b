"""Reads Dask collections for the first stage of training. The rows stay on the workers."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from cbp._data.matrix import is_sparse
from cbp._data.schema import ColumnStats, Schema, column_stats
from cbp._data.targets import Target, TargetStats, has_copy_of_target, target_stats
from cbp._data.totals import require_no_total, sums_of
from cbp._solvers.base import Solver
from cbp._utils.checks import Array
from cbp.dask._dataset import ShardedDataset
from cbp.dask._partitions import Labels, Partitions, align
from cbp.dask._shards import Shard, dealt, renumbering, shard_count
from cbp.dask._solver import AveragingSolver
from cbp.dask._workers import Workers


def _target_stats(task: str | None, labels: Labels) -> TargetStats:
    return target_stats(labels.y, labels.categorical, task)


def _settle_target(choose: Callable[[TargetStats], Target], parts: list[TargetStats]) -> Target:
    """On a worker, because the distinct values of y may be nearly all of it."""
    return choose(TargetStats.merged(parts))


def _sums(labels: Labels) -> Array:
    return sums_of(labels.y)


def _require_no_total(earlier: list[Array], labels: Labels) -> None:
    if not labels.categorical:
        last = len(labels.y) - 1 if labels.index is None else labels.index[-1]
        require_no_total(earlier, labels.y, labels.users_row(last))


def _header(y: Any) -> Any:
    """For a Dask collection, an empty one in memory with the same columns."""
    return getattr(y, "_meta", y)


def _column_stats(measure: Callable[[Any, Array | None], ColumnStats], X: Any, labels: Labels) -> ColumnStats:
    with renumbering(labels.users_row):
        return measure(X, labels.index)


def _settle_schema(build: Callable[[ColumnStats], Schema], parts: list[ColumnStats]) -> Schema:
    """On a worker, because the statistics hold values of the text columns that the model will not."""
    return build(functools.reduce(ColumnStats.merge, parts))


def _has_copy_of_y(column: Any, X: Any, labels: Labels) -> bool:
    return has_copy_of_target(X, column, labels.y, labels.index)


def _cells(columns: int, X: Any, count: int) -> int:
    return X.nnz if is_sparse(X) else count * columns


def _read(schema: Schema, target: Target, prefix: str, X: Any, labels: Labels) -> Shard:
    """A whole partition, as rows to deal from."""
    with renumbering(labels.users_row):
        X, targets = schema.read(X, f"{prefix}X", labels.index), target.encode(labels.y, f"{prefix}y")
    origin = labels.first + (np.arange(len(targets)) if labels.index is None else labels.index)
    return Shard(X, targets, labels.index, labels.weights, f"{prefix}X", labels.groups, origin=origin)


def _piece(hands: int, seed: int, partition: Shard, first: int, hand: int) -> Shard:
    return partition.take(dealt(hand, hands, first, first + partition.count, (seed, 2 << 32)) - first)


def _deal(
    workers: Workers, partitions: Partitions, schema: Schema, target: Target, hands: int, seed: int, prefix: str = ""
) -> ShardedDataset:
    """A row's shard follows from its place among the rows that have weight, however they were partitioned."""
    read = workers.keep(functools.partial(_read, schema, target, prefix), partitions.X, partitions.labels)
    firsts = [0, *itertools.accumulate(partitions.counts[:-1])]
    jobs = [(partition, first, hand) for partition, first in zip(read, firsts, strict=True) for hand in range(hands)]
    pieces = workers.keep(functools.partial(_piece, hands, seed), *zip(*jobs, strict=True))
    shards = workers.keep(Shard.joined, [pieces[hand::hands] for hand in range(hands)], spread=True)
    partitions.X.clear()  # Dask frees each step's copy as soon as the next is made, unless it is still referred to
    del read, jobs, pieces
    return ShardedDataset.of(workers, shards)


class DaskReader:
    """A `prepare.Reader` of Dask collections, which deals their rows into shards."""

    on_cluster = True
    minibatch_solver: Callable[..., Solver] = AveragingSolver

    def __init__(
        self, workers: Workers, X: Any, y: Any, sample_weight: Any, groups: Any, shards: int | None, seed: int
    ) -> None:
        self.workers, self.shards, self.seed, self.y_header = workers, shards, seed, _header(y)
        self.partitions = align(workers, X, y, sample_weight, groups)

    def require_no_total(self) -> None:
        *earlier, last = self.partitions.labels
        self.workers.ask(_require_no_total, [self.workers.keep(_sums, earlier)], [last])

    def fit_schema(self, in_detail: bool) -> Schema:
        return self._schema(column_stats, functools.partial(ColumnStats.schema, in_detail=in_detail))

    def extend_schema(self, schema: Schema) -> Schema:
        return self._schema(schema.count_categories, schema.extended)

    def _schema(self, measure: Callable[..., ColumnStats], build: Callable[[ColumnStats], Schema]) -> Schema:
        stats = self.workers.keep(functools.partial(_column_stats, measure), self.partitions.X, self.partitions.labels)
        return self.workers.ask(functools.partial(_settle_schema, build), [stats])[0]

    def has_copy_of_y(self, column: Any) -> bool:
        task = functools.partial(_has_copy_of_y, column)
        return all(self.workers.ask(task, self.partitions.X, self.partitions.labels))

    def fit_target(self, task: str | None, choose: Callable[[TargetStats], Target]) -> Target:
        stats = self.workers.keep(functools.partial(_target_stats, task), self.partitions.labels)
        return self.workers.ask(functools.partial(_settle_target, choose), [stats])[0]

    def training_rows(self, schema: Schema, target: Target) -> ShardedDataset:
        partitions, rows = self.partitions, sum(self.partitions.counts)
        del self.partitions  # so that the workers can free them
        cells = sum(self.workers.ask(functools.partial(_cells, schema.columns), partitions.X, partitions.counts))
        self.hands = min(rows, self.shards or shard_count(rows, cells))
        return _deal(self.workers, partitions, schema, target, self.hands, self.seed)

    def validation_rows(self, schema: Schema, target: Target, X: Any, y: Any) -> ShardedDataset:
        prefix = "validation's "
        target.require_same_columns(_header(y), f"{prefix}y")
        partitions = align(self.workers, X, y, prefix=prefix)
        return _deal(self.workers, partitions, schema, target, self.hands, self.seed, prefix)
