"""Frozen baselines, histories, causes and exit codes, through whole jobs."""

import json
import os
import shutil
from datetime import date
from functools import cache
from pathlib import Path

import numpy as np
import openpyxl
import oracle
import pandas as pd
import pytest
from parties import attempt, normal, screen, stability

import fedscreen
from fedscreen import InputError, Observer, Result
from fedscreen.party import history, meeting, quota
from fedscreen.report.jobs import sentences

STORED = Path(__file__).parents[1] / "stored" / "1"
PSI_ONLY = {"allow": ["stability"]}


def sample(months, rows=1000, seed=0):
    count = rows * len(months)
    z = normal("a b c d", count, seed)
    return pd.DataFrame(
        {
            "day": np.repeat([f"2024-{month:02}-05" for month in months], rows),
            "income": np.exp(10 + z["a"] / 2).round(),
            "use": np.where(np.arange(count) % 50 == 0, np.nan, z["b"].round(3)),
            "home": np.array(["rent", "own", "family"])[np.digitize(z["c"], [-0.5, 0.9])],
            "age": (40 + 9 * z["d"]).round(),
        }
    )


DEVELOPMENT = sample([1, 2], seed=1)


@cache
def frozen():
    return fedscreen.baseline(DEVELOPMENT, time="day", observer=Observer())


def monitor(theirs, **options):
    return stability(frozen(), theirs, time="day", **options).result


def test_a_frozen_baseline_gives_what_the_sample_does_and_holds_no_row(tmp_path):
    fedscreen.baseline(DEVELOPMENT, time="day", out=tmp_path / "b.json", observer=Observer())
    for comparison, months in (("fixed", [3, 4]), ("same-period", [1, 2])):
        found, live = (
            stability(ours, sample(months), time="day", baseline=comparison).result
            for ours in (tmp_path / "b.json", DEVELOPMENT)
        )
        for ours, theirs in zip(found.features, live.features, strict=True):
            assert (
                ours.periods == pytest.approx(theirs.periods, abs=1e-5) and len(ours.periods) == 2
            )
    assert (tmp_path / "b.json").stat().st_size < 2500
    assert found.input.sha256 == live.input.sha256


@pytest.mark.parametrize(
    "source", ["cuts", "the bins of a result", "a result alone", "a stability result"]
)
@pytest.mark.thorough_after(1)
def test_other_sources_of_bins(source, tmp_path):
    labelled = DEVELOPMENT.drop(columns="day").assign(id=range(2000))
    risk = (
        np.log(labelled.income)
        - 10
        + (labelled.home != "own")
        - labelled.age / 20
        + labelled.use.fillna(0) / 2
    )
    ours = labelled[["id", "income", "home"]].assign(y=risk + normal("e", 2000)["e"] > -0.5)
    done = screen(ours, labelled[["id", "use", "age"]], label="y").result
    if source == "a stability result":
        done = monitor(sample([3]))
    Result(done).save(tmp_path)
    edges = {
        f.name: [b.definition.high for b in f.bins if b.kind == "value"][:-1]
        for f in done.features
        if f.kind == "number"
    }
    data, cuts = tmp_path / "result.json", None
    if source in ("cuts", "the bins of a result"):
        data, cuts = DEVELOPMENT, edges if source == "cuts" else str(data)
    later = sample([3]).assign(income=lambda t: t.income * 1.2)
    job = stability(
        fedscreen.baseline(data, cuts=cuts, exclude="day" if cuts else (), observer=Observer()),
        later,
    )
    for name, cut in edges.items():
        counts = (
            np.bincount(np.where(t[name].isna(), 99, np.searchsorted(cut, t[name])), minlength=100)
            for t in (later, DEVELOPMENT)
        )
        assert job[name].psi == pytest.approx(oracle.divergence(*counts), abs=1e-5)
    assert sum(cell.rows for cell in job["home"].bins) == 2000 and job["home"].psi < 0.02


