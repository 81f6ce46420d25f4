"""VIF in the clear, by the sweep operator.

Sweeping a column regresses all the others on it. Its pivot is its 1 - R² on those swept before,
and when all are swept the matrix is minus their inverse, whose diagonal holds the VIFs.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from fedscreen.arrays import Floats

DEPENDENT = 1e-6  # a column is dependent if it would raise the sum of the VIFs by over 1e6
MAX_VIF = 1_000_000.0
COMPANION_STEP = 2.0**-17  # the handicap of each later feature, so that noise settles no tie


class PlainSweep:
    def __init__(self, matrix: Floats, tolerance: float = DEPENDENT) -> None:
        self._tolerance = tolerance
        self.matrix = matrix.copy()
        self._is_swept = np.zeros(len(matrix), bool)

    def squared_weights(self, k: int) -> Floats:
        """The squared weights of column k's regression on those swept."""
        return np.where(self._is_swept, self.matrix[k] ** 2, 0)

    def add(self, k: int) -> bool:
        """Sweep a column in, unless it is dependent. A pivot's noise grows with the weights."""
        if self.matrix[k, k] < self._tolerance * (1 + self.squared_weights(k).sum()):
            return False
        self.toggle(k)
        return True

    def toggle(self, k: int) -> None:
        """Sweep a column in, or back out."""
        column = self.matrix[k].copy()
        pivot = column[k]
        self.matrix -= np.outer(column, column / pivot)
        self.matrix[k] = self.matrix[:, k] = column / pivot
        self.matrix[k, k] = -1 / pivot
        self._is_swept[k] ^= True


class PlainVifs:
    """The VIFs of features, each a block of orthonormal columns. Blocks come in sweep order."""

    def __init__(self, matrix: Floats, blocks: Mapping[int, Sequence[int]]) -> None:
        self._sweep = PlainSweep(matrix)
        self._live: dict[int, list[int]] = {}
        self._dropped: set[int] = set()
        self.collinear: dict[int, int | None] = {}
        self.df: dict[int, int] = {}
        for feature, block in blocks.items():
            weights = np.zeros(len(matrix))
            added = []
            for k in block:
                weights += self._sweep.squared_weights(k)
                if self._sweep.add(k):
                    added.append(k)
            self.df[feature] = len(added)
            if is_collinear(len(added), len(block)):
                earlier = {f: b for f, b in self._live.items() if f not in self.collinear}
                self.collinear[feature] = companion(
                    {f: weights[b].sum() for f, b in earlier.items()}
                )
            if added:
                self._live[feature] = added

    def vifs(self) -> dict[int, float]:
        """Fox and Monette's GVIF^(1/df), which for one column is the VIF."""
        matrix = self._sweep.matrix
        return {
            f: max(float(np.exp(np.linalg.slogdet(matrix[np.ix_(b, b)])[1] / len(b))), 1.0)
            for f, b in self._live.items()
            if f not in self._dropped
        }

    def drop(self, feature: int) -> None:
        self._dropped ^= {feature}
        for k in self._live[feature]:
            self._sweep.toggle(k)

    restore = drop  # a sweep undoes itself


def is_collinear(independent: int, columns: int) -> bool:
    """Whether most of a feature's columns are dependent.

    Not all need be: pooling rare levels leaves a column or two to a text that another determines.
    """
    return 2 * independent < columns


def companion(shares: Mapping[int, float]) -> int | None:
    """The feature that explains most; of equals, the first."""
    handicapped = {f: share - COMPANION_STEP * i for i, (f, share) in enumerate(shares.items())}
    return max(handicapped, key=handicapped.__getitem__, default=None)


def plain_vifs(matrix: Floats, blocks: Mapping[int, Sequence[int]]) -> dict[int, float]:
    """Every feature's VIF among these alone, the exactly collinear ones included."""
    swept = PlainVifs(matrix, blocks)
    return swept.vifs() | dict.fromkeys(swept.collinear, MAX_VIF)
