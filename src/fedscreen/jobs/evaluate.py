"""The `evaluate` job: what do the participant's features add to the initiator's own model?

Bins, verdicts and the model come from the training rows, and the gain from the held-out ones. The
participant cannot tell the two apart, and no score is ever opened.
"""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from fedscreen.errors import InputError
from fedscreen.features import blank_rows, verdicts
from fedscreen.features.sample import Grouping, Sample
from fedscreen.jobs.context import Ledger, OwnSide, Secrets
from fedscreen.jobs.messages import InitiatorScreen
from fedscreen.jobs.steps import alone, baseline, gain, matching, opening, terms
from fedscreen.jobs.steps.baseline import Baseline
from fedscreen.jobs.steps.opening import Answering, Opened
from fedscreen.mpc.session import Session
from fedscreen.results.measurements import Collinearity, Elimination
from fedscreen.results.records import Evaluation, Gain, Holdout, qualified_names
from fedscreen.stats import chance, roc, selection
from fedscreen.store.scratch import store
from fedscreen.tables import holdout
from fedscreen.tables.dates import Periods
from fedscreen.tables.holdout import Split

_TOO_GOOD = 0.99  # an AUC that only the label itself gives
_OVERFIT = 0.03  # of AUC, if that is three standard errors too


@dataclass(frozen=True)
class Prepared:
    grouping: Grouping
    split: Split
    baseline: Baseline
    holdout: Holdout
    training_auc: float
    is_overfitted: bool


def prepare(side: OwnSide, periods: Periods | None) -> Prepared:
    """The split and the baseline depend on no partner, so they come before it connects."""
    if not side.settings.data.label:
        raise InputError("`evaluate` needs the label. Name its column with --label.")
    if not side.settings.is_on_woe:
        raise InputError('`evaluate` works only with method = "sealed" and values = "woe".')
    split = holdout.split(side.data, side.settings, matching.keys_of(side), side.workers)
    grouping = replace(
        terms.grouping(side, periods),
        held_out=store(side.workers.scratch, split.is_held),
        first_held_period=holdout.first_held_period(side.data, split, periods),
    )
    everyone = side.workers.run(grouping.everyone, side.workers.scratch)
    if not everyone.held.count or not everyone.labelled.count:
        extent = "every" if everyone.held.count else "no"
        raise InputError(
            f"{split.rule} holds out {extent} row with a label. Choose another hold-out."
        )
    terms.check(side, grouping)
    return _with_baseline(side, grouping, everyone, split)


def _with_baseline(side: OwnSide, grouping: Grouping, everyone: Sample, split: Split) -> Prepared:
    fitted = baseline.fit(side, everyone, split.people)
    aucs, variance = [], 0.0
    for part in (everyone.labelled, everyone.held):
        is_bad = fitted.is_bad(part)
        places = roc.placements(fitted.odds_of(part).round(9), is_bad)
        aucs.append(roc.auc(places, is_bad))
        variance += roc.variance(places, is_bad)
    if aucs[1] >= _TOO_GOOD:
        name = max(fitted.features, key=lambda feature: feature.iv or 0).name
        raise InputError(
            f"This side's own model has a held-out AUC of {aucs[1]:.3f}, so {name!r} must give the "
            "label away, as a sampling weight or a later status does. Leave it out with --exclude "
            f"{name}, or choose another --score."
        )
    is_overfitted = aucs[0] - aucs[1] > max(_OVERFIT, 3 * math.sqrt(variance))
    rows, bads = everyone.held.rows(), fitted.is_bad(everyone.held)
    fingerprint = hashlib.sha256(np.sort(split.people[rows] ^ bads).tobytes()).hexdigest()[:16]
    held = Holdout(split.rule, len(rows), int(bads.sum()), fingerprint)
    return Prepared(grouping, split, fitted, held, round(aucs[0], 3), is_overfitted)


def initiate(
    session: Session,
    side: OwnSide,
    prepared: Prepared,
    ledger: Ledger,
    hold_to: Callable[[str], None],
) -> Evaluation:
    agreed = opening.agree(
        session, side, prepared.grouping, ledger, hold_to, prepared.baseline.widths
    )
    if agreed.grouping.people != prepared.grouping.people:
        everyone = side.workers.run(agreed.grouping.everyone, side.workers.scratch)
        prepared = _with_baseline(side, agreed.grouping, everyone, prepared.split)
    own = prepared.baseline.features

    def measure(job: Opened) -> Evaluation:
        # Judge each of the participant's features alone. The initiator's are all in the baseline.
        looking = alone.Initiator(job, replace(job.side, data=replace(job.side.data, features=[])))
        ledger.disclose(*job.plan.by_counting)
        theirs = looking.count(looking.describe())
        features, telling = [*own, *theirs], job.offer.tells_blank_rows
        rules = replace(job.rules, keep=job.rules.keep.union(range(len(own))))
        columns = theirs
        if telling is not None:
            columns = blank_rows.set_apart(theirs, telling, job.side.settings.job) or theirs
        failed = selection.judge_alone([*own, *columns], rules)
        order = selection.precedence([*own, *columns])
        passed = [
            f for f in range(len(columns)) if len(own) + f not in failed and job.is_measurable
        ]
        passed.sort(key=lambda f: order[len(own) + f])

        # Let those that passed enter one by one, and measure each model on the held-out rows.
        ledger.disclose(*job.plan.by_vif)
        names = qualified_names([(feature.name, feature.party) for feature in features])[len(own) :]
        candidates = sum(not feature.is_constant for feature in theirs)
        bars = {f: chance.entry_bar(columns[f].freedom, max(candidates, 1)) for f in passed}
        found = gain.initiate(job, prepared.baseline, looking.woe(columns), bars, names)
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
                feature.kept, feature.reason, feature.value, feature.limit = True, None, None, None
            elif feature.kept and f >= len(own):
                feature.kept, feature.reason = False, found.reasons.get(f - len(own), "no-gain")
        held = prepared.baseline.is_bad(job.matched.held)
        return Evaluation(
            **msgspec.structs.asdict(result),
            gain=Gain(
                found.baseline,
                found.models,
                found.match,
                prepared.training_auc,
                prepared.is_overfitted,
                round(found.auc_error, 4),
                found.has_blank_rows,
            ),
            holdout=msgspec.structs.replace(
                prepared.holdout,
                matched=len(held),
                matched_bads=int(held.sum()),
                periods=job.matched.period_names[job.matched.training_runs :],
            ),
        )

    return opening.initiate(session, agreed, ledger, measure)


def participate(
    session: Session, side: OwnSide, request: InitiatorScreen, ledger: Ledger, secrets: Secrets
) -> list[str] | None:
    def measure(job: Answering) -> None:
        looking = alone.Participant(session, side, request, job)
        ledger.disclose(*job.plan.by_counting)
        looking.count(job.plan.names_bins)
        ledger.disclose(*job.plan.by_vif)
        gain.participate(session, request, job, looking.woe())

    return opening.participate(session, side, request, ledger, secrets, measure)
