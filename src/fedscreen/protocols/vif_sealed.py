"""The `sealed` method: select exactly on shares, and open only the digits that nobody moves."""

import math
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from fedscreen.link.channel import Message
from fedscreen.model import guards
from fedscreen.model.errors import ProtocolError
from fedscreen.model.limits import MAX_SEALED_COLUMNS
from fedscreen.model.measurements import Collinearity
from fedscreen.model.settings import Role
from fedscreen.mpc.comparison import Comparer
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic
from fedscreen.protocols import elimination, joint_matrix, vif_open
from fedscreen.protocols.elimination import SealedVifs
from fedscreen.protocols.vif_method import (
    Columns,
    Layout,
    Room,
    Spread,
    VifMethod,
    receive_local_vifs,
)
from fedscreen.stats import digits as ladder
from fedscreen.stats.bins import MAX_LEVELS
from fedscreen.stats.lone_rows import LoneRows, reach
from fedscreen.stats.selection import VifRules
from fedscreen.stats.vif import MAX_VIF

_OVER = 2 * MAX_VIF  # on the link, which carries no infinity
_Few = Meta(max_length=MAX_SEALED_COLUMNS)


class InitiatorBlocks(Message, frozen=True):
    widths: Annotated[tuple[Annotated[int, Meta(ge=1, le=MAX_LEVELS)], ...], _Few]
    keep: Annotated[tuple[bool, ...], _Few]


class ParticipantDigits(Message, frozen=True):
    digits: Annotated[tuple[Annotated[int, Meta(ge=1)], ...], _Few]
    reach: Annotated[int, Meta(ge=0, le=40)]


class Sealed(VifMethod):
    def room(self, rows: int) -> Room:
        ours = min(super().room(rows).initiator, MAX_SEALED_COLUMNS)
        return Room(ours, MAX_SEALED_COLUMNS, MAX_SEALED_COLUMNS)

    def support(self, owner: Role, their_columns: int, is_kept: bool) -> int:
        """A kept column is swept first, so every one of the initiator's pivots bears on it."""
        return super().support(owner, their_columns, is_kept) if is_kept else guards.SUPPORT

    def initiate(
        self,
        session: Session,
        ours: Columns,
        layout: Layout,
        rules: VifRules,
        texts: Collection[int],
    ) -> Collinearity:
        if not layout.participant:
            return vif_open.in_the_clear(ours.gram, layout, rules)
        channel, rows, own = session.channel, ours.matrix.shape[1], layout.initiator
        channel.send(InitiatorBlocks(tuple(own.values()), tuple(f in layout.keep for f in own)))
        spread = ours.spread()
        digits = _digits(spread, own, rows)
        local = _rounded_local(ours, layout, "initiator", digits)
        told = channel.receive(ParticipantDigits)
        theirs = told.digits
        if len(theirs) != len(layout.participant) or max(theirs) > ladder.MOST_DIGITS:
            raise ProtocolError("the digits do not fit the features")
        digits |= dict(zip(layout.participant, theirs, strict=True))
        if not self.terms.passing_is_secret:
            sent = receive_local_vifs(channel, layout)
            local |= {f: math.inf if vif == _OVER else vif for f, vif in sent.items()}
        blocks, their_columns = layout.blocks("initiator"), layout.width("participant")
        lone = LoneRows(ours.gram, blocks, spread.heavy_rows, told.reach, their_columns, rows)
        found = self._in_shares(session, ours, layout, rules, digits, lone)
        ceiling = math.floor(ladder.ceiling(rows))
        return replace(found, local={**local, **found.local}, digits=digits, ceiling=ceiling)

    def participate(self, session: Session, ours: Columns, layout: Layout) -> None:
        if not layout.participant:
            return
        channel = session.channel
        blocks = channel.receive(InitiatorBlocks)
        if sum(blocks.widths) != layout.width("initiator") or len(blocks.keep) != len(
            blocks.widths
        ):
            raise ProtocolError("the initiator's columns are not as announced")
        theirs = dict(zip(layout.initiator, blocks.widths, strict=False))
        keep = {
            *layout.keep,
            *(f for f, is_kept in zip(theirs, blocks.keep, strict=True) if is_kept),
        }
        layout = Layout(theirs, layout.participant, keep)
        spread = ours.spread()
        digits = _digits(spread, layout.participant, ours.matrix.shape[1])
        channel.send(ParticipantDigits(tuple(digits.values()), reach(spread.leverages)))
        if not self.terms.passing_is_secret:
            local = _rounded_local(ours, layout, "participant", digits)
            channel.send_array("local VIFs", np.minimum(list(local.values()), _OVER))
        void = VifRules(1, None, frozenset(), frozenset(), range(max(layout.participant) + 1))
        self._in_shares(session, ours, layout, void, {}, None)

    def _in_shares(
        self,
        session: Session,
        ours: Columns,
        layout: Layout,
        rules: VifRules,
        digits: dict[int, int],
        lone: LoneRows | None,
    ) -> Collinearity:
        rows, split = ours.matrix.shape[1], layout.width("initiator")
        least, most = (self.traffic(layout, rows, n) / 1e6 for n in (elimination.LEAST_ROUNDS, 512))
        session.observer.note(
            f"Sealed VIF on {split + layout.width('participant')} columns: expect about "
            f"{least:,.0f} MB of traffic, or up to {most:,.0f} MB if most are dropped."
        )
        arithmetic = Arithmetic(session)
        comparer, matrix = Comparer(arithmetic), joint_matrix.share(arithmetic, ours, layout)
        found = SealedVifs(arithmetic, comparer, matrix, layout.blocks(), rows, lone).eliminate(
            rules, digits
        )
        local: dict[int, float] = {}
        if self.terms.passing_is_secret and not split:
            local = dict(found.first)
        elif self.terms.passing_is_secret:  # so the participant cannot work out its own
            corner, blocks = matrix[split:, split:], layout.blocks("participant")
            local = SealedVifs(arithmetic, comparer, corner, blocks, rows).first_vifs(rules, digits)
        return Collinearity(found, local)

    def traffic(self, layout: Layout, rows: int, rounds: int) -> int:
        """Bytes in both directions, about."""
        theirs = list(layout.participant.values())
        total = joint_matrix.traffic(layout, rows)
        total += elimination.traffic([*layout.initiator.values(), *theirs], rounds)
        if self.terms.passing_is_secret and layout.initiator:
            total += elimination.traffic(theirs, 0)
        return total


def _digits(spread: Spread, features: Iterable[int], rows: int) -> dict[int, int]:
    supports = zip(features, spread.supports, strict=True)
    return {feature: ladder.allowed(support, rows) for feature, support in supports}


def _rounded_local(
    ours: Columns, layout: Layout, role: Role, digits: dict[int, int]
) -> dict[int, float]:
    """The initiator rounds its own too, so that local and joint VIFs can be compared."""
    return {
        f: vif if vif == MAX_VIF else ladder.rounded(vif, digits[f], ours.matrix.shape[1])
        for f, vif in layout.local_vifs(role, ours).items()
    }
