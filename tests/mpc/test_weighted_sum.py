import numpy as np
from parties import protocol
from word_shares import deal_words

from fedscreen.crypto.ring import N
from fedscreen.mpc import (
    weighted_sum,
)


def test_two_sets_of_weights_over_several_chunks(monkeypatch):
    monkeypatch.setattr(weighted_sum, "_CHUNK_POLYNOMIALS", 6)
    rng = np.random.default_rng(0)
    columns = rng.integers(-9, 10, (3, 3 * N - 7))
    weights = rng.integers(-99, 100, (2, 3))
    ours, theirs = deal_words(columns << 30).values()
    shares = protocol(
        lambda session: weighted_sum.initiate(session, ours.raw, weights.view("u8"), 8)[:, :],
        lambda session: weighted_sum.participate(session, theirs.raw, 2, 8)[:, :],
    )
    assert np.abs(sum(shares).view(np.int64) / 2**30 - weights @ columns).max() < 1e-5
