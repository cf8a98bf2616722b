"""A model's `ModelState` as one file, and back."""

from dataclasses import replace
from typing import Any, BinaryIO, Self

import msgspec
import numpy as np

from cbp._config.options import checked
from cbp._model.calibration import LINKS, Calibration
from cbp._model.state import ModelState, Weighting
from cbp._storage.columns import EncodingRecord, SchemaRecord, TargetRecord
from cbp._storage.components import ComponentRecord, Pool, TermRecord
from cbp._storage.container import MALFORMED, Amount, Count, Finite, Positive, Record, Tensors, pack, require, unpack
from cbp._storage.intervals import IntervalsRecord
from cbp._storage.settings import describe_options, read_options
from cbp._storage.tables import TablesRecord
from cbp._storage.values import describe_value, read_value
from cbp._utils import checks
from cbp._utils.checks import Array
from cbp.history import STOP_REASONS, History

WEIGHT_TOLERANCE = 1e-6  # on the sum of an output's weights


class HistoryRecord(Record):
    """A `History` in a file. The losses are tensors."""

    best_epoch: Count | None
    seconds: Amount
    stop_reason: str

    @classmethod
    def of(cls, history: History, tensors: dict[str, Array]) -> Self:
        tensors |= {f"history.{key}": np.array(getattr(history, key), float) for key in ("loss", "validation_loss")}
        return cls(history.best_epoch, history.seconds, history.stop_reason)

    def read(self, tensors: Tensors) -> History:
        loss, validation = (tensors.take(f"history.{key}", "float64", None) for key in ("loss", "validation_loss"))
        if len(validation) > len(loss) or (self.best_epoch is not None and self.best_epoch >= len(loss)):
            raise ValueError("the history speaks of an epoch that has no loss")
        stop_reason: Any = checks.choice("stop_reason", self.stop_reason, STOP_REASONS)
        return History(loss.tolist(), validation.tolist(), self.best_epoch, self.seconds, stop_reason)


class WeightingRecord(Record):
    """A `Weighting` in a file."""

    mean_weight: Positive
    class_weights: list[Amount] | None
    rows: Count = 0

    def read(self) -> Weighting:
        class_weights = None if self.class_weights is None else np.array(self.class_weights)
        return Weighting(self.mean_weight, class_weights, self.rows)


class CalibrationRecord(Record):
    """A `Calibration` in a file."""

    link: str
    scale: Finite
    offset: list[Finite]
    low: Finite
    floor: list[Finite | None] | None = None

    @classmethod
    def of(cls, calibration: Calibration) -> Self:
        floor = (
            None
            if calibration.floor is None
            else [low if low > -np.inf else None for low in calibration.floor.tolist()]
        )
        return cls(calibration.link, calibration.scale, calibration.offset.tolist(), calibration.low, floor)

    def read(self) -> Calibration:
        floor = None if self.floor is None else np.array([-np.inf if low is None else low for low in self.floor])
        require(floor is None or (len(floor), self.link) == (len(self.offset), "identity"), "the floor does not fit")
        return Calibration(checks.choice("link", self.link, LINKS), self.scale, np.array(self.offset), self.low, floor)


