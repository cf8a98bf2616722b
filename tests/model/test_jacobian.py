import runpy
from pathlib import Path

import numpy as np
import pytest
from export_cases import AMOUNT, CASES, LABEL, X, Z, refused, train, trained


def central_differences(model, X):
    slopes = []
    for step in np.diag(1e-5 * np.maximum(np.nanstd(X, axis=0), 1e-3)):
        above, below = X + step, X - step
        run = np.nan_to_num(above - below).sum(axis=1, keepdims=True)  # as rounded; 0 at a missing value
        slopes.append((model.outputs(above) - model.outputs(below)) / np.where(run > 0, run, 1))
    return np.stack(slopes, axis=2)


def assert_close(got, expected, tolerance):
    """Against the largest slope of each output by each column."""
    assert (got.dtype, got.shape) == (np.float64, expected.shape)
    assert (np.abs(got - expected) <= tolerance * np.abs(expected).max(axis=0)).all()


@pytest.mark.parametrize("case", [case for case in CASES if case != "far target"])  # whose differences drown
def test_it_matches_central_differences(case):
    model, X = trained(case)
    assert_close(model.jacobian(X), central_differences(model, X), 1e-4 if case == "constant column" else 1e-6)


@pytest.mark.parametrize("case", CASES)
def test_float32_matches_float64_on_the_same_weights(case):
    (single, X), (_, y, options) = trained(case, "float32"), CASES[case]
    double = train(X, y, dtype="float64", **options)
    for source, copy in zip(single.networks, double.networks, strict=True):
        copy.parameters[:] = source.parameters
    assert_close(single.jacobian(X), double.jacobian(X), 1e-4)


def test_a_linear_model_has_the_true_coefficients():
    coefficients = np.array([[2, -0.5, 300], [0, 4, -1]])
    model = train(X, X @ coefficients.T + 9, hidden=(), activation="auto", optimizer="lm", epochs=20, weight_decay=0)
    np.testing.assert_allclose(model.jacobian(X[:4]), np.tile(coefficients, (4, 1, 1)), atol=1e-4)


def test_a_missing_value_has_no_slope():
    model, X = trained("missing and steps")
    np.testing.assert_array_equal((model.jacobian(X) == 0).all(axis=1), np.isnan(X))


def test_any_number_of_rows_gives_the_same_slopes():
    model, X = trained("ensemble")
    slopes = model.jacobian(X)
    assert model.jacobian(X[:0]).shape == (0, 2, 3)
    np.testing.assert_allclose(model.jacobian(X[0]), slopes[:1])
    np.testing.assert_allclose(model.jacobian(np.tile(X, (50, 1))), np.tile(slopes, (50, 1, 1)))


def test_sparse_rows_give_the_slopes_of_dense_ones():
    dense = np.tile(Z, 4) * (np.random.default_rng(1).random((len(Z), 12)) < 0.1)
    sparse = pytest.importorskip("scipy.sparse").csr_array(dense)
    model = train(sparse, AMOUNT, dtype="float64")
    assert_close(model.jacobian(sparse), central_differences(model, dense), 1e-6)


def test_the_last_axis_follows_the_training_columns():
    table = pytest.importorskip("pandas").DataFrame(X, columns=["a", "b", "c"])
    model = train(table, AMOUNT)
    np.testing.assert_array_equal(model.jacobian(table[["c", "a", "b"]]), model.jacobian(X))


def test_a_categorical_column_has_no_slope_and_the_others_keep_theirs():
    table = {"kind": LABEL, "size": Z[:, 0], "is_big": Z[:, 1] > 0}
    model = train(table, AMOUNT, dtype="float64")
    above, below = (model.outputs(table | {"size": Z[:, 0] + step}) for step in (1e-5, -1e-5))
    slopes = model.jacobian(table)
    assert_close(slopes[..., 1], (above - below) / 2e-5, 1e-6)
    assert not slopes[..., [0, 2]].any()


@pytest.mark.parametrize("case", ["robust", "missing and steps"])
def test_an_unusable_value_is_named(case):
    model, X = trained(case)
    for row in refused(X):
        with pytest.raises(ValueError, match="column 1, row 0"):
            model.jacobian(row)


def test_the_surrogate_example_finds_the_optimum():
    example = Path(__file__).parents[2] / "examples" / "surrogate.py"
    if not example.exists():
        pytest.skip("the examples are not here")
    names = runpy.run_path(str(example))
    profit, best = names["simulate"](names["found"].x), -names["exact"].fun
    assert names["y"].max() < profit
    assert best - profit < 0.15
