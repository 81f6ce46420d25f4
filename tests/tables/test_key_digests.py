import hashlib

import numpy as np
import pandas as pd
import pytest
from reading import load

from fedscreen.arrays import KEY_RECORD
from fedscreen.store.scratch import fetch
from fedscreen.tables import key_digests, packed

ODD = ["o'neil", '"', "'\"", "a\\b", "a\nb", "a\rb", "a\0", "\x7f", "é", "张三", "', '", "')\n('"]


def blake2s(key):
    return hashlib.blake2s(key, digest_size=16, person=b"fedscrID").digest()


@pytest.mark.parametrize("odd", ["plain", "long" * 20, "long" * 40, *ODD])
@pytest.mark.parametrize("parts", [1, 2, 3])
def test_a_key_has_the_same_digest_whatever_stands_beside_it(odd, parts):
    keys = [tuple(f"{row} ({part})" for part in range(parts)) for row in range(1100)]
    keys[600] = (odd, *keys[600][1:])
    spelt = [key[0] if parts == 1 else ascii(key) for key in keys]
    found = key_digests.of([packed.of(texts) for texts in zip(*keys, strict=True)])
    assert list(map(bytes, found)) == [blake2s(text.encode()) for text in spelt]


@pytest.mark.parametrize("longest", [1, 3, 4, 18, 63, 64, 65, 128, 129])
def test_every_length_has_the_digest_that_hashlib_gives(longest, monkeypatch):
    monkeypatch.setattr(key_digests, "_BATCH", 100)
    rng = np.random.default_rng(longest)
    keys = [rng.integers(1, 256, n % (longest + 1), np.uint8).tobytes() for n in range(270)]
    texts = packed.split(b"".join(keys), np.array(list(map(len, keys))))
    assert list(map(bytes, key_digests.of([texts]))) == list(map(blake2s, keys))


def test_ids_keep_their_rows_through_many_row_groups(tmp_path):
    ids = [f"{'é' * (n % 5)}{n}" if n % 97 else None for n in range(40_000)]
    table = pd.DataFrame({"id": ids, "x": np.arange(len(ids)) / 7})
    table.to_parquet(tmp_path / "t.parquet", row_group_size=500)
    (file,) = load(tmp_path / "t.parquet", id="id")[0].keys.files
    found = {int(r["row"]): bytes(r["digest"]) for r in fetch(file, KEY_RECORD)}
    assert found == {row: blake2s(text.encode()) for row, text in enumerate(ids) if text}
