"""Trains equal perceptrons on every row, after held-out rows have chosen the settings that were left open."""

import functools
from dataclasses import replace

import numpy as np

from cbp._config.resolved import ResolvedConfig
from cbp._model.component import Component
from cbp._model.prediction import ModelPredictor, outputs_of_rows
from cbp._model.selection import HeldOut
from cbp._model.state import ModelState
from cbp._nn.dataset import LocalDataset
from cbp._training import assemble
from cbp._training.auto import candidates
from cbp._training.auto.defaults import Defaults
from cbp._training.auto.trials import Trials
from cbp._training.job import Job
from cbp._training.loop import StoppingRules
from cbp._training.runner import FINAL, Runner
from cbp._utils.checks import Array

CAUTION = 0.5  # standard errors by which a choice must beat the safe one


def final_job(runner: Runner, component: Component, name: str = FINAL) -> Job:
    data, options = runner.encoders.data, runner.options
    rules = StoppingRules(component.config.epochs, options.patience, options.goal)
    return Job(name, component, data.rows, rules, data.validation, is_heard=name == FINAL)


def model_outputs(state: ModelState, rows: LocalDataset) -> Array:
    """By the model's own tables, whatever columns the rows were given for training."""
    outputs, columns = ModelPredictor(replace(state, threads=1)).outputs, state.schema.columns
    return outputs_of_rows(lambda X: outputs(X[:, :columns] if state.columns > columns else X), rows)


def _targets_and_outputs(state: ModelState, rows: LocalDataset) -> tuple[Array, Array]:
    return rows.targets, model_outputs(state, rows)


def _score_of_parts(config: ResolvedConfig, parts: list[tuple[Array, Array]]) -> float:
    targets, outputs = map(np.concatenate, zip(*parts, strict=True))
    return HeldOut(config, targets, np.ones(len(targets)), np.ones(1)).score(outputs)


def _score_of_trials(held: HeldOut, outputs: list[Array]) -> float:
    return held.score(outputs[0])


def with_validation_score(runner: Runner, state: ModelState) -> ModelState:
    """On the user's validation rows, if there are any. Ctrl-C does not wait for it."""
    validation = runner.encoders.data.validation
    if not validation or runner.is_interrupted:
        return state
    parts = validation.keep(functools.partial(_targets_and_outputs, state))
    score = validation.compute(functools.partial(_score_of_parts, state.components[0].config), parts)
    return replace(state, validation_score=score)


class PlainSearch:
    """Finds a model of equal perceptrons. `state` gives the best model so far, at any point."""

    def __init__(self, runner: Runner, exact: ResolvedConfig | None) -> None:
        """`exact` settings take the place of all trials."""
        defaults = Defaults(runner.encoders.data, runner.options)
        configs = [exact] if exact else dict.fromkeys(map(defaults.minibatch, candidates.PLAIN))
        choices = [runner.encoders.component(config) for config in configs]
        self.runner, self.chosen = runner, choices[0]
        self.trials = Trials(runner, [choices]) if len(choices) > 1 else None
        self.score: float | None = None

    def run(self) -> None:
        if self.trials:
            self.trials.run()
            self.chosen, results = self.trials.choose(0, CAUTION)
            self.runner.fold_models = [((one.component,), one.held_out) for one in results if one.held_out]
            if results and self.trials.judge.is_honest and not self.runner.encoders.data.validation:
                self.score = self.trials.judge.ask(_score_of_trials, [results])
        self.runner.run([final_job(self.runner, self.chosen)])
        if self.runner.divergence:
            raise self.runner.divergence

    def state(self) -> ModelState:
        runner, results = self.runner, self.runner.results
        if not results:
            runner.run_one(final_job(runner, self.chosen))
        result = results.get(FINAL)
        if not result:  # a trial's network stands in
            assert self.trials
            result = (self.trials.choose(0).results or list(results.values()))[0]
        # The trials speak only for a run that went as theirs did.
        score = self.score if result.is_complete else None
        state = assemble.model_state(runner, [result.component], result.history, None, score, is_plain=True)
        return with_validation_score(runner, state)
