"""Gives a trained component inputs for the categories that its model did not know."""

from dataclasses import replace

import numpy as np

from cbp._data.encoding import Feature, Shape
from cbp._data.schema import Schema
from cbp._model.component import Component, Term
from cbp.network import Network


def _origins(old: Schema, new: Schema) -> dict[int, dict[int, int | None]]:
    """For each column, its new codes, each with the code that its values had before, if any."""
    origins = {}
    for column, known in old.categories.items():
        used = set(known.values())
        origins[column] = {code: known.get(value) for value, code in new.categories[column].items() if code not in used}
    return origins


def _extended(term: Term, origins: dict[int, dict[int, int | None]]) -> Term:
    """A new input starts with the weights of its origin or with zeros, so that no prediction changes."""
    old = term.spec.inputs.features
    places = {(one.column, -one.offset): i for i, one in enumerate(old) if one.shape == Shape.ONE_HOT}
    last, zeros = {column: i for (column, _), i in places.items()}, len(old)
    features, sources = [], []
    for i, feature in enumerate(old):
        added = sorted(origins.get(feature.column, {}).items()) if last.get(feature.column) == i else []
        features += [feature, *(Feature(Shape.ONE_HOT, feature.column, 1.0, -float(code)) for code, _ in added)]
        sources += [
            i,
            *(zeros if origin is None else places.get((feature.column, origin), zeros) for _, origin in added),
        ]
    architecture = replace(term.spec.architecture, sizes=(len(features), *term.spec.architecture.sizes[1:]))

    def widened(network: Network) -> Network:
        first = network.weights[0]
        rows = np.vstack([first, np.zeros_like(first[:1])])[sources]
        return Network.from_parameters(architecture, np.r_[rows.ravel(), network.parameters[first.size :]])

    spec = replace(term.spec, architecture=architecture, inputs=replace(term.spec.inputs, features=tuple(features)))
    return Term(spec, tuple(map(widened, term.networks)))


def with_new_categories(component: Component, old: Schema, new: Schema) -> Component:
    origins = _origins(old, new)
    if not any(origins.values()):
        return component
    (spec, networks), *linear = (_extended(term, origins) for term in component.terms)
    return replace(component, spec=spec, networks=networks, linear=linear[0] if linear else None)
