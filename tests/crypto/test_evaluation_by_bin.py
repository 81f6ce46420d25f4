import numpy as np
import pytest

from fedscreen.crypto import evaluation, ring, rlwe
from fedscreen.crypto.ring import N

SEED = bytes(range(32))
BLOCKS = range(1, evaluation.MOST_BIN_BLOCKS + 1)
SHAPE = (len(BLOCKS), N)
MIXED = np.random.default_rng(0).integers(0, 5, SHAPE, np.uint8)


@pytest.mark.parametrize(
    ("codes", "weights"),
    [
        (MIXED, None),
        (np.zeros(SHAPE, np.uint8), None),  # the lower of two bins at its fullest
        (np.ones(SHAPE, np.uint8), None),  # and the upper
        (np.ones(SHAPE, np.uint8), np.full(SHAPE, -evaluation.MOST_WEIGHT, np.int8)),
    ],
)
def test_bin_polynomials_are_exact_for_the_longest_columns(codes, weights):
    """⟨r, s⟩ must be the bin's sum of a·s, for a random s."""
    s = np.random.default_rng(1).integers(-1, 2, N)
    public = np.stack([rlwe.public_polynomial(SEED, block) for block in BLOCKS])
    times_s = ring.backward_words(ring.forward_words(public) * ring.forward(s.astype(float)))
    weighted = times_s if weights is None else times_s * weights.astype(np.uint64)
    r = evaluation.bin_polynomials(SEED, BLOCKS, [(codes, weights, 3)], None)
    assert list(r @ s.astype(np.uint64)) == [weighted[codes == code].sum() for code in range(3)]
