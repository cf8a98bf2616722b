"""SGD and Adam as scikit-learn's MLP runs them."""

import functools
import math
from typing import Any

import numpy as np

from cbp._nn.dataset import LocalDataset
from cbp._nn.objective import LocalObjective, ObjectiveSpec
from cbp._solvers.minibatch import MiniBatchSolver
from cbp._utils.checks import Array
from cbp.architecture import Architecture
from cbp.losses import LossName
from cbp.sklearn.descent import Optimizer

BLOW_UP = 1e6  # a loss that has grown by this factor has diverged, though it is still finite


@functools.lru_cache(4)
def objective_spec(architecture: Architecture, loss: LossName) -> ObjectiveSpec:
    """Clipping a probability at epsilon caps its cross-entropy at -ln(epsilon)."""
    return ObjectiveSpec.unscaled(architecture, loss, -math.log(np.finfo(architecture.dtype).eps))


def error_share(spec: ObjectiveSpec) -> float:
    """scikit-learn reports squared error as a mean over the outputs, and the other losses as sums."""
    return 1 / spec.architecture.outputs if spec.loss == "squared_error" else 1.0


class Descent(MiniBatchSolver):
    """The mini-batch solver with scikit-learn's row order, learning rates and reported loss."""

    objective: LocalObjective

    def __init__(
        self,
        rows: LocalDataset,
        spec: ObjectiveSpec,
        parameters: Array,
        start: Optimizer,
        *,
        alpha: float,
        batch_size: int,
        threads: int,
        random: np.random.RandomState | None,
    ) -> None:
        """Without `random`, the rows keep their order."""
        rule: dict[str, Any] = {"penalty": alpha, "by_weight": True, "raw_epsilon": True}
        super().__init__(
            rows.objective(spec), parameters, start.method, batch_size=batch_size, epochs=1, threads=threads, **rule
        )
        self.start, self.rate, self.alpha, self.random = start, start.rate, alpha, random
        self.order = np.arange(rows.count)
        self.has_weight = None if rows.weights is None or rows.weights.all() else rows.weights > 0
        if start.memory and start.architecture == spec.architecture:  # the user may have assigned other layers
            self.recall(start.memory)

    def begin_epoch(self) -> None:
        if self.random:
            self.random.shuffle(self.order)
        self.trainer.begin(self.epoch, False, self.order)

    def rates(self, first: int, count: int) -> Array:
        return np.full(count, self.rate)

    def advance(self, threads: int) -> float | None:
        return None if super().advance(threads) is None else self._reported_loss()

    def _reported_loss(self) -> float:
        error = self.trainer.place[2] * error_share(self.objective.spec)
        return (error + 0.5 * self.alpha * self.trainer.squares) / self._rows_in_steps()

    def _rows_in_steps(self) -> int:
        """A batch without weight was skipped, so it is no part of the mean."""
        if self.has_weight is None:
            return len(self.order)
        starts = np.arange(0, len(self.order), self.batch_size)
        taken = np.logical_or.reduceat(self.has_weight[self.order], starts)
        return int(np.diff(starts, append=len(self.order))[taken].sum())

    def has_blown_up(self, start: Array, threads: int) -> bool:
        """A start that is nearly perfect is no measure, so the loss must also dwarf 1 and that of zero weights."""
        end, *baselines = (self.objective.loss(w, threads) for w in (self.parameters(), start, np.zeros_like(start)))
        return end > BLOW_UP * max(*baselines, self.objective.total_weight)

    def follow_schedule(self, rows_seen: int) -> None:
        if self.start.schedule == "invscaling":
            self.rate = self.optimizer.learning_rate / (rows_seen + 1) ** self.start.power

    def optimizer_state(self) -> Optimizer:
        start, architecture = self.start, self.objective.spec.architecture
        return Optimizer(start.method, start.schedule, start.power, self.rate, self.memory(), architecture)


class RowDescent(Descent):
    """A descent that is kept for one row after another, since making one takes far longer than its step."""

    def __init__(
        self, row: LocalDataset, spec: ObjectiveSpec, parameters: Array, start: Optimizer, alpha: float
    ) -> None:
        self.row = LocalDataset(row.X.astype(np.float64), row.targets.copy())  # which the kernels read where it lies
        super().__init__(self.row, spec, parameters, start, alpha=alpha, batch_size=1, threads=1, random=None)

    def suits(self, row: LocalDataset, spec: ObjectiveSpec, start: Optimizer, alpha: float) -> bool:
        is_alike = row.targets.shape == self.row.targets.shape
        return is_alike and spec is self.objective.spec and start is self.start and alpha == self.alpha

    def step(self, row: LocalDataset, parameters: Array) -> float:
        """Returns the loss. The user may have edited the weights since the last step."""
        self.row.X[:], self.row.targets[:] = row.X, row.targets
        self.trainer.write(0, parameters)
        self.step_on_only_row(self.rate)
        return self._reported_loss()
