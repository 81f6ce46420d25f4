"""From a feature's counts by group, exact or noisy, to the fine bins that statistics start from.

A bin that could well be empty joins another: one in order of value the next, a level the bin of
other levels, and any other the largest. That reads only what has opened, so it protects nobody.
"""

from copy import copy
from dataclasses import dataclass

import numpy as np

from fedscreen.arrays import Bools, Floats, Ints
from fedscreen.config.settings import Job
from fedscreen.errors import ProtocolError
from fedscreen.features.sample import Sample
from fedscreen.privacy import promise
from fedscreen.privacy.guards import SMALL_CELL
from fedscreen.protocols.bin_counts import BinShape
from fedscreen.protocols.matrix.woe_tables import WoeTable
from fedscreen.results.features import Feature, Stray
from fedscreen.stats import bins, fine_bins, fitting
from fedscreen.stats.fine_counts import FineCounts, merged, merging_of
from fedscreen.stats.fitting import OfferedRows


@dataclass(frozen=True)
class Counted:
    """One feature's counts, with the way from its owner's bins to the fine bins that stood."""

    fine: FineCounts
    fine_bin_of: Ints  # for each of its owner's bins, the fine one
    is_constant: bool
    missing_words: tuple[str, ...] | None = None

    def fit(self, feature: Feature, offered: OfferedRows, job: Job) -> Feature:
        """The record with its statistics. A constant feature gets no bins."""
        feature = copy(feature)
        feature.missing_words = self.missing_words
        if feature.party == "participant":  # the initiator has the values of its own
            feature.is_constant = self.is_constant
            feature.coverage = fitting.coverage(feature, self.fine, self.fine.rows)
        return feature if feature.is_constant else fitting.fit(feature, self.fine, offered, job)

    def woes(self, feature: Feature) -> Floats:
        """The WOE of each of its owner's bins."""
        return fitting.woes(feature)[merging_of(feature)[self.fine_bin_of]]

    def woe_table(self, feature: Feature) -> WoeTable:
        merged_bin_of = merging_of(feature)
        return WoeTable.of(
            fitting.woes(feature),
            merged(self.fine.totals, merged_bin_of),
            merged(self.fine.variances[0], merged_bin_of),
            merged_bin_of[self.fine_bin_of],
        )


def of(
    sample: Sample, shape: BinShape, table: Ints, deviation: float = 0, periods_each: int = 1
) -> Counted:
    """`table` is groups × bins. By period, the noise's variance is `periods_each` times more."""
    period_deviation = deviation * periods_each**0.5
    table = _adding_up(table, sample.sizes, max(deviation, period_deviation))
    totals, periods = np.split(table, [sample.totals.sizes.size])
    periods = periods.reshape(*sample.periods.sizes.shape, len(shape.kinds))[: len(sample.runs)]
    rows = totals.sum(axis=0)

    # A bin stands if the totals, or any one period, or all of them, surely have rows in it.
    least = _surely_rows(deviation, len(totals))
    in_each = periods.sum(axis=1) / _surely_rows(period_deviation, periods.shape[1])
    in_all = periods.sum(axis=(0, 1)) / _surely_rows(period_deviation, periods[..., 0].size)
    spans, fine_bin_of = _pooled(shape, np.array([rows / least, *in_each, in_all]), deviation > 0)
    kinds = tuple(shape.kinds[span.start] for span in spans)
    pooled = merged(rows, fine_bin_of).clip(0)

    of_one_value = rows * shape.singles
    others = rows.sum() - of_one_value.max()
    is_constant = len(spans) == 1 and others <= promise.margin(deviation, rows.sum(), len(totals))

    # It is coarse if a bin of many values holds nearly all, or if no bin of values stood.
    values = pooled * np.isin(kinds, ("value", "other"))
    commonest = np.array([of_one_value[span].max() for span in spans])
    wide = values * (commonest < bins.COARSE_SHARE * values)
    is_lost = not values.any() and rows @ np.equal(shape.kinds, "value") >= least

    variances = np.bincount(fine_bin_of) * deviation**2
    if deviation:
        variances = variances + promise.STRANGERS * pooled / max(pooled.sum(), 1)
    totals = merged(totals, fine_bin_of).reshape(*sample.totals.sizes.shape, -1)
    counts = FineCounts(
        rule=shape.rule,
        kinds=kinds,
        extents=tuple(fine_bins.joined(shape.extents[span.start : span.stop]) for span in spans),
        totals=totals[0],
        by_period=merged(periods, fine_bin_of),
        periods=sample.period_names,
        training_periods=sample.training_runs,
        is_coarse=bool(wide.max() > bins.COARSE_SHARE * values.sum() or is_lost),
        variances=np.outer([1, periods_each], variances).round(1),
        held=totals[1] if len(totals) > 1 else None,
        strays=_strays(shape, spans, fine_bin_of, np.asarray(table.any(axis=0) & (not deviation))),
    )
    return Counted(counts, fine_bin_of, bool(is_constant), shape.missing_words)


