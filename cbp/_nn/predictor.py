"""The function that some equal networks compute, from numeric columns to unscaled outputs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cbp import _kernels
from cbp._data.encoding import Encoding
from cbp._data.input_checks import largest_input, require_usable
from cbp._data.matrix import Matrix
from cbp._utils import threads
from cbp._utils.checks import Array
from cbp.architecture import Architecture

QUICK_ITEMS = 1 << 15  # the answer for fewer numbers is too quick to claim a share of the cores


def new_buffer(architecture: Architecture) -> Array:
    """Room for a network's parameters that a `Predictor` can read: on a cache line, with spare items at the end."""
    engine, count = _kernels.load(architecture.dtype), architecture.parameter_count
    buffer = engine.new_reals(count + engine.WEIGHT_SLACK)
    buffer[count:] = 0
    return buffer


class Predictor:
    """Predicts centre + spread * (the mean of some networks' outputs for the encoded columns)."""

    def __init__(
        self,
        architecture: Architecture,
        buffers: Sequence[Array],
        encoding: Encoding,
        centre: Array,
        spread: Array,
        thread_count: int | None = None,
        names: Sequence[Any] | None = None,
    ) -> None:
        self.architecture, self.encoding, self.names = architecture, encoding, names
        self.kernel = _kernels.load(architecture.dtype).Predictor(
            architecture.kernel(),
            buffers,
            encoding.kernel(architecture.dtype),
            centre,
            spread,
            lambda: threads.share(threads.count(thread_count)),
        )

    def set_limits(self, limits: Array) -> None:
        """The lowest and the highest value that `try_array` takes, in each of the first columns."""
        largest, count = largest_input(self.architecture.dtype), limits.shape[1]
        scaled = np.repeat([[-largest], [largest]], self.encoding.columns, axis=1)
        with np.errstate(all="ignore"):
            scaled[:, :count] = (limits - self.encoding.centre[:count]) * self.encoding.factor[:count]
        self.kernel.set_limits(scaled.clip(-largest, largest).astype(self.architecture.dtype).ravel())

    def try_array(self, X: Array) -> Array | None:
        """The outputs, if the kernels can take X as it is, and it lies within any limits."""
        if X.size < QUICK_ITEMS:
            return self.kernel.outputs_within_limits(X)
        with threads.working:
            return self.kernel.outputs_within_limits(X)

    def _ask(self, question: Callable[[Matrix], Array | None], X: Matrix) -> Array:
        with threads.working:
            answer = question(X)
        if answer is None:
            require_usable(X, None, self.encoding, self.architecture.dtype, "X", self.names)
            raise ValueError(
                f"X has a value that is too large for this {self.architecture.dtype} network; check its units"
            )
        return answer

    def outputs(self, X: Matrix) -> Array:
        outputs = self.kernel.outputs(X) if type(X) is np.ndarray and X.size < QUICK_ITEMS else None
        return self._ask(self.kernel.outputs, X) if outputs is None else outputs

    def jacobian(self, X: Matrix) -> Array:
        return self._ask(self.kernel.jacobian, X)

    def hidden(self, X: Matrix) -> list[Array]:
        return split_matrices(self._ask(self.kernel.hidden, X), X.shape[0], self.architecture.sizes[1:-1])


def split_matrices(values: Array, rows: int, widths: Sequence[int]) -> list[Array]:
    ends = np.cumsum(widths) * rows
    return [values[end - rows * width : end].reshape(rows, width) for width, end in zip(widths, ends, strict=True)]
