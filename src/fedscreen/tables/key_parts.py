"""The text of each ID column, in the one spelling that both sides digest."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from cryptography.hazmat.primitives import hashes

from fedscreen.arrays import Array, Bools
from fedscreen.config.settings import Data
from fedscreen.errors import InputError
from fedscreen.tables import dates, packed, shapes, sql
from fedscreen.tables.shapes import Shape
from fedscreen.tables.source import Source, find_column, require_order

_HASHES = {"md5": hashes.MD5(), "sha256": hashes.SHA256(), "sm3": hashes.SM3()}
_BLANKS = ("", "NULL", "null", "\\N", "#N/A", "N/A")  # but NA may be someone's ID
_PERIOD = re.compile(r"(19|20)\d\d(\W?(0[1-9]|1[0-2]|W\d\d))?(\.0)?|[A-Z][a-z]{2}-\d\d")
_HEX_DIGEST = "(?i)[0-9a-f]{32}([0-9a-f]{8}|[0-9a-f]{32})?|[0-9a-f]{8}(-[0-9a-f]{4}){4}[0-9a-f]{8}"
_DAMAGED = r"\d([.,]\d+[eE]\+?|[eE]\+)\d{1,2}|\d{16,}\.0"  # such as 1.10101E+17


@dataclass(frozen=True)
class Part:
    """One column of the key."""

    index: int
    text: str  # SQL; NULL where the cell is blank
    is_period: bool = False  # whether it tells a person's rows apart, as a date or a month does
    date_order: dates.Order | None = None  # if its dates are given one spelling
    months: dict[str, tuple[int, int]] | None = None  # under `--key-month`, of each spelling
    hashing: str | None = None
    their_shape: Shape | None = None  # in which to write a month or a digest

    @property
    def _month_form(self) -> shapes.Alphabet:
        return self.their_shape[1] if self.their_shape else "month-start"

    def read(self, source: Source, where: str) -> tuple[Array, Bools]:
        """In a run of rows, each one's text as it is digested, packed, and whether it is blank."""
        if not self.is_period:
            cells = f"SELECT {self.text} AS v, {source.position} FROM {source.scan} WHERE {where}"
            return self._texts(source, cells)
        with source.spellings(self.index, self.text, where) as (code, values):
            cells = f"SELECT v, row_number() OVER () AS position FROM {values}"
            texts, is_blank = self._texts(source, cells)
            codes = source.column(code, where)
        return texts[codes], is_blank[codes]

    def _texts(self, source: Source, cells: str) -> tuple[Array, Bools]:
        # They come as one value, since an object for each would cost as much as its digest.
        # The window keeps the query on one thread, and so the texts in the order of their rows.
        joined, lengths, is_damaged, is_in_order = source.arrays(f"""
            SELECT encode(string_agg(key, '')), list(strlen(key)), bool_or(damaged), min(step) > 0
            FROM (SELECT coalesce({_normalised("v")}, '') AS key, {_is_damaged("v")} AS damaged,
                position - lag(position, 1, -1) OVER () AS step FROM ({cells}))""")
        require_order(is_in_order[0])
        if is_damaged[0] and (found := source.first(self.text, _is_damaged("v"))):
            raise _damaged(source, self.index, *found)
        texts = packed.split(bytes(joined[0]), lengths[0])
        if convert := self._conversion():
            texts = packed.of(convert(text.decode()) if text else "" for text in texts.tolist())
        return texts, lengths[0] == 0

    def _conversion(self) -> Callable[[str], str] | None:
        """What is left for Python to do to the normalised text, if anything."""
        if self.months is not None:
            form = self._month_form
            spelt = {text: shapes.spelt_month(*month, form) for text, month in self.months.items()}
            return spelt.__getitem__
        if order := self.date_order:
            return lambda text: dates.as_key(text, order)
        return self._as_digest if self.hashing or self.their_shape else None

    def _as_digest(self, text: str) -> str:
        if self.hashing:
            state = hashes.Hash(_HASHES[self.hashing])
            state.update(text.encode())
            text = state.finalize().hex()
        return shapes.spelt_digest(text, self.their_shape) if self.their_shape else text

    def shape(self, source: Source, is_whole_key: bool) -> Shape:
        if self.months is not None:
            return len(shapes.spelt_month(2000, 1, self._month_form)), self._month_form
        convert = self._conversion() or str
        if self.date_order:
            days = list(map(convert, source.distinct(self.index, self.text, most=2000)))
            return len("YYYYMMDD"), shapes.month_form(days) or "date"
        sample = list(map(convert, source.sample(self.text))) or [""]
        if not is_whole_key and shapes.month_form(sample) == "month":
            return len("YYYYMM"), "month"
        return shapes.usual(sample)


