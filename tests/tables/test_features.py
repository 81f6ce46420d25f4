import pandas as pd
import pytest
from reading import features_of, load, read, workbook

from fedscreen.errors import InputError


def test_booleans_are_alike_in_every_format(save, tmp_path):
    pd.DataFrame({"x": [True, False] * 9}).to_parquet(tmp_path / "a.parquet")
    book = workbook(tmp_path / "a.xlsx", [["x"], *[[True], [False]] * 9])
    for path in (save("x\n" + "TRUE\nfalse\n" * 9), tmp_path / "a.parquet", book):
        assert read(path, id=None, time=None) == {"x": [1, 0] * 9}


@pytest.mark.parametrize("rows", [12_000, pytest.param(70_000, marks=pytest.mark.thorough)])
def test_late_surprises_in_a_number_column_are_not_lost(rows, save):
    start = "id,x\n" + "".join(f"#{n},{n % 7}\n" for n in range(rows))
    for last, value in (("0.6", 0.6), ("50%", 0.5), ('"1,234.5"', 1234.5)):
        found = read(save(f"{start}z,{last}\n"), time=None)["x"]
        assert (len(found), found[-1]) == (rows + 1, value)
    for word in ("oops", "2023_01"):
        with pytest.raises(InputError, match=f"line {rows + 2}: '{word}'"):
            read(save(f"{start}z,{word}\n"), time=None)


def test_a_mostly_worded_number_column_does_not_become_text(save):
    path = save("x\n" + "no record\n" * 500 + "".join(f"{n % 3}\n" for n in range(100)))
    with pytest.raises(InputError, match="'no record' is not a number"):
        read(path, id=None, time=None)
    assert read(path, id=None, time=None, text="x")["x"][-1] == "0"


def test_a_declared_number_matches_however_it_is_stored_or_spelt(save, tmp_path):
    path = save('t,c,x\n45296.0,3.0,"-99,5"\n0.0,4.0,"1,5"\n')
    options = {"day_numbers": "excel", "text": "c", "missing": ["t=0", "c=3", "x=-99,5"]}
    found = read(path, id=None, time="t", columns=["c", "x"], **options)
    assert found == {"day": ["2024-01-05", None], "c": [None, "4.0"], "x": [None, 1.5]}
    narrow = pd.DataFrame({"a": [-9.9, 1] * 300, "b": [99999999, 1] * 300}, dtype="float32")
    narrow["widened"] = narrow["a"].astype(float)
    assert features_of(narrow, special=[-9.9, 99999999]) == {
        "a": [-9.9, 1] * 300,
        "b": [99999999, 1] * 300,
        "widened": [-9.9, 1] * 300,
    }


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_fraction_that_means_blank_does_not_make_ids_a_quantity(dtype):
    serial = pd.Series([-9.9, *range(1, 1000)], dtype=dtype)
    found, _ = load({"serial": serial, "x": [0.5] * 1000}, missing="-9.9")
    assert found.left_out == [("serial", "identifier")]
