"""How the two sides find each other: one listens and the other connects, whatever their roles.

Every connection opens in the same way, once TLS has shown both pinned certificates:

    listener   the greeting
    connector  a `_Call`: the job's random name, and how many of its frames have arrived
    listener   an `_Answer`: the same count, or that it does not know the job

The connection then carries the job's `Line`. The line's first frame is the listener's admission,
which waits for that partner's last job. So a call with a count of 0 is a new job, and any other
resumes one.
"""

import math
import secrets
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from queue import Empty
from typing import TypeVar

import msgspec

from fedscreen.errors import LinkError, explain
from fedscreen.link import tcp, tls
from fedscreen.link.certificates import Credentials
from fedscreen.link.channel import Pipe
from fedscreen.link.line import Line
from fedscreen.link.refusals import Refusals, reason_for
from fedscreen.link.tls import Connection
from fedscreen.observer import Observer

_GREETING = b"fedscreen link 1"
_ADMISSION = b"\0admitted"
_MOST_OPENING_BYTES = 100  # in a greeting, a call or an answer
_OPENING_SECONDS = 20.0  # for those three
PROOF_SECONDS = 5.0  # for a caller's handshake, and so until it hears of a refusal
MOST_UNPROVEN = 100  # connections in their opening; well under the 256 open files of macOS
_MOST_WAITING = 4  # of one partner's jobs
_RETRY_SECONDS = 0.25
_POLL_SECONDS = 0.1
_RESTART_SECONDS = 3.0  # a partner that still had the job would have resumed it by now
_RESTARTED = "it has restarted without this job"


class _Call(msgspec.Struct):
    job: str
    received: int


class _Answer(msgspec.Struct):
    received: int | None  # None if the job is unknown


@dataclass
class Job:
    name: str
    certificate: bytes = b""  # the one that the other side has proved
    line: Line = field(default_factory=Line)
    since: float = field(default_factory=time.monotonic)
    is_over: threading.Event = field(default_factory=threading.Event)


