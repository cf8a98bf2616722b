"""An `Objective` that adds up those of the shards."""

import contextlib
import functools
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbp._nn.objective import ObjectiveSpec
from cbp._utils.blas import serial_blas
from cbp._utils.checks import Array
from cbp._utils.pool import Pool
from cbp.dask._shards import Shard
from cbp.dask._workers import Held, Task, Workers


def _loss(spec: ObjectiveSpec, parameters: Array, shard: Shard, threads: int) -> float:
    return shard.objective(spec).loss(parameters, threads)


def _loss_and_gradient(spec: ObjectiveSpec, parameters: Array, shard: Shard, threads: int) -> tuple[float, Array]:
    return shard.objective(spec).loss_and_gradient(parameters, threads)


def _gauss_newton(spec: ObjectiveSpec, parameters: Array, shard: Shard, threads: int) -> Array:
    with contextlib.closing(Pool()) as pool, serial_blas():
        return shard.objective(spec).gauss_newton(parameters, threads, pool)


def _pull(spec: ObjectiveSpec, parameters: Array, shard: Shard, threads: int) -> Array:
    with contextlib.closing(Pool()) as pool, serial_blas():
        return shard.objective(spec).pull(parameters[0], parameters[1], threads, pool)


def _total(parts: Any) -> Array:
    with np.errstate(all="ignore"):  # the loop reports divergence
        return functools.reduce(operator.iadd, parts, np.zeros(parts[0].shape))


@dataclass(eq=False)
class ShardedObjective:
    """The sum of the shards' objectives, in the shards' order. The workers choose their own thread counts."""

    spec: ObjectiveSpec
    workers: Workers
    shards: list[Held]
    counts: list[int]
    rows: int
    total_weight: float

    def _each(self, task: Task, parameters: Array) -> list[Any]:
        parameters = self.spec.architecture.cast(parameters)
        return self.workers.work(functools.partial(task, self.spec, parameters), self.shards)

    def loss(self, parameters: Array, threads: int) -> float:
        return sum(self._each(_loss, parameters))

    def loss_and_gradient(self, parameters: Array, threads: int) -> tuple[float, Array]:
        errors, gradients = zip(*self._each(_loss_and_gradient, parameters), strict=True)
        return sum(errors), _total(gradients)

    def gauss_newton(self, parameters: Array, threads: int, pool: Pool) -> Array:
        return _total(self._each(_gauss_newton, parameters))

    def pull(self, parameters: Array, trial: Array, threads: int, pool: Pool) -> Array:
        return _total(self._each(_pull, np.stack([parameters, trial])))
