"""SGD and Adam on shards: in each round, every shard steps on its own, and the results are averaged.

The optimizer's moments are averaged too, and travel with the weights, so a worker keeps nothing but its rows.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cbp.checks import Array
from cbp.dask.objective import ShardedObjective
from cbp.dask.shards import Shard, dealt
from cbp.objective import Setup
from cbp.optimizers import Adam, MiniBatchOptimizer
from cbp.rows import LocalRows
from cbp.solvers.base import Solver, State
from cbp.solvers.minibatch import MiniBatchSolver, moments, scheduled_rates

# A round should be long beside its messages, and short enough for the shards' weights to stay near each other.
ROUND_WORK = 2e9  # weights times rows, on one shard: some tenths of a second
SHORTEST_ROUND, LONGEST_ROUND = 64, 2048  # steps
FEWEST_ROUNDS = 32  # in a whole fit
# An average of long runs falls short of one machine's progress, and momentum from round to round makes up for it.
# That adds noise too, so it is used only where the learning rate decays.
ROUND_MOMENTUM, FEWEST_STEPS_FOR_MOMENTUM = 0.5, 16


class _GivenRates(MiniBatchSolver):
    given: Array

    def rates(self, first: int, count: int) -> Array:
        return self.given[first : first + count]


@dataclass(frozen=True)
class _Round:
    """What every shard is told. It takes its own part `number` of an epoch's `parts`."""

    setup: Setup
    optimizer: MiniBatchOptimizer
    settings: dict[str, Any]
    seed: tuple[int, ...]
    number: int
    parts: int
    rates: Array
    carried: State

    def __call__(self, shard: Shard, place: int, batch_size: int, threads: int) -> tuple[int, float, State]:
        """The rows met, the sum of their losses, and the weights and moments after them."""
        order = (*self.seed, place) if self.settings["shuffle"] else (place,)
        positions = dealt(self.number, self.parts, 0, shard.count, order)
        if not len(positions):
            return 0, 0.0, self.carried
        objective = LocalRows.take(shard, positions).objective(self.setup)  # by index, without a copy of X
        seed = int(np.random.PCG64((*self.seed, place, self.number + 1)).random_raw())
        settings = {**self.settings, "batch_size": batch_size, "epochs": 1, "threads": threads, "seed": seed}
        solver = _GivenRates(objective, self.carried["weights"], self.optimizer, **settings)
        solver.given = self.rates
        solver.recall({**self.carried, "epoch": 0})
        while (loss := solver.advance(threads)) is None:
            pass
        memory = solver.memory()
        del memory["epoch"]
        return len(positions), loss * objective.total_weight, {**memory, "weights": solver.parameters()}


def _average(states: tuple[State, ...], rows: tuple[int, ...]) -> State:
    shares = [(count / sum(rows), state) for count, state in zip(rows, states, strict=True) if count]
    average = {"steps": max(state["steps"] for state in states)}
    for name in shares[0][1]:
        if name != "steps":
            average[name] = sum(share * state[name] for share, state in shares)
    return average


class AveragingSolver(Solver):
    """Each shard takes its share of every batch, so an epoch has as many steps as on one machine."""

    objective: ShardedObjective

    def __init__(
        self,
        objective: ShardedObjective,
        parameters: Array,
        optimizer: MiniBatchOptimizer,
        *,
        batch_size: int,
        epochs: int,
        threads: int,
        seed: int,
        **settings: Any,
    ) -> None:
        """The arguments are those of `MiniBatchSolver`, but the workers choose their own `threads`."""
        shards = len(objective.shards)
        if isinstance(optimizer, Adam):
            # Adam divides by the gradient's noise, which is √K times as large in a K-th of a small batch.
            gain = math.sqrt(shards - (shards - 1) * batch_size / objective.rows)
            optimizer = replace(optimizer, learning_rate=optimizer.learning_rate * gain)
            settings["weight_decay"] /= gain
        self.objective, self.optimizer, self.epochs = objective, optimizer, epochs
        self.seed, self.settings = seed, settings
        self.batch_sizes = [-(-batch_size * count // objective.rows) for count in objective.counts]
        steps = -(-objective.rows // sum(self.batch_sizes))
        affordable = ROUND_WORK / (len(parameters) * max(self.batch_sizes))
        length = min(max(affordable, SHORTEST_ROUND), LONGEST_ROUND, max(epochs, 1) * steps / FEWEST_ROUNDS)
        self.rounds = -(-steps // max(1, int(length)))  # in an epoch
        self.round_steps = max(
            -(-count // (self.rounds * size)) for count, size in zip(objective.counts, self.batch_sizes, strict=True)
        )
        decays = optimizer.schedule in ("cosine", "warmup_cosine")
        self.momentum = ROUND_MOMENTUM * (decays and shards > 1 and self.round_steps >= FEWEST_STEPS_FOR_MOMENTUM)
        # Replaced as a whole, so that Ctrl-C never finds half a round in it.
        weights = objective.setup.architecture.cast(parameters).copy()
        self.now: State = {"epoch": 0, "round": 0, "loss": 0.0, "steps": 0, "weights": weights}
        self.now |= dict.fromkeys(("push", *moments(optimizer)), np.zeros_like(weights))

    def _without(self, *names: str) -> State:
        return {name: value for name, value in self.now.items() if name not in names}

    def advance(self, threads: int) -> float | None:
        objective, epoch, number = self.objective, self.now["epoch"], self.now["round"]
        first, total = (count * self.round_steps for count in (epoch * self.rounds + number, self.epochs * self.rounds))
        task = _Round(
            objective.setup,
            replace(self.optimizer, schedule="constant"),  # the user's function is called here, and need not travel
            self.settings,
            (self.seed, epoch),
            number,
            self.rounds,
            scheduled_rates(self.optimizer, first, self.round_steps, total),
            self._without("epoch", "round", "loss", "push"),
        )
        answers = objective.workers.work(task, objective.shards, range(len(objective.shards)), self.batch_sizes)
        rows, losses, states = zip(*answers, strict=True)
        loss = self.now["loss"] + sum(losses)
        with np.errstate(all="ignore"):  # the loop reports divergence
            carried = _average(states, rows) if any(rows) else task.carried
            weights = carried["weights"] + self.now["push"]
            carried = {**carried, "weights": weights, "push": self.momentum * (weights - self.now["weights"])}
        if number + 1 < self.rounds and math.isfinite(loss):
            self.now = {**carried, "epoch": epoch, "round": number + 1, "loss": loss}
            return None
        self.now = {**carried, "epoch": epoch + 1, "round": 0, "loss": 0.0}
        return loss / objective.total_weight

    def parameters(self) -> Array:
        return self.now["weights"]

    def memory(self) -> State:
        """As `MiniBatchSolver.memory`."""
        return self._without("round", "loss", "weights", "push")

    def state(self) -> State:
        return dict(self.now)

    def restore(self, state: State) -> None:
        self.now = dict(state)
