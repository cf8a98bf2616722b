"""Predicts lazily on a Dask array or frame, one partition at a time."""

import math
import pickle
from dataclasses import replace
from typing import Any

import cloudpickle
import dask
import dask.array
import distributed
import numpy as np

from cbp._data.matrix import require_width
from cbp._data.row_error import RowError
from cbp._model.surprises import checked
from cbp._utils.checks import Array
from cbp.dask._blocks import ordered_blocks
from cbp.model import Model


def _predict(message: bytes, X: Any, number: int, first: float, empty: Array) -> Array:
    if np.shape(X)[:1] == (0,):
        return empty
    model = pickle.loads(message)
    state = model._state
    try:
        X = checked(state, state.schema.read(X), warn=distributed.warn)  # which reaches the client
        return state.target.decode(model._predictor.outputs(X), (1 + state.low) / 2)
    except RowError as error:
        if math.isnan(first):
            raise RowError(error.before, error.row, f" of partition {number}{error.after}") from None
        raise error.at(int(first) + error.row) from None


def predict(model: Model, X: Any) -> dask.array.Array:
    """`model.predict` for a Dask array or frame, one partition at a time.

    Args:
        model: A `cbp.Model`. Later changes to it do not reach the result.
        X: The rows. A frame that was shuffled, merged or sorted has no fixed order, so persist it first.

    Returns:
        A lazy Dask array of predictions, in the order of X's rows.

    Example:
        >>> import cbp.dask, dask.array
        >>> X, y, _ = cbp.datasets.midges()
        >>> model = cbp.train(X, y, hidden=3, optimizer="lbfgs")
        >>> cbp.dask.predict(model, dask.array.from_array(X, chunks=(5, 2))).compute().shape
        (15,)
    """
    if not isinstance(model, Model):
        raise ValueError(f"model must be a cbp.Model, not {type(model).__name__}")
    state = model._state
    if isinstance(X, dask.array.Array) and X.ndim == 1:
        X = X[:, None] if state.schema.columns == 1 else X[None]
    lazy = ordered_blocks(X)
    lengths = [math.nan] * len(lazy)
    if isinstance(X, dask.array.Array):
        lengths = X.chunks[0]
        if not math.isnan(X.shape[1]):
            require_width(X.shape[1], state.schema.columns, "X")
    elif dask.is_dask_collection(X) and X.ndim == 2:
        state.schema.read(X._meta)  # it has no rows, but a missing column shows now
    firsts = np.cumsum([0, *lengths]).tolist()
    empty = state.target.decode(np.zeros((0, state.outputs)), 0.5)
    # Dask already runs a task on each of a worker's threads, and Adam's moments would triple the message.
    components = tuple(one.without_memories() for one in state.components)
    portable = Model(replace(state, threads=1, components=components, intervals=None))
    message = dask.delayed(cloudpickle.dumps(portable), pure=False)
    chunks = [
        dask.array.from_delayed(
            dask.delayed(_predict)(message, block, i, firsts[i], empty), (lengths[i], *empty.shape[1:]), meta=empty
        )
        for i, block in enumerate(lazy)
    ]
    return dask.array.concatenate(chunks)
