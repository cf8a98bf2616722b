"""The losses' names and settings. Their arithmetic is in src_pyx/method/loss.pyx."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from cbp._config import activations
from cbp._utils import checks, matlab_names

__all__ = ["Huber", "Quantile"]

LossName = Literal["squared_error", "cross_entropy", "absolute_error", "poisson"]
NAMES = get_args(LossName)


@dataclass(frozen=True)
class Huber:
    """The Huber loss, for robust regression on targets with outliers.

    Args:
        delta: The residual, in y's own units, up to which the loss is squared error. Beyond it the loss is linear.

    Example:
        >>> import cbp
        >>> model = cbp.train([[0], [1], [2], [3]], [0.5, 1.5, 90, 3.5], hidden=4, epochs=20, loss=cbp.Huber(delta=2))
    """

    delta: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "delta", checks.number("Huber's delta", self.delta, positive=True))


@dataclass(frozen=True)
class Quantile:
    """The pinball loss, for quantile regression.

    Args:
        q: The quantile of y that predictions estimate, above 0 and below 1. 0.5 is the median.

    Example:
        >>> import cbp
        >>> model = cbp.train([[0], [1], [2], [3]], [0.5, 1.9, 2.2, 3.5], hidden=4, epochs=20, loss=cbp.Quantile(0.9))
    """

    q: float = 0.5

    def __post_init__(self) -> None:
        object.__setattr__(self, "q", checks.number("Quantile's q", self.q, positive=True, below=1))


Loss = LossName | Huber | Quantile


def checked(loss: Any) -> Loss:
    if not (loss in NAMES if isinstance(loss, str) else isinstance(loss, Huber | Quantile)):
        raise ValueError(
            f"loss must be one of {', '.join(map(repr, NAMES))}, cbp.Huber() or cbp.Quantile(), not {loss!r}"
            + matlab_names.hint(loss, NAMES)
        )
    return loss


def is_robust(loss: Loss) -> bool:
    return isinstance(loss, Huber | Quantile) or loss == "absolute_error"


def require_fit(loss: Loss, output_activation: str) -> None:
    if loss == "cross_entropy" and not activations.is_probability(output_activation):
        needed = "softmax, sigmoid, bipolar_sigmoid or tanh"
    elif loss == "poisson" and output_activation != "exp":
        needed = "exp"
    else:
        return
    raise ValueError(f"loss={loss!r} needs an output_activation of {needed}, not {output_activation!r}")