def test_a_result_without_the_participants_cut_points_leaves_those_out():
    z = normal("a b e", 1000)
    ours = {"a": z["a"], "y": z["a"] + z["b"] + z["e"] > 0}
    done = screen(ours, {"b": z["b"]}, label="y", policy={"allow": ["vif", "bin-counts"]})
    assert [
        f.name for f in fedscreen.baseline(Result(done.result), observer=done.notes).features
    ] == ["a"]
    assert "for want of bin definitions: b" in done.notes[-1]


FAULTS = {
    "divided": (lambda t: t.assign(income=t.income / 12), "income", "values moved down"),
    "raised": (lambda t: t.assign(age=t.age + 8), "age", "values moved up"),
    "blanked": (lambda t: t.assign(use=np.nan), "use", "blanks rose from 2% to 100%"),
    "recoded": (lambda t: t.replace("rent", "RENT_2"), "home", "31% are unseen levels"),
    "reshuffled": (
        lambda t: t.assign(home=np.where(t.index % 2, "family", t.home)),
        "home",
        "family went from 1",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.thorough_after(1)
def test_a_fault_in_the_latest_period_leads_with_its_cause(fault, tmp_path):
    change, name, cause = FAULTS[fault]
    last = change(sample([12]).assign(home=["rent"] * 310 + ["own"] * 500 + ["family"] * 190))
    theirs = pd.concat([sample(range(3, 12), seed=2), last])
    result = Result(monitor(theirs, fail_on="shifted"))
    headline, *rest = sentences(result.record)
    assert (
        headline == f"2024-12: 1 of 4 features shifted: {name}." and f"{name}: {cause}" in rest[0]
    )
    assert (
        result.record.alarms == [name] and name not in result.selected and len(result.selected) == 3
    )
    (drift,) = (d for d in result.record.features if d.name == name)
    assert sum(cell.psi_part for cell in drift.bins) == pytest.approx(
        drift.periods["2024-12"], rel=0.1
    )
    result.save(tmp_path / "zh", "zh")
    result.save(tmp_path)
    assert cause in (tmp_path / "report.html").read_text() and cause not in (
        tmp_path / "zh/report.html"
    ).read_text("utf-8")
    assert len(openpyxl.load_workbook(tmp_path / "report.xlsx")["Charts"]._charts) == 4


def test_fail_on_watch_and_a_last_period_that_is_too_small_to_judge():
    theirs = pd.concat([sample([3]).assign(age=lambda t: t.age + 3.5), sample([4], 150)])
    strict, loose = (monitor(theirs, fail_on=band) for band in ("watch", "shifted"))
    assert (strict.alarms, loose.alarms, strict.latest_period) == (["age"], [], "2024-03")
    assert "Too few rows for a verdict in: 2024-04." in sentences(strict)


def test_shares_are_whole_percents_with_small_cells_pooled():
    def shares(*counts):
        home = np.repeat(["own", "rent", "family", "boat", None], counts)
        theirs = pd.concat([sample([3], sum(counts)).assign(home=home), sample([4], 299)])
        job = stability(frozen(), theirs, time="day", columns="home")
        return [cell.actual_by_period for cell in job["home"].bins], job.transcript.payload(
            "shares by bin"
        )

    assert shares(204, 186, 10, 0, 0)[0] == [
        {"2024-03": share} for share in (0.51, 0.46, 0.02, None, None)
    ]
    assert shares(200, 182, 9, 9, 0)[1] == shares(200, 182, 2, 8, 8)[1]


def test_without_the_consent_only_the_psi_opens():
    job = stability(frozen(), sample([3]).assign(use=np.nan), time="day", policy=PSI_ONLY)
    assert "shares by bin" not in job.transcript.kinds("participant")
    assert (
        job.result.disclosed == job.answered.disclosed == ["stability"] and job["use"].cause is None
    )
    assert {cell.actual_by_period for cell in job["use"].bins} == {None}


@pytest.mark.thorough
def test_a_history_gathers_periods_and_a_rerun_replaces_its_own(tmp_path):
    kept = tmp_path / "history.json"
    first = monitor(sample([3]), history=kept)
    monitor(sample([4]).assign(use=np.nan).drop(columns="age"), history=kept)
    last = monitor(sample([5], seed=3), history=kept, fail_on="watch")
    assert last.periods == ["2024-03", "2024-04", "2024-05"] and not last.alarms
    use, age = last.features[1], last.features[3]
    assert use.periods["2024-03"] == first.features[1].periods["2024-03"]
    assert (use.period_bands["2024-04"], use.bins[-1].actual_by_period["2024-04"]) == ("shifted", 1)
    assert list(age.periods) == ["2024-03", "2024-05"]
    Result(last).save(tmp_path)
    again = monitor(sample([4]), history=kept)
    assert again.periods == last.periods and again.latest_period == "2024-04"
    assert {band for drift in again.features for band in drift.period_bands.values()} == {"stable"}


@pytest.mark.thorough
def test_an_earlier_verdict_never_stands_in_for_a_month_that_is_too_small(tmp_path):
    monitor(sample([3]), history=tmp_path / "h.json")
    found = monitor(sample([4], 200), history=tmp_path / "h.json")
    assert sentences(found)[0].endswith("2024-04: No verdict: a sample has fewer than 300 rows.")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("baseline", "another baseline"),
        ("partner", "another partner"),
        ("period", "another --period"),
        ("damage", "not a history"),
    ],
)
@pytest.mark.thorough_after(1)
def test_another_history_is_refused_before_the_job_and_left_as_it_was(change, words, tmp_path):
    kept = tmp_path / "history.json"
    monitor(sample([3]), history=kept)
    if change in ("partner", "damage"):
        kept.write_text(
            kept.read_text().replace('"test"', '"other"')[: -9 if change == "damage" else None]
        )
    before, ours = kept.read_bytes(), DEVELOPMENT[1:] if change == "baseline" else frozen()
    job = attempt(
        "stability",
        ours,
        sample([4]),
        time="day",
        history=kept,
        period="quarter" if change == "period" else None,
    )
    assert isinstance(job.result, InputError) and words in str(job.result)
    assert kept.read_bytes() == before and not job.transcript.messages("initiator")


