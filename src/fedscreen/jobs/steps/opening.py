"""How `screen` and `evaluate` begin and end: agree on the job, find the common rows, and report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import msgspec

from fedscreen.jobs.steps import estimate, matching, repeats, sample, terms
from fedscreen.jobs.steps.context import Ledger, Memory, OwnSide
from fedscreen.jobs.steps.matching import Persons
from fedscreen.jobs.steps.messages import (
    InitiatorKept,
    InitiatorScreen,
    InitiatorStart,
    ParticipantDone,
    ParticipantOffer,
)
from fedscreen.jobs.steps.sample import Grouping, Sample
from fedscreen.model.disclosure import ScreenDisclosure
from fedscreen.model.errors import RefusedError
from fedscreen.model.measurements import Rules
from fedscreen.model.records import LeftOut, Screening
from fedscreen.mpc.session import Session
from fedscreen.protocols.lineup import Lineup

Found = TypeVar("Found", bound=Screening)


@dataclass(frozen=True)
class Opened:
    """The initiator's job, once the common rows are known."""

    session: Session
    side: OwnSide
    request: InitiatorScreen
    offer: ParticipantOffer
    rules: Rules
    offered: Sample
    matched: Sample
    is_pretence: bool = (
        False  # it sends the same frames with a mask of zeros, and so learns nothing
    )

    @property
    def plan(self) -> ScreenDisclosure:
        return self.request.disclosure(self.offer.bin_edges)

    def masked(self, rows: Lineup) -> Lineup:
        return rows.emptied() if self.is_pretence else rows


@dataclass(frozen=True)
class Agreed:
    """The initiator's job, before any data is used."""

    side: OwnSide
    grouping: Grouping
    persons: Persons | None
    request: InitiatorScreen
    offer: ParticipantOffer
    rules: Rules


def agree(
    session: Session, side: OwnSide, grouping: Grouping, ledger: Ledger, widths: Sequence[int] = ()
) -> Agreed:
    """Whatever stops the job here costs the participant's approval nothing."""
    persons = matching.persons(side) if side.settings.job.match == "cover" else None
    request = terms.request(side, grouping, persons, widths)
    ledger.ask(**request.shape)
    session.channel.send(request)
    offer = session.channel.receive(ParticipantOffer)
    ledger.describe(offered=len(offer.features))
    grouping = terms.bound(side, grouping, offer)
    rules = terms.rules(side, request, offer, grouping.people.count)
    side = matching.spelt_as_theirs(side, offer)
    grouping = replace(grouping, keys=matching.keys_of(side))
    return Agreed(side, grouping, persons, request, offer, rules)


def initiate(
    session: Session,
    agreed: Agreed,
    ledger: Ledger,
    memory: Memory,
    measure: Callable[[Opened], Found],
) -> Found:
    side, grouping, request, offer = agreed.side, agreed.grouping, agreed.request, agreed.offer
    channel, workers, job = session.channel, session.workers, side.settings.job
    plan = request.disclosure(offer.bin_edges)
    min_rows = max(side.settings.policy.min_rows, offer.min_rows)
    sketches: dict[str, bytes] = {}

    def divide(rows: Lineup) -> Sample:
        return workers.run(sample.divide, grouping, rows, min_rows)

    def require_distance(scope: str, groups: Sample) -> None:
        sketches[scope] = workers.run(repeats.sketch, memory.key, grouping.keys, groups)
        if not offer.allows_repeat:
            repeats.require_distance(sketches[scope], memory.recall(scope))

    def run(opened: Opened) -> Found:
        result = measure(opened)
        ledger.disclose(*plan.by_ending)
        theirs = result.features[len(result.features) - len(offer.features) :]
        kept = tuple(
            i for i, feature in enumerate(theirs) if feature.kept and not opened.is_pretence
        )
        channel.send(InitiatorKept(kept if request.tells_kept else None))
        channel.receive(ParticipantDone)
        return result

    offered = divide(sample.every_row(grouping.keys, workers.scratch))
    require_distance("offered", offered)
    side.observer.note(estimate.sentence(request, offer))
    ledger.disclose(*plan.by_alignment)
    channel.send(InitiatorStart())

    # Find the common rows, and divide them into groups.
    matched, cover = matching.initiate(session, side, request, offer, agreed.persons, divide)
    opened = Opened(session, side, request, offer, agreed.rules, offered, matched)
    try:
        require_distance("matched", matched)
        matched.require_classes("the match")
    except RefusedError as refusal:
        if request.match != "shared":
            side.observer.note(
                f"{refusal} So that the participant sees no refusal, the job now runs to its end "
                "on no rows."
            )
            run(replace(opened, is_pretence=True))
            channel.close()
        raise
    memory.remember(sketches)

    match = sample.match_rates(offered, matched, offer.rows, job.good_weight)
    return msgspec.structs.replace(
        run(opened),
        match=msgspec.structs.replace(match, kind=request.match, cover=cover),
        base_period=next(iter(matched.period_names), None),
        period_rows=matched.period_rows if grouping.periods else None,
        unmatched_periods=sample.unmatched_periods(offered, matched),
        left_out=[LeftOut(name, "participant", why) for name, why in offer.left_out],
        people=grouping.people.count,
        rows_set_aside=request.rows - grouping.people.count,
        disclosed=plan.outputs,
        learnt=plan.learnt,
    )


def participate(
    session: Session,
    side: OwnSide,
    request: InitiatorScreen,
    ledger: Ledger,
    measure: Callable[[Lineup, ScreenDisclosure], None],
) -> list[str] | None:
    """Returns the names of this side's features that the initiator kept, if it tells."""
    channel, (offer, persons) = session.channel, terms.offer(side, request)
    ledger.ask(**request.shape, offered=len(offer.features))
    channel.send(offer)
    side.observer.note(estimate.sentence(request, offer))
    channel.receive(InitiatorStart)
    plan = request.disclosure(offer.bin_edges)
    ledger.disclose(*plan.by_alignment)
    measure(matching.participate(session, side, request, offer, persons), plan)
    ledger.disclose(*plan.by_ending)
    kept = channel.receive(InitiatorKept).features
    channel.send(ParticipantDone())
    return (
        None if kept is None else [name for i, (name, _) in enumerate(offer.features) if i in kept]
    )
