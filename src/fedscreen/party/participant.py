"""The participant: it answers jobs within its policy, each from the current version of its data."""

import shutil
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, cast

import msgspec

from fedscreen.config.settings import Party
from fedscreen.crypto.randomness import derive, fresh_key
from fedscreen.errors import FedscreenError, explaining
from fedscreen.features.own_side import OwnSide
from fedscreen.jobs import evaluate, screen, stability
from fedscreen.jobs.context import Secrets
from fedscreen.jobs.plan import InitiatorScreen
from fedscreen.jobs.stability import InitiatorStability
from fedscreen.observer import Observer
from fedscreen.party import audit, meeting, policy, quota
from fedscreen.party.route import Route
from fedscreen.results.records import Answered
from fedscreen.store import pool
from fedscreen.store.pool import Workers
from fedscreen.store.scratch import new_path
from fedscreen.tables import dataset, digests, staging

_REQUEST_SECONDS = 600


@dataclass(frozen=True)
class Rehearsal:
    """A rehearsal's participant shares some settings with the initiator."""

    lacked_by_both: Callable[[set[str]], set[str]] = set
    # From settings that could not read the file, and the error, to others that might.
    mended: Callable[[Party, FedscreenError], Party | None] = lambda settings, error: None
    # Of the initiator's data and settings, so that noise repeats. It never comes over the link.
    seed: Callable[[], bytes] | None = None


class _Holding:
    """The data as last read, in a folder of its own."""

    def __init__(
        self,
        settings: Party,
        frame: Any,
        workers: Workers,
        observer: Observer,
        rehearsal: Rehearsal | None,
    ) -> None:
        self._frame = frame
        self._workers = workers
        self._observer = observer
        self._rehearsal = rehearsal
        self.side = self._read(settings)

    def current(self) -> OwnSide:
        side = self.side
        if self._frame is None and staging.version_of(side.settings.data.path) != side.data.version:
            self._observer.note("The data has changed, so it is read again.")
            self.side = self._read(side.settings, is_again=True)
            shutil.rmtree(side.data.source.scratch)
        return self.side

    def _read(self, settings: Party, is_again: bool = False) -> OwnSide:
        """A column that a later version lacks leaves the offer, so that monitoring sees it go."""
        rehearsal = self._rehearsal
        folder = new_path(self._workers.scratch)
        needs = dataset.Needs(
            keys=policy.allows_screening(settings.policy),
            dates="stability" in settings.policy.allow,
            excluded=rehearsal is None,
            lacked_by_both=rehearsal.lacked_by_both if rehearsal else set,
        )
        if is_again:
            needs = replace(needs, listed=False, lacked_by_both=lambda names: set())
        folder.mkdir()
        try:
            workers = replace(self._workers, scratch=folder)
            data = dataset.load(settings.data, self._frame, workers, needs, self._observer)
            side = OwnSide(settings, data, self._workers, self._observer)
            meeting.announce(side)
            policy.check_own_file(side)
        except FedscreenError as error:
            shutil.rmtree(folder)
            if mended := rehearsal and rehearsal.mended(settings, error):
                return self._read(mended)
            raise
        return side


def serve(
    settings: Party,
    frame: Any,
    reach: Callable[[], AbstractContextManager[Route]],
    observer: Observer,
    jobs: float,
    rehearsal: Rehearsal | None = None,
) -> list[Answered]:
    """A job counts once it has used data, even if it then fails; the last such failure is raised.

    A rehearsal has one initiator, so it ends at any failure.
    """
    audit.check_writable(settings.audit_log)
    answered: list[Answered] = []
    failure: FedscreenError | None = None
    last_told = ""
    with pool.start(settings.compute) as workers:
        holding = _Holding(settings, frame, workers, observer, rehearsal)
        with reach() as route:
            while jobs:
                trail = meeting.start_audit(
                    holding.side.settings, holding.side.data.summary, "participant", route
                )
                key = settings.link.key if settings.link and not route.is_rehearsal else None
                aliases = route.peer_aliases | {route.peer_fingerprint}
                trail.quota = quota.Quota(settings.policy, aliases, key, settings.audit_log)
                try:
                    answered.append(_answer(holding, route, trail, rehearsal))
                except FedscreenError as error:
                    failure = error if trail.disclosed else failure
                    if rehearsal or (trail.disclosed and jobs == 1):
                        raise
                    if trail.job or str(error) != last_told:
                        for line in f"{error} Still waiting for a job.".split("\n"):
                            observer.note(line)
                    last_told = str(error)
                    time.sleep(0 if trail.job else 1)
                jobs -= bool(trail.disclosed)
    if failure:
        raise failure
    return answered


def _answer(
    holding: _Holding, route: Route, trail: audit.Audit, rehearsal: Rehearsal | None
) -> Answered:
    with meeting.meet(holding.side.workers, holding.side.observer, route, trail) as session:
        either = cast(Any, InitiatorScreen | InitiatorStability)
        request = session.channel.receive(either, within=_REQUEST_SECONDS)
        trail.settings["request"] = msgspec.to_builtins(request)
        trail.job = request.job if isinstance(request, InitiatorScreen) else "stability"
        with explaining():  # a file that is gone may be back for the next job
            side = holding.current()
        trail.input_sha256 = side.data.summary.sha256
        if isinstance(request, InitiatorScreen):
            trail.describe(**request.for_the_log)
        policy.check_request(request, side)
        secrets = Secrets(route.secret, fresh_key())
        if isinstance(request, InitiatorStability):
            stability.participate(session, side, request, trail, secrets)
            kept = None
        else:
            if rehearsal and rehearsal.seed:
                ours = digests.of_dataset(side.data, side.workers)
                secrets = Secrets(route.secret, derive(ours, "rehearsal", rehearsal.seed()))
            job = evaluate if request.job == "evaluate" else screen
            kept = job.participate(session, side, request, trail, secrets)
    if kept is None:
        article = "an" if trail.job == "evaluate" else "a"
        side.observer.recap(
            f"Answered {article} {trail.job} job. The results went to the initiator alone."
        )
    else:
        dropped = [column.name for column in side.data.features if column.name not in kept]
        side.observer.note(f"Kept by the initiator ({len(kept)}): {', '.join(kept) or 'none'}")
        side.observer.note(f"Not kept ({len(dropped)}): {', '.join(dropped) or 'none'}")
    return Answered(trail.job, trail.disclosed, kept)
