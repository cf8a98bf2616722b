"""cbp's MLPClassifier and MLPRegressor against scikit-learn's, as the oracle."""

import inspect
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

theirs = pytest.importorskip("sklearn.neural_network")

import cbp.sklearn as ours  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

random = np.random.default_rng(0)
X = random.normal(size=(230, 7)) * (random.random((230, 7)) < 0.7)
SIGNAL = X @ random.normal(size=(7, 3)) + 0.3 * random.normal(size=(230, 3))
WEIGHTS = random.uniform(0.1, 3, 230) * (random.random(230) < 0.95)
TASKS = {
    "binary": ("MLPClassifier", {}, np.where(SIGNAL[:, 0] > 0, "yes", "no")),
    "multiclass": ("MLPClassifier", {}, SIGNAL.argmax(axis=1) * 3 - 1),
    "multilabel": ("MLPClassifier", {}, (SIGNAL > 0).astype(int)),
    "regression": ("MLPRegressor", {}, SIGNAL[:, 0]),
    "multioutput": ("MLPRegressor", {}, SIGNAL),
    "poisson": ("MLPRegressor", {"loss": "poisson"}, random.poisson(np.exp(SIGNAL[:, :2] / 4))),
}
SETTINGS = [
    {},
    {"activation": "tanh", "alpha": 0.5, "beta_1": 0.5, "beta_2": 0.9, "epsilon": 1e-3, "batch_size": 32},
    {"activation": "logistic", "shuffle": False, "alpha": 0, "hidden_layer_sizes": 70},
    {"solver": "sgd", "activation": "identity", "hidden_layer_sizes": (), "momentum": 1},
    {"solver": "sgd", "nesterovs_momentum": False, "learning_rate": "invscaling", "power_t": 0.2},
    {"solver": "sgd", "momentum": 0, "learning_rate": "adaptive", "tol": 0.5, "n_iter_no_change": 1, "max_iter": 40},
    {"tol": 0.05, "n_iter_no_change": 2, "max_iter": 40},
    {"early_stopping": True, "validation_fraction": 0.2, "n_iter_no_change": 2, "tol": 0.02, "batch_size": 50},
]
tasks = pytest.mark.parametrize("task", TASKS)


def pair(task, **settings):
    name, fixed, y = TASKS[task]
    usual = {"hidden_layer_sizes": (9, 5), "max_iter": 6, "learning_rate_init": 0.01, "random_state": 3}
    return *(getattr(module, name)(**(usual | fixed | settings)) for module in (ours, theirs)), y


def attributes(estimator):
    return {name: value for name, value in vars(estimator).items() if name.endswith("_")}


def assert_same(actual, expected, tolerance=1e-9, X=X):
    assert attributes(actual).keys() == attributes(expected).keys()
    for name, value in attributes(expected).items():
        if name in ("coefs_", "intercepts_"):
            for layer, reference in zip(getattr(actual, name), value, strict=True):
                assert_allclose(layer, reference, rtol=0, atol=tolerance, strict=True)
        elif np.asarray(value).dtype.kind == "f":
            assert_allclose(getattr(actual, name), value, rtol=tolerance, atol=tolerance, err_msg=name)
        else:
            assert_array_equal(getattr(actual, name), value, name, strict=True)
    if hasattr(expected, "classes_"):
        assert_array_equal(actual.predict(X), expected.predict(X), strict=True)
    for method in ("predict_proba", "predict_log_proba") if hasattr(expected, "classes_") else ("predict",):
        assert_allclose(getattr(actual, method)(X), getattr(expected, method)(X), 0, 100 * tolerance, strict=True)


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_signatures(name):
    def signature(module, method):
        parameters = inspect.signature(getattr(getattr(module, name), method)).parameters
        return [(parameter.name, parameter.kind, parameter.default) for parameter in parameters.values()]

    for method in ("__init__", "fit", "partial_fit", "predict"):
        assert signature(ours, method) == signature(theirs, method)


@tasks
@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize(("form", "weights"), [(np.asarray, None), (sparse.csc_array, WEIGHTS)])
def test_fit(task, settings, form, weights):
    *both, y = pair(task, **settings)
    assert_same(*(estimator.fit(form(X), y, sample_weight=weights) for estimator in both), X=form(X))


@tasks
def test_one_row_batches(task):
    *both, y = pair(task, batch_size=1, max_iter=2, alpha=0.01, learning_rate_init=0.002)
    assert_same(*(estimator.fit(X[:60], y[:60], sample_weight=WEIGHTS[:60] + 1) for estimator in both))


@tasks
@pytest.mark.parametrize("settings", [SETTINGS[0], SETTINGS[4], SETTINGS[5]])
def test_partial_fit(task, settings):
    *both, y = pair(task, **settings)
    classes = {"classes": np.unique(y) if y.ndim == 1 else [0, 1, 2]} if "Classifier" in TASKS[task][0] else {}
    for estimator in both:
        for rows in (slice(90), slice(90, 91), slice(None), slice(100, 130), slice(7, 8)):
            estimator.partial_fit(X[rows], y[rows], **classes)
    assert_same(*both)
    for estimator in both:
        estimator.fit(X, y).set_params(alpha=0.1, learning_rate_init=0.5).partial_fit(X, y, WEIGHTS)
    assert_same(*both)


