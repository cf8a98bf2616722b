"""Describes a model in words: as text for `repr`, and as a table for a notebook."""

import html
from dataclasses import replace

from cbp._model.component import Component
from cbp._model.state import ModelState
from cbp.export._names import class_names, column_names, output_names, shortened, table_names
from cbp.optimizers import LevenbergMarquardt

MOST_NAMES = 12


def _listed(names: list[str]) -> str:
    rest = f" and {len(names) - MOST_NAMES:,} more" if len(names) > MOST_NAMES else ""
    return ", ".join(map(shortened, names[:MOST_NAMES])) + rest


def _is_uniform(state: ModelState) -> bool:
    """Whether the model has only equal perceptrons, which one line can describe."""
    return replace(state, calibration=None).is_plain


def _held_out(state: ModelState) -> dict[str, str]:
    """The name and value of the validation score, if there is one."""
    if state.validation_score is None:
        return {}
    if state.target.task == "regression":
        return {"R²": f"{state.validation_score:.4f}"}
    return {"accuracy": f"{state.validation_score:.1%}"}


def _sizes(component: Component) -> str:
    count = len(component.networks)
    return f"{f'{count} × ' if count > 1 else ''}{component.spec.architecture}"


def _settings(component: Component) -> list[str]:
    config, architecture = component.config, component.spec.architecture
    if architecture.activation:
        kind = f"{_sizes(component)} {'/'.join(dict.fromkeys(architecture.activation))}"
    elif any(network.weights[0].any() for term in component.terms for network in term.networks):
        kind = "linear"
    else:
        return ["constant"]
    decay = f"{config.weight_decay:.3g}"
    if isinstance(config.optimizer, LevenbergMarquardt) and config.optimizer.bayesian:
        decay = "estimated for each input" if config.optimizer.ard else "estimated"
    return [
        kind,
        f"scale {config.scale or 'none'}",
        type(config.optimizer).__name__,
        f"decay {decay}",
        *([f"dropout {config.dropout:.3g}"] if architecture.activation else []),
        *(["corrects a linear term"] if component.linear else []),
        *(["learns log y"] if component.log_gain is not None else []),
    ]


def _component_line(state: ModelState, component: Component) -> str:
    line, names = f"weight {component.weights.mean():.3f}: {', '.join(_settings(component))}", output_names(state)
    if len(component.outputs) < len(names):
        line += f"; only for {_listed([names[k] for k in component.outputs])}"
    return line


def to_text(state: ModelState) -> str:
    first, history = state.components[0], state.history
    title, notes = f"cbp.Model for {state.target.task}", "; calibrated" if state.calibration else ""
    notes += "".join(f"; held-out {name} {value}" for name, value in _held_out(state).items())
    if not _is_uniform(state):
        lines = "".join(f"\n  {_component_line(state, component)}" for component in state.components)
        lines += f"\n  target encodings: {_listed(table_names(state))}" if state.tables else ""
        return f"<{title}: a weighted ensemble with {state.parameter_count:,} parameters{notes}{lines}>"
    architecture = first.spec.architecture
    functions = ", ".join([*dict.fromkeys(architecture.activation), f"{architecture.output_activation} output"])
    losses = "".join(f", loss {loss:.4g}" for loss in history.loss[-1:])
    losses += "".join(f", best validation loss {loss:.4g}" for loss in sorted(history.validation_loss)[:1])
    return (
        f"<{title}: {_sizes(first)} ({functions}); {len(history.loss)} epochs of "
        f"{type(first.config.optimizer).__name__} in {history.seconds:.2g} s, "
        f"stopped by {history.stop_reason}{losses}{notes}>"
    )


def _network_facts(state: ModelState) -> dict[str, str]:
    if not _is_uniform(state):
        lines = {f"Component {k}": _component_line(state, one) for k, one in enumerate(state.components, 1)}
        return {"Ensemble": "a weighted sum; the training and losses are the first network's", **lines}
    first = state.components[0]
    architecture, members = first.spec.architecture, len(first.networks)
    layers = zip(architecture.sizes[1:], (*architecture.activation, architecture.output_activation), strict=True)
    return {
        "Scaling": str(first.config.scale or "none"),
        "Layers": " → ".join([f"{architecture.sizes[0]} inputs", *(f"{units} {name}" for units, name in layers)]),
        "Ensemble": f"the mean of {members} networks; the losses are the first one's" if members > 1 else "",
    }


def _facts(state: ModelState) -> dict[str, str]:
    """An empty one does not apply."""
    history, config = state.history, state.components[0].config
    dtypes = sorted({term.spec.architecture.dtype for component in state.components for term in component.terms})
    best = history.best_epoch if history.validation_loss else None
    return {
        "Columns": _listed(column_names(state)) if state.schema.names else f"{state.schema.columns:,}",
        "Target encodings": _listed(table_names(state)),
        "Classes": _listed(class_names(state)),
        **{f"Held-out {name}": value for name, value in _held_out(state).items()},
        **_network_facts(state),
        "Calibrated": "on held-out rows" if state.calibration else "",
        "Intervals": "from held-out rows" if state.intervals else "",
        "Parameters": f"{state.parameter_count:,} in {' and '.join(dtypes)}",
        "Training": f"{len(history.loss):,} epochs of {type(config.optimizer).__name__} in {history.seconds:,.2f} s",
        "Stopped by": history.stop_reason,
        "Loss": ", ".join([str(config.loss), *(f"{loss:.4g} in the last epoch" for loss in history.loss[-1:])]),
        "Best validation loss": "" if best is None else f"{history.validation_loss[best]:.4g} in epoch {best + 1:,}",
    }


def _cell(tag: str, text: str) -> str:
    # The classes keep MathJax, of either generation, from reading $...$ in a name as mathematics.
    return f'<{tag} class="tex2jax_ignore mathjax_ignore" style="text-align:left">{html.escape(text)}</{tag}>'


def to_html(state: ModelState) -> str:
    rows = "".join(f"<tr>{_cell('th', name)}{_cell('td', fact)}</tr>" for name, fact in _facts(state).items() if fact)
    title = html.escape(f"cbp.Model for {state.target.task}")
    return f'<table><caption style="caption-side:top"><b>{title}</b></caption>{rows}</table>'
