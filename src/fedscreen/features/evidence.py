"""A feature's measurements as a result holds them, and back."""

from collections.abc import Sequence

import numpy as np

from fedscreen.arrays import Ints
from fedscreen.results.measurements import Fine, Measured, Power, Psi
from fedscreen.results.records import Feature, FineBin, Noisy
from fedscreen.stats import bins


def recorded(measured: Measured | Feature) -> Feature:
    if isinstance(measured, Feature):
        return measured
    fine, worst = measured.fine, max(measured.psis, default=None)
    return Feature(
        measured.name,
        measured.party,
        kind=measured.kind,
        coverage=measured.coverage,
        bins=list(measured.bins) or None,
        psi=worst.value if worst else None,
        psi_error=worst.error if worst else None,
        periods=dict(measured.psi_by_period or {}) or None,
        coverage_by_period=dict(measured.coverage_by_period or {}) or None,
        noise_p=measured.noise_p,
        iv_by_period=dict(measured.iv_by_period or {}) or None,
        filled_by_period=dict(measured.filled_by_period or {}) or None,
        coverage_fall=measured.coverage_fall,
        iv_holdout=measured.iv_holdout,
        psi_holdout=measured.psi_holdout,
        coverage_holdout=measured.coverage_holdout,
        is_constant=measured.is_constant,
        fine_rule=fine.rule if fine else None,
        fine_bins=_fine_bins(fine) if fine else None,
        **(vars(measured.power) if measured.power else {}),
    )


def measured(feature: Feature, periods: Sequence[str]) -> Measured:
    """As far as it is stored. With fine bins, `stats.measures` gives the rest again."""
    figures = feature.iv, feature.iv_noise, feature.ks, feature.auc, feature.lift, feature.iv_error
    return Measured(
        feature.name,
        feature.party,
        feature.kind,
        feature.is_constant or feature.reason == "constant",
        1.0 if feature.coverage is None else feature.coverage,
        tuple(feature.bins or ()),
        "coarse" in feature.marks,
        None if feature.iv is None else Power(*(figure or 0.0 for figure in figures)),
        feature.periods,
        feature.coverage_by_period,
        _fine(feature, periods),
        merged_bin_of(feature),
        filled_by_period=feature.filled_by_period,
        coverage_fall=feature.coverage_fall,
        psis=tuple(map(Psi, (feature.periods or {}).values())),
    )


def merged_bin_of(feature: Feature) -> Ints | None:
    places = {
        part: home for home, cell in enumerate(feature.bins or ()) for part in cell.fine or ()
    }
    return np.array([places[part] for part in sorted(places)]) if places else None


def _fine_bins(fine: Fine) -> list[FineBin]:
    cells = bins.described(fine.kinds, fine.extents, fine.totals.sum(axis=0).tolist())
    undated = -fine.by_period[: fine.training_periods].sum(axis=0)
    undated[: len(fine.totals)] += fine.totals
    undated[undated.sum(axis=1) <= 0] = 0  # so that none come of noise alone
    counts, totals = np.vstack([fine.by_period, undated[None]]).clip(0), fine.totals.clip(0)

    def noisy(i: int) -> Noisy | None:
        first, second = fine.variances[:, i].tolist()
        found = Noisy(fine.totals[:, i].tolist(), fine.by_period[..., i].tolist(), (first, second))
        return found if first else None

    return [
        FineBin(
            c.label, c.kind, c.definition, counts[..., i].tolist(), totals[:, i].tolist(), noisy(i)
        )
        for i, c in enumerate(cells)
    ]


def _fine(feature: Feature, periods: Sequence[str]) -> Fine | None:
    if not (cells := feature.fine_bins) or not feature.fine_rule:
        return None
    found = [cell.noisy or Noisy(cell.counted_once, cell.counts[:-1], (0, 0)) for cell in cells]
    by_period = np.array([counts.by_period for counts in found], np.int64)
    return Fine(
        feature.fine_rule,
        tuple(cell.kind for cell in cells),
        tuple(cell.definition for cell in cells),
        np.array([counts.totals for counts in found]).T,
        np.moveaxis(
            by_period.reshape(len(cells), len(cells[0].counts) - 1, len(cells[0].counts[0])), 0, 2
        ),
        periods,
        len(periods),
        "coarse" in feature.marks,
        np.array([counts.variances for counts in found], np.float64).T,
    )
