"""The interface of src_pyx/engine.pyx, which every `<isa>_<dtype>` module has."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol

from cbp._utils.checks import Array

class Layers:
    parameters: int
    def __init__(self, sizes: Sequence[int], activations: Sequence[str], bias: bool) -> None: ...

class Encoder:
    inputs: int
    def __init__(
        self,
        centre: Array,
        factor: Array,
        fill: Array | None = None,
        features: Sequence[tuple[int, int, float, float, float]] = (),
    ) -> None: ...

class Examples:
    def __init__(
        self,
        layers: Layers,
        X: Any,
        encoder: Encoder,
        index: Array | None,
        targets: Array,
        target_encoder: Encoder,
        low: float,
        weights: Array | None,
        loss: str,
        loss_parameters: Array,
        ceiling: float,
    ) -> None: ...

class Trainer:
    step_work: float
    squares: float
    pending_decay: float
    place: tuple[int, int, float]
    def __init__(
        self,
        examples: Examples,
        batch_size: int,
        threads: int,
        method: str,
        *,
        beta1: float = 0,
        beta2: float = 0,
        epsilon: float = 0,
        penalty: float = 0,
        decay: float = 0,
        dropout: float = 0,
        seed: int = 0,
        run: int = 0,
        window: int = 0,
        by_weight: bool = False,
        raw_epsilon: bool = False,
        lazy: bool = False,
        bfloat16: bool = False,
    ) -> None: ...
    def write(self, which: int, values: Array, pending_decay: float = 1) -> None: ...
    def read(self, which: int, settled: bool = True) -> Array: ...
    def begin(self, number: int, shuffle: bool, order: Array | None = None) -> None: ...
    def row_loss(self) -> float: ...
    def advance(self, rates: Array, threads: int) -> None: ...

class Predictor:
    def __init__(
        self,
        layers: Layers,
        weights: Sequence[Array],
        encoder: Encoder,
        centre: Array,
        spread: Array,
        count_threads: Callable[[], int],
    ) -> None: ...
    def outputs(self, X: Any) -> Array | None: ...
    def set_limits(self, limits: Array) -> None: ...
    def outputs_within_limits(self, X: Any) -> Array | None: ...
    def hidden(self, X: Any) -> Array | None: ...
    def jacobian(self, X: Any) -> Array | None: ...

_Layers = Layers
_Encoder = Encoder
_Examples = Examples

class Engine(Protocol):
    BFLOAT16: Literal["native", "emulated"] | None
    WEIGHT_SLACK: int
    Layers: type[_Layers]
    Encoder: type[_Encoder]
    Examples: type[_Examples]
    Trainer: type[Trainer]
    Predictor: type[Predictor]
    def total_loss(self, examples: _Examples, weights: Array, threads: int) -> float: ...
    def total_gradient(self, examples: _Examples, weights: Array, threads: int) -> tuple[float, Array]: ...
    def trace(self, examples: _Examples, weights: Array, threads: int) -> Array: ...
    def jacobian_rows(self, examples: _Examples, weights: Array, first: int, end: int, spare: list[Array]) -> Array: ...
    def is_within(self, X: Any, limits: Array) -> bool: ...
    def new_reals(self, count: int) -> Array: ...
