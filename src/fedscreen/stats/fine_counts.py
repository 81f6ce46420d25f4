"""A feature's rows in each fine bin, as arrays. All its statistics follow from these."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedscreen.arrays import Array, Bools, Floats, Ints
from fedscreen.results.features import BinKind, BinRule, Extent, Feature, FineBin, Noisy, Stray
from fedscreen.stats import bins
from fedscreen.stats.divergence import Histogram


@dataclass(frozen=True, eq=False)
class FineCounts:
    """The last axis of each array is the fine bins. With noise, a count may be negative."""

    rule: BinRule
    kinds: tuple[BinKind, ...]
    extents: tuple[Extent | None, ...]
    totals: Ints  # of goods and of bads, or with no label of all rows
    by_period: Ints  # periods × those and any unlabelled rows
    periods: Sequence[str]
    training_periods: int  # the rest are out of time
    is_coarse: bool
    variances: Floats  # of the noise on one count: in the totals, and in a period
    held: Ints | None = None  # the held-out goods and bads
    strays: Sequence[tuple[int, Stray]] = ()  # each with the fine bin that took it

    @property
    def has_label(self) -> bool:
        return len(self.totals) > 1

    @property
    def is_value(self) -> Bools:
        """False for the blanks and the special codes."""
        return np.isin(self.kinds, ("value", "other"))

    @property
    def rows(self) -> Ints:
        return np.asarray(self.totals.sum(axis=0))

    @property
    def period_variances(self) -> Floats:
        """Of the noise on a period's rows, which are the sum of a count for each class."""
        return np.asarray(self.variances[1] * self.by_period.shape[1])

    def goods_and_bads(self, merged_bin_of: Ints) -> list[Histogram]:
        variances = merged(self.variances[0], merged_bin_of)
        return [Histogram.of(rows, variances) for rows in merged(self.totals, merged_bin_of)]

    def to_store(self) -> list[FineBin]:
        undated = -self.by_period[: self.training_periods].sum(axis=0)
        undated[: len(self.totals)] += self.totals
        undated[undated.sum(axis=1) <= 0] = 0  # so that none come of noise alone
        counts = np.vstack([self.by_period, undated[None]]).clip(0)
        stored = []
        for i, label in enumerate(bins.labels(self.kinds, self.extents)):
            fine_bin = FineBin(label, self.kinds[i], self.extents[i], counts[..., i].tolist())
            fine_bin.strays = [stray for taker, stray in self.strays if taker == i]
            totals = self.totals[:, i]
            fine_bin.totals = totals.clip(0).tolist()
            if self.variances[0, i]:
                variances = tuple(self.variances[:, i].tolist())
                fine_bin.noisy = Noisy(totals.tolist(), self.by_period[..., i].tolist(), variances)
            stored.append(fine_bin)
        return stored

    @classmethod
    def stored_in(cls, feature: Feature, periods: Sequence[str] = ()) -> "FineCounts | None":
        if not (stored := feature.fine_bins) or not feature.fine_rule:
            return None
        counts = [b.noisy or Noisy(b.counted_once, b.counts[:-1], (0, 0)) for b in stored]
        shape = len(stored), len(stored[0].counts) - 1, len(stored[0].counts[0])
        by_period = np.array([c.by_period for c in counts], np.int64).reshape(shape)
        return cls(
            rule=feature.fine_rule,
            kinds=tuple(b.kind for b in stored),
            extents=tuple(b.definition for b in stored),
            totals=np.array([c.totals for c in counts]).T,
            by_period=np.moveaxis(by_period, 0, 2),
            periods=periods,
            training_periods=len(periods),
            is_coarse="coarse" in feature.marks,
            variances=np.array([c.variances for c in counts], np.float64).T,
        )


def merged(counts: Array, merged_bin_of: Ints) -> Array:
    """Counts by fine bin, summed into counts by merged bin."""
    return np.asarray(counts @ (merged_bin_of[:, None] == np.arange(merged_bin_of.max() + 1)))


def merging_of(feature: Feature) -> Ints:
    """For each of its fine bins, the position of the bin that holds it."""
    holder = {part: i for i, whole in enumerate(feature.bins or ()) for part in whole.fine or ()}
    return np.array([holder[part] for part in sorted(holder)], np.int64)
