"""Which features `--fail-on` names. An unattended run must not pass a broken feed."""

from collections.abc import Collection

from fedscreen.model.records import Drift, Stability
from fedscreen.model.settings import Alarm
from fedscreen.stats.divergence import PSI_FROM

_CHANCE_A_BIN = 4 / 50  # four times what a bin adds to the PSI of the smallest sample


def raised(
    record: Stability, level: Alarm, run: Collection[str], judged: Collection[str]
) -> list[str]:
    """This `run` brought some of the periods. The `judged` ones count as the latest does."""
    latest, bands = record.latest_period or "", ("shifted", level)

    def is_over(drift: Drift, psi: float, band: str | None) -> bool:
        beyond_chance = PSI_FROM[level] + _CHANCE_A_BIN * len(drift.bins)
        return band in bands or (band == "small-sample" and psi > beyond_chance)

    def is_alarming(drift: Drift) -> bool:
        if record.latest_band(drift) is None:
            return True
        psis, verdicts = drift.periods or {}, drift.period_bands or {}
        over = {period for period, psi in psis.items() if is_over(drift, psi, verdicts[period])}
        # A whole sample that is worse than all its periods has its fault in the undated rows.
        is_elsewhere = is_over(drift, drift.psi or 0, drift.band) and over.isdisjoint(run)
        return is_elsewhere or any(period >= latest or period in judged for period in over)

    return [drift.name for drift in record.features if is_alarming(drift)]
