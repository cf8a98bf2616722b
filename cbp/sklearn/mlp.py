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
from cbp.sklearn._docstrings import args_from
from cbp.sklearn._settings import LossSetting, RegressionLoss, Settings


@args_from(Settings)
class MLPClassifier(ClassifierMixin, BaseMLP):
    """A drop-in replacement for `sklearn.neural_network.MLPClassifier`, with its parameters, attributes and results.

    Like that one, it needs scaled numbers with no missing values. `CBPClassifier` does its own preprocessing.

    Args:

    Attributes:
        classes_: The sorted labels.
        coefs_: Each layer's weights, of shape (inputs, units). You may edit them.
        intercepts_: Each layer's biases.
        loss_curve_: The training loss of each epoch of SGD or Adam.
        validation_scores_: With early stopping, each epoch's accuracy on the held-out rows.
        n_iter_: The epochs or iterations that were run.

    Example:
        >>> from cbp.sklearn import MLPClassifier
        >>> classifier = MLPClassifier((8,), solver="lbfgs", random_state=0).fit([[-1], [1]], ["no", "yes"])
        >>> classifier.predict([[2]]).tolist(), classifier.predict_proba([[2]]).round(1).tolist()
        (['yes'], [[0.0, 1.0]])
    """

    loss = "log_loss"
    classes_: Array
    _had_sparse_labels = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train a new network or, with `warm_start`, go on from the current weights.

        Args:
            X: An array or a sparse matrix of shape (rows, features).
            y: A label for each row, or a row of 0 and 1.
            sample_weight: A weight for each row.

        Returns:
            This estimator.
        """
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
        """Incremental learning: one more epoch of SGD or Adam.

        Args:
            X: The new rows.
            y: Their labels.
            sample_weight: A weight for each row.
            classes: All labels that will ever come. The first call needs them.

        Returns:
            This estimator.

        Example:
            >>> from cbp.sklearn import MLPClassifier
            >>> classifier = MLPClassifier().partial_fit([[0]], ["a"], classes=["a", "b"]).partial_fit([[1]], ["b"])
        """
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
        """The likeliest label of each row.

        Args:
            X: Rows with the columns of `fit`.

        Returns:
            A label for each row; for multilabel, a row of 0 and 1.
        """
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
        """The probability of each class or, for multilabel, of each label.

        Args:
            X: Rows with the columns of `fit`.

        Returns:
            An array with a column for each of `classes_`.
        """
        outputs = self._outputs(X)
        return np.hstack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs

    def predict_log_proba(self, X: Any) -> Array:
        """The natural logarithm of `predict_proba`.

        Args:
            X: Rows with the columns of `fit`.

        Returns:
            An array with a column for each of `classes_`.
        """
        return np.log(self.predict_proba(X))


@args_from(Settings)
@dataclass(repr=False, eq=False)
class MLPRegressor(RegressorMixin, BaseMLP, LossSetting):
    """A drop-in replacement for `sklearn.neural_network.MLPRegressor`, with its parameters, attributes and results.

    Like that one, it needs scaled numbers with no missing values. `CBPRegressor` does its own preprocessing.

    Args:
        loss: "squared_error", or "poisson" for counts.

    Attributes:
        coefs_: Each layer's weights, of shape (inputs, units). You may edit them.
        intercepts_: Each layer's biases.
        loss_curve_: The training loss of each epoch of SGD or Adam.
        validation_scores_: With early stopping, each epoch's R² on the held-out rows.
        n_iter_: The epochs or iterations that were run.

    Example:
        >>> from cbp.sklearn import MLPRegressor
        >>> regressor = MLPRegressor(hidden_layer_sizes=(8,), solver="lbfgs", random_state=0)
        >>> regressor.fit([[-1], [0], [1]], [1, 0, 1]).predict([[1]]).round(1).tolist()
        [1.0]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train a new network or, with `warm_start`, go on from the current weights.

        Args:
            X: An array or a sparse matrix of shape (rows, features).
            y: A number for each row, or a row of them.
            sample_weight: A weight for each row.

        Returns:
            This estimator.
        """
        return self._learn(*self._task(X, y, sample_weight, incremental=False), incremental=False)

    @available_if(lambda estimator: estimator.solver != "lbfgs")
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Incremental learning: one more epoch of SGD or Adam.

        Args:
            X: The new rows.
            y: Their targets.
            sample_weight: A weight for each row.

        Returns:
            This estimator.

        Example:
            >>> from cbp.sklearn import MLPRegressor
            >>> regressor = MLPRegressor().partial_fit([[0]], [0.5]).partial_fit([[1]], [2.5])
        """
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
        """The network's estimate of y.

        Args:
            X: Rows with the columns of `fit`.

        Returns:
            A number for each row, or a row of them.
        """
        outputs = self._outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs
