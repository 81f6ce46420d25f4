"""The `screen` job: the same people, different columns. Which features are worth keeping?"""

import math
from collections.abc import Sequence

import msgspec

from fedscreen.jobs.steps import collinearity, mismatch, repeats, sample, verdicts
from fedscreen.jobs.steps.collinearity import OwnColumns
from fedscreen.jobs.steps.context import Ledger, Memory, OwnSide
from fedscreen.jobs.steps.messages import (
    InitiatorKept,
    InitiatorScreen,
    InitiatorStart,
    KeyShapes,
    ParticipantCoverage,
    ParticipantDone,
    ParticipantOffer,
)
from fedscreen.jobs.steps.profile import Preparation, Profile, profile
from fedscreen.jobs.steps.sample import Grouping, Sample
from fedscreen.model import guards
from fedscreen.model.errors import Cause, InputError, ProtocolError, RefusedError
from fedscreen.model.measurements import Measured, Rules
from fedscreen.model.records import LeftOut, Screening
from fedscreen.model.settings import Role
from fedscreen.mpc.session import Session
from fedscreen.protocols import alignment, counts
from fedscreen.protocols.lineup import Lineup
from fedscreen.stats import selection
from fedscreen.stats.bins import MAX_LEVELS
from fedscreen.stats.selection import VifRules
from fedscreen.tables.dates import Periods
from fedscreen.tables.keys import Keys
from fedscreen.tables.label import looks_like_label
from fedscreen.tables.source import find_name

_OWN = "this side's sample"


def check(side: OwnSide, periods: Periods | None) -> None:
    """What the initiator can tell before it connects."""
    grouping, request = _request(side, periods)
    guards.require_sample(request.rows, side.settings.policy, _OWN)
    _require_room(side, request, request.rows, 0, _OWN)
    if side.data.label:
        everyone = sample.every_row(grouping.keys, side.workers.scratch)
        goods, bads = side.workers.run(sample.divide, grouping, everyone, 0).sizes.sum(axis=0)
        guards.require_classes(bads, goods, _OWN)
    own: list[tuple[str, Role]] = [(column.name, "initiator") for column in side.data.features]
    _find_keeps(own, [name for name in side.settings.job.keep if name.startswith("initiator:")])
    for column in side.data.features if side.data.label is None else ():
        if looks_like_label(column):
            side.observer.note(
                f"{column.name!r} has two values and is named like a label, yet it is screened as "
                "a feature. If it is the label, name it with --label, or --exclude it."
            )


