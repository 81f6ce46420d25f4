"""The participant's noise, which it adds to its own share of whatever is about to open.

`promise` says how much each figure gets, and why. One draw never covers two different tables.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from fedscreen.arrays import Array, Floats, Ints, Words
from fedscreen.crypto.randomness import Stream, derive
from fedscreen.privacy.promise import STRANGERS

_SIGNS = np.resize([1, -1], STRANGERS)


@dataclass(frozen=True)
class Noise:
    """Only the participant has one. Under `--exact` its deviation is 0."""

    deviation: float
    key: bytes = field(repr=False)

    def of(self, purpose: str, *parts: int | bytes) -> "Noise":
        """Independent noise for one use."""
        return replace(self, key=derive(self.key, purpose, *parts))

    def normal(self, *shape: int) -> Floats:
        """Of deviation 1."""
        return Stream(self.key).normal(*shape)

    def words(self, count: int) -> Words:
        """Uniform."""
        return Stream(self.key).words(count)

    def strangers(self, groups: int, rows: int) -> Ints:
        """Random rows for each group, the same for every feature. With no noise, there are none.

        Many columns that each hint at one fact would otherwise average their noise away.
        """
        if not self.deviation:
            return np.empty((groups, 0), np.int64)
        return Stream(derive(self.key, "strangers")).below(rows, groups, STRANGERS)

    def table(self, strangers: Array, cells: int, growth: Floats | float = 1) -> Floats:
        """Groups × cells, from the cell that each group's strangers are in. It is not rounded."""
        table = self.normal(len(strangers), cells) * self.deviation
        groups = np.arange(len(strangers))[:, None]
        np.add.at(table, (groups, strangers), _SIGNS[: strangers.shape[1]])
        return table * growth
