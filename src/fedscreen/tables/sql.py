"""DuckDB, which runs in this process and loads no extension, and the SQL that all readers share."""

import glob
import math
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path

import duckdb

from fedscreen.errors import Cause, InputError
from fedscreen.stats.bins import as_number
from fedscreen.store.scratch import DISK_FULL

MISSING = ("", "NA", "N/A", "NULL", "#N/A", "\\N", "NAN", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!")
SPACES = " \t\r\n\u00a0\u3000"
_ROW_GROUP_CELLS = 4_000_000  # which bounds the memory that writing a wide table takes
_IN_USE: ContextVar[duckdb.DuckDBPyConnection | None] = ContextVar("cursor", default=None)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def literals(texts: Iterable[str]) -> str:
    return ", ".join(map(literal, texts))


def path_literal(path: str | Path) -> str:
    return literal(glob.escape(str(path)))  # DuckDB reads every path as a pattern


def double(number: float) -> str:
    return f"'{number!r}'::DOUBLE"


def columns(indices: Iterable[int]) -> str:
    """Columns are known to SQL only as c0, c1 and so on, so a user's name is never code."""
    return ", ".join(f"c{index}" for index in indices)


def trimmed(expression: str, is_blank: Callable[[str], str], also: str = "") -> str:
    """A cell as text without padding, or NULL where it meets the SQL that `is_blank` gives."""
    text = f"({expression}::VARCHAR)"
    # Trimming is slow, so cells skip it whose ends are printable ASCII, past the quotation mark.
    is_bare = f"ascii({text}) BETWEEN 35 AND 126 AND ascii({text}[-1]) BETWEEN 35 AND 126"
    # ="007" is how exports keep a spreadsheet from making a number of a cell.
    bare = rf"""regexp_replace({text}, '^="(.*)"$', '\1')"""
    bare = f"translate({bare}, '０１２３４５６７８９．', '0123456789.')"
    bare = f"trim({bare}, {literal(SPACES + also)})"
    return f"""(CASE WHEN {is_bare} THEN CASE WHEN NOT ({is_blank(text)}) THEN {text} END
        WHEN NOT ({is_blank(bare)}) THEN {bare} END)"""


def cell(expression: str, missing: Iterable[str]) -> str:
    """A cell as text, or NULL if it is one of `MISSING` or `missing`, as a word or as a number."""
    marks = [mark.strip().upper() for mark in (*MISSING, *missing)]
    numbers = ", ".join(double(n) for n in map(as_number, marks) if not math.isnan(n))

    def is_missing(text: str) -> str:
        is_code = f"coalesce(try_cast({text} AS DOUBLE) IN ({numbers}), false)"
        return f"upper({text}) IN ({literals(marks)}) OR {is_code if numbers else 'false'}"

    return trimmed(expression, is_missing)


def own_text(path: Path, types: dict[str, str], separator: str, longest_row: int) -> str:
    """What follows FROM, for delimited text that we wrote. Nothing about it is guessed."""
    line_bytes = max(4 * longest_row + 100, 2_000_000)
    buffer_bytes = 2 * line_bytes  # DuckDB's default is far more, and it holds several
    return f"""read_csv({path_literal(path)}, columns = {types}, delim = {literal(separator)},
        max_line_size = {line_bytes}, buffer_size = {buffer_bytes}, quote = '"', escape = '"',
        comment = '', new_line = '\\n', auto_detect = false, header = false,
        hive_partitioning = false)"""


def write_query(query: str, width: int, target: Path, more_options: str = "") -> str:
    """The statement that writes a query's rows as Parquet, for speed and not for size."""
    rows = min(max(_ROW_GROUP_CELLS // width, 2048), 122_880)  # DuckDB's least, and its default
    quick = "COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 500, WRITE_BLOOM_FILTER false"
    options = f"FORMAT parquet, ROW_GROUP_SIZE {rows}, {quick}{more_options}"
    return f"COPY ({query}) TO {literal(str(target))} ({options})"


@contextmanager
def database(scratch: Path, title: str) -> Iterator[duckdb.DuckDBPyConnection]:
    """A cursor whose failures become ours, and blame the table of this title.

    Nested blocks share it, even if other threads have meanwhile pushed its database from the cache.
    """
    try:
        with nullcontext(outer) if (outer := _IN_USE.get()) else _new_cursor(scratch) as cursor:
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
        reason = str(error).splitlines()[0]
        cause = Cause.FAILED if isinstance(error, duckdb.IOException) else Cause.INPUT
        for code in DISK_FULL:
            if cause is Cause.FAILED and reason.endswith(os.strerror(code)):
                raise OSError(code, os.strerror(code), str(scratch)) from error
        raise InputError(f"{title} could not be read: {reason}", cause) from error


@contextmanager
def _new_cursor(scratch: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    connection = _connect(scratch)  # held here, since its cursors close with it
    with connection.cursor() as cursor:
        cursor.execute("SET enable_progress_bar = false")
        unset = _IN_USE.set(cursor)
        try:
            yield cursor
        finally:
            _IN_USE.reset(unset)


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
