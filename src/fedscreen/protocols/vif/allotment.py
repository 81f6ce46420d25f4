"""How the initiator deals out the columns of the sealed matrix, as slots for both sides' features.

The participant sees the slots and not what fills them, so their number must say little of which
features passed. `matrix.slots` has the rule for one side.
"""

from collections.abc import Collection, Mapping

from fedscreen.protocols.matrix import slots
from fedscreen.protocols.matrix.layout import Layout
from fedscreen.protocols.matrix.slots import Kind, Slots
from fedscreen.protocols.vif.entry import Room


class Allotment:
    """Only the initiator has one."""

    def __init__(
        self, offered: Layout, room: Room, is_whole_offer: bool, widest: Mapping[int, int] | None
    ) -> None:
        """`widest` has each own feature's width over our whole sample, which no match can exceed.

        With it, our own features go into slots too, since which of them enter shows the match.
        """
        self._offered = offered
        self._room = room
        self._theirs = Slots(offered.participant, offered.keep)
        self._ours: Slots | None = None
        if widest is not None:
            left = max(room.together // 2, room.together - offered.width("participant"))
            self._own_room = min(sum(widest.values()), left)
            self._ours = Slots(widest, offered.keep).fix_all_but_narrow(self._own_room)
            self._theirs.fix_all_but_narrow(room.together - self._own_room)
        elif is_whole_offer:
            self._theirs.fix_wide(room.together // 2)

    def fits(self, chosen: Collection[int]) -> bool:
        """Whether these of both sides' features pass the size guard and find slots."""
        own_columns = self._offered.width("initiator", chosen)
        if own_columns > self._room.initiator:
            return False
        if self._ours:
            if (counts := self._own_counts(self._ours, chosen)) is None:
                return False
            own_columns = slots.columns(counts)
        return self.their_counts(own_columns, chosen) is not None

    def own_slots(self, own: Mapping[int, int]) -> Mapping[int, int]:
        """From the widths of our features that enter, to those of the slots that hold them."""
        if self._ours is None:
            return own
        counts = slots.required(self._own_counts(self._ours, own))
        return self._ours.filled(counts, own)

    def their_counts(self, own_columns: int, chosen: Collection[int]) -> dict[Kind, int] | None:
        """The participant's slots of each kind, or None if its chosen features do not fit."""
        room = self._room.together - own_columns
        if self._theirs.kinds and not room:  # its part of the matrix is never empty
            return None
        return self._theirs.allot([f for f in chosen if f in self._offered.participant], room)

    def _own_counts(self, ours: Slots, chosen: Collection[int]) -> dict[Kind, int] | None:
        # Padded from all that passed, or the size guard would show the size of the match.
        passed = self._offered.initiator
        return ours.allot([f for f in chosen if f in passed], self._own_room, passed)
