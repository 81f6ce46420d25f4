"""The audit log: one line of JSON for each event. It holds no row data, so no error text either."""

import os
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from fedscreen.model.disclosure import LEARNT, NOTHING
from fedscreen.model.errors import FedscreenError, RefusedError
from fedscreen.model.records import JobName, Traffic
from fedscreen.model.settings import Role

FORMAT = 1


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def check_writable(path: str | None) -> None:
    append(path, b"")


@dataclass
class Audit:
    """The trail of one job."""

    path: str | None
    role: Role
    peer_fingerprint: str
    input_sha256: str
    settings: dict[str, Any]
    job: JobName | None = None
    disclosed: list[str] = field(default_factory=list)

    def disclose(self, *outputs: str) -> None:
        """Call before the step: the first is written at once, in case this process is killed."""
        is_first = not self.disclosed
        self.disclosed += outputs
        if is_first:
            self._write("started")

    def finish(self, traffic: Traffic, error: FedscreenError | None) -> None:
        outcome = (
            "done" if error is None else "refused" if isinstance(error, RefusedError) else "failed"
        )
        self._write(outcome, cause=error and error.cause, traffic=traffic)

    def _write(self, outcome: str, **more: Any) -> None:
        entry = {
            "format": FORMAT,
            "when": now(),
            "role": self.role,
            "job": self.job,
            "outcome": outcome,
            "peer_fingerprint": self.peer_fingerprint,
            "input_sha256": self.input_sha256,
            "settings": self.settings,
            "disclosed": self.disclosed,
            "participant_learnt": [
                told for name in self.disclosed if (told := LEARNT[name].participant) != NOTHING
            ],
        }
        append(self.path, msgspec.json.encode(entry | more) + b"\n")


def append(path: str | Path | None, line: bytes) -> None:
    if path is not None:
        with Path(path).open("ab") as file:
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
