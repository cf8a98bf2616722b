"""Chooses the columns, and the pairs of columns, that earn a table."""

import functools
import itertools
from dataclasses import replace

import numpy as np

from cbp._data.schema import Schema
from cbp._training.one_hot import MOST_ONE_HOT, ONE_HOT_CODES, means_suffice
from cbp._training.prepare import TrainingData
from cbp._training.target_means.cells import BINS, Cells, Sample, column_cells, joined, sample_of

FEW_NUMBERS = 8  # distinct ones, of which the networks' bins tell as much as their means
MOST_SINGLES, MOST_PAIRED, MOST_PAIRS = 40, 14, 20
SAMPLE_ROWS, PAIR_CELLS = 50_000, 16_381
MOST_NUMERIC, MOST_COPIED = 100, 1 << 26  # columns of numbers to try; and cells of an array, which may be mapped
SIGNIFICANCE, NUMBER_SIGNIFICANCE = 3.0, 4.0  # in standard errors


def _choose(schema: Schema, columns: list[int], one_hot: int, parts: list[Sample]) -> list[tuple[int, int]]:
    """The columns and pairs that earn a table. Up to `one_hot` categories are left to inputs of their own."""
    sample, cells, singles = joined(parts), {}, {}
    for column, values in zip(columns, sample.X.T, strict=True):
        is_numeric = column not in schema.categories
        if is_numeric and not BINS < len(np.unique(values[:2000])) < 0.98 * len(values[:2000]):
            continue
        own, _ = column_cells(values, schema.shared_code(column), is_numeric)
        own = own.without_idle_bins(sample) if is_numeric else own
        significance = own.significance(sample)
        needed, few = (NUMBER_SIGNIFICANCE, FEW_NUMBERS) if is_numeric else (SIGNIFICANCE, one_hot)
        if significance > needed and len(own.bins) > few + 1:
            singles[column] = significance
        if column in singles or not is_numeric:
            cells[column] = replace(own, bins=0 * own.bins)

    # A pair must explain what its columns do not: the residuals of an additive fit, found by backfitting.
    residuals, effects = sample.targets, dict.fromkeys(cells, np.zeros(1))
    for column, own in [*cells.items()] * 3 * (len(cells) > 1):
        residuals = residuals + effects[column]
        effects[column] = own.effects(sample._replace(targets=residuals))[0][own.numbers]
        residuals = residuals - effects[column]
    pairs = {}
    for a, b in itertools.combinations(sorted(cells, key=lambda column: -effects[column].var())[:MOST_PAIRED], 2):
        size = min(len(cells[a].bins) * len(cells[b].bins), PAIR_CELLS)  # a prime; collisions only dilute
        own = Cells((cells[a].numbers * len(cells[b].bins) + cells[b].numbers) % size, np.zeros(size, np.intp))
        if (len(cells[a].bins) - 1) * (len(cells[b].bins) - 1) > BINS:
            pairs[a, b] = own.significance(sample._replace(targets=residuals))
    best = [pair for pair in sorted(pairs, key=pairs.__getitem__, reverse=True) if pairs[pair] > SIGNIFICANCE]
    return [(a, a) for a in sorted(singles, key=singles.__getitem__, reverse=True)[:MOST_SINGLES]] + best[:MOST_PAIRS]


def choose_sources(data: TrainingData) -> list[tuple[int, int]]:
    """The two columns of each table; a single one stands twice."""
    rows, schema = data.rows, data.schema
    columns = list(
        schema.categories if schema.columns - len(schema.categories) > MOST_NUMERIC else range(schema.columns)
    )
    # A table of dates would take the credit for their cycles, and have no cell for any later date.
    clocks = {*schema.times, *range(data.model_schema.columns, schema.columns)}
    columns = [column for column in columns if column in schema.categories or column not in clocks]
    is_vast = rows.count * schema.columns > MOST_COPIED and not data.on_cluster
    if not schema.categories and (rows.density is not None or not columns or is_vast):
        return []
    sample = functools.partial(sample_of, SAMPLE_ROWS / rows.count, columns)
    one_hot = ONE_HOT_CODES if means_suffice(data) else MOST_ONE_HOT
    return rows.compute(functools.partial(_choose, schema, columns, one_hot), rows.keep(sample))
