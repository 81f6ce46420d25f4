"""Shares of the matrix on WOE, from the bins of only the rows and features that it needs.

Only steps 1 and 5 go over the participant's rows. Every other size follows from the request and the
padded numbers of slots and rounds, whoever matched. Neither party learns anything.

1. `mpc.join` shares the bins of the matched rows.
2. `mpc.narrowing` keeps the rows that are multiplied, and the features in the slots.
3. `mpc.pair_lookup` shares each bin's WOE, as a whole number under 2^14. The initiator offers its
   table, turned by its share of the bin, and the participant chooses by its own. A row of padding
   gets a table of zeros.
4. `mpc.shared_columns` multiplies, and the initiator scales the products back in private.
5. The gain's slope is over all the training rows, and needs no lookup: it is the residual's sum in
   each bin, times the WOE, which here is not rounded (`woe_matrix.with_last`).

For scores, steps 2 and 3 run again, on the held-out rows and the slots that entered.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedscreen.arrays import Array, Floats, Ints
from fedscreen.crypto.randomness import Stream, fresh_key
from fedscreen.mpc import join, narrowing, pair_lookup, shared_columns, weighted_sum
from fedscreen.mpc.bin_sums import BinSummer, ColumnHolder
from fedscreen.mpc.blocks import Matrix, Reader, as_slice, end_to_end, split
from fedscreen.mpc.flags import SHIFT_BYTES, widened
from fedscreen.mpc.join import Joined, JoinSizes
from fedscreen.mpc.narrowing import Among, Narrowed
from fedscreen.mpc.oblivious import TRANSFERS
from fedscreen.mpc.private import Private, derived, owned
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import LIFT_BYTES, Arithmetic, Shared
from fedscreen.mpc.words import WordShares
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix import slot_filling, woe_matrix
from fedscreen.protocols.matrix.layout import Layout
from fedscreen.protocols.matrix.woe_matrix import VIF_ERROR, Precision
from fedscreen.protocols.matrix.woe_tables import OwnColumns, WoeTable, WoeValues
from fedscreen.store.scratch import store

_WOE_BITS = pair_lookup.BITS - 2  # which leaves one for the sign, and one for `widened`
_DEVIATIONS = 4  # of the products' noise, that count as the error of the worst correlation
# Until it is scaled back a column can be short, so its products are lifted so many bits higher.
_SPARE_BITS = 6
# A WOE for scores stands so high in a word that its weight is about 2^20. Words of six bytes then
# add an error of 2^-20 of a band.
_SCORE_SHIFT = 30
_SCORE_BYTES = 6
_PIECE_VALUES = 1 << 20
_STAGE = "Looking up WOE"


@dataclass(frozen=True)
class ByJoin:
    """A `WoeBuilder`."""

    sizes: JoinSizes
    most_multiplied: int  # rows
    of_residual: Precision | None = None  # for the gain; it is summed by bin over all the rows

    @property
    def scored_positions(self) -> int:
        return self.sizes.narrowed(self.sizes.most_rows)

    def error(self, tables: Collection[WoeTable]) -> float:
        """A column that is far from zero in only a few rows is short as whole numbers."""
        step = max(map(_step, tables), default=1.0)
        length = min(1 / step / 2**self._length_bits, 1)
        rows = self.sizes.narrowed(self.most_multiplied)
        deviation = shared_columns.deviation(rows, self._length_bits, length)
        return max(VIF_ERROR, _DEVIATIONS * deviation)

    def share(
        self,
        session: Session,
        end: BinSummer,
        ours: Private[OwnColumns],
        offered: Layout,
        layout: Layout,
    ) -> "JoinedShares":
        """As `ByLookup.share`."""
        arithmetic = session.once(Arithmetic)
        own_width = layout.width("initiator") - bool(self.of_residual)
        tables = ours and ours.tables

        # Step 1.
        if isinstance(end, ColumnHolder):
            joined = join.initiate(session, self.sizes, end.sizes, owned(ours).matched.at())
        else:
            joined = join.participate(session, self.sizes, end.files)

        # Steps 2 and 3.
        in_slots = derived(tables, lambda tables: [tables.get(f) for f in layout.participant])
        joined = narrowing.to_slots(session, joined, slot_filling.kinds(offered, layout, tables))
        rows = ours and ours.multiplied
        z, places = _looked_up(session, joined, in_slots, rows, self.most_multiplied)

        # Step 4.
        x = ours and self._placed(session, ours, own_width, owned(places))
        cross = shared_columns.cross(session, z, self._length_bits, x, own_width)
        corner = shared_columns.gram(session, z, self._length_bits)
        unit = 2.0 ** (self._length_bits - _SPARE_BITS)
        scales = derived(in_slots, lambda in_slots: [unit * _step(table) for table in in_slots])
        by_scales = arithmetic.commit("initiator", scales, z.shape[0])

        def scaled(products: Shared) -> Shared:
            return arithmetic.truncate(arithmetic.scale(products, by_scales))

        with_own = [scaled(arithmetic.lift(WordShares(cross.raw, cross.bits - _SPARE_BITS)))]
        with_theirs = scaled(arithmetic.lift(WordShares(corner.raw, corner.bits - 2 * _SPARE_BITS)))
        if self.of_residual:
            with_own.append(woe_matrix.with_last(session, end, ours, layout, self.of_residual))
        return JoinedShares(
            cross=Shared.concatenate(with_own),
            corner=scaled(with_theirs.transpose()),
            joined=joined,
            features=list(layout.participant),
        )

    def traffic(self, offered: Layout, layout: Layout, bins: Sequence[int]) -> int:
        """The bytes of `share`, for features with about so many bins."""
        own_width = layout.width("initiator")
        slots = layout.width("participant")
        rows = self.sizes.narrowed(self.most_multiplied)
        total = join.traffic(self.sizes, sum(map(join.width_of, bins)))
        total += self._lookup_traffic(bins, len(bins), slots, self.most_multiplied)
        total += shared_columns.traffic(slots, own_width, rows)
        total += slots * ((own_width + slots) * LIFT_BYTES + (own_width + 2 * slots) * TRANSFERS)
        if self.of_residual:
            total += woe_matrix.traffic_with_last(slots, bins, self.of_residual)
        return total

    def scoring_traffic(self, bins: Sequence[int], slots: int, features: int, models: int) -> int:
        """The bytes of `values` for so many features of the slots, and of their weighted sums."""
        summing = weighted_sum.traffic(features, models, self.scored_positions, _SCORE_BYTES)
        return self._lookup_traffic(bins, slots, features, self.sizes.most_rows) + summing

    @property
    def _length_bits(self) -> int:
        """No column of whole numbers is as long as 2 to this power."""
        return _WOE_BITS + math.ceil(math.log2(self.most_multiplied) / 2)

    def _lookup_traffic(self, bins: Sequence[int], fields: int, slots: int, rows: int) -> int:
        width = join.width_of(max(bins))
        cells = slots * self.sizes.narrowed(rows)
        looking_up = pair_lookup.traffic(cells, 2**width) + cells * SHIFT_BYTES
        return narrowing.traffic(self.sizes, fields, slots, width, rows) + looking_up

    def _placed(self, session: Session, ours: OwnColumns, width: int, places: Ints) -> Reader:
        """Our first columns in whole numbers, with each row where its WOE stands."""
        room = self.sizes.room(self.most_multiplied)
        place_of_row = np.full(ours.rows.count, -1)
        place_of_row[ours.multiplied.positions_in(ours.rows)] = places % room
        spans = self.sizes.spans(ours.rows.at(), self.sizes.most_rows)
        scratch = session.workers.scratch
        tasks = (
            (ours.columns, span.start, place_of_row[span], (width, room), fresh_key(), scratch)
            for span in spans
        )
        return end_to_end(list(session.workers.map(_place, tasks)), (width, room), "<i4")


@dataclass(frozen=True)
class JoinedShares:
    """As `LookedUpShares`."""

    cross: Shared
    corner: Shared
    joined: Joined  # with a field for each slot
    features: list[int]  # in the slots

    def values(
        self,
        session: Session,
        rows: RowOrder,
        tables: Private[Mapping[int, WoeTable]],
        most_features: int,
    ) -> WoeValues:
        """The initiator's rows, and the features that it has tables for, among padding."""
        slots = min(most_features, len(self.features))
        in_slots: Private[list[WoeTable | None]] = None
        is_chosen = units = None
        if tables is not None:
            features = [f for f in self.features if f in tables or slots == len(self.features)]
            in_slots = [tables.get(f) for f in features] + [None] * (slots - len(features))
            is_chosen = np.isin(self.features, list(tables))
            units = {f: (features.index(f), _step(tables[f]) / 2**_SCORE_SHIFT) for f in tables}
        entered = Among(range(len(self.features)), slots, is_chosen)
        joined = narrowing.to_slots(session, self.joined, [entered])
        own_rows = rows if session.initiating else None
        z, places = _looked_up(session, joined, in_slots, own_rows, joined.sizes.most_rows)
        shares = shared_columns.moved_up(z, _SCORE_SHIFT)
        return WoeValues(shares, _SCORE_BYTES, units, places, is_joined=True)


