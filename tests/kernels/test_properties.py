"""Seeded random cases and deliberate misuse, put straight to the compiled engine. The sanitizers run these too."""

import contextlib
import gc
import itertools
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal
from oracle import HIDDEN, Oracle, encode
from test_kernels import OBJECTIVES, close

import cbp
from cbp import _kernels
from cbp._data.encoding import Shape

WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 65, 100, 270]
ROWS = [1, 2, 3, 4, 9, 31, 32, 33, 63, 64, 65, 130, 257, 530]
ELEMENTS = ["f4", "f8", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda X: X[::-1].copy()[::-1],
    lambda X: X[:, ::-1].copy()[:, ::-1],
    lambda X: np.repeat(X, 3, axis=0)[2::3],
    lambda X: np.repeat(X, 2, axis=1)[:, 1::2],
    lambda X: np.hstack([X[:, :1], X])[:, 1:],
]
REFUSALS = (TypeError, ValueError, IndexError, AttributeError, OverflowError, MemoryError)


def pick(rng, options):
    return options[rng.integers(len(options))]


def csr(X, index_type):
    X = scipy.sparse.csr_array(X)
    return SimpleNamespace(
        shape=X.shape, data=X.data.copy(), indices=X.indices.astype(index_type), indptr=X.indptr.astype(index_type)
    )


def draw_rows(rng, rows, columns, sparse):
    """Random values as plain float64, and the same as a user might hold them."""
    element = np.dtype(pick(rng, ELEMENTS[:2] if sparse else ELEMENTS))
    values = rng.normal(size=(rows, columns)) * 1.5
    if sparse:
        values *= rng.random(values.shape) < pick(rng, [0, 0.03, 0.1, 0.6])
    values = (values if element.kind in "fi" else abs(values).round()).astype(element)
    return values.astype(float), csr(values, pick(rng, ["i4", "i8"])) if sparse else pick(rng, LAYOUTS)(values)


class Case:
    """A random network, data and options: `inputs` and `T` for the oracle, and the same for the engine."""

    def __init__(self, seed, dtype=None, rows=None, widths=None, sparse=None):
        rng = self.rng = np.random.default_rng(seed)
        self.dtype = dtype or pick(rng, ["float32", "float64"])
        self.engine = _kernels.load(self.dtype)
        sizes = list(widths or rng.choice(WIDTHS, rng.integers(2, 5)).tolist())
        self.draw_inputs(rows or pick(rng, ROWS), sizes[0], rng.random() < 0.3 if sparse is None else sparse)
        # Rounding in float32 can carry a value across a kink, where the slope jumps.
        smooth = self.dtype == "float32"
        hidden = [name for name in HIDDEN if not (smooth and "relu" in name)]
        objectives = [
            (output, loss)
            for output, loss in OBJECTIVES
            if not (smooth and ("relu" in output or loss == "absolute_error" or isinstance(loss, cbp.Quantile)))
        ]
        output, self.loss = pick(rng, objectives)
        sizes[0], sizes[-1] = self.inputs.shape[1], sizes[-1] + (output == "softmax")
        names = rng.choice(hidden, len(sizes) - 2).tolist()
        self.network = cbp.Network(sizes, names, output, bias=bool(rng.integers(4)), dtype=self.dtype, seed=seed)
        self.network.weights[-1] *= 0.2
        self.parameters = self.network.parameters.copy()
        self.layers = self.engine.Layers(sizes, [*names, output], self.network.bias)
        self.draw_examples()

    def draw_inputs(self, rows, columns, sparse):
        rng = self.rng
        values, self.X = draw_rows(rng, rows, columns, sparse)
        scaling = rng.integers(2 if sparse and rng.random() < 0.7 else 4)
        centre = rng.normal(size=columns) * 0.3 if scaling > 1 else np.zeros(columns)
        factor = rng.uniform(0.3, 0.8, columns) if scaling else np.ones(columns)
        self.inputs, features = (values - centre) * factor, []
        if scaling == 3:
            for _ in range(pick(rng, WIDTHS)):
                features.append(
                    (pick(rng, [Shape.LINEAR, Shape.SOFT]), int(rng.integers(columns)), *rng.uniform(-1, 1, 3))
                )
            self.inputs = encode(self.inputs, centre, features)
        self.encoder = self.engine.Encoder(centre, factor, np.full(columns, np.nan), features)

    def draw_examples(self):
        rng, outputs = self.rng, self.network.sizes[-1]
        self.index = rng.integers(len(self.inputs), size=len(self.inputs) + 2) if rng.random() < 0.3 else None
        self.met = self.inputs if self.index is None else self.inputs[self.index]
        self.weights = rng.uniform(0.5, 1.5, len(self.met)) if rng.random() < 0.5 else None
        if self.weights is not None:
            self.weights /= self.weights.mean()
        if rng.random() < 0.4:
            targets = rng.integers(outputs, size=len(self.met), dtype=np.int32)
            self.T = np.eye(outputs)[targets]
        else:
            targets = pick(rng, LAYOUTS)(rng.random((len(self.met), outputs), pick(rng, ["f4", "f8"])))
            self.T = targets.astype(float)
        name = self.loss if isinstance(self.loss, str) else type(self.loss).__name__.lower()
        parameter = float(getattr(self.loss, "delta", getattr(self.loss, "q", 0)))
        self.examples = self.engine.Examples(
            self.layers, self.X, self.encoder, self.index, targets, self.engine.Encoder(*identity(outputs)), 0,
            self.weights, name, np.full(outputs, parameter), np.inf,
        )  # fmt: skip

    def predictor(self, threads=1, members=None):
        spare = np.full(self.engine.WEIGHT_SLACK, np.nan, self.dtype)
        buffers = [np.concatenate([parameters, spare]) for parameters in members or [self.parameters]]
        units = identity(self.network.sizes[-1])
        return self.engine.Predictor(self.layers, buffers, self.encoder, *units, lambda: threads)

    def trained(self, batch, threads, method, rate, order=None, **options):
        """The parameters and the summed loss after one epoch."""
        trainer = self.engine.Trainer(self.examples, batch, threads, method, **options)
        trainer.write(0, self.parameters)
        trainer.begin(0, True, order)
        trainer.advance(np.full(len(self.met), rate), threads)
        return trainer.read(0), trainer.place[2]

    def in_oracle_order(self, parameters):
        weights, biases = self.network.architecture.split(parameters)
        return np.concatenate([array.ravel() for array in [*weights, *biases]])


