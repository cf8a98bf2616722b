"""A model's outputs and their derivatives, from the kernels' answers for each of its terms."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cbp._data.matrix import Matrix, chunks, dense, is_sparse
from cbp._model.component import Component, Term
from cbp._model.state import ModelState
from cbp._nn.dataset import LocalDataset
from cbp._nn.predictor import Predictor
from cbp._utils.checks import Array

CHUNK_ROWS = 1024  # enough to pay for packing the weights
LARGEST_EXPONENT = 700.0  # e to any more would overflow
WALK_STEPS = 16  # across the dates of training, by which their wander is measured
SLOW_PARTS = ("day of month", "year sine", "year cosine")
FARTHEST = 1e6  # widths of the training range; no row counts as farther from it


def term_predictor(term: Term, task: str, threads: int | None = None, names: Sequence[Any] | None = None) -> Predictor:
    buffers, spec = [network._buffer for network in term.networks], term.spec
    return Predictor(spec.architecture, buffers, spec.inputs, *term.output_units(task), threads, names)


class ComponentPredictor:
    """The function that one component computes, before it is weighted."""

    def __init__(self, component: Component, threads: int | None = None, names: Sequence[Any] | None = None) -> None:
        self.terms = [term_predictor(term, component.config.task, threads, names) for term in component.terms]
        self.log_gain = component.log_gain

    def outputs(self, X: Matrix) -> Array:
        total = self.terms[0].outputs(X)
        for term in self.terms[1:]:
            total += term.outputs(X)
        return total if self.log_gain is None else self.log_gain * np.exp(np.minimum(total, LARGEST_EXPONENT))

    def jacobian(self, X: Matrix) -> Array:
        total = self.terms[0].jacobian(X)
        for term in self.terms[1:]:
            total += term.jacobian(X)
        return total if self.log_gain is None else total * self.outputs(X)[..., None]


def outputs_of_rows(function: Callable[[Matrix], Array], rows: LocalDataset) -> Array:
    """A chunk at a time, so that X is not copied."""
    return np.concatenate([function(chunk) for _, chunk in chunks(rows.X, rows.index, CHUNK_ROWS)])


def full_outputs(component: Component, width: int, rows: LocalDataset) -> Array:
    """A component's outputs among the model's `width`, with NaN for those that it does not predict."""
    outputs = np.full((rows.count, width), np.nan)
    outputs[:, component.outputs] = outputs_of_rows(ComponentPredictor(component, 1).outputs, rows)
    return outputs


def learned_targets(component: Component, rows: LocalDataset) -> LocalDataset:
    """The rows with the targets that a component's networks learn: its own outputs, less its linear term."""
    targets = rows.targets[:, component.outputs].astype(np.float64)
    if component.log_gain is not None:
        if not (is_positive := (targets > 0).all(axis=1)).all():  # such rows can teach this component nothing
            weights = np.where(is_positive, 1.0, 1e-12) * rows.row_weights
            rows, targets = replace(rows, weights=weights), np.where(targets > 0, targets, 1)
        targets = np.log(targets)
    if component.linear:
        targets -= outputs_of_rows(term_predictor(component.linear, "regression", 1).outputs, rows)
    return replace(rows, targets=targets)


