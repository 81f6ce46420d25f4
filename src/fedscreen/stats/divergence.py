"""Σ (p - q)·ln(p/q), which is both PSI and IV, and what else follows from bin counts."""

from dataclasses import dataclass

import numpy as np

from fedscreen.arrays import Array, Floats, Ints
from fedscreen.config.limits import DEVIATION
from fedscreen.results.drift import Band

SMALL_SAMPLE = 300  # with no drift at all, 40% of 100-row samples pass a PSI of 0.1
PSI_FROM = {"watch": 0.1, "shifted": 0.25}


@dataclass(frozen=True)
class Histogram:
    """Rows in bins. Noise was added to each, and its mean then taken off, as the total is known."""

    rows: Array
    total: float
    added: Floats  # the variance of each bin's noise as it was added
    left: Floats  # and with the mean taken off

    @classmethod
    def of(cls, rows: Array, added: Array | float = 0) -> "Histogram":
        variances = np.broadcast_to(added, rows.shape).astype(np.float64)
        left = variances * (1 - variances / (variances.sum() or 1))
        return cls(rows, rows.sum(), variances, left)

    def runs(self, order: Ints) -> "Histogram":
        """For each [start, stop], that run of the bins in this order, as one bin."""
        rows = np.cumsum([0, *self.rows[order]])
        added = np.cumsum([0, *self.added[order]])
        added = (added - added[:, None]).clip(0)
        left = added * (1 - added / (self.added.sum() or 1)).clip(0)
        return Histogram(rows - rows[:, None], self.total, added, left)

    @property
    def shares(self) -> Floats:
        """A bin has at least half a row, or half its deviation, with the total unchanged."""
        return np.asarray(np.maximum(self.rows, np.sqrt(np.maximum(self.left, 1)) / 2) / self.total)

    @property
    def is_rare(self) -> Array:
        """Whether each bin could well be empty."""
        return np.asarray(self.rows <= 3 * np.sqrt(self.left))

    def excess(self, other: Floats | None = None) -> Floats:
        """What noise adds to each bin's part on average, against `other` shares or like ones."""
        rows = np.maximum(self.total * self.shares, 2 * np.sqrt(self.left))
        ratio = 1 if other is None else other * self.total / rows
        return np.asarray(self.left / rows / self.total * (1 + ratio) / 2)


def log_ratios(first: Histogram, second: Histogram) -> Floats:
    """With bads and goods, the weight of evidence."""
    return np.where(first.rows + second.rows > 0, np.log(first.shares / second.shares), 0.0)


def parts(first: Histogram, second: Histogram) -> Floats:
    """Each bin's part, less what noise adds. One that is rare on both sides adds nothing."""
    plain = (first.shares - second.shares) * log_ratios(first, second)
    return np.where(first.is_rare & second.is_rare, 0, plain - excess(first, second))


def excess(first: Histogram, second: Histogram) -> Floats:
    return first.excess(second.shares) + second.excess(first.shares)


def total(first: Histogram, second: Histogram) -> tuple[float, float]:
    """The divergence, and the deviation that noise gives it."""
    is_counted = ~(first.is_rare & second.is_rare)
    variance = 0.0
    for own, other in ((first, second), (second, first)):
        slopes = is_counted * (log_ratios(own, other) + 1 - other.shares / own.shares) / own.total
        slopes -= slopes @ own.added / (own.added.sum() or 1)
        variance += float(slopes**2 @ own.added)
    # Slopes at the noisy counts hold the second-order part twice.
    squares = 2 * np.sum(excess(first, second)[is_counted] ** 2)
    return max(float(parts(first, second).sum()), 0), float(max(variance - squares, squares) ** 0.5)


def least_for_a_verdict(deviation: float) -> int:
    """The rows that a sample needs, which grow with the noise."""
    return round(SMALL_SAMPLE * max(deviation / DEVIATION, 1))


def band(psi: float, small_sample: bool) -> Band:
    if small_sample:
        return "small-sample"
    if psi < PSI_FROM["watch"]:
        return "stable"
    return "watch" if psi <= PSI_FROM["shifted"] else "shifted"


def ks_and_auc(bads: Ints, goods: Ints) -> tuple[float, float]:
    """Of the score that ranks the bins by their bad rate."""
    order = np.argsort(-bads / (bads + goods))
    caught = np.cumsum([0, *bads[order]]) / bads.sum()
    refused = np.cumsum([0, *goods[order]]) / goods.sum()
    return float(np.max(caught - refused)), float(np.trapezoid(caught, refused))
