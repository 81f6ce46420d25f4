"""What a job is given of the party that runs it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from fedscreen.model.observer import Observer
from fedscreen.model.settings import Party
from fedscreen.tables.dataset import Dataset
from fedscreen.tables.features import Column
from fedscreen.workers.pool import Workers


class Ledger(Protocol):
    def ask(self, **shape: object) -> None:
        """Call before the request is sent, or answered."""

    def describe(self, **shape: object) -> None:
        """More of the request, for the next line."""

    def disclose(self, *outputs: str) -> None:
        """Call before the step that discloses them."""


class Memory(Protocol):
    """What the initiator keeps about one partner from job to job."""

    @property
    def key(self) -> bytes:
        """A secret of its own, the same in every job with this partner."""

    def recall(self, scope: str) -> list[bytes]: ...

    def remember(self, sketches: Mapping[str, bytes]) -> None: ...


@dataclass(frozen=True)
class OwnSide:
    settings: Party
    data: Dataset
    workers: Workers
    observer: Observer

    def point_out_codes(self, column: Column, codes: list[float]) -> None:
        if codes:
            spelt = [f"{code:.15g}" for code in codes]
            declared = ",".join(f"{column.name}={code}" for code in spelt)
            self.observer.note(
                f"{column.name!r} has a spike at {' and '.join(spelt)}. If that is a code and not "
                f"a quantity, declare it with --special {declared}."
            )
