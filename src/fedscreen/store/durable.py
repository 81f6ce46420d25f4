"""Files that users keep: each is written whole or not at all."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

import msgspec


def write_json(path: Path, content: object) -> None:
    write(path, msgspec.json.encode(content) + b"\n")


def write(path: Path, content: bytes) -> None:
    """By way of a draft beside it, which takes its place once it is on the disk."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()
