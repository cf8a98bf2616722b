"""What this installation runs on."""

from typing import Any

from cbp import _kernels
from cbp._utils import threads
from cbp._utils.version import VERSION


def info() -> dict[str, Any]:
    """What this installation runs on.

    Returns:
        A dict of cbp's "version", the instruction set in use ("isa"), all that this processor can run
        ("available_isas"), and the default number of "threads". The environment variable CBP_ISA picks another set.

    Example:
        >>> import cbp
        >>> cbp.info()["isa"] in cbp.info()["available_isas"]
        True
    """
    return {
        "version": VERSION,
        "isa": _kernels.ISA,
        "available_isas": list(_kernels.AVAILABLE_ISAS),
        "threads": threads.default_count(),
    }
