"""The end of the first stage of training: from settings to components that are ready to be trained."""

import functools
import itertools
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from cbp._config.options import Options
from cbp._config.resolved import ResolvedConfig
from cbp._data.encoding import Encoding
from cbp._model.component import Component, PartialFitState, Term
from cbp._model.prediction import learned_targets
from cbp._nn.dataset import require_reachable
from cbp._nn.objective import ObjectiveSpec
from cbp._solvers.levenberg import MOST_PARAMETERS
from cbp._training.held_dates import with_dates_held, with_dates_held_later
from cbp._training.new_categories import with_new_categories
from cbp._training.prepare import TrainingData
from cbp._training.scaling import Statistics, fit_inputs, fit_targets
from cbp._training.size_limit import within_max_weights
from cbp._utils import checks
from cbp._utils.checks import Array
from cbp.architecture import Architecture
from cbp.errors import TooLargeError
from cbp.losses import Huber
from cbp.model import Model
from cbp.optimizers import LBFGS, Adam, LevenbergMarquardt, MiniBatchOptimizer

MEMBER_OVERHEAD = 50_000  # bytes


def require_room(config: ResolvedConfig, architecture: Architecture, data: TrainingData) -> None:
    rows = data.rows.count
    count, members = architecture.parameter_count, config.ensemble * config.restarts
    network = f"a network of sizes {architecture}, with {count:,} weights,"
    if isinstance(config.optimizer, LevenbergMarquardt):
        remedy = "use optimizer='lbfgs' or 'adam', or fewer hidden units"
        if count > MOST_PARAMETERS:
            raise TooLargeError(f"{network} exceeds Levenberg–Marquardt's limit of {MOST_PARAMETERS:,}; {remedy}")
        checks.require_memory(4 * 8 * count**2, f"Levenberg–Marquardt on {network}", remedy)
    if isinstance(config.optimizer, MiniBatchOptimizer):
        each = 6 * architecture.itemsize * count + (0 if data.on_cluster else 8 * rows)
    else:
        each = 8 * count * (2 * config.optimizer.memory + 12 if isinstance(config.optimizer, LBFGS) else 8)
    scratch = 2 * architecture.itemsize * sum(architecture.sizes[1:]) * (min(config.batch_rows(rows), 512) + 64)
    checks.require_memory(
        members * (each + scratch + MEMBER_OVERHEAD),
        f"training {members:,} × {network}",
        "make hidden, ensemble or restarts smaller",
    )


