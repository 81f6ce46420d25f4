"""Noise is where it is promised, repeats only where it must, and the statistics allow for it."""

import json
from datetime import date

import numpy as np
import oracle
import pandas as pd
import pytest
import scorecard
from books import book
from counts import opened_counts
from gain import BY_PART
from parties import attempt, evaluate, normal, screen, stability
from scipy.special import expit

import fedscreen
from fedscreen import Result
from fedscreen.config import loading
from fedscreen.errors import InputError, RefusedError
from fedscreen.features import gain
from fedscreen.mpc import rounding
from fedscreen.party import quota
from fedscreen.privacy.noise import Noise
from fedscreen.report.jobs import sentences
from fedscreen.stats import divergence, fine_bins
from fedscreen.stats.bins import Values
from fedscreen.stats.divergence import Histogram

NOISY = {"exact": False}


def columns(rows, count, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).standard_normal((rows, count))).add_prefix("n")


def recorded(monkeypatch, owner, name):
    seen, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a: seen.append((a, function(*a))) or seen[-1][1])
    return seen


def no_noise_on_tables(monkeypatch):
    monkeypatch.setattr(
        Noise, "table", lambda s, rows, cells, growth=1: np.zeros((len(rows), cells))
    )


def errors_in_the_counts(monkeypatch, run):
    """Cells × groups, for each of two jobs, against a third whose noise is left off."""
    first, second = run(), run()
    no_noise_on_tables(monkeypatch)
    exact = run()
    return first - exact, second - exact


@pytest.mark.parametrize(("match", "deviation"), [("hidden", 3), ("cover", 3), ("shared", 5)])
@pytest.mark.thorough_after(1)
def test_every_count_has_noise_of_its_own(match, deviation, monkeypatch):
    bank = book(1500)[0].assign(day=np.repeat(["2024-01", "2024-02", "2024-03"], 500))
    vendor = columns(1500, 30).assign(id=range(1500))
    options = {"time": "day", "match": match, "policy": {"noise": deviation}}
    first, second = errors_in_the_counts(
        monkeypatch, lambda: opened_counts("evaluate", bank, vendor, **BY_PART, **NOISY, **options)
    )
    with_strangers = np.sqrt(deviation**2 + 30 / (len(first) / 30))
    assert first.shape[1] == 4 + 3 * 2 and np.abs(first.mean(axis=0)).max() < 0.7
    assert first.std(axis=0) == pytest.approx([with_strangers] * 10, rel=0.1)
    others = np.corrcoef(np.hstack([first, second]).T) - np.eye(20)
    assert np.abs(others).max() < 0.15, "no two groups or jobs share noise"
    for lag in range(1, 80):
        assert abs(np.corrcoef(first[lag:].ravel(), first[:-lag].ravel())[0, 1]) < 0.1, (
            "nor features"
        )


@pytest.mark.thorough
def test_noise_by_period_grows_with_the_periods_that_a_person_can_be_in(monkeypatch):
    people = columns(600, 30).assign(id=range(600))
    vendor = pd.concat([people.assign(month=f"2024-0{month}") for month in range(1, 5)])
    key = ["id", "month"]
    errors, _ = errors_in_the_counts(
        monkeypatch,
        lambda: opened_counts("screen", vendor[key], vendor, id=key, time="month", **NOISY),
    )
    assert errors.std(axis=0) == pytest.approx([3.3, *[6.6] * 4], rel=0.12)


@pytest.mark.thorough_after(1)
@pytest.mark.parametrize("match", ["shared", "hidden"])
def test_coverage_and_support_read_noisy_counts(match):
    rng = np.random.default_rng(0)
    blanks = columns(600, 60).mask(rng.random((600, 60)) < 0.3)
    rare = {f"r{i}": rng.permutation(np.arange(600) < 30) for i in range(40)}
    job = screen(
        normal("a"), dict(blanks) | rare | {"one": np.arange(600) < 1}, match=match, **NOISY
    )
    errors = [600 * job[name].coverage - blanks[name].count() for name in blanks]
    assert np.std(errors) == pytest.approx(np.sqrt(9 + 30 * 0.21), rel=0.3)
    assert 10 < sum(job[name].vif is not None for name in rare) < 32
    assert job["one"].reason == "constant"


@pytest.mark.thorough
def test_each_slope_has_the_noise_of_a_count(monkeypatch):
    no_noise_on_tables(monkeypatch)
    bank, c, _ = book(3000)
    vendor = (columns(3000, 60) + c[:, None]).assign(id=range(3000))
    seen, slopes = recorded(monkeypatch, gain, "_noisy_slope"), []
    for _ in range(2):
        evaluate(bank, vendor, **BY_PART, **NOISY, sizes=1)
        (arguments, ours), (_, theirs) = sorted(seen[-2:], key=lambda call: call[0][0].role)
        sensitivities = np.where(arguments[3] > 0, arguments[3], np.nan)
        slopes.append(ours.opened_with(theirs._residues) / sensitivities)
    assert np.nanstd(slopes[0] - slopes[1]) / 2**0.5 == pytest.approx(3, rel=0.25)


