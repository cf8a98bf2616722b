"""The options of `cbp.train`, each with the one check of its range. Calls and model files both go through it."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, get_args

import numpy as np

from cbp import losses, optimizers
from cbp._config import activations
from cbp._config.resolved import Precision, Scale, Task
from cbp._utils import checks
from cbp.history import Epoch
from cbp.losses import Loss
from cbp.optimizers import Optimizer

TASKS, SCALES = get_args(Task), get_args(Scale)
Check = Callable[[str, Any], Any]  # from an option's name and value to the value in plain form


def _required(check: Check) -> Any:
    return field(metadata={"check": check})


def _or_auto(check: Check) -> Any:
    return field(metadata={"check": check, "unset": "auto"})


def _or_none(check: Check) -> Any:
    return field(metadata={"check": check, "unset": None})


def _unchecked(name: str, value: Any) -> Any:
    return value


def _hidden(name: str, value: Any) -> tuple[int, ...]:
    sizes = value if isinstance(value, list | tuple | range) or np.ndim(value) == 1 else [value]
    return tuple(checks.whole(f"each size in {name}", size, 1) for size in sizes)


def _instance(name: str, value: Any, kind: Any, description: str) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"{name} must be {description}, not {value!r}")
    return value


def _optimizer(name: str, value: Any) -> str | Optimizer:
    if isinstance(value, str):
        return checks.choice(name, value, optimizers.NAMED)
    return _instance(name, value, Optimizer, "a name, or an object such as cbp.Adam()")


def _validation(name: str, value: Any) -> Any:
    if isinstance(value, tuple | list) and len(value) == 2:
        return tuple(value)
    if isinstance(value, float | np.floating) and 0 < value < 1:
        return float(value)
    raise ValueError(f"{name} must be a fraction between 0 and 1, or a pair (X, y), not {value!r:.60}")


def _class_weight(name: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {label: checks.number(f"{name}[{label!r}]", weight) for label, weight in value.items()}
    return checks.choice(f"{name}, unless a mapping,", value, ["balanced"])


def _batch_size(name: str, value: Any) -> int | str:
    return "full" if isinstance(value, str) and value == "full" else checks.whole(f'{name}, unless "full",', value, 1)


def _scale(name: str, value: Any) -> str | bool:
    return False if value is False else checks.choice(f"{name}, unless False,", value, SCALES)


def _path(name: str, value: Any) -> str:
    return os.fspath(_instance(name, value, str | os.PathLike, "a path"))


_count, _positive = partial(checks.whole, least=1), partial(checks.number, positive=True)


@dataclass(frozen=True)
class Options:
    """The checked keywords of `cbp.train`, but for those that have a value for each row. None stands for "auto"."""

    task: str | None = _or_auto(partial(checks.choice, allowed=TASKS))
    classes: Any = _or_none(_unchecked)
    hidden: tuple[int, ...] | None = _or_auto(_hidden)
    activation: str | tuple[str, ...] | None = _or_auto(lambda _, value: activations.hidden_names(value))
    output_activation: str | None = _or_auto(partial(activations.named, allowed=activations.OUTPUT))
    bias: bool = _required(checks.flag)
    init: Any = _or_none(_unchecked)  # a Network or a Model
    loss: Loss | None = _or_auto(lambda _, value: losses.checked(value))
    class_weight: str | Mapping[Any, float] | None = _or_none(_class_weight)
    weight_decay: float | None = _or_auto(checks.number)
    dropout: float | None = _or_auto(partial(checks.number, below=1))
    optimizer: str | Optimizer | None = _or_auto(_optimizer)
    epochs: int | None = _or_auto(partial(checks.whole, least=0))
    batch_size: int | str | None = _or_auto(_batch_size)
    shuffle: bool | None = _or_auto(checks.flag)
    validation: Any = _or_none(_validation)
    patience: int | None = _or_none(_count)
    goal: float | None = _or_none(checks.number)
    max_time: float | None = _or_none(_positive)
    restarts: int = _required(_count)
    ensemble: int | None = _or_auto(_count)
    scale: str | bool | None = _or_auto(_scale)
    log_y: bool | None = _or_auto(checks.flag)
    max_weights: int | None = _or_none(_count)
    dtype: str | None = _or_auto(lambda _, value: checks.precision(value))
    precision: str = _required(partial(checks.choice, allowed=get_args(Precision)))
    effort: float = _required(_positive)
    threads: int | None = _or_none(_count)
    seed: int = _required(partial(checks.whole, least=0))
    callback: Callable[[Epoch], object] | None = _or_none(partial(_instance, kind=Callable, description="a function"))
    checkpoint: str | None = _or_none(_path)
    progress: bool | None = _or_auto(checks.flag)

    @property
    def passed_optimizer(self) -> Optimizer | None:
        return optimizers.NAMED[self.optimizer] if isinstance(self.optimizer, str) else self.optimizer

    @property
    def is_exact(self) -> bool:
        """Whether the call is carried out as it stands, with no search."""
        return self.optimizer not in (None, "sgd", "adam") or self.epochs == 0

    @property
    def may_search(self) -> bool:
        """Whether anything is left for held-out rows to choose."""
        is_open = self.init is not None or None in (self.weight_decay, self.dropout, self.epochs)
        return not self.is_exact and (is_open or self.wants_ensemble)

    @property
    def wants_ensemble(self) -> bool:
        """Whether the call leaves the model's form to a search."""
        fixes_form = any(value is not None for value in (self.init, self.hidden, self.ensemble, self.optimizer))
        return not (fixes_form or self.restarts > 1 or self.is_exact)


_CHECKS = {option.name: option.metadata["check"] for option in fields(Options)}
_UNSET = {option.name: option.metadata["unset"] for option in fields(Options) if "unset" in option.metadata}


def is_unset(name: str, value: Any) -> bool:
    """Whether this is the option's "auto" or None."""
    return name in _UNSET and (value is None or isinstance(value, str)) and value == _UNSET[name]


def checked(name: str, value: Any) -> Any:
    """An option's value in plain form; "auto" and None stay as they are, where they are allowed."""
    return value if is_unset(name, value) else _CHECKS[name](name, value)


def as_arguments(options: Options) -> dict[str, Any]:
    """The keywords that would give these options again."""
    return {name: _UNSET.get(name) if value is None else value for name, value in vars(options).items()}
