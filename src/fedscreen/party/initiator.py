"""The initiator, from its file to a result."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from fedscreen.jobs import evaluate, screen, stability
from fedscreen.jobs.steps.context import OwnSide
from fedscreen.model import guards
from fedscreen.model.disclosure import ScreenDisclosure
from fedscreen.model.observer import Observer
from fedscreen.model.records import JobName, LeftOut, Screening, Stability, Traffic
from fedscreen.model.settings import Party
from fedscreen.party import audit, meeting
from fedscreen.party.memory import SketchFile
from fedscreen.party.route import Route
from fedscreen.tables import dataset, dates
from fedscreen.workers import pool

_JOBS: dict[JobName, Any] = {"screen": screen, "evaluate": evaluate, "stability": stability}


def run(
    name: JobName,
    settings: Party,
    frame: Any,
    reach: Callable[[], AbstractContextManager[Route]],
    observer: Observer,
    lacked_by_both: Callable[[set[str]], set[str]] = set,
) -> Screening | Stability:
    """`reach` is called only once this side's own input has passed its checks."""
    job, is_matched = _JOBS[name], name != "stability"
    uses_dates = is_matched or settings.job.baseline == "same-period"
    if is_matched:
        asked, counts_bins = settings.job, bool(settings.data.label or settings.data.time)
        plan = ScreenDisclosure(asked.method, asked.match_kind, counts_bins, asked.tell_kept)
        guards.require_permitted(plan, settings.policy)
    audit.check_writable(settings.audit_log)
    with pool.start(settings.compute) as workers:
        needs = dataset.Needs(is_matched, uses_dates, uses_dates, lacked_by_both=lacked_by_both)
        if name == "evaluate":
            needs = replace(needs, score=True, holdout=settings.job.holdout_column or None)
        ours = dataset.load(settings.data, frame, workers, needs, observer)
        side, periods = OwnSide(settings, ours, workers, observer), None
        meeting.announce(side)
        if ours.time is not None and uses_dates:
            periods = dates.periods(ours.source, ours.time, settings.data, settings.job.period)
        prepared = job.prepare(side, periods)
        with reach() as route:
            memory = SketchFile.beside(
                settings.audit_log, route.partner_key if is_matched else None
            )
            trail = meeting.start_audit(side, "initiator", route.peer_fingerprint)
            trail.job = name
            trail.settings["job"] |= settings.defaults_chosen if is_matched else {}
            with meeting.meet(side, route, trail) as session:
                result: Screening | Stability = job.initiate(session, side, prepared, trail, memory)
    result.version, result.finished = version("fedscreen"), audit.now()
    result.settings, result.input = trail.settings, ours.summary
    result.peer_fingerprint, result.is_rehearsal = route.peer_fingerprint, route.is_rehearsal
    result.peer_name = settings.link.peer_name if settings.link else None
    result.left_out[:0] = [LeftOut(column, "initiator", why) for column, why in ours.left_out]
    result.traffic = Traffic(session.channel.sent, session.channel.received)
    return result
