"""A party's columns for the collinearity step, after the support guard."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from fedscreen.arrays import Floats
from fedscreen.features.profile import Encoded
from fedscreen.mpc.product import Matrix
from fedscreen.privacy.digits import RESIDUAL_ALLOWANCE
from fedscreen.protocols.matrix.stored import Stored
from fedscreen.protocols.vif.method import Spread, ranges
from fedscreen.stats import encoding
from fedscreen.store.pool import Workers

_TASK_CELLS = 1 << 23
_READ_CELLS = 1 << 20


class FeatureMatrix:
    """Each feature comes with the support that its guard asks for, which it must have."""

    def __init__(
        self, features: Sequence[tuple[Encoded, int]], rows: int, workers: Workers
    ) -> None:
        self._features, self._workers = features, workers
        self.widths = [part.width(least) for part, least in features]
        self._spans = ranges(self.widths)
        parts = [(part.path, part.table(least)) for part, least in features]
        self.matrix = Stored.of(parts, rows)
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
    return _pieces(range(matrix.shape[1] if matrix.shape[0] else 0), matrix, _TASK_CELLS)


def _pieces(rows: range, matrix: Matrix, cells: int) -> list[range]:
    step = max(cells // max(matrix.shape[0], 1), 2048)
    return [rows[start : start + step] for start in range(0, len(rows), step)]


def _blocks(matrix: Matrix, rows: range) -> Iterator[Floats]:
    return (matrix[:, piece.start : piece.stop] for piece in _pieces(rows, matrix, _READ_CELLS))


def _partial_gram(matrix: Matrix, rows: range) -> Floats:
    return sum((block @ block.T for block in _blocks(matrix, rows)), np.zeros(()))


def _partial_summary(matrix: Matrix, inverse: Floats, rows: range, most: int) -> _Summary:
    def summary(block: Floats) -> _Summary:
        residuals = inverse @ block
        leverages = np.einsum("ij,ij->j", block, residuals)
        squares = np.square(residuals, out=residuals)
        return _Summary(np.vecdot(squares, squares), leverages, block).trimmed(most)

    return reduce(_Summary.joined, map(summary, _blocks(matrix, rows))).trimmed(most)
