"""Each key's 128-bit BLAKE2s. Hold-outs and stored sketches rest on it, so it cannot change."""

import hashlib
from collections import deque
from itertools import repeat

import numpy as np

from fedscreen.arrays import Array

_BATCH = 512  # keys, whose states then stay in the cache
_PLAIN = bytes(range(32, 127)).translate(None, b"'\\")  # which `ascii` leaves as they are


def of(parts: list[Array]) -> Array:
    """From the texts of each part. `map` keeps the loops out of Python."""
    fresh = hashlib.blake2s(digest_size=16, person=b"fedscrID")
    blake = type(fresh)
    digests = []
    for start in range(0, len(parts[0]), _BATCH):
        keys = _encoded([texts[start : start + _BATCH].tolist() for texts in parts])
        states = list(map(blake.copy, repeat(fresh, len(keys))))
        deque(map(blake.update, states, keys), maxlen=0)
        digests.append(b"".join(map(blake.digest, states)))
    return np.frombuffer(b"".join(digests), "<u8").reshape(-1, 2)


def _encoded(parts: list[list[str]]) -> list[bytes]:
    """Several parts are spelt as `ascii` spells a tuple, so ("ab", "c") is not ("a", "bc")."""
    if len(parts) == 1:
        return list(map(str.encode, parts[0]))
    lines = "')\n('".join(map("', '".join, zip(*parts, strict=True)))
    spelt = f"('{lines}')\n".encode()
    marks = len(parts[0]) * (2 * len(parts) + 1)  # the quotes and line ends that were just added
    if len(spelt.translate(None, _PLAIN)) == marks:
        return spelt.splitlines()
    return [ascii(key).encode() for key in zip(*parts, strict=True)]
