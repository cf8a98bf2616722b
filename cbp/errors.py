"""The exceptions and warnings that are cbp's own."""

from typing import Any


class DataWarning(UserWarning):
    """Some rows are unlike those of training. It names the column and a count of rows."""


class DivergedError(ArithmeticError):
    """The loss or a weight stopped being finite."""


class TooLargeError(ValueError, MemoryError):
    """The request cannot fit in this machine's memory. Raised before any work."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during training. `model` is the model so far."""

    def __init__(self, model: Any) -> None:
        super().__init__("training was interrupted; this exception's .model is the model so far")
        self.model = model

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model,)
