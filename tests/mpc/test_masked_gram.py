import numpy as np
from parties import protocol
from word_shares import total

from fedscreen.crypto.ring import N
from fedscreen.mpc import (
    masked_gram,
)


def test_the_products_over_the_mask_err_as_stated(monkeypatch):
    monkeypatch.setattr(masked_gram, "_CHUNK_POLYNOMIALS", 10)
    rng = np.random.default_rng(0)
    columns = rng.standard_normal((5, 3 * N - 7))
    columns /= np.linalg.norm(columns, axis=1, keepdims=True)
    mask = rng.random((1, columns.shape[1])) < 0.3
    shares = protocol(
        lambda session: masked_gram.initiate(session, mask, 5, ""),
        lambda session: masked_gram.participate(session, columns, ""),
    )
    errors = total(shares) / 2**masked_gram.BITS - columns * mask @ columns.T
    assert np.abs(errors).max() < 6 * (masked_gram.NOISE + masked_gram.ROUNDING)
