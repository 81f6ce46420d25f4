import numpy as np
from parties import protocol
from word_shares import total

from fedscreen.crypto.ring import N
from fedscreen.mpc import masked_gram, product
from fedscreen.mpc.words import WordShares


def test_the_products_over_the_mask_err_as_stated(monkeypatch):
    monkeypatch.setattr(product, "_CHUNK_POLYNOMIALS", 10)
    rng = np.random.default_rng(0)
    columns = rng.standard_normal((5, 3 * N - 7))
    columns /= np.linalg.norm(columns, axis=1, keepdims=True)
    mask = rng.random((1, columns.shape[1])) < 0.3
    own = rng.standard_normal((3, columns.shape[1])) * mask
    own /= np.linalg.norm(own, axis=1, keepdims=True)

    def initiator(session):
        gram, product = masked_gram.initiate(session, mask, 5)
        return WordShares(np.vstack([gram.raw, product.share(own, "").unopened.raw]), gram.bits)

    def participant(session):
        gram, product = masked_gram.participate(session, columns)
        return WordShares(np.vstack([gram.raw, product.share(3, "").unopened.raw.T]), gram.bits)

    expected = np.vstack([columns * mask, own]) @ columns.T
    errors = total(protocol(initiator, participant)) / 2**masked_gram.BITS - expected
    assert np.abs(errors).max() < 6 * (masked_gram.NOISE + masked_gram.ROUNDING)
