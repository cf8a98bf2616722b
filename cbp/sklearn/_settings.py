"""The parameters that scikit-learn's MLP takes, in its order and with its defaults."""

import math
import operator
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Literal, get_args

import numpy as np

from cbp._utils import checks

Activation = Literal["identity", "logistic", "tanh", "relu"]
Solver = Literal["lbfgs", "sgd", "adam"]
LearningRate = Literal["constant", "invscaling", "adaptive"]
RegressionLoss = Literal["squared_error", "poisson"]
ACTIVATIONS = get_args(Activation)


@dataclass(repr=False, eq=False)
class Settings:
    """The parameters that the classifier and the regressor share.

    Args:
        hidden_layer_sizes: The units of each hidden layer.
        activation: "identity", "logistic", "tanh" or "relu", for the hidden layers.
        solver: "adam" or "sgd" on mini-batches, or the full-batch "lbfgs".
        alpha: The strength of the L2 regularization.
        batch_size: Rows in a mini-batch; "auto" is at most 200.
        learning_rate: SGD's schedule: "constant", "invscaling" (falls with the rows seen), or "adaptive" (divided by 5
            whenever progress stalls).
        learning_rate_init: The starting learning rate of SGD and Adam.
        power_t: The exponent of "invscaling".
        max_iter: The most epochs; for L-BFGS, iterations.
        shuffle: Whether each epoch meets the rows in a new order.
        random_state: The seed of the starting weights, the row order and the validation rows.
        tol: The least gain in loss or validation score that counts as progress; for L-BFGS, the gradient to stop at.
        verbose: Whether to print each epoch's loss.
        warm_start: Whether `fit` goes on from the current weights.
        momentum: SGD's momentum, from 0 to 1.
        nesterovs_momentum: Whether that momentum is Nesterov's.
        early_stopping: Whether SGD and Adam hold out rows, stop when their score stalls, and keep the best weights.
        validation_fraction: The share of rows that early stopping holds out.
        beta_1: The decay of Adam's running mean of the gradient.
        beta_2: The same for the squared gradient.
        epsilon: Added to the divisor of Adam's step.
        n_iter_no_change: Stop after more than so many epochs in a row without progress.
        max_fun: The most evaluations of the loss by L-BFGS.
    """

    hidden_layer_sizes: Any = (100,)
    activation: Activation = "relu"
    _: KW_ONLY
    solver: Solver = "adam"
    alpha: float = 0.0001
    batch_size: int | Literal["auto"] = "auto"
    learning_rate: LearningRate = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000


@dataclass(repr=False, eq=False)
class LossSetting:
    """The regressor's `loss`, which comes first among its parameters since this is a later base than `Settings`."""

    loss: RegressionLoss = "squared_error"


all_settings = operator.attrgetter(*(field.name for field in fields(Settings)))


def hidden_sizes(settings: Settings) -> tuple[int, ...]:
    sizes = settings.hidden_layer_sizes
    return tuple(
        checks.whole("each of hidden_layer_sizes", size, 1) for size in (sizes if np.iterable(sizes) else [sizes])
    )


def check_settings(settings: Settings) -> None:
    hidden_sizes(settings)
    checks.choice("activation", settings.activation, ACTIVATIONS)
    checks.choice("solver", settings.solver, get_args(Solver))
    checks.choice("learning_rate", settings.learning_rate, get_args(LearningRate))
    for name in ("alpha", "power_t", "tol", "momentum"):
        checks.number(name, getattr(settings, name))
    for name in ("learning_rate_init", "epsilon"):
        checks.number(name, getattr(settings, name), positive=True)
    for name in ("validation_fraction", "beta_1", "beta_2"):
        checks.number(name, getattr(settings, name), below=1)
    for name in ("max_iter", "max_fun"):
        checks.whole(name, getattr(settings, name), 1)
    for name in ("shuffle", "warm_start", "nesterovs_momentum", "early_stopping"):
        checks.flag(name, getattr(settings, name))
    if settings.momentum > 1:
        raise ValueError(f"momentum must be from 0 to 1, not {settings.momentum!r}")
    if settings.batch_size != "auto":
        checks.whole('batch_size, unless "auto",', settings.batch_size, 1)
    if settings.n_iter_no_change != math.inf:
        checks.whole("n_iter_no_change, unless infinite,", settings.n_iter_no_change, 1)
    if not isinstance(settings.verbose, bool | np.bool_):
        checks.whole("verbose, unless True or False,", settings.verbose, 0)
    if not isinstance(settings.random_state, np.random.RandomState | None):
        checks.whole("random_state, unless None or a RandomState,", settings.random_state, 0)
