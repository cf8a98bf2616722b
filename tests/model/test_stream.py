"""One row after another gives what separate passes give."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import cbp
from cbp._model.partial_fit import say

random = np.random.default_rng(0)
X = random.normal(size=(340, 3))
X[310] = 4  # beyond the range
AMOUNTS = np.exp(X[:, 0] / 2 + 0.3 * np.sin(3 * X[:, 1]) + 0.1 * random.normal(size=len(X)))
LABELS = np.array(["low", "middle", "high"])[np.digitize(AMOUNTS, [0.8, 1.4])]
TABLE = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": random.choice(list("abcdefghijkl"), len(X))})
CASES = {
    "sgd": (X, AMOUNTS, {"hidden": 4, "optimizer": cbp.SGD(0.001, momentum=0.5), "dropout": 0.2}),
    "float32 rows": (X.astype(np.float32), LABELS, {"hidden": 4, "optimizer": cbp.Adam(), "ensemble": 2}),
    "unscaled": (X, AMOUNTS, {"hidden": 4, "scale": False}),
    "class weights": (X, LABELS, {"hidden": 4, "class_weight": "balanced"}),
    "sample weights": (X, AMOUNTS, {"hidden": 4, "sample_weight": np.arange(300) + 1}),
    "several outputs": (X, np.c_[AMOUNTS, X[:, 2]], {"hidden": 4}),
    "multilabel": (X, X > 0, {"hidden": 4}),
    "logarithm": (X, AMOUNTS, {"hidden": 4, "log_y": True}),
    "ensemble": (TABLE, AMOUNTS, {}),
    "ensemble of classes": (TABLE, LABELS, {}),
}


def reopened(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("case", CASES)
def test_a_stream_has_the_bits_of_a_model_that_is_reopened_for_each_row(case):
    X, y, options = CASES[case]
    streamed = cbp.train(X[:300], y[:300], epochs=5, **options)
    separate, start, kept = reopened(streamed), streamed.outputs(X), 0
    for i in range(300, 320):
        stream = streamed._stream
        streamed.partial_fit(X[i : i + 1], y[i : i + 1].tolist() if i % 2 else y[i : i + 1])
        separate = reopened(separate.partial_fit(X[i : i + 1], y[i : i + 1]))
        kept += stream is streamed._stream
    assert kept >= 12
    assert streamed.history.loss == separate.history.loss
    assert streamed.history.best_epoch == separate.history.best_epoch
    assert not np.array_equal(streamed.outputs(X), start)
    for model in (streamed, separate):
        model.partial_fit(X[320:], y[320:])
    np.testing.assert_array_equal(streamed.outputs(X), separate.outputs(X))
    np.testing.assert_array_equal(streamed._state.ranges, separate._state.ranges)


@pytest.mark.parametrize(
    ("row", "y", "message"),
    [
        ([[0, np.inf, 0]], [1.0], "infinite value in column 1"),
        ([[0.0, 0, 0]], [np.nan], "missing value"),
        ([[0.0, 0, 0]], [-1.0], "reach only 0"),
        ([[0.0, 0, 0]], [1e30], "too large"),
        ([[0.0, 0, 0]], ["one"], "holds text"),
        ([[0.0, 0, 0]], [10**400], "must hold numbers"),
        ([[0.0, 0, 0]], np.array([1], "m8[ns]"), "holds durations"),
        ([[0.0, 0, 0]], [1.0, 2.0], "X has 1 rows, but y has 2"),
        ([[0.0, 0]], [1.0], "2 columns"),
    ],
)
def test_a_bad_row_in_a_stream_is_refused_and_leaves_no_trace(row, y, message):
    models = [cbp.train(X, AMOUNTS, hidden=4, loss="poisson", optimizer=cbp.Adam(), epochs=2) for _ in range(2)]
    for model in models:
        model.partial_fit(X[:1], AMOUNTS[:1]).partial_fit(X[1:2], AMOUNTS[1:2])
    with pytest.raises(ValueError, match=message):
        models[0].partial_fit(np.array(row), np.array(y))
    np.testing.assert_array_equal(*(model.partial_fit(X[2:3], AMOUNTS[2:3]).outputs(X) for model in models))


def test_ctrl_c_during_the_last_look_at_the_rows_leaves_no_trace(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = cbp.train(X, AMOUNTS, hidden=4, optimizer=cbp.Adam(), epochs=2)
    before = pickle.dumps(model)
    monkeypatch.setattr("cbp._model.partial_fit.widened_ranges", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X, AMOUNTS)
    assert pickle.dumps(model) == before


def test_a_stream_follows_edits_to_the_weights():
    model = cbp.train(X, AMOUNTS, hidden=4, optimizer=cbp.SGD(1e-9), epochs=1).partial_fit(X[:1], AMOUNTS[:1])
    model.network.parameters[:] = 0.25
    np.testing.assert_allclose(model.partial_fit(X[:1], AMOUNTS[:1]).network.parameters, 0.25, atol=1e-6)


def test_explanations_know_the_range_that_a_stream_has_widened():
    model = cbp.train(X, AMOUNTS, hidden=4, optimizer=cbp.Adam(), epochs=1).partial_fit(X[:1], AMOUNTS[:1])
    model.partial_fit(X[:1] + 30, AMOUNTS[:1])
    with warnings.catch_warnings(action="error"):
        model.explain(X[:1] + 200, X[:3])
        model.importance(X[:3] + 200, AMOUNTS[:3])
    with pytest.warns(cbp.DataWarning, match="beyond the training range"):
        model.explain(X[:1] + 500, X[:3])


def test_a_history_that_was_read_stays_as_it_was():
    model = cbp.train(X, AMOUNTS, hidden=4, optimizer=cbp.Adam(), epochs=2)
    histories = [model.history, *(model.partial_fit(X[:rows], AMOUNTS[:rows]).history for rows in (5, 1, 1, 1))]
    assert [len(history.loss) for history in histories] == [2, 3, 4, 5, 6]


def test_a_sparse_row_starts_no_stream():
    """No stream could take the next one, and making it costs more than the pass."""
    model = cbp.train(csr_array(X), AMOUNTS, hidden=4, optimizer=cbp.Adam(), epochs=1)
    assert model.partial_fit(csr_array(X[:1]), AMOUNTS[:1])._stream is None
    assert model.partial_fit(X[:1], AMOUNTS[:1])._stream is not None


@pytest.mark.parametrize("rows", [1, 7, 500])
def test_small_batches_have_the_same_say_in_all_as_one_large_one(rows):
    kept = np.prod([1 - say(before, rows) for before in range(1000, 8000, rows)])
    assert kept == pytest.approx(1 - say(1000, 7000), rel=0.05)
