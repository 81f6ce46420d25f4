"""From ID columns to one digest per row."""

import hashlib
import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise, repeat
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives import hashes

from fedscreen.arrays import KEY_RECORD, Array, Ints, Words
from fedscreen.config.settings import Data
from fedscreen.errors import InputError
from fedscreen.store.pool import Workers
from fedscreen.store.scratch import fetch, store
from fedscreen.tables import dates, months, shapes
from fedscreen.tables.shapes import Shape
from fedscreen.tables.source import MISSING, POSITION, Source, find_column, literal, trimmed

CHUNK_ROWS = 1 << 18
_HASHES = {"md5": hashes.MD5(), "sha256": hashes.SHA256(), "sm3": hashes.SM3()}
_BLANKS = ("", "NULL", "null", "\\N", "#N/A", "N/A")  # but NA may be someone's ID
_LIKELY_BLANKS = (*MISSING, "NONE", "<NA>", "UNKNOWN", ".", "-", "?")
_MOST_MONTHS = 2000
_RUNNING_NUMBER = 8  # characters, up to which the usual length differs from sample to sample
_QUOTE = '"'
_PERIOD = re.compile(r"(19|20)\d\d(\W?(0[1-9]|1[0-2]|W\d\d))?(\.0)?|[A-Z][a-z]{2}-\d\d")
_HEX_DIGEST = "(?i)[0-9a-f]{32}([0-9a-f]{8}|[0-9a-f]{32})?|[0-9a-f]{8}(-[0-9a-f]{4}){4}[0-9a-f]{8}"
_DAMAGED = r"\d([.,]\d+[eE]\+?|[eE]\+)\d{1,2}|\d{16,}\.0"


@dataclass(frozen=True)
class _Part:
    name: str
    text: str  # SQL
    date_order: dates.Order | None = None
    is_date: bool = False
    months: dict[str, int] | None = None  # under `--key-month`, that of each spelling
    hashing: str | None = None
    spelling: Shape | None = None  # the other side's, of a month or a digest


@dataclass(frozen=True)
class _Recipe:
    source: Source
    parts: list[_Part]
    person: tuple[int, ...]
    data: Data
    wanted: str  # SQL


@dataclass(frozen=True)
class _Chunk:
    records: Path
    spares: Path  # a flag for each
    blank: int
    unwanted: int


@dataclass(frozen=True)
class Keys:
    files: list[Path]  # of KEY_RECORD
    count: int
    blank: int
    repeated: int
    unwanted: int  # in the file; those with a key of their own are in the count
    shapes: list[Shape]
    _recipe: _Recipe

    @property
    def names(self) -> list[str]:
        return [part.name for part in self._recipe.parts]

    @property
    def month_part(self) -> int | None:
        """The one that `--key-month` cuts."""
        return next((i for i, p in enumerate(self._recipe.parts) if p.months is not None), None)

    @property
    def person(self) -> tuple[int, ...]:
        """The parts that name a person."""
        return self._recipe.person

    def rows(self) -> Ints:
        return np.concatenate([fetch(path, KEY_RECORD)["row"] for path in self.files])

    def spelt_as(self, theirs: Sequence[Shape], workers: Workers) -> "Keys":
        """With its cut months and its digests written as the other side writes them."""
        parts = [
            replace(part, spelling=other) if shapes.can_respell(own, other, part.months) else part
            for part, own, other in zip(self._recipe.parts, self.shapes, theirs, strict=True)
        ]
        recipe = replace(self._recipe, parts=parts)
        return self if parts == self._recipe.parts else _read(recipe, workers)

    def spelling(self, part: int) -> str:
        """How one part is written when it is digested."""
        (length, alphabet), hashing = self.shapes[part], self._recipe.parts[part].hashing
        size = length if length > _RUNNING_NUMBER else f"up to {_RUNNING_NUMBER}"
        return f"{size} characters ({alphabet}{f', by --id-hash {hashing}' if hashing else ''})"

    def most_distinct(self, among: Sequence[int]) -> int:
        """Of these parts, the one with the most distinct values, dates aside."""
        if len(among) == 1:
            return among[0]
        source, parts = self._recipe.source, self._recipe.parts
        counts = ", ".join(f"count(DISTINCT {part.text})" for part in parts)
        distinct = source.rows(f"SELECT {counts} FROM {source.scan}")[0]
        return max(among, key=lambda i: (not shapes.is_date(self.shapes[i]), distinct[i]))

    def words(self, parts: Sequence[int], workers: Workers) -> list[Path]:
        """For each file, a word for each record that follows from these parts, as they match."""
        return self._words([self._recipe.parts[part] for part in parts], workers)

    def plain_words(self, parts: Sequence[int], workers: Workers) -> Words:
        """For each of `rows`, a digest of these parts that is the same with every partner."""
        source, data = self._recipe.source, self._recipe.data
        plain = [_part(source, source.find(data.id[i], "the ID"), data) for i in parts]
        plain = [replace(p, date_order=p.date_order or "dmy") if p.is_date else p for p in plain]
        return np.concatenate([fetch(path, np.uint64) for path in self._words(plain, workers)])

    def _words(self, parts: list[_Part], workers: Workers) -> list[Path]:
        digests = self.files
        if parts != self._recipe.parts:
            recipe = replace(self._recipe, parts=parts)
            tasks = ((recipe, *chunk) for chunk in recipe.source.chunks(CHUNK_ROWS))
            digests = [chunk.records for chunk in workers.map(_digest_chunk, tasks)]
        return list(workers.map(_first_words, zip(digests, self.files, strict=True)))