def ramps(column, edges):
    return [(Shape.RAMP, column, 1 / (high - low), -low / (high - low), 1) for low, high in itertools.pairwise(edges)]


def one_hots(column, codes):
    return [(Shape.ONE_HOT, column, 1, -float(code), 1) for code in codes]


class TableCase(Case):
    """Columns of bins and of codes, in runs long and short, among other inputs. `coded` marks the long one-hot runs."""

    def draw_inputs(self, rows, columns, sparse):
        rng, groups = self.rng, []
        z, fill = np.empty((rows, 1 + columns % 7)), np.zeros(1 + columns % 7)
        for c in range(len(fill)):
            if rng.random() < 0.5:
                edges = np.cumsum(rng.integers(1, 9, pick(rng, [3, 8, 9, 17, 33, 49]))) / 32 - 2
                z[:, c] = np.where(rng.random(rows) < 0.3, rng.choice(edges, rows), rng.normal(size=rows) * 2)
                groups.append(ramps(c, edges))
            else:
                codes = np.cumsum(rng.integers(1, pick(rng, [2, 4]), pick(rng, [1, 7, 8, 9, 70, 400]))) - 1
                z[:, c], fill[c] = rng.choice([*codes[:12], *rng.integers(-2, codes[-1] + 3, 9), 0.5], rows), -1
                groups.append(one_hots(c, codes))
            z[rng.random(rows) < 0.1, c] = np.nan
            if columns % 3:
                groups += [[(shape, c, 0.01, 0.2, 0.7)] for shape in (Shape.LINEAR, Shape.SOFT, Shape.MISSING)]
        groups = [groups[i] for i in rng.permutation(len(groups))]
        self.coded = np.array([item[0] == Shape.ONE_HOT and len(group) >= 8 for group in groups for item in group])
        self.has_runs = any(len(group) >= 8 for group in groups)
        features = list(itertools.chain(*groups))
        self.X = csr(z, "i4") if sparse else pick(rng, LAYOUTS)(z)
        self.z, self.inputs = z, encode(z, fill, features)
        self.encoder = self.engine.Encoder(*identity(len(fill)), fill, features)


def identity(columns):
    return np.zeros(columns), np.ones(columns)


