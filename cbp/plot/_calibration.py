"""Draws whether a model's probabilities, or its intervals, come true as often as they say."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cbp._nn.dataset import read_rows
from cbp._utils.checks import Array
from cbp.export._names import output_names, shortened
from cbp.model import Model
from cbp.plot import _canvas as canvas
from cbp.plot._canvas import GUIDE, MARKERS
from cbp.plot._outputs import chosen, read_chances

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BINS, FEWEST_IN_BIN = 10, 10
LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
MOST_ROWS = 20_000  # for intervals; they measure a coverage to within 0.7%
Z = 1.96  # for 95% confidence


class Shares(NamedTuple):
    """Points of the diagram: the share that the model promised, the one that came true, and of how many rows."""

    promised: Array
    observed: Array
    rows: Array


def _reliability(predicted: Array, truth: Array) -> Shares:
    """Bins of equal counts hide what lies between 0 and 1, and bins of equal width a rare class; these are midway."""
    order = predicted.argsort(axis=None)
    predicted, truth, count = predicted.ravel()[order], truth.ravel()[order], predicted.size
    places = predicted.searchsorted(predicted) / count + predicted / (predicted[-1] or 1)
    starts = [0]
    for start in places.searchsorted(2 * np.arange(1, BINS) / BINS):
        if starts[-1] + FEWEST_IN_BIN <= start <= count - FEWEST_IN_BIN:
            starts.append(start)
    rows = np.diff([*starts, count])
    return Shares(np.add.reduceat(predicted, starts) / rows, np.add.reduceat(truth, starts) / rows, rows)


def _of_probabilities(model: Model, X: Any, y: Any, output: Any) -> tuple[list[str], list[Shares], str]:
    names, predicted, truth = read_chances(model, X, y, output)
    names = names if len(names) > 1 else [f"“{shortened(names[0], 24)}”"]
    if len(names) > canvas.MOST_IN_LEGEND:
        names, series = [f"all {len(names)}, pooled"], [_reliability(predicted, truth)]
    else:
        series = list(map(_reliability, predicted.T, truth.T))
    error = np.mean([np.average(abs(one.observed - one.promised), weights=one.rows) for one in series])
    return names, series, f"Calibration error (ECE) {error:.3f}"


def _of_intervals(model: Model, X: Any, y: Any, output: Any) -> tuple[list[str], list[Shares], str]:
    state, names = model._state, output_names(model._state)
    outputs, rows = chosen(state, output, names), read_rows(state.schema, state.target, X, y)
    model._require_intervals()
    matrix, some = canvas.sampled_rows(model, rows.X, MOST_ROWS)
    truth = rows.targets[some]
    bounds = (model._predictor.interval(matrix, level) for level in LEVELS)
    covered = np.array([((low <= truth) & (truth <= high)).mean(axis=0)[outputs] for low, high in bounds])
    title = f"The 90% interval covers {covered[LEVELS.index(0.9)].mean():.1%}"
    names = ["model"] if state.outputs == 1 else [names[k] for k in outputs]
    if len(names) > canvas.MOST_IN_LEGEND:
        names, covered = [f"all {len(names)}, pooled"], covered.mean(axis=1, keepdims=True)
    return names, [Shares(np.array(LEVELS), own, np.full(len(LEVELS), len(some))) for own in covered.T], title


def _wilson(share: Array, rows: Array) -> Array:
    """The ends of Wilson's confidence interval for a share."""
    half = Z * np.sqrt(rows * share * (1 - share) + Z**2 / 4)
    return (rows * share + Z**2 / 2 + np.array([-half, half])) / (rows + Z**2)


def calibration(model: Model, X: Any, y: Any, *, output: Any = None, ax: "Axes | None" = None) -> "Axes":
    """A reliability diagram of probabilities; for a regression, the coverage of `predict_interval` at each level.

    A calibrated model follows the diagonal. The bars are 95% confidence intervals, so a bar that misses the diagonal
    is more than chance. `model.calibrate` is the remedy.

    Args:
        model: Any classifier, or a regression that has intervals.
        X: Rows that neither training nor `calibrate` has seen.
        y: Their true values.
        output: A class; for multilabel or regression, the name or number of a column of y. By default the second of
            two classes, and otherwise all.
        ax: Where to draw; by default on a new figure.

    Returns:
        The Axes.

    Example:
        >>> import cbp, numpy as np
        >>> X = np.random.default_rng(0).normal(size=(600, 2))
        >>> y = X.sum(axis=1) > 0
        >>> model = cbp.train(X[:300, 0], y[:300], hidden=(), optimizer="lbfgs")
        >>> ax = cbp.plot.calibration(model, X[300:, 0], y[300:])
    """
    canvas.require_model(model, "calibration")
    is_regression = model.task == "regression"
    names, series, title = (_of_intervals if is_regression else _of_probabilities)(model, X, y, output)
    ax, keys, top = canvas.axes(ax), [], 0.0
    for k, (promised, observed, rows) in enumerate(series):
        low, high = _wilson(observed, rows)
        keys += ax.plot(promised, observed, marker=MARKERS[k], markersize=4, **canvas.line(k))
        ax.vlines(promised, low, high, color=keys[-1].get_color(), alpha=0.4, linewidth=1.5)
        top = max(top, promised.max(), high.max())
    keys += ax.plot([0, top], [0, top], **GUIDE)
    canvas.legend(ax, zip([*names, "perfect"], keys, strict=True), loc="upper left")
    ax.set_xlabel("level of the interval" if is_regression else "predicted probability")
    ax.set_ylabel("share of true values within it" if is_regression else "observed frequency")
    ax.set_title(title)
    ax.set_box_aspect(1)
    ax.grid(alpha=0.3)
    return ax
