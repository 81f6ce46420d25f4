"""A party's way to the other side, whichever of them listens."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field, replace

from fedscreen.config.settings import Link
from fedscreen.crypto.randomness import derive
from fedscreen.link.certificates import Credentials
from fedscreen.link.channel import Pipe
from fedscreen.link.network import Connector, Listener
from fedscreen.observer import Observer

# How long an initiator waits by default. If it listens, someone may yet have to start the other.
_CONNECT_SECONDS = 20
_LISTEN_SECONDS = 300

End = Listener | Connector


@dataclass(frozen=True)
class Route:
    pipe: Callable[[], AbstractContextManager[Pipe]]  # waits for the other side
    peer_fingerprint: str
    address: str = ""
    secret: bytes = field(default=bytes(32), repr=False)  # ours alone, and lasts as our key does
    is_rehearsal: bool = False
    peer_aliases: frozenset[str] = frozenset()  # what its records are kept under


def open_end(link: Link, credentials: Callable[[], Credentials], observer: Observer) -> End:
    if link.listen:
        return Listener(link.listen, credentials, observer)
    return Connector(link.connect or "", credentials, observer, link.proxy)


def announce(end: End, credentials: Credentials, observer: Observer) -> None:
    theirs = " or ".join(credentials.peer.fingerprints)
    if isinstance(end, Listener):
        observer.note(f"Listening on {end.address} for the certificate {theirs}")
    else:
        observer.note(f"Connecting to {end.address}, which must show the certificate {theirs}")


def through(
    pipe: Callable[[], AbstractContextManager[Pipe]], link: Link, credentials: Credentials
) -> Route:
    # A rehearsal's key has no file and is thrown away. Its noise must repeat, so it uses no key.
    is_rehearsal = not link.key
    key_digest = hashlib.sha256(b"" if is_rehearsal else credentials.key).digest()
    return Route(
        pipe=pipe,
        peer_fingerprint=credentials.peer.fingerprint,
        secret=derive(key_digest, "lasting secret"),
        is_rehearsal=is_rehearsal,
        peer_aliases=credentials.peer.aliases,
    )


@contextmanager
def over_network(link: Link, credentials: Credentials, observer: Observer) -> Iterator[Route]:
    """For one job, for which the other side has `wait` seconds to come."""
    wait = link.wait or (_LISTEN_SECONDS if link.listen else _CONNECT_SECONDS)
    with closing(open_end(link, lambda: credentials, observer)) as end:
        announce(end, credentials, observer)
        route = through(
            lambda: end.pipe(end.next_job(wait), link.patience, observer), link, credentials
        )
        yield replace(route, address=end.address)
