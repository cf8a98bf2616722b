"""How many threads to use, and how to share them with BLAS."""

import contextlib
import functools
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, TypeVar

import threadpoolctl

from cbp.version import VERSION

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")


def _read_quota(folder: Path) -> float:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):  # no such cgroup version, or "max"
            quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
            if quota > 0:
                return quota / period
    return math.inf


@functools.cache
def cgroup_quota(root: Path = Path("/")) -> float:
    """The cores' worth of time that this process's control group, and those above it, allow."""
    groups = {PurePosixPath("/")}
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                groups |= {PurePosixPath(path), *PurePosixPath(path).parents}
    mounts = (root / "sys/fs/cgroup", root / "sys/fs/cgroup/cpu")
    return min(_read_quota(mount / group.relative_to("/")) for mount in mounts for group in groups)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _ambient_count() -> int:
    stated = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    allowance = int(stated) if stated.isdecimal() and int(stated) else math.inf
    return math.ceil(min(cores(), cgroup_quota(), allowance))


def default_count() -> int:
    return min(Controller.limit, cores()) if Controller.limit else _ambient_count()


def count(stated: int | None) -> int:
    """More threads than cores could only be slower."""
    return default_count() if stated is None else min(stated, cores())


class Controller(threadpoolctl.LibController):
    """Lets threadpoolctl see and limit the default count."""

    user_api = internal_api = "cbp"
    filename_prefixes = ("cbp_cpu",)
    check_symbols = ("PyInit_cbp_cpu",)
    limit: int | None = None

    def get_num_threads(self) -> int:
        return default_count()

    def set_num_threads(self, num_threads: int) -> None:
        # Restoring the ambient count lifts the limit, so that the default follows the environment again.
        Controller.limit = None if num_threads == _ambient_count() else max(1, num_threads)

    def get_version(self) -> str:
        return VERSION


threadpoolctl.register(Controller)


class _SerialBlas:
    """Holds BLAS to one thread while any solver is inside: cbp spreads the work, and no idle pool spins beside it."""

    def __init__(self) -> None:
        self._libraries: Any = None
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._libraries is None:
                import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, to be found below)

                self._libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
            if not self._users:
                self._counts = [library.get_num_threads() for library in self._libraries]
                for library in self._libraries:
                    library.set_num_threads(1)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    for library, original in zip(self._libraries, self._counts, strict=True):
                        library.set_num_threads(original)


serial_blas = _SerialBlas()


class Pool:
    """Runs work that releases the GIL side by side. Its threads start on first use, and end with `close`."""

    def __init__(self) -> None:
        self._executor: ThreadPoolExecutor | None = None

    def map(self, function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
        """The calling thread works too. After an error or Ctrl-C, items that have not begun are dropped."""
        if min(threads, len(items)) < 2:
            return [function(item) for item in items]
        from concurrent.futures import ThreadPoolExecutor, wait

        self._executor = self._executor or ThreadPoolExecutor(cores(), "cbp")
        waiting, results = list(range(len(items)))[::-1], {}

        def work() -> None:
            while True:
                try:
                    i = waiting.pop()
                except IndexError:
                    return
                results[i] = function(items[i])

        helpers = [self._executor.submit(work) for _ in range(min(threads, len(items)) - 1)]
        try:
            work()
        finally:
            waiting.clear()
            wait(helpers)
        for helper in helpers:
            helper.result()
        return [results[i] for i in range(len(items))]

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown()
        self._executor = None
