"""Whole jobs against a far longer file, for which the estimate takes the join."""

import re

import gain
import numpy as np
import oracle
import pandas as pd
import pytest
import scorecard
from gain import BY_PART, assert_agrees, people
from joining import always_join, among_strangers
from oracle import assert_vifs
from parties import evaluate, normal, screen
from scipy import stats

from fedscreen.protocols.matrix import woe_builders
from fedscreen.stats import logistic


def is_joined(job):
    return "padded entries" in job.transcript.kinds("initiator")


def woes_of(feature, values, label, is_counted=True):
    """Each row's WOE under the result's bins, whose counts must be those of the counted rows."""
    bin_of = pd.Series(-1, values.index)
    for number, merged in enumerate(feature.bins):
        fine = [feature.fine_bins[index] for index in merged.fine]
        for part in (*fine, *(stray for each in fine for stray in each.strays)):
            if part.kind == "other":
                bin_of[values.notna() & (bin_of < 0)] = number
            else:
                bin_of[oracle.in_bin(values, part)] = number
    for number, merged in enumerate(feature.bins):
        is_in = (bin_of == number) & is_counted
        assert (merged.rows, merged.bads) == (is_in.sum(), label[is_in].sum()), feature.name
    return bin_of.map(dict(enumerate(merged.woe for merged in feature.bins))).fillna(0)


def bar(feature, candidates):
    kinds = [fine.kind for fine in feature.fine_bins]
    ordered = kinds.count("value") if feature.kind == "number" else 0
    freedom = len(kinds) - 1 if ordered <= 2 else 1.4 * np.log(ordered) + len(kinds) - ordered
    return stats.chi2.isf(0.025 / candidates, freedom)


def assert_gain_agrees(job, bank, vendor):
    """With plaintext on the result's own bins, for data that `gain.Pooled` could not bin."""
    rows = bank.merge(vendor.assign(matched=True), how="left", on="id")
    pooled = object.__new__(gain.Pooled)
    pooled.label = rows["y"].to_numpy(bool)
    pooled.is_held = (rows["part"] == "test").to_numpy()
    pooled.is_matched = rows["matched"].notna().to_numpy()
    fits = pooled.is_matched & ~pooled.is_held
    columns = {"initiator": {}, "participant": {}}
    for feature in job.result.features:
        is_own = feature.party == "initiator"
        if feature.bins:
            is_counted = ~pooled.is_held if is_own else fits
            woes = woes_of(feature, rows[feature.name], rows["y"], is_counted)
            if len(feature.bins) > 1 and (is_own or feature.reason in (None, "vif", "no-gain")):
                columns[feature.party][feature.name] = woes
    pooled.own, pooled.theirs = map(pd.DataFrame, columns.values())
    pooled.odds = gain.baseline_odds(pooled.own, pooled.label, ~pooled.is_held)
    with_match = pooled.own.assign(matched=pooled.is_matched * 1.0)
    pooled.match_odds = gain.baseline_odds(with_match, pooled.label, ~pooled.is_held)
    bars = {name: bar(job[name], candidates=vendor.shape[1] - 1) for name in pooled.theirs}
    inputs = pooled.own, pooled.theirs, pooled.match_odds, pooled.label, rows["id"]
    pooled.order, _, pooled.step = gain.forward(*(each[fits] for each in inputs), bars)
    models = job.result.gain.models
    assert models[-1].features == pooled.order and len(pooled.order) > 1
    for model in models:
        assert model.auc == pytest.approx(pooled.measures(len(model.features)).auc, abs=0.002)


def assert_traffic_as_announced(job):
    (note,) = (note for note in job.notes if "traffic" in note)
    sizes = [1e6 * int(size) for size in re.findall(r"(\d+) MB", note)]
    assert 0.9 * sizes[0] < len(job.transcript.everything()) < 1.2 * sizes[-1]


def test_the_gain_agrees_with_plaintext():
    bank, vendor = people(6_000)
    vendor = among_strangers(vendor, 12)
    job = evaluate(bank, vendor, **BY_PART)
    assert is_joined(job)
    assert_traffic_as_announced(job)
    assert_agrees(job.result, gain.Pooled(bank, vendor))


@pytest.mark.thorough
def test_a_covered_match_is_joined_too():
    bank, vendor = people(6_000)
    job = evaluate(bank, among_strangers(vendor, 60), match="cover", cover=10, **BY_PART)
    assert is_joined(job) and job.result.match.cover.ratio < 25
    assert_traffic_as_announced(job)
    assert_gain_agrees(job, bank, vendor)


@pytest.fixture(params=[("taiwan", "default"), ("lendingclub", "loan_status")], ids=lambda p: p[0])
def public(request, real_data, tmp_path):
    """Both files, and the vendor's among a hundred times as many strangers."""
    name, label = request.param
    bank, vendor = (pd.read_csv(real_data / name / f"{side}.csv") for side in ("bank", "vendor"))
    bank = bank.drop(columns="issue_d", errors="ignore").rename(columns={label: "y"})
    among_strangers(vendor, 100).to_parquet(tmp_path / "vendor.parquet")
    return bank, vendor, tmp_path / "vendor.parquet"


