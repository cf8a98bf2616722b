"""Readers of X, y and sample weights, by scikit-learn's rules."""

from typing import Any

import numpy as np
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import type_of_target, unique_labels
from sklearn.utils.validation import validate_data

from cbp._data.matrix import Matrix, as_array, as_matrix, is_sparse
from cbp._data.weights import read_sample_weight
from cbp._utils.checks import Array

FLOATS = (np.float64, np.float32)


def is_plain(estimator: Any, X: Any) -> bool:
    """Whether only X's values are left to check. scikit-learn's checks take far longer than a few rows do."""
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and len(X) > 0
        and X.shape[1] == getattr(estimator, "n_features_in_", None)
        and not hasattr(estimator, "feature_names_in_")
    )


def from_list(values: Any) -> Any:
    """A list of numbers as an array, which may then be plain. Anything else stays as it is."""
    return array if type(values) is list and (array := as_array(values, "X")).dtype.kind in "biuf" else values


def _is_finite(values: Array) -> bool:
    kind = values.dtype.kind
    return kind in "biuU" or (kind == "f" and np.count_nonzero(np.isfinite(values)) == values.size)  # `all` is slower


def read_examples(estimator: Any, X: Any, y: Any, reset: bool) -> tuple[Matrix, Array]:
    """X in a floating type, and y as a dense array; a single column of y becomes 1-D."""
    X, y = from_list(X), np.asarray(y) if type(y) is list else y
    is_simple = not reset and is_plain(estimator, X) and type(y) is np.ndarray and y.shape == (len(X),)
    if not (is_simple and X.dtype in FLOATS and _is_finite(X) and _is_finite(y)):
        X, y = validate_data(estimator, X, y, reset=reset, accept_sparse="csr", dtype=FLOATS, multi_output=True)
    return as_matrix(X), flattened(y)


def flattened(y: Any) -> Array:
    y = y.toarray() if is_sparse(y) else y
    return column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y


def read_weights(sample_weight: Any, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = read_sample_weight(np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight, rows)
    if not weights.any():
        raise ValueError("sample_weight is zero for every row; at least one weight must be non-zero")
    return weights


def find_classes(y: Array) -> Array:
    """The sorted labels; for rows of 0 and 1, the column numbers."""
    if y.ndim == 2 and type_of_target(y) != "multilabel-indicator":
        raise ValueError("Multioutput classification is not supported: a y of several columns must hold only 0 and 1")
    return unique_labels(y)


def class_numbers(y: Array, classes: Array) -> Array:
    numbers = {label: number for number, label in enumerate(classes.tolist())}
    try:
        return np.fromiter(map(numbers.__getitem__, y.tolist()), np.int32, len(y))
    except KeyError as error:
        raise ValueError(f"y has the label {error.args[0]!r}, which is not among the classes {classes}") from None


def require_same_classes(passed: Any, classes: Array) -> None:
    if passed is not None and set(np.asarray(passed).tolist()) != set(classes.tolist()):
        raise ValueError(f"classes={passed!r} differs from the classes of the earlier calls, {classes}")


def require_classes(passed: Any) -> Any:
    if passed is None:
        raise ValueError("classes must be passed on the first call to partial_fit.")
    return passed
