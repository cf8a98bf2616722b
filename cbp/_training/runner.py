"""The second stage of training, which runs jobs on the cores under the user's controls."""

import math
import threading
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from cbp._config.options import Options
from cbp._model.component import Component
from cbp._nn.dataset import Dataset
from cbp._training.encoders import Encoders
from cbp._training.job import Job, Result
from cbp._training.loop import Run
from cbp._training.progress import Progress
from cbp._utils import threads
from cbp._utils.pool import Pool
from cbp.errors import DivergedError
from cbp.history import StopReason
from cbp.optimizers import LevenbergMarquardt

if TYPE_CHECKING:
    from cbp._training.checkpoint import Checkpoint

FINAL = "final"  # the name of the job that trains a plain model
LONGEST_STEP = 2e9  # weights times rows. Ctrl-C lands within a longer one only on the calling thread


class Runner:
    """Runs jobs, and keeps their results by name. The time limit, a callback or Ctrl-C stops all of them."""

    def __init__(self, encoders: Encoders, options: Options, start: float, checkpoint: "Checkpoint | None") -> None:
        """`start` is the call's `time.perf_counter()`."""
        self.encoders, self.options, self.checkpoint = encoders, options, checkpoint
        self.called, self.start = start, start - (checkpoint.seconds if checkpoint else 0)
        self.threads, self.max_time = threads.count(options.threads), options.max_time or math.inf
        self.results: dict[str, Result] = {}
        self.fold_models: list[tuple[tuple[Component, ...], Dataset]] = []  # each with the rows that it held out
        self.stop_reason: StopReason | None = None
        self.progress, self._lock = Progress(options.progress, start), threading.Lock()
        self._divergences: list[str] = []  # an exception's traceback would keep the rows alive
        self._unfinished: set[str] = set()  # of the jobs that run side by side

    @property
    def divergence(self) -> DivergedError | None:
        """The error of the first job that diverged, and so has no result."""
        return DivergedError(self._divergences[0]) if self._divergences else None

    @property
    def is_interrupted(self) -> bool:
        return self.stop_reason == "interrupted"

    def run(self, jobs: Sequence[Job]) -> None:
        """Each job has a core to itself while there are enough, and the last ones share those that fall idle."""
        is_serial = self.encoders.data.on_cluster or (self.options.callback and any(job.is_heard for job in jobs))
        is_serial = is_serial or any(job.step_work > LONGEST_STEP for job in jobs)
        self._unfinished, pool = set() if is_serial else {job.name for job in jobs}, Pool()
        try:
            pool.map(self._run_unless_stopped, jobs, 1 if is_serial else threads.share(self.threads))
        except BaseException:
            self.stop_reason = "interrupted"
            raise
        finally:
            pool.close()

    def run_trials(self, jobs: Sequence[Job]) -> None:
        """They may diverge, and get half of `max_time`, unless a checkpoint needs a choice that ignores the clock."""
        if self.checkpoint:
            self.run(jobs)
        else:
            self.max_time /= 2
            self.run(jobs)
            self.max_time, self.stop_reason = 2 * self.max_time, None
        self._divergences.clear()

    def _run_unless_stopped(self, job: Job) -> None:
        if not self.stop_reason:
            self.run_one(job)
        self._unfinished.discard(job.name)

    def run_one(self, job: Job) -> None:
        """Even if the call has been stopped, the job takes its first steps; but after Ctrl-C it takes none."""
        # Levenberg–Marquardt's rounding depends on the thread count, and a search would magnify that.
        is_fragile = job.name != FINAL and isinstance(job.component.config.optimizer, LevenbergMarquardt)
        most = 1 if is_fragile else self.threads
        run = Run(job.members(self.encoders, most), self._share(most), self.start)
        if self.checkpoint:
            with self._lock:
                self.checkpoint.resume(job.name, run)
        if self.is_interrupted:
            run.stop_reason = self.stop_reason
        # A checkpoint holds a linear model only between its decays, and a call must get further than the last did.
        epochs_owed = len(run.members[0].loss) + 1 if self.checkpoint and job.path else 0

        def after_turn() -> None:
            run.threads = self._share(most)
            if self.checkpoint:
                with self._lock:
                    self.checkpoint.after_turn(job.name, run)
            self.progress.update(run, len(self.results), job.name == FINAL)
            is_late = time.perf_counter() >= self.called + self.max_time and len(run.members[0].loss) >= epochs_owed
            if not run.stop_reason and not all(member.stop_reason for member in run.members):
                run.stop_reason = self.stop_reason or ("max_time" if is_late else None)

        try:
            run.drive(self.options.callback if job.is_heard else None, after_turn)
            self._finish(job, run)
        except DivergedError as error:
            self._divergences.append(str(error))
        except KeyboardInterrupt:
            run.stop_reason = self.stop_reason = "interrupted"
            self._finish(job, run)
            raise

    def _share(self, most: int) -> int:
        """Of a job's threads, those that it may use beside the other jobs."""
        return max(1, most // max(1, len(self._unfinished)))

    def _finish(self, job: Job, run: Run) -> None:
        with self._lock:
            if run.stop_reason and not self.stop_reason:
                self.stop_reason = run.stop_reason
            if self.checkpoint:
                self.checkpoint.remember(job.name, run)
        self.results[job.name] = Result.of(job, run, self.encoders.outputs)
        self.progress.update(run, len(self.results), job.name == FINAL)

    def finished(self, names: Iterable[str]) -> list[Result]:
        """The results of these jobs, up to the first that has none. One that was cut short counts only as the first."""
        results: list[Result] = []
        for name in names:
            result = self.results.get(name)
            if not result or (results and not (results[0].is_complete and result.is_complete)):
                break
            results.append(result)
        return results

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.start
