"""Every option of `cbp.train` changes the result or is refused, and a bad one is named."""

import dataclasses
import inspect

import numpy as np
import pytest

import cbp

X = np.random.default_rng(0).normal(size=(60, 3)) * [1, 5, 0.2] + 1
AMOUNTS = np.exp(X[:, 0] / 2)
CODES = np.digitize(X[:, 0], [0, 1])
NETWORK = cbp.Network([3, 4, 1], "tanh", "identity")
BASE = {"hidden": 4, "epochs": 6, "optimizer": cbp.Adam(0.01)}
SOLVERS = ["sgd", "adam", "steepest_descent", "rprop", "lbfgs", "lm", "bayesian_lm"]
CHANGES = {
    "task": "regression",
    "classes": [0, 1, 2, 3],
    "hidden": 5,
    "activation": "softplus",
    "output_activation": "sigmoid",
    "bias": False,
    "init": cbp.Network([3, 4, 3], seed=7),
    "loss": "absolute_error",
    "sample_weight": np.arange(1, 61),
    "class_weight": {0: 5},
    "weight_decay": 0.37,
    "dropout": 0.37,
    "epochs": 3,
    "batch_size": 7,
    "shuffle": True,
    "validation": 0.3,
    "goal": 1e6,
    "max_time": 1e-9,
    "restarts": 12,
    "ensemble": 2,
    "scale": False,
    "dtype": "float32",
    "seed": 1,
    "callback": lambda _: True,
}
ROW_BY_ROW = {"dropout", "batch_size", "shuffle"}
REFUSED = {"lm": {*ROW_BY_ROW, "loss"}, "bayesian_lm": {*ROW_BY_ROW, "loss", "weight_decay"}, "sgd": (), "adam": ()}


def test_no_option_is_left_untested():
    elsewhere = {"X", "y", "optimizer", "patience", "threads", "checkpoint", "progress", "groups", "effort"}
    elsewhere |= {"log_y", "max_weights", "precision"}
    assert set(inspect.signature(cbp.train).parameters) == set(CHANGES) | elsewhere


@pytest.mark.parametrize("optimizer", SOLVERS)
@pytest.mark.parametrize("name", CHANGES)
def test_an_option_changes_the_result_or_is_refused(name, optimizer):
    base = {"hidden": 4, "epochs": 6, "optimizer": optimizer, "dtype": "float64", "shuffle": False}
    base |= {"batch_size": 16} if optimizer in ("sgd", "adam") else {}
    if name in REFUSED.get(optimizer, ROW_BY_ROW):
        with pytest.raises(ValueError, match=f"{name}.* clashes with optimizer"):
            cbp.train(X, CODES, **base | {name: CHANGES[name]})
    else:
        pairs = (
            [cbp.train(X, CODES, **base | {"seed": seed} | change).outputs(X) for change in ({}, {name: CHANGES[name]})]
            for seed in range(2, 6 if name == "restarts" else 3)  # the first restart may happen to be the best
        )
        assert not all(np.array_equal(*pair) for pair in pairs)


