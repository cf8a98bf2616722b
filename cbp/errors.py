"""The exceptions and warnings that are cbp's own."""

from typing import Any

__all__ = ["DataWarning", "DivergedError", "Interrupted", "TooLargeError"]


class DataWarning(UserWarning):
    """Some rows are unlike the training data. The message names the column and a count of rows.

    It reports a missing value that was imputed in a column that had none, a new category, or a number far beyond the
    training range. The rows are still predicted, unless `warnings.simplefilter("error", cbp.DataWarning)` is set.

    Example:
        >>> import warnings, cbp
        >>> X, y, _ = cbp.datasets.midges()
        >>> model = cbp.train(X, y, hidden=3, optimizer="lbfgs")
        >>> with warnings.catch_warnings(action="ignore", category=cbp.DataWarning):
        ...     labels = model.predict([[1.3, float("nan")]])
    """


class DivergedError(ArithmeticError):
    """Training diverged: the loss or a weight became infinite or NaN.

    The message says what to change, which is most often the learning rate.
    """


class TooLargeError(ValueError, MemoryError):
    """The request exceeds the available memory or a solver's size limit. It is raised before any work."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C was pressed during training.

    Attributes:
        model: The `Model` so far, which can predict and be saved.

    Example:
        >>> import cbp
        >>> X, y, _ = cbp.datasets.midges()
        >>> try:
        ...     model = cbp.train(X, y, hidden=3, optimizer="lbfgs")
        ... except cbp.Interrupted as stop:
        ...     model = stop.model
    """

    def __init__(self, model: Any) -> None:
        super().__init__("training was interrupted; this exception's .model is the model so far")
        self.model = model

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model,)
