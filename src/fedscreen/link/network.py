"""How the two sides find each other: one listens and the other connects, whatever their roles.

Every connection opens in the same way, once TLS has shown both pinned certificates:

    listener   the greeting
    connector  a `_Call`: the job's random name, and how many of its frames have arrived
    listener   an `_Answer`: the same count, or that it does not know the job

The connection then carries the job's `Line`. The line's first frame is the listener's admission,
which waits until it is free. So a call with a count of 0 is a new job, and any other resumes one.
"""

import secrets
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from queue import Empty
from typing import TypeVar

import msgspec

from fedscreen.errors import LinkError
from fedscreen.link import tcp, tls
from fedscreen.link.certificates import Credentials
from fedscreen.link.channel import Pipe
from fedscreen.link.line import Line
from fedscreen.link.tls import Connection
from fedscreen.observer import Observer

_GREETING = b"fedscreen link 1"
_ADMISSION = b"\0admitted"
_MOST_OPENING_BYTES = 100  # in a greeting, a call or an answer
_OPENING_SECONDS = 20.0  # for the handshake and those three
MOST_UNPROVEN = 100  # connections in their opening; well under the 256 open files of macOS
_MOST_WAITING = 4  # jobs that wait their turn
_RETRY_SECONDS = 0.25
_POLL_SECONDS = 0.1
_RESTART_SECONDS = 3.0  # a partner that still had the job would have resumed it by now
_RESTARTED = "it has restarted without this job"


class _Call(msgspec.Struct):
    job: str
    received: int


class _Answer(msgspec.Struct):
    received: int | None  # None if the job is unknown


@dataclass(frozen=True)
class _Job:
    name: str
    line: Line = field(default_factory=Line)
    since: float = field(default_factory=time.monotonic)


class Listener:
    """Admits the pinned partner's jobs, one at a time. Nobody else reaches `pipe`.

    Each connection opens on a thread of its own, so one that stalls holds up no other.
    """

    def __init__(
        self, address: str, credentials: Credentials, *, patience: float, observer: Observer
    ) -> None:
        self._pinned = credentials.peer_certificate
        self._tls = tls.context(credentials, is_listener=True)
        self._patience = patience
        self._observer = observer
        self._closed = threading.Event()
        self._changed = threading.Condition()  # guards the next three
        self._unproven: list[Connection] = []
        self._waiting: list[_Job] = []
        self._running: _Job | None = None
        self._server = tcp.listen(address)
        self._server.settimeout(_POLL_SECONDS)
        self.address = f"{address.rpartition(':')[0]}:{self._server.getsockname()[1]}"
        self._acceptor = threading.Thread(target=self._accept_all, daemon=True)
        self._acceptor.start()

    @contextmanager
    def pipe(self, wait: float) -> Iterator[Pipe]:
        """The next job's pipe, within `wait` seconds."""
        line = self._admit(wait).line
        with closing(line):
            line.pipe.outbox.put(_ADMISSION)
            line.watch(lambda _: self._end_if_replaced(line), self._patience, self._observer)
            yield line.pipe

    def close(self) -> None:
        self._closed.set()
        self._acceptor.join()
        self._server.close()
        with self._changed:
            for connection in self._unproven:
                connection.hang_up()
            for job in self._waiting:
                job.line.close()

    def _admit(self, wait: float) -> _Job:
        deadline = time.monotonic() + wait
        with self._changed:
            self._running = None
            while time.monotonic() < deadline:
                if self._still_waiting():
                    self._running = self._waiting.pop(0)
                    return self._running
                self._changed.wait(_POLL_SECONDS)
        raise LinkError(
            f"Nobody with the pinned certificate connected to {self.address} within {wait:g} "
            "seconds. Start the other side and compare fingerprints, or raise wait under [link]."
        )

    def _still_waiting(self) -> list[_Job]:
        self._waiting = [job for job in self._waiting if job.line.is_up]
        return self._waiting

    def _accept_all(self) -> None:
        while not self._closed.is_set():
            try:
                connection = Connection(self._server.accept()[0], self._tls)
            except TimeoutError:
                continue
            except OSError:  # such as too many open files, which may pass
                self._closed.wait(_POLL_SECONDS)
                continue
            with self._changed:
                self._unproven.append(connection)
                # The oldest gives way, or strangers could take every place and keep it.
                for oldest in self._unproven[:-MOST_UNPROVEN]:
                    oldest.hang_up()
            threading.Thread(target=self._open, args=(connection,), daemon=True).start()

    def _open(self, connection: Connection) -> None:
        try:
            connection.limit(_OPENING_SECONDS)
            connection.shake_hands(self._pinned)
            connection.send(_GREETING)
            call = _receive(connection, _Call)
            with self._changed:
                self._answer(connection, call)
        except OSError:  # every connection that is refused ends here
            connection.close()
        finally:
            with self._changed:
                self._unproven.remove(connection)

    def _answer(self, connection: Connection, call: _Call) -> None:
        job = self._running
        if job is None or job.name != call.job or job.line.pipe.ended.is_set():
            if call.received:
                connection.send(msgspec.msgpack.encode(_Answer(None)))
                raise ConnectionError("no such job")
            if len(self._still_waiting()) >= _MOST_WAITING:
                raise ConnectionError("too many jobs are waiting")
            job = _Job(call.job)
            self._waiting.append(job)
        connection.send(msgspec.msgpack.encode(_Answer(job.line.detach())))
        job.line.attach(connection, call.received)
        self._changed.notify()

    def _end_if_replaced(self, line: Line) -> None:
        """In an outage: end the job if the partner calls about a new one, and not about it."""
        time.sleep(_POLL_SECONDS)
        with self._changed:
            waits = [time.monotonic() - job.since for job in self._still_waiting()]
            if not line.is_up and max(waits, default=0) > _RESTART_SECONDS:
                line.end(_RESTARTED)


