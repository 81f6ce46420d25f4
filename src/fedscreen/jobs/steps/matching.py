"""From both sides' keys to a common order of rows, under each kind of match."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fedscreen.errors import Cause, InputError, ProtocolError, RefusedError
from fedscreen.features.sample import Sample
from fedscreen.jobs.context import OwnSide
from fedscreen.jobs.messages import InitiatorKeys, InitiatorScreen, ParticipantOffer
from fedscreen.jobs.steps import mismatch
from fedscreen.mpc import product, tallies
from fedscreen.mpc.comparison import comparer_of
from fedscreen.mpc.session import Session
from fedscreen.privacy import guards
from fedscreen.protocols.match import alignment, cover
from fedscreen.protocols.match.cover import People
from fedscreen.protocols.match.row_order import Mask, RowOrder
from fedscreen.results.records import Cover
from fedscreen.tables.keys import Keys

_POOR_RATE = 0.5


@dataclass(frozen=True)
class Persons:
    """The people in a side's keys, for `cover`."""

    part: int
    people: People
    count: int


def keys_of(side: OwnSide) -> Keys:
    if side.data.keys is None:
        raise InputError("Screening needs an ID column. Set --id, or id under [data].", Cause.NO_ID)
    return side.data.keys


def persons(side: OwnSide, part: int | None = None) -> Persons:
    keys = keys_of(side)
    part = keys.most_distinct(range(len(keys.shapes))) if part is None else part
    people = People(keys.files, keys.words([part], side.workers))
    is_alone = len(keys.shapes) == 1
    return Persons(part, people, keys.count if is_alone else side.workers.run(cover.count, people))


def spelt_as_theirs(side: OwnSide, offer: ParticipantOffer) -> OwnSide:
    """This side writes its digests, and its months under `--key-month`, as the participant does."""
    keys = keys_of(side)
    if len(offer.key_shapes) != len(keys.shapes):
        raise ProtocolError("the participant's key is not as announced")
    keys = keys.spelt_as(offer.key_shapes, side.workers)
    if (part := keys.month_part) is not None and offer.key_shapes[part] != keys.shapes[part]:
        raise InputError(
            f"--key-month would match few rows. {mismatch.explain(keys, offer.key_shapes)}",
            Cause.KEY_MONTH,
        )
    return replace(side, data=replace(side.data, keys=keys))


def initiate(
    session: Session,
    side: OwnSide,
    request: InitiatorScreen,
    offer: ParticipantOffer,
    ours: Persons | None,
    divide: Callable[[RowOrder], Sample],
) -> tuple[Sample, Cover | None]:
    keys, their_rows, policy = keys_of(side), offer.rows, side.settings.policy
    if ours:
        told = cover.initiate(session, ours.people, request.bucket_bits(offer))
        if told.rows > offer.rows:
            raise ProtocolError("more rows are covered than were offered")
        their_rows = told.rows
    row_order = alignment.align(session, keys.files, keys.count, max(their_rows, 1))
    side.observer.note(f"Matched {row_order.count:,} of this side's {keys.count:,} IDs.")
    theirs, least = (max(rows, guards.SIZE_ROWS) for rows in (offer.min_rows, policy.min_rows))
    matched = divide(row_order)
    _has_enough(session, matched.labelled, max(least - theirs, 0))
    if (rows := matched.labelled.count) < max(least, theirs):
        session.channel.send(InitiatorKeys(tuple(keys.shapes)))
        found = f"Only {rows:,} of {keys.count:,} IDs" if rows else "No ID"
        if rows < row_order.count:
            found = f"Only {rows:,} people who count towards the statistics"
        raise _too_few(
            f"{found} matched", max(least, theirs), mismatch.explain(keys, offer.key_shapes)
        )
    is_poor = len(keys.shapes) > 1 and row_order.count < _POOR_RATE * keys.count
    if is_poor and (why := mismatch.difference(keys, offer.key_shapes)):
        side.observer.note(f"Few rows matched. {why}")
    covered = None
    if ours:
        people = side.workers.run(cover.count, ours.people, row_order)
        covered = Cover(offer.people, told.people, ours.count, people, told.people / ours.count)
    if request.match == "shared":
        matched = side.workers.run(matched.at, alignment.tell_match(session, matched.rows))
    return matched, covered


def participate(
    session: Session,
    side: OwnSide,
    request: InitiatorScreen,
    offer: ParticipantOffer,
    ours: Persons | None,
) -> RowOrder:
    keys = keys_of(side)
    files, rows = list(keys.files), keys.count
    if ours:
        inside, told = cover.participate(session, ours.people, request.bucket_bits(offer))
        files, rows = list(inside.records), told.rows
        side.observer.note(f"Covered {told.people:,} of this side's {ours.count:,} people.")
    row_order = alignment.align(session, files, max(rows, 1), request.rows)
    least = max(side.settings.policy.min_rows, guards.SIZE_ROWS)
    if not _has_enough(session, row_order, least):
        why = mismatch.explain(keys, session.channel.receive(InitiatorKeys).shapes)
        raise _too_few("Too few IDs matched", least, why)
    if request.match == "shared":
        row_order = alignment.tell_match(session, row_order)
        guards.require_sample(row_order.count, side.settings.policy, "the match")
        side.observer.note(f"Matched {row_order.count:,} of this side's {keys.count:,} IDs.")
    return row_order


def _has_enough(session: Session, row_order: RowOrder, part: int) -> bool:
    """Tells the participant one bit: whether the match has as many rows as both parts add up to."""
    multiply = product.encrypt if session.initiating else product.evaluate
    matched = multiply(session, Mask(row_order), 1, product.COUNTS).for_arithmetic()[0]
    comparer = comparer_of(session)
    with comparer.circuit("match size"):
        (is_short,) = tallies.under(session, matched - tallies.of(np.array([part])), 0)
    return not comparer.tell_participant("enough rows", is_short)


def _too_few(found: str, least: int, why: str) -> RefusedError:
    rule = "min_rows" if least > guards.SIZE_ROWS else "the size guard (or a min_rows above it)"
    return RefusedError(f"{found}, and {rule} asks for {least:,}. {why}", Cause.FEW_MATCHES)
