"""The plots that judge a model, against scikit-learn's metrics."""

import numpy as np
import pytest
from export_cases import AMOUNT, AMOUNTS, LABEL, X, Z, train, trained
from pictures import close_figures, pyplot, words  # noqa: F401

import cbp

metrics = pytest.importorskip("sklearn.metrics")
calibration_curve = pytest.importorskip("sklearn.calibration").calibration_curve
stats = pytest.importorskip("scipy.stats")


def echo(classes=(0, 1)):
    """A classifier whose one column is the logit of the second class."""
    return cbp.Model.from_layers([[[1.0]]], [None], (), "sigmoid", classes=classes)


def drawn(chances, shift=0.0):
    """Logits for `echo`, and classes that come true by those logits plus `shift`."""
    logits = np.log(chances / (1 - chances))
    return logits, (logits + shift > np.random.default_rng(0).logistic(size=len(logits))).astype(int)


def test_fit_does_not_flatter_a_model_of_uneven_classes():
    x, y = drawn(np.linspace(0.01, 0.6, 1000) ** 2 + 0.16)
    said = echo().predict(x)
    assert cbp.plot.fit(echo(), x, y).get_title().split("\n") == [
        f"Balanced accuracy {metrics.balanced_accuracy_score(y, said):.1%}; chance 50.0%",
        f"accuracy {metrics.accuracy_score(y, said):.1%}; majority class {1 - y.mean():.1%}",
    ]


def test_balanced_accuracy_leaves_out_a_class_that_y_lacks():
    model, kept = trained("classes")[0], LABEL != "bee"
    recall = metrics.recall_score(LABEL[kept], model.predict(X[kept]), labels=["ant", "fly"], average="macro")
    assert f"{recall:.1%}; chance 50.0%" in cbp.plot.fit(model, X[kept], LABEL[kept]).get_title()


def test_fit_of_labels_has_macro_f1_and_shares_of_each_truth():
    model, truth = trained("multilabel")[0], Z > [0, 1, 0]
    ax, said = cbp.plot.fit(model, X, truth), model.predict(X)
    assert f"F1 {metrics.f1_score(truth, said, average='macro'):.3f}" in ax.get_title()
    assert f"commonest row {np.unique(truth, axis=0, return_counts=True)[1].max() / len(X):.1%}" in ax.get_title()
    np.testing.assert_allclose(ax.images[0].get_array()[:, 3], metrics.recall_score(truth, said, average=None))


@pytest.mark.parametrize("digits", [1, 9], ids=["ties", "no ties"])
def test_the_curves_are_scikit_learns(digits):
    x, y = drawn(np.linspace(0.01, 0.7, 300))
    x = x.round(digits)
    ax = cbp.plot.roc(echo(), x, y)
    np.testing.assert_allclose(ax.lines[0].get_data(), metrics.roc_curve(y, x, drop_intermediate=False)[:2])
    assert ax.get_title() == f"“1”: ROC AUC {metrics.roc_auc_score(y, x):.3f}"
    ax, (precision, recall, _) = cbp.plot.precision_recall(echo(), x, y), metrics.precision_recall_curve(y, x)
    np.testing.assert_allclose(ax.lines[0].get_xydata()[:0:-1], np.column_stack([recall, precision])[:-1])
    assert ax.get_title() == f"“1”: average precision {metrics.average_precision_score(y, x):.3f}"
    assert f"chance: {y.mean():.3f}" in words(ax)


@pytest.mark.parametrize(("case", "y"), [("classes", LABEL), ("bipolar classes", LABEL), ("multilabel", Z > 0)])
def test_several_curves_have_the_macro_average(case, y):
    model = trained(case)[0]
    truth, chances = y if y.ndim == 2 else y[:, None] == model.classes, model.predict_proba(X)
    for plot, score in [
        (cbp.plot.roc, metrics.roc_auc_score),
        (cbp.plot.precision_recall, metrics.average_precision_score),
    ]:
        assert plot(model, X, y).get_title().endswith(f" {score(truth, chances):.3f}")
        title = plot(model, X, y, output=model.classes[1]).get_title()
        assert title.endswith(f" {score(truth[:, 1], chances[:, 1]):.3f}")


def test_a_long_curve_keeps_its_shape_in_few_points():
    x, y = drawn(np.linspace(0.01, 0.99, 100_000))
    across, up = cbp.plot.roc(echo(), x, y).lines[0].get_data()
    assert len(across) < 10_000
    assert np.trapezoid(up, across) == pytest.approx(metrics.roc_auc_score(y, x), abs=1e-5)


