"""The plots that explain a model: importance, effect and explanation."""

import coded
import numpy as np
import pytest
from export_cases import AMOUNT, AMOUNTS, LABEL, X, Z, train, trained
from pictures import close_figures, pyplot, words  # noqa: F401

import cbp

pandas = pytest.importorskip("pandas")
sparse = pytest.importorskip("scipy.sparse")
base = pytest.importorskip("sklearn.base")
partial_dependence = pytest.importorskip("sklearn.inspection").partial_dependence

KINDS = np.array([r"$\nosuch$", "_b", "c"])[Z.argmax(axis=1)].astype(object)
KINDS[:5] = None, None, None, "once", "twice"
TABLE = pandas.DataFrame({"$1 to $2": Z[:, 0], "_kind": KINDS, "long " * 20: Z[:, 1]})


class Outputs(base.RegressorMixin, base.BaseEstimator):
    """A model's outputs as scikit-learn's predictions."""

    def __init__(self, model):
        self.model = self.model_ = model

    def fit(self):
        raise NotImplementedError

    def predict(self, X):
        return self.model.outputs(X)


def dependence(model, X, column, grid):
    return partial_dependence(Outputs(model), X, [column], custom_values={column: grid})["average"]


def linear(slopes):
    return cbp.Model.from_layers([np.array(slopes, float)[:, None]], [None], ())


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.fixture(scope="module")
def mixed():
    return train(TABLE, AMOUNT)


@pytest.mark.parametrize("case", ["robust", "classes", "multilabel", "missing and steps"])
def test_a_numbers_effect_is_scikit_learns_partial_dependence(case):
    model, rows = trained(case)
    _, *lines = cbp.plot.effect(model, rows, 2).lines
    expected = dependence(model, rows, 2, lines[0].get_xdata())
    if case == "missing and steps":  # of several outputs
        outputs = model.outputs(rows).T
        expected = (expected - outputs.mean(axis=1, keepdims=True)) / outputs.std(axis=1, keepdims=True)
    np.testing.assert_allclose([line.get_ydata() for line in lines], expected, atol=1e-9)


def test_a_categorys_effect(mixed):
    ax = cbp.plot.effect(mixed, TABLE, "_kind")
    values = {f"{kind} ({(kind == KINDS).sum()})": kind for kind in (r"$\nosuch$", "_b", "c")}
    values |= {"missing (3)": None, "2 rare values (2)": "once"}
    expected = {label: mixed.predict(TABLE.assign(_kind=kind)).mean() for label, kind in values.items()}
    assert dict(zip(labels(ax), ax.collections[0].get_offsets()[:, 0], strict=True)) == pytest.approx(expected)
    assert {*values, "Effect of _kind"} <= set(words(ax))


@pytest.mark.filterwarnings("ignore::cbp.DataWarning")  # some shops are new
def test_the_effect_of_many_categories_goes_through_their_target_encoding():
    model, table = coded.model("text"), pandas.DataFrame(coded.new_rows("text"))
    ax = cbp.plot.effect(model, table, "shop")
    assert len(labels(ax)) == 20
    assert "the 20 commonest of" in ax.get_title()
    expected = model.outputs(table.assign(shop=labels(ax)[-1].rpartition(" ")[0]))[:, -1].mean()
    assert ax.collections[0].get_offsets()[-1, 0] == pytest.approx(expected)


def test_the_grid_has_few_values_whole_and_leaves_out_far_tails():
    def grid(values):
        return cbp.plot.effect(linear([1]), np.array(values, float), 0).lines[1].get_xdata()

    assert grid([0, 1, 1, 5]).tolist() == [0, 1, 5]
    assert grid([*range(200), 1e9]).max() < 200
    assert not (grid(range(61)) % 1).any()
    assert grid([0] * 20_000 + [*range(100)]).max() == 99  # even if the tail is all that there is


def test_a_column_whose_name_is_a_number_is_found_by_it():
    table = pandas.DataFrame(Z, columns=[2, 0, 1])
    assert cbp.plot.effect(train(table, AMOUNT), table, 2).get_title() == "Effect of 2"