@pytest.mark.parametrize("seed", range(120))
@pytest.mark.parametrize("kind", [Case, TableCase])
def test_predictions_match_the_oracle(kind, seed):
    case = kind(seed)
    ys = Oracle(case.network).forward(case.inputs)[1]
    close(case.predictor().outputs(case.X), ys[-1], case.dtype)
    if len(ys) > 2:
        close(case.predictor().hidden(case.X), np.concatenate([y.ravel() for y in ys[1:-1]]), case.dtype)
    case.network.parameters[:] *= -0.5
    mean = (ys[-1] + Oracle(case.network).forward(case.inputs)[1][-1]) / 2
    close(case.predictor(3, [case.parameters, case.network.parameters]).outputs(case.X), mean, case.dtype)


@pytest.mark.parametrize("seed", range(200, 320))
@pytest.mark.parametrize("kind", [Case, TableCase])
def test_sums_match_the_oracle(kind, seed):
    case = kind(seed)
    oracle, call = Oracle(case.network), (case.examples, case.parameters, 1 + seed % 3)
    nets, ys = oracle.forward(case.met)
    error, deltas, gradients = oracle.backward(case.met, case.T, case.loss, case.weights)
    total, gradient = case.engine.total_gradient(*call)
    close([total, case.engine.total_loss(*call)], error, case.dtype)
    close(case.in_oracle_order(gradient), oracle.flat(gradients), case.dtype)
    signals = [signal for layer in zip(nets, ys[1:], deltas, strict=True) for signal in layer]
    close(case.engine.trace(*call), oracle.flat(signals), case.dtype)


@pytest.mark.parametrize("seed", range(400, 520))
@pytest.mark.parametrize("kind", [Case, TableCase])
def test_an_epoch_matches_the_oracle(kind, seed):
    case = kind(seed)
    decay, rate = pick(case.rng, [0, 0.3]), 0.1 / (20 + max(case.network.sizes))
    optimizer, method, options = pick(
        case.rng,
        [
            (cbp.SGD(rate), "plain", {"penalty": decay}),
            (cbp.SGD(rate, momentum=0.5), "momentum", {"penalty": decay, "beta1": 0.5}),
            (cbp.SGD(rate, momentum=0.5, nesterov=True), "nesterov", {"penalty": decay, "beta1": 0.5}),
            (
                cbp.Adam(rate, beta1=0.8, beta2=0.9, epsilon=0.1, schedule="constant"),
                "adam",
                {"decay": decay, "beta1": 0.8, "beta2": 0.9, "epsilon": 0.1},
            ),
        ],
    )
    batch = pick(case.rng, [size for size in [1, 1, *ROWS] if 70 * size > len(case.met)])
    order, oracle = case.rng.permutation(len(case.met)), Oracle(case.network)
    weights = None if case.weights is None else case.weights[order]
    [loss] = oracle.minibatch(case.met[order], case.T[order], optimizer, 1, batch, case.loss, decay, weights)
    parameters, total = case.trained(batch, 1 + seed % 3, method, rate, order, **options)
    close(total / len(order), loss, case.dtype)
    close(case.in_oracle_order(parameters), oracle.flat(), case.dtype)


