"""Pairs of rows, and a model's outputs for rows that take each column from one of the two."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cbp._data.matrix import CHUNK_ITEMS, Matrix, dense, is_sparse
from cbp._model.prediction import ModelPredictor
from cbp._utils.checks import Array

NARROW = 100  # columns, up to which sparse rows are made dense
FEWEST_ROWS, MOST_ROWS = 64, 8192  # in one call of the kernels
MOST_WORK = 1e10  # pairs × width²: each pair gives a mixed row for each of its columns


@dataclass(frozen=True, eq=False)
class Pairs:
    """Some pairs of rows. Sparse ones are cut down to the columns in which either row has a value."""

    places: Array  # among all the pairs
    first: Array
    second: Array
    columns: Array  # the model's column for each cell
    is_sparse: bool

    @property
    def differs(self) -> Array:
        return (self.first != self.second) & ~(np.isnan(self.first) & np.isnan(self.second))

    def outputs(self, predictor: ModelPredictor, pair: Array, ranks: Array, test: np.ufunc, marks: Array) -> Array:
        """For a mixed row of each `pair`. It has the first row's cells where `test(the cell's rank, its own mark)`."""
        outputs, width = np.empty((len(pair), predictor.width)), self.first.shape[1]
        step = min(max(8 * CHUNK_ITEMS // width, FEWEST_ROWS), MOST_ROWS)
        for start in range(0, len(pair), step):
            own = pair[part := slice(start, start + step)]
            X: Matrix = np.where(test(ranks[own], marks[part, None]), self.first[own], self.second[own])
            if self.is_sparse:
                from scipy.sparse import csr_array

                starts, shape = np.arange(len(own) + 1) * width, (len(own), predictor.state.schema.columns)
                X = csr_array((X.ravel(), self.columns[own].ravel(), starts), shape)
                X.eliminate_zeros()
            outputs[part] = predictor.outputs(X)
        return outputs


def _stays_sparse(A: Matrix, B: Matrix) -> bool:
    return A.shape[1] > NARROW and (is_sparse(A) or is_sparse(B))


def pair_width(A: Matrix, B: Matrix) -> float:
    """About how many cells a pair of their rows has."""
    if not _stays_sparse(A, B):
        return A.shape[1]
    values = sum((X.nnz if is_sparse(X) else np.count_nonzero(X)) / max(X.shape[0], 1) for X in (A, B))
    return min(max(values, 1), A.shape[1])


def require_time(pairs: int, width: float, member: str, remedy: str) -> None:
    if pairs * width**2 > MOST_WORK:
        raise ValueError(
            f"{member} would take too long: {pairs:,} pairs of rows times the square of {width:,.0f} columns is over "
            f"the limit of {MOST_WORK:.0e}; {remedy}"
        )


def _sparse_pairs(places: Array, A: Matrix, B: Matrix) -> Iterator[Pairs]:
    """In groups of like length, each padded with zeros."""
    from scipy.sparse import csr_array

    A, B = csr_array(A), csr_array(B)
    union = A.astype(bool) + B.astype(bool)
    lengths = np.diff(union.indptr)
    sizes = np.frexp(lengths)[1]
    for size in np.unique(sizes[lengths > 0]):
        own = np.flatnonzero(sizes == size)
        is_cell = np.arange(lengths[own].max()) < lengths[own, None]
        columns, first, second = np.zeros(is_cell.shape, np.intp), np.zeros(is_cell.shape), np.zeros(is_cell.shape)
        columns[is_cell] = union[own].indices
        cells = own.repeat(lengths[own]), columns[is_cell]
        first[is_cell], second[is_cell] = A[cells], B[cells]
        yield Pairs(places[own], first, second, columns, True)


def paired(A: Matrix, first: Array, B: Matrix, second: Array, outputs: int) -> Iterator[Pairs]:
    """The rows `first` of A with the rows `second` of B, so few at a time that the outputs for each cell fit."""
    step = max(1, int(8 * CHUNK_ITEMS / outputs / pair_width(A, B)))
    for start in range(0, len(first), step):
        places = np.arange(start, min(start + step, len(first)))
        a, b = A[first[places]], B[second[places]]
        if _stays_sparse(A, B):
            yield from _sparse_pairs(places, a, b)
        else:
            yield Pairs(places, dense(a), dense(b), np.broadcast_to(np.arange(a.shape[1]), a.shape), False)
