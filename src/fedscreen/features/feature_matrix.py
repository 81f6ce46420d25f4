"""A party's columns in the joint matrix, after the support guard."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from fedscreen.arrays import Floats
from fedscreen.features.encoded import Encoded
from fedscreen.features.own_side import OwnSide
from fedscreen.features.profile import Profile
from fedscreen.mpc.blocks import Matrix, split
from fedscreen.privacy.digits import RESIDUAL_ALLOWANCE
from fedscreen.protocols.matrix import stored
from fedscreen.protocols.matrix.layout import Spread, ranges
from fedscreen.stats import encoding
from fedscreen.store.pool import Workers

_TASK_VALUES = 1 << 23
_READ_VALUES = 1 << 20


@dataclass(frozen=True)
class EncodedFeatures:
    """One side's features over its rows, from which those that enter are taken."""

    encoded: Sequence[Encoded | None]  # None for one that has no columns
    are_text: Sequence[bool]
    rows: int
    workers: Workers

    @classmethod
    def of(
        cls, side: OwnSide, profiles: Sequence[Profile], rows: int, workers: Workers
    ) -> "EncodedFeatures":
        are_text = [column.kind == "text" for column in side.data.features]
        return cls([profile.encoded for profile in profiles], are_text, rows, workers)

    def width(self, feature: int, support: int) -> int:
        encoded = self.encoded[feature]
        return encoded.width(support) if encoded else 0

    def columns(self, supports: Mapping[int, int]) -> "FeatureMatrix":
        parts = [(encoded, supports[f]) for f in supports if (encoded := self.encoded[f])]
        return FeatureMatrix(parts, self.rows, self.workers)


class FeatureMatrix:
    """Each feature comes with the support that its guard asks for, which it must have."""

    def __init__(
        self, features: Sequence[tuple[Encoded, int]], rows: int, workers: Workers
    ) -> None:
        self._features = features
        self._workers = workers
        self.widths = [part.width(least) for part, least in features]
        self._spans = ranges(self.widths)
        parts = [(part.path, part.table(least)) for part, least in features]
        self.matrix = stored.columns(parts, rows)
        parts_of_gram = workers.map(_partial_gram, ((self.matrix, r) for r in _tasks(self.matrix)))
        self.gram = sum(parts_of_gram, np.zeros((self.matrix.shape[0],) * 2))

    def spread(self, heavy_rows: int) -> Spread:
        """A VIF rests on what the other columns leave of a column, so that must be spread too.

        Two columns that differ mainly in one row each have a wide support, and their VIFs none.
        """
        inverse = encoding.inverse(self.gram)
        found = _Summary(np.zeros(len(inverse)), np.empty(0), np.empty((len(inverse), 0)))
        tasks = ((self.matrix, inverse, rows, heavy_rows) for rows in _tasks(self.matrix))
        for part in self._workers.map(_partial_summary, tasks):
            found = found.joined(part).trimmed(heavy_rows)
        residual_supports = inverse.diagonal() ** 2 / found.fourth_powers
        supports = [
            min(part.effective_support(least), RESIDUAL_ALLOWANCE * residual_supports[span].min())
            for span, (part, least) in zip(self._spans, self._features, strict=True)
        ]
        residuals = inverse / np.sqrt(inverse.diagonal())
        return Spread(supports, found.heavy_rows, found.leverages, residuals, residual_supports)


@dataclass(frozen=True)
class _Summary:
    fourth_powers: Floats  # of each column's residual
    leverages: Floats
    heavy_rows: Floats

    def trimmed(self, most: int) -> "_Summary":
        count = min(most, len(self.leverages))
        top = np.argpartition(-self.leverages, count - 1)[:count]
        return _Summary(self.fourth_powers, self.leverages[top], self.heavy_rows[:, top])

    def joined(self, other: "_Summary") -> "_Summary":
        return _Summary(
            self.fourth_powers + other.fourth_powers,
            np.hstack([self.leverages, other.leverages]),
            np.hstack([self.heavy_rows, other.heavy_rows]),
        )


def _tasks(matrix: Matrix) -> list[range]:
    return _pieces(range(matrix.shape[1] if matrix.shape[0] else 0), matrix, _TASK_VALUES)


def _pieces(rows: range, matrix: Matrix, values: int) -> list[range]:
    return split(rows, max(values // max(matrix.shape[0], 1), 2048))


def _blocks(matrix: Matrix, rows: range) -> Iterator[Floats]:
    return (matrix[:, piece.start : piece.stop] for piece in _pieces(rows, matrix, _READ_VALUES))


def _partial_gram(matrix: Matrix, rows: range) -> Floats:
    return sum((block @ block.T for block in _blocks(matrix, rows)), np.zeros(()))


def _partial_summary(matrix: Matrix, inverse: Floats, rows: range, most: int) -> _Summary:
    def summary(block: Floats) -> _Summary:
        residuals = inverse @ block
        leverages = np.einsum("ij,ij->j", block, residuals)
        squares = np.square(residuals, out=residuals)
        return _Summary(np.vecdot(squares, squares), leverages, block).trimmed(most)

    return reduce(_Summary.joined, map(summary, _blocks(matrix, rows))).trimmed(most)
