"""The public function `cbp.dask.train`, with its signature and docstring."""

import inspect
import time
from typing import Any

import distributed

from cbp._config.resolved import Auto
from cbp._training import api
from cbp._training.options import read_options
from cbp._training.prepare import prepare_from
from cbp._training.session import fit
from cbp._utils import checks
from cbp.dask._reading import DaskReader
from cbp.dask._workers import workers_of
from cbp.model import Model
from cbp.optimizers import MiniBatchOptimizer


def train(
    X: Any, y: Any, *, client: distributed.Client | None = None, shards: int | Auto = "auto", **options: Any
) -> Model:
    """`cbp.train` for rows that lie in Dask arrays or frames. They stay on the workers.

    Args:
        X: A Dask array or frame, partitioned in any way, or data in memory.
        y: The targets, paired with X's rows by position. Its partitions need not match X's.
        client: A `distributed.Client`. By default the current one, or else Dask's local threads.
        shards: The number of parts to deal the rows into, and so the most workers that train at once.
            "auto" follows from the size of the data.
        options: Those of `cbp.train`. `sample_weight`, `groups` and a `validation` pair may be Dask collections too.
            `threads` limits each shard's threads, within its worker's allowance.

    Returns:
        An ordinary `cbp.Model`, which needs no cluster.

    Example:
        >>> import cbp.dask, dask.array
        >>> X = dask.array.random.default_rng(0).normal(size=(200, 2), chunks=(100, 2))
        >>> model = cbp.dask.train(X, X[:, 0] * X[:, 1], hidden=8, optimizer=cbp.Adam(), epochs=2)
    """
    start = time.perf_counter()
    call = inspect.signature(api.train).bind(X, y, **options)
    call.apply_defaults()
    given = dict(call.kwargs)
    sample_weight, groups = given.pop("sample_weight"), given.pop("groups")
    passed = read_options(**given)
    if passed.shuffle is False and isinstance(passed.passed_optimizer, MiniBatchOptimizer | None):
        raise ValueError(
            "shuffle=False cannot work on a cluster, where workers train on their rows in parallel, in no one order; "
            "drop it, or pass a full-batch optimizer"
        )
    count = None if shards == "auto" else checks.whole('shards, unless "auto",', shards, 1)
    workers = workers_of(client, passed.threads)
    reader = DaskReader(workers, X, y, sample_weight, groups, count, passed.seed)
    return fit(prepare_from(reader, passed), passed, start)
