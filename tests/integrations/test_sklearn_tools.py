"""The estimators under other tools: selectors, inspection, skops and shap."""

import pickle
import pickletools

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

pytest.importorskip("sklearn")

from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE, RFECV, SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.pipeline import make_pipeline

import cbp
from cbp.sklearn import CBPClassifier, CBPRegressor, MLPClassifier, MLPRegressor, _importances

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(400, 6))
AMOUNTS = X[:, 1] * X[:, 4] + X[:, 2]
LABELS = np.where(AMOUNTS > 0, "yes", "no")
USED = [False, True, True, False, True, False]
QUICK = {"hidden": 16, "optimizer": cbp.Adam(0.02), "epochs": 30}
KINDS = {
    "ensemble": {"effort": 0.1, "epochs": 30},
    "plain": {"hidden": 16, "effort": 0.1},
    "exact": QUICK,
    "validation": {**QUICK, "validation": 0.2},
    "init": {"init": cbp.Network([6, 16, 1], "tanh", "identity"), "effort": 0.1},
}


@pytest.mark.parametrize("kind", KINDS)
def test_importances_find_the_columns_and_a_pickle_holds_no_row(kind):
    estimator = CBPRegressor(**KINDS[kind]).fit(X, AMOUNTS)
    data = pickle.dumps(estimator)
    assert not any(value.tobytes() in data for value in np.sort(X[:, 0])[1:-1])
    shares = pickle.loads(data).feature_importances_
    assert_array_equal(shares, estimator.feature_importances_)
    assert_array_equal(shares > 0.1, USED)
    assert shares.min() >= 0
    assert shares.sum() == pytest.approx(1)
    assert_array_equal(estimator.predict(X), cbp.train(X, AMOUNTS, **KINDS[kind]).predict(X))


@pytest.mark.parametrize(("kind", "y"), [(CBPClassifier, LABELS), (CBPRegressor, AMOUNTS)])
def test_selectors_pick_the_right_columns(kind, y):
    for selector in (
        RFE(kind(**QUICK), n_features_to_select=3),
        RFECV(kind(**QUICK), step=3, cv=2),
        SelectFromModel(kind(**QUICK), threshold=0.05),
    ):
        assert_array_equal(selector.fit(X, y).get_support(), USED)


def test_a_memorised_column_is_not_important():
    random = np.random.default_rng(1)
    rows = random.normal(size=(200, 8))
    y = rows[:, 0] + 0.5 * random.normal(size=200)
    overfit = {"hidden": 64, "weight_decay": 0, "epochs": 500}
    seen, held_out = CBPRegressor(**overfit, dropout=0).fit(rows, y), CBPRegressor(**overfit).fit(rows, y)
    assert held_out.feature_importances_[0] > 0.9 > seen.feature_importances_[0]


def test_target_means_do_not_leak_into_the_importances():
    random = np.random.default_rng(0)
    places, amounts = random.integers(800, size=8000), random.normal(size=8000)
    y = random.normal(size=800)[places] + amounts + 2 * random.normal(size=8000)
    old, new = (
        {"place": [f"p{one}" for one in places[part]], "amount": amounts[part]} for part in np.split(np.arange(8000), 2)
    )
    estimator = CBPRegressor(effort=0.1, epochs=5).fit(old, y[:4000])
    assert estimator.model_._state.tables
    rises = estimator.model_.importance(new, y[4000:])
    assert estimator.feature_importances_[0] == pytest.approx(rises["place"] / sum(rises.values()), abs=0.06)


def test_importances_of_sparse_rows():
    rows = scipy.sparse.random_array((400, 2000), density=0.003, format="csr", rng=0)
    rows = scipy.sparse.hstack([np.maximum(X - 0.5, 0), rows], format="csr")
    estimator = CBPRegressor(**QUICK).fit(rows, rows[:, [1, 2, 4]].sum(axis=1))
    assert set(estimator.feature_importances_.argsort()[-3:]) == {1, 2, 4}


def test_wide_rows_are_measured_only_on_request(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(600, 400))
    monkeypatch.setattr("cbp.sklearn.native._PICKLING_WORK", 0)
    estimator = CBPRegressor(hidden=4, epochs=30, effort=0.1).fit(rows, rows[:, 7] - rows[:, 300])
    assert isinstance(estimator._importances, _importances.Shuffles)
    assert not hasattr(pickle.loads(pickle.dumps(estimator)), "feature_importances_")
    assert set(estimator.feature_importances_.argsort()[-2:]) == {7, 300}


