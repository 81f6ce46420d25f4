"""`--history`: the periods of earlier runs of `stability`, against one baseline and one partner."""

import math
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal

import msgspec
import portalocker

from fedscreen.config.settings import Period
from fedscreen.errors import InputError
from fedscreen.results import stored
from fedscreen.results.records import Band, Stability
from fedscreen.store import durable
from fedscreen.tables.dates import period_name

FORMAT = 1


class Terms(msgspec.Struct, frozen=True):
    baseline: str  # its fingerprint
    partner: str  # its certificate's, or "rehearsal"
    period: Period
    comparison: str


class _Reading(msgspec.Struct, omit_defaults=True):
    psi: float
    band: Band
    shares: list[float | None] | None = None
    error: float = 0  # that noise gives the PSI

    def is_news(self, earlier: "_Reading") -> bool:
        """Another verdict, for a change that is beyond the noise on both."""
        is_judged_anew = "small-sample" in (self.band, earlier.band)
        has_moved = abs(self.psi - earlier.psi) >= 5 * math.hypot(self.error, earlier.error)
        return self.band != earlier.band and (has_moved or is_judged_anew)


class _Period(msgspec.Struct):
    finished: str  # when these readings first came
    job_id: str
    is_small: bool
    features: dict[str, _Reading]

    def is_news(self, earlier: "_Period | None") -> bool:
        if earlier is None or earlier.features.keys() != self.features.keys():
            return True
        return any(r.is_news(earlier.features[name]) for name, r in self.features.items())

    def is_like(self, other: "_Period | None") -> bool:
        """Whether both were read from the same rows, as far as a PSI's precision shows."""
        return (
            other is not None
            and self.features.keys() == other.features.keys()
            and all(abs(r.psi - other.features[n].psi) < 2e-5 for n, r in self.features.items())
        )


class _Kept(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    kind: Literal["history"]
    terms: Terms
    periods: dict[str, _Period]


_OTHER = {
    "baseline": "another baseline, with other features, bins or counts",
    "partner": "another partner, or another certificate",
    "period": "another --period",
    "comparison": "another --baseline setting",
}


@dataclass(frozen=True)
class History:
    path: Path
    terms: Terms

    def check(self) -> None:
        """Before the job, so that no approval is spent on a run that could not be kept."""
        with self._lock().open("ab"):
            self._read()

    def periods(self) -> list[str]:
        return list(self._read().periods)

    def ends_as_it_began(self, record: Stability) -> bool:
        """Whether its last period is just as it was when a run read it before its end."""
        last = max(record.periods, default="")
        if not (earlier := self._read().periods.get(last)):
            return False
        read_in = period_name(date.fromisoformat(earlier.finished[:10]), self.terms.period)
        return read_in <= last and earlier.is_like(_periods(record)[last])

    def add(self, record: Stability, news: set[str]) -> None:
        """Its periods replace any of their names, and the record then holds them all.

        After a first run, `news` gains those that are new or have other verdicts.
        """
        with self._lock().open("ab") as lock:
            portalocker.lock(lock, portalocker.LOCK_EX)
            kept = self._read()
            brought, known = _periods(record), kept.periods
            news.update(name for name, p in brought.items() if known and p.is_news(known.get(name)))
            for name, period in brought.items():
                if period.is_like(kept.periods.get(name)):
                    period.finished = kept.periods[name].finished
            every = dict(sorted((kept.periods | brought).items()))
            _fill(record, every)
            kept.periods = {
                name: every[name] for name in every if name not in record.future_periods
            }
            durable.write_json(self.path, kept)

    def _lock(self) -> Path:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return self.path.with_name(f".{self.path.name}.lock")

    def _read(self) -> _Kept:
        if not self.path.exists():
            return _Kept(kind="history", terms=self.terms, periods={})
        kept: _Kept = stored.load(self.path, _Kept, FORMAT, "a history")
        for key, other in _OTHER.items():
            if getattr(kept.terms, key) != getattr(self.terms, key):
                raise InputError(
                    f"{self.path} is the history of {other}. Give --history a new file."
                )
        return kept


def _periods(record: Stability) -> dict[str, _Period]:
    def readings(period: str) -> dict[str, _Reading]:
        return {
            drift.name: _Reading(
                drift.periods[period],
                drift.period_bands[period],
                drift.shares(period),
                drift.period_errors[period],
            )
            for drift in record.features
            if drift.periods and drift.period_bands and drift.period_errors
        }

    return {
        period: _Period(
            record.finished, record.job_id, period in record.small_periods, readings(period)
        )
        for period in record.periods
    }


def _fill(record: Stability, periods: dict[str, _Period]) -> None:
    record.periods = list(periods)
    record.small_periods = [name for name, period in periods.items() if period.is_small]
    for drift in record.features:
        readings = {
            name: p.features[drift.name] for name, p in periods.items() if drift.name in p.features
        }
        if readings:
            drift.periods = {name: reading.psi for name, reading in readings.items()}
            drift.period_errors = {name: reading.error for name, reading in readings.items()}
            drift.period_bands = {name: reading.band for name, reading in readings.items()}
        for place, cell in enumerate(drift.bins):
            cell.actual_by_period = {
                name: r.shares[place] for name, r in readings.items() if r.shares
            } or None
