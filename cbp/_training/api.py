"""The public function `cbp.train`, with its signature and docstring."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from cbp._config.activations import Activation, OutputActivation
from cbp._config.resolved import Auto, Precision, Scale, Task
from cbp._utils.checks import DType
from cbp.history import Epoch
from cbp.losses import Loss
from cbp.model import Model
from cbp.network import Network
from cbp.optimizers import Optimizer, OptimizerName


def train(
    X: Any,
    y: Any,
    *,
    task: Task | Auto = "auto",
    classes: Any = None,
    hidden: int | Sequence[int] | Auto = "auto",
    activation: Activation | Sequence[Activation] | Auto = "auto",
    output_activation: OutputActivation | Auto = "auto",
    bias: bool = True,
    init: Network | Model | None = None,
    loss: Loss | Auto = "auto",
    sample_weight: Any = None,
    groups: Any = None,
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
    weight_decay: float | Auto = "auto",
    dropout: float | Auto = "auto",
    optimizer: OptimizerName | Optimizer | Auto = "auto",
    epochs: int | Auto = "auto",
    batch_size: int | Literal["auto", "full"] = "auto",
    shuffle: bool | Auto = "auto",
    validation: float | tuple[Any, Any] | None = None,
    patience: int | None = None,
    goal: float | None = None,
    max_time: float | None = None,
    restarts: int = 1,
    ensemble: int | Auto = "auto",
    scale: Scale | Literal[False] | Auto = "auto",
    log_y: bool | Auto = "auto",
    max_weights: int | None = None,
    dtype: DType | Auto = "auto",
    precision: Precision = "full",
    effort: float = 1,
    threads: int | None = None,
    seed: int | None = 0,
    callback: Callable[[Epoch], object] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | Auto = "auto",
) -> Model:
    """Train neural networks (multilayer perceptrons) on the rows of X and the targets y, and return the model.

    Numbers are scaled, categories are one-hot encoded, dates become trends and cycles, and missing values are imputed.
    By default the model is a weighted ensemble, whose hyperparameters are tuned by cross-validation. Passing `hidden`,
    `ensemble`, `restarts` or `optimizer` gives plain perceptrons, and an optimizer object or a full-batch solver turns
    all tuning off. Each "auto" gives way to a value that is passed. No argument is changed.

    Args:
        X: An array of shape (rows, features), a SciPy sparse matrix, a pandas, Polars or Arrow table, or a dict of
            columns.
        y: Labels or numbers: one for each row, or several for multilabel or multi-output regression.
        task: "classification", "regression" or "multilabel". By default it is inferred from y.
        classes: All labels, if y lacks some that `partial_fit` will bring.
        hidden: The hidden layer sizes, such as 16, (64, 64), or () for a linear model.
        activation: "sigmoid" (or "logistic"), "bipolar_sigmoid", "tanh", "relu", "leaky_relu", "silu", "softplus" or
            "identity": one name, or one for each hidden layer.
        output_activation: An activation, "softmax" or "exp". By default it suits the task and the loss.
        bias: False for units without biases (intercepts).
        init: A `Network` or a `Model` to start from, for a warm start or fine-tuning.
        loss: "squared_error" (the default for regression), "cross_entropy" (log loss, the default for labels),
            "absolute_error", "poisson", `cbp.Huber(delta)` or `cbp.Quantile(q)`.
        sample_weight: A weight for each row. Rows of weight 0 are as if absent.
        groups: A label for each row, such as a patient. A group is never split between training and held-out rows.
        class_weight: A mapping from label to weight, or "balanced", for imbalanced classes.
        weight_decay: The L2 regularization λ: decoupled decay under Adam, else the penalty ½λ‖W‖² on the mean loss.
        dropout: The chance that a hidden unit is silenced for a training row.
        optimizer: "sgd" or "adam"; a full-batch solver, "steepest_descent", "rprop", "lbfgs", "lm"
            (Levenberg–Marquardt), "bayesian_lm" or "ard_lm"; or an object such as `cbp.Adam(learning_rate=0.01)`.
        epochs: Passes over the rows; for a full-batch solver, iterations.
        batch_size: Rows in a mini-batch: 1 is per-sample back-propagation, and "full" is all of them.
        shuffle: Whether each epoch meets the rows in a new order.
        validation: A fraction to hold out, or a pair (X, y). The best epoch's weights are returned.
        patience: Early stopping: end after so many epochs without a lower validation loss, or else training loss.
        goal: Stop at this training loss, in the units of `history.loss`.
        max_time: Stop after so many seconds, with the model so far.
        restarts: Train so many networks, and keep the best.
        ensemble: Train so many networks, and average their outputs.
        scale: The feature scaling: "standard" (mean and standard deviation), "robust" (median and quartiles), "soft"
            (robust, with outliers drawn in), "steps" or "bins" (soft, with more inputs across a column's quantiles),
            "log" (standard, of the logarithm where that suits a column), or False to leave X and y as they are.
        log_y: Whether networks learn the logarithm of a positive y. Predictions stay in y's units.
        max_weights: The most weights and biases that the whole model may hold.
        dtype: "float32" or "float64", for the weights and the arithmetic.
        precision: "bfloat16" rounds the operands of the float32 products of SGD and Adam, on a processor that has such
            products. Weights, sums and prediction stay float32. `model.options` shows what was used.
        effort: Scales the work of the hyperparameter search, roughly in proportion.
        threads: The most threads to use; by default, all available cores. It changes results by rounding at most.
        seed: The random state of the starting weights, the held-out rows, the row order and dropout; None draws one.
        callback: Gets a `cbp.Epoch` after each epoch. Returning True stops training.
        checkpoint: A path to save progress to. The same call resumes from it.
        progress: Whether to show a progress bar; by default, on a terminal or in a notebook.

    Returns:
        The trained `cbp.Model`.

    Raises:
        ValueError: For bad data, or options that conflict, before any training.
        TooLargeError: If training would not fit in memory.
        DivergedError: If the loss or a weight stops being finite.
        Interrupted: On Ctrl-C, with the model so far.

    Example:
        >>> import cbp
        >>> houses = {"area": [54, 120, None, 75, 98, 61], "town": ["Bath", "York", "York", "Bath", "Hull", "Hull"]}
        >>> model = cbp.train(houses, [210.5, 395.0, 340.0, 260.5, 220.0, 140.5])
        >>> model.predict({"area": 80, "town": "York"}).shape
        (1,)
    """
    given = {name: value for name, value in locals().items() if name not in ("X", "y", "sample_weight", "groups")}
    # Imported here, so that a program that only predicts starts sooner.
    from cbp._training.options import read_options
    from cbp._training.prepare import prepare
    from cbp._training.session import fit

    start = time.perf_counter()
    options = read_options(**given)
    return fit(prepare(X, y, sample_weight, groups, options), options, start)
