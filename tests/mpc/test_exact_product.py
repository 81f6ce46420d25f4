"""The words of the packed product, before their carries: their noise and their bytes."""

import numpy as np
import pytest
from parties import Transcript, protocol

from fedscreen.crypto import residues
from fedscreen.mpc import exact_product

PRODUCTS = np.reshape(residues.MODULI, (2, -1)).prod(axis=0)


def shares_of(x, y, transcript=None):
    return protocol(
        lambda session: exact_product.encrypt(session, x, y.shape[1]),
        lambda session: exact_product.evaluate(session, y, x.shape[1]),
        transcript,
    )


def zeros(rows, inner):
    return np.zeros((len(residues.MODULI), rows, inner), np.int64)


@pytest.mark.parametrize(("rows", "inner"), [(40, 512), (24, 1024), (24, 1025), (30, 8)])
def test_a_quarter_of_a_unit_is_nine_deviations_with_the_longest_rows(rows, inner):
    y = residues.reduce(zeros(rows, inner) + np.tile(PRODUCTS // 2, 2)[:, None, None])
    transcript = Transcript()
    noise = np.add(*shares_of(zeros(rows, inner), y, transcript)).view(np.int64)
    deviations = np.sqrt(2 * np.mean((noise / 2.0**64) ** 2, axis=(1, 2))) * PRODUCTS
    assert deviations.max() < 1.1 / 36  # a tenth for sampling
    steps = ("ciphertexts", "reply polynomials", "masked sums")
    sent = sum(len(transcript.payload(step)) for step in steps)
    carries = exact_product.traffic(rows, rows, inner, products=0)
    assert sent + carries == exact_product.traffic(rows, rows, inner)
