"""Fitting one feature: from its fine counts to the bins and statistics that its record holds.

Nothing here judges a feature, which is left to `selection`. The public functions return a new
record, and the private ones fill it in.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from fedscreen.arrays import Floats, Ints
from fedscreen.config.settings import Job
from fedscreen.errors import InputError
from fedscreen.results.features import Bin, ChanceTests, Extent, Feature
from fedscreen.stats import bins, chance, divergence, fine_bins, optimal_bins
from fedscreen.stats.bins import Bins
from fedscreen.stats.divergence import Histogram
from fedscreen.stats.fine_counts import FineCounts, merged, merging_of

_DECILES = 10


@dataclass(frozen=True)
class OfferedRows:
    """The initiator's rows, matched or not. Its periods are never pooled for lack of matches."""

    period_names: Sequence[str]
    by_period: Ints
    matched: Ints  # these periods × the counted ones, and last the rows in none of those
    by_split: Ints  # the training rows, and any held-out ones


def fit(feature: Feature, counts: FineCounts, offered: OfferedRows, job: Job) -> Feature:
    """The feature with all that its counts say of it alone."""
    feature = refit(feature, counts, merge(counts, job), job)
    feature.fine_rule = counts.rule
    feature.fine_bins = counts.to_store()
    feature.marks = ["coarse"] if counts.is_coarse else []
    if offered.period_names:
        _add_filled_by_period(feature, counts, offered)
    if counts.held is not None:
        _add_held_out_iv(feature, counts.held)
        if not job.holds_out_at_random:
            _add_held_out_drift(feature, counts, counts.held, offered, job)
    return feature


def refit(
    feature: Feature, counts: FineCounts, merged_bin_of: Ints, job: Job, by_hand: bool = False
) -> Feature:
    """The feature with these bins, and what depends on them. Bins `by_hand` never saw the label."""
    feature = with_bins(feature, counts, merged_bin_of, job)
    merged_bin_of = merging_of(feature)
    feature.chance_tests = tests = ChanceTests()
    if counts.periods:
        _add_periods(feature, counts, merged_bin_of, job)
    if counts.has_label:
        tests.freedom = _freedom(counts, merged_bin_of, _is_supervised(counts, job) and not by_hand)
        goods, bads = merged(counts.totals, merged_bin_of).clip(0).sum(axis=1)
        feature.iv_noise = float(tests.freedom * (1 / bads + 1 / goods))
        by_period = merged(counts.by_period, merged_bin_of)
        ivs, tests.reversal = chance.reversal(
            goods=by_period[:, 0],
            bads=by_period[:, 1],
            noise=merged(counts.variances[1], merged_bin_of),
            woes=woes(feature),
            tested=counts.training_periods,
        )
        named = zip(counts.periods, ivs.tolist(), strict=True)
        feature.iv_by_period = {name: iv for name, iv in named if not np.isnan(iv)} or None
    return feature


def with_bins(feature: Feature, counts: FineCounts, merged_bin_of: Ints, job: Job) -> Feature:
    """The feature with these bins, and what their totals say of any label."""
    feature = copy(feature)
    if counts.has_label and feature.kind == "text":
        merged_bin_of = _by_bad_rate(counts, merged_bin_of)
    feature.bins = _merged_bins(counts, merged_bin_of)
    if counts.has_label:
        goods, bads = counts.goods_and_bads(merged_bin_of)
        _add_iv(feature, goods, bads, job.good_weight)
        # Supervised bins would flatter the test, so it is on the fine bins and on deciles.
        groupings = np.arange(len(counts.kinds)), _by_quantile(counts, _DECILES)
        feature.noise_p = min(
            chance.no_relation(goods.rows, bads.rows, bads.added)
            for goods, bads in map(counts.goods_and_bads, groupings)
        )
    return feature


def merge(counts: FineCounts, job: Job) -> Ints:
    """For each fine bin, the bin that the job's binning puts it in."""
    if not _is_supervised(counts, job):
        return _by_quantile(counts, job.bins)
    goods, bads = counts.goods_and_bads(np.arange(len(counts.kinds)))
    return optimal_bins.merged_bin_of(
        goods, bads, counts.kinds.count("value"), are_ordered=counts.rule != "levels", most=job.bins
    )


