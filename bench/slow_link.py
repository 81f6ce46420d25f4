"""A relay on loopback that behaves like a link of 100 Mbit/s each way and a 30 ms round trip."""

import queue
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

BYTES_PER_SECOND = 100e6 / 8
DELAY = 0.015
BUFFER_SECONDS = 0.1


@contextmanager
def relay(port: int) -> Iterator[int]:
    """The port to connect to in place of `port`."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=_accept, args=(server, port), daemon=True).start()
        yield server.getsockname()[1]


def _accept(server: socket.socket, port: int) -> None:
    with suppress(OSError):
        while True:
            near = server.accept()[0]
            far = socket.create_connection(("127.0.0.1", port))
            for source, sink in ((near, far), (far, near)):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                line: queue.Queue = queue.Queue()
                threading.Thread(target=_take, args=(source, line), daemon=True).start()
                threading.Thread(target=_deliver, args=(line, sink), daemon=True).start()


def _take(source: socket.socket, line: queue.Queue) -> None:
    free_at = 0.0
    with suppress(OSError):
        while data := source.recv(1 << 16):
            free_at = max(free_at, time.monotonic()) + len(data) / BYTES_PER_SECOND
            line.put((free_at + DELAY, data))
            time.sleep(max(free_at - time.monotonic() - BUFFER_SECONDS, 0))
    line.put(None)


def _deliver(line: queue.Queue, sink: socket.socket) -> None:
    with suppress(OSError):
        for due, data in iter(line.get, None):
            time.sleep(max(due - time.monotonic(), 0))
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
