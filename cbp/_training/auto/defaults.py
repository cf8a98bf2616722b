"""Turns a candidate into settings: sizes that suit the data, under the options that the user passed."""

import math
from dataclasses import replace
from typing import TypeVar

from cbp import losses
from cbp._config import activations
from cbp._config.options import Options
from cbp._config.resolved import ResolvedConfig
from cbp._training.auto.candidates import BARE, Candidate, Surrogate
from cbp._training.prepare import TrainingData
from cbp._training.scaling import BINS, STEPS
from cbp.architecture import Architecture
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

Value = TypeVar("Value")

FULL_BATCH_EPOCHS = {SteepestDescent: 5000, RProp: 2000, LBFGS: 1000, LevenbergMarquardt: 150}
# Work is counted in weights times rows met; two cores do some 2e10 in a second.
MOST_WORK, MOST_ROWS_MET, WORK_FOR_A_GOAL = 4e11, 1e7, 1e11
LOOKUP_COST, UPDATE_COST = 4, 20  # of a column that is looked up, in inputs; of a weight's step, in rows
EPOCH_COST = 6e5  # of the Python around it
SURROGATE_STEPS = 50


def _either(passed: Value | None, default: Value) -> Value:
    return default if passed is None else passed


def _objective(options: Options, task: str) -> tuple[str, Loss]:
    """The output activation and the loss."""
    usual = {"classification": "softmax", "multilabel": "sigmoid", "regression": "identity"}[task]
    output = options.output_activation or ("exp" if options.loss == "poisson" else usual)
    if options.loss is not None:
        loss = options.loss
    elif isinstance(options.passed_optimizer, LevenbergMarquardt):
        loss = "squared_error"
    elif isinstance(options.init, Model):
        loss = options.init._state.components[0].config.loss
    elif isinstance(options.init, Network):
        loss = "cross_entropy" if output == "softmax" else "squared_error"
    else:
        loss = "cross_entropy" if task != "regression" and activations.is_probability(output) else "squared_error"
    losses.require_fit(loss, output)
    return output, loss