def _clipped(values: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """And the squares of how far they were moved, in widths of the range."""
    within = values.clip(low, high)
    with np.errstate(all="ignore"):
        return within, np.where(
            high > low, np.fmin(np.nan_to_num(abs(values - within) / (high - low)), FARTHEST), 0
        ) ** 2


class ModelPredictor:
    """The function that a model computes. It reads the weights where they lie, so it follows edits to them."""

    def __init__(self, state: ModelState) -> None:
        self.state, self.width, self.is_plain = state, state.outputs, state.is_plain
        self.components = [self._predictor(component) for component in state.components]

    def _predictor(self, component: Component) -> ComponentPredictor:
        return ComponentPredictor(component, self.state.threads, self.state.schema.names)

    def _weighted_sum(self, X: Matrix, member: str, *columns: int) -> Array:
        """Of the components' "outputs" or "jacobian"."""
        if self.is_plain:
            return getattr(self.components[0], member)(X)
        total = np.zeros((X.shape[0], self.width, *columns))
        for component, predictor in zip(self.state.components, self.components, strict=True):
            values = getattr(predictor, member)(X)
            values *= component.weights[:, None] if columns else component.weights
            if len(component.outputs) == self.width:
                total += values
            else:
                total[:, component.outputs] += values
        return total

    def uncalibrated(self, X: Matrix) -> Array:
        return self._weighted_sum(self.state.widened(X), "outputs")

    def outputs(self, X: Matrix) -> Array:
        outputs, calibration = self.uncalibrated(X), self.state.calibration
        return calibration(outputs) if calibration else outputs

    def jacobian(self, X: Matrix) -> Array:
        """The tables' columns are flat between their values, so they add no slope."""
        wide, calibration = self.state.widened(X), self.state.calibration
        slopes, schema = self._weighted_sum(wide, "jacobian", wide.shape[1]), self.state.schema
        if schema.calendar:
            schema.calendar.add_slopes(wide, slopes[..., : schema.columns + len(schema.cycles)])
        slopes = np.ascontiguousarray(slopes[..., : X.shape[1]])
        return calibration.jacobian(self.uncalibrated(X), slopes) if calibration else slopes

    def spread(self, X: Matrix) -> Array:
        """The standard deviation of the networks' outputs, each at its weight in the model."""
        mean, X = self.uncalibrated(X), self.state.widened(X)
        variance = np.zeros_like(mean)
        for component in self.state.components:
            for network in component.networks:
                own = self._predictor(replace(component, networks=(network,))).outputs(X)
                share = component.weights / len(component.networks)
                variance[:, component.outputs] += share * (own - mean[:, component.outputs]) ** 2
        return np.sqrt(variance)

    def distance(self, X: Matrix) -> tuple[Matrix, Array]:
        """X held within the training range, and how far beyond it each row lay, in the columns' own widths."""
        if self.state.ranges is None:
            return X, np.zeros(X.shape[0])
        low, high = self.state.ranges
        if is_sparse(X) and (low <= 0).all() and (high >= 0).all():  # only stored entries can lie beyond
            data, squares = _clipped(X.data, low[X.indices], high[X.indices])
            within, squares = (type(X)((own, X.indices, X.indptr), shape=X.shape) for own in (data, squares))
        else:
            within, squares = _clipped(dense(X), low, high)
            if dates := [column for column, kind in self.state.schema.times.items() if kind == "date"]:
                # The future drifts like a random walk, whose variance grows in step with time.
                squares[:, dates] = np.maximum(squares[:, dates], np.sqrt(squares[:, dates]))
        return within, np.minimum(np.sqrt(squares.sum(axis=1)), FARTHEST)

    def _steps(self, column: int, low: float, high: float) -> Array:
        """The outputs' changes for a typical row whose date crosses its range, while its true cycles stand still."""
        state, schema = self.state, self.state.schema
        typical = np.tile(state.typical, (WALK_STEPS + 1, 1))
        moved = typical.copy()
        moved[:, column] = np.linspace(low, high, WALK_STEPS + 1)
        rows = state.widened(typical, moved)
        if (column, "month") not in schema.cycles:  # in under two years, the slow cycles take up much of a walk
            slow = [at for at, (_, name) in enumerate(schema.cycles, schema.columns) if name in SLOW_PARTS]
            rows[:, slow] = schema.with_cycles(moved)[:, slow]
        return np.diff(self._weighted_sum(rows, "outputs"), axis=0)

    def wander(self, X: Matrix) -> Array:
        """The variance at each row's dates of a random walk that takes the model's own steps, with a fitted drift."""
        state, variance = self.state, np.zeros((X.shape[0], self.width))
        for column, kind in state.schema.times.items():
            if kind == "date" and state.ranges is not None:
                low, high = state.ranges[:, column]
                if (beyond := np.sqrt(_clipped(dense(X)[:, column], low, high)[1])).any():
                    across = WALK_STEPS * self._steps(column, low, high).var(axis=0)
                    variance += np.outer(beyond * (1 + beyond), across)
        return variance

    def interval(self, X: Matrix, level: float) -> tuple[Array, Array]:
        assert self.state.intervals is not None
        predicted, (within, distance) = self.outputs(X), self.distance(X)
        return self.state.intervals.bounds(self.state.widened(X, within), predicted, distance, self.wander(X), level)
