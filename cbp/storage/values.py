"""The user's labels, column names and categories as JSON, with their types."""

import datetime
import math
from typing import Any

import numpy as np

from cbp import checks
from cbp.checks import Array
from cbp.storage.container import Document, fields, items

NUMBER_TYPES = (
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64"),
)
TEXT_TYPES = {"str": "U", "bytes": "S"}
PADDED_WIDTH = 256  # an array of text keeps spare width up to this, so a small file cannot ask for a vast one
_CLOCKS: dict[str, Any] = {"datetime": datetime.datetime, "date": datetime.date, "time": datetime.time}


def describe_value(value: Any) -> Any:
    """What JSON lacks becomes an object whose one key names the type."""
    import decimal

    if isinstance(value, np.bool_ | np.number | np.character) and not isinstance(value, np.timedelta64):
        value = value.item()
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": repr(value)}
    if isinstance(value, tuple):
        return {"tuple": [describe_value(item) for item in value]}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, decimal.Decimal):
        return {"decimal": str(value)}
    if isinstance(value, datetime.timedelta):
        return {"timedelta": [value.days, value.seconds, value.microseconds]}
    for name, kind in _CLOCKS.items():
        if isinstance(value, kind):
            return {name: value.isoformat()}
    raise ValueError(
        f"a file cannot hold the name or label {value!r}, of type {type(value).__name__}; train with it as text"
    )


def read_value(described: Any) -> Any:
    import decimal

    if described is None or isinstance(described, int | float | str):
        return described
    if isinstance(described, dict) and len(described) == 1:
        [(kind, value)] = described.items()
        if kind == "tuple":
            return tuple(map(read_value, items(value)))
        if kind == "timedelta":
            return datetime.timedelta(*items(value))
        parsers = {name: clock.fromisoformat for name, clock in _CLOCKS.items()}
        parsers |= {"float": float, "bytes": bytes.fromhex, "decimal": decimal.Decimal}
        if kind in parsers and isinstance(value, str):
            return parsers[kind](value)
    raise ValueError(f"{described!r:.80} is not a name or a label")


def describe_labels(labels: Array) -> Document:
    values, dtype, width = labels.tolist(), labels.dtype.name, None
    if labels.dtype.kind in "US":
        dtype, width = ("str", labels.itemsize // 4) if labels.dtype.kind == "U" else ("bytes", labels.itemsize)
        width = min(width, max(PADDED_WIDTH, *map(len, values)))
    elif dtype not in (*NUMBER_TYPES, "object"):
        raise ValueError(f"a file cannot hold labels of type {labels.dtype}; train with them as text")
    return {"dtype": dtype, "width": width, "values": [describe_value(value) for value in values]}


def read_labels(described: Any) -> Array:
    dtype, width, values = fields(described, "dtype", "width", "values")
    values = [read_value(value) for value in items(values)]
    if checks.choice("the labels' dtype", dtype, (*NUMBER_TYPES, *TEXT_TYPES, "object")) in TEXT_TYPES:
        if checks.whole("the labels' width", width, 1) > max([PADDED_WIDTH, *map(len, values)]):
            raise ValueError(f"the labels' width of {width} is far more than they need")
        checks.require_memory(4 * width * len(values), "the labels", "use shorter ones")
        dtype = f"{TEXT_TYPES[dtype]}{width}"
    elif width is not None:
        raise ValueError(f"labels of type {dtype} have no width")
    with np.errstate(all="ignore"):
        labels = np.fromiter(values, dtype, len(values))
    if labels.tolist() != values or not (labels[:-1] < labels[1:]).all():
        raise ValueError(f"the labels are not distinct, sorted values of type {dtype}")
    return labels
