"""From a feature's counts by group, exact or noisy, to the fine bins that statistics start from.

A bin that could well be empty joins another: one in order of value the next, a level the bin of
other levels, and any other the largest. That reads only what has opened, so it protects nobody.
"""

from copy import copy
from dataclasses import dataclass

import numpy as np

from fedscreen.arrays import Floats, Ints
from fedscreen.config.settings import Job
from fedscreen.errors import ProtocolError
from fedscreen.features.sample import Sample
from fedscreen.privacy import promise
from fedscreen.privacy.guards import SMALL_CELL
from fedscreen.protocols.bin_counts import BinShape
from fedscreen.protocols.matrix.woe_tables import WoeTable
from fedscreen.results.records import Feature
from fedscreen.stats import bins, fine_bins, fitting
from fedscreen.stats.fine_counts import FineCounts, merged, merging_of
from fedscreen.stats.fitting import OfferedRows


@dataclass(frozen=True)
class Counted:
    """One feature's counts, with the way from its owner's bins to the fine bins that stood."""

    fine: FineCounts
    merged_bin_of: Ints  # for each of its owner's bins, the fine one
    is_constant: bool

    def fit(self, feature: Feature, offered: OfferedRows, job: Job) -> Feature:
        """The record with its statistics. A constant feature gets no bins."""
        if feature.party == "participant":  # the initiator has the values of its own
            feature = copy(feature)
            feature.is_constant = self.is_constant
            feature.coverage = fitting.coverage(feature, self.fine, self.fine.rows)
        return feature if feature.is_constant else fitting.fit(feature, self.fine, offered, job)

    def woes(self, feature: Feature) -> Floats:
        """The WOE of each of its owner's bins."""
        return fitting.woes(feature)[merging_of(feature)[self.merged_bin_of]]

    def woe_table(self, feature: Feature) -> WoeTable:
        merged_bin_of = merging_of(feature)
        return WoeTable.of(
            fitting.woes(feature),
            merged(self.fine.totals, merged_bin_of),
            merged(self.fine.variances[0], merged_bin_of),
            merged_bin_of[self.merged_bin_of],
        )


def of(
    sample: Sample, shape: BinShape, table: Ints, deviation: float = 0, periods_each: int = 1
) -> Counted:
    """`table` is groups × bins. By period, the noise's variance is `periods_each` times more."""
    deviations = deviation, deviation * periods_each**0.5
    size, sizes = len(shape.kinds), sample.sizes
    totals, periods = np.split(
        _adding_up(table, sizes, max(deviations)), [sample.totals.sizes.size]
    )
    periods = periods.reshape(*sample.periods.sizes.shape, size)[: len(sample.runs)]
    rows, by_period = totals.sum(axis=0), periods.sum(axis=1)

    # A bin stands if the totals, or any one period, or all of them, surely have rows in it.
    cells = [len(totals), *[periods.shape[1]] * len(periods), periods[..., 0].size]
    spreads = [promise.spread(deviations[i > 0], count) for i, count in enumerate(cells)]
    least = np.maximum(SMALL_CELL, promise.SURE * np.array(spreads))
    spans, merged_bin_of = _pooled(
        shape, np.array([rows, *by_period, by_period.sum(axis=0)]) / least[:, None]
    )
    others = rows.sum() - (rows * shape.singles).max()
    is_constant = len(spans) == 1 and others <= promise.margin(deviation, rows.sum(), cells[0])

    # Change inside a bin is invisible, so one that holds nearly every value is a blind spot.
    kinds = tuple(shape.kinds[span.start] for span in spans)
    pooled = merged(rows, merged_bin_of).clip(0)
    values = pooled * np.isin(kinds, ("value", "other"))
    of_one = np.array([max(rows[span] * np.array(shape.singles)[span]) for span in spans])
    wide = values * (of_one < bins.COARSE_SHARE * values)

    is_lost = not values.any() and rows @ np.equal(shape.kinds, "value") >= least[0]

    strangers = promise.STRANGERS * pooled / max(pooled.sum(), 1)
    variances = (np.bincount(merged_bin_of) * deviation**2 + strangers) * bool(deviation)
    totals = merged(totals, merged_bin_of).reshape(*sample.totals.sizes.shape, -1)
    fine = FineCounts(
        shape.rule,
        kinds,
        tuple(fine_bins.joined(shape.extents[span.start : span.stop]) for span in spans),
        totals[0],
        merged(periods, merged_bin_of),
        sample.period_names,
        sample.training_runs,
        bool(wide.max() > bins.COARSE_SHARE * values.sum() or is_lost),
        np.outer([1, periods_each], variances).round(1),
        totals[1] if len(totals) > 1 else None,
    )
    return Counted(fine, merged_bin_of, bool(is_constant))


def _adding_up(table: Ints, sizes: Ints, deviation: float) -> Ints:
    """Each group's size is known, so the mean of its noise can be taken off, in whole rows."""
    errors, count = table.sum(axis=1) - sizes, table.shape[1]
    most = 2 * promise.surely_some(0, deviation, count)
    if np.any(abs(errors) > most) or np.any(table < -most):
        raise ProtocolError("the bin counts are impossible")
    running = np.rint(np.outer(errors, np.arange(count + 1) / count)).astype(np.int64)
    return np.asarray((table - np.diff(running)) * (sizes > 0)[:, None])


def _pooled(shape: BinShape, weights: Floats) -> tuple[list[range], Ints]:
    """The bins that each fine bin is named for, and each bin's fine one. A weight of 1 stands."""
    merged_bin_of, spans = np.full(len(shape.kinds), -1), list[range]()
    ordered = shape.kinds.count("value") if shape.rule in ("cuts", "values") else 0
    for stop in range(1, ordered + 1):
        start = spans[-1].stop if spans else 0
        if weights[:, start:stop].sum(axis=1).max() >= 1:
            spans.append(range(start, stop))
    spans[-1:] = [range(span.start, ordered) for span in spans[-1:]]

    rare = np.zeros(len(merged_bin_of), bool)
    if shape.rule == "levels" and "other" in shape.kinds:
        rare, weights = (weights.max(axis=0) < 1) & np.equal(shape.kinds, "value"), weights.copy()
        weights[:, shape.kinds.index("other")] += weights[:, rare].sum(axis=1)
    spans += [
        range(i, i + 1) for i in range(ordered, len(merged_bin_of)) if weights[:, i].max() >= 1
    ]
    spans = spans or [range(len(merged_bin_of))]
    for home, span in enumerate(spans):
        merged_bin_of[span] = home
    if rare.any():
        merged_bin_of[rare] = merged_bin_of[shape.kinds.index("other")]
    ranks = [(shape.kinds[s.start] in ("value", "other"), weights[0, s].sum()) for s in spans]
    return spans, np.where(merged_bin_of < 0, ranks.index(max(ranks)), merged_bin_of)
