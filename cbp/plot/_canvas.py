"""Provides the axes, colours and legends that the plots share."""

from collections.abc import Iterable
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from cbp._data.matrix import Matrix, is_sparse
from cbp._data.row_error import RowError
from cbp._model.surprises import checked
from cbp._utils.checks import Array
from cbp._utils.extras import require
from cbp.export._names import shortened
from cbp.model import Model

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which colour-blind readers can tell apart. Shape or dashes repeat what colour says.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
MARKERS = "o^sDvP<X>*"
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}  # for any text that may hold the user's words
MOST_IN_LEGEND = 10
DASHES = ("-", "--", "-.", ":")
GUIDE: dict[str, Any] = {"color": "#555555", "linestyle": "--", "linewidth": 1}
DECADES = 2  # that values must span for a logarithmic axis


def matplotlib(module: str) -> ModuleType:
    return require(f"matplotlib.{module}", "plot", "plotting")


def axes(ax: "Axes | None") -> "Axes":
    return matplotlib("pyplot").subplots(layout="constrained")[1] if ax is None else ax


def require_model(model: object, plot: str) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"plot.{plot} needs a cbp.Model, as cbp.train returns, not a {type(model).__name__}")


def complete_rows(X: Matrix, plot: str) -> tuple[Array, Array]:
    """The rows that have no missing value, and which those are."""
    points = np.asarray(X.toarray() if is_sparse(X) else X, np.float64)
    whole: Any = ~np.isnan(points).any(axis=1)
    if not whole.any():
        raise ValueError(f"plot.{plot} has no point to draw, because every row has a missing value")
    return points[whole], whole


def sample(count: int, most: int) -> Array:
    """The numbers of all rows, or of a random `most` that are the same each time."""
    return np.arange(count) if count <= most else np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def sampled_rows(model: Model, X: Matrix, most: int) -> tuple[Matrix, Array]:
    """A sample of rows that the schema has read, ready for the model's predictor, and their numbers."""
    index = sample(X.shape[0], most)
    rows = checked(model._state, X[index])
    try:
        model._predictor.outputs(rows)
    except RowError as error:
        raise error.at(index[error.row]) from None
    return rows, index


def spans_decades(values: Array) -> bool:
    return bool(0 < values.min() <= values.max() / 10**DECADES)


def crowds_at_the_low_end(values: Array) -> bool:
    """Whether an input needs a logarithmic axis. Evenly spaced values may span decades too, and are better left so."""
    return spans_decades(values) and bool(np.median(values) < values.max() / 4)


def line(series: int) -> dict[str, Any]:
    return {"color": COLOURS[series % len(COLOURS)], "linestyle": DASHES[series % len(DASHES)]}


def grid(ax: "Axes") -> None:
    """Call it last. Numbers of five digits or more get fewer ticks, since matplotlib would let them overlap."""
    ax.grid(alpha=0.3)
    if ax.get_xscale() == "linear" and not ax.xaxis.have_units() and not 0.01 < max(map(abs, ax.get_xlim())) < 1e4:
        ax.locator_params("x", nbins=4)


def scatter(ax: "Axes", x: Array, y: Array, series: int, crowd: int) -> Any:
    """One series of points, which are smaller and fainter the larger the `crowd` in the whole picture."""
    return ax.scatter(
        x,
        y,
        s=min(45, max(5, 12_000 / crowd)),
        color=COLOURS[series % len(COLOURS)],
        marker=MARKERS[series % len(MARKERS)],
        alpha=min(1, max(0.25, 2000 / crowd)),
        edgecolors="white",
        linewidths=0.5 if crowd < 500 else 0,
        rasterized=crowd > 5000,
        zorder=3,
    )


def legend(ax: "Axes", entries: Iterable[tuple[str, Any]], loc: Any) -> None:
    """Of labels and artists. Matplotlib may drop a label that begins with an underscore, so the words go in later."""
    labels, handles = zip(*entries, strict=True)
    if loc == "best" and sum(np.size(dots.get_offsets()) for dots in ax.collections) > 100_000:
        loc = "upper right"  # the search would take seconds
    box: Any = ax.legend(handles, ["-"] * len(handles), loc=loc, fontsize="small")
    for handle, key, text, label in zip(handles, box.legend_handles, box.get_texts(), labels, strict=True):
        handle.set_label(label)
        text.set(text=shortened(label), **VERBATIM)
        if hasattr(key, "set_sizes"):
            key.set(sizes=[max(45, *key.get_sizes())], alpha=1)
