"""`Model.explain` against the definition of Shapley values, and `Model.importance` against plain shuffling."""

import itertools
import math
import warnings

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import cbp
from cbp._model import importance, pairs

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 5))
AMOUNTS = X[:, 0] * X[:, 1] * X[:, 2] + 2 * X[:, 3]
TARGETS = {
    "regression": AMOUNTS,
    "positive": np.exp(AMOUNTS.clip(-4, 4)),
    "outputs": np.c_[AMOUNTS, 1000 * X[:, 0]],
    "classes": np.array(["a", "b", "c"])[np.digitize(AMOUNTS, [-1, 1])],
    "labels": np.c_[AMOUNTS > 0, X[:, 0] > 0],
}


@pytest.fixture(scope="module", params=TARGETS)
def trained(request):
    y = TARGETS[request.param]
    return cbp.train(X, y, effort=0.1, epochs=10, log_y=request.param == "positive"), y


def network(columns, outputs=1, seed=0):
    random = np.random.default_rng(seed)
    layers = [random.normal(size=(columns, 8)) * 0.6, random.normal(size=(8, outputs))]
    return cbp.Model.from_layers(layers, [random.normal(size=8), None], "tanh")


def linear(weights):
    return cbp.Model.from_layers([np.asarray(weights, float)[:, None]], [None], "tanh")


def by_definition(model, row, background):
    width = len(row)
    worth = {
        taken: model.outputs(np.where(taken, row, background)).mean(axis=0)
        for taken in itertools.product([False, True], repeat=width)
    }
    values = np.zeros((len(worth[(False,) * width]), width))
    for taken, column in itertools.product(worth, range(width)):
        if not taken[column]:
            chance = math.factorial(sum(taken)) * math.factorial(width - sum(taken) - 1) / math.factorial(width)
            values[:, column] += chance * (worth[(*taken[:column], True, *taken[column + 1 :])] - worth[taken])
    return values


def assert_sums(model, rows, background):
    values = model.explain(rows, background)
    assert_allclose(values.sum(axis=2), model.outputs(rows) - model.outputs(background).mean(axis=0), atol=1e-9)
    return values


def test_few_columns_are_exact(trained):
    model = trained[0]
    values = assert_sums(model, X[:2], X[100:130])
    assert_allclose(values, [by_definition(model, row, X[100:130]) for row in X[:2]], atol=1e-9)


@pytest.mark.parametrize(("rows", "tolerance"), [(32, 1e-9), (33, 0.03), (500, 0.03), (1300, 0.05)])
def test_sampled_values_are_near_the_exact_ones(rows, tolerance):
    model, data = network(9, 2), np.random.default_rng(1).normal(size=(rows + 1, 9))
    exact = by_definition(model, data[0], data[1:])
    assert np.linalg.norm(assert_sums(model, data[:1], data[1:])[0] - exact) < tolerance * np.linalg.norm(exact)


@pytest.mark.parametrize("rows", [1, 100, 1234])
def test_an_additive_model_is_exact_against_any_background(rows):
    data, weights = np.random.default_rng(1).normal(size=(rows + 3, 30)), np.arange(30)
    values = linear(weights).explain(data[:3], data[3:])
    assert_allclose(values[:, 0], (data[:3] - data[3:].mean(axis=0)) * weights, atol=1e-9)


@pytest.mark.parametrize(("columns", "rows"), [(4, 20), (20, 20), (20, 600)])
def test_a_row_has_its_own_values_and_none_for_a_shared_column(columns, rows):
    model, data = network(columns), np.random.default_rng(1).normal(size=(rows, columns))
    data[:, 2] = 0.7
    values = assert_sums(model, data[:3], data)
    assert (values[:, 0] != 0).tolist() == [[column != 2 for column in range(columns)]] * 3
    assert_array_equal(model.explain(data[2], data), values[2:])
    assert model.explain(data[:0], data).shape == (0, 1, columns)
    assert not model.explain(data[:1], data[:1]).any()


def test_chunks_change_nothing(monkeypatch):
    model, data = network(20, 2), np.random.default_rng(1).normal(size=(70, 20))
    values, rises = model.explain(data[:2], data), model.importance(data, data[:, :2])
    monkeypatch.setattr(pairs, "CHUNK_ITEMS", 100)
    assert_allclose(model.explain(data[:2], data), values, atol=1e-12)
    assert model.importance(data, data[:, :2]) == pytest.approx(rises)


@pytest.mark.parametrize("columns", [pairs.NARROW, pairs.NARROW + 1])
def test_sparse_rows_give_what_dense_ones_do(columns):
    random = np.random.default_rng(1)
    data = random.normal(size=(30, columns)) * (random.random((30, columns)) < np.linspace(0, 0.4, 30)[:, None] ** 2)
    sparse, model = scipy.sparse.csc_matrix(data), network(columns)
    for rows, background in [(sparse[::10], sparse), (data[::10], sparse), (sparse[::10], data)]:
        values = assert_sums(model, rows, background)
        assert np.linalg.norm(values - model.explain(data[::10], data)) < 0.1 * np.linalg.norm(values)
    assert model.importance(sparse, data[:, 0]) == pytest.approx(model.importance(data, data[:, 0]))


