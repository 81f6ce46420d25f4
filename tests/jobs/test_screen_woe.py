"""`screen` on WOE, through both parties, against a scorecard builder's answers on pooled data."""

import numpy as np
import oracle
import pandas as pd
import pytest
import scorecard
from oracle import assert_vifs
from parties import attempt, normal, screen, stability
from scipy import stats

from fedscreen import Result
from fedscreen.errors import InputError
from fedscreen.mpc import lookup
from fedscreen.protocols.matrix import woe_matrix
from fedscreen.protocols.vif import entry
from fedscreen.report.jobs import sentences


def population(rows=12_000):
    z = normal("risk wealth a b c d e f g noise", rows)
    vendor = {
        "score": z["risk"] + 0.25 * z["a"],
        "u-shaped": z["b"],
        "late": np.where(z["c"] > 1.3, np.nan, np.maximum(z["risk"] + z["d"], 0) // 0.9).clip(0, 3),
        "plan": np.where(
            z["e"] > 1.5, None, np.char.mod("P%d", (z["wealth"] + z["f"]).clip(-2, 2) // 0.8)
        ),
        "random": z["g"][::-1],
    }
    odds = (
        z["risk"] - 0.5 * z["wealth"] + 0.3 * z["b"] ** 2 + 0.4 * (z["c"] > 1.3) + 1.5 * z["noise"]
    )
    bank = {"y": odds > 2, "own": z["risk"], "worth": z["wealth"]}
    return (pd.DataFrame(side | {"id": np.arange(rows)}) for side in (bank, vendor))


@pytest.mark.parametrize(
    "match",
    [
        "hidden",
        pytest.param("cover", marks=pytest.mark.thorough),
        pytest.param("shared", marks=pytest.mark.thorough),
    ],
)
def test_woe_iv_verdicts_and_vifs_equal_the_plaintexts(match):
    bank, vendor = population()
    job, rows = (
        screen(bank[:11_500], vendor[300:], label="y", match=match, min_iv=0),
        bank.merge(vendor)[300:11_500],
    )
    woes, ivs = {}, {}
    for feature in job.result.features:
        is_own = feature.party == "initiator" or match == "shared"
        codes = scorecard.fine_codes(
            rows[feature.name], (rows if is_own else vendor[300:])[feature.name]
        )
        woes[feature.name], ivs[feature.name] = scorecard.woe_column(codes, rows["y"])
        assert sorted(cell.woe for cell in feature.bins) == pytest.approx(
            np.unique(woes[feature.name]), abs=1e-12
        )
        assert feature.noise_p <= scorecard.p_value(codes, rows["y"]) * (1 + 1e-9) + 1e-300
    assert job.values("iv") == pytest.approx(ivs, abs=1e-12)
    assert job["plan"].noise_p == pytest.approx(
        scorecard.p_value(rows["plan"].fillna(""), rows["y"])
    )
    del woes["random"]
    steps, final = oracle.stepwise(woes, ivs=ivs)
    assert job.values("reason") == {"random": "noise", "score": "vif"} and job.steps == steps
    assert_vifs(job, "vif", oracle.vifs(woes))
    assert_vifs(job, "vif_final", final)
    own = {name: woes.pop(name) for name in ("own", "worth")}
    assert_vifs(job, "vif_local", oracle.vifs(own) | oracle.vifs(woes))
    rates = [
        [cell.bad_rate for cell in job[name].bins if cell.kind == "value"]
        for name in ("plan", "u-shaped")
    ]
    assert rates[0] == sorted(rates[0]) and 0 < np.argmin(rates[1]) < len(rates[1]) - 1


def test_a_long_offer_in_several_batches_and_chunks(monkeypatch):
    monkeypatch.setattr(entry, "MAX_SEALED_COLUMNS", 8)
    monkeypatch.setattr(woe_matrix, "_BINS_PER_PRODUCT", 100)
    monkeypatch.setattr(lookup, "_CHUNK_ROWS", 4096)
    z = normal("risk noise " + " ".join(f"x{i}" for i in range(12)), 9000)
    columns = pd.DataFrame(
        {f"x{i}": z[f"x{i}"] + z["risk"] * (i * 5 % 12 + 3) / 8 for i in range(12)}
    )
    ours = columns[["x1", "x2"]].assign(y=z["risk"] + z["noise"] > 1, id=range(9000))
    job = screen(ours[500:], columns.iloc[:, 3:].assign(id=range(9000)), label="y", keep="x5")
    assert set(job.values("vif")) == {"x1", "x2", "x5", "x7", "x9", "x4", "x11", "x6"}
    assert_vifs(
        job,
        "vif",
        oracle.vifs({n: scorecard.job_woes(job[n], columns[n][500:]) for n in job.values("vif")}),
    )


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"values": "raw"}, marks=pytest.mark.thorough),
        {"values": "raw", "match": "shared"},
        {"method": "open"},
        pytest.param({"method": "regression"}, marks=pytest.mark.thorough),
    ],
    ids=["hidden", "shared", "open", "regression"],
)
def test_of_the_worst_and_its_companion_the_lower_iv_goes(options):
    z = normal("risk a b c noise", 4000)
    ours = {"y": z["risk"] + z["noise"] > 1, "third": 0.5 * z["risk"] + z["c"]}
    theirs = {"best": z["risk"], "second": z["risk"] + 0.2 * z["a"]}
    job, vifs = (
        screen(ours, theirs, label="y", **options),
        oracle.vifs(theirs | {"third": ours["third"]}),
    )
    assert (
        vifs["second"] < vifs["best"] < 1.1 * vifs["second"] and job["best"].iv > job["second"].iv
    )
    assert [(step.name, step.instead_of) for step in job.result.steps] == [("second", "best")]
    assert_vifs(job, "steps", {"second": vifs["second"]})
    assert_vifs(job, "vif_final", oracle.vifs({"third": ours["third"], "best": theirs["best"]}))
    assert screen(ours, theirs, label="y", keep="second", **options).steps == ["best"]


