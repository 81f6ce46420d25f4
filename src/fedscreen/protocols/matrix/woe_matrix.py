"""Shares of the joint correlation matrix of WOE columns, under any kind of match.

The initiator has each feature's table of WOE, about centred and scaled from the counts, and the
participant has each row's bin. It learns no WOE, and no merge.

1. `mpc.lookup` gives shares of each of the participant's columns z, which are zero off the match.
2. The initiator encrypts its own columns and its shares. The participant adds its shares to those
   ciphertexts, and evaluates with its bins' 0/1 columns. That shares each column's sum in each bin.
3. Those sums are shifted down, and a second, small product weights them by the tables of the
   features in the slots.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fedscreen.arrays import Ints, Words
from fedscreen.mpc import cell_product, exact_product, lookup, product, top_bytes
from fedscreen.mpc.cell_product import Encryptor
from fedscreen.mpc.compaction import SHIFT_BYTES, shifted_down
from fedscreen.mpc.oblivious import TRANSFERS
from fedscreen.mpc.product import Matrix
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import LIFT_BYTES, Arithmetic, Shared
from fedscreen.privacy.guards import SMALL_CELL
from fedscreen.protocols.match.row_order import Mask, RowOrder
from fedscreen.protocols.matrix import slots
from fedscreen.protocols.matrix.slots import Slots
from fedscreen.protocols.matrix.woe_tables import WoeFeatures
from fedscreen.protocols.vif.method import Layout, ranges

VIF_ERROR = 1e-8  # of a correlation
_SUM_BITS, _WEIGHT_BITS = 35, 26
_WEIGHTS = product.FixedPoint(0, 0, rounded_bits=0, x_norm=0, y_norm=2**30)
_BINS_PER_PRODUCT = 8192
_STAGE = "Encrypted product"


@dataclass(frozen=True)
class Precision:
    """Values stand as high in a word as their sums allow, so that the low bytes can stay behind."""

    positions: int
    error: float  # of a correlation; each of five roundings may add 0.45 of it
    crowding: float = 1  # the most places in a bin, for each row that its WOE was scaled on

    @classmethod
    def for_vif(cls, places: int) -> "Precision":
        """Within `VIF_ERROR`, even if nearly all places lie in a bin that the match hardly has."""
        return cls(places, VIF_ERROR, places / SMALL_CELL)

    @classmethod
    def for_gain(cls, places: int) -> "Precision":
        """The root of a χ² then errs by about 1e-4. At worst, a correlation errs by 7e-5."""
        return cls(places, min(7e-7, 2.2e-4 / math.sqrt(places)))

    @property
    def value_bits(self) -> int:
        return min(61 - self.positions.bit_length() // 2, 53)

    @property
    def word_bytes(self) -> int:
        """Every place in a bin adds its noise to the bin's sum, whether it matched or not."""
        return top_bytes.fewest(self._noise / math.sqrt(self.crowding))

    @property
    def lookup_bytes(self) -> lookup.WordBytes:
        return lookup.WordBytes.within(self._noise, self.positions)

    @property
    def sums(self) -> product.FixedPoint:
        return product.FixedPoint(0, 0, 0, 0, product.COUNTS.y_norm, self.word_bytes)

    @property
    def _noise(self) -> float:
        return 0.45 * self.error * 2.0**self.value_bits


@dataclass(frozen=True)
class _Stacked:
    """The initiator's columns, as words or as zeros, and then the lanes."""

    own: Matrix | None
    split: int
    table_columns: Matrix
    bits: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.split + self.table_columns.shape[0], self.table_columns.shape[1]

    def __getitem__(self, at: tuple[slice, slice]) -> Words:
        """Read with all of its columns."""
        table_columns = self.table_columns[:, at[1]]
        own = np.zeros((self.split, table_columns.shape[1]))
        if self.own and self.split:
            own = np.rint(self.own[:, at[1]] * 2.0**self.bits)
        return np.vstack([own.astype(np.int64).view(np.uint64), table_columns])


