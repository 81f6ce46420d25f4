"""What follows from a feature's fine counts: its bins, WOE and IV, and how they hold by period."""

from dataclasses import replace

import msgspec
import numpy as np

from fedscreen.arrays import Array, Floats, Ints
from fedscreen.config.settings import Job
from fedscreen.results.measurements import Fine, Measured, Power, Psi
from fedscreen.results.records import Bin
from fedscreen.stats import bins, chance, divergence, fine_bins, optimal_bins
from fedscreen.stats.divergence import Histogram
from fedscreen.stats.fitting import OfferedRows

_DECILES = 10


Reach = OfferedRows


def is_fitted(fine: Fine, job: Job) -> bool:
    """Whether its bins are merged with the label in view."""
    return fine.rule != "final" and fine.has_label and job.binning != "quantile"


def merging(fine: Fine, job: Job) -> Ints:
    """Each fine bin's bin."""
    if not is_fitted(fine, job):
        return _by_quantile(fine, job.bins)
    goods, bads = _by_class(fine, np.arange(len(fine.kinds)))
    return optimal_bins.merged_bin_of(
        goods, bads, fine.kinds.count("value"), fine.rule != "levels", job.bins
    )


def measure(
    feature: Measured, fine: Fine, merged_bin_of: Ints, job: Job, are_fitted: bool
) -> Measured:
    if fine.has_label and feature.kind == "text":
        merged_bin_of = _by_bad_rate(fine, merged_bin_of)
    feature = replace(
        feature,
        fine=fine,
        merged_bin_of=merged_bin_of,
        bins=_described(fine, merged_bin_of),
        is_coarse=fine.is_coarse,
    )
    if fine.periods:
        feature = _over_time(feature, fine, merged_bin_of, job)
    if not fine.has_label:
        return feature
    tested = (
        _by_class(fine, some)
        for some in (np.arange(len(merged_bin_of)), _by_quantile(fine, _DECILES))
    )
    noise_p = min(chance.no_relation(goods.rows, bads.rows, bads.added) for goods, bads in tested)
    freedom = _freedom(fine, merged_bin_of, are_fitted)
    feature = replace(feature, noise_p=noise_p, freedom=freedom)
    return _against_label(feature, fine, merged_bin_of, job.good_weight)


def of_counts(feature: Measured, fine: Fine, reach: Reach, job: Job) -> Measured:
    feature = measure(feature, fine, merging(fine, job), job, is_fitted(fine, job))
    if reach.period_names:
        feature = with_reach(feature, fine, reach)
    if fine.held is not None:
        feature = _held_out(feature, fine.held)
        if not job.holds_out_at_random:
            feature = _against_development(feature, fine, fine.held, reach, job)
    return feature


def with_reach(feature: Measured, fine: Fine, reach: Reach) -> Measured:
    """A period that was counted with others has their share of values among its matched rows.

    Of one that was not counted, only the matches are known. They bound it from above.
    """
    counts = fine.by_period.sum(axis=1)
    filled = reach.matched @ np.append((counts @ fine.is_value / counts.sum(axis=1)).clip(0, 1), 1)
    rows = reach.by_period if feature.party == "participant" else reach.matched.sum(axis=1)
    is_known = (rows > 0) & (reach.matched[:, -1] == 0)
    is_tested = is_known | (rows > 0) & (np.cumsum(is_known * filled) > 0)
    shares = {
        reach.period_names[i]: round(float(filled[i] / rows[i]), 3)
        for i in np.flatnonzero(is_known).tolist()
    }
    noise = _noise_on_filled(fine, fine.variances[1] * fine.by_period.shape[1])
    fall = chance.fall(filled[is_tested], rows[is_tested], is_known[is_tested], noise)
    return replace(feature, filled_by_period=shares, coverage_fall=fall)


def coverage(feature: Measured, fine: Fine) -> float:
    return _filled_share(feature, fine, fine.totals.sum(axis=0))


