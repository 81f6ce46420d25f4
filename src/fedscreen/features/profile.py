"""One pass over a feature's matched rows, leaving in scratch all that the later steps need."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from fedscreen.arrays import Array, Bytes, Floats, Ints
from fedscreen.config.limits import MAX_BINS
from fedscreen.crypto.randomness import Stream, derive
from fedscreen.mpc.cell_product import NO_CELL
from fedscreen.privacy import promise
from fedscreen.privacy.guards import SMALL_CELL
from fedscreen.privacy.noise import Noise
from fedscreen.protocols.bin_counts import BinShape
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix.woe_tables import WoeTable
from fedscreen.results.records import BinRule, Extent
from fedscreen.stats import bins, encoding, fine_bins
from fedscreen.stats.bins import Values
from fedscreen.stats.fine_bins import MOST_OFFSET
from fedscreen.store.scratch import store
from fedscreen.tables.features import Column


@dataclass(frozen=True)
class Read:
    """One column."""

    raw: Values  # in the lineup
    reference: Values
    strangers: Values


@dataclass(frozen=True)
class Blurring:
    """What the participant needs to add noise to a feature's counts, and to place its cuts."""

    noise: Noise
    secret: bytes = field(repr=False)  # the same in every job
    reference: Ints  # people from all over its file, from whom bins are learnt whoever matched
    strangers: Ints  # rows of its file, for each group
    growth: Floats  # of the deviation, in each group
    testing: Ints | None = None  # the strangers in tests of support, by position among the rows

    def for_tests_on(self, row_order: RowOrder) -> "Blurring":
        ranks = self.noise.of("tests").strangers(1, row_order.count)
        return replace(self, testing=np.argpartition(row_order.rows(), ranks[0])[ranks])

    def offsets(self, column: str) -> Ints:
        stream, most = Stream(derive(self.secret, "cuts", column.casefold().encode())), MOST_OFFSET
        return stream.below(2 * most + 1, 2 * MAX_BINS) - most

    def of_tests(self, column: str, codes: Array, cells: int) -> Ints:
        """For the table that those tests read, from each row's cell."""
        table = self.noise.of("tests", column.encode()).table(codes[self.testing], cells)
        return np.asarray(np.rint(table[0]), np.int64)


@dataclass(frozen=True)
class Preparation:
    row_order: RowOrder
    bins: int | None  # None if the job counts no bins
    scratch: Path
    is_fine: bool = False
    encodes: bool = True  # on WOE, the bins are all that is needed
    chosen: RowOrder | None = None  # if exact bins are to be learnt from only these of its rows
    labelled: RowOrder | None = None  # if only these count for more than the bins
    is_by_place: bool = False  # whether to store a value for each place, or only for each row
    most_bins: int = MAX_BINS  # of values or levels
    blurring: Blurring | None = None

    @property
    def deviation(self) -> float:
        return self.blurring.noise.deviation if self.blurring else 0

    def read(self, column: Column) -> Read:
        rows, blurring = self.row_order.rows(), self.blurring
        if blurring is None:
            raw = column.read(rows)
            return Read(raw, self.among(raw, self.chosen), raw.take(rows[:0]))
        found = column.read(np.concatenate([rows, blurring.reference, blurring.strangers.ravel()]))
        parts = np.split(found.numbers, [len(rows), len(rows) + len(blurring.reference)])
        return Read(*(Values(part, found.levels) for part in parts))

    def among(self, raw: Values, some: RowOrder | None) -> Values:
        if some and some.count < self.row_order.count:
            return raw.take(some.positions_in(self.row_order))
        return raw

    def store(self, values: Array, blank: float = 0) -> Path:
        return store(
            self.scratch, self.row_order.spread(values, blank) if self.is_by_place else values
        )

    def store_codes(self, codes: Bytes) -> Path:
        return self.store(codes, NO_CELL)


@dataclass(frozen=True)
class Binned:
    path: Path  # each row's bin
    shape: BinShape
    noise: Floats | None = None  # groups × bins


@dataclass(frozen=True)
class Numbers:
    path: Path  # the centred unit-length column
    support: int  # the values that differ from its commonest, with any noise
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
    counts: Ints  # of each of those
    noisy: Ints  # the same, less the pool, which alone decide what is pooled
    deviation: float

    def table(self, least: int) -> Floats:
        return encoding.dummies(*self._groups(least))

    def width(self, least: int) -> int:
        return len(self._groups(least)[1]) - 1

    def effective_support(self, least: int) -> float:
        return float(self._groups(least)[1].min())

    def _groups(self, least: int) -> tuple[Ints, Floats]:
        group = encoding.level_groups(self.noisy, int(self.counts.sum()), least, self.deviation)
        return group, np.bincount(group, self.counts).astype(np.float64)


Encoded = Numbers | Levels | Woes


@dataclass(frozen=True)
class Profile:
    constant: bool
    coverage: float
    encoded: Encoded
    likely_codes: list[float]
    binned: Binned | None