@tasks
@pytest.mark.parametrize("settings", [SETTINGS[0], SETTINGS[4], SETTINGS[5]])
def test_one_row_after_another_with_changes_between(task, settings):
    *both, y = pair(task, **settings)
    classes = {"classes": np.unique(y) if y.ndim == 1 else [0, 1, 2]} if "Classifier" in TASKS[task][0] else {}
    for estimator in both:
        for row in range(12):
            estimator.partial_fit(X[[row]].tolist() if row % 2 else X[[row]], y[[row]].tolist(), **classes)
            if row == 3:
                estimator.coefs_[0] *= 0.5
            if row == 5:
                estimator.set_params(alpha=0.3)
            if row == 8:
                estimator.partial_fit(X, y)
    assert_same(*both)
    with pytest.raises(ValueError, match="alpha"):
        both[0].set_params(alpha=-1).partial_fit(X[:1], y[:1])


@tasks
@pytest.mark.parametrize("settings", [SETTINGS[0], SETTINGS[4]])
def test_warm_start(task, settings):
    *both, y = pair(task, warm_start=True, **settings)
    assert_same(*(estimator.fit(X, y).fit(X, y).set_params(max_iter=2).fit(X, y) for estimator in both))


@pytest.mark.parametrize("task", [task for task in TASKS if task != "multioutput"])
@pytest.mark.parametrize(("dtype", "weights"), [("float64", None), ("float64", WEIGHTS), ("float32", None)])
def test_lbfgs(task, dtype, weights):
    *both, y = pair(task, solver="lbfgs", alpha=0.3, activation="tanh", max_iter=12)
    tolerance = 1e-7 if dtype == "float64" else 1e-3
    assert_same(*(estimator.fit(X.astype(dtype), y, weights) for estimator in both), tolerance)


@tasks
def test_float32(task):
    *both, y = pair(task, activation="tanh")
    for estimator in both:
        estimator.fit(X.astype(np.float32), y)
    for dtype in ("float32", "float64", "int8", "int64"):
        assert_same(*both, 1e-5, (3 * X).astype(dtype))


def test_a_random_state_object_is_left_in_the_same_state():
    *both, y = pair("binary", early_stopping=True)
    for estimator in both:
        estimator.set_params(random_state=np.random.RandomState(1)).fit(X, y)
    assert_same(*both)
    assert both[0].random_state.rand() == both[1].random_state.rand()


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_saturated_probabilities_are_clipped_in_the_loss(task):
    *both, y = pair(task, max_iter=2, learning_rate_init=1e-6)
    curves = [estimator.fit(1e6 * X, y).loss_curve_ for estimator in both]
    assert_allclose(*curves, rtol=1e-6)


def test_sparse_labels_give_sparse_predictions():
    *both, y = pair("multilabel")
    actual, expected = (estimator.fit(X, sparse.csr_array(y)).predict(X) for estimator in both)
    assert type(actual) is type(expected)
    assert_array_equal(actual.toarray(), expected.toarray())


def test_tables():
    table = pytest.importorskip("pandas").DataFrame(X, columns=list("abcdefg"))
    *both, y = pair("binary")
    assert_same(*(estimator.fit(table, y.astype(object)) for estimator in both), X=table)
    with pytest.raises(ValueError, match="same order"):
        both[0].predict(table.iloc[:, ::-1])
    with pytest.warns(UserWarning, match="feature names"):
        both[0].predict(X)


@pytest.mark.parametrize("settings", [{"batch_size": 999}, *SETTINGS[5:]])
def test_messages(settings, capsys):
    *both, y = pair("regression", verbose=True, **settings)
    said = []
    for estimator in both:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            estimator.fit(X, y[:, None])
        said.append((capsys.readouterr().out, [(warning.category, str(warning.message)) for warning in caught]))
    assert said[0] == said[1]


@tasks
def test_predict_and_partial_fit_follow_the_users_weights(task):
    *both, y = pair(task)
    for estimator in both:
        estimator.fit(X, y).predict(X)
        estimator.coefs_[0][:2] = 0
        estimator.intercepts_[1] += 0.5
    assert_same(*both)
    for estimator in both:
        own = estimator.coefs_[1] = estimator.coefs_[1] * 2
        estimator.predict(X)
        own[0] = 0.25
    assert_same(*both)
    assert_same(*(estimator.partial_fit(X, y) for estimator in both))
    for estimator in both:  # prune the first layer to 4 units
        estimator.coefs_ = [estimator.coefs_[0][:, :4], estimator.coefs_[1][:4], estimator.coefs_[2]]
        estimator.intercepts_[0] = estimator.intercepts_[0][:4]
        estimator.activation = "tanh"
    assert_same(*both)
    assert both[0].partial_fit(X, y).coefs_[0].shape == (7, 4)
