"""The builder of the sealed matrix on raw values, where the participant does not know the match.

What it would work out alone comes from shares: the support guard and its digits (`vetting`), and
its corner of the matrix (`hidden_matrix`). Both sides have already counted its strata.
"""

from collections.abc import Mapping, Sequence

from fedscreen.mpc.blocks import picked
from fedscreen.mpc.private import Private, owned
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Shared
from fedscreen.privacy import digits as ladder
from fedscreen.privacy import guards
from fedscreen.protocols.hidden_raw import hidden_matrix, vetting
from fedscreen.protocols.hidden_raw.strata import StratumCounts
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix.layout import Columns, Layout
from fedscreen.protocols.vif.builder import Filling, TheirColumns
from fedscreen.protocols.vif.entry import Demand, OwnFeatures, Vetted, whole_offer


class OnHiddenMatch:
    """A `Builder`."""

    participant_lacks_columns = True

    def __init__(
        self,
        session: Session,
        row_order: RowOrder,
        strata: StratumCounts,
        ours: OwnFeatures,
        demand: Private[Demand],
        widest: Private[Mapping[int, int]],
    ) -> None:
        self._session = session
        self._row_order = row_order
        self.positions = row_order.positions
        self.widest = widest
        widths = [shape.width for shape in strata.shapes]
        offered = list(whole_offer({f: width for f, width in enumerate(widths) if width}))
        whole_file = None if demand else ours.columns(dict.fromkeys(offered, guards.SUPPORT))
        self._parts = hidden_matrix.Parts(session, strata, offered) if offered else None
        self._found = vetting.vet(
            session, strata, offered, self._parts, demand.supports if demand else None, whole_file
        )
        self.vetted = Vetted(widths, unfit=self._found.unassessed if self._found else None)

    def describe(
        self, ours: Columns, offered: Layout, chosen: Private[Sequence[int]]
    ) -> Private[TheirColumns]:
        """From what vetting found, with no message."""
        if chosen is None:
            return None
        found = owned(self._found)
        return TheirColumns(
            wanted={f: found.choices.columns[f] for f in chosen},
            digits={f: ladder.allowed(found.supports[f], self._row_order.count) for f in chosen},
            leverage_bits=found.leverage_bits,
            edges={f: ladder.edges(found.supports[f], found.trusted[f]) for f in chosen},
            error=found.error(chosen),
        )

    def share(
        self, ours: Columns, offered: Layout, slotted: Layout, filling: Private[Filling]
    ) -> tuple[Shared, Shared]:
        """The participant's columns are centred and scaled over the match, on shares."""
        return hidden_matrix.share(
            self._session,
            owned(self._parts),
            own=filling and self._row_order.zero_padded(picked(ours.matrix, filling.sources)),
            offered=offered,
            layout=slotted,
            choices=owned(self._found).choices.only(filling.chosen) if filling else None,
        )
