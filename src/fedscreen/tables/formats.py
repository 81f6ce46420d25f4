"""Telling a file's format and encoding from its bytes, and unpacking it."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import shutil
import zipfile
import zlib
from itertools import filterfalse, islice
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from fedscreen.errors import InputError
from fedscreen.tables import parquet

Format = Literal[
    "parquet", "workbook", "packed", "feather", "sas7bdat", "xport", "sav", "dta", "text"
]

# How each format starts, and how some start that are only named in an error.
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
_UNPACKING_FAULTS = EOFError, RuntimeError, OSError, zipfile.BadZipFile, zlib.error, lzma.LZMAError

_USUAL_ENCODING = re.compile(r"utf.*|gb18030|big5|cp9\d\d|cp125\d")  # Unicode, and Windows' own
_CLEAR_LEAD = 0.03  # in charset_normalizer's scores of a reading, which go from 0 to 1
_GARBLED = 0.3
_AROUND_NON_ASCII = re.compile(rb"[\0-\x7f]{0,12}[\x80-\xff]+[\0-\x7f]{0,12}")
# Some Chinese words in GBK are valid UTF-8 too.
_ALSO_GBK = re.compile(rb"([\0-\x7f]|(?<![A-Za-z])([\xc4-\xd7][\xa1-\xbf])++(?![A-Za-z]))*+")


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


def encoding_of(path: Path, title: str) -> str:
    """The one that clearly reads best. On a table's few words, the library alone often errs."""
    with path.open("rb") as file:
        sample = file.read(1024)
        is_utf16 = sample.count(0) > 2 or sample.startswith((codecs.BOM_LE, codecs.BOM_BE))
        if not is_utf16:  # ASCII says nothing, and the first other byte may lie deep down
            file.seek(0)
            blocks = iter(lambda: file.read(1 << 16) + file.readline(), b"")
            lines = (line for block in blocks if not block.isascii() for line in io.BytesIO(block))
            unusual = filterfalse(bytes.isascii, lines)
            pieces = (piece for line in unusual for piece in _AROUND_NON_ASCII.findall(line))
            sample = b"".join(islice(pieces, 400))
    if not sample:
        return "utf-8"
    import charset_normalizer

    found = charset_normalizer.from_bytes(sample, threshold=99, preemptive_behaviour=False)

    def is_close(match: charset_normalizer.CharsetMatch) -> bool:
        best = found[0]
        is_as_clean = match.chaos < best.chaos + _CLEAR_LEAD
        is_more_coherent = match.chaos < _GARBLED and match.coherence > best.coherence + _CLEAR_LEAD
        return (is_as_clean and 2 * match.coherence >= best.coherence) or is_more_coherent

    if not is_utf16 and any("utf_8" in match.could_be_from_charset for match in found):
        close = ["utf_8", "gb18030"] if _ALSO_GBK.fullmatch(sample) else ["utf_8"]
    else:  # each reading comes with all the encodings that give it, and one stands for them
        readings = [match.could_be_from_charset for match in found if is_close(match)]
        usual = [list(filter(_USUAL_ENCODING.fullmatch, alike)) for alike in readings]
        close = ["cp1252" if "cp1252" in alike else alike[0] for alike in usual if alike]
        close = close or [alike[0] for alike in readings]
    names = [codecs.lookup(name).name for name in close if ("16" in name) == is_utf16]
    if len(names) != 1:
        what = f"could be {' or '.join(names)}" if names else "is not text in a known encoding"
        message = f"{title} {what}. Name its encoding with --encoding."
        raise InputError(message, flags=["--encoding"])
    return names[0]


def unpack(path: Path, title: str, target: Path) -> None:
    with path.open("rb") as file:
        opener = _UNPACKERS.get(file.read(2))
    try:
        packed = opener(path) if opener else _only_member(path, title)
        with packed, target.open("wb") as out:
            shutil.copyfileobj(packed, out)
    except _UNPACKING_FAULTS as error:
        if getattr(error, "errno", None):  # the disk's fault, and not the file's
            raise
        raise InputError(f"{title} could not be unpacked: {error}.") from None


def _is_workbook(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "[Content_Types].xml" in archive.namelist()
    except zipfile.BadZipFile:
        return path.suffix.lower() != ".zip"


def _only_member(path: Path, title: str) -> Any:
    with zipfile.ZipFile(path) as archive:
        files = [name for name in archive.namelist() if not name.endswith("/")]
        members = [name for name in files if not PurePosixPath(name).name.startswith(".")]
        if len(members) != 1:
            raise InputError(
                f"{title} holds {len(members)} files ({', '.join(members[:5])}), and only a zip of "
                "one table is read. Unpack the one that you mean."
            )
        return archive.open(members[0])
