"""A key's date cut to its month, and the ways in which monthly snapshots spell theirs."""

import calendar
import re
from collections.abc import Collection
from typing import Literal

from fedscreen.config.settings import Data
from fedscreen.errors import InputError
from fedscreen.tables import dates
from fedscreen.tables.source import Source

MonthForm = Literal["month-start", "month-end", "month"]
_MONTH = r"(19|2[01])\d\d(0[1-9]|1[0-2])"


def setting(source: Source, data: Data) -> tuple[int, int] | None:
    """The column that `--key-month` names, and its lag."""
    if data.key_month is None:
        return None
    lagged = re.fullmatch(r"(.+):\s*(-?\d+)\s*", data.key_month)
    name, lag = (lagged[1], int(lagged[2])) if lagged else (data.key_month, 0)
    index = source.find(name.strip(), "--key-month")
    if len(data.id) < 2 or index not in (source.find(part, "the ID") for part in data.id):
        raise InputError(
            f"--key-month names {name!r}, which must be the date in a key of several columns, "
            f"as in --id customer,{name}."
        )
    if not 0 <= lag <= 120:
        raise InputError(f"--key-month goes 0 to 120 months back, not {lag}.")
    return index, lag


def counted(source: Source, index: int, lag: int, data: Data) -> dict[str, int]:
    """For each spelling in the column, its month less the lag, counted from the year 0."""
    months = {}
    for spelling, (day, grain) in dates.read_days(source, index, data)[0].items():
        if dates.is_finer("month", grain):
            raise InputError(
                f"{source.title}, column {source.names[index]!r}: {spelling!r} names only a "
                f"{grain}, and --key-month needs a month."
            )
        months[spelling.removesuffix(".0")] = 12 * day.year + day.month - 1 - lag
    return months


def spelt(month: int, form: MonthForm) -> str:
    """As it stands in a key."""
    year, number = month // 12, month % 12 + 1
    last = calendar.monthrange(year, number)[1]
    return f"{year}{number:02}" + {"month": "", "month-start": "01", "month-end": str(last)}[form]


def form_of(keys: Collection[str]) -> MonthForm | None:
    if not keys or not all(re.fullmatch(rf"{_MONTH}(\d\d)?", key) for key in keys):
        return None
    forms: tuple[MonthForm, ...] = ("month", "month-start", "month-end")
    months = {key: 12 * int(key[:4]) + int(key[4:6]) - 1 for key in keys}
    return next((f for f in forms if all(key == spelt(m, f) for key, m in months.items())), None)
