"""From ID columns to one digest for each row, with blank and repeated keys left out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from fedscreen.arrays import KEY_RECORD, Ints, Words
from fedscreen.config.settings import Data
from fedscreen.errors import InputError
from fedscreen.store.pool import Workers
from fedscreen.store.scratch import fetch, store
from fedscreen.tables import key_digests, key_parts, shapes, sql
from fedscreen.tables.key_parts import Part
from fedscreen.tables.shapes import Shape
from fedscreen.tables.source import Source

CHUNK_ROWS = 1 << 18
_LIKELY_BLANKS = (*sql.MISSING, "NONE", "<NA>", "UNKNOWN", ".", "-", "?")
_RUNNING_NUMBER = 8  # characters, up to which the usual length differs from sample to sample


@dataclass(frozen=True)
class _Recipe:
    """All that a task needs to digest some rows."""

    source: Source
    data: Data
    parts: list[Part]
    is_wanted: str  # SQL


@dataclass(frozen=True)
class _Chunk:
    records: Path  # a KEY_RECORD for each row with a key
    are_unwanted: Path  # a flag for each record
    blank: int
    unwanted: int


@dataclass(frozen=True)
class Keys:
    """A party's keys, each once. Parts go by their position in `--id`."""

    files: list[Path]  # of KEY_RECORD, in the order of the rows
    count: int
    blank: int
    repeated: int
    unwanted: int  # unlabelled rows in the file; those with a key of their own are in the count
    shapes: list[Shape]
    person: tuple[int, ...]  # the parts that name a person
    _recipe: _Recipe
    _last_words: dict[tuple[int, ...], list[Path]] = field(default_factory=dict, compare=False)

    @property
    def names(self) -> list[str]:
        return [self._recipe.source.names[part.index] for part in self._recipe.parts]

    @property
    def month_part(self) -> int | None:
        """The part that `--key-month` cuts."""
        return next((i for i, p in enumerate(self._recipe.parts) if p.months is not None), None)

    def rows(self, step: int = 1) -> Ints:
        """Each key's row in the file, or that of every `step`th. One file is held at a time."""
        parts = []
        passed = 0
        for path in self.files:
            rows = fetch(path, KEY_RECORD)["row"]
            parts.append(rows[-passed % step :: step].copy())
            passed += len(rows)
        return np.concatenate(parts)

    def spelt_as(self, theirs: Sequence[Shape], workers: Workers) -> "Keys":
        """With its cut months and its digests written as the other side writes them."""
        parts = list(self._recipe.parts)
        for i, (own, other) in enumerate(zip(self.shapes, theirs, strict=True)):
            if own != other and shapes.can_respell(own, other, i == self.month_part):
                parts[i] = replace(parts[i], their_shape=other)
        if parts == self._recipe.parts:
            return self
        return _read(replace(self._recipe, parts=parts), self.person, workers)

    def spelling(self, part: int) -> str:
        """How one part is written when it is digested, in words."""
        length, alphabet = self.shapes[part]
        hashing = self._recipe.parts[part].hashing
        size = length if length > _RUNNING_NUMBER else f"up to {_RUNNING_NUMBER}"
        return f"{size} characters ({alphabet}{f', by --id-hash {hashing}' if hashing else ''})"

    def most_distinct(self, among: Sequence[int]) -> int:
        """Of these parts, the one with the most distinct values, dates aside."""
        if len(among) == 1:
            return among[0]
        counts = ", ".join(f"count(DISTINCT {part.text})" for part in self._recipe.parts)
        distinct = self._recipe.source.one_row(counts)
        return max(among, key=lambda i: (not shapes.is_date(self.shapes[i]), distinct[i]))

    def words(self, parts: Sequence[int], workers: Workers) -> list[Path]:
        """Beside each of `files`, a 64-bit digest of just these parts of each key, as matched."""
        files = self._last_words.get(tuple(parts))
        if not files or files[0].parent != workers.scratch:  # an earlier job's are gone
            files = self._words([self._recipe.parts[part] for part in parts], workers)
            self._last_words[tuple(parts)] = files
        return files

    def plain_words(self, parts: Sequence[int], workers: Workers) -> Words:
        """For each of `rows`, a digest of these parts that is the same with every partner."""
        recipe = self._recipe
        plain = []
        for i in parts:
            part = key_parts.plain_part(recipe.source, recipe.parts[i].index, recipe.data)
            if part.is_period:  # so that 202401 and 2024-01 are the same too
                part = replace(part, date_order=part.date_order or "dmy")
            plain.append(part)
        return np.concatenate([fetch(path, np.uint64) for path in self._words(plain, workers)])

    def _words(self, parts: list[Part], workers: Workers) -> list[Path]:
        digests = self.files
        if parts != self._recipe.parts:
            chunks = _digest_all(replace(self._recipe, parts=parts), workers)
            digests = [chunk.records for chunk in chunks]
        tasks = ((*pair, workers.scratch) for pair in zip(digests, self.files, strict=True))
        return list(workers.map(_first_words, tasks))


