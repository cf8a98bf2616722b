"""Draws the partial dependence of a model's outputs on one column."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from cbp._data.categories import UNSEEN
from cbp._data.matrix import Matrix, dense, is_sparse
from cbp._model.state import ModelState
from cbp._utils.checks import Array
from cbp.export._names import as_text, column_names, output_names, shortened
from cbp.model import Model
from cbp.plot import _canvas as canvas
from cbp.plot._canvas import MARKERS, VERBATIM
from cbp.plot._outputs import chosen, number_of, quantity
from cbp.plot._times import SECONDS, column_across

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 500  # that are averaged
POINTS, MOST_CATEGORIES, MOST_DATES = 60, 20, 200
PERIODS = SECONDS | {f"{weeks} weeks": weeks * SECONDS["week"] for weeks in (4, 52, 5200)}


def _with_column(X: Matrix, column: int, values: Any) -> Matrix:
    values = np.broadcast_to(values, X.shape[0])[:, None]
    if not is_sparse(X):
        return np.hstack([X[:, :column], values, X[:, column + 1 :]], dtype=np.float64)
    from scipy.sparse import csr_array, hstack

    return hstack([X[:, :column], csr_array(values), X[:, column + 1 :]], format="csr", dtype=np.float64)


def _categories(state: ModelState, column: int, values: Array) -> tuple[Array, list[str]]:
    """The commonest codes, and a label for each."""
    known = state.schema.categories[column]
    names = {code: shortened(as_text(value), 28) for value, code in known.items()}
    names |= {code: f"{count:,} rare values" for code, count in Counter(known.values()).items() if count > 1}
    names[UNSEEN] = "new values"
    codes, counts = np.unique(values, return_counts=True)
    kept = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
    return codes[kept], [f"{names.get(codes[k], 'missing')} ({counts[k]:,})" for k in kept]


def _numbers(values: Array) -> Array:
    """Every value, if they are few. Otherwise the grid is fine where rows are many, and leaves out the far tails."""
    if len(distinct := np.unique(values)) <= POINTS:
        return distinct
    quantiles = np.unique(np.quantile(values, np.linspace(0.01, 0.99, POINTS // 2), method="nearest"))
    ends = quantiles if len(quantiles) > 1 else distinct
    even = np.linspace(ends[0], ends[-1], POINTS // 2)
    return np.union1d(quantiles, even if (distinct % 1).any() else even.round())


def _dates(values: Array, rows: int) -> tuple[Array, str]:
    """Every date, if they are few. A grid would beat with the cycles, so otherwise the rows share a period's dates."""
    if len(dates := np.unique(values)) <= MOST_DATES:
        return dates[:, None], ""
    name, length = next((name, size) for name, size in PERIODS.items() if np.ptp(dates) <= MOST_DATES * size)
    *whole, last = np.split(dates, np.flatnonzero(np.diff((dates - dates[0]) // length)) + 1)
    places = np.random.default_rng(0).permutation(rows) + 0.5  # shuffled, since X may be in order of time
    return np.array(
        [own[(places * len(own) / rows).astype(int)] for own in whole or [last]]
    ), f"the mean of each {name}"


def _draw_categories(ax: "Axes", labels: list[str], means: Array) -> list[Any]:
    order = np.argsort(means[:, 0], kind="stable")
    ax.set_yticks(range(len(order)), [labels[k] for k in order], size="small", **VERBATIM)
    ax.set_ylim(-0.6, len(order) - 0.4)
    return [canvas.scatter(ax, own[order], np.arange(len(order)), k, 1) for k, own in enumerate(means.T)]


def _draw_lines(ax: "Axes", grid: Array, means: Array, deciles: Array) -> list[Any]:
    ax.plot(deciles, np.zeros(len(deciles)), "k|", markersize=14, transform=ax.get_xaxis_transform())
    markers = MARKERS if len(grid) <= 25 else [""] * len(MARKERS)
    return [ax.plot(grid, own, marker=markers[k], markersize=4, **canvas.line(k))[0] for k, own in enumerate(means.T)]


def effect(model: Model, X: Any, column: int | str, *, output: Any = None, ax: "Axes | None" = None) -> "Axes":
    """Partial dependence: the mean prediction for the rows of X, as one column is set to each of its values in turn.

    It shows what the model does, which need not be cause and effect.

    Args:
        model: Any model.
        X: Typical rows, such as training's. Up to 500 are averaged, and the column's values come from them all.
        column: The name, or the number from 0, of a column of numbers, categories or dates.
        output: A class; for multilabel or regression, the name or number of a column of y. By default the second of
            two classes, and otherwise all.
        ax: Where to draw; by default on a new figure.

    Returns:
        The Axes.

    Example:
        >>> import cbp
        >>> X, y, _ = cbp.datasets.midges()
        >>> model = cbp.train(X, y, hidden=3, optimizer="lbfgs")
        >>> cbp.plot.effect(model, X, 0).get_ylabel()
        'mean probability of “Apf”'
    """
    canvas.require_model(model, "effect")
    state, names, columns = model._state, output_names(model._state), column_names(model._state)
    known = state.schema.names or ()  # which may be numbers, and then come first
    at = known.index(column) if column in known else number_of("column", column, columns)
    outputs, matrix = chosen(state, output, names), state.schema.read(X)
    values = dense(matrix[:, [at]])[:, 0].astype(np.float64)
    if not len(present := values[np.isfinite(values)]):
        raise ValueError(f"plot.effect has nothing to draw, because X has no value in {columns[at]!r}")
    rows, _ = canvas.sampled_rows(model, matrix, MOST_ROWS)
    is_category, kind, note = at in state.schema.categories, state.schema.times.get(at), ""
    if is_category:
        grid, labels = _categories(state, at, values)
        if (count := len(np.unique(values))) > len(grid):
            note = f"the {len(grid)} commonest of {count:,} categories"
    elif kind == "date" or (kind == "duration" and at in dict(state.schema.cycles)):
        grid, note = _dates(present, rows.shape[0])
    else:
        grid = _numbers(present)
    settings = np.where(np.isnan(grid), state.stand_ins[at], grid)  # for a column that had no missing value in training
    means = np.array([model._predictor.outputs(_with_column(rows, at, one)).mean(axis=0) for one in settings])
    measure, notes = f"mean {quantity(state, outputs)}", [note] if note else []
    if model.task == "regression" and len(outputs) > 1:  # they may have different units
        own = model._predictor.outputs(rows)
        means = (means - own.mean(axis=0)) / np.where(np.ptp(own, axis=0) > 0, own.std(axis=0), 1)
        measure += ", in standard deviations"
    if len(outputs) > canvas.MOST_IN_LEGEND:
        notes.append(f"the {canvas.MOST_IN_LEGEND} of {len(outputs)} outputs that move most")
        outputs = sorted(np.argsort(-np.ptp(means, axis=0))[: canvas.MOST_IN_LEGEND])

    ax = canvas.axes(ax)
    if is_category:
        keys = _draw_categories(ax, labels, means[:, outputs])
        ax.set_xlabel(measure, **VERBATIM)
    else:
        place = column_across(ax, state, at, present.clip(grid.min(), grid.max()))
        points, deciles = grid.reshape(len(grid), -1).mean(axis=1), np.quantile(present, np.arange(1, 10) / 10)
        keys = _draw_lines(ax, place(points), means[:, outputs], place(deciles))
    if len(outputs) > 1:
        canvas.legend(ax, zip([names[k] for k in outputs], keys, strict=True), loc="best")
    ax.set_ylabel("category (rows)" if is_category else measure, **VERBATIM)
    ax.set_title("\n".join([f"Effect of {shortened(columns[at])}", *notes]), **VERBATIM)
    canvas.grid(ax)
    return ax
