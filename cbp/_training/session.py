"""A whole call, once its data is read: run a search under the user's controls, and return the model."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from cbp._config.options import Options
from cbp._model.state import ModelState
from cbp._model.surprises import check_training_rows
from cbp._training.auto.defaults import Defaults
from cbp._training.auto.plain import PlainSearch
from cbp._training.auto.warm_start import InitSearch
from cbp._training.cycles import with_cycles
from cbp._training.encoders import Encoders
from cbp._training.folds import with_copies_grouped
from cbp._training.one_hot import with_common_codes
from cbp._training.prepare import TrainingData
from cbp._training.runner import Runner
from cbp._training.target_means.fitting import with_tables_of, with_target_means
from cbp._training.typical import with_typical_values
from cbp.errors import Interrupted
from cbp.model import Model


class Search(Protocol):
    """The jobs of one kind of call, and the model that their results make."""

    def run(self) -> None: ...

    def state(self) -> ModelState:
        """The best model so far, wherever `run` was stopped."""


def _warn_of_a_missed_goal(model: Model, goal: float | None) -> None:
    history = model.history
    if goal is not None and history.stop_reason in ("epochs", "converged") and min(history.loss, default=0) > goal:
        warnings.warn(
            f"the goal of {goal:g} was not reached: the lowest loss in {len(history.loss):,} epochs was "
            f"{min(history.loss):.3g}; raise epochs or the goal, or try more hidden units or another optimizer",
            stacklevel=4,
        )


def _search(runner: Runner) -> Search:
    """For the kind of call. A checkpoint of format 1 has recorded the settings that its call chose."""
    options, exact = runner.options, runner.checkpoint.config if runner.checkpoint else None
    if not exact and options.is_exact:
        exact = Defaults(runner.encoders.data, options).exact()
    if options.init is not None:
        return InitSearch(runner, exact)
    if exact or not options.wants_ensemble:
        return PlainSearch(runner, exact)
    from cbp._training.auto.search import EnsembleSearch  # only now, so that the other kinds start sooner

    return EnsembleSearch(runner)


def fit(
    data: TrainingData, options: Options, start: float, then: Callable[[Runner, Model], None] | None = None
) -> Model:
    """`start` is the call's `time.perf_counter()`. `then` may look at the rows and results before they are let go."""
    checkpoint = None
    if options.checkpoint is not None:
        from cbp._training.checkpoint import Checkpoint

        checkpoint = Checkpoint(data, options)
    if isinstance(options.init, Model):
        check_training_rows(options.init._state, data.rows, "X")
    data = with_typical_values(data, options)
    if options.may_search:
        data = replace(data, rows=with_copies_grouped(data.rows, list(data.schema.categories)))
    data = with_cycles(data, isinstance(options.init, Model))
    if isinstance(options.init, Model):
        data = with_tables_of(options.init._state, data, not options.is_exact)
    elif options.wants_ensemble and not (checkpoint and checkpoint.config):
        data = with_common_codes(with_target_means(data))
    runner = Runner(Encoders(data, options), options, start, checkpoint)
    search = _search(runner)
    try:
        search.run()
        model = Model(search.state())
        if checkpoint:
            checkpoint.write()
        if then:
            then(runner, model)
    except KeyboardInterrupt:
        runner.stop_reason = "interrupted"
        if checkpoint:
            checkpoint.write()
        raise Interrupted(Model(search.state())) from None
    finally:
        runner.progress.close()
    if data.validation and not isinstance(options.validation, float):
        check_training_rows(model._state, data.validation, "validation's X")
    _warn_of_a_missed_goal(model, options.goal)
    return model
