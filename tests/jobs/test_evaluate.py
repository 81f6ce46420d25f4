"""The gain, through the two-party job, against pooled plaintext."""

import json

import gain
import numpy as np
import pandas as pd
import pytest
from gain import BY_PART, assert_agrees, people
from parties import attempt, evaluate, normal, screen
from scipy import special, stats

import fedscreen
from fedscreen.errors import InputError, RefusedError, WithheldError
from fedscreen.report.jobs import sentences

thorough = pytest.mark.thorough


@pytest.fixture(scope="module")
def usual():
    return evaluate(*people(), **BY_PART, sizes=[1, 2, "all"])


@pytest.fixture(scope="module")
def pooled():
    return gain.Pooled(*people())


def test_order_shares_auc_interval_and_ks(usual, pooled):
    assert_agrees(usual.result, pooled)
    assert [len(model.features) for model in usual.result.gain.models] == [1, 2, 3]
    assert sorted(usual.values("reason").values()) == ["vif", "vif"]


def test_bad_rates_roc_and_held_out_iv(usual, pooled):
    held, model = pooled.is_held, usual.result.gain.models[-1]
    scores, label = pooled.scores(3)[held], pooled.label[held]
    rates = label[np.argsort(scores)].cumsum() / np.arange(1, len(label) + 1)
    plain = [rates[len(label) * step // 20 - 1] for step in range(1, 21)]
    assert model.bad_rates[5:] == pytest.approx(plain[5:], abs=0.008)
    for goods, bads in model.roc[1:-1]:
        cut = np.quantile(scores[~label], 1 - goods)
        assert bads == pytest.approx((scores[label] > cut).mean(), abs=0.03)
    for name in pooled.theirs:
        woes, is_bad = (x[held & pooled.is_matched] for x in (pooled.theirs[name], pooled.label))
        assert usual[name].iv_holdout == pytest.approx(woes[is_bad].mean() - woes[~is_bad].mean())
    assert usual.result.holdout.matched == (held & pooled.is_matched).sum()
    assert usual.result.match.overall.matched == pooled.is_matched.sum()


@thorough
@pytest.mark.parametrize("match", ["hidden", "shared", "cover"])
def test_each_kind_of_match_where_bads_match_more_often(match):
    bank, vendor = people(seed=1, match=(0.6, 0.9))
    assert_agrees(evaluate(bank, vendor, **BY_PART, match=match).result, gain.Pooled(bank, vendor))


@thorough
@pytest.mark.parametrize("scale", [special.expit, lambda odds: 650 - 40 * odds])
def test_an_existing_score_is_the_baseline(scale):
    bank, vendor = people(seed=2)
    bank, vendor = (
        bank.assign(old=scale(0.7 * bank.a + 0.4 * bank.b - 1.6)),
        vendor.drop(columns="resold"),
    )
    job = evaluate(bank, vendor, **BY_PART, score="old")
    assert_agrees(job.result, gain.Pooled(bank, vendor, "old"))
    assert [f.name for f in job.result.features if f.party == "initiator"] == ["old"]
    with_b = evaluate(bank[:3000], vendor, **BY_PART, score="old", columns="b").result
    assert [f.name for f in with_b.features if f.party == "initiator"] == ["old", "b"]


@thorough
def test_holding_out_by_time_is_holding_out_those_rows():
    bank, vendor = people(4000)
    month = np.where(bank.part == "test", 7 + bank.id % 2, 5 + bank.id % 2)
    dated = bank.drop(columns="part").assign(day=np.char.mod("2024-%02d-15", month))
    by_part = evaluate(bank, vendor, **BY_PART).result
    by_time = evaluate(dated, vendor, label="y", time="day", holdout_from="2024-Q3").result
    assert (by_time.holdout.fingerprint, by_time.gain.baseline) == (
        by_part.holdout.fingerprint,
        by_part.gain.baseline,
    )
    assert list(by_time.period_rows) == ["2024-05", "2024-06", "2024-07", "2024-08"]
    assert by_time.holdout.periods == ["2024-07", "2024-08"]


@thorough
def test_holding_out_by_id_keeps_a_person_whole_and_ignores_the_order_of_rows():
    bank, vendor = people(2000, match=1)
    twice = [
        pd.concat([side.assign(n=1), side.assign(n=2)])
        for side in (bank.drop(columns="part"), vendor)
    ]
    one = evaluate(
        bank.drop(columns="part").sample(frac=1, random_state=0), vendor, label="y"
    ).result.holdout
    two = evaluate(*twice, id=["id", "n"], person=["id", "n"], label="y").result.holdout
    assert (two.rows, two.bads) == (2 * one.rows, 2 * one.bads) and 540 < one.rows < 660


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param("shuffled", marks=thorough),
        pytest.param("copies", marks=thorough),
        "no features",
    ],
)
def test_worthless_data_shows_no_gain(kind):
    bank, vendor = people(6000, seed=3)
    vendor = {
        "shuffled": vendor.assign(id=np.random.default_rng(0).permutation(vendor.id)),
        "copies": bank[["id"]].assign(c=bank.a, d=stats.rankdata(bank.b)),
        "no features": bank[["id"]],
    }[kind]
    result = evaluate(bank, vendor, **BY_PART).result
    (model,) = result.gain.models
    assert (model.features, model.beyond_match.gain) == ([], 0)
    assert model.gain == result.gain.match.gain == pytest.approx(0, abs=0.002)
    assert sentences(result)[0].startswith("No gain was shown")


