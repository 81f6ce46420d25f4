"""A file too long to read a column whole gives what a short one would."""

import numpy as np
import pandas as pd
import pytest
from parties import normal, screen

from fedscreen.tables import features, keys, source

ROWS = 6000


def treat_as_long(monkeypatch):
    for module in (source, features):
        monkeypatch.setattr(module, "LONG_ROWS", 500)
    monkeypatch.setattr(keys, "CHUNK_ROWS", 700)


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
    ours = normal("a", 4000) | {"y": theirs["c"][:4000] + rng.standard_normal(4000) > 1}
    path, shuffled = tmp_path / "vendor", theirs.sample(frac=1, random_state=0)
    if layout == "file":
        shuffled.to_parquet(path, index=False)
    else:
        path.mkdir()
        for name, part in enumerate((slice(1234), slice(0), slice(1234, None))):
            shuffled[part].to_parquet(path / f"{name}.parquet", index=False)
    options = {"label": "y", "match": "shared", "min_iv": 0}
    short = screen(ours, path, **options)
    treat_as_long(monkeypatch)
    long = screen(ours, path, **options)
    assert long.result.matched_rows == 4000 and long.result.features == short.result.features
    assert {column.name for column in long.result.left_out} == {"serial", "customer"}
    assert any("peak (7)" in note for note in long.peer_notes)