def merge_by_hand(name: str, counts: FineCounts, wanted: Bins) -> Ints:
    """The same under `--cuts`. Groups go by label, and the fine bins left out stand alone."""
    labels = bins.labels(counts.kinds, counts.extents)
    values = counts.kinds.count("value")
    group = np.arange(len(labels)) + wanted.size
    if wanted.rule == "levels":
        if unknown := [level for level in wanted.levels if level not in labels]:
            raise InputError(
                f"{name!r} has no fine bin {unknown[0]!r}. It has: {', '.join(labels)}."
            )
        group[[labels.index(level) for level in wanted.levels]] = wanted.groups
        runs = np.count_nonzero(np.diff(group[:values])) + 1
        if counts.rule in ("cuts", "values") and runs > len(set(group[:values])):
            raise InputError(f"--cuts groups bins of {name!r} that are not neighbours.")
    else:
        for i, extent in enumerate(counts.extents[:values]):
            if extent is None or extent.named_levels:
                raise InputError(
                    f"The result has no cut points for {name!r}. Group its fine bins by label: "
                    f"{', '.join(labels)}."
                )
            group[i], highest = np.searchsorted(wanted.numbers, extent.ends)
            if group[i] != highest:
                raise InputError(
                    f"--cuts would split the fine bin {labels[i]} of {name!r}. Cut at its ends, "
                    "or run a new job."
                )
    in_order = list(dict.fromkeys(group.tolist()))
    return np.array([in_order.index(number) for number in group.tolist()])


def woes(feature: Feature) -> Floats:
    return np.array([each.woe for each in feature.bins or ()])


def coverage(feature: Feature, counts: FineCounts, rows: Ints) -> float:
    """The share of these rows, by fine bin, that have a value."""
    share = float(np.clip(rows @ counts.is_value / rows.sum(), 0, 1))
    return share if feature.party == "initiator" else round(share, 3)


def _is_supervised(counts: FineCounts, job: Job) -> bool:
    return counts.rule != "final" and counts.has_label and job.binning != "quantile"


def _by_quantile(counts: FineCounts, most: int) -> Ints:
    """Bins in order of value merge into about equal parts, and the others stand alone."""
    size = len(counts.kinds)
    ordered = counts.kinds.count("value") if counts.rule in ("cuts", "values") else 0
    starts = fine_bins.quantile_starts(counts.rows[:ordered].clip(0), most, counts.rule == "values")
    return np.searchsorted([*starts, *range(ordered, size)], range(size), "right") - 1


def _by_bad_rate(counts: FineCounts, merged_bin_of: Ints) -> Ints:
    """The same bins, with those of levels first, from the lowest bad rate up."""
    goods, bads = merged(counts.totals, merged_bin_of).clip(0)
    has_level = np.bincount(merged_bin_of, np.equal(counts.kinds, "value")) > 0
    rates = np.where(has_level, bads / np.maximum(goods + bads, 1), np.inf)
    return np.argsort(np.argsort(rates, kind="stable"))[merged_bin_of]


def _merged_bins(counts: FineCounts, merged_bin_of: Ints) -> list[Bin]:
    """A bin is defined by its values, or else by its largest part. The rest are in its label."""
    members = [np.flatnonzero(merged_bin_of == i).tolist() for i in range(merged_bin_of.max() + 1)]
    cores = [
        [i for i in parts if counts.kinds[i] == "value"] or [parts[counts.rows[parts].argmax()]]
        for parts in members
    ]
    extents = [fine_bins.joined([counts.extents[i] for i in core]) for core in cores]
    found = bins.described(
        kinds=[counts.kinds[core[0]] for core in cores],
        # A bin of one value is named by that value, and not by its range.
        extents=[Extent(value=e.value) if e and e.value is not None else e for e in extents],
        rows=merged(counts.totals, merged_bin_of).clip(0).sum(axis=0).tolist(),
    )
    labels = bins.labels(counts.kinds, counts.extents)
    for each, parts, core in zip(found, members, cores, strict=True):
        each.fine = parts
        each.label = " + ".join([each.label, *(labels[i] for i in parts if i not in core)])
    return found


def _freedom(counts: FineCounts, merged_bin_of: Ints, is_supervised: bool) -> float:
    """Supervised bins find more in a random column than their number suggests."""
    has_rows = counts.rows > 0
    if not is_supervised:
        return len(set(merged_bin_of[has_rows])) - 1
    ordered = 0 if counts.rule == "levels" else int(has_rows[: counts.kinds.count("value")].sum())
    return optimal_bins.freedom(ordered, int(has_rows.sum()) - ordered)


def _add_iv(feature: Feature, goods: Histogram, bads: Histogram, good_weight: float) -> None:
    good_rows = goods.rows.clip(0)
    bad_rows = bads.rows.clip(0)
    weighted = bad_rows + good_weight * good_rows
    has_rows = good_rows + bad_rows > 0
    rates = bad_rows / np.where(has_rows, weighted, 1)
    lifts = rates / (bad_rows.sum() / weighted.sum())
    ivs = divergence.parts(bads, goods)
    log_ratios = divergence.log_ratios(bads, goods)
    for i, each in enumerate(feature.bins or ()):
        each.goods = int(good_rows[i])
        each.bads = int(bad_rows[i])
        each.bad_rate = float(rates[i])
        each.lift = float(lifts[i])
        each.woe = float(log_ratios[i])
        each.iv = float(ivs[i])
    feature.iv, feature.iv_error = divergence.total(bads, goods)
    feature.ks, feature.auc = divergence.ks_and_auc(bad_rows[has_rows], good_rows[has_rows])
    feature.lift = float(lifts.max())


