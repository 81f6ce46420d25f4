"""Parquet files as a `Source`, with the names and categories that pandas noted in them."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from fedscreen.config.settings import Data, legible
from fedscreen.errors import InputError
from fedscreen.results.notes import Note, note
from fedscreen.store.scratch import new_path
from fedscreen.tables import sql
from fedscreen.tables.source import Band, Source, checked_names, in_bands

_TABLE_FORMATS = {
    "_delta_log": "a Delta",
    ".hoodie": "a Hudi",
    "metadata/*.metadata.json": "an Iceberg",
}
_LONG = 500  # rows for each column, past which writing bands costs more than their queries save


def files_of(path: Path) -> list[Path]:
    """A file itself, or all in a folder but the hidden ones, such as _SUCCESS."""
    if not path.is_dir():
        return [path]
    found = (file for file in sorted(path.rglob("*")) if file.is_file())
    return [f for f in found if not any(part[0] in "._" for part in f.relative_to(path).parts)]


def is_parquet(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.read(4) == b"PAR1" or file.suffix.lower() in (".parquet", ".parq", ".pq")


def from_folder(folder: Path, data: Data, scratch: Path) -> tuple[Source, list[Note]]:
    """All its Parquet files as one table, from a private copy."""
    roots = [folder.absolute()]  # a table's log may lie above a partition that was named directly
    while "=" in roots[-1].name or roots[-1].name == "data":
        roots.append(roots[-1].parent)
    for pattern, kind in _TABLE_FORMATS.items():
        if any(any(root.glob(pattern)) for root in roots):
            raise InputError(
                f"{folder} holds {kind} table, whose files include rows that were since changed or "
                "deleted. Export its current version as plain Parquet."
            )
    is_data = {file: is_parquet(file) for file in files_of(folder)}
    copy = new_path(scratch)
    files = {file: copy / file.relative_to(folder) for file in is_data if is_data[file]}
    if not files:
        raise InputError(f"The folder {folder} holds no Parquet files.")
    is_partitioned = any("=" in str(file.parent.relative_to(folder)) for file in files)
    if is_partitioned and "=" in str(copy):
        raise InputError(
            "With '=' in its path, the scratch folder would add a column. Use --scratch."
        )
    for file, target in files.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
    listed = ", ".join(map(sql.path_literal, files.values()))
    title = legible(folder.name)
    partial = Source(title, scratch).rows(
        f"SELECT any_value(name) FROM parquet_schema([{listed}]) "
        "WHERE coalesce(num_children, 0) = 0 "
        f"GROUP BY lower(name) HAVING count(DISTINCT file_name) < {len(files)} ORDER BY 1 LIMIT 10"
    )
    notes = []
    if others := [legible(file.name) for file in is_data if not is_data[file]]:
        notes.append(note("other-files", names=", ".join(others[:10])))
    if partial:
        notes.append(note("partial-columns", names=", ".join(name for (name,) in partial)))
    return from_own_files(title, list(files.values()), data, scratch, is_partitioned), notes


def from_own_files(
    title: str, paths: list[Path], data: Data, scratch: Path, is_partitioned: bool = False
) -> Source:
    """The files lie in scratch, and may be removed."""
    whole = Band(tuple(map(str, paths)), (), is_partitioned)
    source = Source(title, scratch)
    described = source.rows(f"DESCRIBE FROM {whole.relation}")
    stored = _stored_names(source, paths[0])
    stored += [row[0] for row in described[len(stored) :]]
    by_name = _pandas_columns(source, paths[0])
    noted = [by_name.get(name, {}) | {"stored": name} for name in stored]
    names = checked_names(title, [str(column.get("name") or column["stored"]) for column in noted])
    categories = (i for i, column in enumerate(noted) if column.get("pandas_type") == "categorical")
    source = replace(
        source,
        bands=(replace(whole, columns=tuple(range(len(names)))),),
        names=names,
        types=tuple(row[1] for row in described),
        categories=frozenset(categories),
    )
    # Impala stores text as plain bytes.
    texts = {
        i
        for i, kind in enumerate(source.types)
        if kind == "BLOB" and not source.first(f"c{i}", "v IS NOT NULL AND try(decode(v)) IS NULL")
    }
    groups = in_bands(names, data)
    if not texts and (len(groups) == 1 or source.count > _LONG * len(names)):
        return source

    def write_band(columns: tuple[int, ...]) -> Band:
        selection = ", ".join(f"decode(c{i})" if i in texts else f"c{i}" for i in columns)
        target = new_path(scratch)
        source.rows(sql.write_query(f"SELECT {selection} FROM {source.scan}", len(columns), target))
        return Band((str(target),), columns)

    with ThreadPoolExecutor(2) as threads:  # DuckDB gives a short file only one
        bands = list(threads.map(write_band, groups))
    for path in paths:
        path.unlink()
    types = tuple("VARCHAR" if i in texts else kind for i, kind in enumerate(source.types))
    return replace(source, bands=tuple(bands), types=types)


def _stored_names(source: Source, path: Path) -> list[str]:
    """DuckDB itself would rename a column that differs from another only in case."""
    names = []
    nested = 0  # entries still to come that lie inside the last column
    schema = source.rows(f"SELECT name, num_children FROM parquet_schema({sql.path_literal(path)})")
    for name, children in schema[1:]:
        if nested:
            nested -= 1
        else:
            names.append(name)
        nested += children or 0
    return names


def _pandas_columns(source: Source, path: Path) -> dict[str, Any]:
    """What pandas, or `frames`, noted of each column: its name, and whether it holds categories."""
    metadata = f"parquet_kv_metadata({sql.path_literal(path)})"
    found = source.rows(f"SELECT value FROM {metadata} WHERE key = 'pandas'")
    return {
        each.get("field_name"): each for (text,) in found for each in json.loads(text)["columns"]
    }
