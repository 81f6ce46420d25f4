"""Which of the initiator's rows `evaluate` holds out."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import numpy as np

from fedscreen.arrays import Bools, Words
from fedscreen.config.settings import HOLDOUT, Data, Party
from fedscreen.errors import InputError
from fedscreen.store.pool import Workers
from fedscreen.tables import dates
from fedscreen.tables.dataset import Dataset
from fedscreen.tables.dates import Periods
from fedscreen.tables.keys import Keys
from fedscreen.tables.label import meaning, meant
from fedscreen.tables.source import Source


@dataclass(frozen=True)
class Split:
    """The arrays have an entry for each row of the file."""

    people: Words  # a digest of its person that is the same with every partner
    is_held: Bools
    rule: str  # the flag that chose them


def split(data: Dataset, settings: Party, keys: Keys, workers: Workers) -> Split:
    people = np.zeros(data.summary.rows, np.uint64)
    people[keys.rows()] = keys.plain_words([keys.most_distinct(keys.person)], workers)
    job = settings.job
    if job.holdout_from is not None:
        is_held = _from_period(data, settings.data, str(job.holdout_from))
        return Split(people, is_held, f"--holdout-from {job.holdout_from}")
    if job.holdout_where is not None:
        is_held = _with_value(data.source, job.holdout_column, job.holdout_where.partition("=")[2])
        return Split(people, is_held, f"--holdout-where {job.holdout_where}")
    share = HOLDOUT if job.holdout is None else job.holdout
    # By the low half of the digest, since a cover list goes by the top.
    return Split(people, people % 2**32 < share * 2**32, f"--holdout {share:g}")


def first_held_period(data: Dataset, found: Split, periods: Periods | None) -> int | None:
    """The period after the last in which any row trains."""
    if periods is None or data.label is None:
        return None
    training = periods.read()[~found.is_held & ~np.isnan(data.label.read().numbers)]
    return int(training[training < len(periods.names)].max(initial=-1)) + 1


def _with_value(source: Source, name: str, value: str) -> Bools:
    index = source.find(name, "--holdout-where")
    cells = source.around(index).texts(index, source.cell(index))
    meanings = list(map(meaning, cells.levels or ()))
    wanted = meant(source, index, value, meanings)
    return np.isin(cells.numbers, [i for i, level in enumerate(meanings) if level == wanted])


def _from_period(data: Dataset, settings: Data, period: str) -> Bools:
    if data.time is None:
        raise InputError("--holdout-from needs the date column. Name it with --time.")
    first = _first_day(period, settings.date_order or "dmy")
    days = dates.read_days(data.source, data.time, settings)
    is_later = {spelling: day >= first for spelling, (day, _) in days.meanings.items()}
    return days.coded(is_later, blank=False).astype(bool)


def _first_day(period: str, order: dates.Order) -> date:
    if week := re.fullmatch(r"(\d{4})-?W(\d\d)", period):
        with suppress(ValueError):
            return date.fromisocalendar(int(week[1]), int(week[2]), 1)
    elif re.match(r"\d{4}|\D", period) and (found := dates.parse(period, order)):
        return found[0]
    raise InputError(
        "--holdout-from takes a period such as 2024-07, 2024-Q3, 2024-W27 or 2024-07-15, not "
        f"{period!r}."
    )
