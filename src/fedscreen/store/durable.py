"""Files that users keep. Each is its owner's alone, and is written whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

import msgspec
import portalocker

from fedscreen.errors import Cause, InputError

PRIVATE = 0o600


def write_json(path: Path, content: object) -> None:
    write(path, msgspec.json.encode(content) + b"\n")


def write(path: Path, content: bytes, mode: int = PRIVATE) -> None:
    """By way of a draft beside it, which takes its place once it is on the disk."""
    make_folder(path.parent)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        draft.touch(mode, exist_ok=False)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def make_folder(folder: Path) -> None:
    """Those above it too. One that exists keeps its permissions."""
    for missing in reversed([one for one in (folder, *folder.parents) if not one.is_dir()]):
        missing.mkdir(0o700, exist_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[FileIO]:
    """The file, to read and append to, while every other thread and process waits for it."""
    with FileIO(path, "a+", opener=lambda name, flags: os.open(name, flags, PRIVATE)) as file:
        try:
            portalocker.lock(file.fileno(), portalocker.LOCK_EX)
        except (portalocker.LockException, OSError) as error:
            raise InputError(
                f"Cannot lock {path}: {error.strerror or error}. Keep it on a file system that "
                "has locks, such as a local disk.",
                Cause.FAILED,
            ) from error
        try:
            yield file
        except OSError as error:
            error.filename = error.filename or str(path)  # a full disk names none
            raise


def hidden_beside(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}.{suffix}")


@contextmanager
def changing(path: Path) -> Iterator[None]:
    """Keep others from changing a file. `write` replaces it, so the lock is on another."""
    with locked(hidden_beside(path, "lock")):
        yield
