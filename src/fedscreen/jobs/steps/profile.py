"""One pass over a feature's matched rows, leaving in scratch all that the later steps need."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from fedscreen.model.arrays import Array, Bytes, Floats, Ints
from fedscreen.model.guards import SMALL_CELL
from fedscreen.protocols.counts import BinShape
from fedscreen.protocols.lineup import Lineup
from fedscreen.protocols.stored import PADDING
from fedscreen.stats import bins, encoding
from fedscreen.stats.bins import Values
from fedscreen.workers.scratch import store


class Readable(Protocol):
    @property
    def special(self) -> tuple[float, ...]: ...

    def read(self) -> Values: ...


@dataclass(frozen=True)
class Preparation:
    lineup: Lineup
    bins: int | None  # None if the job counts no bins
    scratch: Path
    is_by_place: bool = False  # whether to store a value for each place, or only for each row

    def store(self, values: Array, blank: float = 0) -> Path:
        return store(
            self.scratch, self.lineup.spread(values, blank) if self.is_by_place else values
        )

    def store_codes(self, codes: Bytes) -> Path:
        return self.store(codes, PADDING)


@dataclass(frozen=True)
class Binned:
    path: Path  # each row's bin
    shape: BinShape


@dataclass(frozen=True)
class Numbers:
    path: Path  # the centred unit-length column
    support: int
    effective: float

    def width(self, least: int) -> int:
        return int(self.support >= least)

    def effective_support(self, least: int) -> float:
        return self.effective


@dataclass(frozen=True)
class Levels:
    path: Path  # each row's rank among the commonest levels; then the pool
    counts: Ints
    pooled: int

    def dummies(self, least: int) -> Floats:
        return encoding.dummies(*encoding.level_groups(self.counts, self.pooled, least))

    def width(self, least: int) -> int:
        return len(encoding.level_groups(self.counts, self.pooled, least)[1]) - 1

    def effective_support(self, least: int) -> float:
        return float(encoding.level_groups(self.counts, self.pooled, least)[1].min())


@dataclass(frozen=True)
class Profile:
    constant: bool
    coverage: float
    blurred_coverage: float  # what the other side may be told
    likely_codes: list[float]
    binned: Binned | None
    encoded: Numbers | Levels


def profile(column: Readable, preparation: Preparation) -> Profile:
    raw = column.read().take(preparation.lineup.rows())
    values, rows = raw.as_missing(column.special), len(raw.numbers)
    present, finite = values.present(), values.finite()
    constant = _is_constant(raw.numbers)
    # Blanks and each code are judged apart, or the coverage less a bin would show the smaller.
    _, absent = np.unique(raw.numbers[np.isnan(values.numbers)], return_counts=True)
    unseen = int(absent[absent < SMALL_CELL].sum()) if len(present) >= SMALL_CELL else 0
    return Profile(
        constant,
        len(present) / rows,
        bins.blurred_coverage(len(present) + unseen, rows),
        encoding.likely_codes(finite.present()) if raw.levels is None else [],
        _binned(raw, preparation.bins, column.special, preparation)
        if preparation.bins and not constant
        else None,
        encode(finite, preparation),
    )


def _is_constant(values: Floats) -> bool:
    """One value in every row, a blank counting as a value."""
    return all(
        np.array_equal(part, np.broadcast_to(values[0], part.shape), equal_nan=True)
        for part in (values[:64], values)
    )


def _binned(
    raw: Values, count: int, special: tuple[float, ...], preparation: Preparation
) -> Binned:
    definition = bins.learn(raw, count, special)
    assigned = definition.assign(raw)
    counts = np.bincount(assigned, minlength=definition.size)
    remaining, target = bins.merge_small(counts)
    merged = counts[:-1][counts[:-1] < SMALL_CELL].sum()  # values that lost their own bin
    kinds, extents = definition.kinds(), definition.extents()
    shape = BinShape(
        "final",
        tuple(kinds[i] for i in remaining),
        tuple(extents[i] for i in remaining),
        definition.is_coarse(counts) or bool(merged > counts[:-1].sum() / 2),
    )
    return Binned(preparation.store_codes(target.take(assigned)), shape)


def encode(values: Values, preparation: Preparation) -> Numbers | Levels:
    if values.levels is None:
        column = encoding.standardise(values.numbers)
        support = encoding.support(values.present())
        return Numbers(preparation.store(column), support, encoding.effective_support(column))
    codes = (np.nan_to_num(values.numbers, nan=-1) + 1).astype(np.intp)  # blank is the first level
    counts = np.bincount(codes, minlength=len(values.levels) + 1)
    common = bins.frequent(counts, 1)
    rank = np.full(len(counts), len(common), np.uint8)
    rank[common] = range(len(common))
    pooled = int(counts.sum() - counts[common].sum())
    return Levels(preparation.store_codes(rank[codes]), counts[common], pooled)
