"""The partners of `serve`, as its settings and their certificates are on disk at this moment."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations

from fedscreen.config.settings import Link, Party
from fedscreen.errors import Cause, FedscreenError, InputError, RefusedError, explain
from fedscreen.link import certificates
from fedscreen.link.certificates import Credentials
from fedscreen.observer import Observer


@dataclass(frozen=True)
class Partner:
    settings: Party  # as if it were the only one
    link: Link
    credentials: Credentials

    @property
    def name(self) -> str:
        return self.link.partner_name


class Roster:
    """A certificate that cannot serve shuts out its own partner, and no other.

    While the settings cannot be read, the partners last known can call, to be told so.
    """

    def __init__(self, load: Callable[[], Party], observer: Observer) -> None:
        self._load = load
        self._observer = observer
        self._lock = threading.Lock()
        self._told: set[tuple[str, str]] = set()
        self.partners: list[Partner] = []
        if fault := self.refresh():
            raise fault

    def refresh(self) -> FedscreenError | None:
        """Read the files again. Gives the fault, if one keeps every partner out."""
        with self._lock:
            try:
                self.partners = self._read()
            except Exception as error:  # whatever is in the files, `serve` must outlive it
                fault = explain(error)
                if self.partners:
                    self._tell_once({("all partners", f"{fault} Meanwhile no job runs.")})
                return fault
        return None

    def credentials(self) -> Credentials:
        """Ours, with every partner's certificates pinned."""
        self.refresh()
        partners = self.partners
        pinned = b"".join(partner.credentials.peer_certificate for partner in partners)
        return replace(partners[0].credentials, peer_certificate=pinned)

    def find(self, certificate: bytes) -> Partner | None:
        found = (p for p in self.partners if certificate in p.credentials.peer_certificate)
        return next(found, None)

    def confirm(self, partner: Partner, certificate: bytes) -> None:
        """Refuse a job whose consent is no longer on disk, since a partner can delay its start."""
        if fault := self.refresh():
            raise fault
        now = self.find(certificate)
        if now is None or now.settings != partner.settings:
            raise RefusedError(
                "Refused a job, as the settings changed before it started.", Cause.CHANGED
            )

    def _read(self) -> list[Partner]:
        partners = []
        faults = {}
        for settings in self._load().for_each_partner():
            link = settings.required_link
            try:
                partners.append(Partner(settings, link, certificates.load(link)))
            except InputError as fault:
                faults[link.partner_name] = fault
        if not partners:
            raise next(iter(faults.values()))
        identities = {partner.name: partner.credentials.peer.aliases for partner in partners}
        for one, other in combinations(identities, 2):
            if identities[one] & identities[other]:
                raise InputError(f"The partners {one!r} and {other!r} have the same certificate.")
        shut_out = "Meanwhile this partner cannot connect."
        self._tell_once({(name, f"{fault} {shut_out}") for name, fault in faults.items()})
        return partners

    def _tell_once(self, faults: set[tuple[str, str]]) -> None:
        for name, words in sorted(faults - self._told):
            self._observer.about(name).warn(words)
        self._told = faults
