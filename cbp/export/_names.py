"""Gives the names of a model's columns and outputs as text."""

from cbp._model.state import ModelState


def as_text(value: object) -> str:
    """Text that UTF-8 can encode."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value).encode(errors="backslashreplace").decode()


def shortened(name: str, length: int = 32) -> str:
    """For display on one line. The middle goes, since names often differ only at one end."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= length else f"{name[: length // 2]}…{name[1 - length // 2 :]}"


def column_names(state: ModelState) -> list[str]:
    names = state.schema.names or [f"column {j}" for j in range(state.schema.columns)]
    texts = list(map(as_text, names))
    return texts if len(set(texts)) == len(texts) else list(map(repr, names))  # as for 7 and "7"


def wide_names(state: ModelState) -> list[str]:
    """Of the columns, and then of those that their cycles add."""
    names = column_names(state)
    return names + [f"{names[column]}: {part}" for column, part in state.schema.cycles]


def table_names(state: ModelState) -> list[str]:
    """The column or pair of columns that each target encoding reads, shortened."""
    names, sources = wide_names(state), state.tables.sources.tolist() if state.tables else []
    return [" × ".join(shortened(names[column], 14) for column in dict.fromkeys(pair)) for pair in sources]


def class_names(state: ModelState) -> list[str]:
    """Empty for regression. If y was a table with a column for each class, the names are those of its columns."""
    target = state.target
    return [] if target.classes is None else [as_text(label) for label in target.names or target.classes]


def output_names(state: ModelState) -> list[str]:
    """The class or column of y of each output; a single output for two classes stands for the second."""
    count = state.outputs
    names = state.target.names or (f"output {k}" for k in range(count))
    return class_names(state)[-count:] or [as_text(name) for name in names]
