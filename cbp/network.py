"""A bare multilayer perceptron: its weights, a forward pass and a backward pass, with no scaling."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbp import losses
from cbp._config.activations import Activation, OutputActivation
from cbp._data.encoding import Encoding
from cbp._data.input_checks import require_usable
from cbp._data.matrix import as_matrix, is_sparse
from cbp._nn.objective import LocalObjective, ObjectiveSpec
from cbp._nn.predictor import Predictor, new_buffer, split_matrices
from cbp._utils import checks, threads
from cbp._utils.checks import Array, DType
from cbp.architecture import Architecture

__all__ = ["Backprop", "Network"]


class _LayerViews(Sequence[Array]):
    """An array for each layer. Assigning to one copies into it, so `net.weights[0] -= step` works."""

    def __init__(self, views: list[Array]) -> None:
        self._views = views

    def __len__(self) -> int:
        return len(self._views)

    def __getitem__(self, h: Any) -> Any:
        return self._views[h]

    def __setitem__(self, h: int, values: Any) -> None:
        if np.ndim(values) and np.shape(values) != self._views[h].shape:
            raise ValueError(f"layer {h} has the shape {self._views[h].shape}, not {np.shape(values)}")
        self._views[h][...] = values

    def __add__(self, others: Sequence[Array]) -> list[Array]:
        return [*self, *others]

    def __repr__(self) -> str:
        return repr(self._views)

    def assign(self, layers: Sequence[Any]) -> None:
        if [np.shape(values) for values in layers] != [view.shape for view in self._views]:
            raise ValueError(
                f"expected arrays of the shapes {[view.shape for view in self._views]}, one for each layer"
            )
        for h, values in enumerate(layers):
            self[h] = values


@dataclass(frozen=True, eq=False)
class Backprop:
    """The signals and gradients of one forward and backward pass, as `Network.backprop` returns them.

    Each list has an array for each layer after the input.

    Attributes:
        net: The weighted sums before the activation, of shape (rows, units).
        y: The units' outputs, f(net).
        delta: −∂E/∂net.
        error: E, the loss summed over rows.
        weight_gradients: ∂E/∂weights, shaped like the weights.
        bias_gradients: ∂E/∂biases.

    Example:
        >>> import cbp
        >>> step = cbp.Network([2, 3, 1]).backprop([[0.5, -1.0]], [[1.0]])
        >>> [delta.shape for delta in step.delta]
        [(1, 3), (1, 1)]
    """

    net: list[Array]
    y: list[Array]
    delta: list[Array]
    error: float
    weight_gradients: list[Array]
    bias_gradients: list[Array]


class Network:
    """A bare multilayer perceptron with random starting weights, and no scaling or encoding.

    Layer h, from 0, computes net = y @ weights[h] + biases[h], and then y = f(net).
    `cbp.train(X, y, init=network)` trains a copy.

    Args:
        sizes: The number of inputs, and then of each layer's units, such as [2, 3, 1].
        activation: One name, or one for each hidden layer.
        output_activation: An activation, "softmax" or "exp".
        bias: False for units without biases.
        dtype: "float32" or "float64".
        seed: The random seed of the starting weights.

    Example:
        >>> import cbp
        >>> network = cbp.Network([2, 3, 1], activation="tanh")
        >>> [weights.shape for weights in network.weights]
        [(2, 3), (3, 1)]
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: Activation | Sequence[Activation] = "sigmoid",
        output_activation: OutputActivation = "sigmoid",
        bias: bool = True,
        dtype: DType = "float64",
        seed: int = 0,
    ) -> None:
        architecture = Architecture.checked(sizes, activation, output_activation, bias, dtype)
        self._adopt(architecture, architecture.draw(checks.whole("seed", seed, 0)))

    @classmethod
    def from_parameters(cls, architecture: Architecture, parameters: Array) -> "Network":
        """A network with a copy of these weights and biases.

        Args:
            architecture: The layers, as another network's attribute `architecture` gives them.
            parameters: A flat vector, in the order of `parameters`.

        Returns:
            The new network.

        Example:
            >>> import cbp
            >>> network = cbp.Network([2, 3, 1])
            >>> halved = cbp.Network.from_parameters(network.architecture, network.parameters / 2)
        """
        network = cls.__new__(cls)
        network._adopt(architecture, parameters)
        return network

    def _adopt(self, architecture: Architecture, parameters: Array) -> None:
        self.architecture, self._buffer = architecture, new_buffer(architecture)
        self.parameters[:] = parameters

    def __reduce__(self) -> tuple[Any, ...]:
        return Network.from_parameters, self.__getstate__()

    def __getstate__(self) -> tuple[Architecture, Array]:
        """skops saves and restores this, since it will not call `from_parameters`."""
        return self.architecture, self.parameters

    def __setstate__(self, state: tuple[Architecture, Array]) -> None:
        self._adopt(*state)

    def __repr__(self) -> str:
        return (
            f"Network({list(self.sizes)}, activation={self.activation!r}, "
            f"output_activation={self.output_activation!r}, bias={self.bias}, dtype={self.architecture.dtype!r})"
        )

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of inputs, and then of each layer's units."""
        return self.architecture.sizes

    @property
    def activation(self) -> tuple[str, ...]:
        """The activation function of each hidden layer."""
        return self.architecture.activation

    @property
    def output_activation(self) -> str:
        """The activation function of the last layer."""
        return self.architecture.output_activation

    @property
    def bias(self) -> bool:
        """Whether the units have biases."""
        return self.architecture.bias

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the weights and the arithmetic: float32 or float64."""
        return self._buffer.dtype

    @property
    def parameters(self) -> Array:
        """A writable flat view: each layer's weights row by row, and then its biases."""
        return self._buffer[: self.architecture.parameter_count]

    @property
    def weights(self) -> _LayerViews:
        """A writable matrix for each layer: `weights[h][i, j]` joins unit i to unit j of the next layer."""
        return _LayerViews(self.architecture.split(self.parameters)[0])

    @weights.setter
    def weights(self, layers: Sequence[Any]) -> None:
        self.weights.assign(layers)

    @property
    def biases(self) -> _LayerViews:
        """A writable vector for each layer; read-only zeros if `bias=False`."""
        return _LayerViews(self.architecture.split(self.parameters)[1])

    @biases.setter
    def biases(self, layers: Sequence[Any]) -> None:
        self.biases.assign(layers)

    @property
    def thresholds(self) -> tuple[Array, ...]:
        """Minus the biases: the weights of the textbook's constant input -1. Read-only."""
        return tuple(np.broadcast_to(0 - biases, biases.shape) for biases in self.biases)

    @functools.cached_property
    def _predictor(self) -> Predictor:
        outputs = Encoding.identity(self.sizes[-1])
        inputs = Encoding.identity(self.sizes[0])
        return Predictor(self.architecture, [self._buffer], inputs, outputs.centre, outputs.factor)

    def forward(self, X: Any) -> Array:
        """The forward pass.

        Args:
            X: An array or a sparse matrix of shape (rows, inputs), or one row.

        Returns:
            The output layer's values, of shape (rows, outputs).

        Example:
            >>> import cbp
            >>> network = cbp.Network([2, 1], output_activation="identity")
            >>> network.parameters[:] = 3, 2, 1
            >>> network.forward([[1, 10]]).tolist()
            [[24.0]]
        """
        outputs = self._predictor.try_array(X) if type(X) is np.ndarray else None
        if outputs is None:
            outputs = self._predictor.outputs(as_matrix(X, "X", self.sizes[0]))
        return outputs.astype(self._buffer.dtype, copy=False)

    def backprop(self, X: Any, T: Any, loss: losses.Loss = "squared_error") -> Backprop:
        """One forward and backward pass, which leaves the weights as they are.

        Args:
            X: An array or a sparse matrix of shape (rows, inputs), or one row.
            T: The targets, of shape (rows, outputs); for classes, one-hot rows.
            loss: As for `cbp.train`. Squared error is ½ (t − y)².

        Returns:
            A `Backprop`, with the error, each layer's signals, and the gradients.

        Example:
            >>> import cbp
            >>> network, X, T = cbp.Network([2, 3, 1]), [[0, 1], [1, 1]], [[1], [0]]
            >>> before = network.backprop(X, T)
            >>> network.weights[1] -= 0.1 * before.weight_gradients[1]
            >>> network.backprop(X, T).error < before.error
            True
        """
        architecture, loss = self.architecture, losses.checked(loss)
        losses.require_fit(loss, self.output_activation)
        X, T = as_matrix(X, "X", self.sizes[0]), as_matrix(T.toarray() if is_sparse(T) else T, "T", self.sizes[-1])
        if X.shape[0] != len(T) or not len(T):
            raise ValueError(f"X and T need the same number of rows, at least one; they have {X.shape[0]} and {len(T)}")
        spec = ObjectiveSpec.unscaled(architecture, loss)
        require_usable(X, None, spec.inputs, architecture.dtype)
        require_usable(T, None, spec.targets, architecture.dtype, "T")
        if loss == "poisson" and T.min() < 0:
            raise ValueError("loss='poisson' needs targets T of at least 0")

        objective, thread_count = LocalObjective(spec, X, T), threads.share(threads.default_count())
        error, gradient = objective.loss_and_gradient(self.parameters, thread_count)
        values = objective.engine.trace(objective.examples, self.parameters, thread_count)
        signals = split_matrices(values, len(T), [size for size in self.sizes[1:] for _ in range(3)])
        return Backprop(
            signals[::3], signals[1::3], signals[2::3], error, *architecture.split(architecture.cast(gradient))
        )