@pytest.mark.thorough
def test_a_history_that_cannot_be_written_is_whole_and_the_result_survives(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    kept = tmp_path / "history.json"
    monitor(sample([3]), history=kept)
    before = kept.read_bytes()
    monkeypatch.setattr(history.durable, "os", type("os", (), {"fsync": fail, "open": os.open}))
    found = monitor(sample([4]), history=kept)
    assert "No space left" in found.history_fault and found.periods == ["2024-03", "2024-04"]
    assert kept.read_bytes() == before and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("edit", "options", "words"),
    [
        (lambda b: b | {"format": 2}, {}, "later release"),
        (lambda b: b | {"features": [b["features"][0] | {"counts": [100]}]}, {}, "do not fit"),
        (lambda b: {"format": 1, "job": "screen"}, {}, "not a frozen baseline"),
        (lambda b: b, {"special": -999}, "frozen without the code"),
        (lambda b: b, {"columns": "wage"}, "not in the baseline"),
        (lambda b: b, {"history": "h.json", "time": None}, "needs --time"),
        (lambda b: b, {"baseline": "same-period", "period": "quarter"}, "no counts by quarter"),
    ],
)
def test_a_baseline_that_cannot_serve_says_why(edit, options, words, tmp_path):
    (tmp_path / "b.json").write_text(
        json.dumps(edit(json.loads((STORED / "baseline.json").read_text())))
    )
    found = attempt(
        "stability", tmp_path / "b.json", sample([3]), **{"time": "day"} | options
    ).result
    assert isinstance(found, InputError) and words in str(found)


def test_freezing_never_overwrites_another_kind_of_file(tmp_path):
    result = shutil.copy(STORED / "stability.json", tmp_path)
    with pytest.raises(InputError, match="is not a baseline"):
        fedscreen.baseline(DEVELOPMENT, out=result)


