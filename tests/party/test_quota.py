"""Standing approvals, and how each partner's jobs are counted."""

import errno
import gzip
import os
import secrets
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import pytest
from parties import attempt, normal
from processes import Organisation

import fedscreen
from fedscreen import FedscreenError, InputError, RefusedError
from fedscreen.config.settings import Policy
from fedscreen.errors import Cause, explain, heard
from fedscreen.jobs import stability
from fedscreen.party import quota
from fedscreen.party.audit import Audit
from fedscreen.party.quota import Quota, Spent
from fedscreen.protocols import stability_index
from fedscreen.results.records import Traffic

STORED = Path(__file__).parents[1] / "stored" / "1"
FULL_DISK = OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture
def quota_of(tmp_path):
    def make(*aliases, **policy):
        files = (str(tmp_path / name) for name in ("vendor.key", "vendor.audit.jsonl"))
        return Quota(Policy(**policy), frozenset(aliases), *files)

    return make


def started(counted):
    trail = Audit(counted.log, "participant", min(counted.aliases), "", {}, quota=counted)
    trail.job_id = secrets.token_hex(8)
    trail.ask()
    trail.disclose("stability")
    return trail


def refusal(counted):
    """Of one more job."""
    try:
        started(counted).finish(Traffic(), None, set())
    except FedscreenError as error:
        return error.cause
    return None


def test_an_approval_holds_through_its_last_day(quota_of):
    assert refusal(quota_of("bank", expires=quota.today())) is None
    assert refusal(quota_of("bank", expires=quota.today() - timedelta(1))) == "expired"


@pytest.mark.parametrize(
    ("today", "per", "count"),
    [
        ("2025-01-31", "month", 2),
        ("2025-02-01", "month", 0),
        ("2025-02-01", "quarter", 2),
        ("2025-01-20", "day", 1),
        ("2031-01-01", None, 2),
    ],
)
def test_a_quota_is_counted_afresh_in_each_period(today, per, count, monkeypatch):
    monkeypatch.setattr(quota, "today", lambda: date.fromisoformat(today))
    jobs = [Spent(f"2025-01-{day}T00:00:00+00:00", "full") for day in ("01", "20")]
    assert quota.used(Policy(max_jobs=2, per=per), jobs) == count


@pytest.mark.parametrize(
    ("charges", "count"),
    [
        ("full none full", 2),
        ("part part full part part", 1),
        ("part part none part", 1),
        ("part " * 6, 2),
    ],
)
def test_which_jobs_count(charges, count):
    assert quota.used(Policy(), [Spent("2025-01-20", one) for one in charges.split()]) == count


@pytest.mark.parametrize(
    ("error", "opened", "charge"),
    [
        (explain(FULL_DISK), {"request"}, "none"),
        (explain(KeyboardInterrupt()), set(), "none"),
        (explain(FULL_DISK), {"hidden-match"}, "part"),
        (explain(FULL_DISK), {"hidden-match", "bin-counts"}, "full"),
        (heard(Cause.FAILED, ()), set(), "full"),
        (heard(Cause.INTERRUPTED, ()), set(), "full"),
        (heard(Cause.INPUT, ()), set(), "full"),
        (heard(Cause.FEW_MATCHES, ()), {"hidden-match"}, "part"),
        (heard(Cause.FEW_MATCHES, ()), {"hidden-match", "vif"}, "full"),
    ],
)
def test_what_a_failed_job_costs(error, opened, charge):
    assert quota.charge_for(error, opened) == charge


@pytest.mark.parametrize("lost", ["vendor.audit.jsonl", "vendor.quota.json"])
def test_losing_the_log_or_the_count_resets_nothing(lost, quota_of, tmp_path):
    bank = quota_of("bank", max_jobs=2)
    assert refusal(bank) is None
    (tmp_path / lost).unlink()
    assert [refusal(bank), refusal(bank)] == [None, "quota"]


