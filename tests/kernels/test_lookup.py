"""The lookup first layer against the dense form, beyond the random cases of test_properties.py."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle import Oracle, encode
from test_kernels import close
from test_properties import Case, TableCase, csr, identity, one_hots, pick, ramps

import cbp
from cbp._data.encoding import Shape

ADAM = {"beta1": 0.8, "beta2": 0.9, "epsilon": 0.1}
EDGES = np.arange(9) / 4 - 1
NEAR_RUNS = {
    "bins with a hole": ramps(0, EDGES) + ramps(0, EDGES + 2.001),
    "bins that overlap": ramps(0, EDGES) + ramps(0, EDGES + 1.999),
    "bins that descend": ramps(0, EDGES[::-1]),
    "bins in reverse": ramps(0, EDGES)[::-1],
    "bins with a gain": [(*feature[:4], 0.5) for feature in ramps(0, EDGES)],
    "bins of two columns": ramps(0, EDGES) + ramps(1, EDGES + 2),
    "many bins": ramps(0, np.linspace(-2, 2, 600)),
    "codes with a repeat": one_hots(1, [*range(8), *range(7, 15)]),
    "codes in reverse": one_hots(1, range(8))[::-1],
    "negative codes": one_hots(1, range(-4, 4)),
    "codes that are not whole": one_hots(1, np.arange(8) / 2),
    "codes with a slope": [(Shape.ONE_HOT, 1, 2, -code, 1) for code in range(8)],
    "codes far apart": one_hots(1, [*range(8), 4103, *range(8200, 8208)]),
    "large codes": one_hots(1, 2**21 + np.arange(-9, 9)),
    "thousands of codes": one_hots(1, range(5000)),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", NEAR_RUNS)
def test_inputs_at_the_limits_of_a_run_match_the_dense_form(name, dtype):
    features = NEAR_RUNS[name]

    class Given(Case):
        def draw_inputs(self, rows, columns, sparse):
            codes = [*np.arange(-10, 20) / 2, 1e-10, 4103, 4999, 5000, 8200, *(2**21 + np.arange(-14, 14) / 2)]
            self.X = np.column_stack([self.rng.uniform(-2, 4, rows), np.resize(codes, rows)])
            self.inputs = encode(self.X, np.zeros(2), features)
            self.encoder = self.engine.Encoder(*identity(2), np.zeros(2), features)

    case = Given(0, dtype, 600, (2, 5, 2))
    oracle = Oracle(case.network)
    close(case.predictor().outputs(case.X), oracle.forward(case.inputs)[1][-1], dtype)
    gradient = case.engine.total_gradient(case.examples, case.parameters, 1)[1]
    close(case.in_oracle_order(gradient), oracle.gradient(case.met, case.T, case.loss, case.weights)[1], dtype)


@pytest.mark.parametrize("seed", range(40))
def test_a_row_has_the_same_bits_alone_and_among_others(seed):
    case = TableCase(seed, rows=300, sparse=False)
    predictor = case.predictor(members=[case.parameters, -case.parameters / 2])
    together = predictor.outputs(case.X)
    for rows in (slice(0, 1), slice(297, 300), slice(7, 16), slice(5, 44)):
        assert_array_equal(predictor.outputs(case.X[rows]), together[rows])


def test_a_table_too_large_for_the_cache_gives_the_same_results():
    """Its runs are then taken in groups, and an ensemble's members in separate sweeps."""
    features = [item for c in range(21) for item in [(Shape.SOFT, c, 1, 0, 1), *ramps(c, np.linspace(-2, 2, 49))]]

    class Large(Case):
        def draw_inputs(self, rows, columns, sparse):
            self.X = self.rng.normal(size=(rows, columns))
            self.inputs = encode(self.X, np.zeros(columns), features)
            self.encoder = self.engine.Encoder(*identity(columns), np.zeros(columns), features)

    case = Large(0, "float64", 100, (21, 70, 2))
    outputs = []
    for factor in (1, -1, 0.5):
        case.network.parameters[:] = factor * case.parameters
        outputs.append(Oracle(case.network).forward(case.inputs)[1][-1])
    predictor = case.predictor(members=[factor * case.parameters for factor in (1, -1, 0.5)])
    together = predictor.outputs(case.X)
    close(together, np.mean(outputs, axis=0))
    for rows in (1, 5):
        assert_array_equal(predictor.outputs(case.X[:rows]), together[:rows])


