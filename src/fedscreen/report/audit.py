"""An audit log as a table of jobs, and what its chain shows."""

from collections.abc import Iterator, Sequence

from fedscreen.report.contents import Listing
from fedscreen.report.table import Field, Table
from fedscreen.results.audit import AuditLog

_HEADINGS = (
    "Lines",
    "Began (UTC)",
    "Job ID",
    "Partner",
    "Role",
    "Job",
    "Outcome",
    "Disclosed",
    "Request",
)
_WIDE = 160  # characters, under which a row for each job would break IDs and words
_LIMITS = (
    "A chain cannot show that the whole log was written afresh, or that the program was changed. "
    "It shows that the last lines were removed only while the hidden .head file is beside it. So "
    "compare job IDs with the other side, and keep the last hash elsewhere."
)


def summary(log: AuditLog, width: int) -> Iterator[Listing | str]:
    jobs = _jobs(log)
    yield from map(Listing, [jobs] if width >= _WIDE else map(_upright, jobs.rows))
    yield from log.notes
    hashes = [line.hash for line in log.lines.values() if line.hash]
    if log.faults:
        yield "The log is not whole."
        yield from log.faults
    elif hashes:
        yield f"The chain of {len(log.lines):,} lines is whole. Its last hash is {hashes[-1]}."
    elif not log.lines:
        yield "The log is empty: no job was asked for, or its lines were removed."
    else:
        yield "No line has a hash, as in a log of release 0.1, so nothing could be checked."
    yield _LIMITS
    if promises := {line.promise for line in log.lines.values() if line.promise}:
        yield f"Of the jobs with noise, the weakest promise: {max(promises)}"


def _upright(job: Sequence[str]) -> Table:
    """One job's row, turned on its side."""
    top, *rows = zip(_HEADINGS, job, strict=True)
    return Table("Job", [Field(heading, heading) for heading in top], rows)


def _jobs(log: AuditLog) -> Table:
    rows = []
    # Lines of earlier releases have no name, but a later line may give it.
    names = {line.peer_fingerprint: line.peer_name for line in log.lines.values() if line.peer_name}
    for job in log.jobs:
        first, start = job[0]
        last, end = job[-1]
        outcome = end.outcome if end.outcome in ("done", "refused", "failed") else "unfinished"
        rows.append(
            (
                f"{first}-{last}" if last > first else str(first),
                start.when[:19].replace("T", " "),
                end.job_id,
                end.peer_name or names.get(end.peer_fingerprint, end.peer_fingerprint[:19]),
                f"{end.role} (rehearsal)" if end.is_rehearsal else end.role,
                end.job,
                f"{outcome} ({end.cause})" if end.cause else outcome,
                ", ".join(end.disclosed),
                ", ".join(f"{key} {value}" for key, value in end.request.items() if value),
            )
        )
    return Table("Audit log", [Field(heading.lower(), heading) for heading in _HEADINGS], rows)
