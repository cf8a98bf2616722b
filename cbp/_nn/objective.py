"""A loss over a set of rows, as a function of a network's flat weights."""

import functools
import itertools
import math
import operator
import threading
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from cbp import _kernels
from cbp._config import activations
from cbp._data.encoding import Encoding
from cbp._data.input_checks import largest_input
from cbp._data.matrix import Matrix
from cbp._utils.checks import Array
from cbp._utils.pool import Pool
from cbp.architecture import Architecture
from cbp.losses import Huber, Loss, Quantile

BAND = 1024  # rows of JᵀJ
PULL_CELLS = 1 << 16  # of J at a time, to stay in the cache


@dataclass(frozen=True, eq=False)
class ObjectiveSpec:
    """The definition of a loss: a network's shape, the encodings of its inputs and targets, and the loss function."""

    architecture: Architecture
    inputs: Encoding
    targets: Encoding
    loss: Loss
    ceiling: float = math.inf  # on each cross-entropy term

    @classmethod
    def unscaled(cls, architecture: Architecture, loss: Loss, ceiling: float = math.inf) -> Self:
        """For a network that takes X and the targets as they are."""
        inputs, targets = Encoding.identity(architecture.sizes[0]), Encoding.identity(architecture.outputs)
        return cls(architecture, inputs, targets, loss, ceiling)

    @functools.cached_property
    def harmless_weight(self) -> float:
        """Smaller weights cannot make the loss overflow: a layer multiplies a signal by at most 1 + fan_in × weight."""
        architecture, fan_ins = self.architecture, self.architecture.sizes[:-1]
        room = math.log(largest_input(architecture.dtype) / 1000) - sum(map(math.log, fan_ins))
        weight = math.exp(room / len(fan_ins)) - 1 / min(fan_ins)
        return 0.0 if architecture.output_activation == "exp" else weight


class Objective(Protocol):
    """A loss and its derivatives as plain sums over rows, with no penalty, so that those of separate parts add up."""

    spec: ObjectiveSpec
    rows: int
    total_weight: float

    def loss(self, parameters: Array, threads: int) -> float:
        """E."""

    def loss_and_gradient(self, parameters: Array, threads: int) -> tuple[float, Array]:
        """E and ∂E/∂w."""

    def gauss_newton(self, parameters: Array, threads: int, pool: Pool) -> Array:
        """[J e]ᵀ[J e], where J is ∂o/∂w and e is t − o: JᵀJ bordered by Jᵀe and eᵀe."""

    def pull(self, parameters: Array, trial: Array, threads: int, pool: Pool) -> Array:
        """Jᵀe, with J at `parameters` and e at the weights `trial`."""


