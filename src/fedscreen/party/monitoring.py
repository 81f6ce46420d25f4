"""The initiator of `stability`, from a sample or a frozen baseline to a result and its history."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import timedelta
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from fedscreen.config.settings import Job, Party, Period
from fedscreen.errors import InputError
from fedscreen.features import drifts
from fedscreen.jobs import baseline, stability
from fedscreen.jobs.baseline import Frozen
from fedscreen.jobs.context import OwnSide
from fedscreen.observer import Observer
from fedscreen.party import audit, meeting, quota
from fedscreen.party.history import History, Terms
from fedscreen.party.route import Route
from fedscreen.privacy import guards
from fedscreen.results.records import Stability
from fedscreen.stats import alarms
from fedscreen.stats.alarms import Calendar
from fedscreen.store import pool
from fedscreen.tables import dataset, dates
from fedscreen.tables.source import find_name


def freeze(settings: Party, frame: Any, observer: Observer, needs: dataset.Needs) -> Frozen:
    with pool.start(settings.compute) as workers:
        ours = dataset.load(settings.data, frame, workers, needs, observer)
        side, periods = OwnSide(settings, ours, workers, observer), None
        meeting.announce(side)
        if ours.time is not None and needs.dates:
            periods = dates.periods(ours.source, ours.time, settings.data, settings.job.period)
        elif settings.data.time and ours.time is None:
            observer.note(
                "This sample has no such time column; the participant's gives the periods."
            )
        return baseline.of_sample(side, periods)


def run(
    settings: Party,
    frame: Any,
    reach: Callable[[], AbstractContextManager[Route]],
    observer: Observer,
    lacked_by_both: Callable[[set[str]], set[str]] = set,
) -> Stability:
    job, is_same_period = settings.job, settings.job.baseline == "same-period"
    for flag, is_given in (("--baseline same-period", is_same_period), ("--history", job.history)):
        if is_given and not settings.data.time:
            raise InputError(f"{flag} needs --time.")
    audit.check_writable(settings.audit_log)
    if isinstance(frame, Frozen) or (settings.data.path or "").lower().endswith(".json"):
        frozen = _thawed(settings, frame, observer)
    else:
        needs = dataset.Needs(False, is_same_period, is_same_period, lacked_by_both=lacked_by_both)
        frozen = freeze(settings, frame, observer, needs)
    with pool.start(settings.compute) as workers, reach() as route:
        partner = "rehearsal" if route.is_rehearsal else route.peer_fingerprint
        terms = Terms(frozen.fingerprint, partner, job.period, job.baseline)
        history = History(Path(job.history), terms) if job.history else None
        if history:
            history.check()
        trail = meeting.start_audit(settings, frozen.input, "initiator", route)
        trail.job = "stability"
        with meeting.meet(workers, observer, route, trail) as session:
            result = stability.initiate(session, settings, frozen, trail)
    meeting.stamp(result, settings, frozen.input, trail, session)
    result.left_out = frozen.left_out
    _judge(result, job, history)
    drifts.explain(result, {feature.name: feature for feature in frozen.features}, is_same_period)
    return result


def _judge(result: Stability, job: Job, history: History | None) -> None:
    """This run's periods lead and raise the alarms. Only then does it take in the history's."""
    calendar, brought = _calendar(job.period), list(result.periods)
    seen = sorted([*brought, *result.unanswered_periods])
    result.future_periods = [period for period in seen if period > calendar.furthest]
    result.latest_period = latest = result.latest_with_a_verdict()
    known = history.periods() if history else []
    has_stopped = history is not None and history.ends_as_it_began(result)
    result.feed_alarms = alarms.of_feed(result, calendar, known, has_stopped)
    judged = set[str]()
    if latest and latest >= calendar.current:  # it has only begun
        judged.update([period for period in brought if period < latest][-1:])
    if history:
        try:
            history.add(result, judged)
        except OSError as error:
            result.history_fault = (
                f"{history.path} could not be written, and is as it was: {error.strerror}."
            )
    if job.fail_on:
        result.alarms = alarms.raised(result, job.fail_on, brought, judged)


def _calendar(period: Period) -> Calendar:
    today = quota.today()
    names = (dates.period_name(today - timedelta(days), period) for days in count())
    current = next(names)
    last_complete = next(name for name in names if name != current)
    return Calendar(last_complete, current, dates.period_name(today + timedelta(1), period))


def _thawed(settings: Party, frame: Any, observer: Observer) -> Frozen:
    data, job = settings.data, settings.job
    frozen = frame if isinstance(frame, Frozen) else baseline.load(Path(data.path or ""))
    if data.cuts or job.bins != Job().bins:
        observer.note("A frozen baseline keeps its own bins, so --bins and --cuts are not used.")
    if job.baseline == "same-period" and frozen.period != job.period:
        raise InputError(
            f"This baseline has no counts by {job.period}. Freeze it with --time and --period "
            f"{job.period}."
        )
    for entry in data.special:
        name, _, code = str(entry).rpartition("=")
        named = [f for f in frozen.features if not name or find_name([f.name], name) is not None]
        if named and not any(float(code) in feature.bins.special for feature in named):
            raise InputError(
                f"The baseline was frozen without the code {entry}. Freeze it again with --special."
            )
    guards.require_rows(frozen.rows, baseline.least_rows(settings.policy), "the baseline")
    features = baseline.narrowed(frozen.features, data)
    observer.note(
        f"A frozen baseline of {frozen.input.name}: {frozen.rows:,} rows, {len(features)} features."
    )
    return msgspec.structs.replace(frozen, features=features)
