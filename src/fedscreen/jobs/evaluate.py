"""The `evaluate` job: what do the participant's features add to the initiator's own model?

Bins, verdicts and the models come from the training rows, and the gain from the held-out ones. The
participant cannot tell the two apart, and no score is ever opened. The numbered steps are the same
in both roles.
"""

import hashlib
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

import msgspec
import numpy as np
from msgspec.structs import asdict

from fedscreen.config.limits import DEVIATION
from fedscreen.errors import InputError
from fedscreen.features import blank_rows, bundles, gain, own_model, segments
from fedscreen.features.own_model import OwnModel
from fedscreen.features.own_side import OwnSide
from fedscreen.features.profile import profile
from fedscreen.features.sample import Grouping, Sample
from fedscreen.features.segments import Division
from fedscreen.jobs import each_feature, estimate, handshake, matching, preflight
from fedscreen.jobs.context import Ledger, Secrets
from fedscreen.jobs.plan import InitiatorScreen, Plan
from fedscreen.mpc.private import owned
from fedscreen.mpc.session import Session
from fedscreen.results.chosen import leading
from fedscreen.results.features import Feature, qualified_names
from fedscreen.results.gain import Gain, Holdout
from fedscreen.results.records import Evaluation
from fedscreen.stats import roc, selection, value
from fedscreen.stats.selection import Rules
from fedscreen.store.scratch import store
from fedscreen.tables import holdout
from fedscreen.tables.dates import Periods
from fedscreen.tables.holdout import Split

_TOO_GOOD = 0.99  # an AUC that only the label itself gives
_USUAL_GAIN = 0.01  # of AUC
_USUALLY_AVOIDED = 0.02  # of the bads, with such a gain
_OVERFIT = 0.03  # of AUC, if that is three standard errors too


@dataclass(frozen=True)
class Prepared:
    """What depends on no partner."""

    grouping: Grouping
    split: Split
    model: OwnModel
    holdout: Holdout
    divisions: list[Division]  # of the held-out rows: by each column of `--segment`, then by period
    request: InitiatorScreen
    training_auc: float
    is_overfitted: bool


def prepare(side: OwnSide, periods: Periods | None) -> Prepared:
    """Before it connects, the initiator holds some people out and fits its own model."""
    if not side.settings.data.label:
        raise InputError("`evaluate` needs the label. Name its column with --label.")
    if not side.settings.is_on_woe:
        raise InputError('`evaluate` works only with method = "sealed" and values = "woe".')
    value.terms_of(asdict(side.settings.job))  # refuses terms that are not whole
    split = holdout.split(side.data, side.settings, side.keys, side.workers)
    grouping = replace(
        preflight.group(side, periods),
        held_out=store(side.workers.scratch, split.is_held),
        first_held_period=holdout.first_held_period(side.data, split, periods),
    )
    everyone = side.workers.run(grouping.everyone, side.workers.scratch)
    if not everyone.held.count or not everyone.training.count:
        extent = "every" if everyone.held.count else "no"
        raise InputError(
            f"{split.rule} holds out {extent} row with a label. Choose another hold-out."
        )
    preflight.check(side, grouping)
    prepared = _with_own_model(side, grouping, everyone, split)
    for note in _noise_notes(side, prepared):
        side.observer.note(note)
    return prepared