def initiate(
    session: Session, side: OwnSide, periods: Periods | None, ledger: Ledger, memory: Memory
) -> Screening:
    channel, workers, job = session.channel, session.workers, side.settings.job
    grouping, request = _request(side, periods)
    method = collinearity.method_of(request)

    # Agree on the job. Whatever stops it here costs the participant's approval nothing.
    channel.send(request)
    offer = channel.receive(ParticipantOffer)
    named: list[tuple[str, Role]] = [(column.name, "initiator") for column in side.data.features]
    named += [(name, "participant") for name, _ in offer.features]
    keep = _find_keeps(named, job.keep)
    their_columns = sum(kind == "number" or method.assesses_text for _, kind in offer.features)
    _require_room(side, request, min(request.rows, offer.rows), their_columns, "the smaller sample")
    plan = request.disclosure(offer.bin_edges)
    min_rows = max(side.settings.policy.min_rows, offer.min_rows)
    sketches: dict[str, bytes] = {}

    def divide(scope: str, rows: Lineup) -> Sample:
        groups = workers.run(sample.divide, grouping, rows, min_rows)
        sketches[scope] = workers.run(repeats.sketch, memory.key, grouping.keys, groups)
        if not offer.allows_repeat:
            repeats.require_distance(sketches[scope], memory.recall(scope))
        return groups

    offered = divide("offered", sample.every_row(grouping.keys, workers.scratch))
    ledger.disclose(*plan.by_alignment)
    channel.send(InitiatorStart())

    # Find the common rows, and divide them into groups.
    matched = _align(session, side, offer.rows)
    groups = divide("matched", matched)
    if request.has_label:
        goods, bads = groups.sizes.sum(axis=0)
        guards.require_classes(bads, goods, "the match")
    memory.remember(sketches)

    # Look at each feature alone, with its bins counted by group for IV and PSI.
    profiles = _profile(session, side, matched, request.bins)
    features = _describe(side, profiles, offer, channel.receive(ParticipantCoverage))
    if request.bins:
        ledger.disclose(*plan.by_counting)
        features = _count(session, features, profiles, groups)
    rules = Rules(job.min_iv, job.max_psi, job.max_vif, job.max_correlation, keep)
    passed = frozenset(range(len(features)) - selection.judge_alone(features, rules).keys())

    # Look at the remaining features together.
    label = None
    if side.data.label and method.takes_label:
        plain = Preparation(matched, None, workers.scratch)
        label = workers.run(profile, side.data.label, plain).encoded
    ledger.disclose(*plan.by_vif)
    found, unassessed = collinearity.initiate(
        session,
        OwnColumns(method, [p.encoded for p in profiles], matched.count, label),
        features,
        VifRules(job.max_vif, job.max_correlation, keep, passed, selection.precedence(features)),
    )
    result = verdicts.screening(features, rules, found, unassessed, matched.count)

    ledger.disclose(*plan.by_ending)
    kept = tuple(i for i, feature in enumerate(result.features[len(profiles) :]) if feature.kept)
    channel.send(InitiatorKept(kept if job.tell_kept else None))
    channel.receive(ParticipantDone)
    return msgspec.structs.replace(
        result,
        match=sample.match_rates(grouping, offered, groups, offer.rows),
        base_period=next(iter(groups.period_names), None),
        period_rows=groups.period_rows if periods else None,
        left_out=[LeftOut(name, "participant", why) for name, why in offer.left_out],
        disclosed=plan.outputs,
        learnt=plan.learnt,
    )


def participate(
    session: Session, side: OwnSide, request: InitiatorScreen, ledger: Ledger
) -> list[str] | None:
    """Returns the names of this side's features that the initiator kept, if it tells."""
    channel, policy, columns = session.channel, side.settings.policy, side.data.features

    # Agree on the job.
    keys, edges = _keys(side), "bin-edges" in policy.allow
    if request.key_parts != len(keys.shapes):
        raise InputError(
            f"The other side's key has {request.key_parts} column(s) and this side's "
            f"{len(keys.shapes)}. Agree on the ID columns and their order.",
            Cause.KEY_PARTS,
        )
    channel.send(
        ParticipantOffer(
            keys.count,
            policy.min_rows,
            tuple((column.name, column.kind) for column in columns),
            tuple(side.data.left_out),
            edges,
            policy.allow_repeat,
        )
    )
    channel.receive(InitiatorStart)
    plan = request.disclosure(edges)
    ledger.disclose(*plan.by_alignment)

    # Find the common rows, and look at each feature alone.
    matched = _align(session, side, request.rows)
    profiles = _profile(session, side, matched, request.bins)
    coverage = tuple(p.blurred_coverage for p in profiles)
    channel.send(ParticipantCoverage(tuple(p.constant for p in profiles), coverage))
    if request.bins:
        ledger.disclose(*plan.by_counting)
        shapes = [
            (b.shape if edges else b.shape.unnamed(), b.path) for p in profiles if (b := p.binned)
        ]
        counts.participate(session, shapes, matched.count, request.groups)

    # Look at them together.
    ledger.disclose(*plan.by_vif)
    method = collinearity.method_of(request)
    collinearity.participate(
        session, OwnColumns(method, [p.encoded for p in profiles], matched.count)
    )

    ledger.disclose(*plan.by_ending)
    kept = channel.receive(InitiatorKept).features
    channel.send(ParticipantDone())
    return None if kept is None else [column.name for i, column in enumerate(columns) if i in kept]


def _keys(side: OwnSide) -> Keys:
    if side.data.keys is None:
        raise InputError("Screening needs an ID column. Set --id, or id under [data].", Cause.NO_ID)
    return side.data.keys


def _request(side: OwnSide, periods: Periods | None) -> tuple[Grouping, InitiatorScreen]:
    job, label, keys = side.settings.job, side.data.label, _keys(side)
    grouping = Grouping(label, periods, keys)
    return grouping, InitiatorScreen(
        job.method,
        job.ridge,
        job.bins if label or periods else None,
        keys.count,
        len(keys.shapes),
        label is not None,
        job.period if periods else None,
        math.prod(grouping.shape),
        job.tell_kept,
    )


