"""A trained model: networks, with the way from the user's data to them and back.

What only some members need is imported by them, which keeps `import cbp` quick.
"""

import io
import os
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, overload

import numpy as np

from cbp._data.matrix import Matrix, dense
from cbp._data.missing import count_missing
from cbp._data.row_error import RowError
from cbp._model.prediction import ModelPredictor
from cbp._model.state import ModelState
from cbp._model.surprises import checked, count_beyond, limits
from cbp._utils import checks
from cbp._utils.checks import Array
from cbp.history import History
from cbp.network import Network

if TYPE_CHECKING:
    from cbp._model.stream import Stream

__all__ = ["Model", "load"]

_Answer = TypeVar("_Answer")


class Model:
    """A trained model, as `cbp.train` returns it. Every member takes X, and answers, in your own values and units."""

    def __init__(self, state: ModelState) -> None:
        self._adopt(state)

    @classmethod
    def from_layers(
        cls,
        weights: Sequence[Any],
        biases: Sequence[Any],
        activation: str | Sequence[str],
        output_activation: str = "auto",
        *,
        input_scaling: tuple[Any, Any] | None = None,
        output_scaling: tuple[Any, Any] | None = None,
        task: str = "auto",
        classes: Any = None,
        feature_names: Sequence[Any] | None = None,
        dtype: Any = "float64",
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
        """
        arguments = {name: value for name, value in locals().items() if name != "cls"}
        from cbp._model.from_layers import state_from_layers

        return cls(state_from_layers(**arguments))

    def _adopt(self, state: ModelState) -> None:
        self._state, self._predictor, self._low = state, ModelPredictor(state), state.low
        self._stream: Stream | None = None
        self._first = self._predictor.components[0].terms[0]
        self._takes_arrays_as_they_are = state.is_plain and not (state.schema.categories or state.schema.cycles)
        self._limits = limits(state)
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
    def task(self) -> str:
        return self._state.target.task

    @property
    def classes(self) -> Array | None:
        """The sorted labels, in the order of the outputs; None for regression."""
        return None if self._state.target.classes is None else self._state.target.classes.copy()

    @property
    def feature_names(self) -> list[Any] | None:
        return None if self._state.schema.names is None else list(self._state.schema.names)

    @property
    def options(self) -> Mapping[str, Any]:
        """The arguments of `cbp.train` that repeat the fit, but for `init` and those with a value for each row."""
        return MappingProxyType(self._state.options)

    @property
    def history(self) -> History:
        return self._state.history

    @property
    def validation_score(self) -> float | None:
        """`score` on rows that the networks which predicted them had not seen; None if there were none."""
        return self._state.validation_score

    @property
    def networks(self) -> tuple[Network, ...]:
        """The trained networks, on scaled data."""
        return tuple(network for component in self._state.components for network in component.networks)

    @property
    def network(self) -> Network:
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
        if count_beyond(X, self._limits) is None:
            try:
                return question(X)
            except RowError:
                pass
        return question(checked(self._state, X))

    def outputs(self, X: Any) -> Array:
        """The output layer's values in the user's units, of shape (rows, outputs)."""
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
        """Labels or numbers. With `return_spread`, also the standard deviation of a regression ensemble's members."""
        decode, threshold = self._state.target.decode, (1 + self._low) / 2
        if not return_spread:
            return decode(self.outputs(X), threshold)
        self._require_task("return_spread", "regression")
        if len(self.networks) < 2:
            raise ValueError("return_spread needs an ensemble; train with ensemble=5, for example")
        outputs, spread = self._ask(lambda X: (self._predictor.outputs(X), self._predictor.spread(X)), X)
        return decode(outputs, threshold), decode(spread, threshold)

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Array, Array]:
        """`(low, high)`, each shaped like `predict(X)`, that hold a new value of y with the chance `level`."""
        self._require_task("predict_interval", "regression")
        level = checks.number("level", level, positive=True, below=1)
        self._require_intervals()
        low, high = self._ask(lambda X: self._predictor.interval(X, level), X)
        return self._state.target.decode(low, 0), self._state.target.decode(high, 0)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, in the order of `classes`; for multilabel, of each label."""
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
        """True where the two largest outputs are closer than this share of the output's range."""
        self._require_task("undecided", "classification")
        outputs, least = self.outputs(X), checks.number("margin", margin) * (1 - self._low)
        if outputs.shape[1] == 1:
            return np.abs(2 * outputs[:, 0] - 1 - self._low) < least
        outputs.partition(-2, axis=1)
        return outputs[:, -1] - outputs[:, -2] < least

    def outside(self, X: Any) -> Array:
        """True for each row with a number beyond the training range, or a new category. A missing value is neither."""
        from cbp._model.ranges import outside

        return outside(self._state, self._state.schema.read(X))

    def activations(self, X: Any) -> list[Array]:
        """Each hidden layer's values; of an ensemble, those of its first network."""
        return self._ask(lambda X: self._first.hidden(self._state.widened(X)), X)

    def jacobian(self, X: Any) -> Array:
        """∂ outputs / ∂ X in the user's units, of shape (rows, outputs, features); 0 if missing or categorical."""
        X = self._state.schema.read(X)
        slopes = self._ask_of_matrix(self._predictor.jacobian, X)
        return np.where(np.isnan(dense(X))[:, None], 0.0, slopes) if count_missing(X).any() else slopes

    def score(self, X: Any, y: Any) -> float:
        """Accuracy (of whole rows, for multilabel), or R² averaged over the outputs."""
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
        """A float64 Network with the scaling folded in, so that its `forward(X)` is `outputs(X)`."""
        from cbp.export._network import to_network

        return to_network(self._state)

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write an ONNX graph from `encode(X)` to `outputs`. Its metadata says how to make that row without cbp."""
        from cbp.export._onnx import to_onnx

        to_onnx(self._state, path)

    def to_c(self, path: str | os.PathLike[str], name: str = "model", dtype: Any = "float64") -> None:
        """Write a C99 header with `NAME_outputs(const double *x, double *out)`, for one row of `encode(X)`.

        `NAME_code(column, text)` gives a category's code.
        With `dtype="float32"` it has float for every double, and a model whose digits would not fit is refused.
        """
        from cbp.export._c import to_c

        to_c(self._state, path, name, dtype)

    def to_torch(self) -> Any:
        """A `torch.nn.Module` from `encode(X)` to `outputs`, which can be trained further."""
        from cbp.export import torch

        return torch.Model(self._state)

    def _repr_html_(self) -> str:
        from cbp.export._summary import to_html

        return to_html(self._state)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One more pass over these rows, in place. If it fails, the model stays as it was."""
        stream, self._stream = self._stream, None  # so that an error or Ctrl-C drops it
        if stream and sample_weight is None and stream.try_row(X, y):
            self._state, self._stream = stream.state, stream
            return self
        from cbp._model.partial_fit import one_more_pass
        from cbp._model.stream import Stream

        rows = self._state.weighting.rows
        self._adopt(one_more_pass(self._state, X, y, sample_weight))
        if sample_weight is None and self._state.weighting.rows == rows + 1:
            self._stream = Stream(self._state)
        return self

    def calibrate(self, X: Any, y: Any) -> Self:
        """Fit the intervals or probabilities anew, in place, on rows that training has not seen."""
        from cbp._model.calibrating import calibrated

        self._adopt(calibrated(self._state, X, y))
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file, which `cbp.load` opens. If that fails, an old file at `path` stays whole."""
        from cbp._storage.model_file import pack_model
        from cbp._utils.atomic import write_atomically

        write_atomically(path, pack_model(self._state))


def load(path: str | os.PathLike[str]) -> Model:
    """Open a file that `Model.save` wrote. It runs no code.

    Raises:
        ValueError: If the file is truncated, altered, foreign, or of a newer format.
    """
    from cbp._storage.model_file import unpack_model

    name = repr(os.fspath(path))
    with open(path, "rb") as file:
        return Model(unpack_model(file, name))


def from_bytes(data: bytes) -> Model:
    """Every pickle names this function, so it must keep its name and its module."""
    from cbp._storage.model_file import unpack_model

    return Model(unpack_model(io.BytesIO(data), "this pickled model"))
