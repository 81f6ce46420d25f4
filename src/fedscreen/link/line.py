"""A job's frames, carried over one connection after another.

Each side keeps what it has sent until the other has taken it. After an outage both say how many
frames they have received, and the rest are sent again byte for byte. The protocols above see no
gap and are never rewound, so no pad is used twice.

A receipt says how many frames the job has taken from its inbox. It frees the sender's copies,
lets it send more, and serves as the heartbeat.
"""

import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress

from fedscreen.link.channel import MAX_FRAME, Pipe
from fedscreen.link.tls import Connection
from fedscreen.observer import Observer

WINDOW = 32 << 20  # bytes sent and not yet taken
_RECEIPT_EVERY = WINDOW // 8  # bytes taken, so that a sender seldom finds its window full
_FRAME_COST = 1 << 12  # added to each length, so that the window also bounds the number of frames
_OUTBOX_FRAMES = 32
# A side that is closing sends its whole outbox and its last few frames, whatever the window.
_MOST_HELD = WINDOW + (_OUTBOX_FRAMES + 8) * MAX_FRAME
_HEARTBEAT_SECONDS = 2.0
_FAREWELL_SECONDS = 2.0
_POLL_SECONDS = 0.1
# A job's frame is a MessagePack array, so none starts like these.
_END = b"\0end"
_RECEIPT = b"\0taken"


class _Outbox(queue.Queue[bytes | None]):
    """Wakes the sending thread for each frame."""

    def __init__(self, wake: threading.Event) -> None:
        super().__init__(_OUTBOX_FRAMES)
        self._wake = wake
        self.is_closing = False

    def _put(self, frame: bytes | None) -> None:
        super()._put(frame)
        self.is_closing |= frame is None
        self._wake.set()


class _Inbox(queue.Queue[bytes]):
    """Counts its bytes, and wakes the sending thread when a receipt is due."""

    def __init__(self, wake: threading.Event) -> None:
        super().__init__()
        self._wake = wake
        self.held = 0
        self.taken_since_receipt = 0

    def _put(self, frame: bytes) -> None:
        super()._put(frame)
        self.held += _cost(frame)

    def _get(self) -> bytes:
        frame = super()._get()
        self.held -= _cost(frame)
        self.taken_since_receipt += _cost(frame)
        if self.taken_since_receipt > _RECEIPT_EVERY:
            self._wake.set()
        return frame


