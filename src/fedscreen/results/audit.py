"""An audit log as it is read back."""

from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from fedscreen.config.settings import Role

# What a job costs of a quota. A "part" only tested IDs, and counts if it is a third in a row.
Charge = Literal["full", "part", "none"]


class Line(msgspec.Struct):
    """One event of one job. Earlier releases lack keys that have a default."""

    format: int
    when: str
    role: Role
    job: str | None
    outcome: str
    peer_fingerprint: str
    disclosed: list[str]
    cause: str | None = None
    job_id: str = ""
    request: dict[str, Any] = {}
    is_rehearsal: bool = False
    promise: str | None = None
    peer_name: str | None = None
    charge: Charge | None = None
    follows_rotation: bool = False
    previous: str = ""
    hash: str = ""


@dataclass(frozen=True)
class AuditLog:
    lines: dict[int, Line]  # by number, from 1
    faults: list[str]  # a sentence for each break in the chain
    notes: list[str] = field(default_factory=list)  # on rotations, and on writes that failed

    @property
    def is_whole(self) -> bool:
        return not self.faults

    @property
    def jobs(self) -> list[list[tuple[int, Line]]]:
        """Each side's lines of each job, with their numbers."""
        jobs: dict[tuple[str | int, Role], list[tuple[int, Line]]] = {}
        unfinished: dict[Role, int] = {}
        for number, line in self.lines.items():
            key: str | int = line.job_id or number
            # Release 0.1 wrote no IDs, so there an ending goes with the start before it.
            if not line.job_id and line.outcome == "started":
                unfinished[line.role] = number
            elif not line.job_id and line.disclosed:
                key = unfinished.pop(line.role, number)
            jobs.setdefault((key, line.role), []).append((number, line))
        return list(jobs.values())
