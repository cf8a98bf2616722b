"""The search for a weighted ensemble, in which held-out rows judge every network.

Candidates race on the first folds, those that would join the ensemble go on to the others, and their networks
become the model. Each step is a function of the results before it, so a seed gives one model on any thread count.
"""

import functools
import itertools
import math
from dataclasses import replace

import numpy as np

from cbp._config.resolved import ResolvedConfig
from cbp._model import selection
from cbp._model.component import Component, Term
from cbp._model.selection import HeldOut
from cbp._model.state import ModelState
from cbp._training import assemble
from cbp._training.auto import candidates
from cbp._training.auto.candidates import Candidate
from cbp._training.auto.defaults import Defaults
from cbp._training.auto.judge import FOLDS, Judge
from cbp._training.auto.linear import LinearCandidate
from cbp._training.auto.plain import with_validation_score
from cbp._training.auto.race import LINEAR, Race, is_surrogate
from cbp._training.runner import Runner
from cbp._utils.checks import Array

BUDGET = 7.5e10  # work in all, at an effort of 1
FEWEST_RUNS, MOST_RUNS, CLUSTER_RUNS = 1.5, 14, 3  # the limits on that, in runs of the first candidate
LENGTH_EXPONENT = 0.3  # the share of `effort` that goes into longer runs; the rest goes into more of them
RACE_SHARE, RACE_ROWS = 0.6, 60  # of the budget; and held out, before candidates are dropped
RESIDUAL_MARGIN = 0.03
LOG_RANGE, LOG_GAIN = 10, 1.0  # of y, for its logarithm to be tried; and the nats a row by which that must win
# Surrogates are tried on up to so many inputs and outputs, if the rows are few or the score leaves little noise.
SURROGATE_INPUTS, SURROGATE_OUTPUTS, FEW_ROWS, LITTLE_NOISE = 50, 6, 300, 0.97
SURROGATE_BUDGET = 2.8e10  # more work, for each output
ROWS_FOR_STEPS, MOST_LENGTHENING = 600, 5  # the rows that the usual count of steps suits


def _survivors(held: HeldOut, outputs: list[Array]) -> dict[int, float]:
    """The weights of those that join the ensemble, the heaviest first, and then those that luck may have kept out."""
    weights, risks = selection.greedy_weights(held, outputs).max(axis=1), selection.risks(held, outputs)
    hopes = selection.risks(held, outputs, -1, int(risks.argmin()))
    return {int(i): float(weights[i]) for i in np.lexsort((risks, -weights)) if weights[i] > 0 or hopes[i] <= 0}


def _plain_form_wins(held: HeldOut, outputs: list[Array]) -> bool:
    """A linear term continues a trend beyond the data, which folds cannot check. So the residual form takes a tie."""
    margin = RESIDUAL_MARGIN * abs(selection.risks(held, outputs)[1])
    return bool(selection.risks(held, outputs, 1, baseline=1)[0] < -margin)


@np.errstate(all="ignore")
def _logarithm_wins(is_log: list[bool], held: HeldOut, outputs: list[Array]) -> bool:
    """Whether normal errors in ln y are far likelier than those in y, each about the best candidate that learned it."""

    def mean(values: Array) -> Array:
        return np.average(values, axis=0, weights=held.weights)

    y, surprises = held.targets / held.unit, dict[bool, list[Array]]({False: [], True: []})
    for in_logs, own in zip(is_log, outputs, strict=True):
        errors = np.log(held.targets / own) if in_logs else y - own / held.unit
        surprises[in_logs].append(np.log(mean(errors**2)) / 2 + in_logs * mean(np.log(y)))
    return bool(np.mean(np.fmin.reduce(surprises[False]) - np.fmin.reduce(surprises[True])) > LOG_GAIN)


def _best_score(held: HeldOut, outputs: list[Array]) -> float:
    return max(map(held.score, outputs))


