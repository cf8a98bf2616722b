"""Multilayer perceptrons, trained by back-propagation in Cython kernels. Start with `cbp.train(X, y)`."""

from cbp import datasets
from cbp.about import info
from cbp.errors import DivergedError, Interrupted, TooLargeError
from cbp.history import Epoch, History
from cbp.losses import Huber, Quantile
from cbp.model import Model
from cbp.network import Backprop, Network
from cbp.optimizers import LBFGS, SGD, Adam, LevenbergMarquardt, RProp, SteepestDescent
from cbp.training.api import train
from cbp.version import VERSION as __version__

__all__ = [
    "LBFGS",
    "SGD",
    "Adam",
    "Backprop",
    "DivergedError",
    "Epoch",
    "History",
    "Huber",
    "Interrupted",
    "LevenbergMarquardt",
    "Model",
    "Network",
    "Quantile",
    "RProp",
    "SteepestDescent",
    "TooLargeError",
    "__version__",
    "datasets",
    "info",
    "train",
]
