"""The audit log's files: lines of JSON, each ending in the hash of the rest of itself.

A line's `previous` is the hash of the last whole line before it, in whichever file that now is. If
that line has none, being of release 0.1, it is the hash of all the file so far. The last hash is
also kept in a hidden file beside the log, the head, which a rotation leaves where it is.
"""

import bz2
import gzip
import hashlib
import itertools
import lzma
import os
import re
import zlib
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from io import FileIO
from pathlib import Path
from typing import Any

import msgspec

from fedscreen.errors import InputError
from fedscreen.results.audit import AuditLog, Line
from fedscreen.store import durable

_SEAL = re.compile(rb',"hash":"([0-9a-f]{64})"}\r?$', re.MULTILINE)
_OPENING = b'{"format":'  # of every line
_NOTHING = hashlib.sha256().hexdigest()  # what a chain's first line follows
_UNPACK: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}


def append(log: Path, entry: dict[str, Any]) -> None:
    """Add a line, whole or not at all."""
    with ExitStack() as stack:
        # During a rotation, two writers can hold different files of the one name.
        with suppress(OSError):  # a log's folder need not be writable
            stack.enter_context(durable.changing(log))
        file = stack.enter_context(durable.locked(log))
        file.seek(0)
        content = file.read()
        lost_newline = b"\n" if content and not content.endswith(b"\n") else b""
        head = _head(log)
        if head and head.encode() not in content:  # rotated, emptied or cut short
            link = {"follows_rotation": not _SEAL.search(content), "previous": head}
        else:  # the file decides, as a crash can leave the head a line behind
            hashes = _SEAL.findall(content)
            link = {"previous": hashes[-1].decode() if hashes else _digest(content + lost_newline)}
        body = msgspec.json.encode(entry | link)
        _add(file, lost_newline + body[:-1] + b',"hash":"%s"}\n' % _digest(body).encode())
        _set_head(log, _digest(body))


def _add(file: FileIO, text: bytes) -> None:
    written = 0
    try:
        while written < len(text):
            written += file.write(text[written:])
        os.fsync(file.fileno())
    except OSError:
        with suppress(OSError):  # a log may be append-only
            file.truncate(os.fstat(file.fileno()).st_size - written)
        raise


def _head(log: Path) -> str | None:
    with suppress(OSError):
        if found := re.match(rb"[0-9a-f]{64}", durable.hidden_beside(log, "head").read_bytes()):
            return found[0].decode()
    return None


def _set_head(log: Path, last_hash: str) -> None:
    """In place, which takes no room on a full disk."""
    head = durable.hidden_beside(log, "head")
    with suppress(OSError):  # the line is safe without it
        head.touch(durable.PRIVATE)
        with head.open("r+b", buffering=0) as file:
            file.write(last_hash.encode() + b"\n")
            os.fsync(file.fileno())


@dataclass(eq=False)
class _File:
    path: Path
    head: str | None  # only the file that is being written has one
    rows: list[tuple[bytes, Line | None]]

    @property
    def lines(self) -> list[Line]:
        return [line for _, line in self.rows if line]

    def follows(self, other: "_File") -> bool:
        start = self.lines[0].previous if self.lines else self.head
        return other is not self and any(line.hash == start for line in other.lines if line.hash)


def read(logs: Sequence[Path]) -> AuditLog:
    """Check these files as one chain, with any rotated ones beside them that lead up to it."""
    files = _in_order([_load(log) for log in dict.fromkeys(logs)])
    for file in files:
        if not file.lines and not file.head and not all(_is_begun(text) for text, _ in file.rows):
            raise InputError(f"{file.path} is not an audit log of fedscreen.")
    if len(files) == 1:
        beside = list(_rotated(logs[0]))
        while earlier := next(filter(files[0].follows, beside), None):
            beside.remove(earlier)
            files.insert(0, earlier)
    return _Check().of(files)


def of_partner(log: Path, fingerprints: Container[str]) -> AuditLog:
    """Its lines in a log and the rotated files, whole chain or not, read one file at a time."""
    files = itertools.chain(_rotated(log), [_load(log)] if log.exists() else [])
    lines = (line for file in files for line in file.lines if line.peer_fingerprint in fingerprints)
    return AuditLog(dict(enumerate(sorted(lines, key=lambda line: line.when), 1)), faults=[])


