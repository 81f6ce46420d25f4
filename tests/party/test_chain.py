"""What the audit log's chain of hashes shows."""

import json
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
    chain.append(log, OLD_LINE | {"job": "\x1b[2J"})
    cli.run(["audit", str(log)])
    log.write_text(log.read_text().replace('"asked"', '"done"'))
    with pytest.raises(SystemExit, match="1"):
        cli.run(["audit", str(log)])
    output = "".join(capsys.readouterr())
    assert "Line 3 was edited" in output and "\x1b" not in output