@pytest.mark.thorough
def test_counts_vifs_and_drops_on_public_data(public):
    bank, vendor, long_file = public
    job = screen(bank, long_file, label="y", max_vif=2.5)
    rows = bank.merge(vendor)
    assert is_joined(job) and job.result.matched_rows == len(rows)
    woes = {name: woes_of(job[name], rows[name], rows["y"]) for name in job.values("vif")}
    steps, final = oracle.stepwise(woes, 2.5, ivs=job.values("iv"))
    assert job.steps == steps and steps
    assert_vifs(job, "vif", oracle.vifs(woes))
    assert_vifs(job, "vif_final", final)


@pytest.mark.thorough
def test_counts_entry_and_auc_on_public_data(public):
    bank, vendor, long_file = public
    bank["part"] = np.where(bank["id"] % 10 < 3, "test", "train")
    job = evaluate(bank, long_file, **BY_PART)
    assert is_joined(job)
    assert_gain_agrees(job, bank, vendor)


@pytest.mark.thorough
def test_equal_files_are_not_joined():
    assert not is_joined(evaluate(*people(1_500), **BY_PART))


@pytest.mark.thorough
def test_a_wide_offer_in_sections_gives_the_plaintext_vifs_and_drops_a_copy(monkeypatch):
    """Some features go into slots, one is kept, and a text has more bins than any number."""
    always_join(monkeypatch, section_rows=2_000)
    rng = np.random.default_rng(0)
    rows = 5_000
    z = normal("a b c d e noise", rows)
    bank = pd.DataFrame({"id": range(rows), "a": z["a"].round(), "b": z["b"]})
    bank["y"] = z["a"] + z["b"] + z["c"] + z["d"] + z["e"] + 2 * z["noise"] > 1.5
    vendor = pd.DataFrame(normal(" ".join(f"junk{i}" for i in range(70)), rows)).assign(
        copy=bank["a"],
        c=np.where(rng.random(rows) < 0.1, np.nan, z["c"]),
        echo=z["c"] + 0.05 * z["e"],
        kept=z["d"],
        branch=np.char.mod("B%d", (z["e"].argsort().argsort() * 40) // rows),
        id=range(rows),
    )[500:]
    job = screen(bank, among_strangers(vendor, 3), label="y", keep="kept", max_vif=3)
    pooled = bank.merge(vendor)
    woes = {name: scorecard.job_woes(job[name], pooled[name]) for name in job.values("vif")}
    assert set(woes) >= {"a", "b", "copy", "c", "echo", "kept", "branch"} and len(woes) < 20
    assert len({"a", "copy"} & set(job.steps)) == len({"c", "echo"} & set(job.steps)) == 1
    left = {name: column for name, column in woes.items() if name not in job.steps}
    assert_vifs(job, "vif_final", oracle.vifs(left))
    assert_traffic_as_announced(job)


@pytest.mark.thorough
def test_both_builders_choose_alike_from_a_wide_offer_and_thinned_rows(monkeypatch):
    monkeypatch.setattr(woe_builders, "_CURVATURE_ROWS", 1_500)
    bank, vendor = people(9_000)
    junk = normal(" ".join(f"junk{i}" for i in range(70)), len(vendor))
    vendor = pd.concat([pd.DataFrame(junk, vendor.index), vendor], axis=1)
    options = BY_PART | {"exact": False, "noise_seed": b"alike"}
    looked_up = evaluate(bank, vendor, **options)
    always_join(monkeypatch, section_rows=5_000)
    joined, again = (evaluate(bank, vendor, **options) for _ in range(2))
    assert is_joined(joined) and not is_joined(looked_up)
    assert joined.result.features == looked_up.result.features == again.result.features
    for ours, theirs in zip(joined.result.gain.models, looked_up.result.gain.models, strict=True):
        assert len(ours.features) == 3 and ours.auc == pytest.approx(theirs.auc, abs=0.0011)
    assert [m.auc for m in joined.result.gain.models] == [m.auc for m in again.result.gain.models]


@pytest.mark.parametrize("most", [10, 333, 10**6])
def test_curvature_rows_stay_within_their_cap_and_stand_for_the_weights(most):
    odds = np.random.default_rng(0).normal(-2, 1.5, 5_000)
    weights = np.exp(odds) / (1 + np.exp(odds)) ** 2
    taken, total = logistic.curvature_rows(odds, np.arange(5_000, dtype=np.uint64), most)
    assert taken.sum() == min(most, round(weights.sum() / weights.max()))
    assert total == pytest.approx(weights.sum())
    assert odds[taken].mean() == pytest.approx(np.average(odds, weights=weights), abs=0.03)
