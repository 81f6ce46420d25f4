import json

import numpy as np
import oracle
import pytest
from parties import attempt, normal, screen

from fedscreen.model.errors import InputError, RefusedError

every_method = pytest.mark.parametrize("method", ["open", "sealed", "regression"])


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


@every_method
def test_size_needs_300_rows_and_20_for_each_column(method):
    assert_refused(
        attempt("screen", normal("a", 299), normal("b", 299), method=method), "size guard"
    )
    assert_refused(
        attempt("screen", normal(names(16), 319), normal("b", 319), method=method), "size guard"
    )
    assert (
        screen(normal(names(15), 300), normal("b", 300), method=method).result.matched_rows == 300
    )


def test_size_counts_dummies_and_every_side_that_learns():
    levels = {"t": np.repeat([f"L{i}" for i in range(10)], 30)}
    assert_refused(
        attempt("screen", normal(names(7), 300) | levels, normal("b", 300)), "size guard"
    )
    assert_refused(
        attempt("screen", normal("a", 300), normal(names(16), 300), method="regression"),
        "size guard",
    )
    assert screen(normal("a", 300), normal(names(16), 300)).result.matched_rows == 300


@every_method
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
def test_support_rises_with_the_columns_that_can_be_aimed_at_it(options, withheld):
    job = screen(normal(names(12)), {"b35": flag(35), "b36": flag(36)}, **options)
    assert job.values("not_assessed").keys() == withheld


def test_under_regression_the_initiators_columns_need_that_support_too():
    job = screen({"a35": flag(35), "a36": flag(36)}, normal(names(12)), method="regression")
    assert job.values("not_assessed").keys() == {"a35"}


@every_method
def test_a_row_with_leverage_counts_as_missing_on_a_side_that_learns(method):
    ours, theirs = normal("a b c"), normal("d")
    ours["b"] = ours["a"] + 0.01 * ours["b"]
    ours["b"][7] += 1  # ordinary in each column, but far off their line
    ours["c"][11], ours["c"][12] = 1e9, 1e4  # the second shows once the first is gone
    job = screen(ours, theirs, method=method, max_vif=100_000)
    for column in ours.values():
        column[[7, 11, 12]] = np.nan
    oracle.assert_vifs(job.values("vif"), oracle.vifs(ours | theirs), method)
    assert (job.result.leverage.initiator, job.result.leverage.participant) == (3, 0)
    assert any("row 8, row 12, row 13" in note and "--special" in note for note in job.notes)


@pytest.mark.parametrize("method", ["open", "sealed"])
def test_on_the_other_side_only_the_extreme_value_counts_as_missing(method):
    ours, theirs = normal("a"), normal("c d")
    theirs["c"] += ours["a"] + theirs["d"]
    theirs["c"][[3, 4]] = 1e9, -1e4
    job = screen(ours, theirs, method=method)
    theirs["c"][[3, 4]] = np.nan
    oracle.assert_vifs(job.values("vif"), oracle.vifs(ours | theirs), method)
    assert job.result.leverage.participant == 2
    assert any("row 4, row 5" in note for note in job.peer_notes)
    assert not any("row 4" in note for note in job.notes)


def test_leverage_sees_a_difference_as_faint_as_the_product_does():
    amount = normal("a")["a"] * 1e6
    other = amount + (np.arange(600) == 7)
    job = screen({"a": amount, "b": other, "sum": amount + 2}, normal("c"), method="open")
    assert job.result.leverage.initiator == 1


def test_support_is_checked_again_after_leverage():
    column = flag(30)
    column[column.argmax()] = 1e6
    assert screen({"a": column}, {"b": column[::-1]}).values("not_assessed").keys() == {"a", "b"}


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
        started, done, refused = map(json.loads, log.read_text().splitlines())
        assert [entry["outcome"] for entry in (started, done, refused)] == [
            "started",
            "done",
            "refused",
        ]
        assert done["disclosed"] == ["matched-ids", "bin-counts", "bin-edges", "vif"]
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
