"""A table as private Parquet files, which any worker can query, and its columns by name."""

import re
import secrets
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from fedscreen.arrays import Array, Floats, Ints
from fedscreen.config.limits import MAX_FEATURES, MAX_NAME
from fedscreen.config.settings import Data
from fedscreen.errors import FedscreenError, InputError
from fedscreen.stats.bins import Values
from fedscreen.tables import sql

LONG_ROWS = 1 << 23  # past which a column is not read whole
FEW_ROWS = 30_000  # up to which a query for each column costs more than it saves
_FEW_VALUES = 1 << 18
BAND_COLUMNS = 64
_MOST_COLUMNS = 4 * MAX_FEATURES

# Words or codes from the settings, each with its column's index, or None for every column.
Declared = tuple[tuple[int | None, str], ...]


@dataclass(frozen=True)
class Band:
    """Files that hold some of the columns. A query costs time for every column of its files."""

    files: tuple[str, ...]
    columns: tuple[int, ...]
    is_partitioned: bool = False  # whether folders named key=value give columns

    @property
    def relation(self) -> str:
        hive = "hive_types_autocast = false" if self.is_partitioned else "hive_partitioning = false"
        files = ", ".join(map(sql.path_literal, self.files))
        return f"read_parquet([{files}], union_by_name = true, {hive})"


