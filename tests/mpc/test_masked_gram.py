from dataclasses import replace

import numpy as np
import pytest
from parties import protocol
from word_shares import total

from fedscreen.crypto.ring import N
from fedscreen.link import channel
from fedscreen.mpc import masked_gram, product
from fedscreen.mpc.words import WordShares


def test_the_products_over_the_mask_err_as_stated(monkeypatch):
    monkeypatch.setattr(product, "_CHUNK_POLYNOMIALS", 10)
    monkeypatch.setattr(product, "_GROUP", 4)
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


@pytest.mark.parametrize("tasks_at_once", [1, 8])
def test_the_sides_take_turns_where_the_link_holds_less_than_a_chunk(tasks_at_once, monkeypatch):
    monkeypatch.setattr(product, "_CHUNK_POLYNOMIALS", 1)
    monkeypatch.setattr(channel, "PIECE_BYTES", N // 16)
    rows = (product.LEAD + 4) * N
    column = np.full((1, rows), rows**-0.5)
    mask = np.arange(rows)[None] % 4 == 0

    def initiator(session):
        session.workers = replace(session.workers, tasks_at_once=tasks_at_once)
        return masked_gram.initiate(session, mask, 1)[0]

    shares = protocol(initiator, lambda session: masked_gram.participate(session, column)[0])
    error = total(shares) / 2**masked_gram.BITS - 1 / 4
    assert np.abs(error) < 6 * (masked_gram.NOISE + masked_gram.ROUNDING)
