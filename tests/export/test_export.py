"""`to_network`, and what all exports have in common."""

import subprocess
import sys
from dataclasses import replace

import composite
import numpy as np
import pytest
from export_cases import AMOUNT, AMOUNTS, DTYPES, LABEL, PLAIN, X, assembled, assert_matches, train, trained

import cbp
from cbp.export._formula import Formula


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("case", PLAIN)
def test_the_network_takes_raw_rows(case, dtype):
    model, X = trained(case, dtype)
    network = model.to_network()
    assert (network.dtype, network.sizes, network.bias) == (np.float64, model.network.sizes, model.network.bias)
    # Folding a centre of 1e9 into the biases costs as much as rounding x itself, which is 1e-7.
    assert_matches(network.forward(X), model, X, 1e-6 if case == "far column" else 1e-11)
    assert not np.shares_memory(network.parameters, model.network.parameters)


@pytest.mark.parametrize(
    ("case", "cause"), [("ensemble", "ensemble of 3"), ("soft", "softens"), ("missing", "fills in missing values")]
)
def test_to_network_says_why_a_model_is_not_plain(case, cause):
    with pytest.raises(ValueError, match=cause):
        trained(case)[0].to_network()


def test_to_network_names_each_part_that_it_cannot_fold():
    whole, plain = composite.model("regression")._state, train(X, AMOUNTS)._state
    [first], other = plain.components, whole.components[0]
    for cause, fields in {
        "is a weighted ensemble of 2 networks": {"components": (replace(first, weights=np.full(2, 0.5)),) * 2},
        "has a linear term": {"components": (replace(first, linear=other.linear),)},
        "learned the logarithm of y": {"components": (replace(first, log_gain=other.log_gain),)},
        "is calibrated": {"calibration": whole.calibration},
    }.items():
        with pytest.raises(ValueError, match=f"this model {cause}; train .* with hidden= passed"):
            cbp.Model(replace(plain, **fields)).to_network()
    with pytest.raises(ValueError, match="cuts its columns into bins"):
        train(X, AMOUNT, scale="bins").to_network()


def test_equal_encodings_are_computed_once():
    steps = Formula(assembled("sharing")[0]._state).steps
    assert [step.name for step in steps if step.name.startswith(("centre", "order"))] == ["centre", "order"]
    assert [step.dtype for step in steps if step.operation == "cast"] == ["float32", "float64"]


def test_to_network_names_the_categorical_columns():
    with pytest.raises(ValueError, match=r"has the categorical columns \['kind'\]; train on complete numeric"):
        train({"size": X[:, 0], "kind": LABEL}, AMOUNT).to_network()


@pytest.mark.parametrize(
    ("package", "call"),
    [("onnx", "model.to_onnx('file')"), ("torch", "model.to_torch()"), ("matplotlib", "cbp.plot.history(model)")],
)
def test_a_missing_extra_is_named(package, call, tmp_path):
    script = f"""
import sys
sys.modules[{package!r}] = None
import cbp
model = cbp.train(*cbp.datasets.midges()[:2], hidden=2, optimizer=cbp.Adam(), epochs=1)
try:
    {call}
except ImportError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert f"pip install {package}" in done.stdout, done.stderr


def test_to_network_refuses_a_model_with_an_empty_column():
    with pytest.raises(ValueError, match="fills in missing values"):
        train(np.column_stack([X, np.full(len(X), np.nan)]), AMOUNT).to_network()


@pytest.mark.parametrize("task", ["regression", "multilabel", "classification"])
def test_outputs_are_named_after_the_columns_of_y(task, tmp_path):
    is_high = np.median(AMOUNT) < AMOUNT
    y = pytest.importorskip("pandas").DataFrame({"high": is_high, "low": ~is_high}, dtype=int)
    train(X, y, task=task).to_c(tmp_path / "model.h")
    labels = (tmp_path / "model.h").read_text().partition("model_label")[2]
    assert labels.split('"')[1:4:2] == ["high", "low"]