@thorough
def test_with_no_own_feature_the_baseline_is_a_coin():
    bank, vendor = people(4000)
    result = evaluate(bank[["id", "y", "part"]], vendor, **BY_PART).result
    assert result.gain.baseline.auc == 0.5 and result.gain.models[-1].low > 0.1


BANK, VENDOR = people(2000)
FEW_BADS = BANK.y & (BANK.y.cumsum() < 60)


@pytest.mark.parametrize(
    ("bank", "options", "error", "message"),
    [
        (
            BANK.assign(y=FEW_BADS | BANK.y & (BANK.part == "train")),
            {},
            RefusedError,
            "held-out part of this side's sample has 2. bad",
        ),
        (
            BANK.assign(y=BANK.y & (BANK.part == "test") | (BANK.id < 20)),
            {},
            RefusedError,
            "training part of this side's sample has 1. bad",
        ),
        (BANK.assign(old=600), {"score": "old"}, InputError, "'old' is constant"),
        (BANK.assign(old=["A", "B"] * 1000), {"score": "old"}, InputError, "column of numbers"),
        (BANK, {"score": "odl"}, InputError, "odl.*--score|--score.*odl"),
        (BANK, {"holdout_where": "part=tset"}, InputError, "part=tset holds out no row"),
        (BANK.assign(part="test"), {}, InputError, "holds out every row"),
        (BANK, {"holdout_where": "prat=test"}, InputError, "--holdout-where"),
        (BANK, {"holdout_where": None, "holdout": 1}, InputError, "holds out every row"),
        (BANK, {"holdout_where": None, "holdout_from": "2024-07"}, InputError, "--time"),
        (
            BANK.assign(day="2024-01-05"),
            {"holdout_where": None, "holdout_from": "soon", "time": "day"},
            InputError,
            "takes a period",
        ),
        (BANK.assign(w=4.75 - 3.75 * BANK.y), {}, InputError, "'w' must give .* --exclude w"),
        (
            BANK.assign(day="2026-01-05"),
            {"holdout_where": None, "holdout_from": "2026-W53", "time": "day"},
            InputError,
            "2026-W53 holds out no row",
        ),
        (BANK, {"person": "a"}, InputError, "--person names 'a', which is not in the key"),
        (BANK, {"label": None}, InputError, "needs the label"),
        (BANK, {"method": "open"}, InputError, "only with method"),
    ],
)
def test_what_the_own_file_shows_stops_the_job_before_it_connects(bank, options, error, message):
    job = attempt("evaluate", bank, VENDOR, **BY_PART | options)
    with pytest.raises(error, match=message):
        raise job.result
    assert not job.transcript.messages("initiator")


@pytest.mark.parametrize("withheld", ["gain", "bin-counts"])
def test_a_withheld_consent_is_named(withheld):
    allow = sorted({"vif", "gain", "bin-counts"} - {withheld})
    job = attempt("evaluate", BANK, VENDOR, **BY_PART, policy={"allow": allow})
    assert isinstance(job.answered, WithheldError) and isinstance(job.result, RefusedError)
    assert withheld in str(job.result) and "tags" not in job.transcript.kinds("participant")


