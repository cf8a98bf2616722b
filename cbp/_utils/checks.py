"""Checks of single arguments. Each returns the value as a plain Python one, or raises an error that names it."""

import math
import os
import sys
from collections.abc import Collection
from typing import Any, Literal, get_args

import numpy as np

from cbp._utils import matlab_names
from cbp._utils.cgroup import cgroup_memory
from cbp.errors import TooLargeError

Array = np.ndarray[Any, np.dtype[Any]]
DTypeName = Literal["float32", "float64"]
DType = DTypeName | type | np.dtype[Any]
DTYPES = get_args(DTypeName)


def is_whole(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def whole(name: str, value: Any, least: int) -> int:
    if not is_whole(value) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def number(name: str, value: Any, *, positive: bool = False, below: float = math.inf) -> float:
    """A real number from 0, or above 0, up to a limit."""
    is_real = (is_whole(value) and value <= sys.float_info.max) or isinstance(value, float | np.floating)
    if not is_real or not 0 <= value < below or (positive and value == 0):
        limit = f" and below {below:g}" if below < math.inf else ""
        raise ValueError(
            f"{name} must be a finite number {'above' if positive else 'of at least'} 0{limit}, not {value!r}"
        )
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: Any, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        hint = matlab_names.hint(value, allowed)
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}{hint}")
    return str(value)


def precision(value: Any) -> str:
    for name in DTYPES:
        if value is np.dtype(name).type or (isinstance(value, np.dtype | str) and value == name):
            return name
    return "float64" if value is float else choice("dtype", value, DTYPES)


def memory_limit() -> float:
    if sys.platform == "win32":
        return 2.0**40  # Windows does not overcommit, so an allocation that cannot fit fails at once
    import resource

    caps = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(installed, cgroup_memory(), *(cap for cap in caps if cap > 0))


def require_memory(size: int, what: str, remedy: str) -> None:
    if size > 2**26 and size > (limit := memory_limit()):
        raise TooLargeError(f"{what} would need {size // 10**6:,} MB, and there are {limit // 10**6:,.0f} MB; {remedy}")