def initiate(
    session: Session,
    side: OwnSide,
    prepared: Prepared,
    ledger: Ledger,
    check_cover_spelling: Callable[[str], None],
) -> Evaluation:
    # 1. Agree on the job, and find the people in common.
    job = handshake.propose(
        session, side, prepared.grouping, ledger, check_cover_spelling, prepared.request
    )
    plan = job.plan
    said = _noise_notes(side, prepared)
    if job.grouping.people != prepared.grouping.people:  # the participant counts people otherwise
        everyone = side.workers.run(job.grouping.everyone, side.workers.scratch)
        prepared = _with_own_model(side, job.grouping, everyone, prepared.split)
    offered = [name for name, _ in plan.offer.features]
    packages = bundles.agreed(side.settings.job.bundle, plan.offer.bundles, offered)
    for note in _noise_notes(side, prepared, plan):
        if note not in said:
            side.observer.note(f"The vendor's offer changes the noise. {note}")
    handshake.start(session, plan, ledger)
    common = matching.initiate(session, job.side, plan, job.grouping)
    matched = common.sample

    # 2. Count the rows in each bin and group of their features, and fit each one's WOE.
    ledger.disclose(*plan.disclosure.by_counting)
    counts = each_feature.count_offered(session, plan, matched)
    theirs = each_feature.fit(
        side, common, each_feature.receive_offered(session, plan), counts.counted
    )
    with_blank_flag = theirs  # rows with no value at all can be one more column, after the features
    if plan.offer.tells_blank_rows is not None:
        with_blank_flag = blank_rows.apart(theirs, plan.offer.tells_blank_rows, side.settings.job)

    # 3. Judge each of them alone. Ours are all in our model.
    own = prepared.model.features
    passed = _passed_by_strength(own, with_blank_flag, job.rules) if common.is_measurable else []
    names = qualified_names([(feature.name, feature.party) for feature in [*own, *theirs]])
    bars_among = partial(_bars, with_blank_flag, passed, len(theirs))
    asked = gain.Questions(
        names=names[len(own) :],
        bars=bars_among(range(len(theirs))),
        bundles=[bars_among(package.features) for package in packages],
        segments=[members for each in prepared.divisions for members in each.measurable()],
    )

    # 4. Let those that passed enter one by one, and measure the models on the held-out rows.
    ledger.disclose(*plan.disclosure.by_joint_step)
    gained = gain.initiate(
        session,
        _gain_sizes(plan, matched.rows.positions),
        side.settings.job,
        prepared.model,
        matched,
        counts.woes(with_blank_flag),
        asked,
    )

    # 5. End the job.
    sizes = [len(model.features) for model in gained.models]
    is_matched = np.isin(prepared.model.sample.held.rows(), matched.held.rows())
    by_level, by_period = segments.records(prepared.divisions, is_matched, gained.segments)
    measured = zip(packages, gained.bundles, strict=False)  # none, if no feature could be tried
    blank_goods, blank_bads = blank_rows.held_out(theirs, plan.offer.tells_blank_rows)
    result = Evaluation(
        matched_rows=matched.training.count + matched.held.count,
        features=selection.after_forward(
            own, theirs, job.rules, gained.entries, gained.reasons, sizes
        ),
        steps=[],
        gain=Gain(
            baseline=gained.baseline,
            models=gained.models,
            match=gained.match,
            training_auc=prepared.training_auc,
            is_overfitted=prepared.is_overfitted,
            auc_error=round(gained.auc_error, 4),
            has_blank_rows=gained.has_blank_rows,
            terms=prepared.model.terms,
            bundles=[package.record(model, asked.names) for package, model in measured],
            segments=by_level,
            periods=by_period,
        ),
        holdout=msgspec.structs.replace(
            prepared.holdout,
            matched=matched.held.count,
            matched_bads=int(prepared.model.is_bad(matched.held).sum()),
            periods=matched.period_names[matched.training_runs :],
            blank_goods=blank_goods,
            blank_bads=blank_bads,
        ),
    )
    result = handshake.conclude(session, job, common, result, ledger)
    result.value = value.worth(result, leading(result), value.terms_of(asdict(side.settings.job)))
    return result


def participate(
    session: Session, side: OwnSide, request: InitiatorScreen, ledger: Ledger, secrets: Secrets
) -> list[str] | None:
    """Gives the names of this side's features that entered, if the initiator tells."""
    # 1. Agree on the job, and put our rows in the common order.
    plan, blurring = handshake.answer(session, side, request, ledger, secrets)
    handshake.start(session, plan, ledger)
    aligned = matching.participate(session, side, plan)
    rows = aligned.rows

    # 2. Bin each of our features, and have the bins counted. Step 3 is the initiator's alone.
    preparation = each_feature.offer_preparation(session, plan, aligned, blurring)
    binned = [owned(f.binned) for f in side.profile_each(session.workers, profile, preparation)]
    ledger.disclose(*plan.disclosure.by_counting)
    woes = each_feature.be_counted(session, plan, binned, rows.positions)

    # 4. Take part in the entry and the measuring, blind to both.
    ledger.disclose(*plan.disclosure.by_joint_step)
    gain.participate(session, _gain_sizes(plan, rows.positions), rows, woes, blurring.noise)

    # 5. End the job.
    return handshake.acknowledge(session, plan, ledger)


def _gain_sizes(plan: Plan, positions: int) -> gain.PublicSizes:
    return plan.gain_sizes(positions, estimate.woe_builder(plan, positions))


