"""The collinearity step of `screen`: the guards on each side's columns, then one of the methods."""

from collections.abc import Sequence
from dataclasses import dataclass

from fedscreen.jobs.steps import correlations, feature_matrix, guards
from fedscreen.jobs.steps.context import OwnSide
from fedscreen.jobs.steps.messages import (
    InitiatorBlocks,
    InitiatorEntering,
    InitiatorScreen,
    ParticipantBlocks,
    ParticipantWidth,
)
from fedscreen.jobs.steps.profile import Levels, Preparation, Profile
from fedscreen.model.errors import ProtocolError
from fedscreen.model.limits import MAX_ROWS
from fedscreen.model.records import UNASSESSED, Feature, Leverage, Screening, Step
from fedscreen.model.settings import Job, Method
from fedscreen.mpc.session import Session
from fedscreen.protocols import vif_alone, vif_open, vif_regression, vif_sealed
from fedscreen.protocols.elimination import Columns, Layout, Outcome
from fedscreen.stats.vif import MAX_VIF

_UNREACHABLE = MAX_ROWS + 1  # a support that no feature has


@dataclass(frozen=True)
class Prepared:
    """A side's features after their one pass. The label takes part only under `open`."""

    side: OwnSide
    preparation: Preparation
    profiles: list[Profile]
    label: Profile | None = None


def initiate(session: Session, ours: Prepared, result: Screening) -> None:
    """Assess the features that are still kept, and fill in the result."""
    channel, job = session.channel, ours.side.settings.job
    features, split = result.features, len(ours.profiles)
    entering = [i for i, feature in enumerate(features) if feature.kept]
    entering.sort(key=lambda i: (i >= split, "keep" not in features[i].marks))
    own, other = [i for i in entering if i < split], [i for i in entering if i >= split]
    profiles = [ours.profiles[i] for i in own] + ([ours.label] if ours.label else [])

    width = _width(profiles, job.method)
    guards.require_width(job.method, width, 0)
    guards.require_size(result.matched_rows, width)
    keeps = _keeps([features[i] for i in other])
    channel.send(InitiatorEntering(tuple(i - split for i in other), keeps, width))
    support = guards.SUPPORT
    if job.method == "regression":
        their_width = channel.receive(ParticipantWidth).columns
        guards.require_size(result.matched_rows, their_width)
        support = guards.support_against(their_width)
    built = _build(session, ours, profiles, [support] * len(profiles), job.method)

    theirs = channel.receive(ParticipantBlocks)
    if len(theirs.widths) != len(other) or any(
        width > (1 if features[i].kind == "number" else width * (job.method != "regression"))
        for i, width in zip(other, theirs.widths, strict=True)
    ):
        raise ProtocolError("the participant's columns do not fit its features")
    guards.require_width(job.method, sum(built.widths), sum(theirs.widths))
    result.leverage = Leverage(len(built.blanked), theirs.outliers)
    members = []
    for i, width in zip(entering, [*built.widths[: len(own)], *theirs.widths], strict=True):
        if width:
            members.append(features[i])
        else:
            is_text = job.method == "regression" and features[i].kind == "text"
            features[i].not_assessed = UNASSESSED["text" if is_text else "support"]
    columns = Columns(built.matrix, built.gram, [w for w in built.widths[: len(own)] if w])
    count = len(columns.widths)
    layout = Layout(
        columns.widths,
        [w for w in theirs.widths if w],
        _keeps(members[:count]),
        _keeps(members[count:]),
    )

    if job.method == "sealed":
        channel.send(InitiatorBlocks(tuple(layout.initiator), layout.initiator_keeps))
        outcome = _sealed(session, columns, layout, members, job)
    else:
        channel.send(InitiatorBlocks((1,) * len(columns.gram), 0))
        if job.method == "open":
            joint = vif_open.initiate(session, columns, layout.width("participant"))
            outcome = correlations.select(joint, layout, members, job, result)
        else:
            outcome, result.loss_history = vif_regression.initiate(
                session, columns, layout, members, job.max_vif, job.ridge
            )
    _record(outcome, members, job, result)


