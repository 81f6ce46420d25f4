"""The private folder for a party's intermediate data, and arrays stored in it."""

import errno
import hashlib
import os
import platform
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from fedscreen.arrays import Array

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# Its input ends when we do, however that happens, so even a killed process leaves no data behind.
_JANITOR = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


@contextmanager
def private_folder(parent: str | Path | None) -> Iterator[Path]:
    """A new folder that only this user can read, and that goes when the block or process ends.

    It stays locked meanwhile, which tells other runs, and systemd's clean-up, that it is in use.
    """
    parent = Path(parent or tempfile.gettempdir())
    parent.mkdir(mode=0o700, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="fedscreen-", dir=parent)).absolute()
    with ExitStack() as stack:
        # It gets a run's name only once it is locked. Where it cannot be, no other run clears it.
        with suppress(OSError):
            stack.enter_context(_locked(folder))
            folder = folder.rename(folder.with_name(folder.name + _suffix_of_runs()))
            _clear_dead_runs(folder)
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _JANITOR, str(folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        stack.enter_context(janitor)
        yield folder


def _clear_dead_runs(ours: Path) -> None:
    for folder in ours.parent.glob(f"fedscreen-*{_suffix_of_runs()}"):
        with suppress(OSError):
            if folder.lstat().st_uid == ours.stat().st_uid:
                with _locked(folder):
                    shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    if sys.platform == "win32":
        raise OSError("Windows cannot lock a folder")
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _suffix_of_runs() -> str:
    """It stands for this machine, since on shared storage another's locks may not show here."""
    machine = hashlib.sha256(platform.node().encode())
    with suppress(OSError):
        machine.update(Path("/etc/machine-id").read_bytes())
    return f".{machine.hexdigest()[:12]}"


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """The error of a full disk names no path, or in a copy the wrong one. This names the folder."""
    try:
        yield
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        raise OSError(error.errno, error.strerror, str(folder)) from error


def new_path(folder: Path) -> Path:
    """A name of its own for every write, so that a retried task disturbs no file in use."""
    return folder / secrets.token_hex(12)


def store(folder: Path, array: Array) -> Path:
    """A new file with the array's bare values, for `fetch`."""
    path = new_path(folder)
    with writing_to(folder):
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
