"""An error that names a row, and can rename it when the rows were only a part of the user's."""

from typing import Any


class RowError(ValueError):
    """A ValueError whose message is `before`, a row's number, and `after`."""

    def __init__(self, before: str, row: int, after: str = "") -> None:
        super().__init__(f"{before}{row}{after}")
        self.before, self.row, self.after = before, int(row), after

    def at(self, row: int) -> "RowError":
        return RowError(self.before, row, self.after)

    def __reduce__(self) -> tuple[Any, ...]:
        return RowError, (self.before, self.row, self.after)


def joined(errors: list[ValueError]) -> ValueError:
    """One error for the faults of several columns. Only a first fault keeps its row, which may yet be renumbered."""
    first, *others = errors
    if not others:
        return first
    texts = (one.before.removesuffix(" in row ") + one.after if isinstance(one, RowError) else one for one in others)
    heading, rest = f"{len(errors)} columns cannot be used:\n- ", "".join(f"\n- {text}" for text in texts)
    if isinstance(first, RowError):
        return RowError(heading + first.before, first.row, first.after + rest)
    return ValueError(f"{heading}{first}{rest}")