class EnsembleSearch:
    """Finds the components of a default model. `state` gives the best model so far, at any point."""

    def __init__(self, runner: Runner) -> None:
        self.runner, self.encoders, self.options = runner, runner.encoders, runner.options
        data, effort, self.defaults = (
            self.encoders.data,
            self.options.effort,
            Defaults(runner.encoders.data, runner.options),
        )
        configs: dict[ResolvedConfig, str] = {}
        for one in candidates.REGRESSION if data.target.task == "regression" else candidates.CLASSES:
            if data.rows.count <= one.most_rows:
                configs.setdefault(self._config(one), one.name)
        works = np.array([self.defaults.work(config) for config in configs])
        runs = max(BUDGET * effort**LENGTH_EXPONENT / works[0], FEWEST_RUNS)
        runs = min(runs, CLUSTER_RUNS if data.on_cluster else MOST_RUNS) * effort ** (1 - LENGTH_EXPONENT)
        count = max(2, int(np.sum(works.cumsum() <= RACE_SHARE * runs * works[0])))
        self.table = {name: self.encoders.component(config) for config, name in list(configs.items())[:count]}
        self.judge = Judge(self.encoders, 1 if data.on_cluster else math.ceil(runs / 1.5 - 1e-9))
        self.race = Race(runner, self.defaults, self.judge, runs * works[0])
        self.folds = range(self.judge.folds_that_hold(RACE_ROWS))
        self.is_log, self.on_residuals = bool(self.options.log_y), False  # the form of the candidates that enter
        self.judge.is_relative = self.is_log
        config = self.race.linear.component.config
        self.has_forms = config.task == "regression" and config.output_activation == "identity"
        is_open = self.options.log_y is None and config.loss == "squared_error"
        self.may_take_logs = is_open and not self.encoders.obstacle_to_log_y(config)

    def _config(self, candidate: Candidate) -> ResolvedConfig:
        return self.defaults.minibatch(
            candidate._replace(length=candidate.length * self.options.effort**LENGTH_EXPONENT)
        )

    def _linear_term(self, component: Component, is_log: bool) -> Term | None:
        """With dates, the lead's form does not bind those without its bins, which would carry their last slope on."""
        race, has_dates = self.race, bool(self.encoders.dates)
        is_smooth = is_surrogate(component) or component.config.scale != next(iter(self.table.values())).config.scale
        if not (self.on_residuals or (has_dates and is_smooth)):
            return None
        if has_dates and is_log and not self.is_log and race.linear.is_solved and not race.log_linear:
            race.log_linear = LinearCandidate(self.runner, self.defaults, self.judge, True)
            race.log_linear.choose_decay(beside=[])
            race.log_linear.solve()
        linear = race.linear_for(is_log) if has_dates or is_log == self.is_log else None
        return linear.term(0) if linear else None

    def _formed(
        self, name: str, component: Component, in_logs: bool = False, output: int | None = None
    ) -> dict[str, Component]:
        """A candidate in the form that has won so far. Its linear term is of y or of ln y, and suits only that one."""
        is_log = self.is_log or in_logs
        linear = self._linear_term(component, is_log)
        if is_log or linear or output is not None:
            component = self.encoders.retargeted(
                component, is_log, linear, None if output is None else np.array([output])
            )
        marks = (
            " of ln y" * is_log + " on residuals" * bool(linear) + ("" if output is None else f" for output {output}")
        )
        return {name + marks: component}

    def _enter(self, table: dict[str, Component]) -> None:
        formed = (self._formed(name, component).items() for name, component in table.items())
        self.runner.run(self.race.enter(dict(itertools.chain(*formed)), self.folds))

    def _begin(self) -> None:
        """The linear model, beside the first networks. If y spans a wide range, one of those learns its logarithm."""
        race, y = self.race, self.encoders.statistics.y if self.may_take_logs else None
        first = self._formed(*next(iter(self.table.items()))) if self.has_forms else self.table
        if is_probed := y is not None and not self.is_log and (y.high >= LOG_RANGE * y.low).any():
            first |= self._formed(
                candidates.LOG_PROBE.name, self.encoders.component(self._config(candidates.LOG_PROBE)), True
            )
        race.linear.choose_decay(beside=race.enter(first, self.folds))
        race.linear.solve()
        if is_probed and not self.runner.stop_reason and self._judges_in_logs():
            self.is_log, race.linear = True, LinearCandidate(self.runner, self.defaults, self.judge, True)
            self._begin()

    def _judges_in_logs(self) -> bool:
        """Turns to relative errors if those are far likelier, and then keeps only the candidates that learn ln y."""
        entries = self.race.entries()
        is_log = [results[0].component.log_gain is not None for results in entries.values()]
        if len(set(is_log)) < 2 or not self.judge.ask(functools.partial(_logarithm_wins, is_log), [*entries.values()]):
            return False
        self.race.keep(itertools.compress(entries, is_log))
        self.judge.is_relative = True
        return True

    def _choose_form(self) -> None:
        """The first candidate runs again on the linear model's residuals, and the others take the form that wins."""
        race, lead = self.race, next(iter(self.table.items()))
        if not (self.has_forms and race.linear.is_solved):
            return
        [plain], self.on_residuals = self._formed(*lead), True
        [residual] = formed = self._formed(*lead)
        self.runner.run(race.enter(formed, self.folds))
        if not self.runner.stop_reason:
            forms = [race.results(plain), race.results(residual)]
            self.on_residuals = not self.judge.ask(_plain_form_wins, forms) if all(forms) else bool(forms[1])
            del race.candidates[plain if self.on_residuals else residual]

    def _race_the_others(self) -> None:
        if self.has_forms:
            self._enter(dict(list(self.table.items())[1:]))

    def _suits_surrogates(self) -> bool:
        options, data = self.options, self.encoders.data
        steering = options.batch_size, options.shuffle, options.weight_decay, options.dropout
        if not self.has_forms or self.defaults.loss != "squared_error" or any(one is not None for one in steering):
            return False
        # A `scale` that was passed holds for surrogates too, and may make many inputs of a column.
        inputs = self.race.linear.component.spec.inputs.inputs if options.scale else self.defaults.inputs
        if data.on_cluster or data.tables or inputs > SURROGATE_INPUTS or data.target.outputs > SURROGATE_OUTPUTS:
            return False
        return (
            data.rows.count <= FEW_ROWS or self.judge.ask(_best_score, [*self.race.entries().values()]) >= LITTLE_NOISE
        )

    def _race_surrogates(self) -> None:
        """Where little is noise, Levenberg–Marquardt may be far more exact than Adam. Each output gets its own."""
        if not (self.race.has_networks and self._suits_surrogates()):
            return
        encoders, entrants = self.encoders, dict[str, Component]()
        is_joint = encoders.outputs == 1 or self.options.max_weights
        outputs: list[int | None] = [None] if is_joint else list(range(encoders.outputs))
        has_logs = (
            self.options.scale is None and self.defaults.density is None and encoders.statistics.suits_logarithm.any()
        )
        for one in candidates.SURROGATES[: math.ceil(len(candidates.SURROGATES) * self.options.effort)]:
            if has_logs or not one.in_logs or (self.may_take_logs and not self.is_log):
                component = encoders.component(self.defaults.surrogate(one))
                for output in outputs:
                    entrants |= self._formed(one.name, component, one.in_logs and self.may_take_logs, output)
        self.race.budget += SURROGATE_BUDGET * len(outputs) * self.options.effort
        self.runner.run(self.race.enter(entrants, self.folds))
        if self.may_take_logs and not self.runner.stop_reason:  # on few rows, the first probe may have been too crude
            self._judges_in_logs()

    def _lengthen_surrogates(self) -> None:
        """More rows can make a fit more exact only in more steps. The leaders run again with those, and are judged."""
        race, factor = self.race, min(self.encoders.data.rows.count / ROWS_FOR_STEPS, MOST_LENGTHENING)
        if factor < 1.5 or self.options.epochs is not None or not any(map(is_surrogate, race.candidates.values())):
            return
        leaders = {name: race.candidates[name] for name, weight in self._weights().items() if weight >= 0.15}
        longer = {
            f"{name}, longer": replace(one, config=replace(one.config, epochs=round(factor * one.config.epochs)))
            for name, one in leaders.items()
            if is_surrogate(one)
        }
        self.runner.run(race.enter(longer, self.folds))

    def _weights(self) -> dict[str, float]:
        """Of the candidates with hidden layers that are still worth work."""
        entries = self.race.entries()
        weights = self.judge.ask(_survivors, list(entries.values())) if self.race.has_networks else {}
        return {name: weight for i, weight in weights.items() if (name := list(entries)[i]) != LINEAR}

    def _run_other_folds(self) -> None:
        """More folds do more for a few candidates than fewer do for many. Refits get their share first."""
        race, weights, left = self.race, self._weights(), len(self.judge.folds) - len(self.folds)
        steep = {name: weight for name, weight in weights.items() if weight >= 0.1 and race.is_steep(name)}
        budget = race.budget - min(1.5 * sum(map(race.work, steep)), race.budget * sum(steep.values()) * 0.6)
        names: list[str] = []
        for name, weight in weights.items():
            is_needed = not names or (is_surrogate(race.candidates[name]) and weight >= 0.15)
            if is_needed or min(left, 2 if weight >= 0.15 else left) * sum(map(race.work, [*names, name])) <= budget:
                names.append(name)
        if names and (count := min(left, round(budget / sum(map(race.work, names))))) > 0:
            race.keep(names)
            self.runner.run(race.jobs(names, range(len(self.folds), len(self.folds) + count)))

    def _refit(self) -> None:
        """Spends the rest on more networks, where those of the folds miss rows, or where there is one fold."""
        race, wants_all = (
            self.race,
            (len(self.judge.folds) == 1 or self.options.max_weights) and not self.race.is_tempered,
        )
        weights = {
            name: weight
            for name, weight in self._weights().items()
            if weight >= 0.1 and (wants_all or race.is_steep(name))
        }
        runs = race.budget / (sum(weight * race.work(name) for name, weight in weights.items()) or math.inf)
        runs, jobs = min(runs, (FOLDS - 1) * self.options.effort), []
        for name in sorted(weights, key=race.work, reverse=True):
            is_owed = is_surrogate(race.candidates[name]) and self.encoders.data.rows.count <= race.surrogate_rows
            count = max(round(runs * weights[name]), is_owed)
            jobs += [race.refit_job(name, number) for number in range(count)]
        self.runner.run(jobs)

    def _repeat(self) -> None:
        """With more than the usual effort, the rest goes into further networks on the same folds."""
        race, effort = self.race, self.options.effort
        weights = {name: weight for name, weight in self._weights().items() if weight >= 0.05} if effort > 1 else {}
        runs = race.budget / (sum(weight * race.work(name) for name, weight in weights.items()) or math.inf)
        runs = min(runs, 2 * FOLDS * (effort ** (1 - LENGTH_EXPONENT) - 1))
        self.runner.run([race.repeat_job(name, i) for name in weights for i in range(round(runs * weights[name]))])

    def run(self) -> None:
        stages = self._begin, self._choose_form, self._race_the_others, self._race_surrogates
        for stage in (*stages, self._lengthen_surrogates, self._run_other_folds, self._refit, self._repeat):
            if not self.runner.stop_reason:
                stage()

    def state(self) -> ModelState:
        race = self.race
        if not race.has_networks and not self.runner.divergence:
            first = self._formed(*next(iter(self.table.items())))
            self.runner.run_one(race.enter(first, [0])[0])
        if self.runner.divergence and not race.has_networks:
            raise self.runner.divergence
        entries = race.entries()
        state = assemble.ensemble_state(self.runner, self.judge, [*entries.values()], [*map(race.members, entries)])
        return with_validation_score(self.runner, state)