@pytest.mark.parametrize("seed", range(600, 630))
def test_derivatives_agree_with_one_another(seed):
    """Jᵀe is minus the squared error's gradient, and the Jacobian by the inputs gives a small step's effect."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice(WIDTHS[:12], rng.integers(2, 5)).tolist()
    network, engine = cbp.Network(sizes, "silu", "tanh", bias=bool(seed % 3), seed=seed), _kernels.load("float64")
    values, X = draw_rows(rng, pick(rng, ROWS[:-2]), sizes[0], seed % 4 == 0)
    arguments = valid_arguments(engine, network, X, rng.random((len(values), sizes[-1])))
    examples = engine.Examples(*arguments["Examples"])
    rows = engine.jacobian_rows(examples, network.parameters, 0, len(values), [])
    close(rows[:-1] @ rows[-1], -engine.total_gradient(examples, network.parameters, 1)[1])
    step, predictor = rng.normal(size=sizes[0]), engine.Predictor(*arguments["Predictor"])
    change = predictor.outputs(values + 1e-6 * step) - predictor.outputs(values - 1e-6 * step)
    assert predictor.jacobian(X) @ step == pytest.approx(change / 2e-6, abs=1e-7)


@pytest.mark.parametrize(
    ("kind", "widths", "rows", "sparse"),
    [
        (Case, (4, 16, 2), 30_000, False),
        (Case, (200, 300, 9), 1100, False),
        (Case, (900, 200, 3), 1500, True),
        (TableCase, (13, 200, 30, 3), 3000, False),
    ],
)
def test_threads_change_no_bits(kind, widths, rows, sparse):
    """Large enough for helpers to start. Callers also share one predictor and one set of examples."""
    case = kind(1, "float32", rows, widths, sparse)
    predictors = {threads: case.predictor(threads) for threads in (1, 4)}

    def work(threads):
        return (
            predictors[threads].outputs(case.X),
            predictors[threads].hidden(case.X),
            *case.engine.total_gradient(case.examples, case.parameters, threads),
            case.engine.total_loss(case.examples, case.parameters, threads),
            *case.trained(600, threads, "adam", 1e-3, beta1=0.9, beta2=0.9, epsilon=1e-8, decay=0.1, lazy=True),
            *case.trained(300, threads, "momentum", 1e-3, beta1=0.9, dropout=0.1, penalty=0.1, by_weight=True),
        )

    with ThreadPoolExecutor(2) as pool:
        alone, *teams = pool.map(work, [1, 4, 4])
    assert np.isfinite(alone[-1])
    for team in teams:
        for actual, expected in zip(team, alone, strict=True):
            assert_array_equal(actual, expected)


def valid_arguments(engine, network, X, T, index=None):
    sizes, names = network.sizes, [*network.activation, network.output_activation]
    layers, encoder = engine.Layers(sizes, names, network.bias), engine.Encoder(*identity(sizes[0]))
    targets = T, engine.Encoder(*identity(sizes[-1])), 0
    examples = [layers, X, encoder, index, *targets, np.ones(len(T)), "squared_error", np.ones(sizes[-1]), np.inf]
    return {
        "Layers": [sizes, names, network.bias],
        "Encoder": [*identity(3), np.zeros(3), [(Shape.SOFT, 2, 1, 0, 1)]],
        "Examples": examples,
        "Trainer": [engine.Examples(*examples), 2, 1, "adam"],
        "Predictor": [layers, [network._buffer], encoder, *identity(sizes[-1]), lambda: 1],
    }


def small_problem(X=None, index=None):
    """The engine, a network, and good arguments for each of the engine's classes."""
    engine, network = _kernels.load("float64"), cbp.Network([3, 4, 2], "tanh")
    X = np.arange(15.0).reshape(5, 3) if X is None else X
    return engine, network, valid_arguments(engine, network, X, np.ones((5, 2)), index)


class Overstated(np.ndarray):
    def __len__(self):
        return 5


def sparse_with(**changes):
    return SimpleNamespace(**{**vars(csr(np.eye(5, 3), "i4")), **changes})


MALFORMED = [
    sparse_with(data=None),
    sparse_with(indices=None),
    sparse_with(indptr=None),
    sparse_with(data=np.ones(2)),
    sparse_with(data=np.ones(3, int)),
    sparse_with(data=np.ones(6)[::2]),
    sparse_with(indices=np.array([0, 1, 3], "i4")),
    sparse_with(indices=np.array([0, -1, 2], "i4")),
    sparse_with(indices=np.array([0, 1, 2], "i2")),
    sparse_with(indices=np.array([0, 1, 2], "i8")),
    sparse_with(indices=np.array([1, 0, 2], "i4"), indptr=np.array([0, 2, 2, 3, 3, 3], "i4")),
    sparse_with(indptr=np.array([0, 2, 1, 3, 3, 3], "i4")),
    sparse_with(indptr=np.array([-1, 1, 2, 3, 3, 3], "i4")),
    sparse_with(indptr=np.array([0, 1, 2, 3, 3, 4], "i4")),
    sparse_with(shape=(6, 3)),
    sparse_with(shape=(-1, 3)),
    sparse_with(shape=(5, 4)),
    sparse_with(shape=(2**63 - 1, 3)),
]
JUNK = [
    *(None, "", "soft", -1, 0, 3, 2**31 - 1, 2**62, 2**64, -(2**63), np.nan, [], [None], [[1]], [0, 1], (2**60, 1, 1)),
    *(np.ones(shape) for shape in [(), 0, 1, 5, (0, 3), (5, 0), (1, 2), (5, 3, 1), (4, 3)]),
    *(np.ones((5, 3), element) for element in ["f2", ">f8", "c16", "O", "U2", "M8[s]", "m8[s]"]),
    *(np.full(5, value, element) for value in (-1, 2**30) for element in ("i4", "i8")),
    *(np.ones(shape).view(Overstated) for shape in [(), 1, (1, 2)]),
    np.zeros(121, "u1")[1:].view("f8").reshape(5, 3),
    np.broadcast_to(1.0, 999),
    np.broadcast_to(np.int8(1), (2**61, 3)),
    [(Shape.SOFT, 3, 1, 0, 1)],
    *MALFORMED,
]


