"""Reads the keywords of `cbp.train`, and checks them against each other before any data is read."""

import os
from typing import Any

import numpy as np

from cbp import losses
from cbp._config import activations
from cbp._config.options import Options, checked, is_unset
from cbp.model import Model
from cbp.network import Network
from cbp.optimizers import LevenbergMarquardt, MiniBatchOptimizer


def read_options(**given: Any) -> Options:
    """Takes every keyword of `cbp.train` but those that have a value for each row."""
    draws_seed = given["seed"] is None
    given["seed"] = int.from_bytes(os.urandom(7)) if draws_seed else given["seed"]
    passed: dict[str, Any] = {
        name: None if is_unset(name, value) else checked(name, value) for name, value in given.items()
    }
    if draws_seed and passed["checkpoint"] is not None:  # the same call must resume, so it draws only once
        from cbp._storage.snapshot import saved_seed

        passed["seed"] = saved_seed(passed["checkpoint"], default=passed["seed"])
    if passed["init"] is not None:
        _follow_init(passed)
    if isinstance(passed["activation"], tuple) and passed["hidden"] is not None:
        activations.for_layers(passed["activation"], len(passed["hidden"]))
    options = Options(**passed)
    _require_no_clash(options)
    return options


def _follow_init(passed: dict[str, Any]) -> None:
    """`init` fixes the layers and the precision; a Model also fixes the task and the scaling."""
    init = passed["init"]
    if not isinstance(init, Network | Model):
        raise ValueError(f"init must be a cbp.Network or a cbp.Model, not {init!r}")
    networks = init._state.components[0].networks if isinstance(init, Model) else (init,)
    architecture = networks[0].architecture
    fixed = {
        "hidden": architecture.sizes[1:-1],
        "activation": architecture.activation,
        "output_activation": architecture.output_activation,
        "dtype": architecture.dtype,
        "ensemble": len(networks),
        "restarts": 1,
    }
    if isinstance(init, Model):
        fixed |= {"task": init.task, "scale": init._state.components[0].config.scale}
    is_log = [one.log_gain is not None for one in init._state.components] if isinstance(init, Model) else [False]
    if passed["log_y"] is not None and set(is_log) != {passed["log_y"]}:
        raise ValueError(
            f"log_y={passed['log_y']} clashes with init, whose networks must keep learning y, or its logarithm, "
            "as before; drop log_y"
        )
    count = init._state.parameter_count if isinstance(init, Model) else architecture.parameter_count
    if count > (passed["max_weights"] or count):
        raise ValueError(
            f"max_weights={passed['max_weights']:,} clashes with init, which has {count:,} weights; "
            "raise max_weights, or drop it"
        )
    if isinstance(passed["activation"], str):
        passed["activation"] = (passed["activation"],) * len(architecture.activation)
    for name, value in fixed.items():
        if passed[name] is not None and passed[name] != value:
            raise ValueError(f"{name}={passed[name]!r} clashes with init, which makes it {value!r}; drop {name}")
    if architecture.bias and not passed["bias"]:
        raise ValueError("bias=False clashes with init, which has biases; drop bias")
    if not all(np.isfinite(network.parameters).all() for network in getattr(init, "networks", networks)):
        raise ValueError("init has weights that are not finite (NaN or infinity); start from other weights")
    passed |= fixed | {"bias": architecture.bias}


def _require_no_clash(options: Options) -> None:
    optimizer = options.passed_optimizer
    if options.dropout and () in (options.hidden, options.activation):
        raise ValueError(
            "dropout needs a hidden layer, and hidden or activation is empty; add a layer, or drop dropout"
        )
    if options.loss is not None and options.output_activation is not None:
        losses.require_fit(options.loss, options.output_activation)
    if optimizer is None or isinstance(optimizer, MiniBatchOptimizer):
        return
    clashes = {
        "dropout": bool(options.dropout),
        "batch_size": isinstance(options.batch_size, int),
        "shuffle": bool(options.shuffle),
    }
    for name, clash in clashes.items():
        if clash:
            raise ValueError(
                f"{name}={getattr(options, name)!r} clashes with optimizer={options.optimizer!r}, which takes all rows "
                f"at once; drop {name}, or use 'adam' or 'sgd'"
            )
    if isinstance(optimizer, LevenbergMarquardt):
        if options.loss not in (None, "squared_error"):
            raise ValueError(
                f"loss={options.loss!r} clashes with optimizer={options.optimizer!r}, which needs squared error; "
                "use 'lbfgs' or 'adam'"
            )
        if optimizer.bayesian and options.weight_decay:
            raise ValueError(
                f"weight_decay clashes with optimizer={options.optimizer!r}, which chooses its own; "
                "drop weight_decay, or use 'lm'"
            )