def _looked_up(
    session: Session,
    joined: Joined,
    tables: Private[Sequence[WoeTable | None]],
    rows: Private[RowOrder],
    most_rows: int,
) -> tuple[Reader, Private[Ints]]:
    """Shares of each slot's WOE in whole numbers, and the place of each of the rows among them."""
    arithmetic = session.once(Arithmetic)
    room = joined.sizes.room(most_rows)
    length = 2 ** max(joined.widths)
    turned = derived(tables, lambda tables: np.vstack([_turned(t, length) for t in tables]))
    positions = derived(rows, RowOrder.at)
    files: list[Path] = []
    places = []
    for section in narrowing.to_rows(session, joined, positions, most_rows):
        if turned is None:
            found = pair_lookup.participate(session, length, section.shares.ravel(), _STAGE)
        else:
            found = pair_lookup.initiate(session, turned, _table_rows(section, length), _STAGE)
            places.append(len(files) * room + owned(section.places))
        files.append(store(session.workers.scratch, widened(arithmetic, found)))
    shape = (len(joined.widths), room)
    return end_to_end(files, shape, "<u8"), np.concatenate(places) if places else None


def _step(table: WoeTable | None) -> float:
    """The WOE that one whole unit stands for."""
    return float(np.abs(table.woes).max()) / (2**_WOE_BITS - 1) if table else 0


