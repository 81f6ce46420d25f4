"""Starting, hearing and ending the second process."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import msgspec

from fedscreen.config import settings
from fedscreen.config.settings import Link, Party
from fedscreen.errors import FedscreenError, InputError, LinkError, RefusedError
from fedscreen.link import certificates
from fedscreen.link.certificates import Credentials
from fedscreen.observer import Observer
from fedscreen.party.rehearsal import events, options
from fedscreen.party.rehearsal.events import Event, Orders

_EXIT_SECONDS = 3
_SAID_HERE_TOO = ("Matched ", "With a ", "Answered ")


class Peer:
    def __init__(
        self, lines: IO[bytes], orders: IO[bytes], credentials: Credentials, observer: Observer
    ) -> None:
        self.credentials = credentials
        self.was_called = False
        self._observer, self._orders = observer, orders
        self._address: str | None = None
        self._lacking: set[str] | None = None
        self._failure: Event | None = None
        self._held: list[str] | None = []  # notes wait until our own have been printed
        self._lock, self._settled = threading.Lock(), threading.Event()
        self.listener = threading.Thread(target=self._listen, args=(lines,), daemon=True)
        self.listener.start()

    def lacked_by_both(self, names: set[str]) -> set[str]:
        while names and not self._settled.wait(0.2):
            pass
        return names if self._lacking is None else names & self._lacking

    def link(self) -> Link:
        """Wait until the peer has read its file."""
        while not self._settled.wait(0.2):
            pass
        with self._lock:
            for note in self._held or ():
                self._observer.note(note)
            self._held = None
        if self._address is None:
            raise self._own_error()
        self.was_called = True
        return Link("", "", "", connect=self._address, wait=10, patience=0)

    def seed(self, seed: bytes) -> None:
        """For its noise, once it has read its orders."""
        with suppress(OSError):  # the job will find that it has gone
            self._orders.write(seed)
            self._orders.flush()

    def _listen(self, lines: IO[bytes]) -> None:
        for line in lines:
            with suppress(ValueError, msgspec.ValidationError), self._lock:
                event = events.read(line, Event)
                is_in_job = self._address is not None
                if event.note and not (is_in_job and event.note.startswith(_SAID_HERE_TOO)):
                    tell = self._observer.note if self._held is None else self._held.append
                    tell(f"Peer: {event.note}")
                self._failure = event if event.error else self._failure
                self._lacking = self._lacking if event.lacking is None else event.lacking
                if event.address:
                    self._address = event.address
                    self._settled.set()
        self._settled.set()

    def _own_error(self) -> FedscreenError:
        if self._failure is None:
            return LinkError("The local peer's process ended before it was ready.")
        text = f"The local peer could not start: {self._failure.error}"
        if " --" in text:
            text += "\nTo give the peer options of its own, name a TOML as --local-peer."
        return {2: InputError, 3: RefusedError}.get(self._failure.exit_code, LinkError)(text)

    def last_words(self) -> None:
        """Both parties are the user's own here, so the peer's side of a failure can be shown."""
        if self._address and self._failure and self._failure.exit_code in (2, 3):
            self._observer.note(f"Peer: {self._failure.error}")


@contextmanager
def start(
    file: Path, ours: Party, peer_id: tuple[str, ...], job: str, observer: Observer
) -> Iterator[Peer]:
    """A TOML decides everything itself."""
    if file.suffix.lower() == ".toml":
        theirs, spare = settings.load_participant(file, {"id": peer_id or None}), None
    else:
        theirs, spare = options.for_data_file(file, ours, peer_id, job), ours.data
    (key, certificate), (peer_key, peer_certificate) = map(
        certificates.generate, ("initiator", "peer")
    )
    orders = Orders(theirs, Credentials(peer_key, peer_certificate, certificate), spare)
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "fedscreen.party.rehearsal"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # Ctrl-C reaches us alone, and we end it in good order
    )
    if process.stdin is None or process.stdout is None:
        raise LinkError("The local peer's process could not be started.")
    peer = Peer(
        process.stdout, process.stdin, Credentials(key, certificate, peer_certificate), observer
    )
    try:
        process.stdin.write(events.line(orders))
        process.stdin.flush()
        yield peer
    finally:
        if peer.was_called:  # it ends by itself, once it has written its audit entry
            peer.listener.join(_EXIT_SECONDS)
        process.kill()
        with suppress(OSError):
            process.stdin.close()
        process.wait()
        peer.listener.join()
        process.stdout.close()
        peer.last_words()
