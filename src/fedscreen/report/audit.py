"""An audit log as a table of jobs, and what its chain shows."""

from fedscreen.report.table import Field, Table
from fedscreen.results.audit import AuditLog

_HEADINGS = ("Lines", "Began (UTC)", "Job ID", "Role", "Job", "Outcome", "Disclosed", "Request")
_LIMITS = (
    "A chain cannot show that the last lines were removed, that the whole log was written "
    "afresh, or that the program was changed. So compare job IDs with the other side, and keep "
    "the last hash elsewhere."
)


def table(log: AuditLog) -> Table:
    rows = []
    for job in log.jobs:
        (first, start), (last, end) = job[0], job[-1]
        outcome = end.outcome if end.outcome in ("done", "refused", "failed") else "unfinished"
        rows.append(
            (
                f"{first}-{last}" if last > first else str(first),
                start.when[:19].replace("T", " "),
                end.job_id,
                end.role + " (rehearsal)" * end.is_rehearsal,
                end.job,
                f"{outcome} ({end.cause})" if end.cause else outcome,
                ", ".join(end.disclosed),
                ", ".join(f"{key} {value}" for key, value in end.request.items() if value),
            )
        )
    return Table("Audit log", [Field(heading.lower(), heading) for heading in _HEADINGS], rows)


def sentences(log: AuditLog) -> list[str]:
    hashes = [line.hash for line in log.lines.values() if line.hash]
    if log.faults:
        lines = ["The log is not whole.", *log.faults]
    elif hashes:
        lines = [f"The chain of {len(log.lines):,} lines is whole. Its last hash is {hashes[-1]}."]
    elif not log.lines:
        lines = ["The log is empty: no job was asked for, or its lines were removed."]
    else:
        lines = ["No line has a hash, as in a log of release 0.1, so nothing could be checked."]
    promises = {line.promise for line in log.lines.values() if line.promise}
    weakest = [f"Of the jobs with noise, the weakest promise: {max(promises)}"] if promises else []
    return [*lines, _LIMITS, *weakest]
