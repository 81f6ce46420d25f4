"""The limits of a standing approval, and each partner's count of jobs in a file beside the key.

The count also takes in any job that only the audit logs show. So both must be lost to reset it.
"""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path

import msgspec

from fedscreen.config.settings import Policy
from fedscreen.errors import Cause, FedscreenError, InputError, LinkError, RefusedError, explaining
from fedscreen.party import chain
from fedscreen.privacy.disclosure import MATCH_OUTPUT, REQUEST
from fedscreen.results import stored
from fedscreen.results.audit import AuditLog, Charge
from fedscreen.store import durable
from fedscreen.tables.dates import period_name

FORMAT = 1
# A job with too few matches is most likely a slip, but each still tests the initiator's IDs.
PARTS_IN_A_JOB = 3
_OWN_FAULTS = (Cause.FAILED, Cause.INTERRUPTED)


class Spent(msgspec.Struct):
    """A job that began to use data."""

    when: str
    charge: Charge


class _Account(msgspec.Struct):
    aliases: list[str]  # all that the partner has been known by
    jobs: dict[str, Spent]  # by ID


class _File(msgspec.Struct):
    format: int
    accounts: list[_Account]
    sha256: str  # of the accounts, since damage that left valid JSON could drop a job


def today() -> date:
    return datetime.now(UTC).date()


def charge_for(error: FedscreenError, opened: set[str]) -> Charge:
    """For a job that started and then failed. Once any result has left, no ending is cheaper."""
    of_people = opened - {REQUEST}
    if not of_people <= set(MATCH_OUTPUT.values()):
        return "full"
    # The same causes come as a LinkError when they are the other side's.
    if error.cause in _OWN_FAULTS and not isinstance(error, LinkError):
        return "part" if of_people else "none"
    return "part" if error.cause == Cause.FEW_MATCHES else "full"


def used(policy: Policy, jobs: Iterable[Spent]) -> int:
    """The jobs that count in the current period."""
    per = policy.per
    count = 0
    parts_in_a_row = 0
    for job in sorted(jobs, key=lambda job: job.when):
        if job.charge == "none":
            continue
        parts_in_a_row = parts_in_a_row + 1 if job.charge == "part" else 0
        day = date.fromisoformat(job.when[:10])
        is_current = per is None or period_name(day, per) == period_name(today(), per)
        if is_current and parts_in_a_row % PARTS_IN_A_JOB == 0:
            count += 1
    return count


def in_log(log: AuditLog) -> dict[str, Spent]:
    """The jobs that this side answered."""
    jobs = {}
    for job in log.jobs:
        start = next((line for _, line in job if line.disclosed), None)
        if start is None or start.role != "participant" or start.is_rehearsal:
            continue
        _, end = job[-1]
        charge = end.charge or ("part" if end.cause == Cause.FEW_MATCHES else "full")
        jobs[start.job_id or start.when] = Spent(start.when, charge)
    return jobs


@dataclass(frozen=True)
class Quota:
    """One partner's. It holds no state, so any threads and processes may share the file."""

    policy: Policy
    aliases: frozenset[str]
    key: str | None  # None in a rehearsal, which stores nothing
    log: str | None

    def check_writable(self) -> None:
        """Find out before any job that the count cannot be kept."""
        if self.policy.max_jobs is not None:
            with self._jobs():
                pass

    def jobs_left(self) -> int | None:
        """It changes no file."""
        if self.policy.max_jobs is None:
            return None
        account = self._own(self._read())
        self._add_logged(account)
        return max(self.policy.max_jobs - used(self.policy, account.jobs.values()), 0)

    def require(self) -> None:
        """Refuse a job if the approval has expired or is used up."""
        self._require(self.jobs_left())

    def start(self, job_id: str, when: str) -> None:
        """Refuse the job or count it, with no other doing so in between."""
        if self.policy.max_jobs is None:
            self._require(None)
            return
        with self._jobs() as jobs:
            self._require(self.policy.max_jobs - used(self.policy, jobs.values()))
            jobs[job_id] = Spent(when, "full")

    def settle(self, job_id: str, charge: Charge) -> None:
        """Change what a job that has started costs."""
        path = self._path
        if path is None or self.policy.max_jobs is None:
            return
        with durable.changing(path):
            accounts = self._read()
            counted = [account.jobs[job_id] for account in accounts if job_id in account.jobs]
            if not counted or counted[0].charge == charge:
                return
            counted[0].charge = charge
            try:
                durable.write(path, _encode(accounts))
            except OSError:
                # A full disk may be why the job failed. Every charge has four letters, so the
                # file can be changed where it lies.
                with path.open("r+b") as file:
                    file.write(_encode(accounts))
                    file.truncate()

    def _require(self, jobs_left: int | None) -> None:
        policy = self.policy
        if policy.expires and today() > policy.expires:
            raise RefusedError(
                f"Refused a job, as the approval expired after {policy.expires}.", Cause.EXPIRED
            )
        if jobs_left is not None and jobs_left <= 0:
            span = f" this {policy.per}" if policy.per else ""
            raise RefusedError(
                f"Refused a job, as the {policy.max_jobs} of max_jobs are used{span}.", Cause.QUOTA
            )

    @property
    def _path(self) -> Path | None:
        return Path(self.key).with_suffix(".quota.json") if self.key else None

    @contextmanager
    def _jobs(self) -> Iterator[dict[str, Spent]]:
        """This partner's jobs, which are then stored."""
        path = self._path
        try:
            with durable.changing(path) if path else nullcontext():
                accounts = self._read()
                account = self._own(accounts)
                self._add_logged(account)
                yield account.jobs
                if path:
                    durable.write(path, _encode(accounts))
        except OSError as error:
            raise InputError(
                f"Cannot keep the count for max_jobs in {path}: {error.strerror}. The key's folder "
                "must be writable and have room. If it is read-only, link to the key from another, "
                "and name the link as key.",
                Cause.FAILED,
            ) from error

    def _read(self) -> list[_Account]:
        path = self._path
        if path is None or not path.exists():
            return []
        try:
            content: _File = stored.load(path, _File, FORMAT, "a count of jobs")
            if content.sha256 != _digest(content.accounts):
                raise InputError(f"{path} was edited or damaged.")
        except InputError as error:
            raise InputError(
                f"{error} No job can be counted until it is mended. Deleting it counts afresh "
                "from the audit logs, and forgets any job that they no longer show.",
                Cause.FAILED,
            ) from None
        return content.accounts

    def _own(self, accounts: list[_Account]) -> _Account:
        """Join all that share an alias with this partner into one, in place."""
        own = _Account(sorted(self.aliases), jobs={})
        for account in [one for one in accounts if self.aliases.intersection(one.aliases)]:
            own.aliases = sorted({*own.aliases, *account.aliases})
            own.jobs |= account.jobs
            accounts.remove(account)
        accounts.append(own)
        return own

    def _add_logged(self, account: _Account) -> None:
        if self.log:
            with explaining():
                log = chain.of_partner(Path(self.log), account.aliases)
            account.jobs = in_log(log) | account.jobs


def _encode(accounts: list[_Account]) -> bytes:
    return msgspec.json.encode(_File(FORMAT, accounts, _digest(accounts))) + b"\n"


def _digest(accounts: list[_Account]) -> str:
    return hashlib.sha256(msgspec.json.encode(accounts)).hexdigest()