def read_keys(source: Source, data: Data, wanted: str, workers: Workers) -> Keys:
    """A row that fails the SQL condition `wanted` is spare: it gives way to any with its key."""
    cut, columns = months.setting(source, data), [source.find(name, "the ID") for name in data.id]
    parts = [
        _month_part(source, *cut, data) if cut and cut[0] == index else _part(source, index, data)
        for index in columns
    ]

    def place(name: str, setting: str) -> int:
        if (index := source.find(name, setting)) not in columns:
            raise InputError(f"{setting} names {name!r}, which is not in the key. Add it to --id.")
        return columns.index(index)

    for name, _, algorithm in (entry.rpartition("=") for entry in data.id_hash):
        for i in [place(name, "--id-hash")] if name else range(len(parts)):
            parts[i] = replace(parts[i], hashing=algorithm.lower())
    person = {place(name, "--person") for name in data.person}
    person = person or {i for i, part in enumerate(parts) if not part.is_date}
    recipe = _Recipe(source, parts, tuple(sorted(person or range(len(parts)))), data, wanted)
    return _read(recipe, workers)


def _read(recipe: _Recipe, workers: Workers) -> Keys:
    source, parts, data = recipe.source, recipe.parts, recipe.data
    tasks = ((recipe, *chunk) for chunk in source.chunks(CHUNK_ROWS))
    results = list(workers.map(_digest_chunk, tasks))
    files = [chunk.records for chunk in results]
    repeats, spares = workers.run(_repeats, results, data.duplicates == "last")
    if len(repeats) and data.duplicates == "refuse":
        row, in_months = int(repeats[0]), ", once dates are cut to months" * bool(data.key_month)
        key = source.rows(
            f"SELECT {', '.join(p.text for p in parts)} FROM {source.scan} OFFSET {row} LIMIT 1"
        )
        advice = "Add a column to the ID, or choose a row with --duplicates first or last."
        if blanks := [cell for cell in key[0] if cell.upper() in _LIKELY_BLANKS]:
            advice = f"If {blanks[0]!r} means that there is no ID, give --missing {blanks[0]}."
        raise InputError(
            f"{source.title} has a repeated ID in {len(repeats):,} row(s), such as "
            f"{', '.join(map(repr, key[0]))} on {source.place(row)}{in_months}. {advice}"
        )
    if len(left_out := np.concatenate([repeats, spares])):
        files = list(workers.map(_without, ((path, left_out) for path in files)))
    count = sum(path.stat().st_size for path in files) // KEY_RECORD.itemsize
    found = [_shape(source, part, data) for part in parts]
    blank, unwanted = (
        sum(chunk.blank for chunk in results),
        sum(chunk.unwanted for chunk in results),
    )
    return Keys(files, count, blank, len(repeats), unwanted, found, recipe)


