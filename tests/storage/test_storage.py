import copy
import dataclasses
import datetime
import os
import pickle
import subprocess
import sys
import typing

import coded
import composite
import model_files
import numpy as np
import pytest

import cbp
from cbp._config import activations
from cbp._data.encoding import Encoding, Feature
from cbp._data.lookup import LookupTables
from cbp._data.schema import Schema
from cbp._data.targets import Target
from cbp._model.component import Component, PartialFitState
from cbp._model.intervals import Intervals
from cbp._model.state import ModelState
from cbp._nn.objective import ObjectiveSpec
from cbp._storage import settings
from cbp.losses import Loss
from cbp.optimizers import NAMED, Optimizer

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3)) + np.array([0, 5, 1e9])
MISSING = np.where(RNG.random(X.shape) < 0.1, np.nan, X)
AMOUNT = X[:, 0] * X[:, 1]
CODE = np.digitize(X[:, 0], [-0.5, 0.5])
WORD = np.array(["кот", "犬", 'a"\\\n'])[CODE]
CASES = {
    "words": (X, WORD, {"class_weight": "balanced", "sample_weight": 1 + RNG.random(60)}),
    "ensemble": (X, AMOUNT, {"ensemble": 3, "dropout": 0.2, "scale": "steps", "validation": 0.2}),
    "missing": (MISSING, np.c_[AMOUNT, X[:, 2]], {"scale": "soft", "loss": cbp.Huber(2), "dtype": "float64"}),
    "ramps": (MISSING, AMOUNT, {"scale": "bins"}),
    "one-hot": (X, np.eye(3, dtype=np.uint8)[CODE], {"optimizer": cbp.SGD(0.1, 0.9, True, "cosine")}),
    "multilabel": (X, X[:, :2] > [0, 5], {"optimizer": cbp.SGD(0.1), "batch_size": 1, "shuffle": False}),
    "no biases": (X[:, :2], AMOUNT[:, None], {"bias": False, "loss": cbp.Quantile(0.9), "batch_size": "full"}),
    "counts": (X, CODE, {"loss": "poisson", "hidden": (4, 3), "activation": ["tanh", "relu"], "threads": 1}),
    "untrained": (X, AMOUNT, {"hidden": (), "epochs": 0, "seed": 2**80}),
    **{name: (X, AMOUNT, {"activation": name}) for name in activations.HIDDEN},
    "one output": (X[:, :2], CODE > 0, {"init": cbp.Network([2, 4, 1])}),
    "function": (X, AMOUNT, {"optimizer": cbp.Adam(schedule=lambda done: 1 - done)}),
    **{name: (X, AMOUNT, {"optimizer": NAMED[name]}) for name in ("steepest_descent", "rprop", "lbfgs", "bayesian_lm")},
}


def train(case):
    X, y, options = CASES[case]
    return cbp.train(X, y, **{"hidden": 4, "epochs": 3, "optimizer": cbp.Adam(), **options})


def reloaded(model, folder):
    model.save(folder / "model.safetensors")
    return cbp.load(folder / "model.safetensors")


def assert_same(a, b):
    """In value and type, all the way down."""
    assert type(a) is type(b)
    if isinstance(a, np.ndarray):
        np.testing.assert_array_equal(a, b, strict=True)
    elif isinstance(a, cbp.Network):
        assert_same((a.architecture, a.parameters), (b.architecture, b.parameters))
    elif dataclasses.is_dataclass(a):
        assert_same(*([getattr(one, field.name) for field in dataclasses.fields(a)] for one in (a, b)))
    elif isinstance(a, dict):
        assert_same(list(a.items()), list(b.items()))
    elif isinstance(a, tuple | list):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    elif not callable(a):
        assert a == b or (a != a and b != b)


@pytest.mark.parametrize("case", CASES)
def test_everything_survives(case, tmp_path):
    X, y, _ = CASES[case]
    model = train(case)
    copies = [reloaded(model, tmp_path), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]
    for other in copies:
        assert_same(model._state, other._state)
        assert_same(model.outputs(X), other.outputs(X))
        assert_same(model.predict(X), other.predict(X))
    if model._state.components[0].partial_fit.optimizer:
        model.partial_fit(X[:40], y[:40]).partial_fit(X, y)
        for other in copies:
            other = reloaded(other.partial_fit(X[:40], y[:40]), tmp_path).partial_fit(X, y)
            assert_same(model.networks, other.networks)
            assert model.history.loss == other.history.loss


