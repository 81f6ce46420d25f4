"""A job's frames, carried over one connection after another.

Each side keeps what it has sent until the other has taken it. After an outage both say how many
frames they hold, and the rest are sent again byte for byte. The protocols above see no gap and
are never rewound, so no pad is used twice.
"""

import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from fedscreen.link.channel import MAX_FRAME, Pipe
from fedscreen.observer import Observer

WINDOW = 32 << 20  # bytes sent and not yet taken
_FRAME_COST = 1 << 12  # so that the window also bounds the number of small frames
_MOST_HELD = WINDOW + 40 * MAX_FRAME  # a side that is closing sends its backlog regardless
_SILENCE_SECONDS = 25.0  # a megabyte takes 17 at half a megabit
_HEARTBEAT_SECONDS, _POLL_SECONDS, _FAREWELL_SECONDS = 2.0, 0.1, 2.0
# A frame is a MessagePack array, so none starts like these.
_END, _TAKEN = b"\0end", b"\0taken"


@dataclass(frozen=True)
class Connection:
    over: threading.Event = field(default_factory=threading.Event)


class _Outbox(queue.Queue[bytes | None]):
    def __init__(self, wake: threading.Event) -> None:
        super().__init__(32)
        self._wake, self.is_closing = wake, False

    def _put(self, frame: bytes | None) -> None:
        super()._put(frame)
        self.is_closing |= frame is None
        self._wake.set()


class _Inbox(queue.Queue[bytes]):
    def __init__(self, wake: threading.Event) -> None:
        super().__init__()
        self._wake, self.held, self.unreported = wake, 0, 0

    def _put(self, frame: bytes) -> None:
        super()._put(frame)
        self.held += _cost(frame)

    def _get(self) -> bytes:
        frame = super()._get()
        self.held -= _cost(frame)
        self.unreported += _cost(frame)
        if self.unreported > WINDOW // 8:
            self._wake.set()
        return frame


class Line:
    def __init__(self, patience: float, observer: Observer) -> None:
        self._patience, self._observer = patience, observer
        self._wake, self._lock, self._closed = (
            threading.Event(),
            threading.Lock(),
            threading.Event(),
        )
        self._inbox, self._outbox = _Inbox(self._wake), _Outbox(self._wake)
        self.pipe = Pipe(self._inbox, self._outbox)
        self._connection = _none()
        self._kept: deque[bytes] = deque()
        self._kept_cost = self._taken = self._next = self._received = 0
        self._silent_for, self._silence_limit = 0.0, _SILENCE_SECONDS

    @property
    def is_up(self) -> bool:
        return not self._connection.over.is_set()

    def attach(self, connection: Connection | None) -> int:
        """Stop using any earlier connection. Gives the number of frames that have arrived."""
        with self._lock:
            self._connection.over.set()
            self._connection, self._silent_for = connection or _none(), 0.0
            return self._received

    def outgoing(self, connection: Connection, they_hold: int) -> Iterator[bytes]:
        with self._lock:
            if not self._taken <= they_hold <= self._taken + len(self._kept):
                self.end("the two sides disagree on what was sent")
                return
            self._next = they_hold if connection is self._connection else self._next
        reported, last_heartbeat = self._received, time.monotonic()
        while not connection.over.is_set():
            self._wake.clear()
            is_due = time.monotonic() > last_heartbeat + _HEARTBEAT_SECONDS
            has_ended = self.pipe.ended.is_set() and reported < self._received
            if is_due or has_ended or self._inbox.unreported > WINDOW // 8:
                # Also our sign of life. The transport's own pings wait behind a slow upload.
                with self._lock:
                    self._inbox.unreported, last_heartbeat = 0, time.monotonic()
                    waiting = 0 if self.pipe.ended.is_set() else self._inbox.qsize()
                    reported = self._received - waiting
                yield _TAKEN + reported.to_bytes(8)
            elif (frame := self._next_frame(connection)) is not None:
                yield frame
            else:
                self._wake.wait(_POLL_SECONDS)

    def take_in(self, connection: Connection, frames: Iterable[bytes]) -> None:
        for frame in frames:
            with self._lock:
                if connection is not self._connection:
                    return
                self._silent_for = 0.0
                if frame.startswith(_TAKEN):
                    self._forget(int.from_bytes(frame[len(_TAKEN) :][:8]))
                    continue
                self._received += 1
                if frame == _END or self._inbox.held > _MOST_HELD:
                    self.end("the other side ended the job")
                elif not self.pipe.ended.is_set():
                    self._inbox.put(frame)

    def watch(self, mend: Callable[[], None]) -> None:
        """Until the job ends, call `mend` for as long as the line is down and patience lasts."""

        def run() -> None:
            deadline = math.inf
            while not (self._closed.is_set() or self.pipe.ended.is_set()):
                if self.is_up:
                    if deadline < math.inf:
                        self._observer.note("The link is back. The job goes on.")
                    deadline = math.inf
                    self.pipe.down.clear()
                    self._listen()
                elif deadline == math.inf:
                    deadline = time.monotonic() + self._patience
                    self.pipe.down.set()
                    if self._patience:
                        self._observer.note(
                            f"The link is down. Waiting up to {self._patience:g} seconds for it."
                        )
                elif time.monotonic() < deadline:
                    mend()
                    self._closed.wait(0 if self.is_up else _POLL_SECONDS)
                else:
                    self.end(
                        "its process ended or froze, or the network failed for longer than "
                        f"patience under [link] ({self._patience:g} seconds)"
                    )

        threading.Thread(target=run, daemon=True).start()

    def end(self, why: str) -> None:
        if not self.pipe.ended.is_set():
            self.pipe.why = why
            self.pipe.ended.set()
            self._wake.set()

    def close(self) -> None:
        """Give the last frames a moment to be taken, and hang up."""
        deadline = time.monotonic() + _FAREWELL_SECONDS
        while self.is_up and (self._kept or self._outbox.qsize()) and time.monotonic() < deadline:
            time.sleep(0.002)
        self._closed.set()
        self._connection.over.set()
        self._wake.set()

    def _listen(self) -> None:
        """Hang up on silence. It is counted in waits, so that a pause of our own is none."""
        connection = self._connection
        connection.over.wait(_POLL_SECONDS)
        self._silent_for += _POLL_SECONDS
        if self._silent_for > self._silence_limit:
            self._silence_limit *= 1.5  # in case the link is only very slow
            connection.over.set()

    def _next_frame(self, connection: Connection) -> bytes | None:
        with self._lock:
            if connection is not self._connection:
                return None
            if self._next == self._taken + len(self._kept):
                if self._kept_cost >= WINDOW and not self._outbox.is_closing:
                    return None
                try:
                    frame = self._outbox.get_nowait()
                except queue.Empty:
                    return None
                self._kept.append(_END if frame is None else frame)
                self._kept_cost += _cost(self._kept[-1])
            self._next += 1
            return self._kept[self._next - 1 - self._taken]

    def _forget(self, taken: int) -> None:
        while self._taken < min(taken, self._next):
            self._kept_cost -= _cost(self._kept.popleft())
            self._taken += 1
        self._wake.set()


def _none() -> Connection:
    connection = Connection()
    connection.over.set()
    return connection


def _cost(frame: bytes) -> int:
    return len(frame) + _FRAME_COST
