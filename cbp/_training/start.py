"""Starting weights that suit the settings and the data."""

import numpy as np

from cbp._data.encoding import Shape
from cbp._model.component import Component
from cbp._training.encoders import Encoders
from cbp._training.scaling import BENT_SCALES
from cbp._utils.checks import Array
from cbp.optimizers import SGD, LevenbergMarquardt


def starting_weights(component: Component, encoders: Encoders, member: int) -> Array:
    config, architecture, statistics = component.config, component.spec.architecture, encoders.statistics
    parameters = architecture.draw(config.seed, member)
    weights, biases = architecture.split(parameters)
    # Nothing will train these, so later values must not reach the outputs.
    weights[0][encoders.silent[component.spec.inputs]] = 0
    if config.hidden and config.optimizer == LevenbergMarquardt():  # its long, unchecked steps saturate steep units
        weights[0] *= 0.5
        weights[-1] *= 0.1
    elif config.scale in BENT_SCALES and not isinstance(config.optimizer, SGD):  # whose steps would then diverge
        # With few inputs, gentle units would all be nearly linear.
        weights[0] *= min(4, max(1, 8 / architecture.sizes[0]))

    if config.scale == "log" and config.bias:  # logarithms start at 0, so their mean is about √3 deviations
        is_log = [feature.shape == Shape.LOG for feature in component.spec.inputs.features]
        biases[0] -= 3**0.5 * weights[0][is_log].sum(axis=0)
    for feature, own in zip(component.spec.inputs.features, weights[0], strict=False):
        if feature.is_held_date and config.bias:  # a ramp starts at 0 too
            biases[0] -= feature.gain / 2 * own
    if config.task == "regression" and config.bias:
        if config.output_activation == "exp":
            weights[-1] *= 0.1
            biases[-1][:] = np.log(np.maximum(statistics.y.mean, 1e-6))
        elif config.output_activation == "identity" and config.scale:
            # A constant target is scaled to 0, so it is right from the start, and stays so.
            constant = (statistics.y.low == statistics.y.high)[component.outputs]
            weights[-1][:, constant] = biases[-1][constant] = 0
    return parameters