@pytest.mark.parametrize(
    ("optimizer", "changes"),
    [
        (cbp.SGD(momentum=0.5), {"learning_rate": 0.02, "momentum": 0.6, "nesterov": True, "schedule": "cosine"}),
        (cbp.Adam(), {"learning_rate": 0.02, "beta1": 0.5, "beta2": 0.5, "epsilon": 0.1, "schedule": lambda _: 0.5}),
        (cbp.SteepestDescent(), {"learning_rate": 0.001, "momentum": 0.5, "adaptive": True}),
        (cbp.RProp(), {"initial_step": 0.1, "max_step": 0.011}),
        (cbp.LBFGS(), {"memory": 1}),
        (cbp.LevenbergMarquardt(), {"bayesian": True}),
    ],
)
def test_each_field_of_an_optimizer_changes_the_result(optimizer, changes):
    elsewhere = {"lazy", "ard"}  # in tests/solvers
    assert set(changes) == {field.name for field in dataclasses.fields(optimizer)} - elsewhere
    variants = [optimizer, *(dataclasses.replace(optimizer, **{name: value}) for name, value in changes.items())]
    results = {cbp.train(X, AMOUNTS, **BASE | {"optimizer": each}).predict(X).tobytes() for each in variants}
    assert len(results) == len(variants)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("hidden", (3, 2)),
        ("hidden", ()),
        ("activation", "softplus"),
        ("activation", ("tanh", "relu", "silu")),
        ("activation", ("tanh",)),
        ("output_activation", "softplus"),
        ("bias", False),
        ("loss", cbp.Huber(0.3)),
        ("weight_decay", 0.37),
        ("dropout", 0.37),
        ("optimizer", cbp.SGD(0.002)),
        ("optimizer", cbp.LBFGS()),
        ("batch_size", 7),
        ("batch_size", "full"),
        ("shuffle", True),
        ("shuffle", False),
        ("restarts", 2),
        ("ensemble", 2),
        ("scale", "robust"),
        ("scale", False),
        ("dtype", "float32"),
        ("dtype", "float64"),
    ],
)
def test_the_defaults_give_way_to_what_is_passed(name, value):
    model = cbp.train(X, AMOUNTS, epochs=2, **{name: value})
    assert model.options[name] == value
    assert len(model.history.loss) == 2
    configs = [component.config for component in model._state.components]
    if name in ("hidden", "optimizer", "restarts", "ensemble"):
        assert "auto" not in model.options.values()
        assert model.networks[0].sizes[1:-1] == model.options["hidden"]
        assert len(model.networks) == (2 if name == "ensemble" else 1)
    elif name in ROW_BY_ROW or name == "activation":  # which do not apply to a linear model
        configs = [config for config in configs if config.hidden]
    assert {getattr(config, name) for config in configs} == {value}
    if name in ROW_BY_ROW and value not in ("full", False):
        assert all(isinstance(config.optimizer, cbp.Adam | cbp.SGD) for config in configs)


def test_an_optimizer_object_gets_no_decay_or_dropout():
    options = cbp.train(X, CODES, optimizer=cbp.Adam(), epochs=1).options
    assert (options["weight_decay"], options["dropout"], options["optimizer"]) == (0, 0, cbp.Adam())


@pytest.mark.parametrize("optimizer", ["adam", "bayesian_lm"])
@pytest.mark.parametrize("hidden", [4, ()])
def test_a_models_options_repeat_its_fit(optimizer, hidden):
    model = cbp.train(X, AMOUNTS, hidden=hidden, optimizer=optimizer, epochs=4, seed=None)
    assert np.array_equal(cbp.train(X, AMOUNTS, **model.options).predict(X), model.predict(X))


BAD = {
    "task": ["ranking", None],
    "classes": [[0, 1], ["a", "b"], 3],
    "hidden": [0, -1, 2.5, True, None, "16", (4, 0), [[4]], 10**12],
    "activation": ["swish", "softmax", ("relu", "relu"), None, np.tanh],
    "output_activation": ["linear", ("softmax",)],
    "bias": ["yes", None, 0],
    "init": ["xavier", np.ones(3), cbp.Network([2, 4, 3]), cbp.Network([3, 4, 2])],
    "loss": ["mse", None, cbp.Huber],
    "sample_weight": [[1, 2], -np.ones(60), np.zeros(60), np.full(60, np.nan), "balanced", np.ones((60, 2))],
    "class_weight": ["even", [1, 2, 3], {7: 1}, {0: -1}, {0: "a"}, dict.fromkeys(range(3), 0)],
    "weight_decay": [-1, np.nan, np.inf, "0.1", None, 10**400],
    "dropout": [1, -0.1, [0.1], True],
    "optimizer": ["adagrad", cbp.Adam, None],
    "epochs": [-1, 2.5, True, None],
    "batch_size": [0, 0.5, "all", None],
    "shuffle": ["no", 1],
    "validation": [0, 1, 1.0, -0.1, True, "auto", (X,), (X[:, :2], CODES), (X, CODES[:9]), (X, CODES + 5), (X[:0], [])],
    "patience": [0, 1.5],
    "goal": [-1, np.nan],
    "max_time": [0, "1m"],
    "restarts": [0, 1.5, 10**12],
    "ensemble": [0, True, 10**12],
    "scale": [True, "minmax", None],
    "dtype": ["float16", int, None],
    "precision": ["float16", "auto", None, 16],
    "log_y": ["yes", None, 1, True],
    "max_weights": [0, 1.5, "auto", 3],
    "effort": [0, -1, np.inf, "high", None],
    "groups": [[1, 2], np.ones((60, 2)), [None] * 60, np.full(60, np.nan), "patient"],
    "threads": [0, -1, 1.5],
    "seed": [-1, 0.5, "1"],
    "callback": [3, [print]],
    "checkpoint": [3, True],
    "progress": ["yes", None],
}


