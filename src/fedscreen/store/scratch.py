"""The private folder for a party's intermediate data, and arrays stored in it."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from fedscreen.arrays import Array

# Its input ends when we do, however that happens, so even a killed process leaves no data behind.
_JANITOR = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


@contextmanager
def private_folder(parent: str | Path | None) -> Iterator[Path]:
    """A new folder that only this user can read, and that goes when the block or process ends."""
    folder = Path(tempfile.mkdtemp(prefix="fedscreen-", dir=parent)).absolute()
    try:
        with subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _JANITOR, str(folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ):
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def new_path(folder: Path) -> Path:
    """A name of its own for every write, so that a retried task disturbs no file in use."""
    return folder / secrets.token_hex(12)


def store(folder: Path, array: Array) -> Path:
    """A new file with the array's bare values, for `fetch`."""
    path = new_path(folder)
    path.write_bytes(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return path


def fetch(path: Path, dtype: DTypeLike, start: int = 0, count: int = -1) -> Array:
    """Up to `count` values from `start`, or all of them."""
    size = np.dtype(dtype).itemsize
    with path.open("rb", buffering=0) as file:
        left = max(file.seek(0, os.SEEK_END) // size - start, 0)
        out = np.empty(left if count < 0 else min(left, count), dtype)
        _read(file, start * size, out)
    return out


def fetch_into(path: Path, start: int, out: Array) -> None:
    """Fill a flat array with the values from `start`."""
    with path.open("rb", buffering=0) as file:
        _read(file, start * out.itemsize, out)


def _read(file: FileIO, offset: int, out: Array) -> None:
    file.seek(offset)
    room = out.view(np.uint8).data
    while room:
        if not (size := file.readinto(room)):
            raise OSError(f"the scratch file {file.name} is cut short")
        room = room[size:]
