"""The candidates of a search, their jobs on the folds, and the budget that pays for those."""

import math
from collections.abc import Iterable
from dataclasses import replace
from operator import methodcaller

import numpy as np

from cbp._model.component import Component
from cbp._nn.dataset import Dataset
from cbp._training.auto.defaults import Defaults
from cbp._training.auto.judge import Judge, seeded
from cbp._training.auto.linear import LinearCandidate
from cbp._training.job import Job, Result, merged
from cbp._training.loop import StoppingRules
from cbp._training.runner import Runner
from cbp.optimizers import LevenbergMarquardt

LINEAR = "linear"
ROWS_PER_LOOK, MOST_LOOKS = 25, 16  # a few held-out rows could not choose among many epochs
MANY_ROWS = 200  # held out, which can tell when a run has overfitted
GIVE_UP, GIVE_UP_LOOKS = 1.06, 3  # times the best log loss, so many times in a row
STEEP = 1.5  # held-out loss over training loss, beyond which a network misses the held-out rows
SURROGATE_ROWS, SURROGATE_STEP_COST = 1500, 1.3e7


def is_surrogate(component: Component) -> bool:
    return isinstance(component.config.optimizer, LevenbergMarquardt)


class Race:
    """Candidates by name. Their results lie with the runner, so that they can be read wherever a search stopped."""

    def __init__(self, runner: Runner, defaults: Defaults, judge: Judge, budget: float) -> None:
        self.runner, self.defaults, self.judge, self.budget = runner, defaults, judge, budget
        self.linear = LinearCandidate(runner, defaults, judge)
        self.log_linear: LinearCandidate | None = None  # no candidate, but a term for those that alone learn ln y
        self.candidates: dict[str, Component] = {}
        self.surrogate_rows = round(SURROGATE_ROWS * runner.options.effort**0.5)

    def keep(self, names: Iterable[str]) -> None:
        self.candidates = {name: self.candidates[name] for name in names}

    def results(self, name: str) -> list[Result]:
        return self.runner.finished(f"{name}, fold {fold}" for fold in range(len(self.judge.folds)))

    def entries(self) -> dict[str, list[Result]]:
        """The results of the linear model, and then of the candidates that are still in the race."""
        entries = {LINEAR: self.linear.results()} | {name: self.results(name) for name in self.candidates}
        return {name: results for name, results in entries.items() if results}

    @property
    def is_tempered(self) -> bool:
        """Whether each fold sets its network's temperature, which a network that is trained on all rows would lack."""
        is_free = self.defaults.loss == "cross_entropy" and self.runner.options.validation is None
        return is_free and self.judge.is_honest and self.judge.folds[0].held_out.count >= MANY_ROWS

    @property
    def has_networks(self) -> bool:
        return bool(self.entries().keys() - {LINEAR})

    def _useful_epochs(self, name: str) -> int:
        """Where the first fold overfitted early, the others need not run on to the end."""
        epochs, first = self.candidates[name].config.epochs, self.results(name)[:1]
        if not first or len(first[0].history.validation_loss) < 2 or self.judge.folds[0].held_out.count < MANY_ROWS:
            return epochs
        return min(epochs, 2 * (first[0].history.best_epoch or 0) + 2 + epochs // 8)

    def work(self, name: str) -> float:
        """Of one of a candidate's networks."""
        component = self.candidates[name]
        if not is_surrogate(component):
            return self.defaults.work(component.config) * self._useful_epochs(name) / component.config.epochs
        weights = component.spec.architecture.parameter_count
        residuals = min(self.judge.folds[0].rows.count, self.surrogate_rows) * len(component.outputs)
        size = min(weights, residuals)  # of the system that each step solves
        return component.config.epochs * (residuals * weights * size + 3.5 * size**3 + SURROGATE_STEP_COST)

    def _rows_for(self, component: Component, rows: Dataset) -> Dataset:
        most = self.surrogate_rows
        return rows.map(methodcaller("sample", most)) if is_surrogate(component) and rows.count > most else rows

    def linear_for(self, is_log: bool) -> LinearCandidate | None:
        """The solved linear model of y, or of ln y, if there is one."""
        own = self.linear if is_log == (self.linear.component.log_gain is not None) else self.log_linear
        return own if own and own.is_solved else None

    def job(self, name: str, fold: int) -> Job:
        component, options, (rows, held_out) = self.candidates[name], self.runner.options, self.judge.folds[fold]
        if component.linear and (linear := self.linear_for(component.log_gain is not None)):
            component = replace(component, linear=linear.term(fold).of_outputs(component.outputs))
        epochs, looks = component.config.epochs, min(max(held_out.count // ROWS_PER_LOOK, 1), MOST_LOOKS)
        stride = 1 if options.validation is not None or options.patience else math.ceil(epochs / looks)
        rules, name = (
            StoppingRules(self._useful_epochs(name), options.patience, options.goal, stride),
            f"{name}, fold {fold}",
        )
        if self.is_tempered:  # a log loss that has risen stays risen, while a squared error may swing widely
            rules = replace(rules, give_up=GIVE_UP, give_up_after=GIVE_UP_LOOKS, tempers=True)
        return Job(name, seeded(component, name), self._rows_for(component, rows), rules, held_out, held_out)

    def jobs(self, names: Iterable[str], folds: Iterable[int]) -> list[Job]:
        """Pays for them. The longest come first, so that the cores finish together."""
        pairs = sorted(((name, fold) for fold in folds for name in names), key=lambda pair: -self.work(pair[0]))
        self.budget -= sum(self.work(name) for name, _ in pairs)
        return [self.job(*pair) for pair in pairs]

    def enter(self, candidates: dict[str, Component], folds: Iterable[int]) -> list[Job]:
        self.candidates |= candidates
        return self.jobs(candidates, folds)

    def is_steep(self, name: str) -> bool:
        """Whether a candidate would gain much from the rows that its folds held out."""
        if self.runner.encoders.data.validation or not self.judge.is_honest or self.is_tempered:
            return False
        histories = [one.history for one in self.results(name) if one.history.validation_loss]
        training = sum(history.loss[history.best_epoch or 0] for history in histories)
        return sum(min(history.validation_loss) for history in histories) > STEEP * training

    def refit_job(self, name: str, number: int) -> Job:
        """On every training row, for as long as the folds found best."""
        data, options, results = self.runner.encoders.data, self.runner.options, self.results(name)
        self.budget -= self.work(name)
        component = seeded(merged(results), name := f"{name}, refit {number}")
        component = replace(component, networks=(), config=replace(component.config, ensemble=1))
        epochs = component.config.epochs
        if not (data.validation or is_surrogate(component)):
            epochs = math.ceil(np.mean([(one.history.best_epoch or 0) + 1 for one in results]))
        rules = StoppingRules(epochs, options.patience, options.goal)
        return Job(name, component, self._rows_for(component, data.rows), rules, data.validation, data.validation)

    def repeat_job(self, name: str, number: int) -> Job:
        """A fold's job again, from another seed."""
        job, name = self.job(name, number % len(self.judge.folds)), f"{name}, repeat {number}"
        return replace(job, name=name, component=seeded(job.component, name), held_out=None)

    def _extras(self, prefix: str) -> list[Result]:
        return [one for key, one in sorted(self.runner.results.items()) if key.startswith(prefix) and one.is_complete]

    def members(self, name: str) -> list[Result]:
        """The results whose networks make a candidate's component, the best last."""
        results = self.entries()[name]
        refits = self._extras(f"{name}, refit")
        members = results + self._extras(f"{name}, repeat") + refits
        if not is_surrogate(results[0].component):
            return members
        # One that is worse on its own rows than most were on new ones had an unlucky start.
        bar = STEEP * np.median([min(one.history.validation_loss, default=math.inf) for one in results])
        lucky = [one for one in members if min(one.history.loss, default=math.inf) <= bar]
        return lucky[-max(2 * len(refits), 2) :] if refits and lucky else lucky or members
