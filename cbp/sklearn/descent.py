"""scikit-learn's row order, learning rates and reported loss, on cbp's mini-batch solver."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cbp.checks import Array
from cbp.objective import LocalObjective, Setup
from cbp.optimizers import SGD
from cbp.rows import LocalRows
from cbp.sklearn.settings import Settings
from cbp.solvers.base import State
from cbp.solvers.minibatch import MiniBatchSolver

OVERRIDDEN = SGD()  # `Optimizer.rule` replaces every setting; scikit-learn allows some that cbp.SGD does not


@dataclass(frozen=True, eq=False)
class Optimizer:
    """What `partial_fit` carries on with. As in scikit-learn, its settings are those of the call that began it."""

    rule: dict[str, Any]  # for the kernels' Trainer
    schedule: str
    first_rate: float
    power: float
    rate: float
    memory: State | None = None

    @classmethod
    def fresh(cls, settings: Settings) -> Self:
        rule: dict[str, Any]
        if settings.solver == "adam":
            rule = {"method": "adam", "beta1": settings.beta_1, "beta2": settings.beta_2, "epsilon": settings.epsilon}
        else:
            rule = {"method": "nesterov" if settings.nesterovs_momentum else "momentum", "beta1": settings.momentum}
        schedule, rate = (
            "constant" if settings.solver == "adam" else settings.learning_rate,
            settings.learning_rate_init,
        )
        return cls(rule, schedule, float(rate), settings.power_t, float(rate))


def error_share(setup: Setup) -> float:
    """scikit-learn reports squared error as a mean over the outputs, and the other losses as sums."""
    return 1 / setup.architecture.outputs if setup.loss == "squared_error" else 1.0


class Descent(MiniBatchSolver):
    objective: LocalObjective

    def __init__(
        self,
        rows: LocalRows,
        setup: Setup,
        parameters: Array,
        start: Optimizer,
        *,
        alpha: float,
        batch_size: int,
        threads: int,
        random: Callable[[], np.random.RandomState] | None,
    ) -> None:
        """Without `random`, the rows keep their order."""
        rule = {**start.rule, "penalty": alpha, "by_weight": True, "raw_epsilon": True}
        super().__init__(
            rows.objective(setup), parameters, OVERRIDDEN, batch_size=batch_size, epochs=1, threads=threads, **rule
        )
        self.start, self.rate, self.alpha, self.random = start, start.rate, alpha, random
        self.order = np.arange(rows.count)
        self.has_weight = None if rows.weights is None or rows.weights.all() else rows.weights > 0
        if start.memory:
            self.recall(start.memory)

    def begin_epoch(self) -> None:
        if self.random and len(self.order) > 1:
            self.random().shuffle(self.order)
        self.trainer.begin(self.epoch, False, self.order)

    def rates(self, first: int, count: int) -> Array:
        return np.full(count, self.rate)

    def advance(self, threads: int) -> float | None:
        if super().advance(threads) is None:
            return None
        error = self.trainer.place[2] * error_share(self.objective.setup)
        return (error + 0.5 * self.alpha * self.trainer.squares) / self._rows_in_steps()

    def _rows_in_steps(self) -> int:
        """A batch without weight was skipped, so it is no part of the mean."""
        if self.has_weight is None:
            return len(self.order)
        starts = np.arange(0, len(self.order), self.batch_size)
        taken = np.logical_or.reduceat(self.has_weight[self.order], starts)
        return int(np.diff(starts, append=len(self.order))[taken].sum())

    def follow_schedule(self, rows_seen: int) -> None:
        if self.start.schedule == "invscaling":
            self.rate = self.start.first_rate / (rows_seen + 1) ** self.start.power

    def sequel(self) -> Optimizer:
        return replace(self.start, rate=self.rate, memory=self.memory())
