"""How columns become a network's inputs, as data that prediction, storage and the exports all walk."""

from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cbp import _kernels
from cbp._utils.checks import Array

if TYPE_CHECKING:
    from cbp._kernels.engine import Encoder


class Shape(IntEnum):
    """The function that makes an input from u. The kernels and the file format use these numbers."""

    LINEAR = 0  # u
    SOFT = 1  # u / sqrt(1 + u²)
    ONE_HOT = 2  # 1 where u is 0
    MISSING = 3  # 1 where the column's value was missing
    RAMP = 4  # u, held within 0 and 1: one bin of a piecewise-linear encoding, or a date within its range
    LOG = 5  # ln u, up to 1e30; below 1, its tangent u − 1


class Feature(NamedTuple):
    """One input: gain * shape(u), where u = slope * z + offset for the scaled and imputed column z."""

    shape: Shape
    column: int
    slope: float = 1.0
    offset: float = 0.0
    gain: float = 1.0

    @property
    def is_held_date(self) -> bool:
        """Whether it is a ramp across a date's whole range. A bin has no gain."""
        return self.shape == Shape.RAMP and self.gain != 1


@dataclass(frozen=True, eq=False)
class Encoding:
    """The map from columns to inputs: z = (x - centre) * factor, `fill` for a missing z, and then the features of z."""

    centre: Array
    factor: Array
    fill: Array  # NaN for a column that may have no missing values
    features: tuple[Feature, ...] = ()  # none if the inputs are just z

    @classmethod
    def affine(cls, centre: Array, factor: Array) -> "Encoding":
        return cls(centre, factor, np.full(len(centre), np.nan))

    @classmethod
    def identity(cls, columns: int) -> "Encoding":
        return cls.affine(np.zeros(columns), np.ones(columns))

    @classmethod
    def of_classes(cls, outputs: int, low: float) -> "Encoding":
        """Takes the targets 0 and 1 to `low` and 1, for a `low` of 0 or -1."""
        return cls.affine(np.full(outputs, -low / 2), np.full(outputs, 1 - low))

    @property
    def columns(self) -> int:
        return len(self.centre)

    @property
    def inputs(self) -> int:
        return len(self.features) or self.columns

    def kernel(self, dtype: str) -> "Encoder":
        return _kernels.load(dtype).Encoder(self.centre, self.factor, self.fill, self.features)