def test_the_result_is_saved_and_opens_again(usual, tmp_path):
    result = fedscreen.Result(usual.result)
    result.save(tmp_path)
    stored = json.loads((tmp_path / "result.json").read_text())
    assert stored["job"] == "evaluate"
    assert stored["disclosed"] == ["gain", "bin-counts", "bin-edges", "exact-counts"]
    keys = {"features", "auc", "auc_matched", "ks", "gain", "low", "high"}
    assert stored["gain"]["models"][0].keys() >= keys
    assert fedscreen.Result.load(tmp_path).to_dict() == result.to_dict()
    with pytest.raises(InputError, match="Run `evaluate` again"):
        result.select(min_iv=0.1)


@thorough
def test_compare(tmp_path):
    bank, vendor = people(5000)
    weak = vendor[["id", "plan"]][:1500]
    jobs = {
        "acme": (bank, vendor),
        "weak": (bank.sample(frac=1, random_state=0), weak),
        "other rows": (bank[100:], weak),
        "other baseline": (bank.drop(columns="b"), weak),
    }
    for name, files in jobs.items():
        fedscreen.Result(evaluate(*files, **BY_PART).result).save(tmp_path / name)

    def said(*names):
        found = fedscreen.compare(
            [tmp_path / name / "result.json" for name in names], out=tmp_path / "all", lang="zh"
        )
        assert fedscreen.Result.load(tmp_path / "all").record == found.record
        return " ".join(sentences(found.record))

    alike = said("weak", "acme")
    assert (
        alike.startswith("acme shows the highest gain")
        and "Overlap between vendors is not measured" in alike
    )
    assert "differ" not in alike
    assert "held-out rows or labels differ between acme and: other rows" in said(
        "acme", "other rows"
    )
    assert "baseline differs between acme and: other baseline" in said("acme", "other baseline")
    with pytest.raises(InputError, match="would be lost"):
        fedscreen.compare([tmp_path / "acme", tmp_path / "weak"], out=tmp_path / "acme")
    with pytest.raises(InputError, match="not a result of `evaluate`"):
        fedscreen.compare([tmp_path / "acme", tmp_path / "all"])


@thorough
def test_a_strong_own_score_with_rare_bads():
    z, rng = normal("s c d", 12_000), np.random.default_rng(0)
    bank = people()[0][["id", "part"]].assign(
        s=z["s"], y=rng.random(12_000) < special.expit(-4.5 + 2.2 * z["s"] + z["c"])
    )
    vendor = bank[["id"]].assign(c=z["c"], d=z["s"] + 0.6 * z["d"])
    (*_, model) = evaluate(bank, vendor, **BY_PART, score="s").result.gain.models
    assert model.auc == pytest.approx(
        gain.Pooled(bank, vendor, "s").measures(len(model.features)).auc, abs=0.002
    )


@thorough
def test_people_who_carry_every_flag_are_ranked_riskiest():
    bank, rng = people()[0], np.random.default_rng(1)
    is_in_ring = rng.random(len(bank)) < 0.006
    flags = {f"f{i}": ((rng.random(len(bank)) < 0.05) | is_in_ring) * 1 for i in range(8)}
    bank["y"] = rng.random(len(bank)) < special.expit(
        -4.4 + 0.8 * bank.a + 0.5 * sum(flags.values()) + 3 * is_in_ring
    )
    model = evaluate(bank, bank[["id"]].assign(**flags), **BY_PART).result.gain.models[-1]
    plain = gain.Pooled(bank, bank[["id"]].assign(**{name: flags[name] for name in model.features}))
    assert len(model.features) > 5 and plain.order == model.features
    # With a hundred bads the cells add noise, which must be small beside the interval.
    assert abs(model.gain - plain.measures(len(model.features)).gain) < (model.high - model.low) / 6


def ten_vendor_features(rows):
    theirs = normal("k l m n o p q r s t", rows, 1)
    noise = 4 * np.random.default_rng(2).standard_normal(rows)
    return normal("a b", rows) | {"y": sum(list(theirs.values())[:7]) + noise > 2}, theirs


@pytest.mark.parametrize("run", [evaluate, screen])
@thorough
def test_the_traffic_on_woe_is_as_announced(run):
    job = run(*ten_vendor_features(20_000), label="y")
    (note,) = (note for note in job.notes if "traffic" in note)
    announced = float(note.split("about ")[1].split()[0])
    assert announced == pytest.approx(len(job.transcript.everything()) / 1e6, rel=0.08)
