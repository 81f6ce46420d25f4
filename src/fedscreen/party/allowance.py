"""How many jobs one run of `serve` answers, apart from any quota that outlasts it."""

import threading
from collections import Counter
from collections.abc import Iterable

from fedscreen.errors import Cause, RefusedError
from fedscreen.party.roster import Partner


class Allowance:
    """`--jobs` for all partners together. Without it, one for each that has no standing approval.

    A job takes its place only as it starts, so that one that stalls sooner keeps nobody out.
    """

    def __init__(self, jobs: int | None) -> None:
        self._jobs = jobs
        self._lock = threading.RLock()
        self._taken = Counter[str]()
        self._spent = Counter[str]()

    def require(self, partner: Partner) -> None:
        with self._lock:
            if self._is_full(self._taken, partner):
                raise RefusedError(
                    "Refused a job, as this run has answered all that it may. To allow more, set "
                    "expires or max_jobs in the policy, or raise --jobs.",
                    Cause.QUOTA,
                )

    def take(self, partner: Partner) -> None:
        with self._lock:
            self.require(partner)
            self._taken[self._account(partner)] += 1

    def settle(self, partner: Partner, is_charged: bool) -> None:
        """When a job that took a place has ended."""
        with self._lock:
            if is_charged:
                self._spent[self._account(partner)] += 1
            else:
                self._taken[self._account(partner)] -= 1

    def is_spent(self, partners: Iterable[Partner]) -> bool:
        with self._lock:
            return all(self._is_full(self._spent, partner) for partner in partners)

    def _is_full(self, counts: Counter[str], partner: Partner) -> bool:
        if self._jobs is None and partner.settings.policy.is_standing:
            return False
        return counts[self._account(partner)] >= (self._jobs or 1)

    def _account(self, partner: Partner) -> str:
        """No partner has an empty name, which is for jobs that are not counted by partner."""
        return "" if self._jobs or partner.settings.policy.is_standing else partner.name
