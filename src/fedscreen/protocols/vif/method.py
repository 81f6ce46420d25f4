"""What a VIF method is: its guards and both of its roles, in one object."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from fedscreen.config.limits import MAX_COLUMNS
from fedscreen.config.settings import Role
from fedscreen.errors import ProtocolError
from fedscreen.link.channel import Channel
from fedscreen.mpc.session import Session
from fedscreen.privacy import guards
from fedscreen.protocols.matrix.layout import Columns as Columns
from fedscreen.protocols.matrix.layout import Layout as Layout
from fedscreen.protocols.matrix.layout import Spread as Spread
from fedscreen.protocols.matrix.layout import ranges as ranges
from fedscreen.results.measurements import Collinearity
from fedscreen.stats.selection import VifRules
from fedscreen.stats.vif import MAX_VIF


@dataclass(frozen=True)
class Room:
    """The most columns that the VIF step takes, dummies included."""

    initiator: int
    participant: int
    together: int

    def holds(self, initiator: int, participant: int) -> bool:
        """Whether so many columns of each side fit."""
        return (
            initiator <= self.initiator
            and participant <= self.participant
            and initiator + participant <= self.together
        )


@dataclass(frozen=True)
class Terms:
    """What both sides know of the job."""

    ridge: float
    counts_bins: bool
    hides_match: bool
    has_label: bool
    clamps: bool  # VIFs over the ceiling, as it does unless the counts are exact
    woe_bins: int = 0  # for an estimate on WOE: about how many bins an offered feature has

    @property
    def passing_is_secret(self) -> bool:
        """Which features passed follows from the labels, the dates or the match."""
        return self.counts_bins or self.hides_match


class VifMethod(ABC):
    """One side calls `initiate` and the other `participate`, with layouts that agree."""

    assesses_text = True
    chooses_in_private = True  # from the whole offer

    def __init__(self, terms: Terms) -> None:
        self.terms = terms

    def room(self, rows: int) -> Room:
        """The size guard binds a side that learns results."""
        ours = min(rows // guards.SIZE_ROWS_PER_COLUMN, MAX_COLUMNS)
        return Room(ours, MAX_COLUMNS, 2 * MAX_COLUMNS)

    @property
    def takes_whole_offer(self) -> bool:
        return self.chooses_in_private and self.terms.passing_is_secret

    def capacity(self, room: Room, offered: Layout) -> Callable[[list[int]], bool]:
        """Whether these of both sides' features fit."""
        return lambda chosen: room.holds(*offered.widths_of(chosen))

    def announced(self, layout: Layout) -> Mapping[int, int]:
        """The initiator's blocks, as the participant will see them."""
        return layout.initiator

    @abstractmethod
    def traffic(self, offered: Layout, rows: int) -> tuple[int, int]:
        """About the least and the most bytes, in both directions."""

    def support(self, owner: Role, their_columns: int, is_kept: bool) -> int:
        """The rows off its commonest value that a column needs."""
        return guards.support_against(their_columns if owner == "participant" else 0)

    @abstractmethod
    def initiate(
        self,
        session: Session,
        ours: Columns,
        layout: Layout,
        rules: VifRules,
        texts: Collection[int],
    ) -> Collinearity:
        """Assess the features in `rules.passed`, and drop the collinear ones."""

    @abstractmethod
    def participate(self, session: Session, ours: Columns, layout: Layout) -> None:
        """In `layout`, each of the initiator's columns stands as a feature."""


def whole_offer(widths: Mapping[int, int]) -> dict[int, int]:
    """As much of it, from the first feature, as one side may bring."""
    totals = zip(widths.items(), accumulate(widths.values()), strict=True)
    return dict(item for item, total in totals if total <= MAX_COLUMNS)


def receive_local_vifs(channel: Channel, layout: Layout) -> dict[int, float]:
    """The participant's, for each of its features. One out of range is a ProtocolError."""
    vifs = channel.receive_array("local VIFs", (len(layout.participant),), np.float64)
    if np.any((vifs < 1) | (vifs > 2 * MAX_VIF)):
        raise ProtocolError("the local VIFs are out of range")
    return dict(zip(layout.participant, vifs.tolist(), strict=True))
