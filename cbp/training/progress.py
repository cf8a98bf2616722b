"""The progress bar."""

import sys
import time
from typing import Any

from cbp.training.loop import Run

DELAY = 1.0  # seconds before an automatic bar appears


def is_watched() -> bool:
    try:
        return "ipykernel" in sys.modules or sys.stderr.isatty()
    except (AttributeError, ValueError):  # stderr is None, closed, or a logger's stand-in
        return False


class Progress:
    """`shown` is None for a bar only on a terminal or in a notebook, once the run has lasted a while."""

    def __init__(self, run: Run, epochs: int, shown: bool | None) -> None:
        self.run, self.epochs = run, epochs
        self.due = 0.0 if shown else run.start + DELAY if shown is None and is_watched() else float("inf")
        self.bar: Any = None

    def update(self) -> None:
        if time.perf_counter() >= self.due:
            self.due = time.perf_counter() + 0.1
            self._draw()

    def _draw(self) -> None:
        member = max(self.run.members, key=lambda member: len(member.loss))
        if self.bar is None:
            from tqdm import tqdm

            class Bar(tqdm):
                monitor_interval = 0  # no watchdog thread, which would outlive the fit

            self.bar = Bar(total=self.epochs, initial=len(member.loss), unit="epoch", mininterval=0, miniters=0)
        losses = {"loss": member.loss, "validation": member.validation_loss}
        self.bar.set_postfix({name: f"{values[-1]:.4g}" for name, values in losses.items() if values}, refresh=False)
        self.bar.update(len(member.loss) - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self._draw()
            self.bar.close()
