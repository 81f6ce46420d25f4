"""Shares of the joint correlation matrix of WOE columns, from lookups in every position.

The initiator has each feature's table of WOE, about centred and scaled from the counts, and the
participant has each row's bin. Neither learns anything: no WOE, no merge of bins, and no match.

1. `mpc.lookup` shares each of the participant's columns, which are zero off the match. A feature
   that was not chosen has a table of zeros.
2. The initiator encrypts its own columns and its shares. The participant adds its shares to those
   ciphertexts, and `mpc.bin_sums` shares each column's sum in each bin.
3. Those sums are shifted down, and a second, small product weights them by the tables.
4. The rows of the chosen features move into the slots.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedscreen.arrays import Ints, Words
from fedscreen.mpc import bin_sums, lookup, product, top_bytes, weighted_sum, words
from fedscreen.mpc.bin_sums import BinSummer, ColumnHolder
from fedscreen.mpc.blocks import Matrix, Reader, picked, stacked
from fedscreen.mpc.flags import SHIFT_BYTES, shifted_down
from fedscreen.mpc.private import Private, derived, owned
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import LIFT_BYTES, Arithmetic, Shared
from fedscreen.mpc.words import WordShares
from fedscreen.privacy.guards import SMALL_CELL
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix import slot_filling
from fedscreen.protocols.matrix.layout import Layout, ranges
from fedscreen.protocols.matrix.woe_tables import OwnColumns, WoeTable, WoeValues

VIF_ERROR = 1e-8  # of a correlation
# A sum times a table's entry stands at 2^61, like any other correlation in words.
_SUM_BITS = 35
_WEIGHT_BITS = 26
_MATRIX_BITS = _SUM_BITS + _WEIGHT_BITS
# The entries are whole already. Each is under 2^26, and a table has at most 2^7 of them.
_WEIGHTING = product.FixedPoint(x_bits=_SUM_BITS, y_bits=0, y_norm=2**30)
_BINS_PER_PRODUCT = 8192  # two blocks
_STAGE = "Encrypted product"


@dataclass(frozen=True)
class Precision:
    """Values stand as high in a word as their sums allow, so that the low bytes can stay behind."""

    positions: int
    error: float  # of a correlation
    crowding: float = 1  # the most positions in a bin, for each row that its WOE was scaled on

    @classmethod
    def for_vif(cls, positions: int) -> "Precision":
        """Within `VIF_ERROR`, even if nearly all lie in a bin that the match hardly has."""
        return cls(positions, VIF_ERROR, crowding=positions / SMALL_CELL)

    @classmethod
    def for_gain(cls, positions: int) -> "Precision":
        """The root of a χ² is √positions times a correlation, so it errs by at most 2.2e-4.

        The worst crowding multiplies a correlation's error by √(positions / 10), to 7e-5. Under
        100,000 positions the error stays as it is there.
        """
        return cls(positions, min(7e-7, 2.2e-4 / math.sqrt(positions)))

    @property
    def value_bits(self) -> int:
        """A column of length 1 sums to at most √positions, which must stay under 2^62."""
        return min(61 - self.positions.bit_length() // 2, 53)

    @property
    def word_bytes(self) -> int:
        """Every position in a bin adds its noise to the bin's sum, whether it matched or not."""
        return top_bytes.fewest(self._noise / math.sqrt(self.crowding))

    @property
    def lookup_bytes(self) -> lookup.WordBytes:
        return lookup.WordBytes.within(self._noise, self.positions)

    @property
    def sums(self) -> product.FixedPoint:
        return product.FixedPoint(x_bits=self.value_bits, word_bytes=self.word_bytes)

    @property
    def _noise(self) -> float:
        """Five independent roundings of words on the link may each add this, as 1/√5 is 0.45."""
        return 0.45 * self.error * 2.0**self.value_bits


