"""What follows from a feature's fine counts: its bins, WOE and IV, and how they hold by period."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from fedscreen.model.arrays import Floats, Ints
from fedscreen.model.measurements import Fine, Measured, Power
from fedscreen.model.records import Bin
from fedscreen.model.settings import Job
from fedscreen.stats import bins, chance, divergence, fine_bins, optimal_bins

_DECILES = 10


@dataclass(frozen=True)
class Reach:
    """Periods of the initiator's whole sample, which are never pooled for lack of matches."""

    names: Sequence[str]
    rows: Ints
    matched: Ints  # these × the counted periods, and last the rows that are in none of those


def merging(fine: Fine, job: Job) -> Ints:
    """Each fine bin's bin."""
    if fine.rule == "final" or not fine.has_label or job.binning == "quantile":
        return _by_quantile(fine, job.bins)
    goods, bads = fine.counts.sum(axis=0)[:2]
    return optimal_bins.homes(
        goods, bads, fine.kinds.count("value"), fine.rule != "levels", job.bins
    )


def measure(feature: Measured, fine: Fine, homes: Ints, job: Job) -> Measured:
    if fine.has_label and feature.kind == "text":
        homes = _by_bad_rate(fine, homes)
    counts = _merged(fine.counts, homes)
    feature = replace(
        feature, fine=fine, homes=homes, bins=_described(fine, homes), is_coarse=fine.is_coarse
    )
    # Merged bins would hide a shift, and were chosen to look related to the label.
    is_optimal = fine.has_label and job.binning != "quantile"
    equal = _merged(fine.counts, _by_quantile(fine, _DECILES if is_optimal else job.bins))
    if fine.periods:
        feature = _over_time(feature, fine, counts.sum(axis=1), equal.sum(axis=1))
    if not fine.has_label:
        return feature
    deciles = _merged(fine.counts, _by_quantile(fine, _DECILES))
    noise_p = min(chance.no_relation(*some.sum(axis=0)[:2]) for some in (fine.counts, deciles))
    return _against_label(replace(feature, noise_p=noise_p), fine.periods, counts, job.good_weight)


def of_counts(feature: Measured, fine: Fine, reach: Reach, job: Job) -> Measured:
    feature = measure(feature, fine, merging(fine, job), job)
    if fine.held is not None:
        feature = _held_out(feature, fine.held)
    return with_reach(feature, fine, reach) if reach.names else feature


def with_reach(feature: Measured, fine: Fine, reach: Reach) -> Measured:
    """A period that was counted with others has their share of values among its matched rows.

    Of one that was not counted, only the matches are known. They bound it from above.
    """
    counts = fine.counts[:-1].sum(axis=1)
    filled = reach.matched @ np.append(counts @ fine.is_value / counts.sum(axis=1), 1)
    rows = reach.rows if feature.party == "participant" else reach.matched.sum(axis=1)
    is_known = (rows > 0) & (reach.matched[:, -1] == 0)
    is_tested = is_known | (rows > 0) & (np.cumsum(is_known * filled) > 0)
    shares = {
        reach.names[i]: round(float(filled[i] / rows[i]), 3)
        for i in np.flatnonzero(is_known).tolist()
    }
    fall = chance.fall(filled[is_tested], rows[is_tested], is_known[is_tested])
    return replace(feature, filled_by_period=shares, coverage_fall=fall)


def coverage(feature: Measured, fine: Fine) -> float:
    rows = fine.counts[:, :2].sum(axis=(0, 1))
    return _share(feature, int(rows @ fine.is_value), int(rows.sum()))


def unit_woes(feature: Measured) -> tuple[Floats, Ints, float]:
    """Each bin's WOE, centred and of length 1 or else zero; its labelled rows; and the length."""
    woes, rows = (
        np.array([getattr(cell, key) or 0 for cell in feature.bins]) for key in ("woe", "rows")
    )
    centred = woes - woes @ rows / rows.sum()
    length = np.sqrt(centred**2 @ rows)
    return centred / length if length > 1e-9 else centred * 0, rows, float(length)


