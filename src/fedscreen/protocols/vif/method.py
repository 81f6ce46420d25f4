"""What a VIF method is: its guards and both of its roles, in one object."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Protocol

import numpy as np

from fedscreen.arrays import Floats
from fedscreen.config.limits import MAX_COLUMNS
from fedscreen.config.settings import Role
from fedscreen.errors import ProtocolError
from fedscreen.link.channel import Channel
from fedscreen.mpc.product import Matrix
from fedscreen.mpc.session import Session
from fedscreen.privacy import guards
from fedscreen.results.measurements import Collinearity
from fedscreen.stats.selection import VifRules
from fedscreen.stats.vif import MAX_VIF, plain_vifs


@dataclass(frozen=True)
class Spread:
    """How far one side's columns rest on single rows."""

    supports: list[float]  # each feature's effective support
    heavy_rows: Floats  # columns × the rows of highest leverage
    leverages: Floats  # of those rows
    residuals: Floats  # column k combines them into what the others leave of k, at unit length
    residual_supports: Floats


class Columns(Protocol):
    """One party's centred unit-length columns, a block for each feature."""

    @property
    def matrix(self) -> Matrix: ...

    @property
    def gram(self) -> Floats:
        """Their correlations."""

    @property
    def widths(self) -> list[int]: ...

    def spread(self, heavy_rows: int) -> Spread:
        """Takes a pass over the rows, and keeps so many of the highest leverage."""


@dataclass(frozen=True)
class Layout:
    """The width of each feature's block in the joint matrix, the initiator's first.

    The participant knows the initiator's features only as far as the method tells it.
    """

    initiator: Mapping[int, int]
    participant: Mapping[int, int]
    keep: Collection[int] = ()

    def width(self, role: Role) -> int:
        """One side's columns."""
        return sum(self.side(role).values())

    def widths_of(self, features: Collection[int]) -> tuple[int, int]:
        """The columns of these features: the initiator's, and the participant's."""
        ours, theirs = (
            sum(side.get(f, 0) for f in features) for side in (self.initiator, self.participant)
        )
        return ours, theirs

    def side(self, role: Role) -> Mapping[int, int]:
        """One side's features and their widths."""
        return self.initiator if role == "initiator" else self.participant

    def blocks(self, role: Role | None = None) -> dict[int, range]:
        """Each feature's columns in the joint matrix, or in one side's own, in sweep order.

        Wider blocks come first, so that what is a function of a text feature is the dependent one.
        """
        widths = self.side(role) if role else {**self.initiator, **self.participant}
        columns = dict(zip(widths, ranges(widths.values()), strict=True))
        order = sorted(widths, key=lambda f: (f not in self.keep, -widths[f]))
        return {feature: columns[feature] for feature in order}

    def local_vifs(self, role: Role, ours: Columns) -> dict[int, float]:
        """Among a side's own features, in the clear."""
        vifs = plain_vifs(ours.gram, self.blocks(role))
        return {feature: min(vifs[feature], MAX_VIF) for feature in self.side(role)}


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


def ranges(widths: Iterable[int]) -> list[range]:
    """Consecutive ranges of these lengths, from zero."""
    return [range(start, stop) for start, stop in pairwise(accumulate(widths, initial=0))]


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