def participate(session: Session, ours: Prepared, request: InitiatorScreen) -> None:
    channel, method, rows = session.channel, request.method, ours.preparation.matched.count
    entering = channel.receive(InitiatorEntering)
    chosen = entering.features
    if len(set(chosen) & set(range(len(ours.profiles)))) != len(chosen):
        raise ProtocolError("the features to assess are not the participant's")
    guards.require_size(rows, entering.columns)
    profiles = [ours.profiles[i] for i in chosen]
    width = _width(profiles, method)
    guards.require_width(method, width, 0)
    if method == "regression":
        channel.send(ParticipantWidth(width))
        guards.require_size(rows, width)
    exposed = len(chosen) if method != "sealed" else entering.keeps
    strict = guards.support_against(entering.columns)
    supports = [strict if i < exposed else guards.SUPPORT for i in range(len(chosen))]
    built = _build(session, ours, profiles, supports, method)
    channel.send(ParticipantBlocks(tuple(built.widths), len(built.blanked)))

    theirs = channel.receive(InitiatorBlocks)
    is_blocked = method != "sealed" and max(theirs.widths, default=1) > 1
    if sum(theirs.widths) > entering.columns or theirs.keeps > len(theirs.widths) or is_blocked:
        raise ProtocolError("the initiator's columns are not as announced")
    guards.require_width(method, sum(built.widths), sum(theirs.widths))
    columns = Columns(built.matrix, built.gram, [w for w in built.widths if w])
    keeps = sum(map(bool, built.widths[: entering.keeps]))
    layout = Layout(list(theirs.widths), columns.widths, theirs.keeps, keeps)
    if method == "open":
        vif_open.participate(session, columns, layout.width("initiator"))
    elif method == "regression":
        vif_regression.participate(session, columns, layout, request.ridge)
    elif layout.initiator and layout.participant:
        vif_sealed.participate(session, columns, layout)
    elif layout.participant:
        vif_alone.participate(channel, columns, layout)


def _keeps(features: Sequence[Feature]) -> int:
    return sum("keep" in feature.marks for feature in features)


def _needed(profile: Profile, support: int, method: Method) -> int:
    return (
        _UNREACHABLE if method == "regression" and isinstance(profile.encoded, Levels) else support
    )


def _width(profiles: Sequence[Profile], method: Method) -> int:
    """The most columns that these features can come to."""
    return sum(p.encoded.width(_needed(p, guards.SUPPORT, method)) for p in profiles)


def _build(
    session: Session, ours: Prepared, profiles: list[Profile], supports: list[int], method: Method
) -> feature_matrix.FeatureMatrix:
    needed = [_needed(p, least, method) for p, least in zip(profiles, supports, strict=True)]
    built = feature_matrix.build(profiles, needed, ours.preparation, session.workers)
    if built.blanked:
        rows = sorted(set(ours.preparation.matched.rows()[built.blanked].tolist()))
        places = ", ".join(map(ours.side.data.source.place, rows[:20]))
        more = f" and {len(rows) - 20:,} more" if len(rows) > 20 else ""
        session.observer.note(
            f"Extreme values on {places}{more} count as missing for VIF, as they could give a "
            "person away (leverage guard). If they are codes, declare them with --special."
        )
    return built


def _sealed(
    session: Session, ours: Columns, layout: Layout, members: list[Feature], job: Job
) -> Outcome:
    if not layout.participant:
        return correlations.eliminate(ours.gram, layout.blocks(), members, job.max_vif)
    if not layout.initiator:
        return vif_alone.initiate(session.channel, layout, members, job.max_vif)
    return vif_sealed.initiate(session, ours, layout, members, job.max_vif)


def _record(outcome: Outcome, members: list[Feature], job: Job, result: Screening) -> None:
    elimination = outcome.elimination
    for number, first in elimination.first.items():
        feature = members[number]
        feature.vif, feature.vif_local = first, outcome.local[number]
        feature.vif_final, feature.df = elimination.final.get(number), outcome.df.get(number, 1)
        if first >= MAX_VIF:
            feature.marks.append("exactly-collinear")
    for number, vif in elimination.steps:
        members[number].drop("vif", vif, job.max_vif)
        result.steps.append(Step(members[number].name, members[number].party, vif))
