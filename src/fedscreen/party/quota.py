"""The limits of a standing approval. The audit log has the count, so a restart resets nothing."""

from datetime import UTC, date, datetime

from fedscreen.config.settings import Policy
from fedscreen.errors import Cause, RefusedError
from fedscreen.results.audit import AuditLog
from fedscreen.tables.dates import period_name

# A job with too few matches is most likely a slip, but each still tests the initiator's IDs.
MISSES_IN_A_JOB = 3


def today() -> date:
    return datetime.now(UTC).date()


def require(policy: Policy, log: AuditLog) -> None:
    """Refuse a job if the approval has expired or is used up."""
    if policy.expires and today() > policy.expires:
        raise RefusedError(
            f"Refused a job, as the approval expired after {policy.expires}.", Cause.EXPIRED
        )
    if policy.max_jobs is not None and used(policy, log) >= policy.max_jobs:
        span = f" this {policy.per}" if policy.per else ""
        raise RefusedError(
            f"Refused a job, as the {policy.max_jobs} of max_jobs are used{span}.", Cause.QUOTA
        )


def used(policy: Policy, log: AuditLog) -> int:
    """The jobs answered in the current period. A job counts once it starts to use data."""
    count = 0
    misses_in_a_row = 0
    for job in log.jobs:
        start = next((line for _, line in job if line.disclosed), None)
        if start is None or start.role != "participant" or start.is_rehearsal:
            continue
        _, end = job[-1]
        misses_in_a_row = misses_in_a_row + 1 if end.cause == Cause.FEW_MATCHES else 0
        day = date.fromisoformat(start.when[:10])
        per = policy.per
        is_current = per is None or period_name(day, per) == period_name(today(), per)
        if is_current and misses_in_a_row % MISSES_IN_A_JOB == 0:
            count += 1
    return count
