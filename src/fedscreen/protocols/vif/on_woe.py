"""The builder of the sealed matrix on WOE, where each feature is one column.

The participant has each row's bin, and the initiator each bin's WOE, so the columns are looked up
on shares (`woe_matrix`). The guards follow from the noisy counts, which the initiator already has,
so nothing more opens here than each column's variance under a blind (`pivots`).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedscreen.mpc import blocks
from fedscreen.mpc.private import Private, owned
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.privacy import digits as ladder
from fedscreen.privacy import guards
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix import woe_matrix
from fedscreen.protocols.matrix.layout import OWN_BLOCK, Columns, Layout
from fedscreen.protocols.matrix.woe_matrix import Precision
from fedscreen.protocols.matrix.woe_tables import WoeFeatures
from fedscreen.protocols.vif import lone_rows, pivots
from fedscreen.protocols.vif.builder import Filling, TheirColumns
from fedscreen.protocols.vif.entry import Demand, Vetted


class OnWoe:
    """A `Builder`."""

    participant_lacks_columns = True

    def __init__(
        self, session: Session, row_order: RowOrder, offered: WoeFeatures, demand: Private[Demand]
    ) -> None:
        self._session = session
        self._row_order = row_order
        self._offered = offered
        self.positions = row_order.positions
        self.widest = dict.fromkeys(range(demand.first_offered), 1) if demand else None
        self.vetted = Vetted([1] * len(offered.sizes))
        if demand:
            tables = owned(offered.tables)
            needs = demand.supports.items()
            rare = [f for f, least in needs if f not in tables or tables[f].support < least]
            self.vetted = replace(self.vetted, unfit=dict.fromkeys(rare, "support"))

    def describe(
        self, ours: Columns, offered: Layout, chosen: Private[Sequence[int]]
    ) -> Private[TheirColumns]:
        """From the tables of WOE, with no message."""
        if chosen is None:
            return None
        tables = {f: owned(self._offered.tables)[f] for f in chosen}
        supports = {f: table.effective_support for f, table in tables.items()}
        # No row's leverage is known, so it is taken as that of each feature's furthest bin at once.
        # That assumes uncorrelated features, so it is an estimate and no bound.
        leverage = sum(float(np.max(table.woes**2)) for table in tables.values())
        return TheirColumns(
            wanted={f: np.ones(1, bool) for f in chosen},
            digits={f: ladder.allowed(supports[f], self._row_order.count) for f in chosen},
            leverage_bits=lone_rows.leverage_bits(max(leverage, 1 / guards.SUPPORT)),
            edges={f: ladder.edges(supports[f], trusted_vif=1) for f in chosen},
            error=woe_matrix.VIF_ERROR,
        )

    def share(
        self, ours: Columns, offered: Layout, slotted: Layout, filling: Private[Filling]
    ) -> tuple[Shared, Shared]:
        """Tables from noisy counts give columns that are only about centred and of length 1.

        So the initiator adds a constant column, whose products are their means.
        """
        session = self._session
        rows = self._row_order
        own = tables = None
        if filling:
            constant = blocks.combined(rows.mask_column(), np.array([[rows.count**-0.5]]))
            own = blocks.stacked([rows.zero_padded(ours.matrix, filling.sources), constant])
            tables = {f: owned(self._offered.tables)[f] for f in filling.chosen}
        with_constant = {OWN_BLOCK: offered.width("initiator") + 1}
        shares = woe_matrix.share(
            session,
            rows,
            end=self._offered.end,
            tables=tables,
            own=own,
            offered=replace(offered, initiator=with_constant),
            layout=replace(slotted, initiator=with_constant),
            precision=Precision.for_vif(rows.positions),
        )
        arithmetic = session.once(Arithmetic)
        means = shares.cross[:, -1:]
        corner = shares.corner - arithmetic.truncate(arithmetic.gram(means))
        wanted = np.isin(list(slotted.participant), filling.chosen) if filling else None
        return pivots.to_unit_length(session, shares.cross[:, :-1], corner, wanted)


def traffic(offered: Layout, slotted: Layout, positions: int, bins: int) -> int:
    """The bytes of `share`, where a feature has about so many bins."""
    looking_up = woe_matrix.traffic(offered, slotted, Precision.for_vif(positions), bins)
    return looking_up + woe_matrix.scaling_traffic(slotted)
