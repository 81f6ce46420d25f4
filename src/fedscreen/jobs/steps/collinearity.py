"""The VIF step of `screen`: the guards on each side's columns, which enter, and then the method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from fedscreen.jobs.steps.feature_matrix import FeatureMatrix
from fedscreen.jobs.steps.messages import (
    InitiatorColumns,
    InitiatorEntering,
    InitiatorScreen,
    ParticipantBlocks,
)
from fedscreen.jobs.steps.profile import Levels, Numbers
from fedscreen.model import guards
from fedscreen.model.disclosure import Method
from fedscreen.model.errors import Cause, ProtocolError, RefusedError
from fedscreen.model.limits import MAX_COLUMNS, MAX_ROWS
from fedscreen.model.measurements import Collinearity, Measured
from fedscreen.model.records import Unassessed
from fedscreen.mpc.session import Session
from fedscreen.protocols.vif_method import Layout, Terms, VifMethod
from fedscreen.protocols.vif_open import Open
from fedscreen.protocols.vif_regression import Regression
from fedscreen.protocols.vif_sealed import Sealed
from fedscreen.stats.selection import VifRules, strongest_that_fit

_METHODS: dict[Method, type[VifMethod]] = {"sealed": Sealed, "open": Open, "regression": Regression}


@dataclass(frozen=True)
class OwnColumns:
    """One side's features over the matched rows, as a method would take them."""

    method: VifMethod
    encoded: Sequence[Numbers | Levels]
    rows: int
    label: Numbers | Levels | None = None

    def width(self, feature: int, support: int) -> int:
        part = self.encoded[feature]
        return part.width(support) if self.method.assesses_text or isinstance(part, Numbers) else 0

    def matrix(self, session: Session, supports: Mapping[int, int]) -> FeatureMatrix:
        parts = [(self.encoded[f], support) for f, support in supports.items()]
        parts += [(self.label, guards.SUPPORT)] if self.label else []
        return FeatureMatrix(parts, self.rows, session.workers)


def method_of(request: InitiatorScreen) -> VifMethod:
    return _METHODS[request.method](Terms(request.ridge, request.bins is not None))


def require_room(method: VifMethod, rows: int, ours: int, theirs: int, where: str) -> None:
    """For a job in which nothing will narrow the features."""
    if not (room := method.room(MAX_ROWS)).holds(ours, theirs):
        raise RefusedError(
            f"This job has at least {ours + theirs:,} columns, and this method takes "
            f"{room.together:,} in all, and {room.participant:,} a side. Narrow it with --columns "
            "or --exclude, or a shorter list on the participant's side. With --label, the "
            "strongest go in.",
            Cause.MANY_COLUMNS,
        )
    guards.require_size(rows, ours if theirs <= method.room(rows).participant else theirs, where)


def initiate(
    session: Session,
    ours: OwnColumns,
    features: Sequence[Measured],
    rules: VifRules,
) -> tuple[Collinearity, dict[int, Unassessed]]:
    """Assess the features that passed. Also says why some of them could not be."""
    channel, method, split = session.channel, ours.method, len(ours.encoded)
    room, extra = method.room(ours.rows), int(ours.label is not None)
    room = replace(room, initiator=room.initiator - extra)

    # Learn which of the participant's features have the support to enter.
    own = {f: ours.width(f, guards.SUPPORT) for f in range(split) if f in rules.passed}
    their_keeps = tuple(sorted(f - split for f in rules.keep if f >= split))
    channel.send(InitiatorColumns(min(sum(own.values()), room.initiator) + extra, their_keeps))
    theirs = channel.receive(ParticipantBlocks).widths
    texts = {f for f, feature in enumerate(features) if feature.kind == "text"}
    if len(theirs) != len(features) - split or any(
        width > (1 if f not in texts else width * method.assesses_text)
        for f, width in enumerate(theirs, split)
    ):
        raise ProtocolError("the participant's columns do not fit its features")

    # Choose the strongest that fit. Which those are must not show in what the participant is told.
    widths = {f: width for f, width in (*own.items(), *enumerate(theirs, split)) if width}
    offered = {f: width for f, width in widths.items() if f >= split}
    if method.takes_whole_offer:
        totals = zip(offered.items(), accumulate(offered.values()), strict=True)
        offered = dict(item for item, total in totals if total <= MAX_COLUMNS)
    holds = method.capacity(room, Layout({}, offered, rules.keep))

    def fits(some: list[int]) -> bool:
        return holds(sum(own[f] for f in some if f < split), [f for f in some if f >= split])

    candidates = (f for f in rules.passed if own.get(f) or f in offered)
    ranking = sorted(candidates, key=lambda f: (f not in rules.keep, rules.precedence[f]))
    chosen = sorted(strongest_that_fit(ranking, fits))
    listed = list(offered) if method.takes_whole_offer else [f for f in chosen if f >= split]
    support = method.support("initiator", sum(widths[f] for f in listed), False)
    own = {f: width for f in chosen if f < split and (width := ours.width(f, support))}
    layout = Layout(own, {f: widths[f] for f in listed}, rules.keep)
    channel.send(InitiatorEntering(tuple(f - split for f in listed), sum(own.values()) + extra))

    assessed = frozenset(f for f in chosen if f >= split or f in own)
    matrix = ours.matrix(session, dict.fromkeys(own, support))
    found = method.initiate(session, matrix, layout, replace(rules, passed=assessed), texts)
    no_room = widths.keys() - chosen
    of_text: Unassessed = "levels" if method.assesses_text else "text"
    return found, {
        f: "width" if f in no_room else of_text if f in texts else "support"
        for f in rules.passed - assessed
    }


def participate(session: Session, ours: OwnColumns) -> None:
    channel, method = session.channel, ours.method
    theirs = channel.receive(InitiatorColumns)
    guards.require_size(ours.rows, theirs.most, "the match")
    keep = set(theirs.keep)
    supports = [
        method.support("participant", theirs.most, f in keep) for f in range(len(ours.encoded))
    ]
    widths = [ours.width(f, support) for f, support in enumerate(supports)]
    channel.send(ParticipantBlocks(tuple(widths)))

    asked = channel.receive(InitiatorEntering)
    split = asked.columns
    own = {split + f: widths[f] for f in asked.features if f < len(widths) and widths[f]}
    room, columns = method.room(ours.rows), sum(own.values())
    fits = split <= theirs.most and (
        columns <= MAX_COLUMNS if method.takes_whole_offer else room.holds(split, columns)
    )
    if len(own) != len(asked.features) or not fits:
        raise ProtocolError("the features to assess are not as announced")
    layout = Layout(dict.fromkeys(range(split), 1), own, {split + f for f in keep})
    method.participate(
        session, ours.matrix(session, {f: supports[f] for f in asked.features}), layout
    )
