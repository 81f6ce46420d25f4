"""`transform` and `export` against the counts of real jobs, on awkward data and on public data."""

import json
import sqlite3
import unicodedata
from contextlib import closing
from copy import deepcopy
from functools import cache
from pathlib import Path

import duckdb
import exports
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from exports import FORMS, assert_counts_are_the_reports, by_duckdb, by_pandas, by_sqlite
from parties import Notes, evaluate, normal, screen, stability

import fedscreen
from fedscreen import InputError, Result, cli
from fedscreen.jobs.export import as_sql

STORED = Path(__file__).parents[1] / "stored" / "1"
ROWS = 3000
HOSTILE = "x\"; DROP TABLE t; --'\\ {0} %s ?"
SPELLINGS = [  # those of one level stand together
    ["own", " own", "own\u3000", "\town\r\n", '="own"'],
    ["Own"],
    ["by rent", "by\u00a0rent"],
    ["by  rent"],
    ["café", unicodedata.normalize("NFD", "café")],
    ["12个月", "１２个月"],
    ["007", '="007"'],
    ["7"],
    ["1-2"],
    ["E5"],
    ["1E999"],
    ["O'Brien'); DROP TABLE applications; --\\"],
    ['a"b\n/* \x1b[2J'],
    ["other"],
    ["-999", "-999.0"],
    [None, "", " ", "n/a", "NULL", "Inconnué"],
]
ONE_OF_EACH = [by_pandas, by_duckdb, by_sqlite]


@cache
def awkward():
    """The lender's and the vendor's rows, of the same people. Every feature bears on the label."""
    rng = np.random.default_rng(0)
    level = rng.integers(len(SPELLINGS), size=ROWS)
    z = normal("amount single rare count theirs flag", ROWS)
    odds = sum(z.values()) / 2 + level / 4 - 2
    ours = pd.DataFrame(
        {
            "id": np.arange(ROWS),
            "y": (rng.logistic(size=ROWS) < odds).astype(int),
            HOSTILE: [SPELLINGS[i][rng.integers(len(SPELLINGS[i]))] for i in level],
            "amount": z["amount"],
            "single": z["single"].round(1).astype(np.float32),
            "rare": z["rare"].round(2),
            "zip": np.array(["01", "02", "30"])[np.digitize(z["count"], [-0.5, 0.5])],
            "flag": z["flag"] > 0,
        }
    )
    for start, value in enumerate([np.nan, -999, np.inf, -np.inf, -1]):
        ours.loc[start::50, "amount"] = value
    ours.loc[:3, "rare"] = np.nan  # too few for bins of their own, as are the next
    ours.loc[4:8, "rare"] = -999
    ours.loc[:2, HOSTILE] = "seldom"
    theirs = pd.DataFrame({"id": ours["id"], "amount": z["theirs"].round(1)})
    theirs["count"] = np.digitize(z["count"], [-1, 0, 1])
    theirs.loc[::10, "amount"] = np.nan
    return ours, theirs


@cache
def screened(**options):
    ours, theirs = awkward()
    reading = {"special": -999, "text": "zip", "missing": ("amount=-1", f"{HOSTILE}=inconnué")}
    job = screen(ours, theirs, label="y", min_iv=0, max_vif=1000, **reading, **options)
    return Result(job.result)


def joined():
    ours, theirs = awkward()
    return ours.merge(theirs.rename(columns={"amount": "participant:amount"}))


@pytest.mark.parametrize("form", FORMS)
def test_awkward_rows_fall_where_the_report_counted_them(form):
    rows = joined()
    if form is by_sqlite:  # which has no 32-bit numbers
        rows["single"] = rows["single"].astype(str).astype(float)
    woes = form(screened(), rows)
    assert list(woes.columns) == screened().selected == list(rows.columns[2:])
    assert_counts_are_the_reports(screened(), woes, rows["y"])


@pytest.mark.parametrize("form", ONE_OF_EACH)
def test_every_spelling_of_a_level_is_that_level(form):
    """Here each level has a bin, so that no mistake can hide in a group."""
    result = screened(binning="quantile")
    rows = joined()
    woes = form(result, rows)
    assert_counts_are_the_reports(result, woes[[HOSTILE]], rows["y"])
    assert woes[HOSTILE].nunique() == len(SPELLINGS)


@pytest.mark.parametrize("form", ONE_OF_EACH)
def test_numbers_stored_as_text_and_levels_stored_as_numbers(form):
    rows = joined().drop(columns=HOSTILE).assign(**{HOSTILE: "own"})
    retyped = rows.assign(
        amount=[f" {number!r}" for number in rows["amount"]],
        single=rows["single"].astype(str),
        rare=["NA" if np.isnan(n) else f"{100 * n:.0f}%" for n in rows["rare"]],
        zip=rows["zip"].astype(float),
        flag=rows["flag"].astype(str),
    )
    assert_counts_are_the_reports(
        screened(), form(screened(), retyped).drop(columns=HOSTILE), rows["y"]
    )


