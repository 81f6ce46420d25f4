"""The `sealed` method where the participant cannot work out its own corner of the matrix.

It does not know the match, or not the WOE. Which of the initiator's own columns enter depends on
those too, so both sides' features go into slots.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedscreen.arrays import Bools, Floats
from fedscreen.mpc.product import Matrix
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Shared
from fedscreen.privacy import digits as ladder
from fedscreen.protocols.match.row_order import RowOrder, ZeroPadded
from fedscreen.protocols.matrix import slots
from fedscreen.protocols.matrix.slots import Kind, Slots
from fedscreen.protocols.vif import in_the_open, lone_rows, sealed
from fedscreen.protocols.vif.elimination import Limits
from fedscreen.protocols.vif.lone_rows import LoneRows
from fedscreen.protocols.vif.method import Columns, Layout, Room, Terms, whole_offer
from fedscreen.protocols.vif.sealed import Sealed
from fedscreen.results.measurements import Collinearity
from fedscreen.results.records import Unassessed
from fedscreen.stats.selection import VifRules
from fedscreen.stats.vif import DEPENDENT

_DEPENDENT_ERRORS = 20
_VIF_ERROR = 3e-4  # relative; a VIF errs by about its own size times a correlation's error


@dataclass(frozen=True)
class Chosen:
    """What the initiator knows of the participant's features that enter."""

    columns: Mapping[int, Bools]  # which of each one's are wanted
    supports: Mapping[int, float]  # effective, or less
    trusted: Mapping[int, float]  # the local VIF up to which that holds for its residual too
    error: float  # of the worst correlation
    reach: int


