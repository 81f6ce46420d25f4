"""Each feature by itself: whether it is constant, its coverage, and its bins by group.

On WOE the first two follow from the counts. Otherwise the participant says them if it knows the
match, and they come from a census on shares if it does not.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Protocol, TypeVar

import numpy as np

from fedscreen.jobs.steps import collinearity, hidden_profile, sample
from fedscreen.jobs.steps.collinearity import OwnColumns
from fedscreen.jobs.steps.context import OwnSide
from fedscreen.jobs.steps.messages import InitiatorScreen, ParticipantCoverage
from fedscreen.jobs.steps.opening import Opened
from fedscreen.jobs.steps.profile import Binned, Encoded, Preparation, Woes, profile
from fedscreen.model import guards
from fedscreen.model.errors import ProtocolError
from fedscreen.model.guards import SUPPORT
from fedscreen.model.measurements import Measured
from fedscreen.mpc.session import Session
from fedscreen.protocols import counts
from fedscreen.protocols.cells import Census
from fedscreen.protocols.counts import Counted
from fedscreen.protocols.lineup import Lineup, Scattered
from fedscreen.protocols.vif_hidden import Hidden
from fedscreen.protocols.vif_method import Columns
from fedscreen.protocols.vif_woe import Woe
from fedscreen.protocols.woe_tables import WoeFeatures, WoeTable
from fedscreen.stats import measures


class _Found(Protocol):
    @property
    def likely_codes(self) -> list[float]: ...


Found = TypeVar("Found", bound=_Found)


class Initiator:
    def __init__(self, job: Opened, side: OwnSide) -> None:
        """It looks at the features of `side`, and at all of the participant's."""
        session, request, matched = job.session, job.request, job.matched
        self._session, self._side, self._request, self._offer = session, side, request, job.offer
        self._offered, self._matched, self._is_pretence = job.offered, matched, job.is_pretence
        # The rows that the participant's features are counted on, and measured on.
        self._counted, self._labelled = job.masked(matched.rows), job.masked(matched.labelled)
        preparation = replace(
            _preparation(session, request, matched.rows),
            labelled=matched.labelled,
            chosen=matched.chosen,
        )
        if request.tells_chosen:
            session.channel.send_array("chosen rows", np.packbits(matched.is_labelled()))
        self._profiles = _each(session, side, profile, preparation)
        self._census: Census | None = None
        self._tables: list[Counted] = []

    def describe(self) -> list[Measured]:
        offered = self._offer.features
        constant, coverage = [False] * len(offered), [1.0] * len(offered)
        if _takes_census(self._request):
            texts = [kind == "text" for _, kind in offered]
            self._census = Census(
                self._session, self._labelled, self._matched.labelled.count, texts, ()
            )
            constant, coverage = self._census.constancy().tolist(), self._census.coverage().tolist()
        elif not self._request.is_on_woe:
            told = self._session.channel.receive(ParticipantCoverage)
            constant, coverage = list(told.constant), list(told.coverage)
            if not len(constant) == len(coverage) == len(offered):
                raise ProtocolError("the coverage does not fit the features")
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
        session, matched = self._session, self._matched
        self._tables = list(
            session.workers.map(matched.count, ((p.binned,) for p in self._profiles))
        )
        groups, sizes = matched.columns()
        theirs, self._end = counts.initiate(
            session,
            Scattered(groups, self._counted),
            sizes,
            len(self._offer.features),
            self._request.overlap,
        )
        self._tables += theirs
        if self._is_pretence:
            return features
        job, reach = self._side.settings.job, sample.reach(self._offered, matched)

        def measure(feature: Measured, counted: Counted) -> Measured:
            fine = matched.fine(counted)
            if self._request.is_on_woe and feature.party == "participant":
                feature = replace(
                    feature,
                    is_constant=counted.is_constant,
                    coverage=measures.coverage(feature, fine),
                )
            return feature if feature.is_constant else measures.of_counts(feature, fine, reach, job)

        return list(map(measure, features, self._tables))

    def woe(self, features: list[Measured]) -> WoeFeatures:
        split = len(self._profiles)
        return WoeFeatures(self._end, _woe_tables(features[split:], self._tables[split:]))

    def columns(self, features: list[Measured]) -> OwnColumns:
        workers, data, rows = self._session.workers, self._side.data, self._matched.labelled
        method = collinearity.method_of(self._request)
        encoded = [p.encoded for p in self._profiles]
        if self._request.is_on_woe:
            split = len(encoded)
            for f, table in _woe_tables(features[:split], self._tables[:split]).items():
                if binned := self._profiles[f].binned:
                    encoded[f] = Woes(workers.run(self._matched.labelled_codes, binned), table)
            method = Woe(method.terms, self._labelled, rows.count, split, self.woe(features))
        elif self._census:
            texts = {f: column for f, column in enumerate(data.features) if column.kind == "text"}
            whole = Preparation(self._offered.labelled, None, workers.scratch)
            profiles = workers.map(profile, ((column, whole) for column in texts.values()))
            widths = dict.fromkeys(range(len(data.features)), 1)
            widths |= {
                f: max(p.encoded.width(SUPPORT), 1) for f, p in zip(texts, profiles, strict=True)
            }
            method = Hidden(method.terms, self._labelled, self._census, widths)
        return OwnColumns(method, encoded, rows.count)


