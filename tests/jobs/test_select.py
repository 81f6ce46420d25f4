"""`select` gives what a new job would, or says that it cannot."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from parties import normal, screen

import fedscreen
from fedscreen import InputError, Result

ROWS = 6000
Z = normal("risk wealth a b c d noise", ROWS)
OURS = {
    "y": Z["risk"] + 0.6 * Z["wealth"] + 0.07 * Z["c"] + 0.2 * Z["d"] + Z["noise"] > 1.2,
    "day": [f"2024-0{1 + row // 2000}-01" for row in range(ROWS)],
    "own": Z["risk"],
    "worth": Z["wealth"],
}
THEIRS = {
    "score": Z["risk"] + 0.15 * Z["a"],
    "income": Z["wealth"] + 0.4 * Z["b"],
    "weak": Z["c"],
    "moving": Z["d"] + 0.2 * (np.arange(ROWS) // 2000),
    "plan": np.char.mod("P%d", (Z["risk"] + 2 * Z["b"]).clip(-3, 3) // 1),
}


@cache
def job(**options):
    return Result(screen(OURS, THEIRS, label="y", time="day", **options).result)


def column(result, key):
    return {feature.name: getattr(feature, key) for feature in result.record.features}


def marked(result):
    return {name for name, marks in column(result, "marks").items() if "needs-new-job" in marks}


def assert_alike(found, fresh, *keys):
    for key in ("iv", "psi", "bins", "noise_p", "iv_by_period", *keys):
        assert column(found, key) == column(fresh, key), key


def test_with_nothing_new_it_is_the_same_result():
    again = job().select()
    assert (again.record.features, again.record.steps) == (
        job().record.features,
        job().record.steps,
    )
    assert again.record.reselection.holds == ["vif", "vif_local", "vif_final"]
    assert [step.name for step in job().record.steps] == ["score", "income"]


@pytest.mark.parametrize("limit", [12, pytest.param(100, marks=pytest.mark.thorough)])
def test_a_looser_vif_limit_undoes_the_last_drops(limit):
    found, fresh = job().select(max_vif=limit), job(max_vif=limit)
    assert_alike(found, fresh, "kept", "vif", "vif_local")
    assert found.record.steps == fresh.record.steps and not marked(found)
    assert set(column(found, "vif_final").values()) == {None}
    assert found.select(max_vif=5).record.features == job().record.features


def test_a_limit_within_a_vifs_rounding_leaves_it_in_doubt():
    found = job().select(max_vif=job().record.steps[-1].vif)
    assert marked(found) == {"income"} and "income" not in found.selected


def test_a_feature_that_now_passes_is_kept_and_marked():
    found = job(min_iv=0.1).select(min_iv=0.005)
    assert column(job(min_iv=0.1), "reason")["moving"] == "iv" and "moving" in found.selected
    assert marked(found) == {"moving"} and column(found, "not_assessed_code")["moving"] == "new-job"
    assert column(found, "reason")["weak"] == "noise"
    assert_alike(found, job(min_iv=0.1), "vif")
    assert found.record.reselection.holds == ["vif", "vif_local"]
    assert "Only a new job can settle the VIF of: moving." in repr(found)


def test_when_a_feature_goes_the_figures_that_it_bore_on_go_too():
    found, fresh = job().select(max_psi=0.1), job(max_psi=0.1)
    assert_alike(found, fresh, "reason")
    assert column(found, "reason")["moving"] == "psi" and marked(found) == {"score", "income"}
    assert set(column(found, "vif").values()) == {None} and found.record.reselection.holds == []
    assert column(found, "vif_local")["worth"] == column(fresh, "vif_local")["worth"]


@pytest.mark.parametrize(
    "options",
    [
        {"bins": 6},
        pytest.param({"binning": "quantile", "bins": 5}, marks=pytest.mark.thorough),
        {"good_weight": 5},
    ],
)
@pytest.mark.thorough
def test_other_merges_are_a_new_jobs(options):
    found = job().select(**options)
    assert_alike(found, job(**options), "lift")
    assert ("worth" in marked(found)) == ("bins" in options)


@pytest.mark.thorough
def test_on_raw_values_other_bins_leave_the_vifs():
    found = job(values="raw").select(bins=4)
    assert_alike(found, job(values="raw", bins=4), "vif", "vif_local")
    assert marked(found) == {"income", "score"}, "another order of IVs might have spared them"


def test_cuts_among_the_fine_bins():
    edge = column(job(), "fine_bins")["income"][12].definition.high
    found = job().select(
        cuts={"income": [edge], "plan": [["P0", "P1", "P2", "P3"], ["P-1", "P-2"]]}
    )
    low = THEIRS["income"] <= edge
    assert [(b.rows, b.bads) for b in column(found, "bins")["income"]] == [
        (part.sum(), OURS["y"][part].sum()) for part in (low, ~low)
    ]
    assert len(column(found, "bins")["plan"]) == 3 and {"income", "plan"} <= marked(found)
    assert column(found.select(bins=9), "bins")["income"] == column(found, "bins")["income"]


def test_keeping_a_dropped_feature_puts_its_companion_in_doubt():
    assert {"own", "score"} <= marked(job().select(keep="score"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_vif": 4}, "stricter limit needs a new job"),
        ({"cuts": {"income": [0.123]}}, "would split the fine bin"),
        ({"cuts": {"plan": [["P9"]]}}, "no fine bin 'P9'"),
        ({"cuts": {"plan": [1]}}, "no cut points"),
        ({"keep": "nobody"}, "not among the features"),
    ],
)
def test_what_cannot_be_done_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        job().select(**options)


def test_a_result_of_0_1_takes_other_limits_but_no_other_bins():
    stored = Result.load(Path(__file__).parents[1] / "stored" / "1" / "screen.json")
    assert stored.select().selected == stored.selected
    assert stored.select(min_iv=99).selected == []
    with pytest.raises(InputError, match="no fine bins"):
        stored.select(bins=3)


def test_the_command_and_the_function(tmp_path):
    job().save(tmp_path / "first")
    command = [sys.executable, "-m", "fedscreen", "select", "first/result.json", "--out", "second"]
    done = subprocess.run(
        [*command, "--max-vif", "12", "--lang", "zh"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0 and "with no partner" in done.stdout
    assert "重新筛选" in (tmp_path / "second" / "report.html").read_text("utf-8")
    same = fedscreen.select(tmp_path / "first", max_vif=12, lang="zh")
    assert same.to_dict() == json.loads((tmp_path / "second" / "result.json").read_text("utf-8"))
    assert same.selected_by_party == {
        "initiator": ["own", "worth"],
        "participant": ["income", "moving", "plan"],
    }
