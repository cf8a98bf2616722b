"""Fits a weighted ensemble's prediction intervals to the residuals of its folds."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cbp._data.encoding import Encoding
from cbp._data.matrix import Matrix, stacked
from cbp._model.component import Component
from cbp._model.intervals import Intervals, fit_intervals
from cbp._model.prediction import ModelPredictor
from cbp._model.state import ModelState
from cbp._nn.dataset import Dataset, LocalDataset
from cbp._training.auto.judge import truth
from cbp._utils.checks import Array

INTERVAL_ROWS, INTERVAL_CELLS = 4000, 1_000_000  # of each fold


def _predicted_sample(state: ModelState, rows: LocalDataset) -> tuple[Matrix, Array, Array, Array]:
    """X, the predictions, the targets and the weights of some of a fold's held-out rows."""
    rows = rows.sample(min(INTERVAL_ROWS, max(INTERVAL_CELLS // rows.X.shape[1], 200)))
    X = rows.gathered()
    return X, ModelPredictor(replace(state, schema=state.schema.wide, tables=None, threads=1)).outputs(X), *truth(rows)


def _fit_intervals(inputs: Encoding, most_weights: float, parts: list[tuple[Matrix, Array, Array, Array]]) -> Intervals:
    X, *others = zip(*parts, strict=True)
    predicted, targets, weights = map(np.concatenate, others)
    return fit_intervals(inputs, stacked(X), predicted, targets, weights, most_weights)


def with_intervals(state: ModelState, fold_models: Sequence[tuple[tuple[Component, ...], Dataset]]) -> ModelState:
    """From the residuals of each fold's own ensemble."""
    parts = []
    for components, held_out in fold_models:
        parts += held_out.keep(functools.partial(_predicted_sample, replace(state, components=components)))
    fit = functools.partial(_fit_intervals, state.components[0].spec.inputs, state.spare_weights)
    return replace(state, intervals=fold_models[0][1].compute(fit, parts))
