"""Replacements for `sklearn.neural_network.MLPClassifier` and `MLPRegressor`."""

from dataclasses import dataclass
from typing import Any, Self, get_args

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import unique_labels

from cbp._data.matrix import is_sparse
from cbp._nn.dataset import LocalDataset
from cbp._utils import checks
from cbp._utils.checks import Array
from cbp.losses import LossName
from cbp.sklearn import _inputs
from cbp.sklearn._base import BaseMLP
from cbp.sklearn._settings import LossSetting, RegressionLoss


class MLPClassifier(ClassifierMixin, BaseMLP):
    """scikit-learn's classifier of this name, with its parameters, attributes and results, on cbp's engine."""

    loss = "log_loss"
    classes_: Array
    _had_sparse_labels = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on labels, or on rows of 0 and 1. With `warm_start`, go on from the current weights."""
        X, labels = self._read(X, y, incremental=False)
        classes = _inputs.find_classes(labels)
        if hasattr(self, "classes_") and set(classes) != set(self.classes_):
            raise ValueError(
                "warm_start can only be used where `y` has the same classes as in the previous call to fit. "
                f"Previously got {self.classes_}, `y` has {classes}"
            )
        self._learn(*self._task(X, labels, sample_weight, classes), incremental=False)
        self.classes_, self._had_sparse_labels = classes, is_sparse(y)
        return self

    @available_if(lambda estimator: estimator.solver != "lbfgs")
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """One more epoch on these rows. The first call needs all the labels, as `classes`."""
        if hasattr(self, "classes_"):
            _inputs.require_same_classes(classes, self.classes_)
            classes = self.classes_
        else:
            classes = unique_labels(_inputs.require_classes(classes))
        X, labels = self._read(X, y, incremental=True)
        if labels.ndim == 2 and len(_inputs.find_classes(labels)) != len(classes):
            raise ValueError(f"y has {labels.shape[1]} columns, but there are {len(classes)} classes")
        self._learn(*self._task(X, labels, sample_weight, classes), incremental=True)
        self.classes_, self._had_sparse_labels = classes, is_sparse(y)
        return self

    def _task(
        self, X: Any, labels: Array, sample_weight: Any, classes: Array
    ) -> tuple[LocalDataset, int, str, LossName]:
        if labels.ndim == 2:
            targets, outputs, function = labels != 0, labels.shape[1], "logistic"
        else:
            targets = _inputs.class_numbers(labels, classes)
            outputs, function = (len(classes), "softmax") if len(classes) > 2 else (1, "logistic")
        rows = LocalDataset(X, targets, weights=_inputs.read_weights(sample_weight, len(labels)))
        return rows, outputs, function, "cross_entropy"

    def predict(self, X: Any) -> Any:
        """The likeliest label of each row; for multilabel, a row of 0 and 1."""
        outputs = self._outputs(X)
        if self.out_activation_ == "softmax":
            return np.asarray(self.classes_)[outputs.argmax(axis=1)]
        is_on = (outputs > 0.5).astype(int)
        if outputs.shape[1] == 1:
            return np.take(self.classes_, is_on[:, 0], mode="clip")  # there may be only one class
        if self._had_sparse_labels:
            return (csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix)(is_on)
        return is_on

    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`."""
        outputs = self._outputs(X)
        return np.hstack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))


@dataclass(repr=False, eq=False)
class MLPRegressor(RegressorMixin, BaseMLP, LossSetting):
    """scikit-learn's regressor of this name, with its parameters, attributes and results, on cbp's engine."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on one or more columns of numbers. With `warm_start`, go on from the current weights."""
        return self._learn(*self._task(X, y, sample_weight, incremental=False), incremental=False)

    @available_if(lambda estimator: estimator.solver != "lbfgs")
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One more epoch on these rows."""
        return self._learn(*self._task(X, y, sample_weight, incremental=True), incremental=True)

    def _task(self, X: Any, y: Any, sample_weight: Any, incremental: bool) -> tuple[LocalDataset, int, str, LossName]:
        is_poisson = checks.choice("loss", self.loss, get_args(RegressionLoss)) == "poisson"
        X, y = self._read(X, y, incremental)
        targets = np.asarray(y, np.float64).reshape(len(y), -1)
        if y.dtype.kind not in "biuf":
            assert_all_finite(targets, input_name="y")
        if is_poisson and targets.min() < 0:
            raise ValueError(f"loss='poisson' needs a y of at least 0, but y has the negative value {targets.min():g}")
        rows = LocalDataset(X, targets, weights=_inputs.read_weights(sample_weight, len(y)))
        return rows, targets.shape[1], "exp" if is_poisson else "identity", self.loss

    def predict(self, X: Any) -> Array:
        """A number for each row, or a row of them."""
        outputs = self._outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs
