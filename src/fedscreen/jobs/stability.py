"""The `stability` job: the same columns, different people. Has the population drifted?

The initiator holds the expected sample, and the participant the validation sample.
"""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta

from fedscreen.jobs.steps import histograms
from fedscreen.jobs.steps.context import Ledger, Memory, OwnSide
from fedscreen.jobs.steps.messages import Name, ParticipantDone, Position
from fedscreen.link.channel import Message
from fedscreen.model import guards
from fedscreen.model.arrays import Ints
from fedscreen.model.errors import Cause, InputError, ProtocolError, RefusedError
from fedscreen.model.limits import MAX_FEATURES, MAX_PERIODS
from fedscreen.model.records import NO_PERIODS, UNANSWERED, Drift, Stability, Unanswered
from fedscreen.model.settings import Period
from fedscreen.mpc.session import Session
from fedscreen.protocols import psi
from fedscreen.stats import bins, divergence
from fedscreen.stats.bins import Bins
from fedscreen.stats.divergence import SMALL_SAMPLE
from fedscreen.tables import dates
from fedscreen.tables.dates import Periods
from fedscreen.tables.features import Column
from fedscreen.tables.source import find_name

PeriodName = Annotated[str, Meta(pattern=r"^\d{4}(-(\d\d(-\d\d)?|W\d\d|Q\d))?\Z")]
PeriodNames = Annotated[tuple[PeriodName, ...], Meta(max_length=MAX_PERIODS)]


class InitiatorStability(Message, frozen=True):
    period: Period | None
    own_periods: PeriodNames | None  # only under `same-period`


class ParticipantColumns(Message, frozen=True):
    names: Annotated[tuple[Name, ...], Meta(max_length=MAX_FEATURES)]


class InitiatorAsking(Message, frozen=True):
    features: Position


class InitiatorBins(Message, frozen=True):
    name: Name
    bins: Bins


class ParticipantAnswers(Message, frozen=True):
    """Which PSIs will follow. It holds no count."""

    features: Annotated[tuple[Unanswered | Literal["answered"], ...], Meta(max_length=MAX_FEATURES)]
    periods: PeriodNames
    small_periods: PeriodNames
    small_sample: bool


class InitiatorDone(Message, frozen=True):
    pass


def prepare(side: OwnSide, periods: Periods | None) -> Periods | None:
    """What the initiator can tell before it connects."""
    require_sample(side)
    if not side.data.features:
        raise InputError("There are no features to compare. Name some with --columns.")
    if side.settings.job.baseline == "same-period" and not side.settings.data.time:
        raise InputError("--baseline same-period needs --time.")
    if side.settings.data.time and side.data.time is None:
        side.observer.note(
            "This sample has no such time column; the participant's gives the periods."
        )
    return periods


