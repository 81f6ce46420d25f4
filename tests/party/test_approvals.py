"""Standing approvals, and the audit log that they are counted from."""

import json
import shutil
import subprocess
import sys
import threading
from datetime import date, timedelta
from pathlib import Path

import msgspec
import numpy as np
import pytest
import steps
from parties import ROLES, attempt, normal, screen, side_by_side, stability
from processes import Organisation

import fedscreen
from fedscreen import InputError, RefusedError
from fedscreen.party import audit, chain, quota

STORED = Path(__file__).parents[1] / "stored" / "1"
FAULTY = Path(__file__).parents[1] / "faulty.py"


@pytest.fixture
def ask(tmp_path):
    """The cause of a job's refusal, from a new participant each time that keeps one log."""

    def run(policy, matches=None):
        ours = normal("a") | {"id": np.arange(600) + (0 if matches else 1000)}
        job = (
            ("stability", normal("a"), normal("a"))
            if matches is None
            else ("screen", ours, normal("b") | {"id": range(600)})
        )
        found = attempt(*job, policy=policy, peer={"audit_log": tmp_path / "log"}).result
        return found.cause if isinstance(found, RefusedError) else type(found).__name__

    return run


def test_an_approval_holds_through_its_last_day(ask):
    assert ask({"expires": quota.today()}) == "Stability"
    assert ask({"expires": str(quota.today() - timedelta(1))}) == "expired"


def test_a_quota_is_counted_from_the_log_for_each_period(ask, monkeypatch):
    def on(day, **policy):
        monkeypatch.setattr(quota, "today", lambda: date.fromisoformat(day))
        monkeypatch.setattr(audit, "now", lambda: f"{day}T12:00:00+00:00")
        return ask({"max_jobs": 2, "per": "month"} | policy)

    days = ("2025-01-01", "2025-01-20", "2025-01-31", "2025-02-01")
    assert list(map(on, days)) == ["Stability", "Stability", "quota", "Stability"]
    assert on("2025-03-01", per=None, max_jobs=3) == "quota"


def test_too_few_matches_count_only_as_a_third_in_a_row(ask):
    outcomes = [ask({"max_jobs": 2}, matches) for matches in (0, 0, 1, 0, 0, 0, 1)]
    assert outcomes == [*["few-matches"] * 2, "Screening", *["few-matches"] * 3, "quota"]


def test_a_job_in_a_log_of_0_1_counts(ask, tmp_path):
    (tmp_path / "log").write_text(
        (STORED / "log.jsonl").read_text().replace('"initiator"', '"participant"')
    )
    assert [ask({"max_jobs": 2}) for _ in "12"] == ["Stability", "quota"]


def test_two_participants_on_one_log_admit_one_job_between_them(ask, tmp_path, monkeypatch):
    """Both have passed the first check before either starts."""
    barrier, disclose = threading.Barrier(2), audit.Audit.disclose

    def together(trail, *outputs):
        trail.role == "participant" and barrier.wait(30)
        disclose(trail, *outputs)

    monkeypatch.setattr(audit.Audit, "disclose", together)
    assert sorted(side_by_side(*[lambda: ask({"max_jobs": 1})] * 2)) == ["Stability", "quota"]
    assert fedscreen.audit(tmp_path / "log").is_whole


def test_two_initiators_at_once_and_a_restart(pair, tmp_path):
    pair.configure(more="max_jobs = 1")
    other = Organisation(tmp_path / "second", "bank")
    shutil.copytree(pair.bank.folder, other.folder, dirs_exist_ok=True)
    job = ("stability", "data.csv", "--config", "bank.toml", "--out", "out")
    pair.serve()
    try:
        assert sorted(bank.finish() for bank in [pair.bank.start(*job), other.start(*job)]) == [
            0,
            3,
        ]
    finally:
        other.stop()
    pair.vendor.stop()
    pair.serve()
    assert pair.bank.start(*job).finish() == 3 and "max_jobs" in pair.bank.output


def test_max_bins_caps_fine_bins_and_levels_and_refuses_more():
    z = normal("a b e", 3000)
    theirs = {"x": z["a"], "few": (z["b"] * 4).round(), "t": np.char.mod("L%d", z["b"] * 4)}
    ours, policy = {"y": z["a"] + z["b"] + z["e"] > 1}, {"max_bins": 12}
    for options in ({}, {"match": "shared", "binning": "quantile"}):
        job = screen(ours, theirs, label="y", policy=policy, **options)
        told = [
            m["kinds"].count("value") for m in job.transcript.messages() if m["type"] == "BinShape"
        ]
        assert len(told) == 3 and 8 <= min(told) <= max(told) <= 12 and job["x"].iv > 0.5
    refused = attempt("screen", ours, theirs, label="y", policy=policy, bins=13)
    assert "max_bins is 12" in str(refused.result) and "tags" not in refused.transcript.kinds(
        "participant"
    )
    assert "have more: t" in str(attempt("stability", theirs, theirs, policy=policy).result)
    assert stability(theirs, theirs, policy=policy, exclude="t")["x"].psi < 1e-4


