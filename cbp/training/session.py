"""A whole call: choose a plan, run it under the user's controls, and return the model."""

from cbp.errors import Interrupted
from cbp.model import Model
from cbp.training import policy
from cbp.training.fit import Fit
from cbp.training.options import Options
from cbp.training.problem import Problem
from cbp.training.progress import Progress
from cbp.training.scaling import Statistics


def solve(problem: Problem, options: Options, start: float) -> Model:
    """`start` is the call's `time.perf_counter()`."""
    statistics = Statistics(problem.rows)
    plan = policy.candidates(problem, options)[0]
    fit = Fit(problem, options, plan, statistics, start)
    progress = Progress(fit.run, plan.epochs, options.progress)
    try:
        fit.run.drive(options.max_time, options.callback, progress.update)
    except KeyboardInterrupt:
        fit.run.stop_reason = "interrupted"
        raise Interrupted(fit.model()) from None
    finally:
        progress.close()
    return fit.model()
