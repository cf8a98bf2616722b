"""Cholesky's factor A = L Lᵀ, and the trace of A⁻¹.

Ctrl-C cannot land inside LAPACK, so a large matrix is taken a band at a time. A small one is a single band.
"""

from collections.abc import Iterator

import numpy as np

from cbp.checks import Array

BAND_WORK = 3e9  # multiply-adds: about a tenth of a second


def _bands(size: int) -> Iterator[tuple[int, int]]:
    width = max(32, int(BAND_WORK / size**2))
    return ((first, min(first + width, size)) for first in range(0, size, width))


def factorise(A: Array) -> Array | None:
    """Overwrites the symmetric, Fortran-ordered A with L. Returns None if it is not positive definite."""
    from scipy.linalg.blas import dtrsm
    from scipy.linalg.lapack import dpotrf

    for first, end in _bands(len(A)):
        band = slice(first, end)
        if first:
            A[first:, band] -= (A[band, :first] @ A[first:, :first].T).T
            A[:first, band] = 0
        A[band, band], failed = dpotrf(A[band, band], lower=True, overwrite_a=True)
        if failed:
            return None
        if end < len(A):
            A[end:, band] = dtrsm(1.0, A[band, band], A[end:, band], side=1, lower=True, trans_a=True)
    return A


def trace_of_inverse(L: Array) -> float:
    """trace(A⁻¹) is the sum of the squares of L⁻¹, which overwrites L."""
    from scipy.linalg.lapack import dtrtri

    trace = 0.0
    for first, end in _bands(len(L)):
        band = slice(first, end)
        L[band, band] = dtrtri(L[band, band], lower=True, overwrite_c=True)[0]
        L[band, :first] = -L[band, band] @ (L[band, :first] @ L[:first, :first])
        trace += float(np.einsum("ij,ij->", L[band, :end], L[band, :end]))
    return trace
