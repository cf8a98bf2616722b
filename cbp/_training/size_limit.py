"""Keeps a model within `max_weights`: by narrower layers, and by fewer networks."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from cbp._config.options import Options
from cbp._config.resolved import ResolvedConfig
from cbp._model.component import Component
from cbp.architecture import Architecture

NARROWEST_DEEP, NARROWEST_DROPPED = 6, 32  # units, in several layers, and under dropout


def within_max_weights(config: ResolvedConfig, inputs: int, outputs: int, options: Options) -> ResolvedConfig:
    """With the widest layers that fit, unless the user passed their sizes."""
    if options.max_weights is None:
        return config
    # An ensemble may also need its linear model, and that again as the networks' linear term.
    has_linear = options.wants_ensemble and config.hidden
    linear = 2 * Architecture.count_parameters((inputs, outputs), config.bias) if has_linear else 0
    shapes = [config.hidden]
    if options.hidden is None and config.hidden:
        widths, depth = range(max(config.hidden), 0, -1), len(config.hidden)
        if isinstance(options.activation, tuple):
            shapes += [(width,) * depth for width in widths]
        else:
            shapes += [(width,) * min(depth, 2) for width in widths if width >= NARROWEST_DEEP]
            shapes += [(width,) for width in widths]
    for hidden in shapes:
        count = (
            linear + config.ensemble * Architecture.of(replace(config, hidden=hidden), inputs, outputs).parameter_count
        )
        if count <= options.max_weights:
            keeps_dropout = options.dropout is not None or min(hidden, default=0) >= NARROWEST_DROPPED
            return replace(config, hidden=hidden, dropout=config.dropout * keeps_dropout)
    raise ValueError(
        f"max_weights={options.max_weights:,} is too few: the smallest model that these options allow has {count:,}; "
        "raise it, or use fewer columns, or pass a smaller hidden or ensemble"
    )


def affordable(components: Sequence[Component], available: Sequence[int], most: int) -> list[int]:
    """How many networks each component may keep. Each has one; the first come first, and all get one before any two."""
    counts = [0] * len(components)
    linear_first = sorted(range(len(components)), key=lambda i: i > 0 and bool(components[i].config.hidden))
    for turn, i in itertools.product(range(max(available)), linear_first):
        one = components[i]
        # The folds' linear models are averaged into one.
        cost = one.spec.architecture.parameter_count * bool(one.config.hidden) if turn else one.parameter_count
        if counts[i] == turn < available[i] and cost <= most:
            counts[i], most = turn + 1, most - cost
    return counts