@pytest.mark.thorough
def test_the_auc_and_the_roc_have_their_noise(monkeypatch):
    no_noise_on_tables(monkeypatch)
    bank, c, _ = book(3000)
    seen = recorded(monkeypatch, rounding, "nearest")
    vendor = {"id": range(3000), "c": np.digitize(c, [-1, 0, 1]), "d": c + normal("d", 3000)["d"]}
    results = [evaluate(bank, vendor, **BY_PART, **NOISY, sizes=1).result for _ in range(30)]
    error = 1.8 / results[0].holdout.bads
    assert results[0].gain.auc_error == pytest.approx(error, abs=1e-4)
    assert np.std([r.gain.models[0].auc for r in results]) == pytest.approx(error, rel=0.35)
    bands = [found for (s, step, *_), found in seen if s.initiating and step.name == "ROC bands"]
    totals = np.reshape(bands, (30, 10, 2)).sum(axis=1)
    assert np.std(totals - totals.mean(axis=0)) == pytest.approx(3 * 10**0.5, rel=0.3)


@pytest.mark.thorough
def test_a_psi_is_unbiased_and_has_its_stated_error():
    baseline, sample = columns(5000, 150), columns(1000, 150, 1) + 0.3
    exact, noisy = (stability(baseline, sample, exact=e) for e in (True, False))
    errors = pd.Series(noisy.values("psi")) - pd.Series(exact.values("psi"))
    assert abs(errors.mean()) < 0.002 and noisy.result.promise == 60
    assert (errors / pd.Series(noisy.values("psi_error"))).std() == pytest.approx(1, rel=0.25)


def test_a_divergence_is_unbiased_and_has_its_stated_error():
    rng, goods = np.random.default_rng(0), np.full(8, 300)
    bads = np.array([30, 40, 45, 50, 60, 70, 80, 110])
    noises = rng.normal(0, 6, (2000, 2, 8))
    noisy = np.array([bads, goods]) + noises - noises.mean(axis=2, keepdims=True)
    found, errors = np.transpose(
        [divergence.total(*(Histogram.of(r, 36) for r in n)) for n in noisy]
    )
    assert found.mean() == pytest.approx(oracle.divergence(bads, goods), abs=0.003)
    assert errors.mean() == pytest.approx(found.std(), rel=0.1)


def test_cuts_are_short_and_placed_by_the_secret_and_no_one_person():
    x, rng = np.random.default_rng(0).lognormal(9, 1, 5000), np.random.default_rng(1)
    offsets = rng.integers(-30, 31, (2, 256))
    first, other = (fine_bins.learn(Values(x), 20, (), some)[0].numbers for some in offsets)
    assert first != other and all(cut == float(f"{cut:.3g}") for cut in first)
    middles = np.searchsorted(np.sort(x), [cut for cut in first if 3000 < cut < 20_000])
    assert np.abs((middles + 125) % 250 - 125).max() <= 30 + 250 / 4 + 15
    moved = [
        len(
            set(fine_bins.learn(Values(np.append(x[1:], v)), 20, (), offsets[0])[0].numbers)
            - set(first)
        )
        for v in x[1:40]
    ]
    assert np.mean(moved) < 0.05 * len(first)


def test_bins_are_those_of_the_whole_file_whoever_matched():
    vendor = columns(4000, 1).assign(id=range(4000), town=["a", "b", "c", "d"] * 1000)
    cuts = []
    for match, rows in (("hidden", 4000), ("shared", 3999), ("cover", 3990)):
        bank = {"id": range(rows), "y": np.arange(rows) % 3 == 0}
        job = screen(bank, vendor, label="y", match=match, binning="quantile", **NOISY)
        cuts.append([cell.label for name in ("n0", "town") for cell in job[name].fine_bins])
    assert cuts[0] == cuts[1] == cuts[2]


@pytest.mark.thorough
def test_a_rehearsal_repeats_in_any_format_but_not_for_other_labels(tmp_path):
    bank, c, _ = book(3000)
    vendor = pd.DataFrame({"id": range(3000), "c": c.round(6), "t": np.where(c > 1, "a", "b")})[
        300:
    ]
    vendor.to_csv(tmp_path / "v.csv", sep=";", index=False)
    other = bank.assign(y=bank.y ^ (bank.id == 0))
    first, again, changed = (
        fedscreen.evaluate(ours, id="id", local_peer=theirs, **BY_PART).record
        for ours, theirs in ((bank, vendor), (bank, tmp_path / "v.csv"), (other, vendor))
    )
    assert first.noise == 3 and (first.features, first.gain) == (again.features, again.gain)
    assert first.features[-2].fine_bins != changed.features[-2].fine_bins


