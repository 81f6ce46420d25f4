"""A party's columns in the joint matrix, after the support guard."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedscreen.arrays import Floats
from fedscreen.features.encoded import Encoded
from fedscreen.features.own_side import OwnSide
from fedscreen.features.profile import Profile
from fedscreen.privacy.digits import RESIDUAL_ALLOWANCE
from fedscreen.protocols.matrix import stored
from fedscreen.protocols.matrix.layout import Spread, ranges
from fedscreen.stats import encoding
from fedscreen.store.pool import Workers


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
        self.gram = stored.gram(workers, self.matrix)

    def spread(self, heavy_rows: int) -> Spread:
        """A VIF rests on what the other columns leave of a column, so that must be spread too.

        Two columns that differ mainly in one row each have a wide support, and their VIFs none.
        """
        inverse = encoding.inverse(self.gram)
        found = _Summary(np.zeros(len(inverse)), np.empty(0), np.empty((len(inverse), 0)))
        summary = partial(_summary, inverse, heavy_rows)
        for part in stored.by_piece(self._workers, self.matrix, summary):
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


def _summary(inverse: Floats, most: int, block: Floats) -> _Summary:
    residuals = inverse @ block
    leverages = np.einsum("ij,ij->j", block, residuals)
    squares = np.square(residuals, out=residuals)
    return _Summary(np.vecdot(squares, squares), leverages, block).trimmed(most)
