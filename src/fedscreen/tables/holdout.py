"""Which of the initiator's rows `evaluate` holds out."""

import re
from datetime import date

import numpy as np

from fedscreen.model.arrays import KEY_RECORD, Bools, Words
from fedscreen.model.errors import InputError
from fedscreen.model.settings import HOLDOUT, Party
from fedscreen.tables import dates
from fedscreen.tables.dataset import Dataset
from fedscreen.tables.keys import Keys
from fedscreen.tables.label import meaning
from fedscreen.workers.pool import Workers
from fedscreen.workers.scratch import fetch


def held_out(data: Dataset, settings: Party, people: Words) -> tuple[Bools, str]:
    """A flag for each row of the file, and the flag that chose them."""
    job = settings.job
    if job.holdout_from is not None:
        return _from_period(
            data, settings, str(job.holdout_from)
        ), f"--holdout-from {job.holdout_from}"
    if job.holdout_where is not None:
        index, value = (
            data.source.find(job.holdout_column, "--holdout-where"),
            job.holdout_where.partition("=")[2],
        )
        cells = data.source.around(index).texts(data.source.cell(index))
        levels = [
            i
            for i, level in enumerate(cells.levels or ())
            if meaning(level) == meaning(value.strip())
        ]
        return np.isin(cells.numbers, levels), f"--holdout-where {job.holdout_where}"
    # The low half of the digest, since `cover` goes by the top.
    share = HOLDOUT if job.holdout is None else job.holdout
    return people % 2**32 < share * 2**32, f"--holdout {share:g}"


def people_by_row(data: Dataset, keys: Keys, workers: Workers) -> Words:
    """A digest of each row's person that is the same with every partner."""
    people = np.zeros(data.summary.rows, np.uint64)
    for records, words in zip(
        keys.files, keys.people(keys.person_part(), workers, False), strict=True
    ):
        people[fetch(records, KEY_RECORD)["row"]] = fetch(words, np.uint64)
    return people


def _from_period(data: Dataset, settings: Party, period: str) -> Bools:
    if data.time is None:
        raise InputError("--holdout-from needs the date column. Name it with --time.")
    week = re.fullmatch(r"(\d{4})-?W(0[1-9]|[1-4]\d|5[0-2])", period)
    found = (
        dates.parse(period, settings.data.date_order or "dmy")
        if re.match(r"\d{4}|\D", period)
        else None
    )
    if not (week or found):
        raise InputError(
            f"--holdout-from takes a period such as 2024-07, 2024-Q3 or 2024-07-15, not {period!r}."
        )
    year, number = map(int, week.groups()) if week else (0, 0)
    first = found[0] if found else date.fromisocalendar(year, number, 1)
    source, days = (
        data.source.around(data.time),
        dates.read_days(data.source, data.time, settings.data)[0],
    )
    sides = {spelling: int(day >= first) for spelling, (day, _) in days.items()}
    return np.asarray(
        dates.Periods(source, dates.day_text(source, data.time), ["before", "from"], sides).read()
        == 1
    )
