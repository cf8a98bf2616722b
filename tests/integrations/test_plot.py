import sys
from dataclasses import replace

import coded
import composite
import numpy as np
import pytest
from export_cases import AMOUNT, AMOUNTS, LABEL, X, Z, default, train, trained
from pictures import close_figures, matplotlib, pyplot, words  # noqa: F401

import cbp
from cbp._cli import demo, main

PLANE = Z[:, :2]
SIDE = np.where(PLANE.sum(axis=1) > 0, "above", "below")


@pytest.fixture(scope="module")
def classifier():
    return train(PLANE, SIDE, epochs=20, validation=0.2)


def labelled(ax, label):
    (artist,) = (artist for artist in ax.collections if artist.get_label() == label)
    return artist


@pytest.mark.parametrize("name", sorted(set(cbp.plot.__all__) - {"curve", "residuals"}))
def test_each_plot_draws_on_the_given_axes(name, classifier):
    special = {"history": (), "network": (), "effect": (PLANE, 0), "explanation": (PLANE[0], PLANE)}
    arguments = (classifier, *special.get(name, (PLANE, SIDE)))
    figure, (other, ax) = pyplot.subplots(1, 2)
    assert getattr(cbp.plot, name)(*arguments, ax=ax) is ax
    assert (ax.has_data(), other.has_data(), pyplot.get_fignums()) == (True, False, [figure.number])
    assert getattr(cbp.plot, name)(*arguments).figure is not figure


def test_history_draws_both_losses_and_the_best_epoch(classifier):
    ax, run = cbp.plot.history(classifier), classifier.history
    assert [line.get_ydata().tolist() for line in ax.lines] == [run.loss, run.validation_loss]
    assert ax.collections[0].get_offsets().tolist() == [[run.best_epoch + 1, min(run.validation_loss)]]


def test_history_without_validation_or_epochs():
    ax = cbp.plot.history(trained("ensemble")[0])
    assert (len(ax.lines), ax.get_title()) == (1, "Loss of the first of 3 networks")
    with pytest.raises(ValueError, match="finished no epoch"):
        cbp.plot.history(train(X, AMOUNT, epochs=0))


@pytest.mark.parametrize(
    "options", [{}, {"output_activation": "tanh"}, {"scale": "steps", "ensemble": 2}], ids=["softmax", "tanh", "steps"]
)
def test_the_band_covers_the_undecided_rows(options):
    model = train(PLANE, SIDE, epochs=30, **options)
    ax = cbp.plot.boundary(model, PLANE, SIDE, margin=0.7)
    (path,) = labelled(ax, "undecided").get_paths()
    inside = sum(matplotlib.path.Path(ring).contains_points(PLANE) for ring in path.to_polygons()) % 2 == 1
    undecided = model.undecided(PLANE, 0.7)
    assert 0 < undecided.sum() < len(PLANE)
    assert (inside != undecided).sum() <= 2  # the grid has a finite step
    np.testing.assert_array_equal(labelled(ax, "below").get_offsets(), PLANE[SIDE == "below"])


def test_boundary_takes_missing_values_one_output_rows_of_classes_and_a_constant_column():
    holed = np.where(np.arange(len(PLANE))[:, None] % [7, 9] == 0, np.nan, PLANE)
    ax = cbp.plot.boundary(train(holed, SIDE), holed, SIDE)
    assert sum(len(labelled(ax, side).get_offsets()) for side in set(SIDE)) == np.isfinite(holed).all(axis=1).sum()
    single = cbp.train(PLANE, SIDE, init=cbp.Network([2, 3, 1]), optimizer=cbp.Adam(), epochs=5)
    assert {"above", "below"} <= set(words(cbp.plot.boundary(single, PLANE, SIDE)))
    flat, one_hot = PLANE * [1, 0], (SIDE[:, None] == ["above", "below"]).astype(int)
    ax = cbp.plot.boundary(train(flat, one_hot), flat, one_hot)
    assert len(labelled(ax, "1").get_offsets()) == (SIDE == "below").sum()


def test_many_classes_are_named_in_place():
    labels = np.array([f"class {k % 30}" for k in range(len(PLANE))])
    model = train(PLANE, labels)
    assert {text.get_text() for text in cbp.plot.boundary(model, PLANE, labels).texts} == set(labels)
    ax = cbp.plot.fit(model, PLANE, labels)
    assert (ax.images[0].get_array().shape, len(ax.texts), len(ax.get_xticks())) == ((30, 30), 0, 15)


def test_fit_counts_the_confusions():
    model = trained("classes")[0]
    predicted = model.predict(X)
    counts = [((true == LABEL) & (said == predicted)).sum() for true in model.classes for said in model.classes]
    assert [int(text.get_text().split()[0]) for text in cbp.plot.fit(model, X, LABEL).texts] == counts


