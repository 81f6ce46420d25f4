"""`compare` on results of `stability`."""

from datetime import date

import numpy as np
import oracle
import pandas as pd
import pytest
from parties import normal, stability
from reports import frozen

import fedscreen
from fedscreen import Result
from fedscreen.errors import InputError
from fedscreen.party import quota
from fedscreen.report.jobs import sentences

REFERENCE = pd.DataFrame(normal("income age debt", 3000))


def feed(*months, seed, **shifts):
    """Only the last month is shifted."""
    parts = [pd.DataFrame(normal("income age debt", 800, seed + n)) for n in months]
    parts[-1] += pd.Series(shifts).reindex(REFERENCE.columns, fill_value=0)
    return pd.concat(
        part.assign(day=f"2024-{n:02}-09") for n, part in zip(months, parts, strict=True)
    )


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    feeds = {
        "steady": feed(2, 3, seed=10),
        "watched": feed(2, 3, seed=20, age=0.42),
        "shifted": feed(2, 3, seed=30, income=0.8),
        "broken": feed(2, 3, seed=40, income=1.5).drop(columns="debt"),
        "stale": feed(1, seed=50),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quota, "today", lambda: date(2024, 4, 3))
        options = {name: {"time": "day"} for name in feeds}
        options["stale"]["history"] = tmp_path_factory.mktemp("stale") / "history.json"
        stability(REFERENCE, feeds["stale"], **options["stale"])
        return {
            name: Result(stability(REFERENCE, table, **options[name]).result)
            for name, table in feeds.items()
        }


def test_partners_and_features_come_worst_first(results):
    both = fedscreen.compare(results)
    partners = both.tables["partners"].to_dict()
    assert partners["partner"] == ["stale", "broken", "shifted", "watched", "steady"]
    assert partners["period"] == ["2024-01", *["2024-03"] * 4]
    worst = both.features.select("partner", "name", "band").texts()[:4]
    assert worst == [
        ["broken", "income", "shifted"],
        ["shifted", "income", "shifted"],
        ["broken", "debt", "not compared"],
        ["watched", "age", "watch"],
    ]
    assert sentences(both.record)[:2] == [
        "3 of 5 partners need attention: stale, broken, shifted.",
        "Shifted at more than one partner: income.",
    ]


def test_the_grid_has_each_partners_latest_psi(results):
    grid = fedscreen.compare(results).tables["psi_by_partner"].to_pandas().set_index("partner")
    latest = feed(2, 3, seed=30, income=0.8).income[800:]
    cuts = np.quantile(REFERENCE.income, np.arange(1, 10) / 10, method="inverted_cdf")
    counts = [np.bincount(np.searchsorted(cuts, x)) for x in (REFERENCE.income, latest)]
    assert grid.loc["shifted", "psi:income"] == pytest.approx(oracle.divergence(*counts), abs=1e-5)
    assert np.isnan(grid.loc["broken", "psi:debt"])


def test_it_is_saved_in_both_languages_and_opens_again(results, tmp_path):
    for name in ("steady", "watched"):
        results[name].save(tmp_path / name)
    folders = [tmp_path / "steady", tmp_path / "watched"]
    both = fedscreen.compare(folders, out=tmp_path / "all", lang="zh")
    assert sentences(both.record) == ["No feature shifted at any of 2 partners."]
    assert Result.load(tmp_path / "all").record == both.record
    assert "各合作方的 PSI" in (tmp_path / "all" / "report.html").read_text("utf-8")
    fedscreen.compare(results, out=tmp_path / "all", lang="zh")


def test_results_of_different_jobs_are_refused(results):
    with pytest.raises(InputError, match="'odd' is not a result of `stability`"):
        fedscreen.compare(results | {"odd": Result(frozen("evaluate"))})
