"""What each "auto" becomes. Every rule looks only at the data's size and kind."""

from typing import TypeVar

from cbp import activations, losses
from cbp.losses import Loss
from cbp.model import Model
from cbp.network import Network
from cbp.optimizers import (
    LBFGS,
    NAMED,
    SGD,
    Adam,
    LevenbergMarquardt,
    MiniBatchOptimizer,
    Optimizer,
    RProp,
    SteepestDescent,
)
from cbp.plan import Plan
from cbp.training.options import Options
from cbp.training.problem import Problem

Value = TypeVar("Value")
FULL_BATCH_EPOCHS = {SteepestDescent: 5000, RProp: 2000, LBFGS: 1000, LevenbergMarquardt: 150}


def _either(stated: Value | None, default: Value) -> Value:
    return default if stated is None else stated


def _objective(options: Options, task: str) -> tuple[str, Loss]:
    """The output activation and the loss."""
    usual = {"classification": "softmax", "multilabel": "sigmoid", "regression": "identity"}[task]
    output = options.output_activation or ("exp" if options.loss == "poisson" else usual)
    if options.loss is not None:
        loss = options.loss
    elif isinstance(options.stated_optimizer, LevenbergMarquardt):
        loss = "squared_error"
    elif isinstance(options.init, Model):
        loss = options.init.options["loss"]
    elif isinstance(options.init, Network):
        loss = "cross_entropy" if output == "softmax" else "squared_error"
    else:
        loss = "cross_entropy" if task != "regression" and activations.is_probability(output) else "squared_error"
    losses.require_fit(loss, output)
    return output, loss


def _tuned(name: str, rows: int) -> Optimizer:
    if name == "adam":
        return Adam(0.01, beta2=0.95, schedule="warmup_cosine")
    if name == "sgd":
        return SGD(0.03, momentum=0.9, nesterov=True, schedule="warmup_cosine")
    if name == "steepest_descent":
        return SteepestDescent(0.1 / rows, momentum=0.9, adaptive=True)
    return NAMED[name]


def candidates(problem: Problem, options: Options) -> list[Plan]:
    rows = problem.rows.count
    output, loss = _objective(options, problem.target.task)
    named = options.optimizer is None or isinstance(options.optimizer, str)
    optimizer = _tuned(options.optimizer or "adam", rows) if named else options.optimizer
    mini = isinstance(optimizer, MiniBatchOptimizer)
    batch = _either(options.batch_size, 64 if mini else "full")
    steps = -(-rows // (rows if batch == "full" else batch))
    plain = options.hidden is not None
    return [
        Plan(
            task=problem.target.task,
            hidden=_either(options.hidden, (128, 128) if mini else (16,)),
            activation=_either(options.activation, "silu" if mini else "tanh"),
            output_activation=output,
            bias=options.bias,
            loss=loss,
            weight_decay=_either(options.weight_decay, 0.1 if named and isinstance(optimizer, Adam) else 0.0),
            dropout=_either(options.dropout, 0.0),
            optimizer=optimizer,
            epochs=_either(
                options.epochs, min(300, max(30, 6000 // steps)) if mini else FULL_BATCH_EPOCHS[type(optimizer)]
            ),
            batch_size=batch,
            shuffle=_either(options.shuffle, mini),
            restarts=options.restarts,
            ensemble=_either(options.ensemble, 1),
            scale=_either(
                options.scale,
                False
                if options.init
                else "robust"
                if problem.rows.density is not None
                else "standard"
                if plain
                else "soft",
            ),
            dtype=_either(options.dtype, "float32" if mini else "float64"),
            seed=options.seed,
        )
    ]
