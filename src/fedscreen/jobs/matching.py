"""From both sides' keys to a common order of rows, under each kind of match.

Every kind runs the same alignment, which shows the initiator its own matches and the participant
nothing. `cover` first narrows the participant's rows to a list that hides the match among others.
`shared` afterwards tells the participant the match.
"""

from dataclasses import dataclass

import numpy as np

from fedscreen.errors import Cause, ProtocolError, RefusedError
from fedscreen.features import sample
from fedscreen.features.own_side import OwnSide
from fedscreen.features.sample import Grouping, Sample
from fedscreen.jobs.plan import KeyShapes, Plan
from fedscreen.link.channel import Message
from fedscreen.link.steps import Step
from fedscreen.mpc.session import Session
from fedscreen.privacy import guards
from fedscreen.privacy.disclosure import MATCH_OUTPUT
from fedscreen.protocols.match import alignment, cover, enough
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.results.records import Cover
from fedscreen.tables import key_mismatch

CHOSEN_ROWS = Step(
    "chosen rows", "initiator", "Which matched rows count for VIF, a bit each", ("matched-ids",)
)
_POOR_RATE = 0.5  # of the match, under which a key of several parts is suspect


class InitiatorKeys(Message, frozen=True):
    """The form of its IDs, only if too few matched"""

    opens = tuple(MATCH_OUTPUT.values())
    shapes: KeyShapes


@dataclass(frozen=True)
class Matched:
    """What the initiator knows of the match."""

    everyone: Sample  # all of its own rows
    sample: Sample  # those that matched, in the common order
    cover: Cover | None
    is_measurable: bool  # if a class is too small, no feature passes and the job ends in a refusal


@dataclass(frozen=True)
class Aligned:
    """What the participant knows."""

    rows: RowOrder  # its own in the common order; only under `shared` are they the match
    chosen: RowOrder | None  # of those, the ones that count for VIF, if it must be told


def initiate(session: Session, side: OwnSide, plan: Plan, grouping: Grouping) -> Matched:
    keys = side.keys
    offer = plan.offer
    workers = session.workers
    min_rows = side.settings.policy.min_rows

    # 1. Under `cover`, narrow the participant's rows.
    their_rows = offer.rows
    if plan.request.cover:
        people = side.people_named_by(plan.request.cover.part)
        covered = cover.initiate(session, people.words, plan.bucket_bits)
        if covered.rows > offer.rows:
            raise ProtocolError("more rows are covered than were offered")
        their_rows = max(covered.rows, 1)

    # 2. Align, and divide the matched rows into groups.
    aligned = alignment.align(session, keys.files, keys.count, their_rows)
    side.observer.note(f"Matched {aligned.count:,} of this side's {keys.count:,} IDs.")
    least_in_period = max(min_rows, offer.min_rows)
    matched = workers.run(sample.divide, grouping, aligned, least_in_period)

    # 3. The participant learns whether there are enough. Each side gives its part of the bar.
    their_bar = max(offer.min_rows, guards.SIZE_ROWS)
    bar = max(their_bar, min_rows)
    enough.has_enough(session, matched.training, bar - their_bar)
    if (rows := matched.training.count) < bar:
        session.channel.send(InitiatorKeys(tuple(keys.shapes)))
        found = f"Only {rows:,} of {keys.count:,} IDs" if rows else "No ID"
        if rows < aligned.count:
            found = f"Only {rows:,} people who count towards the statistics"
        raise _too_few(f"{found} matched", bar, key_mismatch.explain(keys, offer.key_shapes))
    is_poor = len(keys.shapes) > 1 and aligned.count < _POOR_RATE * keys.count
    if is_poor and (why := key_mismatch.difference(keys, offer.key_shapes)):
        side.observer.note(f"Few rows matched. {why}")

    # 4. Under `shared`, tell it the match.
    if plan.request.match == "shared":
        matched = workers.run(matched.at, alignment.tell_match(session, matched.rows))
    if plan.tells_chosen_rows:
        session.channel.send_array(CHOSEN_ROWS, np.packbits(matched.is_training()))

    cover_report = None
    if plan.request.cover:
        found_people = workers.run(cover.count, people.words, aligned)
        ratio = covered.people / people.count
        cover_report = Cover(offer.people, covered.people, people.count, found_people, ratio)
    every_row = sample.every_row(keys, workers.scratch)
    return Matched(
        everyone=workers.run(sample.divide, grouping, every_row, least_in_period),
        sample=matched,
        cover=cover_report,
        is_measurable=not grouping.label or matched.totals.sizes.min() >= guards.CLASS_ROWS,
    )


def participate(session: Session, side: OwnSide, plan: Plan) -> Aligned:
    keys = side.keys
    policy = side.settings.policy

    # 1. Under `cover`, narrow our rows.
    files = keys.files
    count = keys.count
    if plan.request.cover:
        people = side.people_named_by(plan.request.cover.part)
        inside, covered = cover.participate(session, people.words, plan.bucket_bits)
        files = list(inside.records)
        count = max(covered.rows, 1)
        side.observer.note(f"Covered {covered.people:,} of this side's {people.count:,} people.")

    # 2 and 3. Align, and learn whether enough matched.
    rows = alignment.align(session, files, count, plan.request.rows)
    bar = max(policy.min_rows, guards.SIZE_ROWS)
    if not enough.has_enough(session, rows, bar):
        why = key_mismatch.explain(keys, session.channel.receive(InitiatorKeys).shapes)
        raise _too_few("Too few IDs matched", bar, why)

    # 4. Under `shared`, hear the match.
    if plan.request.match == "shared":
        rows = alignment.tell_match(session, rows)
        guards.require_sample(rows.count, policy, "the match")
        side.observer.recap(f"Matched {rows.count:,} of this side's {keys.count:,} IDs.")
    if not plan.tells_chosen_rows:
        return Aligned(rows, chosen=None)
    bits = session.channel.receive_array(CHOSEN_ROWS, (-(-rows.count // 8),), np.uint8)
    chosen = rows.subset(np.unpackbits(bits, count=rows.count).view(bool))
    guards.require_sample(chosen.count, policy, "the match")
    return Aligned(rows, chosen)


def _too_few(found: str, least: int, why: str) -> RefusedError:
    rule = "min_rows" if least > guards.SIZE_ROWS else "the size guard (or a min_rows above it)"
    return RefusedError(f"{found}, and {rule} asks for {least:,}. {why}", Cause.FEW_MATCHES)