def _by_quantile(fine: Fine, count: int) -> Ints:
    ordered = fine.kinds.count("value") if fine.rule in ("cuts", "values") else 0
    starts = fine_bins.quantile_starts(
        fine.counts.sum(axis=(0, 1))[:ordered], count, fine.rule == "values"
    )
    return (
        np.searchsorted(
            [*starts, *range(ordered, len(fine.kinds))], range(len(fine.kinds)), "right"
        )
        - 1
    )


def _by_bad_rate(fine: Fine, homes: Ints) -> Ints:
    """The same bins, with those of levels first, from the lowest bad rate up."""
    goods, bads = _merged(fine.counts, homes).sum(axis=0)[:2]
    has_level = np.bincount(homes, np.array(fine.kinds) == "value") > 0
    order = np.argsort(np.where(has_level, bads / np.maximum(goods + bads, 1), 2), kind="stable")
    return np.argsort(order)[homes]


def _merged(counts: Ints, homes: Ints) -> Ints:
    return np.asarray(counts @ (homes[:, None] == np.arange(homes.max() + 1)))


def _described(fine: Fine, homes: Ints) -> tuple[Bin, ...]:
    """A bin is defined by its values, or else its largest part. The rest are in its label."""
    rows = fine.counts[:, :2].sum(axis=(0, 1))
    members = [np.flatnonzero(homes == home).tolist() for home in range(homes.max() + 1)]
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
            bins.described(kinds, extents, _merged(rows, homes).tolist()),
            members,
            cores,
            strict=True,
        )
    )


def _against_label(
    feature: Measured, periods: Sequence[str], counts: Ints, good_weight: float
) -> Measured:
    goods, bads = counts.sum(axis=0)[:2]
    terms, woes = divergence.terms(bads, goods), divergence.log_ratios(bads, goods)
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
        float(terms.sum()),
        divergence.iv_noise(*labelled),
        *divergence.ks_and_auc(*labelled),
        float(lifts.max()),
    )
    sums, reversal = chance.reversal(counts[:-1, 0], counts[:-1, 1], woes)
    by_period = {
        name: iv for name, iv in zip(periods, sums.tolist(), strict=True) if not np.isnan(iv)
    }
    return replace(
        feature, bins=cells, power=power, iv_by_period=by_period or None, reversal=reversal
    )


def _held_out(feature: Measured, counts: Ints) -> Measured:
    """Under the bins and WOE of the training rows."""
    goods, bads = _merged(counts, np.asarray(feature.homes))
    woes = np.array([cell.woe for cell in feature.bins])
    cells = tuple(
        msgspec.structs.replace(cell, goods_holdout=good, bads_holdout=bad)
        for cell, good, bad in zip(feature.bins, goods.tolist(), bads.tolist(), strict=True)
    )
    return replace(
        feature, bins=cells, iv_holdout=float((bads / bads.sum() - goods / goods.sum()) @ woes)
    )


def _over_time(feature: Measured, fine: Fine, counts: Ints, equal: Ints) -> Measured:
    """Both counts are periods × bins, and the first period is the base."""
    cells = tuple(
        msgspec.structs.replace(cell, rows_by_period=rows)
        for cell, rows in zip(feature.bins, counts[:-1].T.tolist(), strict=True)
    )
    names, filled = fine.periods, fine.counts.sum(axis=1) @ fine.is_value
    shares = {
        name: _share(feature, present, rows)
        for name, present, rows in zip(
            names, filled.tolist(), counts.sum(axis=1).tolist(), strict=False
        )
    }
    psi = {
        name: float(divergence.terms(later, equal[0]).sum())
        for name, later in zip(names[1:], equal[1:], strict=False)
    }
    return replace(feature, bins=cells, coverage_by_period=shares, psi_by_period=psi or None)


def _share(feature: Measured, present: int, rows: int) -> float:
    return present / rows if feature.party == "initiator" else bins.blurred_coverage(present, rows)