class LocalObjective:
    """An `Objective` over rows on this machine. 1-D `targets` are class numbers."""

    def __init__(
        self, spec: ObjectiveSpec, X: Matrix, targets: Array, index: Array | None = None, weights: Array | None = None
    ) -> None:
        architecture, loss = spec.architecture, spec.loss
        self.spec, self.rows = spec, len(targets)
        self.total_weight = float(self.rows if weights is None else weights.sum())
        self.row_bytes = 8 * X.nnz // X.shape[0] + 4 if hasattr(X, "nnz") else 4 * X.shape[1]  # nominal
        self._scratch = threading.local()  # fresh memory for each chunk of J would cost as much as filling it
        self.engine = _kernels.load(architecture.dtype)
        if isinstance(loss, Huber):
            name, parameters = "huber", loss.delta * spec.targets.factor
        elif isinstance(loss, Quantile):
            name, parameters = "quantile", np.full(architecture.outputs, loss.q)
        else:
            name, parameters = loss, spec.targets.factor
        if targets.ndim == 1 and architecture.outputs == 1:
            targets = targets[:, None]
        self.examples = self.engine.Examples(
            architecture.kernel(),
            X,
            spec.inputs.kernel(architecture.dtype),
            index,
            targets,
            spec.targets.kernel(architecture.dtype),
            activations.low_target(architecture.output_activation),
            weights,
            name,
            parameters,
            spec.ceiling,
        )

    def loss(self, parameters: Array, threads: int) -> float:
        return self.engine.total_loss(self.examples, self.spec.architecture.cast(parameters), threads)

    def loss_and_gradient(self, parameters: Array, threads: int) -> tuple[float, Array]:
        return self.engine.total_gradient(self.examples, self.spec.architecture.cast(parameters), threads)

    def jacobian(self, parameters: Array, first: int = 0, end: int | None = None) -> Array:
        """[J e]ᵀ for a range of rows, a column for each output of each row, valid until this thread's next call."""
        architecture, end = self.spec.architecture, min(end or self.rows, self.rows)
        spare = vars(self._scratch).setdefault("spare", [])
        padded = self.engine.jacobian_rows(self.examples, architecture.cast(parameters), first, end, spare)
        by_output = padded.reshape(len(padded), architecture.outputs, -1)[:, :, : end - first]
        return by_output.reshape(len(padded), -1).astype(np.float64, copy=False)

    def pull(self, parameters: Array, trial: Array, threads: int, pool: Pool) -> Array:
        step = max(16, PULL_CELLS // (len(parameters) * self.spec.architecture.outputs) // 16 * 16)
        starts = range(0, self.rows, step)

        def part(first: int) -> Array:
            with np.errstate(all="ignore"):
                residuals = self.jacobian(trial, first, first + step)[-1].copy()
                return self.jacobian(parameters, first, first + step)[:-1] @ residuals

        return functools.reduce(operator.iadd, pool.map(part, starts, threads if len(starts) > 8 else 1))

    def gauss_newton(self, parameters: Array, threads: int, pool: Pool) -> Array:
        weights, size = self.spec.architecture.cast(parameters), len(parameters) + 1
        outputs = self.spec.architecture.outputs
        # Enough columns to pay for adding a P × P product, few enough to stay near the cache.
        most = max(16, (512 if size < 256 or size > BAND else 1024) // outputs)
        chunk_count = -(-self.rows // most)
        shares = min(threads, chunk_count, max(1, 2**29 // (8 * size**2))) if self.rows * outputs * size**2 > 4e6 else 1
        step = -(-self.rows // (-(-chunk_count // shares) * shares))
        starts, bands = range(0, self.rows, step), [(top, min(top + BAND, size)) for top in range(0, size, BAND)]
        abandoned = threading.Event()

        def add_share(share: int) -> Array:
            """Fills the bands up to the diagonal, each by its own products, so that Ctrl-C can land between them."""
            total, spare = np.zeros((size, size)), vars(self._scratch).setdefault("spare", [])
            with np.errstate(all="ignore"):
                for first in itertools.takewhile(lambda _: not abandoned.is_set(), starts[share::shares]):
                    rows = self.engine.jacobian_rows(self.examples, weights, first, min(first + step, self.rows), spare)
                    rows = rows.astype(np.float64, copy=False)
                    for top, end in bands:
                        total[top:end, top:end] += rows[top:end] @ rows[top:end].T
                        if top:
                            total[top:end, :top] += rows[top:end] @ rows[:top].T
            return total

        try:
            with np.errstate(all="ignore"):
                total = functools.reduce(operator.iadd, pool.map(add_share, range(shares), shares))
        finally:
            abandoned.set()
        for top, end in bands[1:]:
            total[:top, top:end] = total[top:end, :top].T
        return total


def is_sound(objective: Objective, parameters: Array, threads: int) -> bool:
    """Whether these weights, and the loss that they give, are finite. Only large weights cost a pass over the rows."""
    largest = max(-parameters.item(parameters.argmin()), parameters.item(parameters.argmax()))  # quicker than `max`
    if largest < objective.spec.harmless_weight:
        return True
    is_finite = largest <= float(np.finfo(objective.spec.architecture.dtype).max)
    return is_finite and math.isfinite(objective.loss(parameters, threads))