class Line:
    """One side's end. The job uses `pipe`, and `network.py` supplies the connections."""

    def __init__(self) -> None:
        self._wake = threading.Event()
        self._inbox = _Inbox(self._wake)
        self._outbox = _Outbox(self._wake)
        self.pipe = Pipe(self._inbox, self._outbox)
        self._lock = threading.Lock()  # for all that follows
        self._connection: Connection | None = None
        self._kept: deque[bytes] = deque()  # sent, and not yet taken by the other side
        self._kept_cost = 0
        self._taken = 0  # of our frames, by the other side; the first one kept has this number
        self._next_to_send = 0
        self._received = 0

    @property
    def is_up(self) -> bool:
        connection = self._connection
        return connection is not None and not connection.is_over.is_set()

    def detach(self) -> int:
        """Hang up, and give the number of frames received, which is now fixed until `attach`."""
        with self._lock:
            if self._connection:
                self._connection.hang_up()
            return self._received

    def attach(self, connection: Connection, they_received: int) -> None:
        """After `detach`, go on over this connection, from the first frame that they lack."""
        connection.limit(math.inf)
        with self._lock:
            if self.pipe.ended.is_set():
                raise ConnectionError("the job has ended")
            if not self._taken <= they_received <= self._taken + len(self._kept):
                raise ConnectionError("the two sides disagree on what was sent")
            self._connection = connection
            self._next_to_send = they_received
        threading.Thread(target=self._carry, args=(connection,), daemon=True).start()

    def watch(self, mend: Callable[[float], None], patience: float, observer: Observer) -> None:
        """Until the job ends, wait out each outage, calling `mend` with the seconds left."""

        def wait_out() -> None:
            deadline = time.monotonic() + patience
            self.pipe.down.set()
            if patience:
                observer.note(f"The link is down. Waiting up to {patience:g} seconds for it.")
            while not self.pipe.ended.is_set():
                seconds_left = deadline - time.monotonic()
                if self.is_up:
                    self.pipe.down.clear()
                    observer.note("The link is back. The job goes on.")
                    return
                if seconds_left <= 0:
                    self.end(
                        "its process ended or froze, or the network failed for longer than "
                        f"patience under [link] ({patience:g} seconds)"
                    )
                    return
                mend(seconds_left)

        def run() -> None:
            while not self.pipe.ended.wait(_POLL_SECONDS):
                if not self.is_up and not self.pipe.ended.is_set():
                    wait_out()

        threading.Thread(target=run, daemon=True).start()

    def end(self, why: str) -> None:
        """No more frames will come. `why` completes "The link to the other side was lost: "."""
        if not self.pipe.ended.is_set():
            self.pipe.why = why
            self.pipe.ended.set()
            self._wake.set()

    def close(self) -> None:
        """Give the last frames a moment to be taken, and hang up."""
        deadline = time.monotonic() + _FAREWELL_SECONDS
        while self.is_up and (self._kept or self._outbox.qsize()) and time.monotonic() < deadline:
            time.sleep(0.002)
        self.end("this side ended the job")
        self.detach()

    def _carry(self, connection: Connection) -> None:
        """Receive on this thread and send on another, until the connection fails or is silent."""
        sender = threading.Thread(target=self._send_all, args=(connection,), daemon=True)
        with closing(connection):
            sender.start()
            with suppress(OSError):
                while not connection.is_over.is_set():
                    self._take_in(connection, connection.receive())
            connection.hang_up()
            sender.join()

    def _take_in(self, connection: Connection, frame: bytes) -> None:
        with self._lock:
            if connection.is_over.is_set():
                return  # `detach` has already given the count, so this frame will come again
            if frame.startswith(_RECEIPT):
                self._forget(taken=int.from_bytes(frame.removeprefix(_RECEIPT)))
            else:
                self._received += 1
                if frame == _END or self._inbox.held > _MOST_HELD:
                    self.end("the other side ended the job")
                if self.pipe.ended.is_set():
                    self._wake.set()  # the other side awaits the last receipt
                else:
                    self._inbox.put(frame)

    def _forget(self, taken: int) -> None:
        while self._taken < min(taken, self._next_to_send):
            self._kept_cost -= _cost(self._kept.popleft())
            self._taken += 1
        self._wake.set()

    def _send_all(self, connection: Connection) -> None:
        reported = 0
        heartbeat_due = time.monotonic() + _HEARTBEAT_SECONDS
        with suppress(OSError):  # the receiving thread reads what is left, and then fails too
            while not connection.is_over.is_set():
                self._wake.clear()
                if (
                    time.monotonic() > heartbeat_due
                    or self._inbox.taken_since_receipt > _RECEIPT_EVERY
                    or (self.pipe.ended.is_set() and reported < self._received)
                ):
                    reported = self._count_taken()
                    connection.send(_RECEIPT + reported.to_bytes(8))
                    heartbeat_due = time.monotonic() + _HEARTBEAT_SECONDS
                elif (frame := self._next_frame(connection)) is not None:
                    connection.send(frame)
                else:
                    self._wake.wait(_POLL_SECONDS)

    def _count_taken(self) -> int:
        """The number for a receipt. Once the job has ended, every frame counts as taken."""
        with self._lock:
            self._inbox.taken_since_receipt = 0
            return self._received - (0 if self.pipe.ended.is_set() else self._inbox.qsize())

    def _next_frame(self, connection: Connection) -> bytes | None:
        """A kept frame that the other side lacks, or else a new one if the window has room."""
        with self._lock:
            if connection.is_over.is_set():
                return None
            position = self._next_to_send - self._taken
            if position == len(self._kept):
                if self._kept_cost >= WINDOW and not self._outbox.is_closing:
                    return None
                try:
                    frame = self._outbox.get_nowait()
                except queue.Empty:
                    return None
                self._kept.append(_END if frame is None else frame)
                self._kept_cost += _cost(self._kept[-1])
            self._next_to_send += 1
            return self._kept[position]


def _cost(frame: bytes) -> int:
    return len(frame) + _FRAME_COST
