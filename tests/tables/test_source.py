"""A file too long to read a column whole gives what a short one would."""

import numpy as np
import pandas as pd
import pytest
from parties import normal
from reading import digests_by_row, load

from fedscreen.tables import features, keys, source

ROWS = 6000


def treat_as_long(monkeypatch):
    for module in (source, features):
        monkeypatch.setattr(module, "LONG_ROWS", 500)
    monkeypatch.setattr(features, "FEW_ROWS", 0)
    monkeypatch.setattr(keys, "CHUNK_ROWS", 700)
    monkeypatch.setattr(source, "_FEW_VALUES", 1)


@pytest.mark.parametrize("layout", ["file", "folder"])
def test_reading_in_chunks_changes_nothing(layout, tmp_path, monkeypatch):
    rng, row = np.random.default_rng(0), np.arange(ROWS)
    theirs = pd.DataFrame(normal("c", ROWS)).assign(
        id=[f"person-{n:07}" for n in row],
        file_index=row % 2,  # DuckDB has a column of its own by this name
        town=rng.choice(["x", "y", "z", None], ROWS),
        peak=np.where(row % 997 == 5, np.inf, rng.standard_normal(ROWS)),
        serial=row + 1,
        customer=row // 20 + 1,
    )
    path, shuffled = tmp_path / "vendor", theirs.sample(frac=1, random_state=0)
    if layout == "file":
        shuffled.to_parquet(path, index=False)
    else:
        path.mkdir()
        for name, part in enumerate((slice(1234), slice(0), slice(1234, None))):
            shuffled[part].to_parquet(path / f"{name}.parquet", index=False)
    short, _ = load(path, id="id")
    some = rng.permutation(ROWS)[:4000]
    expected = [column.read().take(some) for column in short.features]
    treat_as_long(monkeypatch)
    long, _ = load(path, id="id")
    for column, values in zip(long.features, expected, strict=True):
        found = column.read(some)
        np.testing.assert_array_equal(found.numbers, values.numbers)
        assert found.levels == values.levels
    for column, whole in zip(long.features, expected, strict=True):
        np.testing.assert_array_equal(column.read().numbers[some], whole.numbers)
    assert len(long.keys.files) > len(short.keys.files)
    assert digests_by_row(long.keys) == digests_by_row(short.keys)
    assert long.left_out == [("serial", "identifier"), ("customer", "identifier")]
    assert "peak (7)" in long.summary.notes[-1]
