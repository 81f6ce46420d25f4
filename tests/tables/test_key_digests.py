import hashlib

import numpy as np
import pytest

from fedscreen.tables import key_digests, packed

ODD = ["o'neil", '"', "'\"", "a\\b", "a\nb", "a\rb", "\0", "\x7f", "é", "张三", "', '", "')\n('"]


@pytest.mark.parametrize("odd", ["plain", *ODD])
@pytest.mark.parametrize("parts", [1, 2, 3])
def test_a_key_has_the_same_digest_whatever_stands_beside_it(odd, parts):
    keys = [tuple(f"{row} ({part})" for part in range(parts)) for row in range(1100)]
    keys[600] = (odd, *keys[600][1:])
    spelt = [key[0] if parts == 1 else ascii(key) for key in keys]
    expected = [hashlib.blake2s(t.encode(), digest_size=16, person=b"fedscrID") for t in spelt]
    found = key_digests.of([packed.of(texts) for texts in zip(*keys, strict=True)])
    assert list(map(bytes, found)) == [state.digest() for state in expected]
