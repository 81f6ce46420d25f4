"""The `screen` job: the same people, different columns. Which features are worth keeping?"""

from fedscreen.jobs.steps import collinearity, guards, measures, mismatch, sample
from fedscreen.jobs.steps.collinearity import Prepared
from fedscreen.jobs.steps.context import Ledger, OwnSide
from fedscreen.jobs.steps.messages import (
    InitiatorKept,
    InitiatorScreen,
    InitiatorStart,
    KeyShapes,
    ParticipantCoverage,
    ParticipantDone,
    ParticipantOffer,
)
from fedscreen.jobs.steps.profile import Binned, Preparation, Profile, profile
from fedscreen.model.arrays import Ints
from fedscreen.model.errors import Cause, InputError, ProtocolError, RefusedError
from fedscreen.model.records import Feature, LeftOut, Screening
from fedscreen.model.settings import Output
from fedscreen.mpc.session import Session
from fedscreen.protocols import alignment, counts
from fedscreen.protocols.alignment import Matched
from fedscreen.tables.dates import Periods
from fedscreen.tables.keys import Keys
from fedscreen.tables.label import looks_like_label
from fedscreen.tables.source import find_name


def check(side: OwnSide) -> None:
    """What the initiator can tell before it connects."""
    guards.require_rows(_keys(side).count, side.settings.policy.min_rows, "this side's sample")
    for column in side.data.features if side.data.label is None else ():
        if looks_like_label(column):
            side.observer.note(
                f"{column.name!r} has two values and is named like a label, yet it is screened as "
                "a feature. If it is the label, name it with --label, or --exclude it."
            )


def initiate(session: Session, side: OwnSide, periods: Periods | None, ledger: Ledger) -> Screening:
    channel, workers = session.channel, session.workers
    job, table, keys = side.settings.job, side.data, _keys(side)

    # Agree on the job.
    bins = job.bins if table.label or periods else None
    request = InitiatorScreen(job.method, job.ridge, bins, keys.count, len(keys.shapes))
    channel.send(request)
    offer = channel.receive(ParticipantOffer)
    features = [Feature(column.name, "initiator", kind=column.kind) for column in table.features]
    features += [Feature(name, "participant", kind=kind) for name, kind in offer.features]
    _mark_keeps(features, job.keep)
    if not bins:  # nothing will narrow the features, so say so before the job is used up
        guards.require_width(job.method, len(table.features), len(offer.features))
    min_rows = max(side.settings.policy.min_rows, offer.min_rows)
    ledger.disclose("matched-ids")
    channel.send(InitiatorStart())

    # Find the common rows.
    matched = _align(session, side, offer.rows)
    rows = workers.run(sample.describe, table.label, periods, keys, matched, offer.rows, min_rows)
    if rows.bads is not None:
        guards.require_classes(rows.bads, matched.count - rows.bads)

    # Look at each feature alone.
    preparation = Preparation(matched, side.settings.data.special, bins, False, workers.scratch)
    profiles = _profile(session, side, preparation)
    theirs = channel.receive(ParticipantCoverage)
    if not len(theirs.constant) == len(theirs.coverage) == len(offer.features):
        raise ProtocolError("the coverage does not fit the features")
    constant = [*(p.constant for p in profiles), *theirs.constant]
    coverage = [*(p.coverage for p in profiles), *theirs.coverage]
    for feature, is_constant, share in zip(features, constant, coverage, strict=True):
        feature.coverage = share
        if is_constant:
            feature.drop("constant")

    # Count bins by label and period, for IV and PSI.
    if bins:
        ledger.disclose(*_bin_outputs(offer.bin_edges))
        binned = [p.binned for p in profiles if p.binned]
        own = zip(
            binned, workers.map(measures.count_own, ((b, rows.groups) for b in binned)), strict=True
        )
        tables: list[tuple[Binned | counts.ParticipantBins, Ints]] = [*own]
        tables += counts.initiate(session, rows.groups, theirs.constant.count(False))
        varying = [f for f, is_constant in zip(features, constant, strict=True) if not is_constant]
        for feature, (shape, cells) in zip(varying, tables, strict=True):
            measures.measure(feature, shape, cells, rows)
            if feature.iv is not None and feature.iv < job.min_iv:
                feature.drop("iv", feature.iv, job.min_iv)
            if feature.psi is not None and feature.psi > job.max_psi:
                feature.drop("psi", feature.psi, job.max_psi)

    # Look at the remaining features together.
    result = Screening(
        matched_rows=matched.count,
        features=features,
        match=rows.match,
        base_period=next(iter(rows.period_rows), None),
        period_rows=rows.period_rows if periods else None,
        left_out=[LeftOut(name, "participant", why) for name, why in offer.left_out],
        disclosed=[
            guards.METHOD_OUTPUT[job.method],
            *(_bin_outputs(offer.bin_edges) if bins else ()),
        ],
    )
    label = None
    if table.label and job.method == "open":
        label = workers.run(
            profile, table.label, Preparation(matched, (), None, False, workers.scratch)
        )
    ledger.disclose(guards.METHOD_OUTPUT[job.method])
    collinearity.initiate(session, Prepared(side, preparation, profiles, label), result)

    kept = tuple(i for i, feature in enumerate(features[len(profiles) :]) if feature.kept)
    channel.send(InitiatorKept(kept))
    channel.receive(ParticipantDone)
    return result


