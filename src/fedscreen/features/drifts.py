"""From a feature's PSIs and any shares by bin to its part of the result."""

from collections.abc import Collection, Mapping

import numpy as np

from fedscreen.arrays import Bytes
from fedscreen.features.reference import ReferenceFeature
from fedscreen.results.drift import Drift
from fedscreen.results.features import Mark
from fedscreen.results.records import Stability
from fedscreen.stats import bins, divergence, drift

OVERALL = ""  # in place of a period's name


def unanswered(feature: ReferenceFeature) -> Drift:
    """Its record before any PSI is known."""
    described = bins.described(feature.bins.kinds(), feature.bins.extents(), feature.counts)
    marks: list[Mark] = ["coarse"] if feature.bins.is_coarse(np.array(feature.counts)) else []
    return Drift(feature.name, kind=feature.kind, bins=described, marks=marks)


def measure(found: Drift, psis: Mapping[str, tuple[float, float]], small: Collection[str]) -> None:
    """Store each period's PSI, with its band and the deviation that noise gives it."""
    found.periods = {name: psi for name, (psi, _) in psis.items()}
    found.period_bands = {n: divergence.band(psi, n in small) for n, psi in found.periods.items()}
    found.period_errors = {name: float(f"{error:.2g}") for name, (_, error) in psis.items()}
    found.psi = found.periods.pop(OVERALL)
    found.band = found.period_bands.pop(OVERALL)
    found.psi_error = found.period_errors.pop(OVERALL)


def add_shares(found: Drift, percents: Mapping[str, Bytes]) -> None:
    """Store the participant's percent of rows in each bin, by period."""
    for i, each in enumerate(found.bins):
        shares = {
            name: None if row[i] == drift.POOLED else int(row[i]) / 100
            for name, row in percents.items()
        }
        each.actual = shares.pop(OVERALL, None)
        each.actual_by_period = shares or None


def explain(
    record: Stability, reference: Mapping[str, ReferenceFeature], is_same_period: bool
) -> None:
    """Store each bin's part of the latest PSI, and its likely cause."""
    for found in record.features:
        shares = found.shares(record.latest_period)
        psi = record.latest_psi(found)
        band = record.latest_band(found)
        if shares is None or psi is None or band is None:
            continue
        feature = reference[found.name]
        counts = feature.by_period.get(record.latest_period or "") if is_same_period else None
        rows = np.array(counts or feature.counts)
        for i, part in enumerate(drift.psi_parts(rows, shares, psi)):
            found.bins[i].psi_part = part
            found.bins[i].expected = round(float(rows[i] / rows.sum()), 4)
        if band != "stable":
            found.cause = drift.cause(found.bins, rows, shares, is_ordered=found.kind == "number")
