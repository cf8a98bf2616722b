"""`cbp.train` as an estimator."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from cbp._config.activations import Activation, OutputActivation
from cbp._config.options import is_unset
from cbp._config.resolved import Auto, Precision, Scale
from cbp._data.matrix import is_sparse
from cbp._data.table import as_cells, named_table
from cbp._data.targets import checked_y, read_y
from cbp._data.times import read_time
from cbp._training import session
from cbp._training.api import train
from cbp._training.options import read_options
from cbp._training.prepare import prepare
from cbp._training.runner import Runner
from cbp._utils import checks, threads
from cbp._utils.checks import Array, DType
from cbp.history import Epoch
from cbp.losses import Loss
from cbp.model import Model, from_bytes
from cbp.optimizers import NAMED, MiniBatchOptimizer, Optimizer, OptimizerName
from cbp.sklearn import _inputs
from cbp.sklearn._docstrings import args_from
from cbp.sklearn._importances import Shuffles

_TINY, _EPSILON = np.finfo(float).tiny, np.finfo(float).epsneg
_ACCEPTED = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
_PICKLING_WORK = 1e11  # a second or two


def _seed(random_state: Any, checkpoint: Any) -> int | None:
    if random_state is None and checkpoint is not None:  # a fit that resumes must take the seed that the first one drew
        return None
    if checks.is_whole(random_state):
        return checks.whole("random_state", random_state, 0)
    return int(check_random_state(random_state).randint(2**31 - 1))


def _threads(n_jobs: Any) -> int | None:
    """Negative counts go back from the default, which a joblib worker has already lowered to its share."""
    if n_jobs is None:
        return None
    if not checks.is_whole(n_jobs) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}")
    return None if n_jobs == -1 else int(n_jobs if n_jobs > 0 else max(1, threads.default_count() + 1 + n_jobs))


def _is_table(X: Any) -> bool:
    """Whether X has names, text or times, which scikit-learn's reading would lose or refuse."""
    if hasattr(type(X), "columns") or (not is_sparse(X) and named_table(X, "X") is not None):
        return True
    if not isinstance(X, np.ndarray | list | tuple):
        return False
    cells = as_cells(X, "X")
    return cells.dtype.kind in "OUTMm" and any(isinstance(cell, str) or read_time(cell) for cell in cells.flat)


def _learns_in_parts(estimator: "_Estimator") -> bool:
    passed = estimator.optimizer
    optimizer = NAMED.get(passed) if isinstance(passed, str) else passed
    return optimizer is None or isinstance(optimizer, MiniBatchOptimizer)


