"""What every kind of call promises, whether or not a search is behind it."""

import copy
import itertools
import pickle
import tracemalloc

import calls
import numpy as np
import pytest
import scipy.sparse
from calls import AMOUNTS, KINDS, TARGETS, WORDS, X, assert_same_model, keywords, train
from numpy.testing import assert_allclose, assert_array_equal

import cbp
from cbp._solvers.minibatch import MiniBatchSolver
from cbp._training.runner import Runner
from cbp._utils import threads

each_kind = pytest.mark.parametrize("kind", KINDS)
each_task = pytest.mark.parametrize("task", TARGETS)
each_search = pytest.mark.parametrize("form", [{}, {"hidden": 16}], ids=["ensemble", "plain"])
QUICK = {"effort": 0.1, "epochs": 30}


@pytest.fixture
def jobs(monkeypatch):
    """Those that were run."""
    seen, run_one = [], Runner.run_one
    monkeypatch.setattr(Runner, "run_one", lambda runner, job: seen.append(job) or run_one(runner, job))
    return seen


@pytest.fixture
def four_cores(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 4)
    monkeypatch.setattr(threads, "default_count", lambda: 4)


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": cbp.Adam()},
        {"optimizer": "lbfgs"},
        {"optimizer": cbp.SGD(), "init": cbp.Network([3, 2, 1], "tanh", "identity")},
        {"hidden": 4, "weight_decay": 0.1, "dropout": 0},
        {"epochs": 0},
    ],
)
def test_a_call_that_leaves_nothing_open_is_one_job(jobs, options):
    model = cbp.train(X, AMOUNTS, **{"epochs": 2} | options)
    assert [job.rows.count for job in jobs] == [150]
    assert model.validation_score is None


@pytest.mark.parametrize("options", [{"hidden": 4}, {"ensemble": 1}, {"restarts": 2}, {"optimizer": "sgd"}])
def test_plain_perceptrons_learn_from_every_row_after_trials(jobs, options):
    model = cbp.train(X, AMOUNTS, epochs=2, **options)
    assert {job.rows.count for job in jobs[:-1]} == {120}
    assert jobs[-1].rows.count == 150
    assert model.network.sizes[1:-1] == model.options["hidden"]


def test_effort_scales_the_work(jobs):
    def work(effort):
        jobs.clear()
        cbp.train(X, WORDS, effort=effort)
        return sum(job.rules.epochs for job in jobs if not job.path)

    assert 2 < work(0.8) / work(0.1) < 16


@each_kind
@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("regression", {}),
        ("regression", {"validation": 0.3, "patience": 1, "seed": None}),
        ("regression", {"goal": 0.45, "loss": cbp.Huber(0.5)}),
        ("classification", {"class_weight": {"low": 3}, "classes": ["middle", "high", "low"]}),
        ("classification", {"class_weight": "balanced", "validation": 0.2, "max_time": 1e6}),
    ],
)
@pytest.mark.filterwarnings("ignore:the goal")
def test_the_options_repeat_the_fit_also_from_a_file(kind, task, options):
    model = train(kind, task, **options)
    loaded, init = pickle.loads(pickle.dumps(model)), keywords(kind, task).get("init")
    assert loaded.options == model.options
    assert loaded.validation_score == model.validation_score
    again = cbp.train(X, TARGETS[task], init=init, **loaded.options)
    assert_array_equal(again.outputs(X), model.outputs(X))


def test_a_class_that_only_the_options_name_is_kept():
    model = train("ensemble", "classification", classes=[*set(WORDS), "absent"])
    assert_same_model(cbp.train(X, WORDS, **model.options), model)
    assert model.predict_proba(X)[:, 0].max() < 0.1


@each_kind
def test_the_options_hold_nothing_for_each_row(kind):
    per_row = {"sample_weight": np.arange(150.0), "groups": np.arange(150) // 3, "validation": (X[:40], AMOUNTS[:40])}
    model = train(kind, "regression", callback=lambda _: None, **per_row)
    assert not model.options.keys() & {*per_row, "init", "callback", "checkpoint"}
    again = cbp.train(X, AMOUNTS, init=keywords(kind, "regression").get("init"), **per_row, **model.options)
    assert_array_equal(again.outputs(X), model.outputs(X))


@each_kind
@each_task
@pytest.mark.usefixtures("four_cores")
def test_any_thread_count_gives_the_same_bits(kind, task):
    alone = train(kind, task, threads=1)
    for options in ({"threads": 2}, {"threads": 4}, {"threads": 4, "callback": lambda _: None}):
        model = train(kind, task, **options)
        assert_same_model(model, alone)
        assert model.validation_score == alone.validation_score


@pytest.mark.usefixtures("four_cores")
def test_jobs_together_keep_within_the_thread_count(monkeypatch):
    busy, totals, advance = {}, [], MiniBatchSolver.advance

    def spy(solver, count):
        busy[id(solver)] = count
        totals.append(sum(busy.copy().values()))
        loss = advance(solver, count)
        del busy[id(solver)]
        return loss

    monkeypatch.setattr(MiniBatchSolver, "advance", spy)
    train("ensemble", "classification", threads=2, epochs=20)
    assert max(totals) == 2


@each_kind
@each_task
def test_the_validation_score_is_the_score_on_passed_rows(kind, task):
    y = TARGETS[task]
    model = train(kind, task, slice(100), validation=(X[100:], y[100:]))
    assert model.validation_score == pytest.approx(model.score(X[100:], y[100:]), abs=1e-6)
    assert len(model.history.validation_loss) == len(model.history.loss)
    assert "held-out" in repr(model)
    assert model.partial_fit(X, y).validation_score is None


@each_kind
def test_without_validation_only_folds_give_a_score(kind):
    model = train(kind, "regression")
    assert (model.validation_score is not None) == (kind in ("plain", "ensemble"))
    assert model.history.validation_loss == []


@each_search
def test_the_folds_score_foretells_that_of_new_rows(form):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3600, 10))
    y = rows[:, 0] + rng.normal(size=3600)
    for labels in (y, y > 0):
        model = cbp.train(rows[:600], labels[:600], effort=0.3, **form)
        assert model.validation_score == pytest.approx(model.score(rows[600:], labels[600:]), abs=0.08)


@each_kind
@each_task
def test_the_members_of_a_model_work(kind, task):
    model, y = train(kind, task), TARGETS[task]
    first = model.networks[0]
    assert len(first.sizes) > 2
    assert [layer.shape for layer in model.activations(X)] == [(150, size) for size in first.sizes[1:-1]]
    assert 0 <= model.history.best_epoch < len(model.history.loss) <= 6
    assert_allclose(sum(component.weights for component in model._state.components), 1)
    if task == "classification":
        assert_allclose(model.predict_proba(X).sum(axis=1), 1, rtol=1e-15)
    elif kind != "exact":
        mean, spread = model.predict(X, return_spread=True)
        assert_array_equal(mean, model.predict(X))
        assert (spread > 0).all()
    twin, epochs = copy.deepcopy(model), len(model.history.loss)
    before = model.outputs(X)
    assert_same_model(model.partial_fit(X, y), twin.partial_fit(X, y))
    assert len(model.history.loss) == epochs + 1
    assert (model.outputs(X) != before).any()


@each_kind
def test_partial_fit_does_not_copy_the_history(kind):
    model = train(kind, "regression")
    losses = model._state.history.loss
    assert model.partial_fit(X[:5], AMOUNTS[:5]).partial_fit(X[:1], AMOUNTS[:1])._state.history.loss is losses


@pytest.mark.parametrize("y", [WORDS, AMOUNTS > 0])
def test_probabilities_sum_to_one_in_float64(y):
    metrics = pytest.importorskip("sklearn.metrics")
    for options in ({"optimizer": cbp.Adam(0.01)}, {"effort": 0.1}):
        chances = cbp.train(X, y, epochs=5, dtype="float32", **options).predict_proba(X)
        assert abs(chances.sum(axis=1) - 1).max() < 1e-15
        with np.testing.assert_no_warnings():
            metrics.log_loss(y, chances)


@each_kind
def test_the_bar_follows_the_whole_call(kind, capsys):
    train(kind, "regression", progress=True)
    shown = capsys.readouterr().err
    assert ("searching" in shown) == (kind != "exact")
    assert ("6/6 [" in shown) == (kind != "ensemble")
    assert shown.count("\n") <= 2
    train(kind, "regression")
    assert capsys.readouterr() == ("", "")


@each_search
def test_rows_of_weight_zero_are_as_if_absent(form):
    weights = np.arange(150) % 3
    kept, options = weights > 0, form | {"effort": 0.3, "epochs": 4}
    spoiled = cbp.train(np.where(kept[:, None], X, np.inf), AMOUNTS, sample_weight=weights, **options)
    assert_same_model(spoiled, cbp.train(X[kept], AMOUNTS[kept], sample_weight=4 * weights[kept], **options))


@each_search
def test_weights_move_the_answer(form):
    rng = np.random.default_rng(0)
    noise, y = rng.normal(size=(600, 2)), np.arange(600) % 2
    for given in ({"class_weight": {1: 4}}, {"sample_weight": 1 + 3 * y}):
        assert cbp.train(noise, y, **given, **form, **QUICK).predict_proba(noise)[:, 1].mean() == pytest.approx(
            0.8, 0.05
        )
    model = cbp.train(noise, y, task="regression", sample_weight=1 + 3 * y, **form, **QUICK)
    assert model.predict(noise).mean() == pytest.approx(0.8, 0.05)


ROWS = calls.RNG.normal(size=(900, 3))
SIGNAL = ROWS[:, 0] + np.abs(ROWS[:, 1])


