"""`Model.partial_fit` on one row after another, with solvers that are kept from call to call."""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np

from cbp._config import activations
from cbp._data.input_checks import largest_input
from cbp._model.learner import Learner
from cbp._model.partial_fit import recorded, say, with_memories_of
from cbp._model.prediction import ModelPredictor
from cbp._model.state import ModelState
from cbp._model.surprises import limits
from cbp._nn.dataset import LocalDataset, read_labelled
from cbp.errors import DivergedError


class Stream:
    """The quick way to do what `one_more_pass` does with one ordinary row. Any other call is left to that."""

    def __init__(self, state: ModelState) -> None:
        target, weighting, predictor = state.target, state.weighting, ModelPredictor(state)
        has_labels = target.task == "classification"
        self.X, self.weight = np.zeros((1, state.columns)), np.array([1 / weighting.mean_weight])
        self.y = np.zeros(1, np.int32) if has_labels else np.zeros((1, state.outputs))
        self.first, self.is_plain = predictor.components[0].terms[0], state.is_plain
        self.first.set_limits(limits(state))
        self.shape, self.learners, self.retargeted = (1, state.schema.columns), [], []
        for component, own in zip(state.components, predictor.components, strict=True):
            y = self.y
            if not component.learns_targets_as_they_are(state.outputs):
                y = y[:, component.outputs].copy()
                self.retargeted.append((y, component, own.terms[1:]))
            self.learners.append(Learner(component, LocalDataset(self.X, y, None, self.weight), 1))
        ranges = None if state.ranges is None else state.ranges.copy()  # to be widened in place
        self.ranges = () if ranges is None else tuple(ranges[:, None])
        self.state = with_memories_of(self.learners, replace(state, ranges=ranges))
        self.numbers: dict[Any, int] = {}  # of the labels
        if has_labels and not target.shape:
            self.numbers = {label: number for number, label in enumerate(np.asarray(target.classes).tolist())}
        self.low, self.high = _ordinary_targets(state) if target.task == "regression" else (-math.inf, math.inf)

    def _take_y(self, y: Any) -> bool:
        target, weighting = self.state.target, self.state.weighting
        value: Any = None if target.shape else _only_value(y)
        if self.numbers and type(value) in (int, str, bool, float) and value in self.numbers:
            self.y[0] = self.numbers[value]
        elif target.classes is None and type(value) in (int, float):
            if not self.low < value < self.high:
                return False
            self.y[0, 0] = value
        else:
            target.require_same_columns(y)
            if len(y := read_labelled(y, None)[0]) != 1:
                return False
            y = target.encode(y)
            if not self.low < y.min() <= y.max() < self.high:
                return False
            self.y[:] = y
        if weighting.class_weights is not None:
            weight = float(weighting.class_weights[self.y[0]] / weighting.mean_weight)
            for learner in self.learners:
                self.weight[0] = learner.objective.total_weight = weight
            return weight > 0
        return True

    def try_row(self, X: Any, y: Any) -> bool:
        """After False the model is unchanged, and this stream is of no further use."""
        start, state = time.perf_counter(), self.state
        if (not self.is_plain and say(state.weighting.rows, 1)) or not self._take_y(y):
            return False
        is_read = type(X) is np.ndarray and X.dtype.kind == "f" and X.shape == self.shape
        if not is_read or state.schema.categories:
            X = state.schema.read(X)
        if type(X) is not np.ndarray or X.shape != self.shape:
            return False
        self.X[:] = state.widened(X)
        if self.first.try_array(self.X) is None:
            return False
        for targets, component, linear in self.retargeted:
            targets[:] = self.y[:, component.outputs]
            if component.log_gain is not None:
                np.log(targets, out=targets)
            for term in linear:
                targets -= term.outputs(self.X)
        try:
            losses = [learner.run() for learner in self.learners]
        except DivergedError:
            return False
        for learner in self.learners:
            learner.commit()
        if self.ranges:
            low, high = self.ranges
            np.fmin(low, X, low)
            np.fmax(high, X, high)
        self.state = recorded(state, 1, losses[0], start)
        return True


def _only_value(y: Any) -> Any:
    """Of a list or an array of length 1; otherwise None."""
    if type(y) is np.ndarray:  # `item` would turn a time into an integer
        return y.item() if y.shape == (1,) and y.dtype.kind not in "mM" else None
    return y[0] if type(y) is list and len(y) == 1 else None


def _ordinary_targets(state: ModelState) -> tuple[float, float]:
    """The range of y in which a regression needs no check, and loses no floor."""
    low, high = activations.reach(state.output_activation)
    for one in state.components:
        largest = 1e-3 * largest_input(one.config.dtype) / float(one.spec.targets.factor.max())
        low, high = max(low, -largest if one.log_gain is None else 0), min(high, largest)
    floor = state.calibration.floor if state.calibration else None
    return low if floor is None else max(low, float(floor.max())), high
