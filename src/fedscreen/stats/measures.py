"""What follows from a feature's bin counts: IV, WOE, and PSI by period."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from fedscreen.model.arrays import Ints
from fedscreen.model.measurements import Measured, Power
from fedscreen.stats import divergence
from fedscreen.stats.bins import blurred_coverage


def against_label(feature: Measured, bads: Ints, goods: Ints) -> Measured:
    terms, woes = divergence.terms(bads, goods), divergence.log_ratios(bads, goods)
    rates = bads / (bads + goods)
    lifts = rates / (bads.sum() / (bads + goods).sum())
    columns = {
        "bads": bads,
        "goods": goods,
        "iv": terms,
        "woe": woes,
        "bad_rate": rates,
        "lift": lifts,
    }
    bins = tuple(
        msgspec.structs.replace(cell, **{key: values[i].item() for key, values in columns.items()})
        for i, cell in enumerate(feature.bins)
    )
    noise, (ks, auc) = divergence.iv_noise(bads, goods), divergence.ks_and_auc(bads, goods)
    return replace(
        feature, bins=bins, power=Power(float(terms.sum()), noise, ks, auc, float(lifts.max()))
    )


def over_time(feature: Measured, names: Sequence[str], counts: Ints) -> Measured:
    """`counts` is periods × bins. The first period is the base."""
    bins = tuple(
        msgspec.structs.replace(cell, rows_by_period=rows)
        for cell, rows in zip(feature.bins, counts.T.tolist(), strict=True)
    )
    filled = counts[:, [cell.kind in ("value", "other") for cell in bins]].sum(axis=1).tolist()
    coverage = {
        name: present / rows if feature.party == "initiator" else blurred_coverage(present, rows)
        for name, present, rows in zip(names, filled, counts.sum(axis=1).tolist(), strict=True)
    }
    psi = {
        name: float(divergence.terms(later, counts[0]).sum())
        for name, later in zip(names[1:], counts[1:], strict=True)
    }
    return replace(feature, bins=bins, coverage_by_period=coverage, psi_by_period=psi or None)
