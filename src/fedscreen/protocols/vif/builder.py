"""What the sealed method asks of a way to build the joint correlation matrix in shares.

There are three, by what the participant knows of its own columns:

    on_known_match       raw values, and it knows which rows matched: it has its columns.
    hidden_raw.builder   raw values, and it does not: they are centred and scaled on shares.
    on_woe               WOE, which only the initiator knows: they are looked up in its tables.

Making a builder applies the support guard. Both sides then call `describe` and `share`, in that
order. To a builder, the participant's features go by their index in the offer.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, final

from fedscreen.arrays import Bools
from fedscreen.config.settings import Role
from fedscreen.mpc.private import Private
from fedscreen.mpc.shares import Shared
from fedscreen.privacy import digits as ladder
from fedscreen.protocols.matrix.layout import Columns, Layout
from fedscreen.protocols.vif.entry import Vetted
from fedscreen.stats.vif import MAX_VIF


@dataclass(frozen=True)
class TheirColumns:
    """What the initiator may know of the participant's chosen features before the matrix exists."""

    wanted: Mapping[int, Bools]  # which columns of each one's slot hold something
    digits: Mapping[int, int]  # to which each one's VIFs may open
    leverage_bits: int  # of its 30th highest leverage, or an estimate of that, for `lone_rows`
    # The local VIFs past which each one loses its second and its third digit.
    edges: Mapping[int, Sequence[float]] = field(default_factory=dict)
    error: float = 0  # that rounding can leave in the worst correlation
    local_vifs: Mapping[int, float] = field(default_factory=dict)  # if the participant told them


@final
@dataclass(frozen=True)
class Filling:
    """What the initiator puts into the slots."""

    chosen: Sequence[int]  # of the participant's features
    sources: Sequence[int]  # for each column of our own slots, our column there, or -1 for zeros


class Builder(Protocol):
    @property
    def vetted(self) -> Vetted: ...

    @property
    def positions(self) -> int:
        """The public bound on the rows of the match."""

    @property
    def participant_lacks_columns(self) -> bool:
        """Whether the participant lacks the match or the WOE, and so its own columns."""

    @property
    def widest(self) -> Private[Mapping[int, int]]:
        """If so, the width that each of the initiator's features could have in any match."""

    def describe(
        self, ours: Columns, offered: Layout, chosen: Private[Sequence[int]]
    ) -> Private[TheirColumns]:
        """How far the chosen features' VIFs can be trusted, and how much of them may open."""

    def share(
        self, ours: Columns, offered: Layout, slotted: Layout, filling: Private[Filling]
    ) -> tuple[Shared, Shared]:
        """The participant's rows of the matrix: against the initiator's columns, and its own.

        `offered` has all the features that it brings, and `slotted` one for each of its slots.
        """


def rounded_local_vifs(
    layout: Layout, role: Role, ours: Columns, digits: Mapping[int, int], ceiling: float
) -> dict[int, float]:
    """A side's VIFs among its own features, rounded as joint ones are, so that the two compare."""
    return {
        f: vif if vif == MAX_VIF else ladder.rounded(vif, digits[f], ceiling)
        for f, vif in layout.local_vifs(role, ours).items()
    }
