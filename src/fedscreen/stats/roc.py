"""AUC, ROC and what a score would approve, in the clear. Higher is riskier."""

import math

import numpy as np

from fedscreen.model.arrays import Bools, Floats
from fedscreen.model.records import Rise

APPROVAL_RATES = np.arange(1, 21) / 20
_POINTS = 50
_Z = 1.96
_ROUNDING_VARIANCE = 2 * 0.001**2 / 12  # a gain beyond the match is rounded twice


def places(scores: Floats, is_bad: Bools) -> Floats:
    """Each row's share of the other class that it is rightly ranked against. Ties count half."""
    found = np.empty(len(scores))
    for own, sign in ((is_bad, 1), (~is_bad, -1)):
        others = np.sort(sign * scores[~own])
        ranks = np.searchsorted(others, sign * scores[own]) + np.searchsorted(
            others, sign * scores[own], "right"
        )
        found[own] = ranks / 2 / max(len(others), 1)
    return found


def auc(places: Floats, is_bad: Bools) -> float:
    return float(places[is_bad].mean())


def variance(places: Floats, is_bad: Bools) -> float:
    """DeLong's, of an AUC. From the differences of two scores' places, it is that of their gain."""
    return float(sum(places[own].var(ddof=1) / own.sum() for own in (is_bad, ~is_bad)))


def rise(gain: float, variance: float) -> Rise:
    """The interval allows for the gain's rounding to three decimals, so it never has no width."""
    gain, half = round(gain, 3) + 0, _Z * math.sqrt(variance + _ROUNDING_VARIANCE)
    return Rise(gain, round(gain - half, 4), round(gain + half, 4))


def running(scores: Floats, is_bad: Bools) -> Floats:
    """The goods and the bads at or below each distinct score."""
    levels = np.unique(scores, return_inverse=True)[1]
    return np.array([np.bincount(levels, own).cumsum() for own in (~is_bad, is_bad)])


def ks(counts: Floats) -> float:
    return float(np.max(counts[0] / counts[0, -1] - counts[1] / counts[1, -1], initial=0))


def curve(counts: Floats) -> list[tuple[float, float]]:
    """Some points of the ROC: the shares of goods and of bads that a cut-off would refuse."""
    shares = 1 - np.pad(counts / counts[:, -1:], ((0, 0), (1, 0)))[:, ::-1]
    along = shares.sum(axis=0) / 2
    chosen = np.unique(
        np.searchsorted(along, np.linspace(0, 1, _POINTS + 1)).clip(max=len(along) - 1)
    )
    return [(round(x, 4), round(y, 4)) for x, y in shares[:, chosen].T.tolist()]


def bad_rates(counts: Floats, good_weight: float) -> list[float]:
    """Among those approved, at each approval rate."""
    goods, bads = np.pad(counts, ((0, 0), (1, 0)))
    approved = good_weight * goods + bads
    wanted = APPROVAL_RATES * approved[-1]
    return [round(rate, 4) for rate in (np.interp(wanted, approved, bads) / wanted).tolist()]


def from_stairs(
    stairs: Floats, step: int, are_known: Bools, expected: Floats, rows: float
) -> Floats:
    """A running count, from its whole steps where those are known, and else as expected."""
    counts, known = expected.copy(), np.flatnonzero(are_known)
    for stair in np.unique(stairs[known]):
        cells = known[stairs[known] == stair]
        height = min(step - 1, rows - stair * step)
        counts[cells] = stair * step + height * (np.arange(len(cells)) + 0.5) / len(cells)
    counts[-1] = rows
    return np.minimum.accumulate(np.maximum.accumulate(counts.clip(0, rows))[::-1])[::-1]
