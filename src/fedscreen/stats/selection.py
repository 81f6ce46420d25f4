"""The one elimination rule. Features are known by their position in the job's list."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fedscreen.model.arrays import Floats
from fedscreen.model.records import Feature
from fedscreen.stats.vif import MAX_VIF


class Method(Protocol):
    """What each way of computing VIFs provides."""

    @property
    def collinear(self) -> list[int]:
        """The exactly collinear features that never entered the matrix."""

    def vifs(self) -> dict[int, float]: ...

    def drop(self, feature: int) -> None: ...


@dataclass(frozen=True)
class Elimination:
    first: dict[int, float]
    steps: list[tuple[int, float]]
    final: dict[int, float]


def eliminate(method: Method, features: Sequence[Feature], limit: float) -> Elimination:
    """Drop the highest VIF above the limit, recompute, and repeat."""
    collinear = dict.fromkeys(method.collinear, MAX_VIF)
    steps = [(f, MAX_VIF) for f in collinear if "keep" not in features[f].marks]
    first = vifs = method.vifs()
    while over := {
        f: vif for f, vif in vifs.items() if _above(vif, limit) and "keep" not in features[f].marks
    }:
        highest = max(over.values())
        loser = _weakest((f for f, vif in over.items() if not _above(highest, vif)), features)
        steps.append((loser, vifs[loser]))
        method.drop(loser)
        vifs = method.vifs()
    kept_collinear = {f: MAX_VIF for f in collinear if "keep" in features[f].marks}
    return Elimination(first | collinear, steps, vifs | kept_collinear)


def decorrelate(
    matrix: Floats, columns: Mapping[int, int], features: Sequence[Feature], limit: float
) -> dict[int, tuple[int, float]]:
    """Drop one of each pair above the limit, strongest first. Gives each one's partner and |r|."""
    members, places = list(columns), list(columns.values())
    strength = np.abs(matrix[np.ix_(places, places)])
    settled = np.triu(strength.round(7), 1)  # so that encryption noise does not reorder the pairs
    dropped: dict[int, tuple[int, float]] = {}
    for i, j in sorted(np.argwhere(settled > limit).tolist(), key=lambda at: -settled[*at]):
        pair = {members[i], members[j]}
        free = [f for f in pair if "keep" not in features[f].marks]
        if free and not pair & dropped.keys():
            loser = _weakest(free, features)
            dropped[loser] = ((pair - {loser}).pop(), min(float(strength[i, j]), 1.0))
    return dropped


def _above(value: float, other: float) -> bool:
    """Closer values are equal, so that every run keeps the same features despite its noise."""
    return value - other > 0.002 + 1e-4 * other


def _weakest(tied: Iterable[int], features: Sequence[Feature]) -> int:
    """The lower IV goes, then the participant's feature, then the later column."""
    ivs = {f: features[f].iv or 0.0 for f in tied}
    lowest = min(ivs.values())
    weak = [f for f, iv in ivs.items() if iv <= lowest + 1e-9]
    return max(weak, key=lambda f: (features[f].party == "participant", f))
