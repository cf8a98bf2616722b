"""Levenberg–Marquardt (Hagan and Menhaj), and its Bayesian form (MacKay; Foresee and Hagan).

It lowers F = β eᵀe + α wᵀw by steps d that solve (β JᵀJ + (α + μ) I) d = β Jᵀe − α w, where e = t − o and J = ∂o/∂w.
"""

import math

import numpy as np

from cbp.checks import Array
from cbp.objective import Objective
from cbp.optimizers import LevenbergMarquardt
from cbp.solvers.base import FullBatchSolver
from cbp.threads import Pool, serial_blas

MOST_PARAMETERS = 10_000
SMALLEST_DAMPING, LARGEST_DAMPING = 1e-20, 1e10


def _cholesky(curvature: Array, beta: float, diagonal: Array) -> Array | None:
    """The lower factor of β JᵀJ + diag(diagonal), or None if that is not positive definite."""
    from scipy.linalg.lapack import dpotrf

    matrix = beta * curvature
    matrix.flat[:: len(matrix) + 1] += diagonal
    factor, failed = dpotrf(matrix.T, lower=True, overwrite_a=True)  # symmetric, so .T only spares a copy
    return None if failed else factor


class LevenbergSolver(FullBatchSolver):
    remembered = ("damping", "alpha", "beta", "steps")

    def __init__(
        self, objective: Objective, parameters: Array, optimizer: LevenbergMarquardt, weight_decay: float
    ) -> None:
        super().__init__(objective, parameters, weight_decay)
        self.bayesian, self.pool, self.steps = optimizer.bayesian, Pool(), 0
        self.damping, self.beta = 0.005 if self.bayesian else 0.001, 1.0
        self.alpha = np.full_like(self.w, 0.01) if self.bayesian else self.penalty

    def step(self, threads: int) -> float | None:
        with serial_blas():
            sums = self.objective.gauss_newton(self.w, threads, self.pool)
            curvature, pull, squares = sums[:-1, :-1], sums[-1, :-1], float(sums[-1, -1])
            if not np.isfinite(sums.diagonal()).all():
                return math.nan
            if self.bayesian and self.steps and squares:
                self._weigh_evidence(curvature, squares)
            return self._descend(curvature, pull, squares, threads)

    def _weigh_evidence(self, curvature: Array, squares: float) -> None:
        """γ counts the weights that the data determines; α and β follow from it."""
        from scipy.linalg.lapack import dtrtri

        factor = _cholesky(curvature, self.beta, self.alpha)
        if factor is None:
            return
        inverse = dtrtri(factor, lower=True, overwrite_c=True)[0].ravel(order="K")
        gamma = len(self.w) - float(self.alpha[0]) * float(inverse @ inverse)
        residuals, size = self.objective.rows * self.objective.setup.architecture.outputs, float(self.w @ self.w)
        if 0 < gamma < residuals and size > 1e-100 and squares > 1e-100:
            self.alpha, self.beta = np.full_like(self.w, gamma / (2 * size)), (residuals - gamma) / (2 * squares)

    def _descend(self, curvature: Array, pull: Array, squares: float, threads: int) -> float | None:
        from scipy.linalg.lapack import dpotrs

        before = self.beta * squares + float((self.alpha * self.w) @ self.w)
        descent = self.beta * pull - self.alpha * self.w
        while before > 0 and self.damping <= LARGEST_DAMPING:
            factor = _cholesky(curvature, self.beta, self.alpha + self.damping)
            if factor is not None:
                w = self.w + dpotrs(factor, descent, lower=True)[0]
                error = self.objective.loss(w, threads)
                if 2 * self.beta * error + float((self.alpha * w) @ w) < before:
                    self.w, self.steps = w, self.steps + 1
                    self.damping = max(self.damping / 10, SMALLEST_DAMPING)
                    return error / self.objective.total_weight
            self.damping *= 10
        self.converged = True
        return None if self.steps else 0.5 * squares / self.objective.total_weight

    def close(self) -> None:
        self.pool.close()
