import json

import numpy as np
import oracle
import pytest
from parties import attempt, normal, screen

from fedscreen.errors import InputError, RefusedError

every_method = pytest.mark.parametrize("method", ["sealed", "open", "regression"])


def flag(carriers, rows=600):
    return (np.random.default_rng(carriers).permutation(rows) < carriers).astype(float)


def names(count):
    return " ".join(f"x{i}" for i in range(count))


def assert_refused(job, words):
    for error in (job.result, job.answered):
        assert isinstance(error, RefusedError) and words in str(error), error


@pytest.mark.parametrize("strict", ["policy", "own_policy"])
def test_min_rows_holds_for_the_match(strict):
    ids = [f"k{i}" for i in range(800)]
    job = attempt(
        "screen",
        normal("a") | {"id": ids[:600]},
        normal("b") | {"id": ids[200:]},
        **{strict: {"min_rows": 401}},
    )
    assert_refused(job, "min_rows")


def test_min_rows_and_max_ids_hold_before_alignment():
    for policy, words in (({"min_rows": 601}, "min_rows"), ({"max_ids": 599}, "max_ids")):
        job = attempt("screen", normal("a"), normal("b", 900), policy=policy)
        assert_refused(job, words)
        assert job.transcript.kinds("participant") == {"Hello", "Abort"}


def test_nothing_is_allowed_by_default():
    assert_refused(attempt("screen", normal("a"), normal("b"), policy={"allow": []}), "'vif'")


def assert_refused_alone(job, words):
    """By the initiator, from its own file."""
    assert isinstance(job.result, RefusedError) and words in str(job.result), job.result
    assert not job.transcript.messages("initiator")


@every_method
@pytest.mark.thorough_after(1)
def test_size_needs_300_rows_and_20_for_each_column(method):
    for rows, width in ((299, 1), (319, 16), (2500, 200)):
        job = attempt("screen", normal(names(width), rows), normal("b", 5000), method=method)
        assert_refused_alone(job, "size guard")
    ours = normal(names(15), 300) | {"constant": np.ones(300)}
    assert len(screen(ours, normal("b", 300), method=method).values("vif")) == 16


def test_size_holds_for_the_match():
    ids = [f"k{i}" for i in range(901)]
    job = attempt("screen", normal("a") | {"id": ids[:600]}, normal("b") | {"id": ids[301:]})
    assert_refused(job, "size guard")


@pytest.mark.thorough
def test_size_counts_dummies_and_every_side_that_learns():
    levels = {"t": np.repeat([f"L{i}" for i in range(10)], 30)}
    job = attempt("screen", normal(names(7), 300) | levels, normal("b", 300))
    assert_refused_alone(job, "size guard")
    job = attempt("screen", normal("a", 300), normal(names(16), 300), method="regression")
    assert_refused(job, "size guard")
    assert "InitiatorStart" not in job.transcript.kinds("initiator")
    assert screen(normal("a", 300), normal(names(16), 300)).result.matched_rows == 300


def test_a_small_participant_stops_before_it_listens():
    job = attempt("screen", normal("a"), normal("b", 299), policy={"allow": ["vif"]})
    assert isinstance(job.answered, RefusedError) and "size guard" in str(job.answered)
    assert not job.transcript.messages("participant")


def test_a_label_with_too_few_bads_is_refused_before_connecting():
    job = attempt("screen", {"y": [0] * 571 + [1] * 29}, normal("x"), label="y")
    assert_refused_alone(job, "29 bad")


@pytest.mark.parametrize(
    ("never", "options"),
    [
        ("regression", {"method": "regression"}),
        ("tell-kept", {"tell_kept": True}),
        ("shared", {"match": "shared"}),
        ("shared", {"method": "open"}),
        ("cover", {"match": "cover"}),
    ],
)
@pytest.mark.thorough_after(1)
def test_the_initiators_own_policy_binds_its_flags(never, options):
    job = attempt("screen", normal("a"), normal("b"), own_policy={"never": [never]}, **options)
    assert_refused_alone(job, f"{never!r} under never")
    others = {"cover", "regression", "tell-kept", "entering-list"} - {never}
    assert screen(normal("a"), normal("b"), own_policy={"never": others}, **options).values("vif")


def test_finest_period_binds_screen():
    ours, monthly = {"day": ["2024-01-01", "2024-02-01"] * 300}, {"finest_period": "month"}
    job = attempt("screen", ours, normal("x"), time="day", period="week", policy=monthly)
    assert_refused(job, "finest_period")
    assert screen(ours, normal("x"), period="week", policy=monthly).result.matched_rows == 600


@every_method
@pytest.mark.thorough_after(1)
def test_support_needs_30_rows_off_the_commonest_value(method):
    sparse = np.where(np.arange(600) < 30, np.arange(600), np.nan)
    job = screen(
        {"a29": flag(29), "a30": flag(30), "sparse": sparse},
        {"b29": flag(29)[::-1], "b30": flag(30)[::-1]},
        method=method,
    )
    assert job.values("not_assessed").keys() == {"a29", "sparse", "b29"}
    assert job.values("vif").keys() == {"a30", "b30"}
    assert all(feature.kept for feature in job.result.features)


@pytest.mark.parametrize(
    ("options", "withheld"),
    [
        ({"method": "sealed"}, set()),
        ({"method": "sealed", "keep": "b35"}, {"b35"}),
        ({"method": "open"}, {"b35"}),
        ({"method": "regression"}, {"b35"}),
    ],
)
@pytest.mark.thorough_after(1)
def test_support_rises_with_the_columns_that_can_be_aimed_at_it(options, withheld):
    job = screen(normal(names(12)), {"b35": flag(35), "b36": flag(36)}, **options)
    assert job.values("not_assessed").keys() == withheld


