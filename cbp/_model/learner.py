"""Takes one component's networks through further passes of SGD or Adam."""

import math

import numpy as np

from cbp._model.component import Component
from cbp._nn.dataset import LocalDataset
from cbp._nn.objective import is_sound
from cbp._solvers.base import member_seed
from cbp._solvers.minibatch import MiniBatchSolver
from cbp._utils import threads
from cbp._utils.checks import Array
from cbp.errors import DivergedError
from cbp.optimizers import MiniBatchOptimizer

# Adam moves every weight by about its rate, however small the error. A close fit survives only far smaller steps.
RATE_PER_RESIDUAL, SMALLEST_RATE = 1 / 300, 1e-12


class _Pass(MiniBatchSolver):
    """The mini-batch solver, an epoch at a time and at any rate."""

    def rates(self, first: int, count: int) -> Array:
        return np.full(count, self.rate)

    def loss(self, parameters: Array, thread_count: int) -> float:
        """The total loss of the weights that this solver holds, which are also passed."""
        return self.trainer.row_loss() if self.objective.rows == 1 else self.objective.loss(parameters, thread_count)

    def run(self, rate: float, thread_count: int) -> float:
        """Returns the mean loss."""
        if self.objective.rows == 1:
            self.step_on_only_row(rate)
            return self.trainer.place[2] / self.objective.total_weight
        self.rate = rate
        with threads.working:
            while (loss := self.advance(threads.share(thread_count))) is None:
                pass
        return loss


class Learner:
    """A solver for each of a component's networks, on rows with the targets that those learn.

    The kernels read the rows where they lie, so their values may change between passes.
    """

    def __init__(self, component: Component, rows: LocalDataset, thread_count: int) -> None:
        settings, config = component.partial_fit, component.config
        if settings.optimizer is None:
            raise ValueError(
                f"partial_fit needs SGD or Adam, and this model's optimizer is {config.optimizer}; "
                "use cbp.train(X, y, init=model) with all the rows"
            )
        self.objective, self.thread_count = rows.objective(component.spec), thread_count
        self.weights = [network.parameters for network in component.networks]
        self.rate, self.is_cautious = settings.optimizer.learning_rate, settings.cautious
        # The residual tells nothing of the right rate in raw units, or in the narrow valley that a full-batch solver
        # ends in. There the rate falls until the pass does no harm.
        self.is_delicate = settings.cautious and not (config.scale and isinstance(config.optimizer, MiniBatchOptimizer))
        self.solvers = [
            _Pass(
                self.objective,
                weights,
                settings.optimizer,
                batch_size=settings.batch_size,
                epochs=1,
                threads=thread_count,
                shuffle=settings.shuffle,
                weight_decay=settings.weight_decay,
                dropout=config.dropout,
                seed=member_seed(config.seed, i),
                precision=config.precision,
            )
            for i, weights in enumerate(self.weights)
        ]
        self.memories = list(settings.memories or (solver.memory() for solver in self.solvers))
        self._recall()

    def _recall(self) -> None:
        for solver, memory in zip(self.solvers, self.memories, strict=True):
            solver.recall(memory)

    def _load(self) -> None:
        for solver, weights in zip(self.solvers, self.weights, strict=True):
            solver.trainer.write(0, weights)

    def _pass_at(self, rate: float) -> float:
        losses, self._learned = [], []
        for solver in self.solvers:
            losses.append(solver.run(rate, self.thread_count))
            self._learned.append(solver.parameters())
            if not (math.isfinite(losses[-1]) and is_sound(self.objective, self._learned[-1], self.thread_count)):
                raise DivergedError("partial_fit diverged, so the model is unchanged; check the units of these rows")
        return losses[0]

    def _loss(self, weights: list[Array]) -> float:
        return sum(solver.loss(own, self.thread_count) for solver, own in zip(self.solvers, weights, strict=True))

    def run(self) -> float:
        """One pass, which changes no network until `commit`. Returns the first one's loss."""
        self._load()
        if not self.is_cautious:
            return self._pass_at(self.rate)
        first = self.solvers[0].loss(self.weights[0], self.thread_count)
        residual = math.sqrt(2 * max(first / self.objective.total_weight, 0))
        rate = min(self.rate, max(RATE_PER_RESIDUAL * residual, SMALLEST_RATE))
        if not self.is_delicate:
            return self._pass_at(rate)
        before, loss = self._loss(self.weights), self._pass_at(rate)
        while rate > SMALLEST_RATE and not self._loss(self._learned) <= before:
            self._recall()
            self._load()
            loss = self._pass_at(rate := rate / 10)
        return loss

    def commit(self) -> None:
        """Changes the networks' weights and the list `memories`, in place."""
        for i, solver in enumerate(self.solvers):
            self.weights[i][:], self.memories[i] = self._learned[i], solver.memory()