def months(*numbers, rows=1000, count=5):
    return pd.concat(columns(rows, count, n).assign(day=f"2024-{n:02}-09") for n in numbers)


def test_an_unchanged_period_repeats_and_a_changed_one_has_new_noise():
    baseline, feed = columns(5000, 5), months(1, 2).assign(n0=lambda t: t.n0 + 0.5)
    grown = pd.concat([feed, months(3)]).sample(frac=1, random_state=0).reset_index(drop=True)
    grown.loc[(grown.day == "2024-02-09").idxmax(), "n4"] += 1e-9
    first, second = (stability(baseline, t, time="day", **NOISY) for t in (feed, grown))
    pairs = list(zip(first.result.features, second.result.features, strict=True))
    for period, repeats in (("2024-01", True), ("2024-02", False)):
        same = [
            (a.periods[period], a.shares(period)) == (b.periods[period], b.shares(period))
            for a, b in pairs
        ]
        assert same == [repeats] * 5


def test_two_periods_with_the_same_rows_have_noise_of_their_own():
    feed = pd.concat([months(1), months(1).assign(day="2024-02-09")])
    job = stability(columns(5000, 5) + 0.5, feed, time="day", **NOISY)
    assert all(len(set(periods.values())) == 2 for periods in job.values("periods").values())


@pytest.mark.thorough
def test_evaluate_then_screen_then_evaluate_with_a_few_more_loans(pair):
    pair.configure(allow=["vif", "gain", "bin-counts"])
    pair.serve("--jobs", "3")
    data, job = (
        pd.read_csv(pair.bank.folder / "data.csv"),
        ("data.csv", "--id", "id", "--label", "y"),
    )
    for command, rows in (("evaluate", data[5:]), ("screen", data[5:]), ("evaluate", data)):
        rows.to_csv(pair.bank.folder / "data.csv", index=False)
        assert pair.bank.start(command, *job, "--config", "bank.toml", "--out", "out").finish() == 0
    assert pair.vendor.finish() == 0 and pair.bank.result["promise"] == 70
    for side in (pair.bank, pair.vendor):
        assert "at most 70 times in 100" in side.audit[-1]["promise"]
        assert side.audit[-1]["request"]["noise"] == 3


@pytest.mark.parametrize("job", ["screen", "stability"])
def test_exact_counts_need_their_consent(job):
    allowed = {"allow": ["vif", "stability", "correlation"]}
    error = attempt(job, normal("a"), normal("a"), exact=True, policy=allowed).result
    assert isinstance(error, RefusedError) and "'exact-counts'" in str(error)
    assert screen(normal("a"), normal("b"), method="open", policy=allowed).result.noise == 0


def test_noise_can_only_be_raised(tmp_path):
    (tmp_path / "a.toml").write_text("[policy]\nnoise = 2.9\n")
    with pytest.raises(InputError, match=r"policy\.noise"):
        loading.load(tmp_path / "a.toml", {})


@pytest.mark.parametrize(("rows", "is_told"), [(1000, True), (6000, False)])
def test_a_small_sample_is_told_before_it_connects(rows, is_told):
    job = attempt(
        "evaluate", book(rows)[0], {"id": range(600)}, **BY_PART, **NOISY, policy={"allow": []}
    )
    assert any("noise will blur" in note for note in job.notes) == is_told


@pytest.mark.parametrize("options", [{}, {"binning": "quantile", "match": "shared"}])
@pytest.mark.thorough_after(1)
def test_vifs_are_right_for_the_woe_that_the_report_shows(options):
    z, rng = normal("a b c d e", 12_000), np.random.default_rng(0)
    y = rng.random(12_000) < expit(z["a"] + z["b"] + z["c"] - 1)
    vendor = {
        "near": z["a"] + 0.4 * z["d"],
        "b": np.where(z["e"] > 1, np.nan, z["b"]),
        "flag": z["c"] > 2.2,
        "sum": z["a"] + z["b"],
    }
    job = screen({"y": y, "a": z["a"]}, vendor, label="y", **NOISY, **options)
    woes = {
        name: scorecard.job_woes(job[name], pd.Series((z | vendor)[name] * 1.0))
        for name in ("a", *vendor)
    }
    oracle.assert_vifs(job, "vif", oracle.vifs(woes))
    assert job.steps == oracle.stepwise(woes, ivs=job.values("iv"))[0]


