import sys

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from reading import features_of

from fedscreen.errors import InputError

FRAME = pd.DataFrame({"x": [1.5, 2.5] * 9, "code": pd.Categorical([7, 8] * 9)})
SEEN = {"x": [1.5, 2.5] * 9, "code": ["7", "8"] * 9}
POLARS = pl.DataFrame(SEEN, schema_overrides={"code": pl.Categorical})


@pytest.mark.parametrize(
    "table",
    [FRAME, POLARS, pa.table(FRAME), pa.record_batch(FRAME), pa.table(FRAME).to_reader()],
    ids=["pandas", "polars", "arrow", "arrow batch", "arrow stream"],
)
def test_categories_stay_categories(table):
    assert features_of(table) == SEEN


@pytest.mark.parametrize("compression", ["uncompressed", "lz4", "zstd"])
def test_feather(compression, tmp_path, save):
    POLARS.write_ipc(path := tmp_path / "a.feather", compression=compression)
    assert features_of(path) == SEEN
    with pytest.raises(InputError, match="not a readable Feather file"):
        features_of(save(path.read_bytes()[:-30]))


def test_only_feather_and_arrow_streams_need_the_extra(tmp_path, monkeypatch):
    FRAME.to_feather(path := tmp_path / "a.feather")
    arrow = pa.table(FRAME)
    monkeypatch.setitem(sys.modules, "arro3.io", None)
    for table in (path, arrow.to_reader()):
        with pytest.raises(InputError, match=r"\[arrow\] extra"):
            features_of(table)
    assert features_of(POLARS) == features_of(arrow) == SEEN