def _by_quantile(fine: Fine, count: int) -> Ints:
    ordered = fine.kinds.count("value") if fine.rule in ("cuts", "values") else 0
    starts = fine_bins.quantile_starts(
        fine.totals.sum(axis=0)[:ordered].clip(0), count, fine.rule == "values"
    )
    return (
        np.searchsorted(
            [*starts, *range(ordered, len(fine.kinds))], range(len(fine.kinds)), "right"
        )
        - 1
    )


def _by_bad_rate(fine: Fine, merged_bin_of: Ints) -> Ints:
    """The same bins, with those of levels first, from the lowest bad rate up."""
    goods, bads = merged(fine.totals, merged_bin_of).clip(0)
    has_level = np.bincount(merged_bin_of, np.array(fine.kinds) == "value") > 0
    order = np.argsort(np.where(has_level, bads / np.maximum(goods + bads, 1), 2), kind="stable")
    return np.argsort(order)[merged_bin_of]


def merged(counts: Array, merged_bin_of: Ints) -> Array:
    return np.asarray(counts @ (merged_bin_of[:, None] == np.arange(merged_bin_of.max() + 1)))


def _by_class(fine: Fine, merged_bin_of: Ints) -> list[Histogram]:
    variances = merged(fine.variances[0], merged_bin_of)
    return [Histogram.of(rows, variances) for rows in merged(fine.totals, merged_bin_of)]


def _described(fine: Fine, merged_bin_of: Ints) -> tuple[Bin, ...]:
    """A bin is defined by its values, or else its largest part. The rest are in its label."""
    rows = fine.totals.sum(axis=0)
    members = [
        np.flatnonzero(merged_bin_of == home).tolist() for home in range(merged_bin_of.max() + 1)
    ]
    cores = [
        [i for i in some if fine.kinds[i] == "value"] or [max(some, key=rows.__getitem__)]
        for some in members
    ]
    kinds = [fine.kinds[core[0]] for core in cores]
    extents = [fine_bins.named([fine.extents[i] for i in core]) for core in cores]
    parts = bins.described(fine.kinds, fine.extents, rows.tolist())
    return tuple(
        msgspec.structs.replace(
            cell,
            label=" + ".join([cell.label, *(parts[i].label for i in some if i not in core)]),
            fine=some,
        )
        for cell, some, core in zip(
            bins.described(
                kinds, extents, merged(fine.totals, merged_bin_of).clip(0).sum(axis=0).tolist()
            ),
            members,
            cores,
            strict=True,
        )
    )


def _freedom(fine: Fine, merged_bin_of: Ints, are_fitted: bool) -> float:
    """Fitted bins find more in a random column than their number suggests."""
    has_rows = fine.totals.sum(axis=0) > 0
    if not are_fitted:
        return len(set(merged_bin_of[has_rows])) - 1
    ordered = int(has_rows[: fine.kinds.count("value")].sum()) if fine.rule != "levels" else 0
    return optimal_bins.freedom(ordered, int(has_rows.sum()) - ordered)


def _against_label(
    feature: Measured, fine: Fine, merged_bin_of: Ints, good_weight: float
) -> Measured:
    by_class = _by_class(fine, merged_bin_of)[::-1]
    terms, woes = divergence.terms(*by_class), divergence.log_ratios(*by_class)
    iv, iv_error = divergence.total(*by_class)
    bads, goods = (some.rows.clip(0) for some in by_class)
    weighted, has_rows = bads + good_weight * goods, goods + bads > 0
    rates = bads / np.where(has_rows, weighted, 1)
    lifts = rates / (bads.sum() / weighted.sum())
    columns = {
        "bads": bads,
        "goods": goods,
        "iv": terms,
        "woe": woes,
        "bad_rate": rates,
        "lift": lifts,
    }
    cells = tuple(
        msgspec.structs.replace(cell, **{key: values[i].item() for key, values in columns.items()})
        for i, cell in enumerate(feature.bins)
    )
    labelled = bads[has_rows], goods[has_rows]
    power = Power(
        iv,
        float(feature.freedom * (1 / bads.sum() + 1 / goods.sum())),
        *divergence.ks_and_auc(*labelled),
        float(lifts.max()),
        iv_error,
    )
    counts = merged(fine.by_period, merged_bin_of)
    noise = merged(fine.variances[1], merged_bin_of)
    sums, reversal = chance.reversal(counts[:, 0], counts[:, 1], noise, woes, fine.training_periods)
    by_period = {
        name: iv for name, iv in zip(fine.periods, sums.tolist(), strict=True) if not np.isnan(iv)
    }
    return replace(
        feature, bins=cells, power=power, iv_by_period=by_period or None, reversal=reversal
    )


