"""`cbp bench`: the same training, from the same weights, by cbp and by vectorised NumPy."""

import platform
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from cbp import _kernels
from cbp._config.activations import Activation
from cbp._training.api import train
from cbp._utils import checks
from cbp._utils.checks import Array
from cbp.network import Network
from cbp.optimizers import SGD, Adam


class Shape(NamedTuple):
    """One case of the benchmark: a network and how it is trained."""

    sizes: tuple[int, ...]
    batch: int
    activation: Activation = "relu"
    optimizer: SGD | Adam = Adam()


SHAPES = {
    "online": Shape((8, 16, 3), 1, "sigmoid", SGD(0.01)),
    "surrogate": Shape((8, 32, 32, 1), 32, "tanh"),
    "default": Shape((20, 100, 2), 200),
    "deep": Shape((32, *[64] * 8, 1), 64),
    "tabular": Shape((54, 256, 256, 7), 256),
    "image": Shape((784, 128, 10), 128),
    "wide": Shape((784, 1024, 1024, 10), 512),
}
# name: (f, overwriting net where it can; f′ from y)
FUNCTIONS: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "relu": (lambda net: np.maximum(net, 0, out=net), lambda y: y > 0),
    "tanh": (lambda net: np.tanh(net, out=net), lambda y: 1 - y * y),
    "sigmoid": (lambda net: 1 / (1 + np.exp(-net)), lambda y: y * (1 - y)),
}


def numpy_training(network: Network, shape: Shape, X: Array, T: Array) -> Array:
    """One epoch on flat buffers, updated in place. Returns the parameters."""
    (f, slope), optimizer, w = FUNCTIONS[shape.activation], shape.optimizer, network.parameters.copy()
    gradient, mean, square, scratch = (np.zeros_like(w) for _ in range(4))
    weights, biases = network.architecture.split(w)
    weight_gradients, bias_gradients = network.architecture.split(gradient)
    for step, first in enumerate(range(0, len(X), shape.batch), 1):
        ys = [X[first : first + shape.batch]]
        for h, (W, b) in enumerate(zip(weights, biases, strict=True), 1):
            net = ys[-1] @ W
            net += b
            ys.append(f(net) if h < len(weights) else net)
        error = ys.pop()
        if network.output_activation == "softmax":
            error -= error.max(axis=1, keepdims=True)
            np.exp(error, out=error)
            error /= error.sum(axis=1, keepdims=True)
        error -= T[first : first + shape.batch]
        error *= 1 / len(error)
        for h in reversed(range(len(weights))):
            np.matmul(ys[h].T, error, out=weight_gradients[h])
            error.sum(axis=0, out=bias_gradients[h])
            if h:
                error = error @ weights[h].T
                error *= slope(ys[h])
        if isinstance(optimizer, SGD):
            w -= np.multiply(gradient, optimizer.learning_rate, out=scratch)
            continue
        mean *= optimizer.beta1
        mean += np.multiply(gradient, 1 - optimizer.beta1, out=scratch)
        square *= optimizer.beta2
        square += np.multiply(np.square(gradient, out=scratch), 1 - optimizer.beta2, out=scratch)
        correction = (1 - optimizer.beta2**step) ** 0.5
        np.divide(mean, np.add(np.sqrt(square, out=scratch), optimizer.epsilon * correction, out=scratch), out=scratch)
        w -= np.multiply(scratch, optimizer.learning_rate * correction / (1 - optimizer.beta1**step), out=scratch)
    return w


def _contenders(
    shape: Shape, steps: int, dtype: checks.DTypeName, threads: int
) -> tuple[Network, list[Callable[[], Array]]]:
    classify, rng = shape.sizes[-1] > 1, np.random.default_rng(0)
    network = Network(shape.sizes, shape.activation, "softmax" if classify else "identity", dtype=dtype)
    X = rng.standard_normal((steps * shape.batch, shape.sizes[0]), dtype=np.float32).astype(dtype, copy=False)
    y = rng.integers(shape.sizes[-1], size=len(X)) if classify else np.sin(X[:, 0])
    T = (y[:, None] == np.arange(shape.sizes[-1])).astype(dtype) if classify else y[:, None]
    options: dict[str, Any] = {"classes": range(shape.sizes[-1])} if classify else {"task": "regression"}
    options |= {"optimizer": shape.optimizer, "batch_size": shape.batch, "epochs": 1, "shuffle": False}
    return network, [
        lambda: train(X, y, init=network, threads=threads, progress=False, **options).network.parameters,
        lambda: numpy_training(network, shape, X, T),
    ]


def _disagreement(shape: Shape, steps: int, threads: int) -> float:
    """How far apart the two end, relative to how far they moved. In float64, where rounding cannot flip a ReLU."""
    network, contenders = _contenders(shape, steps, "float64", threads)
    ours, theirs = (contender() for contender in contenders)
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs - network.parameters))


def _seconds(contender: Callable[[], Array]) -> float:
    start = time.perf_counter()
    contender()
    return time.perf_counter() - start


def run(shapes: dict[str, Shape], threads: int) -> bool:
    """Prints a table, and returns whether both reached the same weights every time."""
    print(f"Microseconds per float32 step on {threads} thread(s); {platform.machine()}, {_kernels.ISA} kernels")
    print(f"{'shape':10} {'layers':28} {'batch':>5} {'cbp':>10} {'NumPy':>10} {'ratio':>8}  same weights")
    agreed = True
    with threadpool_limits(threads, "blas"):
        for name, shape in shapes.items():
            architecture = Network(shape.sizes).architecture
            steps = int(
                np.clip(1e9 / (architecture.parameter_count * (shape.batch + 16)), 6, 8192 / shape.batch**0.5 + 6)
            )
            size = 8 * shape.batch * (steps * (shape.sizes[0] + shape.sizes[-1]) + 2 * sum(shape.sizes))
            checks.require_memory(size, f"the shape {name}", "choose a smaller batch or smaller sizes")
            difference = _disagreement(shape, min(50, steps // 3), threads)
            contenders = _contenders(shape, steps, "float32", threads)[1]
            ours, theirs = np.min([list(map(_seconds, contenders)) for _ in range(2)], axis=0) * 1e6 / steps
            times = f"{ours:10.2f} {theirs:10.2f} {theirs / ours:7.1f}x"
            verdict = f"{'yes' if difference < 1e-6 else 'NO'} ({difference:.0e})"
            print(f"{name:10} {architecture!s:28} {shape.batch:5} {times}  {verdict}")
            agreed &= difference < 1e-6
    return agreed
