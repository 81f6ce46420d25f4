"""Dates as people spell them, and the periods that they fall in."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Literal, get_args

from fedscreen.arrays import Ints
from fedscreen.config.limits import MAX_PERIODS
from fedscreen.config.settings import Data, Period
from fedscreen.errors import InputError
from fedscreen.tables import sql
from fedscreen.tables.source import Source

Order = Literal["dmy", "mdy"]
Meaning = tuple[date, Period]  # the first day that a spelling covers, and how much it covers
_CLOCK = r"[T\s]+(\d{1,2}):(\d\d)(?::(\d\d)(\.\d+)?)?\s*([AaPp][Mm])?\s*(?:Z|UTC|[-+]\d[\d:]*)?$"
_DAY_ZERO = {"excel": date(1899, 12, 30), "sas": date(1960, 1, 1)}
_FORMS: dict[Period, tuple[str, ...]] = {
    "day": ("%Y-%m-%d", "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%d-%b-%y", "%d%b%Y"),
    "month": ("%Y-%m", "%b-%Y", "%B-%Y", "%m-%Y", "%Y-%b", "%b%Y", "%Ym%m"),
    "year": ("%Y",),
}


@dataclass(frozen=True)
class Days:
    """What each spelling in a date column means."""

    source: Source
    index: int
    expression: str  # SQL for a cell without its time of day
    meanings: dict[str, Meaning]
    order: Order

    def coded(self, code_of: Mapping[str, int], blank: int) -> Ints:
        """The code of each row's spelling."""
        texts = self.source.texts(self.index, self.expression)
        return texts.looked_up([*(code_of[text] for text in texts.levels or ()), blank])

    def require(self, period: Period, advice: str) -> None:
        """Refuse a spelling that covers a longer {grain} than one period."""
        for spelling, (_, grain) in self.meanings.items():
            if is_finer(period, grain):
                raise self.fault(spelling, advice.format(grain=grain), "--period")

    def fault(self, spelling: str, advice: str, *flags: str) -> InputError:
        row, _ = self.source.first(self.expression, f"v = {sql.literal(spelling)}") or (0, "")
        return self.source.fault(self.index, row, f"{spelling!r} {advice}", *flags)


@dataclass(frozen=True)
class Periods:
    """A time column, grouped by one rule."""

    days: Days
    names: list[str]  # in order of time
    of_spelling: dict[str, int]

    def read(self) -> Ints:
        """Each row's index among the names; one past the last if its date is blank."""
        return self.days.coded(self.of_spelling, blank=len(self.names))


def is_finer(period: Period, than: Period) -> bool:
    return get_args(Period).index(period) < get_args(Period).index(than)


def period_name(day: date, period: Period) -> str:
    if period == "week":
        return f"{day.isocalendar().year}-W{day.isocalendar().week:02}"
    if period == "quarter":
        return f"{day.year}-Q{(day.month + 2) // 3}"
    return day.isoformat()[: {"day": 10, "month": 7, "year": 4}[period]]


def periods(source: Source, index: int, data: Data, period: Period) -> Periods:
    days = read_days(source, index, data)
    days.require(period, "names only a {grain}. Use --period {grain}.")
    name_of = {spelling: period_name(day, period) for spelling, (day, _) in days.meanings.items()}
    position = {name: i for i, name in enumerate(sorted(set(name_of.values())))}
    if len(position) > MAX_PERIODS:
        raise InputError(
            f"{source.title} spans {len(position):,} periods; the limit is {MAX_PERIODS:,}. "
            "Use a longer --period."
        )
    of_spelling = {spelling: position[name] for spelling, name in name_of.items()}
    return Periods(days, list(position), of_spelling)


def read_days(source: Source, index: int, data: Data) -> Days:
    """Every spelling must be a date, and only one order of day and month may fit them all."""
    band = source.around(index)
    expression = f"regexp_replace({source.cell(index)}, {sql.literal(_CLOCK)}, '')"
    spellings = band.distinct(index, expression)
    readings = []
    for order in [data.date_order] if data.date_order else get_args(Order):
        meanings = {}
        for spelling in spellings:
            counted = _from_day_number(spelling, data.day_numbers)
            if meaning := counted or parse(spelling, order, short_years=bool(data.date_order)):
                meanings[spelling] = meaning
        readings.append(Days(band, index, expression, meanings, order))
    best = max(readings, key=lambda reading: len(reading.meanings))
    if unread := [spelling for spelling in spellings if spelling not in best.meanings]:
        if _from_day_number(unread[0], "sas"):
            advice = "is not a date. If it counts days, use --day-numbers excel or sas."
            raise best.fault(unread[0], advice, "--day-numbers")
        more = f" (nor {', '.join(map(repr, unread[1:10]))})" if unread[1:] else ""
        advice = (
            f"is not a date that can be read{more}. Write dates like 2024-01-31, declare it with "
            "--missing, or give --date-order if the year is last."
        )
        raise best.fault(unread[0], advice, "--missing", "--date-order")
    complete = [reading.meanings for reading in readings if len(reading.meanings) == len(spellings)]
    for spelling in spellings:
        if complete[0][spelling] != complete[-1][spelling]:
            advice = "could be day first or month first. Use --date-order dmy or mdy."
            raise best.fault(spelling, advice, "--date-order")
    return best


def are_dates(texts: Iterable[str]) -> bool:
    """Whether most of these cells are dates. Bare years and months are taken for numbers."""
    verdicts = [
        not re.fullmatch(r"[\d.]{,7}", text)
        and any(parse(re.sub(_CLOCK, "", text), order, True) for order in get_args(Order))
        for text in texts
    ]
    return sum(verdicts) > len(verdicts) / 2


@lru_cache(maxsize=1 << 16)
def parse(text: str, order: Order, short_years: bool = False) -> Meaning | None:
    """A year of two digits counts only with `short_years`, since it could be the day."""
    if not re.search(r"\d\d", text):  # which spares words the slow trial of every form
        return None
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
    meaning = parse(re.sub(_CLOCK, "", text), order, short_years=True)
    if meaning is None:
        return text
    seconds = 0.0
    if clock := re.search(_CLOCK, text):
        hour, minute, second, fraction = (float(part or 0) for part in clock.groups()[:4])
        if half := clock[5]:
            hour = hour % 12 + (12 if half.lower() == "pm" else 0)
        seconds = 3600 * hour + 60 * minute + second + fraction
    return f"{meaning[0]:%Y%m%d}" + (f" {seconds:.6f}" if seconds else "")


def _from_day_number(text: str, origin: str | None) -> Meaning | None:
    """A fraction is the time of day."""
    found = re.fullmatch(r"(\d{1,5})([.,]\d+)?", text)
    return (_DAY_ZERO[origin] + timedelta(int(found[1])), "day") if origin and found else None
