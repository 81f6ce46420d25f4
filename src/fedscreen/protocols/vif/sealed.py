"""The `sealed` method: select on exact VIFs in shares, and open only their first digits.

With R the correlation matrix of both sides' columns, the VIF of column j is (R⁻¹)ⱼⱼ. Neither side
ever has R.

1. The initiator chooses the features that enter (`entry`), and announces slots for them
   (`allotment`). The participant sees how many slots there are, and not what fills them.
2. It works out to how many digits each VIF may open, from the rows that the column rests on
   (`privacy.digits`), and which of its own columns rest on one row (`lone_rows`).
3. A builder makes shares of R. The initiator has its own corner in the clear.
4. Both invert R on shares, and the worst feature is swept out until none is over the limit
   (`elimination`).

The initiator learns the drops, their companions and the rounded VIFs. The participant learns the
slots, and the number of rounds padded to a power of two.

R has no noise. One person rarely changes a digit or a drop, but can at a boundary, so those are
guarded by rules of thumb and are outside `privacy.promise`.
"""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from fedscreen.arrays import Floats
from fedscreen.config.limits import MAX_SEALED_COLUMNS
from fedscreen.errors import ProtocolError
from fedscreen.link.channel import Message
from fedscreen.mpc.private import owned
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Shared
from fedscreen.privacy import digits as ladder
from fedscreen.protocols.matrix import slots
from fedscreen.protocols.matrix.layout import OWN_BLOCK, Layout, Spread
from fedscreen.protocols.matrix.slots import Kind, Slots
from fedscreen.protocols.vif import elimination, entry, in_the_open, lone_rows
from fedscreen.protocols.vif.allotment import Allotment
from fedscreen.protocols.vif.builder import Builder, Filling, TheirColumns, rounded_local_vifs
from fedscreen.protocols.vif.elimination import PublicRules
from fedscreen.protocols.vif.entry import Admission, Demand, Entered, OwnFeatures, shifted
from fedscreen.protocols.vif.leader import PrivateRules
from fedscreen.protocols.vif.lone_rows import LoneRows
from fedscreen.stats.bins import MAX_LEVELS
from fedscreen.stats.stepwise import Collinearity
from fedscreen.stats.vif import DEPENDENT

# A VIF errs, relatively, by about its own size times a correlation's error. Three digits bear this.
_VIF_ERROR = 3e-4
_DEPENDENT_ERRORS = 20  # a pivot within so many errors of zero may be a dependent column's
_EACH_COLUMN = Meta(max_length=MAX_SEALED_COLUMNS)


class InitiatorBlocks(Message, frozen=True):
    """The width of each of its own slots, and the participant's slots of each kind"""

    opens = ("vif",)
    widths: Annotated[tuple[Annotated[int, Meta(ge=1, le=MAX_LEVELS)], ...], _EACH_COLUMN]
    keep: Annotated[tuple[bool, ...], _EACH_COLUMN]
    slots: Annotated[tuple[Annotated[int, Meta(ge=0)], ...], _EACH_COLUMN]


@dataclass(frozen=True)
class Terms:
    """What both sides know of the job."""

    admission: Admission
    has_label: bool  # so that the worst feature's companion may go in its place, for a lower IV
    clamps: bool  # VIFs over the ceiling then count as equal, as they do unless counts are exact

    def for_elimination(self, builder: Builder) -> PublicRules:
        """A participant that does not know which features enter cannot tell its local VIFs."""
        return PublicRules(
            highest_ceiling=ladder.ceiling(builder.positions),
            clamps=self.clamps,
            may_undo=self.has_label,
            opens_local_vifs=self.admission.is_passing_secret,
            tests_edges=builder.participant_lacks_columns,
        )