class WoeMatrix:
    """The participant's features go by their place in its offer."""

    table_columns: list[int]  # the feature in each
    values: Matrix  # if kept: shares of each lane's column with no mask, at `precision.value_bits`

    def __init__(
        self,
        session: Session,
        row_order: RowOrder,
        theirs: WoeFeatures,
        chosen: Collection[int],
        precision: Precision,
        keeps_values: bool = False,
    ) -> None:
        self._session, self._mask, self._theirs, self._chosen = (
            session,
            Mask(row_order),
            theirs,
            chosen,
        )
        self._keeps_values, self._sizes = keeps_values, theirs.sizes
        self.features, self.precision = len(self._sizes), precision
        # A table is rounded once, so that both of a product's factors are the same column.
        tables = (
            theirs.tables[f].entries if f in chosen else np.zeros(size)
            for f, size in enumerate(self._sizes)
        )
        self._weights = [np.rint(table * 2**_WEIGHT_BITS).astype(np.int64) for table in tables]

    def share(self, own: Matrix | None, offered: Layout, layout: Layout) -> tuple[Shared, Shared]:
        """The participant's rows of the matrix: against the initiator's columns, and its own."""
        session, split = self._session, layout.width("initiator")
        arithmetic = session.once(Arithmetic)
        self.table_columns = list(offered.participant)
        if len(layout.participant) < self.features:  # in the order of the slots
            self.table_columns = [
                f for kind in Slots(offered.participant, offered.keep).kinds.values() for f in kind
            ]
        sums, spans = self._sums_by_bin(own, split), ranges(self._sizes)
        table = np.zeros((split + self.features, len(layout.participant)), np.uint64)
        for batch in _batches([self._sizes[f] for f in self.table_columns]):
            members = [self.table_columns[lane] for lane in batch]
            some = sums[[row for f in members for row in spans[f]], : split + batch.stop].T
            some = shifted_down(arithmetic, some, self.precision.value_bits - _SUM_BITS)
            if session.initiating:
                part = _weigh(
                    session, some, {f: self._weights[f] for f in members}, list(layout.participant)
                )
            else:
                part = product.encrypt(session, some, table.shape[1], _WEIGHTS).for_arithmetic()
            table[: len(part)] += part

        rows = dict(zip(self.table_columns, table[split:, None], strict=True))
        corner = slots.fill(arithmetic, rows, offered, layout, self._chosen)
        corner = np.triu(corner) + np.triu(corner, 1).T
        both = arithmetic.lift(np.hstack([table[:split].T, corner]), _SUM_BITS + _WEIGHT_BITS)
        return both[:, :split], both[:, split:]

    def _sums_by_bin(self, own: Matrix | None, split: int) -> Words:
        """The matrix is symmetric, so a feature's bins need no later lane."""
        session, end, precision = self._session, self._theirs.end, self.precision
        bits, sizes = precision.value_bits, precision.lookup_bytes
        needs = (split + 1 + np.argsort(self.table_columns)).tolist()
        if isinstance(end, Encryptor):
            scaled = [
                (self._weights[f] << bits - _WEIGHT_BITS).view(np.uint64)
                for f in self.table_columns
            ]
            table_columns = lookup.initiate(session, self._mask, scaled, sizes, self._keeps_values)
        else:
            codes, bins = (
                [end.files[f].path for f in self.table_columns],
                [self._sizes[f] for f in self.table_columns],
            )
            table_columns = lookup.participate(
                session, self._mask, codes, bins, sizes, self._keeps_values
            )
        self.values, columns = table_columns[-1], _Stacked(own, split, table_columns[0], bits)
        if isinstance(end, Encryptor):
            return end.share(columns, precision.sums, _STAGE, needs=needs)
        return end.share(columns.shape[0], precision.sums, addend=columns, needs=needs)


def traffic(offered: Layout, layout: Layout, precision: Precision, bins: int) -> int:
    """The bytes of `WoeMatrix.share`, for features of about so many bins."""
    split, columns = layout.width("initiator"), layout.width("participant")
    features, places = len(offered.participant), precision.positions
    total = lookup.traffic(features, features * bins, places, precision.lookup_bytes)
    total += slots.traffic(offered, layout, 0, columns)
    total += cell_product.traffic(split + features, 0, places, precision.sums)
    total += 8 * features * bins * (split + features // 2)
    for batch in _batches([bins] * features):
        width, rows = split + batch.stop, len(batch) * bins
        total += product.traffic(width, columns, rows) + SHIFT_BYTES * width * rows
    return total + columns * (split + columns) * LIFT_BYTES


def scaling_traffic(layout: Layout) -> int:
    """The bytes of centring and scaling those rows on shares, about."""
    split, columns = layout.width("initiator"), layout.width("participant")
    return exact_product.traffic(columns, columns, 1) + columns * TRANSFERS * (
        2 * split + 4 * columns + 100
    )


def _batches(sizes: Sequence[int]) -> list[range]:
    merged_bin_of = (np.cumsum(sizes) - 1) // _BINS_PER_PRODUCT
    return ranges(np.bincount(merged_bin_of).tolist())


def _weigh(
    session: Session, sums: Words, weights: Mapping[int, Ints], in_slots: list[int]
) -> Words:
    spans, bins = dict(zip(weights, ranges(map(len, weights.values())), strict=True)), sums.shape[1]
    by_slot, own = (
        np.zeros((len(in_slots), bins), np.int64),
        np.zeros((len(sums), len(in_slots)), np.uint64),
    )
    for slot, f in enumerate(in_slots):
        if f in spans:
            by_slot[slot, spans[f]] = weights[f]
            own[:, slot] = sums[:, spans[f]] @ weights[f].view(np.uint64)
    return product.evaluate(session, by_slot, len(sums), _WEIGHTS).for_arithmetic().T + own
