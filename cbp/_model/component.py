"""One weighted predictor within a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cbp._config.resolved import ResolvedConfig
from cbp._data.encoding import Encoding
from cbp._nn.objective import ObjectiveSpec
from cbp._solvers.base import State
from cbp._utils.checks import Array
from cbp.network import Network
from cbp.optimizers import MiniBatchOptimizer


class Term(NamedTuple):
    """The mean of some equal networks behind one encoding, in the units that their targets had before scaling."""

    spec: ObjectiveSpec
    networks: tuple[Network, ...]

    def of_outputs(self, outputs: Array) -> "Term":
        """Of a linear term."""
        architecture, targets = self.spec.architecture, self.spec.targets
        if len(outputs) == architecture.outputs:
            return self
        narrow = replace(architecture, sizes=(architecture.sizes[0], len(outputs)))
        parameters = self.networks[0].parameters.reshape(-1, architecture.outputs)[:, outputs].ravel()
        spec = replace(
            self.spec, architecture=narrow, targets=Encoding.affine(targets.centre[outputs], targets.factor[outputs])
        )
        return Term(spec, (Network.from_parameters(narrow, parameters),))

    def output_units(self, task: str) -> tuple[Array, Array]:
        """The centre and spread that take the networks' outputs into those units."""
        if task == "regression":
            return self.spec.targets.centre, 1 / self.spec.targets.factor
        return np.zeros(self.spec.architecture.outputs), np.ones(self.spec.architecture.outputs)


@dataclass(frozen=True, eq=False)
class PartialFitState:
    """The settings and the optimizer state with which `partial_fit` goes on training a component."""

    optimizer: MiniBatchOptimizer | None  # None after a full-batch solver that the user asked for
    batch_size: int
    shuffle: bool
    weight_decay: float
    memories: Sequence[State] = ()  # each network's optimizer state; empty to start afresh
    cautious: bool = False  # whether the rate is lowered for rows that are already fitted closely


@dataclass(frozen=True, eq=False)
class Component:
    """A whole predictor of some of a model's outputs: the sum of its terms, or else `log_gain` times e to that sum."""

    config: ResolvedConfig
    spec: ObjectiveSpec
    networks: tuple[Network, ...]
    partial_fit: PartialFitState
    outputs: Array  # which of the model's outputs it predicts, in ascending order
    weights: Array  # for each of those. Over all components, an output's weights sum to 1
    linear: Term | None = None  # for regression: a network with no hidden layer, whose residuals `networks` learned
    log_gain: Array | None = None  # for regression, if the terms learned the logarithm of y

    def learns_targets_as_they_are(self, outputs: int) -> bool:
        """In a model of so many outputs."""
        return self.linear is None and self.log_gain is None and len(self.outputs) == outputs

    def without_memories(self) -> "Component":
        return replace(self, partial_fit=replace(self.partial_fit, memories=()))

    def with_copied_networks(self) -> "Component":
        copies = tuple(Network.from_parameters(one.architecture, one.parameters) for one in self.networks)
        return replace(self, networks=copies)

    @property
    def parameter_count(self) -> int:
        return sum(len(networks) * spec.architecture.parameter_count for spec, networks in self.terms)

    @property
    def terms(self) -> list[Term]:
        return [Term(self.spec, self.networks), *filter(None, [self.linear])]


def reweighted(components: Sequence[Component], weights: Array) -> dict[int, Component]:
    """Those with some weight, under their old places. The heaviest with hidden layers comes first."""
    places = sorted(
        np.flatnonzero(weights.any(axis=1)).tolist(), key=lambda i: (not components[i].config.hidden, -weights[i].sum())
    )
    return {i: replace(components[i], weights=weights[i, components[i].outputs]) for i in places}
