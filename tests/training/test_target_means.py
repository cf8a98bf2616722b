"""Target encodings: what they hold, what they must not tell, and which columns earn them."""

import coded
import model_files
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cbp
from cbp._training import session

pd = pytest.importorskip("pandas")

QUICK = {"effort": 0.2, "epochs": 8}


@pytest.fixture
def encoded(monkeypatch):
    """Gives the data that a default call would train on."""

    class Prepared(Exception):
        pass

    def stop(data, options):
        raise Prepared(data)

    monkeypatch.setattr(session, "Encoders", stop)

    def call(X, y, **options):
        with pytest.raises(Prepared) as caught:
            cbp.train(X, y, **options)
        return caught.value.args[0]

    return call


def added(data, X):
    """For new rows, of shape (rows, tables, width)."""
    return data.tables.look_up(data.schema.read(X)).reshape(len(X), len(data.tables.sources), -1).astype(float)


def shops(rows=3000):
    """Categories only. y is cut off, so that no target counts as wild."""
    X, y = coded.rows("text", rows)
    return X.assign(item=[f"i{k}" for k in X["item"]]), y.clip(-3, 3)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_cell_holds_the_shrunken_mean_and_the_count_of_its_rows(encoded, is_weighted):
    X, y = shops()
    weights = np.random.default_rng(0).uniform(0.5, 1.5, len(y)) if is_weighted else np.ones(len(y))
    weights /= weights.mean()
    data, z = encoded(X, y, sample_weight=weights), (y - np.average(y, weights=weights)) / y.std()
    assert len(data.tables.sources) == 3
    for (means, counts), pair in zip(added(data, X).transpose(1, 2, 0), data.tables.sources, strict=True):
        cells = X.assign(w=weights, wz=weights * z, ww=weights**2).groupby(list(X.columns[np.unique(pair)]))
        total, weight, squares = (cells[name].transform("sum").to_numpy() for name in ("wz", "w", "ww"))
        is_kept = cells["w"].transform("size").to_numpy() > 1
        prior = np.median(total[is_kept] / means[is_kept] - weight[is_kept])
        assert 0 < prior < 20
        assert_allclose(means, is_kept * total / (weight + prior), atol=1e-5)
        assert np.ptp((counts - np.log(weight**2 / squares))[is_kept]) < 1e-5  # they may have been centred


@pytest.mark.parametrize("task", ["regression", "classification"])
@pytest.mark.parametrize("together", ["alone", "copies", "group"])
def test_no_target_reaches_its_own_rows_inputs(encoded, together, task):
    """But for the overall mean and spread, in which each row has a tiny share."""
    X, y = shops(6000)
    y = y if task == "regression" else y > 0
    cell = np.flatnonzero((X["shop"] == X["shop"][0]) & (X["item"] == X["item"][0]))
    own, groups = cell[: 1 if together == "alone" else 3], np.arange(len(y))
    groups[own], y[own] = 0, y[0]
    if together == "copies":
        X.loc[own, "x"] = X["x"][0]
    changed = y.copy()
    changed[own] = -3 * np.sign(y[0]) if task == "regression" else not y[0]
    before, after = (encoded(X, one, groups=groups if together == "group" else None) for one in (y, changed))
    assert_array_equal(before.tables.sources, after.tables.sources)
    moved = np.abs(after.rows.X - before.rows.X).max(axis=1)
    assert moved[own].max() < moved[cell].max() / 15


@pytest.mark.parametrize("holder", ["row", "copies", "group"])
def test_a_file_has_no_cell_for_what_one_row_or_group_holds(holder, tmp_path):
    X, y = coded.rows("text")
    count = 1 if holder == "row" else 4
    lone = pd.DataFrame({"shop": ["lone", "s0", "s1"], "item": [0.0, 9.9, 0.0], "x": 0.0}).loc[
        np.repeat([0, 1, 2], count)
    ]
    lone["x"] += np.arange(len(lone)) * (holder == "group")
    groups = np.r_[np.arange(len(y)), -1 - lone.index] if holder == "group" else None
    model = cbp.train(pd.concat([X, lone]), np.r_[y, np.full(len(lone), 3.0)], groups=groups, **QUICK)
    model.save(tmp_path / "model")
    state = cbp.load(tmp_path / "model")._state
    has_cell = added(state, lone.iloc[::count]).any(axis=2)
    found = {tuple(sorted(pair)): own.tolist() for pair, own in zip(state.tables.sources, has_cell.T, strict=True)}
    assert found == {(0, 0): [False, True, True], (1, 1): [True, False, True], (0, 1): [False] * 3}
    tensors = model_files.read(tmp_path / "model")[1]
    assert not any(np.isin(y, tensor).any() for tensor in tensors.values())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("task", ["regression", "classification"])
