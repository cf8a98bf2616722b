"""Draws pictures of a model with matplotlib. Each function takes `ax=`, or makes a figure, and returns the Axes."""

from cbp.plot._agreement import fit
from cbp.plot._amounts import curve, residuals
from cbp.plot._calibration import calibration
from cbp.plot._curves import history
from cbp.plot._diagram import network
from cbp.plot._effect import effect
from cbp.plot._ranking import precision_recall, roc
from cbp.plot._reasons import explanation, importance
from cbp.plot._regions import boundary

__all__ = [
    "boundary",
    "calibration",
    "curve",
    "effect",
    "explanation",
    "fit",
    "history",
    "importance",
    "network",
    "precision_recall",
    "residuals",
    "roc",
]