def test_fit_counts_the_outcomes_of_each_label():
    model, truth = trained("multilabel")[0], Z > 0
    said = model.predict(X)
    counts = np.array([~truth & ~said, ~truth & said, truth & ~said, truth & said]).sum(axis=1).T
    assert [int(text.get_text().split()[0]) for text in cbp.plot.fit(model, X, truth).texts] == counts.ravel().tolist()


def test_fit_scatters_amounts():
    model = trained("robust")[0]
    points = cbp.plot.fit(model, X, AMOUNT).collections[0].get_offsets()
    np.testing.assert_array_equal(points, np.column_stack([AMOUNT, model.predict(X)]))
    model = trained("ensemble")[0]
    points = labelled(cbp.plot.fit(model, X, AMOUNTS), "output 1").get_offsets()
    expected = np.column_stack([AMOUNTS[:, 1], model.predict(X)[:, 1]])
    np.testing.assert_allclose(points, (expected - AMOUNTS[:, 1].mean()) / AMOUNTS[:, 1].std())


def test_each_line_of_the_diagram_has_its_weight():
    net = cbp.Network([2, 3, 2])
    lines = cbp.plot.network(net).collections[0]
    assert len(lines.get_segments()) == 12
    for ((h, start), (_, end)), weight in zip(lines.get_segments(), lines.get_array(), strict=True):
        layer = net.weights[int(h)]
        assert weight == layer[int((layer.shape[0] - 1) / 2 - start), int((layer.shape[1] - 1) / 2 - end)]


def test_a_big_network_shows_its_strongest_units():
    net = cbp.Network([300, 200, 1])
    net.weights[0][123, 45] = 50
    ax = cbp.plot.network(net)
    assert (len(ax.collections[0].get_segments()), ax.collections[0].get_array().max()) == (12 * 12 + 12, 50)
    assert {"123", "12 of 300"} <= set(words(ax))


def test_the_diagram_of_an_ensemble_shows_one_member():
    model = trained("ensemble")[0]
    drawn = cbp.plot.network(model, member=2).collections[0].get_array()
    assert set(drawn.tolist()) == {weight for layer in model.networks[2].weights for weight in layer.flat}
    with pytest.raises(ValueError, match="member must be below 3"):
        cbp.plot.network(model, member=3)


def test_the_diagram_names_the_inputs_of_a_table():
    table = pytest.importorskip("pandas").DataFrame({"age": np.where(Z[:, 0] > 1, np.nan, Z[:, 0]), "kind": LABEL})
    labels = [label.get_text() for label in cbp.plot.network(train(table, AMOUNT)).get_yticklabels()]
    assert labels == ["age", "age is missing", "kind = ant", "kind = bee", "kind = fly"]


@pytest.mark.parametrize(("kind", "name"), [("text", "shop: mean"), ("classes", "column 0: mean 2")])
def test_the_diagram_names_the_columns_that_tables_add(kind, name):
    model = coded.model(kind)
    features = model._state.components[0].spec.inputs.features
    model.networks[0].weights[0][[one.column >= 3 for one in features]] = 9  # so that they are drawn
    labels = [label.get_text() for label in cbp.plot.network(model).get_yticklabels()]
    assert name in labels
    assert sum(" × " in label and label.endswith(": count") for label in labels) == 1


def test_each_member_has_its_own_inputs_and_outputs():
    model = composite.model("regression")
    model.networks[1].weights[0][:3] = 9  # so that they are among the inputs drawn
    assert {"column 0", "column 0, bin 1", "column 0, bin 2", "log output 0"} <= set(
        words(cbp.plot.network(model, member=1))
    )
    ax = cbp.plot.network(model, member=2)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["column 0", "column 1", "column 2"]
    assert [word for word in words(ax) if "output" in word] == ["output 1"]
    assert cbp.plot.network(model, member=3).get_title() == "Network 3-2, member 3 of 4"


@pytest.mark.parametrize("kind", composite.KINDS)
def test_history_and_fit_of_a_weighted_ensemble(kind, monkeypatch):
    model, y = composite.model(kind), composite.parts(kind)[0]
    model = cbp.Model(replace(model._state, options=dict.fromkeys(model.options, "auto")))
    assert "auto" not in cbp.plot.history(model).get_ylabel()
    score, calls, outputs = model.score(composite.X, y), [], model.outputs
    monkeypatch.setattr(model, "outputs", lambda X: calls.append(X) or outputs(X))
    title = cbp.plot.fit(model, composite.X, y).get_title()
    assert (f"{score:.3f}" if kind == "regression" else f"{score:.1%}") in title
    assert len(calls) == 1


