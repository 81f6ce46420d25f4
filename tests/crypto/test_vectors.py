import hashlib

import numpy as np

from fedscreen.crypto import kkrt, okvs, rlwe
from fedscreen.crypto.randomness import Stream, derive
from fedscreen.crypto.ring import N

KEY = bytes(range(32))


def test_frozen_vectors():
    """If one of these changes, so must the protocol version."""
    digests, c = Stream(KEY).words(5, 2), np.empty((2, N), np.uint64)
    rlwe.Encryptor(KEY, KEY, 2).encrypt(3, np.full((2, N), 0.3), 2.0**32, c)
    vectors = {
        "7b2802fd174d7613": rlwe.public_polynomial(KEY, 1),
        "7cfff86310a7dc01": kkrt.partition_of(KEY, digests, 1000),
        "427fbef4bb5868c1": okvs.picks(KEY, digests, 3116).sparse,
        "49a9749d51b78a9b": kkrt.codes(KEY, digests),
        "fd53c17d2f88ceb2": kkrt.tags(
            KEY, np.arange(5, dtype=np.uint64), kkrt.codes(KEY, digests), 12
        ),
        "084a68fece447769": c,
    }
    assert [hashlib.sha256(array.tobytes()).hexdigest()[:16] for array in vectors.values()] == list(
        vectors
    )
    assert derive(KEY, "purpose", 7, b"x").hex()[:16] == "76baf3c54ef8ef49"
    assert derive(KEY, "a", b"bc") != derive(KEY, "ab", b"c")