def calls_on(engine, network, built):
    """Each function that uses this object, with good arguments."""
    if isinstance(built, engine.Examples):
        sums = [
            (getattr(engine, name), [built, network.parameters, 1])
            for name in ("total_loss", "total_gradient", "trace")
        ]
        return [*sums, (engine.jacobian_rows, [built, network.parameters, 1, 4, []])]
    if isinstance(built, engine.Trainer):
        return [
            (built.write, [0, network.parameters, 1]),
            (built.begin, [0, True, np.arange(5)]),
            (lambda place: setattr(built, "place", place), [(1, 1, 0)]),
            (built.advance, [np.ones(2), 1]),
            (built.read, [0, True]),
        ]
    if isinstance(built, engine.Predictor):
        return [(method, [np.ones((5, 3))]) for method in (built.outputs, built.hidden, built.jacobian)]
    return []


def with_junk(arguments):
    return ([*arguments[:i], junk, *arguments[i + 1 :]] for i in range(len(arguments)) for junk in JUNK)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # older NumPy, on an array in place of a number
@pytest.mark.parametrize("name", ["Layers", "Encoder", "Examples", "Trainer", "Predictor"])
def test_any_argument_is_refused_or_harmless(name):
    engine, network, valid = small_problem()
    kind, refused = getattr(engine, name), 0
    for arguments in with_junk(valid[name]):
        try:
            built = kind(*arguments)
        except REFUSALS:
            refused += 1
            continue
        for function, good in calls_on(engine, network, built):
            function(*good)
    assert refused > len(JUNK) * len(valid[name]) / 2
    calls = calls_on(engine, network, kind(*valid[name]))
    for function, good in calls:
        for arguments in with_junk(good):
            with contextlib.suppress(*REFUSALS):
                function(*arguments)
            for other, others in calls:
                other(*others)
    with pytest.raises(TypeError):
        kind.__new__(kind)
    with pytest.raises(TypeError):  # a subclass's __del__ could keep an object whose checks had failed
        type("Subclass", (kind,), {})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("run", [ramps(0, np.arange(18.0)), one_hots(0, range(17))])
def test_any_number_in_a_run_or_its_column_is_harmless(run, dtype):
    engine, network, built = _kernels.load(dtype), cbp.Network([17, 3, 2], dtype=dtype), 0
    numbers = [np.nan, np.inf, -np.inf, 0, -1, 0.5, 1e-320, 1e30, -1e300, 2**21 - 1, -(2**21), 2**31, 2**63, None, ""]
    X = np.array(numbers[:-2], float)[:, None]
    arguments = valid_arguments(engine, network, np.ones((len(X), 17)), np.ones((len(X), 2)))
    for at, field, number in itertools.product([slice(0, 1), slice(8, 9), slice(16, 17), slice(17)], range(5), numbers):
        features = list(run)
        features[at] = [(*feature[:field], number, *feature[field + 1 :]) for feature in features[at]]
        try:
            encoder = engine.Encoder(*identity(1), np.full(1, np.nan), features)
        except REFUSALS:
            continue
        built += 1
        arguments["Examples"][1:3], arguments["Predictor"][2] = (X, encoder), encoder
        examples, predictor = engine.Examples(*arguments["Examples"]), engine.Predictor(*arguments["Predictor"])
        engine.total_gradient(examples, network.parameters, 1)
        for batch in (1, len(X)):
            trainer = engine.Trainer(examples, batch, 1, "adam", lazy=True)
            trainer.begin(0, True)
            trainer.advance(np.ones(len(X)), 1)
        assert predictor.outputs(X[:3]) is predictor.outputs(X) is None
    assert built > 150


@pytest.mark.parametrize("X", MALFORMED)
def test_a_malformed_sparse_matrix_is_refused(X):
    engine, _, valid = small_problem(sparse_with())
    with pytest.raises((TypeError, ValueError)):
        engine.Predictor(*valid["Predictor"]).outputs(X)
    with pytest.raises((TypeError, ValueError)):
        small_problem(X)


