"""Which features enter the joint matrix, under any method of VIF.

A feature enters if it passed the tests on it alone, if enough rows support it, and if there is
room, which the strongest get. Which ones passed can show the labels, the dates or the match. So
wherever one of those is secret, the participant brings its whole offer, and those that failed are
only decoys. `regression` alone cannot hide them.

Features have two numberings. In a `Layout` and in the rules, the participant's follow the
initiator's. In everything else here they go by their index in the offer.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Annotated, Protocol, TypeVar

import numpy as np
from msgspec import Meta

from fedscreen.config.limits import MAX_COLUMNS, MAX_FEATURES, MAX_SEALED_COLUMNS
from fedscreen.config.settings import Method, Role
from fedscreen.errors import ProtocolError
from fedscreen.link.channel import Channel, Message
from fedscreen.link.steps import Step
from fedscreen.mpc.private import Private
from fedscreen.privacy import guards
from fedscreen.privacy.disclosure import METHOD_OUTPUT
from fedscreen.protocols.matrix.layout import Columns, Layout
from fedscreen.results.features import Unassessed
from fedscreen.stats.bins import MAX_LEVELS
from fedscreen.stats.stepwise import VifRules, strongest_that_fit
from fedscreen.stats.vif import MAX_VIF

T = TypeVar("T")
Index = Annotated[int, Meta(ge=0, le=MAX_FEATURES)]
Indices = Annotated[tuple[Index, ...], Meta(max_length=MAX_FEATURES)]
Width = Annotated[int, Meta(ge=0, le=MAX_LEVELS)]
Widths = Annotated[tuple[Width, ...], Meta(max_length=MAX_FEATURES)]
ColumnCount = Annotated[int, Meta(ge=0, le=MAX_COLUMNS)]

_ANY_METHOD = tuple(METHOD_OUTPUT.values())
LOCAL_VIFS = Step("local VIFs", "participant", "Each VIF among its own features", _ANY_METHOD)
_OVER_CEILING = 2 * MAX_VIF  # in place of infinity, which the link does not carry


class InitiatorColumns(Message, frozen=True):
    """The most columns that it will bring, and the features that `--keep` names"""

    opens = _ANY_METHOD
    most: ColumnCount
    keep: Indices


class ParticipantBlocks(Message, frozen=True):
    """Each offered feature's width, or 0 if it lacks the support"""

    opens = _ANY_METHOD
    widths: Widths


class InitiatorEntering(Message, frozen=True):
    """The features to bring, those that `--keep` names, and its own number of columns"""

    opens = _ANY_METHOD
    features: Indices
    keep: Indices
    columns: ColumnCount


class OwnFeatures(Protocol):
    """One side's features over its rows."""

    @property
    def rows(self) -> int: ...

    @property
    def are_text(self) -> Sequence[bool]: ...

    def width(self, feature: int, support: int) -> int:
        """Its columns once rarer levels are pooled, or 0 if it lacks this support."""

    def columns(self, supports: Mapping[int, int]) -> Columns:
        """Of these features, each with the support that it must have."""


@dataclass(frozen=True)
class Room:
    """The most columns in the joint matrix, dummies included."""

    initiator: int
    participant: int
    together: int

    def holds(self, initiator: int, participant: int) -> bool:
        """Whether so many columns of each side fit."""
        return (
            initiator <= self.initiator
            and participant <= self.participant
            and initiator + participant <= self.together
        )


