"""The audit log: one line of JSON for each event. It holds no row data, so no error text either."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fedscreen.config.settings import Role
from fedscreen.errors import FedscreenError, RefusedError
from fedscreen.party import chain
from fedscreen.privacy.disclosure import LEARNT, NOTHING, REQUEST
from fedscreen.privacy.promise import Promise
from fedscreen.results.audit import AuditLog
from fedscreen.results.records import JobName, Traffic

FORMAT = 1


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def check_writable(path: str | None) -> None:
    if path is not None:
        Path(path).open("ab").close()


@dataclass
class Audit:
    """The trail of one job. Each line is on disk before what it describes happens."""

    path: str | None
    role: Role
    peer_fingerprint: str
    input_sha256: str
    settings: dict[str, Any]
    is_rehearsal: bool = False
    job: JobName | None = None
    job_id: str = ""
    request: dict[str, Any] = field(default_factory=dict)
    disclosed: list[str] = field(default_factory=list)
    logged: set[str] = field(default_factory=set)  # what the channel may now open
    promise: str | None = None
    admit: Callable[[AuditLog], None] | None = None  # may refuse, until the job has started

    def ask(self, **shape: object) -> None:
        self.request |= shape
        self._write("asked", self.admit)
        self.logged.add(REQUEST)

    def describe(self, **shape: object) -> None:
        self.request |= shape

    def state(self, promise: Promise) -> None:
        self.request["noise"], self.promise = promise.deviation, promise.text

    def disclose(self, *outputs: str) -> None:
        if not outputs:
            return
        if self.disclosed:
            self._write("disclosing", None, *outputs)
        else:
            self._write("started", self.admit, *outputs)
        self.disclosed += outputs
        self.logged.update(outputs)

    def finish(self, traffic: Traffic, error: FedscreenError | None) -> None:
        if error is None:
            self._write("done", None, cause=None, traffic=traffic)
        else:
            outcome = "refused" if isinstance(error, RefusedError) else "failed"
            self._write(outcome, None, cause=error.cause, traffic=traffic)

    def _write(
        self, outcome: str, admit: Callable[[AuditLog], None] | None, *outputs: str, **more: Any
    ) -> None:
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
            chain.append(self.path, entry | more, admit)
        elif admit:
            admit(AuditLog({}, []))