@pytest.mark.parametrize("options", [{}, {"method": "open"}], ids=["sealed", "open"])
def test_the_strongest_stays_though_its_vif_is_far_the_highest(options):
    z = normal("a b c d noise", 6000)
    parts = {name: z[name] * size for name, size in zip("abc", (1.2, 1, 0.9), strict=True)}
    score = sum(parts.values()) + 0.4 * z["d"]
    job = screen(
        {"y": score + z["noise"] > 1.5}, parts | {"score": score}, label="y", max_vif=4, **options
    )
    (step,) = job.result.steps
    assert (step.name, step.instead_of, job["score"].kept) == ("a", "score", True)
    assert step.worst_vif == job["score"].vif > 1.5 * step.vif
    stricter, looser = (Result(job.result).select(max_vif=step.worst_vif * by) for by in (0.9, 1.2))
    assert "a" not in stricter.selected and "a" in looser.selected


@pytest.mark.thorough
def test_a_wide_text_feature_is_put_back_when_its_companion_goes():
    z = normal("risk a b c noise", 6000)
    levels = {
        name: np.char.mod("L%d", (z["risk"] + spread * z[name]).clip(-1.5, 1.49) // 0.5)
        for name, spread in (("a", 0), ("b", 0.08))
    }
    ours = {"y": z["risk"] + 0.5 * z["noise"] > 1, "x": z["risk"] + z["c"], "a": levels["a"]}
    jobs = [
        screen(ours, {"b": levels["b"]}, label="y", values="raw", method=m, max_vif=3)
        for m in ("sealed", "open")
    ]
    assert [(s.name, s.instead_of) for job in jobs for s in job.result.steps] == [("b", "a")] * 2
    assert_vifs(jobs[0], "vif_final", jobs[1].values("vif_final"))


@pytest.mark.thorough
def test_two_counts_that_share_rare_codes_are_both_kept():
    rng, z = np.random.default_rng(0), normal("risk noise", 20_000)
    late = {
        name: rng.poisson(np.exp(z["risk"] - 1.5)).astype(float) for name in ("late30", "late90")
    }
    for counts in late.values():
        counts[:30], counts[30:35] = 98, 96
    ours = {"y": z["risk"] + z["noise"] > 1.8, "late30": late["late30"]}
    assert screen(ours, {"late90": late["late90"]}, label="y").values("reason") == {}
    assert screen(ours, {"late90": late["late90"]}, label="y", values="raw").steps


@pytest.mark.thorough
def test_a_percentile_rank_of_the_lenders_column_is_not_new():
    z = normal("risk noise", 5000)
    ours = {"y": z["risk"] + z["noise"] > 1.5, "amount": np.exp(4 * z["risk"])}
    theirs = {"rank": stats.rankdata(ours["amount"]) / 5000}
    assert screen(ours, theirs, label="y").steps == ["rank"]
    assert screen(ours, theirs, label="y", values="raw").steps == []


def months(rows, count=12):
    return np.array([f"2024-{1 + row * count // rows:02}-15" for row in range(rows)])


def year(rows=12_000):
    z = normal("risk other noise", rows)
    ours = pd.DataFrame(
        {
            "id": range(rows),
            "day": months(rows),
            "y": (z["risk"] + z["other"] + z["noise"] > 1.5) * 1.0,
        }
    )
    return ours.assign(own=z["other"]), pd.DataFrame({"id": range(rows), "x": z["risk"]})


@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param({"values": "raw"}, marks=pytest.mark.thorough),
        pytest.param({"match": "shared"}, marks=pytest.mark.thorough),
    ],
)
def test_a_break_in_months_too_young_for_labels(options):
    ours, theirs = year()
    ours.loc[9000:, "y"] = np.nan
    ours.loc[[5, 1500], "y"] = np.nan
    theirs["stable"], theirs["x"] = (
        theirs["x"] + 0.5 * ours["own"],
        theirs["x"] + 2 * (theirs["id"] >= 10_000),
    )
    job = screen(ours, theirs, label="y", time="day", **options)
    assert job.values("reason") == {"x": "psi"} and job.result.matched_rows == 8998
    assert list(job.result.period_rows.values()) == [1000] * 12
    assert (
        job.result.match.overall.matched == 12_000
        and job.result.match.by_label["unlabelled"].rows == 3002
    )
    assert len(job["x"].iv_by_period) == 9 and sum(cell.rows for cell in job["x"].bins) == 8998
    rows = ours.merge(theirs).dropna()
    columns = {
        n: rows[n] if options.get("values") else scorecard.job_woes(job[n], rows[n])
        for n in ("own", "stable")
    }
    assert_vifs(job, "vif", oracle.vifs(columns))