def test_the_stored_baseline_and_history_carry_on(tmp_path):
    kept = shutil.copy(STORED / "history.json", tmp_path)
    found = stability(STORED / "baseline.json", sample([4]), time="day", history=kept).result
    stored = json.loads((STORED / "history.json").read_text())["periods"]["2024-03"]["features"]
    assert found.periods == ["2024-03", "2024-04"]
    assert {d.name: d.periods["2024-03"] for d in found.features} == {
        name: r["psi"] for name, r in stored.items()
    }


@pytest.mark.thorough
def test_nine_months_against_one_standing_serve(real_data, pair):
    folder, bank, live = real_data / "lendingclub", pair.bank, pair.vendor.folder / "data.csv"
    rows = pd.read_csv(folder / "partner.csv", dtype=str, keep_default_na=False).rename(
        columns={"issue_d": "day"}
    )
    months = dict(list(rows.groupby(pd.to_datetime(rows.day).dt.month)))
    months[4].to_csv(live, index=False)
    offer = json.dumps(list(rows.columns.drop("day")))
    pair.vendor.configure(
        f'listen = "127.0.0.1:{pair.port}"',
        f'[data]\npath = "data.csv"\ntime = "day"\ncolumns = {offer}\n'
        '[policy]\nallow = ["stability", "drift-bins", "exact-counts"]\nmax_jobs = 13',
    )
    pair.serve()
    assert (
        bank.start(
            "baseline", folder / "development.csv", "--time", "issue_d", "--out", "base.json"
        ).finish()
        == 0
    )

    def run(month):
        if month is not None:
            month.to_csv(live, index=False)
        flags = ["--time=day", "--history=history.json", "--fail-on=shifted", "--out=out"]
        flags += ["--exact"]
        return bank.start("stability", "base.json", "--config", "bank.toml", *flags).finish()

    assert [run(month) for month in months.values()] == [0] * 9
    answers = json.loads((folder / "expected.json").read_text())["stability"]
    for drift in bank.result["features"]:
        assert drift["periods"] == pytest.approx(answers[drift["name"]]["periods"], abs=1e-5, rel=0)

    live.write_text('day,"unclosed\n')
    assert run(None) == 2
    last = months[12]
    for broken, words in (
        (
            last.assign(annual_inc=last.annual_inc.astype(float) / 12),
            "annual_inc: values moved down",
        ),
        (last.assign(bc_util=""), "bc_util: blanks rose from 2% to 100%"),
        (last.replace("60 months", "60m"), "% are unseen levels"),
        (last.drop(columns="dti"), "Vanished, or not comparable: dti"),
    ):
        assert run(broken) == 1 and words in bank.output, bank.output
    assert run(last) == 3 and "max_jobs" in bank.output and pair.vendor.process.poll() is None


def broken(table):
    return table.assign(income=table.income * 100)


@pytest.mark.parametrize(
    ("earlier", "feed", "alarms"),
    [
        ([], [broken(sample([5])), sample([6])], []),
        ([], [broken(sample([6])), sample([7], 310)], ["income"]),
        ([sample([4])], [broken(sample([5])), sample([6])], ["income"]),
        ([sample([5, 6])], [broken(sample([5]))], ["income"]),
        ([broken(sample([4]))], [broken(sample([4])), sample([5])], []),
        ([], [sample([5]), broken(sample([5])).assign(day=None)], ["income"]),
        ([], [sample([5]), broken(sample([6], 250))], ["income"]),
        ([], [sample([6], 100)], []),
    ],
)
@pytest.mark.thorough
def test_a_broken_feed_cannot_hide_behind_the_latest_period(
    earlier, feed, alarms, tmp_path, monkeypatch
):
    monkeypatch.setattr(quota, "today", lambda: date(2024, 7, 3))
    for table in earlier:
        monitor(table, history=tmp_path / "h.json")
    found = monitor(pd.concat(feed), history=tmp_path / "h.json", fail_on="shifted")
    assert found.alarms == alarms and ("income" in sentences(found)[0]) == bool(alarms)


def in_year(year, table):
    return table.assign(day=table.day.str.replace("2024", str(year)))