def _month_part(source: Source, index: int, lag: int, data: Data) -> _Part:
    counted = months.counted(source, index, lag, data)
    return _Part(source.names[index], dates.day_text(source, index), None, True, counted)


def _part(source: Source, index: int, data: Data) -> _Part:
    name, column, sql_type = source.names[index], f"c{index}", source.types[index]
    if sql_type in ("DOUBLE", "FLOAT"):
        exact = 10**15 if sql_type == "DOUBLE" else 2**24
        if found := source.first(column, f"isfinite(v) AND abs(v) >= {exact}"):
            raise _damaged(source, name, *found)
        column = f"(CASE WHEN isfinite({column}) THEN {column} END)"
    if sql_type.startswith(("DOUBLE", "FLOAT", "DECIMAL")):
        column = rf"regexp_replace({column}::VARCHAR, '\.0+$', '')"
    words = (*_BLANKS, *source.declared(source.missing, index))
    text, blanks = trimmed(column, also=_QUOTE), ", ".join(map(literal, words))
    text = f"(CASE WHEN {text} NOT IN ({blanks}) THEN {text} END)"
    sample = source.sample(text)
    if len(data.id) == 1:
        return _Part(name, text)
    if not dates.are_dates(sample):
        is_time = find_column(source.names, data.time or "") == index
        return _Part(name, text, is_date=is_time or all(map(_PERIOD.fullmatch, sample)))
    # A date's key is its eight digits, so IDs that only look like such dates stay as they are.
    is_compact = all(re.fullmatch(r"\d{8}", value) for value in sample)
    order = "dmy" if is_compact else dates.read_days(source, index, data)[1]
    return _Part(name, text, order, is_date=True)


def _normalised(text: str) -> str:
    """A national ID's final x in upper case, a digest or UUID in lower, and 123.0 as 123."""
    return rf"""CASE
        WHEN suffix({text}, 'x') AND regexp_full_match({text}, '\d{{17}}x') THEN upper({text})
        WHEN length({text}) >= 32 AND regexp_full_match({text}, '{_HEX_DIGEST}') THEN lower({text})
        WHEN suffix({text}, '.0') THEN regexp_replace({text}, '^(\d+)\.0$', '\1')
        ELSE {text} END"""


def _digest_chunk(recipe: _Recipe, where: str, first_row: int) -> _Chunk:
    source, parts, wanted = recipe.source, recipe.parts, recipe.wanted
    texts = ", ".join(f"{part.text} AS k{i}" for i, part in enumerate(parts))
    inner = f"SELECT {wanted} AS wanted, {texts}, {POSITION} FROM {source.scan} WHERE {where}"
    selection = ", ".join(
        f"coalesce({_normalised(f'k{i}')}, ''), k{i} IS NULL, "
        f"coalesce(length(k{i}) < 28 AND regexp_full_match(k{i}, {literal(_DAMAGED)}), false)"
        for i in range(len(parts))
    )
    is_wanted, *columns = source.arrays(f"SELECT wanted, {selection}, position FROM ({inner})")
    blank = np.logical_or.reduce(columns[1::3])
    rows = np.flatnonzero(~blank)
    values = []
    for part, text, damaged in zip(parts, columns[::3], columns[2::3], strict=True):
        if damaged.any():
            row = int(damaged.argmax())
            raise _damaged(source, part.name, source.place(first_row + row), text[row])
        convert, listed = _conversion(part), text[rows].tolist()
        values.append(map(convert, listed) if convert else listed)
    # With several parts, quoting keeps ("ab", "c") apart from ("a", "bc").
    keys = values[0] if len(parts) == 1 else map(ascii, zip(*values, strict=True))
    records = np.empty(len(rows), KEY_RECORD)
    records["digest"] = _digests(keys)
    records["row"] = first_row + rows
    files = store(source.scratch, records), store(source.scratch, ~is_wanted[rows])
    return _Chunk(
        *files, int(np.count_nonzero(is_wanted & blank)), int(np.count_nonzero(~is_wanted))
    )


