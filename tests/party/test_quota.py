"""Standing approvals, and how jobs are counted from the audit log."""

import shutil
import threading
from datetime import date, timedelta
from pathlib import Path

import msgspec
import pytest
from parties import attempt, normal, side_by_side
from processes import Organisation

import fedscreen
from fedscreen import RefusedError
from fedscreen.config.settings import Policy
from fedscreen.party import audit, chain, quota
from fedscreen.results.audit import AuditLog, Line

STORED = Path(__file__).parents[1] / "stored" / "1"
ANSWERED = Line(
    format=1,
    when="2025-01-20T12:00:00+00:00",
    role="participant",
    job="screen",
    outcome="done",
    peer_fingerprint="bank",
    disclosed=["vif"],
)
MISS = {"outcome": "refused", "cause": "few-matches"}


def log_of(*jobs):
    """Each job is how its one line differs from an answered job's."""
    lines = {
        number: msgspec.structs.replace(ANSWERED, job_id=f"job {number}", **changes)
        for number, changes in enumerate(jobs, 1)
    }
    return AuditLog(lines, faults=[])


def refusal(log, **policy):
    try:
        quota.require(Policy(**policy), log)
    except RefusedError as error:
        return error.cause
    return None


def test_an_approval_holds_through_its_last_day():
    assert refusal(log_of(), expires=quota.today()) is None
    assert refusal(log_of(), expires=quota.today() - timedelta(1)) == "expired"


@pytest.mark.parametrize(
    ("today", "per", "expected"),
    [
        ("2025-01-31", "month", "quota"),
        ("2025-02-01", "month", None),
        ("2025-02-01", "quarter", "quota"),
        ("2025-01-20", "day", None),
        ("2031-01-01", None, "quota"),
    ],
)
def test_a_quota_is_counted_afresh_in_each_period(today, per, expected, monkeypatch):
    monkeypatch.setattr(quota, "today", lambda: date.fromisoformat(today))
    log = log_of({"when": "2025-01-01T00:00:00+00:00"}, {})
    assert refusal(log, max_jobs=2, per=per) == expected


@pytest.mark.parametrize(
    ("jobs", "count"),
    [
        ([{}, {"outcome": "failed"}, {"outcome": "started"}], 3),
        ([{"disclosed": []}, {"role": "initiator"}, {"is_rehearsal": True}], 0),
        ([MISS, MISS, {}, MISS, MISS], 1),
        ([MISS] * 3, 1),
        ([MISS] * 6, 2),
    ],
)
def test_which_jobs_count(jobs, count):
    assert quota.used(Policy(), log_of(*jobs)) == count


def test_a_job_in_a_log_of_0_1_counts():
    old = (STORED / "log.jsonl").read_bytes().replace(b'"initiator"', b'"participant"')
    assert quota.used(Policy(), chain.parse(old)) == 1


def ask(log, job, ours, theirs, **policy):
    """The cause of a job's refusal, from a new participant that keeps this log."""
    found = attempt(job, ours, theirs, policy=policy, peer={"audit_log": log}).result
    return found.cause if isinstance(found, RefusedError) else type(found).__name__


def test_an_expired_approval_refuses_a_real_job(tmp_path):
    yesterday = str(quota.today() - timedelta(1))
    sample = normal("a")
    assert ask(tmp_path / "log", "stability", sample, sample, expires=yesterday) == "expired"


def test_too_few_matches_count_only_as_a_third_in_a_row(tmp_path):
    ours = normal("a") | {"id": range(1000, 1600)}
    theirs = normal("b") | {"id": range(600)}
    outcomes = [ask(tmp_path / "log", "screen", ours, theirs, max_jobs=1) for _ in range(4)]
    assert outcomes == ["few-matches", "few-matches", "few-matches", "quota"]


def test_two_participants_on_one_log_admit_one_job_between_them(tmp_path, monkeypatch):
    """Both have passed the first check before either starts."""
    barrier = threading.Barrier(2)
    disclose = audit.Audit.disclose

    def together(trail, *outputs):
        if trail.role == "participant":
            barrier.wait(30)
        disclose(trail, *outputs)

    def job():
        return ask(tmp_path / "log", "stability", normal("a"), normal("a"), max_jobs=1)

    monkeypatch.setattr(audit.Audit, "disclose", together)
    assert sorted(side_by_side(job, job)) == ["Stability", "quota"]
    assert fedscreen.audit(tmp_path / "log").is_whole


@pytest.mark.thorough
def test_two_initiators_at_once_and_a_restart(pair, tmp_path):
    pair.configure(more="max_jobs = 1")
    other = Organisation(tmp_path / "second", "bank")
    shutil.copytree(pair.bank.folder, other.folder, dirs_exist_ok=True)
    job = ("stability", "data.csv", "--config", "bank.toml", "--out", "out")
    pair.serve()
    try:
        banks = [pair.bank.start(*job), other.start(*job)]
        assert sorted(bank.finish() for bank in banks) == [0, 3]
    finally:
        other.stop()
    pair.vendor.stop()
    pair.serve()
    assert pair.bank.start(*job).finish() == 3 and "max_jobs" in pair.bank.output
