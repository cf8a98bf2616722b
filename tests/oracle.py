"""Back-propagation as the textbook writes it, in plain NumPy. It shares no code with cbp."""

import numpy as np


def logistic(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


def softmax(x):
    powers = np.exp(x - x.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


# name: (f(net), f'(net, y))
FUNCTIONS = {
    "sigmoid": (logistic, lambda x, y: y * (1 - y)),
    "bipolar_sigmoid": (lambda x: np.tanh(x / 2), lambda x, y: (1 - y**2) / 2),
    "tanh": (np.tanh, lambda x, y: 1 - y**2),
    "relu": (lambda x: np.maximum(x, 0), lambda x, y: 1.0 * (x > 0)),
    "leaky_relu": (lambda x: np.where(x > 0, x, 0.01 * x), lambda x, y: np.where(x > 0, 1, 0.01)),
    "silu": (lambda x: x * logistic(x), lambda x, y: logistic(x) * (1 + x * (1 - logistic(x)))),
    "softplus": (lambda x: np.logaddexp(0, x), lambda x, y: logistic(x)),
    "identity": (lambda x: x, lambda x, y: np.ones_like(x)),
    "exp": (np.exp, lambda x, y: y),
    "softmax": (softmax, None),
}
HIDDEN = list(FUNCTIONS)[:-2]


def loss_and_pull(loss, output, t, o):
    """Each output's loss, and -dE/do."""
    r = t - o
    if loss == "squared_error":
        return r**2 / 2, r
    if loss == "absolute_error":
        return abs(r), np.sign(r)
    if loss == "poisson":
        return t * np.log(np.where(t > 0, t, 1) / o) - r, t / o - 1
    if loss == "cross_entropy" and output == "softmax":
        return -t * np.log(o), t / o
    if loss == "cross_entropy":
        q, p, slope = (t, o, 1) if output == "sigmoid" else ((1 + t) / 2, (1 + o) / 2, 0.5)
        return -q * np.log(p) - (1 - q) * np.log1p(-p), slope * (q / p - (1 - q) / (1 - p))
    if hasattr(loss, "delta"):
        return np.where(abs(r) <= loss.delta, r**2 / 2, loss.delta * (abs(r) - loss.delta / 2)), r.clip(
            -loss.delta, loss.delta
        )
    return np.maximum(loss.q * r, (loss.q - 1) * r), np.where(r > 0, loss.q, loss.q - 1)


def encode(z, fill, features):
    """The dense inputs. Shapes are numbered linear, soft, one-hot, missing, ramp."""
    inputs = []
    for shape, column, slope, offset, gain in features:
        missing = np.isnan(z[:, column])
        u = slope * np.where(missing, fill[column], z[:, column]) + offset
        inputs.append(gain * [u, u / np.sqrt(1 + u * u), u == 0, missing, u.clip(0, 1)][shape])
    return np.column_stack(inputs).astype(float)


def bfloat16(x):
    """Rounded to 8 significant bits, with ties to even."""
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.rint(256 * fraction), exponent - 8)


class Oracle:
    def __init__(self, network, rounded=()):
        """The products of the layers numbered in `rounded` have bfloat16 operands."""
        self.operand = [bfloat16 if h in rounded else np.asarray for h in range(len(network.weights))]
        self.W = [np.array(w, float) for w in network.weights]
        self.b = [np.array(b, float) for b in network.biases]
        self.names = [*network.activation, network.output_activation]
        self.bias = network.bias

    def forward(self, X):
        nets, ys = [], [np.asarray(X, float)]
        for W, b, name, operand in zip(self.W, self.b, self.names, self.operand, strict=True):
            nets.append(operand(ys[-1]) @ operand(W) + b)
            ys.append(FUNCTIONS[name][0](nets[-1]))
        return nets, ys

    def backward(self, X, T, loss="squared_error", weights=None):
        """E, each layer's delta, and dE/dW followed by dE/db."""
        nets, ys = self.forward(X)
        weights = np.ones((len(X), 1)) if weights is None else weights[:, None]
        losses, pull = loss_and_pull(loss, self.names[-1], T, ys[-1])
        pull, deltas = pull * weights, []
        for h in reversed(range(len(self.W))):
            y = ys[h + 1]
            if self.names[h] == "softmax":
                deltas.insert(0, y * (pull - (pull * y).sum(1, keepdims=True)))
            else:
                deltas.insert(0, pull * FUNCTIONS[self.names[h]][1](nets[h], y))
            deltas[0] = self.operand[h](deltas[0])
            pull = deltas[0] @ self.operand[h](self.W[h]).T
        gradients = [-operand(y).T @ delta for y, delta, operand in zip(ys, deltas, self.operand, strict=False)]
        return (losses * weights).sum(), deltas, gradients + [-delta.sum(0) * self.bias for delta in deltas]

    def flat(self, arrays=None):
        return np.concatenate([array.ravel() for array in arrays or self.W + self.b])

    def set_flat(self, values):
        for array in self.W + self.b:
            array[...], values = values[: array.size].reshape(array.shape), values[array.size :]

    def mask(self):
        return self.flat([np.ones_like(W) for W in self.W] + [np.zeros_like(b) for b in self.b])

    def gradient(self, X, T, loss="squared_error", weights=None):
        error, _, gradients = self.backward(X, T, loss, weights)
        return error, self.flat(gradients)

    def minibatch(self, X, T, optimizer, epochs, batch, loss="squared_error", decay=0.0, weights=None, lazy=False):
        """SGD or Adam in the rows' own order. Returns each epoch's mean loss.

        Where `lazy` marks an input that is 0 throughout a batch, Adam only decays its weights.
        """
        weights = np.ones(len(X)) if weights is None else weights / weights.mean()
        m = v = t = 0
        history, steps = [], epochs * -(-len(X) // batch)
        for _ in range(epochs):
            history.append(0)
            for at in range(0, len(X), batch):
                rows, w = slice(at, at + batch), self.flat()
                error, g = self.gradient(X[rows], T[rows], loss, weights[rows])
                history[-1] += error / len(X)
                g /= len(X[rows])
                schedule = {"constant": lambda _: 1, "cosine": lambda u: (1 + np.cos(np.pi * u)) / 2}
                rate = optimizer.learning_rate * schedule.get(optimizer.schedule, optimizer.schedule)(t / steps)
                t += 1
                if hasattr(optimizer, "beta1"):
                    b1, b2 = optimizer.beta1, optimizer.beta2
                    moves = np.ones(len(w), bool)
                    moves[: self.W[0].size] = np.repeat(X[rows].any(0) | np.logical_not(lazy), self.W[0].shape[1])
                    m, v = np.where(moves, b1 * m + (1 - b1) * g, m), np.where(moves, b2 * v + (1 - b2) * g * g, v)
                    step = moves * m / (1 - b1**t) / (np.sqrt(v / (1 - b2**t)) + optimizer.epsilon)
                    self.set_flat(w - rate * (step + decay * self.mask() * w))
                else:
                    g = g + decay * self.mask() * w
                    m = optimizer.momentum * m - rate * g
                    self.set_flat(w + (optimizer.momentum * m - rate * g if optimizer.nesterov else m))
        return history


def flat(network):
    return Oracle(network).flat()
