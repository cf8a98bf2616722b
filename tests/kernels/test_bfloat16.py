"""The trainer's bfloat16 products, native or emulated, against an oracle that rounds the same operands."""

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_array_equal
from oracle import Oracle, bfloat16, flat
from test_properties import Case, TableCase, pick, valid_arguments

import cbp
from cbp import _kernels

ENGINE = _kernels.load("float32")
WIDTHS = [32, 33, 40, 47, 48, 49, 63, 64, 65, 81, 100, 197, 391]
pytestmark = pytest.mark.skipif(not ENGINE.BFLOAT16, reason="test_isas.py runs these on the other instruction sets")


def steps(network, X, T, batch, rate, threads=1):
    """The weights and the summed loss after an epoch of plain steps, in the rows' own order."""
    examples = ENGINE.Examples(*valid_arguments(ENGINE, network, X, T)["Examples"])
    trainer = ENGINE.Trainer(examples, batch, threads, "plain", bfloat16=True)
    trainer.write(0, network.parameters)
    trainer.begin(0, False)
    trainer.advance(np.full(len(X), float(rate)), threads)
    return trainer.read(0), trainer.place[2]


@pytest.mark.parametrize("seed", range(24))
def test_a_step_on_whole_numbers_is_exact(seed):
    """No sum is rounded in float32, whatever its order, while many operands are rounded and many are ties."""
    rng = np.random.default_rng(seed)
    sizes, rows = rng.choice(WIDTHS, 3).tolist(), pick(rng, [32, 33, 47, 48, 49, 64, 95, 130])
    network = cbp.Network(sizes, pick(rng, ["identity", "relu"]), "identity", bias=bool(seed % 3), dtype="float32")
    X, T = np.empty((rows, sizes[0])), np.empty((rows, sizes[2]))
    network.parameters[:] = rng.random(len(network.parameters)) < 0.1
    for i, array in enumerate([X, T, *network.weights]):
        largest = 300 if i == seed % 4 else 1
        array[:] = rng.integers(-largest, largest + 1, array.shape) * (rng.random(array.shape) < 2 / array.shape[1])
    oracle, bound = Oracle(network, (0, 1)), Oracle(network)
    bound.set_flat(abs(bound.flat()))
    is_exact = bound.gradient(abs(X), -abs(T))[1] < 2**23
    assert is_exact.mean() > 0.9
    expected = oracle.flat() - np.float32(1 / rows) * oracle.gradient(X, T)[1].astype("f4")
    network.parameters[:], _ = steps(network, X, T, rows, 1)
    assert_array_equal(flat(network)[is_exact], expected.astype("f4")[is_exact])


def test_rounding_at_the_ends_of_the_range():
    """With δ = 1 in one sample and zero weights, a step copies that sample's rounded inputs into the weights."""
    network = cbp.Network([32, 32], output_activation="identity", bias=False, dtype="float32")
    network.weights[0] = 0
    X, T = np.zeros((32, 32), "f4"), np.eye(32)
    X[:, :8] = [1 + 2**-8, 1 + 3 * 2**-8, -1 - 2**-8 - 2**-23, 2 - 2**-8, 3e38, -1e-35, 2.0**-126 - 2.0**-149, 1e-40]
    weights = steps(network, X, T, 32, 32)[0].reshape(32, 32)
    assert_array_equal(weights.T, np.where(abs(X) < 2.0**-126, 0, bfloat16(X.astype(float))))
    for bits in (0x7FFFFFFF, 0xFFFFFFFF, 0x7F800001, 0x7F800000, 0x7F7FFFFF):  # NaNs, infinity, and what rounds to it
        X.view("u4")[0, 0] = bits
        assert np.isnan(steps(network, X, T, 32, 32)[1])