@pytest.mark.parametrize("form", ONE_OF_EACH)
def test_a_cut_belongs_to_the_bin_below_and_what_was_never_counted_is_neutral(form):
    result = screened()
    feature = next(f for f in result.record.features if f.name == "amount")
    first, second = feature.bins[:2]
    cut = first.definition.high
    rows = joined()[:3].assign(
        amount=[cut, np.nextafter(cut, np.inf), -np.inf],
        zip=["unseen", None, "-999"],
        count=[np.nan, -999, np.nan],
    )
    woes = form(result, rows)
    assert woes["amount"].tolist() == [first.woe, second.woe, first.woe]
    assert woes["zip"].tolist() == woes["count"].tolist() == [0, 0, 0]


@pytest.mark.parametrize("form", ONE_OF_EACH)
def test_a_row_that_cannot_have_matched_is_not_taken_for_a_blank(form):
    blank = screened().record.features[-2].bins[-1]
    rows = joined()[:2].assign(**{"participant:amount": np.nan, "count": [1, np.nan]})
    assert blank.kind == "missing" and blank.woe
    assert form(screened(), rows)["participant:amount"].tolist() == [blank.woe, 0]


def test_what_cannot_be_read_is_never_given_a_weight():
    result = screened(binning="quantile")
    rows = joined()[:4].assign(rare=["1.2.3", "3-4", "soon", "E5"], **{HOSTILE: 7})
    for form in (by_duckdb, by_sqlite):
        assert form(result, rows)[["rare", HOSTILE]].isna().all(axis=None)
    with pytest.raises(InputError, match="'rare' held numbers"):
        result.transform(rows[["rare"]])
    with pytest.raises(InputError, match="7 could be several levels"):
        result.transform(rows[[HOSTILE]])
    with pytest.raises(InputError, match="'soon' is not a number"):
        result.transform(pd.DataFrame({"rare": ["1", "2", "soon"]}))
    declared = result.transform(pd.DataFrame({"rare": ["1", "soon", None]}), missing="soon")
    assert declared["rare"][1] == declared["rare"][2] != declared["rare"][0]


@cache
def with_the_vendors_words(allow=("bin-counts", "bin-edges", "exact-counts", "vif")):
    ours, theirs = awkward()
    theirs = theirs.fillna({"amount": -9}).rename(columns={"amount": "score"})
    theirs["count"] = np.array(["none", "few", "many", "no record"])[theirs["count"]]
    theirs["count"] = theirs["count"].replace("none", "-9")  # a level, as the column is text
    reading = {"missing": ("-9", "count=no record")}
    job = screen(
        ours[["id", "y"]], theirs, label="y", min_iv=0, peer=reading, policy={"allow": allow}
    )
    return Result(job.result), ours[["id", "y"]].merge(theirs)


@pytest.mark.parametrize("form", ONE_OF_EACH)
def test_the_vendors_own_words_for_a_blank_are_blanks(form):
    result, rows = with_the_vendors_words()
    assert [f.missing_words for f in result.record.features] == [("-9",), ("no record",)]
    assert_counts_are_the_reports(result, form(result, rows), rows["y"])


def test_the_words_outlast_a_new_selection():
    result, rows = with_the_vendors_words()
    again = result.select(bins=3)
    assert_counts_are_the_reports(again, by_pandas(again, rows), rows["y"])


def test_the_vendors_words_need_its_consent_to_bin_edges():
    result, _ = with_the_vendors_words(allow=("bin-counts", "exact-counts", "vif"))
    assert [f.missing_words for f in result.record.features] == [None, None]


def test_a_result_that_lacks_the_vendors_words_asks_for_them():
    result, rows = with_the_vendors_words()
    earlier = Result(deepcopy(result.record))
    for feature in earlier.record.features:
        feature.missing_words = None
    with pytest.raises(InputError, match="counted as a blank in 'score'"):
        earlier.transform(rows)
    told = earlier.transform(rows, missing=["-9", "count=no record"])
    assert told.equals(result.transform(rows))


def test_a_baseline_takes_a_results_folder(tmp_path):
    (tmp_path / "result.json").write_text(json.dumps(screened().to_dict()))
    frozen = fedscreen.baseline(tmp_path, party="participant")
    assert [feature.name for feature in frozen.features] == ["amount", "count"]


def test_a_column_that_sqlite_lacks_is_an_error_and_not_a_string():
    with pytest.raises(pd.errors.DatabaseError, match="no such column"):
        by_sqlite(screened(), joined().drop(columns="zip"))


