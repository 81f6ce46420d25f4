"""What a job is given of the party that runs it, beside its data."""

from dataclasses import dataclass, field
from typing import Protocol

from fedscreen.privacy.promise import Promise


class Ledger(Protocol):
    """The job's audit log. The channel sends nothing that opens until this has listed it."""

    def ask(self, **shape: object) -> None:
        """Log the request, before it is sent or answered."""

    def describe(self, **shape: object) -> None:
        """Add to the request, for the lines that follow."""

    def state(self, promise: Promise) -> None:
        """Add the noise and its promise, for the lines that follow."""

    def disclose(self, *outputs: str) -> None:
        """Log these keys of `disclosure.LEARNT`, before the step that discloses them."""


@dataclass(frozen=True)
class Secrets:
    """A participant's, behind its noise."""

    lasting: bytes = field(repr=False)  # the same in every job, with every partner
    of_job: bytes = field(repr=False)
