"""What a job is given of the party that runs it."""

from dataclasses import dataclass, field
from typing import Protocol

from fedscreen.features.own_side import OwnSide as OwnSide
from fedscreen.privacy.promise import Promise


class Ledger(Protocol):
    def ask(self, **shape: object) -> None:
        """Call before the request is sent, or answered."""

    def describe(self, **shape: object) -> None:
        """More of the request, for the next line."""

    def state(self, promise: Promise) -> None:
        """For the lines that follow."""

    def disclose(self, *outputs: str) -> None:
        """Call before the step that discloses them."""


@dataclass(frozen=True)
class Secrets:
    """A participant's, behind its noise."""

    lasting: bytes = field(repr=False)  # the same in every job, with every partner
    of_job: bytes = field(repr=False)
