"""How `screen` and `evaluate` begin and end.

Before `InitiatorStart` only the request and the offer cross, and whatever stops the job costs the
participant's approval nothing. The offer has exact facts of the participant's file as a whole,
which are the same in every job. Nothing yet depends on the people in the other's file.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import msgspec
import numpy as np

from fedscreen.arrays import Bools
from fedscreen.config.settings import Role
from fedscreen.errors import Cause, InputError, RefusedError
from fedscreen.features import blank_rows, bundles, sample
from fedscreen.features.names import find_features
from fedscreen.features.own_side import OwnSide
from fedscreen.features.profile import Blurring
from fedscreen.features.sample import Grouping
from fedscreen.jobs import estimate, preflight
from fedscreen.jobs.context import Ledger, Secrets
from fedscreen.jobs.matching import Matched
from fedscreen.jobs.plan import InitiatorScreen, ParticipantOffer, Plan, Variant
from fedscreen.link.channel import Message
from fedscreen.link.steps import Step
from fedscreen.mpc.session import Session
from fedscreen.privacy.noise import Noise
from fedscreen.protocols.vif.entry import Indices
from fedscreen.results.features import LeftOut
from fedscreen.results.records import Screening
from fedscreen.stats.bins import Values
from fedscreen.stats.selection import Rules
from fedscreen.tables import key_mismatch, people

Found = TypeVar("Found", bound=Screening)


class InitiatorStart(Message, frozen=True):
    """The word to start"""


class InitiatorKept(Message, frozen=True):
    """Under `--tell-kept`, the offered features that were kept; otherwise null"""

    features: Indices | None

    def declared(self) -> Step:
        return replace(super().declared(), opens=() if self.features is None else ("kept-list",))


class ParticipantDone(Message, frozen=True):
    """The word that it has finished"""


@dataclass(frozen=True)
class Agreed:
    """The initiator's job, before it starts."""

    plan: Plan
    side: OwnSide  # with its IDs spelt as the participant's are
    grouping: Grouping
    rules: Rules


def propose(
    session: Session,
    side: OwnSide,
    grouping: Grouping,
    ledger: Ledger,
    check_cover_spelling: Callable[[str], None],
    request: InitiatorScreen | None = None,
) -> Agreed:
    """Send the request, and check that the job can go ahead with the offer.

    `check_cover_spelling` refuses a cover list that is spelt unlike this partner's earlier ones.
    """
    request = request or preflight.request(side, grouping)
    ledger.ask(**request.for_the_log)
    session.channel.send(request)
    offer = session.channel.receive(ParticipantOffer)
    ledger.describe(offered=len(offer.features))
    offer.check(request)
    plan = Plan(request, offer)

    side = _spelt_as_theirs(side, offer)
    grouping = _with_their_person(side, grouping, offer)
    rules = _rules(side, grouping, plan)
    if request.cover:
        check_cover_spelling(side.keys.spelling(request.cover.part))
    return Agreed(plan, side, grouping, rules)


def start(session: Session, plan: Plan, ledger: Ledger) -> None:
    """Both sides call this. It spends the approval."""
    say = session.observer.note if session.initiating else session.observer.recap
    say(estimate.sentence(plan))
    if not session.initiating:
        session.channel.receive(InitiatorStart)
    ledger.state(plan.promise)
    ledger.disclose(*plan.disclosure.by_alignment)
    if session.initiating:
        session.channel.send(InitiatorStart())


def answer(
    session: Session, side: OwnSide, request: InitiatorScreen, ledger: Ledger, secrets: Secrets
) -> tuple[Plan, Blurring]:
    """The participant makes its offer, and draws the noise for the job."""
    keys = side.keys
    policy = side.settings.policy
    columns = side.data.features
    if request.key_parts != len(keys.shapes):
        raise InputError(
            f"The other side's key has {request.key_parts} column(s) and this side's "
            f"{len(keys.shapes)}. Agree on the ID columns and their order.",
            Cause.KEY_PARTS,
        )
    person = keys.person
    if not (side.settings.data.person or request.is_exact):
        person = preflight.parts_that_bind(side, (_halves(c.read()) for c in columns), "values")
    one_row_each, most_rows_each = people.one_each(keys, person, side.workers)
    telling = None
    offered_bundles: bundles.Offered = ()
    if request.variant is Variant.GAIN:
        telling = side.workers.run(blank_rows.telling_feature, columns, one_row_each)
        offered_bundles = bundles.offered(side)
    offer = ParticipantOffer(
        rows=keys.count,
        people=side.people_named_by(request.cover.part).count if request.cover else keys.count,
        key_shapes=tuple(keys.shapes),
        person=person,
        min_rows=policy.min_rows,
        features=tuple((column.name, column.kind) for column in columns),
        widths=tuple(column.width for column in columns),
        left_out=tuple(side.data.left_out),
        bin_edges="bin-edges" in policy.allow,
        max_bins=policy.max_bins,
        noise=0 if request.is_exact else policy.noise,
        periods_each=min(most_rows_each, max(request.period_runs, 1)),
        tells_blank_rows=telling,
        bundles=offered_bundles,
    )
    ledger.ask(**request.for_the_log, offered=len(offer.features))
    session.channel.send(offer)

    noise = Noise(offer.noise, secrets.of_job)
    is_by_period = np.arange(request.groups) >= request.total_groups
    return Plan(request, offer), Blurring(
        noise=noise,
        secret=secrets.lasting,
        reference=one_row_each,
        strangers=noise.strangers(request.groups, side.data.summary.rows),
        growth=np.where(is_by_period, offer.periods_each**0.5, 1),
    )


