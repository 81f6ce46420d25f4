"""The initiator of `stability`, from a reference sample to a result and its history."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import timedelta
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from fedscreen.config.settings import Job, Party, Period
from fedscreen.errors import InputError
from fedscreen.features import drifts, reference
from fedscreen.features.own_side import OwnSide
from fedscreen.features.reference import ReferenceSample
from fedscreen.jobs import baseline, stability
from fedscreen.observer import Observer
from fedscreen.party import audit, meeting, quota
from fedscreen.party.history import REHEARSAL, History, Scope
from fedscreen.party.route import Route
from fedscreen.privacy import guards
from fedscreen.results.records import Stability
from fedscreen.stats import alarms
from fedscreen.stats.alarms import Calendar
from fedscreen.store import pool
from fedscreen.tables import dataset, dates
from fedscreen.tables.source import find_name


def freeze(
    settings: Party, frame: Any, observer: Observer, needs: dataset.Needs
) -> ReferenceSample:
    """Read this side's data, and reduce it to bins and their counts."""
    with pool.start(settings.compute) as workers:
        ours = dataset.load(settings.data, frame, workers, needs, observer)
        side = OwnSide(settings, ours, workers, observer)
        meeting.announce(side)
        periods = None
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
    """Compare the participant's data with ours, which may be a reference sample already."""
    job = settings.job
    is_same_period = job.baseline == "same-period"
    if not settings.data.time and (is_same_period or job.history):
        flag = "--baseline same-period" if is_same_period else "--history"
        raise InputError(f"{flag} needs --time.")
    audit.check_writable(settings.audit_log)

    path = settings.data.path or ""
    if isinstance(frame, ReferenceSample):
        sample = _fit_to_job(frame, settings, observer)
    elif path.lower().endswith(".json"):
        sample = _fit_to_job(reference.load(Path(path)), settings, observer)
    else:
        needs = dataset.Needs(
            keys=False, time=is_same_period, dates=is_same_period, lacked_by_both=lacked_by_both
        )
        sample = freeze(settings, frame, observer, needs)

    with pool.start(settings.compute) as workers, reach() as route:
        history = None
        if job.history:
            partner = REHEARSAL if route.is_rehearsal else route.peer_fingerprint
            scope = Scope(sample.fingerprint, partner, job.period, comparison=job.baseline)
            history = History(Path(job.history), scope, route.peer_aliases)
            history.check()
        trail = meeting.start_audit(settings, sample.input, "initiator", route)
        trail.job = "stability"
        with meeting.meet(workers, observer, route, trail) as session:
            result = stability.initiate(session, settings, sample, trail)
    meeting.stamp(result, settings, sample.input, trail, session)
    result.left_out = sample.left_out
    judge(result, job, history)
    drifts.explain(result, {feature.name: feature for feature in sample.features}, is_same_period)
    return result


def judge(result: Stability, job: Job, history: History | None) -> None:
    """Set the latest period and the alarms, and merge the result with the history.

    The feed is judged before the merge, so that no earlier period stands in for a missing one.
    """
    calendar = _calendar(job.period)
    brought = list(result.periods)
    seen = sorted([*brought, *result.unanswered_periods])
    result.future_periods = [period for period in seen if period > calendar.furthest]
    result.latest_period = latest = result.latest_with_a_verdict()
    known = history.periods() if history else []
    has_stopped = history is not None and history.has_feed_stopped(result)
    result.feed_alarms = alarms.of_feed(result, calendar, known, has_stopped)

    # Beside the latest, these periods can raise an alarm: any that is news to the history, and
    # the one before the latest if that has only begun.
    also_judged = history.add(result) if history else set()
    if latest and latest >= calendar.current:
        also_judged.update([period for period in brought if period < latest][-1:])
    if job.fail_on:
        result.alarms = alarms.raised(result, job.fail_on, brought, also_judged)


def _calendar(period: Period) -> Calendar:
    today = quota.today()
    current = dates.period_name(today, period)
    earlier = (dates.period_name(today - timedelta(days), period) for days in count(1))
    return Calendar(
        last_complete=next(name for name in earlier if name != current),
        current=current,
        furthest=dates.period_name(today + timedelta(days=1), period),
    )


def _fit_to_job(sample: ReferenceSample, settings: Party, observer: Observer) -> ReferenceSample:
    """Check that a sample frozen earlier can serve this job, and keep the features asked for."""
    job = settings.job
    if settings.data.cuts or job.bins != Job().bins:
        observer.note("A frozen baseline keeps its own bins, so --bins and --cuts are not used.")
    if job.baseline == "same-period" and sample.period != job.period:
        raise InputError(
            f"This baseline has no counts by {job.period}. Freeze it with --time and --period "
            f"{job.period}."
        )
    for entry in settings.data.special:
        name, _, code = str(entry).rpartition("=")
        named = [f for f in sample.features if not name or find_name([f.name], name) is not None]
        if named and not any(float(code) in feature.bins.special for feature in named):
            raise InputError(
                f"The baseline was frozen without the code {entry}. Freeze it again with --special."
            )
    guards.require_rows(sample.rows, reference.least_rows(settings.policy), "the baseline")
    features = reference.narrowed(sample.features, settings.data)
    observer.note(
        f"A frozen baseline of {sample.input.name}: {sample.rows:,} rows, {len(features)} features."
    )
    return msgspec.structs.replace(sample, features=features)
