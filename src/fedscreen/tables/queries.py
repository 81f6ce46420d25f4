"""A query's rows as a Parquet file.

Drivers name types in their own ways, and SQLite's columns have none. So the rows are first written
as text, and each column then gets the type that holds all the values that came.
"""

import csv
import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from types import NoneType, SimpleNamespace
from typing import Any

from fedscreen.errors import InputError
from fedscreen.store.scratch import new_path
from fedscreen.tables import database, frames, sql
from fedscreen.tables.source import quoted

# In SQL, by the first class that fits. Anything else, such as a UUID, is text.
_TYPES: dict[Any, str] = {
    bool: "BOOLEAN",
    int | Decimal: "DECIMAL",
    float: "DOUBLE",
    datetime: "TIMESTAMP",
    date: "DATE",
    time: "TIME",
    bytes | bytearray | memoryview: "BLOB",
    list | dict | timedelta: "LIST",
    object: "VARCHAR",
}
# The digits that each holds exactly.
_DOUBLE_DIGITS = 15
_BIGINT_DIGITS = 18
_DECIMAL_DIGITS = 38


@dataclass
class _Column:
    """What has been seen of a column's values."""

    types: set[str] = field(default_factory=set)
    whole_digits: int = 1
    decimals: int = 0

    def spelt(self, cells: Sequence[Any]) -> Sequence[Any]:
        """Take note of these cells, and give them in a form whose text loses nothing."""
        classes = set(map(type, cells)) - {NoneType}
        types = {next(t for fit, t in _TYPES.items() if issubclass(c, fit)) for c in classes}
        self.types |= types
        if types.isdisjoint({"DECIMAL", "TIMESTAMP", "BLOB"}):
            return cells
        if classes == {int}:  # the usual case, and much quicker
            self._spelt_cell(max(map(abs, filter(None, cells)), default=0))
            return cells
        return list(map(self._spelt_cell, cells))

    def _spelt_cell(self, cell: Any) -> Any:
        if isinstance(cell, Decimal) and not cell.is_finite():
            self.types.add("DOUBLE")
            return float(cell)
        if isinstance(cell, int | Decimal):
            text = f"{Decimal(cell):f}"
            whole, _, fraction = text.lstrip("-").partition(".")
            self.whole_digits = max(self.whole_digits, len(whole))
            self.decimals = max(self.decimals, len(fraction.rstrip("0")))
            return text
        if isinstance(cell, datetime) and cell.tzinfo:
            return cell.astimezone(UTC).replace(tzinfo=None)
        return cell.hex() if isinstance(cell, bytes | bytearray | memoryview) else cell

    def typed(self, text: str) -> str:
        """SQL. Values that no one type holds stay text, and are read as a text file's are."""
        digits = self.whole_digits + self.decimals
        if self.types == {"DECIMAL"} and not self.decimals and digits <= _BIGINT_DIGITS:
            return f"{text}::BIGINT"
        if self.types == {"DECIMAL"} and digits <= _DECIMAL_DIGITS:
            return f"{text}::DECIMAL({digits}, {self.decimals})"
        if self.types == {"DECIMAL", "DOUBLE"} and self.whole_digits <= _DOUBLE_DIGITS:
            return f"{text}::DOUBLE"
        if self.types == {"BLOB"}:
            return f"unhex({text})"
        if self.types == {"LIST"}:
            return frames.UNREADABLE
        if len(self.types) == 1 and "DECIMAL" not in self.types:
            return f"{text}::{min(self.types)}"
        return text


def write(url: str, query: str, title: str, scratch: Path) -> tuple[Path, str]:
    """The file, and a SHA-256 of its names, types and rows that their order does not change."""
    plain = new_path(scratch)
    columns: list[_Column] = []
    sum_of_digests = 0
    longest = 0
    with plain.open("wb") as file, closing(database.batches(url, query)) as batches:
        for names, rows in batches:
            columns = columns or _columns_named(names, title)
            for line in _lines(columns, rows):
                file.write(line)
                sum_of_digests += int.from_bytes(hashlib.sha256(line).digest())
                longest = max(longest, len(line))
    if not longest:
        raise InputError(f"There are no rows in {title}. Check its conditions.")
    for name, column in zip(names, columns, strict=True):
        if "BLOB" in column.types and len(column.types) > 1:
            raise InputError(f"{title}, column {name!r} mixes bytes with other values. CAST it.")

    typed = [f"{column.typed(f'c{i}')} AS c{i}" for i, column in enumerate(columns)]
    target = new_path(scratch)
    with sql.database(scratch, title) as cursor:
        texts = {f"c{i}": "VARCHAR" for i in range(len(columns))}
        selection = f"SELECT {', '.join(typed)} FROM {sql.own_text(plain, texts, ',', longest)}"
        cursor.execute(sql.write_query(selection, len(columns), target, frames.noting(names)))
    plain.unlink()
    content = [names, [sorted(column.types) for column in columns], sum_of_digests]
    return target, hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _columns_named(names: list[str], title: str) -> list[_Column]:
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(
            f"Several columns of {title} are named {quoted(repeated, most=10)}. "
            "Select each once, or rename them with AS."
        )
    return [_Column() for _ in names]


def _lines(columns: list[_Column], rows: database.Rows) -> list[bytes]:
    lines: list[str] = []
    writer = csv.writer(
        SimpleNamespace(write=lines.append), quoting=csv.QUOTE_ALL, lineterminator="\n"
    )
    by_column = map(_Column.spelt, columns, zip(*rows, strict=True))
    writer.writerows(zip(*by_column, strict=True))
    return list(map(str.encode, lines))
