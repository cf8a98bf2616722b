"""Draws the region of each class, for a classifier of two columns."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cbp._data.matrix import Matrix
from cbp._nn.dataset import read_rows
from cbp._training.api import train
from cbp._utils.checks import Array
from cbp.export._names import class_names, column_names, shortened
from cbp.model import Model
from cbp.network import Network
from cbp.plot import _canvas as canvas
from cbp.plot._canvas import COLOURS, VERBATIM

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GRID = 400  # points along each side
BAND_FILL, BAND_LINES, BAND_HATCH = "#E4E4E4", "#999999", "\\" * 4


def _span(values: Array) -> Array:
    low, high = float(values.min()), float(values.max())
    room = 0.1 * (high - low or abs(high) or 1)
    return np.linspace(low - room, high + room, GRID)


def _draw_regions(ax: "Axes", across: Array, up: Array, scores: Array) -> None:
    """A class's region is where it leads the best of the others."""
    second, first = np.sort(scores, axis=1)[:, -2:].T
    for k in np.unique(scores.argmax(axis=1)):
        lead = (scores[:, k] - np.where(scores[:, k] == first, second, first)).reshape(GRID, GRID)
        ax.contourf(across, up, lead, [0, lead.max() + 1], colors=[COLOURS[k % len(COLOURS)]], alpha=0.18)
        if lead.min() < 0 < lead.max():
            ax.contour(across, up, lead, [0], colors="#333333", linewidths=1)


def _points(model: Model, X: Matrix) -> tuple[Array, Array]:
    model.outputs(X)  # raises for a value that the model cannot take
    return canvas.complete_rows(X, "boundary")


def boundary(
    model: Model | Network, X: Any, y: Any, *, mark: Any = None, margin: float = 0.5, ax: "Axes | None" = None
) -> "Axes":
    """The decision boundary: each class's region, a hatched band where the model is undecided, and the rows.

    Args:
        model: A classifier of two numeric columns, or a bare Network, whose outputs stand for the sorted classes of y.
        X: The rows to draw.
        y: Their true classes.
        mark: Further rows, of unknown class, to draw as stars.
        margin: The band is where `model.undecided(..., margin)` holds.
        ax: Where to draw; by default on a new figure.

    Returns:
        The Axes.

    Example:
        >>> import cbp
        >>> X, y, unknown = cbp.datasets.midges()
        >>> model = cbp.train(X, y, hidden=3, optimizer="lbfgs")
        >>> ax = cbp.plot.boundary(model, X, y, mark=unknown)
    """
    if isinstance(model, Network):
        model = train(X, y, task="classification", init=model, epochs=0, progress=False)
    canvas.require_model(model, "boundary")
    schema = model._state.schema
    if model.task != "classification" or schema.columns != 2:
        raise ValueError(
            f"plot.boundary needs a classification model of 2 columns, and this is a {model.task} model of "
            f"{schema.columns}; plot.fit works for any model"
        )
    schema.require_numeric("plot.boundary")
    if schema.times:
        raise ValueError("plot.boundary needs two columns of numbers, not of dates or times; plot.effect takes those")
    rows = read_rows(schema, model._state.target, X, y)
    points, whole = _points(model, rows.X)
    stars = points[:0] if mark is None else _points(model, schema.read(mark, "mark"))[0]
    numbers, (across, up) = rows.targets[whole], map(_span, np.vstack([points, stars]).T)
    grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    scores = model.outputs(grid) if model._state.outputs > 1 else model.predict_proba(grid)
    undecided = model.undecided(grid, margin).reshape(GRID, GRID)

    ax, names = canvas.axes(ax), class_names(model._state)
    _draw_regions(ax, across, up, scores)
    band = ax.contourf(across, up, undecided.astype(float), [0.5, 2], colors=[BAND_FILL], hatches=[BAND_HATCH])
    band.set(edgecolor=BAND_LINES, linewidth=0, label="undecided")
    handles = []
    for k, name in enumerate(names):
        own = points[numbers == k]
        dots = canvas.scatter(ax, own[:, 0], own[:, 1], k, len(points))
        if len(names) <= canvas.MOST_IN_LEGEND:
            handles.append(dots)
        elif len(own):
            x, height = np.median(own, axis=0)
            box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
            ax.text(x, height, shortened(name, 14), size="x-small", ha="center", bbox=box, zorder=4, **VERBATIM)
    key = canvas.matplotlib("patches").Patch(fc=BAND_FILL, ec=BAND_LINES, hatch=BAND_HATCH, linewidth=0)
    handles, labels = [*handles, key], [*names[: len(handles)], "undecided"]
    if len(stars):
        handles.append(ax.scatter(stars[:, 0], stars[:, 1], 150, "black", marker="*", linewidths=0, zorder=4))
        labels.append("unknown")
    canvas.legend(ax, zip(labels, handles, strict=True), loc="best")
    for axis, name in zip((ax.xaxis, ax.yaxis), column_names(model._state), strict=True):
        axis.set_label_text(shortened(name, 60), **VERBATIM)
    ax.set_title("Decision boundary")
    return ax
