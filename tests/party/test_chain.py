"""What the audit log's chain of hashes shows."""

import errno
import gzip
import json
import os
import shutil
from pathlib import Path

import pytest

import fedscreen
from fedscreen import InputError, cli
from fedscreen.party import chain

STORED = Path(__file__).parents[1] / "stored" / "1"
OLD_LINE = json.loads((STORED / "log.jsonl").read_text().splitlines()[0])


def add_a_job(log):
    for outcome in ("asked", "started", "done"):
        chain.append(log, OLD_LINE | {"outcome": outcome, "disclosed": ["drift-bins"]})


@pytest.fixture
def log(tmp_path):
    """Two lines of release 0.1, and then three of today."""
    path = Path(shutil.copy(STORED / "log.jsonl", tmp_path))
    add_a_job(path)
    return path


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda lines: lines, None),
        (lambda lines: lines[:3] + lines[4:], "Before line 4, a line was removed"),
        (lambda lines: lines[1:], "Before line 2, a line was removed"),
        (lambda lines: [lines[0].replace("started", "refused"), *lines[1:]], "Before line 3"),
        (lambda lines: [*lines[:3], lines[4], lines[3]], "Before line 4"),
        (lambda lines: [*lines[:4], lines[4].replace('"done"', '"refused"')], "Line 5 was edited"),
        (
            lambda lines: [*lines[:3], lines[3].replace("drift-bins", "x"), lines[4]],
            "Line 4 was edited",
        ),
        (
            lambda lines: [*lines[:4], lines[4].rpartition(',"previous"')[0] + "}\n"],
            "Line 5 is not in the chain",
        ),
        (lambda lines: [*lines[:4], lines[4][:50]], "Line 5 is not an audit line"),
    ],
)
def test_the_chain_shows_what_was_changed(edit, words, log):
    log.write_text("".join(edit(log.read_text().splitlines(keepends=True))))
    found = fedscreen.audit(log)
    assert found.is_whole if words is None else words in found.faults[0]


def renamed(log, rotated):
    log.rename(rotated)
    log.touch()


def copied_and_truncated(log, rotated):
    shutil.copy(log, rotated)
    log.write_bytes(b"")


def packed(log, rotated):
    Path(f"{rotated}.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.write_bytes(b"")


@pytest.mark.parametrize("rotate", [renamed, copied_and_truncated, packed])
def test_the_chain_goes_on_across_rotations(rotate, log):
    for number in (3, 2, 1):
        rotate(log, f"{log}.{number}")
        assert chain.read([log]).is_whole
        add_a_job(log)
    live, newer, middle, oldest = sorted(log.parent.glob("log.*"))
    for given in ([live], [live, newer, middle, oldest]):
        found = chain.read(given)
        assert found.is_whole and len(found.lines) == 14
    assert "Before line 9" in chain.read([live, middle, oldest]).faults[0]
    oldest.unlink()
    assert chain.read([live]).is_whole


@pytest.mark.parametrize("kept", [0, 2, 4])
def test_a_log_that_was_emptied_or_cut_short_is_not_whole_then_or_later(kept, log):
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:kept]))
    assert "emptied or cut short" in chain.read([log]).faults[0]
    add_a_job(log)
    assert not chain.read([log]).is_whole


def test_logs_that_0_2_began_afresh_are_whole_together(tmp_path):
    shutil.copy(STORED / "chained.jsonl", tmp_path / "old")
    add_a_job(tmp_path / "new")
    found = chain.read([tmp_path / "old", tmp_path / "new"])
    assert found.is_whole and "begins a new chain" in found.notes[-1]


def test_a_full_disk_leaves_no_part_of_a_line_and_names_the_log(log, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = log.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*log\.jsonl"):
        add_a_job(log)
    assert log.read_bytes() == before


@pytest.mark.parametrize("length", [4, 90])
@pytest.mark.parametrize("is_rotated", [False, True])
def test_the_chain_goes_past_a_line_that_was_never_finished(length, is_rotated, log):
    log.write_bytes(log.read_bytes() + log.read_bytes()[:length])
    assert chain.read([log]).is_whole
    if is_rotated:
        renamed(log, f"{log}.1")
    add_a_job(log)
    found = chain.read([log])
    assert found.is_whole and "Line 6 was never finished" in found.notes[-1]


def test_a_crash_before_the_head_is_written_breaks_nothing(log):
    head = log.with_name(".log.jsonl.head")
    stale = head.read_bytes()
    chain.append(log, OLD_LINE)
    head.write_bytes(stale)
    add_a_job(log)
    assert chain.read([log]).is_whole


def test_a_stored_rotation_is_whole():
    found = chain.read([STORED / "rotated.jsonl"])
    assert found.is_whole and found.lines[2].follows_rotation


def test_a_line_that_was_cut_short_costs_no_later_one(log):
    log.write_bytes(log.read_bytes()[:-50])
    add_a_job(log)
    found = fedscreen.audit(log)
    assert len(found.faults) == 1 and list(found.lines) == [1, 2, 3, 4, 6, 7, 8]


def test_stored_logs_are_whole():
    old = fedscreen.audit(STORED / "log.jsonl")
    assert old.is_whole and len(old.jobs) == 1
    assert fedscreen.audit(STORED / "chained.jsonl").is_whole
    with pytest.raises(InputError, match="not an audit log"):
        fedscreen.audit(STORED / "party.toml")


def test_the_command_exits_1_on_a_fault_and_prints_no_escape(log, capsys):
    chain.append(log, OLD_LINE | {"job": "\x1b[2J", "peer_name": "First Bank"})
    cli.run(["audit", str(log)])
    log.write_text(log.read_text().replace('"asked"', '"done"'))
    with pytest.raises(SystemExit, match="1"):
        cli.run(["audit", str(log)])
    output = "".join(capsys.readouterr())
    assert "First Bank" in output and "Line 3 was edited" in output and "\x1b" not in output


def test_a_narrow_terminal_breaks_no_word_of_a_job(log, capsys, monkeypatch):
    job = {"job_id": "f37ea823ae988e49", "disclosed": ["hidden-match", "hidden-guards"] * 4}
    chain.append(log, OLD_LINE | job | {"peer_name": "First\x1b[2J\nBank"})
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TTY_COMPATIBLE", "0")  # so no styles
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    cli.run(["audit", str(log)])
    tables = capsys.readouterr().out.partition("The chain of")[0]
    assert job["job_id"] in tables and tables.count("hidden-guards") == 4
    assert max(map(len, tables.splitlines())) <= 80 and "\x1b" not in tables


def test_a_log_that_has_just_been_renamed_is_read_from_its_rotated_file(log):
    rotated = log.rename(f"{log}.1")
    found = fedscreen.audit(log)
    assert found.is_whole and len(found.lines) == 5
    rotated.unlink()
    assert not fedscreen.audit(log).is_whole
