import duckdb
import numpy as np
import pandas as pd
import pytest
from reading import load

from fedscreen.tables import features


@pytest.mark.parametrize("few_rows", [0, 10**6])
def test_each_number_is_read_as_its_text_would_be(few_rows, tmp_path, monkeypatch):
    monkeypatch.setattr(features, "FEW_ROWS", few_rows)
    rng = np.random.default_rng(0)
    powers = np.float32([*2.0 ** np.arange(-149, 127), *10.0 ** np.arange(-44, 38)])
    kinds = [
        rng.normal(size=10_000).round(2),
        -(10 ** rng.uniform(-8, 9, 20_000)),
        rng.integers(2**24, size=10_000) / 2.0 ** rng.integers(12, size=10_000),  # many are ties
        *(powers, np.nextafter(powers, 0), np.nextafter(powers, np.inf)),
        [0, np.nan, np.inf, -np.inf],
    ]
    path = tmp_path / "t.parquet"
    pd.DataFrame({"x": np.concatenate(kinds).astype(np.float32)}).to_parquet(path)
    expected = duckdb.sql(f"SELECT x::VARCHAR::DOUBLE AS x FROM '{path}'").df()["x"]
    found = load(path, columns="x")[0].features[0].read().numbers
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(found[:10_000], kinds[0])