def _strays(
    shape: BinShape, spans: list[range], fine_bin_of: Ints, has_rows: Bools
) -> list[tuple[int, Stray]]:
    """What `export` needs to put every row where it was counted, and to know every code."""
    return [
        (taker, Stray(shape.kinds[i], shape.extents[i], bool(has_rows[i])))
        for i, taker in enumerate(fine_bin_of.tolist())
        if i not in spans[taker] and (has_rows[i] or shape.kinds[i] == "special")
    ]


def _surely_rows(deviation: float, counts: int) -> float:
    """The least sum of so many noisy counts that is taken for real rows."""
    return max(SMALL_CELL, promise.SURE * promise.spread(deviation, counts))


def _adding_up(table: Ints, sizes: Ints, deviation: float) -> Ints:
    """Each group's size is known, so the mean of its noise can be taken off, in whole rows."""
    errors = table.sum(axis=1) - sizes
    count = table.shape[1]
    most = 2 * promise.surely_some(0, deviation, count)
    if np.any(abs(errors) > most) or np.any(table < -most):
        raise ProtocolError("the bin counts are impossible")
    running = np.rint(np.outer(errors, np.arange(count + 1) / count)).astype(np.int64)
    return np.asarray((table - np.diff(running)) * (sizes > 0)[:, None])


def _pooled(shape: BinShape, weights: Floats, is_noisy: bool) -> tuple[list[range], Ints]:
    """The bins that each fine bin is named for, and each bin's fine one. A weight of 1 stands."""
    size = len(shape.kinds)
    ordered = shape.kinds.count("value") if shape.rule in ("cuts", "values") else 0
    spans: list[range] = []
    for stop in range(1, ordered + 1):
        start = spans[-1].stop if spans else 0
        if weights[:, start:stop].sum(axis=1).max() >= 1:
            spans.append(range(start, stop))
    if spans:  # a short last run joins the one before
        spans[-1] = range(spans[-1].start, ordered)

    is_rare = np.zeros(size, bool)
    if shape.rule == "levels" and "other" in shape.kinds:
        is_rare = (weights.max(axis=0) < 1) & np.equal(shape.kinds, "value")
        weights[:, shape.kinds.index("other")] += weights[:, is_rare].sum(axis=1)
    spans += [range(i, i + 1) for i in range(ordered, size) if weights[:, i].max() >= 1]
    spans = spans or [range(size)]

    # The rest join the largest. Noise alone must not move the count of blanks, and so the coverage.
    ranks = [
        (is_noisy and shape.kinds[span.start] in ("value", "other"), weights[0, span].sum())
        for span in spans
    ]
    fine_bin_of = np.full(size, ranks.index(max(ranks)))
    for number, span in enumerate(spans):
        fine_bin_of[span] = number
    if is_rare.any():
        fine_bin_of[is_rare] = fine_bin_of[shape.kinds.index("other")]
    return spans, fine_bin_of
