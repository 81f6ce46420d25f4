"""Any supported input as a `Source`. Parquet is read in place; the rest is copied to scratch."""

import hashlib
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from fedscreen.model.errors import InputError
from fedscreen.model.limits import MAX_FEATURES, MAX_NAME
from fedscreen.model.settings import Data
from fedscreen.tables import delimited
from fedscreen.tables.source import (
    MISSING,
    Source,
    database,
    fold,
    literal,
    path_literal,
    read_parquet,
)
from fedscreen.workers.scratch import new_path

_MOST_COLUMNS = 4 * MAX_FEATURES
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PLAIN_NUMBER = re.compile(r"\s*(-?(\d{1,15}(\.\d*)?|\.\d+)([eE][-+]?\d+)?|NA|NULL|\\N|)\s*")
_DECIMAL_COMMA = re.compile(r"-?[\d.]+,(\d{1,2}|\d{4,})\s?%?")
_ROW_GROUP_CELLS = 4_000_000


def stage(data: Data, frame: Any, scratch: Path) -> tuple[Source, list[str]]:
    """The source, and notes on how it was read."""
    if frame is not None:
        return _parquet("the table", [write_frame(frame, scratch)], scratch), []
    if data.path is None:
        raise InputError("There is no data to read. Set path under [data].")
    path = Path(data.path)
    if path.is_dir():
        files = files_of(path)
        is_partitioned = "=" in str(files[0].parent.relative_to(path))
        return _parquet(path.name, files, scratch, is_partitioned), []
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1" or path.suffix.lower() == ".parquet":
        return _parquet(path.name, [path], scratch), []
    if start in _WORKBOOK_STARTS:
        from fedscreen.tables import workbook

        text, encoding, data = (
            new_path(scratch),
            "utf-8",
            msgspec.structs.replace(data, separator=","),
        )
        note = f"Read sheet {workbook.to_text(path, data.sheet, text)!r}."
    else:
        text, encoding = path, data.encoding or delimited.detect_encoding(path)
        note = f"Read as {encoding}."
    plain = delimited.rewrite(text, encoding, path.name, data, new_path(scratch))
    source = _from_text(plain, path.name, data, scratch)
    plain.path.unlink()
    return source, [note, *plain.notes]


def files_of(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file()
        and file.suffix.lower() in ("", ".parquet", ".parq", ".pq")
        and not any(part[0] in "._" for part in file.relative_to(path).parts)
    ]
    if not files:
        raise InputError(f"The folder {path} holds no Parquet files.")
    return files


def sha256(files: list[Path]) -> str:
    """Of the files' bytes, one after another."""
    state = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: state)
    return state.hexdigest()


def write_frame(frame: Any, scratch: Path) -> Path:
    """A pandas, polars or Arrow table as a Parquet file."""
    if hasattr(frame, "reset_index"):
        _checked_names("the table", list(map(str, frame.columns)))
        frame = frame.reset_index([n for n in frame.index.names if n and n not in frame.columns])
        odd = ("period", "interval", "category")  # types that DuckDB reads only in part
        frame = frame.astype(
            {n: "string" for n, t in frame.dtypes.items() if t.name.startswith(odd)}
        )
    elif hasattr(frame, "__arrow_c_stream__"):
        frame = _ArrowStream(frame)
    else:
        raise InputError("Data must be a path, or a pandas, polars or Arrow table.")
    target = new_path(scratch)
    with database(scratch, "the table") as cursor:
        cursor.register("frame", frame)
        cursor.execute(_copy("FROM frame", len(cursor.table("frame").columns), target))
    return target


class _ArrowStream:
    """Hides a table's type, so that DuckDB reads it without needing pyarrow."""

    def __init__(self, frame: Any) -> None:
        self.__arrow_c_stream__ = frame.__arrow_c_stream__


def _parquet(title: str, paths: list[Path], scratch: Path, is_partitioned: bool = False) -> Source:
    files = tuple(str(path.absolute()) for path in paths)
    with database(scratch, title) as cursor:
        described = cursor.execute(
            f"DESCRIBE FROM {read_parquet(files, is_partitioned)}"
        ).fetchall()
    names = _checked_names(title, [row[0] for row in described])
    return Source(title, files, names, tuple(row[1] for row in described), scratch, is_partitioned)