def _require_room(
    side: OwnSide, request: InitiatorScreen, rows: int, theirs: int, where: str
) -> None:
    """Without a label or periods, nothing will narrow the features."""
    method, columns = collinearity.method_of(request), side.data.features
    ours = sum(MAX_LEVELS if column.kind == "text" else 1 for column in columns)
    if request.bins or method.room(rows).holds(ours, theirs):
        return
    everyone = sample.every_row(_keys(side), side.workers.scratch)
    whole = Preparation(everyone, None, side.workers.scratch)
    encoded = [p.encoded for p in side.workers.map(profile, ((c, whole) for c in columns))]
    own = OwnColumns(method, encoded, rows)
    ours = sum(own.width(f, guards.SUPPORT) for f in range(len(columns)))
    for part in encoded:
        part.path.unlink()
    collinearity.require_room(method, rows, ours, theirs, where)


def _find_keeps(features: Sequence[tuple[str, Role]], names: Sequence[str]) -> frozenset[int]:
    def find(name: str) -> int:
        party, colon, bare = name.partition(":")
        is_qualified = bool(colon) and party in ("initiator", "participant")
        places: dict[str, int] = {}  # a bare name that both sides use is the initiator's
        for place, (known, owner) in enumerate(features):
            if owner == party or not is_qualified:
                places.setdefault(known, place)
        name = bare if is_qualified else name
        if (index := find_name(list(places), name)) is None:
            raise InputError(f"--keep names {name!r}, which is not among the features. Check it.")
        return list(places.values())[index]

    return frozenset(map(find, names))


def _align(session: Session, side: OwnSide, their_rows: int) -> Lineup:
    keys = _keys(side)
    matched = alignment.align(session, keys.files, keys.count, their_rows)
    matched = alignment.tell_match(session, matched)
    if not matched.count:
        session.channel.send(KeyShapes(tuple(keys.shapes)))
        why = mismatch.explain(keys.shapes, session.channel.receive(KeyShapes).parts)
        raise RefusedError(f"No ID matched. {why}", Cause.FEW_ROWS)
    side.observer.note(f"Matched {matched.count:,} of this side's {keys.count:,} IDs.")
    guards.require_sample(matched.count, side.settings.policy, "the match")
    return matched


def _profile(session: Session, side: OwnSide, matched: Lineup, bins: int | None) -> list[Profile]:
    columns = side.data.features
    preparation = Preparation(matched, bins, session.workers.scratch)
    profiles: list[Profile] = []
    for found in session.workers.map(profile, ((column, preparation) for column in columns)):
        side.point_out_codes(columns[len(profiles)], found.likely_codes)
        profiles.append(found)
        side.observer.progress("Preparing features", len(profiles), len(columns))
    return profiles


def _describe(
    side: OwnSide, profiles: list[Profile], offer: ParticipantOffer, theirs: ParticipantCoverage
) -> list[Measured]:
    if not len(theirs.constant) == len(theirs.coverage) == len(offer.features):
        raise ProtocolError("the coverage does not fit the features")
    ours = zip(side.data.features, profiles, strict=True)
    others = zip(offer.features, theirs.constant, theirs.coverage, strict=True)
    return [
        *(Measured(c.name, "initiator", c.kind, p.constant, p.coverage) for c, p in ours),
        *(Measured(name, "participant", kind, flat, share) for (name, kind), flat, share in others),
    ]


def _count(
    session: Session, features: list[Measured], profiles: list[Profile], groups: Sample
) -> list[Measured]:
    binned = [p.binned for p in profiles if p.binned]
    own = session.workers.map(groups.count, ((b,) for b in binned))
    tables = [*zip((b.shape for b in binned), own, strict=True)]
    theirs = sum(not feature.is_constant for feature in features[len(profiles) :])
    tables += counts.initiate(session, groups.groups, groups.sizes.reshape(-1), theirs)
    counted = iter(tables)
    return [f if f.is_constant else groups.measure(f, *next(counted)) for f in features]
