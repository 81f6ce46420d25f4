"""Shares of the joint correlation matrix of WOE columns, under any kind of match.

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
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedscreen.arrays import Ints, Words
from fedscreen.mpc import exact_product, lookup, product, top_bytes, words
from fedscreen.mpc.bin_sums import BinSummer, ColumnHolder
from fedscreen.mpc.blocks import Matrix, Reader, stacked
from fedscreen.mpc.flags import SHIFT_BYTES, shifted_down
from fedscreen.mpc.oblivious import TRANSFERS
from fedscreen.mpc.private import Private, owned
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import LIFT_BYTES, Arithmetic, Shared
from fedscreen.mpc.words import WordShares
from fedscreen.privacy.guards import SMALL_CELL
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix import slot_filling
from fedscreen.protocols.matrix.layout import Layout, ranges
from fedscreen.protocols.matrix.woe_tables import WoeTable

VIF_ERROR = 1e-8  # of a correlation
# A sum times a table's entry stands at 2^61, like any other correlation in words.
_SUM_BITS = 35
_WEIGHT_BITS = 26
_MATRIX_BITS = _SUM_BITS + _WEIGHT_BITS
# The entries are whole already. Each is under 2^26, and a table has at most 2^7 of them.
_WEIGHTING = product.FixedPoint(x_bits=_SUM_BITS, y_bits=0, y_norm=2**30)
_BINS_PER_PRODUCT = 8192  # two blocks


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
class WoeShares:
    """The participant's rows of the matrix, one for each slot, and what scoring needs."""

    cross: Shared  # against the initiator's columns
    corner: Shared  # against its own
    values: Matrix | None  # if kept: shares of the WOE at every position, matched or not
    table_columns: list[int]  # the feature in each column of `values`
    precision: Precision


def share(
    session: Session,
    row_order: RowOrder,
    *,
    end: BinSummer,
    tables: Private[Mapping[int, WoeTable]],
    own: Private[Matrix],
    offered: Layout,
    layout: Layout,
    precision: Precision,
    keeps_values: bool = False,
) -> WoeShares:
    """The participant's features go by their position in its offer, as they do in `end`.

    `tables` are of the chosen features only, and `own` are the initiator's columns.
    """
    arithmetic = session.once(Arithmetic)
    split = layout.width("initiator")
    order = slot_filling.order(offered, layout)
    # The matrix is symmetric, so a feature's bins need no column after its own.
    needs = (split + 1 + np.argsort(order)).tolist()
    sizes = precision.lookup_bytes

    # Steps 1 and 2.
    weights: Private[list[Ints]] = None
    if isinstance(end, ColumnHolder):
        weights = _rounded(owned(tables), end.sizes)
        shift = precision.value_bits - _WEIGHT_BITS
        entries = [(weights[feature] << shift).view(np.uint64) for feature in order]
        found = lookup.initiate(session, row_order.mask_column(), entries, sizes, keeps_values)
        in_words = Reader(owned(own).shape, partial(_read_words, owned(own), precision.value_bits))
        columns = stacked([in_words, found.on_match])
        sums = end.share(columns, precision.sums, "Encrypted product", needs)
    else:
        files = [end.files[feature] for feature in order]
        found = lookup.participate(session, files, row_order.positions, sizes, keeps_values)
        nothing = np.broadcast_to(np.uint64(0), (split, row_order.positions))
        sums = end.share(
            split + len(order), precision.sums, stacked([nothing, found.on_match]), needs
        )

    # Step 3, which gives all columns × slots.
    bins_of = ranges(end.sizes)
    table = WordShares.zeros(split + len(order), len(layout.participant), bits=_MATRIX_BITS)
    for batch in _batches([end.sizes[feature] for feature in order]):
        features = order[batch.start : batch.stop]
        bins = [index for feature in features for index in bins_of[feature]]
        some = shifted_down(arithmetic, sums[bins, : split + batch.stop].transpose(), _SUM_BITS)
        own_weights = None if weights is None else {f: weights[f] for f in features}
        table[: len(some)] += _weighted(session, some, own_weights, list(layout.participant))

    # Step 4.
    rows = {feature: table[split + index][None] for index, feature in enumerate(order)}
    corner = slot_filling.fill(arithmetic, rows, offered, layout, tables).mirrored()
    both = arithmetic.lift(WordShares.concatenate([table[:split].transpose(), corner], axis=1))
    return WoeShares(
        cross=both[:, :split],
        corner=both[:, split:],
        values=found.on_all_rows,
        table_columns=order,
        precision=precision,
    )


def traffic(offered: Layout, layout: Layout, precision: Precision, bins: int) -> int:
    """The bytes of `share`, for features of about so many bins."""
    split = layout.width("initiator")
    slots = layout.width("participant")
    features = len(offered.participant)
    total = lookup.traffic(features, features * bins, precision.positions, precision.lookup_bytes)
    total += product.ciphertext_traffic(split + features, precision.positions, precision.sums)
    total += 8 * features * bins * (split + features // 2)  # the sums that are needed
    for batch in _batches([bins] * features):
        width = split + batch.stop
        rows = len(batch) * bins
        total += product.traffic(width, slots, rows) + SHIFT_BYTES * width * rows
    total += slot_filling.traffic(offered, layout, slots)
    return total + slots * (split + slots) * LIFT_BYTES


def scaling_traffic(layout: Layout) -> int:
    """The bytes of centring and scaling those rows on shares, about."""
    split = layout.width("initiator")
    slots = layout.width("participant")
    # Two factors meet each row, and then each row of the corner. Committing to them is the rest.
    multiplied = 2 * (split + slots) + 2 * slots + 100
    return exact_product.traffic(slots, slots, 1) + slots * TRANSFERS * multiplied


def _rounded(tables: Mapping[int, WoeTable], sizes: Sequence[int]) -> list[Ints]:
    """Each feature's table, rounded once so that both of a product's factors are one column."""
    entries = (tables[f].entries if f in tables else np.zeros(n) for f, n in enumerate(sizes))
    return [words.encode(table, _WEIGHT_BITS).view(np.int64) for table in entries]


def _read_words(matrix: Matrix, bits: int, columns: slice, rows: slice) -> Words:
    return words.encode(matrix[columns, rows], bits)


def _batches(sizes: Sequence[int]) -> list[range]:
    """Runs of features that have about `_BINS_PER_PRODUCT` bins between them."""
    batch_of = (np.cumsum(sizes) - 1) // _BINS_PER_PRODUCT
    return ranges(np.bincount(batch_of).tolist())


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