@pytest.mark.thorough
def test_each_database_reads_back_the_number_that_was_written():
    rng = np.random.default_rng(0)
    numbers = [*rng.normal(size=20_000).round(6).tolist(), 0.1 + 0.2, 5e-324, 2.0**53, -1e300]
    query = "VALUES " + ", ".join(f"({as_sql._double(number)})" for number in numbers)
    with closing(sqlite3.connect(":memory:")) as sqlite:
        for database in (sqlite, duckdb):
            assert [number for (number,) in database.execute(query).fetchall()] == numbers


def test_the_json_gives_the_reports_counts_in_bins_that_hold_their_lower_end():
    rows = joined()
    rows["single"] = rows["single"].astype(str).astype(float)
    rows["amount"] = rows["amount"].replace(-1, np.nan)
    woes = exports.by_json(screened(), rows).drop(columns=HOSTILE)
    assert_counts_are_the_reports(screened(), woes, rows["y"])


def test_a_name_that_both_sides_use_is_never_guessed():
    result = screened()
    ours, theirs = awkward()
    both = result.transform(joined())
    with pytest.raises(InputError, match="Both sides have a feature 'amount'"):
        result.transform(theirs)
    assert result.transform(ours).equals(both[result.selected_by_party["initiator"]])
    for form, table in ((by_pandas, theirs), (by_pandas, joined()), (by_sqlite, theirs)):
        woes = form(result, table, party="participant")
        assert list(woes.columns) == ["amount", "count"]
        assert woes["amount"].equals(both["participant:amount"])


@pytest.mark.thorough
def test_names_that_differ_only_in_case_stay_apart():
    z = normal("a b e", 1000)
    ours = pd.DataFrame({"id": range(1000), "Age": z["a"], "y": sum(z.values()) > 0})
    theirs = pd.DataFrame({"id": range(1000), "age": z["b"]})
    result = Result(screen(ours, theirs, label="y").result)
    assert list(result.transform(ours).columns) == ["Age"]
    rows = ours.merge(theirs.rename(columns={"age": "participant:age"}))
    assert_counts_are_the_reports(result, by_sqlite(result, rows), rows["y"])


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_column_with_no_type_is_blank_and_one_of_lists_is_refused(library):
    woes = screened().transform(library({"rare": [None], HOSTILE: [None]}))
    blanks = screened().transform(pd.DataFrame({"rare": [np.nan], HOSTILE: [""]}))
    assert pa.table(woes).to_pydict() == blanks.to_dict("list")
    with pytest.raises(InputError, match="neither numbers nor text"):
        screened().transform(library({"zip": [[1, 2]]}))


def test_a_pandas_table_keeps_its_index_and_may_be_empty():
    rows = joined().set_index("id")[::-1].rename(columns={"rare": "RARE"})
    woes = screened().transform(rows.astype({"count": "category", "zip": "category"}))
    assert woes.index.equals(rows.index)
    assert_counts_are_the_reports(screened(), woes, rows["y"])
    assert screened().transform(rows[:0]).shape == (0, len(woes.columns))


@pytest.mark.thorough_after(1)
@pytest.mark.parametrize(
    "options", [{"binning": "quantile", "match": "shared"}, {"cuts": {"rare": [-5, -3, 0, 0.01]}}]
)
def test_bins_that_were_never_merged(options):
    """Single values with "other" beside them, and intervals too thin to stand."""
    ours, theirs = awkward()
    ours = ours[["id", "y", "rare"]]
    theirs = theirs[["id", "count"]].astype({"count": float})
    theirs.loc[:4, "count"] = [0.5, 0.5, 9, 9, np.nan]
    result = Result(screen(ours, theirs, label="y", **options).result)
    rows = ours.merge(theirs)
    for form in (*ONE_OF_EACH, exports.by_json):
        assert_counts_are_the_reports(result, form(result, rows), rows["y"])


def test_bins_that_were_selected_again():
    result = screened().select(bins=2)
    assert_counts_are_the_reports(result, result.transform(joined()), joined()["y"])


@cache
def evaluated(allow=("gain", "bin-counts", "bin-edges", "exact-counts")):
    z = normal("a b c d e", 4000)
    ours = {"id": range(4000), "a": z["a"], "y": z["a"] + 2 * z["b"] + 0.4 * z["c"] + z["e"] > 0}
    theirs = pd.DataFrame({"id": range(4000), "a": z["b"], "c": z["c"], "d": z["d"]})[500:]
    theirs.loc[z["e"][500:] > 1.2, ["a", "c", "d"]] = np.nan  # people of whom it knows nothing
    job = evaluate(pd.DataFrame(ours), theirs, label="y", policy={"allow": allow})
    return Result(job.result), theirs.assign(y=ours["y"][500:])


