import numpy as np
import pytest
from dealing import on_shares, private
from word_shares import deal_words, total

from fedscreen.mpc import shared_columns


@pytest.mark.parametrize("length_bits", [21, 28])
def test_products_are_within_their_deviation_up_to_the_longest_column(length_bits):
    rng = np.random.default_rng(0)
    rows = 5_000
    z = rng.standard_normal((6, rows))
    z = np.rint(z / np.linalg.norm(z, axis=1)[:, None] * 0.9999 * 2**length_bits).astype(np.int64)
    z[1] = -z[0]
    x = np.rint(z[:2] * 2.0 ** (shared_columns.X_BITS - length_bits)).astype(np.int32)

    def both(session, shares):
        cross = shared_columns.cross(session, shares.raw, length_bits, private(session, x), 2)
        return cross, shared_columns.gram(session, shares.raw, length_bits)

    ours, theirs = on_shares(both, deal_words(z))
    unit = z / 2**length_bits
    most = 5 * shared_columns.deviation(rows, length_bits, 1)
    for *shares, other in zip(ours, theirs, (x / 2**shared_columns.X_BITS, unit), strict=True):
        assert np.abs(total(shares) / 2 ** shares[0].bits - unit @ other.T).max() < most < 2e-8
