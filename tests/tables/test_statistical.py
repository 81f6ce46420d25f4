import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from reading import HEADER, ROWS, features_of, load, read

from fedscreen.errors import InputError


@pytest.mark.parametrize("kind", ["feather", "xport", "sav", "dta"])
def test_feather_sas_spss_and_stata(kind, tmp_path, clean):
    frame, path = pd.DataFrame(ROWS, columns=HEADER), tmp_path / "data"
    if kind == "feather":
        frame.to_feather(path)
    else:
        getattr(pyreadstat, f"write_{kind}")(frame, str(path))
    found = read(path)
    assert found == clean | {"rate": pytest.approx(clean["rate"], rel=1e-15)}


def test_labelled_codes_are_categories_and_the_extra_is_named(tmp_path, monkeypatch):
    frame, path = pd.DataFrame({"job": [1, 2, 3] * 9, "age": [20, 99, 30] * 9}), tmp_path / "a.sav"
    labels = {"job": {1: "clerk", 2: "cook", 3: "pilot"}, "age": {99: "unknown"}}
    pyreadstat.write_sav(frame, str(path), variable_value_labels=labels)
    assert features_of(path) == {"job": ["clerk", "cook", "pilot"] * 9, "age": [20, 99, 30] * 9}
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"SPSS file.*\[sas\]"):
        features_of(path)


def test_stata_months_and_a_feather_column_that_cannot_be_read(tmp_path):
    frame = pd.DataFrame({"day": pd.to_datetime(["2024-01-01", "2024-02-01"]), "x": [1.5, 2]})
    frame.to_stata(tmp_path / "a.dta", convert_dates={"day": "tm"}, write_index=False)
    frame.assign(band=pd.cut(frame["x"], 2)).to_feather(tmp_path / "a.feather")
    for name in ("a.dta", "a.feather"):
        found = read(tmp_path / name, "month", id=None)
        assert (found["day"], found["x"]) == (["2024-01", "2024-02"], [1.5, 2])


def test_value_labels_stand_for_their_codes_and_either_names_the_bad(tmp_path):
    frame = pd.DataFrame({"id": range(600), "y": [1, 1, 2] * 200, "home": [1, 2] * 300})
    labels = {"y": {1: "good", 2: "bad"}, "home": {1: "own", 2: "rent"}}
    pyreadstat.write_sav(frame, str(path := tmp_path / "a.sav"), variable_value_labels=labels)
    for bad in ("bad", 2):
        found, _ = load(path, label="y", bad=bad)
        assert found.label.read().numbers.tolist() == [0, 0, 1] * 200
    assert features_of(path)["home"] == ["own", "rent"] * 300
    with pytest.raises(InputError, match=r"'bad', 'good'.*--bad"):
        features_of(path, label="y")


def test_spss_codes_are_blank_unless_declared(tmp_path):
    frame, path = pd.DataFrame({"x": [-8, -9, 5], "z": [-8, 1, 2]}), tmp_path / "a.sav"
    ranges = {"x": [{"lo": -9, "hi": -8}], "z": [-8]}
    pyreadstat.write_sav(frame, str(path), missing_ranges=ranges)
    assert features_of(path) == {"x": [None, None, 5], "z": [None, 1, 2]}
    assert features_of(path, special=["x=-8", -9]) == {"x": [-8, -9, 5], "z": [None, 1, 2]}


@pytest.mark.parametrize(
    ("kind", "form", "counts"),
    [
        *(("xport", form, [23376, 23407]) for form in ("MONYY7.", "YYMMN6.", "YYQ6.")),
        ("dta", "%tdDD/NN/CCYY", [23376, 23407]),
        ("dta", "%tcDDmonCCYY_HH:MM", [23376 * 86_400_000, 23407 * 86_400_000]),
        ("sav", "MOYR8", [161_151 * 86_400, 161_182 * 86_400]),
    ],
)
def test_dates_in_any_display_format_are_dates(kind, form, counts, tmp_path):
    frame, path = pd.DataFrame({"day": np.array(counts, float), "x": [1.5, 2]}), tmp_path / "a"
    getattr(pyreadstat, f"write_{kind}")(frame, str(path), variable_format={"day": form})
    assert read(path, id=None) == {"x": [1.5, 2], "day": ["2024-01-01", "2024-02-01"]}
    assert list(features_of(path)) == ["x"]


def test_statas_weeks_are_dates(tmp_path):
    frame = pd.DataFrame({"day": [64 * 52.0, 64 * 52 + 5]})
    pyreadstat.write_dta(frame, str(tmp_path / "a"), variable_format={"day": "%tw"})
    assert read(tmp_path / "a", id=None) == {"day": ["2024-01-01", "2024-02-05"]}
