"""The initiator, from its file to a result."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib.metadata import version
from typing import Any, Literal

from fedscreen.jobs import audit, screen, stability
from fedscreen.jobs.route import Route
from fedscreen.jobs.side import Side
from fedscreen.observer import Observer
from fedscreen.results import LeftOut, Screening, Stability, Traffic
from fedscreen.settings import Party
from fedscreen.tables import dates, table
from fedscreen.workers import pool

JobName = Literal["screen", "stability"]


def run(
    name: JobName,
    settings: Party,
    frame: Any,
    reach: Callable[[], AbstractContextManager[Route]],
    observer: Observer,
) -> Screening | Stability:
    """`reach` is called only once this side's own input has passed its checks."""
    job = screen if name == "screen" else stability
    uses_dates = name == "screen" or settings.job.baseline == "same-period"
    audit.check_writable(settings.audit_log)
    with pool.start(settings.compute) as workers:
        needs = table.Needs(keys=name == "screen", time=uses_dates)
        ours = table.load(settings.data, frame, workers, needs)
        side, periods = Side("initiator", settings, ours, workers, observer), None
        side.announce()
        job.check(side)
        if ours.time is not None and uses_dates:
            periods = dates.periods(ours.source, ours.time, settings.data, settings.job.period)
        with reach() as route:
            trail = side.start_audit(route.peer_fingerprint)
            trail.job = name
            with side.meet(route, trail) as session:
                result: Screening | Stability = job.initiate(session, side, periods, trail)
    result.version, result.finished = version("fedscreen"), audit.now()
    result.settings, result.input = trail.settings, ours.summary
    result.peer_fingerprint = route.peer_fingerprint
    result.left_out[:0] = [LeftOut(column, "initiator", why) for column, why in ours.left_out]
    result.traffic = Traffic(session.channel.sent, session.channel.received)
    return result
