"""Mapped and wide sparse X: the same results as plain arrays, without the memory."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse

import cbp
from cbp._data.summary import summarise
from cbp._solvers import minibatch

QUICK = {"hidden": 8, "epochs": 1, "optimizer": "adam", "weight_decay": 0, "dropout": 0}


def rows_and_targets(rows, columns):
    X = np.random.default_rng(0).standard_normal((rows, columns), np.float32)
    return X, X[:, 0] - X[:, 1]


def mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(minibatch, "WINDOW_BYTES", 1 << 15)
    monkeypatch.setattr(minibatch, "RUN_BYTES", 1 << 9)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, lambda X: (X * 100).astype(np.int16)])
@pytest.mark.parametrize("options", [{}, {"scale": "steps", "validation": 0.2}, {"optimizer": "lbfgs", "epochs": 2}])
def test_a_mapped_array_gives_the_same_bits(tmp_path, small_windows, layout, options):
    X, y = rows_and_targets(3000, 8)
    X, on_disk = np.ascontiguousarray(layout(X)), mapped(layout(X), tmp_path)
    model, reference = (cbp.train(rows, y, **QUICK | options) for rows in (on_disk, X))
    assert np.array_equal(model.network.parameters, reference.network.parameters)
    assert np.array_equal(model.predict(on_disk), reference.predict(X))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": False},
        {"scale": "soft"},
        {"validation": 0.2, "sample_weight": np.arange(100_000) % 3},
        {"optimizer": "lbfgs"},
    ],
)
def test_a_mapped_array_is_not_copied(tmp_path, options):
    X, y = rows_and_targets(100_000, 200)
    X = mapped(X, tmp_path)
    cbp.train(X[:100], y[:100], hidden=2, epochs=1, optimizer="lbfgs")  # so that imports are not counted

    def work():
        model = cbp.train(X, y, checkpoint=tmp_path / "fit", **QUICK | options)
        assert model.predict(X).shape == y.shape

    assert peak_bytes(work) < X.nbytes / 2  # the sample for quantiles takes 32 MB


def test_windows_still_mix_sorted_rows(small_windows):
    X, y = rows_and_targets(20_000, 8)
    X, y = X[np.argsort(y)], np.sort(y) > 0
    model = cbp.train(X, y, **QUICK | {"optimizer": cbp.Adam(0.01)})
    assert model.score(X, y) > 0.97


def test_windows_meet_every_row_once(small_windows):
    X, y = rows_and_targets(5003, 8)
    start = cbp.Network([8, 1], output_activation="identity")
    model = cbp.train(X, y, init=start, optimizer=cbp.SGD(1e-300), epochs=2, batch_size=50)
    assert model.history.loss == pytest.approx([0.5 * np.mean((start.forward(X)[:, 0] - y) ** 2)] * 2, rel=1e-12)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_streamed_statistics_match_numpy(form):
    random = np.random.default_rng(0)
    X = random.normal(5, 2, (60_000, 40)) * (random.random((60_000, 40)) < 0.6)
    index, weights = np.arange(0, 60_000, 2), random.random(30_000)
    found, mean = summarise(form(X), index, weights), np.average(X[index], 0, weights)
    np.testing.assert_allclose(found.mean, mean)
    np.testing.assert_allclose(found.deviation**2, np.average((X[index] - mean) ** 2, 0, weights))
    assert np.array_equal([found.low, found.high], [X[index].min(0), X[index].max(0)])


@pytest.mark.parametrize("optimizer", [cbp.Adam(0.01), cbp.SGD(0.1, momentum=0.9), cbp.LBFGS()])
def test_sparse_rows_take_the_exact_dense_steps(optimizer):
    X = scipy.sparse.random_array((300, 500), density=0.01, format="csr", random_state=np.random.default_rng(0))
    options = {"hidden": 6, "epochs": 3, "optimizer": optimizer, "weight_decay": 0.01, "dtype": "float64"}
    sparse, dense = (cbp.train(rows, X.sum(axis=1), scale=False, **options) for rows in (X, X.toarray()))
    np.testing.assert_allclose(sparse.network.parameters, dense.network.parameters, atol=1e-9)


def test_wide_sparse_rows_stay_sparse_and_uncentred():
    X = (
        scipy.sparse.random_array((5000, 100_000), density=2e-4, format="csr", random_state=np.random.default_rng(0))
        * 1000
    )
    y, models = np.arange(5000) % 2, []
    assert peak_bytes(lambda: models.append(cbp.train(X, y, **QUICK | {"epochs": 3}))) < 110e6  # dense, 4,000e6
    assert models[0].score(X, y) > 0.95
    assert not models[0]._state.components[0].spec.inputs.centre.any()