@pytest.mark.parametrize("part", ["index", "indices", "indptr"])
@pytest.mark.parametrize("density", [0.05, 0.5])
def test_indices_edited_after_the_check_stay_in_bounds(part, density):
    rng, engine, network = np.random.default_rng(0), _kernels.load("float64"), cbp.Network([600, 5, 1])
    X, index = csr(rng.random((40, 600)) < density, "i8"), np.arange(40)
    X.data = X.data.astype(float)
    examples = engine.Examples(*valid_arguments(engine, network, X, np.ones((40, 1)), index)["Examples"])
    edited = index if part == "index" else getattr(X, part)
    edited[:] = rng.choice([-(2**40), -1, 0, 7, 599, 2**40], len(edited))
    assert np.isfinite(engine.total_gradient(examples, network.parameters, 1)[1]).all()


def test_the_engine_keeps_its_arrays_alive():
    engine, network, valid = small_problem(np.ones((5000, 3)), np.arange(5) * 1000)
    examples, predictor = engine.Examples(*valid["Examples"]), engine.Predictor(*valid["Predictor"])
    parameters, outputs = network.parameters.copy(), network.forward(np.ones((5, 3)))
    del network, valid
    gc.collect()
    _reuse_the_memory = [np.full(size, np.nan) for size in [*range(1, 99), 15_000] * 8]
    assert_array_equal(predictor.outputs(np.ones((5, 3))), outputs)
    close(engine.total_loss(examples, parameters, 1), ((1 - outputs) ** 2).sum() / 2)


@pytest.mark.parametrize("sizes", [[2**44, 2], [2, 2**63], [2**32, 2**32], [2**22, 2**22, 2**22]])
def test_sizes_that_would_overflow_are_refused(sizes):
    with pytest.raises(MemoryError):
        _kernels.load("float32").Layers(sizes, ["tanh"] * (len(sizes) - 1), True)


@pytest.fixture
def vast():
    """Makes arrays in files that are mostly holes, so only the pages in use take room."""
    if sys.platform == "win32":
        pytest.skip("files have no holes by default")
    with contextlib.ExitStack() as files:
        yield lambda count, kind: np.memmap(files.enter_context(tempfile.TemporaryFile()), kind, "w+", shape=count)


def assert_reads_as(values, X, index=None):
    engine, network, valid = small_problem(X, index)
    error, gradient = engine.total_gradient(engine.Examples(*valid["Examples"]), network.parameters, 1)
    oracle = Oracle(network)
    expected = oracle.gradient(values, np.ones((5, 2)))
    close([error, np.abs(gradient).sum()], [expected[0], np.abs(expected[1]).sum()])
    if index is None:
        close(engine.Predictor(*valid["Predictor"]).outputs(X), oracle.forward(values)[1][-1])


@pytest.mark.parametrize("strides", [(2**30 + 1, 1), (1, 2**31 + 1)])
def test_offsets_past_32_bits(vast, strides):
    X = as_strided(vast(2**32 + 99, "u1"), (5, 3), strides)
    X[:] = values = np.arange(15).reshape(5, 3)
    assert_reads_as(values, X)
    assert_reads_as(values[::-1, ::-1], X[::-1, ::-1])


def test_row_numbers_past_32_bits(vast):
    X, index = as_strided(vast(2**32 + 99, "u1"), (2**32 + 90, 3), (1, 1)), np.arange(5) * (2**30 + 3)
    X[index] = values = np.arange(15).reshape(5, 3)
    assert_reads_as(values, X, index)


def test_sparse_entries_past_31_bits(vast):
    first = 2**31 - 2
    X = SimpleNamespace(shape=(5, 3), data=vast(first + 5, "f4"), indices=vast(first + 5, "i8"))
    X.data[first:], X.indices[first:], X.indptr = 2, [0, 1, 2, 0, 1], first + np.arange(6)
    assert_reads_as(2 * np.eye(3)[[0, 1, 2, 0, 1]], X)


def test_step_numbers_past_32_bits():
    """So late, Adam's bias correction is 1, and its first step from rest has a size known in advance."""
    engine, _, valid = small_problem()
    trainer = engine.Trainer(*valid["Trainer"], beta1=0.9, beta2=0.75)
    trainer.begin(0, False)
    trainer.place = 0, 2**32, 0
    trainer.advance(np.ones(1), 1)
    assert trainer.place[1] == 2**32 + 1
    close(trainer.read(0)[-2:], 0.1 / np.sqrt(0.25))
