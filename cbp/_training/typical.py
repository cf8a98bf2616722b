"""Finds each column's typical value, and imputes it in validation rows and in the rows that `init` goes on with."""

import functools
from dataclasses import replace

import numpy as np

from cbp._config.options import Options
from cbp._data.matrix import Matrix, is_sparse, stacked
from cbp._data.missing import count_missing, imputed, warn_of_missing
from cbp._data.schema import Schema
from cbp._data.summary import quantiles
from cbp._nn.dataset import Dataset, LocalDataset
from cbp._training.prepare import TrainingData
from cbp._utils.checks import Array
from cbp.model import Model

SAMPLE_CELLS, FEWEST_ROWS, MOST_ROWS = 200_000, 500, 20_000
EXACT_THRIFT = 8  # a call with no search may take just a millisecond, so its sample is smaller


def _sample(share: float, rows: LocalDataset) -> Matrix:
    return rows.sample_share(share).gathered()


def _typical(schema: Schema, parts: list[Matrix]) -> Array:
    """The median, the mean of a sparse column, or the commonest category."""
    X = stacked(parts)
    with np.errstate(all="ignore"):
        typical = X.mean(axis=0, dtype=np.float64) if is_sparse(X) else quantiles(X, None, levels=np.array([0.5]))[0]
    for column in schema.categories:
        codes = X[:, column]
        codes = codes[(codes >= 0) & (codes != schema.shared_code(column))].astype(np.intp)
        typical[column] = np.bincount(codes, minlength=1).argmax()
    return np.where(np.isfinite(typical), typical, 0.0)


def _count_part(rows: LocalDataset) -> Array:
    return count_missing(rows.X, rows.index)


def _missing_counts(rows: Dataset) -> Array:
    return rows.compute(sum, rows.keep(_count_part))


def _impute_part(stand_ins: Array, rows: LocalDataset) -> LocalDataset:
    return replace(rows, X=imputed(rows.X, stand_ins))


def _imputed(rows: Dataset, counts: Array, stand_ins: Array, schema: Schema, name: str | None) -> Dataset:
    """With no `name`, there is no warning."""
    if not (counts := counts * np.isfinite(stand_ins)).any():
        return rows
    if name:
        warn_of_missing(counts, schema.names, name)
    return rows.map(functools.partial(_impute_part, stand_ins))


def with_typical_values(data: TrainingData, options: Options) -> TrainingData:
    rows, validation, schema, init = data.rows, data.validation, data.schema, options.init
    is_split = isinstance(options.validation, float)  # then the validation rows' missing values are no surprise
    if isinstance(init, Model):
        typical, stand_ins = init._state.typical, init._state.stand_ins
        rows = _imputed(rows, _missing_counts(rows), stand_ins, schema, "X")
    else:
        most = min(max(SAMPLE_CELLS // schema.columns, FEWEST_ROWS), MOST_ROWS)
        share = most / rows.count / (EXACT_THRIFT if options.is_exact else 1)
        typical = rows.compute(functools.partial(_typical, schema), rows.keep(functools.partial(_sample, share)))
    if validation and (counts := _missing_counts(validation)).any():
        name: str | None = "the held-out share of X" if is_split else "validation's X"
        if not isinstance(init, Model):
            stand_ins, name = np.where(_missing_counts(rows), np.nan, typical), None if is_split else name
        validation = _imputed(validation, counts, stand_ins, schema, name)
    return replace(data, rows=rows, validation=validation, typical=typical)
