"""Two jobs a few rows apart give those people away, so the initiator refuses the second."""

import numpy as np
import pandas as pd
import pytest
from parties import attempt, normal

from fedscreen.jobs.steps import repeats
from fedscreen.model.errors import InputError, RefusedError

ROWS = 2400
PEOPLE = pd.DataFrame(
    {
        "id": [f"person-{row}" for row in range(ROWS)],
        "day": [f"2024-0{1 + row // 800}-01" for row in range(ROWS)],
        "y": np.arange(ROWS) % 4 == 0,
    }
)
VENDOR = pd.DataFrame({"id": PEOPLE["id"]} | {n: v > 0 for n, v in normal("f g h", ROWS).items()})


@pytest.fixture
def run(tmp_path):
    def job(ours, theirs=VENDOR, key=b"k" * 32, **options):
        options = {
            "label": "y",
            "time": "day",
            "min_iv": 1,
            "method": "open",
            "binning": "quantile",
        } | options
        log = tmp_path / "log.jsonl"
        return attempt("screen", ours, theirs, audit_log=log, partner_key=key, **options)

    assert job(PEOPLE[:1600]).result.matched_rows == 1600
    return job


def relabelled(people, rows):
    return people.assign(y=people["y"] ^ people.index.isin(rows))


@pytest.mark.parametrize(
    ("people", "options"),
    [
        (PEOPLE[1:1600], {}),
        (PEOPLE[:1629], {"time": None, "exclude": "day"}),
        (PEOPLE[1:1600], {"time": None, "label": None, "exclude": ["day", "y"]}),
        (relabelled(PEOPLE[:1600], [5]), {"period": "year"}),
        (relabelled(PEOPLE, [5]), {}),
        (
            PEOPLE.assign(day=PEOPLE["day"].mask(PEOPLE.index >= 1599, "2024-04-01")),
            {"period": "quarter"},
        ),
    ],
    ids=["one less", "29 more", "no groups", "one label", "one label and a new month", "a quarter"],
)
def test_a_near_repeat_is_refused_before_any_data_is_used(people, options, run):
    job = run(people, **options)
    for error in (job.result, job.answered):
        assert isinstance(error, RefusedError) and "--allow-repeat" in str(error)
    assert "InitiatorStart" not in job.transcript.kinds("initiator")


def test_two_earlier_jobs_count_together(run):
    assert run(PEOPLE[1600:]).result.matched_rows == 800
    assert isinstance(run(PEOPLE[1:], period="year").result, RefusedError)
    assert run(PEOPLE, period="year").result.matched_rows == ROWS


def test_jobs_with_very_many_groups_are_compared_group_by_group(run, monkeypatch):
    monkeypatch.setattr(repeats, "_MOST_GROUPS", 4)
    assert isinstance(run(relabelled(PEOPLE, [5])).result, RefusedError)
    assert run(PEOPLE).result.matched_rows == ROWS


def test_files_that_differ_widely_can_match_alike(run):
    strangers = PEOPLE[:1600].assign(id=[f"stranger-{row}" for row in range(1600)])
    job = run(pd.concat([PEOPLE[1:1600], strangers]))
    assert isinstance(job.result, RefusedError) and "about 1 row" in str(job.result)
    assert "rounded counts" not in job.transcript.kinds("participant")


def test_the_same_job_a_new_month_and_another_partner_go_ahead(run):
    for job in (run(PEOPLE[:1600][::-1]), run(PEOPLE), run(PEOPLE[1:1600], key=b"x" * 32)):
        assert job.result.matched_rows >= 1599


def test_an_allowed_repeat_does_give_the_person_away(run):
    first, second = run(PEOPLE[:1600]), run(PEOPLE[1:1600], policy={"allow_repeat": True})
    for name in "fgh":
        lost = [
            a.label
            for a, b in zip(first[name].bins, second[name].bins, strict=True)
            if a.rows > b.rows
        ]
        assert lost == [str(int(VENDOR[name][0]))]


def test_the_sketches_are_small_and_a_damaged_file_is_named(run, tmp_path):
    path = tmp_path / "job-sketches.jsonl"
    assert path.stat().st_size < 35_000 and "person" not in path.read_text()
    path.write_bytes(path.read_bytes()[:-40])
    error = run(PEOPLE).result
    assert isinstance(error, InputError) and str(path) in str(error)
