"""What a server needs to make an export's input row from a record, and to read its outputs, as plain data."""

import json
from typing import Any

from cbp._data.categories import UNSEEN
from cbp._data.values import Value
from cbp._model.state import ModelState
from cbp.export._names import as_text, column_names, output_names

MATCHING = (
    "A null or blank value is missing, and is NaN. Write a number or boolean as JSON does, and a whole number with no "
    "fraction; 1 and 0 are also true and false. Put text in Unicode NFC, trim it, and make each run of white space one "
    "space. Look that up in categories. Failing that, compare both sides in NFKC and case-folded, and take the code of "
    "the only category that matches. Any other value is new_category."
)
UNITS = {
    "date": "seconds since 1970-01-01 00:00 on its own local clock: drop the zone, and do not convert to UTC",
    "time": "seconds since midnight",
    "duration": "seconds",
}


def spelled(value: Value) -> str:
    """A category as text."""
    if isinstance(value, str):
        return as_text(value)
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)


def column_kinds(state: ModelState) -> list[str]:
    kinds = dict.fromkeys(state.schema.categories, "category") | state.schema.times
    return [kinds.get(at, "number") for at in range(state.schema.columns)]


def time_units(state: ModelState) -> dict[str, str]:
    return {kind: UNITS[kind] for kind in state.schema.times.values()}


def metadata(state: ModelState) -> dict[str, Any]:
    names, classes = column_names(state), state.target.classes
    labels = None if classes is None else [one if isinstance(one, Value) else as_text(one) for one in classes.tolist()]
    return {
        "task": state.target.task,
        "columns": names,
        "kinds": column_kinds(state),
        "units": time_units(state),
        "categories": {
            names[at]: {spelled(value): code for value, code in codes.items()}
            for at, codes in state.schema.categories.items()
        },
        "new_category": UNSEEN,
        "matching": MATCHING,
        "outputs": output_names(state),
        "classes": labels,
    }
