"""Draws a regression's predictions beside the true values: against each other, as residuals, and as a curve."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cbp._nn.dataset import read_rows
from cbp._utils import checks
from cbp._utils.checks import Array
from cbp._utils.metrics import r2
from cbp.export._names import output_names, shortened
from cbp.model import Model
from cbp.plot import _canvas as canvas
from cbp.plot._canvas import COLOURS, GUIDE, VERBATIM
from cbp.plot._outputs import chosen
from cbp.plot._times import column_across

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CURVE_POINTS, MOST_DATES = 400, 20_000


class Amounts(NamedTuple):
    """Some rows, with the true and predicted values of the outputs that are to be drawn."""

    X: Any
    truth: Array
    predicted: Array
    outputs: list[int]
    names: list[str]  # of those outputs
    subject: str  # the name of an output that was chosen

    @property
    def spans_decades(self) -> bool:
        return len(self.outputs) == 1 and canvas.spans_decades(self.truth)

    @property
    def spread(self) -> Array:
        return np.where(np.ptp(self.truth, axis=0) > 0, self.truth.std(axis=0), 1)


def _read(model: Model, X: Any, y: Any, output: int | str | None, plot: str) -> Amounts:
    canvas.require_model(model, plot)
    model._require_task(f"plot.{plot}", "regression")
    names = output_names(model._state)
    outputs = chosen(model._state, output, names)
    rows, names = read_rows(model._state.schema, model._state.target, X, y), [names[k] for k in outputs]
    subject = "" if output is None else shortened(names[0])
    truth = rows.targets[:, outputs].astype(np.float64)
    return Amounts(rows.X, truth, model.outputs(X)[:, outputs], outputs, names, subject)


def _scatter(ax: "Axes", across: Array, up: Array, names: list[str]) -> None:
    if 1 < len(names) <= canvas.MOST_IN_LEGEND:
        dots = [canvas.scatter(ax, across[:, k], up[:, k], k, up.size) for k in range(len(names))]
        canvas.legend(ax, zip(names, dots, strict=True), loc="upper left")
    else:
        canvas.scatter(ax, across.ravel(), up.ravel(), 0, up.size)
    canvas.grid(ax)


def _title(ax: "Axes", amounts: Amounts, text: str) -> None:
    ax.set_title(f"{amounts.subject}: {text}" if amounts.subject else text[0].upper() + text[1:], **VERBATIM)


def predicted_against_true(model: Model, X: Any, y: Any, output: int | str | None, ax: "Axes | None") -> "Axes":
    amounts, ax, unit = _read(model, X, y, output, "fit"), canvas.axes(ax), ""
    truth, predicted = amounts.truth, amounts.predicted
    _title(ax, amounts, f"predicted against true, R² = {r2(truth, predicted):.3f}")
    if len(amounts.outputs) > 1:  # they may have different units
        truth, predicted = ((values - truth.mean(axis=0)) / amounts.spread for values in (truth, predicted))
        unit = ", in standard deviations"
    elif amounts.spans_decades and predicted.min() > 0:
        ax.set(xscale="log", yscale="log")
    _scatter(ax, truth, predicted, amounts.names)
    ends = min(truth.min(), predicted.min()), max(truth.max(), predicted.max())
    ax.plot(ends, ends, **GUIDE)
    ax.set(xlabel=f"true{unit}", ylabel=f"predicted{unit}", box_aspect=1)
    return ax


def residuals(model: Model, X: Any, y: Any, *, output: int | str | None = None, ax: "Axes | None" = None) -> "Axes":
    """True less predicted values, against the predictions; in percent, and against y, if y spans decades.

    Args:
        model: A regression model.
        X: Rows, best those that training has not seen.
        y: Their true values, with all its columns.
        output: The name or number of one column of y. By default all are drawn, in their standard deviations.
        ax: Where to draw; by default on a new figure.

    Returns:
        The Axes.

    Example:
        >>> import cbp, numpy as np
        >>> x = np.linspace(0, 6, 40)
        >>> model = cbp.train(x, np.sin(x), hidden=4, optimizer="lm", epochs=20)
        >>> ax = cbp.plot.residuals(model, x, np.sin(x))
    """
    amounts, ax = _read(model, X, y, output, "residuals"), canvas.axes(ax)
    across, errors, name, unit, tail = amounts.predicted, amounts.truth - amounts.predicted, "predicted", "", ""
    if len(amounts.outputs) > 1:
        across, errors = (across - amounts.truth.mean(axis=0)) / amounts.spread, errors / amounts.spread
        unit, tail = ", in standard deviations", " standard deviations"
        name += unit
    elif amounts.spans_decades:  # a prediction may be negative, which a logarithmic axis would hide
        across, errors, name, unit, tail = amounts.truth, 100 * errors / amounts.truth, "true", ", in % of true", "%"
        ax.set_xscale("log")
    _scatter(ax, across, errors, amounts.names)
    ax.axhline(0, **GUIDE)
    ax.set(xlabel=name, ylabel=f"true − predicted{unit}")
    _title(ax, amounts, f"residuals, RMS {np.sqrt(np.mean(errors**2)):.3g}{tail}")
    return ax


def curve(
    model: Model, X: Any, y: Any, *, output: int | str | None = None, level: float = 0.9, ax: "Axes | None" = None
) -> "Axes":
    """For a regression on one column: the rows, the model's curve through them, and its interval if it has one.

    Args:
        model: A regression on one column of numbers or times. For more columns, see `effect`.
        X: The rows to draw.
        y: Their true values, with all its columns.
        output: The name or number of one column of y, if it has several.
        level: The chance that the prediction interval holds a new value.
        ax: Where to draw; by default on a new figure.

    Returns:
        The Axes.

    Example:
        >>> import cbp, numpy as np
        >>> x = np.linspace(0, 6, 40)
        >>> model = cbp.train(x, np.sin(x), hidden=4, optimizer="lm", epochs=20)
        >>> ax = cbp.plot.curve(model, x, np.sin(x))
    """
    amounts, level = _read(model, X, y, output, "curve"), checks.number("level", level, positive=True, below=1)
    state, (k, *others) = model._state, amounts.outputs
    if state.schema.columns != 1:
        raise ValueError(f"plot.curve needs a model of 1 column, not {state.schema.columns}; plot.fit takes any")
    if others:
        raise ValueError(f"plot.curve draws one output, and this model has {state.outputs}; choose one with output=")
    state.schema.require_numeric("plot.curve")
    points, whole = canvas.complete_rows(amounts.X, "curve")
    x, truth = points[:, 0], amounts.truth[whole, 0]

    ax = canvas.axes(ax)
    place = column_across(ax, state, 0, x)
    grid = (np.geomspace if ax.get_xscale() == "log" else np.linspace)(x.min(), x.max(), CURVE_POINTS)
    if state.schema.times.get(0) == "date":  # a model of whole days knows nothing of the hours between them
        grid = np.unique(x[canvas.sample(len(x), MOST_DATES)])
    predicted = model._predictor.outputs(grid[:, None])[:, k]
    if amounts.spans_decades and predicted.min() > 0:
        ax.set_yscale("log")
    drawn = {
        "rows": canvas.scatter(ax, place(x), truth, 0, max(len(x), 700)),  # small, so that a narrow band shows
        "model": ax.plot(place(grid), predicted, color=COLOURS[1], linewidth=1.2, zorder=4)[0],
    }
    if state.intervals:
        low, high = (bound[:, k] for bound in model._predictor.interval(grid[:, None], level))
        drawn[f"{100 * level:g}% interval"] = ax.fill_between(
            place(grid), low, high, color=COLOURS[1], alpha=0.2, linewidth=0
        )
    canvas.legend(ax, drawn.items(), loc="best")
    ax.set_ylabel(amounts.subject or "y", **VERBATIM)
    ax.set_title("Fitted curve")
    canvas.grid(ax)
    return ax
