"""Files of every released format, which every later release must open. Never remake one to pass a test."""

import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fixtures import make
from fixtures.make import AMOUNT, WORD, X

import cbp

FIXTURES = Path(make.__file__).parent


def each(pattern):
    paths = sorted(FIXTURES.glob(f"version-*/{pattern}"))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=[path.relative_to(FIXTURES).as_posix() for path in paths])


def relative(path, tolerance):
    """Searched models hold values far above 1, which instruction sets round apart. Version 1 has NumPy's default."""
    return 1e-7 if "version-1" in path.parts else tolerance


def answers(path):
    return json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))


@each("*.safetensors")
@pytest.mark.parametrize("is_saved_again", [False, True])
def test_an_old_file_gives_its_old_answers(path, is_saved_again):
    model, expected = cbp.load(path), answers(path)
    model = pickle.loads(pickle.dumps(model)) if is_saved_again else model
    X, y = expected["X"], expected["y"]
    assert (model.feature_names, model.history.loss) == (expected["feature_names"], expected["loss"])
    np.testing.assert_allclose(model.outputs(X), expected["outputs"], rtol=relative(path, 1e-5), atol=1e-5)
    assert model.validation_score == expected.get("validation_score")
    if "interval" in expected:
        np.testing.assert_allclose(model.predict_interval(X), expected["interval"], rtol=1e-4)
    if model.task != "regression":
        assert json.dumps(model.predict(X).tolist()) == json.dumps(expected["predict"])
    if "outputs_after_partial_fit" in expected:
        after = model.partial_fit(X, y).outputs(X)
        np.testing.assert_allclose(after, expected["outputs_after_partial_fit"], rtol=relative(path, 1e-5), atol=1e-5)


@each("objects.pickle")
def test_old_pickles_open_whole(path):
    old = pickle.loads(path.read_bytes())
    assert old["settings"] == make.settings()
    assert [replace(one) for one in old["settings"]] == make.settings()
    np.testing.assert_allclose(old["network"].forward(X), old["forward"], atol=1e-5)
    assert old["interrupted"].model is old["model"]
    assert old["history"] == old["model"].history
    np.testing.assert_allclose(old["model"].predict(X), old["before"], atol=1e-5)
    np.testing.assert_allclose(old["model"].partial_fit(X, AMOUNT).predict(X), old["after"], atol=1e-5)


@each("estimators.pickle")
@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")  # scikit-learn's warning about its own version
def test_old_pickles_of_estimators_open_whole(path):
    base = pytest.importorskip("sklearn.base")
    for (estimator, predicted, after), y in zip(pickle.loads(path.read_bytes()), (WORD, AMOUNT), strict=True):
        assert estimator.predict(X).tolist() == pytest.approx(predicted, abs=1e-5)
        assert base.clone(estimator).get_params().items() >= make.SMALL.items()
        np.testing.assert_allclose(estimator.partial_fit(X, y).model_.outputs(X), after, atol=1e-5)


@each("torch.pickle")
def test_old_pickles_of_pytorch_modules_open_whole(path):
    torch = pytest.importorskip("torch")
    for module, rows, outputs in pickle.loads(path.read_bytes()):
        ours = module(torch.tensor(rows, dtype=torch.float64)).tolist()
        np.testing.assert_allclose(ours, outputs, rtol=relative(path, 1e-5), atol=1e-5)


@each("checkpoints/*.safetensors")
@pytest.mark.parametrize("stops_again", [False, True])
def test_an_old_checkpoint_ends_with_its_old_weights(path, stops_again, tmp_path):
    (X, y, options), expected, seen = make.checkpoint_calls(path.parents[1])[path.stem], answers(path), []
    options["checkpoint"] = shutil.copy(path, tmp_path)
    if stops_again:  # which writes it in the current format
        cbp.train(X, y, **options, callback=lambda epoch: epoch.index == 6)
    model = cbp.train(X, y, **options, callback=lambda epoch: seen.append(epoch.index))
    assert seen[0] == (7 if stops_again else 5)
    np.testing.assert_allclose(
        [network.parameters for network in model.networks], expected["weights"], rtol=relative(path, 1e-3), atol=1e-4
    )
    np.testing.assert_allclose(model.outputs(X), expected["outputs"], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "change", "complaint"),
    [
        ("defaults", {"y": AMOUNT[::-1]}, "data"),
        ("defaults", {"hidden": 20}, "hidden"),
        ("defaults", {"seed": 1}, "seed"),
        ("passed", {"optimizer": cbp.Adam(0.02, schedule="cosine")}, "optimizer"),
        ("passed", {"class_weight": {"猫": 3.0}}, "class_weight"),
        ("passed", {"validation": 0.5}, "validation"),
        ("init-network", {"init": cbp.Network([2, 3, 1], "tanh", "identity", seed=9)}, "init"),
        ("init-network", {"optimizer": cbp.SGD(0.05, 0.5, schedule=lambda done: 1.0)}, "optimizer"),
    ],
)
def test_an_old_checkpoint_refuses_another_call(name, change, complaint, tmp_path):
    X, y, options = make.checkpoint_calls(FIXTURES / "version-1")[name]
    path = shutil.copy(FIXTURES / "version-1" / "checkpoints" / f"{name}.safetensors", tmp_path)
    with pytest.raises(ValueError, match=rf"other data or options \(.*{complaint}"):
        cbp.train(**{"X": X, "y": y, **options, **change}, checkpoint=path)
