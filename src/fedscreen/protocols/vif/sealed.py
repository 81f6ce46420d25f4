"""The `sealed` method: select exactly on shares, and open only the digits that nobody moves."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from fedscreen.config.limits import MAX_SEALED_COLUMNS
from fedscreen.config.settings import Role
from fedscreen.errors import ProtocolError
from fedscreen.link.channel import Message
from fedscreen.mpc.comparison import comparer_of
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.privacy import digits as ladder
from fedscreen.privacy import guards
from fedscreen.protocols.hidden_raw import hidden_matrix
from fedscreen.protocols.matrix import shared_matrix, slots, woe_matrix
from fedscreen.protocols.matrix.slots import Kind, Slots
from fedscreen.protocols.vif import elimination, in_the_open, lone_rows
from fedscreen.protocols.vif.elimination import Limits, SealedVifs
from fedscreen.protocols.vif.lone_rows import LoneRows
from fedscreen.protocols.vif.method import (
    Columns,
    Layout,
    Room,
    Spread,
    VifMethod,
    receive_local_vifs,
)
from fedscreen.results.measurements import Collinearity
from fedscreen.stats.bins import MAX_LEVELS
from fedscreen.stats.selection import VifRules
from fedscreen.stats.vif import MAX_VIF

_OVER = 2 * MAX_VIF  # on the link, which carries no infinity
_Few = Meta(max_length=MAX_SEALED_COLUMNS)


class InitiatorBlocks(Message, frozen=True):
    """The shape of the matrix, with no feature named."""

    widths: Annotated[tuple[Annotated[int, Meta(ge=1, le=MAX_LEVELS)], ...], _Few]
    keep: Annotated[tuple[bool, ...], _Few]
    slots: Annotated[
        tuple[Annotated[int, Meta(ge=0)], ...], _Few
    ]  # for each kind of offered feature


class ParticipantDigits(Message, frozen=True):
    """How many digits each of its VIFs may have, and its 30th highest leverage."""

    digits: tuple[Annotated[int, Meta(ge=1)], ...]
    reach: Annotated[int, Meta(ge=0, le=40)]


class Sealed(VifMethod):
    """With a shared match and raw values. `Slotted` adapts it to the other cases."""

    def room(self, rows: int) -> Room:
        """The sweep's cost grows with the cube of the columns, so both sides share one limit."""
        ours = min(super().room(rows).initiator, MAX_SEALED_COLUMNS)
        return Room(ours, MAX_SEALED_COLUMNS, MAX_SEALED_COLUMNS)

    def support(self, owner: Role, their_columns: int, is_kept: bool) -> int:
        """A kept column is swept first, so every one of the initiator's pivots bears on it."""
        return super().support(owner, their_columns, is_kept) if is_kept else guards.SUPPORT

    def capacity(self, room: Room, offered: Layout) -> Callable[[list[int]], bool]:
        """The participant's chosen features must also fit its slots."""

        def fits(chosen: list[int]) -> bool:
            ours, theirs = (
                offered.widths_of(chosen)[0],
                [f for f in chosen if f in offered.participant],
            )
            return ours <= room.initiator and allot(ours, theirs) is not None

        allot = self._allotter(offered)
        return fits

    def traffic(self, offered: Layout, rows: int) -> tuple[int, int]:
        """From the fewest slots and rounds to the most."""

        def total(narrow: int, rounds: int) -> int:
            layout = _likely(offered, narrow)
            ours, theirs = list(layout.initiator.values()), list(layout.participant.values())
            if not theirs:
                return 0
            local = elimination.traffic(theirs, 0) * self.terms.passing_is_secret
            matrix = shared_matrix.traffic(offered, layout, rows)
            if self.terms.woe_bins:
                precision = woe_matrix.Precision.for_vif(rows)
                matrix = woe_matrix.traffic(offered, layout, precision, self.terms.woe_bins)
                matrix += woe_matrix.scaling_traffic(layout)
            elif self.terms.hides_match:
                matrix = hidden_matrix.traffic(
                    offered, layout, rows, rounds > elimination.LEAST_ROUNDS
                )
            return matrix + elimination.traffic([*ours, *theirs], rounds) + local

        fewest = slots.LEAST_NARROW if self.terms.counts_bins else MAX_SEALED_COLUMNS
        return total(fewest, elimination.LEAST_ROUNDS), total(
            MAX_SEALED_COLUMNS, MAX_SEALED_COLUMNS
        )

    def initiate(
        self,
        session: Session,
        ours: Columns,
        layout: Layout,
        rules: VifRules,
        texts: Collection[int],
    ) -> Collinearity:
        """Learns the drops, their companions and the rounded VIFs."""
        if not layout.participant:
            return in_the_open.in_the_clear(ours.gram, layout, rules)
        channel, rows = session.channel, ours.matrix.shape[1]
        counts, ceiling = self._send_blocks(session, layout, rules), ladder.ceiling(rows)
        spread = ours.spread(lone_rows.ROWS_PER_COLUMN * len(ours.gram))
        digits = digits_of(spread, layout.initiator, rows)
        local = rounded_local(ours, layout, "initiator", digits, ceiling)
        told = channel.receive(ParticipantDigits)
        if len(told.digits) != len(layout.participant) or max(told.digits) > ladder.MOST_DIGITS:
            raise ProtocolError("the digits do not fit the features")
        digits |= dict(zip(layout.participant, told.digits, strict=True))
        if not self.terms.passing_is_secret:
            sent = receive_local_vifs(channel, layout)
            local |= {f: math.inf if vif == _OVER else vif for f, vif in sent.items()}
        blocks, their_columns = layout.blocks("initiator"), layout.widths_of(rules.passed)[1]
        lone = LoneRows(ours.gram, blocks, spread.heavy_rows, told.reach, their_columns, rows)
        filled = slotted(layout, counts, rules.passed)
        matrix = shared_matrix.share(session.once(Arithmetic), ours, layout, filled, rules.passed)
        limits = Limits(ceiling, ceiling, self.terms.clamps)
        found = self._select(session, matrix, filled, rules, digits, lone, limits)
        return replace(found, local={**local, **found.local}, digits=digits)

    def participate(self, session: Session, ours: Columns, layout: Layout) -> None:
        """Learns the blocks' widths and the padded number of rounds."""
        if not layout.participant:
            return
        channel, (columns, rows) = session.channel, ours.matrix.shape
        layout, counts = self._receive_blocks(session, layout)
        if 2 * columns < rows:
            spread = ours.spread(guards.SUPPORT)
            digits = digits_of(spread, layout.participant, rows)
            reach = lone_rows.reach(spread.leverages.min() - columns / rows)
        else:  # residuals on so many columns say nothing, so assume rare flags
            digits = dict.fromkeys(layout.participant, 1)
            reach = lone_rows.reach(1 / guards.SUPPORT)
        channel.send(ParticipantDigits(tuple(digits.values()), reach))
        if not self.terms.passing_is_secret:
            local = rounded_local(ours, layout, "participant", digits, ladder.ceiling(rows))
            channel.send_array("local VIFs", np.minimum(list(local.values()), _OVER))
        filled = slotted(layout, counts, ())
        matrix = shared_matrix.share(session.once(Arithmetic), ours, layout, filled, ())
        self._select_blindly(
            session, matrix, filled, Limits(1, ladder.ceiling(rows), self.terms.clamps)
        )

    def _their_slots(self, offered: Layout) -> Slots:
        theirs = Slots(offered.participant, offered.keep)
        return theirs.fix_wide(MAX_SEALED_COLUMNS // 2) if self.takes_whole_offer else theirs

    def _allotter(self, offered: Layout) -> Callable[[int, list[int]], dict[Kind, int] | None]:
        """From the initiator's column count and the chosen features to the slots, if they fit."""
        theirs = self._their_slots(offered)

        def allot(ours: int, chosen: list[int]) -> dict[Kind, int] | None:
            # One column stays for the participant, so that its part of the matrix is never empty.
            room = MAX_SEALED_COLUMNS - ours
            return None if theirs.kinds and not room else theirs.allot(chosen, room)

        return allot

    def _send_blocks(self, session: Session, offered: Layout, rules: VifRules) -> dict[Kind, int]:
        chosen = [f for f in offered.participant if f in rules.passed]
        counts = self._allotter(offered)(offered.width("initiator"), chosen) or {}
        widths, keep = offered.initiator.values(), (f in offered.keep for f in offered.initiator)
        session.channel.send(InitiatorBlocks(tuple(widths), tuple(keep), tuple(counts.values())))
        return counts

    def _receive_blocks(self, session: Session, layout: Layout) -> tuple[Layout, dict[Kind, int]]:
        blocks = session.channel.receive(InitiatorBlocks)
        kinds = Slots(layout.participant, layout.keep).kinds
        counts, split = dict(zip(kinds, blocks.slots, strict=False)), sum(blocks.widths)
        if (
            split != layout.width("initiator")
            or (len(blocks.keep), len(blocks.slots)) != (len(blocks.widths), len(kinds))
            or not 0 < slots.columns(counts) <= MAX_SEALED_COLUMNS - split
        ):
            raise ProtocolError("the initiator's columns are not as announced")
        theirs = dict(zip(layout.initiator, blocks.widths, strict=False))
        kept = (f for f, is_kept in zip(theirs, blocks.keep, strict=True) if is_kept)
        return Layout(theirs, layout.participant, {*layout.keep, *kept}), counts

    def _select(
        self,
        session: Session,
        matrix: Shared,
        layout: Layout,
        rules: VifRules,
        digits: dict[int, int],
        lone: LoneRows | None,
        limits: Limits,
    ) -> Collinearity:
        arithmetic, comparer = session.once(Arithmetic), comparer_of(session)
        local, split = dict[int, float](), layout.width("initiator")
        if self.terms.passing_is_secret:  # so the participant cannot work out its own
            corner, blocks = matrix[split:, split:], layout.blocks("participant")
            theirs = replace(
                limits, columns=None if limits.columns is None else limits.columns[split:]
            )
            local = SealedVifs(arithmetic, comparer, corner, blocks, theirs).first_vifs(
                rules, digits
            )
        joint = SealedVifs(arithmetic, comparer, matrix, layout.blocks(), limits, lone)
        found = joint.eliminate(rules, digits)
        ceiling, stood_in = math.floor(limits.ceiling), frozenset(joint.own_stood_in)
        return Collinearity(found, local, ceiling=ceiling, own_stood_in=stood_in)

    def _select_blindly(
        self, session: Session, matrix: Shared, layout: Layout, limits: Limits
    ) -> None:
        void = VifRules(
            1,
            None,
            frozenset(),
            frozenset(),
            range(max(layout.participant) + 1),
            self.terms.has_label,
        )
        self._select(session, matrix, layout, void, {}, None, limits)


def slotted(offered: Layout, counts: Mapping[Kind, int], chosen: Collection[int]) -> Layout:
    """The matrix's layout."""
    theirs = Slots(offered.participant, offered.keep).filled(counts, chosen)
    return offered if theirs is offered.participant else replace(offered, participant=theirs)


def digits_of(spread: Spread, features: Iterable[int], rows: int) -> dict[int, int]:
    """The digits that each feature's effective support allows its VIF."""
    supports = zip(features, spread.supports, strict=True)
    return {feature: ladder.allowed(support, rows) for feature, support in supports}


def rounded_local(
    ours: Columns, layout: Layout, role: Role, digits: dict[int, int], ceiling: float
) -> dict[int, float]:
    """The initiator rounds its own too, so that local and joint VIFs can be compared."""
    return {
        f: vif if vif == MAX_VIF else ladder.rounded(vif, digits[f], ceiling)
        for f, vif in layout.local_vifs(role, ours).items()
    }


def _likely(offered: Layout, narrow: int) -> Layout:
    """The layout if so many of each side's single columns pass, as far as there is room."""

    def filled(widths: Mapping[int, int], others: int) -> Mapping[int, int]:
        room = max(MAX_SEALED_COLUMNS // 2, MAX_SEALED_COLUMNS - others)
        side, singles = (
            Slots(widths, ()).fix_all_but_narrow(room),
            [f for f in widths if widths[f] == 1],
        )
        counts = next(
            c for n in range(narrow, -1, -1) if (c := side.allot(singles[:n], room)) is not None
        )
        return side.filled(counts, ())

    ours = filled(offered.initiator, offered.width("participant"))
    return Layout(ours, filled(offered.participant, sum(ours.values())))
