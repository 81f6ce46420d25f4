"""Typed messages and arrays over a pipe of frames.

A frame is the MessagePack of (turn, message). The receiver says what it expects next, so a
message's turn, type, shape and size are checked before anything is allocated for it.
"""

import math
import queue
import threading
import time
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, ClassVar, TypeVar, cast

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import DTypeLike

from fedscreen import errors
from fedscreen.arrays import Array, Words
from fedscreen.config.settings import Output, Role
from fedscreen.errors import Cause, FedscreenError, LinkError, ProtocolError, WithheldError
from fedscreen.link.steps import Sender, Step

MAX_FRAME = 4 << 20
PIECE_BYTES = 1 << 20
_POLL_SECONDS = 0.1
_LINGER_SECONDS = 5.0
PATIENCE_SECONDS = 5.0


class Message(msgspec.Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """Named for its sender and step. The first line of its docstring says what it carries."""

    opens: ClassVar[tuple[str, ...]] = ()  # as in `Step`

    def declared(self) -> Step:
        name = type(self).__name__
        senders: dict[str, Sender] = {"Initiator": "initiator", "Participant": "participant"}
        named = (sender for prefix, sender in senders.items() if name.startswith(prefix))
        carries = (self.__doc__ or "").partition("\n")[0]
        return Step(name, next(named, "either"), carries, self.opens)


class Piece(Message, frozen=True):
    """Part of an array."""

    step: Annotated[str, Meta(max_length=64)]
    shape: Annotated[tuple[int, ...], Meta(max_length=8)]
    data: memoryview


class Abort(Message, frozen=True):
    cause: Cause
    outputs: Annotated[tuple[Output, ...], Meta(max_length=6)] = ()


class Waiting(Message, frozen=True):
    """Sent once in a long wait, and taking no turn. It turns a deadlock into an error."""

    frames_read: int


M = TypeVar("M", bound=Message)


@dataclass
class Pipe:
    """Frames on their way. None in the outbox ends the stream; `ended` says that theirs has."""

    inbox: queue.Queue[Any] = field(default_factory=lambda: queue.Queue(32))
    outbox: queue.Queue[Any] = field(default_factory=lambda: queue.Queue(32))
    ended: threading.Event = field(default_factory=threading.Event)
    why: str = "the other side ended the job"
    down: threading.Event = field(default_factory=threading.Event)  # while an outage is waited out
    # Ctrl-C reaches only the main thread, which passes it on to a job's thread by this.
    interrupted: threading.Event = field(default_factory=threading.Event)


class Channel:
    def __init__(self, pipe: Pipe, role: Role, logged: Container[str]) -> None:
        """`logged` holds what the job's audit log says that it discloses, and grows with it."""
        self._pipe = pipe
        self._role = role
        self._logged = logged
        self._turn_out = 0
        self._turn_in = 0
        self._spoke_last = False
        self._is_closed = False
        self.opened: set[str] = set()  # the outputs of which a result has left
        self.sent = 0
        self.received = 0

    def send(self, message: Message) -> None:
        self._admit(message.declared())
        self._put(message)

    def _admit(self, step: Step) -> None:
        """Nothing leaves but through here. A refusal is a fault in this program."""
        if step.sender not in (self._role, "either"):
            raise RuntimeError(f"'{step.name}' is not the {self._role}'s to send")
        logged = {output for output in step.opens if output in self._logged}
        if step.opens and not logged:
            raise RuntimeError(f"'{step.name}' would open what the audit log does not yet list")
        if step.is_result:
            self.opened |= logged

    def _put(self, message: Message) -> None:
        frame = msgspec.msgpack.encode((self._turn_out, message))
        if len(frame) > MAX_FRAME:
            raise errors.InputError("A message is too large to send. Use fewer or shorter names.")
        while True:
            self.check()
            with suppress(queue.Full):
                self._pipe.outbox.put(frame, timeout=_POLL_SECONDS)
                break
        self._turn_out += 1
        self._spoke_last = True
        self.sent += len(frame)

    def receive(self, expected: type[M], within: float = math.inf) -> M:
        while True:
            frame = self._next_frame(time.monotonic() + within)
            turn, message = _decode(frame, expected)
            if turn != self._turn_in:
                raise ProtocolError(f"{type(message).__name__} came out of turn")
            if not isinstance(message, Waiting):
                self._turn_in += 1
                self._spoke_last = False
                self.received += len(frame)
                return message
            if message.frames_read >= self._turn_out:
                raise ProtocolError("each side is waiting for the other")

    def send_array(self, step: Step, array: Array) -> None:
        self._admit(step)
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        for start in range(0, len(data), PIECE_BYTES):
            self._put(Piece(step.name, array.shape, data[start : start + PIECE_BYTES]))

    def receive_array(self, step: Step, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        array = np.empty(shape, dtype)
        data = array.reshape(-1).view(np.uint8)
        for start in range(0, len(data), PIECE_BYTES):
            piece = self.receive(Piece)
            room = data[start : start + PIECE_BYTES]
            if (piece.step, piece.shape, len(piece.data)) != (step.name, shape, len(room)):
                raise ProtocolError(f"'{step.name}' is missing or has the wrong shape")
            room[:] = np.frombuffer(piece.data, np.uint8)
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ProtocolError(f"'{step.name}' is not finite")
        return array

    def receive_words(self, step: Step) -> Words:
        """The next part of a stream: a vector of whatever length fits one frame."""
        piece = self.receive(Piece)
        if piece.step != step.name or not piece.data or piece.shape != (len(piece.data) / 8,):
            raise ProtocolError(f"'{step.name}' is missing or has the wrong shape")
        return np.frombuffer(piece.data, np.uint64)

    def check(self) -> None:
        """Raise if the other side has gone, with its reason if it left one."""
        if self._pipe.interrupted.is_set():
            raise KeyboardInterrupt
        while self._pipe.ended.is_set():
            with suppress(ProtocolError):
                _decode(self._next_frame(math.inf), Abort)

    def close(self, error: FedscreenError | None = None) -> None:
        """End the stream, after the error's code if there is one, and give it time to arrive."""
        if self._is_closed:
            return
        self._is_closed = True
        if error is not None:
            if self._pipe.outbox.qsize() > 2:  # a backlog would hold up the reason
                _drain(self._pipe.outbox)
            outputs = error.outputs if isinstance(error, WithheldError) else ()
            abort = Abort(error.cause, cast(tuple[Output, ...], outputs))
            self._pipe.outbox.put(msgspec.msgpack.encode((self._turn_out, abort)))
        with suppress(queue.Full):
            self._pipe.outbox.put(None, timeout=_LINGER_SECONDS)
        # The other side's result may hang on our last frame, so that waits out an outage too.
        is_owed = self._spoke_last and error is None
        deadline = math.inf if is_owed else time.monotonic() + _LINGER_SECONDS
        while not self._pipe.ended.wait(0.01) and time.monotonic() < deadline:
            _drain(self._pipe.inbox)
            if is_owed and self._pipe.interrupted.is_set():
                return

    def _next_frame(self, deadline: float) -> bytes:
        patience = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            if self._pipe.interrupted.is_set():
                raise KeyboardInterrupt
            if time.monotonic() > patience and not self._pipe.outbox.full():
                patience = math.inf
                waiting = Waiting(self._turn_in)
                self._pipe.outbox.put(msgspec.msgpack.encode((self._turn_out, waiting)))
            ended = self._pipe.ended.is_set()
            try:
                frame: bytes = self._pipe.inbox.get(block=not ended, timeout=_POLL_SECONDS)
                return frame
            except queue.Empty:
                if ended:
                    raise LinkError(
                        f"The link to the other side was lost: {self._pipe.why}. Run the job "
                        "again when it is back."
                    ) from None
                if self._pipe.down.is_set():  # an outage stops the clock
                    deadline += _POLL_SECONDS
        raise LinkError("The other side connected but did not start the job. Run it again.")


@cache
def _decoder(expected: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(tuple[int, expected | Abort | Waiting])


def _decode(frame: bytes, expected: type[M]) -> tuple[int, M | Waiting]:
    try:
        if len(frame) > MAX_FRAME:
            raise ValueError
        turn, message = _decoder(cast(Any, expected)).decode(frame)
    except (msgspec.DecodeError, ValueError, RecursionError):
        # The decoder's own words may quote the other side's bytes, so they are left out.
        raise ProtocolError(
            f"a valid {getattr(expected, '__name__', 'request')} was expected"
        ) from None
    if isinstance(message, Abort):
        raise errors.heard(message.cause, message.outputs)
    return turn, message


def _drain(frames: queue.Queue[Any]) -> None:
    with suppress(queue.Empty):
        while True:
            frames.get_nowait()
