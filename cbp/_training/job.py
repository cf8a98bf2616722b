"""The unit of training: some settings, rows and a seed, which give weights and held-out outputs."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from cbp._model.component import Component
from cbp._model.prediction import full_outputs, learned_targets, outputs_of_rows, term_predictor
from cbp._nn.dataset import Dataset, LocalDataset
from cbp._nn.objective import Objective
from cbp._solvers.base import Solver, member_seed
from cbp._solvers.lbfgs import LBFGSSolver
from cbp._solvers.levenberg import levenberg_solver
from cbp._solvers.ridge import RidgePath, RidgeSolver
from cbp._solvers.rprop import RPropSolver
from cbp._solvers.steepest import SteepestSolver
from cbp._training.encoders import Encoders
from cbp._training.loop import Member, Run, StoppingRules
from cbp._training.start import starting_weights
from cbp._utils.checks import Array
from cbp.history import History, StopReason
from cbp.network import Network
from cbp.optimizers import LBFGS, LevenbergMarquardt, MiniBatchOptimizer, RProp, SteepestDescent

SMEARING_ROWS = 10_000
FULL_BATCH_SOLVERS: dict[type, Callable[..., Solver]] = {
    SteepestDescent: SteepestSolver,
    RProp: RPropSolver,
    LBFGS: LBFGSSolver,
    LevenbergMarquardt: levenberg_solver,
}


@dataclass(frozen=True, eq=False)
class Job:
    """A component to train. It starts from its own networks, if it has any."""

    name: str  # by which a checkpoint knows it
    component: Component
    rows: Dataset
    rules: StoppingRules
    validation: Dataset | None = None  # chooses the best epoch
    held_out: Dataset | None = None  # gives the result's outputs
    path: RidgePath | None = None  # for a linear model
    is_heard: bool = True  # by the user's callback

    @property
    def step_work(self) -> float:
        config, weights = self.component.config, self.component.spec.architecture.parameter_count
        read = weights * (weights if isinstance(config.optimizer, LevenbergMarquardt) else self.rows.density or 1)
        return config.batch_rows(self.rows.count) * read

    def _objective(self, rows: Dataset, encoders: Encoders) -> Objective:
        component = self.component
        if not component.learns_targets_as_they_are(encoders.outputs):
            rows = rows.map(functools.partial(learned_targets, replace(component, networks=())))
        return rows.objective(component.spec)

    def _solver(self, objective: Objective, member: int, encoders: Encoders, threads: int) -> Solver:
        config, networks = self.component.config, self.component.networks
        parameters = networks[member].parameters if networks else starting_weights(self.component, encoders, member)
        if self.path:
            return RidgeSolver(objective, parameters, self.path)
        if not isinstance(config.optimizer, MiniBatchOptimizer):
            kind = FULL_BATCH_SOLVERS[type(config.optimizer)]
            return kind(objective, parameters, config.optimizer, config.weight_decay)
        return encoders.data.minibatch_solver(
            objective,
            parameters,
            config.optimizer,
            batch_size=config.batch_rows(objective.rows),
            epochs=config.epochs,
            threads=threads,
            shuffle=config.shuffle,
            weight_decay=config.weight_decay,
            dropout=config.dropout,
            seed=member_seed(config.seed, member),
            precision=config.precision,
        )

    def members(self, encoders: Encoders, threads: int) -> list[list[Member]]:
        """The restarts of each network. More of either only add to what the first alone would find."""
        config, objective = self.component.config, self._objective(self.rows, encoders)
        validation = self._objective(self.validation, encoders) if self.validation else None
        return [
            [
                Member(
                    self._solver(objective, i + restart * config.ensemble, encoders, threads), validation, self.rules
                )
                for restart in range(config.restarts)
            ]
            for i in range(config.ensemble)
        ]


def _smearing_sums(component: Component, rows: LocalDataset) -> Array:
    """For Duan's estimate of a mean from logarithms: each output's sum of e to the residual, and the total weight."""
    rows = learned_targets(component, rows.sample(SMEARING_ROWS))
    learned = outputs_of_rows(term_predictor(component.terms[0], "regression", 1).outputs, rows)
    ratios = np.c_[np.exp((rows.targets - learned).clip(-30, 30)), np.ones(rows.count)]
    return ratios.sum(axis=0) if rows.weights is None else np.einsum("i,ij->j", rows.weights, ratios)


@dataclass(frozen=True, eq=False)
class Result:
    """What a job gave."""

    component: Component
    history: History
    held_out: Dataset | None
    width: int  # the model's count of outputs
    is_complete: bool  # or else the call was stopped during the job

    @classmethod
    def of(cls, job: Job, run: Run, width: int) -> "Result":
        architecture, winners = job.component.spec.architecture, run.winners()
        networks = tuple(Network.from_parameters(architecture, architecture.cast(weights)) for _, weights in winners)
        settings, first = job.component.partial_fit, winners[0][0]
        solvers = [] if job.held_out else [member.solver for member, _ in winners]  # a search keeps many results
        memories = tuple(solver.memory() for solver in solvers if hasattr(solver, "memory"))
        if all(memory["steps"] for memory in memories):  # before its first step, a solver may have no moments
            settings = replace(settings, memories=memories)
        stop_reason = run.stop_reason or cast(StopReason, first.stop_reason or "epochs")  # a winner has not diverged
        # Ctrl-C may have come between an epoch's two losses.
        loss = first.loss[: len(first.validation_loss)] if first.validation and job.rules.stride == 1 else first.loss
        history = History(loss, first.validation_loss, first.best_epoch, 0, stop_reason)
        component = replace(job.component, networks=networks, partial_fit=settings)
        if component.log_gain is not None and component.config.loss == "squared_error":
            parts = job.rows.keep(functools.partial(_smearing_sums, component.without_memories()))
            total = job.rows.compute(functools.partial(np.sum, axis=0), parts)
            component = replace(component, log_gain=total[:-1] / total[-1])
        return cls(component, history, job.held_out, width, not run.stop_reason)

    @functools.cached_property
    def outputs(self) -> list[Any]:
        """For the held-out rows, kept where those lie."""
        assert self.held_out is not None
        return self.held_out.keep(functools.partial(full_outputs, self.component, self.width))


def merged(results: list[Result]) -> Component:
    """One component whose networks are those of all these results. Their linear terms are averaged into one."""
    components = [result.component for result in results]
    first, networks = components[0], tuple(network for one in components for network in one.networks)
    linear = first.linear and first.linear._replace(
        networks=(mean_network([one.linear.networks[0] for one in components if one.linear for _ in one.networks]),)
    )
    if not first.config.hidden:
        networks = (mean_network(list(networks)),)
    if first.log_gain is not None:
        first = replace(first, log_gain=np.mean([np.asarray(one.log_gain) for one in components], axis=0))
    config = replace(first.config, ensemble=len(networks))
    return replace(first.without_memories(), config=config, networks=networks, linear=linear)


def mean_network(networks: list[Network]) -> Network:
    """For linear models, the mean of the weights stands for the mean of the outputs."""
    parameters: Array = np.mean([network.parameters for network in networks], axis=0)
    return Network.from_parameters(networks[0].architecture, parameters)