def test_the_boundary_of_a_weighted_ensemble():
    states = [train(PLANE, SIDE, epochs=30, **options)._state for options in ({"scale": "bins"}, {"hidden": ()})]
    components = tuple(replace(state.components[0], weights=np.full(2, 0.5)) for state in states)
    model = cbp.Model(replace(states[0], components=components))
    line = cbp.plot.boundary(model, PLANE, SIDE).collections[1].get_paths()[0].vertices
    assert np.median(np.abs(model.predict_proba(line) - 0.5)) < 1e-3  # a narrow bin can fall between grid points


def test_a_default_model_is_drawn():
    model = default()[0]
    assert all(
        ax.has_data() for ax in (cbp.plot.history(model), cbp.plot.network(model), cbp.plot.fit(model, X, AMOUNT))
    )


def test_text_stays_text():
    columns, classes = ["$1 to $2", r"$\nosuch$"], ["_hidden", r"$x^$ \$ <b>"]
    table = pytest.importorskip("pandas").DataFrame(PLANE, columns=columns)
    y = np.where(SIDE == "above", *classes)
    model = train(table, y)
    ax = cbp.plot.boundary(model, table[columns[::-1]], y)
    np.testing.assert_array_equal(labelled(ax, "_hidden").get_offsets(), PLANE[SIDE == "above"])
    assert {*columns, *classes} <= set(words(ax))
    assert {*columns, *classes} <= set(words(cbp.plot.network(model)))
    assert sum(word in classes for word in words(cbp.plot.fit(model, table, y))) == 4


def test_errors_say_why_and_leave_no_figure(classifier):
    for error, complaint, plot, *arguments in [
        (ValueError, "classification model of 3", cbp.plot.boundary, trained("classes")[0], X, LABEL),
        (ValueError, "regression model of 2", cbp.plot.boundary, train(PLANE, AMOUNT), PLANE, AMOUNT),
        (ValueError, "infinite value", cbp.plot.boundary, classifier, PLANE + np.inf, SIDE),
        (ValueError, "no rows", cbp.plot.boundary, classifier, PLANE[:0], SIDE[:0]),
        (ValueError, "not among the classes", cbp.plot.fit, classifier, PLANE, LABEL),
        (ValueError, "rows", cbp.plot.fit, classifier, PLANE, SIDE[1:]),
        (TypeError, "needs a cbp.Model", cbp.plot.history, classifier.network),
    ]:
        with pytest.raises(error, match=complaint):
            plot(*arguments)
    assert not pyplot.get_fignums()


def test_the_demo_draws_the_midges(tmp_path):
    assert main(["demo", "--plot", str(tmp_path / "midges.png")]) == 0
    assert pyplot.imread(tmp_path / "midges.png").shape[:2] == (400, 900)


