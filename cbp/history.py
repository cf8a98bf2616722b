"""What a run reports."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

__all__ = ["Epoch", "History"]

StopReason = Literal["epochs", "goal", "patience", "max_time", "callback", "converged", "interrupted"]
STOP_REASONS = get_args(StopReason)


class Epoch(NamedTuple):
    """What the `callback` of `cbp.train` gets after each epoch.

    Attributes:
        index: The epoch's number, from 0.
        loss: Its training loss, as in `History`.
        validation_loss: The loss on the validation rows, or None if there are none.
        seconds: The time since the call began.

    Example:
        >>> import cbp
        >>> X, y, _ = cbp.datasets.midges()
        >>> model = cbp.train(X, y, hidden=3, optimizer=cbp.Adam(), callback=lambda epoch: epoch.index == 4)
        >>> len(model.history.loss), model.history.stop_reason
        (5, 'callback')
    """

    index: int  # type: ignore[assignment]
    loss: float
    validation_loss: float | None
    seconds: float


@dataclass(frozen=True)
class History:
    """The learning curve of a training run, as `model.history` gives it.

    Attributes:
        loss: The mean training loss of each epoch, in the scaled units that the network sees, without any penalty.
        validation_loss: The same on the validation rows; empty if there were none.
        best_epoch: The epoch, from 0, with the lowest validation loss, or else training loss; None if none finished.
        seconds: How long training took.
        stop_reason: "epochs" (all were run), "goal", "patience" (early stopping), "max_time", "callback",
            "converged" (a full-batch solver could lower the loss no more) or "interrupted" (Ctrl-C).

    Example:
        >>> import cbp
        >>> X, y, _ = cbp.datasets.midges()
        >>> history = cbp.train(X, y, hidden=3, optimizer=cbp.Adam(), epochs=20).history
        >>> len(history.loss), history.stop_reason
        (20, 'epochs')
    """

    loss: list[float] = field(repr=False)
    validation_loss: list[float] = field(repr=False)
    best_epoch: int | None
    seconds: float
    stop_reason: StopReason
