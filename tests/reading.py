"""One table in many forms, and all that a job would see of a file, with no second party."""

import csv
import datetime
import io
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd

from fedscreen.arrays import KEY_RECORD
from fedscreen.config import loading
from fedscreen.errors import InputError
from fedscreen.store import pool
from fedscreen.store.scratch import fetch
from fedscreen.tables import dataset, dates

# One folder for all reads, since each new one costs a process and a database.
_SCRATCH = tempfile.TemporaryDirectory(prefix="fedscreen-tests-")
WORKERS = pool.Workers(ThreadPoolExecutor(1), 1, Path(_SCRATCH.name))

NOT_FOR_READING = {"--bad", "--cuts", "--id", "--id-hash", "--key-month", "--query"}
HEADER = ["id", "day", "amount", "rate", "city"]


ROWS = [
    [
        f"{n:05}",
        datetime.date(2024, 1 + n % 12, 1 + n % 28),
        None if n % 10 == 3 else 1000.25 * (n * 37 % 1201) - 5000,
        n % 97 / 1000,
        ["Köln", "Zürich, CH", "Genève"][n % 3],
    ]
    for n in range(360)
]


CHINESE = [[*row[:4], ["北京", "上海市", "广州"][n % 3]] for n, row in enumerate(ROWS)]


def text(rows=ROWS, header=HEADER, spell=None, **dialect):
    buffer, spell = io.StringIO(), spell or {}
    spelt = [
        [spell.get(name, lambda v: v)(v) for name, v in zip(HEADER, row, strict=True)]
        for row in rows
    ]
    csv.writer(buffer, **{"lineterminator": "\n"} | dialect).writerows([header, *spelt])
    return buffer.getvalue()


def amounts(spelling):
    return {"amount": lambda v: "" if v is None else spelling(v)}


def comma(spelt):
    return spelt.translate(str.maketrans(".,", ",."))


def lines_with(extra, at):
    lines = text().splitlines(keepends=True)
    return "".join([*lines[:at], extra, *lines[at:]])


DECIMAL_COMMAS = amounts(lambda v: comma(str(v))) | {"rate": lambda v: comma(str(v))}


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"Part {number}")
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def features_of(source, **options):
    return read(source, id=None, time=None, **options)


def load(table, **options):
    """The dataset of a path or a frame, and its settings. An error must list its flags."""
    path = table if isinstance(table, Path) else None
    frame = pd.DataFrame(table) if isinstance(table, dict) else None if path else table
    data = loading.load(None, {"path": path} | options).data
    try:
        return dataset.load(data, frame, WORKERS, dataset.Needs()), data
    except InputError as error:
        offered = set(re.findall(r"--[a-z-]+", str(error)))
        assert error.flags >= offered - NOT_FOR_READING or "--cuts" in offered
        raise


def read(table, period="day", **options):
    """Each feature's values, each row's period, and the keys' digests."""
    found, data = load(table, **{"id": "id", "time": "day"} | options)
    seen = {}
    for column in found.features:
        values = column.read()
        seen[column.name.lower()] = [
            None if np.isnan(v) else values.levels[int(v)] if values.levels else v
            for v in values.numbers
        ]
    if found.time is not None:
        periods = dates.periods(found.source, found.time, data, period)
        seen["day"] = [[*periods.names, None][code] for code in periods.read()]
    if found.keys:
        seen["id"] = [fetch(file, np.uint64).tolist() for file in found.keys.files]
    return seen


def digests_by_row(keys):
    records = np.concatenate([fetch(path, KEY_RECORD) for path in keys.files])
    return dict(zip(records["row"].tolist(), map(bytes, records["digest"]), strict=True))
