"""A trained model: networks, with the way from the user's data to them and back.

What only some members need is imported by them, which keeps `import cbp` quick.
"""

import io
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, cast, overload

import numpy as np

from cbp import _kernels
from cbp._config.activations import Activation, OutputActivation
from cbp._config.resolved import Auto, Task
from cbp._data.matrix import Matrix, dense, is_sparse
from cbp._data.missing import count_missing
from cbp._data.row_error import RowError
from cbp._model.prediction import ModelPredictor
from cbp._model.state import ModelState
from cbp._model.surprises import checked, count_beyond, limits
from cbp._utils import checks
from cbp._utils.checks import Array, DType
from cbp.history import History
from cbp.network import Network

if TYPE_CHECKING:
    from cbp._model.stream import Stream

__all__ = ["Model", "load"]

_Answer = TypeVar("_Answer")


class Model:
    """A trained model, as `cbp.train`, `cbp.load` and `Model.from_layers` return it.

    It holds its own preprocessing, so every member takes X, and answers, in your own values and units. X is an array,
    a sparse matrix or a table, whose columns are found by name. A dict of values is one row. So is a 1-D array, unless
    the model has one feature. Results keep the row axis. Calling the model gives `predict` for regression, and
    otherwise `predict_proba`.

    Example:
        >>> import cbp
        >>> X, y, _ = cbp.datasets.midges()
        >>> model = cbp.train(X, y, hidden=3, optimizer="lbfgs")
        >>> model.task, model.classes.tolist()
        ('classification', ['Af', 'Apf'])
    """

    def __init__(self, state: ModelState) -> None:
        self._adopt(state)

    @classmethod
    def from_layers(
        cls,
        weights: Sequence[Any],
        biases: Sequence[Any],
        activation: Activation | Sequence[Activation],
        output_activation: OutputActivation | Auto = "auto",
        *,
        input_scaling: tuple[Any, Any] | None = None,
        output_scaling: tuple[Any, Any] | None = None,
        task: Task | Auto = "auto",
        classes: Any = None,
        feature_names: Sequence[Any] | None = None,
        dtype: DType = "float64",
    ) -> Self:
        """A model with a copy of weights that were trained elsewhere: net = y @ weights[h] + biases[h], y = f(net).

        Args:
            weights: Each layer's matrix, of shape (inputs, units). Transpose those of PyTorch and MATLAB.
            biases: Each layer's vector, or None for zeros.
            activation: One name, or one for each hidden layer.
            output_activation: By default identity for regression, softmax for classes, and otherwise sigmoid.
            input_scaling: (centre, spread), if the first layer takes (x - centre) / spread.
            output_scaling: (centre, spread), if y is centre + spread * output.
            task: By default classification if there are `classes` or a softmax, and otherwise regression.
            classes: The label of each output; for a single output, the labels of 0 and of 1.
            feature_names: The name of each input, by which a table's columns are found.
            dtype: "float32" or "float64".

        Returns:
            A model that can predict, be exported, and be trained further.

        Example:
            >>> import cbp
            >>> model = cbp.Model.from_layers([[[1, -1]], [[1], [1]]], [[0, 0], [0.5]], "relu")  # |x| + 0.5
            >>> model.predict([[-2], [3]]).tolist()
            [2.5, 3.5]
        """
        arguments = {name: value for name, value in locals().items() if name != "cls"}
        from cbp._model.from_layers import state_from_layers

        return cls(state_from_layers(**arguments))

    def _adopt(self, state: ModelState) -> None:
        self._state, self._predictor, self._low = state, ModelPredictor(state), state.low
        self._stream: Stream | None = None
        self._history: History | None = None
        self._first = self._predictor.components[0].terms[0]
        self._takes_arrays_as_they_are = state.is_plain and not (state.schema.categories or state.schema.cycles)
        self._limits, self._is_within = limits(state), _kernels.load(self._first.architecture.dtype).is_within
        self._first.set_limits(self._limits)

    def __reduce__(self) -> tuple[Any, ...]:
        return from_bytes, (self.__getstate__(),)

    def __getstate__(self) -> bytes:
        """The bytes of its file. skops saves and restores this, since it will not call `from_bytes`."""
        from cbp._storage.model_file import pack_model

        return b"".join(pack_model(self._state))

    def __setstate__(self, data: bytes) -> None:
        self._adopt(from_bytes(data)._state)

    def __call__(self, X: Any) -> Array:
        """`predict` for regression, and otherwise `predict_proba`. shap.Explainer takes only what it can call."""
        return self.predict(X) if self.task == "regression" else self.predict_proba(X)

    def __repr__(self) -> str:
        from cbp.export._summary import to_text

        return to_text(self._state)

    @property
    def task(self) -> Task:
        """What y is: "classification", "regression" or "multilabel"."""
        return cast(Task, self._state.target.task)

    @property
    def classes(self) -> Array | None:
        """The sorted labels, in the order of the outputs; None for regression."""
        return None if self._state.target.classes is None else self._state.target.classes.copy()

    @property
    def feature_names(self) -> list[Any] | None:
        """The names of X's columns in training; None if it had none."""
        return None if self._state.schema.names is None else list(self._state.schema.names)

    @property
    def options(self) -> Mapping[str, Any]:
        """The hyperparameters, as keywords of `cbp.train` that repeat the fit. `init` and per-row data are left out."""
        return MappingProxyType(self._state.options)

    @property
    def history(self) -> History:
        """The learning curve, as a `cbp.History`; of an ensemble, that of its first network."""
        if self._history is None:  # a copy, since `partial_fit` appends to the state's list
            self._history = replace(self._state.history, loss=list(self._state.history.loss))
        return self._history

    @property
    def validation_score(self) -> float | None:
        """`score` on the validation rows or by cross-validation; None if none were held out, or after more training."""
        return self._state.validation_score

    @property
    def networks(self) -> tuple[Network, ...]:
        """Every trained `cbp.Network`. They take scaled and encoded inputs; see `to_network` for one that takes X."""
        return tuple(network for component in self._state.components for network in component.networks)

    @property
    def network(self) -> Network:
        """The only one of `networks`. An ensemble raises AttributeError."""
        if len(self.networks) > 1:
            raise AttributeError(
                f"this model is an ensemble of {len(self.networks)} networks: use .networks, or train with ensemble=1"
            )
        return self.networks[0]

    def _require_task(self, member: str, *tasks: str) -> None:
        if self.task not in tasks:
            raise ValueError(f"{member} is for {' and '.join(tasks)}, and this model's task is {self.task}")

    def _require_intervals(self) -> None:
        if self._state.intervals is None:
            raise ValueError(
                "this model has no intervals, or has been trained since they were fitted; "
                "call model.calibrate(X, y) with rows that training has not seen"
            )

    def _ask(self, question: Callable[[Matrix], _Answer], X: Any) -> _Answer:
        return self._ask_of_matrix(question, self._state.schema.read(X))

    def _ask_of_matrix(self, question: Callable[[Matrix], _Answer], X: Matrix) -> _Answer:
        """Missing values are looked for only once the kernels have refused a row, so clean rows pay nothing."""
        if self._is_within(X, self._limits) or count_beyond(X, self._limits) is None:
            try:
                return question(X)
            except RowError:
                pass
        return question(checked(self._state, X))

    def outputs(self, X: Any) -> Array:
        """The output layer's values, in y's units for regression. The exports compute these.

        Args:
            X: The rows.

        Returns:
            An array of shape (rows, outputs).

        Example:
            >>> import cbp
            >>> model = cbp.train([[0], [1], [2]], [0.5, 2.5, 4.5], hidden=(), optimizer="lm")
            >>> model.outputs([[1.5]]).round(2).tolist()
            [[3.5]]
        """
        if type(X) is np.ndarray and self._takes_arrays_as_they_are:
            outputs = self._first.try_array(X)
            if outputs is not None:
                return outputs
        return self._ask(self._predictor.outputs, X)

    @overload
    def predict(self, X: Any, return_spread: Literal[False] = False) -> Array: ...

    @overload
    def predict(self, X: Any, return_spread: Literal[True]) -> tuple[Array, Array]: ...

    def predict(self, X: Any, return_spread: bool = False) -> Array | tuple[Array, Array]:
        """The likeliest label of each row, or its numbers.

        Args:
            X: The rows.
            return_spread: Whether to add the standard deviation of a regression ensemble's networks. That leaves out
                y's noise, so use `predict_interval` for error bars.

        Returns:
            An array with as many dimensions as y had; with `return_spread`, a pair of them.

        Example:
            >>> import cbp
            >>> X, y, _ = cbp.datasets.midges()
            >>> cbp.train(X, y, hidden=3, optimizer="lbfgs").predict([[1.5, 1.8]]).tolist()
            ['Af']
        """
        decode, threshold = self._state.target.decode, (1 + self._low) / 2
        if not return_spread:
            return decode(self.outputs(X), threshold)
        self._require_task("return_spread", "regression")
        if len(self.networks) < 2:
            raise ValueError("return_spread needs an ensemble; train with ensemble=5, for example")
        outputs, spread = self._ask(lambda X: (self._predictor.outputs(X), self._predictor.spread(X)), X)
        return decode(outputs, threshold), decode(spread, threshold)

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Array, Array]:
        """A regression's uncertainty: prediction intervals from held-out residuals, as in conformal prediction.

        They are wider where y is noisier, and beyond the training range. The default weighted ensemble has them. Any
        other model, or one that has been trained since, needs `calibrate` first.

        Args:
            X: The rows.
            level: The coverage: about this share of new values of y falls within, for rows like the held-out ones.

        Returns:
            `(low, high)`, each shaped like `predict(X)`.

        Example:
            >>> import cbp, numpy as np
            >>> X, noise = np.random.default_rng(0).normal(size=(2, 100, 1))
            >>> y = 2 * X[:, 0] + noise[:, 0]
            >>> model = cbp.train(X[:50], y[:50], hidden=(), optimizer="lm").calibrate(X[50:], y[50:])
            >>> low, high = model.predict_interval([[1.0]], level=0.9)
            >>> bool(low[0] < 2 < high[0])
            True
        """
        self._require_task("predict_interval", "regression")
        level = checks.number("level", level, positive=True, below=1)
        self._require_intervals()
        low, high = self._ask(lambda X: self._predictor.interval(X, level), X)
        return self._state.target.decode(low, 0), self._state.target.decode(high, 0)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class or, for multilabel, of each label.

        Args:
            X: The rows.

        Returns:
            An array with a column for each of `classes`.

        Example:
            >>> import cbp
            >>> X, y, _ = cbp.datasets.midges()
            >>> cbp.train(X, y, hidden=3, optimizer="lbfgs").predict_proba([[1.5, 1.8]]).round(1).tolist()
            [[1.0, 0.0]]
        """
        self._require_task("predict_proba", "classification", "multilabel")
        chances = self.outputs(X)
        if self._state.output_activation == "softmax":
            return chances / chances.sum(axis=1, keepdims=True)  # float32 networks leave the sum a little off 1
        chances = np.clip((chances - self._low) / (1 - self._low), 0, 1)
        if self.task == "multilabel":
            return chances
        if chances.shape[1] == 1:
            return np.hstack([1 - chances, chances])
        chances += 1e-300
        return chances / chances.sum(axis=1, keepdims=True)

    def undecided(self, X: Any, margin: float = 0.5) -> Array:
        """Which rows a classifier should abstain on, since its two largest outputs are close.

        Args:
            X: The rows.
            margin: The least difference that decides a row, as a share of the output's range.

        Returns:
            A boolean for each row.

        Example:
            >>> import cbp
            >>> model = cbp.Model.from_layers([[[-1, 1]]], [None], "tanh", classes=["no", "yes"])
            >>> model.undecided([[0.1], [3]]).tolist()
            [True, False]
        """
        self._require_task("undecided", "classification")
        outputs, least = self.outputs(X), checks.number("margin", margin) * (1 - self._low)
        if outputs.shape[1] == 1:
            return np.abs(2 * outputs[:, 0] - 1 - self._low) < least
        outputs.partition(-2, axis=1)
        return outputs[:, -1] - outputs[:, -2] < least

    def outside(self, X: Any) -> Array:
        """Which rows need extrapolation: those with a number or date beyond the training range, or a new category.

        Args:
            X: The rows. A missing value is not outside.

        Returns:
            A boolean for each row.

        Raises:
            ValueError: If the model knows no ranges: after `scale=False`, `from_layers`, or from a file of cbp 0.1.0.

        Example:
            >>> import cbp
            >>> model = cbp.train([[0], [1], [2]], [0.5, 2.5, 4.5], hidden=(), optimizer="lm")
            >>> model.outside([[1.5], [3]]).tolist()
            [False, True]
        """
        from cbp._model.ranges import outside

        return outside(self._state, self._state.schema.read(X))

    def activations(self, X: Any) -> list[Array]:
        """The hidden layers' values, as features or an embedding; of an ensemble, those of its first network.

        Args:
            X: The rows.

        Returns:
            An array of shape (rows, units) for each hidden layer.

        Example:
            >>> import cbp
            >>> X, y, _ = cbp.datasets.midges()
            >>> [layer.shape for layer in cbp.train(X, y, hidden=(4, 3), optimizer="lbfgs").activations(X)]
            [(15, 4), (15, 3)]
        """
        return self._ask(lambda X: self._first.hidden(self._state.widened(X)), X)

    def jacobian(self, X: Any) -> Array:
        """The gradient of each output with respect to X, in your own units, for sensitivity analysis or optimization.

        Args:
            X: The rows.

        Returns:
            ∂ outputs / ∂ X, of shape (rows, outputs, features). It is 0 for a missing value or a categorical column.

        Example:
            >>> import cbp
            >>> model = cbp.train([[0], [1], [2]], [0.5, 2.5, 4.5], hidden=(), optimizer="lm")
            >>> model.jacobian([[1.5]]).round(2).tolist()
            [[[2.0]]]
        """
        X = self._state.schema.read(X)
        slopes = self._ask_of_matrix(self._predictor.jacobian, X)
        return np.where(np.isnan(dense(X))[:, None], 0.0, slopes) if count_missing(X).any() else slopes

    def score(self, X: Any, y: Any) -> float:
        """How well the model predicts y.

        Args:
            X: The rows, best from a test set.
            y: Their targets.

        Returns:
            Accuracy (of whole rows, for multilabel), or R² averaged over the outputs.

        Example:
            >>> import cbp
            >>> model = cbp.train([[0], [1], [2]], [0.5, 2.5, 4.5], hidden=(), optimizer="lm")
            >>> round(model.score([[0.5], [1.5]], [1.5, 3.5]), 2)
            1.0
        """
        from cbp._model.score import score

        return score(self._state, self.predict, X, y)

    def importance(self, X: Any, y: Any) -> dict[Any, float]:
        """How much the model relies on each column: the rise in its loss when that column is shuffled.

        Args:
            X: Rows that training has not seen. Of very many, a fixed sample is used.
            y: Their targets.

        Returns:
            The rise for each column's name or number, the largest first. By default the loss is the mean squared
            error in y's units, or the log loss.

        Example:
            >>> import cbp
            >>> model = cbp.Model.from_layers([[[0.0], [2.0]]], [None], "tanh", feature_names=["age", "dose"])
            >>> model.importance([[30, 0], [50, 1]], [0, 2])
            {'dose': 4.0, 'age': 0.0}
        """
        from cbp._model.importance import importance

        return importance(self._predictor, X, y)

    def explain(self, X: Any, background: Any) -> Array:
        """Why each row's outputs differ from the background's mean: the Shapley value of each column.

        Args:
            X: The rows to explain.
            background: Rows to compare them with, such as 100 of the training rows.

        Returns:
            An array of shape (rows, outputs, features), with the columns in training's order. A row's values sum to
            its `outputs` less the background's mean. They are exact for few columns, and otherwise sampled.

        Example:
            >>> import cbp
            >>> model = cbp.Model.from_layers([[[3.0], [2.0]]], [None], "tanh")
            >>> model.explain([[2, 0]], background=[[0, 0], [2, 1]]).tolist()
            [[[3.0, -1.0]]]
        """
        from cbp._model.shapley import explain

        return explain(self._predictor, X, background)

    def encode(self, X: Any) -> Array:
        """The rows as the exports take them.

        Args:
            X: Rows, in any form that `predict` takes.

        Returns:
            A new float64 matrix with the columns of training, in their order. It holds numbers as they are, category
            codes (-1 for a new category), and dates as seconds since 1970. A missing value is NaN.

        Example:
            >>> import cbp
            >>> model = cbp.train({"size": [1, 2, 3], "kind": ["a", "b", "a"]}, [1.5, 4, 3.5], hidden=2, epochs=1)
            >>> model.encode({"kind": ["b", "a"], "size": [2.5, None]}).tolist()
            [[2.5, 1.0], [nan, 0.0]]
        """
        return np.array(dense(self._state.schema.read(X)), np.float64, order="C")

    def to_network(self) -> Network:
        """One plain perceptron as a bare network, with the scaling folded into its weights.

        Returns:
            A new float64 `cbp.Network`, whose `forward(X)` is `outputs(X)`.

        Raises:
            ValueError: If the model does more than scale, as with an ensemble, categories or imputation.

        Example:
            >>> import cbp
            >>> model = cbp.train([[0], [1], [2]], [0.5, 2.5, 4.5], hidden=(), optimizer="lm")
            >>> model.to_network().parameters.round(2).tolist()
            [2.0, 0.5]
        """
        from cbp.export._network import to_network

        return to_network(self._state)

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Export an ONNX graph from `encode(X)` to `outputs`. Its metadata says how to encode a row without cbp.

        Args:
            path: The file to write.

        Example:
            >>> import cbp
            >>> X, y, _ = cbp.datasets.midges()
            >>> cbp.train(X, y, hidden=3, optimizer="lbfgs").to_onnx("midges.onnx")
        """
        from cbp.export._onnx import to_onnx

        to_onnx(self._state, path)

    def to_c(self, path: str | os.PathLike[str], name: str = "model", dtype: DType = "float64") -> None:
        """Export a C99 header with `NAME_outputs(const double *x, double *out)`, for one row of `encode(X)`.

        `NAME_code(column, text)` gives a category's code.

        Args:
            path: The file to write.
            name: NAME, the prefix of the header's identifiers.
            dtype: With "float32", it has float for every double, and a model whose digits would not fit is refused.

        Example:
            >>> import cbp
            >>> X, y, _ = cbp.datasets.midges()
            >>> cbp.train(X, y, hidden=3, optimizer="lbfgs").to_c("midges.h", name="midges")
        """
        from cbp.export._c import to_c

        to_c(self._state, path, name, dtype)

    def to_torch(self) -> Any:
        """Export to PyTorch, to fine-tune the model or use it within a larger one.

        Returns:
            A `torch.nn.Module` from `encode(X)` to `outputs`; see `cbp.export.torch.Model`.

        Example:
            >>> import cbp, torch
            >>> X, y, _ = cbp.datasets.midges()
            >>> model = cbp.train(X, y, hidden=3, optimizer="lbfgs")
            >>> outputs = model.to_torch()(torch.tensor(model.encode(X)))
        """
        from cbp.export import torch

        return torch.Model(self._state)

    def _repr_html_(self) -> str:
        from cbp.export._summary import to_html

        return to_html(self._state)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Incremental (online) learning: one more pass over these rows, in place, with the same preprocessing.

        If it fails, the model stays as it was. After a full-batch solver that you passed, use
        `cbp.train(X, y, init=model)` instead.

        Args:
            X: The new rows.
            y: Their targets. Labels must be among `classes`.
            sample_weight: A weight for each row.

        Returns:
            This model. It no longer has a `validation_score`, nor intervals until `calibrate`.

        Example:
            >>> import cbp
            >>> X, y, _ = cbp.datasets.midges()
            >>> model = cbp.train(X, y, hidden=3, optimizer=cbp.Adam(), epochs=10)
            >>> len(model.partial_fit(X[:5], y[:5]).history.loss)
            11
        """
        stream, self._stream = self._stream, None  # so that an error or Ctrl-C drops it
        if stream and sample_weight is None and stream.try_row(X, y):
            self._state = self._predictor.state = stream.state
            self._stream, self._history = stream, None
            return self
        from cbp._model.partial_fit import one_more_pass
        from cbp._model.stream import Stream

        rows = self._state.weighting.rows
        self._adopt(one_more_pass(self._state, X, y, sample_weight))
        if sample_weight is None and self._state.weighting.rows == rows + 1 and not is_sparse(X):
            self._stream = Stream(self._state)
        return self

    def calibrate(self, X: Any, y: Any) -> Self:
        """Fit the prediction intervals, or the calibration of probabilities (temperature scaling), anew and in place.

        A fit by `cbp.Quantile` is also shifted to cover its share of these rows. The weights do not change.

        Args:
            X: Rows that training has not seen; for regression, at least 3.
            y: Their targets.

        Returns:
            This model.

        Example:
            >>> import cbp
            >>> X, y, _ = cbp.datasets.midges()
            >>> model = cbp.train(X[::2], y[::2], hidden=3, optimizer="lbfgs").calibrate(X[1::2], y[1::2])
        """
        from cbp._model.calibrating import calibrated

        self._adopt(calibrated(self._state, X, y))
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, with its preprocessing, as one safetensors file that `cbp.load` opens.

        Args:
            path: The file to write. If that fails, an old file there stays whole.

        Example:
            >>> import cbp
            >>> X, y, _ = cbp.datasets.midges()
            >>> cbp.train(X, y, hidden=3, optimizer="lbfgs").save("midges.safetensors")
        """
        from cbp._storage.model_file import pack_model
        from cbp._utils.atomic import write_atomically

        write_atomically(path, pack_model(self._state))


def load(path: str | os.PathLike[str]) -> Model:
    """Open a saved model. Unlike a pickle, the file can run no code.

    Args:
        path: A file that `Model.save` wrote.

    Returns:
        The `Model`.

    Raises:
        ValueError: If the file is truncated, altered, foreign, or of a newer format.

    Example:
        >>> import cbp
        >>> X, y, _ = cbp.datasets.midges()
        >>> cbp.train(X, y, hidden=3, optimizer="lbfgs").save("midges.safetensors")
        >>> cbp.load("midges.safetensors").classes.tolist()
        ['Af', 'Apf']
    """
    from cbp._storage.model_file import unpack_model

    name = repr(os.fspath(path))
    with open(path, "rb") as file:
        return Model(unpack_model(file, name))


def from_bytes(data: bytes) -> Model:
    """Every pickle names this function, so it must keep its name and its module."""
    from cbp._storage.model_file import unpack_model

    return Model(unpack_model(io.BytesIO(data), "this pickled model"))