class Connector:
    """Dials the pinned partner for each job, and again after each outage."""

    def __init__(
        self,
        address: str,
        credentials: Credentials,
        *,
        proxy: str | None = None,
        patience: float,
        observer: Observer,
    ) -> None:
        self.address = address
        self._proxy = tcp.choose_proxy(address, proxy)
        self._pinned = credentials.peer_certificate
        self._tls = tls.context(credentials, is_listener=False)
        self._patience = patience
        self._observer = observer

    @contextmanager
    def pipe(self, wait: float) -> Iterator[Pipe]:
        """A new job's pipe, within `wait` seconds."""
        job = _Job(secrets.token_hex(16))
        with closing(job.line):
            self._await_admission(job, wait)
            job.line.watch(lambda left: self._redial(job, left), self._patience, self._observer)
            yield job.line.pipe

    def _await_admission(self, job: _Job, wait: float) -> None:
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

    def _redial(self, job: _Job, seconds_left: float) -> None:
        with suppress(OSError):
            self._dial(job, seconds_left)
            return
        time.sleep(_RETRY_SECONDS)

    def _dial(self, job: _Job, seconds_left: float) -> None:
        """One try, after which the job's line is up, or has ended."""
        seconds = min(seconds_left, _OPENING_SECONDS)
        connection = Connection(tcp.dial(self.address, self._proxy, seconds), self._tls)
        try:
            connection.limit(seconds)
            connection.shake_hands(self._pinned)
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


_Opening = TypeVar("_Opening", _Call, _Answer)


def _receive(connection: Connection, expected: type[_Opening]) -> _Opening:
    try:
        return msgspec.msgpack.decode(connection.receive(_MOST_OPENING_BYTES), type=expected)
    except (msgspec.DecodeError, UnicodeError):
        raise ConnectionError("a malformed opening") from None


def _await_greeting(connection: Connection) -> None:
    """Under TLS 1.3, this is also where we hear that the listener refuses our certificate."""
    with suppress(ConnectionError):
        if connection.receive(_MOST_OPENING_BYTES) == _GREETING:
            return
    raise _NoGreetingError


def _refusal(failure: Exception) -> str | None:
    """Whose certificate was refused, if that is what failed."""
    if isinstance(failure, ssl.SSLCertVerificationError):
        if "expired" in str(failure) or "not yet valid" in str(failure):
            return "its own is out of date, by this machine's clock"
        return "its own is not the one pinned here"
    if isinstance(failure, ssl.SSLError):
        alert = str(failure.reason)
        if "CERTIFICATE_EXPIRED" in alert:
            return "this side's is out of date, by that machine's clock"
        if "CERTIFICATE" in alert or "UNKNOWN_CA" in alert:
            return "this side's is not the one pinned there"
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