def conclude(
    session: Session, job: Agreed, common: Matched, result: Found, ledger: Ledger
) -> Found:
    """End the job, and add to its result what both jobs report."""
    plan = job.plan
    offer = plan.offer
    ledger.disclose(*plan.disclosure.by_ending)
    theirs = [feature for feature in result.features if feature.party == "participant"]
    kept = tuple(f for f, feature in enumerate(theirs) if feature.kept and common.is_measurable)
    session.channel.send(InitiatorKept(kept if plan.request.tells_kept else None))
    session.channel.receive(ParticipantDone)
    if not common.is_measurable:  # a refusal any earlier would tell something of the labels
        session.channel.close()
        common.sample.require_classes("the match")

    rates = sample.match_rates(
        common.everyone, common.sample, offer.rows, job.side.settings.job.good_weight
    )
    return msgspec.structs.replace(
        result,
        match=msgspec.structs.replace(rates, kind=plan.request.match, cover=common.cover),
        base_period=next(iter(common.sample.period_names), None),
        period_rows=common.sample.period_rows if job.grouping.periods else None,
        unmatched_periods=sample.unmatched_periods(common.everyone, common.sample),
        left_out=[LeftOut(name, "participant", why) for name, why in offer.left_out],
        people=job.grouping.people.count,
        rows_set_aside=plan.request.rows - job.grouping.people.count,
        disclosed=plan.disclosure.outputs,
        learnt=plan.disclosure.learnt,
        noise=offer.noise,
        promise=plan.promise.chance,
    )


def acknowledge(session: Session, plan: Plan, ledger: Ledger) -> list[str] | None:
    """The participant's end of `conclude`. Gives the names of its kept features, if it is told."""
    ledger.disclose(*plan.disclosure.by_ending)
    kept = session.channel.receive(InitiatorKept).features
    session.channel.send(ParticipantDone())
    if kept is None:
        return None
    return [name for f, (name, _) in enumerate(plan.offer.features) if f in kept]


def _spelt_as_theirs(side: OwnSide, offer: ParticipantOffer) -> OwnSide:
    """This side writes its digests, and its months under `--key-month`, as the participant does."""
    keys = side.keys.spelt_as(offer.key_shapes, side.workers)
    month = keys.month_part
    if month is not None and offer.key_shapes[month] != keys.shapes[month]:
        raise InputError(
            f"--key-month would match few rows. {key_mismatch.explain(keys, offer.key_shapes)}",
            Cause.KEY_MONTH,
        )
    return side if keys is side.keys else replace(side, data=replace(side.data, keys=keys))


def _with_their_person(side: OwnSide, grouping: Grouping, offer: ParticipantOffer) -> Grouping:
    """Rows that are one person to either side, as IDs are now spelt, count once.

    Under `--exact`, `--person` can be looser than the participant's.
    """
    keys = side.keys
    parts = grouping.people.parts
    if offer.noise or not side.settings.data.person:
        parts = tuple(part for part in parts if part in offer.person)
    if not parts:
        raise InputError(
            "The two sides name a person by different parts of the key. Agree on --person, and "
            "person under the participant's [data]."
        )
    if parts == grouping.people.parts and keys is grouping.keys:
        return grouping
    found = people.find(keys, parts, grouping.label, grouping.periods, side.workers)
    if found.count == grouping.people.count and keys.count == grouping.keys.count:
        return replace(grouping, keys=keys)
    named = ", ".join(repr(keys.names[part]) for part in parts)
    side.observer.note(f"To the participant a person is {named}, and that binds this side too.")
    grouping = replace(grouping, keys=keys, people=found)
    preflight.check(side, grouping)
    return grouping


def _rules(side: OwnSide, grouping: Grouping, plan: Plan) -> Rules:
    """The initiator's, once it has checked that they can be met with this offer."""
    job = side.settings.job
    offer = plan.offer
    if plan.request.bins and job.bins > offer.max_bins:
        raise RefusedError(
            f"The participant's max_bins is {offer.max_bins}. Give --bins {offer.max_bins} "
            "or fewer.",
            Cause.MANY_BINS,
        )
    if plan.request.bins and plan.bins_each > offer.max_bins + 1:
        side.observer.note(
            f"The participant's policy gives each feature at most {offer.max_bins} fine bins."
        )
    named: list[tuple[str, Role]] = [(column.name, "initiator") for column in side.data.features]
    named += [(name, "participant") for name, _ in offer.features]
    keep = find_features(named, job.keep)
    takes_text = plan.request.admission.takes_text
    their_columns = sum(kind == "number" or takes_text for _, kind in offer.features)
    rows = min(grouping.people.count, offer.rows)
    preflight.require_room(side, grouping, rows, their_columns, "the smaller sample")
    if job.match is None and plan.request.match == "hidden":
        estimate.require_affordable(plan, side.settings.policy)
    return Rules(job.min_iv, job.max_psi, job.max_vif, job.max_correlation, keep)


def _halves(values: Values) -> Bools:
    """A fact about each row, in which one person's rows would tend to agree."""
    ordered = np.sort(values.present())
    middle = ordered[len(ordered) // 2] if len(ordered) else 0
    if (ordered > middle).any():
        return np.asarray(values.numbers > middle)
    return np.asarray(values.numbers < middle)
