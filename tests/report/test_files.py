import errno
import json
import os
import tempfile

import pytest
from reports import frozen, stored

from fedscreen import FedscreenError, InputError, Result
from fedscreen.report import files, page


@pytest.fixture
def result():
    return Result(frozen("screen-open"))


def test_a_saved_result_opens_again(result, tmp_path):
    result.save(tmp_path)
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"result.json", "report.html", "report.xlsx"}
    document = json.loads((tmp_path / "result.json").read_bytes())
    assert Result.load(tmp_path).to_dict() == document == result.to_dict()


def test_the_history_may_not_be_a_file_of_the_result(tmp_path):
    files.prepare(tmp_path, str(tmp_path / "history.json"))
    with pytest.raises(InputError, match="--history names one of the files"):
        files.prepare(tmp_path, str(tmp_path / "result.json"))


def test_a_full_disk_leaves_the_earlier_result_and_rescues_the_new_one(
    result, tmp_path, monkeypatch
):
    out = tmp_path / "out"
    Result(stored("sealed")).save(out)
    earlier = {path: path.read_bytes() for path in out.iterdir()}

    def fsync(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(InputError, match="No space left") as raised:
        result.save(out)
    assert {path: path.read_bytes() for path in out.iterdir()} == earlier
    (rescued,) = tmp_path.glob("*.json")
    assert str(rescued) in str(raised.value)
    assert Result.load(rescued).to_dict() == result.to_dict()


def test_a_fault_in_a_report_loses_no_result_and_leaves_no_earlier_report(
    result, tmp_path, monkeypatch
):
    Result(stored("sealed")).save(tmp_path)
    monkeypatch.setattr(page, "render", lambda _: 1 / 0)
    with pytest.raises(FedscreenError, match=r"ZeroDivisionError.*result\.json is whole"):
        result.save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["result.json"]
    assert Result.load(tmp_path).to_dict() == result.to_dict()