@dataclass(repr=False, eq=False, kw_only=True)
class _Estimator(BaseEstimator):
    """The parameters and the fitting that the classifier and the regressor share.

    Args:
        n_jobs: The most threads to use. None and -1 mean all available cores, and -2 all but one.
        random_state: The seed of the starting weights, the held-out rows, the row order and dropout: a whole number,
            a RandomState, or None to draw one.
    """

    hidden: int | Sequence[int] | Auto = "auto"
    activation: Activation | Sequence[Activation] | Auto = "auto"
    output_activation: OutputActivation | Auto = "auto"
    bias: bool = True
    init: Any = None
    loss: Loss | Auto = "auto"
    weight_decay: float | Auto = "auto"
    dropout: float | Auto = "auto"
    optimizer: OptimizerName | Optimizer | Auto = "auto"
    epochs: int | Auto = "auto"
    batch_size: int | Literal["auto", "full"] = "auto"
    shuffle: bool | Auto = "auto"
    validation: Any = None
    patience: int | None = None
    goal: float | None = None
    max_time: float | None = None
    restarts: int = 1
    ensemble: int | Auto = "auto"
    scale: Scale | Literal[False] | Auto = "auto"
    log_y: bool | Auto = "auto"
    max_weights: int | None = None
    dtype: DType | Auto = "auto"
    precision: Precision = "full"
    effort: float = 1
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = 0
    callback: Callable[[Epoch], object] | None = None
    checkpoint: Any = None
    progress: bool | Auto = "auto"

    # Under metadata routing, the groups that are passed for a splitter reach `fit` too, as for GroupKFold itself.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __getstate__(self) -> dict[str, Any]:
        """With the model as the bytes of its file, so that a pickle names no inner class, and holds no row."""
        state = dict(super().__getstate__())
        if isinstance(shuffles := state.get("_importances"), Shuffles):
            is_quick = shuffles.is_in_budget or shuffles.work <= _PICKLING_WORK
            state["_importances"] = self.feature_importances_ if is_quick else None
        return state | {"model_": self.model_.__getstate__()} if "model_" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if isinstance(state.get("model_"), bytes):  # release 0.1.0 pickled the model itself
            self.model_ = from_bytes(state["model_"])

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """A fitted estimator around a trained or loaded model.

        Args:
            model: It becomes `model_`, and is not copied.

        Returns:
            An estimator whose parameters are the model's `options`, so that a clone of it repeats the fit.

        Example:
            >>> import cbp
            >>> from cbp.sklearn import CBPRegressor
            >>> model = cbp.Model.from_layers([[[3.0], [2.0]]], [None], "tanh")
            >>> CBPRegressor.from_model(model).predict([[1, 1]]).tolist()
            [5.0]
        """
        if not isinstance(model, Model):
            raise ValueError(f"from_model takes a cbp.Model, as cbp.train and cbp.load return, not {model!r:.60}")
        if (model.task == "regression") != issubclass(cls, RegressorMixin):
            other = "CBPRegressor" if model.task == "regression" else "CBPClassifier"
            raise ValueError(f"this model's task is {model.task}; use {other}.from_model")
        options = {**model.options, "random_state": model.options.get("seed", 0)}
        estimator = cls(**{field.name: options[field.name] for field in fields(cls) if field.name in options})
        estimator._adopt(model)
        return estimator

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the rise in loss when columns are shuffled, on a sample of held-out rows."""
        check_is_fitted(self)
        found: Any = vars(self).get("_importances")
        if found is None:
            raise AttributeError(
                "feature_importances_ comes from fit; from_model, partial_fit and a pickle of a very wide model have "
                "no rows to measure it on. Use model_.importance(X, y)"
            )
        self._importances = found = found() if isinstance(found, Shuffles) else found
        return found

    def _read(self, X: Any) -> Any:
        if not hasattr(self, "model_"):
            check_is_fitted(self)
        X = X if type(X) is np.ndarray else _inputs.from_list(X)
        if (_inputs.is_plain(self, X) and X.dtype.kind in "biuf") or _is_table(X):
            return X
        return validate_data(self, X, reset=False, **_ACCEPTED)

    def _start_afresh(self, X: Any, y: Any) -> Any:
        for name in ("model_", "classes_", "feature_names_in_", "_importances"):
            self.__dict__.pop(name, None)
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        return X if _is_table(X) else validate_data(self, X, **_ACCEPTED)

    def _train(self, X: Any, y: Any, sample_weight: Any, groups: Any = None, **given: Any) -> None:
        start, passed = time.perf_counter(), {field.name: getattr(self, field.name) for field in fields(self)} | given
        passed["seed"] = _seed(passed.pop("random_state"), self.checkpoint)
        passed["threads"] = _threads(passed.pop("n_jobs"))
        options = read_options(**{"classes": None, "class_weight": None} | passed)
        self._adopt(session.fit(prepare(X, y, sample_weight, groups, options), options, start, self._shuffle))

    def _shuffle(self, runner: Runner, model: Model) -> None:
        """A call that must cost no more than was asked, or whose rows are too wide, measures only on request."""
        shuffles = Shuffles(runner, model._state)
        is_due = shuffles.is_in_budget and not (runner.options.is_exact or runner.stop_reason)
        self._importances = shuffles() if is_due else shuffles

    def _adopt(self, model: Model) -> None:
        self.model_, self.n_features_in_, names = model, model._state.schema.columns, model.feature_names
        if names and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)
        if model.classes is not None:
            self.classes_ = model.classes

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        self.model_.partial_fit(self._read(X), y, sample_weight)
        self._importances = None
        return self

    def _for_a_stream(self) -> dict[str, Any]:
        """Options for the first `partial_fit`. What suits a small first batch would hold the later ones back."""
        plain: dict[str, Any] = {}
        if self.optimizer in ("auto", "adam", "sgd"):  # SGD's decay is a penalty on the loss, and so far stronger
            plain = {"weight_decay": 1e-6 if self.optimizer == "sgd" else 0.01, "dropout": 0.0}
        if self.init is None and self.restarts == 1 and is_unset("hidden", self.hidden) and self.optimizer == "auto":
            plain["ensemble"] = 2
        return {name: value for name, value in plain.items() if is_unset(name, getattr(self, name))}

    def predict(self, X: Any) -> Array:
        """The likeliest label of each row, or its numbers.

        Args:
            X: Rows with the columns of `fit`.

        Returns:
            An array with an entry for each row.
        """
        X = self._read(X)
        return self.model_.predict(X)

    def __call__(self, X: Any) -> Array:
        """As `Model.__call__`, for shap.Explainer."""
        X = self._read(X)
        return self.model_(X)


@args_from(train, _Estimator)
@dataclass(repr=False, eq=False, kw_only=True)
class CBPClassifier(ClassifierMixin, _Estimator):
    """`cbp.train` as a scikit-learn classifier, for labels or multilabel rows of 0 and 1.

    It scales, one-hot encodes and imputes by itself, and tunes the hyperparameters that are left to "auto". Passing
    `hidden`, `ensemble`, `restarts` or `optimizer` gives plain perceptrons in place of a weighted ensemble.

    Args:

    Attributes:
        model_: The trained `cbp.Model`, to save, export, explain or plot.
        classes_: The sorted labels.
        n_features_in_: The number of X's columns.
        feature_names_in_: Their names, if all are text.

    Example:
        >>> import cbp
        >>> from cbp.sklearn import CBPClassifier
        >>> X, y, _ = cbp.datasets.midges()
        >>> classifier = CBPClassifier(hidden=3, optimizer="lbfgs").fit(X, y)
        >>> classifier.predict([[1.5, 1.8]]).tolist(), classifier.predict_proba([[1.5, 1.8]]).round(1).tolist()
        (['Af'], [[1.0, 0.0]])
    """

    classes: Any = None
    class_weight: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train a new model.

        Args:
            X: An array, a sparse matrix or a table, which may have text, dates and missing values.
            y: A label for each row, or a row of 0 and 1.
            sample_weight: A weight for each row.
            groups: A label for each row. A group is never split between training and held-out rows.

        Returns:
            This estimator.
        """
        return self._fit(X, y, sample_weight, self.classes, groups=groups)

    def _fit(self, X: Any, y: Any, sample_weight: Any, classes: Any, **given: Any) -> Self:
        X, (labels, is_categorical) = self._start_afresh(X, y), read_y(y)
        labels = checked_y(_inputs.flattened(labels))
        if not is_categorical:
            check_classification_targets(labels)
        if labels.ndim == 2:
            self._train(X, y, sample_weight, task="multilabel", **given)
        else:
            # Naming the classes keeps a column of `predict_proba` for one whose rows all have the weight 0.
            classes = np.unique(labels) if classes is None and self.init is None else classes
            self._train(X, y, sample_weight, task="classification", classes=classes, **given)
        return self

    @available_if(_learns_in_parts)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Incremental learning. The first call is a whole fit of plain networks, and each later call is one pass.

        Args:
            X: The new rows.
            y: Their labels.
            sample_weight: A weight for each row.
            classes: All labels that will ever come. The first call needs them.

        Returns:
            This estimator.

        Example:
            >>> from cbp.sklearn import CBPClassifier
            >>> classifier = CBPClassifier(hidden=3, epochs=5).partial_fit([[0], [1]], ["a", "b"], classes=list("abc"))
            >>> classifier = classifier.partial_fit([[2]], ["c"])
        """
        if not hasattr(self, "model_"):
            classes = _inputs.require_classes(self.classes if classes is None else classes)
            return self._fit(X, y, sample_weight, classes, **self._for_a_stream())
        _inputs.require_same_classes(classes, self.classes_)
        return self._partial_fit(X, y, sample_weight)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class or, for multilabel, of each label.

        Args:
            X: Rows with the columns of `fit`.

        Returns:
            An array with a column for each of `classes_`.
        """
        X = self._read(X)
        chances = self.model_.predict_proba(X)
        # A sigmoid rounds to 0 or 1 far from the boundary, and scikit-learn promises that a label's chance never does.
        return chances.clip(_TINY, 1 - _EPSILON) if self.model_.task == "multilabel" else chances

    def predict_log_proba(self, X: Any) -> Array:
        """The natural logarithm of `predict_proba`.

        Args:
            X: Rows with the columns of `fit`.

        Returns:
            An array with a column for each of `classes_`.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


@args_from(train, _Estimator)
class CBPRegressor(RegressorMixin, _Estimator):
    """`cbp.train` as a scikit-learn regressor, for one or more columns of numbers.

    It scales, one-hot encodes and imputes by itself, and tunes the hyperparameters that are left to "auto". Passing
    `hidden`, `ensemble`, `restarts` or `optimizer` gives plain perceptrons in place of a weighted ensemble.

    Args:

    Attributes:
        model_: The trained `cbp.Model`, for prediction intervals, or to save, export, explain or plot.
        n_features_in_: The number of X's columns.
        feature_names_in_: Their names, if all are text.

    Example:
        >>> from cbp.sklearn import CBPRegressor
        >>> regressor = CBPRegressor(hidden=(), optimizer="lm").fit([[0], [1], [2]], [0.5, 2.5, 4.5])
        >>> regressor.predict([[1.5]]).round(2).tolist()
        [3.5]
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train a new model.

        Args:
            X: An array, a sparse matrix or a table, which may have text, dates and missing values.
            y: A number for each row, or a row of them.
            sample_weight: A weight for each row.
            groups: A label for each row. A group is never split between training and held-out rows.

        Returns:
            This estimator.
        """
        return self._fit(X, y, sample_weight, groups=groups)

    def _fit(self, X: Any, y: Any, sample_weight: Any, **given: Any) -> Self:
        self._train(self._start_afresh(X, y), y, sample_weight, task="regression", **given)
        return self

    @available_if(_learns_in_parts)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Incremental learning. The first call is a whole fit of plain networks, and each later call is one pass.

        Args:
            X: The new rows.
            y: Their targets.
            sample_weight: A weight for each row.

        Returns:
            This estimator.

        Example:
            >>> from cbp.sklearn import CBPRegressor
            >>> regressor = CBPRegressor(hidden=3, epochs=5).partial_fit([[0], [1]], [0.5, 2.5])
            >>> regressor = regressor.partial_fit([[2]], [4.5])
        """
        if not hasattr(self, "model_"):
            return self._fit(X, y, sample_weight, **self._for_a_stream())
        return self._partial_fit(X, y, sample_weight)
