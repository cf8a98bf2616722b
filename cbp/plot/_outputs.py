"""Finds the outputs that a plot is to draw, and names them."""

from typing import Any

from cbp._model.state import ModelState
from cbp._nn.dataset import read_rows
from cbp._utils import checks
from cbp._utils.checks import Array
from cbp.export._names import as_text, class_names, output_names, shortened
from cbp.model import Model


def number_of(option: str, choice: Any, names: list[str]) -> int:
    """The place of a column or an output that was passed by its number or its name."""
    if checks.is_whole(choice) and 0 <= choice < len(names):
        return int(choice)
    if not checks.is_whole(choice) and as_text(choice) in names:
        return names.index(as_text(choice))
    raise ValueError(f"{option} must be a number from 0 to {len(names) - 1}, or one of {names[:20]}, not {choice!r}")


def chosen(state: ModelState, output: Any, names: list[str]) -> list[int]:
    """Places among `names`. Without `output` that is all of them, or the second of two classes."""
    target = state.target
    if output is None:
        return [len(names) - 1] if target.task == "classification" and len(names) <= 2 else list(range(len(names)))
    if target.classes is None or target.shape:
        return [number_of("output", output, names)]
    labels = target.classes.tolist()[-len(names) :]  # which may be numbers, so a number never means a place
    if output not in labels and as_text(output) not in names:
        raise ValueError(f"output must be one of the classes {labels[:20]}, not {output!r}")
    return [labels.index(output) if output in labels else names.index(as_text(output))]


def quantity(state: ModelState, outputs: list[int]) -> str:
    """What these of the model's outputs are, for an axis."""
    task, activation, name = state.target.task, state.output_activation, shortened(output_names(state)[outputs[0]])
    if task == "regression":
        return "prediction" if state.outputs == 1 or len(outputs) > 1 else f"prediction of {name}"
    is_chance = activation == "softmax" or (activation == "sigmoid" and (task == "multilabel" or state.outputs == 1))
    kind = "probability" if is_chance else "output"
    return kind if len(outputs) > 1 else f"{kind} of “{name}”"


def read_chances(model: Model, X: Any, y: Any, output: Any) -> tuple[list[str], Array, Array]:
    """The names of the chosen classes or labels, with a column of probabilities and one of truths for each."""
    state, names = model._state, class_names(model._state)
    outputs, truth = chosen(state, output, names), read_rows(state.schema, state.target, X, y).targets
    truth = truth[:, None] == outputs if model.task == "classification" else truth[:, outputs] == 1
    return [names[k] for k in outputs], model.predict_proba(X)[:, outputs], truth
