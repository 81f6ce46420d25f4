"""One pass over a feature's matched rows, leaving in scratch all that the later steps need."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from fedscreen.arrays import Array, Bytes, Floats, Ints
from fedscreen.config.limits import MAX_BINS
from fedscreen.crypto.randomness import Stream, derive
from fedscreen.features.encoded import Encoded, Levels, Numbers
from fedscreen.mpc.bin_sums import NO_BIN
from fedscreen.privacy import promise
from fedscreen.privacy.guards import SMALL_CELL, SUPPORT
from fedscreen.privacy.noise import Noise
from fedscreen.protocols.bin_counts import BinShape
from fedscreen.protocols.hidden_raw.strata import Strata
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.results.features import BinRule, Extent
from fedscreen.stats import bins, encoding, fine_bins, suspect_values
from fedscreen.stats.bins import Bins, Values
from fedscreen.stats.fine_bins import MOST_OFFSET
from fedscreen.store.pool import Workers
from fedscreen.store.scratch import store
from fedscreen.tables.features import Column

_MUCH = 1 / 4


@dataclass(frozen=True)
class Blurring:
    """What the participant needs to add noise to a feature's counts, and to place its cuts."""

    noise: Noise
    secret: bytes = field(repr=False)  # the same in every job
    reference: Ints  # people from all over its file, from whom bins are learnt whoever matched
    strangers: Ints  # rows of its file, for each group
    growth: Floats  # of the deviation, in each group
    test_strangers: Ints | None = None  # for the tests of support, by index among the rows read

    def for_tests_on(self, row_order: RowOrder) -> "Blurring":
        """They are drawn by rank in the file, so that the shuffle does not change who they are."""
        ranks = self.noise.of("tests").strangers(1, row_order.count)
        return replace(self, test_strangers=np.argpartition(row_order.rows(), ranks[0])[ranks])

    def cut_offsets(self, column: str) -> Ints:
        """The ranks by which each cut is moved: the same in every job."""
        stream = Stream(derive(self.secret, "cuts", column.casefold().encode()))
        return stream.below(2 * MOST_OFFSET + 1, 2 * MAX_BINS) - MOST_OFFSET

    def test_noise(self, column: str, strata: Array, count: int) -> Ints:
        """For each of so many strata in the tests of support, from the one that each row is in."""
        table = self.noise.of("tests", column.encode()).table(strata[self.test_strangers], count)
        return np.asarray(np.rint(table[0]), np.int64)


@dataclass(frozen=True)
class Read:
    """One column's values."""

    raw: Values  # in the common order, unless it `is_whole`
    reference: Values  # from which its bins are learnt
    strangers: Values
    is_whole: bool = False  # so every row of the file, in its order


@dataclass(frozen=True)
class Preparation:
    """How every feature of one side is read."""

    row_order: RowOrder
    bins: int | None  # None if the job counts no bins
    scratch: Path
    is_fine: bool = False
    encodes: bool = True  # on WOE, the bins are all that is needed
    chosen: RowOrder | None = None  # if exact bins are to be learnt from only these of its rows
    training: RowOrder | None = None  # if only these count for more than the bins
    is_by_position: bool = False  # whether to store a value for each position, or for each row
    most_bins: int = MAX_BINS  # of values or levels
    blurring: Blurring | None = None

    def read(self, column: Column) -> Read:
        if self.blurring is None:
            raw = column.read(self.row_order.rows())
            return Read(raw, self.among(raw, self.chosen), raw.take(np.arange(0)))
        reference = self.blurring.reference
        strangers = self.blurring.strangers.ravel()
        # If only bins are needed, of much of the file, it is quicker to put those in order.
        if not self.encodes and self.row_order.count > _MUCH * column.source.count:
            whole = column.read()
            return Read(whole, whole.take(reference), whole.take(strangers), is_whole=True)
        rows = self.row_order.rows()
        found = column.read(np.concatenate([rows, reference, strangers]))
        parts = np.split(found.numbers, [len(rows), len(rows) + len(reference)])
        raw, of_reference, of_strangers = (Values(part, found.levels) for part in parts)
        return Read(raw, of_reference, of_strangers)

    def among(self, raw: Values, some: RowOrder | None) -> Values:
        if some and some.count < self.row_order.count:
            return raw.take(some.positions_in(self.row_order))
        return raw

    def store(self, values: Array, blank: float = 0) -> Path:
        if self.is_by_position:
            values = self.row_order.spread(values, blank)
        return store(self.scratch, values)

    def store_codes(self, codes: Bytes) -> Path:
        return self.store(codes, NO_BIN)


@dataclass(frozen=True)
class Binned:
    path: Path  # each row's bin
    shape: BinShape
    noise: Floats | None = None  # groups × bins


@dataclass(frozen=True)
class Profile:
    likely_codes: list[float]
    binned: Binned | None  # if bins are counted
    encoded: Encoded | None  # on raw values
    is_constant: bool = False
    coverage: float = 1
    strata: Strata | None = None  # in place of those two, where the match is unknown


def profile(column: Column, preparation: Preparation) -> Profile:
    read = preparation.read(column)
    raw = read.reference if read.is_whole else preparation.among(read.raw, preparation.training)
    values = raw.as_missing(column.special)
    codes = suspect_values.likely_codes(values.finite().present()) if raw.levels is None else []
    bins_found = binned(read, column, preparation)
    if preparation.encodes and preparation.blurring:
        noisy = _from_noisy_counts(column.name, values, preparation, preparation.blurring)
        return Profile(codes, bins_found, *noisy)
    return Profile(
        likely_codes=codes,
        binned=bins_found,
        encoded=encode(values.finite(), preparation) if preparation.encodes else None,
        is_constant=_is_constant(raw.numbers),
        coverage=len(values.present()) / len(values.numbers),
    )


