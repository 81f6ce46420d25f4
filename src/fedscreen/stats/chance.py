"""Whether what a feature's counts show is beyond chance."""

import math
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from fedscreen.arrays import Array, Bools, Floats, Ints
from fedscreen.stats.divergence import Histogram, excess

NOISE_LEVEL = 0.025  # the chance that a random column passes for one with a signal
HALF = 0.5  # a share that falls to this part of its first has collapsed
_LEVEL = 0.005  # for all of a feature's periods together


def no_relation(goods: Ints, bads: Ints, variances: Floats) -> float:
    """The p-value of these bins: Pearson's with noise, else the G-test's, corrected by Williams."""
    if variances.any():
        both = goods + bads
        rate = bads.sum() / both.sum()
        spread = both.clip(0) * rate * (1 - rate) + variances * (rate**2 + (1 - rate) ** 2)
        return chi_squared_tail(np.sum((bads - rate * both) ** 2 / spread), len(both) - 1)
    seen = np.array([goods, bads], np.float64)[:, goods + bads > 0]
    rows = seen.sum()
    df = seen.shape[1] - 1
    if not df:
        return 1.0
    expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / rows
    statistic = 2 * (seen * np.log(np.where(seen > 0, seen, 1) / expected)).sum()
    spreads = [(rows / seen.sum(axis=axis)).sum() - 1 for axis in (0, 1)]
    return chi_squared_tail(statistic / (1 + math.prod(spreads) / (6 * rows * df)), df)


def chi_squared_tail(statistic: float, df: int) -> float:
    """The chance of so high a χ², by the finite series for whole degrees of freedom."""
    if (half := statistic / 2) <= 0 or not df:
        return 1.0
    powers = (df / 2 - k for k in range(1, df // 2 + 1))
    series = (math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
    return min(sum(series) + math.erfc(math.sqrt(half)) * (df % 2), 1.0)


def entry_bar(freedom: float, candidates: int) -> float:
    """The χ² that any of so many random columns passes once in forty (Wilson and Hilferty)."""
    z = -NormalDist().inv_cdf(NOISE_LEVEL / candidates)
    freedom = max(freedom, 1)
    spread = 2 / (9 * freedom)
    return freedom * (1 - spread + z * math.sqrt(spread)) ** 3


def psi_bar(first: Histogram, second: Histogram, periods: int) -> float:
    """The PSI that chance and noise give any of so many steady periods once in 200.

    Each bin's part is a χ² at a scale of its own, so Satterthwaite's single χ² stands for the sum.
    """
    shares = (first.rows + second.rows) / (first.total + second.total)
    steady = (replace(side, rows=shares * side.total) for side in (first, second))
    noise = excess(*steady)[~(first.is_rare & second.is_rare)]
    if not noise.any():
        return 0
    scales = noise + 1 / first.total + 1 / second.total
    scale = scales @ scales / scales.sum()
    tests = round(periods * NOISE_LEVEL / _LEVEL)  # so many at that level are these at this one
    return float(scale * entry_bar(scales.sum() / scale, tests) - noise.sum())


def reversal(
    goods: Ints, bads: Ints, noise: Floats, woes: Floats, tested: int
) -> tuple[Floats, float | None]:
    """For periods × bins: each period's Σ (p - q)·WOE, and the lowest that is surely negative.

    That sum is the bads' mean WOE less the goods'. It is NaN in a period that lacks a class. Only
    the first periods are `tested`, since held-out labels may choose nothing.
    """
    sizes = np.array([goods.sum(axis=1), bads.sum(axis=1)], np.float64)
    sizes[:, sizes.min(axis=0) == 0] = np.nan
    sums = bads @ woes / sizes[1] - goods @ woes / sizes[0]
    shares = (goods + bads) / sizes.sum(axis=0)[:, None]
    variances = np.maximum(shares @ woes**2 - (shares @ woes) ** 2, 1e-12) * (1 / sizes).sum(axis=0)
    spread = np.cov(woes, aweights=noise + 1e-12, ddof=0)
    variances += spread * noise.sum() * (sizes**-2).sum(axis=0)
    is_tested = np.isfinite(sums) & (np.arange(len(sums)) < tested)
    is_sure = is_tested & (sums < -_critical(int(is_tested.sum())) * np.sqrt(variances))
    return sums, float(sums[is_sure].min()) if is_sure.any() else None


def fall(filled: Array, rows: Ints, are_known: Bools, noise: float = 0) -> float | None:
    """The lowest later share over the base's, if that is surely half or less.

    The base is the first period, or for a feed that began late the first with half of its best.
    `noise` is the variance of each count that is filled.
    """
    if not filled[are_known].any():
        return None
    base = int(np.argmax(are_known & (filled / rows > HALF * (filled / rows)[are_known].max())))
    filled = filled[base:]
    rows = rows[base:]
    shares = filled / rows
    pooled = (filled[0] + filled) / (rows[0] + rows)
    variances = np.maximum(pooled * (1 - pooled), 0) * (1 / rows[0] + 1 / rows)
    errors = np.sqrt(variances + noise * (1 / rows[0] ** 2 + 1 / rows**2))
    is_sure = (shares <= HALF * shares[0]) & (shares[0] - shares > _critical(len(rows)) * errors)
    return float(shares[is_sure].min() / shares[0]) if is_sure.any() else None


def _critical(periods: int) -> float:
    """The deviations that any of so many periods passes by chance once in 200."""
    return -NormalDist().inv_cdf(_LEVEL / max(periods, 1))
