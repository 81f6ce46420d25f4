"""The audit log's file: lines of JSON, each ending in the hash of the rest of itself.

Its `previous` is the hash of the line before. If that line has none, being of release 0.1 or cut
short, it is the hash of all the file so far.
"""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import portalocker

from fedscreen.results.audit import AuditLog, Line

_HASH = re.compile(rb',"hash":"([0-9a-f]{64})"}\r?\n?\Z')
_ENDING = 80


def append(
    path: str, entry: dict[str, Any], admit: Callable[[AuditLog], None] | None = None
) -> None:
    """`admit` may refuse. No other process writes between that and the new line."""
    with Path(path).open("a+b") as file:
        portalocker.lock(file, portalocker.LOCK_EX)
        file.seek(0)
        content = file.read()
        if admit:
            admit(parse(content))
        start = b"\n" if content[-1:] not in b"\n" else b""
        last = _HASH.search(content[-_ENDING:])
        body = msgspec.json.encode(
            entry | {"previous": last[1].decode() if last else _digest(content + start)}
        )
        file.write(start + body[:-1] + b',"hash":"%s"}\n' % _digest(body).encode())
        file.flush()
        os.fsync(file.fileno())


def parse(content: bytes) -> AuditLog:
    lines: dict[int, Line] = {}
    faults, so_far, expected, is_chained = list[str](), hashlib.sha256(), None, False
    for number, text in enumerate(content.splitlines(keepends=True), 1):
        seal, is_after_fault = (
            _HASH.search(text),
            bool(faults and faults[-1].startswith(f"Line {number - 1} is not")),
        )
        try:
            lines[number] = line = msgspec.json.decode(text, type=Line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            faults.append(f"Line {number} is not an audit line: it was cut short, or edited.")
        else:
            if seal and seal[1].decode() != _digest(text[: seal.start()] + b"}"):
                faults.append(f"Line {number} was edited.")
            elif seal and line.previous != (expected or so_far.hexdigest()) and not is_after_fault:
                faults.append(f"Before line {number}, a line was removed, added, moved or edited.")
            elif not seal and (is_chained or line.previous):
                faults.append(
                    f"Line {number} is not in the chain: it was edited, added, or written by "
                    f"release 0.1."
                )
        so_far.update(text)
        expected, is_chained = seal[1].decode() if seal else None, is_chained or bool(seal)
    return AuditLog(lines, faults)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
