"""`feature_importances_`: permutation importance on a sample of rows, at a small share of the fit's cost."""

import functools
from dataclasses import replace

import numpy as np

from cbp._data.matrix import Matrix
from cbp._model.importance import ENOUGH_PAIRS, chosen, losses, rises
from cbp._model.pairs import pair_width
from cbp._model.prediction import ModelPredictor
from cbp._model.state import ModelState
from cbp._nn.dataset import LocalDataset
from cbp._training.runner import Runner
from cbp._utils.checks import Array

# Work is counted in weights that a prediction reads. A training step reads each about three times.
SHARE, TRIFLE = 0.02, 2e8  # of the fit's work; and what even the shortest fit allows, some 5 ms
CELL_WORK, ROW_WORK = 150, 5000  # of making a mixed row, and of its loss
FEWEST_ROWS, ROWS_FOR_LOSS = 16, 200


class _CrossFitted(ModelPredictor):
    """Predicts training rows, whose own targets went into the model's target means.

    After its own columns, a row has those that training added, and then those that the model would add. It keeps
    training's, which were cross-fitted, wherever a shuffle leaves the model's unchanged.
    """

    def uncalibrated(self, X: Matrix) -> Array:
        X, honest, usual = np.split(X, [self.state.schema.columns, self.state.columns], axis=1)
        added = self.state.widened(X)[:, X.shape[1] :]
        return self._weighted_sum(np.hstack([X, np.where(added == usual, honest, added)]), "outputs")


class Shuffles:
    """Some networks, each with a sample of rows that it did not train on if there are any. Calling it measures."""

    def __init__(self, runner: Runner, state: ModelState) -> None:
        data, rows = runner.encoders.data, runner.encoders.data.rows
        assert isinstance(rows, LocalDataset)
        folds = [] if data.validation else runner.fold_models
        models = [(replace(state, components=own), held) for own, held in folds] or [(state, data.validation or rows)]
        fit = sum(len(one.history.loss) * one.component.parameter_count for one in runner.results.values())
        width = min(pair_width(rows.X, rows.X), state.schema.columns)
        density = max(width / state.schema.columns, 0.01)
        row_work = width * (density * models[0][0].parameter_count + CELL_WORK * width + ROW_WORK)
        budget = max(SHARE * 3 * fit * rows.count * density, TRIFLE)
        count = int(min(max(budget / row_work, FEWEST_ROWS), ENOUGH_PAIRS))
        self.work, self.is_in_budget = count * row_work, count * row_work <= budget
        self.by_loss = count >= ROWS_FOR_LOSS
        self.unit = runner.encoders.statistics.unit(state.components[0].config)
        self.parts: list[tuple[ModelState, LocalDataset, Matrix]] = []
        random, share = np.random.default_rng(0), -(-count // len(models))
        for model, held in models:
            assert isinstance(held, LocalDataset)
            held, donors = chosen(held, share), rows.take(random.integers(rows.count, size=share))
            self.parts.append((model, replace(held, X=held.gathered(), index=None), donors.gathered()))

    def _rises(self, state: ModelState, rows: LocalDataset, donors: Matrix) -> Array:
        predictor, columns = ModelPredictor(state), state.schema.columns
        if state.columns > columns:
            predictor, usual = _CrossFitted(state), state.widened(rows.X[:, :columns])[:, columns:]
            rows, donors = replace(rows, X=np.hstack([rows.X, usual])), np.hstack([donors, usual])
        if self.by_loss:
            return rises(predictor, rows, donors, functools.partial(losses, predictor, self.unit))
        # On so few rows the noise in y would drown the rise, so the model's own outputs stand in for y.
        rows = replace(rows, targets=predictor.outputs(rows.X))
        return rises(predictor, rows, donors, lambda before, after: np.square((after - before) / self.unit).sum(axis=1))

    @np.errstate(all="ignore")
    def __call__(self) -> Array:
        """Shares that sum to 1. None is negative, since scikit-learn's selectors ignore the sign."""
        total = np.nan_to_num(sum(self._rises(*part) for part in self.parts), posinf=0).clip(0)
        return total / (total.sum() or 1)
