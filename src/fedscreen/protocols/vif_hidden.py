"""The `sealed` method where the participant does not know the match.

What it would work out alone comes from shares: the support guard (`cells`), its digits (`tails`)
and its corner of the matrix (`hidden_matrix`). Which of the initiator's own columns enter also
depends on the match, so those go into slots too.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from fedscreen.link.channel import Message
from fedscreen.model import guards
from fedscreen.model.arrays import Floats
from fedscreen.model.errors import ProtocolError
from fedscreen.model.limits import MAX_FEATURES
from fedscreen.model.measurements import Collinearity
from fedscreen.model.records import Unassessed
from fedscreen.mpc.product import Combined
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Shared
from fedscreen.protocols import hidden_matrix, slots, vif_open, vif_sealed
from fedscreen.protocols.cells import Census
from fedscreen.protocols.elimination import Limits
from fedscreen.protocols.hidden_matrix import Choices, HiddenMatrix
from fedscreen.protocols.lineup import Lineup, Scattered
from fedscreen.protocols.slots import Kind, Slots
from fedscreen.protocols.tails import Tails
from fedscreen.protocols.vif_method import Columns, Layout, Room, Terms, whole_offer
from fedscreen.protocols.vif_sealed import Sealed
from fedscreen.stats import digits as ladder
from fedscreen.stats import lone_rows
from fedscreen.stats.bins import MAX_LEVELS
from fedscreen.stats.lone_rows import LoneRows
from fedscreen.stats.selection import VifRules
from fedscreen.stats.vif import DEPENDENT

_RANKS = guards.SUPPORT * 2 ** np.arange(8)
_DEPENDENT_ERRORS = 20
_VIF_ERROR = 3e-4  # relative; a VIF errs by about its own size times a correlation's error


class ParticipantSpread(Message, frozen=True):
    """Of all its rows: each feature's columns there, and the 30th, 60th ... highest leverage."""

    columns: Annotated[
        tuple[Annotated[int, Meta(ge=1, le=MAX_LEVELS)], ...], Meta(max_length=MAX_FEATURES)
    ]
    reaches: tuple[Annotated[int, Meta(ge=0, le=40)], ...]


@dataclass(frozen=True)
class _Vetted:
    """What the initiator has learnt of the participant's features that can enter."""

    choices: Choices
    supports: Mapping[int, int]
    shares: Mapping[int, float]
    reach: int


