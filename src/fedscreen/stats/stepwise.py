"""The rule by which the VIF step drops features, and what that step gives the initiator.

Features go by their position in the job's list. `protocols/vif/elimination.py` follows the same
rule on shares.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from fedscreen.arrays import Floats
from fedscreen.results.features import Reason
from fedscreen.stats.vif import MAX_VIF, companion

TIE = 1e-4  # VIFs whose logarithms are closer are equal, so that noise decides nothing


@dataclass(frozen=True)
class VifRules:
    """The initiator's private part in the VIF step."""

    limit: float
    max_correlation: float | None
    keep: frozenset[int]
    passed: frozenset[int]  # any other feature in the matrix is there only as a decoy
    precedence: Sequence[int]  # in a tie, the feature with the higher number goes
    weighs_iv: bool  # with a label, which both sides know

    def is_weaker(self, feature: int, than: int) -> bool:
        """Whether it may go in the other's place."""
        is_free = self.weighs_iv and feature not in self.keep
        return is_free and self.precedence[feature] > self.precedence[than]


@dataclass(frozen=True)
class Drop:
    """Why a feature goes: the value that broke a limit, and any feature that it repeats."""

    reason: Reason
    value: float | None = None
    limit: float | None = None
    partner: int | None = None


@dataclass(frozen=True)
class VifStep:
    feature: int
    vif: float
    companion: int | None  # the feature that explains most of it
    instead_of: int | None = None  # the worst, if this one went for its lower IV
    worst_vif: float | None = None  # that one's


@dataclass(frozen=True)
class Elimination:
    """The VIFs before and after the drops. An infinite one opened only as over the ceiling."""

    first: Mapping[int, float] = field(default_factory=dict)
    steps: Sequence[VifStep] = ()
    final: Mapping[int, float] = field(default_factory=dict)
    df: Mapping[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Collinearity:
    """What a VIF method gives the initiator."""

    elimination: Elimination
    local: Mapping[int, float]
    digits: Mapping[int, int] = field(default_factory=dict)  # none where a VIF is exact
    ceiling: int | None = None
    own_stood_in: frozenset[int] = frozenset()  # features whose own VIF stood for a joint one
    correlated: Mapping[int, Drop] = field(default_factory=dict)
    correlations: Mapping[int, list[float]] | None = None  # a row for each number feature
    loss_history: list[list[float]] | None = None


class Vifs(Protocol):
    """VIFs that the initiator has in the clear."""

    @property
    def collinear(self) -> Mapping[int, int | None]:
        """The exactly collinear features, each with its companion."""

    @property
    def df(self) -> Mapping[int, int]: ...

    def vifs(self) -> dict[int, float]: ...

    def drop(self, feature: int) -> None: ...

    def restore(self, feature: int) -> None:
        """Undo its drop."""


def strongest_that_fit(ranking: Sequence[int], fits: Callable[[list[int]], bool]) -> list[int]:
    """The features in order of rank, less each one that would not fit beside those before it."""
    if fits(list(ranking)):
        return list(ranking)
    chosen: list[int] = []
    for feature in ranking:
        if fits([*chosen, feature]):
            chosen.append(feature)
    return chosen


def eliminate(method: Vifs, rules: VifRules) -> Elimination:
    """Drop the exactly collinear; then the worst above the limit or its companion, and repeat."""
    collinear = dict.fromkeys(method.collinear, MAX_VIF)
    first = vifs = method.vifs()
    steps = [
        VifStep(f, MAX_VIF, by) for f, by in sorted(method.collinear.items()) if f not in rules.keep
    ]
    for step in steps:
        if step.feature in vifs:
            method.drop(step.feature)
            vifs = method.vifs()

    def drop(feature: int) -> tuple[dict[int, float], int | None]:
        method.drop(feature)
        after = method.vifs()
        # The fall in a log GVIF is -log(1 - r²), for its partial correlation r with the loser.
        return after, companion(
            {f: method.df[f] * math.log(vifs[f] / vif) for f, vif in after.items()}
        )

    while (worst := _worst(vifs, rules)) is not None:
        after, partner = drop(worst)
        step = VifStep(worst, vifs[worst], partner)
        if partner is not None and rules.is_weaker(partner, worst):
            method.restore(worst)
            after, its_partner = drop(partner)
            step = VifStep(partner, vifs[partner], its_partner, worst, vifs[worst])
        steps.append(step)
        vifs = after
    final = vifs | {f: MAX_VIF for f in collinear if f in rules.keep}
    return Elimination(first | collinear, steps, final, method.df)


def decorrelate(matrix: Floats, columns: Mapping[int, int], rules: VifRules) -> dict[int, Drop]:
    """Drop the weaker of each pair that correlates above the limit, from the closest pair down."""
    limit = rules.max_correlation
    if limit is None:
        return {}
    members = list(columns)
    positions = list(columns.values())
    strength = np.abs(matrix[np.ix_(positions, positions)])
    settled = np.triu(strength.round(7), 1)  # so that encryption noise does not reorder the pairs
    dropped: dict[int, Drop] = {}
    for i, j in sorted(np.argwhere(settled > limit).tolist(), key=lambda at: -settled[*at]):
        pair = {members[i], members[j]}
        if (free := pair - rules.keep) and not pair & dropped.keys():
            loser = max(free, key=rules.precedence.__getitem__)
            r = min(float(strength[i, j]), 1.0)
            dropped[loser] = Drop("correlation", r, limit, (pair - {loser}).pop())
    return dropped


def _worst(vifs: Mapping[int, float], rules: VifRules) -> int | None:
    """The feature furthest over the limit, if any is. Of equals, the weakest."""
    excess = {f: math.log(vif / rules.limit) for f, vif in vifs.items() if f not in rules.keep}
    floor = max(TIE, max(excess.values(), default=0) - TIE)
    tied = (f for f in excess if excess[f] > floor)
    return max(tied, key=rules.precedence.__getitem__, default=None)
