"""The last stage of training, which makes a model of the jobs' results."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cbp._model import selection
from cbp._model.calibrating import fit_calibration, with_floor
from cbp._model.calibration import Calibration
from cbp._model.component import Component, reweighted
from cbp._model.selection import HeldOut
from cbp._model.state import ModelState, Weighting
from cbp._solvers.ridge import CONSTANT
from cbp._training.auto.judge import Judge
from cbp._training.fold_intervals import with_intervals
from cbp._training.job import Result, merged
from cbp._training.repeating import repeating_options
from cbp._training.runner import Runner
from cbp._training.size_limit import affordable
from cbp._utils.checks import Array
from cbp.history import History
from cbp.model import Model
from cbp.network import Network

SMOOTH_SCORE = 0.99  # from which a regression is a surrogate
CAUTION = 1.0  # standard errors by which a mixture must beat the linear model


class Verdict(NamedTuple):
    """What held-out rows say of some candidates."""

    weights: Array  # for each candidate and output
    calibration: Calibration | None
    score: float | None


def weigh(has_layers: Sequence[bool], is_honest: bool, held: HeldOut, outputs: list[Array]) -> Verdict:
    weights = selection.greedy_weights(held, outputs, CAUTION * is_honest)
    weights = selection.with_one_of(weights, np.where(has_layers, selection.risks(held, outputs), np.nan), outputs)
    if not is_honest:
        return Verdict(weights, None, None)
    mixed = selection.mixture(weights, outputs)
    calibration = fit_calibration(held, mixed)
    return Verdict(weights, calibration, held.score(calibration(mixed) if calibration else mixed))


def without_weights(component: Component) -> Component:
    """The constant model, with zeros for the traces that its vast decay leaves."""
    if component.config.weight_decay < CONSTANT:
        return component
    architecture = component.spec.architecture
    network = Network.from_parameters(architecture, component.networks[0].parameters * (1 - architecture.weight_mask()))
    return replace(component, networks=(network,))


def _ranges(runner: Runner) -> Array | None:
    """None where X was not scaled, and so would have to be read for this alone."""
    schema, statistics, init = runner.encoders.data.model_schema, runner.encoders.statistics, runner.options.init
    before = init._state.ranges if isinstance(init, Model) else None
    if before is None and "X" not in vars(statistics):
        return None
    low, high = (np.array(end[: schema.columns]) for end in (statistics.X.low, statistics.X.high))
    if before is not None:
        low, high = np.fmin(low, before[0]), np.fmax(high, before[1])
    free = [*schema.categories, *np.flatnonzero(np.isnan(low))]
    low[free], high[free] = -np.inf, np.inf
    return np.array([low, high])


def model_state(
    runner: Runner,
    components: Sequence[Component],
    history: History,
    calibration: Calibration | None,
    score: float | None,
    is_plain: bool = False,
) -> ModelState:
    data, options = runner.encoders.data, runner.options
    return ModelState(
        data.model_schema,
        data.target,
        tuple(components),
        calibration,
        repeating_options(replace(options, precision=data.precision), components[0].config, is_plain),
        replace(history, seconds=runner.seconds, stop_reason=runner.stop_reason or history.stop_reason),
        score,
        Weighting(data.mean_weight, data.class_weights, data.rows.count),
        options.threads,
        np.asarray(data.typical),
        data.tables,
        None,
        _ranges(runner),
    )


def _floors(runner: Runner) -> Array:
    """Half of the lowest target, for each output that is never negative and spans decades."""
    y = runner.encoders.statistics.y
    return np.where((y.low >= 0) & (y.high >= 100 * y.low) & (y.mean < 0.35 * y.high), y.low / 2, -np.inf)


def _in_float64(component: Component) -> Component:
    architecture = replace(component.spec.architecture, dtype="float64")
    networks = tuple(Network.from_parameters(architecture, one.parameters) for one in component.networks)
    config, spec = replace(component.config, dtype="float64"), replace(component.spec, architecture=architecture)
    return replace(component, config=config, spec=spec, networks=networks)


def ensemble_state(
    runner: Runner, judge: Judge, folds: Sequence[Sequence[Result]], members: Sequence[list[Result]]
) -> ModelState:
    """A candidate's results on the `folds` decide its weight, and those of its `members` give its networks."""
    data, options = runner.encoders.data, runner.options

    def verdict_on(folds: Sequence[Sequence[Result]]) -> Verdict:
        has_layers = [bool(own[0].component.config.hidden) for own in folds]
        return judge.ask(functools.partial(weigh, has_layers, judge.is_honest), folds)

    verdict = verdict_on(folds)
    if options.max_weights:
        order = list(reweighted([own[0].component for own in members], verdict.weights))
        counts = affordable(
            [members[i][0].component for i in order], [len(members[i]) for i in order], options.max_weights
        )
        kept = dict(sorted((i, count) for i, count in zip(order, counts, strict=True) if count))
        folds, members = [folds[i] for i in kept], [members[i][-count:] for i, count in kept.items()]
        verdict = verdict_on(folds)
    weighted = reweighted([without_weights(merged(own)) for own in members], verdict.weights)
    components, history = list(weighted.values()), members[next(iter(weighted))][0].history
    runner.fold_models = [
        (tuple(reweighted([one.component.without_memories() for one in own], verdict.weights).values()), fold.held_out)
        for fold, own in zip(judge.folds, zip(*folds, strict=False), strict=False)
    ]
    if options.validation is None:  # the folds were not asked at every epoch
        history = replace(history, validation_loss=[])
    if data.target.task != "regression":
        return model_state(runner, components, history, verdict.calibration, verdict.score)
    if (verdict.score or 0) >= SMOOTH_SCORE and options.dtype is None and not data.schema.categories:
        components = list(map(_in_float64, components))  # so that finite differences see its slopes
    may_undershoot = components[0].config.output_activation == "identity" and any(
        one.log_gain is None for one in components
    )
    calibration = with_floor(verdict.calibration, _floors(runner) if may_undershoot else None)
    state = model_state(runner, components, history, calibration, verdict.score)
    return with_intervals(state, runner.fold_models) if judge.is_honest and not runner.is_interrupted else state
