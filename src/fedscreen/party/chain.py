"""The audit log's file: lines of JSON, each ending in the hash of the rest of itself.

A line's `previous` is the hash of the line before. If that line has none, being of release 0.1 or
cut short, it is the hash of all the file so far.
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

_SEAL = re.compile(rb',"hash":"([0-9a-f]{64})"}\r?\n?\Z')
_SEAL_BYTES = 77  # the longest that it matches


def append(
    path: str, entry: dict[str, Any], admit: Callable[[AuditLog], None] | None = None
) -> None:
    """Add a line, unless `admit` raises on seeing the log. No other process writes in between."""
    with Path(path).open("a+b") as file:
        portalocker.lock(file, portalocker.LOCK_EX)
        file.seek(0)
        content = file.read()
        if admit:
            admit(parse(content))
        lost_newline = b"\n" if content and not content.endswith(b"\n") else b""
        last = _SEAL.search(content[-_SEAL_BYTES:])
        previous = last[1].decode() if last else _digest(content + lost_newline)
        body = msgspec.json.encode(entry | {"previous": previous})
        file.write(lost_newline + body[:-1] + b',"hash":"%s"}\n' % _digest(body).encode())
        file.flush()
        os.fsync(file.fileno())


def parse(content: bytes) -> AuditLog:
    """The lines that can be read, and a sentence for each break in the chain."""
    lines: dict[int, Line] = {}
    faults = []
    so_far = hashlib.sha256()
    previous = so_far.hexdigest()  # what the next line must name
    has_chain_begun = False
    for number, text in enumerate(content.splitlines(keepends=True), 1):
        seal = _SEAL.search(text)
        try:
            lines[number] = line = msgspec.json.decode(text, type=Line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            faults.append(f"Line {number} is not an audit line: it was cut short, or edited.")
        else:
            follows_damage = number > 1 and number - 1 not in lines  # which is reported already
            if seal and seal[1].decode() != _digest(text[: seal.start()] + b"}"):
                faults.append(f"Line {number} was edited.")
            elif seal and line.previous != previous and not follows_damage:
                faults.append(f"Before line {number}, a line was removed, added, moved or edited.")
            elif not seal and (has_chain_begun or line.previous):
                faults.append(
                    f"Line {number} is not in the chain: it was edited, added, or written by "
                    "release 0.1."
                )
        so_far.update(text)
        previous = seal[1].decode() if seal else so_far.hexdigest()
        has_chain_begun |= seal is not None
    return AuditLog(lines, faults)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
