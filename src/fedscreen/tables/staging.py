"""Any supported input as a `Source` in scratch, so that a job sees one version of it."""

import dataclasses
import hashlib
import secrets
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from fedscreen.config import urls
from fedscreen.config.settings import Data, legible
from fedscreen.errors import InputError
from fedscreen.results.notes import Note, note
from fedscreen.store.scratch import new_path
from fedscreen.tables import delimited, formats, frames, parquet, queries, statistical
from fedscreen.tables.faults import Faults
from fedscreen.tables.source import Source

Version = tuple[tuple[object, ...], ...]


def version_of(path: str | None) -> Version:
    """Changes whenever the data is written or replaced. A database may have been at any time."""
    if urls.is_url(path):
        return ((secrets.token_hex(),),)
    found = ((file, file.stat()) for file in (parquet.files_of(Path(path)) if path else ()))
    return tuple((file, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for file, s in found)


def stage(data: Data, frame: Any, scratch: Path, faults: Faults) -> tuple[Source, str, list[Note]]:
    """The source, the SHA-256 of what it was made from, and notes on how that was read."""
    if frame is not None:
        file = frames.write_frame(frame, scratch)
        digest = _sha256([file])
        return parquet.from_own_files(frames.TITLE, [file], data, scratch), digest, []
    if data.path is None:
        raise InputError("There is no data to read. Set path under [data].")
    if urls.is_url(data.path):
        return _from_database(data.path, data, scratch)
    path = Path(data.path)
    if path.is_dir():
        source, notes = parquet.from_folder(path, data, scratch)
        return source, _sha256(list(filter(parquet.is_parquet, parquet.files_of(path)))), notes
    with ThreadPoolExecutor(1) as thread:  # side by side, so that the disk is read only once
        sha256 = thread.submit(_sha256, [path])
        source, notes = _from_file(path, legible(path.name), data, scratch, faults)
    return source, sha256.result(), notes


def _from_database(url: str, data: Data, scratch: Path) -> tuple[Source, str, list[Note]]:
    if not data.query:
        raise InputError(
            f"{urls.shown(url)} is taken for a database, so it needs a query. Give --query, or set "
            "query under [data]."
        )
    title = f"the query on {legible(urls.shown(url))}"
    if data.names:
        raise _has_names(title)
    file, sha256 = queries.write(url, data.query, title, scratch)
    return parquet.from_own_files(title, [file], data, scratch), sha256, []


def _has_names(title: str) -> InputError:
    message = f"{title} has column names of its own, so it takes no --names."
    return InputError(message, flags=["--names"])


def _from_file(
    path: Path, title: str, data: Data, scratch: Path, faults: Faults
) -> tuple[Source, list[Note]]:
    own = new_path(scratch)
    kind = formats.format_of(path, title)
    if data.names and kind not in ("text", "workbook", "packed"):
        raise _has_names(title)
    match kind:
        case "text":
            encoding = data.encoding or formats.encoding_of(path, title)
            source, notes = delimited.Reader(title, data, scratch, faults).read(path, encoding)
            return source, [note("encoding", encoding=encoding), *notes]
        case "workbook":
            from fedscreen.tables import workbook

            notes, unsaved = workbook.to_text(path, title, data.sheet, own)
            reader = delimited.Reader(title, replace(data, separator=","), scratch, faults)
            source, more_notes = reader.read(own, "utf-8", is_sheet=True)
            return dataclasses.replace(source, unsaved=unsaved), notes + more_notes
        case "packed":
            if path.parent == scratch:
                raise InputError(f"{title} is packed twice over. Unpack it first.")
            formats.unpack(path, title, own)
            found = _from_file(own, title, data, scratch, faults)
            own.unlink()
            return found
        case "parquet":
            shutil.copyfile(path, own)
        case "feather":
            own = frames.write_frame(frames.read_feather(path, title), scratch)
        case _:
            return statistical.read(path, title, kind, data, scratch), []
    return parquet.from_own_files(title, [own], data, scratch), []


def _sha256(files: list[Path]) -> str:
    """Of the files' bytes, one after another."""
    state = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            while block := file.read(1 << 23):  # large, since each waits for Python's lock
                state.update(block)
    return state.hexdigest()
