"""Prediction intervals: quantiles of held-out residuals, in units of the size that a small network expects of them."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from cbp._data.encoding import Encoding, Feature, Shape
from cbp._data.matrix import Matrix, is_sparse
from cbp._model.component import Term
from cbp._nn.objective import LocalObjective, ObjectiveSpec
from cbp._nn.predictor import Predictor
from cbp._solvers.minibatch import MiniBatchSolver
from cbp._utils.checks import Array
from cbp.architecture import Architecture
from cbp.network import Network
from cbp.optimizers import Adam

POINTS = 33  # of the table of quantiles
TAIL_ROWS = 2.5  # lie beyond each of its ends, so that it holds no row's own residual
FEWEST_ROWS, MOST_INPUTS = 60, 200  # for a network of sizes, and for it to read X beside the predictions
RELATIVE_GAIN = 0.2  # in nats a row
UNITS, STEPS, BATCH, LOOKS = 32, 500, 128, 10


@dataclass(frozen=True, eq=False)
class Intervals:
    """Prediction intervals. A bound is prediction + quantile × size, and widens beyond the training range."""

    sizes: Term | None  # reads X and then the predictions, or just those; None if all rows have the size 1
    reach: float  # the quantiles are those at evenly spaced normal scores from -reach to reach
    quantiles: Array  # of shape (POINTS, outputs)
    limits: Array  # the lowest and the highest prediction for held-out rows, of shape (2, outputs)
    floor: Array  # 0 for an output that was never negative, otherwise -inf
    is_relative: bool = False  # whether the sizes are multiplied by the prediction

    def size(self, X: Matrix, predicted: Array) -> Array:
        within = predicted.clip(*self.limits)
        size = np.maximum(predicted, self.limits[0]) if self.is_relative else np.ones_like(predicted)
        return size if self.sizes is None else size * _sizes(self.sizes, X, within)

    def bounds(self, X: Matrix, predicted: Array, distance: Array, wander: Array, level: float) -> tuple[Array, Array]:
        """X is held within the training range, and `distance` is how far beyond it each row lay, in its widths.

        `wander` is the variance that the level gains between the dates of training and each row's.
        """
        points = len(self.quantiles)
        score, scores = -NormalDist().inv_cdf((1 - level) / 2), np.linspace(-self.reach, self.reach, points)
        middle, stretch = self.quantiles[points // 2], max(1, score / self.reach)  # tails go on as a normal's do
        ends = np.array([np.interp((-score, score), scores, column) for column in self.quantiles.T]).T
        size, distance = self.size(X, predicted), distance[:, None]
        # Beyond the data, the error is a share of what the predictions span, however exact they are within it.
        doubt = score * distance * np.minimum(distance, 1) * np.ptp(self.limits, axis=0) / 4
        doubt += score * np.sqrt(wander)
        low, high = (predicted + size * (middle + (end - middle) * stretch * (1 + 2 * distance)) for end in ends)
        low, high = low - doubt, high + doubt
        return np.where((predicted >= self.floor) & (high > self.floor), np.maximum(low, self.floor), low), high


def _inputs(X: Matrix, predicted: Array, columns: int) -> Array:
    return predicted if columns == predicted.shape[1] else np.hstack([X.toarray() if is_sparse(X) else X, predicted])


def _sizes(term: Term, X: Matrix, predicted: Array) -> Array:
    spec, buffers = term.spec, [network._buffer for network in term.networks]
    predictor = Predictor(spec.architecture, buffers, spec.inputs, spec.targets.centre, spec.targets.factor, 1)
    return predictor.outputs(_inputs(X, predicted, spec.inputs.columns)).clip(1e-3, 1e3)


def _encoding(inputs: Encoding, X: Matrix, predicted: Array) -> Encoding:
    """The model's own inputs but for its bins, unless they are too many; and the predictions."""
    features = inputs.features or [Feature(Shape.LINEAR, column) for column in range(inputs.columns)]
    features = [feature for feature in features if feature.shape != Shape.RAMP or feature.is_held_date]
    if len(features) > MOST_INPUTS:
        features = [feature for feature in features if feature.shape != Shape.ONE_HOT]
    columns = 0 if is_sparse(X) or len(features) > MOST_INPUTS else inputs.columns
    added = [Feature(Shape.SOFT, columns + k, 1 / 3, 0.0, 3.0) for k in range(predicted.shape[1])]
    low, centre, high = np.quantile(predicted, [0.1, 0.5, 0.9], axis=0)
    return Encoding(
        np.r_[inputs.centre[:columns], centre],
        np.r_[inputs.factor[:columns], 2 / np.where(high - low > 1e-300, high - low, np.abs(centre) + 1)],
        np.r_[inputs.fill[:columns], np.full(len(centre), np.nan)],
        (*features, *added) if columns else tuple(added),
    )


