"""Keeps a run's progress in a file, from which the same call resumes."""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np

from cbp._config.options import Options
from cbp._config.resolved import ResolvedConfig
from cbp._solvers.base import State
from cbp._storage.container import MALFORMED
from cbp._storage.snapshot import Snapshot, read_snapshot, write_snapshot
from cbp._training.call_hashes import describe_call, differences
from cbp._training.loop import Member, Run
from cbp._training.prepare import TrainingData
from cbp._utils.atomic import require_writable
from cbp.history import STOP_REASONS
from cbp.optimizers import MiniBatchOptimizer

SECONDS_BETWEEN_WRITES = 10.0
SNAPSHOT_SHARE = 0.02  # of the run's time


def _form(value: Any) -> Any:
    """What stays the same from step to step."""
    return (value.dtype, value.shape) if isinstance(value, np.ndarray) else isinstance(value, int | float)


def _restore(member: Member, state: State) -> None:
    if any(_form(state["solver"][key]) != _form(fresh) for key, fresh in member.solver.state().items()):
        raise ValueError("a solver's state has another form")
    member.restore(state)
    epochs, compared = len(member.loss), len(member.validation_loss)
    expected = epochs if member.validation else 0
    if (
        (state["loss"].ndim, state["validation_loss"].ndim) != (1, 1)
        or (compared != expected if member.rules.stride == 1 else compared > expected)
        or member.best_epoch not in (range(epochs) if member.best_loss < math.inf else [None])
        or member.stop_reason not in (None, "diverged", *STOP_REASONS)
        or _form(member.best_parameters) != _form(member.solver.parameters() if compared else None)
    ):
        raise ValueError("a network's record contradicts itself")


class Checkpoint:
    """The state of every job so far. Ctrl-C can land in the middle of a step, so a whole copy is kept at hand."""

    def __init__(self, data: TrainingData, options: Options) -> None:
        assert options.checkpoint is not None
        self.path, self.options, call = options.checkpoint, options, describe_call(data, options)
        self.snapshot = read_snapshot(self.path) or Snapshot(call, options.seed, 0.0, {})
        if changed := differences(self.snapshot.call, call):
            raise ValueError(
                f"the checkpoint {self.path!r} comes from a call with other data or options ({', '.join(changed)}); "
                "repeat that call, or start afresh by deleting the file or passing another path"
            )
        require_writable(self.path)
        self.snapshot, self.seconds = replace(self.snapshot, call=call), self.snapshot.seconds
        self.next_copy: dict[str, float] = {}
        self.next_write = time.perf_counter() + SECONDS_BETWEEN_WRITES

    @property
    def config(self) -> ResolvedConfig | None:
        """The settings that a file of format version 1 recorded."""
        config, passed = self.snapshot.config, self.options.optimizer
        if config and isinstance(passed, MiniBatchOptimizer) and callable(passed.schedule):  # which no file holds
            return replace(config, optimizer=passed)
        return config

    def resume(self, name: str, run: Run) -> None:
        """Put a new job where the file left it, if it was begun."""
        if name in self.snapshot.jobs:
            try:
                for member, state in zip(run.members, self.snapshot.jobs[name], strict=True):
                    _restore(member, state)
            except MALFORMED as error:
                raise ValueError(
                    f"the checkpoint {self.path!r} cannot be resumed by this version of cbp ({error}); "
                    "delete it to start afresh"
                ) from error
        self.remember(name, run)

    def remember(self, name: str, run: Run) -> None:
        """Copies a job's state, if that is whole."""
        if not run.mid_turn:
            start = time.perf_counter()
            jobs = self.snapshot.jobs | {name: [member.state() for member in run.members]}
            self.snapshot = replace(self.snapshot, seconds=start - run.start, jobs=jobs)
            self.next_copy[name] = start + (time.perf_counter() - start) / SNAPSHOT_SHARE

    def after_turn(self, name: str, run: Run) -> None:
        now = time.perf_counter()
        if now >= min(self.next_write, self.next_copy[name]):
            self.remember(name, run)
        if now >= self.next_write:
            self.write()

    def write(self) -> None:
        if self.snapshot.jobs:
            write_snapshot(self.path, self.snapshot)
        self.next_write = time.perf_counter() + SECONDS_BETWEEN_WRITES