def test_of_vifs_over_the_ceiling_the_weakest_goes_and_its_companion_is_named():
    z = normal("a b d e f g", 1500)
    ours = {"a": z["a"], "b": z["b"], "g": z["g"]}
    theirs = {f"a{k}": z["a"] + 0.02 * z[k] for k in "de"} | {"b2": z["b"] + 0.01 * z["f"]}
    job = screen(ours, theirs, **NOISY)
    assert job.steps == ["b2", "ae", "ad"] and job["b2"].collinear_with == "b"
    assert {job["ae"].collinear_with, job["ad"].collinear_with} == {"a"}
    assert screen(ours, theirs, max_vif=7000, **NOISY).steps == ["b2"]


def test_reports_show_no_negative_count_and_select_gives_the_same_figures(tmp_path):
    bank, c, _ = book(1500)
    bank["day"] = np.repeat(["2024-01", "2024-02", "2024-03"], 500)
    job = screen(
        bank, (columns(1500, 6) + c[:, None]).assign(id=range(1500)), label="y", time="day", **NOISY
    )
    Result(job.result).save(tmp_path), Result(job.result).save(tmp_path / "zh", "zh")
    fine = [
        cell
        for f in json.loads((tmp_path / "result.json").read_text())["features"]
        for cell in f["fine_bins"]
    ]
    assert min(np.min(cell["counts"]) for cell in fine) == 0
    assert min(np.min(cell["noisy"]["by_period"]) for cell in fine if cell["noisy"]) < 0
    again = Result.load(tmp_path).select(min_iv=0.021)
    keys = ("iv", "iv_error", "psi", "psi_error", "noise_p", "bins")
    assert [[getattr(f, k) for k in keys] for f in again.record.features] == [
        [getattr(f, k) for k in keys] for f in job.result.features
    ]
    shown = dict(again.features.select("name", "iv").texts())
    assert len(shown["n0"]) < len(shown["a"]) == 5 and job["a"].iv_error == 0
    page = (tmp_path / "report.html").read_text()
    assert (
        page.count("noise moves a count by about 3, an IV by") == page.count("64 times in 100") == 1
    )


@pytest.mark.thorough
@pytest.mark.parametrize("rows", [2000, 10_000])
def test_of_200_random_features_at_most_16_are_kept(rows):
    job = screen(book(rows)[0], columns(rows, 200).assign(id=range(rows)), label="y", **NOISY)
    assert sum(f.kept for f in job.result.features if f.party == "participant") <= 16


@pytest.mark.thorough
def test_200_sound_features_stay_stable_over_12_months(monkeypatch):
    monkeypatch.setattr(quota, "today", lambda: date(2025, 1, 3))
    feed, (bank, c, rng) = months(*range(1, 13), count=200).reset_index(drop=True), book(12_000)
    vendor = feed.drop(columns="day") + 0.5 * c[:, None]
    for name in vendor.columns[:60]:
        vendor[name] = np.where(rng.random(12_000) < 0.2, np.nan, vendor[name])
    for name in vendor.columns[60:100]:
        vendor[name] = np.floor(np.exp(vendor[name])).clip(0, 30).map("level {}".format)
    job = screen(
        bank.assign(day=feed.day), vendor.assign(id=bank.id), label="y", time="day", **NOISY
    )
    assert sum(r in ("psi", "coverage", "reversed") for r in job.values("reason").values()) <= 4
    watched = stability(vendor, vendor.assign(day=feed.day), time="day", fail_on="shifted", **NOISY)
    assert not watched.result.alarms and not watched.result.feed_alarms


@pytest.mark.thorough
def test_a_history_of_exact_periods_goes_on_with_noise(tmp_path, monkeypatch):
    monkeypatch.setattr(quota, "today", lambda: date(2024, 4, 3))
    baseline, feed = columns(5000, 40), months(1, 2, 3, count=40)
    feed.iloc[:1000, :40] += 0.5  # at the edge of `shifted`, so that noise changes some verdicts
    options = {"time": "day", "history": tmp_path / "h.json", "fail_on": "shifted"}
    first = stability(baseline, feed[:2000], **options).result
    later = stability(baseline, feed[1000:], **options, **NOISY).result
    assert later.features[0].periods["2024-01"] == first.features[0].periods["2024-01"]
    assert [e > 0 for e in later.features[0].period_errors.values()] == [False, True, True]
    again = stability(baseline, feed, **options, **NOISY).result
    assert [f.period_bands for f in again.features] != [f.period_bands for f in later.features]
    assert not later.alarms and not again.alarms and sentences(again, "zh")