def _turned(table: WoeTable | None, length: int) -> Ints:
    """The WOE by both shares of the bin, and last a row of zeros."""
    whole = np.zeros(length, np.int64)
    if table and (step := _step(table)):
        whole[: len(table.entries)] = np.rint(table.entries / step)
    shares = np.arange(length)
    return np.pad(whole[shares[:, None] ^ shares], ((0, 1), (0, 0)))


def _table_rows(section: Narrowed, length: int) -> Array:
    """For each slot and place, the initiator's row of the tables from `_turned`."""
    is_wanted = np.bincount(owned(section.places), minlength=section.shares.shape[1]) > 0
    rows = np.where(is_wanted, section.shares, np.int32(length))
    rows += (length + 1) * np.arange(len(rows), dtype=np.int32)[:, None]
    return rows.ravel()


def _place(
    columns: Matrix, first: int, places: Ints, shape: tuple[int, int], dither: bytes, scratch: Path
) -> Path:
    """One section, from the rows that start at `first`. A place of -1 leaves a row out."""
    placed = np.zeros(shape, np.int32)
    for piece in split(range(len(places)), _PIECE_VALUES // shape[0]):
        at = places[as_slice(piece)]
        values: Floats = columns[: shape[0], first + piece.start : first + piece.stop][:, at >= 0]
        scale = 2.0**shared_columns.X_BITS
        placed[:, at[at >= 0]] = Stream(dither, piece.start).round(values, scale)
    return store(scratch, placed)