class Encoders:
    """Fits each encoding of the training data once, and puts untrained components behind them."""

    def __init__(self, data: TrainingData, options: Options) -> None:
        self.data, self.options, self.statistics = data, options, Statistics(data.rows)
        init, self._inputs = options.init, dict[Hashable, Encoding]()
        self._targets: dict[Hashable, Statistics] = {}
        self.silent: dict[Encoding, Array] = {}  # for each encoding, the inputs that are 0 in every row
        self.dates = [column for column, kind in data.schema.times.items() if kind == "date"]
        self.outputs = (
            init._state.outputs if isinstance(init, Model) else init.sizes[-1] if init else data.target.outputs
        )

    def inputs(self, config: ResolvedConfig) -> Encoding:
        schema, init, key = self.data.schema, self.options.init, (config.scale, config.dtype)
        if key not in self._inputs:
            may_add_inputs = init is None or init.sizes[0] > schema.columns
            inputs, silent = fit_inputs(self.statistics, self.data, config, may_add_inputs)
            if init and init.sizes[0] != inputs.inputs:
                raise ValueError(
                    f"init takes {init.sizes[0]} inputs, but X gives {inputs.inputs} (with any one-hot inputs and "
                    f"missing-value indicators); pass a Network whose sizes start with {inputs.inputs}"
                )
            self._inputs[key], self.silent[inputs] = inputs, silent
        return self._inputs[key]

    def component(self, config: ResolvedConfig) -> Component:
        """With no networks yet, unless `init` is one. A fault in the data or the size is named now."""
        outputs, init = self.outputs, self.options.init
        require_room(config, Architecture.of(config, self.data.schema.columns, outputs), self.data)
        inputs = self.inputs(config)
        config = within_max_weights(config, inputs.inputs, outputs, self.options)
        architecture = Architecture.of(config, inputs.inputs, outputs)
        if inputs.features:
            require_room(config, architecture, self.data)
        spec = ObjectiveSpec(architecture, inputs, fit_targets(self.statistics, outputs, config), config.loss)
        self._check_data(spec, config.task)
        settings = partial_fit_settings(config, self.options.optimizer is None)
        component = Component(config, spec, (init,) if init else (), settings, np.arange(outputs), np.ones(outputs))
        if self.options.log_y and (obstacle := self.obstacle_to_log_y(config)):
            raise ValueError(f"log_y=True {obstacle}")
        return self.retargeted(component, is_log=True) if self.options.log_y else component

    def obstacle_to_log_y(self, config: ResolvedConfig) -> str | None:
        if config.task != "regression" or config.output_activation != "identity" or isinstance(config.loss, Huber):
            return "needs a regression with an identity output, and a loss other than 'poisson' or Huber"
        others = [self.data.validation.summary(of_targets=True)] if self.data.validation else []
        lowest = min(summary.low.min() for summary in (self.statistics.y, *others))
        return None if lowest > 0 else f"needs a y above 0, and y has the value {lowest:g}"

    def retargeted(
        self, component: Component, is_log: bool, linear: Term | None = None, outputs: Array | None = None
    ) -> Component:
        """An untrained regression that learns just these outputs, or their logarithms, less a linear term."""
        outputs = component.outputs if outputs is None else outputs
        ones, spec = np.ones(len(outputs)), component.spec
        component = replace(component, outputs=outputs, weights=ones, log_gain=ones if is_log else None, linear=None)

        def scaling(component: Component) -> Encoding:
            key = outputs.tobytes(), is_log, component.linear
            if key not in self._targets:
                self._targets[key] = Statistics(self.data.rows.map(functools.partial(learned_targets, component)))
            return fit_targets(self._targets[key], len(outputs), component.config)

        targets = scaling(component)
        if linear:  # the residuals of an exact line are rounding, and no unit for later rows
            residuals = scaling(component := replace(component, linear=linear.of_outputs(outputs)))
            targets = Encoding.affine(residuals.centre, np.minimum(residuals.factor, 1e6 * targets.factor))
        # Bins take up the local slopes and end with the range, which leaves the date's own input the long trend.
        inputs = self._held(spec.inputs) if linear and self.dates and component.config.scale != "bins" else spec.inputs
        architecture = replace(spec.architecture, sizes=(inputs.inputs, *spec.architecture.sizes[1:-1], len(outputs)))
        return replace(component, spec=replace(spec, architecture=architecture, inputs=inputs, targets=targets))

    def _held(self, inputs: Encoding) -> Encoding:
        """Without the day of the month, which networks would use as a finer clock, and so repeat the last month."""
        held, schema = with_dates_held(inputs, self.statistics.X, self.dates), self.data.model_schema
        clocks = [at for at, (_, name) in enumerate(schema.cycles, schema.columns) if name == "day of month"]
        is_kept = [one.column not in clocks for one in held.features]
        held = replace(held, features=tuple(itertools.compress(held.features, is_kept)))
        self.silent[held] = self.silent[inputs][is_kept]
        return held

    def continued(self, component: Component, config: ResolvedConfig) -> Component:
        """A component of the model that is `init`, to be trained further by these settings."""
        component = with_new_categories(component, self.options.init._state.schema, self.data.model_schema)
        spec = replace(component.spec, loss=config.loss)
        require_room(config, spec.architecture, self.data)
        self.data.rows.require_usable(spec.inputs, config.dtype, self.data.schema.names)
        self._check_data(spec, config.task if component.learns_targets_as_they_are(self.outputs) else None)
        settings = partial_fit_settings(config, self.options.optimizer is None)
        return replace(component, config=config, spec=spec, partial_fit=settings)

    def with_later_dates(self, component: Component) -> Component:
        """A continued component whose networks can tell the new rows' dates apart."""
        if not any(one.is_held_date for one in component.spec.inputs.features):
            return component
        inputs = with_dates_held_later(component.spec.inputs, self.statistics.X)
        return replace(component, spec=replace(component.spec, inputs=inputs))

    def _check_data(self, spec: ObjectiveSpec, task: str | None) -> None:
        validation, architecture = self.data.validation, spec.architecture
        if architecture.output_activation == "softmax" and (architecture.outputs == 1 or task == "multilabel"):
            raise ValueError(
                "a softmax output_activation always sums to 1, so it cannot fit a single output or a multilabel y; "
                "use 'sigmoid'"
            )
        if validation:
            validation.require_usable(spec.inputs, architecture.dtype, self.data.schema.names)
        if task == "regression":
            require_reachable(self.statistics.y, spec)
            if validation:
                require_reachable(validation.summary(of_targets=True), spec)


def partial_fit_settings(config: ResolvedConfig, is_chosen: bool) -> PartialFitState:
    """`is_chosen` is whether the optimizer was left to "auto"."""
    optimizer = config.optimizer
    if not isinstance(optimizer, MiniBatchOptimizer):
        return PartialFitState(Adam() if is_chosen else None, 64, True, 0.0, (), is_chosen)
    if optimizer.schedule != "constant":
        optimizer = replace(optimizer, learning_rate=optimizer.learning_rate / 10, schedule="constant")
    return PartialFitState(optimizer, config.batch_rows(2**62), config.shuffle, config.weight_decay, (), is_chosen)
