"""Chooses among the compiled copies of the engine."""

import functools
import importlib
import os
from typing import TYPE_CHECKING, cast

try:
    from cbp._kernels.cbp_cpu import instruction_sets
except ModuleNotFoundError as error:
    raise ImportError(
        f"cbp was imported from {os.path.dirname(os.path.dirname(__file__))}, a source folder whose kernels are not "
        "built. Run `python -m pip install -e .` in the project's root to build them there; or, if cbp is already "
        "installed, start Python in another folder."
    ) from error

if TYPE_CHECKING:
    from cbp._kernels.engine import Engine

AVAILABLE_ISAS = instruction_sets()
ISA = os.environ.get("CBP_ISA") or AVAILABLE_ISAS[-1]
if ISA not in AVAILABLE_ISAS:
    raise ImportError(f"CBP_ISA is {ISA!r}, but this processor can run only {', '.join(AVAILABLE_ISAS)}")


@functools.cache
def load(dtype: str) -> "Engine":
    """The engine for "float32" or "float64"."""
    return cast("Engine", importlib.import_module(f"cbp._kernels.{ISA}_{dtype}"))


def has_bfloat16() -> bool:
    """Whether the float32 engine has instructions for bfloat16 products. Its emulation of them is only for tests."""
    return load("float32").BFLOAT16 == "native"