def test_a_failed_fit_forgets_the_classes_of_the_last():
    classifier = CBPClassifier(hidden=2, optimizer=cbp.Adam(), epochs=1).fit([[0], [1]], ["a", "b"])
    with pytest.raises(ValueError, match="continuous"):
        classifier.fit([[0], [1]], [0.5, 1.5])
    assert not hasattr(classifier, "classes_")


def test_importances_are_absent_where_no_rows_were_measured():
    estimator = CBPRegressor(**QUICK)
    assert not hasattr(estimator, "feature_importances_")
    for one in (CBPRegressor.from_model(estimator.fit(X, AMOUNTS).model_), estimator.partial_fit(X, AMOUNTS)):
        with pytest.raises(AttributeError, match=r"model_\.importance"):
            _ = one.feature_importances_


@pytest.mark.parametrize("options", [{"effort": 0.1, "epochs": 20, "seed": 3}, QUICK], ids=["ensemble", "exact"])
@pytest.mark.parametrize(("kind", "y"), [(CBPClassifier, LABELS), (CBPRegressor, AMOUNTS)])
def test_a_loaded_model_works_in_scikit_learns_tools(kind, y, options, tmp_path):
    table = pytest.importorskip("pandas").DataFrame(X).add_prefix("x").assign(x0=np.where(X[:, 0] > 0, "a", "b"))
    cbp.train(table, y, **options).save(tmp_path / "model")
    model = cbp.load(tmp_path / "model")
    estimator = kind.from_model(model)
    assert estimator.feature_names_in_.tolist() == model.feature_names
    assert make_pipeline("passthrough", estimator).score(table, y) == pytest.approx(model.score(table, y))
    assert_array_equal(clone(estimator).fit(table, y)(table), model(table))
    assert (np.diff(partial_dependence(estimator, table, ["x2"], grid_resolution=3)["average"]) > 0).all()
    assert permutation_importance(estimator, table, y, n_repeats=1, random_state=0).importances_mean[2] > 0.1
    if kind is CBPClassifier:
        assert CalibratedClassifierCV(FrozenEstimator(estimator)).fit(table, y).score(table, y) > 0.75
    with pytest.raises(ValueError, match=f"use {kind.__name__}.from_model"):
        (CBPRegressor if kind is CBPClassifier else CBPClassifier).from_model(model)
    with pytest.raises(ValueError, match=r"takes a cbp\.Model"):
        kind.from_model(tmp_path / "model")


@pytest.mark.parametrize(
    "estimator",
    [MLPClassifier(max_iter=2), MLPRegressor(max_iter=2), CBPClassifier(effort=0.1, epochs=2), CBPRegressor(hidden=2)],
    ids=repr,
)
def test_skops_and_pickle_name_only_the_estimator(estimator):
    skops, kind = pytest.importorskip("skops.io"), type(estimator)
    y = AMOUNTS if "Regressor" in kind.__name__ else LABELS
    estimator = clone(estimator).fit(X, y).partial_fit(X[:1], y[:1])
    named = {text for _, text, _ in pickletools.genops(pickle.dumps(estimator)) if str(text).startswith("cbp.")}
    assert named == {kind.__module__}
    loaded = skops.loads(skops.dumps(estimator), trusted=[kind])
    for _ in range(2):
        assert_array_equal(loaded.predict(X), estimator.predict(X))
        for one in (loaded, estimator):
            one.partial_fit(X[:1], y[:1])


def test_skops_saves_models_and_networks():
    skops = pytest.importorskip("skops.io")
    model = cbp.train(X, AMOUNTS, **QUICK)
    outputs, data = model.network.forward(X), skops.dumps([model, model.network])
    loaded, network = skops.loads(data, trusted=skops.get_untrusted_types(data=data))
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_array_equal(network.forward(X), outputs)


def test_shap_takes_models_and_estimators_and_agrees(monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")  # compiling would take ten seconds
    shap = pytest.importorskip("shap")
    for estimator in (CBPRegressor(**QUICK).fit(X, AMOUNTS), CBPClassifier(**QUICK).fit(X, LABELS)):
        expected = estimator.model_.explain(X[:2], X[2:20]).transpose(0, 2, 1).squeeze()
        for function in (estimator, estimator.model_):
            assert_allclose(shap.Explainer(function, X[2:20])(X[:2]).values, expected, atol=1e-6)
