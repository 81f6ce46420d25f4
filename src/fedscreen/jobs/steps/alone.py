"""Each feature by itself: whether it is constant, its coverage, and its bins by group.

Where the participant knows the match, it says the first two. Otherwise they come from shares.
"""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from fedscreen.jobs.steps import collinearity, hidden_profile
from fedscreen.jobs.steps.collinearity import OwnColumns
from fedscreen.jobs.steps.context import OwnSide
from fedscreen.jobs.steps.messages import InitiatorScreen, ParticipantCoverage, ParticipantOffer
from fedscreen.jobs.steps.profile import Preparation, profile
from fedscreen.jobs.steps.sample import Sample
from fedscreen.model.errors import ProtocolError
from fedscreen.model.guards import SUPPORT
from fedscreen.model.measurements import Measured
from fedscreen.mpc.session import Session
from fedscreen.protocols import counts
from fedscreen.protocols.cells import Census
from fedscreen.protocols.lineup import Lineup, Scattered
from fedscreen.protocols.stored import Indicators
from fedscreen.protocols.vif_hidden import Hidden


class _Found(Protocol):
    @property
    def likely_codes(self) -> list[float]: ...


Found = TypeVar("Found", bound=_Found)


class Initiator:
    def __init__(
        self,
        session: Session,
        side: OwnSide,
        request: InitiatorScreen,
        offer: ParticipantOffer,
        matched: Sample,
        lineup: Lineup,
    ) -> None:
        """`lineup` has the rows that the participant's features are measured on."""
        self._session, self._side, self._request, self._offer = session, side, request, offer
        self._matched, self._lineup = matched, lineup
        preparation = Preparation(matched.rows, request.bins, session.workers.scratch)
        self._profiles = _each(session, side, profile, preparation)
        self._census: Census | None = None

    def describe(self) -> list[Measured]:
        offered = self._offer.features
        if self._request.match == "shared":
            told = self._session.channel.receive(ParticipantCoverage)
            constant, coverage = list(told.constant), list(told.coverage)
            if not len(constant) == len(coverage) == len(offered):
                raise ProtocolError("the coverage does not fit the features")
        else:
            texts = [kind == "text" for _, kind in offered]
            self._census = Census(self._session, self._lineup, self._matched.rows.count, texts, ())
            constant, coverage = self._census.constancy().tolist(), self._census.coverage().tolist()
        ours = zip(self._side.data.features, self._profiles, strict=True)
        theirs = zip(offered, constant, coverage, strict=True)
        return [
            *(Measured(c.name, "initiator", c.kind, p.constant, p.coverage) for c, p in ours),
            *(
                Measured(name, "participant", kind, flat, share)
                for (name, kind), flat, share in theirs
            ),
        ]

    def count(self, features: list[Measured]) -> list[Measured]:
        session, matched, split = self._session, self._matched, len(self._profiles)
        binned = {f: p.binned for f, p in enumerate(self._profiles) if p.binned}
        tables = dict(
            zip(binned, session.workers.map(matched.count, zip(binned.values())), strict=True)
        )
        theirs = [
            f for f in range(split, len(features)) if self._census or not features[f].is_constant
        ]
        sizes = matched.sizes.reshape(-1)
        groups = Indicators(
            [(matched.groups, g) for g in range(len(sizes))], matched.rows.count, "<u2"
        )
        counted = counts.initiate(session, Scattered(groups, self._lineup), sizes, len(theirs))
        tables |= zip(theirs, counted, strict=True)
        if not self._lineup.count:
            return features
        bins = self._request.bins or 0
        return [
            f if f.is_constant else matched.measure(f, tables[i], bins)
            for i, f in enumerate(features)
        ]

    def columns(self, everyone: Lineup) -> OwnColumns:
        workers, data, rows = self._session.workers, self._side.data, self._matched.rows
        method, label = collinearity.method_of(self._request), None
        if data.label and method.takes_label:
            label = workers.run(
                profile, data.label, Preparation(rows, None, workers.scratch)
            ).encoded
        if self._census:
            texts = {f: column for f, column in enumerate(data.features) if column.kind == "text"}
            whole = Preparation(everyone, None, workers.scratch)
            found = zip(
                texts, workers.map(profile, ((c, whole) for c in texts.values())), strict=True
            )
            widths = dict.fromkeys(range(len(data.features)), 1)
            widths |= {f: max(p.encoded.width(SUPPORT), 1) for f, p in found}
            method = Hidden(method.terms, self._lineup, self._census, widths)
        return OwnColumns(method, [p.encoded for p in self._profiles], rows.count, label)


class Participant:
    def __init__(
        self, session: Session, side: OwnSide, request: InitiatorScreen, lineup: Lineup
    ) -> None:
        self._session, self._request, self._lineup = session, request, lineup
        method = collinearity.method_of(request)
        preparation = Preparation(lineup, request.bins, session.workers.scratch, is_by_place=True)
        if request.match == "shared":
            known = _each(session, side, profile, preparation)
            coverage = tuple(p.blurred_coverage for p in known)
            session.channel.send(ParticipantCoverage(tuple(p.constant for p in known), coverage))
            found = [(p.binned, p.encoded) for p in known]
        else:
            blind = _each(session, side, hidden_profile.profile, preparation, request.rows)
            census = Census(session, lineup, lineup.places, (), [p.cells for p in blind])
            census.constancy(), census.coverage()
            method = Hidden(method.terms, lineup, census, {})
            found = [(p.binned, p.encoded) for p in blind]
        self._binned = [binned for binned, _ in found if binned]
        self.columns = OwnColumns(method, [encoded for _, encoded in found], lineup.places)

    def count(self, names_bins: bool) -> None:
        shapes = [(b.shape if names_bins else b.shape.unnamed(), b.path) for b in self._binned]
        counts.participate(self._session, shapes, self._lineup.places, self._request.groups)


def _each(
    session: Session, side: OwnSide, task: Callable[..., Found], *arguments: Any
) -> list[Found]:
    columns, profiles = side.data.features, list[Found]()
    for found in session.workers.map(task, ((column, *arguments) for column in columns)):
        side.point_out_codes(columns[len(profiles)], found.likely_codes)
        profiles.append(found)
        side.observer.progress("Preparing features", len(profiles), len(columns))
    return profiles