def test_predictions_follow_edits_to_the_weights():
    case = TableCase(3, rows=40)
    buffer = case.network._buffer
    predictor = case.engine.Predictor(case.layers, [buffer], case.encoder, *identity(case.T.shape[1]), lambda: 1)
    predictor.outputs(case.X)
    case.network.weights[0] *= -1
    close(predictor.outputs(case.X), Oracle(case.network).forward(case.inputs)[1][-1], case.dtype)


class SparseCase(Case):
    def draw_inputs(self, rows, columns, sparse):
        self.inputs = self.rng.normal(size=(rows, 3 * columns + 40))
        self.inputs *= self.rng.random(self.inputs.shape) < 0.03
        self.X, self.coded = csr(self.inputs, "i4"), True
        self.encoder = self.engine.Encoder(*identity(self.inputs.shape[1]))


def start(case, batch, **options):
    trainer = case.engine.Trainer(case.examples, batch, 1, "adam", **ADAM, **options)
    trainer.write(0, case.parameters)
    return trainer


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("kind", [TableCase, SparseCase])
def test_lazy_steps_match_the_oracle(kind, seed):
    """The decays include those whose pending factor nears 0, is 0, and is negative."""
    case = kind(seed)
    rate, rows = 0.1 / (20 + max(case.network.sizes)), len(case.met)
    batch = pick(case.rng, [size for size in [1, 1, 2, 7, 33, 600] if 70 * size > rows])
    decay = pick(case.rng, [0, 0.01, 0.01, 0.01, 0.4, 1, 1.2]) / rate
    trainer, oracle = start(case, batch, decay=decay, lazy=True), Oracle(case.network)
    oracle.minibatch(case.met, case.T, cbp.Adam(rate, **ADAM), 2, batch, case.loss, decay, case.weights, case.coded)
    for epoch in range(2):
        trainer.begin(epoch, False)
        trainer.advance(np.full(rows, rate), 1)
        assert trainer.pending_decay == 1
    close(case.in_oracle_order(trainer.read(0)), oracle.flat(), case.dtype)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", [TableCase, SparseCase])
def test_weights_read_in_mid_epoch_have_their_decay(kind, seed):
    case = kind(seed, rows=65)
    trainer, oracle = start(case, 5, decay=20, lazy=True), Oracle(case.network)
    trainer.begin(0, False)
    trainer.advance(np.full(4, 1e-3), 1)
    weights = np.ones(20) if case.weights is None else case.weights[:20]
    backward = oracle.backward  # the oracle would scale these 20 weights to a mean of 1
    oracle.backward = lambda X, T, loss, w: backward(X, T, loss, w * weights.mean())
    oracle.minibatch(case.met[:20], case.T[:20], cbp.Adam(1e-3, **ADAM), 1, 5, case.loss, 20, weights, case.coded)
    close(case.in_oracle_order(trainer.read(0)), oracle.flat(), case.dtype)


@pytest.mark.parametrize("batch", [1, 40, 600])
@pytest.mark.parametrize("kind", [TableCase, SparseCase])
def test_the_penalty_counts_the_table(kind, batch):
    case = kind(2, rows=600)
    case.weights = None
    while case.weights is None or case.index is not None:
        case.draw_examples()
    trainer = start(case, batch, penalty=0.1, by_weight=True)
    trainer.begin(0, False)
    trainer.advance(np.ones(1), 1)
    squares = sum((weights.astype(float) ** 2).sum() for weights in case.network.weights)
    close(trainer.squares, squares / case.weights[:batch].mean(), case.dtype)
