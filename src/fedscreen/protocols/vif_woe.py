"""The `sealed` method on WOE. The guards follow from the counts, which the initiator has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fedscreen.model import guards
from fedscreen.model.arrays import Array
from fedscreen.model.records import Unassessed
from fedscreen.mpc.product import Matrix
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.protocols import pivots, woe_matrix
from fedscreen.protocols.lineup import Lineup, Mask
from fedscreen.protocols.vif_method import Layout, Terms
from fedscreen.protocols.vif_slotted import Chosen, Slotted
from fedscreen.protocols.woe_matrix import Precision, WoeMatrix
from fedscreen.protocols.woe_tables import WoeFeatures
from fedscreen.stats import lone_rows


class Woe(Slotted):
    """Each feature is one column, whatever its kind."""

    def __init__(
        self, terms: Terms, lineup: Lineup, rows: int, own_features: int, theirs: WoeFeatures
    ) -> None:
        super().__init__(
            terms, lineup, rows, dict.fromkeys(range(own_features), 1), [1] * len(theirs.sizes)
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
        precision = Precision.for_vif(self._lineup.places)
        matrix = WoeMatrix(session, self._lineup, self._theirs, chosen, precision)
        columns = own and _WithConstant(own, Mask(self._lineup), self._rows)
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
