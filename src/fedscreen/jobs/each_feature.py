"""Each feature by itself: whether it is constant, its coverage, and its rows by bin and group.

Where bins are counted, the first two follow from the counts. Otherwise the participant tells them
if it knows the match, and they are worked out on shares if it does not.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from fedscreen.errors import ProtocolError
from fedscreen.features import fine, sample
from fedscreen.features.fine import Counted
from fedscreen.features.own_side import OwnSide, own_record
from fedscreen.features.profile import Binned, Blurring, Preparation, Profile
from fedscreen.features.sample import Sample
from fedscreen.jobs.matching import Aligned, Matched
from fedscreen.jobs.plan import Plan
from fedscreen.link.channel import Message
from fedscreen.mpc.bin_sums import BinSummer
from fedscreen.mpc.private import owned
from fedscreen.mpc.session import Session
from fedscreen.protocols import bin_counts
from fedscreen.protocols.hidden_raw.strata import StratumCounts
from fedscreen.protocols.matrix.woe_tables import WoeFeatures
from fedscreen.results.features import Feature


class ParticipantCoverage(Message, frozen=True):
    """Whether each feature is constant in the match, and its coverage to 0.1%"""

    opens = ("matched-ids",)
    constant: tuple[bool, ...]
    coverage: tuple[Annotated[float, Meta(ge=0, le=1)], ...]


@dataclass(frozen=True)
class OfferedCounts:
    """The initiator's, of each of the participant's features."""

    counted: list[Counted]
    end: BinSummer  # can sum more by the same bins

    def woes(self, features: Sequence[Feature]) -> WoeFeatures:
        """From the features as fitted, with the flag for blank rows only if it is in use."""
        fitted = enumerate(zip(features, self.counted, strict=False))
        tables = {f: counts.woe_table(feature) for f, (feature, counts) in fitted if feature.bins}
        return WoeFeatures(self.end, tables)


def own_preparation(session: Session, plan: Plan, matched: Sample) -> Preparation:
    """How the initiator reads its features."""
    return Preparation(
        row_order=matched.rows,
        bins=plan.request.bins,
        scratch=session.workers.scratch,
        is_fine=plan.request.has_fine_bins,
        encodes=not plan.variant.is_on_woe,
        chosen=matched.chosen,
        training=matched.training,
    )


def offer_preparation(
    session: Session, plan: Plan, aligned: Aligned, blurring: Blurring
) -> Preparation:
    """How the participant reads its features."""
    if plan.offer.noise and not plan.variant.is_on_woe:
        blurring = blurring.for_tests_on(aligned.chosen or aligned.rows)
    return Preparation(
        row_order=aligned.rows,
        bins=plan.request.bins,
        scratch=session.workers.scratch,
        is_fine=plan.has_fine_bins,
        encodes=not plan.variant.is_on_woe,
        chosen=aligned.chosen,
        training=aligned.chosen,
        is_by_position=True,
        most_bins=plan.offer.max_bins,
        blurring=blurring if plan.offer.noise else None,
    )


def own(side: OwnSide, profiles: Sequence[Profile]) -> list[Feature]:
    """The records of the initiator's features."""
    return [own_record(*each) for each in zip(side.data.features, profiles, strict=True)]


def receive_offered(
    session: Session, plan: Plan, strata: StratumCounts | None = None
) -> list[Feature]:
    """The records of the participant's features.

    Where bins are counted nothing crosses the link here, and `fit` completes them from the counts.
    """
    named = plan.offer.features
    if plan.request.bins:
        told = ParticipantCoverage((False,) * len(named), (1.0,) * len(named))
    elif strata:
        constant = owned(strata.constancy()).tolist()
        told = ParticipantCoverage(constant, owned(strata.coverage()).tolist())
    else:
        told = session.channel.receive(ParticipantCoverage)
        if not len(told.constant) == len(told.coverage) == len(named):
            raise ProtocolError("the coverage does not fit the features")
    return [
        Feature(name, "participant", kind=kind, is_constant=is_constant, coverage=coverage)
        for (name, kind), is_constant, coverage in zip(
            named, told.constant, told.coverage, strict=True
        )
    ]


def tell_coverage(session: Session, profiles: Sequence[Profile]) -> None:
    """The other end of `receive_offered`, where the match is known and no bins are counted."""
    constant = tuple(profile.is_constant for profile in profiles)
    coverage = tuple(round(profile.coverage, 3) for profile in profiles)
    session.channel.send(ParticipantCoverage(constant, coverage))


def count_own(session: Session, matched: Sample, binned: Sequence[Binned]) -> list[Counted]:
    """In the clear, and exactly."""
    tables = session.workers.map(matched.count, ((feature,) for feature in binned))
    return [fine.of(matched, f.shape, table) for f, table in zip(binned, tables, strict=True)]


def count_offered(session: Session, plan: Plan, matched: Sample) -> OfferedCounts:
    """Under encryption, and with the participant's noise. Any column for blank rows comes last."""
    offer = plan.offer
    packing = plan.packing(matched.rows.positions)
    count = len(offer.features) + (offer.tells_blank_rows is not None)
    opened, end = bin_counts.initiate(session, packing, matched.rows, matched.columns(), count)
    counted = [
        fine.of(matched, shape, table, offer.noise, offer.periods_each) for shape, table in opened
    ]
    return OfferedCounts(counted, end)


def be_counted(
    session: Session, plan: Plan, binned: Sequence[Binned], positions: int
) -> WoeFeatures:
    """The participant's end of `count_offered`. It keeps each row's bin, and learns no WOE."""
    if (telling := plan.offer.tells_blank_rows) is not None:  # the same table, and the same noise
        binned = [*binned, binned[telling]]
    shapes = [(f.shape if plan.offer.bin_edges else f.shape.unnamed(), f.path) for f in binned]
    noise = [
        np.zeros((plan.request.groups, len(f.shape.kinds))) if f.noise is None else f.noise
        for f in binned
    ]
    end = bin_counts.participate(session, plan.packing(positions), shapes, noise)
    return WoeFeatures(end, None)


def fit(
    side: OwnSide, common: Matched, features: Sequence[Feature], counted: Sequence[Counted]
) -> list[Feature]:
    """The records with their bins, IV and PSI. `counted` may have one more, for the blank rows."""
    if not common.is_measurable:
        return list(features)
    rows = sample.offered_rows(common.everyone, common.sample)
    return [
        counts.fit(feature, rows, side.settings.job)
        for feature, counts in zip(features, counted, strict=False)
    ]