class Hidden(Sealed):
    """Features go by their place in the participant's offer, plus `first`."""

    def __init__(
        self, terms: Terms, lineup: Lineup, census: Census, own_widths: Mapping[int, int]
    ) -> None:
        """`own_widths` are the initiator's over its whole sample, which no match can exceed."""
        super().__init__(terms)
        self._lineup, self._census, self._own_widths = lineup, census, own_widths
        self.widths = [shape.width for shape in census.shapes]
        self._offered = whole_offer({f: width for f, width in enumerate(self.widths) if width})

    def vet(
        self, session: Session, ours: Columns | None, least: Mapping[int, int]
    ) -> dict[int, Unassessed]:
        """Why some of the offered features cannot enter. Those asked for come with their support.

        Only the participant passes columns: those of the whole offer, over all its rows.
        """
        census, rows, offered = self._census, self._census.rows, list(self._offered)
        if not offered:
            return {}
        numbers, texts = (
            [f for f in offered if census.shapes[f].is_text == t] for t in (False, True)
        )
        needs = np.array([least.get(f, 0) for f in range(len(census.shapes))])
        has_support, has_extreme = census.support(numbers, needs[numbers], needs[numbers] > 0)
        poolings, level_rows = census.pool(texts, needs[texts], needs[texts] > 0)
        columns = {f: np.ones(1, bool) for f, has in zip(numbers, has_support, strict=True) if has}
        columns |= {f: pooling.columns for f, pooling in zip(texts, poolings, strict=True)}
        columns = {f: wanted for f, wanted in columns.items() if f in least and wanted.any()}
        tamed = frozenset(
            f
            for f, has in zip(numbers, has_extreme, strict=True)
            if census.shapes[f].extreme and not has
        )
        choices = Choices(tamed, dict(zip(texts, poolings, strict=True)), columns)

        summing = Tails(session, self._lineup, rows)
        versions = [(f, v) for f in numbers for v in range(1 + census.shapes[f].extreme)]
        owners = np.array([f for f, _ in versions], np.int64)
        of_numbers = summing.of_numbers(
            [version for f in numbers if census.ours for version in census.ours[f].versions],
            census.present(owners.tolist()),
            owners,
            np.array([f in columns and v == (f in tamed) for f, v in versions], bool),
        )
        owners = np.repeat(np.array(texts, np.int64), [len(p.into) for p in poolings])
        standing = np.concatenate([np.empty(0, bool), *(p.standing for p in poolings)])
        of_levels = summing.of_levels(level_rows, owners, standing & np.isin(owners, list(columns)))
        told, residuals, supports = self._spread(session, ours)
        owners = np.repeat(offered, told.columns)
        of_residuals = summing.of_residuals(
            residuals, supports, owners, np.isin(owners, list(columns))
        )
        reached = summing.supports([of_numbers[0], of_levels[0], of_residuals], len(needs))
        shares = summing.shares([of_numbers[1], of_levels[1]], len(needs))
        self._vetted = _Vetted(
            choices,
            {f: int(reached[f]) * (2 * sum(told.columns) < rows) for f in columns},
            {f: float(shares[f]) for f in columns},
            _reach(told.reaches, self._lineup.places / rows),
        )
        return {
            f: "precision" if f in columns else "levels" if f in texts else "support"
            for f in offered
            if f in least and not (f in columns and shares[f])
        }

    def capacity(self, room: Room, offered: Layout) -> Callable[[list[int]], bool]:
        def fits(chosen: list[int]) -> bool:
            own = [f for f in chosen if f in offered.initiator]
            if sum(offered.initiator[f] for f in own) > room.initiator:
                return False
            counts = self._own_counts(own, offered)
            theirs = [f for f in chosen if f in offered.participant]
            return counts is not None and allot(slots.columns(counts), theirs) is not None

        allot = self._allotter(offered)
        return fits

    def announced(self, layout: Layout) -> Mapping[int, int]:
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
        if not layout.participant:
            return vif_open.in_the_clear(ours.gram, layout, rules)
        rows, first = self._census.rows, min(layout.participant) - min(self._offered)
        offered = replace(layout, initiator=self.announced(layout))
        chosen = [f - first for f in layout.participant if f in rules.passed]
        counts = self._send_blocks(session, offered, rules)
        limits = self._limits(chosen)

        spread = ours.spread(lone_rows.ROWS_PER_COLUMN * len(ours.gram))
        digits = vif_sealed.digits_of(spread, layout.initiator, rows)
        digits |= {f + first: ladder.allowed(self._vetted.supports[f], rows) for f in chosen}
        local = vif_sealed.rounded_local(ours, layout, "initiator", digits, limits.ceiling)

        # The initiator's columns stand first in their slots, and the rest of a slot is zero.
        sources = np.full(offered.width("initiator"), -1)
        blocks = {
            f: slot[: layout.initiator[f]]
            for f, slot in offered.blocks("initiator").items()
            if f in layout.initiator
        }
        for f, block in layout.blocks("initiator").items():
            sources[blocks[f]] = block
        gram = np.pad(ours.gram, (0, 1))[np.ix_(sources, sources)]
        heavy_rows = np.pad(spread.heavy_rows, ((0, 1), (0, 0)))[sources]
        found = self._vetted.choices
        choices = Choices(
            frozenset(f + first for f in found.tamed),
            {f + first: found.poolings[f] for f in chosen if f in found.poolings},
            {f + first: found.columns[f] for f in chosen},
        )
        their_columns = sum(int(wanted.sum()) for wanted in choices.columns.values())
        lone = LoneRows(
            gram, blocks, heavy_rows, self._vetted.reach, their_columns, rows, limits.dependent
        )

        slotted = vif_sealed.slotted(offered, counts, rules.passed)
        own = Scattered(ours.matrix, self._lineup, sources.tolist())
        matrix = self._share(session, own, gram, offered, slotted, choices)
        wanted = np.concatenate([sources >= 0, hidden_matrix.wanted_columns(slotted, choices)])
        result = self._select(
            session, matrix, slotted, rules, digits, lone, replace(limits, columns=wanted)
        )
        return replace(result, local={**local, **result.local}, digits=digits)

    def participate(self, session: Session, ours: Columns, layout: Layout) -> None:
        if layout.participant:
            offered, counts = self._receive_blocks(session, layout)
            slotted, gram = (
                vif_sealed.slotted(offered, counts, ()),
                np.zeros((offered.width("initiator"),) * 2),
            )
            matrix = self._share(
                session, None, gram, offered, slotted, Choices(frozenset(), {}, {})
            )
            self._select_blindly(session, matrix, slotted, self._lineup.places)

    def _spread(
        self, session: Session, ours: Columns | None
    ) -> tuple[ParticipantSpread, Combined | None, Floats]:
        if ours is None:
            told = session.channel.receive(ParticipantSpread)
            if (len(told.columns), len(told.reaches)) != (len(self._offered), len(_RANKS)):
                raise ProtocolError("the spread does not fit the features")
            return told, None, np.ones(sum(told.columns))
        spread, mean = ours.spread(int(_RANKS[-1])), len(ours.gram) / self._lineup.count
        highest = np.sort(spread.leverages)[::-1].take(_RANKS - 1, mode="clip")
        told = ParticipantSpread(
            tuple(ours.widths), tuple(lone_rows.reach(h - mean) for h in highest)
        )
        session.channel.send(told)
        return told, Combined(ours.matrix, spread.residuals), spread.residual_supports

    def _own_counts(self, chosen: Collection[int], offered: Layout) -> dict[Kind, int] | None:
        room = self._own_room(offered)
        return Slots(self._own_widths, offered.keep).fix_all_but_narrow(room).allot(chosen, room)

    def _own_room(self, offered: Layout) -> int:
        most = self.room(0).together
        return min(
            sum(self._own_widths.values()), max(most // 2, most - offered.width("participant"))
        )

    def _their_slots(self, offered: Layout) -> Slots:
        room = self.room(0).together - self._own_room(offered)
        return Slots(offered.participant, offered.keep).fix_all_but_narrow(room)

    def _limits(self, chosen: Sequence[int]) -> Limits:
        """What the matrix's error allows."""
        vetted, rows, places = self._vetted, self._census.rows, self._lineup.places
        numbers, texts = (
            [f for f in chosen if (f in vetted.choices.poolings) == t] for t in (False, True)
        )
        is_tested = ladder.allowed(ladder.SUPPORTS[0], rows) > ladder.allowed(0, rows)
        level_rows = max(
            min((vetted.supports[f] for f in texts), default=0) * is_tested, guards.SUPPORT
        )
        shares = [[vetted.shares[f] for f in some] for some in (numbers, texts)]
        error = hidden_matrix.error(shares[0], shares[1], level_rows, places)
        ceiling = min(ladder.ceiling(rows), _VIF_ERROR / error if error else math.inf)
        return Limits(ceiling, ladder.ceiling(places), max(DEPENDENT, _DEPENDENT_ERRORS * error))

    def _share(
        self,
        session: Session,
        own: Scattered | None,
        gram: Floats,
        offered: Layout,
        layout: Layout,
        choices: Choices,
    ) -> Shared:
        census, named = self._census, dict(zip(offered.participant, self._offered, strict=True))
        shapes = {f: census.shapes[place] for f, place in named.items()}
        cells = {f: census.ours[place] for f, place in named.items() if census.ours}
        cross, corner = HiddenMatrix(session, self._lineup, shapes, cells).share(
            own, offered, layout, choices
        )
        top = Shared.concatenate([Shared.of(gram), cross.transpose()])
        return Shared.concatenate(
            [top.transpose(), Shared.concatenate([cross, corner]).transpose()]
        )


def _reach(reaches: Sequence[int], ratio: float) -> int:
    """The match's 30th highest leverage, if it is like the file; at least that of a rare flag."""
    rank = min(math.floor(math.log2(ratio)), len(reaches) - 1)
    return lone_rows.reach(max(2.0 ** -reaches[rank] * ratio, 1 / guards.SUPPORT))