def _digests(keys: Iterable[str]) -> Array:
    """Each key's 128-bit BLAKE2s. Hold-outs and stored sketches rest on it, so it cannot change."""
    blank, digests, encoded = (
        hashlib.blake2s(digest_size=16, person=b"fedscrID"),
        [],
        map(str.encode, keys),
    )
    kind = type(blank)
    while batch := list(islice(encoded, 512)):  # `map` keeps the loops out of Python
        states = list(map(kind.copy, repeat(blank, len(batch))))
        deque(map(kind.update, states, batch), 0)
        digests.append(b"".join(map(kind.digest, states)))
    return np.frombuffer(b"".join(digests), "<u8").reshape(-1, 2)


def _conversion(part: _Part) -> Callable[[str], str] | None:
    if part.months is not None:
        form = shapes.month_form(part.spelling)
        return {text: months.spelt(month, form) for text, month in part.months.items()}.__getitem__
    if order := part.date_order:
        return lambda text: dates.as_key(text, order)

    def converted(text: str) -> str:
        if part.hashing:
            state = hashes.Hash(_HASHES[part.hashing])
            state.update(text.encode())
            text = state.finalize().hex()
        return shapes.respelt_digest(text, part.spelling) if part.spelling else text

    return converted if part.hashing or part.spelling else None


def _repeats(chunks: list[_Chunk], keep_last: bool) -> tuple[Ints, Ints]:
    """The wanted rows and the spare ones whose key stands in an earlier row, or a later one."""
    edges = np.cumsum([0, *(chunk.spares.stat().st_size for chunk in chunks)])
    heads = np.empty(edges[-1], np.uint64)
    for chunk, (start, stop) in zip(chunks, pairwise(edges), strict=True):
        heads[start:stop] = fetch(chunk.records, KEY_RECORD)["digest"][:, 0]
    heads.sort()
    suspects = np.unique(heads[1:][heads[1:] == heads[:-1]])
    del heads
    if not len(suspects):
        return np.empty(0, np.int64), np.empty(0, np.int64)

    def suspected(chunk: _Chunk) -> tuple[Array, Array]:
        records = fetch(chunk.records, KEY_RECORD)
        is_suspect = np.isin(records["digest"][:, 0], suspects)
        return records[is_suspect], fetch(chunk.spares, bool)[is_suspect]

    records, spares = map(np.concatenate, zip(*map(suspected, chunks), strict=True))
    order = np.lexsort([records["row"] * (-1 if keep_last else 1), spares, *records["digest"].T])
    digests = records["digest"][order]
    later = order[1:][(digests[1:] == digests[:-1]).all(axis=1)]
    return np.sort(records["row"][later[~spares[later]]]), records["row"][later[spares[later]]]


def _without(path: Path, rows: Ints) -> Path:
    records = fetch(path, KEY_RECORD)
    return store(path.parent, records[~np.isin(records["row"], rows)])


def _first_words(digests: Path, records: Path) -> Path:
    known = fetch(digests, KEY_RECORD)
    if digests != records:
        known = known[np.searchsorted(known["row"], fetch(records, KEY_RECORD)["row"])]
    return store(records.parent, known["digest"][:, 0])


def _shape(source: Source, part: _Part, data: Data) -> Shape:
    if part.months is not None:
        form = shapes.month_form(part.spelling)
        return len(months.spelt(12 * 2000, form)), form
    convert = _conversion(part) or str
    if part.date_order:
        distinct = f"SELECT DISTINCT {part.text} AS v FROM {source.scan} WHERE v IS NOT NULL"
        days = [convert(day) for (day,) in source.rows(f"{distinct} LIMIT {_MOST_MONTHS}")]
        return 8, months.form_of(days) or "date"
    sample = list(map(convert, source.sample(part.text))) or [""]
    if len(data.id) > 1 and months.form_of(sample) == "month":
        return 6, "month"
    return shapes.usual(sample)


def _damaged(source: Source, name: str, place: str, value: object) -> InputError:
    return InputError(
        f"{source.title}, column {name!r}, {place}: the ID {value} was stored as a number and has "
        "lost digits, as happens in a spreadsheet. Export the data again with the IDs as text."
    )
