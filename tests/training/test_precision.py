"""The option `precision`, on a processor that is made to seem to have bfloat16 products, or to lack them."""

import functools
import os

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Oracle, flat

import cbp
from cbp import _kernels
from cbp._solvers import minibatch

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 33))
Y = np.sin(X[:, 0]) + X[:, 1]
PLAIN = {"hidden": (40, 35), "optimizer": cbp.Adam(0.003), "epochs": 3, "batch_size": 48, "dropout": 0.1}
QUICK = {"epochs": 3, "effort": 0.1, "batch_size": 48}
KINDS = {"exact": PLAIN, "trials": QUICK | {"hidden": 32}, "search": QUICK}
train = functools.partial(cbp.train, X, Y, precision="bfloat16")


@pytest.fixture
def processor(monkeypatch):
    def pretend(has_bfloat16):
        if has_bfloat16 and not _kernels.load("float32").BFLOAT16:
            pytest.skip("these kernels cannot emulate bfloat16")
        monkeypatch.setattr(_kernels, "has_bfloat16", lambda: has_bfloat16)

    return pretend


def weights(model):
    return np.concatenate([network.parameters for network in model.networks])


@pytest.mark.parametrize("kind", KINDS)
def test_the_options_say_what_was_used_and_repeat_the_fit(kind, processor):
    processor(False)
    full, fallen_back = cbp.train(X, Y, **KINDS[kind]), train(**KINDS[kind])
    assert full.options["precision"] == fallen_back.options["precision"] == "full"
    assert_array_equal(weights(fallen_back), weights(full))
    processor(True)
    model = train(**KINDS[kind])
    assert model.options["precision"] == "bfloat16"
    assert not np.array_equal(weights(model), weights(full))
    for fit in (model, fallen_back):
        assert_array_equal(weights(cbp.train(X, Y, **fit.options)), weights(fit))


@pytest.mark.parametrize(
    "options",
    [
        PLAIN | {"dtype": "float64"},
        KINDS["search"] | {"dtype": "float64"},
        {"hidden": 32, "optimizer": "rprop", "dtype": "float32", "epochs": 2},
        {"init": cbp.Network([33, 32, 1], "tanh", "identity"), "optimizer": cbp.Adam(), "epochs": 2},
    ],
)
def test_float64_and_full_batch_solvers_keep_full_precision(options, processor):
    processor(True)
    model = train(**options)
    assert model.options["precision"] == "full"
    assert_array_equal(weights(model), weights(cbp.train(X, Y, **options)))


@pytest.mark.parametrize("optimizer", [cbp.SGD(0.01, momentum=0.5), cbp.Adam(0.003, epsilon=0.01)])
def test_training_follows_the_rounding_oracle_and_prediction_does_not_round(optimizer, processor):
    processor(True)
    network, given = cbp.Network([33, 40, 35, 1], "tanh", "identity", dtype="float32"), np.linspace(1, 2, 200)
    options = {"epochs": 1, "batch_size": 80, "shuffle": False, "weight_decay": 0.1, "sample_weight": given}
    model, rounding, plain = (
        train(init=network, optimizer=optimizer, **options),
        Oracle(network, (0, 1)),
        Oracle(network),
    )
    for oracle in (rounding, plain):
        oracle.minibatch(X, Y[:, None], optimizer, 1, 80, decay=0.1, weights=given)
    assert norm(flat(model.network) - rounding.flat()) < 0.6 * norm(plain.flat() - rounding.flat())
    assert_allclose(model.outputs(X), Oracle(model.network).forward(X)[1][-1], atol=1e-5)


def test_a_checkpoint_resumes_to_the_same_bits_and_on_another_processor(processor, tmp_path, monkeypatch):
    monkeypatch.setattr(minibatch, "SLICE_STEPS", 2)  # so turns end in mid-epoch
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    processor(True)
    unbroken = train(**PLAIN)
    for _ in range(20):
        model = train(**PLAIN, checkpoint=tmp_path / "here", max_time=1e-9)
    assert_array_equal(weights(model), weights(unbroken))
    train(**PLAIN, checkpoint=tmp_path / "moved", max_time=1e-9)
    with pytest.raises(ValueError, match="precision"):
        train(**PLAIN, checkpoint=tmp_path / "moved", precision="full")
    processor(False)
    moved = train(**PLAIN, checkpoint=tmp_path / "moved")
    assert moved.options["precision"] == "full"
    assert_allclose(moved.predict(X), unbroken.predict(X), atol=0.05)


def test_partial_fit_of_a_loaded_model_rounds_where_it_can(processor, tmp_path):
    processor(True)
    model = train(**PLAIN)
    model.save(tmp_path / "model")
    same = cbp.load(tmp_path / "model").partial_fit(X, Y)
    assert same.options == model.options
    assert_array_equal(weights(same), weights(model.partial_fit(X, Y)))
    processor(False)
    elsewhere = cbp.load(tmp_path / "model").partial_fit(X, Y)
    assert not np.array_equal(weights(elsewhere), weights(same))
    assert_allclose(elsewhere.predict(X), same.predict(X), atol=0.05)


def test_an_estimator_passes_it_on(processor):
    processor(True)
    estimator = pytest.importorskip("cbp.sklearn", exc_type=ImportError).CBPRegressor(**PLAIN, precision="bfloat16")
    assert_array_equal(weights(estimator.fit(X, Y).model_), weights(train(**PLAIN)))
