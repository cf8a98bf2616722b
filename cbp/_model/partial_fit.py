"""`Model.partial_fit`: one more pass of every network over some rows."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cbp._model.calibrating import held_out
from cbp._model.component import Component
from cbp._model.learner import Learner
from cbp._model.prediction import full_outputs, learned_targets
from cbp._model.ranges import widened_ranges
from cbp._model.selection import greedy_weights
from cbp._model.state import ModelState, Weighting
from cbp._model.surprises import checked
from cbp._nn.dataset import LocalDataset, read_rows, require_reachable
from cbp._utils import threads
from cbp.history import History

LEAST_SAY = 0.02  # in an ensemble's weights


def _read(state: ModelState, X: Any, y: Any, sample_weight: Any) -> LocalDataset:
    rows, spec = read_rows(state.schema, state.target, X, y, sample_weight), state.components[0].spec
    rows = rows.weighted_by_class(state.weighting.class_weights).weights_divided_by(state.weighting.mean_weight)
    rows = replace(rows, X=state.widened(checked(state, rows.X, rows.index)))
    rows.require_usable(spec.inputs, spec.architecture.dtype, state.schema.names)
    return rows


def _learner(component: Component, rows: LocalDataset, width: int, thread_count: int) -> Learner:
    if not component.learns_targets_as_they_are(width):
        rows = learned_targets(component, rows)
    if component.config.task == "regression":
        require_reachable(rows.summary(of_targets=True), component.spec)
    return Learner(component, rows, thread_count)


def say(before: int, new: int) -> float:
    """The share of new rows among all so far. Tiny shares are saved up: one call now and then speaks for all."""
    if (share := new / (new + before)) >= LEAST_SAY:
        return share
    return LEAST_SAY * (int(math.log(before + new) / LEAST_SAY) - int(math.log(before) / LEAST_SAY))


def _rebalanced(state: ModelState, rows: LocalDataset) -> ModelState:
    """New rows are held out until they are learned, so they get a say in the weights.

    Networks can then outgrow a nearly linear first model. The calibration, which was fitted to that one, fades alike.
    """
    share, components = say(state.weighting.rows, rows.count), state.components
    if len(components) > 1 and share:
        outputs = [full_outputs(one, state.outputs, rows) for one in components]
        weights = greedy_weights(held_out(state, rows), outputs)
        components = tuple(
            replace(one, weights=(1 - share) * one.weights + share * new[one.outputs])
            for one, new in zip(components, weights, strict=True)
        )
    faded = state.calibration and replace(
        state.calibration.admitting(rows.targets.min(axis=0)),
        scale=state.calibration.scale ** (1 - share),
        offset=state.calibration.offset * (1 - share),
    )
    return replace(state, components=components, calibration=faded)


def with_memories_of(learners: Sequence[Learner], state: ModelState) -> ModelState:
    components = tuple(
        replace(one, partial_fit=replace(one.partial_fit, memories=learner.memories))
        for one, learner in zip(state.components, learners, strict=True)
    )
    return replace(state, components=components)


def recorded(state: ModelState, rows: int, loss: float, start: float) -> ModelState:
    """With one more pass in its history, whose list of losses grows in place: a copy would slow each call more."""
    history, weighting, best = state.history, state.weighting, state.history.best_epoch
    if not history.validation_loss and (best is None or loss < history.loss[best]):
        best = len(history.loss)
    history.loss.append(loss)
    seconds, new = history.seconds + time.perf_counter() - start, object.__new__(ModelState)
    vars(new).update(  # `replace` would take a third of a single row's time
        vars(state),
        history=History(history.loss, history.validation_loss, best, seconds, history.stop_reason),
        weighting=Weighting(weighting.mean_weight, weighting.class_weights, weighting.rows + rows),
    )
    return new


def one_more_pass(state: ModelState, X: Any, y: Any, sample_weight: Any) -> ModelState:
    """The state after the pass. Its networks are the same objects, changed only once every one has succeeded."""
    start, rows, thread_count = time.perf_counter(), _read(state, X, y, sample_weight), threads.count(state.threads)
    state = state if state.is_plain else _rebalanced(state, rows)
    learners = [_learner(one, rows, state.outputs, thread_count) for one in state.components]
    losses = [learner.run() for learner in learners]
    state = replace(state, validation_score=None, intervals=None, ranges=widened_ranges(state, rows))
    state = with_memories_of(learners, state)
    for learner in learners:
        learner.commit()
    return recorded(state, rows.count, losses[0], start)
