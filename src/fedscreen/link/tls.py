"""One connection: frames under TLS 1.3, between two ends that pin each other's certificate.

A frame is its length in four bytes, and then its bytes. TLS works on buffers in memory, and this
file moves them to and from the socket. One thread can then wait to send while another waits to
receive, though OpenSSL lets only one of them use the TLS state at a time.
"""

import math
import secrets
import socket
import ssl
import threading
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from fedscreen.link.certificates import HOST_NAME, Credentials, encrypted_key
from fedscreen.link.channel import MAX_FRAME

SILENCE_SECONDS = 25.0  # without a byte; a dozen of the heartbeats in `line.py`
_LENGTH_BYTES = 4
_HANDSHAKE_FAILURE = bytes([21, 3, 3, 0, 2, 2, 40])  # that alert of TLS, as a plain record
_RECORD_BYTES = 1 << 14  # the most that one record of TLS holds
_BATCH_BYTES = 64 * _RECORD_BYTES  # taken from the socket in one call


def context(credentials: Credentials, *, is_listener: bool) -> ssl.SSLContext:
    """Settings that require TLS 1.3 and trust the pinned certificates alone."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_listener else ssl.PROTOCOL_TLS_CLIENT)
    tls.minimum_version = ssl.TLSVersion.TLSv1_3
    tls.check_hostname = False  # the certificate is the identity, at any address
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # trusted as itself, not as an issuer
    tls.load_verify_locations(cadata=credentials.peer_certificate.decode())
    if is_listener:
        tls.num_tickets = 0  # so that every connection proves its key afresh
    # `ssl` takes a key only from a file. The password of that copy never leaves memory.
    password = secrets.token_hex(32).encode()
    Path(gettempdir()).mkdir(mode=0o700, exist_ok=True)  # it may be scratch, and lost
    with TemporaryDirectory(prefix="fedscreen-") as folder:
        file = Path(folder, "identity.pem")
        file.write_bytes(encrypted_key(credentials.key, password) + credentials.certificate)
        tls.load_cert_chain(file, password=password)
    return tls


class Connection:
    """One thread may send while another receives. Every failure is an `OSError`."""

    def __init__(self, tcp: socket.socket, tls: ssl.SSLContext) -> None:
        self.is_over = threading.Event()
        self._tcp = tcp
        self._deadline = math.inf
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
        is_listener = tls.protocol == ssl.PROTOCOL_TLS_SERVER
        self._tls = tls.wrap_bio(
            self._incoming,
            self._outgoing,
            server_side=is_listener,
            server_hostname=None if is_listener else HOST_NAME,
        )
        self._lock = threading.Lock()  # for the TLS state and its buffers; never held in a wait

    def limit(self, seconds: float) -> None:
        """Fail once so many seconds have passed, as well as after a silence."""
        self._deadline = time.monotonic() + seconds
        self._tcp.settimeout(min(seconds, SILENCE_SECONDS))

    def shake_hands(self, pinned: bytes) -> bytes:
        """The certificate that the other end has proved, which is exactly one of those pinned."""
        self._tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            try:
                self._tls.do_handshake()
                break
            except ssl.SSLWantReadError:
                self._flush()
            except ssl.SSLError:
                if not self._tls.server_side:  # a listener says only what `refuse` does
                    self._flush()
                raise
            self._fill()
        self._flush()
        shown = ssl.DER_cert_to_PEM_cert(self._tls.getpeercert(binary_form=True) or b"").encode()
        # OpenSSL would also accept a certificate that the pinned one had issued.
        if shown not in pinned:
            raise ssl.SSLCertVerificationError("not the pinned certificate")
        return shown

    def refuse(self) -> None:
        """Answer every failed handshake with the same bytes, once its time is up.

        OpenSSL's own alert, or its moment, would tell a caller which certificates are pinned.
        """
        with suppress(OSError):
            while True:
                self._fill()
                self._incoming.read()
        with suppress(OSError):
            self._tcp.send(_HANDSHAKE_FAILURE)

    def send(self, frame: bytes) -> None:
        with self._lock:
            self._tls.write(len(frame).to_bytes(_LENGTH_BYTES))
            unsent = memoryview(frame)
            while unsent:
                unsent = unsent[self._tls.write(unsent) :]
        self._flush()

    def receive(self, most_bytes: int = MAX_FRAME) -> bytes:
        length = int.from_bytes(self._read(_LENGTH_BYTES))
        if length > most_bytes:
            raise ConnectionError("a frame is too long")
        return self._read(length)

    def hang_up(self) -> None:
        """Any thread may call this. It wakes those that wait to send or receive."""
        self.is_over.set()
        with self._lock, suppress(OSError):
            self._tcp.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Free the socket, once no other thread sends or receives."""
        self.hang_up()
        with self._lock:
            self._tcp.close()

    def _read(self, count: int) -> bytes:
        parts = []
        while count:
            try:
                with self._lock:
                    part = self._tls.read(min(count, _RECORD_BYTES))
            except ssl.SSLWantReadError:
                self._fill()
                continue
            if not part:
                raise ConnectionResetError("the other end closed TLS")
            parts.append(part)
            count -= len(part)
        return b"".join(parts)

    def _fill(self) -> None:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        received = self._tcp.recv(_BATCH_BYTES)
        if not received:
            raise ConnectionResetError("the other end hung up")
        with self._lock:
            self._incoming.write(received)

    def _flush(self) -> None:
        with self._lock:
            unsent = memoryview(self._outgoing.read())
        while unsent:
            # A full buffer may only mean a slow link. The receiving thread judges, by silence.
            with suppress(TimeoutError):
                unsent = unsent[self._tcp.send(unsent) :]
