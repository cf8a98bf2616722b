"""The kernels against the NumPy oracle and finite differences. test_isas.py repeats this on each instruction set."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from oracle import FUNCTIONS, HIDDEN, Oracle, flat

import cbp
from cbp._data.encoding import Encoding
from cbp._nn.objective import LocalObjective, ObjectiveSpec
from cbp._solvers.minibatch import MiniBatchSolver
from cbp._utils.pool import Pool

OBJECTIVES = [
    *((output, "squared_error") for output in FUNCTIONS),
    *((output, "cross_entropy") for output in ("softmax", "sigmoid", "tanh", "bipolar_sigmoid")),
    ("identity", "absolute_error"),
    ("softplus", cbp.Huber(0.3)),
    ("identity", cbp.Quantile(0.8)),
    ("exp", "poisson"),
]
OPTIMIZERS = [
    cbp.SGD(0.02),
    cbp.SGD(0.01, momentum=0.8, schedule="cosine"),
    cbp.SGD(0.01, momentum=0.8, nesterov=True, schedule=lambda done: 1 - done / 2),
    cbp.Adam(0.003, beta2=0.9, epsilon=1e-3),
]


def random_case(seed, output="identity", dtype="float64", rows=None, activation=None):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 2, 3, 5, 8, 15, 16, 17, 31, 33, 64, 70], rng.integers(2, 6)).tolist()
    sizes[-1] += output == "softmax"
    names = activation or rng.choice(HIDDEN, len(sizes) - 2).tolist()
    network = cbp.Network(sizes, names, output, bias=seed % 4 != 3, dtype=dtype, seed=seed)
    network.weights[-1] *= 0.3
    rows = rows or rng.choice([1, 2, 7, 16, 17, 33, 65, 150])
    return network, rng.normal(size=(rows, sizes[0])), rng.random((rows, sizes[-1]))


def objective_of(network, X, T, weights=None):
    inputs, targets = Encoding.identity(network.sizes[0]), Encoding.identity(network.sizes[-1])
    return LocalObjective(ObjectiveSpec(network.architecture, inputs, targets, "squared_error"), X, T, None, weights)


def close(actual, expected, dtype="float64"):
    tolerance = 1e-10 if dtype == "float64" else 2e-4
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * max(1e-2, np.abs(expected).max() / 10))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("output", "loss"), OBJECTIVES)
def test_every_signal_matches_the_oracle(output, loss, dtype):
    for seed in range(8):
        network, X, T = random_case(seed, output, dtype)
        oracle, step = Oracle(network), network.backprop(X, T, loss)
        (nets, ys), (error, deltas, gradients) = oracle.forward(X), oracle.backward(X, T, loss)
        ours = [*step.net, *step.y, *step.delta, *step.weight_gradients, *step.bias_gradients, step.error]
        for actual, expected in zip(ours, [*nets, *ys[1:], *deltas, *gradients, error], strict=True):
            close(actual, expected, dtype)
        close(network.forward(X), ys[-1], dtype)


@pytest.mark.parametrize("activation", HIDDEN)
@pytest.mark.parametrize(("output", "loss"), OBJECTIVES)
def test_gradient_matches_finite_differences(activation, output, loss):
    network, X, T = random_case(HIDDEN.index(activation) + 20 * len(output), output, activation=activation)
    step, start = network.backprop(X, T, loss), network.parameters.copy()
    direction = cbp.Network(network.sizes, bias=network.bias, seed=99)
    errors = []
    for sign in (1, -1):
        network.parameters[:] = start + sign * 1e-7 * direction.parameters
        errors.append(network.backprop(X, T, loss).error)
    pairs = zip(step.weight_gradients + step.bias_gradients, direction.weights + direction.biases, strict=True)
    slope = sum((gradient * along).sum() for gradient, along in pairs)
    assert (errors[0] - errors[1]) / 2e-7 == pytest.approx(slope, rel=1e-5, abs=1e-7 * (1 + step.error))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", list(FUNCTIONS)[:-1])
def test_activations_keep_their_digits_and_their_nans(name, dtype):
    network = cbp.Network([1, 1], output_activation=name, bias=False, dtype=dtype)
    network.weights[0] = 1
    sizes = np.geomspace(1e-12, 80, 500).astype(dtype).astype(float)
    x = np.concatenate([-sizes, sizes])[:, None]
    exact = {"sigmoid": 1 / (1 + np.exp(-x)), "silu": x / (1 + np.exp(-x))}.get(name, FUNCTIONS[name][0](x))
    # Far out in a tail, rounding x alone moves e^x by |x| / 2 units in the last place.
    # The baseline has no fused multiply-add, so it rounds x / ln 2 once more.
    growth = 0.25 + 0.5 * (cbp.info()["isa"] == "baseline")
    assert (abs(network.forward(x) - exact) <= abs(exact) * (8 + growth * abs(x)) * np.finfo(dtype).eps).all()
    assert not np.isnan(network.forward([[-1e15], [1e15], [-1000], [1000]])).any()
    network.weights[0] = np.nan
    assert np.isnan(network.forward(x)).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("name", "low"), [("sigmoid", 0), ("tanh", -1), ("bipolar_sigmoid", -1)])
def test_bounded_activations_reach_their_bounds_and_never_pass_them(name, low, dtype):
    network = cbp.Network([1, 1], output_activation=name, bias=False, dtype=dtype)
    network.weights[0] = 1
    y = network.forward(np.r_[-1e9, np.linspace(-100, 100, 200_001), 1e9][:, None])
    assert (y.min(), y.max()) == (low, 1)
    np.testing.assert_allclose(y[[0, -1], 0], [low, 1], atol=2 * np.finfo(dtype).eps)


def test_cross_entropy_is_exact_for_confident_mistakes():
    for output, T, expected in [("softmax", [[0, 1]], 2000), ("sigmoid", [[0, 1]], 2000)]:
        network = cbp.Network([1, 2], output_activation=output, bias=False, dtype="float32")
        network.weights[0] = [[1000, -1000]]
        assert network.backprop([[1]], T, "cross_entropy").error == expected


@pytest.mark.parametrize("batch", [1, 2, 13, 32, 100, 700, 1300])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_epochs_match_the_oracle(optimizer, batch):
    for seed, (output, loss) in enumerate([OBJECTIVES[0], ("softmax", "cross_entropy"), OBJECTIVES[9], OBJECTIVES[15]]):
        network, X, T = random_case(seed + batch, output, rows=3 * batch // 2 + 20)
        weights, decay = (np.random.default_rng(seed).random(len(X)) + 0.5, 0.1) if seed % 2 else (None, 0)
        T, task = (np.eye(T.shape[1])[T.argmax(1)], "classification") if output == "softmax" else (T, "regression")
        model = cbp.train(
            X, T, task=task, init=network, loss=loss, optimizer=optimizer, epochs=3, batch_size=batch, shuffle=False,
            weight_decay=decay, sample_weight=weights,
        )  # fmt: skip
        oracle = Oracle(network)
        close(model.history.loss, oracle.minibatch(X, T, optimizer, 3, batch, loss, decay, weights))
        close(flat(model.network), oracle.flat())


@pytest.mark.parametrize("batch", [1, 40])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_wide_and_deep_networks(batch, dtype):
    rng = np.random.default_rng(0)
    for sizes in ([530, 210, 301, 9], [3, *[5] * 70, 2]):
        network = cbp.Network(sizes, "tanh", "identity", dtype=dtype)
        X, T = rng.normal(size=(300, sizes[0])), rng.normal(size=(300, sizes[-1]))
        oracle, optimizer = Oracle(network), cbp.SGD(1e-3, momentum=0.5)
        close(network.forward(X), oracle.forward(X)[1][-1], dtype)
        model = cbp.train(X[:50], T[:50], init=network, optimizer=optimizer, epochs=1, batch_size=batch, shuffle=False)
        oracle.minibatch(X[:50], T[:50], optimizer, 1, batch)
        close(flat(model.network), oracle.flat(), dtype)


@pytest.mark.parametrize("batch", [1, 7, 32, 77, 200, 600])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_layers_of_a_few_units_among_relus(batch, dtype):
    rng = np.random.default_rng(batch)
    for units in range(1, 6):
        network = cbp.Network([5, 21, units, 160, units], ["relu", "tanh", "relu"], "identity", dtype=dtype, seed=units)
        X, T = rng.normal(size=(batch + 9, 5)), rng.normal(size=(batch + 9, units))
        oracle, optimizer = Oracle(network), cbp.SGD(0.002)  # a diverging fit would magnify rounding
        model = cbp.train(X, T, init=network, optimizer=optimizer, epochs=2, batch_size=batch, shuffle=False)
        oracle.minibatch(X, T, optimizer, 2, batch)
        close(flat(model.network), oracle.flat(), dtype)


@pytest.mark.parametrize("seed", range(8))
def test_a_trainer_gives_the_loss_of_its_only_row_without_dropout(seed):
    network, X, T = random_case(seed, rows=1)
    solver = MiniBatchSolver(
        objective_of(network, X, T), network.parameters, cbp.SGD(), batch_size=1, epochs=1, threads=1, dropout=0.5
    )
    close(solver.trainer.row_loss(), ((Oracle(network).forward(X)[1][-1] - T) ** 2).sum() / 2)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_row_has_the_same_bits_alone_and_among_others(dtype):
    for seed in range(12):
        network, X, _ = random_case(seed, ["softmax", "tanh"][seed % 2], dtype, rows=300)
        together = network.forward(X)
        for rows in (slice(0, 1), slice(297, 300), slice(5, 44)):
            assert_array_equal(network.forward(X[rows]), together[rows])


@pytest.mark.parametrize("kind", ["f2", "f4", "f8", ">f8", "i1", "i2", "i4", "i8", "u1", "u2", ">u4", "u4", "u8", "?"])
def test_any_element_type_and_layout_reads_alike(kind):
    for columns in (3, 5, 9, 21):
        network = cbp.Network([columns, 4, 2], "tanh")
        X = np.random.default_rng(1).integers(-9 * (kind[0] in "fi"), 9, (40, columns)).astype(kind)
        expected = network.forward(X.astype(float))
        layouts = [X, np.asfortranarray(X), X[::-1, ::-1].copy()[::-1, ::-1], np.repeat(X, 2, axis=1)[:, ::2]]
        for same in [*layouts, scipy.sparse.csr_array(X.astype(float))]:
            assert_array_equal(network.forward(same), expected)
            assert_array_equal(network.forward(same[:1]), expected[:1])


@pytest.mark.parametrize("batch", [1, 37, 600])
@pytest.mark.parametrize("bias", [True, False])
def test_sparse_rows_train_as_dense_ones(batch, bias):
    rng = np.random.default_rng(batch)
    X = rng.normal(size=(min(30 * batch, 700), 512)) * (rng.random(512) < 0.9)
    X[1:] *= rng.random(X[1:].shape) < 0.02
    X[5] = 0
    network, T = cbp.Network([512, 19, 2], "tanh", "identity", bias), rng.normal(size=(len(X), 2))
    oracle, sparse = Oracle(network), scipy.sparse.csr_array(X)
    model = cbp.train(
        sparse, T, init=network, optimizer=OPTIMIZERS[3], epochs=2, batch_size=batch, shuffle=False, weight_decay=0.1
    )
    oracle.minibatch(X, T, OPTIMIZERS[3], 2, batch, decay=0.1)
    close(flat(model.network), oracle.flat())
    close(model.predict(sparse), oracle.forward(X)[1][-1])


@pytest.mark.parametrize("output", ["identity", "softmax", "tanh"])
def test_gauss_newton_sums_match_a_jacobian_from_the_oracle(output):
    rng = np.random.default_rng(0)
    network = cbp.Network([4, 9, 5, 3], ["silu", "tanh"], output)
    X, T, weights = rng.normal(size=(203, 4)), rng.random((203, 3)), rng.random(203)
    oracle, rows = Oracle(network), []
    for x, t, weight in zip(X[:, None], T, weights, strict=True):
        o = oracle.forward(x)[1][-1]
        for k in range(3):
            gradients = oracle.backward(x, o - np.eye(3)[k])[2]
            layers = [np.vstack(pair).ravel() for pair in zip(gradients[:3], gradients[3:], strict=True)]
            rows.append(np.sqrt(weight) * np.concatenate([*layers, [t[k] - o[0, k]]]))
    close(objective_of(network, X, T, weights).gauss_newton(network.parameters, 1, Pool()), np.transpose(rows) @ rows)


def test_input_jacobian_matches_finite_differences():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70, 3)) * [1, 100, 0.01]
    for y, scale in [(rng.normal(size=(70, 2)) * 50, "steps"), (np.arange(70) % 3, "standard")]:
        model = cbp.train(X, y, hidden=(9, 7), activation="silu", scale=scale, ensemble=2, epochs=3, dtype="float64")
        steps = np.diag(1e-6 * X.std(0))
        slopes = [(model.outputs(X + step) - model.outputs(X - step)) / (2 * step.sum()) for step in steps]
        assert_allclose(model.jacobian(X) * X.std(0), np.stack(slopes, axis=2) * X.std(0), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("batch", [96, 1100])
def test_any_thread_count_gives_the_same_bits(batch):
    """Asks the solver directly, because `cbp.train` uses no more threads than cores."""
    rng = np.random.default_rng(0)
    network = cbp.Network([40, 150, 90, 3], "relu", "identity", dtype="float32")
    objective = objective_of(network, rng.normal(size=(1500, 40)), rng.normal(size=(1500, 3)))
    results = []
    for threads in (1, 2, 3, 8):
        solver = MiniBatchSolver(
            objective, network.parameters, cbp.Adam(), batch_size=batch, epochs=1, threads=threads, dropout=0.2
        )
        while (loss := solver.advance(threads)) is None:
            pass
        error, gradient = objective.loss_and_gradient(network.parameters, threads)
        sums = [loss, error, objective.loss(network.parameters, threads)]
        results.append(np.concatenate([solver.parameters(), gradient, sums]))
        assert_array_equal(results[-1], results[0])


@pytest.mark.parametrize("batch", [1, 50])
def test_dropout_silences_its_share_and_keeps_the_mean(batch):
    """With y = 1 in each hidden unit, one SGD step moves an output weight by the share of rows that kept its unit."""
    network = cbp.Network([1, 4000, 1], "identity", "identity", bias=False)
    network.weights[0], network.weights[1] = 1, 0
    ones = np.ones(batch)
    model = cbp.train(
        ones, ones, task="regression", init=network, optimizer=cbp.SGD(1), batch_size=batch, epochs=1, dropout=0.25
    )
    kept = model.network.weights[1] * 0.75
    assert kept.mean() == pytest.approx(0.75, abs=0.02)
    assert kept.var() == pytest.approx(0.25 * 0.75 / batch, rel=0.1)


@pytest.mark.parametrize("windows", [{}, {"run": 7, "window": 21}])
def test_a_shuffled_epoch_meets_each_row_once_in_a_new_order(windows):
    """Row i alone feeds weight i, and the rate grows with the step, so the weights spell out the order."""
    network = cbp.Network([100, 1], output_activation="identity", bias=False)
    objective, orders = objective_of(network, np.eye(100), np.ones((100, 1))), []
    for seed in range(200):
        optimizer = cbp.SGD(100, schedule=lambda done: done)
        solver = MiniBatchSolver(
            objective, np.zeros(100), optimizer, batch_size=1, epochs=1, threads=1, seed=seed, **windows
        )
        solver.advance(1)
        orders.append(solver.parameters().round())
        assert sorted(orders[-1]) == list(range(100))
    assert np.abs(np.mean(orders, axis=0) - 49.5).max() < 9
