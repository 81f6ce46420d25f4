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

from fedscreen.protocols.matrix import woe_builders
from fedscreen.stats import logistic


def is_joined(job):
    return "joined rows" in job.transcript.kinds("participant")


def assert_traffic_as_announced(job):
    (note,) = (note for note in job.notes if "traffic" in note)
    sizes = [1e6 * int(size) for size in re.findall(r"(\d+) MB", note)]
    assert 0.9 * sizes[0] < len(job.transcript.everything()) < 1.2 * sizes[-1]


@pytest.mark.parametrize("match", ["hidden", pytest.param("cover", marks=pytest.mark.thorough)])
def test_the_gain_agrees_with_plaintext(match):
    bank, vendor = people(6_000)
    vendor = among_strangers(vendor, 12 if match == "hidden" else 60)
    job = evaluate(
        bank, vendor, match=match, **BY_PART, **{"cover": 10} if match == "cover" else {}
    )
    assert is_joined(job)
    assert_traffic_as_announced(job)
    if match == "hidden":
        assert_agrees(job.result, gain.Pooled(bank, vendor))
    else:  # bins come from the covered rows
        assert_agrees(job.result, gain.OnBinsOf(job, bank, vendor))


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
