"""A party's way to the other side, whichever of them listens."""

import hashlib
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial

from fedscreen.config.settings import Link, Role
from fedscreen.crypto.randomness import derive
from fedscreen.link.certificates import Credentials, fingerprint
from fedscreen.link.channel import Pipe
from fedscreen.link.network import Connector, Listener
from fedscreen.observer import Observer

_CONNECT_SECONDS, _LISTEN_SECONDS = 20, 300


@dataclass(frozen=True)
class Route:
    pipe: Callable[[], AbstractContextManager[Pipe]]
    peer_fingerprint: str
    address: str = ""
    secret: bytes = field(default=bytes(32), repr=False)  # ours alone, and lasting
    is_rehearsal: bool = False


@contextmanager
def over_network(
    link: Link, credentials: Credentials, role: Role, observer: Observer
) -> Iterator[Route]:
    """The participant waits for ever; the initiator only for `wait` seconds."""
    theirs = fingerprint(credentials.peer_certificate)
    # A rehearsal's key is thrown away, and has no file. Its noise must repeat.
    key = derive(hashlib.sha256(credentials.key if link.key else b"").digest(), "lasting secret")
    wait = link.wait or (_LISTEN_SECONDS if link.listen else _CONNECT_SECONDS)
    wait = math.inf if role == "participant" else wait
    if link.listen:
        with closing(Listener(link.listen, credentials, link.patience, observer)) as listener:
            observer.note(f"Listening on {listener.address} for the certificate {theirs}")
            yield Route(partial(listener.pipe, wait), theirs, listener.address, key, not link.key)
    else:
        connector = Connector(link.connect or "", credentials, link.proxy, link.patience, observer)
        observer.note(
            f"Connecting to {connector.address}, which must show the certificate {theirs}"
        )
        yield Route(partial(connector.pipe, wait), theirs, connector.address, key, not link.key)