def test_very_wide_rows_cost_only_their_non_zeros():
    rows = scipy.sparse.random_array((50, 200_000), density=5e-5, format="csr", rng=0)
    model = linear(weights := np.arange(200_000) % 7)
    assert_allclose(model.explain(rows[:1], rows)[0], (rows[:1].toarray() - rows.mean(axis=0)) * weights, atol=1e-9)
    used = {column for column, rise in model.importance(rows, rows @ weights).items() if rise > 1e-20}
    assert used == {column for column in rows.indices.tolist() if column % 7}


def test_what_would_take_too_long_is_refused():
    model, rows = linear(np.ones(10_001)), np.zeros((101, 10_001), np.int8)
    assert model.explain(rows[:1], rows[:99]).shape == (1, 1, 10_001)
    with pytest.raises(ValueError, match="fewer background rows"):
        model.explain(rows[:1], rows[:100])
    with pytest.raises(ValueError, match="too long"):
        model.importance(rows, rows[:, 0])


def test_bad_input_is_named():
    model, bad = network(5), X[:20].copy()
    bad[7, 3] = np.inf
    for call, message in [
        (lambda: model.explain(bad, X), "X has an infinite value in column 3, row 7"),
        (lambda: model.explain(X, bad), "background has an infinite value in column 3, row 7"),
        (lambda: model.explain(X, X[:, :4]), "background has 4 columns"),
        (lambda: model.explain(X, X[:0]), "background has no rows"),
        (lambda: model.importance(bad, AMOUNTS[:20]), "column 3, row 7"),
        (lambda: model.importance(X, AMOUNTS[:20]), "300 rows, but y has 20"),
        (lambda: model.importance(X[:1], AMOUNTS[:1]), "at least 2 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def loss(model, rows, y):
    outputs = model.outputs(rows)
    if model.task == "regression":
        return np.mean(((outputs - y) / y.std(axis=0)) ** 2) if y.ndim == 2 else np.mean((outputs[:, 0] - y) ** 2)
    if model.task == "multilabel":
        return -np.log(np.where(y, outputs, 1 - outputs).clip(1e-7)).mean()
    return -np.log(outputs[y[:, None] == model.classes]).mean()


def test_importance_is_the_mean_rise_over_every_other_rows_value(trained):
    model, rows, y = trained[0], X[:20], trained[1][:20]
    found = model.importance(rows, y)
    assert list(found.values()) == sorted(found.values(), reverse=True)
    for column in range(5):
        shuffled = (np.where(np.arange(5) == column, np.roll(rows, shift, axis=0), rows) for shift in range(1, 20))
        expected = np.mean([loss(model, one, y) for one in shuffled]) - loss(model, rows, y)
        assert found[column] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_importance_where_squares_of_y_would_not_fit(unit, outputs):
    y = X[:, :outputs] + 2 * X[:, 2:3]
    usual, extreme = (cbp.train(X, y * one, hidden=(), optimizer="lm").importance(X, y * one) for one in (1, unit))
    assert extreme[2] == pytest.approx(usual[2] / (y.var() if outputs == 1 else 1), rel=1e-3)


def test_a_sample_of_long_data_keeps_a_rare_class(monkeypatch):
    rows = np.random.default_rng(1).normal(size=(20_000, 2))
    model, y = cbp.Model.from_layers([[[6.0], [0.0]]], [[-18.0]], "tanh", classes=[False, True]), rows[:, 0] > 3
    whole = model.importance(rows, y)
    monkeypatch.setattr(importance, "PREDICTIONS", 400)
    assert 0.4 * whole[0] < model.importance(rows, y)[0] < 2.5 * whole[0]


def test_a_table_is_explained_by_its_own_columns_with_one_warning():
    pd = pytest.importorskip("pandas")
    kind, day = np.array(["a", "b", "c"])[np.arange(300) % 3], pd.date_range("2024-01-01", periods=300)
    table = pd.DataFrame({"noise": X[:, 0], "kind": kind, "day": day, "gaps": np.where(X[:, 1] > 1, np.nan, X[:, 1])})
    y = 5 * (kind == "b") + np.arange(300) / 100 + np.isnan(table.gaps)
    model = cbp.train(table, y, effort=0.1, epochs=40)
    assert list(model.importance(table, y)) == ["kind", "day", "gaps", "noise"]
    values = assert_sums(model, table[:3], table[::7])
    assert_array_equal(model.explain(table[:3].to_dict("records"), table[::7].iloc[:, ::-1]), values)
    assert values[1, 0].argmax() == 1
    odd = table.assign(noise=table.noise.where(table.index != 1))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.explain(odd[:3], table[:9])
        model.explain(table[:3], odd[:9])
        model.importance(odd, y)
    assert [str(one.message).split()[0] for one in caught] == ["X", "background", "X"]
    assert all("'noise' (1 row)" in str(one.message) for one in caught)