def test_precision_and_recall_are_of_the_rarer_class():
    x, y = drawn(np.linspace(0.4, 0.99, 300))
    title = cbp.plot.precision_recall(echo(), x, y).get_title()
    assert title == f"“0”: average precision {metrics.average_precision_score(1 - y, -x):.3f}"


def test_a_number_chooses_a_class_and_never_a_place():
    x, y = drawn(np.linspace(0.01, 0.7, 300))
    title = cbp.plot.precision_recall(echo([1, 2]), x, y + 1, output=1).get_title()
    assert title == f"“1”: average precision {metrics.average_precision_score(1 - y, -x):.3f}"
    with pytest.raises(ValueError, match=r"one of the classes \[1, 2\], not 0"):
        cbp.plot.roc(echo([1, 2]), x, y + 1, output=0)


def test_many_classes_of_which_y_lacks_one():
    y = np.array([f"_${k % 12}$" for k in range(len(X))])
    model, kept = train(X, y), y != "_$3$"
    ax, chances = cbp.plot.roc(model, X[kept], y[kept]), dict(zip(model.classes, model.predict_proba(X).T, strict=True))
    areas = {name: metrics.roc_auc_score(y[kept] == name, chances[name][kept]) for name in set(y[kept])}
    worst = min(areas, key=areas.get)
    assert {f"{worst}: {areas[worst]:.3f}", f"Mean ROC AUC {np.mean(list(areas.values())):.3f}"} <= set(words(ax))
    assert (len(ax.lines), len(ax.get_legend().get_texts())) == (11 + 1, 3 + 1)
    assert "all 12, pooled" in words(cbp.plot.calibration(model, X, y))


def test_the_reliability_diagram_is_scikit_learns_for_even_probabilities():
    chances = (np.arange(1000) + 0.5) / 1000
    x, y = drawn(chances, shift=1)
    ax, (observed, promised) = cbp.plot.calibration(echo(), x, y), calibration_curve(y, chances, n_bins=10)
    np.testing.assert_allclose(ax.lines[0].get_data(), [promised, observed])
    assert ax.get_title().endswith(f"{abs(observed - promised).mean():.3f}")
    bar = stats.binomtest(y[:100].sum(), 100).proportion_ci(method="wilson")
    np.testing.assert_allclose(ax.collections[0].get_segments()[0][:, 1], bar, atol=1e-4)


def test_the_bins_show_a_rare_class_and_the_doubts_of_a_sure_model():
    even = np.linspace(0.001, 0.999, 20_000)
    rare, sure = 0.05 * even**3, 1 / (1 + np.exp(-60 * (even - 0.5)))
    assert len(cbp.plot.calibration(echo(), *drawn(rare)).lines[0].get_xdata()) == 10
    assert (abs(cbp.plot.calibration(echo(), *drawn(sure)).lines[0].get_xdata() - 0.5) < 0.4).sum() >= 4


def test_tied_probabilities_share_a_bin():
    ax = cbp.plot.calibration(echo(), np.zeros(100), np.arange(100) < 30)
    assert ax.lines[0].get_xydata().tolist() == [[0.5, 0.3]]


@pytest.mark.parametrize(("y", "output"), [(AMOUNT, None), (AMOUNTS, None), (AMOUNTS, 1)])
def test_the_calibration_of_a_regression_is_its_intervals_coverage(y, output):
    model = train(X, y).calibrate(X[:40], y[:40])
    ax = cbp.plot.calibration(model, X, y, output=output)
    for level, covered in ax.lines[-2].get_xydata():
        low, high = model.predict_interval(X, level)
        assert covered == ((low <= y) & (y <= high)).reshape(len(y), -1)[:, -1].mean()


def test_errors_say_why_and_leave_no_figure():
    regression = trained("robust")[0]
    for complaint, plot, *arguments in [
        ("roc is for classification and multilabel", cbp.plot.roc, regression, X, AMOUNT),
        ("both positive and negative rows", cbp.plot.precision_recall, echo(), [0.0, 1.0], [1, 1]),
        ("call model.calibrate", cbp.plot.calibration, regression, X, AMOUNT),
        ("no rows", cbp.plot.calibration, echo(), [], []),
    ]:
        with pytest.raises(ValueError, match=complaint):
            plot(*arguments)
    assert not pyplot.get_fignums()