class Listener:
    """Admits the jobs of pinned partners, one at a time for each. Nobody else gets a pipe.

    Each connection opens on a thread of its own, so one that stalls holds up no other.
    `credentials` is asked afresh for each.
    """

    def __init__(
        self, address: str, credentials: Callable[[], Credentials], observer: Observer
    ) -> None:
        self._credentials = credentials
        self._context = lru_cache(maxsize=1)(partial(tls.context, is_listener=True))
        self._context(credentials())
        self._refusals = Refusals(observer)
        self._closed = threading.Event()
        self._changed = threading.Condition()  # guards the next three
        self._unproven: list[Connection] = []
        self._waiting: list[Job] = []
        self._running: dict[bytes, Job] = {}  # by certificate
        self._server = tcp.listen(address)
        self._server.settimeout(_POLL_SECONDS)
        self.address = f"{address.rpartition(':')[0]}:{self._server.getsockname()[1]}"
        self._acceptor = threading.Thread(target=self._accept_all, daemon=True)
        self._acceptor.start()

    def next_job(self, wait: float) -> Job:
        deadline = time.monotonic() + wait
        while time.monotonic() < deadline:
            if job := self._admit():
                return job
        raise LinkError(
            f"Nobody with the pinned certificate connected to {self.address} within {wait:g} "
            "seconds. Start the other side and compare fingerprints, or raise wait under [link]."
        )

    def jobs(self, enough: threading.Event) -> Iterator[Job]:
        """Each as soon as its partner's last one is over."""
        while not enough.is_set():
            if job := self._admit():
                yield job

    @contextmanager
    def pipe(self, job: Job, patience: float, observer: Observer) -> Iterator[Pipe]:
        try:
            with closing(job.line):
                job.line.pipe.outbox.put(_ADMISSION)
                job.line.watch(lambda _: self._end_if_replaced(job), patience, observer)
                yield job.line.pipe
        finally:
            with self._changed:
                del self._running[job.certificate]
                self._changed.notify()

    def close(self) -> None:
        self._closed.set()
        self._acceptor.join()
        self._server.close()
        with self._changed:
            for connection in self._unproven:
                connection.hang_up()
            for job in self._waiting:
                job.line.close()
        self._refusals.sum_up()

    def _admit(self) -> Job | None:
        with self._changed:
            self._waiting = [job for job in self._waiting if job.line.is_up]
            for job in self._waiting:
                if job.certificate not in self._running:
                    self._waiting.remove(job)
                    self._running[job.certificate] = job
                    return job
            self._changed.wait(_POLL_SECONDS)
        return None

    def _waiting_with(self, certificate: bytes) -> list[Job]:
        return [job for job in self._waiting if job.certificate == certificate and job.line.is_up]

    def _accept_all(self) -> None:
        while not self._closed.is_set():
            self._refusals.sum_up_if_due()
            try:
                self._accept()
            except TimeoutError:
                pass
            except OSError as error:  # such as too many open files or a full disk, which may pass
                self._refusals.add("anyone", str(explain(error)).rstrip("."))
                self._closed.wait(_POLL_SECONDS)

    def _accept(self) -> None:
        plain, (host, *_) = self._server.accept()
        with ExitStack() as unless_opened:
            unless_opened.enter_context(plain)
            credentials = self._credentials()
            connection = Connection(plain, self._context(credentials))
            unless_opened.pop_all()
        with self._changed:
            self._unproven.append(connection)
            # The oldest gives way, or strangers could take every place and keep it.
            for oldest in self._unproven[:-MOST_UNPROVEN]:
                oldest.hang_up()
        arguments = (connection, credentials.peer_certificate, host)
        threading.Thread(target=self._open, args=arguments, daemon=True).start()

    def _open(self, connection: Connection, pinned: bytes, host: str) -> None:
        certificate = None
        try:
            connection.limit(PROOF_SECONDS)
            certificate = connection.shake_hands(pinned)
            connection.limit(_OPENING_SECONDS)
            connection.send(_GREETING)
            call = _receive(connection, _Call)
            with self._changed:
                self._answer(connection, certificate, call)
        except OSError as failure:  # every connection that is refused ends here
            self._refusals.add(host, reason_for(failure))
            if certificate is None:
                connection.refuse()
            connection.close()
        finally:
            with self._changed:
                self._unproven.remove(connection)

    def _answer(self, connection: Connection, certificate: bytes, call: _Call) -> None:
        job = self._running.get(certificate)
        if job is None or job.name != call.job or job.line.pipe.ended.is_set():
            if call.received:
                connection.send(msgspec.msgpack.encode(_Answer(None)))
                raise ConnectionError("it asked to resume a job that has ended")
            if len(self._waiting_with(certificate)) >= _MOST_WAITING:
                raise ConnectionError("too many of its jobs are waiting")
            job = Job(call.job, certificate)
            self._waiting.append(job)
        connection.send(msgspec.msgpack.encode(_Answer(job.line.detach())))
        job.line.attach(connection, call.received)
        self._changed.notify()

    def _end_if_replaced(self, job: Job) -> None:
        """In an outage: end the job if its partner calls about a new one, and not about it."""
        time.sleep(_POLL_SECONDS)
        with self._changed:
            waits = [time.monotonic() - new.since for new in self._waiting_with(job.certificate)]
            if not job.line.is_up and max(waits, default=0) > _RESTART_SECONDS:
                job.line.end(_RESTARTED)


