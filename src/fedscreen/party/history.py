"""`--history`: the periods that earlier runs of `stability` measured, kept in one JSON file."""

import math
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal

import msgspec

from fedscreen.config.settings import Period
from fedscreen.errors import InputError
from fedscreen.results import stored
from fedscreen.results.drift import Band
from fedscreen.results.records import Stability
from fedscreen.store import durable
from fedscreen.tables.dates import period_name

FORMAT = 1
REHEARSAL = "rehearsal"  # stands for the partner, which is a new one every time
_BEYOND_NOISE = 5  # deviations, which noise alone passes less than once in a million
_SAME_PSI = 2e-5  # two readings of the same rows are each within 1e-5 of the true PSI


class Scope(msgspec.Struct, frozen=True):
    """What all the runs in one history have in common."""

    reference: str = msgspec.field(name="baseline")  # the reference sample's fingerprint
    partner: str  # the fingerprint that it had last
    period: Period
    comparison: str  # the value of --baseline


_OTHER_SCOPE = {
    "reference": "another baseline, with other features, bins or counts",
    "period": "another --period",
    "comparison": "another --baseline setting",
}


class _Reading(msgspec.Struct, omit_defaults=True):
    """One feature in one period."""

    psi: float
    band: Band
    shares: list[float | None] | None = None  # by bin
    error: float = 0  # the deviation that noise gives the PSI

    def is_news(self, earlier: "_Reading") -> bool:
        """Whether the verdict has changed, and not by noise alone."""
        is_judged_anew = "small-sample" in (self.band, earlier.band)
        noise = math.hypot(self.error, earlier.error)
        has_moved = abs(self.psi - earlier.psi) >= _BEYOND_NOISE * noise
        return self.band != earlier.band and (has_moved or is_judged_anew)


class _Period(msgspec.Struct):
    finished: str  # when these readings first came
    job_id: str
    is_small: bool
    features: dict[str, _Reading]

    def is_news(self, earlier: "_Period") -> bool:
        """Whether it has other features, or another verdict on any."""
        return self.features.keys() != earlier.features.keys() or any(
            reading.is_news(earlier.features[name]) for name, reading in self.features.items()
        )

    def has_same_rows(self, earlier: "_Period") -> bool:
        """As far as the PSIs show."""
        return self.features.keys() == earlier.features.keys() and all(
            abs(reading.psi - earlier.features[name].psi) < _SAME_PSI
            for name, reading in self.features.items()
        )


class _File(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    kind: Literal["history"]
    scope: Scope = msgspec.field(name="terms")
    periods: dict[str, _Period]
    aliases: list[str] = []  # of the partner, which outlast its certificate


@dataclass(frozen=True)
class History:
    path: Path
    scope: Scope
    aliases: frozenset[str] = frozenset()

    def check(self) -> None:
        """Call it before the job, so that no approval is spent on a run that cannot be kept."""
        durable.make_folder(self.path.parent)
        with durable.changing(self.path):
            self._read()

    def periods(self) -> list[str]:
        return list(self._read())

    def has_feed_stopped(self, record: Stability) -> bool:
        """Whether the last period has gained no row since a run that came before its end."""
        last = max(record.periods, default="")
        earlier = self._read().get(last)
        if earlier is None:
            return False
        read_in = period_name(date.fromisoformat(earlier.finished[:10]), self.scope.period)
        return read_in <= last and _period(record, last).has_same_rows(earlier)

    def add(self, record: Stability) -> set[str]:
        """Store this run's periods over any of the same names, and give the record all the rest.

        Returns those that are new or have other verdicts; after a first run, none. A failure to
        write is put in the record, so that the job's result survives it.
        """
        news = set()
        try:
            with durable.changing(self.path):
                known = self._read()
                brought = {name: _period(record, name) for name in record.periods}
                for name, period in brought.items():
                    earlier = known.get(name)
                    if known and (earlier is None or period.is_news(earlier)):
                        news.add(name)
                    if earlier and period.has_same_rows(earlier):
                        period.finished = earlier.finished
                every = dict(sorted((known | brought).items()))
                _put_in(record, every)
                begun = {name: every[name] for name in every if name not in record.future_periods}
                content = _File(
                    kind="history", scope=self.scope, periods=begun, aliases=sorted(self.aliases)
                )
                durable.write_json(self.path, content)
        except (OSError, InputError) as error:
            why = f"{error.strerror}." if isinstance(error, OSError) else error
            record.history_fault = f"{self.path} could not be written, and is as it was: {why}"
        return news

    def _read(self) -> dict[str, _Period]:
        if not self.path.exists():
            return {}
        content: _File = stored.load(self.path, _File, FORMAT, "a history")
        partner = content.scope.partner
        if {partner, *content.aliases}.isdisjoint({self.scope.partner, *self.aliases}):
            remedy = (
                f" If it is this partner's, from before a change of key, add the line `formerly "
                f"{partner}` to its certificate file."
            )
            raise InputError(
                f"{self.path} is the history of another partner. Give --history a new file."
                + ("" if REHEARSAL in (partner, self.scope.partner) else remedy)
            )
        for key, other in _OTHER_SCOPE.items():
            if getattr(content.scope, key) != getattr(self.scope, key):
                raise InputError(
                    f"{self.path} is the history of {other}. Give --history a new file."
                )
        return content.periods


def _period(record: Stability, name: str) -> _Period:
    readings = {
        drift.name: _Reading(
            psi=drift.periods[name],
            band=drift.period_bands[name],
            shares=drift.shares(name),
            error=drift.period_errors[name],
        )
        for drift in record.features
        if drift.periods and drift.period_bands and drift.period_errors
    }
    is_small = name in record.small_periods
    return _Period(record.finished, record.job_id, is_small, readings)


def _put_in(record: Stability, periods: dict[str, _Period]) -> None:
    """Make these the record's periods."""
    record.periods = list(periods)
    record.small_periods = [name for name, period in periods.items() if period.is_small]
    for drift in record.features:
        readings = {
            name: period.features[drift.name]
            for name, period in periods.items()
            if drift.name in period.features
        }
        if readings:
            drift.periods = {name: reading.psi for name, reading in readings.items()}
            drift.period_errors = {name: reading.error for name, reading in readings.items()}
            drift.period_bands = {name: reading.band for name, reading in readings.items()}
        shares = {name: reading.shares for name, reading in readings.items() if reading.shares}
        for position, one_bin in enumerate(drift.bins):
            one_bin.actual_by_period = {name: shares[name][position] for name in shares} or None
