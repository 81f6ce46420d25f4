import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import oracle
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from parties import Notes, normal

import fedscreen

FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
LIBRARIES = ["pandas", *(pytest.param(n, marks=pytest.mark.thorough) for n in ("polars", "arrow"))]


def columns():
    ours = normal("a b") | {"id": [f"k{n}" for n in range(600)]}
    theirs = normal("a c") | {"id": ours["id"], "t": ["x", "y", None] * 200}
    theirs["c"] = ours["b"] + 0.1 * theirs["c"]
    return ours, theirs


@pytest.mark.parametrize("library", LIBRARIES)
def test_tables_in_and_out(library, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ours, theirs = map(FRAMES[library], columns())
    result = fedscreen.screen(ours, id="id", local_peer=theirs)
    assert result.selected == ["a", "b", "participant:a", "t"]
    frame = getattr(result.features, f"to_{library}")()
    assert isinstance(frame, type(ours))
    assert pa.table(frame)["reason"].to_pylist() == [None, None, None, "vif", None]
    for table in result.tables.values():
        assert len(getattr(table, f"to_{library}")()) == len(table)
    assert "<table" in result._repr_html_() and "Keep 4 of 5" in repr(result)
    assert not list(tmp_path.iterdir())


def test_a_named_index_is_a_column_and_a_late_fraction_is_kept():
    values = pd.Series([1] * 60_000 + [0.6] * 10, dtype=object)
    ours = pd.DataFrame({"x": values}).rename_axis("row")
    result = fedscreen.stability(
        ours, local_peer=pd.DataFrame({"x": [1] * 500}), exclude="row", exact=True
    )
    assert result.record.features[0].psi == pytest.approx(
        oracle.divergence([60_000, 10], [500, 0]), abs=1e-5
    )
    assert result.selected == ["x"]


def test_pandas_periods_intervals_and_an_index_that_is_also_a_column():
    x = normal("x")["x"]
    frame = pd.DataFrame(
        {"n": [1, 2, 3] * 200, "band": pd.cut(x, 3), "month": pd.Period("2024-01")}
    )
    frame = frame.set_index("n", drop=False)
    result = fedscreen.stability(frame, local_peer=frame, time="month")
    assert (result.selected, result.record.periods) == (["n", "band"], ["2024-01"])


def test_serve_with_a_table(pair):
    theirs = pd.read_csv(pair.vendor.folder / "data.csv").drop(columns="a")
    with ThreadPoolExecutor(1) as thread:
        answered = thread.submit(fedscreen.serve, pair.vendor.folder / "vendor.toml", data=theirs)
        result = fedscreen.screen(
            pair.bank.folder / "data.csv",
            id="id",
            label="y",
            tell_kept=True,
            config=pair.bank.folder / "bank.toml",
        )
    assert (result.selected, answered.result()[0].kept) == (["a", "b", "c"], ["c"])


@pytest.mark.thorough
def test_a_script_needs_no_main_guard(pair):
    script = pair.bank.folder / "script.py"
    script.write_text(
        "import fedscreen\nprint('RAN')\n"
        "fedscreen.screen('data.csv', id='id', local_peer='../vendor/data.csv', out='out')"
    )
    assert (
        subprocess.check_output([sys.executable, script], cwd=script.parent, text=True).count("RAN")
        == 1
    )
    assert pair.bank.result["matched_rows"] == 700


def test_data_that_is_no_table_is_named():
    with pytest.raises(fedscreen.InputError, match="pandas, polars or Arrow"):
        fedscreen.screen({"id": [1]}, id="id", local_peer="b.csv")


@pytest.mark.parametrize("library", LIBRARIES)
def test_categories_case_and_odd_columns(library):
    codes = [1, 2, 30] * 200
    plain = normal("x X")
    frame = {
        "pandas": lambda: pd.DataFrame(plain | {"code": pd.Categorical(codes), "odd": [1j] * 600}),
        "polars": lambda: (
            pl.DataFrame(plain | {"code": list(map(str, codes)), "odd": [None] * 600})
            .cast({"code": pl.Categorical})
            .with_columns(odder=pl.lit(1, pl.Int128))
        ),
        "arrow": lambda: pa.table(
            plain
            | {
                "code": pa.array(codes).dictionary_encode(),
                "odd": pa.array([1] * 600, pa.decimal256(50, 0)),
            }
        ),
    }[library]()
    result = fedscreen.stability(frame, local_peer=frame, exclude="odd")
    kinds = {drift.name: drift.kind for drift in result.record.features if drift.name != "odder"}
    assert kinds == {"x": "number", "X": "number", "code": "text"}
    assert {"x", "X", "code"} <= set(result.selected)


def test_missing_files_and_later_results_are_our_errors(tmp_path):
    for call in (
        lambda: fedscreen.screen(tmp_path / "absent.csv", id="id", local_peer=tmp_path / "b.csv"),
        lambda: fedscreen.Result.load(tmp_path / "absent.json"),
    ):
        with pytest.raises(fedscreen.InputError, match="absent"):
            call()
    (tmp_path / "result.json").write_text('{"format": 2, "job": "evaluate"}')
    with pytest.raises(fedscreen.InputError, match="later release"):
        fedscreen.Result.load(tmp_path)


def test_a_result_of_0_1_is_named_as_having_no_bins_to_take():
    result = Path(__file__).parents[1] / "stored" / "1/screen.json"
    table = pd.DataFrame(normal("a"))
    for data, options in ((result, {}), (table, {"cuts": result})):
        with pytest.raises(fedscreen.InputError, match=r"Release 0\.1 stored only the labels"):
            fedscreen.baseline(data, **options)


def test_a_baseline_says_which_periods_it_keeps_no_counts_for():
    table = pd.DataFrame(normal("a", 150) | {"day": ["2024-01", "2024-02"] * 75})
    notes = Notes([""])
    fedscreen.baseline(table, time="day", observer=notes)
    assert "cannot use them: 2024-01, 2024-02." in notes[-1]
