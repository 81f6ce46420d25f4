"""One two-way gRPC stream of raw frames, under mutual TLS with pinned certificates."""

import os
import queue
import re
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

# gRPC reads these as it loads. Its own log lines would bury our messages, and we never fork.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

import grpc

from fedscreen.link.certificates import HOST_NAME, Credentials, fingerprint
from fedscreen.link.channel import MAX_FRAME, Pipe, lost
from fedscreen.model.errors import InputError, LinkError
from fedscreen.model.settings import is_loopback

_SERVICE, _METHOD = "fedscreen.Link", "Job"
_ACCEPTED = b"accepted"
_POLL_SECONDS = 0.1
# gRPC's own threads answer pings, so a busy peer stays connected and a frozen one does not.
_OPTIONS: list[tuple[str, int | str]] = [
    ("grpc.keepalive_time_ms", 4_000),
    ("grpc.keepalive_timeout_ms", 15_000),
    ("grpc.http2.ping_timeout_ms", 15_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.max_ping_strikes", 0),
    ("grpc.max_receive_message_length", MAX_FRAME),
    ("grpc.so_reuseport", 0),
    ("grpc.enable_retries", 0),
]
_UNANSWERED = re.compile("failed to connect|resol|DNS")
# A certificate that the listener rejects shows only as a socket closed after the handshake.
_REFUSED = re.compile(r"CERTIFICATE|^(?!.*Handshake).*(Socket closed|reset by peer|Broken pipe)")


class Listener:
    """Accepts the pinned peer, one job at a time. Nobody else reaches `pipe`."""

    def __init__(self, address: str, credentials: Credentials) -> None:
        self._pinned = fingerprint(credentials.peer_certificate)
        self._waiting: queue.Queue[Pipe] = queue.Queue()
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
                pipe = self._waiting.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if not pipe.ended.is_set():
                pipe.outbox.put(_ACCEPTED)
                yield pipe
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
        pipe, over = Pipe(), threading.Event()
        context.add_callback(over.set)
        threading.Thread(target=_read, args=(frames, pipe, over), daemon=True).start()
        self._waiting.put(pipe)
        yield from _written(pipe, over)


class Connector:
    def __init__(self, address: str, credentials: Credentials, proxy: str | None = None) -> None:
        self.address = address
        self._tls = grpc.ssl_channel_credentials(
            credentials.peer_certificate, credentials.key, credentials.certificate
        )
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
        """Keep trying while nobody answers; a refused certificate ends it at once."""
        deadline, proxy = time.monotonic() + wait, None
        while time.monotonic() < deadline:
            with grpc.secure_channel(self.address, self._tls, self._options) as connection:
                pipe, over = Pipe(), threading.Event()
                method: Any = connection.stream_stream(f"/{_SERVICE}/{_METHOD}")
                call = method(_written(pipe, over))
                threading.Thread(target=_read, args=(call, pipe, over), daemon=True).start()
                try:
                    if call.add_callback(over.set) and _accepted(pipe, deadline):
                        yield pipe
                        return
                    if call.done():
                        self._check_refusal(call)
                        proxy = re.search(r"HTTP proxy returned response code \d+", call.details())
                finally:
                    over.set()
            time.sleep(0.25)
        raise LinkError(
            f"No answer from {self.address} within {wait:g} seconds. Check that the other side "
            "is running and free, and that no firewall or proxy is in the way."
            + (f" The {proxy[0]}." if proxy else "")
        )

    def _check_refusal(self, call: grpc.Call) -> None:
        """Raise unless nobody answered at all."""
        is_unanswered = _UNANSWERED.search(call.details())
        if call.code() == grpc.StatusCode.UNAUTHENTICATED or (
            is_unanswered and _REFUSED.search(call.details())
        ):
            raise LinkError(
                f"{self.address} answered, but a certificate was refused. Compare fingerprints "
                "with the other side, and check peer_certificate on both."
            )
        if not is_unanswered:
            raise lost()


def _accepted(pipe: Pipe, deadline: float) -> bool:
    while time.monotonic() < deadline and not (pipe.ended.is_set() and pipe.inbox.empty()):
        with suppress(queue.Empty):
            return bool(pipe.inbox.get(timeout=_POLL_SECONDS) == _ACCEPTED)
    return False


def _read(frames: Iterator[bytes], pipe: Pipe, over: threading.Event) -> None:
    try:
        for frame in frames:
            while True:
                with suppress(queue.Full):
                    pipe.inbox.put(frame, timeout=_POLL_SECONDS)
                    break
                if over.is_set():
                    return
    except grpc.RpcError:
        pass  # the channel reports it, once the frames that did arrive are read
    finally:
        pipe.ended.set()


def _written(pipe: Pipe, over: threading.Event) -> Iterator[bytes]:
    while not over.is_set():
        try:
            frame = pipe.outbox.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            continue
        if frame is None:
            return
        yield frame
