"""A model's `repr`, and its table in a notebook."""

from dataclasses import replace
from xml.etree import ElementTree

import coded
import composite
import numpy as np
import pytest
from export_cases import AMOUNT, CASES, LABEL, X, default, train, trained

import cbp
from cbp.export._summary import _settings


def summary(model):
    return {name.text: fact.text for name, fact in ElementTree.fromstring(model._repr_html_()).iter("tr")}


@pytest.mark.parametrize("case", CASES)
def test_the_summary_counts_the_parameters(case):
    model = trained(case)[0]
    assert summary(model)["Parameters"] == f"{sum(net.parameters.size for net in model.networks):,} in float64"


def test_the_summary_tells_of_layers_and_validation():
    model = train(X, LABEL, validation=0.3)
    facts, losses = summary(model), model.history.validation_loss
    assert facts["Layers"] == "3 inputs → 6 tanh → 5 tanh → 3 softmax"
    assert facts["Best validation loss"] == f"{min(losses):.4g} in epoch {np.argmin(losses) + 1}"
    assert summary(train(X, AMOUNT, epochs=0))["Loss"] == "squared_error"


def test_the_summary_keeps_text_as_text_and_lists_short():
    table = pytest.importorskip("pandas").DataFrame(X, columns=["<b>a</b>", "R&D", "$1 to $2"])
    facts = summary(train(table, [f"<i>{k % 20:02}" for k in range(len(X))]))
    assert facts["Columns"] == "<b>a</b>, R&D, $1 to $2"
    assert facts["Classes"].endswith("<i>10, <i>11 and 8 more")


def changed(model, **fields):
    return cbp.Model(replace(model._state, **fields))


@pytest.mark.parametrize(("case", "name", "value"), [("ensemble", "R²", "0.8765"), ("classes", "accuracy", "87.7%")])
def test_a_plain_model_takes_one_line_and_shows_its_held_out_score(case, name, value):
    model = changed(trained(case)[0], validation_score=0.87654)
    assert repr(model).endswith(f"; held-out {name} {value}>")
    assert "\n" not in repr(model)
    assert summary(model)[f"Held-out {name}"] == value
    unscored = changed(model, validation_score=None)
    assert "held-out" not in (repr(unscored) + unscored._repr_html_()).lower()
    assert "held-out" in repr(changed(model, validation_score=0.0))


def test_a_weighted_ensemble_has_a_line_for_each_component():
    model = composite.model("regression")
    first, *others = model._state.components
    first = replace(first, config=replace(first.config, weight_decay=0.03, dropout=0.1))
    model = changed(model, components=(first, *others))
    title, *lines = repr(model).removesuffix(">").split("\n  ")
    assert title.endswith("; calibrated; held-out R² 0.5000")
    assert lines[0] == (
        f"weight 0.375: 2 × {model.networks[0].sizes[0]}-4-2 {model.networks[0].activation[0]}, scale bins, Adam, "
        "decay 0.03, dropout 0.1, corrects a linear term, learns log y"
    )
    assert lines[1].startswith("weight 0.500: 3-3-2-1 ")
    assert lines[1].endswith("dropout 0; only for output 1")
    assert lines[2].startswith("weight 0.375: linear, ")
    facts = summary(model)
    assert [facts[f"Component {k}"] for k in (1, 2, 3)] == lines
    assert facts["Parameters"] == f"{sum(net.parameters.size for net in model.networks) + 8} in float32 and float64"
    model.networks[-1].weights[0] = 0
    assert repr(model).endswith("weight 0.375: constant>")


def test_the_name_of_an_output_stays_text_on_its_line():
    model = composite.model("regression")
    model = changed(model, target=replace(model._state.target, names=("a", "<b>R&D\n$x$")))
    assert repr(model).split("\n")[2].endswith("only for <b>R&D $x$")
    assert summary(model)["Component 2"].endswith("only for <b>R&D $x$")


def test_a_default_model_shows_its_first_network():
    model = default()[0]
    assert str(model.networks[0].architecture) in repr(model)
    assert summary(model)["Stopped by"] == model.history.stop_reason


def test_the_summary_names_target_encodings():
    model = coded.model("text")
    listed = repr(model).partition("target encodings: ")[2].removesuffix(">")
    assert {frozenset(name.split(" × ")) for name in listed.split(", ")} == set(
        map(frozenset, [["shop"], ["item"], ["shop", "item"]])
    )
    assert listed in model._repr_html_()


@pytest.mark.parametrize(
    ("optimizer", "decay"), [("lm", "0,"), ("bayesian_lm", "estimated,"), ("ard_lm", "estimated for each")]
)
def test_a_decay_that_the_solver_estimates_is_not_shown_as_zero(optimizer, decay):
    x = np.linspace(0, 3, 30)
    model = cbp.train(x[:, None], np.sin(x), hidden=2, optimizer=optimizer, epochs=3)
    assert f"decay {decay}" in ", ".join(_settings(model._state.components[0]))
