"""The `stability` job: the same columns, different people. Has the population drifted?

The initiator holds the expected sample, and the participant the validation sample.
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
from fedscreen.jobs.baseline import Expected, Frozen, least_rows, require_sample
from fedscreen.jobs.context import Ledger, OwnSide, Secrets
from fedscreen.jobs.messages import MostBins, Name, Noisiness, ParticipantDone, Position
from fedscreen.link.channel import Message
from fedscreen.mpc.session import Session
from fedscreen.privacy.noise import Noise
from fedscreen.privacy.promise import Promise
from fedscreen.protocols import stability_index
from fedscreen.results.records import NO_PERIODS, UNANSWERED, Stability, Unanswered
from fedscreen.stats import alarms, drift
from fedscreen.stats.bins import Bins
from fedscreen.stats.divergence import SMALL_SAMPLE, Histogram, least_for_a_verdict
from fedscreen.tables import dates
from fedscreen.tables.dates import Periods
from fedscreen.tables.features import Column
from fedscreen.tables.source import find_name

PeriodName = Annotated[str, Meta(pattern=r"^\d{4}(-(\d\d(-\d\d)?|W\d\d|Q\d))?\Z")]
PeriodNames = Annotated[tuple[PeriodName, ...], Meta(max_length=MAX_PERIODS)]


class InitiatorStability(Message, frozen=True):
    period: Period | None
    own_periods: PeriodNames | None  # only under `same-period`
    is_exact: bool


class ParticipantColumns(Message, frozen=True):
    names: Annotated[tuple[Name, ...], Meta(max_length=MAX_FEATURES)]
    gives_shares: bool
    max_bins: MostBins
    noise: Noisiness

    @property
    def outputs(self) -> list[Output]:
        shares: list[Output] = ["drift-bins"] if self.gives_shares else []
        return ["stability", *shares] if self.noise else ["stability", *shares, "exact-counts"]

    @property
    def decimals(self) -> int:
        return 4 if self.noise else 6


class InitiatorAsking(Message, frozen=True):
    features: Position
    bins: Position  # the most of any


class InitiatorBins(Message, frozen=True):
    name: Name
    bins: Bins


class ParticipantAnswers(Message, frozen=True):
    """Which PSIs will follow."""

    features: Annotated[tuple[Unanswered | Literal["answered"], ...], Meta(max_length=MAX_FEATURES)]
    periods: PeriodNames
    small_periods: PeriodNames
    small_sample: bool
    unanswered_periods: PeriodNames
    has_many_undated: bool
    sizes: tuple[Annotated[int, Meta(ge=1)], ...]  # of the sample and each period, to a factor of 2

    def is_small(self, period: str) -> bool:
        return period in self.small_periods if period else self.small_sample

    @property
    def shown(self) -> list[str]:
        """Under `drift-bins`. With fewer rows, a percent and the PSI would give exact counts."""
        return [period for period in self.periods or [OVERALL] if not self.is_small(period)]


class InitiatorDone(Message, frozen=True):
    pass


def initiate(session: Session, settings: Party, frozen: Frozen, ledger: Ledger) -> Stability:
    channel, job, is_dated = session.channel, settings.job, bool(settings.data.time)
    ours = frozen.period_rows if job.baseline == "same-period" else None
    ledger.ask(period=job.period if is_dated else None)
    own_periods = None if ours is None else tuple(ours)
    channel.send(InitiatorStability(job.period if is_dated else None, own_periods, job.exact))
    offer = channel.receive(ParticipantColumns)
    if job.exact == bool(offer.noise):
        raise ProtocolError("the noise is not as asked")
    promise = Promise(offer.noise, 2 if is_dated else 1)
    ledger.state(promise)
    asked = _asked(frozen, offer)

    # 1. Send only the bin definitions of the columns on offer.
    outputs = offer.outputs
    asking = InitiatorAsking(len(asked), max(feature.bins.value_bins for feature in asked))
    ledger.describe(columns=asking.features, bins=asking.bins)
    ledger.disclose(*outputs)
    channel.send(asking)
    for feature in asked:
        channel.send(InitiatorBins(feature.name, feature.bins))
    answers = channel.receive(ParticipantAnswers)
    periods = list(answers.periods)
    allowed = set(ours if ours is not None else periods if is_dated else ())
    is_whole = (len(answers.features), len(answers.sizes)) == (len(asked), 1 + len(periods))
    if not is_whole or periods != sorted(allowed.intersection(periods)):
        raise ProtocolError("the answers do not fit the request")
    ledger.describe(groups=len(periods))
    replies = {feature.name: reply for feature, reply in zip(asked, answers.features, strict=True)}
    answered, groups = [f for f in asked if replies[f.name] == "answered"], [OVERALL, *periods]

    # 3 and 4. Each PSI becomes two shares, and opens rounded.
    expected = [
        (Histogram.of(np.array(f.by_period[p] if ours and p else f.counts)), rows)
        for f in answered
        for p, rows in zip(groups, answers.sizes, strict=True)
    ]
    sides = [(own, drift.are_rare(own, rows, offer.noise)) for own, rows in expected]
    opened = zip(expected, stability_index.initiate(session, sides, offer.decimals), strict=True)
    psis = ((value, drift.error(*pair, offer.noise, value)) for pair, value in opened)
    small = [
        p
        for p in groups
        if answers.is_small(p) or (ours[p] if ours and p else frozen.rows) < SMALL_SAMPLE
    ]
    found = {feature.name: drifts.unanswered(feature) for feature in frozen.features}
    for feature in answered:
        drifts.measure(found[feature.name], {p: next(psis) for p in groups}, small)
        if offer.gives_shares and (shown := answers.shown):
            percents = channel.receive_array(
                "shares by bin", (len(shown), feature.bins.size), np.uint8
            )
            if np.any((percents > 100) & (percents != drift.POOLED)):
                raise ProtocolError("a share is over 100%")
            drifts.add_shares(found[feature.name], dict(zip(shown, percents, strict=True)))
    channel.send(InitiatorDone())
    channel.receive(ParticipantDone)

    for name, feature_drift in found.items():
        if (reply := replies.get(name, "absent")) != "answered":
            feature_drift.reason, feature_drift.reason_code = UNANSWERED[reply], reply
    no_periods = job.baseline if is_dated and not periods else None
    return Stability(
        features=list(found.values()),
        periods=periods,
        small_periods=[p for p in small if p],
        small_sample=OVERALL in small,
        periods_reason=no_periods and NO_PERIODS[no_periods],
        periods_reason_code=no_periods,
        unanswered_periods=list(answers.unanswered_periods),
        feed_alarms=["undated"] if answers.has_many_undated else [],
        disclosed=outputs,
        learnt=list(outputs),
        noise=offer.noise,
        promise=promise.chance,
    )


def participate(
    session: Session, side: OwnSide, request: InitiatorStability, ledger: Ledger, secrets: Secrets
) -> None:
    channel, least = session.channel, least_rows(side.settings.policy)
    require_sample(side)
    periods = _own_periods(side, request.period)
    names, policy = tuple(column.name for column in side.data.features), side.settings.policy
    noise = Noise(0 if request.is_exact else policy.noise, secrets.lasting)
    offer = ParticipantColumns(
        names, "drift-bins" in policy.allow, policy.max_bins, noise.deviation
    )
    ledger.state(Promise(noise.deviation, 2 if periods else 1))
    ledger.ask(period=request.period)
    channel.send(offer)
    asking = channel.receive(InitiatorAsking)
    count = asking.features
    ledger.describe(columns=count, bins=asking.bins)
    ledger.disclose(*offer.outputs)
    groups, sizes = session.workers.run(
        histograms.group, periods, side.data.summary.rows, session.workers.scratch
    )
    wanted = {
        name: i
        for i, name in enumerate(periods.names if periods else ())
        if request.own_periods is None or name in request.own_periods
    }
    answered = {name: i for name, i in wanted.items() if sizes[i] >= least}
    tables = histograms.Tables.of(side, groups, sizes, answered, noise)

    # 2. Bin the validation sample by the initiator's definitions, each as it arrives.
    tasks = ((*asked, tables) for asked in _definitions(session, side, count))
    verdicts: list[Unanswered | Literal["answered"]] = []
    actual: list[dict[str, stability_index.Side]] = []
    for counts in session.workers.map(histograms.count, tasks):
        verdicts.append(counts if isinstance(counts, str) else "answered")
        if not isinstance(counts, str):
            actual.append(dict(zip([OVERALL, *answered], counts, strict=True)))
        side.observer.progress("Binning", len(verdicts), count)

    enough = least_for_a_verdict(noise.deviation)
    small = tuple(name for name, i in answered.items() if sizes[i] < enough)
    noticed = alarms.are_noticed(sizes[:-1])
    answers = ParticipantAnswers(
        tuple(verdicts),
        tuple(answered),
        small,
        small_sample=tables.rows[0] < enough,
        unanswered_periods=tuple(p for p, i in wanted.items() if noticed[i] and sizes[i] < least),
        has_many_undated=periods is not None and alarms.are_many_undated(sizes, least),
        sizes=tuple(map(drift.about, tables.rows)),
    )
    ledger.describe(groups=len(answered))
    channel.send(answers)
    stability_index.participate(
        session, [counts for table in actual for counts in table.values()], offer.decimals
    )
    for table in actual if offer.gives_shares and answers.shown else ():
        channel.send_array(
            "shares by bin", np.array([drift.percents(*table[p]) for p in answers.shown])
        )
    channel.receive(InitiatorDone)
    channel.send(ParticipantDone())


def _asked(frozen: Frozen, offer: ParticipantColumns) -> list[Expected]:
    asked = [f for f in frozen.features if find_name(offer.names, f.name) is not None]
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
    offered, seen = side.data.features, set()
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