def participate(
    session: Session, side: OwnSide, request: InitiatorScreen, ledger: Ledger
) -> list[str]:
    """Returns the names of this side's features that the initiator kept."""
    channel, policy, table = session.channel, side.settings.policy, side.data

    # Agree on the job.
    output = guards.METHOD_OUTPUT[request.method]
    guards.require_outputs(policy, [output, *(_bin_outputs(False) if request.bins else ())])
    keys = _keys(side)
    _check_request(request, side, keys)
    edges = "bin-edges" in policy.allow
    offered = tuple((column.name, column.kind) for column in table.features)
    channel.send(
        ParticipantOffer(keys.count, policy.min_rows, offered, tuple(table.left_out), edges)
    )
    channel.receive(InitiatorStart)
    ledger.disclose("matched-ids")

    # Find the common rows, and look at each feature alone.
    matched = _align(session, side, request.rows)
    trim = request.method != "regression"
    preparation = Preparation(
        matched, side.settings.data.special, request.bins, trim, session.workers.scratch
    )
    profiles = _profile(session, side, preparation)
    constant, coverage = tuple(p.constant for p in profiles), tuple(p.coverage for p in profiles)
    channel.send(ParticipantCoverage(constant, coverage))

    if request.bins:
        ledger.disclose(*_bin_outputs(edges))
        shapes = [
            (counts.ParticipantBins(b.rows, b.kinds, b.coarse, b.labels if edges else None), b.path)
            for b in (p.binned for p in profiles)
            if b
        ]
        counts.participate(session, shapes, matched.count)

    ledger.disclose(output)
    collinearity.participate(session, Prepared(side, preparation, profiles), request)

    kept = channel.receive(InitiatorKept).features
    channel.send(ParticipantDone())
    return [column.name for i, column in enumerate(table.features) if i in kept]


def _keys(side: OwnSide) -> Keys:
    if side.data.keys is None:
        raise InputError("Screening needs an ID column. Set --id, or id under [data].", Cause.NO_ID)
    return side.data.keys


def _bin_outputs(edges: bool) -> list[Output]:
    return ["bin-counts", "bin-edges"] if edges else ["bin-counts"]


def _check_request(request: InitiatorScreen, side: OwnSide, keys: Keys) -> None:
    policy = side.settings.policy
    if request.key_parts != len(keys.shapes):
        raise InputError(
            f"The other side's key has {request.key_parts} column(s) and this side's "
            f"{len(keys.shapes)}. Agree on the ID columns and their order.",
            Cause.KEY_PARTS,
        )
    guards.require_rows(keys.count, policy.min_rows, "this side's sample")
    guards.require_rows(request.rows, policy.min_rows, "the other side's sample")
    if request.rows > policy.max_ids:
        raise RefusedError(
            f"Refused a job that would test {request.rows:,} IDs; max_ids is {policy.max_ids:,}.",
            Cause.MANY_IDS,
        )


def _mark_keeps(features: list[Feature], names: tuple[str, ...]) -> None:
    for name in names:
        party, _, bare = name.partition(":")
        candidates = features  # the initiator's come first, so a bare name that both use is its own
        if party in ("initiator", "participant"):
            candidates, name = [f for f in features if f.party == party], bare
        distinct = list(dict.fromkeys(feature.name for feature in candidates))
        if (index := find_name(distinct, name)) is None:
            raise InputError(f"--keep names {name!r}, which is not among the features. Check it.")
        feature = next(f for f in candidates if f.name == distinct[index])
        feature.marks = ["keep"]


def _align(session: Session, side: OwnSide, their_rows: int) -> Matched:
    keys = _keys(side)
    matched = alignment.align(session, keys.files, keys.count, their_rows)
    if not matched.count:
        session.channel.send(KeyShapes(tuple(keys.shapes)))
        why = mismatch.explain(keys.shapes, session.channel.receive(KeyShapes).parts)
        raise RefusedError(f"No ID matched. {why}", Cause.FEW_ROWS)
    side.observer.note(f"Matched {matched.count:,} of this side's {keys.count:,} IDs.")
    guards.require_rows(matched.count, side.settings.policy.min_rows, "the match")
    guards.require_size(matched.count, 0)
    return matched


def _profile(session: Session, side: OwnSide, preparation: Preparation) -> list[Profile]:
    columns = side.data.features
    profiles: list[Profile] = []
    for found in session.workers.map(profile, ((column, preparation) for column in columns)):
        side.point_out_code(columns[len(profiles)], found.likely_code)
        profiles.append(found)
        side.observer.progress("Preparing features", len(profiles), len(columns))
    return profiles