def read_keys(source: Source, data: Data, is_wanted: str, workers: Workers) -> Keys:
    """A row that fails the SQL condition `is_wanted` gives way to any other with its key."""
    parts = key_parts.read_parts(source, data)
    person = {key_parts.find_part(source, parts, name, "--person") for name in data.person}
    person = person or {i for i, part in enumerate(parts) if not part.is_period}
    recipe = _Recipe(source, data, parts, is_wanted)
    return _read(recipe, tuple(sorted(person or range(len(parts)))), workers)


def _read(recipe: _Recipe, person: tuple[int, ...], workers: Workers) -> Keys:
    chunks = _digest_all(recipe, workers)
    files = [chunk.records for chunk in chunks]
    repeats, unwanted_repeats = workers.run(_repeats, chunks, recipe.data.duplicates == "last")
    if len(repeats) and recipe.data.duplicates == "refuse":
        raise _repeated(recipe, repeats)
    if len(left_out := np.concatenate([repeats, unwanted_repeats])):
        files = list(workers.map(_without, ((path, left_out) for path in files)))
    return Keys(
        files=files,
        count=sum(path.stat().st_size for path in files) // KEY_RECORD.itemsize,
        blank=sum(chunk.blank for chunk in chunks),
        repeated=len(repeats),
        unwanted=sum(chunk.unwanted for chunk in chunks),
        shapes=[part.shape(recipe.source, len(recipe.parts) == 1) for part in recipe.parts],
        person=person,
        _recipe=recipe,
    )


def _repeated(recipe: _Recipe, repeats: Ints) -> InputError:
    source = recipe.source
    row = int(repeats[0])
    key = source.one_row(", ".join(part.text for part in recipe.parts), f"OFFSET {row} LIMIT 1")
    in_months = ", once dates are cut to months" if recipe.data.key_month else ""
    advice = "Add a column to the ID, or choose a row with --duplicates first or last."
    if blanks := [cell for cell in key if cell.upper() in _LIKELY_BLANKS]:
        advice = f"If {blanks[0]!r} means that there is no ID, give --missing {blanks[0]}."
    return InputError(
        f"{source.title} has a repeated ID in {len(repeats):,} row(s), such as "
        f"{', '.join(map(repr, key))} on {source.where_is(row)}{in_months}. {advice}",
        flags=["--missing" if blanks else "--duplicates"],
    )


def _digest_all(recipe: _Recipe, workers: Workers) -> list[_Chunk]:
    tasks = ((recipe, workers.scratch, *chunk) for chunk in recipe.source.chunks(CHUNK_ROWS))
    return list(workers.map(_digest_chunk, tasks))


def _digest_chunk(recipe: _Recipe, scratch: Path, where: str, first_row: int) -> _Chunk:
    source = recipe.source
    is_wanted = source.column(recipe.is_wanted, where)
    found = [part.read(source, where) for part in recipe.parts]
    is_blank = np.any([is_blank for _, is_blank in found], axis=0)
    rows = np.flatnonzero(~is_blank)
    records = np.empty(len(rows), KEY_RECORD)
    records["digest"] = key_digests.of([texts[rows] for texts, _ in found])
    records["row"] = first_row + rows
    return _Chunk(
        records=store(scratch, records),
        are_unwanted=store(scratch, ~is_wanted[rows]),
        blank=int(np.count_nonzero(is_wanted & is_blank)),
        unwanted=int(np.count_nonzero(~is_wanted)),
    )


def _repeats(chunks: list[_Chunk], keep_last: bool) -> tuple[Ints, Ints]:
    """The wanted rows, and the unwanted ones, that give way to another row with the same key."""
    # To save memory, only half of each digest is held at first.
    edges = np.cumsum([0, *(chunk.are_unwanted.stat().st_size for chunk in chunks)])
    halves = np.empty(edges[-1], np.uint64)
    for chunk, (start, stop) in zip(chunks, pairwise(edges), strict=True):
        halves[start:stop] = fetch(chunk.records, KEY_RECORD)["digest"][:, 0]
    halves.sort()
    suspects = np.unique(halves[1:][halves[1:] == halves[:-1]])
    del halves
    if not len(suspects):
        return np.empty(0, np.int64), np.empty(0, np.int64)

    found = []
    flags = []
    for chunk in chunks:
        records = fetch(chunk.records, KEY_RECORD)
        is_suspect = np.isin(records["digest"][:, 0], suspects)
        found.append(records[is_suspect])
        flags.append(fetch(chunk.are_unwanted, bool)[is_suspect])
    records = np.concatenate(found)
    is_unwanted = np.concatenate(flags)
    rows = records["row"]
    order = np.lexsort([-rows if keep_last else rows, is_unwanted, *records["digest"].T])
    digests = records["digest"][order]
    later = order[1:][(digests[1:] == digests[:-1]).all(axis=1)]
    return np.sort(rows[later[~is_unwanted[later]]]), rows[later[is_unwanted[later]]]


def _without(path: Path, rows: Ints) -> Path:
    records = fetch(path, KEY_RECORD)
    return store(path.parent, records[~np.isin(records["row"], rows)])


def _first_words(digests: Path, records: Path, scratch: Path) -> Path:
    """The first half of each of `digests` whose row is among `records`."""
    known = fetch(digests, KEY_RECORD)
    if digests != records:
        known = known[np.searchsorted(known["row"], fetch(records, KEY_RECORD)["row"])]
    return store(scratch, known["digest"][:, 0])