@pytest.mark.parametrize(
    ("file", "complaint"),
    [("midges.png", "pip install matplotlib"), ("midges.doc", "ends in one of"), ("absent/midges.png", "No such")],
)
def test_the_demo_complains_before_it_trains(file, complaint, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(demo, "train", lambda *_, **__: pytest.fail("it trained"))
    if "pip" in complaint:
        monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(SystemExit):
        main(["demo", "--plot", str(tmp_path / file)])
    assert complaint in capsys.readouterr().err


@pytest.mark.parametrize("plot", ["boundary", "fit", "roc", "precision_recall", "calibration", "importance"])
def test_rows_in_different_orders_are_refused(plot, classifier):
    pandas = pytest.importorskip("pandas")
    with pytest.raises(ValueError, match="different orders"):
        getattr(cbp.plot, plot)(classifier, pandas.DataFrame(PLANE), pandas.Series(SIDE).iloc[::-1])


def exponential(decades):
    """A model that gives exactly e to its input, with rows that lie 10% above it."""
    x = np.linspace(0, decades * np.log(10), 30)
    return cbp.Model.from_layers([[[1.0]]], [None], (), "exp"), x, 1.1 * np.exp(x)


@pytest.mark.parametrize("name", ["fit", "residuals", "curve"])
@pytest.mark.parametrize(("decades", "scale"), [(1.9, "linear"), (2.1, "log")])
def test_axes_are_logarithmic_where_y_spans_decades(name, decades, scale):
    figure, (other, ax) = pyplot.subplots(1, 2)
    assert getattr(cbp.plot, name)(*exponential(decades), ax=ax) is ax
    assert (other.has_data(), pyplot.get_fignums()) == (False, [figure.number])
    expected = {"fit": (scale, scale), "residuals": (scale, "linear"), "curve": ("linear", scale)}[name]
    assert (ax.get_xscale(), ax.get_yscale()) == expected


def test_no_axis_hides_a_negative_prediction():
    _, x, y = exponential(3)
    line = cbp.Model.from_layers([[[100.0]]], [[-100.0]], ())
    assert cbp.plot.fit(line, x, y).get_yscale() == cbp.plot.curve(line, x, y).get_yscale() == "linear"
    points = cbp.plot.residuals(line, x, y).collections[0].get_offsets()
    np.testing.assert_allclose(points, np.column_stack([y, 100 * (y - 100 * x + 100) / y]))


def test_one_output_is_chosen_by_number_or_name():
    table = pytest.importorskip("pandas").DataFrame(AMOUNTS, columns=["mass", r"$\nosuch$"])
    model = train(X, table)
    truth, predicted = AMOUNTS[:, 1], model.predict(X)[:, 1]
    for output in (1, r"$\nosuch$"):
        ax = cbp.plot.fit(model, X, table, output=output)
        np.testing.assert_array_equal(ax.collections[0].get_offsets(), np.column_stack([truth, predicted]))
        r2 = 1 - np.mean((truth - predicted) ** 2) / truth.var()
        assert rf"$\nosuch$: predicted against true, R² = {r2:.3f}" in words(ax)
        points = cbp.plot.residuals(model, X, table, output=output).collections[0].get_offsets()
        np.testing.assert_array_equal(points, np.column_stack([predicted, truth - predicted]))
    points = labelled(cbp.plot.residuals(model, X, table), r"$\nosuch$").get_offsets()
    np.testing.assert_allclose(points[:, 1], (truth - predicted) / truth.std())


def test_the_curve_has_the_models_interval():
    x = np.r_[np.nan, Z[1:, 0]]
    model = train(x, AMOUNTS)
    assert len(cbp.plot.curve(model, x, AMOUNTS, output=1).collections) == 1
    ax = cbp.plot.curve(model.calibrate(x, AMOUNTS), x, AMOUNTS, output=1, level=0.8)
    grid, drawn = ax.lines[0].get_data()
    assert (grid[0], grid[-1]) == (np.nanmin(x), np.nanmax(x))
    np.testing.assert_array_equal(drawn, model.predict(grid)[:, 1])
    np.testing.assert_array_equal(labelled(ax, "rows").get_offsets(), np.column_stack([x, AMOUNTS[:, 1]])[1:])
    bounds = np.array(model.predict_interval(grid, 0.8))[..., 1]
    assert set(labelled(ax, "80% interval").get_paths()[0].vertices[:, 1]) == set(bounds.flat)


@pytest.mark.parametrize(("spacing", "scale"), [(np.geomspace, "log"), (np.linspace, "linear")])
def test_the_curves_input_is_logarithmic_only_if_it_crowds_at_the_low_end(spacing, scale):
    x = spacing(0.01, 5, 20)
    assert cbp.plot.curve(exponential(1)[0], x, x).get_xscale() == scale


def test_bad_choices_are_named_and_leave_no_figure(classifier):
    model, narrow = trained("ensemble")[0], train(Z[:, 0], AMOUNTS)
    for complaint, plot, arguments, options in [
        ("from 0 to 1, or one of", cbp.plot.fit, (model, X, AMOUNTS), {"output": 2}),
        ("not 'mass'", cbp.plot.residuals, (model, X, AMOUNTS), {"output": "mass"}),
        ("output= is for regression", cbp.plot.fit, (classifier, PLANE, SIDE), {"output": 0}),
        ("residuals is for regression", cbp.plot.residuals, (classifier, PLANE, SIDE), {}),
        ("1 column, not 3", cbp.plot.curve, (model, X, AMOUNTS), {}),
        ("choose one with output=", cbp.plot.curve, (narrow, Z[:, 0], AMOUNTS), {}),
        ("level must be", cbp.plot.curve, (narrow, Z[:, 0], AMOUNTS), {"output": 0, "level": 90}),
        ("mark has 3 columns", cbp.plot.boundary, (classifier, PLANE, SIDE), {"mark": X}),
    ]:
        with pytest.raises(ValueError, match=complaint):
            plot(*arguments, **options)
    assert not pyplot.get_fignums()


def test_the_boundary_of_a_bare_network_with_a_marked_point():
    net = cbp.Network([2, 2])
    net.weights, net.biases = [[[1, -1], [2, -2]]], [[1, -1]]
    ax = cbp.plot.boundary(net, PLANE, SIDE, mark=[9, -7])
    np.testing.assert_allclose(ax.collections[1].get_paths()[0].vertices @ [1, 2], -1, atol=1e-3)
    assert labelled(ax, "unknown").get_offsets().tolist() == [[9, -7]]
    assert ax.get_xlim()[1] > 9
