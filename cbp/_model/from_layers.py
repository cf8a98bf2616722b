"""`Model.from_layers`: a model made of weights that were trained elsewhere."""

from typing import Any

import numpy as np

from cbp._config import activations
from cbp._config.options import checked
from cbp._config.resolved import ResolvedConfig
from cbp._data.encoding import Encoding
from cbp._data.matrix import as_numbers
from cbp._data.schema import Schema
from cbp._data.table import plain_name
from cbp._data.targets import Target, checked_y, read_y
from cbp._model.component import Component, PartialFitState
from cbp._model.state import ModelState, Weighting
from cbp._nn.objective import ObjectiveSpec
from cbp._utils.checks import Array
from cbp.architecture import Architecture
from cbp.history import History
from cbp.network import Network
from cbp.optimizers import Adam

BATCH_SIZE = 64


def _finite(values: Any, name: str) -> Array:
    array = as_numbers(values, name).astype(np.float64)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} has a value that is not finite (NaN or infinity)")
    return array


def _vector(values: Any, name: str) -> Array:
    """A single row or column will do, as MATLAB has no other vectors."""
    array = _finite(values, name)
    if array.size != max(array.shape, default=1):
        raise ValueError(f"{name} must be a vector, but its shape is {array.shape}")
    return array.ravel()


def _read_layers(weights: Any, biases: Any) -> tuple[list[Array], list[Array]]:
    if not all(np.iterable(layers) for layers in (weights, biases)):
        raise ValueError("weights and biases must be lists with an array for each layer")
    matrices = [_finite(one, f"weights[{h}]") for h, one in enumerate(weights)]
    given = [None if one is None else _vector(one, f"biases[{h}]") for h, one in enumerate(biases)]
    if not matrices or len(matrices) != len(given):
        raise ValueError(f"weights and biases need an entry for each layer, and have {len(matrices)} and {len(given)}")
    vectors: list[Array] = []
    for h, (matrix, bias) in enumerate(zip(matrices, given, strict=True)):
        if matrix.ndim != 2 or not matrix.size:
            raise ValueError(f"weights[{h}] must be a matrix of shape (inputs, units), not of shape {matrix.shape}")
        inputs, units = len(vectors[-1]) if h else None, None if bias is None else len(bias)
        fits, fits_transposed = (inputs in (None, a) and units in (None, b) for a, b in (matrix.shape, matrix.T.shape))
        if not fits:
            needs = [f"the layer before has {inputs} units"] * bool(h) + [f"biases[{h}] has {units}"] * bool(units)
            advice = ", so it looks transposed: pass .T of PyTorch's and MATLAB's matrices" * fits_transposed
            raise ValueError(
                f"weights[{h}] has the shape {matrix.shape}, but {' and '.join(needs)}. "
                f"It needs a row for each input and a column for each unit{advice}"
            )
        vectors.append(np.zeros(matrix.shape[1]) if bias is None else bias)
    return matrices, vectors


def _read_scaling(scaling: Any, name: str, count: int) -> Encoding:
    if scaling is None:
        return Encoding.identity(count)
    if not isinstance(scaling, tuple | list) or len(scaling) != 2:
        raise ValueError(f"{name} must be a pair (centre, spread), not {scaling!r:.60}")
    centre, spread = _vector(scaling[0], f"{name}'s centre"), _vector(scaling[1], f"{name}'s spread")
    if not {len(centre), len(spread)} <= {1, count}:
        raise ValueError(f"{name} has {len(centre)} centre(s) and {len(spread)} spread(s), but the layers need {count}")
    if spread.min() < 1e-300:
        raise ValueError(f"{name}'s spread must be above 0, not {spread.min():g}")
    return Encoding.affine(np.resize(centre, count), 1 / np.resize(spread, count))


def _read_schema(feature_names: Any, columns: int) -> Schema:
    if feature_names is None:
        return Schema(columns)
    is_list = np.iterable(feature_names) and not isinstance(feature_names, str)
    names = tuple(map(plain_name, feature_names)) if is_list else ()
    if len(names) != columns or len(set(names)) != columns:
        raise ValueError(
            f"feature_names must list {columns} different names, one for each row of weights[0], "
            f"not {feature_names!r:.200}"
        )
    return Schema(columns, names)


