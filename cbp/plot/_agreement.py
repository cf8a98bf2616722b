"""Draws a model's predictions against the true values."""

import math
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from cbp._nn.dataset import read_rows
from cbp._utils.checks import Array
from cbp.export._names import class_names, shortened
from cbp.model import Model
from cbp.plot import _canvas as canvas
from cbp.plot._amounts import predicted_against_true
from cbp.plot._canvas import VERBATIM

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_TICKS = 25
MOST_COUNTS = 12  # along a side; beyond it they would not fit in their cells
MOST_SHARES = 6  # rows, for a share under each count
OUTCOMES = ["true\nnegative", "false\npositive", "false\nnegative", "true\npositive"]


def _shares(counts: Array) -> Array:
    return counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)


def _draw_counts(ax: "Axes", counts: Array, shares: Array, rows: list[str], columns: list[str]) -> None:
    """Coloured by the shares of each true class, so that a rare class shows as well as a common one."""
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="share of the true class")
    for axis, names in ((ax.xaxis, columns), (ax.yaxis, rows)):
        step = math.ceil(len(names) / MOST_TICKS)
        size = "medium" if len(names) <= MOST_COUNTS else "small"
        axis.set_ticks(range(0, len(names), step), names[::step], size=size, **VERBATIM)
    if len(ax.get_xticks()) * max(len(line) for name in columns for line in name.split("\n")) > 36:
        for label in ax.get_xticklabels():
            label.set(rotation=60, horizontalalignment="right", rotation_mode="anchor")
    if len(columns) <= MOST_COUNTS and len(rows) <= MOST_TICKS:
        size = "medium" if len(columns) * len(str(counts.max())) < 30 and len(rows) <= MOST_COUNTS else "x-small"
        for (i, j), count in np.ndenumerate(counts):
            text = f"{count:,}\n{shares[i, j]:.0%}" if len(rows) <= MOST_SHARES else str(count)
            ax.text(j, i, text, size=size, ha="center", va="center", c="white" if shares[i, j] > 0.6 else "black")
    ax.grid(False)


def _draw_confusions(ax: "Axes", truth: Array, predicted: Array, names: list[str]) -> None:
    counts = np.bincount(truth * len(names) + predicted, minlength=len(names) ** 2).reshape(len(names), -1)
    shares, sizes = _shares(counts), counts.sum(axis=1)
    _draw_counts(ax, counts, shares, names, names)
    recalls = shares.diagonal()[sizes > 0]
    title = (
        f"Balanced accuracy {recalls.mean():.1%}; chance {1 / len(recalls):.1%}\n"
        f"accuracy {counts.trace() / len(truth):.1%}; majority class {sizes.max() / len(truth):.1%}"
    )
    ax.set(xlabel="predicted", ylabel="true", title=title)


def _draw_outcomes(ax: "Axes", truth: Array, predicted: Array, names: list[str]) -> None:
    counts = np.array([np.bincount(label, minlength=4) for label in (2 * truth + predicted).T])
    _draw_counts(ax, counts, _shares(counts.reshape(-1, 2, 2)).reshape(-1, 4), names, OUTCOMES)
    _, alarms, misses, hits = counts.T
    f1 = np.mean(2 * hits / np.maximum(2 * hits + alarms + misses, 1))
    commonest = max(Counter(map(bytes, np.packbits(truth, axis=1))).values()) / len(truth)
    exact = (truth == predicted).all(axis=1).mean()
    title = f"Macro F1 {f1:.3f}\nwhole rows right {exact:.1%}; commonest row {commonest:.1%}"
    ax.set(xlabel="outcome", ylabel="label", title=title)


def fit(model: Model, X: Any, y: Any, *, output: int | str | None = None, ax: "Axes | None" = None) -> "Axes":
    """Predicted against true values; for classes, a confusion matrix; for multilabel, the outcomes of each label.

    The title has R², or balanced accuracy, or macro F1. Accuracy stands beside what always giving the commonest answer
    would score.

    Args:
        model: Any model.
        X: Rows, best those that training has not seen.
        y: Their true values, with all its columns.
        output: For a regression, the name or number of one column of y. By default all are drawn.
        ax: Where to draw; by default on a new figure.

    Returns:
        The Axes.

    Example:
        >>> import cbp
        >>> X, y, _ = cbp.datasets.midges()
        >>> model = cbp.train(X, y, hidden=3, optimizer="lbfgs")
        >>> print(cbp.plot.fit(model, X, y).get_title())
        Balanced accuracy 100.0%; chance 50.0%
        accuracy 100.0%; majority class 60.0%
    """
    canvas.require_model(model, "fit")
    if model.task == "regression":
        return predicted_against_true(model, X, y, output, ax)
    if output is not None:
        model._require_task("plot.fit's output=", "regression")
    schema, target = model._state.schema, model._state.target
    truth, predicted = read_rows(schema, target, X, y).targets, target.encode(model.predict(X))
    names, ax = [shortened(name, 20) for name in class_names(model._state)], canvas.axes(ax)
    if model.task == "classification":
        _draw_confusions(ax, truth, predicted, names)
    else:
        _draw_outcomes(ax, truth == 1, predicted == 1, names)
    return ax
