"""Shares of the joint correlation matrix of WOE columns, under any kind of match.

The initiator has each feature's table of WOE, centred and scaled from the counts, and the
participant has each row's bin. It learns no WOE, and no merge.

1. `mpc.lookup` gives shares of each of the participant's columns z, which are zero off the match.
2. The initiator encrypts its own columns and its shares. The participant adds its shares to those
   ciphertexts, and evaluates with its bins' 0/1 columns. That shares each column's sum in each bin.
3. A second, small product weights those sums by the tables of the features in the slots.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fedscreen.model.arrays import Ints, Words
from fedscreen.mpc import cell_product, lookup, product
from fedscreen.mpc.cell_product import Encryptor
from fedscreen.mpc.oblivious import TRANSFERS
from fedscreen.mpc.product import Matrix
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.protocols import slots
from fedscreen.protocols.lineup import Lineup, Mask
from fedscreen.protocols.slots import Slots
from fedscreen.protocols.vif_method import Layout, ranges
from fedscreen.protocols.woe_tables import WoeFeatures

VALUE_BITS, _WEIGHT_BITS = 35, 26
_SUMS = product.FixedPoint(0, 0, rounded_bits=0, x_norm=0, y_norm=product.COUNTS.y_norm)
_WEIGHTS = product.FixedPoint(0, 0, rounded_bits=0, x_norm=0, y_norm=2**30)
_BINS_PER_PRODUCT = 8192
_STAGE = "Encrypted product"


@dataclass(frozen=True)
class _Stacked:
    """The initiator's columns, as words or as zeros, and then the lanes."""

    own: Matrix | None
    split: int
    lanes: Matrix

    @property
    def shape(self) -> tuple[int, int]:
        return self.split + self.lanes.shape[0], self.lanes.shape[1]

    def __getitem__(self, at: tuple[slice, slice]) -> Words:
        """Read with all of its columns."""
        lanes = self.lanes[:, at[1]]
        own = np.zeros((self.split, lanes.shape[1]))
        if self.own and self.split:
            own = np.rint(self.own[:, at[1]] * 2.0**VALUE_BITS)
        return np.vstack([own.astype(np.int64).view(np.uint64), lanes])


class WoeMatrix:
    """The participant's features go by their place in its offer."""

    lanes: list[int]  # the feature in each
    values: Matrix  # if kept: shares of each lane's column with no mask, at a scale of 2^VALUE_BITS

    def __init__(
        self,
        session: Session,
        lineup: Lineup,
        theirs: WoeFeatures,
        chosen: Collection[int],
        keeps_values: bool = False,
    ) -> None:
        self._session, self._mask, self._theirs, self._chosen = (
            session,
            Mask(lineup),
            theirs,
            chosen,
        )
        self._keeps_values, self._sizes = keeps_values, theirs.sizes
        self.features = len(self._sizes)
        # A table is rounded once, so that both of a product's factors are the same column.
        tables = (
            theirs.tables[f].entries if f in chosen else np.zeros(size)
            for f, size in enumerate(self._sizes)
        )
        self._weights = [np.rint(table * 2**_WEIGHT_BITS).astype(np.int64) for table in tables]

    def share(self, own: Matrix | None, offered: Layout, layout: Layout) -> tuple[Shared, Shared]:
        """The participant's rows of the matrix: against the initiator's columns, and its own."""
        session, split = self._session, layout.width("initiator")
        self.lanes = list(offered.participant)
        if len(layout.participant) < self.features:  # in the order of the slots
            self.lanes = [
                f for kind in Slots(offered.participant, offered.keep).kinds.values() for f in kind
            ]
        sums, spans = self._sums_by_bin(own, split), ranges(self._sizes)
        table = np.zeros((split + self.features, len(layout.participant)), np.uint64)
        for batch in _batches([self._sizes[f] for f in self.lanes]):
            members = [self.lanes[lane] for lane in batch]
            some = sums[[row for f in members for row in spans[f]], : split + batch.stop].T
            if session.initiating:
                part = _weigh(
                    session, some, {f: self._weights[f] for f in members}, list(layout.participant)
                )
            else:
                part = product.encrypt(session, some, table.shape[1], _WEIGHTS).for_arithmetic()
            table[: len(part)] += part

        arithmetic, rows = (
            session.once(Arithmetic),
            dict(zip(self.lanes, table[split:, None], strict=True)),
        )
        corner = slots.fill(arithmetic, rows, offered, layout, self._chosen)
        corner = np.triu(corner) + np.triu(corner, 1).T
        both = arithmetic.lift(np.hstack([table[:split].T, corner]), VALUE_BITS + _WEIGHT_BITS)
        return both[:, :split], both[:, split:]

    def _sums_by_bin(self, own: Matrix | None, split: int) -> Words:
        """The matrix is symmetric, so a feature's bins need no later lane."""
        session, end = self._session, self._theirs.end
        needs = (split + 1 + np.argsort(self.lanes)).tolist()
        if isinstance(end, Encryptor):
            scaled = [
                (self._weights[f] << VALUE_BITS - _WEIGHT_BITS).view(np.uint64) for f in self.lanes
            ]
            lanes = lookup.initiate(session, self._mask, scaled, self._keeps_values)
        else:
            codes, sizes = (
                [end.files[f].path for f in self.lanes],
                [self._sizes[f] for f in self.lanes],
            )
            lanes = lookup.participate(session, self._mask, codes, sizes, self._keeps_values)
        self.values, columns = lanes[-1], _Stacked(own, split, lanes[0])
        if isinstance(end, Encryptor):
            return end.share(columns, _SUMS, _STAGE, needs=needs)
        return end.share(columns.shape[0], addend=columns, needs=needs)


def error(rows: int) -> float:
    """Of a correlation. A table entry's own noise is the same in all its rows, so it adds up."""
    return float(math.hypot(lookup.NOISE, 3.3 * math.sqrt(rows)) / 2**VALUE_BITS)


def traffic(offered: Layout, layout: Layout, places: int, bins: int) -> int:
    """For features of about so many bins."""
    split, columns, features = (
        layout.width("initiator"),
        layout.width("participant"),
        len(offered.participant),
    )
    total = lookup.traffic(features, features * bins, places) + slots.traffic(
        offered, layout, 0, columns
    )
    total += cell_product.traffic(split + features, 0, places) + 8 * features * bins * (
        split + features // 2
    )
    for batch in _batches([bins] * features):
        total += product.traffic(split + batch.stop, columns, len(batch) * bins)
    return total + columns * (split + columns) * 17 * TRANSFERS // 8


def _batches(sizes: Sequence[int]) -> list[range]:
    homes = (np.cumsum(sizes) - 1) // _BINS_PER_PRODUCT
    return ranges(np.bincount(homes).tolist())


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