UP_TO_MAY = sample([4, 5])
FEEDS = {
    "a new month": ([UP_TO_MAY, sample([6]), sample([7], 40)], []),
    "a few blank dates": ([UP_TO_MAY, sample([6]), sample([6], 120).assign(day=None)], []),
    "no new period": ([UP_TO_MAY], ["stale"]),
    "a month skipped": ([UP_TO_MAY, sample([7])], ["stale"]),
    "a file from years ago": ([in_year(2019, sample([5, 6]))], ["stale"]),
    "only the month after": ([sample([7])], ["stale"]),
    "strewn over the future": (
        [sample([6]), *(in_year(year, sample([1], 8)) for year in range(2050, 2060))],
        ["future"],
    ),
    "a collapse": ([UP_TO_MAY, sample([6], 90)], ["small"]),
    "a collapse before a new month": ([sample([6], 250), sample([7])], ["small"]),
    "only the first days": ([sample([7], 90), sample([7], 90)], ["stale"]),
    "the latest dates blank": ([UP_TO_MAY, sample([6]).assign(day=None)], ["stale", "undated"]),
    "all dates blank": ([sample([5, 6]).assign(day=None)], ["undated"]),
    "the future": ([broken(sample([6])), in_year(2099, sample([1]))], ["future"]),
}


@pytest.mark.parametrize("feed", FEEDS)
@pytest.mark.thorough
def test_each_broken_feed_is_an_alarm_in_the_headline(feed, tmp_path, monkeypatch):
    monkeypatch.setattr(quota, "today", lambda: date(2024, 7, 3))
    tables, expected = FEEDS[feed]
    assert not monitor(UP_TO_MAY, history=tmp_path / "h.json").feed_alarms
    found = monitor(pd.concat(tables), history=tmp_path / "h.json", fail_on="shifted")
    headline = sentences(found)[0]
    assert found.feed_alarms == expected and headline.startswith("Alarm") == bool(expected)
    assert all(alarm in headline for alarm in expected) and sentences(found, "zh")
    assert found.alarms == (["income"] if feed == "the future" else [])
    if feed in ("the future", "a file from years ago"):
        assert found.latest_period == ("2024-06" if feed == "the future" else "2019-06")
        assert "2099" not in (tmp_path / "h.json").read_text()


@pytest.mark.thorough
def test_a_rerun_of_the_last_complete_month_and_a_back_fill_are_no_alarms(tmp_path, monkeypatch):
    monkeypatch.setattr(quota, "today", lambda: date(2024, 7, 3))
    for months in ([2], [3], [3, 4, 5, 6], [6], [6]):
        assert not monitor(sample(months), history=tmp_path / "h.json").feed_alarms


@pytest.mark.thorough
def test_a_feed_that_stopped_early_in_the_last_month_is_stale(tmp_path, monkeypatch):
    def on(day, *tables):
        monkeypatch.setattr(quota, "today", lambda: date.fromisoformat(day))
        monkeypatch.setattr(meeting, "now", lambda: f"{day}T06:00:00+00:00")
        return monitor(pd.concat(tables), history=tmp_path / "h.json").feed_alarms

    stopped = UP_TO_MAY, sample([6], 400)
    assert on("2024-06-03", *stopped) == []
    assert on("2024-07-03", *stopped) == on("2024-07-04", *stopped) == ["stale"]
    assert on("2024-07-05", UP_TO_MAY, sample([6])) == []


@pytest.mark.thorough
def test_a_broken_feed_exits_1_only_under_fail_on(pair):
    DEVELOPMENT.to_csv(pair.bank.folder / "then.csv", index=False)
    pd.concat([UP_TO_MAY, sample([6], 90)]).to_csv(pair.bank.folder / "now.csv", index=False)
    command = ("stability", "then.csv", "--time", "day", "--local-peer", "now.csv", "--out", "out")
    assert pair.bank.start(*command).finish() == 0
    assert pair.bank.start(*command, "--fail-on", "shifted").finish() == 1
    assert "for: the feed (small)" in pair.bank.output