def gradient_errors(kind, seed):
    """For two steps of a random case: the gradient's distance from the oracle's, as a share of rounding's effect."""
    rng = np.random.default_rng(seed)
    batch = pick(rng, [32, 33, 48, 63, 64, 81, 130, 257, 530])
    widths = [pick(rng, [5, *WIDTHS]), *rng.choice(WIDTHS, 2).tolist(), pick(rng, [1, 7, 31, 32, 50])]
    case = kind(seed, "float32", batch + pick(rng, [9, 16, 17, 29]), widths, sparse=False)
    first = int(kind is TableCase and case.has_runs)
    rounded = [h for h, weights in enumerate(case.network.weights) if min(weights.shape) >= 32 and h >= first]
    trainer = ENGINE.Trainer(case.examples, batch, 1, "adam", epsilon=1e-8, decay=1, bfloat16=True)
    trainer.write(0, case.parameters)
    trainer.begin(0, False)
    for rows in (slice(batch), slice(batch, None)):
        case.network.parameters[:] = trainer.read(0)
        call = case.met[rows], case.T[rows], case.loss, None if case.weights is None else case.weights[rows]
        expected, plain = (Oracle(case.network, layers).gradient(*call)[1] for layers in (rounded, ()))
        trainer.advance(np.array([1e-3]), 1)
        gradient = -len(call[0]) * case.in_oracle_order(trainer.read(1))  # with β₁ = 0, Adam's first moment
        yield norm(gradient - expected) / norm(plain - expected)


@pytest.mark.parametrize("kind", [Case, TableCase])
def test_gradients_match_the_oracle(kind):
    """Now and then an operand near a tie rounds the other way in float64, and changes all that follows in its row."""
    errors = [error for seed in range(24) for error in gradient_errors(kind, seed)]
    assert (np.quantile(errors, [0.5, 0.9, 1]) < [0.002, 0.1, 2]).all()


@pytest.mark.parametrize(
    ("kind", "widths", "sparse"),
    [
        (Case, (61, 64, 64, 3), False),
        (Case, (201, 100, 49, 9), False),
        (Case, (900, 70, 70), True),
        (TableCase, (13, 200, 33, 3), False),
    ],
)
def test_threads_change_no_bits_and_dropout_silences_the_same_units(kind, widths, sparse):
    case = kind(1, "float32", 1300, widths, sparse)
    for batch in (77, 600):
        settings = ("momentum", 0.01)
        options = {"beta1": 0.9, "dropout": 0.2, "penalty": 0.1, "by_weight": True}
        alone, loss = case.trained(batch, 1, *settings, bfloat16=True, **options)
        for threads in (2, 3):
            together = case.trained(batch, threads, *settings, bfloat16=True, **options)
            assert_array_equal(together[0], alone)
            assert together[1] == loss
        full, _ = case.trained(batch, 1, *settings, **options)
        assert 0 < norm(alone - full) < 0.01 * norm(full - case.parameters)


@pytest.mark.parametrize("seed", range(8))
def test_each_step_reads_the_weights_that_the_last_one_left(seed):
    """A new trainer rounds all the weights anew, so it shows any copy that an update failed to refresh."""
    rng = np.random.default_rng(seed)
    network = cbp.Network(rng.choice(WIDTHS, 3).tolist(), "tanh", "identity", bias=bool(seed % 3), dtype="float32")
    batch = pick(rng, [32, 100, 600])
    X, T = rng.normal(size=(2 * batch, network.sizes[0])), rng.normal(size=(2 * batch, network.sizes[-1]))
    at_once, _ = steps(network, X, T, batch, 0.1, threads=2)
    for rows in (slice(batch), slice(batch, None)):
        network.parameters[:], _ = steps(network, X[rows], T[rows], batch, 0.1)
    assert_array_equal(at_once, network.parameters)


@pytest.mark.parametrize(
    ("widths", "batch", "is_rounded"),
    [((32, 32), 32, True), ((31, 32), 32, False), ((32, 31), 32, False), ((32, 32), 31, False), ((32, 32), 1, False)],
)
def test_narrow_layers_and_small_batches_stay_float32(widths, batch, is_rounded):
    case = Case(4, "float32", 100, widths, sparse=False)
    assert tuple(case.network.sizes) == widths
    rounded, full = (case.trained(batch, 1, "plain", 1e-3, bfloat16=flag)[0] for flag in (True, False))
    assert np.array_equal(rounded, full) != is_rounded


def test_float64_has_no_bfloat16():
    with pytest.raises(ValueError, match="no bfloat16"):
        Case(0, "float64").trained(32, 1, "plain", 0.1, bfloat16=True)
