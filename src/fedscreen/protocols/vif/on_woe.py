"""The builder of the sealed matrix on WOE, where each feature is one column.

The participant has each row's bin, and the initiator each bin's WOE, so the columns are looked up
on shares (`woe_builders`). The guards follow from the noisy counts, which the initiator has, so
nothing more opens here than each column's variance under a blind (`pivots`).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedscreen.mpc import blocks, exact_product
from fedscreen.mpc.oblivious import TRANSFERS
from fedscreen.mpc.private import Private, owned
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.privacy import digits as ladder
from fedscreen.privacy import guards
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix.layout import OWN_BLOCK, Columns, Layout
from fedscreen.protocols.matrix.woe_builders import WoeBuilder
from fedscreen.protocols.matrix.woe_tables import OwnColumns, WoeFeatures
from fedscreen.protocols.vif import lone_rows, pivots
from fedscreen.protocols.vif.builder import Filling, TheirColumns
from fedscreen.protocols.vif.entry import Demand, Vetted


class OnWoe:
    """A `Builder`."""

    participant_lacks_columns = True

    def __init__(
        self,
        session: Session,
        builder: WoeBuilder,
        row_order: RowOrder,
        offered: WoeFeatures,
        demand: Private[Demand],
    ) -> None:
        self._session = session
        self._builder = builder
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
            error=self._builder.error(tables.values()),
        )

    def share(
        self, ours: Columns, offered: Layout, slotted: Layout, filling: Private[Filling]
    ) -> tuple[Shared, Shared]:
        """Tables from noisy counts give columns that are only about centred and of length 1.

        So the initiator adds a constant column, whose products are their means.
        """
        session = self._session
        rows = self._row_order
        own = None
        if filling:
            constant = np.broadcast_to(rows.count**-0.5, (1, rows.count))
            own = OwnColumns(
                tables={f: owned(self._offered.tables)[f] for f in filling.chosen},
                matched=rows,
                rows=rows,
                multiplied=rows,
                columns=blocks.stacked([blocks.picked(ours.matrix, filling.sources), constant]),
            )
        with_constant = {OWN_BLOCK: offered.width("initiator") + 1}
        shares = self._builder.share(
            session,
            self._offered.end,
            own,
            offered=replace(offered, initiator=with_constant),
            layout=replace(slotted, initiator=with_constant),
        )
        arithmetic = session.once(Arithmetic)
        means = shares.cross[:, -1:]
        corner = shares.corner - arithmetic.truncate(arithmetic.gram(means))
        wanted = np.isin(list(slotted.participant), filling.chosen) if filling else None
        return pivots.to_unit_length(session, shares.cross[:, :-1], corner, wanted)


def traffic(builder: WoeBuilder, offered: Layout, slotted: Layout, bins: Sequence[int]) -> int:
    """The bytes of `share`, for features with about so many bins."""
    split = slotted.width("initiator")
    slots = slotted.width("participant")
    # Two factors meet each row, and then each row of the corner. Committing to them is the rest.
    multiplied = 2 * (split + slots) + 2 * slots + 100
    scaling = exact_product.traffic(slots, slots, 1) + slots * TRANSFERS * multiplied
    return builder.traffic(offered, slotted, bins) + scaling