@dataclass(frozen=True)
class Source:
    """An `expression` is SQL for a value of each row. A `condition` on that value calls it v."""

    title: str
    scratch: Path
    bands: tuple[Band, ...] = ()  # queries read the first, which has the ID and the label
    names: tuple[str, ...] = ()
    types: tuple[str, ...] = ()  # in SQL
    has_lines: bool = False  # whether a last column, `line`, holds the line numbers of a text file
    has_semicolons: bool = False  # such a file often has decimal commas
    categories: frozenset[int] = frozenset()  # columns whose numbers are known to be codes
    value_labels: tuple[tuple[int, str, str], ...] = ()  # a column, a code, and its label
    unsaved: frozenset[int] = frozenset()  # columns with formulas whose values were not saved
    missing: Declared = ()
    special: Declared = ()

    @property
    def scan(self) -> str:
        """What follows FROM."""
        return f"{self.bands[0].relation} AS t({sql.columns(self.bands[0].columns)})"

    @property
    def position(self) -> str:
        """SQL for a number that rises from row to row, through all files. None has 2^40 rows."""
        earlier = f"file_index::BIGINT * {2**40} + " if len(self.bands[0].files) > 1 else ""
        return f"{earlier}file_row_number AS position"

    @property
    def count(self) -> int:
        return sum(_rows_by_file(self.scan, self.scratch, self.title))

    def around(self, index: int) -> "Source":
        """The part of the table that holds this column."""
        return replace(self, bands=(next(band for band in self.bands if index in band.columns),))

    def missing_words(self, index: int, is_level: bool = False) -> list[str]:
        """A word that was declared missing for no column in particular can still be a level."""
        columns = (index,) if is_level else (index, None)
        return [word for column, word in self.missing if column in columns]

    def cell(self, index: int, is_level: bool = False) -> str:
        """SQL for a cell as text, or NULL if it is missing."""
        return sql.cell(f"c{index}", self.missing_words(index, is_level))

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with sql.database(self.scratch, self.title) as cursor:
            return cursor.execute(query).fetchall()

    def one_row(self, selection: str, rest: str = "") -> tuple[Any, ...]:
        return self.rows(f"SELECT {selection} FROM {self.scan} {rest}")[0]

    def arrays(self, query: str) -> list[Array]:
        """Columns are read apart and paired by order, so a `position` among them is checked."""
        with sql.database(self.scratch, self.title) as cursor:
            columns = cursor.execute(query).fetchnumpy()
        positions = np.asarray(columns.pop("position", ()))
        require_order(np.all(positions[1:] > positions[:-1]))
        return [np.asanyarray(column) for column in columns.values()]

    def distinct(
        self, index: int, expression: str, most: int = 0, condition: str = "true"
    ) -> list[str]:
        """The different values that are not blank, in byte order."""
        with self.spellings(index, expression) as (_, values):
            query = f"SELECT DISTINCT v FROM {values} WHERE v IS NOT NULL AND {condition}"
            return [v for (v,) in self.rows(f"{query} ORDER BY v LIMIT {most or 'ALL'}")]

    @contextmanager
    def spellings(
        self, index: int, expression: str, where: str = "true"
    ) -> Iterator[tuple[str, str]]:
        """SQL for a code for each row, and for a table of the value v of each code, from 0 up.

        The expression must follow from one column's text. It is worked out once for each spelling,
        unless there are very many, as of timestamps.
        """
        raw = f"c{index}::VARCHAR"
        counting = f"approx_count_distinct(c{index}) <= {_FEW_VALUES}"
        are_few = self.count <= _FEW_VALUES or self.one_row(counting, f"WHERE {where}")[0]
        spelling, value = (raw, expression) if are_few else (expression, raw)
        kind = f"spellings_{secrets.token_hex(8)}"
        found = f"SELECT DISTINCT {spelling} AS v FROM {self.scan} WHERE {where}"
        listed = f"SELECT unnest([NULL] || enum_range(NULL::{kind})) AS c{index}"
        with sql.database(self.scratch, self.title):  # the one in which the type exists
            self.rows(f"CREATE TYPE {kind} AS ENUM ({found})")
            try:
                code = f"coalesce(enum_code(try_cast({spelling} AS {kind}))::BIGINT + 1, 0)"
                yield code, f"(SELECT {value} AS v FROM ({listed}))"
            finally:
                self.rows(f"DROP TYPE {kind}")

    def sample(self, expression: str) -> list[str]:
        """Up to 50 values that are not blank, spread over the first rows."""
        first = f"SELECT {expression} AS v FROM {self.scan} WHERE v IS NOT NULL LIMIT 10000"
        values = [value for (value,) in self.rows(first)]
        return values[:: len(values) // 50 + 1]

    def chunks(self, size: int) -> Iterator[tuple[str, int]]:
        """Conditions that each select a run of rows, with the number of the run's first row."""
        first = 0
        for file, rows in enumerate(_rows_by_file(self.scan, self.scratch, self.title)):
            for start in range(0, rows, size):
                within = f"file_row_number BETWEEN {start} AND {start + size - 1}"
                yield f"file_index = {file} AND {within}", first + start
            first += rows

    def column(self, expression: str, where: str) -> Array:
        """NULL becomes NaN."""
        is_bare_scan = re.fullmatch(r"true|c\d+::DOUBLE|try_cast\(c\d+ AS DOUBLE\)", expression)
        selection = expression if is_bare_scan else f"{expression}, {self.position}"
        (found,) = self.arrays(f"SELECT {selection} FROM {self.scan} WHERE {where}")
        return np.ma.filled(found, np.nan)

    def numbers(self, expression: str, rows: Ints | None = None) -> Values:
        return Values(self._gathered(partial(self.column, expression), rows))

    def _gathered(self, read: Callable[[str], Floats], rows: Ints | None) -> Floats:
        """Of all rows, or of these. Of a long file, only the latter are ever held at once."""
        if self.count <= LONG_ROWS:
            return read("true") if rows is None else read("true").take(rows)
        numbers = np.empty(self.count if rows is None else len(rows))
        for where, first in self.chunks(LONG_ROWS // 4):  # or DuckDB would hold it twice more
            part = read(where)
            if rows is None:
                numbers[first : first + len(part)] = part
            else:
                places = np.flatnonzero((rows >= first) & (rows < first + len(part)))
                numbers[places] = part.take(rows[places] - first)
        return numbers

    def texts(self, index: int, expression: str, rows: Ints | None = None) -> Values:
        """Levels in byte order, and each row's index among them."""
        with self.spellings(index, expression) as (code, values):
            spelt = [value for (value,) in self.rows(f"FROM {values}")]
            levels = sorted(set(spelt) - {None})
            number_of = {level: number for number, level in enumerate(levels)}
            table = np.array([number_of.get(value, np.nan) for value in spelt])
            numbers = self._gathered(lambda where: table.take(self.column(code, where)), rows)
        return Values(numbers, levels)

    def first(self, expression: str, condition: str) -> tuple[int, Any] | None:
        """The number and value of the first row that meets the condition."""
        if not self.rows(f"SELECT {expression} AS v FROM {self.scan} WHERE {condition} LIMIT 1"):
            return None  # which is quicker to find without numbering the rows
        numbered = f"SELECT row_number() OVER () - 1 AS n, {expression} AS v FROM {self.scan}"
        return self.rows(f"FROM ({numbered}) WHERE {condition} ORDER BY n LIMIT 1")[0]

    def where_is(self, row: int) -> str:
        """As a person finds it: "line 7" or "row 6"."""
        if not self.has_lines:
            return f"row {row + 1}"
        return f"line {self.one_row('line', f'WHERE file_row_number = {row}')[0]}"

    def fault(self, index: int, row: int, message: str, *flags: str) -> InputError:
        """An error that starts by saying where the cell is."""
        cell = f"{self.title}, column {self.names[index]!r}, {self.where_is(row)}"
        return InputError(f"{cell}: {message}", flags=flags)

    def find(self, name: str, setting: str) -> int:
        """The index of a column that a setting names, and that must be there."""
        if (index := find_column(self.names, name)) is not None:
            return index
        message = f"{self.title} has no column {name!r}, which {setting} names. "
        message += f"Its columns are {quoted(self.names, most=12)}."
        if "" in self.names:
            message += f" One with no name goes by its position, as '#{self.names.index('') + 1}'."
        raise InputError(message, flags=[setting] if setting.startswith("--") else [])


def require_order(is_in_order: bool | np.bool_) -> None:
    if not is_in_order:
        raise FedscreenError("DuckDB returned rows out of order. Please report this.")


def quoted(texts: Sequence[str], most: int) -> str:
    """A list for a message."""
    return ", ".join(map(repr, texts[:most])) + (", ..." if len(texts) > most else "")


def fold(name: str) -> str:
    """The form in which names that differ only in case, spaces or underscores are equal."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").split()).casefold()


def find_name(names: Sequence[str], wanted: str) -> int | None:
    """The name as spelt, or else the only one that differs in case, spaces or underscores."""
    if wanted in names:
        return names.index(wanted)
    alike = [index for index, name in enumerate(names) if fold(name) == fold(wanted)]
    return alike[0] if len(alike) == 1 else None


def find_column(names: Sequence[str], wanted: str | None) -> int | None:
    """By name, or by position as #1, #2 and so on."""
    if not wanted:
        return None
    index = find_name(names, wanted)
    if index is None and re.fullmatch(r"#[1-9]\d*", wanted) and int(wanted[1:]) <= len(names):
        return int(wanted[1:]) - 1
    return index


def checked_names(title: str, raw: Sequence[str]) -> tuple[str, ...]:
    """A header's names, each on one line and without padding."""
    names = tuple(re.sub(r"\s*\n\s*", " ", name.strip()) for name in raw)
    if len(names) > _MOST_COLUMNS:
        raise InputError(f"{title} has {len(names):,} columns; the limit is {_MOST_COLUMNS:,}.")
    for position, name in enumerate(names, 1):
        if len(name) > MAX_NAME:
            raise InputError(
                f"{title}: the name of column {position} is over {MAX_NAME} characters. Shorten it."
            )
    counts = Counter(filter(None, names))
    if repeated := [f"{n} columns named {name!r}" for name, n in counts.items() if n > 1]:
        raise InputError(
            f"{title} has {', and '.join(repeated[:10])}. Rename all but one, or if the header is "
            "on a later line, use --header-line.",
            flags=["--header-line"],
        )
    return names


def in_bands(names: Sequence[str], data: Data) -> list[tuple[int, ...]]:
    """The columns of each band. If there are several, the first repeats the ID and the label."""
    columns = tuple(range(len(names)))
    if len(columns) <= 2 * BAND_COLUMNS:
        return [columns]
    found = {find_column(names, name) for name in (*data.id, data.label)}
    first = tuple(index for index in columns if index in found) or (0,)
    return [first, *(columns[start : start + BAND_COLUMNS] for start in columns[::BAND_COLUMNS])]


@lru_cache(maxsize=128)  # scratch files never change
def _rows_by_file(scan: str, scratch: Path, title: str) -> list[int]:
    rows = dict(Source(title, scratch).rows(f"SELECT file_index, count(*) FROM {scan} GROUP BY 1"))
    return [rows.get(file, 0) for file in range(max(rows, default=0) + 1)]
