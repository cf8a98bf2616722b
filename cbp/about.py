"""What this installation runs on."""

from typing import Any

from cbp import kernels, threads
from cbp.version import VERSION


def info() -> dict[str, Any]:
    """The version, the instruction set in use, those this processor has, and the default thread count."""
    return {
        "version": VERSION,
        "isa": kernels.ISA,
        "available_isas": list(kernels.AVAILABLE_ISAS),
        "threads": threads.default_count(),
    }
