"""The settings of some equal networks, once every "auto" has become a value."""

from dataclasses import dataclass
from typing import Literal

from cbp.losses import Loss
from cbp.optimizers import Optimizer

Auto = Literal["auto"]
Task = Literal["classification", "regression", "multilabel"]
Scale = Literal["standard", "robust", "soft", "steps", "bins", "log"]
Precision = Literal["full", "bfloat16"]


@dataclass(frozen=True)
class ResolvedConfig:
    """The settings that a network is trained by. Each field is the argument of `cbp.train` of that name."""

    task: str
    hidden: tuple[int, ...]
    activation: str | tuple[str, ...]
    output_activation: str
    bias: bool
    loss: Loss
    weight_decay: float
    dropout: float
    optimizer: Optimizer
    epochs: int
    batch_size: int | str
    shuffle: bool
    restarts: int
    ensemble: int
    scale: str | bool
    dtype: str
    seed: int
    precision: str = "full"

    def batch_rows(self, rows: int) -> int:
        return rows if isinstance(self.batch_size, str) else min(rows, self.batch_size)
