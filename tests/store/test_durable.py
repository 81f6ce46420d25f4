import errno
import os
import sys

import portalocker
import pytest

from fedscreen import InputError
from fedscreen.party import chain
from fedscreen.store import durable


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_new_files_and_folders_are_their_owners_alone(tmp_path):
    tmp_path.chmod(0o755)
    durable.write(tmp_path / "reports" / "may" / "result.json", b"{}")
    chain.append(tmp_path / "audit.jsonl", {"format": 1})
    assert {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")} == {0o600, 0o700}
    assert tmp_path.stat().st_mode & 0o777 == 0o755


def test_a_full_disk_names_the_file_and_leaves_no_draft(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space") as raised:
        durable.write(tmp_path / "baseline.json", b"{}")
    assert raised.value.filename == str(tmp_path / "baseline.json") and not any(tmp_path.iterdir())


def test_a_lock_that_fails_is_explained(tmp_path, monkeypatch):
    def refuse(*_):
        raise portalocker.LockException(OSError(errno.ENOLCK, "No locks available"))

    monkeypatch.setattr(portalocker, "lock", refuse)
    with pytest.raises(InputError, match=r"Cannot lock .*audit\.jsonl.*No locks available"):
        chain.append(tmp_path / "audit.jsonl", {"format": 1})