@pytest.mark.thorough
def test_under_regression_the_initiators_columns_need_that_support_too():
    job = screen({"a35": flag(35), "a36": flag(36)}, normal(names(12)), method="regression")
    assert job.values("not_assessed").keys() == {"a35"}


@every_method
@pytest.mark.thorough_after(1)
def test_extreme_rows_count_in_full(method):
    ours, theirs = normal("a b c"), normal("d e")
    ours["b"] = ours["a"] + 0.01 * ours["b"]
    ours["b"][7] += 14  # without this row the two would be collinear
    ours["c"][11], theirs["d"][3] = 1e9, -1e4
    job = screen(ours, theirs, method=method)
    oracle.assert_vifs(job, "vif", oracle.vifs(ours | theirs))
    assert job.steps == []


def snapshots(values, months=12):
    return np.tile(values, months)


@pytest.mark.parametrize("spelling", [np.asarray, lambda v: np.asarray(v).astype(str)])
@pytest.mark.thorough_after(1)
def test_an_identifier_stays_one_however_often_it_repeats(spelling):
    rng = np.random.default_rng(0)
    identifiers = {
        "name": snapshots([f"Person {i}" for i in range(300)]),
        "account": snapshots(rng.integers(10**7, 10**8, 300)),
        "phone": rng.choice(rng.integers(13 * 10**9, 19 * 10**9, 300), 3600),
        "serial": snapshots(np.arange(1, 301)),
        "sampled_serial": rng.permutation(20_000)[:3600],
        "offset_serial": rng.integers(500_001, 500_400, 3600),
    }
    features = {
        "score": rng.integers(300, 851, 3600),
        "amount": np.exp(rng.normal(16.5, 1.2, 3600)).astype(int),
        "town": [f"T{v}" for v in rng.zipf(1.3, 3600) % 400],
        "ratio": rng.permutation(3600) / 3599 * 1000,
    }
    columns = identifiers | features | {"month": snapshots([202401, 202412, 202501], 1200)}
    job = screen(normal("a", 3600), {n: spelling(v) for n, v in columns.items()}, method="open")
    reasons = dict.fromkeys(identifiers, "identifier") | {"month": "date"}
    assert {c.name: c.reason for c in job.result.left_out} == reasons


def test_identifiers_and_dates_are_left_out_unless_named():
    rows = np.arange(600)
    theirs = {
        "phone": np.where(rows < 20, 0, 13_800_000_000 + rows),
        "email": [f"p{i}@example.com" for i in rows],
        "national_id": [f"99000020000101{i:03}{'X' if i % 11 == 0 else i % 10}" for i in rows],
        "born": [f"19{50 + i % 3}/1/5" for i in rows],
        "opened": 20240101 + rows % 28,
        "balance": 1e9 + rows * 0.5,
    }
    job = screen(normal("a"), theirs)
    assert {c.name: c.reason for c in job.result.left_out} == {
        **dict.fromkeys(("phone", "email", "national_id"), "identifier"),
        **dict.fromkeys(("born", "opened"), "date"),
    }
    assert [f.name for f in job.result.features] == ["a", "balance"]
    assert screen(normal("a"), theirs, peer={"columns": ["phone"]})["phone"].coverage == 1


def test_columns_that_are_not_offered_stay_unknown():
    job = screen(normal("a"), normal("offered withheld"), peer={"columns": ["offered"]})
    assert b"withheld" not in job.transcript.everything()


def test_the_audit_logs(tmp_path):
    logs = [tmp_path / "bank.jsonl", tmp_path / "vendor.jsonl"]
    options = {"audit_log": logs[0], "peer": {"audit_log": logs[1]}}
    job = screen({"y": [0, 1] * 300}, normal("b"), label="y", **options)
    attempt("screen", normal("a"), normal("b"), policy={"allow": []}, **options)
    for log in logs:
        lines = map(json.loads, log.read_text().splitlines())
        started, done, refused = (x for x in lines if x["outcome"] not in ("asked", "disclosing"))
        assert [entry["outcome"] for entry in (started, done, refused)] == [
            "started",
            "done",
            "refused",
        ]
        assert done["disclosed"] == [
            "hidden-match",
            "hidden-guards",
            "exact-counts",
            "bin-counts",
            "bin-edges",
            "vif",
        ]
        assert (refused["disclosed"], refused["cause"]) == ([], "withheld")
        assert {"when", "peer_fingerprint", "settings", "input_sha256"} <= done.keys()
        assert "person-" not in log.read_text()
    assert (
        json.loads(logs[0].read_text().splitlines()[0])["input_sha256"] == job.result.input.sha256
    )


def test_a_job_does_not_start_without_its_audit_log(tmp_path):
    job = attempt("screen", normal("a"), normal("b"), audit_log=tmp_path / "absent" / "log")
    assert isinstance(job.result, OSError | InputError)
    assert not job.transcript.messages("initiator")


@pytest.mark.parametrize("match", ["hidden", "shared"])
@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.thorough_after(1)
def test_the_participants_coverage_counts_blanks_and_codes(exact, match):
    x, row = normal("x")["x"], np.arange(600)
    theirs = {"full": x, "coded": np.where(row < 30, -999, np.where(row < 90, np.nan, x))}
    job = screen(normal("own"), theirs | {"flat": x * 0}, special=-999, match=match, exact=exact)
    assert job["full"].coverage == 1 and job["flat"].reason == "constant"
    assert job["coded"].coverage == pytest.approx(0.85, abs=0 if exact else 0.03)