def _held_out(feature: Measured, counts: Ints) -> Measured:
    """Under the bins and WOE of the training rows."""
    goods, bads = merged(counts, np.asarray(feature.merged_bin_of))
    woes = np.array([cell.woe for cell in feature.bins])
    cells = tuple(
        msgspec.structs.replace(cell, goods_holdout=max(good, 0), bads_holdout=max(bad, 0))
        for cell, good, bad in zip(feature.bins, goods.tolist(), bads.tolist(), strict=True)
    )
    return replace(
        feature, bins=cells, iv_holdout=float((bads / bads.sum() - goods / goods.sum()) @ woes)
    )


def _against_development(
    feature: Measured, fine: Fine, held: Ints, reach: Reach, job: Job
) -> Measured:
    """The held-out rows as one more period, whatever their dates. No label is used."""
    counts = np.array([fine.totals.sum(axis=0), held.sum(axis=0)])
    filled, matched = counts @ fine.is_value, counts.sum(axis=1)
    rows = reach.by_split if feature.party == "participant" else matched
    variances = 2 * fine.variances[0]
    fall = chance.fall(
        filled.clip(0) / 1, rows, np.ones(2, bool), _noise_on_filled(fine, variances)
    )
    falls = (feature.coverage_fall, fall)
    if matched[1] >= divergence.SMALL_SAMPLE:
        (psi,) = _psis(counts, variances, fine, job)
        feature = replace(feature, psi_holdout=psi.value, psis=(*feature.psis, psi))
    return replace(
        feature,
        coverage_holdout=_filled_share(feature, fine, counts[1]),
        coverage_fall=min((fall for fall in falls if fall is not None), default=None),
    )


def _psis(counts: Ints, variances: Floats, fine: Fine, job: Job) -> list[Psi]:
    """Of each later row against the first, in equal bins: fitted ones would hide a shift."""
    is_optimal = fine.has_label and job.binning != "quantile"
    merged_bin_of = _by_quantile(fine, _DECILES if is_optimal else job.bins)
    base, *later = (
        Histogram.of(rows, merged(variances, merged_bin_of))
        for rows in merged(counts, merged_bin_of)
    )
    return [
        Psi(*divergence.total(rows, base), chance.psi_bar(rows, base, len(later))) for rows in later
    ]


def _over_time(feature: Measured, fine: Fine, merged_bin_of: Ints, job: Job) -> Measured:
    """The first period is the base."""
    counts = fine.by_period.sum(axis=1)
    cells = tuple(
        msgspec.structs.replace(cell, rows_by_period=rows)
        for cell, rows in zip(
            feature.bins, merged(counts, merged_bin_of).clip(0).T.tolist(), strict=True
        )
    )
    shares = {
        name: _filled_share(feature, fine, rows)
        for name, rows in zip(fine.periods, counts, strict=True)
    }
    psis = _psis(counts, fine.variances[1] * fine.by_period.shape[1], fine, job)
    return replace(
        feature,
        bins=cells,
        coverage_by_period=shares,
        psi_by_period={name: psi.value for name, psi in zip(fine.periods[1:], psis, strict=True)}
        or None,
        psis=tuple(psis),
    )


def _filled_share(feature: Measured, fine: Fine, rows: Ints) -> float:
    share = float(np.clip(rows @ fine.is_value / rows.sum(), 0, 1))
    return share if feature.party == "initiator" else round(share, 3)


def _noise_on_filled(fine: Fine, variances: Floats) -> float:
    return float(Histogram.of(np.zeros(2), np.bincount(fine.is_value, variances, 2)).left[0])
