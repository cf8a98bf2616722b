"""SGD and Adam. The steps run in src_pyx/api/epoch.pyx; this hands them their rates, a slice of an epoch at a time."""

import math
import time
from typing import Any

import numpy as np

from cbp import _kernels
from cbp._nn.objective import LocalObjective
from cbp._solvers.base import Solver, State
from cbp._solvers.thread_tuner import ThreadTuner
from cbp._utils.checks import Array
from cbp.optimizers import Adam, MiniBatchOptimizer, schedule_factors

SLICE_WORK = 2e8  # vector multiply-adds: some tens of milliseconds
SLICE_STEPS = 1 << 16
# Data larger than a window is shuffled a window at a time, each made of long runs of neighbouring rows.
WINDOW_BYTES = 1 << 27
RUN_BYTES = 1 << 17
ARRAYS = ("weights", "first_moment", "second_moment")


def _rule(optimizer: MiniBatchOptimizer, weight_decay: float) -> dict[str, Any]:
    if isinstance(optimizer, Adam):
        betas = {"beta1": optimizer.beta1, "beta2": optimizer.beta2}
        return {"method": "adam", **betas, "epsilon": optimizer.epsilon, "decay": weight_decay, "lazy": optimizer.lazy}
    method = "nesterov" if optimizer.nesterov else "momentum" if optimizer.momentum else "plain"
    return {"method": method, "beta1": optimizer.momentum, "penalty": weight_decay}


def moments(optimizer: MiniBatchOptimizer) -> tuple[str, ...]:
    """The names of the arrays in `MiniBatchSolver.memory`, which are also their names in a model file."""
    return ARRAYS[1 : 3 if isinstance(optimizer, Adam) else 2 if optimizer.momentum else 1]


def scheduled_rates(optimizer: MiniBatchOptimizer, first: int, count: int, total: int) -> Array:
    """The learning rates of some of a run's `total` steps."""
    if optimizer.schedule == "constant":
        return np.full(count, optimizer.learning_rate)
    done = (np.arange(count) + float(first)) / float(total)
    return optimizer.learning_rate * schedule_factors(optimizer.schedule, done)


class MiniBatchSolver(Solver):
    """Trains one network by SGD or Adam on rows that are on this machine."""

    def __init__(
        self,
        objective: LocalObjective,
        parameters: Array,
        optimizer: MiniBatchOptimizer,
        *,
        batch_size: int,
        epochs: int,
        threads: int,
        shuffle: bool = True,
        weight_decay: float = 0,
        dropout: float = 0,
        seed: int = 0,
        precision: str = "full",
        **rule: Any,
    ) -> None:
        """`rule` overrides settings of the kernels' Trainer."""
        self.objective, self.optimizer, self.shuffle = objective, optimizer, shuffle
        self.batch_size = min(batch_size, objective.rows)
        self.epoch_steps = -(-objective.rows // self.batch_size)
        self.epochs, self.epoch, self.begun, self.moments = epochs, 0, False, list(enumerate(moments(optimizer), 1))
        if objective.rows * objective.row_bytes > 2 * WINDOW_BYTES:
            run = max(1, RUN_BYTES // objective.row_bytes)
            rule = {"run": run, "window": run * (WINDOW_BYTES // RUN_BYTES), **rule}
        rule = {**_rule(optimizer, weight_decay), "dropout": dropout, "seed": seed, **rule}
        # A model, a checkpoint or a shard's work may have come from another processor.
        if precision == "bfloat16" and objective.spec.architecture.dtype == "float32":
            rule["bfloat16"] = _kernels.has_bfloat16()
        self.trainer = objective.engine.Trainer(objective.examples, self.batch_size, threads, **rule)
        self.trainer.write(0, objective.spec.architecture.cast(parameters))
        self.slice_steps = max(1, min(SLICE_STEPS, int(SLICE_WORK / (self.trainer.step_work + 1000))))
        self.tuner = ThreadTuner(self.trainer.step_work, self.batch_size)

    def begin_epoch(self) -> None:
        self.trainer.begin(self.epoch, self.shuffle)

    def rates(self, first: int, count: int) -> Array:
        """For these steps of the epoch."""
        taken, total = self.epoch * self.epoch_steps, self.epochs * self.epoch_steps
        return scheduled_rates(self.optimizer, taken + first, count, total)

    def advance(self, threads: int) -> float | None:
        if not self.begun:
            self.begin_epoch()
            self.begun = True
        first = self.trainer.place[0] // self.batch_size
        slices = -(-(self.epoch_steps - first) // self.slice_steps)
        rates = self.rates(first, -(-(self.epoch_steps - first) // slices))
        for steps, count in self.tuner.split(len(rates), threads):
            start = time.perf_counter()
            self.trainer.advance(rates[steps], count)
            self.tuner.record(count, len(rates[steps]), time.perf_counter() - start)
        turn, _, loss = self.trainer.place
        if turn < self.objective.rows and math.isfinite(loss):
            return None
        self.epoch, self.begun = self.epoch + 1, False
        return loss / self.objective.total_weight

    def step_on_only_row(self, rate: float) -> None:
        """A whole epoch, if there is one row. The slices and threads of `advance` would cost more than the step."""
        self.trainer.begin(self.epoch, False)
        self.trainer.advance(np.array([rate]), 1)
        self.epoch += 1

    def parameters(self) -> Array:
        return self.trainer.read(0)

    def memory(self) -> State:
        """What the optimizer carries from one pass to the next, whatever the rows."""
        memory: State = {"epoch": self.epoch, "steps": self.trainer.place[1]}
        for i, name in self.moments:
            memory[name] = self.trainer.read(i)
        return memory

    def recall(self, memory: State) -> None:
        self.epoch, self.begun = memory["epoch"], False
        self.trainer.place = 0, memory["steps"], 0
        for i, name in self.moments:
            self.trainer.write(i, memory[name])

    def state(self) -> State:
        turn, _, loss = self.trainer.place if self.begun else (0, 0, 0.0)
        state = {**self.memory(), "weights": self.trainer.read(0, settled=False), "turn": turn, "loss": loss}
        if isinstance(self.optimizer, Adam) and self.optimizer.lazy:  # multiplying it in would round the weights
            state["pending_decay"] = self.trainer.pending_decay
        return state

    def restore(self, state: State) -> None:
        self.recall(state)
        self.trainer.write(0, state["weights"], state.get("pending_decay", 1))
        if state["turn"]:
            self.begin_epoch()
            self.begun, self.trainer.place = True, (state["turn"], state["steps"], state["loss"])
