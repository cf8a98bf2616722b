"""Trains the networks of `init` further. Unless the call is exact, the result is never worse than its start."""

import functools
import math
from dataclasses import replace
from operator import methodcaller

from cbp._config.resolved import ResolvedConfig
from cbp._model import selection
from cbp._model.calibrating import with_floor
from cbp._model.calibration import Calibration
from cbp._model.component import Component, reweighted
from cbp._model.selection import HeldOut
from cbp._model.state import ModelState
from cbp._nn.dataset import LocalDataset
from cbp._training import assemble
from cbp._training.assemble import Verdict
from cbp._training.auto import candidates
from cbp._training.auto.defaults import Defaults
from cbp._training.auto.judge import truth
from cbp._training.auto.plain import final_job, model_outputs, with_validation_score
from cbp._training.auto.trials import Trials
from cbp._training.runner import FINAL, Runner
from cbp._utils.checks import Array
from cbp.history import History
from cbp.model import Model

FORM = ("hidden", "activation", "dtype", "scale", "ensemble")  # the settings that a component keeps
LINEAR_RATE = 10  # a linear model has no wide layer to add up its steps
ROWS_AFTER_CTRL_C = 2000  # on which the result is then compared with its start


def _total_loss(state: ModelState, unit: Array, rows: LocalDataset) -> float:
    held = HeldOut(state.components[0].config, *truth(rows), unit)
    return float(selection.risks(held, [model_outputs(state, rows)])[0] * held.weights.sum())


def _no_surer(new: Calibration | None, old: Calibration | None) -> Calibration | None:
    """Rows that the networks have seen make them seem surer than they are, so such rows may only add doubt."""
    if new and new.scale <= max(old.scale if old else 1, 1):
        return new
    return None if old and old.scale < 1 else old


def _name(place: int) -> str:
    return f"{FINAL} {place}" if place else FINAL


class InitSearch:
    """Finds how to go on from `init`. `state` gives the best model so far, at any point."""

    def __init__(self, runner: Runner, exact: ResolvedConfig | None) -> None:
        """`exact` settings take the place of all trials."""
        self.runner, self.encoders, self.exact, init = runner, runner.encoders, exact, runner.options.init
        self.defaults = Defaults(self.encoders.data, runner.options)
        if isinstance(init, Model):
            choices = [self._choices(one) for one in init._state.components]
            self.old_calibration, self.old_rows = init._state.calibration, init._state.weighting.rows
        else:
            choices = [[self.encoders.component(config) for config in self._configs(1)]]
            self.old_calibration, self.old_rows = None, 0
        if self.old_calibration and self.old_calibration.floor is not None:
            self.old_calibration = self.old_calibration.admitting(self.encoders.statistics.y.low)
        self.start = [own[0] for own in choices]
        choices = [list(map(self.encoders.with_later_dates, own)) for own in choices]
        self.chosen = [own[0] for own in choices]
        # A quantile's shift belongs to the loss that it was fitted for.
        has_new_aim = self.old_calibration and self.defaults.loss != init._state.components[0].config.loss
        self.calibration = None if has_new_aim and init.task == "regression" else self.old_calibration
        self.trials = Trials(runner, choices) if not exact and sum(map(len, choices)) > 1 else None

    def _configs(self, rate: float) -> list[ResolvedConfig]:
        if self.exact:
            return [self.exact]
        table = (one._replace(rate=rate * one.rate) for one in candidates.WARM_START)
        return list(dict.fromkeys(map(self.defaults.minibatch, table)))

    def _choices(self, component: Component) -> list[Component]:
        form, has_layers = {name: getattr(component.config, name) for name in FORM}, bool(component.config.hidden)
        return [
            self.encoders.continued(component, replace(config, **form, dropout=config.dropout * has_layers))
            for config in self._configs(1 if has_layers else LINEAR_RATE)
        ]

    def _tune(self, trials: Trials) -> None:
        trials.run()
        components, results = zip(*(trials.choose(i) for i in range(len(self.start))), strict=True)
        self.chosen = list(components)
        if len(components) > 1 and all(results):
            has_layers = [bool(one.config.hidden) for one in components]
            question = functools.partial(assemble.weigh, has_layers, trials.judge.is_honest)
            self._rebalance(trials.judge.ask(question, results))

    def _rebalance(self, verdict: Verdict) -> None:
        """The networks may have seen these rows before, so the rows get a say only by their share of all so far."""
        weights, rows = verdict.weights, self.encoders.data.rows.count
        share = rows / (rows + self.old_rows)
        for own, one in zip(weights, self.chosen, strict=True):
            own[one.outputs] = share * own[one.outputs] + (1 - share) * one.weights
        self.chosen = list(reweighted(self.chosen, weights).values())
        floor = self.old_calibration.floor if self.old_calibration else None
        self.calibration = with_floor(_no_surer(verdict.calibration, self.old_calibration), floor)

    def run(self) -> None:
        if self.trials:
            self._tune(self.trials)
        self.runner.run([final_job(self.runner, one, _name(i)) for i, one in enumerate(self.chosen)])
        if self.runner.divergence and self.exact:
            raise self.runner.divergence

    def _no_worse_than_start(self, state: ModelState) -> ModelState:
        data, components = self.encoders.data, tuple(one.with_copied_networks() for one in self.start)
        start = replace(state, components=components, calibration=self.old_calibration)
        start = replace(start, tables=self.runner.options.init._state.tables) if state.tables else start
        rows, unit = data.validation or data.rows, self.encoders.statistics.unit(components[0].config)
        if self.runner.is_interrupted:
            rows = rows.map(methodcaller("sample", ROWS_AFTER_CTRL_C))
        before, after = (
            rows.compute(sum, rows.keep(functools.partial(_total_loss, one, unit))) for one in (start, state)
        )
        if self.runner.divergence and not math.isfinite(before):
            raise self.runner.divergence
        return state if after <= before else replace(start, options={**state.options, "epochs": 0})

    def state(self) -> ModelState:
        finals = [self.runner.results.get(_name(i)) for i in range(len(self.chosen))]
        components = [
            final.component if final else one.with_copied_networks()
            for final, one in zip(finals, self.chosen, strict=True)
        ]
        history = finals[0].history if finals[0] else History([], [], None, 0, "epochs")
        state = assemble.model_state(self.runner, components, history, self.calibration, None, len(self.start) == 1)
        state = replace(state, weighting=replace(state.weighting, rows=state.weighting.rows + self.old_rows))
        return with_validation_score(self.runner, state if self.exact else self._no_worse_than_start(state))
