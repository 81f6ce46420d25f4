"""The `sealed` method on WOE. The guards follow from the counts, which the initiator has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fedscreen.arrays import Array
from fedscreen.mpc.product import Matrix
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.privacy import guards
from fedscreen.protocols.match.row_order import Mask, RowOrder
from fedscreen.protocols.matrix import woe_matrix
from fedscreen.protocols.matrix.woe_matrix import Precision, WoeMatrix
from fedscreen.protocols.matrix.woe_tables import WoeFeatures
from fedscreen.protocols.vif import lone_rows, pivots
from fedscreen.protocols.vif.method import Layout, Terms
from fedscreen.protocols.vif.slotted import Chosen, Slotted
from fedscreen.results.records import Unassessed


class Woe(Slotted):
    """Each feature is one column, whatever its kind."""

    def __init__(
        self, terms: Terms, row_order: RowOrder, rows: int, own_features: int, theirs: WoeFeatures
    ) -> None:
        super().__init__(
            terms, row_order, rows, dict.fromkeys(range(own_features), 1), [1] * len(theirs.sizes)
        )
        self._theirs, self._tables = theirs, theirs.tables

    def vet(self, session: Session, least: Mapping[int, int]) -> dict[int, Unassessed]:
        """From the counts, with no message."""
        return {
            f: "support"
            for f in least
            if f not in self._tables or self._tables[f].support < least[f]
        }

    def _chosen(self, features: Sequence[int]) -> Chosen:
        tables = {f: self._tables[f] for f in features}
        # No row's leverage is known, so it is taken as that of each feature's furthest bin at once.
        leverage = sum(float(np.max(table.woes**2)) for table in tables.values())
        return Chosen(
            {f: np.ones(1, bool) for f in tables},
            {f: table.effective_support for f, table in tables.items()},
            dict.fromkeys(tables, 1),
            woe_matrix.VIF_ERROR,
            lone_rows.reach(max(leverage, 1 / guards.SUPPORT)),
        )

    def _their_rows(
        self,
        session: Session,
        own: Matrix | None,
        offered: Layout,
        layout: Layout,
        chosen: Sequence[int],
    ) -> tuple[Shared, Shared]:
        places = {f: place for place, f in self._named(offered).items()}
        keep = [places[f] for f in offered.keep if f in places]
        offer, slots = (
            Layout({**some.initiator, -1: 1}, {places[f]: 1 for f in some.participant}, keep)
            for some in (offered, layout)
        )
        precision = Precision.for_vif(self._row_order.positions)
        matrix = WoeMatrix(session, self._row_order, self._theirs, chosen, precision)
        columns = own and _WithConstant(own, Mask(self._row_order), self._rows)
        cross, corner = matrix.share(columns, offer, slots)

        # Tables from noisy counts are only about centred and of length 1. Our own are exactly so.
        arithmetic = session.once(Arithmetic)
        corner -= arithmetic.truncate(arithmetic.gram(cross[:, -1:]))
        wanted = np.isin(list(slots.participant), list(chosen))
        return pivots.to_unit_length(session, cross[:, :-1], corner, wanted)


@dataclass(frozen=True)
class _WithConstant:
    """Some columns, and last one of length 1 that is the same in all the rows."""

    columns: Matrix
    mask: Mask
    rows: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.columns.shape[0] + 1, self.columns.shape[1]

    def __getitem__(self, at: tuple[slice, slice]) -> Array:
        """Read with all of its columns."""
        constant = self.mask[at] / self.rows**0.5
        return np.vstack([self.columns[at], constant]) if self.columns.shape[0] else constant