def own_widths(columns: Sequence[Column], rows: RowOrder, workers: Workers) -> list[int]:
    """The columns that each would take over these rows, on raw values."""
    preparation = Preparation(rows, None, workers.scratch)
    return list(workers.map(_width, ((column, preparation) for column in columns)))


def _width(column: Column, preparation: Preparation) -> int:
    encoded = encode(preparation.read(column).raw.as_missing(column.special).finite(), preparation)
    encoded.path.unlink()
    return encoded.width(SUPPORT)


def _is_constant(values: Floats) -> bool:
    """One value in every row, a blank counting as a value. The first few rows usually settle it."""
    return all(
        np.array_equal(part, np.broadcast_to(values[0], part.shape), equal_nan=True)
        for part in (values[:64], values)
    )


def _from_noisy_counts(
    name: str, values: Values, preparation: Preparation, blurring: Blurring
) -> tuple[Encoded, bool, float]:
    """Its columns, whether it is constant, and its coverage, all from one noisy table.

    The table counts the blanks and then each level. Of a number it counts the blanks, the commonest
    value with any infinity, and all other values.
    """
    deviation = blurring.noise.deviation
    finite = values.finite()
    rows = len(values.numbers)
    if values.levels is None:
        numbers = values.numbers
        is_other = np.isfinite(numbers) & (numbers != encoding.commonest(finite.present()))
        strata = (~np.isnan(numbers)).view(np.uint8) + is_other
        exact = np.array([np.count_nonzero(strata == stratum) for stratum in range(3)])
    else:
        strata = _blank_first(values)
        exact = np.bincount(strata, minlength=len(values.levels) + 1)
    table = exact + blurring.test_noise(name, strata, len(exact))

    margin = promise.margin(deviation, rows)
    of_one_value = table[:2] if values.levels is None else table
    coverage = 1.0 if table[0] <= margin else max(1 - int(table[0]) / rows, 0)
    encoded = encode(finite, preparation, table, deviation)
    if isinstance(encoded, Numbers):
        is_sure = table[2] >= promise.surely_some(0, deviation)
        encoded = replace(encoded, support=int(table[2]) if is_sure else 0)
    return encoded, bool(of_one_value.max() >= rows - margin), coverage


def binned(read: Read, column: Column, preparation: Preparation) -> Binned | None:
    """Each row's bin, with the noise for their counts."""
    if not preparation.bins:
        return None
    definition, shape = _learn_bins(read.reference, column, preparation, preparation.bins)
    noise = None
    if blurring := preparation.blurring:
        strangers = definition.assign(read.strangers).reshape(blurring.strangers.shape)
        of_column = blurring.noise.of("bins", column.name.encode())
        noise = of_column.table(strangers, definition.size, blurring.growth[:, None])
    codes = definition.assign(read.raw)
    if read.is_whole:
        codes = codes.take(preparation.row_order.rows())
    return Binned(preparation.store_codes(codes), shape, noise)


def _learn_bins(
    sample: Values, column: Column, preparation: Preparation, count: int
) -> tuple[Bins, BinShape]:
    offsets = preparation.blurring.cut_offsets(column.name) if preparation.blurring else None
    sole_values: list[float | None] = []  # of each bin that holds only one
    if preparation.is_fine and sample.levels is None and not column.cuts:
        definition, sole_values, has_few = fine_bins.learn(sample, count, column.special, offsets)
        rule: BinRule = "values" if has_few else "cuts"
    else:
        least = SMALL_CELL + fine_bins.extra_rows(offsets)
        definition = column.cuts or bins.learn(sample, count, column.special, least=least)
        rule = "levels" if preparation.is_fine and not column.cuts else "final"
    if not column.cuts and definition.value_bins > preparation.most_bins:
        definition = fine_bins.thinned(definition, sample, preparation.most_bins)
        sole_values = []
        rule = "cuts" if rule == "values" else rule

    kinds = definition.kinds()
    extents = definition.extents()
    singles = [
        kind == "missing" or bool(extent and (extent.value, extent.level) != (None, None))
        for kind, extent in zip(kinds, extents, strict=True)
    ]
    for index, (extent, value) in enumerate(zip(extents, sole_values, strict=False)):
        singles[index] = value is not None
        if extent and rule == "values":
            extents[index] = Extent(extent.low, extent.high, value)
    shape = BinShape(rule, tuple(kinds), tuple(extents), tuple(singles), column.missing_words)
    return definition, shape


def encode(
    values: Values, preparation: Preparation, noisy: Ints | None = None, deviation: float = 0
) -> Numbers | Levels:
    """Its raw values as columns. Any `noisy` counts, the blanks' first, rank a text's levels."""
    if values.levels is None:
        column = encoding.standardise(values.numbers)
        present = values.present()
        support = int(np.count_nonzero(present != encoding.commonest(present)))
        return Numbers(preparation.store(column), support, encoding.effective_support(column))
    levels = _blank_first(values)
    counts = np.bincount(levels, minlength=len(values.levels) + 1)
    ranking = counts if noisy is None else noisy
    common = bins.frequent(ranking, 1)
    rank = np.full(len(counts), len(common), np.uint8)
    rank[common] = range(len(common))
    by_rank = np.bincount(rank, counts, len(common) + 1).astype(np.int64)
    return Levels(preparation.store_codes(rank[levels]), by_rank, ranking[common], deviation)


def _blank_first(text: Values) -> Ints:
    """Each row's level counted from 1, or 0 for a blank."""
    return np.asarray(np.nan_to_num(text.numbers, nan=-1) + 1, np.intp)