@pytest.mark.thorough
def test_an_unlabelled_row_gives_way_to_a_labelled_one_with_its_id():
    ours, theirs = year(1200)
    again = pd.concat([ours[:50].assign(y=np.nan), ours, ours[:9].assign(y=np.nan)])
    assert screen(again, theirs, label="y").values("iv") == screen(ours, theirs, label="y").values(
        "iv"
    )


@pytest.mark.parametrize("left", [0, 40])
def test_a_feed_that_died_in_october(left):
    ours, theirs = year()
    job = screen(
        ours, theirs[(theirs["id"] < 9000) | (theirs["id"] % 1000 < left)], label="y", time="day"
    )
    assert job.values("reason") == {"x": "coverage"} and job["x"].psi < 0.1
    assert (job["x"].value, job["x"].filled_by_period["2024-11"]) == pytest.approx(
        (left / 1000,) * 2
    )
    assert job.result.unmatched_periods == ([] if left else ["2024-10", "2024-11", "2024-12"])
    assert ("2024-10, 2024-11" in " ".join(sentences(job.result))) != bool(left)


@pytest.mark.thorough
def test_a_feed_that_began_late_and_then_died():
    ours, theirs = year()
    assert screen(ours, theirs[2000:], label="y", time="day").values("reason") == {}
    assert screen(ours, theirs[2000:9000], label="y", time="day").values("reason") == {
        "x": "coverage"
    }


@pytest.mark.parametrize("suffix", ["toml", pytest.param("json", marks=pytest.mark.thorough)])
def test_own_cuts(suffix, tmp_path):
    text = {
        "toml": 'Own = [-1, 0.5, 99]\nplan = [["P0", "P-1"], ["P1"]]',
        "json": '{"Own": [-1, 0.5, 99], "plan": [["P0", "P-1"], ["P1"]]}',
    }
    (path := tmp_path / f"cuts.{suffix}").write_text(text[suffix])
    bank, vendor = population(3000)
    bank["plan"] = vendor.pop("plan")
    job = screen(bank, vendor, label="y", cuts=path, keep="own")
    assert [(b.label, b.rows) for b in job["own"].bins] == list(
        zip(
            ["(-inf, -1]", "(-1, 0.5]", "(0.5, 99]"],
            np.histogram(bank["own"], [-9, -1, 0.5, 99])[0],
            strict=True,
        )
    )
    assert {b.label for b in job["plan"].bins} == {"P0 | P-1", "P1", "other", "missing"}
    drift = stability(bank[["own", "plan"]], bank[["own", "plan"]][:1000], cuts=path)["plan"]
    shares = [
        np.bincount(
            rows.fillna("-").map({"P0": 0, "P-1": 0, "P1": 1, "-": 3}).fillna(2).astype(int)
        )
        for rows in (bank["plan"], bank["plan"][:1000])
    ]
    assert drift.psi == pytest.approx(oracle.divergence(*shares), abs=1e-5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cuts": {"own": [2, 1]}}, "rising order"),
        ({"cuts": {"own": [["a"]]}}, "cut points for 'own'"),
        ({"cuts": {"absent": [1]}}, "no column 'absent'"),
        ({"cuts": __file__}, "not a file of cuts"),
        ({"label": None, "values": "woe"}, "need --label"),
    ],
)
def test_settings_that_cannot_be_used(options, words):
    error = attempt("screen", *population(600), **{"label": "y"} | options).result
    assert isinstance(error, InputError) and words in str(error)
