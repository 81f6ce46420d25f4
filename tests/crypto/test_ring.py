import numpy as np
import oracle
import pytest

from fedscreen.crypto import ring, rlwe
from fedscreen.crypto.randomness import Stream
from fedscreen.crypto.ring import N
from fedscreen.errors import FedscreenError

KEY = bytes(range(32))
EDGES = [
    0,
    1,
    2**15,
    2**31,
    2**63 - 1,
    2**63,
    2**64 - 1,
    0x7FFF_7FFF_7FFF_7FFF,
    0x8000_8000_8000_8000,
]


@pytest.mark.parametrize("word", [None, *EDGES])
@pytest.mark.parametrize("norm", [2**6, 2**15, 2**31])
def test_ring_products_equal_flints(word, norm):
    rng = np.random.default_rng(0)
    a = Stream(KEY).words(N) if word is None else np.full(N, word, np.uint64)
    small = np.rint(rng.uniform(-1, 1, N) * norm / 64)
    spectra = ring.forward_words(a, rlwe.limbs_for(norm)) * ring.forward(small)
    assert np.array_equal(ring.backward_words(spectra), oracle.ring_product(a, small))


def inner_product_errors(words, small, bits):
    expected = words.astype(object).dot(small.astype(np.int64).astype(object).T) % 2**64
    return (ring.inner_products(words, small, bits) - expected.astype(np.uint64)).view(np.int64)


def test_inner_products_with_short_rows_are_exact_at_their_bound():
    words = np.stack([Stream(KEY).words(N), *(np.full(N, word, np.uint64) for word in EDGES)])
    small = np.stack([np.full(N, 1023.0), np.random.default_rng(0).integers(-1024, 1024, N)])
    assert not inner_product_errors(words, small, 32).any()


@pytest.mark.parametrize(("bits", "lengths"), [(16, 0.1), (0, 2**12)])
@pytest.mark.parametrize("low", [-(2**25), 0, 2**25 - 1])
def test_inner_products_with_long_rows_err_as_stated(bits, lengths, low):
    small = np.random.default_rng(0).integers(low, 2**25, (20, N)).astype(float)
    errors = inner_product_errors(Stream(KEY).words(20, N), small, bits)
    assert np.sqrt(np.mean((errors / np.linalg.norm(small, axis=1)) ** 2)) < lengths


def test_bin_spectra_are_those_of_the_bins_polynomials():
    rng = np.random.default_rng(0)
    codes, weights = rng.integers(0, 6, (3, N), np.uint8), rng.integers(-16, 17, (3, N), np.int8)
    for code, spectra in enumerate(ring.forward_bins(codes, 5, weights).T):
        assert np.allclose(spectra, ring.forward((codes == code) * weights.astype(float)))
    assert code == 4


@pytest.mark.parametrize("value", [0.26, -7.26, 0.74, 1.5 * 2**50, -1.5 * 2**50, 2.0**70, np.nan])
def test_lost_precision_is_an_error(value):
    with pytest.raises(FedscreenError, match="precision"):
        ring.backward(ring.forward(np.eye(N)[5] * value))
