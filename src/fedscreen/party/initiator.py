"""The initiator, from its file to a result."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from fedscreen.config.settings import Party
from fedscreen.crypto.randomness import derive
from fedscreen.features.own_side import OwnSide
from fedscreen.jobs import evaluate, screen
from fedscreen.observer import Observer
from fedscreen.party import audit, covers, meeting, monitoring
from fedscreen.party.route import Route
from fedscreen.privacy import guards
from fedscreen.privacy.disclosure import ScreenDisclosure
from fedscreen.results.features import LeftOut
from fedscreen.results.records import JobName, Screening, Stability
from fedscreen.store import pool
from fedscreen.tables import dataset, dates, digests
from fedscreen.tables.dates import Periods

_JOBS: dict[JobName, Any] = {"screen": screen, "evaluate": evaluate}


def run(
    name: JobName,
    settings: Party,
    frame: Any,
    reach: Callable[[], AbstractContextManager[Route]],
    observer: Observer,
    lacked_by_both: Callable[[set[str]], set[str]] = set,
    seed_peer: Callable[[bytes], None] | None = None,
) -> Screening | Stability:
    """`reach` is called only once this side's own input has passed its checks.

    In a rehearsal, `seed_peer` takes what makes the peer's noise repeat.
    """
    if name == "stability":
        return monitoring.run(settings, frame, reach, observer, lacked_by_both)
    job = _JOBS[name]
    asked = settings.job
    counts_bins = bool(settings.data.label or settings.data.time)
    disclosure = ScreenDisclosure(asked.method, asked.match_kind, counts_bins, asked.tell_kept)
    guards.require_permitted(disclosure, settings.policy)
    audit.check_writable(settings.audit_log)
    with pool.start(settings.compute) as workers:
        needs = dataset.Needs(lacked_by_both=lacked_by_both)
        if name == "evaluate":
            holdout = asked.holdout_column or None
            needs = replace(needs, score=True, holdout=holdout, segments=settings.data.segment)
        ours = dataset.load(settings.data, frame, workers, needs, observer)
        side = OwnSide(settings, ours, workers, observer)
        meeting.announce(side)
        periods = None
        if ours.time is not None:
            periods = dates.periods(ours.source, ours.time, settings.data, asked.period)
        prepared = job.prepare(side, periods)
        with reach() as route:
            if seed_peer:
                seed_peer(_seed(side, periods))
            link = None if route.is_rehearsal else settings.link
            hold_to = partial(covers.hold_to, link, route.peer_aliases)
            trail = meeting.start_audit(settings, ours.summary, "initiator", route)
            trail.job = name
            trail.settings["job"] |= settings.defaults_chosen
            with meeting.meet(workers, observer, route, trail) as session:
                result: Screening = job.initiate(session, side, prepared, trail, hold_to)
    meeting.stamp(result, settings, ours.summary, trail, session)
    result.left_out[:0] = [LeftOut(column, "initiator", why) for column, why in ours.left_out]
    return result


def _seed(side: OwnSide, periods: Periods | None) -> bytes:
    more = [side.data.label.read().numbers] if side.data.label else []
    more += [periods.read().astype(float)] if periods else []
    prices = dict.fromkeys(("approval", "loss", "profit", "price"))
    job = msgspec.structs.replace(side.settings.job, lang="en", bundle={}, **prices)
    return derive(
        digests.of_dataset(side.data, side.workers, *more), "job", msgspec.json.encode(job)
    )
