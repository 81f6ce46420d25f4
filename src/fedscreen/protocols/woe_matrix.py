"""Shares of the joint correlation matrix of WOE columns, under any kind of match.

The initiator has each feature's table of WOE, centred and scaled from the counts, and the
participant has each row's bin. It learns no WOE, and no merge.

1. `mpc.lookup` gives shares of each of the participant's columns z, which are zero off the match.
2. The initiator encrypts its own columns and its shares. The participant adds its shares to those
   ciphertexts, and evaluates with its bins' 0/1 columns. That shares each column's sum in each bin.
3. A second, small product weights those sums by the tables of the features in the slots.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedscreen.model.arrays import Floats, Words
from fedscreen.mpc import lookup, product
from fedscreen.mpc.oblivious import TRANSFERS
from fedscreen.mpc.product import Matrix
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.protocols import slots
from fedscreen.protocols.lineup import Lineup, Mask
from fedscreen.protocols.slots import Slots
from fedscreen.protocols.stored import Indicators
from fedscreen.protocols.vif_method import Layout, ranges

_VALUE_BITS, _WEIGHT_BITS = 35, 26
_SUMS = product.FixedPoint(0, 0, rounded_bits=0, x_norm=0, y_norm=product.COUNTS.y_norm)
_WEIGHTS = product.FixedPoint(0, 0, rounded_bits=0, x_norm=0, y_norm=2**30)
_BINS_PER_PRODUCT = 8192  # the evaluator holds 32 KB for each
_STAGE = "Encrypted product"


@dataclass(frozen=True)
class _Stacked:
    """The initiator's columns, as words or as zeros, and then the first of the lanes."""

    own: Matrix | None
    split: int
    lanes: Matrix
    count: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.split + self.count, self.lanes.shape[1]

    def __getitem__(self, at: tuple[slice, slice]) -> Words:
        """Read with all of its columns."""
        lanes = self.lanes[: self.count, at[1]]
        own = np.zeros((self.split, lanes.shape[1]))
        if self.own and self.split:
            own = np.rint(self.own[:, at[1]] * 2.0**_VALUE_BITS)
        return np.vstack([own.astype(np.int64).view(np.uint64), lanes])


def share(
    session: Session,
    lineup: Lineup,
    own: Matrix | None,
    offered: Layout,
    layout: Layout,
    sizes: Mapping[int, int],
    tables: Mapping[int, Floats],
    codes: Mapping[int, Path],
) -> tuple[Shared, Shared]:
    """The participant's rows of the matrix: against the initiator's columns, and its own.

    The initiator passes the `tables` of the chosen features, and the participant all its `codes`.
    """
    arithmetic, split = session.once(Arithmetic), layout.width("initiator")
    features = list(offered.participant)
    if len(layout.participant) < len(features):  # in the order of the slots
        features = [
            f for kind in Slots(offered.participant, offered.keep).kinds.values() for f in kind
        ]
    # A table is rounded once, so that both of a product's factors are the same column.
    weights = {
        f: np.rint(tables.get(f, np.zeros(sizes[f])) * 2**_WEIGHT_BITS).astype(np.int64)
        for f in features
    }
    if session.initiating:
        scaled = [(weights[f] << _VALUE_BITS - _WEIGHT_BITS).view(np.uint64) for f in features]
        lanes = lookup.initiate(session, Mask(lineup), scaled)
    else:
        lanes = lookup.participate(
            session, Mask(lineup), [codes[f] for f in features], [sizes[f] for f in features]
        )

    # The matrix is symmetric, so a batch of bins needs no later lane.
    table = np.zeros((split + len(features), len(layout.participant)), np.uint64)
    for batch in _batches([sizes[f] for f in features]):
        members, columns = [features[i] for i in batch], _Stacked(own, split, lanes, batch.stop)
        if session.initiating:
            part = _weigh(
                session, columns, {f: weights[f] for f in members}, list(layout.participant)
            )
        else:
            cells = Indicators(
                [(codes[f], code) for f in members for code in range(sizes[f])], lineup.places
            )
            sums = product.evaluate(
                session, cells, columns.shape[0], _SUMS, _STAGE, columns
            ).for_arithmetic()
            part = product.encrypt(session, sums.T, table.shape[1], _WEIGHTS).for_arithmetic()
        table[: len(part)] += part

    rows = dict(zip(features, table[split:, None], strict=True))
    corner = slots.fill(arithmetic, rows, offered, layout, tables.keys())
    corner = np.triu(corner) + np.triu(corner, 1).T
    both = arithmetic.lift(np.hstack([table[:split].T, corner]), _VALUE_BITS + _WEIGHT_BITS)
    return both[:, :split], both[:, split:]


def error(rows: int) -> float:
    """Of a correlation. A table entry's own noise is the same in all its rows, so it adds up."""
    return float(math.hypot(lookup.NOISE, 3.3 * math.sqrt(rows)) / 2**_VALUE_BITS)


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
    for batch in _batches([bins] * features):
        total += product.traffic(split + batch.stop, len(batch) * bins, places)
        total += product.traffic(split + batch.stop, columns, len(batch) * bins)
    return total + columns * (split + columns) * 17 * TRANSFERS // 8


def _batches(sizes: Sequence[int]) -> list[range]:
    homes = (np.cumsum(sizes) - 1) // _BINS_PER_PRODUCT
    return ranges(np.bincount(homes).tolist())


def _weigh(
    session: Session, columns: Matrix, weights: Mapping[int, Words], in_slots: list[int]
) -> Words:
    spans = dict(zip(weights, ranges(map(len, weights.values())), strict=True))
    bins = sum(map(len, spans.values()))
    sums = product.encrypt(session, columns, bins, _SUMS, _STAGE).for_arithmetic()
    by_slot, own = (
        np.zeros((len(in_slots), bins), np.int64),
        np.zeros((len(sums), len(in_slots)), np.uint64),
    )
    for slot, f in enumerate(in_slots):
        if f in spans:
            by_slot[slot, spans[f]] = weights[f]
            own[:, slot] = sums[:, spans[f]] @ weights[f].view(np.uint64)
    return product.evaluate(session, by_slot, len(sums), _WEIGHTS).for_arithmetic().T + own
