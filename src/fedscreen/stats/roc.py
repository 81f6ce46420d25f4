"""AUC, ROC and what a score would approve, in the clear. Higher is riskier."""

import math
from collections.abc import Sequence

import numpy as np

from fedscreen.arrays import Bools, Floats, Ints
from fedscreen.results.gain import Rise
from fedscreen.stats import logistic

APPROVAL_RATES = np.arange(1, 21) / 20
_POINTS = 50  # on a curve
_DRAWN_ROWS = 30_000  # in all the draws of likely scores together
Z = 1.96  # deviations in a 95% interval
_ROUNDING_VARIANCE = 2 * 0.001**2 / 12  # a gain beyond the match is rounded twice


def placements(scores: Floats, is_bad: Bools) -> Floats:
    """Each row's share of the other class that it is rightly ranked against. Ties count half."""
    found = np.empty(len(scores))
    for own, sign in ((is_bad, 1), (~is_bad, -1)):
        others = np.sort(sign * scores[~own])
        below = np.searchsorted(others, sign * scores[own])
        up_to = np.searchsorted(others, sign * scores[own], "right")
        found[own] = (below + up_to) / 2 / max(len(others), 1)
    return found


def auc(placements: Floats, is_bad: Bools) -> float:
    return float(placements[is_bad].mean())


def variance(placements: Floats, is_bad: Bools) -> float:
    """DeLong's variance of an AUC, or, from two scores' differences in placement, of a gain."""
    return float(sum(placements[own].var(ddof=1) / own.sum() for own in (is_bad, ~is_bad)))


def rise(gain: float, variance: float) -> Rise:
    """The interval allows for the gain's rounding to three decimals, so it never has no width."""
    gain = round(gain, 3) + 0  # never -0.0
    half = Z * math.sqrt(variance + _ROUNDING_VARIANCE)
    return Rise(gain, round(gain - half, 4), round(gain + half, 4))


def running(scores: Floats, is_bad: Bools) -> Floats:
    """The goods and the bads at or below each distinct score."""
    levels = np.unique(scores, return_inverse=True)[1]
    return np.array([np.bincount(levels, own).cumsum() for own in (~is_bad, is_bad)])


def ks(counts: Floats) -> float:
    """The widest gap between the goods' and the bads' shares, from their `running` counts."""
    return float(np.max(counts[0] / counts[0, -1] - counts[1] / counts[1, -1], initial=0))


def curve(counts: Floats) -> list[tuple[float, float]]:
    """Some points of the ROC: the shares of goods and of bads that a cut-off would refuse."""
    shares = 1 - np.pad(counts / counts[:, -1:], ((0, 0), (1, 0)))[:, ::-1]
    along = shares.sum(axis=0) / 2
    steps = np.searchsorted(along, np.linspace(0, 1, _POINTS + 1))
    chosen = np.unique(steps.clip(max=len(along) - 1))
    return [(round(x, 4), round(y, 4)) for x, y in shares[:, chosen].T.tolist()]


def bad_rates(counts: Floats, good_weight: float) -> list[float]:
    """The bad rate among those approved, at each approval rate."""
    goods, bads = np.pad(counts, ((0, 0), (1, 0)))
    approved = good_weight * goods + bads
    wanted = APPROVAL_RATES * approved[-1]
    return [round(rate, 4) for rate in (np.interp(wanted, approved, bads) / wanted).tolist()]


def swaps(scores: Floats, others: Floats, is_bad: Bools) -> Floats:
    """Rates × classes: the share that only one score approves, at each approval rate of goods."""
    tie_breaks = np.random.default_rng(0).random(len(is_bad))  # it hides nothing, and must repeat
    steps = np.empty((2, len(is_bad)), np.int64)  # the first rate at which each row is approved
    for step, each in zip(steps, (scores, others), strict=True):
        order = np.lexsort([tie_breaks, each])
        goods = np.cumsum(~is_bad[order])
        step[order] = np.searchsorted(APPROVAL_RATES, goods / goods[-1])
    shares = []
    for own in (~is_bad, is_bad):
        sooner, later = (np.bincount(s, own, len(APPROVAL_RATES)) for s in np.sort(steps, axis=0))
        shares.append((sooner - later).cumsum() / own.sum())
    return np.transpose(shares)


def likely_scores(
    odds: Floats, is_bad: Bools, columns: Sequence[tuple[Floats, Ints]], variance: float
) -> Floats:
    """Draws × rows: what a model might make of these log-odds, from what is known in the clear.

    Each column is drawn from its values, by the goods or the bads that have each. Their sum is then
    scaled to the `variance` that the model adds, with rows weighted as in its fit.
    """
    generator = np.random.default_rng(0)  # it hides nothing, and must repeat
    added = np.zeros((math.ceil(_DRAWN_ROWS / len(odds)), len(odds)))
    for values, classes in columns:
        for own, rows in zip((~is_bad, is_bad), classes, strict=True):
            chances = (rows + 0.5) / (rows + 0.5).sum()
            added[:, own] += generator.choice(values, added[:, own].shape, p=chances)
    p = logistic.probability(odds)
    weights = np.broadcast_to(p * (1 - p) + 1e-12, added.shape)
    added -= np.average(added, weights=weights)
    return odds + added * math.sqrt(variance / max(np.average(added**2, weights=weights), 1e-12))


def bands(likely: Floats, count: int) -> Ints:
    """For each narrow range of scores, its band among so many of equal length along the ROC.

    `likely` is the goods and the bads that are expected in each range.
    """
    if count == likely.shape[1]:
        return np.arange(count)
    lengths = (likely / np.maximum(likely.sum(axis=1, keepdims=True), 1)).mean(axis=0)
    middles = (lengths.cumsum() - lengths / 2).clip(0, 1 - 1e-9)
    return np.unique((middles * count).astype(np.int64), return_inverse=True)[1]


def from_bands(counts: Floats, bands: Ints, likely: Floats, rows: float) -> Floats:
    """One class's running count by range of scores, from its noisy `counts` by band.

    The mean noise is taken off, and each band's rows are spread over its ranges as is `likely`.
    """
    counts = counts[: bands.max() + 1]
    running = (counts - (counts.sum() - rows) / len(counts)).cumsum().clip(0, rows)
    counts = np.diff(np.maximum.accumulate(running), prepend=0)
    likely = likely + 1e-9
    return np.asarray((likely * (counts / np.bincount(bands, likely))[bands]).cumsum())