def _add_periods(feature: Feature, counts: FineCounts, merged_bin_of: Ints, job: Job) -> None:
    rows = counts.by_period.sum(axis=1)
    for each, column in zip(feature.bins or (), merged(rows, merged_bin_of).T, strict=True):
        each.rows_by_period = column.clip(0).tolist()
    feature.coverage_by_period = {
        name: coverage(feature, counts, rows[i]) for i, name in enumerate(counts.periods)
    }
    feature.psi = feature.psi_error = None
    psis = _add_psis(feature, counts, rows, counts.period_variances, job)
    feature.periods = dict(zip(counts.periods[1:], psis, strict=True)) or None


def _add_psis(
    feature: Feature, counts: FineCounts, samples: Ints, variances: Floats, job: Job
) -> list[float]:
    """The PSI of each later sample against the first. The record keeps the worst so far."""
    # Supervised bins would hide a shift, so deciles stand in for them.
    is_optimal = counts.has_label and job.binning != "quantile"
    merged_bin_of = _by_quantile(counts, _DECILES if is_optimal else job.bins)
    variances = merged(variances, merged_bin_of)
    first, *later = (Histogram.of(rows, variances) for rows in merged(samples, merged_bin_of))
    tests = feature.chance_tests or ChanceTests()
    psis = []
    for sample in later:
        psi, error = divergence.total(sample, first)
        psis.append(psi)
        if feature.psi is None or (psi, error) > (feature.psi, feature.psi_error):
            feature.psi = psi
            feature.psi_error = error
        if psi > chance.psi_bar(sample, first, len(later)):
            tests.psi = max(tests.psi, psi)
    return psis


def _add_filled_by_period(feature: Feature, counts: FineCounts, offered: OfferedRows) -> None:
    """The share of each period's rows with a value. An unmatched row has none of the participant's.

    A period that was counted with others has their coverage among its matched rows. Of one that
    was not counted only the matches are known, which bound its share from above.
    """
    counted = counts.by_period.sum(axis=1)
    coverages = (counted @ counts.is_value / counted.sum(axis=1)).clip(0, 1)
    filled = offered.matched @ np.append(coverages, 1)
    rows = offered.by_period if feature.party == "participant" else offered.matched.sum(axis=1)
    is_known = (rows > 0) & (offered.matched[:, -1] == 0)
    has_begun = np.cumsum(is_known * filled) > 0
    is_tested = is_known | ((rows > 0) & has_begun)
    feature.filled_by_period = {
        offered.period_names[i]: round(float(filled[i] / rows[i]), 3)
        for i in np.flatnonzero(is_known).tolist()
    } or None
    noise = _noise_on_filled(counts, counts.period_variances)
    feature.coverage_fall = chance.fall(
        filled[is_tested], rows[is_tested], is_known[is_tested], noise
    )


def _add_held_out_iv(feature: Feature, held: Ints) -> None:
    """Under the bins and WOE of the training rows."""
    goods, bads = merged(held, merging_of(feature))
    for i, each in enumerate(feature.bins or ()):
        each.goods_holdout = max(int(goods[i]), 0)
        each.bads_holdout = max(int(bads[i]), 0)
    feature.iv_holdout = float((bads / bads.sum() - goods / goods.sum()) @ woes(feature))


def _add_held_out_drift(
    feature: Feature, counts: FineCounts, held: Ints, offered: OfferedRows, job: Job
) -> None:
    """The held-out rows as one more period, whatever their dates. No label is used."""
    samples = np.array([counts.rows, held.sum(axis=0)])
    variances = 2 * counts.variances[0]  # each is the sum of a good and a bad count
    matched = samples.sum(axis=1)
    fall = chance.fall(
        filled=(samples @ counts.is_value).clip(0),
        rows=offered.by_split if feature.party == "participant" else matched,
        are_known=np.ones(2, bool),
        noise=_noise_on_filled(counts, variances),
    )
    if fall is not None and (feature.coverage_fall is None or fall < feature.coverage_fall):
        feature.coverage_fall = fall
    feature.coverage_holdout = coverage(feature, counts, samples[1])
    if matched[1] >= divergence.SMALL_SAMPLE:
        [feature.psi_holdout] = _add_psis(feature, counts, samples, variances, job)


def _noise_on_filled(counts: FineCounts, variances: Floats) -> float:
    """The variance of the number of rows with a value, given that the total is known."""
    return float(Histogram.of(np.zeros(2), np.bincount(counts.is_value, variances, 2)).left[0])