@dataclass(frozen=True)
class ByLookup:
    """A `WoeBuilder`."""

    precision: Precision
    keeps_values: bool = False  # for the gain

    @property
    def scored_positions(self) -> int:
        return self.precision.positions

    def error(self, tables: Collection[WoeTable]) -> float:
        """Of the worst correlation."""
        return self.precision.error

    def share(
        self,
        session: Session,
        end: BinSummer,
        ours: Private[OwnColumns],
        offered: Layout,
        layout: Layout,
    ) -> "LookedUpShares":
        """The participant's features go by their position in its offer, as they do in `end`."""
        arithmetic = session.once(Arithmetic)
        precision = self.precision
        split = layout.width("initiator")
        order = [f for kind in slot_filling.kinds(offered, layout, None) for f in kind.fields]
        # The matrix is symmetric, so a feature's bins need no column after its own.
        needs = (split + 1 + np.argsort(order)).tolist()
        sizes = precision.lookup_bytes

        # Steps 1 and 2.
        weights: Private[list[Ints]] = None
        if isinstance(end, ColumnHolder):
            ours = owned(ours)
            weights = _rounded(ours.tables, end.sizes)
            shift = precision.value_bits - _WEIGHT_BITS
            entries = [(weights[feature] << shift).view(np.uint64) for feature in order]
            mask = ours.multiplied.mask_column()
            found = lookup.initiate(session, mask, entries, sizes, self.keeps_values)
            own = ours.rows.zero_padded(_in_words(ours.columns, precision))
            sums = end.share(stacked([own, found.on_match]), precision.sums, _STAGE, needs)
        else:
            files = [end.files[feature] for feature in order]
            positions = precision.positions
            found = lookup.participate(session, files, positions, sizes, self.keeps_values)
            nothing = np.broadcast_to(np.uint64(0), (split, positions))
            addend = stacked([nothing, found.on_match])
            sums = end.share(split + len(order), precision.sums, addend, needs)

        # Steps 3 and 4.
        table = _by_slot(session, sums, end.sizes, order, needs, weights, layout)
        rows = {feature: table[split + index][None] for index, feature in enumerate(order)}
        chosen = ours and ours.tables
        corner = slot_filling.fill(arithmetic, rows, offered, layout, chosen).mirrored()
        both = arithmetic.lift(WordShares.concatenate([table[:split].transpose(), corner], axis=1))
        return LookedUpShares(both[:, :split], both[:, split:], found.on_all_rows, order, precision)

    def traffic(self, offered: Layout, layout: Layout, bins: Sequence[int]) -> int:
        """The bytes of `share`, for features with about so many bins."""
        precision = self.precision
        split = layout.width("initiator")
        slots = layout.width("participant")
        total = lookup.traffic(len(bins), sum(bins), precision.positions, precision.lookup_bytes)
        total += product.ciphertext_traffic(split + len(bins), precision.positions, precision.sums)
        total += 8 * sum(bins) * (split + len(bins) // 2)  # the sums that are needed
        total += _weighting_traffic(bins, range(split + 1, split + 1 + len(bins)), slots)
        total += slot_filling.traffic(offered, layout, slots)
        return total + slots * (split + slots) * LIFT_BYTES

    def scoring_traffic(self, bins: Sequence[int], slots: int, features: int, models: int) -> int:
        """The bytes of weighted sums of `values`, which has the whole offer."""
        precision = self.precision
        return weighted_sum.traffic(len(bins), models, precision.positions, precision.word_bytes)


@dataclass(frozen=True)
class LookedUpShares:
    """The participant's rows of the matrix, one for each slot, and what scoring needs."""

    cross: Shared  # against the initiator's columns
    corner: Shared  # against its own
    on_all_rows: Matrix | None  # if kept: shares of the WOE at every position, matched or not
    order: list[int]  # the feature in each of those columns
    precision: Precision

    def values(
        self,
        session: Session,
        rows: RowOrder,
        tables: Private[Mapping[int, WoeTable]],
        most_features: int,
    ) -> WoeValues:
        """At least the initiator's rows, and the features that it has tables for."""
        unit = 2.0**-self.precision.value_bits
        units = derived(tables, lambda tables: {f: (self.order.index(f), unit) for f in tables})
        places = rows.at() if session.initiating else None
        shares = owned(self.on_all_rows)
        return WoeValues(shares, self.precision.word_bytes, units, places, is_joined=False)


def with_last(
    session: Session,
    end: BinSummer,
    ours: Private[OwnColumns],
    layout: Layout,
    precision: Precision,
) -> Shared:
    """Slots × 1: the products with the initiator's last column alone, which need no lookup."""
    weights = ours and _rounded(ours.tables, end.sizes)
    if isinstance(end, ColumnHolder):
        ours = owned(ours)
        last = picked(_in_words(ours.columns, precision), [ours.columns.shape[0] - 1])
        sums = end.share(ours.rows.zero_padded(last), precision.sums, _STAGE)
    else:
        sums = end.share(1, precision.sums)
    offer = range(len(end.sizes))
    table = _by_slot(session, sums, end.sizes, offer, [1] * len(offer), weights, layout)
    return session.once(Arithmetic).lift(table.transpose())


def traffic_with_last(slots: int, bins: Sequence[int], precision: Precision) -> int:
    """The bytes of `with_last`."""
    summing = bin_sums.traffic(1, sum(bins), precision.positions, precision.sums)
    return summing + _weighting_traffic(bins, [1] * len(bins), slots)


def _rounded(tables: Mapping[int, WoeTable], sizes: Sequence[int]) -> list[Ints]:
    """Each feature's table, rounded once so that both of a product's factors are one column."""
    entries = (tables[f].entries if f in tables else np.zeros(n) for f, n in enumerate(sizes))
    return [words.encode(table, _WEIGHT_BITS).view(np.int64) for table in entries]


def _in_words(matrix: Matrix, precision: Precision) -> Reader:
    return Reader(matrix.shape, partial(_read_words, matrix, precision.value_bits))


def _read_words(matrix: Matrix, bits: int, columns: slice, rows: slice) -> Words:
    return words.encode(matrix[columns, rows], bits)


def _batches(sizes: Sequence[int]) -> list[range]:
    """Runs of features that have about `_BINS_PER_PRODUCT` bins between them."""
    batch_of = (np.cumsum(sizes) - 1) // _BINS_PER_PRODUCT
    return ranges(np.bincount(batch_of).tolist())


def _by_slot(
    session: Session,
    sums: WordShares,
    sizes: Sequence[int],
    order: Sequence[int],
    needs: Sequence[int],
    weights: Private[Sequence[Ints]],
    layout: Layout,
) -> WordShares:
    """From bins × columns to columns × slots, for so many columns as each feature `needs`."""
    arithmetic = session.once(Arithmetic)
    bins_of = ranges(sizes)
    table = WordShares.zeros(sums.shape[1], len(layout.participant), bits=_MATRIX_BITS)
    for batch in _batches([sizes[feature] for feature in order]):
        features = order[batch.start : batch.stop]
        bins = [index for feature in features for index in bins_of[feature]]
        some = shifted_down(arithmetic, sums[bins, : needs[features[-1]]].transpose(), _SUM_BITS)
        own_weights = None if weights is None else {f: weights[f] for f in features}
        table[: len(some)] += _weighted(session, some, own_weights, list(layout.participant))
    return table


def _weighting_traffic(bins: Sequence[int], needs: Sequence[int], slots: int) -> int:
    """The bytes of `_by_slot`."""
    total = 0
    for batch in _batches(bins):
        width = needs[batch[-1]]
        rows = sum(bins[batch.start : batch.stop])
        total += product.traffic(width, slots, rows) + SHIFT_BYTES * width * rows
    return total


def _weighted(
    session: Session, sums: WordShares, weights: Private[Mapping[int, Ints]], slots: list[int]
) -> WordShares:
    """From columns × the bins of some features to columns × slots. Other slots get zero."""
    if weights is None:
        found = product.encrypt(session, sums.raw, len(slots), _WEIGHTING).unopened
        return WordShares(found.raw, _MATRIX_BITS)
    bins_of = dict(zip(weights, ranges(map(len, weights.values())), strict=True))
    by_slot = np.zeros((len(slots), sums.shape[1]), np.int64)
    of_our_share = np.zeros((len(sums), len(slots)), np.uint64)
    for slot, feature in enumerate(slots):
        if feature in weights:
            by_slot[slot, bins_of[feature]] = weights[feature]
            of_our_share[:, slot] = sums.raw[:, bins_of[feature]] @ weights[feature].view(np.uint64)
    found = product.evaluate(session, by_slot, len(sums), _WEIGHTING).unopened
    return WordShares(found.raw.T + of_our_share, _MATRIX_BITS)
