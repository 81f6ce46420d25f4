"""Dates as people spell them, and the periods that they fall in."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Literal, get_args

import numpy as np

from fedscreen.arrays import Ints
from fedscreen.config.limits import MAX_PERIODS
from fedscreen.config.settings import Data, Period
from fedscreen.errors import InputError
from fedscreen.tables.source import Source, literal

Order = Literal["dmy", "mdy"]
_CLOCK = r"[T\s]+(\d{1,2}):(\d\d)(?::(\d\d)(\.\d+)?)?\s*([AaPp][Mm])?\s*(?:Z|UTC|[-+]\d[\d:]*)?$"
_DAY_ZERO = {"excel": date(1899, 12, 30), "sas": date(1960, 1, 1)}
_FORMS: dict[Period, tuple[str, ...]] = {
    "day": ("%Y-%m-%d", "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%d-%b-%y", "%d%b%Y"),
    "month": ("%Y-%m", "%b-%Y", "%B-%Y", "%m-%Y", "%Y-%b", "%b%Y", "%Ym%m"),
    "year": ("%Y",),
}


@dataclass(frozen=True)
class Periods:
    """A time column, grouped by one rule."""

    source: Source
    expression: str
    names: list[str]  # in order of time
    of_spelling: dict[str, int]

    def read(self) -> Ints:
        """Each row's index among the names; one past the last if its date is blank."""
        texts = self.source.texts(self.expression)
        table = np.array(
            [*(self.of_spelling[text] for text in texts.levels or ()), len(self.names)]
        )
        codes: Ints = table[np.nan_to_num(texts.numbers, nan=len(table) - 1).astype(np.intp)]
        return codes


def is_finer(period: Period, than: Period) -> bool:
    return get_args(Period).index(period) < get_args(Period).index(than)


def period_name(day: date, period: Period) -> str:
    if period == "week":
        return f"{day.isocalendar().year}-W{day.isocalendar().week:02}"
    if period == "quarter":
        return f"{day.year}-Q{(day.month + 2) // 3}"
    return day.isoformat()[: {"day": 10, "month": 7, "year": 4}[period]]


def periods(source: Source, index: int, data: Data, period: Period) -> Periods:
    source, expression = source.around(index), day_text(source, index)
    days, _ = read_days(source, index, data)
    for spelling, (_, grain) in days.items():
        if is_finer(period, grain):
            raise _error(source, index, spelling, f"names only a {grain}. Use --period {grain}")
    names = sorted({period_name(day, period) for day, _ in days.values()})
    if len(names) > MAX_PERIODS:
        raise InputError(
            f"{source.title} spans {len(names):,} periods; the limit is {MAX_PERIODS:,}. "
            "Use a longer --period."
        )
    position = {name: i for i, name in enumerate(names)}
    codes = {spelling: position[period_name(day, period)] for spelling, (day, _) in days.items()}
    return Periods(source, expression, names, codes)


def day_text(source: Source, index: int) -> str:
    """SQL for a cell without its time of day."""
    return f"regexp_replace({source.cell(index)}, {literal(_CLOCK)}, '')"


def read_days(
    source: Source, index: int, data: Data
) -> tuple[dict[str, tuple[date, Period]], Order]:
    """What each spelling in the column means, and the order of day and month that fits it."""
    source = source.around(index)
    distinct = (
        f"SELECT DISTINCT {day_text(source, index)} AS v FROM {source.scan} WHERE v IS NOT NULL"
    )
    spellings = [row[0] for row in source.rows(f"{distinct} ORDER BY v")]
    readings = {}
    for order in [data.date_order] if data.date_order else get_args(Order):
        days = {}
        for spelling in spellings:
            counted = _from_day_number(spelling, data.day_numbers)
            if day := counted or parse(spelling, order, bool(data.date_order)):
                days[spelling] = day
        readings[order] = days
    order = max(readings, key=lambda order: len(readings[order]))
    days = readings[order]
    if unread := [spelling for spelling in spellings if spelling not in days]:
        more = f" (nor {', '.join(map(repr, unread[1:10]))})" if unread[1:] else ""
        advice = (
            f"is not a date that can be read{more}. Write dates like 2024-01-31, declare it with "
            "--missing, or give --date-order if the year is last"
        )
        if _from_day_number(unread[0], "sas"):
            advice = "is not a date. If it counts days, use --day-numbers excel or sas"
        raise _error(source, index, unread[0], advice)
    for other in readings.values():
        for spelling in days if len(other) == len(days) else ():
            if other[spelling] != days[spelling]:
                advice = "could be day first or month first. Use --date-order dmy or mdy"
                raise _error(source, index, spelling, advice)
    return days, order


def are_dates(texts: Iterable[str]) -> bool:
    """Whether most of these cells are dates. Bare years and months are taken for numbers."""
    verdicts = [
        not re.fullmatch(r"[\d.]{,7}", text)
        and any(parse(re.sub(_CLOCK, "", text), order, True) for order in get_args(Order))
        for text in texts
    ]
    return sum(verdicts) > len(verdicts) / 2


@lru_cache(maxsize=1 << 16)
def parse(text: str, order: Order, short_years: bool = False) -> tuple[date, Period] | None:
    """The first day that a spelling covers, and how much it covers."""
    text = text.removesuffix(".0") if text[:6].isdigit() else text  # a date stored as a number
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)?$", r"\1-\2-\3", text)
    text = re.sub(r"^([Qq][1-4])\W?(\d{4})$", r"\2\1", text)
    if quarter := re.fullmatch(r"((?:19|2[01])\d\d)\W?[Qq]([1-4])", text):
        return date(int(quarter[1]), 3 * int(quarter[2]) - 2, 1), "quarter"
    first = "%d-%m" if order == "dmy" else "%m-%d"
    year_last = (f"{first}-%Y", f"{first}-%y") if short_years else (f"{first}-%Y",)
    text = re.sub(r"[-/.,\s年月日]+", "-", text).rstrip("-")
    for grain, forms in _FORMS.items():
        for form in forms + (year_last if grain == "day" else ()):
            with suppress(ValueError):
                day = datetime.strptime(text, form).date()
                if 1900 <= day.year < 2200:
                    return day, grain
    return None


@lru_cache(maxsize=1 << 16)
def as_key(text: str, order: Order) -> str:
    """One spelling for a date, with its time of day unless that is midnight."""
    day, seconds = parse(re.sub(_CLOCK, "", text), order, True), 0.0
    if clock := re.search(_CLOCK, text):
        hour, minute, second, fraction = (float(part or 0) for part in clock.groups()[:4])
        hour = hour % 12 + 12 * (clock[5].lower() == "pm") if clock[5] else hour
        seconds = 3600 * hour + 60 * minute + second + fraction
    return text if day is None else f"{day[0]:%Y%m%d}" + (f" {seconds:.6f}" if seconds else "")


def _from_day_number(text: str, origin: str | None) -> tuple[date, Period] | None:
    """A fraction is the time of day."""
    found = re.fullmatch(r"(\d{1,5})([.,]\d+)?", text)
    return (_DAY_ZERO[origin] + timedelta(int(found[1])), "day") if origin and found else None


def _error(source: Source, index: int, spelling: str, advice: str) -> InputError:
    place, _ = source.first(day_text(source, index), f"v = {literal(spelling)}") or ("", "")
    return InputError(
        f"{source.title}, column {source.names[index]!r}, {place}: {spelling!r} {advice}."
    )