@pytest.mark.parametrize("case", CASES)
def test_a_file_can_be_read_without_cbp(case, tmp_path):
    model, X = train(case), CASES[case][0]
    model.save(tmp_path / "model")
    np.testing.assert_allclose(model_files.outputs(tmp_path / "model", X), model.outputs(X), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("kind", composite.KINDS)
def test_a_model_of_several_components_survives(kind, tmp_path):
    model, X = composite.model(kind), composite.X
    other = reloaded(model, tmp_path)
    assert_same(other._state, model._state)
    assert_same(other.outputs(X), model.outputs(X))
    assert pickle.dumps(other) == pickle.dumps(model)
    by_the_manual = model_files.outputs(tmp_path / "model.safetensors", X)
    np.testing.assert_allclose(by_the_manual, model.outputs(X), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("kind", coded.KINDS)
def test_tables_intervals_and_ranges_survive(kind, tmp_path):
    model, X = coded.model(kind), coded.new_rows(kind)
    other = reloaded(model, tmp_path)
    assert_same(other._state, model._state)
    assert_same(other.outputs(X), model.outputs(X))
    assert pickle.dumps(other) == pickle.dumps(model)
    if model.task == "regression":
        assert_same(other.predict_interval(X), model.predict_interval(X))
    by_the_manual = model_files.outputs(tmp_path / "model.safetensors", model._state.schema.read(X))
    np.testing.assert_allclose(by_the_manual, model.outputs(X), rtol=1e-4, atol=1e-4)


def test_the_manuals_reader_imputes_missing_values(tmp_path):
    model, X = coded.model("missing"), coded.new_rows("missing")[:3]
    np.fill_diagonal(X, np.nan)
    model.save(tmp_path / "model")
    with pytest.warns(cbp.DataWarning):
        np.testing.assert_allclose(model_files.outputs(tmp_path / "model", X), model.outputs(X), atol=1e-4)


def test_shared_encodings_and_linear_terms_are_stored_once_and_shared_again(tmp_path):
    state = composite.model("regression")._state
    first = dataclasses.replace(state.components[0], weights=np.full(2, 1 / 3))
    components = tuple(
        dataclasses.replace(first, spec=copy.copy(first.spec), networks=copy.deepcopy(first.networks)) for _ in range(3)
    )
    model = cbp.Model(dataclasses.replace(state, components=components))
    other = reloaded(model, tmp_path)
    assert_same(other._state, model._state)
    assert pickle.dumps(other) == pickle.dumps(model)
    document, _ = model_files.read(tmp_path / "model.safetensors")
    assert (len(document["encodings"]), len(document["terms"])) == (4, 4)
    a, b, c = other._state.components
    assert a.spec.inputs is b.spec.inputs is c.spec.inputs
    assert a.linear is b.linear is c.linear
    assert len(set(other.networks)) == 6


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"hidden": "auto", "optimizer": "auto", "class_weight": None, "patience": None, "init": None, "seed": 2**80},
        {"optimizer": "bayesian_lm", "class_weight": "balanced", "validation": 0.25, "scale": False, "goal": 0.0},
        {"optimizer": cbp.SGD(0.1, 0.5), "loss": cbp.Quantile(0.1), "hidden": (3, 2), "activation": ("tanh", "relu")},
        {"class_weight": {"1": 1.0, 1: 2.0, False: 3.0, 2.5: 4.0, b"\xff": 5.0, "\ud800": 6.0, 2**70: 7.0}},
        {"class_weight": {"name": 1.0, "pairs": 2.0, "auto": 3.0}, "classes": ["function", b"a", 2**70, np.inf, True]},
    ],
)
def test_options_keep_their_values_and_types(options, tmp_path):
    model = cbp.Model(dataclasses.replace(train("words")._state, options=options))
    assert_same(dict(reloaded(model, tmp_path).options), options)


@pytest.mark.parametrize("score", [None, -0.25, -np.inf, np.nan])
def test_the_rest_of_the_state_survives(score, tmp_path):
    state = train("words")._state
    [one] = state.components
    one = dataclasses.replace(one, partial_fit=dataclasses.replace(one.partial_fit, cautious=True))
    weighting = dataclasses.replace(state.weighting, rows=2**40)
    state = dataclasses.replace(state, components=(one,), validation_score=score, weighting=weighting)
    assert_same(reloaded(cbp.Model(state), tmp_path)._state, state)