def initiate(
    session: Session, terms: Terms, builder: Builder, ours: OwnFeatures, demand: Demand
) -> tuple[Collinearity, Entered]:
    """Assess the features that passed, as far as they enter, and drop the collinear ones."""
    admission = terms.admission
    channel = session.channel
    first_offered = demand.first_offered
    room = admission.room(ours.rows)

    # 1. Choose the features, and announce their slots.
    candidates = entry.candidates(admission, builder.vetted, demand)
    allotment = Allotment(candidates, room, admission.takes_whole_offer, builder.widest)
    entered = entry.choose(admission, ours, builder.vetted, demand, allotment.fits)
    layout = entered.layout
    own_slots = allotment.own_slots(layout.initiator)
    entry.announce(channel, demand, replace(layout, initiator=own_slots))
    if not layout.participant:
        return in_the_open.in_the_clear(entered.columns.gram, layout, entered.rules), entered
    if not admission.takes_whole_offer:  # so it brings fewer than the candidates
        allotment = Allotment(layout, room, is_whole_offer=False, widest=None)
    counts = slots.required(allotment.their_counts(sum(own_slots.values()), entered.rules.passed))
    are_kept = tuple(f in layout.keep for f in own_slots)
    channel.send(InitiatorBlocks(tuple(own_slots.values()), are_kept, tuple(counts.values())))
    chosen = [f - first_offered for f in layout.participant if f in entered.rules.passed]
    offered, slotted = _for_builder(
        replace(layout, initiator=own_slots), first_offered, counts, chosen
    )
    joint = Layout(own_slots, shifted(slotted.participant, first_offered), layout.keep)

    # 2. Work out what may open.
    spread = entered.columns.spread(lone_rows.ROWS_PER_COLUMN * len(entered.columns.gram))
    theirs = owned(builder.describe(entered.columns, offered, chosen))
    sources = _sources(layout, joint)
    private = _private_rules(entered, joint, sources, spread, theirs, first_offered, ours.rows)

    # 3. Build the matrix in shares.
    cross, corner = builder.share(entered.columns, offered, slotted, Filling(chosen, sources))
    matrix = _joined(private.own_corner, cross, corner)

    # 4. Drop and open.
    public = terms.for_elimination(builder)
    found = owned(elimination.select(session, matrix, joint, public, private))
    own = rounded_local_vifs(layout, "initiator", entered.columns, private.digits, private.ceiling)
    local = {**own, **shifted(theirs.local_vifs, first_offered), **found.local}
    return replace(found, local=local), entered


def participate(session: Session, terms: Terms, builder: Builder, ours: OwnFeatures) -> None:
    """The same steps, with no private input and no result."""
    # 1. Hear the slots.
    layout, columns = entry.hear(session.channel, terms.admission, ours, builder.vetted)
    if not layout.participant:
        return
    their_columns = layout.width("initiator")  # our features are numbered on from here
    blocks = session.channel.receive(InitiatorBlocks)
    kinds = Slots(layout.participant, layout.keep).kinds
    counts = dict(zip(kinds, blocks.slots, strict=False))
    if (
        sum(blocks.widths) != their_columns
        or len(blocks.keep) != len(blocks.widths)
        or len(blocks.slots) != len(kinds)
        or not 0 < slots.columns(counts) <= terms.admission.room(ours.rows).together - their_columns
    ):
        raise ProtocolError("the initiator's columns are not as announced")
    offered, slotted = _for_builder(layout, their_columns, counts, chosen=())
    keep = {*layout.keep, *(slot for slot, is_kept in enumerate(blocks.keep) if is_kept)}
    joint = Layout(
        dict(enumerate(blocks.widths)), shifted(slotted.participant, their_columns), keep
    )

    # 2 and 3. Describe our columns, and build the matrix in shares.
    builder.describe(columns, offered, None)
    cross, corner = builder.share(columns, offered, slotted, None)
    matrix = _joined(np.zeros((their_columns, their_columns)), cross, corner)

    # 4. Drop and open.
    elimination.select(session, matrix, joint, terms.for_elimination(builder), None)


def _for_builder(
    layout: Layout, first_offered: int, counts: Mapping[Kind, int], chosen: Collection[int]
) -> tuple[Layout, Layout]:
    """What the participant brings, and its slots, by index in the offer. Ours are one block."""
    keep = {f - first_offered for f in layout.keep if f >= first_offered}
    offered = Layout(
        {OWN_BLOCK: layout.width("initiator")}, shifted(layout.participant, -first_offered), keep
    )
    in_slots = Slots(offered.participant, keep).filled(counts, chosen)
    return offered, replace(offered, participant=in_slots)


