"""From a feature's PSIs and any shares by bin to its part of the result."""

from collections.abc import Collection, Mapping

import numpy as np

from fedscreen.arrays import Bytes
from fedscreen.features.reference import ReferenceFeature
from fedscreen.results.records import Drift, Stability
from fedscreen.stats import bins, divergence, drift

OVERALL = ""  # in place of a period's name


def unanswered(expected: ReferenceFeature) -> Drift:
    definition = expected.bins
    described = bins.described(definition.kinds(), definition.extents(), expected.counts)
    found = Drift(expected.name, kind=expected.kind, bins=list(described))
    if definition.is_coarse(np.array(expected.counts)):
        found.marks.append("coarse")
    return found


def measure(found: Drift, psis: Mapping[str, tuple[float, float]], small: Collection[str]) -> None:
    """Each comes with the deviation that noise gives it."""
    bands = {name: divergence.band(psi, name in small) for name, (psi, _) in psis.items()}
    errors = {name: float(f"{error:.2g}") for name, (_, error) in psis.items()}
    found.psi, found.band, found.psi_error = (
        psis[OVERALL][0],
        bands.pop(OVERALL),
        errors.pop(OVERALL),
    )
    found.periods, found.period_bands = {name: psis[name][0] for name in bands}, bands
    found.period_errors = errors


def add_shares(found: Drift, percents: Mapping[str, Bytes]) -> None:
    for place, cell in enumerate(found.bins):
        shares = {
            name: None if row[place] == drift.POOLED else int(row[place]) / 100
            for name, row in percents.items()
        }
        cell.actual, cell.actual_by_period = shares.pop(OVERALL, None), shares or None


def explain(
    record: Stability, expected: Mapping[str, ReferenceFeature], is_same_period: bool
) -> None:
    """Each bin's part of the latest PSI, and its cause."""
    for found in record.features:
        shares, psi = found.shares(record.latest_period), record.latest_psi(found)
        if shares is None or psi is None or record.latest_band(found) is None:
            continue
        feature = expected[found.name]
        counts = feature.by_period.get(record.latest_period or "") if is_same_period else None
        cells = bins.described(
            feature.bins.kinds(), feature.bins.extents(), counts or feature.counts
        )
        for cell, part, base in zip(
            found.bins, drift.psi_parts(cells, shares, psi), cells, strict=True
        ):
            cell.psi_part, cell.expected = part, round(base.rows / sum(c.rows for c in cells), 4)
        if record.latest_band(found) != "stable":
            found.cause = drift.cause(cells, shares, found.kind == "number")