def test_two_partners_on_one_log_have_a_quota_each(quota_of):
    partners = [quota_of(name, max_jobs=1) for name in ("first", "second")]
    assert [refusal(one) for one in partners * 2] == [None, None, "quota", "quota"]


def test_the_count_follows_a_partner_from_one_certificate_to_another(quota_of):
    stages = [("old",), ("old", "new"), ("new",)]
    assert [refusal(quota_of(*names, max_jobs=2)) for names in stages] == [None, None, "quota"]


@pytest.mark.parametrize("name", ["jsonl.1", "jsonl-20270131.gz", "1.jsonl"])
def test_it_starts_from_rotated_logs_of_earlier_releases(name, quota_of, tmp_path):
    logs = b"".join((STORED / file).read_bytes() for file in ("log.jsonl", "chained.jsonl"))
    (first, *_) = fedscreen.audit(STORED / "log.jsonl").lines.values()
    counted = quota_of("test", first.peer_fingerprint, max_jobs=5)
    Path(counted.log).write_bytes(logs)
    assert counted.jobs_left() == 5  # this side was their initiator

    logs = logs.replace(b'"initiator"', b'"participant"')
    Path(counted.log).write_bytes(logs.replace(b'"is_rehearsal":false', b'"is_rehearsal":true'))
    assert counted.jobs_left() == 4

    Path(counted.log).unlink()
    rotated = tmp_path / f"vendor.audit.{name}"
    rotated.write_bytes(gzip.compress(logs) if name.endswith("gz") else logs)
    counted.check_writable()
    rotated.unlink()
    assert counted.jobs_left() == 3


def test_a_stored_count_opens(quota_of, tmp_path):
    shutil.copy(STORED / "vendor.quota.json", tmp_path)
    assert quota_of("bank", max_jobs=5).jobs_left() == 4


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: "",
        lambda text: "{}",
        lambda text: text[:-20],
        lambda text: text.replace('"full"', '"none"'),
        lambda text: text.replace("bank", "bamk"),
    ],
)
def test_a_damaged_count_grants_no_job(damage, quota_of, tmp_path):
    bank = replace(quota_of("bank", max_jobs=1), log=None)
    assert refusal(bank) is None
    path = tmp_path / "vendor.quota.json"
    path.write_text(damage(path.read_text()))
    with pytest.raises(InputError, match=r"vendor\.quota\.json.*No job can be counted"):
        started(bank)


def test_a_read_only_folder_matters_only_under_max_jobs(quota_of, monkeypatch):
    def read_only(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(os, "open", read_only)
    quota_of("bank", expires=quota.today()).check_writable()
    with pytest.raises(InputError, match=r"vendor\.quota\.json: Read-only"):
        quota_of("bank", max_jobs=1).check_writable()


def test_a_job_is_given_back_though_the_disk_is_still_full(quota_of, monkeypatch):
    def full(_):
        raise FULL_DISK

    bank = quota_of("bank", max_jobs=1)
    trail = started(bank)
    assert bank.jobs_left() == 0
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        trail.finish(Traffic(), explain(FULL_DISK), set())
    assert bank.jobs_left() == 1 and not trail.is_charged


def test_jobs_that_start_at_once_are_counted_exactly(quota_of):
    partners = [quota_of(name, max_jobs=3) for name in ("first", "second")]
    with ThreadPoolExecutor(12) as threads:
        refusals = list(threads.map(refusal, partners * 6))
    assert refusals[::2].count(None) == refusals[1::2].count(None) == 3
    assert fedscreen.audit(partners[0].log).is_whole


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


@pytest.mark.parametrize(
    ("module", "function", "left"),
    [(stability, "_definitions", 1), (stability_index, "participate", 0)],
)
def test_a_full_disk_is_free_only_until_a_result_has_left(
    module, function, left, quota_of, monkeypatch
):
    def full(*_):
        raise FULL_DISK

    monkeypatch.setattr(module, function, full)
    counted = quota_of("test", max_jobs=1)
    assert ask(counted.log, "stability", normal("a"), normal("a"), max_jobs=1) == "LinkError"
    assert counted.jobs_left() == left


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
