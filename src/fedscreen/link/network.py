"""Two-way gRPC streams of raw frames, under mutual TLS with pinned certificates.

A call names its job, so that after an outage a new one can take up the same `Line`.
"""

import os
import queue
import re
import secrets
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

# gRPC reads these as it loads. Its own log lines would bury our messages, and we never fork.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

import grpc

from fedscreen.config.settings import PATIENCE, is_loopback
from fedscreen.errors import InputError, LinkError
from fedscreen.link.certificates import HOST_NAME, Credentials, fingerprint
from fedscreen.link.channel import MAX_FRAME, Pipe
from fedscreen.link.line import Connection, Line
from fedscreen.observer import Observer

_SERVICE, _METHOD = "fedscreen.Link", "Job"
_ACCEPTED = b"accepted"
_POLL_SECONDS, _DIAL_SECONDS, _RESTART_SECONDS = 0.1, 10.0, 3.0
_RESTARTED = "it has restarted without this job"
_OPTIONS: list[tuple[str, int | str]] = [
    ("grpc.keepalive_time_ms", 20_000),  # for a caller that waits its turn behind a firewall
    ("grpc.keepalive_timeout_ms", 3_600_000),  # a ping waits behind the data, so `Line` judges
    ("grpc.http2.ping_timeout_ms", 3_600_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.max_ping_strikes", 0),
    ("grpc.max_receive_message_length", MAX_FRAME),
    ("grpc.so_reuseport", 0),
    ("grpc.enable_retries", 0),
]
_HUNG_UP = re.compile(
    r"^(?!.*Handshake)failed to connect.*(Socket closed|reset by peer|Broken pipe)"
)


@dataclass(frozen=True)
class _Caller:
    job: str
    line: Line
    since: float = field(default_factory=time.monotonic)
    is_admitted: threading.Event = field(default_factory=threading.Event)


class Listener:
    """Accepts the pinned peer, one job at a time. Nobody else reaches `pipe`."""

    def __init__(
        self,
        address: str,
        credentials: Credentials,
        patience: float = PATIENCE,
        observer: Observer | None = None,
    ) -> None:
        self._pinned = fingerprint(credentials.peer_certificate)
        self._new_line = partial(Line, patience, observer or Observer())
        self._waiting: queue.Queue[_Caller] = queue.Queue()
        self._current: _Caller | None = None
        handlers: dict[str, Any] = {_METHOD: grpc.stream_stream_rpc_method_handler(self._handle)}
        self._server = grpc.server(
            ThreadPoolExecutor(4),
            [grpc.method_handlers_generic_handler(_SERVICE, handlers)],
            options=_OPTIONS,
            maximum_concurrent_rpcs=4,
        )
        tls = grpc.ssl_server_credentials(
            [(credentials.key, credentials.certificate)],
            root_certificates=credentials.peer_certificate,
            require_client_auth=True,
        )
        try:
            port = self._server.add_secure_port(address, tls)
        except RuntimeError:
            raise InputError(
                f"Cannot listen on {address}: the port is in use, or the address is not this "
                "machine's. Change listen under [link]."
            ) from None
        self.address = f"{address.rpartition(':')[0]}:{port}"
        self._server.start()

    @contextmanager
    def pipe(self, wait: float) -> Iterator[Pipe]:
        deadline = time.monotonic() + wait
        while time.monotonic() < deadline:
            try:
                caller = self._waiting.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if caller.line.is_up:
                self._current = caller
                caller.is_admitted.set()
                caller.line.watch(partial(self._end_if_replaced, caller.line))
                with closing(caller.line):
                    try:
                        yield caller.line.pipe
                    finally:
                        self._current = None
                return
        raise LinkError(
            f"Nobody with the pinned certificate connected to {self.address} within {wait:g} "
            "seconds. Start the other side and compare fingerprints, or raise wait under [link]."
        )

    def close(self) -> None:
        self._server.stop(grace=1).wait()

    def _handle(self, frames: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        peer: Any = context.auth_context()
        shown = [fingerprint(pem) for pem in peer.get("x509_pem_cert", ())]
        if shown != [self._pinned] or list(peer.get("ssl_tls_version", ())) != [b"TLSv1.3"]:
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "the pinned certificate and TLS 1.3")
        told: Any = dict(context.invocation_metadata())
        caller, connection = self._current, Connection()
        if caller is None or caller.job != told.get("job") or caller.line.pipe.ended.is_set():
            if "held" in told:
                context.abort(grpc.StatusCode.NOT_FOUND, "no such job")
            caller = _Caller(told.get("job", ""), self._new_line())
        if not context.add_callback(connection.over.set):
            return  # a call that was given up while this side was busy
        held = caller.line.attach(connection)
        threading.Thread(target=_read, args=(caller.line, connection, frames), daemon=True).start()
        if caller is not self._current:
            self._waiting.put(caller)
        while not caller.is_admitted.wait(_POLL_SECONDS):
            if connection.over.is_set():
                return
        yield _ACCEPTED + (held.to_bytes(8) if "held" in told else b"")
        yield from caller.line.outgoing(connection, int(told.get("held", 0)))

    def _end_if_replaced(self, line: Line) -> None:
        """The peer calls about a new job, and not about this one."""
        patient = time.monotonic() - _RESTART_SECONDS
        if any(other.line.is_up and other.since < patient for other in list(self._waiting.queue)):
            line.end(_RESTARTED)


class Connector:
    def __init__(
        self,
        address: str,
        credentials: Credentials,
        proxy: str | None = None,
        patience: float = PATIENCE,
        observer: Observer | None = None,
    ) -> None:
        self._new_line = partial(Line, patience, observer or Observer())
        self.address = address
        self._tls = grpc.ssl_channel_credentials(
            credentials.peer_certificate, credentials.key, credentials.certificate
        )
        self._distrust = grpc.ssl_channel_credentials(credentials.certificate)
        self._options = [
            *_OPTIONS,
            ("grpc.ssl_target_name_override", HOST_NAME),
            ("grpc.use_local_subchannel_pool", 1),  # or a retry inherits the last one's back-off
        ]
        if proxy:
            self._options.append(("grpc.http_proxy", proxy))
        elif is_loopback(address):
            self._options.append(("grpc.enable_http_proxy", 0))

    @contextmanager
    def pipe(self, wait: float) -> Iterator[Pipe]:
        """Keep trying while nobody answers; a certificate refused twice ends it."""
        deadline, job, line, failure = (
            time.monotonic() + wait,
            secrets.token_hex(16),
            self._new_line(),
            None,
        )
        with closing(line):
            while not line.is_up:
                if time.monotonic() > deadline:
                    raise self._unanswered(wait, failure)
                earlier, failure = failure, self._dial(line, job, deadline, is_resuming=False)
                if failure and earlier and self._is_refusal(earlier) and self._is_refusal(failure):
                    raise LinkError(
                        f"{self.address} answered, but a certificate was refused. Compare "
                        "fingerprints with the other side, and check peer_certificate on both."
                    )
                time.sleep(0.25 * bool(failure))
            line.watch(partial(self._redial, line, job))
            yield line.pipe

    def _redial(self, line: Line, job: str) -> None:
        failure = self._dial(line, job, time.monotonic() + _DIAL_SECONDS, is_resuming=True)
        if failure and failure.code() == grpc.StatusCode.NOT_FOUND:
            line.end(_RESTARTED)
        elif failure:
            time.sleep(0.4)

    def _dial(self, line: Line, job: str, deadline: float, is_resuming: bool) -> grpc.Call | None:
        """One try. It gives the call if that failed; the line is up if it was accepted."""
        connection, answer = Connection(), Future[int]()
        channel = grpc.secure_channel(self.address, self._tls, self._options)

        def outgoing() -> Iterator[bytes]:
            with suppress(CancelledError):
                yield from line.outgoing(connection, answer.result())

        method: Any = channel.stream_stream(f"/{_SERVICE}/{_METHOD}")
        held = line.attach(None)
        call = method(outgoing(), metadata=[("job", job), *[("held", str(held))] * is_resuming])
        timer = threading.Timer(
            min(deadline - time.monotonic(), threading.TIMEOUT_MAX), call.cancel
        )
        timer.daemon = True
        timer.start()
        try:
            first = next(call, b"")
        except grpc.RpcError:
            first = b""
        finally:
            timer.cancel()
        if not first.startswith(_ACCEPTED):
            answer.cancel()
            channel.close()
            failed: grpc.Call = call
            return None if call.cancelled() else failed
        line.attach(connection)
        answer.set_result(int.from_bytes(first[len(_ACCEPTED) :]))
        threading.Thread(target=_read, args=(line, connection, call), daemon=True).start()
        threading.Thread(target=_hang_up, args=(connection, channel), daemon=True).start()
        return None

    def _is_refusal(self, call: grpc.Call) -> bool:
        if call.code() == grpc.StatusCode.UNAUTHENTICATED or "CERTIFICATE" in call.details():
            return True
        if not _HUNG_UP.search(call.details()):
            return False
        # A listener that rejects us just hangs up, and so may a proxy. Only the listener would show
        # a certificate first, which a call that trusts nobody else fails on.
        with grpc.secure_channel(self.address, self._distrust, self._options) as channel:
            try:
                method: Any = channel.unary_unary(f"/{_SERVICE}/{_METHOD}")
                method(b"", timeout=_DIAL_SECONDS)
            except grpc.RpcError as error:
                return "CERTIFICATE" in str(error)
        return False

    def _unanswered(self, wait: float, call: grpc.Call | None) -> LinkError:
        details, hint = call.details() if call else "", ""
        if answer := re.search(r"HTTP proxy returned response code \d+", details):
            hint = f" The {answer[0]}."
        elif _HUNG_UP.search(details):
            hint = " The connection was closed before TLS began, as by a proxy that refuses it."
        return LinkError(
            f"No answer from {self.address} within {wait:g} seconds. Check that the other side "
            f"is running and free, and that no firewall or proxy is in the way.{hint}"
        )


def _read(line: Line, connection: Connection, frames: Iterator[bytes]) -> None:
    with suppress(grpc.RpcError):
        line.take_in(connection, frames)
    connection.over.set()


def _hang_up(connection: Connection, channel: grpc.Channel) -> None:
    connection.over.wait()
    channel.close()
