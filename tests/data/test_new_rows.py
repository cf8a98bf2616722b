"""Rows as they really come give the right answer, a warning, or an error that names the cause."""

import io
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import cbp

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error::cbp.DataWarning")

ROWS = 500
rng = np.random.default_rng(0)
NUMBERS = np.r_[[[0, 100], [1, 110]], rng.random((ROWS - 2, 2)) * [1, 10] + [0, 100]]
PLANS = pd.DataFrame({"size": NUMBERS[:, 0], "plan": rng.choice(["pro", "Straße", "ｶﾀ"], ROWS)})
Y = NUMBERS[:, 0] + (PLANS["plan"] == "pro").to_numpy()


def fit(X, y=Y, **options):
    return cbp.train(X, y, **{"hidden": 4, "epochs": 2} | options)


def test_case_and_width_do_not_matter():
    model = fit(PLANS)
    for known, others in {"pro": ["PRO", "ｐｒｏ"], "Straße": ["STRASSE"], "ｶﾀ": ["カタ"]}.items():
        for other in others:
            row = {"size": 0.5, "plan": other}
            assert model.predict(row) == model.predict(row | {"plan": known})
            assert not model.outside(row)
    shouted = PLANS.assign(plan=PLANS["plan"].str.upper())
    assert cbp.train(shouted, Y, init=model, epochs=1)._state.schema == model._state.schema


def test_a_rare_spelling_joins_the_common_one_in_training():
    def known(slips, kind=str):
        plans = pd.Series(["PRO"] * slips + ["pro", "free"] * ROWS, dtype=kind)[:ROWS]
        return set(fit(plans)._state.schema.categories[0])

    assert known(4) == {"pro", "free"}
    with pytest.warns(cbp.DataWarning, match=r"letter case.*'PRO' \(5 rows\) and 'pro' \(248 rows\)"):
        assert known(5) == {"PRO", "pro", "free"}
    assert known(4, "category") == known(5, "category") == {"PRO", "pro", "free"}


def test_dates_written_as_numbers_are_pointed_out():
    days = pd.date_range("2007-11-11", periods=ROWS).strftime("%Y%m%d").astype(int).to_numpy()
    for column in (days, np.r_[np.nan, days[1:]]):
        with pytest.warns(cbp.DataWarning, match="column 'day' of X looks like dates written as 20090324"):
            fit({"day": column})
    for column in (20071111 + np.arange(ROWS), days + 0.5, days * 10):
        fit({"day": column})


def test_rows_for_init_and_validation_are_checked_too():
    model, near, far = fit(PLANS), PLANS.assign(size=10.9), PLANS.assign(size=11.1)
    cbp.train(near.assign(plan="team"), Y, init=model, epochs=1)  # which learns the new category
    fit(PLANS, validation=(near, Y))
    with pytest.warns(cbp.DataWarning, match=r"^X has values beyond.*'size' \(500 rows\)"):
        cbp.train(far, Y, init=model, epochs=1)
    with pytest.warns(cbp.DataWarning, match=r"^validation's X has values beyond.*'size' \(500 rows\)"):
        fit(PLANS, validation=(far, Y))
    with pytest.warns(cbp.DataWarning, match=r"^validation's X has categories.*'plan' \(500 rows\)"):
        fit(PLANS, validation=(near.assign(plan="team"), Y))


def test_single_rows_of_partial_fit_widen_what_counts_as_far():
    model = fit(NUMBERS)
    for size in (0.5, 0.5, 9):
        model.partial_fit(np.array([[size, 105.0]]), [1.0])
    model.predict(np.array([[98, 105.0]]))
    with pytest.warns(cbp.DataWarning, match="beyond"):
        model.predict(np.array([[100, 105.0]]))


def test_a_name_in_another_case_is_told_so():
    with pytest.raises(ValueError, match=r"lacks.*letter case"):
        fit(PLANS).predict(PLANS.rename(columns=str.upper))


