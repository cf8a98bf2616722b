"""The activations' names and ranges. Their arithmetic is in src_pyx/method/activation.pyx."""

import math
from collections.abc import Sequence
from typing import Any, Literal, get_args

from cbp._utils import checks

_Hidden = Literal["sigmoid", "bipolar_sigmoid", "tanh", "relu", "leaky_relu", "silu", "softplus", "identity"]
_Output = Literal[_Hidden, "softmax", "exp"]
Activation = Literal[_Hidden, "logistic"]  # scikit-learn's name for the sigmoid
OutputActivation = Literal[_Output, "logistic"]
HIDDEN, OUTPUT = get_args(_Hidden), get_args(_Output)
_RANGES = {
    **dict.fromkeys(("sigmoid", "softmax"), (0.0, 1.0)),
    **dict.fromkeys(("bipolar_sigmoid", "tanh"), (-1.0, 1.0)),
    **dict.fromkeys(("relu", "softplus", "exp"), (0.0, math.inf)),
    "silu": (-0.2785, math.inf),
}


def reach(activation: str) -> tuple[float, float]:
    """The lowest and highest output."""
    return _RANGES.get(activation, (-math.inf, math.inf))


def low_target(activation: str) -> float:
    """The target for "not this class". The other is always 1."""
    return -1.0 if reach(activation)[0] == -1 else 0.0


def is_probability(activation: str) -> bool:
    """Whether outputs map linearly onto probabilities, as cross-entropy needs."""
    return reach(activation)[1] == 1


def named(argument: str, value: Any, allowed: Sequence[str]) -> str:
    return "sigmoid" if isinstance(value, str) and value == "logistic" else checks.choice(argument, value, allowed)


def hidden_names(value: Any) -> str | tuple[str, ...]:
    if isinstance(value, list | tuple):
        return tuple(named("activation", name, HIDDEN) for name in value)
    return named("activation", value, HIDDEN)


def for_layers(names: str | tuple[str, ...], layers: int) -> tuple[str, ...]:
    if isinstance(names, str):
        return (names,) * layers
    if len(names) != layers:
        raise ValueError(f"activation has {len(names)} names for {layers} hidden layers; pass one, or one for each")
    return names
