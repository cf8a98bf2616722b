"""Neural networks (multilayer perceptrons) for classification and regression, trained in Cython kernels.

`cbp.train(X, y)` takes an array, a sparse matrix, or a pandas, Polars or Arrow table as it is. It scales numbers,
one-hot encodes categories, imputes missing values, and tunes its hyperparameters by cross-validation.

    >>> import cbp
    >>> X, y, unknown = cbp.datasets.midges()
    >>> model = cbp.train(X, y)
    >>> model.predict([[1.5, 1.8], [1.2, 1.95]]).tolist()
    ['Af', 'Apf']
    >>> model.save("midges.safetensors")
    >>> model = cbp.load("midges.safetensors")

To choose the network and its training yourself:

    >>> model = cbp.train(X, y, hidden=(16, 16), activation="relu", optimizer=cbp.Adam(0.01), epochs=100)

Call `help` on these next:
    cbp.train: Every option, such as the loss, early stopping and a time limit.
    cbp.Model: Probabilities, prediction intervals, feature importance, and export to ONNX, C and PyTorch.
    cbp.Network: A bare network, with every signal of back-propagation.
    cbp.plot: Pictures of a model. It needs matplotlib.
    cbp.sklearn: Estimators for pipelines and grid searches, and replacements for MLPClassifier and MLPRegressor.
    cbp.dask: Training and prediction on a Dask cluster.
"""

import importlib
from types import ModuleType

from cbp import datasets
from cbp._kernels.about import info
from cbp._training.api import train
from cbp._utils.version import VERSION as __version__
from cbp.errors import DataWarning, DivergedError, Interrupted, TooLargeError
from cbp.history import Epoch, History
from cbp.losses import Huber, Quantile
from cbp.model import Model, load
from cbp.network import Backprop, Network
from cbp.optimizers import LBFGS, SGD, Adam, LevenbergMarquardt, RProp, SteepestDescent

__all__ = [
    "LBFGS",
    "SGD",
    "Adam",
    "Backprop",
    "DataWarning",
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
    "load",
    "train",
]


def __getattr__(name: str) -> ModuleType:
    """The integrations need heavy packages, so each is imported on first use."""
    if name in ("dask", "plot", "sklearn"):
        return importlib.import_module(f"cbp.{name}")
    raise AttributeError(f"module 'cbp' has no attribute {name!r}")