def _from_text(plain: delimited.Plain, title: str, data: Data, scratch: Path) -> Source:
    names, target = _checked_names(title, plain.names), new_path(scratch)
    # Nothing is left to DuckDB's guessing. Its own list of null marks would blank an ID of NA.
    options = {
        "columns": {"line": "BIGINT"} | {f"c{i}": "VARCHAR" for i in range(len(names))},
        "delim": plain.separator,
        **{"quote": '"', "escape": '"', "comment": "", "new_line": "\\n"},
        **dict.fromkeys(("auto_detect", "header", "hive_partitioning"), False),
    }
    scan = f"read_csv({path_literal(plain.path)}, {', '.join(f'{o} = ${o}' for o in options)})"
    marks = literal("|".join(map(re.escape, (*MISSING, *data.missing))))

    def as_number(column: str) -> str:
        is_mark = f"regexp_full_match({column}, {marks})"
        # The cast would read 2023_01 as a number, and so too a number declared as missing.
        is_odd = f"contains({column}, '_')" + (f" OR {is_mark}" if data.missing else "")
        number = f"CASE WHEN NOT ({is_odd}) THEN try_cast({column} AS DOUBLE) END"
        return f"coalesce({number}, CASE WHEN NOT {is_mark} THEN error('not a plain number') END)"

    def convert(numbers: set[int]) -> Source:
        selection = ", ".join(
            as_number(f"c{i}") if i in numbers else f"c{i}" for i in range(len(names))
        )
        with database(scratch, title) as cursor:
            cursor.execute(
                _copy(f"SELECT {selection}, line FROM {scan}", len(names), target), options
            )
        types = tuple("DOUBLE" if i in numbers else "VARCHAR" for i in range(len(names)))
        return Source(title, (str(target),), names, types, scratch, has_lines=True)

    # Converting plain numbers now saves reading them as text later, if the first rows spoke true.
    try:
        source = convert(_plain_number_columns(plain, data))
    except InputError:
        source = convert(set())
    if data.last_row == "check" and not plain.last[0].strip():
        _refuse_unlabelled_totals(source)
    return replace(source, semicolons=plain.separator == ";")


def _plain_number_columns(plain: delimited.Plain, data: Data) -> set[int]:
    columns = list(zip(*plain.sample, strict=True))
    commas = any(_DECIMAL_COMMA.fullmatch(text) for column in columns for text in column[:200])
    if data.decimal == "comma" or (not data.decimal and (commas or plain.separator == ";")):
        return set()
    as_text = {fold(name) for name in (*data.id, *data.text, data.time, data.label) if name}
    return {
        index
        for index, column in enumerate(columns)
        if fold(plain.names[index]) not in as_text
        and any(column)
        and all(map(_PLAIN_NUMBER.fullmatch, set(column[:: 1 + len(columns) // 50])))
    }


def _refuse_unlabelled_totals(source: Source) -> None:
    for index in (i for i, kind in enumerate(source.types) if kind == "DOUBLE"):
        line, last, total, filled = source.rows(
            f"SELECT max(line), arg_max_null(c{index}, line), sum(c{index}), "
            f"count(nullif(c{index}, 0)) FROM {source.scan}"
        )[0]
        if last and filled > 20 and abs(total - 2 * last) <= 1e-6 * abs(last):
            evidence = f"column {source.names[index]!r} holds the sum of the rows above"
            raise delimited.totals_error(source.title, line, evidence)


def _copy(query: str, width: int, target: Path) -> str:
    rows = min(max(_ROW_GROUP_CELLS // width, 2048), 122_880)
    quick = "COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 500, WRITE_BLOOM_FILTER false"
    options = f"FORMAT parquet, ROW_GROUP_SIZE {rows}, {quick}"
    return f"COPY ({query}) TO {literal(str(target))} ({options})"


def _checked_names(title: str, raw: list[str]) -> tuple[str, ...]:
    names = tuple(re.sub(r"\s*\n\s*", " ", name.strip()) for name in raw)
    if len(names) > _MOST_COLUMNS:
        raise InputError(f"{title} has {len(names):,} columns; the limit is {_MOST_COLUMNS:,}.")
    for position, name in enumerate(names, 1):
        if len(name) > MAX_NAME:
            raise InputError(
                f"{title}: the name of column {position} is over {MAX_NAME} characters. Shorten it."
            )
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise InputError(f"{title} has {count} columns named {name!r}. Rename all but one.")
    return names
