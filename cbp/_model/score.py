"""Accuracy and R²."""

from collections.abc import Callable
from typing import Any

from cbp._data.table import require_same_order
from cbp._data.targets import checked_y, read_y
from cbp._model.state import ModelState
from cbp._nn.dataset import require_same_rows
from cbp._utils.checks import Array
from cbp._utils.metrics import r2


def score(state: ModelState, predict: Callable[[Any], Array], X: Any, y: Any) -> float:
    require_same_order(X=X, y=y)
    state.target.require_same_columns(y)
    target, predicted = state.target, predict(X)
    y = target.shaped(checked_y(read_y(y)[0]))
    require_same_rows(predicted, len(y))
    if not len(y):
        raise ValueError("X and y have no rows")
    kinds = {y.dtype.kind, predicted.dtype.kind}
    if len(kinds) > 1 and kinds & set("US"):
        raise ValueError(
            f"y holds values like {y.flat[0].item()!r}, but this model predicts {predicted.flat[0].item()!r}; "
            "convert y to the type that it had in training"
        )
    if target.task != "regression":
        return float((predicted == y).reshape(len(y), -1).all(axis=1).mean())
    return r2(y, predicted)
