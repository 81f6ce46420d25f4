import hashlib

import numpy as np
import oracle
import pytest
from nacl.bindings import crypto_core_ed25519_add
from scipy import stats

from fedscreen.crypto import base_ot, extension, kkrt, okvs, ring, rlwe
from fedscreen.crypto.randomness import Stream, derive
from fedscreen.crypto.ring import N
from fedscreen.errors import FedscreenError, ProtocolError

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
@pytest.mark.parametrize(("bits", "norm"), [(32, 2**6), (32, 2**15), (16, 2**31)])
def test_ring_products_equal_flints(word, bits, norm):
    rng = np.random.default_rng(0)
    a = Stream(KEY).words(N) if word is None else np.full(N, word, np.uint64)
    small = np.rint(rng.uniform(-1, 1, N) * norm / 64)
    spectra = ring.forward(ring.signed_limbs(a, bits)) * ring.forward(small)
    assert np.array_equal(ring.from_limbs(spectra, bits), oracle.ring_product(a, small))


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


def test_cell_spectra_are_those_of_the_cells_polynomials():
    rng = np.random.default_rng(0)
    codes, weights = rng.integers(0, 6, (3, N), np.uint8), rng.integers(-16, 17, (3, N), np.int8)
    for cell, spectra in enumerate(ring.forward_cells(codes, 5, weights)):
        assert np.allclose(spectra, ring.forward((codes == cell) * weights.astype(float)))
    assert cell == 4


def test_blocks_under_one_secret_have_noise_of_their_own():
    encryptor, x = rlwe.Encryptor(KEY, KEY, 1), Stream(KEY).words(10, N)
    public = np.stack([rlwe.public_polynomial(KEY, block) for block in range(3, 13)])
    noise = (encryptor.decrypt(public, encryptor.encrypt_blocks(3, x)) - x).view(np.int64)
    assert np.abs(noise).max() <= 21 and np.allclose(np.cov(noise), 10.5 * np.eye(10), atol=1)


def test_lost_precision_is_an_error():
    with pytest.raises(FedscreenError, match="precision"):
        ring.backward(ring.forward(np.eye(N)[5] * 0.26))


def test_a_ciphertext_is_a_times_s_plus_noise_plus_x():
    x, c = Stream(KEY).words(2, N), np.empty((2, N), np.uint64)
    encryptor = rlwe.Encryptor(KEY, KEY, 2)
    encryptor.encrypt(1, x, 1.0, c)
    for j, secret in enumerate(encryptor._secrets):
        noise = (c[j] - x[j] - oracle.ring_product(rlwe.public_polynomial(KEY, 1), secret)).view(
            np.int64
        )
        assert np.abs(noise).max() <= 21 and 9.5 < noise.var() < 11.5
    assert not np.array_equal(*encryptor._secrets)


def test_samplers_have_the_stated_distributions():

    stream, size = Stream(KEY), 1_000_000
    values, counts = np.unique(stream.ternary(size), return_counts=True)
    assert values.tolist() == [-1, 0, 1] and stats.chisquare(counts).pvalue > 1e-3
    noise = stream.noise(size)
    expected = np.diff([0, *stats.binom.cdf(np.arange(9, 33), 42, 0.5), 1])
    assert stats.chisquare(np.bincount(noise.clip(-12, 12) + 12), expected * size).pvalue > 1e-3
    assert noise.var() == pytest.approx(10.5, rel=0.01)
    rounded = stream.round(np.full(size, -0.3), 4)
    assert set(rounded) == {-2, -1} and rounded.mean() == pytest.approx(-1.2, abs=0.002)
    assert oracle.looks_uniform(stream.words(size).tobytes())


def test_the_stream_is_aes_256_in_counter_mode():
    assert Stream(bytes(32)).bytes(16).tobytes().hex() == "dc95c078a2408989ad48a21492842087"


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
        "0d90c1a7e8d41269": c,
    }
    assert [hashlib.sha256(array.tobytes()).hexdigest()[:16] for array in vectors.values()] == list(
        vectors
    )
    assert derive(KEY, "purpose", 7, b"x").hex()[:16] == "76baf3c54ef8ef49"
    assert derive(KEY, "a", b"bc") != derive(KEY, "ab", b"c")


def test_base_transfers_give_the_chosen_key_only():
    sender, choices = base_ot.Sender(), np.array([0, 1, 1, 0], np.uint8)
    replies, chosen = base_ot.choose(KEY, sender.offer, choices)
    pairs = list(zip(*sender.keys(KEY, replies), strict=True))
    assert chosen == [pair[choice] for pair, choice in zip(pairs, choices, strict=True)]
    assert len({key for pair in pairs for key in pair}) == 8


@pytest.mark.parametrize(
    "flaw", ["identity", "small order", "off curve", "mixed order", "not canonical"]
)
def test_bad_points_are_refused(flaw):

    order_two = (2**255 - 20).to_bytes(32, "little")
    point = {
        "identity": (1).to_bytes(32, "little"),
        "small order": order_two,
        "off curve": (2).to_bytes(32, "little"),
        "mixed order": crypto_core_ed25519_add(base_ot.Sender().offer.tobytes(), order_two),
        "not canonical": b"\xff" * 32,
    }[flaw]
    array = np.frombuffer(point, np.uint8)
    with pytest.raises(ProtocolError):
        base_ot.choose(KEY, array, np.zeros(1, np.uint8))
    with pytest.raises(ProtocolError):
        base_ot.Sender().keys(KEY, array[None])


@pytest.mark.parametrize("shape", [(128, 1), (128, 300), (512, 70)])
def test_transpose(shape):
    def bits(words):
        return np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")

    matrix = Stream(KEY).words(*shape)
    assert np.array_equal(bits(extension.transpose(matrix)), bits(matrix).T)


def test_a_tag_depends_on_its_bin_and_on_every_bit():
    rows = np.packbits(np.eye(513, 512, dtype=np.uint8), axis=1).view(np.uint64)
    tags = [kkrt.tags(KEY, np.full(513, at, np.uint64), rows, 10) for at in (0, 1)]
    assert len({tag.tobytes() for tag in np.vstack(tags)}) == 2 * 513


def test_tags_are_long_enough_and_compared_in_full():
    assert all(8 * kkrt.tag_bytes(2**bits) >= 40 + bits for bits in range(70))
    ours = np.zeros((3, 11), np.uint8)
    ours[:, -1] = 1, 2, 3
    theirs = ours[[2, 0, 1, 1]].copy()
    theirs[3, 9] = 1
    assert kkrt.find(ours, theirs).tolist() == [2, 0, 1, -1]
