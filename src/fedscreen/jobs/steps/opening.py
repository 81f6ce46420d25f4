"""How `screen` and `evaluate` begin and end: agree on the job, find the common rows, and report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import msgspec
import numpy as np

from fedscreen.features import sample
from fedscreen.features.profile import Blurring
from fedscreen.features.sample import Grouping, Sample
from fedscreen.jobs.context import Ledger, OwnSide, Secrets
from fedscreen.jobs.messages import (
    InitiatorKept,
    InitiatorScreen,
    InitiatorStart,
    ParticipantDone,
    ParticipantOffer,
)
from fedscreen.jobs.steps import estimate, matching, terms
from fedscreen.jobs.steps.matching import Persons
from fedscreen.mpc.session import Session
from fedscreen.privacy.disclosure import ScreenDisclosure
from fedscreen.privacy.guards import CLASS_ROWS
from fedscreen.privacy.noise import Noise
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.results.measurements import Rules
from fedscreen.results.records import LeftOut, Screening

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
    is_measurable: bool  # if not, no feature passes, and the job ends in a refusal

    @property
    def plan(self) -> ScreenDisclosure:
        return self.request.disclosure(self.offer.bin_edges)


@dataclass(frozen=True)
class Answering:
    """The participant's job, once the rows are in order."""

    offer: ParticipantOffer
    row_order: RowOrder
    plan: ScreenDisclosure
    noise: Noise
    blurring: Blurring | None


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
    session: Session,
    side: OwnSide,
    grouping: Grouping,
    ledger: Ledger,
    hold_to: Callable[[str], None],
    widths: Sequence[int] = (),
) -> Agreed:
    """Whatever stops the job here costs the participant's approval nothing.

    `hold_to` refuses a cover list that is spelt unlike this partner's earlier ones.
    """
    persons = matching.persons(side) if side.settings.job.match == "cover" else None
    request = terms.request(side, grouping, persons, widths)
    ledger.ask(**request.shape)
    session.channel.send(request)
    offer = session.channel.receive(ParticipantOffer)
    ledger.describe(offered=len(offer.features))
    side, earlier = matching.spelt_as_theirs(side, offer), grouping.keys
    grouping = terms.bound(side, grouping, offer)
    rules = terms.rules(side, request, offer, grouping.people.count)
    if persons:
        persons = persons if grouping.keys is earlier else matching.persons(side, persons.part)
        hold_to(grouping.keys.spelling(persons.part))
    return Agreed(side, grouping, persons, request, offer, rules)


def initiate(
    session: Session, agreed: Agreed, ledger: Ledger, measure: Callable[[Opened], Found]
) -> Found:
    side, grouping, request, offer = agreed.side, agreed.grouping, agreed.request, agreed.offer
    channel, workers, job = session.channel, session.workers, side.settings.job
    plan, promise = request.disclosure(offer.bin_edges), request.promise(offer)
    min_rows = max(side.settings.policy.min_rows, offer.min_rows)

    def divide(rows: RowOrder) -> Sample:
        return workers.run(sample.divide, grouping, rows, min_rows)

    offered = divide(sample.every_row(grouping.keys, workers.scratch))
    side.observer.note(estimate.sentence(request, offer))
    ledger.state(promise)
    ledger.disclose(*plan.by_alignment)
    channel.send(InitiatorStart())

    # Find the common rows, and divide them into groups.
    matched, cover = matching.initiate(session, side, request, offer, agreed.persons, divide)
    is_measurable = not request.has_label or matched.totals.sizes.min() >= CLASS_ROWS
    result = measure(
        Opened(session, side, request, offer, agreed.rules, offered, matched, is_measurable)
    )
    ledger.disclose(*plan.by_ending)
    theirs = result.features[len(result.features) - len(offer.features) :]
    kept = tuple(i for i, feature in enumerate(theirs) if feature.kept and is_measurable)
    channel.send(InitiatorKept(kept if request.tells_kept else None))
    channel.receive(ParticipantDone)
    if not is_measurable:  # a refusal would tell the participant something of the labels
        channel.close()
        matched.require_classes("the match")

    match = sample.match_rates(offered, matched, offer.rows, job.good_weight)
    return msgspec.structs.replace(
        result,
        match=msgspec.structs.replace(match, kind=request.match, cover=cover),
        base_period=next(iter(matched.period_names), None),
        period_rows=matched.period_rows if grouping.periods else None,
        unmatched_periods=sample.unmatched_periods(offered, matched),
        left_out=[LeftOut(name, "participant", why) for name, why in offer.left_out],
        people=grouping.people.count,
        rows_set_aside=request.rows - grouping.people.count,
        disclosed=plan.outputs,
        learnt=plan.learnt,
        noise=offer.noise,
        promise=promise.chance,
    )


def participate(
    session: Session,
    side: OwnSide,
    request: InitiatorScreen,
    ledger: Ledger,
    secrets: Secrets,
    measure: Callable[[Answering], None],
) -> list[str] | None:
    """Returns the names of this side's features that the initiator kept, if it tells."""
    channel, (offer, persons, reference) = session.channel, terms.offer(side, request)
    ledger.ask(**request.shape, offered=len(offer.features))
    channel.send(offer)
    side.observer.note(estimate.sentence(request, offer))
    channel.receive(InitiatorStart)
    plan, promise = request.disclosure(offer.bin_edges), request.promise(offer)
    ledger.state(promise)
    ledger.disclose(*plan.by_alignment)
    row_order = matching.participate(session, side, request, offer, persons)
    noise, blurring = Noise(offer.noise, secrets.of_job), None
    if offer.noise:
        strangers = noise.strangers(request.groups, side.data.summary.rows)
        growth = np.where(np.arange(request.groups) < request.totals, 1, offer.periods_each**0.5)
        blurring = Blurring(noise, secrets.lasting, reference, strangers, growth)
    measure(Answering(offer, row_order, plan, noise, blurring))
    ledger.disclose(*plan.by_ending)
    kept = channel.receive(InitiatorKept).features
    channel.send(ParticipantDone())
    return (
        None if kept is None else [name for i, (name, _) in enumerate(offer.features) if i in kept]
    )