def test_a_value_that_is_like_two_known_ones_is_new():
    model = fit({"code": ["ab", "Ab"] * (ROWS // 2)})
    assert_array_equal(model.encode({"code": ["Ab", "ab", "AB"]})[:, 0], [0, 1, -1])


@pytest.mark.parametrize("options", [{}, {"hidden": "auto", "effort": 0.05}], ids=["plain", "ensemble"])
@pytest.mark.parametrize("rare", [0, 9, 10])
def test_new_categories_warn_unless_training_had_many_rare_ones(rare, options):
    X = PLANS.assign(plan=[*(f"rare {letter}" for letter in "abcdefghij"[:rare]), *PLANS["plan"][rare:]])
    model, new = fit(X, validation=None, **options), X[:4].assign(plan=["trial", "pro", "trial", "team"])
    assert model.outside(new).tolist() == [True, False, True, True]
    if rare < 10:
        with pytest.warns(cbp.DataWarning, match=r"categories that training did not see.*'plan' \(3 rows\)$"):
            model.predict(new)
    else:
        assert np.isfinite(model.predict(new)).all()


@pytest.mark.parametrize("options", [{}, {"dtype": "float64"}, {"hidden": "auto", "effort": 0.05}], ids=str)
@pytest.mark.parametrize("rows", [1, 3, 70, 20_000])
def test_a_number_warns_from_ten_widths_beyond_the_range(rows, options):
    model, X = fit(NUMBERS, **options), np.tile([0.5, 105.0], (rows, 1))
    for column, near, far in ((0, 10.99, 11.01), (0, -9.99, -10.01), (1, 209.9, 210.1), (1, 0.1, -0.1)):
        for form in (np.array, np.float32, sparse.csr_array) if rows < 100 else [np.array]:
            X[-1, column] = near
            model.predict(form(X))
            X[-1, column] = far
            with pytest.warns(cbp.DataWarning, match=rf"unit had changed: column {column} \(1 row\)$") as caught:
                assert np.isfinite(model.predict(form(X))).all()
            assert [one.filename for one in caught] == [__file__]
        X[-1] = 0.5, 105


def test_a_constant_column_has_no_width_to_go_by():
    assert np.isfinite(fit(np.c_[NUMBERS, np.full(ROWS, 2024)]).predict([0.5, 105, 2025]))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("words", [99, 100])
def test_the_sparse_columns_of_a_wide_matrix_share_their_range(words, form):
    X = np.c_[np.eye(ROWS, words) * np.geomspace(0.001, 1, words), NUMBERS[:, 0] / 100]
    model, row = fit(form(X)), np.eye(1, words + 1)
    if words == 100:
        model.predict(form(10.9 * row))
    assert model.outside(form(0.002 * row))
    for far, column in ((row * (11.1 if words == 100 else 0.012), 0), (0.12 * row[:, ::-1], words)):
        with pytest.warns(cbp.DataWarning, match=f"unit had changed: column {column} "):
            model.predict(form(far))


def test_every_member_warns_of_nanoseconds_for_microseconds():
    X = pd.DataFrame({"stamp": 1.7e15 + 1e13 * NUMBERS[:, 0]})
    model, wrong = fit(X).calibrate(X, Y), X[:9] * 1000
    calls = [model.predict, model.predict_interval, model.jacobian, model.activations, lambda X: model.explain(X, X)]
    calls += [lambda X, member=member: member(X, Y[:9]) for member in (model.score, model.calibrate, model.partial_fit)]
    before = model.predict(X)
    for call in calls:
        with pytest.raises(cbp.DataWarning, match=r"'stamp' \(9 rows\)"):
            call(wrong)
    assert_array_equal(model.predict(X), before)


def test_a_stream_warns_and_moves_the_limits():
    model = fit(NUMBERS)
    for size in (0.5, 0.5, 10.0, 100.0):
        model.partial_fit(np.array([[size, 105]]), [1.0])
    model.predict(np.array([[1000.0, 105]]))
    with pytest.raises(cbp.DataWarning):
        model.partial_fit(np.array([[2000.0, 105]]), [1.0])


@pytest.mark.parametrize("seed", range(6))
def test_training_does_not_warn_of_its_own_held_out_rows(seed):
    X = PLANS.copy()
    X.loc[0, "size"], X.loc[1, "size"], X.loc[2, "plan"] = np.nan, 1e6, "trial"
    assert np.isfinite(fit(X, validation=0.5, seed=seed).validation_score)


def test_cross_validation_survives_one_gap():
    selection, estimators = pytest.importorskip("sklearn.model_selection"), pytest.importorskip("cbp.sklearn")
    X = PLANS.assign(size=PLANS["size"].mask(PLANS.index == 7))
    with pytest.warns(cbp.DataWarning):
        assert selection.cross_val_score(estimators.CBPRegressor(hidden=4, epochs=30), X, Y, cv=3).min() > 0.9


def test_one_error_names_all_unusable_columns():
    bad = {"Unnamed: 0": range(ROWS), "price": "$5", "id": [f"u{row}" for row in range(ROWS)], "day": "3/4/25"}
    with pytest.raises(ValueError, match=r"(?s)4 columns.*'Unnamed: 0'.*'price'.*'id'.*'day'"):
        fit(PLANS.assign(**bad))
    with pytest.raises(ValueError, match=r"(?s)2 columns.*'size' of X has the text 'n/a' in row 0.*'plan'"):
        fit(PLANS).predict({"size": "n/a", "plan": 3})


AMOUNTS = rng.lognormal(3, 1, 200)


@pytest.mark.parametrize(
    "y",
    [
        np.r_[AMOUNTS, AMOUNTS.sum()],
        np.r_[AMOUNTS, AMOUNTS.sum()].round(1).astype(np.float32),
        np.r_[1:11, 55],
        np.r_[(profits := (AMOUNTS - AMOUNTS.mean() + 0.1).round(2)), profits.sum()],
        np.c_[np.r_[AMOUNTS, 20], np.r_[AMOUNTS, AMOUNTS.sum()]],
    ],
    ids=["exact", "rounded", "ten", "mixed signs", "one of two"],
)
def test_a_total_row_is_refused_by_its_number(y):
    X = {"name": [*"ab" * ((len(y) - 1) // 2), "Total"]}
    with pytest.raises(ValueError, match=f"row {len(y) - 1}, is the sum"):
        fit(X, y)
    assert fit(X, y, task="regression", sample_weight=np.arange(len(y)) < len(y) - 1).task == "regression"


@pytest.mark.parametrize(
    "y",
    [
        np.r_[1:10, 45],
        np.r_[AMOUNTS, 1.002 * AMOUNTS.sum()],
        np.zeros(30),
        np.r_[np.zeros(30), 1, 1],
        np.r_[[1, -1] * 20, 1, 1],
        np.r_[np.arange(-20, 21) / 2, 3, 3],
        2.0 ** np.arange(20),
        np.sin(np.linspace(0, 2 * np.pi, 50)),
    ],
)
def test_other_last_rows_are_kept(y):
    assert fit(NUMBERS[: len(y)], y, task="regression").task == "regression"


def test_a_total_row_is_found_across_partitions():
    array = pytest.importorskip("dask.array")
    import cbp.dask

    y = array.from_array(np.r_[AMOUNTS, AMOUNTS.sum()], 50)
    with pytest.raises(ValueError, match="row 200, is the sum"):
        cbp.dask.train(array.from_array(NUMBERS[:201], (50, 2)), y)


@pytest.mark.parametrize("separator", [";", "\t", "|"])
@pytest.mark.parametrize("decimal", [".", ","])
def test_a_file_that_was_read_as_one_column_is_told_so(separator, decimal):
    table = pd.read_csv(io.StringIO(PLANS.assign(y=Y).to_csv(sep=separator, decimal=decimal, index=False)))
    for call in (fit, fit(PLANS).predict, lambda X: fit(X.iloc[:, :-1], X.iloc[:, -1])):
        with pytest.raises(ValueError, match="wrong separator") as error:
            call(table)
        assert f"sep={separator!r}" in str(error.value)
    assert fit(PLANS["plan"].rename(f"plan{separator} if any")).task == "regression"


@pytest.mark.parametrize("title", ["Plans,,,", "sep=,"])
def test_a_title_that_was_read_as_the_header_is_told_so(title):
    table = PLANS.assign(a=Y, b=Y)
    with pytest.raises(ValueError, match="header was probably not the first line"):
        fit(pd.read_csv(io.StringIO(f"{title}\n{table.to_csv(index=False)}"))[1:])
    table.columns = ["size", "Unnamed: 1", "Unnamed: 2", "Unnamed: 3"]
    fit(table)
    with pytest.raises(ValueError, match=r"^column 'size'"):
        fit(table.iloc[:, :2].assign(size="$5"))


def test_an_empty_column_of_y_is_not_blamed_on_one_row():
    for y in (np.full(ROWS, np.nan), np.c_[Y, np.full(ROWS, np.nan)]):
        with pytest.raises(ValueError, match="is it the wrong column"):
            fit(PLANS, y)
    with pytest.raises(ValueError, match="drop that row"):
        fit(PLANS, np.r_[np.full(ROWS - 1, np.nan), 1])


@pytest.mark.parametrize(
    ("name", "first", "warns"),
    [
        *[(name, 45_000, True) for name in ("date", "Order Date", "OrderDate", "sale_day")],
        *[(name, 45_000, False) for name in ("salary", "updates", "days", "candidate")],
        *[("date", 10_001, True), ("date", 10_000, False), ("date", 59_970, True), ("date", 59_971, False)],
    ],
)
def test_a_spreadsheets_serial_dates_are_pointed_out(name, first, warns):
    days = first + np.arange(30)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        cbp.train({name: days}, np.sin(days), hidden=2, optimizer=cbp.Adam(), epochs=1)
    assert ["unit='D', origin='1899-12-30'" in str(one.message) for one in caught] == [True] * warns


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ({"y": "size"}, r"table\['size'\], and drop it"),
        ({"y": {"a": Y, "b": Y}}, "data frame"),
        ({"y": Y, "groups": "plan"}, r"pass the column itself, as table\['plan'\]"),
    ],
)
def test_a_name_or_mapping_in_place_of_a_column_is_told_so(arguments, remedy):
    with pytest.raises(ValueError, match=remedy):
        cbp.train(PLANS, **arguments)