def initiate(
    session: Session, side: OwnSide, periods: Periods | None, ledger: Ledger, memory: Memory
) -> Stability:
    channel, job, data = session.channel, side.settings.job, side.settings.data
    features = side.data.features
    groups, sizes = session.workers.run(
        histograms.group, periods, side.data.summary.rows, session.workers.scratch
    )
    ours = {
        name: i
        for i, name in enumerate(periods.names if periods else ())
        if sizes[i] >= _least_rows(side)
    }
    channel.send(
        InitiatorStability(job.period if data.time else None, tuple(ours) if periods else None)
    )
    offered = channel.receive(ParticipantColumns).names
    asked = {column.name for column in features if find_name(offered, column.name) is not None}
    if not asked:
        raise InputError(
            "The participant offers none of this side's features. Agree on the columns' names."
        )
    channel.send(InitiatorAsking(len(asked)))

    # 1. Bin the expected sample, and send only the definitions of the columns on offer.
    ledger.disclose("stability")
    drifts, tables = [], []
    tasks = ((column, job.bins, groups, len(sizes)) for column in features)
    for column, (definition, counts, codes) in zip(
        features, session.workers.map(histograms.learn, tasks), strict=True
    ):
        if column.name in asked:
            channel.send(InitiatorBins(column.name, definition))
        drifts.append(_unanswered_drift(column, definition, counts.sum(axis=0)))
        tables.append(counts)
        side.point_out_codes(column, codes)
        side.observer.progress("Binning", len(drifts), len(features))

    answers = channel.receive(ParticipantAnswers)
    unasked = set(answers.periods) - set(ours if periods else answers.periods if data.time else ())
    if (
        len(answers.features) != len(asked)
        or unasked
        or list(answers.periods) != sorted(set(answers.periods))
    ):
        raise ProtocolError("the answers do not fit the request")

    given = iter(answers.features)
    replies = [next(given) if column.name in asked else "absent" for column in features]

    # 3 and 4. Each PSI becomes two shares, and the participant releases its own.
    expected = []
    for counts, answer in zip(tables, replies, strict=True):
        if answer == "answered":
            overall = counts.sum(axis=0)
            expected += [
                overall,
                *(counts[ours[p]] if periods else overall for p in answers.periods),
            ]
    values = iter(psi.initiate(session, expected))
    channel.send(InitiatorDone())
    channel.receive(ParticipantDone)

    small_sample = answers.small_sample or side.data.summary.rows < SMALL_SAMPLE
    small = [
        p
        for p in answers.periods
        if p in answers.small_periods
        or (sizes[ours[p]] if periods else side.data.summary.rows) < SMALL_SAMPLE
    ]
    for drift, answer in zip(drifts, replies, strict=True):
        if answer != "answered":
            drift.reason, drift.reason_code = UNANSWERED[answer], answer
            continue
        drift.psi = next(values)
        drift.band = divergence.band(drift.psi, small_sample)
        drift.periods = {p: next(values) for p in answers.periods}
        drift.period_bands = {
            p: divergence.band(psi, p in small) for p, psi in drift.periods.items()
        }
    no_periods = job.baseline if data.time and not answers.periods else None
    return Stability(
        features=drifts,
        periods=list(answers.periods),
        small_periods=small,
        small_sample=small_sample,
        periods_reason=no_periods and NO_PERIODS[no_periods],
        periods_reason_code=no_periods,
        disclosed=["stability"],
        learnt=["stability"],
    )


def participate(
    session: Session, side: OwnSide, request: InitiatorStability, ledger: Ledger
) -> None:
    channel, least = session.channel, _least_rows(side)
    require_sample(side)
    periods = _own_periods(side, request.period)
    channel.send(ParticipantColumns(tuple(column.name for column in side.data.features)))
    count = channel.receive(InitiatorAsking).features
    groups, sizes = session.workers.run(
        histograms.group, periods, side.data.summary.rows, session.workers.scratch
    )
    answered = {
        name: i
        for i, name in enumerate(periods.names if periods else ())
        if sizes[i] >= least and (request.own_periods is None or name in request.own_periods)
    }
    counted = overall_groups(list(answered.values()), sizes, least)

    # 2. Bin the validation sample by the initiator's definitions, each as it arrives.
    tasks = ((*asked, groups, len(sizes)) for asked in _definitions(session, side, count))
    verdicts: list[Unanswered | Literal["answered"]] = []
    actual: list[Ints] = []
    for counts in session.workers.map(histograms.count, tasks):
        verdicts.append(counts if isinstance(counts, str) else "answered")
        if not isinstance(counts, str):
            actual += [counts[counted].sum(axis=0), *(counts[i] for i in answered.values())]
        side.observer.progress("Binning", len(verdicts), count)

    ledger.disclose("stability")
    small = tuple(name for name, i in answered.items() if sizes[i] < SMALL_SAMPLE)
    overall = int(sizes[counted].sum())
    channel.send(
        ParticipantAnswers(tuple(verdicts), tuple(answered), small, overall < SMALL_SAMPLE)
    )
    psi.participate(session, actual)
    channel.receive(InitiatorDone)
    channel.send(ParticipantDone())


def overall_groups(answered: list[int], sizes: Ints, least: int) -> list[int]:
    """The groups of rows in the overall PSI. Less the periods, it would expose a few leftovers."""
    leftovers = sizes.sum() - sizes[answered].sum()
    return answered if answered and leftovers < least else list(range(len(sizes)))


def require_sample(side: OwnSide) -> None:
    guards.require_rows(side.data.summary.rows, _least_rows(side), "this side's sample")


def _least_rows(side: OwnSide) -> int:
    return max(side.settings.policy.min_rows, psi.LEAST_ROWS)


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
        seen.add(index)
        yield offered[index], asked.bins


def _unanswered_drift(column: Column, definition: Bins, counts: Ints) -> Drift:
    described = bins.described(definition.kinds(), definition.extents(), counts.tolist())
    drift = Drift(column.name, kind=column.kind, bins=list(described))
    if definition.is_coarse(counts):
        drift.marks.append("coarse")
    return drift
