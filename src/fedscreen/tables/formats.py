"""Telling a file's format, unpacking it, and opening Feather."""

import bz2
import gzip
import lzma
import re
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from fedscreen.errors import InputError
from fedscreen.tables import parquet

Format = Literal[
    "parquet", "workbook", "packed", "feather", "sas7bdat", "xport", "sav", "dta", "text"
]

_STARTS: dict[Format, bytes] = {
    "workbook": rb"\xd0\xcf\x11\xe0",
    "packed": rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|PK\x03\x04",
    "feather": rb"ARROW1",
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
    "sav": rb"\$FL[23]",
    "dta": rb"<stata_dta>|[\x69-\x73][\x01\x02]\x01\0",
}
_OTHERS = {
    "an OpenDocument file": rb"PK\x03\x04.{26}mimetypeapplication/vnd\.oasis",
    "JSON": rb'\s*(\[\s*)?\{\s*"',
    "XML or HTML": rb"\s*(?i:<\?xml|<!doctype|<html|<table)",
    "an R data file": rb"RD[XA]\d\n|X\n\0\0\0",
    "an SQLite database": rb"SQLite format",
    "a DuckDB database": rb".{8}DUCK\W",
    "an Access database": rb".{4}Standard (Jet|ACE) DB",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "a NumPy array": rb"\x93NUMPY",
    "an HDF5 file": rb"\x89HDF",
    "an ORC file": rb"ORC[^\w ,;|\t\r]",
    "an Avro file": rb"Obj\x01",
    "a Feather file of version 1": rb"FEA1\0",
    "a PDF": rb"%PDF",
    "a 7-Zip or RAR archive": rb"7z\xbc\xaf|Rar!\x1a",
    "a tar archive": rb".{257}ustar",
    "compressed with Zstandard": rb"\x28\xb5\x2f\xfd",
}
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}


def format_of(path: Path, title: str) -> Format:
    with path.open("rb") as file:
        start = file.read(512).removeprefix(b"\xef\xbb\xbf")
    if parquet.is_parquet(path):
        return "parquet"
    if start.startswith(b"PK\x03\x04") and _is_workbook(path):
        return "workbook"
    for name, pattern in _OTHERS.items():
        if re.match(pattern, start, re.DOTALL):
            raise InputError(f"{title} is {name}, which is not read. Save it as CSV or Parquet.")
    for kind, pattern in _STARTS.items():
        if re.match(pattern, start, re.DOTALL):
            return kind
    return "text"


def unpack(path: Path, title: str, target: Path) -> None:
    with path.open("rb") as file:
        opener = _UNPACKERS.get(file.read(2))
    try:
        with (
            opener(path) if opener else _only_member(path, title) as packed,
            target.open("wb") as out,
        ):
            shutil.copyfileobj(packed, out)
    except (
        EOFError,
        RuntimeError,
        OSError,
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
    ) as error:
        if getattr(error, "errno", None):  # the disk's fault, and not the file's
            raise
        raise InputError(f"{title} could not be unpacked: {error}.") from None


def read_feather(path: Path, title: str) -> Any:
    from arro3.io import read_ipc

    try:
        return read_ipc(path).read_all()
    except Exception as error:  # the library raises no narrower kind
        raise InputError(f"{title} is not a readable Feather file: {error}.") from None


def _is_workbook(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "[Content_Types].xml" in archive.namelist()
    except zipfile.BadZipFile:
        return path.suffix.lower() != ".zip"


def _only_member(path: Path, title: str) -> Any:
    with zipfile.ZipFile(path) as archive:
        members = [
            name
            for name in archive.namelist()
            if not name.endswith("/") and not PurePosixPath(name).name.startswith(".")
        ]
        if len(members) != 1:
            raise InputError(
                f"{title} holds {len(members)} files ({', '.join(members[:5])}), and only a zip of "
                "one table is read. Unpack the one that you mean."
            )
        return archive.open(members[0])
