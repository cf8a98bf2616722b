"""The one training loop. It steps several networks together, whatever their solver, and applies the stopping rules."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cbp._nn.objective import Objective, is_sound
from cbp._solvers.base import Solver, State
from cbp._utils.checks import Array
from cbp._utils.pool import Pool
from cbp._utils.threads import share, working
from cbp.errors import DivergedError
from cbp.history import Epoch, StopReason

# Members go side by side if one's turn is worth handing to a thread, and short enough for Ctrl-C to wait for.
SHORTEST_TURN, LONGEST_TURN = 5e-5, 0.1
TEMPERING = 0.75
STRETCH = 0.01  # seconds that members work between meetings, unless a callback awaits each epoch


@dataclass(frozen=True)
class StoppingRules:
    """The rules that end one member's training."""

    epochs: int
    patience: int | None = None
    goal: float | None = None
    stride: int = 1  # epochs between validation losses, counted back from the last
    give_up: float = math.inf  # a validation loss of so many times the best counts as patience run out
    give_up_after: int = 1  # such losses in a row
    tempers: bool = False  # whether an overconfident classifier is compared, and kept, at a higher temperature


def _tempered(validation: Objective, parameters: Array, loss: float, threads: int) -> tuple[Array, float]:
    """A classifier grows too sure while it still learns. Smaller output weights undo that, as a temperature does."""
    while True:
        cooler = parameters.copy()
        for layers in validation.spec.architecture.split(cooler)[: 1 + validation.spec.architecture.bias]:
            layers[-1] *= TEMPERING
        if not (lower := validation.loss(cooler, threads) / validation.total_weight) < 0.995 * loss:
            return parameters, loss
        parameters, loss = cooler, lower


class Member:
    """One network in training, with its record."""

    def __init__(self, solver: Solver, validation: Objective | None, rules: StoppingRules) -> None:
        self.solver, self.validation, self.rules = solver, validation, rules
        self.loss: list[float] = []
        self.validation_loss: list[float] = []
        self.best_epoch: int | None = None
        self.best_loss = math.inf
        self.undone = 0  # steps since the best epoch that were taken back, and so use no patience
        self.best_parameters: Array | None = None
        self.verified: Array | None = None  # the last weights, once the run has ended
        self.stop_reason = None if rules.epochs else "epochs"

    def advance(self, threads: int, turns: int = 1) -> None:
        solver, self.verified = self.solver, None
        while turns and not self.stop_reason:
            loss, turns = solver.advance(threads), turns - 1
            if loss is None and solver.converged and not self.loss:  # no step improves on the starting weights
                loss = solver.objective.loss(solver.parameters(), threads) / solver.objective.total_weight
            if loss is not None:
                self._record(loss, threads)
            if solver.converged and not self.stop_reason:
                self.stop_reason = "converged"
                if self.loss and not self.is_validated:
                    self._compare(self.loss[-1], threads)

    def verify(self, threads: int) -> None:
        """An epoch's loss need not show what its last step did."""
        if self.loss:
            parameters = self.solver.parameters()
            if is_sound(self.solver.objective, parameters, threads):
                self.verified = parameters
            else:
                self.stop_reason = "diverged"

    @property
    def is_validated(self) -> bool:
        """Whether the latest epoch is one of those that are compared with the best."""
        return (self.rules.epochs - len(self.loss)) % self.rules.stride == 0

    def _compare(self, loss: float, threads: int) -> float:
        """Keeps the latest epoch if it is the best, and returns the loss that decides this."""
        parameters = None
        if self.validation:
            parameters = self.solver.parameters()
            loss = self.validation.loss(parameters, threads) / self.validation.total_weight
            if self.rules.tempers and self.best_loss <= loss < math.inf:
                parameters, loss = _tempered(self.validation, parameters, loss, threads)
            if math.isfinite(loss):
                self.validation_loss.append(loss)
        if loss < self.best_loss:
            self.best_epoch, self.best_loss, self.best_parameters, self.undone = len(self.loss) - 1, loss, parameters, 0
        return loss

    def _record(self, loss: float, threads: int) -> None:
        rules, watched = self.rules, loss
        self.loss.append(loss)
        self.undone += self.solver.undid_step
        reached_goal = rules.goal is not None and loss <= rules.goal
        if math.isfinite(loss):
            watched = self._compare(loss, threads) if self.is_validated or reached_goal else 0
        waited = len(self.loss) - 1 - (self.best_epoch or 0) - self.undone
        is_hopeless = min(self.validation_loss[-rules.give_up_after :], default=0) > rules.give_up * self.best_loss > 0
        if not math.isfinite(watched):
            self.loss.pop()
            self.stop_reason = "diverged"
        elif reached_goal:
            self.stop_reason = "goal"
        elif waited >= (rules.patience or math.inf) or is_hopeless:
            self.stop_reason = "patience"
        elif len(self.loss) >= rules.epochs:
            self.stop_reason = "epochs"

    def result(self) -> Array | None:
        """The best weights under validation, otherwise the last; None if it diverged."""
        if self.verified is not None and self.best_parameters is None:
            return self.verified
        parameters = self.solver.parameters() if self.best_parameters is None else self.best_parameters
        is_finite = np.isfinite(parameters.min()) and np.isfinite(parameters.max())
        return parameters if is_finite and self.stop_reason != "diverged" else None

    @property
    def final_loss(self) -> float:
        """Of the weights that `result` gives."""
        return min(self.validation_loss or self.loss[-1:], default=math.inf)

    def state(self) -> State:
        """All that `restore` needs to go on with the same bits."""
        record = {name: getattr(self, name) for name in ("best_epoch", "best_parameters", "undone", "stop_reason")}
        losses = {"loss": np.array(self.loss), "validation_loss": np.array(self.validation_loss)}
        return {**record, **losses, "solver": self.solver.state()}

    def restore(self, state: State) -> None:
        self.solver.restore(state["solver"])
        self.loss, self.validation_loss = state["loss"].tolist(), state["validation_loss"].tolist()
        self.best_epoch, self.best_parameters = state["best_epoch"], state["best_parameters"]
        self.stop_reason, self.undone = state["stop_reason"], state.get("undone", 0)
        self.best_loss = min(self.validation_loss if self.validation else self.loss, default=math.inf)


