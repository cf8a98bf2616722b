"""Data for the worked example."""

import numpy as np

from cbp._utils.checks import Array

__all__ = ["midges"]


def midges() -> tuple[Array, Array, Array]:
    """The antenna and wing lengths in mm of two species of midge, measured by Grogan and Wirth (1981).

    Returns:
        `X, y, unknown`: the lengths of 15 midges, their species ("Af" or "Apf"), and the lengths of the three
        unlabelled specimens of the 1989 Mathematical Contest in Modeling.

    Example:
        >>> import cbp
        >>> X, y, unknown = cbp.datasets.midges()
        >>> X.shape, y.shape, unknown.shape
        ((15, 2), (15,), (3, 2))
    """
    af = [
        (1.24, 1.72), (1.36, 1.74), (1.38, 1.64), (1.38, 1.82), (1.38, 1.90),
        (1.40, 1.70), (1.48, 1.82), (1.54, 1.82), (1.56, 2.08),
    ]  # fmt: skip
    apf = [(1.14, 1.78), (1.18, 1.96), (1.20, 1.86), (1.26, 2.00), (1.28, 2.00), (1.30, 1.96)]
    unknown = [(1.24, 1.80), (1.28, 1.84), (1.40, 2.04)]
    return np.array(af + apf), np.array(["Af"] * len(af) + ["Apf"] * len(apf)), np.array(unknown)
