"""One side's columns, and where each feature's stand in the joint matrix.

Features are numbered across both sides, the initiator's first. A number has one column, and a text
on raw values has a block of dummies.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Protocol

from fedscreen.arrays import Floats
from fedscreen.config.settings import Role
from fedscreen.mpc.blocks import Matrix
from fedscreen.stats.vif import MAX_VIF, plain_vifs

OWN_BLOCK = -1  # stands for all the initiator's columns, where its features need no numbers


@dataclass(frozen=True)
class Spread:
    """How far one side's columns rest on single rows."""

    supports: list[float]  # each feature's effective support
    heavy_rows: Floats  # columns × the rows of highest leverage
    leverages: Floats  # of those rows
    residuals: Floats  # column k combines them into what the others leave of k, at unit length
    residual_supports: Floats


class Columns(Protocol):
    """One party's centred unit-length columns, a block for each feature."""

    @property
    def matrix(self) -> Matrix: ...

    @property
    def gram(self) -> Floats:
        """Their correlations."""

    @property
    def widths(self) -> list[int]: ...

    def spread(self, heavy_rows: int) -> Spread:
        """Takes a pass over the rows, and keeps so many of the highest leverage."""


@dataclass(frozen=True)
class Layout:
    """The width of each feature's block in the joint matrix, the initiator's first.

    The participant knows the initiator's features only as far as the method tells it.
    """

    initiator: Mapping[int, int]
    participant: Mapping[int, int]
    keep: Collection[int] = ()  # the features that `--keep` names

    def side(self, role: Role) -> Mapping[int, int]:
        """One side's features and their widths."""
        return self.initiator if role == "initiator" else self.participant

    def width(self, role: Role, features: Collection[int] | None = None) -> int:
        """The number of one side's columns, or of those that belong to these features."""
        side = self.side(role)
        return sum(side.values() if features is None else (side.get(f, 0) for f in features))

    def blocks(self, role: Role | None = None) -> dict[int, range]:
        """Each feature's columns in the joint matrix, or in one side's own, in sweep order.

        Wider blocks come first, so that what is a function of a text feature is the dependent one.
        """
        widths = self.side(role) if role else {**self.initiator, **self.participant}
        columns = dict(zip(widths, ranges(widths.values()), strict=True))
        order = sorted(widths, key=lambda f: (f not in self.keep, -widths[f]))
        return {feature: columns[feature] for feature in order}

    def local_vifs(self, role: Role, ours: Columns) -> dict[int, float]:
        """Each feature's VIF among its own side's features, worked out in the clear."""
        vifs = plain_vifs(ours.gram, self.blocks(role))
        return {feature: min(vifs[feature], MAX_VIF) for feature in self.side(role)}


def ranges(widths: Iterable[int]) -> list[range]:
    """Consecutive ranges of these lengths, from zero."""
    return [range(start, stop) for start, stop in pairwise(accumulate(widths, initial=0))]