def test_the_participant_enforces_max_bins_itself():
    def hide_the_cap(sender, number, frame):
        turn, message = msgspec.msgpack.decode(frame)
        return [
            msgspec.msgpack.encode(
                (turn, message | {"max_bins": 99} if "max_bins" in message else message)
            )
        ]

    job = attempt(
        "stability", normal("a"), normal("a"), policy={"max_bins": 9}, tamper=hide_the_cap
    )
    assert job.answered.cause == "many-bins" and "rounded PSI" not in job.transcript.kinds(
        "participant"
    )


CARRIES = {
    "InitiatorScreen": "",
    "InitiatorStability": "",
    "ParticipantOffer": "",
    "ParticipantColumns": "",
    "tags": "hidden-match covered-ids matched-ids",
    "covered buckets": "covered-ids",
    "matched rows": "matched-ids",
    "ParticipantCells": "hidden-guards",
    "BinShape": "bin-edges",
    "rounded counts": "bin-counts",
    "rounded correlations": "correlation",
    "own correlations": "correlation",
    "masked gradient": "regression",
    "InitiatorEntering": "vif correlation regression",
    "blinded pivots": "vif gain",
    "rounded VIFs": "vif",
    "best feature": "gain",
    "ROC steps": "gain",
    "InitiatorBins": "stability",
    "ParticipantAnswers": "stability",
    "shares by bin": "drift-bins",
}


@pytest.mark.parametrize("method", steps.METHODS)
def test_whenever_a_frame_leaves_its_disclosure_is_already_on_disk(method, tmp_path, monkeypatch):
    """The log at that moment is what a kill would leave."""
    checked = []

    def look(sender, number, frame):
        message = msgspec.msgpack.decode(frame)[1]
        if (needed := CARRIES.get(message.get("step", message["type"]))) is not None:
            last = json.loads((tmp_path / sender).read_bytes().splitlines()[-1])
            checked.append(not needed or bool(set(needed.split()) & set(last["disclosed"])))
        return [frame]

    logs = {"audit_log": tmp_path / "initiator", "peer": {"audit_log": tmp_path / "participant"}}
    monkeypatch.setattr(
        steps, "attempt", lambda *data, **options: attempt(*data, **options, **logs)
    )
    result = steps.small_job(method, look).result
    assert len(checked) > 4 and all(checked)
    ends = [list(fedscreen.audit(tmp_path / role).lines.values())[-1] for role in ROLES]
    assert {end.job_id for end in ends} == {result.job_id} and ends[0].request == ends[1].request
    assert {"columns", "bins", "groups"} <= ends[0].request.keys()
    assert ends[0].disclosed == ends[1].disclosed == result.learnt


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_kill_after_the_correlations_have_gone_out(pair):
    pair.configure(patience=0)
    pair.serve(program=(FAULTY, "killed", "own correlations"))
    assert pair.screen("--method", "open", "--exclude", "y") == 4
    assert pair.vendor.audit[-1]["disclosed"] == ["matched-ids", "correlation"]
    code, output = command(pair.vendor.folder / "vendor.audit.jsonl")
    assert (
        code == 0
        and "unfinished" in output
        and "match shared" in output
        and "cannot show" in output
    )


def command(log):
    done = subprocess.run(
        [sys.executable, "-m", "fedscreen", "audit", log], capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


@pytest.fixture
def log(tmp_path):
    """Two lines of release 0.1, and then three of today."""
    path = Path(shutil.copy(STORED / "log.jsonl", tmp_path))
    stability(normal("a"), normal("a"), audit_log=path)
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
    stability(normal("a"), normal("a"), audit_log=log)
    found = fedscreen.audit(log)
    assert len(found.faults) == 1 and list(found.lines) == [1, 2, 3, 4, 6, 7, 8]


def test_the_command(log):
    assert (
        command(STORED / "log.jsonl")[0] == 0
        and len(fedscreen.audit(STORED / "log.jsonl").jobs) == 1
    )
    assert fedscreen.audit(STORED / "chained.jsonl").is_whole
    chain.append(log, json.loads(log.read_text().splitlines()[0]) | {"job": "\x1b[2J"})
    log.write_text(log.read_text().replace('"asked"', '"done"'))
    code, output = command(log)
    assert code == 1 and "Line 3 was edited" in output and "\x1b" not in output
    with pytest.raises(InputError, match="not an audit log"):
        fedscreen.audit(STORED / "party.toml")
