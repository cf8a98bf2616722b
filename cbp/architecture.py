"""A network's shape, without its weights. It is not public, but pickles of networks name it in this place."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cbp import _kernels
from cbp._config import activations
from cbp._config.resolved import ResolvedConfig
from cbp._utils import checks
from cbp._utils.checks import Array

if TYPE_CHECKING:
    from cbp._kernels.engine import Layers

# Starting weights have the variance gain / fan_in, which keeps the signal's size from layer to layer.
_GAINS = {"relu": 2.0, "leaky_relu": 2.0, "silu": 2.0, "softplus": 2.0, "sigmoid": 4.0, "bipolar_sigmoid": 4.0}
_DRAWN_TOGETHER = 1 << 15  # so that their bits stay in the cache


@dataclass(frozen=True)
class Architecture:
    """A network's shape. Its flat parameters hold each layer's (fan_in, fan_out) weights by rows, then any biases."""

    sizes: tuple[int, ...]
    activation: tuple[str, ...]  # of each hidden layer
    output_activation: str
    bias: bool
    dtype: str

    @classmethod
    def checked(cls, sizes: Any, activation: Any, output_activation: Any, bias: Any, dtype: Any) -> "Architecture":
        if not isinstance(sizes, list | tuple | range | np.ndarray) or len(sizes) < 2:
            raise ValueError(f"sizes must list the units of the input and of each layer, like [2, 3, 2], not {sizes!r}")
        architecture = cls(
            tuple(checks.whole("each of sizes", size, 1) for size in sizes),
            activations.for_layers(activations.hidden_names(activation), len(sizes) - 2),
            activations.named("output_activation", output_activation, activations.OUTPUT),
            checks.flag("bias", bias),
            checks.precision(dtype),
        )
        size = architecture.parameter_count * architecture.itemsize
        checks.require_memory(size, f"a network of sizes {architecture}", "choose smaller sizes")
        return architecture

    @classmethod
    def of(cls, config: ResolvedConfig, inputs: int, outputs: int) -> "Architecture":
        names = activations.for_layers(config.activation, len(config.hidden))
        return cls((inputs, *config.hidden, outputs), names, config.output_activation, config.bias, config.dtype)

    def __str__(self) -> str:
        return "-".join(map(str, self.sizes))

    @property
    def outputs(self) -> int:
        return self.sizes[-1]

    @property
    def itemsize(self) -> int:
        return 4 if self.dtype == "float32" else 8

    @property
    def parameter_count(self) -> int:
        return int(self.count_parameters(self.sizes, self.bias))

    @staticmethod
    def count_parameters(sizes: Sequence[float], bias: bool = True) -> float:
        """The sizes may be fractions, as in an estimate of work."""
        return sum((fan_in + bias) * fan_out for fan_in, fan_out in itertools.pairwise(sizes))

    def kernel(self) -> "Layers":
        return _kernels.load(self.dtype).Layers(self.sizes, (*self.activation, self.output_activation), self.bias)

    def cast(self, parameters: Array) -> Array:
        """In the network's precision; a weight that is too large for it becomes infinite."""
        if parameters.dtype == self.dtype:
            return parameters
        with np.errstate(over="ignore"):
            return parameters.astype(self.dtype)

    def split(self, parameters: Array) -> tuple[list[Array], list[Array]]:
        """Views of each layer's weights and biases. Absent biases are read-only zeros."""
        weights, biases, at = [], [], 0
        for fan_in, fan_out in itertools.pairwise(self.sizes):
            layer = parameters[at : at + (fan_in + self.bias) * fan_out].reshape(-1, fan_out)
            weights.append(layer[:fan_in])
            biases.append(layer[fan_in] if self.bias else np.broadcast_to(parameters.dtype.type(0), fan_out))
            at += layer.size
        return weights, biases

    def weight_mask(self) -> Array:
        """1 for each weight and 0 for each bias."""
        mask = np.zeros(self.parameter_count)
        for weights in self.split(mask)[0]:
            weights[:] = 1
        return mask

    def draw(self, seed: int, member: int = 0) -> Array:
        """Random starting parameters, the same in both precisions to rounding."""
        parameters = _kernels.load(self.dtype).new_reals(self.parameter_count)
        generator, at = np.random.PCG64([seed, member]), 0
        for first in range(0, len(parameters), _DRAWN_TOGETHER):
            part = parameters[first : first + _DRAWN_TOGETHER]
            # 16 bits are plenty for a starting weight, and a quarter of the generator's work.
            part[:] = generator.random_raw(-(-len(part) // 4)).view(np.int16)[: len(part)]
        gains = [_GAINS.get(name, 1.0) for name in self.activation] + [1.0]
        for (fan_in, fan_out), gain in zip(itertools.pairwise(self.sizes), gains, strict=True):
            layer = slice(at, at + (fan_in + self.bias) * fan_out)
            parameters[layer] *= math.sqrt(3 * gain / fan_in) / 2**15
            at = layer.stop
        return parameters
