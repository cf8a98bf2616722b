"""Deals rows into folds: evenly by class, and never splitting a group or the copies of a row."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cbp._data.hashing import distinct, mixed, row_hashes
from cbp._data.matrix import chunks, is_sparse
from cbp._nn.dataset import Dataset, LocalDataset
from cbp._utils.checks import Array

NEVER = -1  # the fold of rows that are never held out
SAMPLE_ROWS = 2000  # that tell which columns hold fractions
MOST_HASHES = 1_000_000  # of rows, among which copies are looked for
FEW_GROUPS = 1000  # on a cluster; more of them fill the folds evenly by chance
FRACTIONAL_COLUMNS, WHOLE_COLUMNS, AGREEMENT = 3, 10, 0.9
MOST_LEVELS, MOST_COMBINATIONS = 3, 4096  # of a truth table's columns, and of all of them together

Dealer = Callable[[LocalDataset], Array]  # gives the fold of each row of a part of the data


class Fold(NamedTuple):
    """The rows that train a network, and the rows that judge it."""

    rows: Dataset
    held_out: Dataset


def _is_truth_table(rows: LocalDataset) -> bool:
    """Whether the rows list most combinations of a few logical inputs, each with one answer.

    No row then tells of another, and new rows can only be the same ones: the table is to be learned, not judged.
    """
    if is_sparse(rows.X) or rows.count > 64 * MOST_COMBINATIONS or 2 ** rows.X.shape[1] > MOST_COMBINATIONS:
        return False
    X, y = rows.gathered(), rows.targets.reshape(rows.count, -1)
    if len(np.unique(X[: 4 * MOST_COMBINATIONS, 0])) > MOST_LEVELS:
        return False
    levels = [len(np.unique(column)) for column in X.T]
    if max(levels) > MOST_LEVELS or (rows.targets.ndim == 2 and len(np.unique(y)) > MOST_LEVELS):
        return False
    inputs = row_hashes(X)
    listed = len(distinct(inputs))
    return 2 * listed >= math.prod(levels) and len(distinct(inputs + mixed(row_hashes(y)))) == listed


class _Signs(NamedTuple):
    """What some rows tell of copies."""

    inputs: Array  # hashes of rows of X
    examples: Array  # of the same rows with their targets
    has_fractions: Array  # for each column


def _signs_of_copies(stride: int, rows: LocalDataset) -> _Signs:
    """Of one in `stride` distinct rows. The hash picks them, so that copies on different shards still meet."""
    inputs = row_hashes(rows.X, rows.index)
    picked = mixed(inputs) % np.uint64(stride) == 0
    examples = inputs + mixed(row_hashes(rows.targets.reshape(rows.count, -1)))
    has_fractions = np.zeros(rows.X.shape[1], bool)
    for _, chunk in chunks(rows.X, rows.sample(SAMPLE_ROWS).index):
        if is_sparse(chunk):
            has_fractions[chunk.indices[chunk.data != np.floor(chunk.data)]] = True
        elif chunk.dtype.kind == "f":
            has_fractions |= (chunk > np.floor(chunk)).any(axis=0)
    return _Signs(inputs[picked], examples[picked], has_fractions)


def _has_copies(coded: int, signs: Sequence[_Signs]) -> bool:
    """In discrete data, equal rows are no copies, and to group them would hide whole categories from training."""
    inputs, examples, has_fractions = zip(*signs, strict=True)
    repeats, agreeing = (len(one) - len(distinct(one)) for one in map(np.concatenate, (inputs, examples)))
    fractional, numeric = np.any(has_fractions, axis=0).sum(), len(has_fractions[0]) - coded
    is_detailed = fractional > 0 or numeric >= WHOLE_COLUMNS
    return bool(repeats and (fractional >= FRACTIONAL_COLUMNS or (is_detailed and agreeing >= AGREEMENT * repeats)))


def _grouped_by_row(rows: LocalDataset) -> LocalDataset:
    return replace(rows, groups=row_hashes(rows.X, rows.index))


def with_copies_grouped(rows: Dataset, coded: Sequence[int]) -> Dataset:
    """`coded` lists the categorical columns. The user's own groups take precedence."""
    if rows.has_groups:
        return rows
    signs = rows.keep(functools.partial(_signs_of_copies, math.ceil(rows.count / MOST_HASHES)))
    return rows.map(_grouped_by_row) if rows.compute(functools.partial(_has_copies, len(coded)), signs) else rows


