"""Fits the encodings of X and y: scaling, imputation, one-hot inputs and bins."""

import functools
import itertools

import numpy as np

from cbp import losses
from cbp._config import activations
from cbp._config.resolved import ResolvedConfig
from cbp._data.cycles import PARTS
from cbp._data.encoding import Encoding, Feature, Shape
from cbp._data.input_checks import largest_input
from cbp._data.summary import QUANTILE_LEVELS, Summary
from cbp._nn.dataset import Dataset
from cbp._training.one_hot import unseen_cycle_codes
from cbp._training.prepare import TrainingData
from cbp._utils.checks import Array

# A softened input levels off at so many spreads: early if the column has outliers, and otherwise so late that a trend
# is continued well past the data.
SOFT_LIMIT, TAME_LIMIT = 3.0, 12.0
BENT_SCALES = ("soft", "steps", "bins")
STEPS = 16  # smooth steps across a column's quantiles
BINS = 32
NORMAL_IQR = 1.349  # the interquartile range of a unit normal
LOWER, MEDIAN, UPPER = (int(level * (len(QUANTILE_LEVELS) - 1)) for level in (0.25, 0.5, 0.75))


class Statistics:
    """Takes each statistic of some rows once, and only if it is asked for."""

    def __init__(self, rows: Dataset) -> None:
        self.rows = rows

    @functools.cached_property
    def X(self) -> Summary:
        return self.rows.summary()

    @functools.cached_property
    def y(self) -> Summary:
        return self.rows.summary(of_targets=True)

    @functools.cached_property
    def quantiles(self) -> Array:
        return self.rows.quantiles()

    @functools.cached_property
    def distinct_quantiles(self) -> Array:
        return self.rows.quantiles(of_distinct=True)

    @functools.cached_property
    def suits_logarithm(self) -> Array:
        """For each column: whether it is positive, and stays clear of 0 or crowds toward it as a factor does."""
        low, high, median = self.X.low, self.X.high, self.quantiles[MEDIAN]
        with np.errstate(all="ignore"):
            is_even_in_logs = np.abs(np.log(median / low) / np.log(high / low) - 0.5) < np.abs(
                (median - low) / (high - low) - 0.5
            )
            return (
                (low > 0)
                & (self.quantiles[0] < self.quantiles[-1])
                & ((low > 0.05 * high) | (is_even_in_logs & (median < high / 4)))
            )

    def unit(self, config: ResolvedConfig) -> Array:
        """Of each output of a regression, so that their losses can be added up."""
        return np.where(self.y.deviation > 1e-300, self.y.deviation, 1) if config.task == "regression" else np.ones(1)


def _is_constant(summary: Summary) -> Array:
    """To within rounding; a column with no value at all counts too."""
    return ~(summary.high - summary.low > 4e-16 * np.abs(summary.high) + 1e-300)


def _affine(summary: Summary, centre: Array, spread: Array, centred: bool) -> tuple[Array, Array]:
    """The centre and factor. A constant column becomes 0 if it may be centred, and otherwise 1."""
    constant = _is_constant(summary)
    value = np.where(constant & np.isfinite(summary.high), summary.high, 0)
    centre = np.where(constant, value, centre)
    spread = np.where(spread > 1e-300, spread, summary.high - summary.low)
    spread = np.where(constant, np.where(np.abs(value) > 1e-300, np.abs(value), 1), np.fmin(spread, 1e307))
    if centred:
        return centre, 1 / spread
    return np.zeros_like(centre), 1 / np.where(constant, spread, np.hypot(centre, spread))


