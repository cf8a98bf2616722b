"""What a model remembers of the columns that it was trained on."""

from dataclasses import dataclass, field
from typing import Any

from cbp.checks import Array
from cbp.data.matrix import Matrix, as_matrix


@dataclass(frozen=True)
class Schema:
    columns: int
    names: tuple[Any, ...] | None = None
    # For each text, boolean or categorical column: the code, from 0, of each value. Rare values share one.
    categories: dict[int, dict[Any, int]] = field(default_factory=dict)

    def read(self, X: Any, name: str = "X") -> Matrix:
        """New rows as a matrix of numbers and codes, with NaN for a gap and -1 for an unseen value."""
        return as_matrix(X, name, self.columns)

    def require_numeric(self, purpose: str) -> None:
        if self.categories:
            names = [self.names[column] if self.names else column for column in self.categories]
            raise ValueError(
                f"{purpose} needs a model of numeric columns, and these are text, boolean or categorical: {names}; "
                "turn them into numbers yourself, and train on those"
            )


def learn_schema(X: Any, index: Array | None, rows: int) -> tuple[Schema, Matrix]:
    """The schema of the rows of X in `index`, and all of X as that schema reads it. y has `rows` rows."""
    matrix = as_matrix(X)
    return Schema(matrix.shape[1]), matrix