def _sources(entered: Layout, joint: Layout) -> list[int]:
    """Our column at each column of our slots, or -1. A feature stands first in its slot."""
    sources = [-1] * joint.width("initiator")
    slot_of = joint.blocks("initiator")
    for feature, block in entered.blocks("initiator").items():
        start = slot_of[feature].start
        sources[start : start + len(block)] = block
    return sources


def _private_rules(
    entered: Entered,
    joint: Layout,
    sources: list[int],
    spread: Spread,
    theirs: TheirColumns,
    first_offered: int,
    rows: int,
) -> PrivateRules:
    own = entered.layout.initiator
    ceiling = min(ladder.ceiling(rows), _VIF_ERROR / theirs.error if theirs.error else math.inf)
    dependent = max(DEPENDENT, _DEPENDENT_ERRORS * theirs.error)
    own_digits = {
        f: ladder.allowed(support, rows) for f, support in zip(own, spread.supports, strict=True)
    }
    # Padding puts zeros last, where a source of -1 finds them.
    lone = LoneRows(
        gram=np.pad(entered.columns.gram, (0, 1))[np.ix_(sources, sources)],
        blocks={f: slot[: own[f]] for f, slot in joint.blocks("initiator").items() if f in own},
        heavy_rows=np.pad(spread.heavy_rows, ((0, 1), (0, 0)))[sources],
        their_leverage_bits=theirs.leverage_bits,
        their_columns=sum(int(wanted.sum()) for wanted in theirs.wanted.values()),
        rows=rows,
        dependent=dependent,
    )
    their_wanted = [
        theirs.wanted.get(f - first_offered, np.zeros(width, bool))
        for f, width in joint.participant.items()
    ]
    return PrivateRules(
        selection=entered.rules,
        digits=own_digits | shifted(theirs.digits, first_offered),
        ceiling=ceiling,
        lone_rows=lone,
        dependent=dependent,
        own_corner=lone.gram,
        columns=np.concatenate([np.greater_equal(sources, 0), *their_wanted]),
        edges=shifted(theirs.edges, first_offered),
    )


def _joined(own_corner: Floats, cross: Shared, their_corner: Shared) -> Shared:
    """The whole symmetric matrix. The participant's share of `own_corner` is zeros."""
    top = Shared.concatenate([Shared.of(own_corner), cross.transpose()])
    bottom = Shared.concatenate([cross, their_corner])
    return Shared.concatenate([top.transpose(), bottom.transpose()])


def traffic(
    offered: Layout,
    terms: Terms,
    counts_bins: bool,
    of_builder: Callable[[Layout, bool], int],
) -> tuple[int, int]:
    """About the least and the most bytes: from the fewest slots and rounds to the most.

    `of_builder` takes the slots, and whether it is the most that is wanted.
    """

    def total(single_columns: int, rounds: int) -> int:
        likely = _likely_slots(offered, single_columns)
        if not likely.participant:
            return 0
        theirs = Layout({}, likely.participant)
        local = elimination.traffic(theirs, 0) if terms.admission.is_passing_secret else 0
        joint = elimination.traffic(likely, rounds, terms.has_label)
        return of_builder(likely, rounds > elimination.LEAST_ROUNDS) + local + joint

    fewest = slots.LEAST_NARROW if counts_bins else MAX_SEALED_COLUMNS
    return total(fewest, elimination.LEAST_ROUNDS), total(MAX_SEALED_COLUMNS, MAX_SEALED_COLUMNS)


def _likely_slots(offered: Layout, single_columns: int) -> Layout:
    """If so many of each side's features of one column pass, as far as there is room."""

    def filled(widths: Mapping[int, int], others: int) -> Mapping[int, int]:
        room = max(MAX_SEALED_COLUMNS // 2, MAX_SEALED_COLUMNS - others)
        side = Slots(widths, ()).fix_all_but_narrow(room)
        singles = [f for f in widths if widths[f] == 1]
        attempts = (side.allot(singles[:count], room) for count in range(single_columns, -1, -1))
        return side.filled(next(counts for counts in attempts if counts is not None), ())

    ours = filled(offered.initiator, offered.width("participant"))
    return Layout(ours, filled(offered.participant, sum(ours.values())))
