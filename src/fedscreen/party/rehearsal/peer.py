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

from fedscreen.config import loading
from fedscreen.config.settings import Link, Party
from fedscreen.errors import FedscreenError, InputError, LinkError, RefusedError
from fedscreen.link import certificates
from fedscreen.link.certificates import Credentials
from fedscreen.observer import Observer
from fedscreen.party.rehearsal import events, options
from fedscreen.party.rehearsal.events import Event, Orders

_EXIT_SECONDS = 3
_OWN_FAULTS = {kind.exit_code: kind for kind in (InputError, RefusedError)}


class Peer:
    """The initiator's view of the second process."""

    def __init__(
        self, lines: IO[bytes], orders: IO[bytes], credentials: Credentials, observer: Observer
    ) -> None:
        self.credentials = credentials
        self.was_called = False
        self._observer = observer
        self._orders = orders
        self._address: str | None = None
        self._lacking: set[str] | None = None
        self._failure: Event | None = None
        self._held_notes: list[str] | None = []  # they wait until our own have been printed
        self._lock = threading.Lock()
        self._has_read_file = threading.Event()  # or has ended
        self.listener = threading.Thread(target=self._listen, args=(lines,), daemon=True)
        self.listener.start()

    def lacked_by_both(self, names: set[str]) -> set[str]:
        """Of the columns that our file lacks, those that the peer's lacks too."""
        if names:
            self._wait()
        return names if self._lacking is None else names & self._lacking

    def link(self) -> Link:
        """Where to connect, once the peer has read its file."""
        self._wait()
        with self._lock:
            for note in self._held_notes or ():
                self._observer.note(note)
            self._held_notes = None
        if self._address is None:
            raise self._why_it_ended()
        self.was_called = True
        return Link("", "", "", connect=self._address, wait=10, patience=0)

    def seed(self, seed: bytes) -> None:
        """For its noise, once it has read its orders."""
        with suppress(OSError):  # the job will find that it has gone
            self._orders.write(seed)
            self._orders.flush()

    def _wait(self) -> None:
        while not self._has_read_file.wait(0.2):  # in short spells, so that Ctrl-C is heard
            pass

    def _listen(self, lines: IO[bytes]) -> None:
        for line in lines:
            with suppress(ValueError, msgspec.ValidationError), self._lock:
                event = events.read(line, Event)
                if event.note:
                    held = self._held_notes
                    tell = self._observer.note if held is None else held.append
                    tell(f"Peer: {event.note}")
                elif event.error:
                    self._failure = event
                elif event.lacking is not None:
                    self._lacking = event.lacking
                elif event.address:
                    self._address = event.address
                    self._has_read_file.set()
        self._has_read_file.set()

    def _why_it_ended(self) -> FedscreenError:
        if self._failure is None:
            return LinkError("The local peer's process ended before it was ready.")
        text = f"The local peer could not start: {self._failure.error}"
        if self._failure.flags:
            text += "\nTo give the peer options of its own, name a TOML as --local-peer."
        return _OWN_FAULTS.get(self._failure.exit_code, LinkError)(text)

    def last_words(self) -> None:
        """Both parties are the user's own here, so the peer's side of a failure can be shown."""
        if self._address and self._failure and self._failure.exit_code in _OWN_FAULTS:
            self._observer.note(f"Peer: {self._failure.error}")


@contextmanager
def start(
    file: Path, ours: Party, peer_id: tuple[str, ...], job: str, observer: Observer
) -> Iterator[Peer]:
    """`file` is a participant's TOML, which decides everything itself, or just its data."""
    key, certificate = certificates.generate("initiator")
    peer_key, peer_certificate = certificates.generate("peer")
    peer_credentials = Credentials(peer_key, peer_certificate, certificate)
    if file.suffix.lower() == ".toml":
        listed = loading.load_participant(file, {"id": peer_id or None})
        theirs = listed.for_each_partner()[0]
        if listed.partners:
            observer.note(
                f"The peer answers as it would its first partner, {listed.partners[0].name}."
            )
        orders = Orders(theirs, peer_credentials, initiators_data=None)
    else:
        theirs = options.for_data_file(file, ours, peer_id, job)
        orders = Orders(theirs, peer_credentials, initiators_data=ours.data)
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "fedscreen.party.rehearsal"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # Ctrl-C reaches us alone, and we end it in good order
    )
    if process.stdin is None or process.stdout is None:
        raise LinkError("The local peer's process could not be started.")
    credentials = Credentials(key, certificate, peer_certificate)
    peer = Peer(process.stdout, process.stdin, credentials, observer)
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
