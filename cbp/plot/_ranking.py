"""Draws how well probabilities rank the rows: ROC and precision–recall curves."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cbp._utils.checks import Array
from cbp.export._names import shortened
from cbp.model import Model
from cbp.plot import _canvas as canvas
from cbp.plot._canvas import GUIDE, VERBATIM
from cbp.plot._outputs import read_chances

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Curve = tuple[Array, Array, float]  # across, up, and the area under it
STEPS = 2000  # along each axis; finer ones would not show


def _counts(predicted: Array, truth: Array) -> tuple[Array, Array]:
    """True and false positives at each threshold, from the highest down. Tied rows pass it together."""
    order = np.argsort(-predicted)
    last = np.flatnonzero(np.diff(predicted[order], append=-1))
    hits = truth[order].cumsum()[last]
    return hits, last + 1 - hits


def _read(model: Model, X: Any, y: Any, output: Any, plot: str) -> list[tuple[str, Array, Array]]:
    """The name and counts of each class or label that has both positive and negative rows."""
    canvas.require_model(model, plot)
    model._require_task(f"plot.{plot}", "classification", "multilabel")
    names, predicted, truth = read_chances(model, X, y, output)
    is_ours_to_choose = plot == "precision_recall" and output is None and model.task == "classification"
    if is_ours_to_choose and len(names) == 1 and 0.5 < truth.mean() < 1:  # any model looks good on the common class
        names, predicted, truth = read_chances(model, X, y, np.asarray(model.classes).tolist()[0])
    mixed = np.flatnonzero(truth.any(axis=0) & ~truth.all(axis=0))
    if not len(mixed):
        raise ValueError(f"plot.{plot} needs both positive and negative rows, and y lacks one kind for {names[:20]}")
    return [(names[k], *_counts(predicted[:, k], truth[:, k])) for k in mixed]


def _visible(across: Array, up: Array) -> tuple[Array, Array]:
    """Without the points between two others that lie in the same tiny square."""
    moves = np.diff(np.floor(np.array([across, up]) * STEPS)).any(axis=0)
    kept = np.r_[True, moves] | np.r_[moves, True]
    return across[kept], up[kept]


def _draw(ax: "Axes", names: list[str], curves: list[Curve], score: str, drawstyle: str) -> list[tuple[str, Any]]:
    """Sets the title too, and returns the lines for the legend."""
    is_crowd, keys = len(names) > canvas.MOST_IN_LEGEND, []
    areas = [area for _, _, area in curves]
    named = np.argsort(areas)[:3].tolist() if is_crowd else list(range(len(names)))
    for k, (across, up, area) in enumerate(curves):
        style = canvas.line(named.index(k)) if k in named else {"color": "#BBBBBB", "linewidth": 0.7, "zorder": 1}
        (line,) = ax.plot(*_visible(across, up), drawstyle=drawstyle, **style)
        if k in named and len(names) > 1:
            keys.append((f"{shortened(names[k], 24)}: {area:.3f}", line))
    subject = f"“{shortened(names[0], 24)}”: " if len(names) == 1 else "Mean "
    tail = f"\nthe worst 3 of {len(names)} are named" if is_crowd else ""
    ax.set_title(f"{subject}{score} {np.mean(areas):.3f}{tail}", **VERBATIM)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), box_aspect=1)
    ax.grid(alpha=0.3)
    return keys


def roc(model: Model, X: Any, y: Any, *, output: Any = None, ax: "Axes | None" = None) -> "Axes":
    """ROC curves: the true against the false positive rate at every threshold, with the area under each (AUC).

    Args:
        model: A classification or multilabel model.
        X: Rows that training has not seen.
        y: Their true classes or labels.
        output: The positive class; for multilabel, a label's name or number. By default the second of two classes,
            and otherwise each one against the rest.
        ax: Where to draw; by default on a new figure.

    Returns:
        The Axes.

    Example:
        >>> import cbp
        >>> X, y, _ = cbp.datasets.midges()
        >>> model = cbp.train(X, y, hidden=3, optimizer="lbfgs")
        >>> cbp.plot.roc(model, X, y).get_title()
        '“Apf”: ROC AUC 1.000'
    """
    names, curves = [], []
    for name, hits, alarms in _read(model, X, y, output, "roc"):
        across, up = np.r_[0, alarms / alarms[-1]], np.r_[0, hits / hits[-1]]
        names.append(name)
        curves.append((across, up, float(np.trapezoid(up, across))))
    ax = canvas.axes(ax)
    keys = _draw(ax, names, curves, "ROC AUC", "default")
    canvas.legend(ax, [*keys, ("chance: 0.5", ax.plot([0, 1], [0, 1], **GUIDE)[0])], loc="lower right")
    ax.set(xlabel="false positive rate (1 − specificity)", ylabel="true positive rate (recall)")
    return ax


def precision_recall(model: Model, X: Any, y: Any, *, output: Any = None, ax: "Axes | None" = None) -> "Axes":
    """Precision against recall at every threshold, with average precision. For a rare class it says more than `roc`.

    Args:
        model: A classification or multilabel model.
        X: Rows that training has not seen.
        y: Their true classes or labels.
        output: The positive class; for multilabel, a label's name or number. By default the rarer of two classes,
            and otherwise each one against the rest.
        ax: Where to draw; by default on a new figure.

    Returns:
        The Axes.

    Example:
        >>> import cbp
        >>> X, y, _ = cbp.datasets.midges()
        >>> model = cbp.train(X, y, hidden=3, optimizer="lbfgs")
        >>> cbp.plot.precision_recall(model, X, y, output="Af").get_title()
        '“Af”: average precision 1.000'
    """
    names, curves = [], []
    for name, hits, alarms in _read(model, X, y, output, "precision_recall"):
        recall, precision = np.r_[0, hits / hits[-1]], hits / (hits + alarms)
        names.append(name)
        curves.append((recall, np.r_[precision[0], precision], float(np.diff(recall) @ precision)))
    ax = canvas.axes(ax)
    keys = _draw(ax, names, curves, "average precision", "steps-pre")
    chances = [precision[-1] for _, precision, _ in curves]  # the shares of positive rows
    if len(chances) == 1:
        keys.append((f"chance: {chances[0]:.3f}", ax.axhline(chances[0], **GUIDE)))
    else:
        keys.append(("chance, for each", ax.plot(np.ones(len(chances)), chances, "k<", markersize=4)[0]))
    canvas.legend(ax, keys, loc="best")
    ax.set(xlabel="recall", ylabel="precision")
    return ax
