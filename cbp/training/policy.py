"""What each "auto" becomes. The rules see only the data's size and kind; where those cannot tell, trial fits choose."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple, TypeVar

from cbp import activations, losses
from cbp.losses import Loss
from cbp.model import Model
from cbp.network import Network
from cbp.optimizers import LBFGS, NAMED, SGD, Adam, LevenbergMarquardt, MiniBatchOptimizer, Optimizer, RProp
from cbp.optimizers import SteepestDescent as Steepest
from cbp.plan import Plan
from cbp.training.options import Options
from cbp.training.problem import Problem
from cbp.training.scaling import STEPS

Value = TypeVar("Value")


class Recipe(NamedTuple):
    scale: str
    weight_decay: float
    dropout: float
    effort: float  # a share of the full count of epochs


# From the stiffest, for noisy data, to the most flexible.
STIFF = Recipe("soft", 3.0, 0.0, 0.15)
FIRM = Recipe("soft", 0.5, 0.2, 0.5)
THINNED = Recipe("soft", 0.1, 0.15, 0.7)  # for classes only: dropout blurs a regression
SMOOTH = Recipe("soft", 0.1, 0.0, 1.0)
FIRM_STEPS = Recipe("steps", 0.3, 0.15, 0.6)
SUPPLE = Recipe("steps", 0.1, 0.0, 1.0)
BARE = Recipe("soft", 0.0, 0.0, 1.0)

FULL_BATCH_EPOCHS = {Steepest: 5000, RProp: 2000, LBFGS: 1000, LevenbergMarquardt: 150}
# Work is counted in weights times rows met; two cores do some 2e10 in a second.
MOST_WORK, MOST_WORK_WITH_TRIALS, MOST_ROWS_MET = 4e11, 6e10, 1e7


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


class Policy:
    def __init__(self, problem: Problem, options: Options) -> None:
        self.problem, self.options, self.rows = problem, options, problem.rows.count
        self.output, self.loss = _objective(options, problem.target.task)
        self.density, categories = problem.rows.density, problem.schema.categories
        self.numeric = problem.schema.columns - len(categories)
        self.inputs = self.numeric + sum(len(set(codes.values())) for codes in categories.values())

    def candidates(self) -> list[Plan]:
        """Plans for trial fits to choose among, the simplest first; often just one."""
        options, stated = self.options, self.options.stated_optimizer
        if stated is not None and not isinstance(stated, MiniBatchOptimizer):
            named = isinstance(options.optimizer, str) and isinstance(stated, Steepest)
            return [self._full_batch(Steepest(0.1 / self.rows, momentum=0.9, adaptive=True) if named else stated)]
        if options.optimizer not in (None, "adam") or options.init or options.goal is not None:
            return [self._minibatch(BARE)]
        if options.epochs is not None:
            return [self._minibatch(SMOOTH)]
        if self.rows < 30:  # too few to hold any out, or to be sure of a class
            unsure = self.problem.target.task != "regression" and options.hidden is None
            return [self._minibatch(FIRM if unsure else SMOOTH)]
        recipes = [STIFF, FIRM, SMOOTH] if self.problem.target.task == "regression" else [STIFF, FIRM, THINNED, SMOOTH]
        if self.numeric <= 100 and self._scale("steps") == "steps":
            recipes += [FIRM_STEPS, SUPPLE]
        plans = list(dict.fromkeys(map(self._minibatch, recipes)))
        if self.problem.on_cluster or self.rows > 40_000 or self._work(plans[-1]) > MOST_WORK_WITH_TRIALS:
            return [self._minibatch(recipes[-1] if self.rows > 40_000 else SMOOTH)]
        return plans + self._bayesian()

    def _bayesian(self) -> list[Plan]:
        """On a small, smooth regression problem, Levenberg–Marquardt is far more exact than Adam."""
        options = self.options
        steering = (options.optimizer, options.epochs, options.batch_size, options.shuffle, options.weight_decay)
        if any(option is not None for option in (*steering, options.dropout)):
            return []
        if self.problem.target.task != "regression" or self.loss != "squared_error" or self.problem.on_cluster:
            return []
        plan = self._full_batch(NAMED["bayesian_lm"])
        weights, residuals = self._weights(plan), self.rows * self.problem.target.outputs
        return [plan] if weights <= 300 and residuals * weights**2 <= 2e8 else []

    def _layers(self, usual: tuple[int, ...]) -> tuple[int, ...]:
        names = self.options.activation
        return _either(self.options.hidden, usual[:1] * len(names) if isinstance(names, tuple) else usual)

    def _scale(self, usual: str) -> str | bool:
        options = self.options
        if options.scale is not None or options.init:
            return options.scale or False
        if self.density is not None:
            return "robust"
        return usual if options.hidden is None and options.bias else "standard"

    def _weights(self, plan: Plan, dense: bool = True) -> float:
        inputs = self.inputs + STEPS * self.numeric * (plan.scale == "steps")
        sizes = (inputs if dense else inputs * (self.density or 1), *plan.hidden, self.problem.target.outputs)
        return sum((fan_in + 1) * fan_out for fan_in, fan_out in itertools.pairwise(sizes))

    def _work(self, plan: Plan) -> float:
        """However sparse the rows, each step moves every weight."""
        steps = self.rows / plan.batch_rows(self.rows)
        return plan.epochs * (self.rows * self._weights(plan, dense=False) + 20 * steps * self._weights(plan))

    def _plan(self, optimizer: Optimizer, hidden: tuple[int, ...], recipe: Recipe, batch_size: int | str) -> Plan:
        options, minibatch = self.options, isinstance(optimizer, MiniBatchOptimizer)
        hidden = self._layers(hidden)
        if recipe.dropout and min(hidden, default=0) < 32:  # too few units to spare any, so decay stands in
            recipe = recipe._replace(weight_decay=2.5 * recipe.weight_decay, dropout=0.0)
        return Plan(
            task=self.problem.target.task,
            hidden=hidden,
            activation=_either(options.activation, "silu" if minibatch else "tanh"),
            output_activation=self.output,
            bias=options.bias,
            loss=self.loss,
            weight_decay=_either(options.weight_decay, recipe.weight_decay),
            dropout=_either(options.dropout, recipe.dropout),
            optimizer=optimizer,
            epochs=1,
            batch_size=_either(options.batch_size, batch_size),
            shuffle=_either(options.shuffle, minibatch),
            restarts=options.restarts,
            ensemble=1,
            scale=self._scale(recipe.scale),
            dtype=_either(options.dtype, "float32" if minibatch else "float64"),
            seed=options.seed,
        )

    def _ensemble(self, affordable: int) -> int:
        options = self.options
        alone = options.hidden is not None or options.optimizer or options.restarts > 1 or self.problem.on_cluster
        return _either(options.ensemble, 1 if alone else affordable)

    def _full_batch(self, optimizer: Optimizer) -> Plan:
        width = max(2, min(20, 1500 // (self.inputs + 1))) if isinstance(optimizer, LevenbergMarquardt) else 32
        plan = self._plan(optimizer, (width,), BARE._replace(scale="standard"), "full")
        epochs = _either(self.options.epochs, FULL_BATCH_EPOCHS[type(optimizer)])
        return replace(plan, epochs=epochs, ensemble=self._ensemble(4))

    def _minibatch(self, recipe: Recipe) -> Plan:
        rows, options, wide = self.rows, self.options, self.inputs > 300
        hidden = (64, 64, 64) if rows < 4000 else (256, 256) if wide and self.density is None else (128, 128)
        batch = 32 if rows < 500 else 64 if rows < 30_000 else 128 if rows < 200_000 and self.density is None else 256
        stated = options.optimizer
        plan = self._plan(stated if isinstance(stated, MiniBatchOptimizer) else Adam(), hidden, recipe, batch)

        steps = math.ceil(rows / plan.batch_rows(rows))
        epochs = recipe.effort * max(30, min(400, (2400 if rows < 2000 else 5000) / steps))
        epochs = max(1, round(min(epochs, MOST_WORK / self._work(plan), max(3, MOST_ROWS_MET / rows))))
        if self.problem.on_cluster:  # each epoch costs messages, and averaging needs a few
            epochs = min(100, max(5, epochs))
        plan = replace(plan, epochs=_either(options.epochs, epochs))
        # A step moves a unit's net by the sum over its inputs, so many inputs need a lower rate.
        ease = min(1, math.sqrt(100 / (self.inputs * (self.density or 1) or 1))) * (0.3 if options.init else 1)
        if stated == "sgd":
            if self.output == "exp" and plan.task == "regression":  # y is not scaled, and the curvature grows with it
                size = max(1.0, float(self.problem.rows.summary(of_targets=True).mean.max()))
                ease /= size if self.loss == "poisson" else size * size
            plan = replace(plan, optimizer=SGD(0.03 * ease, momentum=0.9, nesterov=True, schedule="warmup_cosine"))
        elif stated in (None, "adam"):
            plan = replace(plan, optimizer=Adam(0.01 * ease, beta2=0.95, schedule="warmup_cosine"))
            if options.weight_decay is None and recipe.effort == 1:  # a long run needs less decay in each step
                plan = replace(plan, weight_decay=min(recipe.weight_decay, 800 / ease / max(1, plan.epochs * steps)))
        work = self._work(plan)
        return replace(
            plan, ensemble=self._ensemble(1 if plan.epochs * steps < 50 or work > 4e10 else 2 if work > 5e9 else 4)
        )
