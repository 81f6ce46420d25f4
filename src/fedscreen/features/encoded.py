"""One feature as columns of the joint matrix, stored in scratch.

Each form answers, for the support that its guard asks: how many columns it has, about how many rows
they rest on, and the table that turns what is stored into them.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedscreen.arrays import Floats, Ints
from fedscreen.protocols.matrix.woe_tables import WoeTable
from fedscreen.stats import encoding


@dataclass(frozen=True)
class Numbers:
    """A number on raw values."""

    path: Path  # the centred unit-length column
    support: int  # the values that differ from its commonest, with any noise
    effective: float

    def width(self, least: int) -> int:
        return int(self.support >= least)

    def effective_support(self, least: int) -> float:
        return self.effective

    def table(self, least: int) -> None:
        return None


@dataclass(frozen=True)
class Woes:
    """Any feature on WOE."""

    path: Path  # each row's bin
    woes: WoeTable

    def width(self, least: int) -> int:
        return int(self.woes.support >= least)

    def effective_support(self, least: int) -> float:
        return self.woes.effective_support

    def table(self, least: int) -> Floats:
        return self.woes.entries[None]


@dataclass(frozen=True)
class Levels:
    """A text on raw values: a dummy for each level but one, with the rare ones pooled."""

    path: Path  # each row's rank among the commonest levels; then the pool
    counts: Ints  # of each of those
    noisy: Ints  # the same, less the pool, which alone decide what is pooled
    deviation: float

    def table(self, least: int) -> Floats:
        return encoding.dummies(*self._groups(least))

    def width(self, least: int) -> int:
        return len(self._groups(least)[1]) - 1

    def effective_support(self, least: int) -> float:
        return float(self._groups(least)[1].min())

    def _groups(self, least: int) -> tuple[Ints, Floats]:
        group = encoding.level_groups(self.noisy, int(self.counts.sum()), least, self.deviation)
        return group, np.bincount(group, self.counts).astype(np.float64)


Encoded = Numbers | Levels | Woes
