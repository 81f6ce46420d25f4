"""The `stability` job: the same columns, different people. Has the population drifted?

The initiator holds the reference sample, and the participant the sample to compare with it. The
numbered steps are the same in both roles.
"""

from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from fedscreen.config.limits import MAX_FEATURES, MAX_PERIODS
from fedscreen.config.settings import Output, Party, Period
from fedscreen.errors import Cause, InputError, ProtocolError, RefusedError
from fedscreen.features import drifts, histograms
from fedscreen.features.drifts import OVERALL
from fedscreen.features.own_side import OwnSide
from fedscreen.features.reference import ReferenceFeature, ReferenceSample, least_rows
from fedscreen.jobs.baseline import require_sample
from fedscreen.jobs.context import Ledger, Secrets
from fedscreen.jobs.handshake import ParticipantDone
from fedscreen.jobs.plan import Deviation, MostBins, Name
from fedscreen.link.channel import Message
from fedscreen.link.steps import Step
from fedscreen.mpc.session import Session
from fedscreen.privacy.disclosure import REQUEST
from fedscreen.privacy.noise import Noise
from fedscreen.privacy.promise import Promise
from fedscreen.protocols import stability_index
from fedscreen.results.drift import NO_PERIODS, UNANSWERED, Drift, Unanswered
from fedscreen.results.records import Stability
from fedscreen.stats import alarms, drift
from fedscreen.stats.bins import Bins
from fedscreen.stats.divergence import SMALL_SAMPLE, Histogram, least_for_a_verdict
from fedscreen.tables import dates
from fedscreen.tables.dates import Periods
from fedscreen.tables.features import Column
from fedscreen.tables.source import find_name

PeriodName = Annotated[str, Meta(pattern=r"^\d{4}(-(\d\d(-\d\d)?|W\d\d|Q\d))?\Z")]
PeriodNames = Annotated[tuple[PeriodName, ...], Meta(max_length=MAX_PERIODS)]
Count = Annotated[int, Meta(ge=0, le=MAX_FEATURES)]
Answer = Unanswered | Literal["answered"]

SHARES = Step("shares by bin", "participant", "Its percent of rows in each bin", ("drift-bins",))


class InitiatorStability(Message, frozen=True):
    """The request: the period, and whether counts are to be exact"""

    opens = (REQUEST,)
    period: Period | None
    own_periods: PeriodNames | None  # only under `same-period`
    is_exact: bool


class ParticipantColumns(Message, frozen=True):
    """The offer: its columns' names, and its limits"""

    opens = (REQUEST,)
    names: Annotated[tuple[Name, ...], Meta(max_length=MAX_FEATURES)]
    gives_shares: bool
    max_bins: MostBins
    noise: Deviation

    @property
    def outputs(self) -> list[Output]:
        shares: list[Output] = ["drift-bins"] if self.gives_shares else []
        return ["stability", *shares] if self.noise else ["stability", *shares, "exact-counts"]

    @property
    def decimals(self) -> int:
        return 4 if self.noise else 6


class InitiatorAsking(Message, frozen=True):
    """How many features it asks about, and the most bins of any"""

    opens = ("stability",)
    features: Count
    bins: Count


class InitiatorBins(Message, frozen=True):
    """One feature's cut points, codes or level names"""

    opens = ("stability",)
    name: Name
    bins: Bins


class ParticipantAnswers(Message, frozen=True, kw_only=True):
    """For which features and periods a PSI will follow, and their rows to a factor of 2"""

    opens = ("stability",)
    features: Annotated[tuple[Answer, ...], Meta(max_length=MAX_FEATURES)]
    periods: PeriodNames
    small_periods: PeriodNames
    small_sample: bool
    unanswered_periods: PeriodNames
    has_many_undated: bool
    sizes: tuple[Annotated[int, Meta(ge=1)], ...]  # of the whole sample, and of each period

    def check(self, request: InitiatorStability, features: int) -> None:
        possible = self.periods if request.period else ()
        allowed = set(possible if request.own_periods is None else request.own_periods)
        if (
            len(self.features) != features
            or len(self.sizes) != 1 + len(self.periods)
            or list(self.periods) != sorted(allowed.intersection(self.periods))
        ):
            raise ProtocolError("the answers do not fit the request")

    def is_small(self, period: str) -> bool:
        return period in self.small_periods if period else self.small_sample

    @property
    def shown(self) -> list[str]:
        """Under `drift-bins`. With fewer rows, a percent and the PSI would give exact counts."""
        return [period for period in self.periods or [OVERALL] if not self.is_small(period)]


class InitiatorDone(Message, frozen=True):
    """The word that it has finished"""