class Slotted(Sealed):
    """To a subclass, the participant's features go by their place in its offer."""

    def __init__(
        self,
        terms: Terms,
        row_order: RowOrder,
        rows: int,
        own_widths: Mapping[int, int],
        widths: Sequence[int],
    ) -> None:
        """`own_widths` are the initiator's over its whole sample, which no match can exceed."""
        super().__init__(terms)
        self._row_order, self._rows, self._own_widths, self.widths = (
            row_order,
            rows,
            own_widths,
            widths,
        )
        self.offered = whole_offer({f: width for f, width in enumerate(widths) if width})

    @abstractmethod
    def vet(self, session: Session, least: Mapping[int, int]) -> dict[int, Unassessed]:
        """Why some features cannot enter, of those asked for with the support that each needs."""

    @abstractmethod
    def _chosen(self, features: Sequence[int]) -> Chosen: ...

    @abstractmethod
    def _their_rows(
        self,
        session: Session,
        own: Matrix | None,
        offered: Layout,
        layout: Layout,
        chosen: Sequence[int],
    ) -> tuple[Shared, Shared]:
        """The participant's rows of the matrix: against the initiator's columns, and its own."""

    def capacity(self, room: Room, offered: Layout) -> Callable[[list[int]], bool]:
        """Both sides' chosen features must fit their slots."""

        def fits(chosen: list[int]) -> bool:
            own = [f for f in chosen if f in offered.initiator]
            if sum(offered.initiator[f] for f in own) > room.initiator:
                return False
            counts = self._own_counts(own, offered)
            theirs = [f for f in chosen if f in offered.participant]
            return counts is not None and allot(slots.columns(counts), theirs) is not None

        allot, self._own_passed = self._allotter(offered), list(offered.initiator)
        return fits

    def announced(self, layout: Layout) -> Mapping[int, int]:
        """Our slots, which do not show which features fill them."""
        counts = self._own_counts(layout.initiator, layout) or {}
        return Slots(self._own_widths, layout.keep).filled(counts, layout.initiator)

    def initiate(
        self,
        session: Session,
        ours: Columns,
        layout: Layout,
        rules: VifRules,
        texts: Collection[int],
    ) -> Collinearity:
        """As `Sealed.initiate`, after `vet`."""
        if not layout.participant:
            return in_the_open.in_the_clear(ours.gram, layout, rules)
        rows, places = self._rows, dict(zip(layout.participant, self.offered, strict=True))
        offered = replace(layout, initiator=self.announced(layout))
        slotted = sealed.slotted(offered, self._send_blocks(session, offered, rules), rules.passed)
        chosen = {f: place for f, place in places.items() if f in rules.passed}
        theirs = self._chosen(list(chosen.values()))
        ceiling = min(ladder.ceiling(rows), _VIF_ERROR / theirs.error if theirs.error else math.inf)
        dependent = max(DEPENDENT, _DEPENDENT_ERRORS * theirs.error)

        spread = ours.spread(lone_rows.ROWS_PER_COLUMN * len(ours.gram))
        digits = sealed.digits_of(spread, layout.initiator, rows)
        digits |= {f: ladder.allowed(theirs.supports[place], rows) for f, place in chosen.items()}
        local = sealed.rounded_local(ours, layout, "initiator", digits, ceiling)

        # The initiator's columns stand first in their slots, and the rest of a slot is zero.
        sources, own_slots = np.full(offered.width("initiator"), -1), offered.blocks("initiator")
        blocks = {
            f: slot[: layout.initiator[f]] for f, slot in own_slots.items() if f in layout.initiator
        }
        for f, block in layout.blocks("initiator").items():
            sources[blocks[f]] = block
        gram = np.pad(ours.gram, (0, 1))[np.ix_(sources, sources)]
        heavy_rows = np.pad(spread.heavy_rows, ((0, 1), (0, 0)))[sources]
        their_columns = sum(int(wanted.sum()) for wanted in theirs.columns.values())
        lone = LoneRows(gram, blocks, heavy_rows, theirs.reach, their_columns, rows, dependent)

        own = ZeroPadded(ours.matrix, self._row_order, sources.tolist())
        matrix = _joined(
            gram, *self._their_rows(session, own, offered, slotted, list(chosen.values()))
        )
        wanted = [
            theirs.columns.get(places[f], np.zeros(width, bool))
            for f, width in slotted.participant.items()
        ]
        edges = {
            f: ladder.edges(theirs.supports[place], theirs.trusted[place])
            for f, place in chosen.items()
        }
        limits = Limits(
            ceiling,
            ladder.ceiling(self._row_order.positions),
            self.terms.clamps,
            dependent,
            np.concatenate([sources >= 0, *wanted]),
            edges,
        )
        result = self._select(session, matrix, slotted, rules, digits, lone, limits)
        return replace(result, local={**local, **result.local}, digits=digits)

    def participate(self, session: Session, ours: Columns, layout: Layout) -> None:
        """As `Sealed.participate`, with no part of the matrix in the clear."""
        if layout.participant:
            offered, counts = self._receive_blocks(session, layout)
            slotted, gram = (
                sealed.slotted(offered, counts, ()),
                np.zeros((offered.width("initiator"),) * 2),
            )
            matrix = _joined(gram, *self._their_rows(session, None, offered, slotted, ()))
            self._select_blindly(
                session,
                matrix,
                slotted,
                Limits(1, ladder.ceiling(self._row_order.positions), self.terms.clamps, edges={}),
            )

    def _named(self, offered: Layout) -> dict[int, int]:
        """From a place in the offer to the feature's number in this layout."""
        return dict(zip(self.offered, offered.participant, strict=True))

    def _own_counts(self, chosen: Collection[int], offered: Layout) -> dict[Kind, int] | None:
        """Padded from all that passed, since the size guard would show the size of the match."""
        room = self._own_room(offered)
        ours = Slots(self._own_widths, offered.keep).fix_all_but_narrow(room)
        return ours.allot(chosen, room, self._own_passed)

    def _own_room(self, offered: Layout) -> int:
        most = self.room(0).together
        return min(
            sum(self._own_widths.values()), max(most // 2, most - offered.width("participant"))
        )

    def _their_slots(self, offered: Layout) -> Slots:
        room = self.room(0).together - self._own_room(offered)
        return Slots(offered.participant, offered.keep).fix_all_but_narrow(room)


def _joined(gram: Floats, cross: Shared, corner: Shared) -> Shared:
    top, bottom = (
        Shared.concatenate([Shared.of(gram), cross.transpose()]),
        Shared.concatenate([cross, corner]),
    )
    return Shared.concatenate([top.transpose(), bottom.transpose()])
