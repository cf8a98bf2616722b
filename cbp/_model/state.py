"""A model as plain data: the one description that prediction, storage, the plots and each export walk.

outputs(X) = calibration(Σ over components of weight × the component's outputs)
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbp._config import activations
from cbp._data import missing
from cbp._data.lookup import LookupTables
from cbp._data.matrix import Matrix, dense
from cbp._data.schema import Schema
from cbp._data.targets import Target
from cbp._model.calibration import Calibration
from cbp._model.component import Component
from cbp._model.intervals import Intervals
from cbp._utils.checks import Array
from cbp.history import History


@dataclass(frozen=True, eq=False)
class Weighting:
    """How training weighted its rows, so that later rows count alike."""

    mean_weight: float  # the divisor of sample weights
    class_weights: Array | None
    rows: int  # learned from so far; 0 if that is not known


@dataclass(frozen=True, eq=False)
class ModelState:
    """All that a model is made of. It holds no training row."""

    schema: Schema
    target: Target
    components: tuple[Component, ...]  # they share a task, loss and output activation. The first speaks for the model
    calibration: Calibration | None
    options: Mapping[str, Any]  # the keywords that repeat the fit
    history: History  # of the first network
    validation_score: float | None
    weighting: Weighting
    threads: int | None
    typical: Array  # each column's median or mean, or the code of its commonest category
    tables: LookupTables | None = None  # whose columns every encoding reads after the schema's and its cycles'
    intervals: Intervals | None = None
    ranges: Array | None = None  # of shape (2, columns): training's lowest and highest numbers; infinite for categories

    @property
    def stand_ins(self) -> Array:
        """For a missing value in each column; NaN where training met some, and so the encodings impute it."""
        return np.where(np.isnan(self.components[0].spec.inputs.fill[: self.schema.columns]), self.typical, np.nan)

    def imputed(self, X: Matrix, index: Array | None = None, warn: Callable[..., None] = missing.warn) -> Matrix:
        """Rows that the schema has read, with any stand-ins that those in `index` need, and then a warning."""
        counts = missing.count_missing(X, index)
        if not counts.any() or not (counts := counts * np.isfinite(self.stand_ins)).any():
            return X
        missing.warn_of_missing(counts, self.schema.names, "X", warn)
        return missing.imputed(X, self.stand_ins)

    def widened(self, X: Matrix, within: Matrix | None = None) -> Matrix:
        """Rows that the schema has read, as the components take them; or rows `within`, but with the cycles of X."""
        if self.schema.cycles:
            X = self.schema.with_cycles(X)
            if within is not None:
                X[:, : self.schema.columns] = dense(within)
        elif within is not None:
            X = within
        return self.tables.appended(X) if self.tables else X

    @property
    def columns(self) -> int:
        """Of widened rows."""
        return self.schema.columns + len(self.schema.cycles) + (self.tables.columns if self.tables else 0)

    @property
    def outputs(self) -> int:
        return 1 + max(int(component.outputs[-1]) for component in self.components)

    @property
    def output_activation(self) -> str:
        return self.components[0].config.output_activation

    @property
    def low(self) -> float:
        """The output that means "not this class"."""
        return activations.low_target(self.output_activation)

    @property
    def is_plain(self) -> bool:
        """Whether the outputs are just the mean of equal perceptrons."""
        first, *others = self.components
        return not others and first.linear is None and first.log_gain is None and not (self.calibration or self.tables)

    @property
    def parameter_count(self) -> int:
        return sum(component.parameter_count for component in self.components)

    @property
    def spare_weights(self) -> float:
        """What `max_weights` leaves for the intervals' networks."""
        return self.options.get("max_weights", np.inf) - self.parameter_count