def _with_own_model(side: OwnSide, grouping: Grouping, everyone: Sample, split: Split) -> Prepared:
    """Fit it on the training rows, and check it on those held out."""
    model = own_model.fit(side, everyone, split.people)
    aucs = []
    variance = 0.0
    for rows in (everyone.training, everyone.held):
        is_bad = model.is_bad(rows)
        placements = roc.placements(model.odds_of(rows).round(9), is_bad)
        aucs.append(roc.auc(placements, is_bad))
        variance += roc.variance(placements, is_bad)
    training_auc, held_auc = aucs
    if held_auc >= _TOO_GOOD:
        name = max(model.features, key=lambda feature: feature.iv or 0).name
        raise InputError(
            f"This side's own model has a held-out AUC of {held_auc:.3f}, so {name!r} must give "
            "the label away, as a sampling weight or a later status does. Leave it out with "
            f"--exclude {name}, or choose another --score."
        )

    # Two results with one fingerprint were measured on the same people, with the same labels.
    is_bad = model.is_bad(everyone.held)
    labelled_people = np.sort(split.people[everyone.held.rows()] ^ is_bad)
    fingerprint = hashlib.sha256(labelled_people.tobytes()).hexdigest()[:16]
    held_rows = everyone.held.rows()
    divisions = segments.by_columns(side, held_rows, is_bad)
    request = preflight.request(side, grouping, model.widths, [len(d.levels) for d in divisions])
    if grouping.periods:
        most = request.held_periods
        divisions.append(segments.by_period(side, grouping.periods, most, held_rows, is_bad))
    for division in divisions:
        segments.check(side, division)
    return Prepared(
        grouping=grouping,
        split=split,
        model=model,
        holdout=Holdout(split.rule, len(is_bad), int(is_bad.sum()), fingerprint),
        divisions=divisions,
        request=request,
        training_auc=round(training_auc, 3),
        is_overfitted=training_auc - held_auc > max(_OVERFIT, 3 * math.sqrt(variance)),
    )


def _noise_notes(side: OwnSide, prepared: Prepared, plan: Plan | None = None) -> list[str]:
    """Where it could hide a usual gain. Until there is a plan, the usual noise is assumed."""
    request = prepared.request
    promise = plan.promise if plan else request.promise(0 if request.is_exact else DEVIATION)
    has_bundles = request.bundles or (plan and plan.offer.bundles)
    notes = []
    held = prepared.holdout
    smaller_class = min(held.bads, held.rows - held.bads)
    fewest = {"a bundle": smaller_class} if has_bundles else {}
    for division in prepared.divisions:
        if len(sizes := division.smaller_classes[division.are_measurable]):
            kind = "a period" if division.is_by_period else f"a level of {division.column!r}"
            fewest[kind] = int(sizes.min())
    margins = {"the headline": roc.Z * promise.headline_noise / smaller_class}
    margins |= {kind: roc.Z * promise.further_noise / rows for kind, rows in fewest.items()}
    if wide := [f"{m:.3f} for {kind}" for kind, m in margins.items() if m > _USUAL_GAIN]:
        notes.append(
            "With so few held-out bads, the vendor's noise alone can move a gain in AUC by "
            f"up to {', '.join(wide)}. That falls with a larger sample. Fewer bundles and "
            "segment columns help all but the headline."
        )
    moved = roc.Z * math.sqrt(value.noise_variance(promise.deviation))
    if side.settings.job.approval and moved > _USUALLY_AVOIDED * held.bads:
        notes.append(
            f"Of only {held.bads:,} held-out bads, the vendor's noise alone can move those "
            f"avoided by {moved:.0f}, which can hide what a vendor is worth. Use a larger sample "
            "if you can."
        )
    return notes


def _bars(
    columns: list[Feature], passed: list[int], features: int, offered: Collection[int]
) -> dict[int, float]:
    """The χ² that each column must add, had only some of the features been `offered`.

    A column beyond the features is the one for blank rows, which comes with any of them.
    """
    candidates = sum(not columns[f].is_constant for f in offered)
    tried = (f for f in passed if f in offered or f == features)
    return {f: selection.entry_bar(columns[f], candidates) for f in tried}


def _passed_by_strength(own: list[Feature], theirs: list[Feature], rules: Rules) -> list[int]:
    """Of theirs, by index in the offer, the highest IV first."""
    features = [*own, *theirs]
    failed = selection.failed_alone(features, rules)
    rank = selection.precedence(features)
    passed = [f for f in range(len(own), len(features)) if f not in failed]
    return [f - len(own) for f in sorted(passed, key=rank.__getitem__)]
