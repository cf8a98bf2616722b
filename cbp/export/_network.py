"""Makes one bare Network of a plain perceptron, by folding its scaling into the first and last layers."""

from dataclasses import replace

import numpy as np

from cbp._data.encoding import Shape
from cbp._model.state import ModelState
from cbp.export._names import column_names
from cbp.network import Network


def _obstacles(state: ModelState) -> list[str]:
    components = state.components
    encodings, count = [one.spec.inputs for one in components], sum(len(one.networks) for one in components)
    shapes = {feature.shape for encoding in encodings for feature in encoding.features}
    names = column_names(state)
    found = {
        f"is {'a weighted' if len(components) > 1 else 'an'} ensemble of {count} networks": count > 1,
        "has a linear term": any(one.linear for one in components),
        "learned the logarithm of y": any(one.log_gain is not None for one in components),
        "reads the cycles of dates or times": bool(state.schema.cycles),
        "has target encodings": state.tables is not None,
        "is calibrated": state.calibration is not None,
        f"has the categorical columns {[names[at] for at in state.schema.categories]}": bool(state.schema.categories),
        "softens its inputs": Shape.SOFT in shapes,
        "takes logarithms of its columns": Shape.LOG in shapes,
        "cuts its columns into bins": Shape.RAMP in shapes,
        # An empty column is filled in too, and has no input of the shape MISSING.
        "fills in missing values": not all(np.isnan(encoding.fill).all() for encoding in encodings),
    }
    return [obstacle for obstacle, present in found.items() if present]


def to_network(state: ModelState) -> Network:
    if obstacles := _obstacles(state):
        raise ValueError(
            f"to_network needs one plain perceptron, and this model {' and '.join(obstacles)}; train on complete "
            "numeric columns with hidden= passed, ensemble=1 and scale='standard', or use to_onnx, to_c or to_torch"
        )
    [term] = state.components[0].terms
    inputs, (centre, spread) = term.spec.inputs, term.output_units(state.target.task)
    network = Network.from_parameters(replace(term.spec.architecture, dtype="float64"), term.networks[0].parameters)
    network.weights[0] *= inputs.factor[:, None]
    if network.bias:  # without biases, nothing was centred
        network.biases[0] -= inputs.centre @ network.weights[0]
        network.biases[-1] = centre + spread * network.biases[-1]
    network.weights[-1] *= spread  # 1, unless the output is the identity
    return network