def profile(column: Column, preparation: Preparation) -> Profile:
    read = preparation.read(column)
    raw = preparation.among(read.raw, preparation.labelled)
    values = raw.as_missing(column.special)
    codes = encoding.likely_codes(values.finite().present()) if raw.levels is None else []
    found = binned(read, column, preparation)
    if preparation.encodes and preparation.blurring:
        noisy = _noisy(column.name, values, preparation, preparation.blurring)
        return Profile(*noisy, codes, found)
    encoded = encode(values.finite(), preparation) if preparation.encodes else Numbers(Path(), 0, 0)
    coverage = len(values.present()) / len(values.numbers)
    return Profile(_is_constant(raw.numbers), coverage, encoded, codes, found)


def _is_constant(values: Floats) -> bool:
    """One value in every row, a blank counting as a value."""
    return all(
        np.array_equal(part, np.broadcast_to(values[0], part.shape), equal_nan=True)
        for part in (values[:64], values)
    )


def _noisy(
    name: str, values: Values, preparation: Preparation, blurring: Blurring
) -> tuple[bool, float, Encoded]:
    """Constancy, coverage and columns, from one noisy table whose first cell is the blanks."""
    deviation, finite, rows = preparation.deviation, values.finite(), len(values.numbers)
    cells, size = values.numbers, len(values.levels or ()) + 1
    if values.levels is None:  # the commonest number or an infinity, and then all others
        is_other = np.isfinite(cells) & (cells != encoding.commonest(finite.present()))
        cells, size = np.where(np.isnan(cells), np.nan, is_other), 3
    codes = (np.nan_to_num(cells, nan=-1) + 1).astype(np.intp)
    table = np.bincount(codes, minlength=size) + blurring.of_tests(name, codes, size)
    margin = promise.margin(deviation, rows)
    is_constant = bool(table[: 2 if values.levels is None else None].max() >= rows - margin)
    coverage = 1.0 if table[0] <= margin else max(1 - int(table[0]) / rows, 0)
    encoded = encode(finite, preparation, table)
    if isinstance(encoded, Numbers):
        is_sure = table[2] >= promise.surely_some(0, deviation)
        encoded = replace(encoded, support=int(table[2]) if is_sure else 0)
    return is_constant, coverage, encoded


def binned(read: Read, column: Column, preparation: Preparation) -> Binned | None:
    if not (count := preparation.bins):
        return None
    sample, blurring, only = read.reference, preparation.blurring, list[float | None]()
    offsets = blurring.offsets(column.name) if blurring else None
    if preparation.is_fine and sample.levels is None and not column.cuts:
        definition, only, has_few = fine_bins.learn(sample, count, column.special, offsets)
        rule: BinRule = "values" if has_few else "cuts"
    else:
        least = SMALL_CELL + fine_bins.extra_rows(offsets)
        definition = column.cuts or bins.learn(sample, count, column.special, least=least)
        rule = "levels" if preparation.is_fine and not column.cuts else "final"
    if not column.cuts and definition.value_bins > preparation.most_bins:
        definition, only = fine_bins.thinned(definition, sample, preparation.most_bins), []
        rule = "cuts" if rule == "values" else rule
    kinds, extents = definition.kinds(), definition.extents()
    singles = [
        kind == "missing" or bool(e and (e.value, e.level) != (None, None))
        for kind, e in zip(kinds, extents, strict=True)
    ]
    for place, (extent, value) in enumerate(zip(extents, only, strict=False)):
        singles[place] = value is not None
        extents[place] = (
            Extent(extent.low, extent.high, value) if extent and rule == "values" else extent
        )
    shape, noise = BinShape(rule, tuple(kinds), tuple(extents), tuple(singles)), None
    if blurring:
        strangers = definition.assign(read.strangers).reshape(blurring.strangers.shape)
        own = blurring.noise.of("bins", column.name.encode())
        noise = own.table(strangers, definition.size, blurring.growth[:, None])
    return Binned(preparation.store_codes(definition.assign(read.raw)), shape, noise)


def encode(values: Values, preparation: Preparation, noisy: Ints | None = None) -> Numbers | Levels:
    """Of a text, any `noisy` counts rank the levels. Blank is the first."""
    if values.levels is None:
        column, present = encoding.standardise(values.numbers), values.present()
        support = int(np.count_nonzero(present != encoding.commonest(present)))
        return Numbers(preparation.store(column), support, encoding.effective_support(column))
    codes = (np.nan_to_num(values.numbers, nan=-1) + 1).astype(np.intp)
    counts = np.bincount(codes, minlength=len(values.levels) + 1)
    ranking, deviation = (counts, 0.0) if noisy is None else (noisy, preparation.deviation)
    common = bins.frequent(ranking, 1)
    rank = np.full(len(counts), len(common), np.uint8)
    rank[common] = range(len(common))
    by_rank = np.bincount(rank, counts, len(common) + 1).astype(np.int64)
    return Levels(preparation.store_codes(rank[codes]), by_rank, ranking[common], deviation)
