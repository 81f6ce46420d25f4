"""One pass over a feature's matched rows, leaving in scratch all that the later steps need."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from fedscreen.model.arrays import Floats, Ints
from fedscreen.model.records import BinKind
from fedscreen.protocols.alignment import Matched
from fedscreen.stats import bins, encoding
from fedscreen.stats.bins import Values
from fedscreen.workers.scratch import store


class Readable(Protocol):
    def read(self) -> Values: ...


@dataclass(frozen=True)
class Preparation:
    matched: Matched
    special: tuple[float, ...]
    bins: int | None  # None if the job counts no bins
    trim_outliers: bool  # on the side that learns no results
    scratch: Path


@dataclass(frozen=True)
class Binned:
    path: Path  # each row's bin
    rows: tuple[int, ...]
    kinds: tuple[BinKind, ...]
    labels: tuple[str, ...]
    coarse: bool


@dataclass(frozen=True)
class Numbers:
    path: Path  # the centred unit-length column
    support: int
    outliers: list[int]

    def width(self, least: int) -> int:
        return int(self.support >= least)


@dataclass(frozen=True)
class Levels:
    path: Path  # each row's rank among the commonest levels; then the pool; then blanked rows
    counts: Ints
    pooled: int

    def dummies(self, least: int) -> Floats:
        return np.pad(encoding.dummies(self.counts, self.pooled, least), ((0, 0), (0, 1)))

    def width(self, least: int) -> int:
        return len(self.dummies(least))


@dataclass(frozen=True)
class Profile:
    column: Readable
    constant: bool
    coverage: float
    likely_code: float | None
    binned: Binned | None
    encoded: Numbers | Levels


def profile(column: Readable, preparation: Preparation) -> Profile:
    raw = column.read().take(preparation.matched.rows())
    values = raw.as_missing(preparation.special)
    present = values.present()
    constant = _is_constant(raw.numbers)
    return Profile(
        column,
        constant,
        len(present) / len(raw.numbers),
        encoding.likely_code(present) if raw.levels is None else None,
        _binned(raw, preparation.bins, preparation) if preparation.bins and not constant else None,
        _encode(values, preparation, ()),
    )


def encode_without(
    column: Readable, preparation: Preparation, blanked: Sequence[int]
) -> Numbers | Levels:
    """Encode again, with these rows counted as missing."""
    values = column.read().take(preparation.matched.rows()).as_missing(preparation.special)
    return _encode(values, preparation, blanked)


def _is_constant(values: Floats) -> bool:
    """One value in every row, a blank counting as a value."""
    return all(
        np.array_equal(part, np.broadcast_to(values[0], part.shape), equal_nan=True)
        for part in (values[:64], values)
    )


def _binned(raw: Values, count: int, preparation: Preparation) -> Binned:
    definition = bins.learn(raw, count, preparation.special)
    assigned = definition.assign(raw)
    counts = np.bincount(assigned, minlength=definition.size)
    remaining, target = bins.merge_small(counts)
    rows = np.bincount(target, counts).astype(np.int64)
    merged = counts[:-1][counts[:-1] < bins.SMALL_CELL].sum()  # values that lost their own bin
    kinds, labels = definition.kinds(), definition.labels()
    return Binned(
        store(preparation.scratch, target.take(assigned)),
        tuple(rows.tolist()),
        tuple(kinds[i] for i in remaining),
        tuple(labels[i] for i in remaining),
        definition.is_coarse(counts) or bool(merged > counts[:-1].sum() / 2),
    )


def _encode(values: Values, preparation: Preparation, blanked: Sequence[int]) -> Numbers | Levels:
    numbers, rows = values.numbers, np.array(blanked, np.intp)
    if values.levels is None:
        numbers[rows] = np.nan
        column, outliers = (
            encoding.without_outliers(numbers)
            if preparation.trim_outliers
            else (encoding.standardise(numbers), [])
        )
        numbers[outliers] = np.nan
        return Numbers(
            store(preparation.scratch, column), encoding.support(values.present()), outliers
        )
    codes = (np.nan_to_num(numbers, nan=-1) + 1).astype(np.intp)  # blank is a level, first by name
    counts = np.bincount(np.delete(codes, rows), minlength=len(values.levels) + 1)
    common = bins.frequent(counts, 1)
    rank = np.full(len(counts), len(common), np.uint8)
    rank[common] = range(len(common))
    ranks = rank[codes]
    ranks[rows] = len(common) + 1
    return Levels(
        store(preparation.scratch, ranks), counts[common], int(counts.sum() - counts[common].sum())
    )