def deal(targets: Array, groups: Array | None, folds: int, seed: int) -> Array:
    """A fold for each row. A class that lies in just one row or group stays in training."""
    units = np.arange(len(targets)) if groups is None else np.unique(groups, return_inverse=True)[1]
    order = np.random.default_rng([seed, 3 << 32]).permutation(units.max() + 1)
    is_needed = np.zeros(len(order), bool)
    if targets.ndim == 1:
        rarity = np.bincount(targets).argsort(kind="stable").argsort()[targets]
        strata = np.full(len(order), rarity.max())
        np.minimum.at(strata, units, rarity)  # a group counts as its rarest class
        order = order[np.argsort(strata[order], kind="stable")]
        first, last = np.full(targets.max() + 1, len(order)), np.full(targets.max() + 1, -1)
        np.minimum.at(first, targets, units)
        np.maximum.at(last, targets, units)
        is_needed[first[first == last]] = True
    order, numbers = order[~is_needed[order]], np.full(len(order), NEVER)
    numbers[order] = np.arange(len(order)) % folds
    return numbers[units]


def _dealt(folds: int, seed: int, rows: LocalDataset) -> Array:
    return deal(rows.targets, rows.groups, folds, seed)


def _groups_and_classes(rows: LocalDataset) -> tuple[Array, Array] | None:
    """Each group once with each of its classes, if the groups are few. Other targets count as one class."""
    groups, units = np.unique(np.asarray(rows.groups), return_inverse=True)
    if len(groups) > FEW_GROUPS:
        return None
    classes = rows.targets.astype(np.int64) if rows.targets.ndim == 1 else 0
    classes, units = np.divmod(distinct(classes * len(groups) + units), len(groups))
    return groups[units], classes


def _deal_groups(folds: int, seed: int, parts: list[Any]) -> tuple[Array, Array] | None:
    """The groups in order, and the fold of each; None if they are many."""
    if None in parts:
        return None
    groups, classes = map(np.concatenate, zip(*parts, strict=True))
    distinct, firsts = np.unique(groups, return_index=True)
    return distinct, deal(classes, groups, folds, seed)[firsts]


def _dealt_by_group(folds: int, seed: int, table: tuple[Array, Array] | None, shard: LocalDataset) -> Array:
    groups = np.asarray(shard.groups)
    if table:
        return table[1][np.searchsorted(table[0], groups)]
    return (mixed(groups + np.uint64(seed % 2**64)) % np.uint64(folds)).astype(np.intp)


def _dealer(rows: Dataset, folds: int, seed: int, on_cluster: bool) -> Dealer:
    """A group may span shards, which must agree on its fold."""
    if not (on_cluster and rows.has_groups):
        return functools.partial(_dealt, folds, seed)
    table = rows.compute(functools.partial(_deal_groups, folds, seed), rows.keep(_groups_and_classes))
    return functools.partial(_dealt_by_group, folds, seed, table)


def _sizes(dealer: Dealer, folds: int, rows: LocalDataset) -> Array:
    return np.bincount(dealer(rows) - NEVER, minlength=folds + 1)[1:]


def _side(dealer: Dealer, folds: Sequence[int], is_held: bool, rows: LocalDataset) -> LocalDataset:
    return rows.take(np.flatnonzero(np.isin(dealer(rows), folds) == is_held))


class Folds:
    """The rows, dealt into folds. `count` leaves out those that got no row."""

    def __init__(self, rows: Dataset, count: int, seed: int, on_cluster: bool) -> None:
        self.rows, self.dealer = rows, _dealer(rows, count, seed, on_cluster)
        sizes = rows.compute(
            functools.partial(np.sum, axis=0), rows.keep(functools.partial(_sizes, self.dealer, count))
        )
        self.numbers = np.flatnonzero((sizes > 0) & (sizes < rows.count)).tolist()
        self.count, self.held_rows = len(self.numbers), int(sizes[self.numbers].sum())

    def holding_out(self, which: slice) -> Fold:
        sides = (functools.partial(_side, self.dealer, self.numbers[which], is_held) for is_held in (False, True))
        return Fold(*map(self.rows.map, sides))


def make_folds(rows: Dataset, parts: int, most: int, seed: int, on_cluster: bool) -> list[Fold]:
    """Up to `most` folds, each of which holds out one of so many parts; none if the rows cannot judge each other."""
    if rows.count < 3 or rows.compute(all, rows.keep(_is_truth_table)):
        return []
    folds = Folds(rows, parts, seed, on_cluster)
    if 2 * folds.held_rows < rows.count:
        return []
    return [folds.holding_out(slice(i, i + 1)) for i in range(min(most, folds.count))]


def split_by_group(rows: Dataset, fraction: float, seed: int, on_cluster: bool) -> Fold:
    """Holds out about that share of the groups."""
    folds = Folds(rows, 1000, seed, on_cluster)
    if folds.count < 2:
        raise ValueError(
            f"validation={fraction} cannot hold out a whole group of these {rows.count} rows; "
            "pass more groups, a pair (X, y) as validation, or no validation"
        )
    count = min(max(1, round(fraction * folds.count)), folds.count - 1)
    # Folds are filled in the order of the classes, so evenly spaced ones hold each class's share.
    folds.numbers = [folds.numbers[int((i + 0.5) * folds.count / count)] for i in range(count)]
    return folds.holding_out(slice(None))
