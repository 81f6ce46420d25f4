import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading import HEADER, ROWS, features_of, read

from fedscreen.errors import InputError
from fedscreen.tables import parquet


def test_a_parent_folder_is_no_partition_and_nan_hides_no_identifier(tmp_path):
    (folder := tmp_path / "x=1" / "data").mkdir(parents=True)
    phones = [*(13_800_000_000.0 + n for n in range(80)), *[np.nan] * 20]
    pq.write_table(
        pa.table({"x": range(100), "phone": phones, "__index_level_0__": range(100)}),
        folder / "0.parquet",
    )
    assert read(folder, id=None, time=None) == {"x": list(range(100))}


def test_parquet_as_a_file_and_as_a_folder(tmp_path, clean):
    frame = pd.DataFrame(ROWS, columns=HEADER)
    frame.astype({"rate": "float32", "day": "datetime64[ms]", "city": "category"}).to_parquet(
        tmp_path / "it's [1].parquet"
    )
    assert read(tmp_path / "it's [1].parquet") == clean
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "_SUCCESS").touch()
    frame[:100].to_parquet(tmp_path / "parts" / "0.parquet", index=False)
    frame[100:][HEADER[::-1]].to_parquet(tmp_path / "parts" / "1.parquet", index=False)
    found = read(tmp_path / "parts")
    assert found | {"id": [found["id"][0] + found["id"][1]]} == clean


def test_text_and_numbers_stay_in_step_over_many_files_and_row_groups(tmp_path):
    for part in range(4):
        n = np.random.default_rng(part).integers(0, 9, 30_000)
        frame = pd.DataFrame(
            {"n": n, "spelt": [f"{v}00%" for v in n], "word": [f"w{v}" for v in n]}
        )
        frame.to_parquet(tmp_path / f"{part}.parquet", row_group_size=5000)
    found = read(tmp_path, id=None, time=None)
    assert found["n"] == found["spelt"] == [int(word[1]) for word in found["word"]]


def test_parquet_folders_as_spark_and_impala_write_them(tmp_path):
    (part := tmp_path / "env=prod" / "table" / "region=north").mkdir(parents=True)
    for n, name in enumerate(["part-0.snappy.parquet", "part-1.c000"]):
        columns = {"x": [n, n], "city": ["Köln".encode()] * 2, "photo": [b"\xff"] * 2}
        pq.write_table(pa.table(columns), part / name)
    (part / "notes.txt").write_text("not data")
    assert features_of(part.parent) == {
        "x": [0, 0, 1, 1],
        "city": ["Köln"] * 4,
        "region": ["north"] * 4,
    }
    (part.parent / "_delta_log").mkdir()
    for folder in (part.parent, part):
        with pytest.raises(InputError, match="Delta table"):
            features_of(folder)


@pytest.mark.parametrize("long", [1, 500], ids=["as it is", "in bands"])
def test_a_wide_file_is_read_alike_whether_or_not_it_is_long(long, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_LONG", long)
    columns = {f"x{i}": np.arange(200) % (2 + i) / 4 for i in range(140)}
    pd.DataFrame(columns).to_parquet(tmp_path / "wide.parquet")
    found = read(tmp_path / "wide.parquet", id=None, time=None)
    assert found == {name: values.tolist() for name, values in columns.items()}