def test_the_effect_of_sparse_and_of_narrow_rows():
    model, rows = linear([1, 2, 3]), np.maximum(Z, 0).astype(np.float32)
    for form in (rows, sparse.csr_matrix(rows), rows.astype(np.uint8)):
        grid, means = cbp.plot.effect(model, form, 1).lines[1].get_data()
        np.testing.assert_allclose(means, 2 * grid + (form @ np.array([1, 0, 3])).mean())


def test_of_many_outputs_those_that_move_most_are_drawn():
    model = cbp.Model.from_layers([[np.arange(12) / 10]], [None], (), task="multilabel")
    ax = cbp.plot.effect(model, Z[:, 0], 0)
    assert [line.get_label() for line in ax.lines[1:]] == [str(k) for k in range(2, 12)]


def test_importance_draws_the_models_values(mixed):
    ax, rises = cbp.plot.importance(mixed, TABLE, AMOUNT), mixed.importance(TABLE, AMOUNT)
    assert [bar.get_width() for bar in ax.patches] == list(rises.values())
    assert [label[:5] for label in labels(ax)] == [name[:5] for name in rises]
    assert {"$1 to $2", "_kind", "rise in mean squared error"} <= set(words(ax))
    ax = cbp.plot.importance(linear([1, 3, 2]), Z, Z @ [1, 3, 2], top=2)
    assert (labels(ax), ax.get_title().split("\n")[1]) == (["column 1", "column 2"], "the top 2 of 3 columns")


def test_the_waterfall_leads_from_the_mean_to_the_prediction():
    model, background = linear([1, -4, 3, 0.5]), [[0, 0, 0, 0], [2, 2, 2, 2]]
    ax = cbp.plot.explanation(model, [2, 2, 2, 2], background, top=2)
    assert labels(ax) == ["column 1 = 2", "column 2 = 2", "2 other columns"]
    np.testing.assert_allclose(
        [(bar.get_x(), bar.get_width()) for bar in ax.patches], [(0.5, -4), (-3.5, 3), (-0.5, 1.5)]
    )
    assert {"This row 1.00; the mean 0.50", "−4.00", "+1.50"} <= set(words(ax))
    assert len(cbp.plot.explanation(model, sparse.csr_array([[2, 2, 2, 2]]), background, top=3).patches) == 4
    assert cbp.plot.explanation(model, [0, 0, 0, 0], background[:1]).get_title() == "This row 0; the mean 0"


@pytest.mark.parametrize(("at", "cell"), [(0, "_kind is missing"), (3, "_kind = once"), (9, f"_kind = {KINDS[9]}")])
def test_an_explanation_gives_the_rows_own_values(at, cell, mixed):
    for row in (TABLE.iloc[at], TABLE[at : at + 1], TABLE.iloc[at].to_dict()):
        ax = cbp.plot.explanation(mixed, row, TABLE)
        assert sorted(bar.get_width() for bar in ax.patches) == pytest.approx(sorted(mixed.explain(row, TABLE)[0, 0]))
    assert {cell, f"$1 to $2 = {Z[at, 0]:.5g}"} <= set(words(ax))


def test_an_explanation_is_of_the_likeliest_class_unless_one_is_chosen():
    model = trained("classes")[0]
    for output, label in [(None, model.predict(X[0])[0]), *zip(model.classes, model.classes, strict=True)]:
        ax = cbp.plot.explanation(model, X[0], X, output=output)
        assert ax.get_xlabel() == f"probability of “{label}”"
        assert ax.lines[1].get_xdata()[0] == pytest.approx(model.predict_proba(X[0])[0, model.classes == label][0])
    assert cbp.plot.explanation(trained("bipolar classes")[0], X[0], X).get_xlabel().startswith("output of")


