"""The public function `cbp.train`, with its signature and docstring."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from cbp.history import Epoch
from cbp.losses import Loss
from cbp.model import Model
from cbp.network import Network
from cbp.optimizers import Optimizer

Auto = Literal["auto"]


def train(
    X: Any,
    y: Any,
    *,
    task: str = "auto",
    classes: Any = None,
    hidden: int | Sequence[int] | Auto = "auto",
    activation: str | Sequence[str] = "auto",
    output_activation: str = "auto",
    bias: bool = True,
    init: Network | Model | None = None,
    loss: Loss | Auto = "auto",
    sample_weight: Any = None,
    groups: Any = None,
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
    weight_decay: float | Auto = "auto",
    dropout: float | Auto = "auto",
    optimizer: str | Optimizer = "auto",
    epochs: int | Auto = "auto",
    batch_size: int | Literal["auto", "full"] = "auto",
    shuffle: bool | Auto = "auto",
    validation: float | tuple[Any, Any] | None = None,
    patience: int | None = None,
    goal: float | None = None,
    max_time: float | None = None,
    restarts: int = 1,
    ensemble: int | Auto = "auto",
    scale: str | Literal[False] = "auto",
    log_y: bool | Auto = "auto",
    max_weights: int | None = None,
    dtype: Any = "auto",
    effort: float = 1,
    threads: int | None = None,
    seed: int | None = 0,
    callback: Callable[[Epoch], object] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | Auto = "auto",
) -> Model:
    """Train a multilayer perceptron on the rows of X and the targets y, and return the model.

    By default the model is a weighted ensemble, chosen on held-out rows. Passing `hidden`, `ensemble`, `restarts` or
    `optimizer` gives plain perceptrons. Each "auto" gives way to a value that is passed. No argument is changed.

    Args:
        X: A matrix, a SciPy sparse matrix, or a pandas, Polars or Arrow table.
        y: Labels or numbers: one for each row, or several.
        task: "classification", "regression" or "multilabel".
        classes: All labels, if y lacks some that `partial_fit` will bring.
        hidden: The hidden layers' sizes, such as 16, (64, 64) or ().
        activation: One name, or one for each hidden layer.
        output_activation: An activation, "softmax" or "exp".
        bias: False for units without thresholds.
        init: A Network or a Model to start from.
        loss: "squared_error", "cross_entropy", "absolute_error", "poisson", `Huber(delta)` or `Quantile(q)`.
        sample_weight: A weight for each row. Rows of weight 0 are as if absent.
        groups: A label for each row, such as a patient. A group is never split between training and held-out rows.
        class_weight: A weight for each label, or "balanced".
        weight_decay: λ: decoupled decay under Adam, otherwise the penalty ½λ‖W‖² on the mean loss.
        dropout: The chance that a hidden unit is silenced for a training row.
        optimizer: "sgd", "adam", "steepest_descent", "rprop", "lbfgs", "lm", "bayesian_lm", "ard_lm", or an object.
        epochs: Passes over the rows; for a full-batch solver, steps.
        batch_size: Rows in a step: 1 is per-sample back-propagation, and "full" is all of them.
        shuffle: Whether each epoch meets the rows in a new order.
        validation: A fraction to hold out, or a pair (X, y). The best epoch's weights are returned.
        patience: Stop after so many epochs without a lower validation loss, or else training loss.
        goal: Stop at this training loss.
        max_time: Stop after so many seconds.
        restarts: Train so many networks, and keep the best.
        ensemble: Train so many networks, and average their outputs.
        scale: "standard", "robust", "soft", "steps", "bins", "log", or False to leave X and y as they are.
        log_y: Whether networks learn the logarithm of a positive y. Predictions stay in y's units.
        max_weights: The most weights that the whole model may hold.
        dtype: "float32" or "float64".
        effort: Scales the work of the search, roughly in proportion.
        threads: The most threads to use. The weights do not depend on it.
        seed: Of the starting weights, the row order and dropout; None draws one.
        callback: Gets an `Epoch` after each epoch; returning True stops.
        checkpoint: A path to save progress to. The same call resumes from it.
        progress: Whether to show a bar.

    Raises:
        ValueError: For bad data, or options that clash, before any training.
        DivergedError: If the loss or a weight stops being finite.
        Interrupted: On Ctrl-C, with the model so far.
    """
    given = {name: value for name, value in locals().items() if name not in ("X", "y", "sample_weight", "groups")}
    # Imported here, so that a program that only predicts starts sooner.
    from cbp._training.options import read_options
    from cbp._training.prepare import prepare
    from cbp._training.session import fit

    start = time.perf_counter()
    options = read_options(**given)
    return fit(prepare(X, y, sample_weight, groups, options), options, start)
