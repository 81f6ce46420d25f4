"""The VIF step of `screen`: the guards on each side's columns, which enter, and then the method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from fedscreen.config.limits import MAX_COLUMNS, MAX_ROWS
from fedscreen.config.settings import Method
from fedscreen.errors import Cause, ProtocolError, RefusedError
from fedscreen.features.feature_matrix import FeatureMatrix
from fedscreen.features.profile import Encoded, Numbers
from fedscreen.jobs.messages import (
    InitiatorColumns,
    InitiatorEntering,
    InitiatorScreen,
    ParticipantBlocks,
)
from fedscreen.mpc.session import Session
from fedscreen.privacy import guards
from fedscreen.protocols.vif.in_the_open import Open
from fedscreen.protocols.vif.method import Layout, Terms, VifMethod, whole_offer
from fedscreen.protocols.vif.regression import Regression
from fedscreen.protocols.vif.sealed import Sealed
from fedscreen.protocols.vif.slotted import Slotted
from fedscreen.results.measurements import Collinearity, Measured
from fedscreen.results.records import Unassessed
from fedscreen.stats.selection import VifRules, strongest_that_fit

_METHODS: dict[Method, type[VifMethod]] = {"sealed": Sealed, "open": Open, "regression": Regression}


@dataclass(frozen=True)
class OwnColumns:
    """One side's features over its rows, as a method would take them."""

    method: VifMethod
    encoded: Sequence[Encoded]
    rows: int

    def width(self, feature: int, support: int) -> int:
        part = self.encoded[feature]
        return part.width(support) if self.method.assesses_text or isinstance(part, Numbers) else 0

    def matrix(self, session: Session, supports: Mapping[int, int]) -> FeatureMatrix:
        parts = [(self.encoded[f], support) for f, support in supports.items()]
        return FeatureMatrix(parts, self.rows, session.workers)


def method_of(request: InitiatorScreen) -> VifMethod:
    """Where the participant lacks the match or the WOE, `alone` puts another in its place."""
    terms = Terms(
        request.ridge,
        request.bins is not None,
        request.match != "shared",
        request.has_label,
        not request.is_exact,
    )
    return _METHODS[request.method](terms)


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
    room = method.room(ours.rows)

    # Learn which of the participant's features have the support to enter.
    own = {f: ours.width(f, guards.SUPPORT) for f in range(split) if f in rules.passed}
    own = {f: width for f, width in own.items() if width}
    most, texts = min(sum(own.values()), room.initiator), _texts(features)
    theirs, unfit = _their_widths(session, method, features[split:], most, _shifted(rules, split))
    widths = own | {split + f: width for f, width in enumerate(theirs) if width}
    unfit = {split + f: why for f, why in unfit.items()}

    # Choose the strongest that fit. Which those are must not show in what the participant is told.
    offered = {f: width for f, width in widths.items() if f >= split}
    offered = whole_offer(offered) if method.takes_whole_offer else offered
    candidates = (f for f in rules.passed - unfit.keys() if f in own or f in offered)
    ranking = sorted(candidates, key=lambda f: (f not in rules.keep, rules.precedence[f]))
    chosen = sorted(
        strongest_that_fit(ranking, method.capacity(room, Layout(own, offered, rules.keep)))
    )
    listed = list(offered) if method.takes_whole_offer else [f for f in chosen if f >= split]
    support = method.support("initiator", sum(widths[f] for f in listed), False)
    own = {f: width for f in chosen if f < split and (width := ours.width(f, support))}
    layout = Layout(own, {f: widths[f] for f in listed}, rules.keep)
    their_keeps = tuple(sorted(_shifted(rules, split).keep))
    columns = sum(method.announced(layout).values())
    channel.send(InitiatorEntering(tuple(f - split for f in listed), their_keeps, columns))

    assessed = frozenset(f for f in chosen if f >= split or f in own)
    matrix = ours.matrix(session, dict.fromkeys(own, support))
    found = method.initiate(session, matrix, layout, replace(rules, passed=assessed), texts)
    no_room = widths.keys() - chosen
    of_text: Unassessed = "levels" if method.assesses_text else "text"
    return found, {
        f: unfit.get(f) or ("width" if f in no_room else of_text if f in texts else "support")
        for f in rules.passed - assessed
    }


def participate(session: Session, ours: OwnColumns) -> None:
    channel, method = session.channel, ours.method
    if isinstance(method, Slotted):
        method.vet(session, {})
        widths, most, supports = method.widths, MAX_COLUMNS, dict[int, int]()
    else:
        told = channel.receive(InitiatorColumns)
        most, features = told.most, range(len(ours.encoded))
        guards.require_size(ours.rows, most, "the match")
        supports = {f: method.support("participant", most, f in told.keep) for f in features}
        widths = [ours.width(f, support) for f, support in supports.items()]
        channel.send(ParticipantBlocks(tuple(widths)))

    asked = channel.receive(InitiatorEntering)
    split = asked.columns
    own = {split + f: widths[f] for f in asked.features if f < len(widths) and widths[f]}
    room, columns = method.room(ours.rows), sum(own.values())
    fits = split <= most and (
        columns <= MAX_COLUMNS if method.takes_whole_offer else room.holds(split, columns)
    )
    if len(own) != len(asked.features) or not fits:
        raise ProtocolError("the features to assess are not as announced")
    if isinstance(method, Slotted) and list(asked.features) != list(method.offered):
        raise ProtocolError("the features to assess are not the whole offer")
    matrix = ours.matrix(session, {f: supports[f] for f in asked.features if supports})
    layout = Layout(dict.fromkeys(range(split), 1), own, {split + f for f in asked.keep})
    method.participate(session, matrix, layout)


def _their_widths(
    session: Session, method: VifMethod, features: Sequence[Measured], most: int, rules: VifRules
) -> tuple[Sequence[int], dict[int, Unassessed]]:
    """The participant applies its support guard if it knows the match; else that is on shares."""
    if isinstance(method, Slotted):
        least = {f: method.support("participant", most, f in rules.keep) for f in rules.passed}
        return method.widths, method.vet(session, least)
    session.channel.send(InitiatorColumns(most, tuple(sorted(rules.keep))))
    widths, texts = session.channel.receive(ParticipantBlocks).widths, _texts(features)
    if len(widths) != len(features) or any(
        width > (1 if f not in texts else width * method.assesses_text)
        for f, width in enumerate(widths)
    ):
        raise ProtocolError("the participant's columns do not fit its features")
    return widths, {}


def _shifted(rules: VifRules, split: int) -> VifRules:
    """For the participant's features, by their place in its offer."""
    keep, passed = (
        frozenset(f - split for f in some if f >= split) for some in (rules.keep, rules.passed)
    )
    return replace(rules, keep=keep, passed=passed)


def _texts(features: Sequence[Measured]) -> set[int]:
    return {f for f, feature in enumerate(features) if feature.kind == "text"}