def initiate(
    session: Session, settings: Party, reference: ReferenceSample, ledger: Ledger
) -> Stability:
    channel = session.channel
    job = settings.job

    # 1. Agree on the job.
    request = InitiatorStability(
        period=job.period if settings.data.time else None,
        own_periods=tuple(reference.period_rows) if job.baseline == "same-period" else None,
        is_exact=job.exact,
    )
    ledger.ask(period=request.period)
    channel.send(request)
    offer = channel.receive(ParticipantColumns)
    if job.exact == bool(offer.noise):
        raise ProtocolError("the noise is not as asked")
    promise = _promise(request, offer)
    ledger.state(promise)

    # 2. Send the bins of only the columns on offer, and hear which will be answered.
    asked = _asked(reference, offer)
    asking = InitiatorAsking(len(asked), max(feature.bins.value_bins for feature in asked))
    ledger.describe(columns=asking.features, bins=asking.bins)
    ledger.disclose(*offer.outputs)
    channel.send(asking)
    for feature in asked:
        channel.send(InitiatorBins(feature.name, feature.bins))
    answers = channel.receive(ParticipantAnswers)
    answers.check(request, len(asked))
    ledger.describe(groups=len(answers.periods))
    replies = {feature.name: reply for feature, reply in zip(asked, answers.features, strict=True)}
    answered = [feature for feature in asked if replies[feature.name] == "answered"]

    # 3. Each PSI becomes two shares, and opens rounded.
    groups = [OVERALL, *answers.periods]
    paired = set(request.own_periods or ())  # the others are compared with the whole reference
    expected = [
        (Histogram.of(np.array(feature.by_period[g] if g in paired else feature.counts)), rows)
        for feature in answered
        for g, rows in zip(groups, answers.sizes, strict=True)
    ]
    sides = [(ours, drift.are_rare(ours, rows, offer.noise)) for ours, rows in expected]
    opened = stability_index.initiate(session, sides, offer.decimals)
    psis = (
        (psi, drift.error(ours, rows, offer.noise, psi))
        for (ours, rows), psi in zip(expected, opened, strict=True)
    )
    own_rows = {g: reference.period_rows[g] if g in paired else reference.rows for g in groups}
    small = [g for g in groups if answers.is_small(g) or own_rows[g] < SMALL_SAMPLE]
    found = {feature.name: drifts.unanswered(feature) for feature in reference.features}
    for feature in answered:
        drifts.measure(found[feature.name], {g: next(psis) for g in groups}, small)

    # 4. Under `drift-bins`, hear the share of rows in each bin.
    if offer.gives_shares and answers.shown:
        for feature in answered:
            _receive_shares(session, found[feature.name], feature.bins, answers.shown)
    channel.send(InitiatorDone())
    channel.receive(ParticipantDone)

    for name, feature_drift in found.items():
        if (reply := replies.get(name, "absent")) != "answered":
            feature_drift.reason = UNANSWERED[reply]
            feature_drift.reason_code = reply
    no_periods = job.baseline if request.period and not answers.periods else None
    return Stability(
        features=list(found.values()),
        periods=list(answers.periods),
        small_periods=[g for g in small if g != OVERALL],
        small_sample=OVERALL in small,
        periods_reason=no_periods and NO_PERIODS[no_periods],
        periods_reason_code=no_periods,
        unanswered_periods=list(answers.unanswered_periods),
        feed_alarms=["undated"] if answers.has_many_undated else [],
        disclosed=offer.outputs,
        learnt=list(offer.outputs),
        noise=offer.noise,
        promise=promise.chance,
    )


