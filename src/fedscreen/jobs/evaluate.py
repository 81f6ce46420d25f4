"""The `evaluate` job: what do the participant's features add to the initiator's own model?

Bins, verdicts and the model come from the training rows, and the gain from the held-out ones. The
participant cannot tell the two apart, and no score is ever opened.
"""

import hashlib
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from fedscreen.jobs.steps import alone, baseline, gain, matching, opening, terms, verdicts
from fedscreen.jobs.steps.baseline import Baseline
from fedscreen.jobs.steps.context import Ledger, Memory, OwnSide
from fedscreen.jobs.steps.messages import InitiatorScreen
from fedscreen.jobs.steps.opening import Opened
from fedscreen.jobs.steps.sample import Grouping
from fedscreen.model.disclosure import ScreenDisclosure
from fedscreen.model.errors import InputError
from fedscreen.model.measurements import Collinearity, Elimination
from fedscreen.model.records import Evaluation, Gain, Holdout, qualified_names
from fedscreen.mpc.session import Session
from fedscreen.protocols.lineup import Lineup
from fedscreen.stats import selection
from fedscreen.tables import holdout
from fedscreen.tables.dates import Periods
from fedscreen.workers.scratch import store


@dataclass(frozen=True)
class Prepared:
    grouping: Grouping
    baseline: Baseline
    holdout: Holdout


def prepare(side: OwnSide, periods: Periods | None) -> Prepared:
    """The split and the baseline depend on no partner, so they come before it connects."""
    if not side.settings.data.label:
        raise InputError("`evaluate` needs the label. Name its column with --label.")
    if not side.settings.is_on_woe:
        raise InputError('`evaluate` works only with method = "sealed" and values = "woe".')
    keys, workers = matching.keys_of(side), side.workers
    people = holdout.people_by_row(side.data, keys, workers)
    is_held, rule = holdout.held_out(side.data, side.settings, people)
    grouping = replace(terms.grouping(side, periods), held_out=store(workers.scratch, is_held))
    everyone = side.workers.run(grouping.everyone, workers.scratch)
    if not everyone.held.count or not everyone.labelled.count:
        extent = "every" if everyone.held.count else "no"
        raise InputError(f"{rule} holds out {extent} row with a label. Choose another hold-out.")
    terms.check(side, grouping)
    fitted = baseline.fit(side, everyone)
    rows, bads = everyone.held.rows(), fitted.is_bad(everyone.held)
    fingerprint = hashlib.sha256(np.sort(people[rows] ^ bads).tobytes()).hexdigest()[:16]
    return Prepared(grouping, fitted, Holdout(rule, len(rows), int(bads.sum()), fingerprint))


def initiate(
    session: Session, side: OwnSide, prepared: Prepared, ledger: Ledger, memory: Memory
) -> Evaluation:
    own = prepared.baseline.features

    def measure(job: Opened) -> Evaluation:
        # Judge each of the participant's features alone. The initiator's are all in the baseline.
        looking = alone.Initiator(job, replace(job.side, data=replace(job.side.data, features=[])))
        ledger.disclose(*job.plan.by_counting)
        theirs = looking.count(looking.describe())
        features, rules = (
            [*own, *theirs],
            replace(job.rules, keep=job.rules.keep.union(range(len(own)))),
        )
        failed, order = selection.judge_alone(features, rules), selection.precedence(features)
        passed = [
            f for f in range(len(theirs)) if len(own) + f not in failed and not job.is_pretence
        ]
        passed.sort(key=lambda f: order[len(own) + f])

        # Let those that passed enter one by one, and measure each model on the held-out rows.
        ledger.disclose(*job.plan.by_vif)
        names = qualified_names([(feature.name, feature.party) for feature in features])[len(own) :]
        found = gain.initiate(job, prepared.baseline, looking.woe(theirs), passed, names)
        result = verdicts.screening(
            features,
            rules,
            Collinearity(Elimination(), {}),
            {},
            job.matched.labelled.count + job.matched.held.count,
        )
        for f, feature in enumerate(result.features):
            feature.marks = [m for m in feature.marks if m != "keep" or f in job.rules.keep]
            if f - len(own) in found.entries:
                feature.entry = found.entries[f - len(own)]
            elif reason := found.reasons.get(f - len(own)):
                feature.kept, feature.reason = False, reason
        held = prepared.baseline.is_bad(job.matched.held)
        return Evaluation(
            **msgspec.structs.asdict(result),
            gain=Gain(found.baseline, found.models),
            holdout=msgspec.structs.replace(
                prepared.holdout, matched=len(held), matched_bads=int(held.sum())
            ),
        )

    return opening.initiate(session, side, prepared.grouping, ledger, memory, measure)


def participate(
    session: Session, side: OwnSide, request: InitiatorScreen, ledger: Ledger
) -> list[str] | None:
    def measure(lineup: Lineup, plan: ScreenDisclosure) -> None:
        looking = alone.Participant(session, side, request, lineup)
        ledger.disclose(*plan.by_counting)
        looking.count(plan.names_bins)
        ledger.disclose(*plan.by_vif)
        gain.participate(session, request, lineup, looking.woe())

    return opening.participate(session, side, request, ledger, measure)