def read_parts(source: Source, data: Data) -> list[Part]:
    """One for each column of `--id`, under `--key-month` and `--id-hash`."""
    cut, lag = _key_month(source, data) if data.key_month is not None else (None, 0)
    parts = [
        _month_part(source, index, lag, data) if index == cut else plain_part(source, index, data)
        for index in [source.find(name, "the ID") for name in data.id]
    ]
    for name, _, algorithm in (entry.rpartition("=") for entry in data.id_hash):
        for i in [find_part(source, parts, name, "--id-hash")] if name else range(len(parts)):
            parts[i] = replace(parts[i], hashing=algorithm.lower())
    return parts


def find_part(source: Source, parts: list[Part], name: str, setting: str) -> int:
    columns = [part.index for part in parts]
    if (index := source.find(name, setting)) not in columns:
        raise InputError(f"{setting} names {name!r}, which is not in the key. Add it to --id.")
    return columns.index(index)


def plain_part(source: Source, index: int, data: Data) -> Part:
    """As the file has it, with no hash and no cut to months."""
    column = f"c{index}"
    sql_type = source.types[index]
    if sql_type in ("DOUBLE", "FLOAT"):
        exact = 10**15 if sql_type == "DOUBLE" else 2**24  # below which no digit was lost
        if found := source.first(column, f"isfinite(v) AND abs(v) >= {exact}"):
            raise _damaged(source, index, *found)
        column = f"(CASE WHEN isfinite({column}::DOUBLE) THEN {column} END)"
    if sql_type.startswith(("DOUBLE", "FLOAT", "DECIMAL")):
        column = rf"regexp_replace({column}::VARCHAR, '\.0+$', '')"
    blanks = sql.literals((*_BLANKS, *source.missing_words(index)))
    text = sql.trimmed(column, lambda bare: f"{bare} IN ({blanks})", also='"')
    if len(data.id) == 1:
        return Part(index, text)
    sample = source.sample(text)
    if not dates.are_dates(sample):
        is_time = find_column(source.names, data.time) == index
        return Part(index, text, is_period=is_time or all(map(_PERIOD.fullmatch, sample)))
    # A date's key is its eight digits, so IDs that only look like such dates stay as they are.
    is_compact = all(re.fullmatch(r"\d{8}", value) for value in sample)
    order = "dmy" if is_compact else dates.read_days(source, index, data).order
    return Part(index, text, is_period=True, date_order=order)


def _normalised(text: str) -> str:
    """SQL: a national ID's final x in upper case, a digest or UUID in lower, and 123.0 as 123."""
    return rf"""CASE
        WHEN suffix({text}, 'x') AND regexp_full_match({text}, '\d{{17}}x') THEN upper({text})
        WHEN strlen({text}) >= 32 AND regexp_full_match({text}, '{_HEX_DIGEST}') THEN lower({text})
        WHEN suffix({text}, '.0') THEN regexp_replace({text}, '^(\d+)\.0$', '\1')
        ELSE {text} END"""


def _is_damaged(text: str) -> str:
    """SQL: whether an ID is spelt as a rounded number. Most are spared the slow pattern."""
    has_mark = " OR ".join(f"contains({text}, '{mark}')" for mark in ".,+")
    is_rounded = f"strlen({text}) < 28 AND regexp_full_match({text}, '{_DAMAGED}')"
    return f"CASE WHEN {has_mark} THEN {is_rounded} ELSE false END"


def _damaged(source: Source, index: int, row: int, value: object) -> InputError:
    message = (
        f"the ID {value} was stored as a number and has lost digits, as happens in a spreadsheet. "
        "Export the data again with the IDs as text."
    )
    return source.fault(index, row, message)


def _key_month(source: Source, data: Data) -> tuple[int, int]:
    """The column that `--key-month COLUMN[:LAG]` names, and the lag."""
    lagged = re.fullmatch(r"(.+):\s*(-?\d+)\s*", data.key_month or "")
    name, lag = (lagged[1], int(lagged[2])) if lagged else (data.key_month or "", 0)
    index = source.find(name.strip(), "--key-month")
    if len(data.id) < 2 or index not in (source.find(part, "the ID") for part in data.id):
        raise InputError(
            f"--key-month names {name!r}, which must be the date in a key of several columns, "
            f"as in --id customer,{name}."
        )
    if not 0 <= lag <= 120:
        raise InputError(f"--key-month goes 0 to 120 months back, not {lag}.")
    return index, lag


def _month_part(source: Source, index: int, lag: int, data: Data) -> Part:
    days = dates.read_days(source, index, data)
    days.require("month", "names only a {grain}, and --key-month needs a month.")
    months = {}
    for spelling, (day, _) in days.meanings.items():
        year, months_past = divmod(12 * day.year + day.month - 1 - lag, 12)
        months[spelling.removesuffix(".0")] = year, months_past + 1
    return Part(index, days.expression, is_period=True, months=months)