class Participant:
    def __init__(
        self, session: Session, side: OwnSide, request: InitiatorScreen, lineup: Lineup
    ) -> None:
        self._session, self._request, self._lineup = session, request, lineup
        method, chosen = collinearity.method_of(request), None
        if request.tells_chosen:
            bits = session.channel.receive_array("chosen rows", (-(-lineup.count // 8),), np.uint8)
            chosen = lineup.subset(np.unpackbits(bits, count=lineup.count).view(bool))
            guards.require_sample(chosen.count, side.settings.policy, "the match")
        self._rows = chosen.count if chosen else lineup.places
        preparation = replace(
            _preparation(session, request, lineup),
            labelled=chosen,
            chosen=chosen,
            is_by_place=True,
            most_bins=side.settings.policy.max_bins,
        )
        if _takes_census(request):
            blind = _each(session, side, hidden_profile.profile, preparation, request.rows)
            census = Census(session, lineup, lineup.places, (), [p.cells for p in blind])
            census.constancy(), census.coverage()
            method = Hidden(method.terms, lineup, census, {}, self._matrix)
            found: list[tuple[Binned | None, Encoded]] = [(p.binned, p.encoded) for p in blind]
        else:
            known = _each(session, side, profile, preparation)
            found = [(p.binned, p.encoded) for p in known]
            if not request.is_on_woe:
                coverage = tuple(p.blurred_coverage for p in known)
                session.channel.send(
                    ParticipantCoverage(tuple(p.constant for p in known), coverage)
                )
        self._binned = [binned for binned, _ in found if binned]
        self._method, self._encoded = method, [encoded for _, encoded in found]

    def count(self, names_bins: bool) -> None:
        shapes = [(b.shape if names_bins else b.shape.unnamed(), b.path) for b in self._binned]
        self._end = counts.participate(
            self._session, shapes, self._lineup.places, self._request.groups, self._request.overlap
        )

    def woe(self) -> WoeFeatures:
        return WoeFeatures(self._end, {})

    def columns(self) -> OwnColumns:
        method, lineup = self._method, self._lineup
        if self._request.is_on_woe:
            method = Woe(method.terms, lineup, lineup.places, 0, self.woe())
        return OwnColumns(method, self._encoded, self._rows)

    def _matrix(self, features: Iterable[int]) -> Columns:
        return self.columns().matrix(self._session, dict.fromkeys(features, SUPPORT))


def _woe_tables(features: list[Measured], tables: list[Counted]) -> dict[int, WoeTable]:
    return {
        f: WoeTable(*measures.unit_woes(feature), feature.homes[counted.homes])
        for f, (feature, counted) in enumerate(zip(features, tables, strict=True))
        if feature.homes is not None
    }


def _takes_census(request: InitiatorScreen) -> bool:
    return request.match != "shared" and not request.is_on_woe


def _preparation(session: Session, request: InitiatorScreen, lineup: Lineup) -> Preparation:
    return Preparation(
        lineup, request.bins, session.workers.scratch, request.has_fine_bins, not request.is_on_woe
    )


def _each(
    session: Session, side: OwnSide, task: Callable[..., Found], *arguments: Any
) -> list[Found]:
    columns, profiles = side.data.features, list[Found]()
    for found in session.workers.map(task, ((column, *arguments) for column in columns)):
        profiles.append(found)
        side.observer.progress("Preparing features", len(profiles), len(columns))
    side.point_out_codes([found.likely_codes for found in profiles])
    return profiles
