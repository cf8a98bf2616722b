"""What a run reports."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Epoch(NamedTuple):
    """What a callback gets. `seconds` counts from the start of the call."""

    index: int  # type: ignore[assignment]
    loss: float
    validation_loss: float | None
    seconds: float


@dataclass(frozen=True)
class History:
    """The losses of each epoch, in the units that the network sees."""

    loss: list[float] = field(repr=False)
    validation_loss: list[float] = field(repr=False)  # empty without validation
    best_epoch: int | None  # None if no epoch was finished
    seconds: float
    stop_reason: str
