"""The `screen` job: the same people, different columns. Which features are worth keeping?"""

from dataclasses import replace

import msgspec

from fedscreen.jobs.steps import (
    alone,
    collinearity,
    estimate,
    matching,
    repeats,
    sample,
    terms,
    verdicts,
)
from fedscreen.jobs.steps.context import Ledger, Memory, OwnSide
from fedscreen.jobs.steps.messages import (
    InitiatorKept,
    InitiatorScreen,
    InitiatorStart,
    ParticipantDone,
    ParticipantOffer,
)
from fedscreen.jobs.steps.sample import Sample
from fedscreen.model import guards
from fedscreen.model.errors import RefusedError
from fedscreen.model.measurements import Rules
from fedscreen.model.records import LeftOut, Screening
from fedscreen.mpc.session import Session
from fedscreen.protocols.lineup import Lineup
from fedscreen.stats import selection
from fedscreen.stats.selection import VifRules
from fedscreen.tables.dates import Periods

check = terms.check


def initiate(
    session: Session, side: OwnSide, periods: Periods | None, ledger: Ledger, memory: Memory
) -> Screening:
    channel, workers, job = session.channel, session.workers, side.settings.job

    # Agree on the job. Whatever stops it here costs the participant's approval nothing.
    persons = matching.persons(side) if job.match == "cover" else None
    channel.send(request := terms.request(side, periods, persons))
    offer = channel.receive(ParticipantOffer)
    rules = terms.rules(side, request, offer)
    side = matching.with_their_months(side, offer)
    grouping, plan = terms.grouping(side, periods), request.disclosure(offer.bin_edges)
    min_rows = max(side.settings.policy.min_rows, offer.min_rows)
    sketches: dict[str, bytes] = {}

    def require_distance(scope: str, groups: Sample) -> None:
        sketches[scope] = workers.run(repeats.sketch, memory.key, grouping.keys, groups)
        if not offer.allows_repeat:
            repeats.require_distance(sketches[scope], memory.recall(scope))

    def divide(rows: Lineup) -> Sample:
        return workers.run(sample.divide, grouping, rows, min_rows)

    offered = divide(sample.every_row(grouping.keys, workers.scratch))
    require_distance("offered", offered)
    side.observer.note(estimate.sentence(request, offer))
    ledger.disclose(*plan.by_alignment)
    channel.send(InitiatorStart())

    # Find the common rows, and divide them into groups.
    matched, cover = matching.initiate(session, side, request, offer, persons, divide)
    try:
        require_distance("matched", matched)
        if request.has_label:
            goods, bads = matched.sizes.sum(axis=0)[:2]
            guards.require_classes(bads, goods, "the match")
    except RefusedError as refusal:
        if request.match != "shared":
            side.observer.note(
                f"{refusal} So that the participant sees no refusal, the job now runs to its end "
                f"on no rows."
            )
            _measure(
                session, side, request, offer, rules, offered, matched, ledger, is_pretence=True
            )
            channel.close()
        raise
    memory.remember(sketches)

    result = _measure(session, side, request, offer, rules, offered, matched, ledger)
    match = sample.match_rates(offered, matched, offer.rows, job.good_weight)
    return msgspec.structs.replace(
        result,
        match=msgspec.structs.replace(match, kind=request.match, cover=cover),
        base_period=next(iter(matched.period_names), None),
        period_rows=matched.period_rows if periods else None,
        unmatched_periods=sample.unmatched_periods(offered, matched),
        left_out=[LeftOut(name, "participant", why) for name, why in offer.left_out],
        disclosed=plan.outputs,
        learnt=plan.learnt,
    )


def _measure(
    session: Session,
    side: OwnSide,
    request: InitiatorScreen,
    offer: ParticipantOffer,
    rules: Rules,
    offered: Sample,
    matched: Sample,
    ledger: Ledger,
    is_pretence: bool = False,
) -> Screening:
    """A pretence sends the same frames, but with a mask of zeros, and so learns nothing."""
    channel, plan = session.channel, request.disclosure(offer.bin_edges)

    # Look at each feature alone, with its bins counted by group for IV and PSI.
    looking = alone.Initiator(session, side, request, offer, offered, matched, is_pretence)
    features = looking.describe()
    if request.bins:
        ledger.disclose(*plan.by_counting)
        features = looking.count(features)
    passed = frozenset(range(len(features)) - selection.judge_alone(features, rules).keys())

    # Look at the remaining features together.
    ledger.disclose(*plan.by_vif)
    together = VifRules(
        rules.max_vif,
        rules.max_correlation,
        rules.keep,
        passed,
        selection.precedence(features),
        request.has_label,
    )
    together = replace(together, passed=frozenset()) if is_pretence else together
    found, unassessed = collinearity.initiate(
        session, looking.columns(features), features, together
    )
    result = verdicts.screening(features, rules, found, unassessed, matched.labelled.count)

    ledger.disclose(*plan.by_ending)
    theirs = result.features[len(side.data.features) :]
    kept = tuple(i for i, feature in enumerate(theirs) if feature.kept and not is_pretence)
    channel.send(InitiatorKept(kept if request.tells_kept else None))
    channel.receive(ParticipantDone)
    return result


def participate(
    session: Session, side: OwnSide, request: InitiatorScreen, ledger: Ledger
) -> list[str] | None:
    """Returns the names of this side's features that the initiator kept, if it tells."""
    channel, columns = session.channel, side.data.features

    # Agree on the job.
    offer, persons = terms.offer(side, request)
    channel.send(offer)
    side.observer.note(estimate.sentence(request, offer))
    channel.receive(InitiatorStart)
    plan = request.disclosure(offer.bin_edges)
    ledger.disclose(*plan.by_alignment)

    # Find the rows to work on, and look at each feature alone.
    lineup = matching.participate(session, side, request, offer, persons)
    looking = alone.Participant(session, side, request, lineup)
    if request.bins:
        ledger.disclose(*plan.by_counting)
        looking.count(offer.bin_edges)

    # Look at them together.
    ledger.disclose(*plan.by_vif)
    collinearity.participate(session, looking.columns)

    ledger.disclose(*plan.by_ending)
    kept = channel.receive(InitiatorKept).features
    channel.send(ParticipantDone())
    return None if kept is None else [column.name for i, column in enumerate(columns) if i in kept]