class ModelRecord(Record):
    """The document of a model file."""

    task: str
    columns: SchemaRecord
    target: TargetRecord
    encodings: list[EncodingRecord]
    terms: list[TermRecord]
    components: list[ComponentRecord]
    options: dict[str, Any]
    history: HistoryRecord
    weighting: WeightingRecord
    threads: int | None = None
    calibration: CalibrationRecord | None = None
    validation_score: Any = None
    tables: TablesRecord | None = None
    intervals: IntervalsRecord | None = None
    ranges: bool = False

    @classmethod
    def of(cls, state: ModelState, pool: Pool) -> Self:
        pool.tensors["typical"] = state.typical
        if state.ranges is not None:
            pool.tensors["ranges"] = state.ranges
        return cls(
            state.target.task,
            SchemaRecord.of(state.schema),
            TargetRecord.of(state.target),
            pool.encodings,
            pool.terms,
            [ComponentRecord.of(one, f"components.{c}", pool) for c, one in enumerate(state.components)],
            describe_options(state.options),
            HistoryRecord.of(state.history, pool.tensors),
            WeightingRecord(**vars(state.weighting)),
            state.threads,
            CalibrationRecord.of(state.calibration) if state.calibration else None,
            describe_value(state.validation_score),
            TablesRecord.of(state.tables, pool.tensors) if state.tables else None,
            IntervalsRecord.of(state.intervals, pool) if state.intervals else None,
            state.ranges is not None,
        )

    def read(self, tensors: Tensors) -> ModelState:
        encodings = [one.read(f"encodings.{e}", tensors) for e, one in enumerate(self.encodings)]
        terms = [one.read(f"terms.{t}", tensors, encodings) for t, one in enumerate(self.terms)]
        schema = self.columns.read()
        state = ModelState(
            schema,
            self.target.read(self.task),
            tuple(one.read(f"components.{c}", tensors, terms) for c, one in enumerate(self.components)),
            self.calibration.read() if self.calibration else None,
            read_options(self.options),
            self.history.read(tensors),
            None if self.validation_score is None else msgspec.convert(read_value(self.validation_score), float),
            self.weighting.read(),
            checked("threads", self.threads),
            tensors.take("typical", "float64", schema.columns),
            self.tables.read(tensors, schema.wide) if self.tables else None,
        )
        _require_consistent(state)
        if self.intervals:
            require(self.task == "regression", "intervals are only for regression")
            state = replace(state, intervals=self.intervals.read(tensors, terms, state.columns, state.outputs))
        return replace(state, ranges=_read_ranges(tensors, schema.columns)) if self.ranges else state


def _read_ranges(tensors: Tensors, columns: int) -> Array:
    low, high = ranges = tensors.take("ranges", "float64", 2, columns)
    require(((low <= high) & (low < np.inf) & (high > -np.inf)).all(), "a column's range holds no number")
    return ranges


def _require_consistent(state: ModelState) -> None:
    """Each part is valid by itself. This checks them against each other."""
    target, calibration, class_weights = state.target, state.calibration, state.weighting.class_weights
    kinds = {(one.config.task, one.config.output_activation) for one in state.components}
    if len(kinds) != 1 or kinds != {(target.task, state.output_activation)}:
        raise ValueError("a model needs components that share its task and one output activation")
    if any(term.spec.inputs.columns != state.columns for one in state.components for term in one.terms):
        raise ValueError(f"a term's encoding is not of the model's {state.columns} columns")
    require(target.suits(state.outputs), f"there are {state.outputs} outputs for a target that needs {target.outputs}")
    outputs = np.concatenate([one.outputs for one in state.components])
    require(len(set(outputs.tolist())) == state.outputs, "there is an output that no component predicts")
    sums = np.bincount(outputs, np.concatenate([one.weights for one in state.components]))
    require(abs(sums - 1).max() <= WEIGHT_TOLERANCE, "the weights of an output do not sum to 1")
    require(np.isfinite(state.typical).all(), "a typical value is not finite")
    if calibration and len(calibration.offset) != state.outputs:
        raise ValueError(f"the calibration has {len(calibration.offset)} offsets for {state.outputs} outputs")
    if calibration and calibration.link != "identity" and (target.task == "regression" or calibration.low != state.low):
        raise ValueError(f"the calibration by {calibration.link} does not suit the task or the output activation")
    if class_weights is not None and (target.task != "classification" or len(class_weights) != target.outputs):
        raise ValueError("the class weights do not match the classes")


def pack_model(state: ModelState) -> tuple[memoryview, bytes]:
    """The contents are read back first, so that no file is written which `load` would refuse."""
    try:
        record = ModelRecord.of(state, pool := Pool())
        msgspec.convert(record.document(), ModelRecord).read(tensors := Tensors(dict(pool.tensors)))
        tensors.require_all_taken()
    except MALFORMED as error:
        raise ValueError(f"this model cannot be saved: {error}") from error
    return pack("model", record, pool.tensors)


def unpack_model(file: BinaryIO, name: str) -> ModelState:
    """`name` is what errors call the file."""
    with unpack(file, name, "model", ModelRecord) as (record, tensors):
        return record.read(tensors)
