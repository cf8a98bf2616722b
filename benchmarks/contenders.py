"""Each library's float32 training loop and predictor for one shape.

A trainer is called with a count of shuffled epochs, and a predictor with rows. If the job asks for bfloat16, cbp,
PyTorch and JAX train with such products, and keep their weights in float32.
"""

import warnings

import numpy as np

import cbp
from cbp._cli.bench import FUNCTIONS, numpy_training


class Job:
    def __init__(self, shape, rows, bfloat16=False):
        rng, self.bfloat16 = np.random.default_rng(0), bfloat16
        self.shape, self.classify = shape, shape.sizes[-1] > 1
        self.network = cbp.Network(
            shape.sizes, shape.activation, "softmax" if self.classify else "identity", dtype="float32"
        )
        self.layers = [(W.copy(), b.copy()) for W, b in zip(self.network.weights, self.network.biases, strict=True)]
        self.X = rng.standard_normal((rows, shape.sizes[0]), dtype=np.float32)
        scores = np.sin(self.X[:, np.arange(shape.sizes[-1]) % shape.sizes[0]]) + rng.normal(
            0, 0.3, (rows, shape.sizes[-1])
        )
        self.y = scores.argmax(axis=1) if self.classify else scores[:, 0].astype(np.float32)
        self.T = np.eye(shape.sizes[-1], dtype=np.float32)[self.y] if self.classify else self.y[:, None]
        self.adam, self.rate = isinstance(shape.optimizer, cbp.Adam), shape.optimizer.learning_rate


def cbp_trainer(job):
    shape = job.shape
    options = {"hidden": shape.sizes[1:-1], "activation": shape.activation, "optimizer": shape.optimizer}
    options["precision"] = "bfloat16" if job.bfloat16 else "full"
    return lambda epochs: cbp.train(
        job.X, job.y, epochs=epochs, batch_size=shape.batch, scale=False, progress=False, **options
    )


def numpy_trainer(job):
    rng = np.random.default_rng(0)

    def train(epochs):
        for _ in range(epochs):
            order = rng.permutation(len(job.X))
            numpy_training(job.network, job.shape, job.X.take(order, axis=0), job.T.take(order, axis=0))

    return train


def sklearn_trainer(job):
    from sklearn import neural_network

    warnings.filterwarnings("ignore", module="sklearn")
    estimator = (neural_network.MLPClassifier if job.classify else neural_network.MLPRegressor)(
        hidden_layer_sizes=job.shape.sizes[1:-1],
        activation="logistic" if job.shape.activation == "sigmoid" else job.shape.activation,
        solver="adam" if job.adam else "sgd",
        learning_rate_init=job.rate,
        batch_size=job.shape.batch,
        momentum=0,
        tol=0,
        n_iter_no_change=2**30,
    )
    return lambda epochs: estimator.set_params(max_iter=epochs).fit(job.X, job.y)


def _torch_forward(job):
    import torch

    torch.set_flush_denormal(True)
    layers = [(torch.tensor(W, requires_grad=True), torch.tensor(b, requires_grad=True)) for W, b in job.layers]
    f = getattr(torch, job.shape.activation)

    def forward(y):
        for W, b in layers[:-1]:
            y = f(torch.addmm(b, y, W))
        return torch.addmm(layers[-1][1], y, layers[-1][0])

    return forward, [tensor for layer in layers for tensor in layer]


def torch_trainer(job):
    import torch

    forward, parameters = _torch_forward(job)
    optimizer = (torch.optim.Adam if job.adam else torch.optim.SGD)(parameters, job.rate, fused=True)
    X, targets = torch.from_numpy(job.X), torch.from_numpy(job.y if job.classify else job.T)
    loss = torch.nn.functional.cross_entropy if job.classify else torch.nn.functional.mse_loss

    if job.bfloat16:
        forward = torch.autocast("cpu", torch.bfloat16)(forward)

    def train(epochs):
        for _ in range(epochs):
            for batch in torch.randperm(len(X)).view(-1, job.shape.batch):
                loss(forward(X.index_select(0, batch)).float(), targets.index_select(0, batch)).backward()
                optimizer.step()
                optimizer.zero_grad()

    return train