def test_errors_say_why_and_leave_no_figure(mixed):
    late = np.where(np.arange(5000) < 4000, 1, np.inf)
    for complaint, plot, arguments, options in [
        ("column must be a number from 0 to 2, or one of", cbp.plot.effect, (mixed, TABLE, "kind"), {}),
        ("no value in 'column 0'", cbp.plot.effect, (linear([1]), [np.nan], 0), {}),
        (r"row 4\d\d\d", cbp.plot.effect, (linear([1]), late, 0), {}),
        ("one row, not 120", cbp.plot.explanation, (mixed, TABLE, TABLE), {}),
        ("background has no rows", cbp.plot.explanation, (mixed, TABLE[:1], TABLE[:0]), {}),
        ("choose one with output=", cbp.plot.explanation, (train(X, AMOUNTS), X[0], X), {}),
        ("top must be", cbp.plot.importance, (trained("classes")[0], X, LABEL), {"top": 0}),
    ]:
        with pytest.raises(ValueError, match=complaint):
            plot(*arguments, **options)
    assert not pyplot.get_fignums()


HOURS = np.datetime64("2024-01-01T00") + np.arange(24 * 100)


@pytest.fixture(scope="module")
def timed():
    steps = np.arange(len(HOURS))
    table = pandas.DataFrame(
        {"when": HOURS, "at": [f"{h % 7 + 9}:30" for h in steps], "took": (steps % 11).astype("m8[D]")}
    )
    return train(table, np.sin(steps * np.pi / 12) + steps / 1000), table


def test_few_dates_are_drawn_as_they_are(timed):
    model, week = timed[0], timed[1][:168]
    dates, means = cbp.plot.effect(model, week, "when").lines[1].get_data()
    np.testing.assert_array_equal(dates, HOURS[:168])
    np.testing.assert_allclose(means[::40], [model.predict(week.assign(when=date)).mean() for date in dates[::40]])


def test_many_dates_are_averaged_over_whole_periods(timed):
    model, table = timed[0], timed[1].assign(at="9:30", took=np.timedelta64(1, "D"))
    ax, hourly = cbp.plot.effect(model, table, "when"), model.predict(table).reshape(100, 24)
    assert {"the mean of each day", "Feb"} <= set(words(ax))
    np.testing.assert_allclose(ax.lines[1].get_ydata(), hourly.mean(axis=1)[:-1], atol=0.02 * np.ptp(hourly))


@pytest.mark.parametrize(("column", "label", "last"), [("at", "at (hours)", 15.5), ("took", "took (days)", 10)])
def test_times_and_durations_are_drawn_in_a_named_unit(column, label, last, timed):
    ax = cbp.plot.effect(*timed, column)
    assert (ax.get_xlabel(), ax.lines[1].get_xdata()[-1]) == (label, last)


def test_an_explanation_writes_times_as_times(timed):
    model, table = timed
    assert set(labels(cbp.plot.explanation(model, table[2:3], table))) == {
        "when = 2024-01-01 02:00",
        "at = 11:30",
        "took = 2 days",
    }
    assert "when = 2024-01-02" in labels(cbp.plot.explanation(model, table[24:25], table))


def test_the_older_plots_meet_dates(timed):
    dates, y = HOURS[::24], np.arange(100) / 3
    model = train(dates, y).calibrate(dates, y)
    across, up = cbp.plot.curve(model, dates, y).lines[0].get_data()
    np.testing.assert_array_equal(across, dates)
    np.testing.assert_array_equal(up, model.predict(dates))
    assert any(label.startswith("when") for label in labels(cbp.plot.network(timed[0])))
    two = timed[1][["when", "took"]][:100]
    with pytest.raises(ValueError, match="not of dates"):
        cbp.plot.boundary(train(two, y > 9), two, y > 9)


def test_a_durations_cycles_are_averaged_too():
    hours = np.arange(24 * 30)
    elapsed = hours.astype("m8[h]")
    assert "mean of each day" in cbp.plot.effect(train(elapsed, np.sin(hours * np.pi / 12)), elapsed, 0).get_title()


def test_a_row_in_another_unit_is_explained_with_a_warning():
    with pytest.warns(cbp.DataWarning, match="unit"):
        cbp.plot.explanation(trained("robust")[0], 1000 * X[0], X)
