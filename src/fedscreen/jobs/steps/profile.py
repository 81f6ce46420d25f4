"""One pass over a feature's matched rows, leaving in scratch all that the later steps need."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from fedscreen.model.arrays import Array, Bytes, Floats, Ints
from fedscreen.model.guards import SMALL_CELL
from fedscreen.model.limits import MAX_BINS
from fedscreen.model.records import BinRule, Extent
from fedscreen.mpc.cell_product import NO_CELL
from fedscreen.protocols.counts import BinShape
from fedscreen.protocols.lineup import Lineup
from fedscreen.protocols.woe_tables import WoeTable
from fedscreen.stats import bins, encoding, fine_bins
from fedscreen.stats.bins import Bins, Values
from fedscreen.workers.scratch import store


class Readable(Protocol):
    @property
    def special(self) -> tuple[float, ...]: ...

    @property
    def cuts(self) -> Bins | None: ...

    def read(self, rows: Ints | None = None) -> Values: ...


@dataclass(frozen=True)
class Preparation:
    lineup: Lineup
    bins: int | None  # None if the job counts no bins
    scratch: Path
    is_fine: bool = False
    encodes: bool = True  # on WOE, the bins are all that is needed
    labelled: Lineup | None = None  # if only these of its rows count for more than the bins
    chosen: Lineup | None = None  # if the bins are to be learnt from only these
    is_by_place: bool = False  # whether to store a value for each place, or only for each row
    most_bins: int = MAX_BINS  # of values or levels

    def store(self, values: Array, blank: float = 0) -> Path:
        return store(
            self.scratch, self.lineup.spread(values, blank) if self.is_by_place else values
        )

    def store_codes(self, codes: Bytes) -> Path:
        return self.store(codes, NO_CELL)


@dataclass(frozen=True)
class Binned:
    path: Path  # each row's bin
    shape: BinShape
    filled: int | None = None  # the rows in bins of values, where small bins have been merged


@dataclass(frozen=True)
class Numbers:
    path: Path  # the centred unit-length column
    support: int
    effective: float

    def width(self, least: int) -> int:
        return int(self.support >= least)

    def effective_support(self, least: int) -> float:
        return self.effective

    def table(self, least: int) -> None:
        return None


@dataclass(frozen=True)
class Woes:
    path: Path  # each row's bin
    woes: WoeTable

    def width(self, least: int) -> int:
        return int(self.woes.support >= least)

    def effective_support(self, least: int) -> float:
        return self.woes.effective_support

    def table(self, least: int) -> Floats:
        return self.woes.entries[None]


@dataclass(frozen=True)
class Levels:
    path: Path  # each row's rank among the commonest levels; then the pool
    counts: Ints
    pooled: int

    def table(self, least: int) -> Floats:
        return encoding.dummies(*encoding.level_groups(self.counts, self.pooled, least))

    def width(self, least: int) -> int:
        return len(encoding.level_groups(self.counts, self.pooled, least)[1]) - 1

    def effective_support(self, least: int) -> float:
        return float(encoding.level_groups(self.counts, self.pooled, least)[1].min())


Encoded = Numbers | Levels | Woes


@dataclass(frozen=True)
class Profile:
    constant: bool
    coverage: float
    blurred_coverage: float  # what the other side may be told
    likely_codes: list[float]
    binned: Binned | None
    encoded: Encoded


def profile(column: Readable, preparation: Preparation) -> Profile:
    raw = column.read(preparation.lineup.rows())
    found = binned(raw, column, preparation) if preparation.bins else None
    if preparation.labelled and preparation.labelled.count < len(raw.numbers):
        raw = raw.take(preparation.labelled.places_in(preparation.lineup))
    values, rows = raw.as_missing(column.special), len(raw.numbers)
    present, finite = values.present(), values.finite()
    # The coverage that is told must go as the bins do, or less a bin it would show a small one.
    _, absent = np.unique(raw.numbers[np.isnan(values.numbers)], return_counts=True)
    unseen = int(absent[absent < SMALL_CELL].sum()) if len(present) >= SMALL_CELL else 0
    told = (
        len(present) + unseen
        if not found or found.filled is None or rows < preparation.lineup.count
        else found.filled
    )
    return Profile(
        _is_constant(raw.numbers),
        len(present) / rows,
        bins.blurred_coverage(told, rows),
        encoding.likely_codes(finite.present()) if raw.levels is None else [],
        found,
        encode(finite, preparation) if preparation.encodes else Numbers(Path(), 0, 0),
    )


def _is_constant(values: Floats) -> bool:
    """One value in every row, a blank counting as a value."""
    return all(
        np.array_equal(part, np.broadcast_to(values[0], part.shape), equal_nan=True)
        for part in (values[:64], values)
    )


def binned(raw: Values, column: Readable, preparation: Preparation) -> Binned:
    count, special, only = preparation.bins or 0, column.special, list[float | None]()
    chosen, sample = preparation.chosen, raw
    if chosen and chosen.count < len(raw.numbers):
        sample = raw.take(chosen.places_in(preparation.lineup))
    if preparation.is_fine and raw.levels is None and not column.cuts:
        definition, only, has_few = fine_bins.learn(sample, count, special)
        rule: BinRule = "values" if has_few else "cuts"
    else:
        definition = column.cuts or bins.learn(sample, count, special)
        rule = "levels" if preparation.is_fine and not column.cuts else "final"
    if not column.cuts and definition.value_bins > preparation.most_bins:
        definition, only = fine_bins.thinned(definition, sample, preparation.most_bins), []
        rule = "cuts" if rule == "values" else rule
    assigned, kinds, extents = definition.assign(raw), definition.kinds(), definition.extents()
    singles = [
        kind == "missing" or bool(e and (e.value, e.level) != (None, None))
        for kind, e in zip(kinds, extents, strict=True)
    ]
    for place, (extent, value) in enumerate(zip(extents, only, strict=False)):
        singles[place] = value is not None
        extents[place] = (
            Extent(extent.low, extent.high, value) if extent and rule == "values" else extent
        )
    remaining, is_coarse, filled = list(range(len(kinds))), False, None
    if rule == "final" and not column.cuts:
        counts = np.bincount(assigned, minlength=definition.size)
        remaining, target = bins.merge_small(counts)
        merged = counts[:-1][counts[:-1] < SMALL_CELL].sum()  # values that lost their own bin
        is_coarse = definition.is_coarse(counts) or bool(merged > counts[:-1].sum() / 2)
        assigned, rows = target.take(assigned), np.bincount(target, counts)
        filled = int(rows @ np.isin([kinds[i] for i in remaining], ("value", "other")))
        singles = [
            is_single and counts[i] == rows[target[i]] for i, is_single in enumerate(singles)
        ]
    shape = BinShape(
        rule,
        tuple(kinds[i] for i in remaining),
        tuple(extents[i] for i in remaining),
        tuple(bool(singles[i]) for i in remaining),
        is_coarse,
    )
    return Binned(preparation.store_codes(assigned), shape, filled)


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
