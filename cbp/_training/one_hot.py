"""Chooses the categories that are common enough for a one-hot input in a weighted ensemble."""

import functools
from dataclasses import replace

import numpy as np

from cbp._data.categories import RARE_ROWS
from cbp._data.matrix import chunks
from cbp._data.schema import Schema
from cbp._nn.dataset import LocalDataset
from cbp._training.prepare import TrainingData
from cbp._training.target_means.cells import MOST_TARGETS
from cbp._utils.checks import Array

ONE_HOT_CODES, ONE_HOT_ROWS, MOST_ONE_HOT = 32, 100, 1000  # the commonest codes get inputs, and so do well-filled ones


def _code_counts(schema: Schema, rows: LocalDataset) -> list[Array]:
    columns, sizes = list(schema.categories), [max(codes.values()) + 2 for codes in schema.categories.values()]
    counts = [np.zeros(size, np.int64) for size in sizes]
    for _, chunk in chunks(rows.X, rows.index, 1 << 15):
        for total, numbers in zip(counts, np.fmax(chunk[:, columns] + 1, 0).astype(np.intp).T, strict=True):
            total += np.bincount(numbers, minlength=len(total))
    return [total[1:] for total in counts]


def means_suffice(data: TrainingData) -> bool:
    """Whether the means of a few targets tell all that a rarer code does."""
    return data.target.outputs <= MOST_TARGETS + 1


def _one_hot_codes(
    schema: Schema, is_summarised: bool, tabled: set[int], parts: list[list[Array]]
) -> dict[int, list[int]]:
    codes = {}
    for column, *of_parts in zip(schema.categories, *parts, strict=True):
        counts = np.sum(of_parts, axis=0)
        # Beside a one-hot input, the cross-fitted mean of a few rows gives away the target that it leaves out.
        # One input stays, even if the shared code is the commonest, for `init` to add new categories beside.
        fewest = 2 if column in tabled and is_summarised else ONE_HOT_CODES
        count = max(fewest, np.count_nonzero(counts >= (ONE_HOT_ROWS if is_summarised else RARE_ROWS)))
        commonest = np.argsort(-counts, kind="stable")[: min(count, MOST_ONE_HOT)].tolist()
        # Among many values, a rare one is like one that was never seen, and neither has an input.
        codes[column] = sorted(set(commonest) - {schema.shared_code(column) if len(counts) > ONE_HOT_CODES else None})
    return codes


def unseen_cycle_codes(data: TrainingData) -> set[tuple[int, int]]:
    """The columns and codes of the hours, weekdays and months that no row has."""
    rows, first = data.rows, data.model_schema.columns
    cycles = replace(data.schema, categories={at: own for at, own in data.schema.categories.items() if at >= first})
    if not cycles.categories:
        return set()
    parts: list[list[Array]] = rows.compute(list, rows.keep(functools.partial(_code_counts, cycles)))
    columns = zip(cycles.categories, *parts, strict=True)
    return {(at, code) for at, *counts in columns for code in np.flatnonzero(sum(counts) == 0).tolist()}


def with_common_codes(data: TrainingData) -> TrainingData:
    rows, schema = data.rows, data.schema
    if not schema.categories:
        return data
    tabled = {a for a, b in data.tables.sources.tolist() if a == b} if data.tables else set()
    choose = functools.partial(_one_hot_codes, schema, means_suffice(data), tabled)
    return replace(data, one_hot=rows.compute(choose, rows.keep(functools.partial(_code_counts, schema))))
