"""The optimizers' hyperparameters. `cbp.train` uses such an object as it is, with no tuning.

Their steps are in cbp/_solvers and src_pyx/method/update.pyx.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from cbp._utils import checks
from cbp._utils.checks import Array

__all__ = ["LBFGS", "SGD", "Adam", "LevenbergMarquardt", "RProp", "SteepestDescent"]

ScheduleName = Literal["constant", "cosine", "warmup_cosine"]
Schedule = ScheduleName | Callable[[float], float]
SCHEDULES = get_args(ScheduleName)
_WARM_UP = 0.05


class _Settings:
    """The base of the optimizers, which checks their fields."""

    def __post_init__(self) -> None:
        """Fields of the same name have the same rule in every optimizer."""
        for name, value in vars(self).items():
            label = f"{type(self).__name__}'s {name}"
            if name == "schedule":
                value = value if callable(value) else checks.choice(f"{label}, unless a function,", value, SCHEDULES)
            elif name in ("nesterov", "adaptive", "bayesian", "ard", "lazy"):
                value = checks.flag(label, value)
            elif name in ("momentum", "beta1", "beta2"):
                value = checks.number(label, value, below=1)
            elif name == "memory":
                value = checks.whole(label, value, 1)
            else:
                value = checks.number(label, value, positive=name != "epsilon")
            object.__setattr__(self, name, value)


@dataclass(frozen=True)
class SGD(_Settings):
    """Stochastic gradient descent, on each mini-batch's mean gradient.

    With `batch_size=1` it is per-sample back-propagation.

    Args:
        learning_rate: The factor on the gradient.
        momentum: The share of the last step that is added to the next, from 0 and below 1.
        nesterov: Whether to use Nesterov's momentum, which needs a `momentum` above 0.
        schedule: The learning rate schedule: "constant", "cosine" (which falls to 0), "warmup_cosine" (which first
            rises over 5% of the run), or a function from the fraction of the run done to a factor on the rate.

    Example:
        >>> import cbp
        >>> X, y, _ = cbp.datasets.midges()
        >>> model = cbp.train(X, y, hidden=3, optimizer=cbp.SGD(0.1, momentum=0.9), batch_size=5, epochs=50)
    """

    learning_rate: float = 0.01
    momentum: float = 0.0
    nesterov: bool = False
    schedule: Schedule = "constant"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nesterov and not self.momentum:
            raise ValueError("SGD's nesterov=True needs a momentum above 0")


@dataclass(frozen=True)
class Adam(_Settings):
    """Kingma and Ba's Adam on mini-batches. The `weight_decay` of `cbp.train` is decoupled, as in AdamW.

    Args:
        learning_rate: About the most that a weight moves in a step.
        beta1: The decay of the gradient's running mean, from 0 and below 1.
        beta2: The same for the squared gradient.
        epsilon: Added to the step's divisor, to keep it from 0.
        schedule: The learning rate schedule: "constant", "cosine" (which falls to 0), "warmup_cosine" (which first
            rises over 5% of the run), or a function from the fraction of the run done to a factor on the rate.
        lazy: Whether the weights of a category or a sparse column that is absent from a batch only decay in that
            step. That is faster on wide one-hot or sparse data.

    Example:
        >>> import cbp
        >>> X, y, _ = cbp.datasets.midges()
        >>> model = cbp.train(X, y, hidden=3, optimizer=cbp.Adam(0.01, schedule="cosine"), epochs=50)
    """

    learning_rate: float = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    schedule: Schedule = "constant"
    lazy: bool = False


@dataclass(frozen=True)
class SteepestDescent(_Settings):
    """Full-batch gradient descent, as in the textbook: W ← W − η∇E, with the error E summed over all rows.

    Args:
        learning_rate: η. Since E is a sum, more rows need a lower rate.
        momentum: The share of the last step that is added to the next, from 0 and below 1.
        adaptive: Whether a step that raises E is undone and η multiplied by 0.7, and after one that lowers E, by 1.05.

    Example:
        >>> import cbp
        >>> X, y, _ = cbp.datasets.midges()
        >>> model = cbp.train(X, y, hidden=3, optimizer=cbp.SteepestDescent(0.1, adaptive=True), epochs=50)
    """

    learning_rate: float = 0.01
    momentum: float = 0.0
    adaptive: bool = False


@dataclass(frozen=True)
class RProp(_Settings):
    """Resilient back-propagation (iRprop−), a full-batch solver that uses only the gradient's sign.

    Args:
        initial_step: Each weight's first step. It grows by 1.2 while the sign holds, and halves when the sign flips.
        max_step: The limit on that growth.

    Example:
        >>> import cbp
        >>> X, y, _ = cbp.datasets.midges()
        >>> model = cbp.train(X, y, hidden=3, optimizer=cbp.RProp(initial_step=0.05), epochs=50)
    """

    initial_step: float = 0.01
    max_step: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.initial_step > self.max_step:
            raise ValueError(f"RProp's initial_step={self.initial_step} is above its max_step={self.max_step}")


@dataclass(frozen=True)
class LBFGS(_Settings):
    """SciPy's limited-memory BFGS, a full-batch quasi-Newton solver for any loss.

    Args:
        memory: How many past steps estimate the curvature, from 1 to 1000.

    Example:
        >>> import cbp
        >>> X, y, _ = cbp.datasets.midges()
        >>> model = cbp.train(X, y, hidden=3, optimizer=cbp.LBFGS(memory=10), weight_decay=0.001)
    """

    memory: int = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.memory > 1000:  # SciPy's workspace grows with its square
            raise ValueError(f"LBFGS's memory must be at most 1000, not {self.memory}")


@dataclass(frozen=True)
class LevenbergMarquardt(_Settings):
    """Damped Gauss–Newton steps, a full-batch solver for squared error and up to 10,000 weights.

    It suits close fits to smooth functions, such as a simulator's surrogate.

    Args:
        bayesian: Whether it estimates its own weight decay (Bayesian regularization), in place of `weight_decay`.
        ard: Whether each input gets a decay of its own (automatic relevance determination). It implies `bayesian`.

    Example:
        >>> import cbp, numpy as np
        >>> x = np.linspace(0, 3, 30)
        >>> model = cbp.train(x[:, None], np.sin(x), hidden=5, optimizer=cbp.LevenbergMarquardt(), epochs=30)
        >>> model.score(x, np.sin(x)) > 0.999
        True
    """

    bayesian: bool = False
    ard: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "bayesian", self.bayesian or self.ard)


MiniBatchOptimizer = SGD | Adam
Optimizer = SGD | Adam | SteepestDescent | RProp | LBFGS | LevenbergMarquardt
OptimizerName = Literal["sgd", "adam", "steepest_descent", "rprop", "lbfgs", "lm", "bayesian_lm", "ard_lm"]
_IN_THAT_ORDER: tuple[Optimizer, ...] = (
    *(SGD(), Adam(), SteepestDescent(), RProp(), LBFGS()),
    *(LevenbergMarquardt(), LevenbergMarquardt(bayesian=True), LevenbergMarquardt(ard=True)),
)
NAMED: dict[str, Optimizer] = dict(zip(get_args(OptimizerName), _IN_THAT_ORDER, strict=True))


def schedule_factors(schedule: Schedule, done: Array) -> Array:
    """The factors on the learning rate at these fractions of the run."""
    if schedule == "constant":
        return np.ones_like(done)
    if isinstance(schedule, str):
        cosine = 0.5 + 0.5 * np.cos(np.pi * done)
        return cosine if schedule == "cosine" else np.minimum(0.02 + done / _WARM_UP, cosine)
    values = [schedule(fraction) for fraction in done.tolist()]
    try:
        factors = np.array(values, dtype=np.float64).reshape(done.shape)
    except (TypeError, ValueError):
        factors = np.array(np.nan)
    if not np.all((factors >= 0) & (factors < np.inf)):
        raise ValueError("the optimizer's schedule must return a finite number of at least 0")
    return factors
