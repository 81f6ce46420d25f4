import errno
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from fedscreen.errors import explain
from fedscreen.store.scratch import fetch, fetch_into, private_folder, store


@pytest.mark.parametrize("rows", [0, 7, 100_000])
def test_any_run_of_a_stored_array_comes_back(rows, tmp_path):
    values = np.arange(rows)
    path = store(tmp_path, values)
    assert np.array_equal(fetch(path, np.int64), values)
    assert np.array_equal(fetch(path, np.int64, 5, 90_000), values[5:90_005])
    with pytest.raises(OSError, match="cut short"):
        fetch_into(path, 1, np.empty(rows + 1, np.int64))


def test_a_full_disk_names_the_folder(tmp_path, monkeypatch):
    def write_bytes(path, content):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    with pytest.raises(OSError) as caught:
        store(tmp_path, np.arange(3))
    assert f"No space left on device ({tmp_path})" in str(explain(caught.value))


@pytest.fixture
def dead(tmp_path):
    """What a run leaves when it and its helper are killed: its folder, with no lock."""
    if sys.platform == "win32":
        pytest.skip("Windows cannot lock a folder")
    with private_folder(tmp_path) as folder:
        pass
    folder.mkdir()
    (folder / "copy").write_text("rows")
    return folder


def test_a_dead_runs_folder_is_cleared_and_a_live_ones_is_not(dead, tmp_path):
    with private_folder(tmp_path) as first, private_folder(tmp_path) as second:
        assert set(tmp_path.iterdir()) == {first, second}


@pytest.mark.parametrize("suffix", ["", ".0123456789ab"], ids=["not yet locked", "another machine"])
def test_a_folder_whose_lock_would_not_show_stays(suffix, dead, tmp_path):
    other = dead.rename(dead.with_suffix(suffix))
    with private_folder(tmp_path):
        assert (other / "copy").exists()


def test_a_link_is_not_followed(dead, tmp_path):
    dead.symlink_to(dead.rename(tmp_path / "precious"))
    with private_folder(tmp_path):
        assert (dead / "copy").exists()


def test_another_users_folder_stays(dead, tmp_path):
    if os.getuid():
        pytest.skip("only root can give a folder away")
    os.chown(dead, 1, 1)
    with private_folder(tmp_path):
        assert (dead / "copy").exists()