def test_an_absent_field_of_an_optimizer_has_its_default(tmp_path):
    train("one-hot").save(tmp_path / "model")
    document, tensors = model_files.read(tmp_path / "model")
    document["options"]["optimizer"] = {"name": "adam", "beta1": 0.5}
    model_files.write(tmp_path / "model", document, tensors)
    assert cbp.load(tmp_path / "model").options["optimizer"] == cbp.Adam(beta1=0.5)


def test_the_format_knows_every_field():
    """A new field needs a place in its record in cbp/_storage, and in docs/format.md."""
    known = {
        ModelState: "schema target components calibration options history validation_score weighting threads "
        "typical tables intervals ranges",
        LookupTables: "sources levels keys values",
        Intervals: "sizes reach quantiles limits floor is_relative",
        Component: "config spec networks partial_fit outputs weights linear log_gain",
        PartialFitState: "optimizer batch_size shuffle weight_decay memories cautious",
        ObjectiveSpec: "architecture inputs targets loss ceiling",  # only cbp.sklearn's MLPs have a ceiling
        Schema: "columns names categories times cycles",
        Target: "task shape classes dtype names",
        Encoding: "centre factor fill features",
        cbp.History: "loss validation_loss best_epoch seconds stop_reason",
    }
    assert {kind: " ".join(field.name for field in dataclasses.fields(kind)) for kind in known} == known
    assert Feature._fields == ("shape", "column", "slope", "offset", "gain")
    assert set(settings.KINDS.values()) == {one for one in typing.get_args(Optimizer | Loss) if isinstance(one, type)}


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["1", "2", "nan"], "U20"),
        np.array([" a ", "\ud800", "🐈\0x"]),
        np.array(["a", "b", "c" * 1000]),
        np.array([b"a", b"\xff", b"\0z"]),
        np.array([-128, 0, 127], np.int8),
        np.array([0, 2**63 + 1, 2**64 - 1], np.uint64),
        np.array([0.1, 0.2, 3], np.float32),
        np.array([0.1, 1e300, 3]),
        np.array([True, False, True]),
    ],
    ids=lambda labels: labels.dtype.str,
)
def test_labels_keep_their_type(labels, tmp_path):
    model = cbp.train(X, labels[CODE], task="classification", hidden=2, epochs=1, optimizer=cbp.Adam())
    assert_same(reloaded(model, tmp_path).classes, model.classes)


