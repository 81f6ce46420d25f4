"""A party's way to the other side, whichever of them listens."""

import hashlib
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial

from fedscreen.config.settings import Link, Role
from fedscreen.crypto.randomness import derive
from fedscreen.link.certificates import Credentials, fingerprint
from fedscreen.link.channel import Pipe
from fedscreen.link.network import Connector, Listener
from fedscreen.observer import Observer

# How long an initiator waits by default. If it listens, someone may yet have to start the other.
_CONNECT_SECONDS = 20
_LISTEN_SECONDS = 300


@dataclass(frozen=True)
class Route:
    pipe: Callable[[], AbstractContextManager[Pipe]]  # waits for the other side, once for each job
    peer_fingerprint: str
    address: str = ""
    secret: bytes = field(default=bytes(32), repr=False)  # ours alone, and lasts as our key does
    is_rehearsal: bool = False
    peer_aliases: frozenset[str] = frozenset()  # what its records are kept under


@contextmanager
def over_network(
    link: Link, credentials: Credentials, role: Role, observer: Observer
) -> Iterator[Route]:
    """The participant waits for ever; the initiator only for `wait` seconds."""
    theirs = fingerprint(credentials.peer_certificate)
    # A rehearsal's key has no file and is thrown away. Its noise must repeat, so it uses no key.
    is_rehearsal = not link.key
    key_digest = hashlib.sha256(b"" if is_rehearsal else credentials.key).digest()
    with ExitStack() as stack:
        end: Listener | Connector
        if link.listen:
            end = Listener(link.listen, credentials, patience=link.patience, observer=observer)
            stack.enter_context(closing(end))
            wait = link.wait or _LISTEN_SECONDS
            observer.note(f"Listening on {end.address} for the certificate {theirs}")
        else:
            end = Connector(
                link.connect or "",
                credentials,
                proxy=link.proxy,
                patience=link.patience,
                observer=observer,
            )
            wait = link.wait or _CONNECT_SECONDS
            observer.note(f"Connecting to {end.address}, which must show the certificate {theirs}")
        yield Route(
            pipe=partial(end.pipe, math.inf if role == "participant" else wait),
            peer_fingerprint=theirs,
            address=end.address,
            secret=derive(key_digest, "lasting secret"),
            is_rehearsal=is_rehearsal,
            peer_aliases=credentials.peer.aliases,
        )
