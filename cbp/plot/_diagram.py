"""Draws a network's units and weights."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from cbp._data.encoding import Encoding, Shape
from cbp._model.component import Component
from cbp._model.state import ModelState
from cbp._utils import checks
from cbp._utils.checks import Array
from cbp.export._names import as_text, output_names, shortened, table_names, wide_names
from cbp.model import Model
from cbp.network import Network
from cbp.plot import _canvas as canvas
from cbp.plot._canvas import VERBATIM

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_UNITS = 12  # drawn of each layer


def _added_columns(state: ModelState) -> list[str]:
    """Each table adds one or more means of the target, and then a count of rows."""
    means = state.tables.values.shape[1] - 1 if state.tables else 0
    parts = [*(f"mean {k + 1}" if means > 1 else "mean" for k in range(means)), "count"]
    return [f"{name}: {part}" for name in table_names(state) for part in parts]


def _input_names(state: ModelState, encoding: Encoding) -> list[str]:
    columns, names = [shortened(name, 20) for name in wide_names(state)] + _added_columns(state), []
    seen: Counter[tuple[Shape, int]] = Counter()
    values: dict[tuple[int, float], list[str]] = {}
    for column, codes in state.schema.wide.categories.items():
        for value, code in codes.items():
            values.setdefault((column, code), []).append(shortened(as_text(value), 14))
    for feature in encoding.features:
        shape, column, _, offset, _ = feature
        earlier = seen[shape, column]
        seen[shape, column] += 1
        if shape == Shape.ONE_HOT:
            own = values[column, -offset]
            detail = f" = {own[0]}" if len(own) == 1 else " is rare"
        elif shape == Shape.MISSING:
            detail = " is missing"
        elif shape == Shape.LOG:
            detail = ", logarithm"
        elif shape == Shape.RAMP and not feature.is_held_date:
            detail = f", bin {earlier + 1}"
        else:
            detail = f", step {earlier}" if earlier else ""
        names.append(columns[column] + detail)
    return names or columns


def _output_names(state: ModelState, component: Component) -> list[str]:
    names, prefix = output_names(state), "" if component.log_gain is None else "log "
    return [prefix + shortened(names[k], 20) for k in component.outputs]


def _strongest_units(net: Network) -> list[Array]:
    """For each layer, in their own order, the units with the largest sums of squared weights in and out."""
    strengths = [np.zeros(size) for size in net.sizes]
    for h, weights in enumerate(net.weights):
        squares = np.square(weights, dtype=np.float64)
        strengths[h] += squares.sum(axis=1)
        strengths[h + 1] += squares.sum(axis=0)
    return [np.sort(np.argsort(-strength, kind="stable")[:MOST_UNITS]) for strength in strengths]


def _draw(ax: "Axes", net: Network, input_names: list[str], output_names: list[str]) -> None:
    units = _strongest_units(net)
    places = [np.column_stack([np.full(len(u), h), (len(u) - 1) / 2 - np.arange(len(u))]) for h, u in enumerate(units)]
    weights = np.concatenate([w[np.ix_(units[h], units[h + 1])].ravel() for h, w in enumerate(net.weights)])
    links = np.array([(start, end) for h in range(len(units) - 1) for start in places[h] for end in places[h + 1]])
    biases = np.concatenate([b[units[h + 1]] for h, b in enumerate(net.biases)])
    largest, order = float(np.abs(weights).max()) or 1, np.argsort(np.abs(weights))
    colors = canvas.matplotlib("colors")
    scale = colors.LinearSegmentedColormap.from_list("weight", [canvas.COLOURS[1], "#DDDDDD", canvas.COLOURS[0]])
    colours: dict[str, Any] = {"cmap": scale, "norm": colors.Normalize(-largest, largest)}
    widths = 0.6 + 2.4 * np.abs(weights[order]) / largest
    lines = canvas.matplotlib("collections").LineCollection(links[order], array=weights[order], lw=widths, **colours)
    ax.add_collection(lines)
    circles: dict[str, Any] = {"s": 170, "edgecolors": "#333333", "zorder": 3}
    ax.scatter(places[0][:, 0], places[0][:, 1], color="white", marker="s", **circles)
    others = np.vstack(places[1:])
    ax.scatter(others[:, 0], others[:, 1], c=biases, **colours, **circles)
    extend = "both" if np.abs(biases).max() > largest else "neither"
    label = "weight (lines), bias (circles)" if net.bias else "weight"
    ax.figure.colorbar(lines, ax=ax, extend=extend, label=label, location="bottom", shrink=0.6, aspect=30)

    # As tick labels, the names are given room by the figure's layout.
    right = ax.secondary_yaxis("right")
    for side, names, h in ((ax, input_names, 0), (right, output_names, -1)):
        side.set_yticks(places[h][:, 1], [names[unit] for unit in units[h]], size="small", **VERBATIM)
    titles = [
        f"{name}\n{size}" if size <= MOST_UNITS else f"{name}\n{MOST_UNITS} of {size}"
        for name, size in zip(("inputs", *net.activation, net.output_activation), net.sizes, strict=True)
    ]
    ax.set_xticks(range(len(units)), titles, size="small", rotation=90 if len(units) > 5 else 0)
    height, room = max(map(len, units)) / 2, 0.05 * (len(units) - 1)
    ax.set(xlim=(-room, len(units) - 1 + room), ylim=(-height, height))
    for side in (ax, right):
        side.tick_params(length=0)
        side.spines[:].set_visible(False)
    ax.grid(False)


def network(model: Model | Network, *, member: int = 0, ax: "Axes | None" = None) -> "Axes":
    """A diagram of the weights (lines) and biases (circles). A wide layer shows only its 12 strongest units.

    Args:
        model: A Model, whose weights act on scaled data, or a Network.
        member: Which of `model.networks` to draw.
        ax: Where to draw; by default on a new figure.

    Returns:
        The Axes.

    Example:
        >>> import cbp
        >>> ax = cbp.plot.network(cbp.Network([2, 3, 2]))
    """
    if not isinstance(model, Network):
        canvas.require_model(model, "network")
    networks = (model,) if isinstance(model, Network) else model.networks
    if checks.whole("member", member, 0) >= len(networks):
        raise ValueError(f"member must be below {len(networks)}, the number of networks, not {member}")
    if isinstance(model, Network):
        inputs, outputs = ([str(unit) for unit in range(model.sizes[h])] for h in (0, -1))
    else:
        owner = [component for component in model._state.components for _ in component.networks][member]
        inputs, outputs = _input_names(model._state, owner.spec.inputs), _output_names(model._state, owner)
    ax = canvas.axes(ax)
    _draw(ax, networks[member], inputs, outputs)
    which = f", member {member} of {len(networks)}" if len(networks) > 1 else ""
    ax.set_title(f"Network {networks[member].architecture}{which}")
    return ax
