"""The hashes by which a checkpoint knows the call that wrote it.

Checkpoints of format 1 hold these hashes too, so what is hashed here must keep its form and its order. An option or
field that came later counts only when it is not at its default.
"""

import hashlib
import inspect
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cbp._config.options import Options, as_arguments
from cbp._storage.columns import SchemaRecord, TargetRecord, encoding_tensors
from cbp._storage.components import layers_of, network_tensors
from cbp._storage.model_file import pack_model
from cbp._storage.settings import KINDS, describe_setting
from cbp._training.api import train
from cbp._training.prepare import TrainingData
from cbp._utils.checks import Array
from cbp.history import History
from cbp.model import Model
from cbp.network import Network
from cbp.optimizers import MiniBatchOptimizer, schedule_factors

SCHEDULE_SAMPLES = 1024
MAY_DIFFER = ("threads", "callback", "progress", "max_time", "checkpoint")
# What format 1 knew, which always counts.
FIRST_CONFIG = (
    *("task", "hidden", "activation", "output_activation", "bias", "loss", "weight_decay", "dropout", "optimizer"),
    *("epochs", "batch_size", "shuffle", "restarts", "ensemble", "scale", "dtype", "seed"),
)
FIRST_OPTIONS = (*FIRST_CONFIG, "patience", "goal")
FIRST_FIELDS = {
    "sgd": ("learning_rate", "momentum", "nesterov", "schedule"),
    "adam": ("learning_rate", "beta1", "beta2", "epsilon", "schedule"),
    "steepest_descent": ("learning_rate", "momentum", "adaptive"),
    "rprop": ("initial_step", "max_step"),
    "lbfgs": ("memory",),
    "lm": ("bayesian",),
    "huber": ("delta",),
    "quantile": ("q",),
}


def _hash(document: Any, tensors: Mapping[str, Array] | None = None) -> str:
    digest = hashlib.sha256(json.dumps(document).encode())
    for name, array in (tensors or {}).items():
        digest.update(f"{name}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _counted(values: Mapping[str, Any], first: tuple[str, ...], owner: Any) -> dict[str, Any]:
    """The values that are named in `first`, then the others that are not the defaults in the signature of `owner`."""
    defaults = {name: parameter.default for name, parameter in inspect.signature(owner).parameters.items()}
    later = [name for name in values if name not in first and values[name] != defaults[name]]
    return {name: _describe(values[name]) for name in (*first, *later)}


def _describe(value: Any) -> Any:
    for name, kind in KINDS.items():
        if isinstance(value, kind):
            fields = {key: getattr(value, key) for key in inspect.signature(kind).parameters}
            return {"name": name} | _counted(fields, FIRST_FIELDS.get(name, ()), kind)
    return describe_setting(value)


def _hash_init(init: Network | Model) -> str:
    """Without a model's history: a script that trains its own `init` again gets the same weights in other seconds."""
    if isinstance(init, Network):
        return _hash(init.sizes, {"parameters": init.parameters})
    state = init._state
    if not state.is_plain:
        state = replace(state, history=History([], [], None, 0, "epochs"), options={}, threads=None)
        return pack_model(replace(state, intervals=None, ranges=None))[1].hex()  # these decide no weight
    [component] = state.components
    document = {
        "options": _counted(vars(component.config), FIRST_CONFIG, type(component.config)),
        "columns": SchemaRecord.of(state.schema).document(),
        "target": TargetRecord.of(state.target).document(),
        "layers": [layer.document() for layer in layers_of(component.spec.architecture)],
    }
    targets = {
        f"targets.{key}": np.asarray(getattr(component.spec.targets, key), float) for key in ("centre", "factor")
    }
    inputs, networks = encoding_tensors(component.spec.inputs, "inputs"), network_tensors(init.networks, "networks")
    return _hash(document, inputs | targets | networks)


def describe_call(data: TrainingData, options: Options) -> dict[str, str]:
    """A hash of each argument that decides the weights, under the name by which an error speaks of it."""
    of_data = {
        "class_weight": None if data.class_weights is None else data.class_weights.tolist(),
        "classes": TargetRecord.of(data.target).document(),
        "columns": SchemaRecord.of(data.schema).document(),
        "validation": data.validation and data.validation.fingerprint(),
        "data": [data.rows.fingerprint(), data.mean_weight],
    }
    arguments = as_arguments(options) | {name: getattr(options, name) for name in FIRST_OPTIONS}  # None for "auto"
    others = {name: value for name, value in arguments.items() if name not in (*MAY_DIFFER, *of_data, "init")}
    described = _counted(others, FIRST_OPTIONS, train) | of_data
    hashes = {name: _hash(value) for name, value in described.items()}
    if isinstance(options.optimizer, MiniBatchOptimizer) and callable(options.optimizer.schedule):
        # A function is known by its values. They are rounded, as another machine's cosine may differ in the last bit.
        factors = schedule_factors(options.optimizer.schedule, np.arange(SCHEDULE_SAMPLES) / SCHEDULE_SAMPLES)
        hashes["optimizer"] = _hash(described["optimizer"], {"schedule": factors.astype(np.float32)})
    return hashes | {"init": "" if options.init is None else _hash_init(options.init)}


def differences(saved: Mapping[str, str], call: Mapping[str, str]) -> list[str]:
    """The names of the arguments in which two described calls differ."""
    return [name for name in {**call, **saved} if call.get(name) != saved.get(name)]
