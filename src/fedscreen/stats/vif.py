"""VIF by the sweep operator, whether the matrix is in the clear or in shares."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from fedscreen.model.arrays import Floats

DEPENDENT = 1e-6  # a column whose 1 - R² on those before it is below this is exactly collinear
MAX_VIF = 1_000_000.0


class Sweep(Protocol):
    """A correlation matrix on its way to minus the inverse of the columns that were added."""

    def add(self, columns: Sequence[int]) -> list[bool]:
        """Sweep these columns in, in order, skipping the dependent ones. Says which those were."""

    def remove(self, columns: Sequence[int]) -> None: ...

    def inverse(self, blocks: Sequence[Sequence[int]]) -> list[Floats]:
        """The diagonal blocks of the inverse, for these groups of added columns."""


class PlainSweep:
    def __init__(self, matrix: Floats) -> None:
        self._start, self.matrix = matrix, matrix.copy()
        self._added: list[int] = []

    def add(self, columns: Sequence[int]) -> list[bool]:
        dependent = [self._step(k, forward=True) for k in columns]
        self._added += [k for k, skipped in zip(columns, dependent, strict=True) if not skipped]
        return dependent

    def remove(self, columns: Sequence[int]) -> None:
        self._added = [k for k in self._added if k not in columns]
        # After a chain of near-dependencies, sweeping back out would cancel all the digits.
        is_huge = self.matrix.diagonal().min() < -1e8
        if is_huge:
            self.matrix = self._start.copy()
        for k in self._added if is_huge else columns:
            self._step(k, forward=is_huge)

    def inverse(self, blocks: Sequence[Sequence[int]]) -> list[Floats]:
        return [-self.matrix[np.ix_(block, block)] for block in blocks]

    def _step(self, k: int, forward: bool) -> bool:
        column = self.matrix[k].copy()
        pivot = column[k]
        if forward and pivot < DEPENDENT:
            return True
        self.matrix -= np.outer(column, column / pivot)
        self.matrix[k] = self.matrix[:, k] = column / pivot
        self.matrix[k, k] = -1 / pivot
        return False


class SweptVifs:
    """The VIFs of features, each a block of columns. The blocks come in sweep order."""

    def __init__(self, sweep: Sweep, blocks: Mapping[int, Sequence[int]]) -> None:
        self._sweep = sweep
        order = [column for block in blocks.values() for column in block]
        dependent = dict(zip(order, sweep.add(order), strict=True))
        independent = {f: [c for c in block if not dependent[c]] for f, block in blocks.items()}
        self._live = {feature: block for feature, block in independent.items() if block}
        self.collinear = [feature for feature in blocks if feature not in self._live]
        self.df = {feature: len(block) for feature, block in independent.items()}

    def vifs(self) -> dict[int, float]:
        inverses = self._sweep.inverse(list(self._live.values()))
        return dict(zip(self._live, map(generalised_vif, inverses), strict=True))

    def drop(self, feature: int) -> None:
        self._sweep.remove(self._live.pop(feature))


def generalised_vif(block: Floats) -> float:
    """Fox and Monette's GVIF^(1/df) for orthonormal columns; for one column, the VIF."""
    return float(np.clip(np.exp(np.linalg.slogdet(block)[1] / len(block)), 1, MAX_VIF))


def plain_vifs(matrix: Floats, blocks: Mapping[int, Sequence[int]]) -> dict[int, float]:
    """Every feature's VIF among these alone, the exactly collinear ones included."""
    swept = SweptVifs(PlainSweep(matrix), blocks)
    return dict.fromkeys(blocks, MAX_VIF) | swept.vifs()


def adjusted_r2(matrix: Floats, target: int, columns: Sequence[int], rows: int) -> float:
    sweep = PlainSweep(matrix)
    predictors = sweep.add(columns).count(False)
    return float(1 - max(sweep.matrix[target, target], 0) * (rows - 1) / (rows - predictors - 1))