def _read_target(task: str, classes: Any, outputs: int) -> tuple[Target, Array]:
    """The target, and the place among the given `classes` of each of its sorted ones."""
    if task != "classification":
        if classes is not None:
            raise ValueError(f"classes is for classification, and task is {task!r}; drop one of the two")
        if task == "regression":
            return Target(task, (outputs,) if outputs > 1 else (), None, "float64"), np.arange(outputs)
        return Target(task, (outputs,), np.arange(outputs), "int64"), np.arange(outputs)
    given = np.arange(max(outputs, 2)) if classes is None else checked_y(read_y(classes, "classes")[0], name="classes")
    labels, order = np.unique(given, return_index=True)
    if not len(labels) == given.size == max(outputs, 2):
        raise ValueError(
            f"classes must list {max(outputs, 2)} different labels for {outputs} output(s), not {given.tolist()!r:.200}"
        )
    return Target(task, (), labels, "float64"), order


def _output_activation(name: str, task: str, outputs: int) -> str:
    has_shares = task == "classification" and outputs > 1
    if name == "auto":
        return "identity" if task == "regression" else "softmax" if has_shares else "sigmoid"
    if name == "softmax" and (outputs == 1 or task == "multilabel"):
        raise ValueError("a softmax always sums to 1, so it suits neither one output nor multilabel; use 'sigmoid'")
    if task != "regression" and not activations.is_probability(name):
        raise ValueError(
            f"output_activation={name!r} gives no probabilities, which {task} needs; "
            f"if the last layer gives logits, pass {'softmax' if has_shares else 'sigmoid'!r}"
        )
    return name


def state_from_layers(
    weights: Any,
    biases: Any,
    activation: Any,
    output_activation: str,
    input_scaling: Any,
    output_scaling: Any,
    task: str,
    classes: Any,
    feature_names: Any,
    dtype: Any,
) -> ModelState:
    weights, biases = _read_layers(weights, biases)
    columns, outputs = len(weights[0]), len(biases[-1])
    task, output = checked("task", task), checked("output_activation", output_activation)
    if task == "auto":
        task = "classification" if classes is not None or output == "softmax" else "regression"
    output = _output_activation(output, task, outputs)
    if output_scaling is not None and output != "identity":
        raise ValueError(f"output_scaling is for regression with an identity output, not {task} with {output!r}")
    target, order = _read_target(task, classes, outputs)
    if len(order) == outputs:
        weights[-1], biases[-1] = weights[-1][:, order], biases[-1][order]
    elif order[0]:  # one output stands for the later of two sorted classes, and 1 − sigmoid(u) = sigmoid(−u)
        weights[-1], biases[-1] = -weights[-1], -biases[-1]

    architecture = Architecture.checked([columns, *map(len, biases)], activation, output, True, dtype)
    flat = architecture.cast(np.concatenate([*map(np.vstack, zip(weights, biases, strict=True))], axis=None))
    if not np.isfinite(flat).all():
        raise ValueError("a weight is too large for float32; use dtype='float64'")
    inputs = _read_scaling(input_scaling, "input_scaling", columns)
    if task == "regression":
        targets, loss = _read_scaling(output_scaling, "output_scaling", outputs), "squared_error"
    else:
        targets, loss = Encoding.of_classes(outputs, activations.low_target(output)), "cross_entropy"
    is_scaled = input_scaling is not None and (output_scaling is not None or output != "identity")
    form: dict[str, Any] = {
        "task": task,
        "hidden": architecture.sizes[1:-1],
        "activation": architecture.activation,
        "output_activation": output,
        "loss": loss,
        "dtype": architecture.dtype,
    }
    config = ResolvedConfig(
        **form,
        bias=True,
        weight_decay=0.0,
        dropout=0.0,
        optimizer=Adam(),
        epochs=0,
        batch_size=BATCH_SIZE,
        shuffle=True,
        restarts=1,
        ensemble=1,
        scale="standard" if is_scaled else False,
        seed=0,
    )
    component = Component(
        config,
        ObjectiveSpec(architecture, inputs, targets, config.loss),
        (Network.from_parameters(architecture, flat),),
        PartialFitState(Adam(), BATCH_SIZE, True, 0.0, cautious=True),
        np.arange(outputs),
        np.ones(outputs),
    )
    schema, history = _read_schema(feature_names, columns), History([], [], None, 0.0, "epochs")
    weighting = Weighting(1.0, None, 0)
    return ModelState(schema, target, (component,), None, form, history, None, weighting, None, typical=inputs.centre)