def jax_trainer(job):
    """Each epoch is compiled whole, as one scan over its batches."""
    import jax

    f, each = getattr(jax.nn, job.shape.activation), jax.tree.map

    def product(y, W):
        if job.bfloat16:
            return jax.numpy.dot(y.astype("bfloat16"), W.astype("bfloat16"), preferred_element_type="float32")
        return y @ W

    def mean_loss(layers, y, t):
        for h, (W, b) in enumerate(layers):
            y = product(f(y) if h else y, W) + b
        return (-t * jax.nn.log_softmax(y) if job.classify else (y - t) ** 2 / 2).sum() / len(t)

    def adam(layers, gradients, first, second, count):
        first = each(lambda old, g: old + 0.1 * (g - old), first, gradients)
        second = each(lambda old, g: old + 0.001 * (g * g - old), second, gradients)
        rate = job.rate * (1 - 0.999**count) ** 0.5 / (1 - 0.9**count)
        return (
            each(lambda w, m, v: w - rate * m / (jax.numpy.sqrt(v) + 1e-8), layers, first, second),
            first,
            second,
            count + 1,
        )

    def scan_epoch(carry, batches, X, T):
        def take_step(carry, batch):
            loss, gradients = jax.value_and_grad(mean_loss)(carry[0], X[batch], T[batch])
            if job.adam:
                return adam(carry[0], gradients, *carry[1:]), loss
            return (each(lambda w, g: w - job.rate * g, carry[0], gradients), *carry[1:]), loss

        return jax.lax.scan(take_step, carry, batches)

    compiled, rng = jax.jit(scan_epoch, donate_argnums=0), np.random.default_rng(0)
    carry = each(
        jax.numpy.array, (job.layers, each(np.zeros_like, job.layers), each(np.zeros_like, job.layers), np.float32(1))
    )
    data = jax.device_put((job.X, job.T))

    def train(epochs):
        nonlocal carry
        for _ in range(epochs):
            carry, _ = compiled(carry, rng.permutation(len(job.X)).reshape(-1, job.shape.batch).astype(np.int32), *data)
        jax.block_until_ready(carry)

    return train


def cbp_predictor(job):
    return cbp_trainer(job)(1).outputs


def numpy_predictor(job):
    f = FUNCTIONS[job.shape.activation][0]

    def predict(y):
        for h, (W, b) in enumerate(job.layers):
            y = (f(y) if h else y) @ W
            y += b
        if job.classify:
            y = np.exp(y - y.max(axis=1)[:, None])
            y /= y.sum(axis=1)[:, None]
        return y

    return predict


def sklearn_predictor(job):
    estimator = sklearn_trainer(job)(1)
    return estimator.predict_proba if job.classify else estimator.predict


def torch_predictor(job):
    import torch

    forward = _torch_forward(job)[0]
    torch.set_grad_enabled(False)
    if job.classify:
        return lambda X: forward(torch.from_numpy(X)).softmax(1).numpy()
    return lambda X: forward(torch.from_numpy(X)).numpy()


def onnxruntime_predictor(job):
    """A float32 graph of the fewest operators, which ONNX Runtime fuses."""
    import onnx
    import onnxruntime

    functions = [job.shape.activation.capitalize()] * (len(job.layers) - 1) + [
        "Softmax" if job.classify else "Identity"
    ]
    lines = [f"n{h} = Gemm(y{h}, W{h}, b{h})  y{h + 1} = {name}(n{h})" for h, name in enumerate(functions)]
    signature = f"(float[N, {job.shape.sizes[0]}] y0) => (float[N, {job.shape.sizes[-1]}] y{len(lines)})"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> mlp {signature} {{ {"  ".join(lines)} }}')
    for h, (W, b) in enumerate(job.layers):
        model.graph.initializer.extend(
            [onnx.numpy_helper.from_array(W, f"W{h}"), onnx.numpy_helper.from_array(b, f"b{h}")]
        )
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = cbp.info()["threads"]
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    return lambda X: session.run(None, {"y0": X})[0]


TRAINERS = {
    "cbp": cbp_trainer,
    "numpy": numpy_trainer,
    "sklearn": sklearn_trainer,
    "torch": torch_trainer,
    "jax": jax_trainer,
}
PREDICTORS = {
    "cbp": cbp_predictor,
    "numpy": numpy_predictor,
    "sklearn": sklearn_predictor,
    "torch": torch_predictor,
    "onnxruntime": onnxruntime_predictor,
}
