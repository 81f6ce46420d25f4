"""A table as private Parquet files, which any worker can query with DuckDB.

Columns are known to SQL only by position, as c0, c1 and so on, so a user's name is never code.
"""

import glob
import math
import re
import secrets
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from fedscreen.arrays import Array, Floats, Ints
from fedscreen.config.limits import MAX_FEATURES, MAX_NAME
from fedscreen.config.settings import Data
from fedscreen.errors import FedscreenError, InputError
from fedscreen.stats.bins import Values, as_number

POSITION = "file_index::BIGINT * 1099511627776 + file_row_number AS position"
_SPACES = " \t\r\n\u00a0\u3000"
MISSING = ("", "NA", "N/A", "NULL", "#N/A", "\\N", "NAN", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!")


# A column's position, or None for every column, and a word or code that was declared for it.
Declared = tuple[tuple[int | None, str], ...]
_BAND_COLUMNS, _MOST_COLUMNS = 64, 4 * MAX_FEATURES
LONG_ROWS = 1 << 23  # past which a column is not read whole
_ROW_GROUP_CELLS = 4_000_000


@dataclass(frozen=True)
class Band:
    """Files that hold some of the columns. A query costs time for every column of its files."""

    files: tuple[str, ...]
    columns: tuple[int, ...]
    is_partitioned: bool = False  # whether folders named key=value give columns

    @property
    def relation(self) -> str:
        hive = "hive_types_autocast = false" if self.is_partitioned else "hive_partitioning = false"
        files = ", ".join(map(path_literal, self.files))
        return f"read_parquet([{files}], union_by_name = true, {hive})"


@dataclass(frozen=True)
class Source:
    title: str
    bands: tuple[Band, ...]  # queries read the first, which has the ID and the label
    names: tuple[str, ...]
    types: tuple[str, ...]
    scratch: Path
    has_lines: bool = False  # whether a last column, `line`, holds the line numbers of a text file
    semicolons: bool = False  # such a file often has decimal commas
    categories: frozenset[int] = frozenset()  # columns whose numbers are known to be codes
    value_labels: tuple[
        tuple[int, str, str], ...
    ] = ()  # a column, a code, and the text in its place
    unsaved: frozenset[int] = frozenset()  # columns with formulas whose values were not saved
    missing: Declared = ()
    special: Declared = ()

    @property
    def scan(self) -> str:
        band = self.bands[0]
        return f"{band.relation} AS t({', '.join(f'c{index}' for index in band.columns)})"

    def around(self, index: int) -> "Source":
        """The part of the table that holds this column."""
        return replace(self, bands=(next(band for band in self.bands if index in band.columns),))

    @staticmethod
    def declared(entries: Declared, index: int, for_all: bool = True) -> list[str]:
        return [value for at, value in entries if at == index or (at is None and for_all)]

    def cell(self, index: int, bare_words: bool = True) -> str:
        """SQL for a column's cell as text, or NULL if it is missing."""
        return cell(f"c{index}", self.declared(self.missing, index, bare_words))

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with database(self.scratch, self.title) as cursor:
            return cursor.execute(sql).fetchall()

    def arrays(self, sql: str) -> list[Array]:
        """Columns are read apart and paired by order, so a POSITION among them is checked."""
        with database(self.scratch, self.title) as cursor:
            columns = cursor.execute(sql).fetchnumpy()
        if np.any(np.diff(np.asarray(columns.pop("position", ()))) <= 0):
            raise FedscreenError("DuckDB returned rows out of order. Please report this.")
        return [np.asanyarray(column) for column in columns.values()]

    def sample(self, expression: str) -> list[str]:
        """Values that are not blank, spread over the first rows."""
        first = f"SELECT {expression} AS v FROM {self.scan} WHERE v IS NOT NULL LIMIT 10000"
        values = [row[0] for row in self.rows(first)]
        return values[:: len(values) // 50 + 1]

    @property
    def count(self) -> int:
        return sum(_file_sizes(self.scan, self.scratch, self.title))

    def chunks(self, size: int) -> Iterator[tuple[str, int]]:
        """Conditions that each select a run of rows, with the number of the run's first row."""
        first = 0
        for file, rows in enumerate(_file_sizes(self.scan, self.scratch, self.title)):
            for start in range(0, rows, size):
                within = f"file_row_number BETWEEN {start} AND {start + size - 1}"
                yield f"file_index = {file} AND {within}", first + start
            first += rows

    def numbers(self, expression: str, rows: Ints | None = None) -> Values:
        """Of all rows, or of these. Of a long file, only the latter are ever held at once."""
        is_bare_scan = re.fullmatch(r"c\d+::DOUBLE|try_cast\(c\d+ AS DOUBLE\)", expression)
        selection = expression if is_bare_scan else f"{expression}, {POSITION}"

        def read(where: str = "true") -> Floats:
            (column,) = self.arrays(f"SELECT {selection} FROM {self.scan} WHERE {where}")
            return np.ma.filled(column, np.nan)

        if rows is None or self.count <= LONG_ROWS:
            return Values(read() if rows is None else read().take(rows))
        numbers, chunks = np.empty(len(rows)), list(self.chunks(LONG_ROWS // 4))
        merged_bin_of = np.searchsorted([first for _, first in chunks], rows, "right").astype(
            np.uint16
        )
        order, ends = np.argsort(merged_bin_of, kind="stable"), np.bincount(merged_bin_of).cumsum()
        for (where, first), (start, stop) in zip(chunks, pairwise(ends), strict=False):
            numbers[order[start:stop]] = read(where).take(rows[order[start:stop]] - first)
        return Values(numbers)

    def texts(self, expression: str, rows: Ints | None = None) -> Values:
        """Levels in byte order, and each row's index among them."""
        kind = f"levels_{secrets.token_hex(8)}"
        distinct = f"SELECT DISTINCT {expression} AS v FROM {self.scan} WHERE v IS NOT NULL"
        self.rows(f"CREATE TYPE {kind} AS ENUM ({distinct} ORDER BY v)")
        try:
            levels = self.rows(f"SELECT enum_range(NULL::{kind})")[0][0]
            codes = self.numbers(f"enum_code({expression}::{kind})::DOUBLE", rows)
            return Values(codes.numbers, levels)
        finally:
            self.rows(f"DROP TYPE {kind}")

    def first(self, expression: str, condition: str) -> tuple[str, Any] | None:
        """The place and value of the first row whose value, called v, meets the condition."""
        if not self.rows(f"SELECT {expression} AS v FROM {self.scan} WHERE {condition} LIMIT 1"):
            return None
        numbered = f"SELECT row_number() OVER () - 1 AS n, {expression} AS v FROM {self.scan}"
        row, value = self.rows(f"FROM ({numbered}) WHERE {condition} ORDER BY n LIMIT 1")[0]
        return self.place(row), value

    def place(self, row: int) -> str:
        """Where a person finds this row."""
        if not self.has_lines:
            return f"row {row + 1}"
        lines = self.rows(f"SELECT line FROM {self.scan} WHERE file_row_number = {row}")
        return f"line {lines[0][0]}"

    def find(self, name: str, setting: str) -> int:
        index = find_column(self.names, name)
        if index is None:
            shown = ", ".join(map(repr, self.names[:12])) + (
                ", ..." if len(self.names) > 12 else ""
            )
            unnamed = [place for place, known in enumerate(self.names, 1) if not known]
            raise InputError(
                f"{self.title} has no column {name!r}, which {setting} names. "
                f"Its columns are {shown}."
                + (
                    f" One with no name goes by its position, as '#{unnamed[0]}'."
                    if unnamed
                    else ""
                )
            )
        return index


def fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").split()).casefold()


def find_name(names: Sequence[str], wanted: str) -> int | None:
    """The name as spelt, or else the only one that differs in case, spaces or underscores."""
    if wanted in names:
        return names.index(wanted)
    alike = [index for index, name in enumerate(names) if fold(name) == fold(wanted)]
    return alike[0] if len(alike) == 1 else None


def find_column(names: Sequence[str], wanted: str) -> int | None:
    """By name, or by position as #1, #2 and so on."""
    index = find_name(names, wanted) if wanted else None
    if index is None and re.fullmatch(r"#[1-9]\d*", wanted) and int(wanted[1:]) <= len(names):
        return int(wanted[1:]) - 1
    return index


def checked_names(title: str, raw: Sequence[str]) -> tuple[str, ...]:
    names = tuple(re.sub(r"\s*\n\s*", " ", name.strip()) for name in raw)
    if len(names) > _MOST_COLUMNS:
        raise InputError(f"{title} has {len(names):,} columns; the limit is {_MOST_COLUMNS:,}.")
    for position, name in enumerate(names, 1):
        if len(name) > MAX_NAME:
            raise InputError(
                f"{title}: the name of column {position} is over {MAX_NAME} characters. Shorten it."
            )
    if repeated := [
        f"{n} columns named {name!r}" for name, n in Counter(filter(None, names)).items() if n > 1
    ]:
        raise InputError(
            f"{title} has {', and '.join(repeated[:10])}. Rename all but one, or if the header is "
            "on a later line, use --header-line."
        )
    return names


def in_bands(names: Sequence[str], data: Data) -> list[tuple[int, ...]]:
    """The columns of each band. If there are several, the first repeats the ID and the label."""
    columns = tuple(range(len(names)))
    if len(columns) <= 2 * _BAND_COLUMNS:
        return [columns]
    found = {find_column(names, name) for name in (*data.id, data.label or "")}
    first = tuple(index for index in columns if index in found) or (0,)
    return [
        first,
        *(columns[at : at + _BAND_COLUMNS] for at in range(0, len(columns), _BAND_COLUMNS)),
    ]


def write_query(query: str, width: int, target: Path, more: str = "") -> str:
    """SQL that writes a query's rows as Parquet."""
    rows = min(max(_ROW_GROUP_CELLS // width, 2048), 122_880)
    quick = "COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 500, WRITE_BLOOM_FILTER false"
    options = f"FORMAT parquet, ROW_GROUP_SIZE {rows}, {quick}{more}"
    return f"COPY ({query}) TO {literal(str(target))} ({options})"


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def trimmed(expression: str, also: str = "") -> str:
    """SQL for a cell as text, without padding. Trimming is slow, so most cells skip it."""
    text = f"{expression}::VARCHAR"
    is_bare = f"ascii({text}) BETWEEN 35 AND 126 AND ascii(right({text}, 1)) BETWEEN 35 AND 126"
    # ="007" is how exports keep a spreadsheet from making a number of a cell.
    bare = rf"""regexp_replace({text}, '^="(.*)"$', '\1')"""
    bare = f"translate({bare}, '０１２３４５６７８９．', '0123456789.')"
    return f"(CASE WHEN {is_bare} THEN {text} ELSE trim({bare}, {literal(_SPACES + also)}) END)"


def cell(expression: str, missing: Iterable[str]) -> str:
    """SQL for a cell as text, or NULL if it is blank or a mark for a missing value."""
    text, marks = trimmed(expression), [mark.strip().upper() for mark in (*MISSING, *missing)]
    is_missing = f"upper({text}) IN ({', '.join(map(literal, marks))})"
    if numbers := [double(n) for n in map(as_number, marks) if not math.isnan(n)]:
        is_missing += f" OR coalesce(try_cast({text} AS DOUBLE) IN ({', '.join(numbers)}), false)"
    return f"(CASE WHEN NOT ({is_missing}) THEN {text} END)"


def double(number: float) -> str:
    return f"'{number!r}'::DOUBLE"


def path_literal(path: str | Path) -> str:
    return literal(glob.escape(str(path)))  # DuckDB reads every path as a pattern


@contextmanager
def database(scratch: Path, title: str) -> Iterator[duckdb.DuckDBPyConnection]:
    try:
        with _connect(scratch).cursor() as cursor:
            cursor.execute("SET enable_progress_bar = false")
            yield cursor
    except RuntimeError as error:
        if "Query interrupted" in str(error):  # how DuckDB passes on Ctrl-C
            raise KeyboardInterrupt from None
        raise
    except duckdb.OutOfMemoryException:
        raise MemoryError from None
    except duckdb.Error as error:
        if isinstance(error, duckdb.FatalException | duckdb.InternalException):
            _connect.cache_clear()  # it is of no more use
        raise InputError(f"{title} could not be read: {str(error).splitlines()[0]}") from error


@lru_cache(maxsize=128)
def _file_sizes(scan: str, scratch: Path, title: str) -> list[int]:
    """The rows of each file. Scratch files never change."""
    with database(scratch, title) as cursor:
        sizes = dict(
            cursor.execute(f"SELECT file_index, count(*) FROM {scan} GROUP BY 1").fetchall()
        )
    return [sizes.get(file, 0) for file in range(max(sizes, default=0) + 1)]


@lru_cache(maxsize=2)
def _connect(scratch: Path) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,
            # The first reorders rows, by making a join of a list; the second is slow on wide files.
            "disabled_optimizers": "in_clause,common_subexpressions",
            "pandas_analyze_sample": 2**40,  # or a later 0.6 among whole numbers is rounded
            "temp_directory": str(scratch / f"spill-{secrets.token_hex(4)}"),
            "memory_limit": "1GB",
            "threads": 2,
        }
    )
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL parquet_metadata_cache = true")
    return connection
