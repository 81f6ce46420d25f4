"""The `sealed` method: select exactly on shares, and open only the digits that nobody moves."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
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
from fedscreen.protocols import elimination, joint_matrix, slots, vif_open
from fedscreen.protocols.elimination import SealedVifs
from fedscreen.protocols.slots import Kind
from fedscreen.protocols.vif_method import (
    Columns,
    Layout,
    Room,
    Spread,
    VifMethod,
    receive_local_vifs,
)
from fedscreen.stats import digits as ladder
from fedscreen.stats import lone_rows
from fedscreen.stats.bins import MAX_LEVELS
from fedscreen.stats.lone_rows import LoneRows
from fedscreen.stats.selection import VifRules
from fedscreen.stats.vif import MAX_VIF

_OVER = 2 * MAX_VIF  # on the link, which carries no infinity
_Few = Meta(max_length=MAX_SEALED_COLUMNS)


class InitiatorBlocks(Message, frozen=True):
    widths: Annotated[tuple[Annotated[int, Meta(ge=1, le=MAX_LEVELS)], ...], _Few]
    keep: Annotated[tuple[bool, ...], _Few]
    slots: Annotated[
        tuple[Annotated[int, Meta(ge=0)], ...], _Few
    ]  # for each kind of offered feature


class ParticipantDigits(Message, frozen=True):
    digits: tuple[Annotated[int, Meta(ge=1)], ...]
    reach: Annotated[int, Meta(ge=0, le=40)]


class Sealed(VifMethod):
    def room(self, rows: int) -> Room:
        ours = min(super().room(rows).initiator, MAX_SEALED_COLUMNS)
        return Room(ours, MAX_SEALED_COLUMNS, MAX_SEALED_COLUMNS)

    def support(self, owner: Role, their_columns: int, is_kept: bool) -> int:
        """A kept column is swept first, so every one of the initiator's pivots bears on it."""
        return super().support(owner, their_columns, is_kept) if is_kept else guards.SUPPORT

    def capacity(self, room: Room, offered: Layout) -> Callable[[int, list[int]], bool]:
        allot = self._allotter(offered)
        return lambda ours, theirs: ours <= room.initiator and allot(ours, theirs) is not None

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
        chosen = [f for f in layout.participant if f in rules.passed]
        counts = self._allotter(layout)(len(ours.gram), chosen) or {}
        keep = tuple(f in layout.keep for f in own)
        channel.send(InitiatorBlocks(tuple(own.values()), keep, tuple(counts.values())))
        spread = ours.spread(lone_rows.ROWS_PER_COLUMN * len(ours.gram))
        digits = _digits(spread, own, rows)
        local = _rounded_local(ours, layout, "initiator", digits)
        told = channel.receive(ParticipantDigits)
        if len(told.digits) != len(layout.participant) or max(told.digits) > ladder.MOST_DIGITS:
            raise ProtocolError("the digits do not fit the features")
        digits |= dict(zip(layout.participant, told.digits, strict=True))
        if not self.terms.passing_is_secret:
            sent = receive_local_vifs(channel, layout)
            local |= {f: math.inf if vif == _OVER else vif for f, vif in sent.items()}
        blocks, their_columns = (
            layout.blocks("initiator"),
            sum(layout.participant[f] for f in chosen),
        )
        lone = LoneRows(ours.gram, blocks, spread.heavy_rows, told.reach, their_columns, rows)
        found = self._in_shares(session, ours, layout, counts, rules, digits, lone)
        ceiling = math.floor(ladder.ceiling(rows))
        return replace(found, local={**local, **found.local}, digits=digits, ceiling=ceiling)

    def participate(self, session: Session, ours: Columns, layout: Layout) -> None:
        if not layout.participant:
            return
        channel, (columns, rows) = session.channel, ours.matrix.shape
        blocks = channel.receive(InitiatorBlocks)
        kinds = slots.kinds(layout.participant, layout.keep)
        counts = dict(zip(kinds, blocks.slots, strict=False))
        size = sum(blocks.widths) + sum(width * count for (_, width), count in counts.items())
        if (
            sum(blocks.widths) != layout.width("initiator")
            or (len(blocks.keep), len(blocks.slots)) != (len(blocks.widths), len(kinds))
            or not sum(blocks.widths) < size <= MAX_SEALED_COLUMNS
        ):
            raise ProtocolError("the initiator's columns are not as announced")
        theirs = dict(zip(layout.initiator, blocks.widths, strict=False))
        kept = (f for f, is_kept in zip(theirs, blocks.keep, strict=True) if is_kept)
        layout = Layout(theirs, layout.participant, {*layout.keep, *kept})
        if 2 * columns < rows:
            spread = ours.spread(guards.SUPPORT)
            digits = _digits(spread, layout.participant, rows)
            reach = lone_rows.reach(spread.leverages.min() - columns / rows)
        else:  # residuals on so many columns say nothing, so assume rare flags
            digits, reach = (
                dict.fromkeys(layout.participant, 1),
                lone_rows.reach(1 / guards.SUPPORT),
            )
        channel.send(ParticipantDigits(tuple(digits.values()), reach))
        if not self.terms.passing_is_secret:
            local = _rounded_local(ours, layout, "participant", digits)
            channel.send_array("local VIFs", np.minimum(list(local.values()), _OVER))
        void = VifRules(1, None, frozenset(), frozenset(), range(max(layout.participant) + 1))
        self._in_shares(session, ours, layout, counts, void, {}, None)

    def _allotter(self, offered: Layout) -> Callable[[int, list[int]], dict[Kind, int] | None]:
        """From the initiator's column count and the chosen features to the slots, if they fit."""
        kinds = slots.kinds(offered.participant, offered.keep)
        wide = slots.for_wide(kinds, MAX_SEALED_COLUMNS // 2)

        def allot(ours: int, theirs: list[int]) -> dict[Kind, int] | None:
            chosen = Counter((f in offered.keep, offered.participant[f]) for f in theirs)
            # One column stays for the participant, so that its part of the matrix is never empty.
            room = MAX_SEALED_COLUMNS - ours
            if kinds and not room:
                return None
            return slots.allot(kinds, wide if self.takes_whole_offer else chosen, chosen, room)

        return allot

    def _in_shares(
        self,
        session: Session,
        ours: Columns,
        offered: Layout,
        counts: Mapping[Kind, int],
        rules: VifRules,
        digits: dict[int, int],
        lone: LoneRows | None,
    ) -> Collinearity:
        layout = joint_matrix.slotted(offered, counts, rules.passed)
        rows, split = ours.matrix.shape[1], layout.width("initiator")
        least, most = (
            self._traffic(offered, layout, rows, rounds) / 1e6
            for rounds in (elimination.LEAST_ROUNDS, MAX_SEALED_COLUMNS)
        )
        session.observer.note(
            f"Sealed VIF on {split + layout.width('participant')} columns: expect about "
            f"{least:,.0f} MB of traffic, or up to {most:,.0f} MB if most are dropped."
        )
        arithmetic = Arithmetic(session)
        comparer = Comparer(arithmetic)
        matrix = joint_matrix.share(arithmetic, ours, offered, layout, rules.passed)
        joint = SealedVifs(arithmetic, comparer, matrix, layout.blocks(), rows, lone)
        found = joint.eliminate(rules, digits)
        local: dict[int, float] = {}
        if self.terms.passing_is_secret and not split:
            local = dict(found.first)
        elif self.terms.passing_is_secret:  # so the participant cannot work out its own
            corner, blocks = matrix[split:, split:], layout.blocks("participant")
            local = SealedVifs(arithmetic, comparer, corner, blocks, rows).first_vifs(rules, digits)
        return Collinearity(found, local, own_stood_in=frozenset(joint.own_stood_in))

    def _traffic(self, offered: Layout, layout: Layout, rows: int, rounds: int) -> int:
        """Bytes in both directions, about."""
        theirs = list(layout.participant.values())
        total = joint_matrix.traffic(offered, layout, rows)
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