@each_search
@pytest.mark.parametrize(
    ("y", "options"),
    [
        *[(SIGNAL, {"loss": loss}) for loss in ("absolute_error", cbp.Huber(0.3), cbp.Quantile(0.6))],
        (calls.RNG.poisson(30 * np.exp(SIGNAL / 2)), {"loss": "poisson"}),
        (np.exp(SIGNAL / 2), {"output_activation": "softplus"}),
        (SIGNAL > 1, {"loss": "squared_error"}),
        (SIGNAL > 1, {"output_activation": "tanh"}),
        (np.eye(2, dtype=int)[1 * (SIGNAL > 1)], {}),
        (np.c_[SIGNAL > 1, ROWS[:, 2] > 0], {}),
        (np.c_[SIGNAL, 1e6 * ROWS[:, 2], np.full(900, 3.5)], {}),
        (SIGNAL * 1e200, {}),
        (SIGNAL * 1e-200, {}),
        (SIGNAL, {"scale": False}),
        (SIGNAL, {"dtype": "float64"}),
        (SIGNAL, {"bias": False, "activation": "relu"}),
        (SIGNAL, {"batch_size": "full", "epochs": 200}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_each_kind_of_target_is_learned(y, options, form):
    model = cbp.train(ROWS[:600], y[:600], **form, **QUICK | options)
    assert model.predict(ROWS).shape == y.shape
    assert model.score(ROWS[600:], y[600:]) > 0.85
    assert model.validation_score > 0.6
    assert_array_equal(copy.deepcopy(model).outputs(ROWS), model.outputs(ROWS))
    assert model.partial_fit(ROWS[:600], y[:600]).score(ROWS[600:], y[600:]) > 0.85
    assert cbp.train(ROWS[:600], y[:600], init=model, effort=0.1, epochs=2).score(ROWS[600:], y[600:]) > 0.85
    assert {str(network.dtype) for network in model.networks} == {"float64"} or "dtype" not in options


def test_without_biases_an_ensemble_passes_through_zero():
    model = cbp.train(X + 2, AMOUNTS + 5, bias=False, **QUICK)
    assert model.predict(np.zeros(3)).tolist() == [0]


@each_search
def test_sparse_rows(form):
    rows = scipy.sparse.random_array((900, 40), density=0.1, format="csr", random_state=np.random.default_rng(0))
    y = rows @ np.linspace(-1, 1, 40)
    for labels in (y, y > 0):
        assert cbp.train(rows[:600], labels[:600], **form, **QUICK).score(rows[600:], labels[600:]) > 0.85


@each_search
@pytest.mark.parametrize(("rows", "task"), [*itertools.product(range(2, 6), TARGETS), (1, "regression")])
def test_very_few_rows(form, rows, task):
    y = AMOUNTS[:rows] if task == "regression" else np.arange(rows) % 2
    model = cbp.train(X[:rows], y, task=task, **form, **QUICK)
    assert np.isfinite(model.outputs(X)).all()
    assert rows > 2 or model.validation_score is None
    further = cbp.train(X[:rows], y, init=copy.deepcopy(model).partial_fit(X[:1], y[:1]), **QUICK)
    assert np.isfinite(further.outputs(X)).all()


@each_search
@pytest.mark.parametrize("value", [0.0, 2.5, -1e200])
def test_a_constant_is_predicted_exactly(form, value):
    assert_allclose(cbp.train(X, np.full(150, value), task="regression", **form, **QUICK).predict(X), value, rtol=1e-15)


@each_search
def test_constant_columns_give_the_mean(form):
    assert_allclose(cbp.train(np.ones((150, 2)), AMOUNTS, **form, **QUICK).predict([1, 1]), AMOUNTS.mean(), atol=0.1)


@each_search
@each_task
def test_a_mapped_array_is_not_copied(tmp_path, form, task):
    np.save(tmp_path / "X.npy", np.random.default_rng(0).standard_normal((100_000, 200), np.float32))
    rows = np.load(tmp_path / "X.npy", mmap_mode="r")
    y = rows[:, 0] > 0 if task == "classification" else np.array(rows[:, 0])
    train("ensemble", task)  # so that imports are not counted
    tracemalloc.start()
    try:
        model = cbp.train(rows, y, epochs=1, effort=0.1, **form)
        assert tracemalloc.get_traced_memory()[1] < 0.6 * rows.nbytes  # the sample for quantiles takes 32 MB
    finally:
        tracemalloc.stop()
    assert model.validation_score > 0.8


@pytest.mark.parametrize("rows", [10, 40, 150])
@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize("batch_size", ["auto", 1])
def test_the_tuned_sgd_does_not_diverge(rows, columns, batch_size):
    inputs, y = X[:rows, :columns], X[:rows, 0] * X[:rows, columns - 1]
    model = cbp.train(inputs, y, optimizer="sgd", batch_size=batch_size, weight_decay=0, dropout=0, epochs=100)
    assert model.score(inputs, y) > 0.9