class Defaults:
    """The rules that see only the data's size and kind. They set a run's cost, and never whether it is judged."""

    def __init__(self, data: TrainingData, options: Options) -> None:
        self.data, self.options, self.rows, self.density = data, options, data.rows.count, data.rows.density
        self.output, self.loss = _objective(options, data.target.task)
        self.numeric = data.schema.columns - len(data.schema.categories)
        self.dense = data.columns - len(data.schema.categories)  # with the tables' columns, which get no bins
        self.inputs = self.dense + sum(len(data.one_hot_codes(column)) for column in data.schema.categories)

    def exact(self) -> ResolvedConfig:
        """For a call that is carried out with no search."""
        optimizer = self.options.passed_optimizer
        if self.options.optimizer == "steepest_descent":
            return self.full_batch(SteepestDescent(0.1 / self.rows, momentum=0.9, adaptive=True))
        return self.minibatch(BARE) if isinstance(optimizer, MiniBatchOptimizer | None) else self.full_batch(optimizer)

    def _layers(self, usual: tuple[int, ...]) -> tuple[int, ...]:
        names = self.options.activation
        return _either(self.options.hidden, usual[:1] * len(names) if isinstance(names, tuple) else usual)

    def _scale(self, usual: str) -> str | bool:
        options = self.options
        if options.scale is not None or options.init:
            return options.scale or False
        if self.density is not None:
            return "robust"
        if options.hidden is not None or not options.bias:
            return "standard"
        has_room = (options.max_weights or math.inf) > 32 * (self.inputs + BINS * self.numeric)
        return "soft" if usual == "bins" and (self.numeric > 100 or not has_room) else usual

    def _batch_size(self) -> int | str:
        if self.options.wants_ensemble:
            usual = 16 * round(min(max(1.4 * math.sqrt(self.rows), 32), 256) / 16)
        else:
            large = self.rows >= 200_000 or (self.rows >= 30_000 and self.density is not None)
            usual = 256 if large else 128 if self.rows >= 30_000 else 64 if self.rows >= 500 else 32
        return _either(self.options.batch_size, usual)

    def _epoch_steps(self) -> int:
        size = self._batch_size()
        return 1 if isinstance(size, str) else math.ceil(self.rows / size)

    def _weights(self, inputs: float, hidden: tuple[int, ...]) -> float:
        return Architecture.count_parameters((inputs, *hidden, self.data.target.outputs))

    def _epoch_work(self, hidden: tuple[int, ...], scale: str | bool) -> float:
        """The products, and the updates, which may move every weight however sparse the rows are."""
        inputs = self.inputs + self.numeric * {"steps": STEPS, "bins": BINS}.get(str(scale), 0)
        read = inputs * (self.density or 1)
        if self.options.wants_ensemble and self.density is None and scale != "steps":
            read = self.dense + LOOKUP_COST * (len(self.data.schema.categories) + self.numeric * (scale == "bins"))
        updates = UPDATE_COST * self._epoch_steps() * self._weights(inputs, hidden)
        return self.rows * self._weights(read, hidden) + updates

    def work(self, config: ResolvedConfig) -> float:
        """Of one network that Adam or SGD trains."""
        return config.epochs * (self._epoch_work(config.hidden, config.scale) + EPOCH_COST)

    def _optimizer(self, rate: float) -> MiniBatchOptimizer:
        if isinstance(self.options.optimizer, MiniBatchOptimizer):
            return self.options.optimizer
        # A step moves a unit's net by the sum over its inputs, so many inputs need a lower rate.
        rate *= math.sqrt(100 / max(100, self.data.schema.columns * (self.density or 1)))
        if self.options.optimizer != "sgd":
            lazy = self.density is not None or bool(self.data.schema.categories)
            return Adam(0.01 * rate, beta2=0.95, schedule="warmup_cosine", lazy=lazy)
        if (
            self.output == "exp" and self.data.target.task == "regression"
        ):  # y is not scaled, and curvature grows with it
            size = max(1.0, float(self.data.rows.summary(of_targets=True).mean.max()))
            rate /= size if self.loss == "poisson" else size * size
        if isinstance(self.options.batch_size, int):  # the gradient of a few rows is noisier
            rate *= min(1, self.options.batch_size / 32)
        rate *= min(1, self.data.schema.columns / 3)  # with few inputs, one far value makes a row's net large
        return SGD(0.03 * rate, momentum=0.9, nesterov=True, schedule="warmup_cosine")

    def _epochs(self, usual: int, work: float, factor_for_a_goal: int) -> int:
        if self.options.goal is not None and not self.data.on_cluster:
            usual = max(usual, min(factor_for_a_goal * usual, round(WORK_FOR_A_GOAL / work)))
        return _either(self.options.epochs, usual)

    @property
    def _is_wide(self) -> bool:
        return (self.numeric if self.options.wants_ensemble else self.inputs) > 300 and self.density is None

    def _hidden(self, candidate: Candidate) -> tuple[int, ...]:
        if self.rows < 4000:
            return self._layers((64, 64) if candidate.hidden else (64, 64, 64))
        usual = (64, 64, 64) if self.options.wants_ensemble and self.data.target.outputs < 6 else (128, 128)
        return self._layers((256, 256) if self._is_wide and candidate.length >= 1 else candidate.hidden or usual)

    def surrogate(self, candidate: Surrogate) -> ResolvedConfig:
        config = self.full_batch(NAMED["ard_lm"], self._layers(candidate.hidden))
        activation, epochs = (
            _either(self.options.activation, candidate.activation),
            _either(self.options.epochs, SURROGATE_STEPS),
        )
        scale = "log" if candidate.in_logs and self.options.scale is None and self.density is None else config.scale
        return replace(config, activation=activation, epochs=epochs, scale=scale)

    def minibatch(self, candidate: Candidate) -> ResolvedConfig:
        rows, steps, optimizer = self.rows, self._epoch_steps(), self._optimizer(candidate.rate)
        hidden = self._hidden(candidate)
        work = self._epoch_work(hidden, self._scale(candidate.scale))
        if self.options.wants_ensemble:  # wide rows have more to teach
            wanted = min(500, 200 + 2 * rows, max(4, 3000 * (2 if self._is_wide else 1) / steps))
        else:
            wanted = max(30, min(400, (2400 if rows < 2000 else 5000) / steps))
        epochs = max(1, round(min(candidate.length * wanted, MOST_WORK / work, max(3, MOST_ROWS_MET / rows))))
        if self.data.on_cluster:  # each epoch costs messages, and averaging needs a few
            epochs = min(100, max(5, epochs))
        epochs = self._epochs(epochs, work, 100 if optimizer.schedule == "constant" else 10)
        decay, dropout = candidate.weight_decay, candidate.dropout
        if dropout and min(hidden, default=0) < 32:  # too few units to spare any, so decay stands in
            decay, dropout = 2.5 * decay, 0.0
        elif candidate.length >= 1 and epochs:  # a long run needs less decay in each step
            decay = min(decay, 8 / optimizer.learning_rate / epochs / steps)
        if isinstance(optimizer, SGD):  # whose decay is a penalty on the loss, and so far stronger than Adam's
            decay = decay**2 / 100
        ensemble = 1 if epochs * steps < 50 or epochs * work > 4e10 else 2 if epochs * work > 5e9 else 4
        return self._config(
            optimizer, hidden, candidate._replace(weight_decay=decay, dropout=dropout), epochs, ensemble
        )

    def full_batch(self, optimizer: Optimizer, hidden: tuple[int, ...] | None = None) -> ResolvedConfig:
        width = max(2, min(20, 1500 // (self.inputs + 1))) if isinstance(optimizer, LevenbergMarquardt) else 32
        hidden = self._layers((width,)) if hidden is None else hidden
        epochs = self._epochs(FULL_BATCH_EPOCHS[type(optimizer)], self.rows * self._weights(self.inputs, hidden), 10)
        return self._config(optimizer, hidden, BARE._replace(scale="standard"), epochs, 4)

    def _config(
        self, optimizer: Optimizer, hidden: tuple[int, ...], candidate: Candidate, epochs: int, ensemble: int
    ) -> ResolvedConfig:
        options, minibatch = self.options, isinstance(optimizer, MiniBatchOptimizer)
        alone = (
            options.hidden is not None
            or options.optimizer
            or options.restarts > 1
            or self.data.on_cluster
            or options.max_weights
        )
        return ResolvedConfig(
            task=self.data.target.task,
            hidden=hidden,
            activation=_either(options.activation, "silu" if minibatch else "tanh") if hidden else "identity",
            output_activation=self.output,
            bias=options.bias,
            loss=self.loss,
            weight_decay=_either(options.weight_decay, candidate.weight_decay),
            dropout=_either(options.dropout, candidate.dropout) if hidden else 0.0,
            optimizer=optimizer,
            epochs=epochs,
            batch_size=self._batch_size() if minibatch else "full",
            shuffle=minibatch and _either(options.shuffle, True),
            restarts=options.restarts,
            ensemble=_either(options.ensemble, 1 if alone or options.wants_ensemble else ensemble),
            scale=self._scale(candidate.scale),
            dtype=_either(options.dtype, "float32" if minibatch else "float64"),
            seed=options.seed,
            precision=self.data.precision if minibatch else "full",
        )
