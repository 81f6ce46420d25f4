"""What `--fail-on` fails for. An unattended run must not pass a broken feed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from fedscreen.arrays import Bools, Ints
from fedscreen.config.settings import Alarm
from fedscreen.privacy.guards import SMALL_CELL
from fedscreen.results.drift import Drift, FeedAlarm
from fedscreen.results.records import Stability
from fedscreen.stats.divergence import PSI_FROM

_CHANCE_A_BIN = 4 / 50  # four times what a bin adds to the PSI of the smallest sample


@dataclass(frozen=True)
class Calendar:
    """Names of periods, which sort as their dates do."""

    last_complete: str
    current: str
    furthest: str  # that could have begun, in any time zone


def are_many_undated(sizes: Ints, least: int) -> bool:
    """`sizes` are the periods' rows, and last the undated. Many is half of a usual period."""
    dated = sizes[:-1][sizes[:-1] >= least]
    return bool(sizes[-1] >= max(least, np.median(dated) / 2 if len(dated) else 0))


def are_noticed(sizes: Ints) -> Bools:
    """The periods that may be named: those of 10 rows, and the last with 10 from it onwards."""
    from_here = sizes[::-1].cumsum()[::-1]
    is_last = (from_here >= SMALL_CELL) & (from_here - sizes < SMALL_CELL)
    return np.asarray(is_last | (sizes >= SMALL_CELL))


def of_feed(
    run: Stability, calendar: Calendar, known: Sequence[str], has_stopped: bool
) -> list[FeedAlarm]:
    """The feed's faults, from this run's own periods and those `known` to the history.

    The last period that has ended is due. A feed `has_stopped` if its last period got no more rows.
    """
    seen = [*run.periods, *run.unanswered_periods]
    judged = set(run.periods) - {*run.small_periods, *run.future_periods}
    found: list[FeedAlarm] = []
    reached = max((period for period in known if period < calendar.current), default="")
    if due := max((period for period in seen if period < calendar.current), default=None):
        is_old = due <= reached and due < calendar.last_complete
        if is_old or (has_stopped and due == max(seen)):
            found.append("stale")
        if due not in judged:
            found.append("small")
    elif seen and "" < reached < calendar.last_complete:
        found.append("stale")
    elif run.small_sample or not (judged or set(seen) <= set(run.future_periods)):
        found.append("small")
    found += run.feed_alarms
    return [*found, "future"] if run.future_periods else found


def raised(
    record: Stability, level: Alarm, run: Collection[str], judged: Collection[str]
) -> list[str]:
    """The features that alarm. This `run` brought some periods; the `judged` count as latest."""
    latest = record.latest_period or ""
    judged = {*judged, *(period for period in run if period >= latest)}

    def is_over(drift: Drift, psi: float, band: str | None) -> bool:
        beyond_chance = PSI_FROM[level] + _CHANCE_A_BIN * len(drift.bins)
        return band in ("shifted", level) or (band == "small-sample" and psi > beyond_chance)

    def is_alarming(drift: Drift) -> bool:
        if record.latest_band(drift) is None:
            return True
        psis = drift.periods or {}
        verdicts = drift.period_bands or {}
        over = {period for period, psi in psis.items() if is_over(drift, psi, verdicts[period])}
        # A whole sample that is worse than all its periods has its fault in the undated rows.
        is_elsewhere = is_over(drift, drift.psi or 0, drift.band) and over.isdisjoint(run)
        return is_elsewhere or not over.isdisjoint(judged)

    return [drift.name for drift in record.features if is_alarming(drift)]