def test_useless_columns_earn_no_table_and_the_score_stays_honest(task, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({f"text {k}": [f"v{i}" for i in rng.integers(k, size=6000)] for k in (30, 300, 1000)})
    X = X.assign(code=rng.integers(500, size=6000), x=rng.normal(size=6000))
    y = X["x"].to_numpy() + rng.normal(size=6000)
    y = y if task == "regression" else y > 0
    model = cbp.train(X[:3000], y[:3000], **QUICK)
    assert model._state.tables is None
    assert model.validation_score == pytest.approx(model.score(X[3000:], y[3000:]), abs=0.05)


def test_the_score_is_honest_where_small_cells_earn_a_table():
    rng = np.random.default_rng(0)
    code = rng.integers(1000, size=12_000)
    X, y = np.c_[code, rng.normal(size=12_000)], rng.normal(size=1000)[code] + rng.normal(size=12_000)
    model = cbp.train(X[:4000], y[:4000], **QUICK)
    assert model._state.tables
    assert model.validation_score == pytest.approx(model.score(X[4000:], y[4000:]), abs=0.05)


def test_integer_codes_do_as_well_as_declared_ones():
    (X, y), (new, truth) = coded.rows("numbers"), coded.rows("numbers", 2000, 2)
    X, new = ((rows * [1, 10, 1]).round(9) for rows in (X, new))
    declared = [pd.DataFrame(rows).astype({0: "category", 1: "category"}) for rows in (X, new)]
    score = cbp.train(X, y, **QUICK).score(new, truth)
    assert score > max(0.93, cbp.train(declared[0], y, **QUICK).score(declared[1], truth) - 0.02)


@pytest.mark.parametrize("roughness", [0, 0.3])
def test_a_number_that_training_did_not_see_gets_a_smooth_prediction(roughness):
    """Training sees a grid, whose points may have effects of their own."""
    rng = np.random.default_rng(0)
    point = rng.integers(100, size=4000)
    y = 2 * np.sin(point / 16) + roughness * rng.normal(size=100)[point] + 0.1 * rng.normal(size=4000)
    model = cbp.train(np.c_[point, rng.normal(size=4000)], y, effort=0.2)
    assert model._state.tables or not roughness
    between = np.arange(99) + 0.5
    errors = model.predict(np.c_[between, np.zeros(99)]) - 2 * np.sin(between / 16)
    assert np.sqrt(np.mean(errors**2)) < 0.05 + 0.7 * roughness


def test_a_new_category_gets_a_middling_prediction():
    rng = np.random.default_rng(0)
    code, effects = rng.permutation(np.arange(4000) % 40), rng.normal(size=40)
    X = {"shop": [f"s{k}" for k in code], "x": rng.normal(size=4000)}
    model = cbp.train(X, effects[code] + 0.1 * rng.normal(size=4000), effort=0.2)
    assert model._state.tables
    assert model.predict({"shop": "new", "x": 0}) == pytest.approx(effects.mean(), abs=0.4)


@pytest.mark.parametrize(("shops", "rows", "outputs"), [(30, 150, 1), (36, 200, 1), (40, 400, 7)])
def test_a_one_hot_input_and_a_mean_do_not_give_away_the_target(shops, rows, outputs):
    random = np.random.default_rng(0)
    codes, x = random.integers(shops, size=rows + 2000), random.normal(size=rows + 2000)
    y = 2 * random.normal(size=(shops, outputs))[codes] + x[:, None] + random.normal(size=(len(x), outputs))
    X = [{"shop": f"c{code}", "x": value} for code, value in zip(codes, x, strict=True)]
    model = cbp.train(X[:rows], y[:rows])
    low, high = model.predict_interval(X[rows:])
    assert model.validation_score < model.score(X[rows:], y[rows:]) + 0.04
    assert np.mean((low <= y[rows:]) & (y[rows:] <= high)) > 0.85