class Connector:
    """Dials the pinned partner for each job, and again after each outage."""

    def __init__(
        self,
        address: str,
        credentials: Callable[[], Credentials],
        observer: Observer,
        proxy: str | None = None,
    ) -> None:
        self.address = address
        self._proxy = tcp.choose_proxy(address, proxy)
        self._credentials = credentials
        self._context = lru_cache(maxsize=1)(partial(tls.context, is_listener=False))
        self._context(credentials())
        self._observer = observer

    def next_job(self, wait: float) -> Job:
        job = Job(secrets.token_hex(16))
        try:
            self._await_admission(job, wait)
        except BaseException:
            job.line.close()
            raise
        return job

    def jobs(self, enough: threading.Event) -> Iterator[Job]:
        """One after another. A refused certificate may yet be put right, on either side."""
        last_told = ""
        while not enough.is_set():
            try:
                job = self.next_job(math.inf)
            except LinkError as error:
                if str(error) != last_told:
                    self._observer.warn(f"{error} Still trying.")
                last_told = str(error)
                time.sleep(1)
            else:
                last_told = ""
                yield job
                while not job.is_over.wait(_POLL_SECONDS):  # in spells, so that Ctrl-C is heard
                    pass

    @contextmanager
    def pipe(self, job: Job, patience: float, observer: Observer) -> Iterator[Pipe]:
        with closing(job.line):
            job.line.watch(lambda left: self._redial(job, left), patience, observer)
            yield job.line.pipe

    def close(self) -> None:
        """It holds nothing between jobs."""

    def _await_admission(self, job: Job, wait: float) -> None:
        """Keep trying while nobody answers. A refused certificate ends it at once."""
        deadline = time.monotonic() + wait
        hint = ""
        while (seconds_left := deadline - time.monotonic()) > 0:
            try:
                if not job.line.is_up:
                    self._dial(job, seconds_left)
                    hint = "It answered, but is busy with another job."
                job.line.pipe.inbox.get(timeout=_POLL_SECONDS)
                return
            except Empty:
                pass
            except (OSError, UnicodeError) as failure:  # the second is for a malformed name
                if refusal := _refusal(failure):
                    raise LinkError(
                        f"{self.address} answered, but a certificate was refused: {refusal}. "
                        "Compare fingerprints with the other side, and check peer_certificate "
                        "on both."
                    ) from None
                hint = _hint(failure) or hint
                time.sleep(_RETRY_SECONDS)
        raise LinkError(
            f"No answer from {self.address} within {wait:g} seconds. Check that the other side "
            f"is running and free, and that no firewall or proxy is in the way. {hint}".strip()
        )

    def _redial(self, job: Job, seconds_left: float) -> None:
        with suppress(OSError):
            self._dial(job, seconds_left)
            return
        time.sleep(_RETRY_SECONDS)

    def _dial(self, job: Job, seconds_left: float) -> None:
        """One try, after which the job's line is up, or has ended."""
        seconds = min(seconds_left, _OPENING_SECONDS)
        credentials = self._credentials()
        context = self._context(credentials)
        connection = Connection(tcp.dial(self.address, self._proxy, seconds), context)
        try:
            connection.limit(seconds)
            job.certificate = connection.shake_hands(credentials.peer_certificate)
            _await_greeting(connection)
            connection.send(msgspec.msgpack.encode(_Call(job.name, job.line.detach())))
            answer = _receive(connection, _Answer)
            if answer.received is None:
                job.line.end(_RESTARTED)
                raise ConnectionError("no such job")
            job.line.attach(connection, answer.received)
        except BaseException:
            connection.close()
            raise


class _NoGreetingError(OSError):
    """The partner proved its certificate, and then did not greet us."""


class _NotAcceptedError(OSError):
    """The partner proved its certificate, and refused ours."""


_Opening = TypeVar("_Opening", _Call, _Answer)


def _receive(connection: Connection, expected: type[_Opening]) -> _Opening:
    try:
        return msgspec.msgpack.decode(connection.receive(_MOST_OPENING_BYTES), type=expected)
    except (msgspec.DecodeError, UnicodeError):
        raise ConnectionError("a malformed opening") from None


def _await_greeting(connection: Connection) -> None:
    """Under TLS 1.3, this is also where we hear that the listener refuses our certificate."""
    try:
        if connection.receive(_MOST_OPENING_BYTES) == _GREETING:
            return
    except ssl.SSLError:
        raise _NotAcceptedError from None
    except ConnectionError:
        pass
    raise _NoGreetingError


def _refusal(failure: Exception) -> str | None:
    """Whose certificate was refused, if that is what failed."""
    if isinstance(failure, ssl.SSLCertVerificationError):
        if "expired" in str(failure) or "not yet valid" in str(failure):
            return "its own is out of date, by this machine's clock"
        return "its own is not the one pinned here"
    if isinstance(failure, _NotAcceptedError):
        return "this side's is not the one pinned there, or is out of date by that machine's clock"
    return None


def _hint(failure: Exception) -> str:
    """A sentence on why a try failed, if there is more to say than that nobody answered."""
    match failure:
        case tcp.ProxyError():
            return str(failure)
        case _NoGreetingError():
            return "It has the right certificate, but may run an older release of fedscreen."
        case ssl.SSLError():
            return "What answered does not speak TLS 1.3."
        case ConnectionResetError() | BrokenPipeError():
            return "The connection was closed early, as by a proxy that refuses it."
        case socket.gaierror() | UnicodeError():
            return "Its name could not be resolved."
    return ""