def diverged(member: Member) -> DivergedError:
    return DivergedError(
        f"training diverged in epoch {min(len(member.loss) + 1, member.rules.epochs)}: the loss or a weight is no "
        f"longer finite; {member.solver.remedy}"
    )


class Run:
    """Several members that advance together. `groups` holds the restarts of each network of an ensemble."""

    def __init__(self, groups: list[list[Member]], threads: int, start: float) -> None:
        self.groups, self.threads, self.start = groups, threads, start
        self.members = [member for group in groups for member in group]
        self.stop_reason: StopReason | None = None  # of the whole call; members keep their own
        self.mid_turn = False  # if so, a member's state may not be whole
        self._turn = 0.0

    def drive(
        self, callback: Callable[[Epoch], object] | None = None, after_turn: Callable[[], None] = lambda: None
    ) -> None:
        """`after_turn` may set `stop_reason`. It comes every few tens of milliseconds, when all states are whole."""
        pool = Pool()
        try:
            with working:
                self._loop(pool, callback, after_turn)
                for member in self.members:
                    member.verify(share(self.threads))
            self._require_survivors()
        finally:
            pool.close()
            for member in self.members:
                member.solver.close()

    def _loop(self, pool: Pool, callback: Callable[[Epoch], object] | None, after_turn: Callable[[], None]) -> None:
        active = [member for member in self.members if not member.stop_reason]
        while active and not self.stop_reason:
            epochs, self.mid_turn = len(active[0].loss), True
            self._advance(active, pool, 0 if callback else STRETCH)
            self.mid_turn = False
            speaker = callback and next((member for member in active if len(member.loss) > epochs), None)
            before, active = active, [member for member in active if not member.stop_reason]
            if len(active) < len(before):
                self._require_survivors()
            if callback and speaker and _says_stop(callback(self.report(speaker))):
                self.stop_reason = "callback"
            after_turn()

    def _require_survivors(self) -> None:
        for group in self.groups:
            if all(member.stop_reason == "diverged" for member in group):
                raise diverged(group[0])

    def report(self, member: Member) -> Epoch:
        validation_loss = member.validation_loss[-1] if member.validation_loss and member.is_validated else None
        return Epoch(len(member.loss) - 1, member.loss[-1], validation_loss, time.perf_counter() - self.start)

    def _advance(self, active: list[Member], pool: Pool, stretch: float) -> None:
        start, threads = time.perf_counter(), share(self.threads)
        abreast = min(threads, len(active)) if SHORTEST_TURN < self._turn < LONGEST_TURN else 1
        together, turns = 0, int(stretch / self._turn * abreast / len(active)) if self._turn else 0
        if abreast > 1:
            together = len(active) - len(active) % abreast  # the others would leave cores idle, so they get them all
            pool.map(lambda member: member.advance(threads // abreast, 1 + turns), active[:together], abreast)
        for member in active[together:]:
            member.advance(threads, 1 + turns)
        self._turn = (time.perf_counter() - start) * abreast / len(active) / (1 + turns)

    def winners(self) -> list[tuple[Member, Array]]:
        """The best restart of each group, with its weights."""
        winners = []
        for group in self.groups:
            for member in sorted(group, key=lambda member: member.final_loss):
                if (parameters := member.result()) is not None:
                    winners.append((member, parameters))
                    break
            else:
                raise diverged(group[0])
        return winners


def _says_stop(answer: object) -> bool:
    """Only True does: a callback that happens to return a count or a list should not end the run."""
    return isinstance(answer, bool | np.bool_) and bool(answer)
