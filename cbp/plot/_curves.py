"""Draws the losses of a training run."""

from typing import TYPE_CHECKING

import numpy as np

from cbp.model import Model
from cbp.plot._canvas import COLOURS, axes, matplotlib, require_model

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def history(model: Model, *, ax: "Axes | None" = None) -> "Axes":
    """The learning curve: the training loss of each epoch and, if there was validation, its loss and the best epoch.

    Args:
        model: A model that finished at least one epoch. Of an ensemble, the first network's run is drawn.
        ax: Where to draw; by default on a new figure.

    Returns:
        The Axes.

    Example:
        >>> import cbp
        >>> X, y, _ = cbp.datasets.midges()
        >>> model = cbp.train(X, y, hidden=3, optimizer="lbfgs")
        >>> ax = cbp.plot.history(model)
    """
    require_model(model, "history")
    run, members, first = model.history, len(model.networks), model._state.components[0]
    if not run.loss:
        raise ValueError("plot.history has no loss to draw, because this model finished no epoch")
    ax = axes(ax)
    curves = [(run.loss, "training", "-"), (run.validation_loss, "validation", "--")]
    for (losses, label, dashes), colour in zip(curves, COLOURS, strict=False):
        if losses:
            marker = "." if len(losses) <= 30 else ""
            ax.plot(np.arange(len(losses)) + 1, losses, linestyle=dashes, marker=marker, color=colour, label=label)
    if run.validation_loss and run.best_epoch is not None:
        best = run.best_epoch + 1
        ax.scatter(best, run.validation_loss[best - 1], 90, "none", edgecolors="black", label=f"best: epoch {best}")
    shown = [*run.loss, *run.validation_loss]
    if 0 < 20 * min(shown) < max(shown):
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(matplotlib("ticker").MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5]))
    ax.set(
        xlabel="epoch",
        ylabel=f"loss: {first.config.loss}{'' if first.log_gain is None else ' of log y'}".replace("_", " "),
        title="Loss" if members == 1 else f"Loss of the first of {members} networks",
    )
    ax.grid(alpha=0.3)
    ax.legend(loc="upper right")
    return ax
