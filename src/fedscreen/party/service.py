"""`serve`: one port and one copy of the data, and each partner's job on a thread of its own."""

import ctypes
import gc
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from threadpoolctl import threadpool_limits

from fedscreen.config.settings import Party
from fedscreen.crypto import rlwe
from fedscreen.errors import Cause, FedscreenError, RefusedError, Terminated, explain
from fedscreen.link import certificates, network
from fedscreen.link.channel import Channel, Pipe
from fedscreen.observer import Observer
from fedscreen.party import audit, meeting, participant, route
from fedscreen.party.allowance import Allowance
from fedscreen.party.holding import Holding
from fedscreen.party.roster import Partner, Roster
from fedscreen.results.records import Answered
from fedscreen.tables.dataset import Needs

_DAY_SECONDS = 86_400
_LOOK_SECONDS = 2.0  # between looks at the settings, while nobody calls
_STOPPING_SECONDS = 15.0  # for running jobs to tell their partners, and to write their last lines


class Service:
    def __init__(
        self, load: Callable[[], Party], frame: Any, observer: Observer, jobs: int | None
    ) -> None:
        """`load` gives the settings as they are on disk, each time."""
        self._frame = frame
        self._observer = observer
        self._jobs = jobs
        self._roster = Roster(load, observer)
        self._allowance = Allowance(jobs)
        self._enough = threading.Event()  # take no more jobs
        self._stopping = threading.Event()  # and end those that are running
        self._holding = Holding(frame, self._raise_if_stopping)
        self._threads: list[threading.Thread] = []
        self._answered: list[Answered] = []
        self._failure: FedscreenError | None = None
        self._was_a_job_stopped = False

    def run(self) -> list[Answered]:
        """Until the allowance is spent. The last failure of a job that counted is then raised."""
        try:
            # Copies of the data overlap, so none of them may be the one to lift this limit.
            with threadpool_limits(1), closing(self._holding):
                self._prepare()
                self._serve()
        except Terminated:
            if self._was_a_job_stopped or any(thread.is_alive() for thread in self._threads):
                raise
            self._observer.note("Stopped, with no job running.")
            return self._answered
        if self._failure:
            raise self._failure
        return self._answered

    def _prepare(self) -> None:
        """Check all that can be checked alone. A fault stops `serve` only if nobody is left."""
        partners = self._roster.partners
        faults = {}
        with self._holding_for(partners[0].settings) as holding:
            for partner in partners:
                observer = self._observer.about(partner.name)
                self._introduce(partner, observer)
                try:
                    audit.check_writable(partner.settings.audit_log)
                    aliases = partner.credentials.peer.aliases
                    participant.quota_of(partner.settings, aliases).check_writable()
                    holding.check(partner.settings, observer, Needs())
                except FedscreenError as fault:
                    faults[partner.name] = fault
        if len(faults) == len(partners):
            raise faults[partners[0].name]
        for name, each in faults.items():
            _warn(self._observer.about(name), str(each))

    def _introduce(self, partner: Partner, observer: Observer) -> None:
        policy = partner.settings.policy
        allowed = ", ".join(policy.allow) or "nothing, so every job is refused"
        observer.note(f"The policy allows: {allowed}.")
        if not (policy.is_standing or self._jobs):
            observer.note("It sets neither expires nor max_jobs, so one job is answered.")
        meeting.warn_of_expiry(partner.link, observer)

    def _serve(self) -> None:
        link = self._roster.partners[0].link
        with closing(route.open_end(link, self._roster.credentials, self._observer)) as end:
            for partner in self._roster.partners:
                route.announce(end, partner.credentials, self._observer.about(partner.name))
            for watch in (self._follow_settings, self._warn_daily):
                threading.Thread(target=watch, daemon=True).start()
            try:
                for call in end.jobs(self._enough):
                    thread = threading.Thread(target=self._attend, args=(end, call), daemon=True)
                    self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
                    thread.start()
            finally:
                self._stopping.set()
                deadline = time.monotonic() + _STOPPING_SECONDS
                for thread in filter(threading.Thread.is_alive, self._threads):
                    thread.join(max(deadline - time.monotonic(), 0))

    def _follow_settings(self) -> None:
        """So a fault is logged when it is made, and the partners last known are the latest."""
        while not self._stopping.wait(_LOOK_SECONDS):
            self._roster.refresh()

    def _warn_daily(self) -> None:
        """A month can pass with no job."""
        while not self._stopping.wait(_DAY_SECONDS):
            try:
                for partner in self._roster.partners:
                    meeting.warn_of_expiry(partner.link, self._observer.about(partner.name))
            except FedscreenError as fault:
                _warn(self._observer, str(fault))

    def _attend(self, end: route.End, call: network.Job) -> None:
        try:
            self._roster.refresh()
            if partner := self._roster.find(call.certificate):
                self._answer(end, call, partner)
            else:
                self._turn_away(end, call)
        finally:
            call.is_over.set()
            _give_memory_back()

    def _turn_away(self, end: route.End, call: network.Job) -> None:
        shown = certificates.fingerprint(call.certificate)
        refusal = RefusedError(f"Refused a job, as {shown} is no longer pinned.", Cause.CHANGED)
        self._observer.warn(str(refusal))
        with end.pipe(call, 0, Observer()) as pipe:
            Channel(pipe, "participant", ()).close(refusal)

    def _answer(self, end: route.End, call: network.Job, partner: Partner) -> None:
        observer = self._observer.about(partner.name)
        has_a_place = False

        @contextmanager
        def pipe() -> Iterator[Pipe]:
            with end.pipe(call, partner.link.patience, observer) as opened:
                opened.interrupted = self._stopping
                yield opened

        def confirm() -> None:
            self._roster.confirm(partner, call.certificate)
            meeting.warn_of_expiry(partner.link, observer)
            self._allowance.require(partner)

        def start() -> None:
            nonlocal has_a_place
            self._roster.confirm(partner, call.certificate)
            self._allowance.take(partner)
            has_a_place = True

        way = route.through(pipe, partner.link, partner.credentials)
        way = replace(way, peer_fingerprint=certificates.fingerprint(call.certificate))
        job = participant.Job(partner.settings, way, observer, confirm)
        job.trail.before_start = start
        failure = self._outcome(job)
        if has_a_place:
            self._allowance.settle(partner, job.trail.is_charged)
        if failure and job.trail.is_charged:
            self._failure = failure
        if self._allowance.is_spent(self._roster.partners):
            self._enough.set()
        if failure and not (self._enough.is_set() and failure is self._failure):
            more = "" if self._stopping.is_set() else " Still waiting for a job."
            _warn(observer, f"{failure}{more}")

    def _outcome(self, job: participant.Job) -> FedscreenError | None:
        """Run a job. Whatever goes wrong in it, other partners are still served."""
        try:
            with self._holding_for(job.settings) as holding:
                self._answered.append(job.answer(holding))
        except (Exception, KeyboardInterrupt) as error:
            if os.environ.get("FEDSCREEN_DEBUG"):
                traceback.print_exc()
            self._was_a_job_stopped |= isinstance(error, KeyboardInterrupt)
            return explain(error)
        return None

    def _holding_for(self, settings: Party) -> AbstractContextManager[Holding]:
        """Each job runs a query afresh, and no other waits for it."""
        if settings.data.query and self._frame is None:
            return closing(Holding(None, self._raise_if_stopping))
        return nullcontext(self._holding)

    def _raise_if_stopping(self) -> None:
        if self._stopping.is_set():
            raise KeyboardInterrupt


def _give_memory_back() -> None:
    """A job leaves a cache and cycles of buffers, and glibc keeps what each thread has freed."""
    rlwe.public_spectra.cache_clear()
    gc.collect()
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)


def _warn(observer: Observer, text: str) -> None:
    for line in text.split("\n"):
        observer.warn(line)
