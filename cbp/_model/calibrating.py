"""Fits a model's calibration to held-out rows."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from cbp._config import activations
from cbp._model.calibration import Calibration
from cbp._model.intervals import fit_intervals, recalibrated
from cbp._model.prediction import ModelPredictor
from cbp._model.selection import HeldOut
from cbp._model.state import ModelState
from cbp._model.surprises import checked
from cbp._nn.dataset import LocalDataset, read_rows
from cbp._solvers.convex import descend
from cbp._utils.blas import serial_blas
from cbp._utils.checks import Array
from cbp.losses import Quantile

# Priors that keep a few rows from moving either far: the deviations of ln(scale), and of each offset.
SCALE_DOUBT, OFFSET_DOUBT = 0.4, 2.0
MOST_STEPS = 50
FEWEST_FOR_INTERVALS = 3


def weighted_quantiles(values: Array, weights: Array, levels: Array | float) -> Array:
    """Of each column."""
    return np.quantile(values, levels, axis=0, weights=weights, method="inverted_cdf")


def _fit_probabilities(held: HeldOut, outputs: Array, with_offsets: bool) -> Calibration:
    """Minimises the log loss over ln(scale) and the offsets."""
    activation, width = held.config.output_activation, outputs.shape[1]
    link = "softmax" if activation == "softmax" else "sigmoid"
    low, truth, weights = activations.low_target(activation), held.target_matrix(width), held.weights
    logits = Calibration(link, 1.0, np.zeros(width), low).logits(outputs)
    stiffness = np.r_[SCALE_DOUBT, np.full(width, OFFSET_DOUBT)] ** -2
    is_free = np.r_[True, np.full(width, with_offsets)]

    def evaluate(w: Array) -> tuple[float, Array]:
        scaled = np.exp(w[0]) * logits
        u = scaled + w[1:]
        normaliser = np.logaddexp.reduce(u, axis=1, keepdims=True) if link == "softmax" else np.logaddexp(0, u)
        pull = weights[:, None] * (np.exp(u - normaliser) - truth)
        loss = weights @ (normaliser.sum(axis=1) - (truth * u).sum(axis=1)) + stiffness @ (w * w) / 2
        return float(loss), is_free * (np.r_[(pull * scaled).sum(), pull.sum(axis=0)] + stiffness * w)

    start = np.zeros(1 + width)
    with serial_blas(), np.errstate(all="ignore"):
        steps = descend(evaluate, start, lambda gradient: gradient / (stiffness + weights.sum() / 4), 1e-7)
        *_, w = start, *itertools.islice(steps, MOST_STEPS)
    return Calibration(link, float(np.exp(w[0])), w[1:], low)


def fit_calibration(held: HeldOut, outputs: Array, with_offsets: bool = False) -> Calibration | None:
    """A temperature for probabilities, or the shift by which a quantile covers its share; otherwise None."""
    config = held.config
    if config.task != "regression":
        return (
            _fit_probabilities(held, outputs, with_offsets) if with_offsets or config.loss == "cross_entropy" else None
        )
    if isinstance(config.loss, Quantile) and config.output_activation == "identity":
        return Calibration("identity", 1.0, weighted_quantiles(held.targets - outputs, held.weights, config.loss.q))
    return None


def with_floor(calibration: Calibration | None, floor: Array | None) -> Calibration | None:
    if floor is None or np.isinf(floor).all():
        return calibration
    return replace(calibration or Calibration("identity", 1.0, np.zeros(len(floor))), floor=floor)


def held_out(state: ModelState, rows: LocalDataset) -> HeldOut:
    return HeldOut(
        state.components[0].config, rows.targets, rows.row_weights, 1 / state.components[0].spec.targets.factor[:1]
    )


def calibrated(state: ModelState, X: Any, y: Any) -> ModelState:
    """The work of `Model.calibrate`."""
    rows = read_rows(state.schema, state.target, X, y)
    rows = replace(rows, X=checked(state, rows.X))
    outputs = ModelPredictor(state).uncalibrated(rows.X)
    held = held_out(state, rows)
    floor = state.calibration.admitting(held.targets.min(axis=0)).floor if state.calibration else None
    state = replace(state, calibration=with_floor(fit_calibration(held, outputs, with_offsets=True), floor))
    if state.target.task != "regression":
        return state
    if rows.count < FEWEST_FOR_INTERVALS:
        raise ValueError(f"calibrate needs at least {FEWEST_FOR_INTERVALS} rows for intervals, and X has {rows.count}")
    X, outputs = state.widened(rows.X), state.calibration(outputs) if state.calibration else outputs
    if state.intervals:
        return replace(state, intervals=recalibrated(state.intervals, X, outputs, held.targets))
    inputs = state.components[0].spec.inputs
    return replace(state, intervals=fit_intervals(inputs, X, outputs, held.targets, held.weights, state.spare_weights))
