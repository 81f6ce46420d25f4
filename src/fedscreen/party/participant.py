"""The participant's side of one job, from the greeting to the last line of its log."""

from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import msgspec

from fedscreen.config.settings import Party
from fedscreen.crypto.randomness import derive, fresh_key
from fedscreen.errors import FedscreenError
from fedscreen.features.own_side import OwnSide
from fedscreen.jobs import evaluate, screen, stability
from fedscreen.jobs.context import Secrets
from fedscreen.jobs.plan import InitiatorScreen
from fedscreen.jobs.stability import InitiatorStability
from fedscreen.mpc.session import Session, greet
from fedscreen.observer import Observer
from fedscreen.party import audit, meeting, policy
from fedscreen.party.audit import Audit
from fedscreen.party.holding import Holding
from fedscreen.party.quota import Quota
from fedscreen.party.route import Route
from fedscreen.results.records import Answered
from fedscreen.store.pool import Workers
from fedscreen.tables import digests
from fedscreen.tables.dataset import Needs

_REQUEST_SECONDS = 600
_NO_WORKERS = Workers(Executor(), 0, Path())  # they come with the data, once a request has passed


@dataclass(frozen=True)
class Rehearsal:
    """A rehearsal's participant shares some settings with the initiator."""

    lacked_by_both: Callable[[set[str]], set[str]] = set
    # From settings that could not read the file, and the error, to others that might.
    mended: Callable[[Party, FedscreenError], Party | None] = lambda settings, error: None
    # Of the initiator's data and settings, so that noise repeats. It never comes over the link.
    seed: Callable[[], bytes] | None = None


@dataclass
class Job:
    settings: Party  # with one partner
    route: Route
    observer: Observer
    confirm: Callable[[], None] = lambda: None  # may refuse, before the data is read
    seed: Callable[[], bytes] | None = None  # a rehearsal's

    def __post_init__(self) -> None:
        self.trail: Audit = meeting.start_audit(self.settings, None, "participant", self.route)
        self.quota = quota_of(self.settings, self.route.peer_aliases, self.route.is_rehearsal)
        self.trail.quota = self.quota

    def answer(self, holding: Holding) -> Answered:
        trail = self.trail
        with meeting.linked(self.route, trail) as channel:
            session = greet(channel, "participant", _NO_WORKERS, self.observer)
            trail.job_id = session.job_id
            either = cast(Any, InitiatorScreen | InitiatorStability)
            request = channel.receive(either, within=_REQUEST_SECONDS)
            self._admit(request)
            with holding.lend(self.settings, self.observer) as side:
                trail.input_sha256 = side.data.summary.sha256
                if absent := [name for name, why in side.data.left_out if why == "absent"]:
                    self.observer.warn(
                        f"Listed columns are MISSING from {side.data.summary.name}, so this job "
                        f"goes without them: {', '.join(absent)}."
                    )
                session.workers = replace(side.workers, watch=channel.check)
                kept = self._participate(session, replace(side, workers=session.workers), request)
        self._sum_up(side, kept)
        return Answered(cast(Any, trail.job), trail.disclosed, kept)

    def _admit(self, request: InitiatorScreen | InitiatorStability) -> None:
        """All that can refuse a job without the data."""
        trail = self.trail
        trail.settings["request"] = msgspec.to_builtins(request)
        trail.job = request.job if isinstance(request, InitiatorScreen) else "stability"
        if isinstance(request, InitiatorScreen):
            trail.describe(**request.for_the_log)
        self.observer.recap(f"Job {trail.job_id} asks for {trail.job}.")
        self.confirm()
        policy.check_request(request, self.settings.policy)
        self.quota.require()

    def _participate(
        self, session: Session, side: OwnSide, request: InitiatorScreen | InitiatorStability
    ) -> list[str] | None:
        secrets = Secrets(self.route.secret, fresh_key())
        if isinstance(request, InitiatorStability):
            stability.participate(session, side, request, self.trail, secrets)
            return None
        policy.check_own_sample(side)
        if self.seed:
            ours = digests.of_dataset(side.data, side.workers)
            secrets = Secrets(self.route.secret, derive(ours, "rehearsal", self.seed()))
        job = evaluate if request.job == "evaluate" else screen
        return cast(list[str] | None, job.participate(session, side, request, self.trail, secrets))

    def _sum_up(self, side: OwnSide, kept: list[str] | None) -> None:
        if kept is None:
            article = "an" if self.trail.job == "evaluate" else "a"
            self.observer.recap(
                f"Answered {article} {self.trail.job} job. The results went to the initiator alone."
            )
        else:
            dropped = [column.name for column in side.data.features if column.name not in kept]
            self.observer.note(f"Kept by the initiator ({len(kept)}): {', '.join(kept) or 'none'}")
            self.observer.note(f"Not kept ({len(dropped)}): {', '.join(dropped) or 'none'}")


def quota_of(settings: Party, aliases: frozenset[str], is_rehearsal: bool = False) -> Quota:
    key = settings.link.key if settings.link and not is_rehearsal else None
    return Quota(settings.policy, aliases, key=key, log=settings.audit_log)


def rehearse(
    settings: Party,
    frame: Any,
    reach: Callable[[], AbstractContextManager[Route]],
    observer: Observer,
    rehearsal: Rehearsal,
) -> Answered:
    """Answer one job, under settings that stay as they are."""
    audit.check_writable(settings.audit_log)
    needs = Needs(excluded=False, lacked_by_both=rehearsal.lacked_by_both)
    with closing(Holding(frame, needs=needs)) as holding:
        try:
            holding.check(settings, observer, needs)
        except FedscreenError as error:
            if mended := rehearsal.mended(settings, error):
                return rehearse(mended, frame, reach, observer, rehearsal)
            raise
        with reach() as route:
            return Job(settings, route, observer, seed=rehearsal.seed).answer(holding)