def test_of_an_evaluation_only_the_features_to_buy_are_taken():
    result, theirs = evaluated()
    assert [len(model.features) for model in result.record.gain.models] == [1, 2]
    assert result.record.gain.has_blank_rows
    assert result.selected_by_party == {"initiator": ["a"], "participant": ["a"]}
    woes = result.transform(theirs.rename(columns={"a": "participant:a"}))
    assert list(woes.columns) == ["participant:a"]
    assert_counts_are_the_reports(result, woes, theirs["y"])


def test_monitoring_follows_from_the_features_that_were_bought():
    result, theirs = evaluated()
    frozen = fedscreen.baseline(result, party="participant")
    assert [feature.name for feature in frozen.features] == ["a"]
    feed = pd.concat([theirs.assign(day="2024-01"), theirs.assign(day="2024-02", a=theirs.a + 1)])
    job = stability(frozen, feed.drop(columns=["id", "y"]), time="day")
    assert job["a"].period_bands == {"2024-01": "stable", "2024-02": "shifted"}
    assert job["a"].periods["2024-01"] < 0.005


@pytest.mark.thorough
def test_without_bin_edges_the_vendors_features_are_absent_for_a_reason():
    result, theirs = evaluated(allow=("gain", "bin-counts", "exact-counts"))
    notes = Notes([""])
    content = json.loads(fedscreen.export(result, format="json", observer=notes))
    assert [feature["name"] for feature in content["features"]] == ["a"]
    assert content["left_out"][0]["name"] == "participant:a"
    assert "participant:a. The vendor did not disclose" in notes[-1]
    assert "bin-edges" in fedscreen.export(result, format="sql", observer=notes)
    both = theirs.assign(**{"participant:a": 0})
    assert list(result.transform(both, observer=notes).columns) == ["a"] and len(notes) == 4
    for call in (
        lambda: result.transform(theirs, party="participant"),
        lambda: fedscreen.export(result, format="sql", party="participant"),
        lambda: fedscreen.baseline(result, party="participant"),
    ):
        with pytest.raises(InputError, match="add bin-edges"):
            call()


def test_the_command_pipes_only_the_export_and_spares_results(tmp_path, capsys):
    path = tmp_path / "result.json"
    path.write_text(json.dumps(screened().to_dict()))
    cli.run(["export", str(path), "--format", "sql"])
    cli.run(["export", str(path), "--format", "sql", "--out", str(tmp_path / "woe.sql")])
    query = (tmp_path / "woe.sql").read_bytes().decode()
    assert capsys.readouterr().out == f"{query}Wrote {tmp_path / 'woe.sql'}\n"
    with pytest.raises(InputError, match="is a result, which would be lost"):
        fedscreen.export(path, format="json", out=path)


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("screen", {}, r"Release 0\.1 stored only the labels"),
        ("sealed", {}, "no WOE. Run the job with --label"),
        ("stability", {}, "not of `stability`"),
        ("evaluate", {"format": "csv"}, "sql or json"),
        ("evaluate", {"party": "vendor"}, "initiator or participant"),
        ("evaluate", {"missing": "b=-1"}, "--missing names 'b'"),
    ],
)
def test_what_cannot_be_exported_says_why(name, options, words):
    with pytest.raises(InputError, match=words):
        fedscreen.export(STORED / f"{name}.json", **{"format": "sql"} | options)


@pytest.mark.parametrize("form", ONE_OF_EACH)
def test_a_result_of_0_2_has_bins_to_take(form):
    result = Result.load(STORED / "evaluate.json")
    woes = form(result, pd.DataFrame({"id": [1, 2], "a": [-9, 9], "strong": [-9, 9]}))
    for feature in result.record.features:
        assert woes[feature.name].tolist() == [feature.bins[0].woe, feature.bins[-1].woe]


@pytest.mark.thorough
@pytest.mark.parametrize("job", [screen, evaluate])
@pytest.mark.parametrize(("name", "label"), [("taiwan", "default"), ("lendingclub", "loan_status")])
def test_public_data(real_data, name, label, job):
    files = real_data / name / "bank.csv", real_data / name / "vendor.csv"
    result = Result(job(*files, label=label).result)
    ours, theirs = map(pd.read_csv, files)
    rows = ours.merge(theirs)
    own_rows = ours if job is evaluate else rows
    for form in FORMS:
        for party, table in (("initiator", own_rows), ("participant", rows)):
            woes = form(result, table, party=party)
            assert list(woes.columns) == result.selected_by_party[party]
            assert_counts_are_the_reports(result, woes, table[label])
