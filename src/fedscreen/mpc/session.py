"""The opening of every job, and what the protocols then share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar, cast

from msgspec import Meta

from fedscreen.config.settings import Role
from fedscreen.crypto.randomness import KEY_BYTES, derive, fresh_key
from fedscreen.errors import Cause, LinkError, ProtocolError
from fedscreen.link.channel import Channel, Message
from fedscreen.observer import Observer
from fedscreen.store.pool import Workers

VERSION = 7
T = TypeVar("T")
_HELLO_SECONDS = 40  # longer than it takes to notice an outage, which stops this clock


class Hello(Message, frozen=True):
    """The protocol version, and random bytes for the public seed

    It is the first message of both sides. Its form never changes, so any two versions can read it.
    """

    version: int
    role: Role
    contribution: Annotated[bytes, Meta(min_length=KEY_BYTES, max_length=KEY_BYTES)]


@dataclass
class Session:
    """One party's end of a job. Both must make the same calls in the same order."""

    channel: Channel
    role: Role
    workers: Workers
    observer: Observer
    _seed: bytes
    _seeds_drawn: int = 0
    _built: dict[Any, Any] = field(default_factory=dict)

    @property
    def initiating(self) -> bool:
        return self.role == "initiator"

    @property
    def job_id(self) -> str:
        """The same on both sides, and chosen by neither."""
        return derive(self._seed, "job ID")[:8].hex()

    def once(self, build: Callable[["Session"], T]) -> T:
        """What serves a whole job, and is set up by both sides when they first need it."""
        if build not in self._built:
            self._built[build] = build(self)
        return cast(T, self._built[build])

    def next_seed(self, purpose: str) -> bytes:
        """A public seed that both sides derive alike, different at every call."""
        self._seeds_drawn += 1
        return derive(self._seed, purpose, self._seeds_drawn)


def greet(channel: Channel, role: Role, workers: Workers, observer: Observer) -> Session:
    """Agree on the version, the roles and a public seed, before anything else is sent."""
    ours = Hello(VERSION, role, fresh_key())
    channel.send(ours)
    theirs = channel.receive(Hello, within=_HELLO_SECONDS)
    if theirs.version != ours.version:
        raise LinkError(
            f"The other side speaks protocol version {theirs.version} and this side "
            f"{ours.version}. Install the same release of fedscreen on both.",
            Cause.VERSION,
        )
    if theirs.role == role:
        raise ProtocolError(f"both sides are the {role}, but exactly one must run `serve`")
    first, second = sorted((ours, theirs), key=lambda hello: hello.role)
    seed = derive(first.contribution, "public seed", second.contribution)
    return Session(channel, role, workers, observer, seed)
