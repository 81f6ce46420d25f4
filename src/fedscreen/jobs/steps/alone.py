"""Each feature by itself: whether it is constant, its coverage, and its bins by group.

Where bins are counted, the first two follow from the counts. Otherwise the participant says them if
it knows the match, and they come from a census on shares if it does not.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Protocol, TypeVar

import numpy as np

from fedscreen.errors import ProtocolError
from fedscreen.features import fine, hidden_profile, sample
from fedscreen.features.fine import Counted
from fedscreen.features.profile import Binned, Encoded, Preparation, Woes, profile
from fedscreen.jobs.context import OwnSide
from fedscreen.jobs.messages import InitiatorScreen, ParticipantCoverage
from fedscreen.jobs.steps import collinearity
from fedscreen.jobs.steps.collinearity import OwnColumns
from fedscreen.jobs.steps.opening import Answering, Opened
from fedscreen.mpc.session import Session
from fedscreen.privacy import guards
from fedscreen.privacy.guards import SUPPORT
from fedscreen.protocols import bin_counts
from fedscreen.protocols.hidden_raw.builder import Hidden
from fedscreen.protocols.hidden_raw.census import Census
from fedscreen.protocols.match.row_order import RowOrder, ZeroPadded
from fedscreen.protocols.matrix.woe_tables import WoeFeatures, WoeTable
from fedscreen.protocols.vif.method import Columns
from fedscreen.protocols.vif.on_woe import Woe
from fedscreen.results.measurements import Measured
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
        self._offered, self._matched, self._is_measurable = job.offered, matched, job.is_measurable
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
            texts, rows = [kind == "text" for _, kind in offered], self._matched.labelled
            self._census = Census(self._session, rows, rows.count, texts, (), self._offer.noise)
        if self._census and not self._request.bins:
            constant, coverage = self._census.constancy().tolist(), self._census.coverage().tolist()
        elif not self._request.bins:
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
        ours = [p.binned for p in self._profiles if p.binned]
        own = zip(ours, session.workers.map(matched.count, ((b,) for b in ours)), strict=True)
        groups = ZeroPadded(matched.columns(), matched.rows)
        count, telling = len(self._offer.features), self._offer.tells_blank_rows
        theirs, self._end = bin_counts.initiate(session, groups, count + (telling is not None))
        self._tables = [fine.of(matched, binned.shape, table) for binned, table in own]
        noise = self._offer.noise, self._offer.periods_each
        self._tables += [fine.of(matched, *opened, *noise) for opened in theirs]
        if not self._is_measurable:
            return features
        job, reach = self._side.settings.job, sample.reach(self._offered, matched)

        def measure(feature: Measured, counted: Counted) -> Measured:
            if feature.party == "participant":
                coverage = measures.coverage(feature, counted.fine)
                feature = replace(feature, is_constant=counted.is_constant, coverage=coverage)
            if feature.is_constant:
                return feature
            return measures.of_counts(feature, counted.fine, reach, job)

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
            method = Woe(method.terms, rows, rows.count, split, self.woe(features))
        elif self._census:
            texts = {f: column for f, column in enumerate(data.features) if column.kind == "text"}
            whole = Preparation(self._offered.labelled, None, workers.scratch)
            profiles = workers.map(profile, ((column, whole) for column in texts.values()))
            widths = dict.fromkeys(range(len(data.features)), 1)
            widths |= {
                f: max(p.encoded.width(SUPPORT), 1) for f, p in zip(texts, profiles, strict=True)
            }
            method = Hidden(method.terms, rows, self._census, widths)
        return OwnColumns(method, encoded, rows.count)


class Participant:
    def __init__(
        self, session: Session, side: OwnSide, request: InitiatorScreen, job: Answering
    ) -> None:
        row_order, blurring = job.row_order, job.blurring
        self._session, self._request, self._row_order = session, request, row_order
        method, chosen = collinearity.method_of(request), None
        if request.tells_chosen:
            bits = session.channel.receive_array(
                "chosen rows", (-(-row_order.count // 8),), np.uint8
            )
            chosen = row_order.subset(np.unpackbits(bits, count=row_order.count).view(bool))
            guards.require_sample(chosen.count, side.settings.policy, "the match")
        self._rows = chosen.count if chosen else row_order.positions
        if blurring and not request.is_on_woe:
            blurring = blurring.for_tests_on(chosen or row_order)
        preparation = replace(
            _preparation(session, request, row_order),
            is_fine=request.has_fine_bins or not request.is_exact,
            blurring=blurring,
            labelled=chosen,
            chosen=chosen,
            is_by_place=True,
            most_bins=side.settings.policy.max_bins,
        )
        if _takes_census(request):
            blind = _each(session, side, hidden_profile.profile, preparation, request.rows)
            cells = [p.cells for p in blind]
            census = Census(session, row_order, row_order.positions, (), cells, job.noise.deviation)
            if not request.bins:
                census.constancy(), census.coverage()
            method = Hidden(method.terms, row_order, census, {}, self._matrix)
            found: list[tuple[Binned | None, Encoded]] = [(p.binned, p.encoded) for p in blind]
        else:
            known = _each(session, side, profile, preparation)
            found = [(p.binned, p.encoded) for p in known]
            if not request.bins:
                coverage = tuple(round(p.coverage, 3) for p in known)
                session.channel.send(
                    ParticipantCoverage(tuple(p.constant for p in known), coverage)
                )
        self._binned = [binned for binned, _ in found if binned]
        if (telling := job.offer.tells_blank_rows) is not None:  # the same table, and its noise
            self._binned.append(self._binned[telling])
        self._method, self._encoded = method, [encoded for _, encoded in found]

    def count(self, names_bins: bool) -> None:
        shapes = [(b.shape if names_bins else b.shape.unnamed(), b.path) for b in self._binned]
        noise = [
            np.zeros((self._request.groups, len(b.shape.kinds))) if b.noise is None else b.noise
            for b in self._binned
        ]
        self._end = bin_counts.participate(self._session, shapes, noise, self._row_order.positions)

    def woe(self) -> WoeFeatures:
        return WoeFeatures(self._end, {})

    def columns(self) -> OwnColumns:
        method, row_order = self._method, self._row_order
        if self._request.is_on_woe:
            method = Woe(method.terms, row_order, row_order.positions, 0, self.woe())
        return OwnColumns(method, self._encoded, self._rows)

    def _matrix(self, features: Iterable[int]) -> Columns:
        return self.columns().matrix(self._session, dict.fromkeys(features, SUPPORT))


def _woe_tables(features: list[Measured], tables: list[Counted]) -> dict[int, WoeTable]:
    return {
        f: WoeTable.of(
            np.array([cell.woe for cell in feature.bins]),
            measures.merged(counted.fine.totals, feature.merged_bin_of),
            measures.merged(counted.fine.variances[0], feature.merged_bin_of),
            feature.merged_bin_of[counted.merged_bin_of],
        )
        for f, (feature, counted) in enumerate(zip(features, tables, strict=False))
        if feature.merged_bin_of is not None
    }


def _takes_census(request: InitiatorScreen) -> bool:
    return request.match != "shared" and not request.is_on_woe


def _preparation(session: Session, request: InitiatorScreen, row_order: RowOrder) -> Preparation:
    return Preparation(
        row_order,
        request.bins,
        session.workers.scratch,
        request.has_fine_bins,
        not request.is_on_woe,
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
