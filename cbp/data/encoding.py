"""How columns become a network's inputs, as data that prediction, storage and the exports all walk."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cbp import kernels
from cbp.checks import Array

if TYPE_CHECKING:
    from cbp.kernels.engine import Encoder


class Feature(NamedTuple):
    """One input: gain * shape(u), where u = slope * z + offset for the scaled and filled column z.

    The shapes are "linear", u; "soft", u / sqrt(1 + u²); "match", 1 where u is 0; and "gap", 1 where z was missing.
    """

    shape: str
    column: int
    slope: float = 1.0
    offset: float = 0.0
    gain: float = 1.0


@dataclass(frozen=True, eq=False)
class Encoding:
    """z = (x - centre) * factor, in float64; then `fill` replaces a missing z; then each feature makes an input."""

    centre: Array
    factor: Array
    fill: Array  # NaN for a column that may have no gaps
    features: tuple[Feature, ...] = ()  # none if the inputs are just z

    @classmethod
    def affine(cls, centre: Array, factor: Array) -> "Encoding":
        return cls(centre, factor, np.full(len(centre), np.nan))

    @classmethod
    def identity(cls, columns: int) -> "Encoding":
        return cls.affine(np.zeros(columns), np.ones(columns))

    @property
    def columns(self) -> int:
        return len(self.centre)

    @property
    def inputs(self) -> int:
        return len(self.features) or self.columns

    def kernel(self, dtype: str) -> "Encoder":
        return kernels.load(dtype).Encoder(self.centre, self.factor, self.fill, self.features)