@dataclass(frozen=True)
class Admission:
    """What a method asks of the columns that enter. Both sides know it."""

    method: Method
    is_passing_secret: bool

    @property
    def takes_text(self) -> bool:
        return self.method != "regression"

    @property
    def takes_whole_offer(self) -> bool:
        return self.is_passing_secret and self.method != "regression"

    def room(self, rows: int) -> Room:
        """The size guard binds each side that learns results."""
        guarded = min(rows // guards.SIZE_ROWS_PER_COLUMN, MAX_COLUMNS)
        if self.method == "regression":
            return Room(guarded, guarded, 2 * guarded)
        if self.method == "open":
            return Room(guarded, MAX_COLUMNS, 2 * MAX_COLUMNS)
        # The cost of the sweep grows with the cube of the columns, so both sides share one limit.
        return Room(min(guarded, MAX_SEALED_COLUMNS), MAX_SEALED_COLUMNS, MAX_SEALED_COLUMNS)

    def support(self, owner: Role, other_columns: int, is_kept: bool = False) -> int:
        """The rows off its commonest value that a column needs.

        It needs more if the other side learns how each of its own columns bears on it. Under
        `sealed` that is so only for a kept one, which is swept before every other.
        """
        is_exposed = self.method == "regression" or (
            owner == "participant" and (self.method == "open" or is_kept)
        )
        return guards.support_against(other_columns if is_exposed else 0)

    def width(self, ours: OwnFeatures, feature: int, support: int) -> int:
        """The columns that one of our features would take, or 0 if it cannot enter."""
        if ours.are_text[feature] and not self.takes_text:
            return 0
        return ours.width(feature, support)


@dataclass(frozen=True)
class Demand:
    """What the initiator wants assessed. Only it has this."""

    rules: VifRules
    texts: frozenset[int]  # of both sides, numbered as in the rules
    first_offered: int  # the number that the participant's first feature has there
    own_widths: dict[int, int]  # of our features that passed and have the support
    own_columns: int  # the most that we will bring
    keep: frozenset[int]  # of the offered features
    supports: dict[int, int]  # what each offered feature that passed needs

    @classmethod
    def of(
        cls, admission: Admission, ours: OwnFeatures, rules: VifRules, texts: frozenset[int]
    ) -> "Demand":
        """For the features in `rules.passed`."""
        first = len(ours.are_text)
        own_passed = sorted(f for f in rules.passed if f < first)
        widths = {f: admission.width(ours, f, guards.SUPPORT) for f in own_passed}
        columns = min(sum(widths.values()), admission.room(ours.rows).initiator)
        return cls(
            rules=rules,
            texts=texts,
            first_offered=first,
            own_widths={f: width for f, width in widths.items() if width},
            own_columns=columns,
            keep=frozenset(f - first for f in rules.keep if f >= first),
            supports={
                f - first: admission.support("participant", columns, f in rules.keep)
                for f in rules.passed
                if f >= first
            },
        )


@dataclass(frozen=True)
class Vetted:
    """The offer, after the support guard."""

    widths: Sequence[int]  # public; 0 for a feature that cannot enter
    unfit: Private[Mapping[int, Unassessed]] = None  # others that cannot, and why
    # These two are the participant's, if it applied the guard itself.
    supports: Mapping[int, int] = field(default_factory=dict)
    initiators_columns: int = MAX_COLUMNS

    def candidates(self, admission: Admission) -> dict[int, int]:
        """The width of each feature that the participant can be asked to bring."""
        widths = {f: width for f, width in enumerate(self.widths) if width}
        return whole_offer(widths) if admission.takes_whole_offer else widths


@dataclass(frozen=True)
class Entered:
    """The initiator's choice."""

    layout: Layout  # of our features that enter, and of those that the participant brings
    columns: Columns  # ours
    rules: VifRules  # in which `passed` are now the features that are really assessed
    unassessed: dict[int, Unassessed]  # the others that had passed, and why


def initiate(channel: Channel, admission: Admission, ours: OwnFeatures, demand: Demand) -> Entered:
    """All of the entry, for a method that has no slots."""
    entered = choose(admission, ours, vet_in_the_clear(channel, admission, ours, demand), demand)
    announce(channel, demand, entered.layout)
    return entered


def participate(
    channel: Channel, admission: Admission, ours: OwnFeatures
) -> tuple[Layout, Columns]:
    """Gives what `hear` does."""
    return hear(channel, admission, ours, vet_in_the_clear(channel, admission, ours, None))


def vet_in_the_clear(
    channel: Channel, admission: Admission, ours: OwnFeatures, demand: Private[Demand]
) -> Vetted:
    """A participant that knows the match applies the support guard itself, and tells the widths."""
    if demand is None:
        told = channel.receive(InitiatorColumns)
        guards.require_size(ours.rows, told.most, "the match")
        supports = {
            f: admission.support("participant", told.most, f in told.keep)
            for f in range(len(ours.are_text))
        }
        widths = tuple(admission.width(ours, f, support) for f, support in supports.items())
        channel.send(ParticipantBlocks(widths))
        return Vetted(widths, supports=supports, initiators_columns=told.most)

    channel.send(InitiatorColumns(demand.own_columns, tuple(sorted(demand.keep))))
    widths = channel.receive(ParticipantBlocks).widths
    offered = range(demand.first_offered, len(demand.rules.precedence))
    widest_text = MAX_LEVELS if admission.takes_text else 0
    widest = [widest_text if f in demand.texts else 1 for f in offered]
    if len(widths) != len(widest) or np.greater(widths, widest).any():
        raise ProtocolError("the participant's columns do not fit its features")
    return Vetted(widths)


def candidates(admission: Admission, vetted: Vetted, demand: Demand) -> Layout:
    """Our features that passed and have the support, beside all that the participant can bring."""
    theirs = shifted(vetted.candidates(admission), demand.first_offered)
    return Layout(demand.own_widths, theirs, demand.rules.keep)


def choose(
    admission: Admission,
    ours: OwnFeatures,
    vetted: Vetted,
    demand: Demand,
    fits: Callable[[list[int]], bool] | None = None,
) -> Entered:
    """The strongest features that fit: by default, in the method's room. It sends nothing."""
    rules = demand.rules
    offered = candidates(admission, vetted, demand)
    room = admission.room(ours.rows)
    unfit = {demand.first_offered + f: why for f, why in (vetted.unfit or {}).items()}

    def has_room(features: list[int]) -> bool:
        sides = offered.width("initiator", features), offered.width("participant", features)
        return room.holds(*sides)

    able = (offered.initiator.keys() | offered.participant.keys()) & (rules.passed - unfit.keys())
    ranking = sorted(able, key=lambda f: (f not in rules.keep, rules.precedence[f]))
    chosen = set(strongest_that_fit(ranking, fits or has_room))
    brought = {
        f: width
        for f, width in offered.participant.items()
        if admission.takes_whole_offer or f in chosen
    }

    # Now that the participant's columns are counted, ours may need more support.
    support = admission.support("initiator", sum(brought.values()))
    own = {f: admission.width(ours, f, support) for f in offered.initiator if f in chosen}
    own = {f: width for f, width in own.items() if width}
    assessed = frozenset(f for f in chosen if f in own or f in brought)

    def why_not(feature: int) -> Unassessed:
        index = feature - demand.first_offered
        has_width = feature in demand.own_widths if index < 0 else vetted.widths[index] > 0
        if feature in unfit:
            return unfit[feature]
        if has_width and feature not in chosen:
            return "width"
        if feature in demand.texts:
            return "levels" if admission.takes_text else "text"
        return "support"

    return Entered(
        layout=Layout(own, brought, rules.keep),
        columns=ours.columns(dict.fromkeys(own, support)),
        rules=replace(rules, passed=assessed),
        unassessed={f: why_not(f) for f in rules.passed - assessed},
    )


def announce(channel: Channel, demand: Demand, layout: Layout) -> None:
    """Tell the participant what to bring, and how many columns we have in `layout`."""
    brought = tuple(f - demand.first_offered for f in layout.participant)
    channel.send(InitiatorEntering(brought, tuple(sorted(demand.keep)), layout.width("initiator")))


def hear(
    channel: Channel, admission: Admission, ours: OwnFeatures, vetted: Vetted
) -> tuple[Layout, Columns]:
    """The participant's end of `announce`. Each of the initiator's columns stands as a feature.

    Also gives the columns that it brings, if it knows the rows that they are over.
    """
    asked = channel.receive(InitiatorEntering)
    offered = vetted.candidates(admission)
    brought = {f: offered[f] for f in asked.features if f in offered}
    if admission.takes_whole_offer:
        fits = list(brought) == list(offered)
    else:
        fits = admission.room(ours.rows).holds(asked.columns, sum(brought.values()))
    if not fits or len(brought) != len(asked.features) or asked.columns > vetted.initiators_columns:
        raise ProtocolError("the features to assess are not as announced")
    layout = Layout(
        initiator=dict.fromkeys(range(asked.columns), 1),
        participant=shifted(brought, asked.columns),
        keep={asked.columns + f for f in asked.keep},
    )
    return layout, ours.columns({f: vetted.supports[f] for f in brought if f in vetted.supports})


def send_local_vifs(channel: Channel, vifs: Sequence[float]) -> None:
    """The participant's, in the order of its features."""
    channel.send_array(LOCAL_VIFS, np.minimum(vifs, _OVER_CEILING))


def receive_local_vifs(channel: Channel, features: Sequence[int]) -> dict[int, float]:
    """The participant's, for these features of its. One over the ceiling is infinite."""
    vifs = channel.receive_array(LOCAL_VIFS, (len(features),), np.float64)
    if np.any((vifs < 1) | (vifs > _OVER_CEILING)):
        raise ProtocolError("the local VIFs are out of range")
    vifs[vifs == _OVER_CEILING] = np.inf
    return dict(zip(features, vifs.tolist(), strict=True))


def whole_offer(widths: Mapping[int, int]) -> dict[int, int]:
    """As much of it, from the first feature, as one side may bring."""
    totals = zip(widths.items(), accumulate(widths.values()), strict=True)
    return dict(item for item, total in totals if total <= MAX_COLUMNS)


def shifted(by_feature: Mapping[int, T], by: int) -> dict[int, T]:
    """From one numbering of the participant's features to the other."""
    return {feature + by: value for feature, value in by_feature.items()}
