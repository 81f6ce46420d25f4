"""Public credit data, against answers computed on the pooled files."""

import json

import oracle
import pandas as pd
import pytest
import scorecard
from oracle import assert_vifs
from parties import evaluate, screen, stability

pytestmark = pytest.mark.thorough
QUANTILES = {"match": "shared", "binning": "quantile", "values": "raw"}


def expected(folder, job=None):
    answers = json.loads((folder / "expected.json").read_text())
    return answers[job] if job else answers


def assert_screening(job, answers):
    assert job.result.matched_rows == answers["matched_rows"]
    assert_vifs(job, "vif", answers["vif"])
    assert job.steps == [name for name, _ in answers["steps"]]
    assert_vifs(job, "steps", dict(answers["steps"]))


@pytest.mark.parametrize(
    ("method", "output"), [("sealed", "vif"), ("open", "correlation"), ("regression", "regression")]
)
def test_taiwan(real_data, method, output):
    folder = real_data / "taiwan"
    job = screen(
        folder / "bank.csv",
        folder / "vendor.csv",
        exclude="default",
        method=method,
        policy={"allow": [output]},
    )
    assert_screening(job, expected(folder))
    assert_vifs(job, "vif_local", expected(folder)["vif_local"])


def test_taiwan_iv(real_data):
    folder = real_data / "taiwan"
    job = screen(folder / "bank.csv", folder / "vendor.csv", label="default", **QUANTILES)
    assert job.values("iv") == pytest.approx(expected(folder)["iv"], abs=1e-12)


def assert_vifs_of_those_that_pass(job, folder):
    """The stored steps are of an earlier rule, with no test for noise and no heed to IV."""
    rows = pd.read_csv(folder / "bank.csv").merge(pd.read_csv(folder / "vendor.csv"), on="id")
    columns = {name: oracle.pooled(rows[name]) for name in job.values("vif")}
    assert job.result.matched_rows == len(rows) and len(columns) > 10
    assert_vifs(job, "vif", oracle.vifs(columns))
    assert job.steps == oracle.stepwise(columns, ivs=job.values("iv"))[0]


def test_german(real_data):
    folder = real_data / "german"
    job = screen(
        folder / "bank.csv", folder / "vendor.csv", label="creditability", bad="bad", **QUANTILES
    )
    assert_vifs_of_those_that_pass(job, folder)
    assert job.values("iv") == pytest.approx(expected(folder)["iv"], abs=1e-12)


def test_lending_club_screening(real_data):
    folder = real_data / "lendingclub"
    job = screen(
        folder / "bank.csv", folder / "vendor.csv", label="loan_status", time="issue_d", **QUANTILES
    )
    assert_vifs_of_those_that_pass(job, folder)
    assert_vifs(job, "vif", expected(folder, "screen")["vif"])
    for key in ("iv", "psi"):
        assert job.values(key) == pytest.approx(expected(folder, "screen")[key], abs=1e-12)


def test_lending_club_stability(real_data):
    folder = real_data / "lendingclub"
    job = stability(folder / "development.csv", folder / "partner.csv", time="issue_d")
    for name, answer in expected(folder, "stability").items():
        assert job[name].psi == pytest.approx(answer["psi"], abs=1e-5, rel=0)
        assert job[name].periods == pytest.approx(answer["periods"], abs=1e-5, rel=0)


def test_twenty_sealed_runs_give_the_same_numbers(real_data, real_secrets):
    files = real_data / "taiwan" / "bank.csv", real_data / "taiwan" / "vendor.csv"
    first, *others = (screen(*files, exclude="default").result for _ in range(20))
    assert all((run.features, run.steps) == (first.features, first.steps) for run in others)


@pytest.mark.parametrize(
    ("name", "options", "before", "after"),
    [
        ("taiwan", {"label": "default"}, 0.753, 0.766),
        (
            "lendingclub",
            {"label": "loan_status", "time": "issue_d", "holdout_from": "2018-07"},
            0.687,
            0.711,
        ),
    ],
)
def test_the_gain_is_near_that_of_the_plaintext_study(real_data, name, options, before, after):
    """The study had other bins, and for Taiwan other held-out rows."""
    found = evaluate(
        real_data / name / "bank.csv", real_data / name / "vendor.csv", **options
    ).result.gain
    model = found.models[-1]
    assert found.baseline.auc_matched == pytest.approx(before, abs=0.02) and model.is_shown
    assert (
        abs(model.auc_matched - found.baseline.auc_matched - (after - before))
        < (model.high - model.low) / 2
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("taiwan", {"label": "default"}),
        ("lendingclub", {"label": "loan_status", "exclude": ["emp_length"]}),
    ],
)
def test_woe_vifs(real_data, name, options):
    bank = pd.read_csv(real_data / name / "bank.csv")
    vendor = pd.read_csv(real_data / name / "vendor.csv")
    job = screen(bank, vendor, max_vif=2.5, **options)
    rows = bank.merge(vendor)
    woes = {n: scorecard.job_woes(job[n], rows[n]) for n in job.values("vif")}
    steps, final = oracle.stepwise(woes, 2.5, ivs=job.values("iv"))
    assert job.steps == steps and steps
    assert_vifs(job, "vif", oracle.vifs(woes))
    assert_vifs(job, "vif_final", final)