def _train(own: LocalObjective, other: LocalObjective, seed: int) -> Network:
    """At its best epoch on the other rows. It starts at the size 1, and may stay there."""
    architecture = own.spec.architecture
    best = architecture.draw(seed)
    for last in architecture.split(best):
        last[-1][:] = 0
    lowest, epochs = other.loss(best, 1), min(math.ceil(STEPS * min(BATCH / own.rows, 1)), 100)
    optimizer = Adam(0.01, beta2=0.95, schedule="cosine")
    solver = MiniBatchSolver(
        own, best, optimizer, batch_size=BATCH, epochs=epochs, threads=1, weight_decay=1, seed=seed
    )
    for left in reversed(range(epochs)):
        while solver.advance(1) is None:
            pass
        if left % math.ceil(epochs / LOOKS) == 0 and (loss := other.loss(weights := solver.parameters(), 1)) < lowest:
            best, lowest = weights, loss
    return Network.from_parameters(architecture, best)


def _learn_sizes(inputs: Encoding, X: Matrix, predicted: Array, errors: Array, weights: Array) -> Term:
    """Two networks, each of which learns from half of the rows, and is stopped by the other half."""
    encoding, outputs = _encoding(inputs, X, predicted), predicted.shape[1]
    architecture = Architecture((encoding.inputs, UNITS, outputs), ("silu",), "exp", True, "float32")
    spec = ObjectiveSpec(architecture, encoding, Encoding.identity(outputs), "poisson")
    errors = np.minimum(errors, 3 * np.quantile(errors, 0.98, axis=0))  # a wild target is no sign of noise near it
    errors = errors / np.maximum(np.average(errors, axis=0, weights=weights), 1e-300)
    rows, halves = _inputs(X, predicted, encoding.columns), [np.arange(half, len(errors), 2) for half in (0, 1)]
    objectives = [LocalObjective(spec, rows, errors[half], half, weights[half]) for half in halves]
    return Term(spec, (_train(objectives[0], objectives[1], 0), _train(objectives[1], objectives[0], 1)))


def _with_quantiles(intervals: Intervals, ratios: Array, weights: Array) -> Intervals:
    """The i-th of n sorted values is the quantile at i / (n + 1), so that new values fall within as often as asked."""
    normal, rows = NormalDist(), len(ratios)
    reach = normal.inv_cdf(max(1 - TAIL_ROWS / (rows + 1), 0.7))
    levels, columns = [normal.cdf(score) for score in np.linspace(-reach, reach, POINTS)], []
    for column, order in zip(ratios.T, ratios.argsort(axis=0).T, strict=True):
        shares = weights[order] / weights.mean()
        columns.append(np.interp(levels, (shares.cumsum() + (1 - shares) / 2) / (rows + 1), column[order]))
    return replace(intervals, reach=reach, quantiles=np.column_stack(columns))


def _errors_are_relative(predicted: Array, errors: Array) -> bool:
    """By the likelihood of Laplace errors whose scale follows the prediction, beside a fixed scale."""
    if predicted.min() <= 0 or not errors.any(axis=0).all():
        return False
    relative = np.log((errors / predicted).mean(axis=0)) + np.log(predicted).mean(axis=0)
    return bool(np.mean(np.log(errors.mean(axis=0)) - relative) > RELATIVE_GAIN)


def fit_intervals(
    inputs: Encoding, X: Matrix, predicted: Array, y: Array, weights: Array, most_weights: float = math.inf
) -> Intervals:
    """From held-out rows. `inputs` is the encoding of the model's first component."""
    limits, floor = np.array([predicted.min(axis=0), predicted.max(axis=0)]), np.where(y.min(axis=0) < 0, -np.inf, 0)
    residuals = y - predicted
    intervals = Intervals(None, 0, np.empty(0), limits, floor, _errors_are_relative(predicted, np.abs(residuals)))
    if len(y) >= FEWEST_ROWS:
        errors = np.abs(residuals) / intervals.size(X, predicted)
        sizes = _learn_sizes(inputs, X, predicted, errors, weights / weights.mean())
        if len(sizes.networks) * sizes.spec.architecture.parameter_count <= most_weights:
            intervals = replace(intervals, sizes=sizes)
    return _with_quantiles(intervals, residuals / intervals.size(X, predicted), weights)


def recalibrated(intervals: Intervals, X: Matrix, predicted: Array, y: Array) -> Intervals:
    """With the same sizes, which took more rows to learn than a calibration usually has."""
    intervals = replace(intervals, floor=np.where(y.min(axis=0) < 0, -np.inf, intervals.floor))
    return _with_quantiles(intervals, (y - predicted) / intervals.size(X, predicted), np.ones(len(y)))