def _load(path: Path) -> _File:
    head = _head(path)  # first, so that a line added meanwhile is no fault
    packed = b"" if head and not path.exists() else path.read_bytes()  # just rotated away
    try:
        content = _UNPACK.get(path.suffix, bytes)(packed)
    except (OSError, EOFError, ValueError, lzma.LZMAError, zlib.error):
        raise InputError(f"{path} cannot be unpacked: it is damaged or cut short.") from None
    return _File(path, head, [(text, _decode(text)) for text in content.splitlines(keepends=True)])


def _decode(text: bytes) -> Line | None:
    try:
        return msgspec.json.decode(text, type=Line)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def _rotated(log: Path) -> Iterator[_File]:
    """Those that can be read, named like a.jsonl.1, a.jsonl-20270131.gz or a.1.jsonl."""
    name, stem, suffix = map(re.escape, (log.name, log.stem, log.suffix))
    pattern = re.compile(rf"{name}[._-].+|{stem}[._-]\d[\d._-]*{suffix}(\.\w+)?")
    for path in sorted(log.parent.glob("*")):
        with suppress(OSError, InputError):
            if pattern.fullmatch(path.name):
                yield _load(path)


def _in_order(files: list[_File]) -> list[_File]:
    """By the chain, and where that is broken, by when they began. The live one comes last."""
    waiting = sorted(
        files, key=lambda file: (bool(file.head), [one.when for one in file.lines[:1]])
    )
    ordered = []
    while waiting:
        free = (file for file in waiting if not any(map(file.follows, waiting)))
        ordered.append(next(free, waiting[0]))
        waiting.remove(ordered[-1])
    return ordered


def _is_begun(text: bytes) -> bool:
    """Whether a write that failed could have left this."""
    return _OPENING.startswith(text.rstrip()[: len(_OPENING)]) and not _SEAL.search(text)


@dataclass
class _Check:
    """One pass down the chain. Lines are numbered on from one file to the next."""

    log: AuditLog = field(default_factory=lambda: AuditLog({}, []))
    number: int = 0
    last_hash: str | None = None
    unreadable: dict[int, bytes] = field(default_factory=dict)  # since the last line

    def of(self, files: list[_File]) -> AuditLog:
        for file in files:
            if len(files) > 1 and file.rows:
                last = self.number + len(file.rows)
                self.log.notes.append(f"{file.path} holds lines {self.number + 1} to {last}.")
            self._read(file)
        hashes = {line.hash for line in self.log.lines.values()}
        self._judge_unreadable(is_nothing_lost=any(file.head in hashes for file in files))
        self.log.faults.extend(
            f"The last line written to {file.path} is missing: the log was emptied or cut short. "
            "If it was rotated, give the rotated files too."
            for file in files
            if file.head and file.head not in hashes
        )
        return self.log

    def _read(self, file: _File) -> None:
        so_far = hashlib.sha256()
        for text, line in file.rows:
            self.number += 1
            if line is None:
                self.unreadable[self.number] = text
            else:
                self._judge(text, line, so_far.hexdigest(), file)
                self.log.lines[self.number] = line
            so_far.update(text)

    def _judge(self, text: bytes, line: Line, file_so_far: str, file: _File) -> None:
        number = self.number
        faults = self.log.faults
        seal = _SEAL.search(text)
        is_linked = line.previous in (self.last_hash, file_so_far)
        follows_damage = bool(self.unreadable)  # which is reported by itself
        self._judge_unreadable(is_nothing_lost=is_linked)
        if not seal:
            if self.last_hash or line.previous:
                faults.append(
                    f"Line {number} is not in the chain: it was edited, added, or written by "
                    "release 0.1."
                )
            return
        if seal[1].decode() != _digest(text[: seal.start()] + b"}"):
            faults.append(f"Line {number} was edited.")
        elif is_linked:
            if line.previous == _NOTHING and self.log.lines:
                self.log.notes.append(
                    f"Line {number} begins a new chain, so lines before it could be missing unseen."
                )
        elif line.follows_rotation and not self.log.lines:
            # Old files are deleted in time. But with none at all, the log may have been emptied.
            (faults if file.head else self.log.notes).append(
                f"The lines before line {number} were rotated away or removed. To check them, "
                "give the rotated files too."
            )
        elif not follows_damage:
            faults.append(f"Before line {number}, a line was removed, added, moved or edited.")
        self.last_hash = seal[1].decode()

    def _judge_unreadable(self, is_nothing_lost: bool) -> None:
        for number, text in self.unreadable.items():
            if is_nothing_lost and _is_begun(text):
                self.log.notes.append(
                    f"Line {number} was never finished, as on a full disk. The chain goes past it."
                )
            else:
                self.log.faults.append(
                    f"Line {number} is not an audit line: it was cut short, or edited."
                )
        self.unreadable.clear()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
