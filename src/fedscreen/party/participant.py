"""The participant: it loads its file once, and answers jobs within its policy."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, cast

import msgspec

from fedscreen.jobs import screen, stability
from fedscreen.jobs.stability import InitiatorStability
from fedscreen.jobs.steps.context import OwnSide
from fedscreen.jobs.steps.messages import InitiatorScreen
from fedscreen.model.errors import FedscreenError
from fedscreen.model.observer import Observer
from fedscreen.model.records import Answered
from fedscreen.model.settings import Party
from fedscreen.party import audit, meeting, policy
from fedscreen.party.route import Route
from fedscreen.tables import dataset, dates
from fedscreen.workers import pool

_REQUEST_SECONDS = 600


def serve(
    settings: Party,
    frame: Any,
    reach: Callable[[], AbstractContextManager[Route]],
    observer: Observer,
    jobs: int,
    is_rehearsal: bool = False,
) -> list[Answered]:
    """A job counts once it has used data, even if it then fails; the last such failure is raised.

    A rehearsal has one initiator, so it ends at any failure.
    """
    audit.check_writable(settings.audit_log)
    screens = policy.allows_screening(settings.policy)
    with pool.start(settings.compute) as workers:
        ours = dataset.load(
            settings.data, frame, workers, dataset.Needs(screens, excluded=not is_rehearsal)
        )
        side = OwnSide(settings, ours, workers, observer)
        meeting.announce(side)
        policy.check_own_file(side)
        if ours.time is not None and "stability" in settings.policy.allow:
            dates.read_days(ours.source, ours.time, settings.data)
        answered: list[Answered] = []
        failure: FedscreenError | None = None
        last_told = ""
        with reach() as route:
            while jobs:
                trail = meeting.start_audit(side, "participant", route.peer_fingerprint)
                try:
                    answered.append(_answer(side, route, trail))
                except FedscreenError as error:
                    failure = error if trail.disclosed else failure
                    if is_rehearsal or (trail.disclosed and jobs == 1):
                        raise
                    if trail.job or str(error) != last_told:
                        observer.note(f"{error} Still waiting for a job.")
                    last_told = str(error)
                    time.sleep(0 if trail.job else 1)
                jobs -= bool(trail.disclosed)
    if failure:
        raise failure
    return answered


def _answer(side: OwnSide, route: Route, trail: audit.Audit) -> Answered:
    with meeting.meet(side, route, trail) as session:
        either = cast(Any, InitiatorScreen | InitiatorStability)
        request = session.channel.receive(either, within=_REQUEST_SECONDS)
        trail.settings["request"] = msgspec.to_builtins(request)
        trail.job = "stability" if isinstance(request, InitiatorStability) else "screen"
        policy.check_request(request, side)
        if isinstance(request, InitiatorStability):
            stability.participate(session, side, request, trail)
            side.observer.note("Answered a stability job. The results went to the initiator alone.")
            return Answered("stability", trail.disclosed, None)
        kept = screen.participate(session, side, request, trail)
    if kept is None:
        side.observer.note("Answered a screen job. The results went to the initiator alone.")
        return Answered("screen", trail.disclosed, None)
    dropped = [column.name for column in side.data.features if column.name not in kept]
    side.observer.note(f"Kept by the initiator ({len(kept)}): {', '.join(kept) or 'none'}")
    side.observer.note(f"Not kept ({len(dropped)}): {', '.join(dropped) or 'none'}")
    return Answered("screen", trail.disclosed, kept)