def _column_scaling(statistics: Statistics, config: ResolvedConfig) -> tuple[Array, Array]:
    summary = statistics.X
    if config.scale is False:
        return np.zeros_like(summary.mean), np.ones_like(summary.mean)
    if statistics.rows.density is not None:  # centring would make the rows dense
        if config.scale in (*BENT_SCALES, "log"):
            raise ValueError(f"scale={config.scale!r} cannot keep a sparse X sparse; use 'robust', 'standard' or False")
        spread = summary.deviation if config.scale == "standard" else np.fmax(-summary.low, summary.high)
        return _affine(summary, np.zeros_like(spread), spread, centred=False)
    if config.scale in ("standard", "log"):
        return _affine(summary, summary.mean, summary.deviation, config.bias)
    quantiles = statistics.quantiles
    median = np.where(np.isnan(quantiles[MEDIAN]), summary.mean, quantiles[MEDIAN])
    return _affine(summary, median, quantiles[UPPER] - quantiles[LOWER], config.bias)


def _steps(column: int, z: Array) -> list[Feature]:
    """One smooth step across each stretch between quantiles: the first layer can then bend a column where it likes."""
    edges = np.unique(z[:: (len(z) - 1) // STEPS])
    if len(edges) < 4:
        return []
    widths = np.maximum(np.diff(edges), 1e-3)
    return [
        Feature(Shape.SOFT, column, 2 / width, -(low + high) / width, 0.5)
        for low, high, width in zip(edges[:-1].tolist(), edges[1:].tolist(), widths.tolist(), strict=True)
    ]


def _bins(column: int, quantiles: Array, distinct_quantiles: Array, count: int) -> list[Feature]:
    """A piecewise-linear encoding. Half of its edges follow the rows, and half the distinct values."""
    every = (len(quantiles) - 1) * 2 // count
    edges = np.unique(np.r_[quantiles[::every], distinct_quantiles[::every]].clip(-1e6, 1e6).astype(np.float32))
    edges = edges[np.r_[True, np.diff(edges) > 1e-4]].tolist()
    ramps = [
        Feature(Shape.RAMP, column, 1 / (high - low), -low / (high - low)) for low, high in itertools.pairwise(edges)
    ]
    return ramps if len(ramps) > 1 else []


def _logarithm(column: int, lowest: float, quantiles: Array) -> Feature:
    """It starts at the column's lowest z, and is straight below that, so that a later 0 does no harm."""
    return Feature(Shape.LOG, column, float(1 / lowest), 0.0, float(1 / max(np.log(quantiles).std(), 1e-12)))


def _logged(statistics: Statistics, data: TrainingData, config: ResolvedConfig) -> Array:
    """For each column: whether its logarithm is its input. A cycle may later go far below what training saw."""
    is_logged = statistics.suits_logarithm.copy() if config.scale == "log" else np.zeros(data.columns, bool)
    is_logged[data.model_schema.columns : data.schema.columns] = False
    return is_logged


def _features(
    statistics: Statistics, data: TrainingData, config: ResolvedConfig, centre: Array, factor: Array
) -> list[Feature]:
    summary, features = statistics.X, []
    reach = np.fmax(summary.high - centre, centre - summary.low) * factor
    limits = np.where(reach > SOFT_LIMIT, SOFT_LIMIT, TAME_LIMIT).tolist()
    is_logged = _logged(statistics, data, config)
    for column, has_missing in enumerate(summary.has_missing.tolist()):
        if not summary.weight[column] and summary.weight.any():  # an empty column has nothing to teach
            continue
        if column in data.schema.categories:
            features += [Feature(Shape.ONE_HOT, column, 1.0, -float(code)) for code in data.one_hot_codes(column)]
        elif config.scale in BENT_SCALES:
            features.append(Feature(Shape.SOFT, column, 1 / limits[column], 0.0, limits[column]))
        elif is_logged[column]:
            features.append(_logarithm(column, summary.low[column] * factor[column], statistics.quantiles[:, column]))
        else:
            features.append(Feature(Shape.LINEAR, column))
        if column not in data.schema.categories and config.scale in ("steps", "bins"):
            z = (statistics.quantiles[:, column] - centre[column]) * factor[column]
            if config.scale == "steps":
                features += _steps(column, z)
            elif column < data.schema.columns or data.schema.columns == len(data.schema.categories):
                distinct = (statistics.distinct_quantiles[:, column] - centre[column]) * factor[column]
                features += _bins(column, z, distinct, BINS if column < data.schema.columns else BINS // 4)
        if has_missing:
            features.append(Feature(Shape.MISSING, column))
    return features


def fit_inputs(
    statistics: Statistics, data: TrainingData, config: ResolvedConfig, may_add_inputs: bool
) -> tuple[Encoding, Array]:
    """The encoding of X, and which inputs are 0 in every row."""
    rows, schema, identity = statistics.rows, data.schema, Encoding.identity(data.columns)
    limit = largest_input(config.dtype)
    if config.scale is False and not schema.categories and not schema.times and rows.is_within(limit):
        return identity, np.zeros(data.columns, bool)

    summary = statistics.X
    fill = np.full(data.columns, 0.0 if may_add_inputs else np.nan)
    if np.isinf([summary.low, summary.high]).any() or (summary.has_missing.any() and not may_add_inputs):
        rows.require_usable(Encoding(identity.centre, identity.factor * 1e-200, fill), "float64", schema.names)
    with np.errstate(over="ignore", invalid="ignore"):
        centre, factor = _column_scaling(statistics, config)
        if data.tables and config.scale in BENT_SCALES:  # most rows may be in no cell, which would fool the quartiles
            added = slice(schema.columns, None)
            centre[added], factor[added] = (
                part[added] for part in _affine(summary, summary.mean, NORMAL_IQR * summary.deviation, config.bias)
            )
        if config.scale is False and (timed := list(schema.times)):  # seconds were not the user's choice of unit
            centre[timed], factor[timed] = (
                part[timed] for part in _affine(summary, summary.mean, summary.deviation, config.bias)
            )
        # Most rows may lie in a sliver of a cycle, as those of a daily job do, and later ones anywhere in it.
        for column, (_, name) in enumerate(data.model_schema.cycles, data.model_schema.columns):
            factor[column] = min(factor[column], 4 / PARTS[name].width)
        coded = list(schema.categories)
        centre[coded], factor[coded] = 0, 1
        centre[_logged(statistics, data, config)] = 0  # centring would lose the digits of the smallest values
        typical = summary.mean if config.scale in (False, "standard", "log") or not centre.any() else centre
        fill = (typical - centre) * factor
        fill[coded] = -1
        fill[~summary.has_missing] = np.nan
        features = []
        if coded or summary.has_missing.any() or config.scale in (*BENT_SCALES, "log"):
            features = _features(statistics, data, config, centre, factor)
        encoding = Encoding(centre, factor, fill, tuple(features))
        if (np.fmax(summary.high - centre, centre - summary.low) * factor >= limit).any():
            rows.require_usable(encoding, config.dtype, schema.names)
    zeros = _is_constant(summary) & (summary.high == centre)
    if features:
        unseen = unseen_cycle_codes(data)
        zeros = np.array(
            [
                (column, -offset) in unseen or not summary.low[column] <= -offset <= summary.high[column]
                if shape == Shape.ONE_HOT
                else zeros[column] and shape in (Shape.LINEAR, Shape.SOFT)
                for shape, column, _, offset, _ in features
            ]
        )
    return encoding, zeros


def fit_targets(statistics: Statistics, outputs: int, config: ResolvedConfig) -> Encoding:
    if config.task != "regression":
        return Encoding.of_classes(outputs, activations.low_target(config.output_activation))
    if config.scale is False or config.output_activation != "identity":
        return Encoding.identity(outputs)
    summary = statistics.y
    centre, spread = summary.mean, summary.deviation
    if (config.scale == "robust" and statistics.rows.density is None) or losses.is_robust(config.loss):
        quantiles = statistics.rows.quantiles(of_targets=True)
        centre, spread = quantiles[MEDIAN], (quantiles[UPPER] - quantiles[LOWER]) / NORMAL_IQR
        # Where most targets are equal, a wider range still tells the scale.
        for fallback in (quantiles[-5] - quantiles[4], summary.deviation):
            spread = np.where(spread > 0, spread, fallback)
    with np.errstate(over="ignore", invalid="ignore"):
        return Encoding.affine(*_affine(summary, centre, spread, config.bias))
