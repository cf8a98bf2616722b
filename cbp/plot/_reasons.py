"""Draws which columns a model relies on: over many rows, and for one."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cbp._data.matrix import dense
from cbp._model.shapley import shapley_values
from cbp._model.state import ModelState
from cbp._model.surprises import checked
from cbp._utils import checks
from cbp._utils.checks import Array
from cbp.export._names import as_text, column_names, output_names, shortened
from cbp.model import Model
from cbp.plot import _canvas as canvas
from cbp.plot._canvas import COLOURS, GUIDE, VERBATIM
from cbp.plot._outputs import chosen, quantity
from cbp.plot._times import written

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_BACKGROUND = 200
LOSSES: dict[Any, str] = {"squared_error": "mean squared error", "cross_entropy": "log loss"}


def _number(value: float, largest: float, sign: str = "") -> str:
    """To the third digit of the largest number in the picture."""
    if not 1e-4 < largest < 1e7:
        return f"{value:{sign}.3g}"
    return f"{value:{sign}z,.{max(0, 2 - int(np.floor(np.log10(largest))))}f}".replace("-", "−")


def _draw_bars(ax: "Axes", labels: list[str], lengths: Array, starts: Array, sign: str = "") -> None:
    """From the top down, with their lengths in the right margin."""
    places, largest = np.arange(len(labels)), abs(lengths).max()
    ax.use_sticky_edges = bool(not starts.any())
    ax.barh(places, lengths, 0.7, starts, color=np.where(lengths < 0, COLOURS[1], COLOURS[0]), zorder=2)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    right = ax.secondary_yaxis("right")
    for side, texts in ((ax, labels), (right, [_number(length, largest, sign) for length in lengths])):
        side.set_yticks(places, texts, size="small", **VERBATIM)
        side.tick_params("y", length=0)
    canvas.grid(ax)
    ax.yaxis.grid(False)


def importance(model: Model, X: Any, y: Any, *, top: int = 15, ax: "Axes | None" = None) -> "Axes":
    """Permutation feature importance, as `model.importance` gives it: the rise in loss when each column is shuffled.

    Args:
        model: Any model.
        X: Rows that training has not seen.
        y: Their true values.
        top: The most columns to draw.
        ax: Where to draw; by default on a new figure.

    Returns:
        The Axes.

    Example:
        >>> import cbp
        >>> X, y, _ = cbp.datasets.midges()
        >>> model = cbp.train(X, y, hidden=3, optimizer="lbfgs")
        >>> ax = cbp.plot.importance(model, X, y)
    """
    canvas.require_model(model, "importance")
    top, state = checks.whole("top", top, 1), model._state
    names, rises = zip(*list(model.importance(X, y).items())[:top], strict=True)
    labels = [shortened(as_text(name)) if state.schema.names else f"column {name}" for name in names]
    ax, loss = canvas.axes(ax), state.components[0].config.loss
    _draw_bars(ax, labels, np.array(rises), np.zeros(len(rises)))
    unit = ", standardised" if model.task == "regression" and state.outputs > 1 else ""
    ax.set_xlabel(f"rise in {LOSSES.get(loss, 'loss')}{unit}")
    tail = f"\nthe top {top} of {state.schema.columns:,} columns" if top < state.schema.columns else ""
    ax.set_title(f"Permutation importance{tail}")
    return ax


def _cells(state: ModelState, row: Any, values: Array, columns: Array) -> list[str]:
    """The name and value of these columns of a row. A category is given as written, even if it is rare or new."""
    names, categories, cells = column_names(state), state.schema.count_categories(row).value_counts, []
    for at in columns:
        if np.isnan(values[at]):
            text = "is missing"
        elif at in categories:
            text = f"= {shortened(as_text(next(iter(categories[at].counts))), 18)}"
        elif kind := state.schema.times.get(at):
            text = f"= {written(kind, float(values[at]))}"
        else:
            text = f"= {values[at]:.0f}" if 1e4 < abs(values[at]) < 1e12 else f"= {values[at]:.5g}"
        cells.append(f"{shortened(names[at], 22)} {text}")
    return cells


def explanation(
    model: Model, row: Any, background: Any, *, output: Any = None, top: int = 10, ax: "Axes | None" = None
) -> "Axes":
    """Why one row got its prediction: a waterfall of Shapley (SHAP) values, as `model.explain` gives them.

    Args:
        model: Any model.
        row: One row, in any form that `predict` takes, such as `X.iloc[0]`, `X[:1]` or a dict.
        background: Rows to compare it with, such as training's. Up to 200 are used.
        output: A class; for multilabel or regression, the name or number of a column of y. By default the second of
            two classes, and otherwise the likeliest class or label. A regression of several outputs needs it.
        top: The most columns to draw; the others share a bar.
        ax: Where to draw; by default on a new figure.

    Returns:
        The Axes.

    Example:
        >>> import cbp
        >>> X, y, unknown = cbp.datasets.midges()
        >>> model = cbp.train(X, y, hidden=3, optimizer="lbfgs")
        >>> ax = cbp.plot.explanation(model, unknown[0], X)
    """
    canvas.require_model(model, "explanation")
    top, state = checks.whole("top", top, 1), model._state
    outputs, matrix = chosen(state, output, output_names(state)), state.schema.read(row, "row")
    if matrix.shape[0] != 1:
        raise ValueError(f"plot.explanation draws one row, not {matrix.shape[0]}; pass one, such as X[:1]")
    if model.task == "regression" and len(outputs) > 1:
        raise ValueError(
            f"plot.explanation draws one output, and this model has {len(outputs)}; choose one with output="
        )
    others, _ = canvas.sampled_rows(model, state.schema.read(background, "background"), MOST_BACKGROUND)
    whole = checked(state, matrix)
    predicted = model._predictor.outputs(whole)[0]
    k = max(outputs, key=predicted.__getitem__)
    values = shapley_values(model._predictor, whole, others)[0, k]
    order = np.argsort(-abs(values), kind="stable")
    shown, rest = np.split(order, [top if len(order) > top + 1 else len(order)])
    labels, lengths = _cells(state, row, dense(matrix)[0], shown), values[shown]
    if len(rest):
        labels, lengths = [*labels, f"{len(rest):,} other columns"], np.r_[lengths, values[rest].sum()]

    ax, mean = canvas.axes(ax), predicted[k] - values.sum()
    _draw_bars(ax, labels, lengths, mean + lengths.cumsum() - lengths, "+")
    ax.axvline(mean, **GUIDE, zorder=1)
    ax.axvline(predicted[k], color="black", linewidth=1, zorder=1)
    ax.set_xlabel(quantity(state, [k]), **VERBATIM)
    start, end = (_number(value, abs(lengths).max()) for value in (mean, predicted[k]))
    ax.set_title(f"This row {end}; the mean {start}")
    return ax