def participate(
    session: Session, side: OwnSide, request: InitiatorStability, ledger: Ledger, secrets: Secrets
) -> None:
    channel = session.channel
    workers = session.workers
    policy = side.settings.policy

    # 1. Agree on the job.
    require_sample(side)
    periods = _own_periods(side, request.period)
    noise = Noise(0 if request.is_exact else policy.noise, secrets.lasting)
    offer = ParticipantColumns(
        names=tuple(column.name for column in side.data.features),
        gives_shares="drift-bins" in policy.allow,
        max_bins=policy.max_bins,
        noise=noise.deviation,
    )
    ledger.state(_promise(request, offer))
    ledger.ask(period=request.period)
    channel.send(offer)

    # 2. Count our rows by each definition as it arrives, with noise, and say what we will answer.
    asking = channel.receive(InitiatorAsking)
    ledger.describe(columns=asking.features, bins=asking.bins)
    ledger.disclose(*offer.outputs)
    period_of_row, sizes = workers.run(
        histograms.group, periods, side.data.summary.rows, workers.scratch
    )
    least = least_rows(policy)
    wanted = {
        name: i
        for i, name in enumerate(periods.names if periods else ())
        if request.own_periods is None or name in request.own_periods
    }
    answered = {name: i for name, i in wanted.items() if sizes[i] >= least}
    tables = histograms.Tables.of_rows(
        side.data, side.workers, period_of_row, sizes, answered, noise
    )
    tasks = (
        (column, bins, tables) for column, bins in _definitions(session, side, asking.features)
    )
    replies: list[Answer] = []
    counted: list[dict[str, stability_index.Side]] = []
    for counts in workers.map(histograms.count, tasks):
        if isinstance(counts, str):
            replies.append(counts)
        else:
            replies.append("answered")
            counted.append(dict(zip([OVERALL, *answered], counts, strict=True)))
        side.observer.progress("Binning", len(replies), asking.features)
    enough = least_for_a_verdict(noise.deviation)
    is_noticed = alarms.are_noticed(sizes[:-1])
    answers = ParticipantAnswers(
        features=tuple(replies),
        periods=tuple(answered),
        small_periods=tuple(name for name, i in answered.items() if sizes[i] < enough),
        small_sample=tables.rows[0] < enough,
        unanswered_periods=tuple(
            p for p, i in wanted.items() if is_noticed[i] and sizes[i] < least
        ),
        has_many_undated=periods is not None and alarms.are_many_undated(sizes, least),
        sizes=tuple(map(drift.rounded_size, tables.rows)),
    )
    ledger.describe(groups=len(answered))
    channel.send(answers)

    # 3. Each PSI becomes two shares, and opens rounded to the initiator.
    sides = [counts for by_group in counted for counts in by_group.values()]
    stability_index.participate(session, sides, offer.decimals)

    # 4. Under `drift-bins`, tell the share of rows in each bin.
    if offer.gives_shares and answers.shown:
        for by_group in counted:
            percents = [drift.percents(*by_group[g]) for g in answers.shown]
            channel.send_array(SHARES, np.array(percents))
    channel.receive(InitiatorDone)
    channel.send(ParticipantDone())


def _promise(request: InitiatorStability, offer: ParticipantColumns) -> Promise:
    """A row is in the whole sample's table, and in that of its period."""
    return Promise(offer.noise, tables=2 if request.period else 1)


def _receive_shares(session: Session, found: Drift, bins: Bins, groups: list[str]) -> None:
    percents = session.channel.receive_array(SHARES, (len(groups), bins.size), np.uint8)
    if np.any((percents > 100) & (percents != drift.POOLED)):
        raise ProtocolError("a share is over 100%")
    drifts.add_shares(found, dict(zip(groups, percents, strict=True)))


def _asked(reference: ReferenceSample, offer: ParticipantColumns) -> list[ReferenceFeature]:
    asked = [f for f in reference.features if find_name(offer.names, f.name) is not None]
    if not asked:
        raise InputError(
            "The participant offers none of this side's features. Agree on the columns' names."
        )
    if fine := ", ".join(f.name for f in asked if f.bins.value_bins > offer.max_bins):
        raise RefusedError(
            f"The participant's max_bins is {offer.max_bins}, and these have more: {fine}. "
            "Use fewer --bins, group levels with --cuts, or --exclude them.",
            Cause.MANY_BINS,
        )
    return asked


def _own_periods(side: OwnSide, period: Period | None) -> Periods | None:
    if period is None:
        return None
    if side.data.time is None:
        raise InputError("A job by period needs time under [data] on this side.", Cause.NO_TIME)
    return dates.periods(side.data.source, side.data.time, side.settings.data, period)


def _definitions(session: Session, side: OwnSide, count: int) -> Iterator[tuple[Column, Bins]]:
    """A column asked for twice with other cuts would give its distribution away."""
    offered = side.data.features
    seen = set()
    names = [column.name for column in offered]
    for _ in range(count):
        asked = session.channel.receive(InitiatorBins)
        index = find_name(names, asked.name)
        if index is None:
            raise ProtocolError("a column that is not on offer was asked for")
        if index in seen or not asked.bins.is_sound():
            fault = (
                "it was asked for twice" if index in seen else "they are too many, or out of order"
            )
            raise RefusedError(
                f"Refused the bin definitions of {asked.name!r}: {fault}.", Cause.BINS
            )
        undeclared = set(asked.bins.special) - set(offered[index].special)
        if asked.bins.value_bins + len(undeclared) > (most := side.settings.policy.max_bins):
            raise RefusedError(
                f"Refused the bins of {asked.name!r}, as max_bins is {most}.", Cause.MANY_BINS
            )
        seen.add(index)
        yield offered[index], asked.bins