@pytest.mark.parametrize(("name", "i"), [(name, i) for name, values in BAD.items() for i in range(len(values))])
def test_a_bad_option_is_named(name, i):
    with pytest.raises(ValueError, match=name):
        cbp.train(X, CODES, **BASE | {"callback": pytest.fail, name: BAD[name][i]})


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (X[:0], AMOUNTS[:0], "no rows"),
        (X[:, :0], AMOUNTS, "X has no columns"),
        (X[:9], AMOUNTS, "X has 9 rows, but y has 60"),
        (X.reshape(60, 3, 1), AMOUNTS, "X"),
        (X, AMOUNTS.reshape(60, 1, 1), "y"),
        (X, np.empty((60, 0)), "y"),
        (None, AMOUNTS, "X"),
        (X, None, "y"),
        ([[1, 2], [3]], [0.5, 1], "X"),
        (X * 1j, AMOUNTS, "X"),
        (np.where(np.arange(180).reshape(60, 3) == 7, np.inf, X), AMOUNTS, "X .*column 1, row 2"),
        (X, np.where(np.arange(60) == 5, np.nan, AMOUNTS), "y .*row 5"),
        (X, np.where(np.arange(60) == 5, np.inf, AMOUNTS), "y .*row 5"),
        (X, ["a"] * 60, "y has only one class"),
    ],
)
def test_bad_data_is_named(X, y, message):
    with pytest.raises(ValueError, match=message):
        cbp.train(X, y, **BASE)


@pytest.mark.parametrize(
    ("y", "options"),
    [
        *[
            (AMOUNTS, {"init": NETWORK, name: value})
            for name, value in {
                "restarts": 2,
                "ensemble": 2,
                "hidden": 5,
                "activation": "relu",
                "output_activation": "exp",
                "bias": False,
                "dtype": "float32",
            }.items()
        ],
        (AMOUNTS, {"hidden": (), "dropout": 0.1}),
        (AMOUNTS, {"loss": "poisson", "output_activation": "identity"}),
        (CODES, {"loss": "cross_entropy", "output_activation": "relu"}),
        (CODES, {"task": "regression", "class_weight": "balanced"}),
        (CODES, {"task": "regression", "classes": [0, 1, 2]}),
        (CODES, {"task": "regression", "loss": "cross_entropy"}),
        (CODES, {"task": "classification", "loss": cbp.Quantile()}),
        (CODES, {"optimizer": "lm", "loss": "cross_entropy"}),
        (AMOUNTS + 100, {"output_activation": "sigmoid"}),
        (-AMOUNTS, {"loss": "poisson"}),
        # A softmax row always sums to 1.
        (X > 1, {"output_activation": "softmax"}),
        (AMOUNTS / 100, {"output_activation": "softmax"}),
        (CODES > 0, {"init": cbp.Network([3, 1], output_activation="softmax")}),
    ],
)
def test_options_that_clash_are_named(y, options):
    with pytest.raises(ValueError, match="|".join([*options, "softmax"])):
        cbp.train(X, y, epochs=1, **options)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (cbp.SGD, "learning_rate", 0),
        (cbp.SGD, "momentum", 1),
        (cbp.SGD, "nesterov", True),
        (cbp.Adam, "learning_rate", np.nan),
        (cbp.Adam, "beta2", 1),
        (cbp.Adam, "schedule", "linear"),
        (cbp.SteepestDescent, "adaptive", "yes"),
        (cbp.RProp, "initial_step", 2),
        (cbp.LBFGS, "memory", 0),
        (cbp.LBFGS, "memory", 10**4),
        (cbp.Huber, "delta", 0),
        (cbp.Quantile, "q", 1),
    ],
)
def test_a_bad_setting_is_named(kind, name, value):
    with pytest.raises(ValueError, match=name):
        kind(**{name: value})
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(kind(), name, value)


def test_numpy_scalars_serve_as_options():
    plain = {"hidden": (4, 3), "epochs": 2, "batch_size": 8, "dropout": 0.25, "shuffle": True, "seed": 3}
    numpys = {name: np.asarray(value)[()] for name, value in plain.items()}
    first, second = (cbp.train(X, AMOUNTS, dtype=np.float32, **options) for options in (plain, numpys))
    assert first.options == second.options