def test_names_and_categories_keep_their_type(tmp_path):
    values = ["1", 2, 2**70, 3.0, True, "ñ", "\ud800", '"\\']
    schema = Schema(3, (7, "λ", -np.inf), {2: {value: i // 2 for i, value in enumerate(values)}})
    state = train("missing")._state
    state = dataclasses.replace(state, schema=schema, target=dataclasses.replace(state.target, names=("höhe", 2)))
    assert_same(reloaded(cbp.Model(state), tmp_path)._state, state)


def test_a_model_of_a_table_survives(tmp_path):
    pd = pytest.importorskip("pandas")
    days = pd.Categorical(pd.to_datetime(CODE, unit="D").strftime("%a"))
    columns = [MISSING[:, 0], np.where(CODE, WORD, None), CODE > 0, pd.Categorical(CODE), pd.cut(AMOUNT, 3), days]
    table = pd.DataFrame(dict(zip(["größe", 7, ("a", 1), 0.5, datetime.date(2020, 1, 2), None], columns, strict=True)))
    y = pd.Series(pd.qcut(X[:, 1], 3))
    model = cbp.train(table, y, hidden=4, epochs=2, optimizer=cbp.Adam())
    other = reloaded(model, tmp_path)
    assert_same(other._state, model._state)
    assert_same(other.predict(table.iloc[:, ::-1]), model.predict(table))
    assert_same(other.partial_fit(table, y).networks, model.partial_fit(table, y).networks)
    codes = model._state.schema.read(table)
    other.save(tmp_path / "model")
    np.testing.assert_allclose(model_files.outputs(tmp_path / "model", codes), model.outputs(table), atol=1e-5)


def test_a_name_that_could_not_be_loaded_is_not_saved(tmp_path):
    model = cbp.Model(dataclasses.replace(train("words")._state, schema=Schema(3, ("a", "b", ["c"]))))
    with pytest.raises(ValueError, match="cannot hold the name"):
        model.save(tmp_path / "model")
    assert not os.listdir(tmp_path)


def test_an_interrupted_model_can_be_saved(tmp_path):
    def ctrl_c(epoch):
        raise KeyboardInterrupt

    with pytest.raises(cbp.Interrupted) as caught:
        cbp.train(X, WORD, hidden=2, optimizer=cbp.Adam(), validation=0.2, callback=ctrl_c)
    assert_same(pickle.loads(pickle.dumps(caught.value)).model._state, caught.value.model._state)


def test_a_function_as_schedule_is_not_stored(tmp_path):
    model = reloaded(reloaded(train("function"), tmp_path), tmp_path)
    with pytest.raises(ValueError, match="schedule was a function"):
        cbp.train(X, AMOUNT, **model.options)


def test_a_pickle_holds_the_file_and_names_one_function(tmp_path):
    model = train("ensemble")
    reloaded(model, tmp_path).save(tmp_path / "again")
    data = (tmp_path / "model.safetensors").read_bytes()
    assert data == (tmp_path / "again").read_bytes()
    assert model.__reduce__() == (cbp.model.from_bytes, (data,))
    with pytest.raises(ValueError, match="pickled model is damaged"):
        pickle.loads(pickle.dumps(model).replace(data[-40:], bytes(40)))


def test_joblib(tmp_path):
    joblib = pytest.importorskip("joblib")
    model = train("words")
    joblib.dump(model, tmp_path / "model", compress=1)
    assert_same(joblib.load(tmp_path / "model")._state, model._state)


def test_edited_weights_are_saved_and_a_loaded_model_can_be_edited(tmp_path):
    model = train("words")
    model.network.weights[1][:] = 0
    other = reloaded(model, tmp_path)
    other.network.biases[1][:] = 0
    np.testing.assert_allclose(other.outputs(X), 1 / 3, rtol=1e-6)


def test_a_file_does_not_grow_with_the_rows(tmp_path):
    sizes = []
    for rows in (X, np.tile(X, (50, 1))):
        cbp.train(rows, rows[:, 0], hidden=4, epochs=1, optimizer=cbp.Adam()).save(tmp_path / "model")
        sizes.append((tmp_path / "model").stat().st_size)
    assert abs(sizes[1] - sizes[0]) <= 16


def test_a_file_opens_on_another_instruction_set(tmp_path):
    model = train("ensemble")
    model.save(tmp_path / "model")
    np.savez(tmp_path / "rows", X=X, y=AMOUNT)
    script = (
        "import cbp, numpy as np; assert cbp.info()['isa'] == 'baseline'; rows = np.load('rows.npz');"
        "model = cbp.load('model'); np.save('outputs', model.outputs(rows['X']));"
        "model.partial_fit(rows['X'], rows['y']).save('onward')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"CBP_ISA": "baseline"}, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "outputs.npy"), model.outputs(X), atol=1e-4)
    onward = cbp.load(tmp_path / "onward")
    np.testing.assert_allclose(onward.outputs(X), model.partial_fit(X, AMOUNT).outputs(X), atol=1e-3)


def test_importing_cbp_leaves_the_heavy_packages_alone():
    script = "import cbp, sys; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"safetensors", "msgspec", "sklearn", "dask", "matplotlib"} & set(loaded.split())
    assert not hasattr(cbp, "no_such_name")


@pytest.mark.parametrize(("name", "package"), [("plot", "matplotlib"), ("sklearn", "sklearn"), ("dask", "distributed")])
def test_integrations_are_imported_on_first_use(name, package):
    pytest.importorskip(package)
    assert cbp.__getattr__(name) is sys.modules[f"cbp.{name}"]


def test_a_partial_fit_whose_last_step_overflows_changes_nothing(tmp_path):
    model = cbp.train(X, CODE, loss="poisson", hidden=4, epochs=0, optimizer=cbp.SGD(1.0))
    before = reloaded(model, tmp_path)
    with pytest.raises(cbp.DivergedError):
        model.partial_fit(X[:8], np.full(8, 1e6))
    assert_same(model._state, before._state)


def test_score_refuses_rows_in_another_order():
    pd = pytest.importorskip("pandas")
    with pytest.raises(ValueError, match="different orders"):
        train("words").score(pd.DataFrame(X), pd.Series(WORD)[::-1])
