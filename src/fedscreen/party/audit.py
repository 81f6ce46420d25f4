"""The audit log: one line of JSON for each event. It holds no row data, so no error text either."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fedscreen.config.settings import Role
from fedscreen.errors import FedscreenError, RefusedError
from fedscreen.party import chain
from fedscreen.party.quota import Quota, charge_for
from fedscreen.privacy.disclosure import LEARNT, NOTHING, REQUEST
from fedscreen.privacy.promise import Promise
from fedscreen.results.audit import Charge
from fedscreen.results.records import JobName, Traffic
from fedscreen.store import durable

FORMAT = 1


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def check_writable(path: str | None) -> None:
    if path is not None:
        with durable.locked(Path(path)):
            pass


@dataclass
class Audit:
    """The trail of one job. Each line is on disk before what it describes happens."""

    path: str | None
    role: Role
    peer_fingerprint: str
    input_sha256: str
    settings: dict[str, Any]
    is_rehearsal: bool = False
    peer_name: str | None = None
    job: JobName | None = None
    job_id: str = ""
    request: dict[str, Any] = field(default_factory=dict)
    disclosed: list[str] = field(default_factory=list)
    logged: set[str] = field(default_factory=set)  # what the channel may now open
    promise: str | None = None
    quota: Quota | None = None  # may refuse the job as it starts
    before_start: Callable[[], None] = lambda: None  # may refuse too
    charge: Charge = "none"

    @property
    def is_charged(self) -> bool:
        return self.charge != "none"

    def ask(self, **shape: object) -> None:
        self.request |= shape
        self._write("asked")
        self.logged.add(REQUEST)

    def describe(self, **shape: object) -> None:
        self.request |= shape

    def state(self, promise: Promise) -> None:
        self.request["noise"] = promise.deviation
        self.promise = promise.text

    def disclose(self, *outputs: str) -> None:
        if not outputs:
            return
        if not self.disclosed:
            self.before_start()
            if self.quota:
                self.quota.start(self.job_id, now())
        self.charge = "full"
        self._write("disclosing" if self.disclosed else "started", *outputs)
        self.disclosed += outputs
        self.logged.update(outputs)

    def finish(self, traffic: Traffic, error: FedscreenError | None, opened: set[str]) -> None:
        """`opened` are the outputs of which a result has left this side."""
        outcome = "done"
        if error:
            outcome = "refused" if isinstance(error, RefusedError) else "failed"
        try:
            if error and self.is_charged:
                self.charge = charge_for(error, opened)
                if self.quota:
                    self.quota.settle(self.job_id, self.charge)
        finally:
            charge = self.charge if self.role == "participant" else None
            self._write(outcome, cause=error and error.cause, traffic=traffic, charge=charge)

    def _write(self, outcome: str, *outputs: str, **more: Any) -> None:
        disclosed = [*self.disclosed, *outputs]
        entry = {
            "format": FORMAT,
            "when": now(),
            "job_id": self.job_id,
            "role": self.role,
            "job": self.job,
            "outcome": outcome,
            "is_rehearsal": self.is_rehearsal,
            "peer_fingerprint": self.peer_fingerprint,
            "peer_name": self.peer_name,
            "input_sha256": self.input_sha256,
            "settings": self.settings,
            "request": self.request,
            "disclosed": disclosed,
            "promise": self.promise,
            "participant_learnt": [
                told for name in disclosed if (told := LEARNT[name].participant) != NOTHING
            ],
        }
        if self.path is not None:
            chain.append(Path(self.path), entry | more)
