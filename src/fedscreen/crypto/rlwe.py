"""Ring-LWE encryption with many secrets (as in Bae et al., CRYPTO 2024).

Values go in numbered blocks of N. All columns share the public a_t of block t, and column j has a
secret s_j of its own:

    c_tj = a_t·s_j + e_tj + x_tj          block 0 always encrypts zeros, for `reply`

Secrets are uniform ternary, and e is centred binomial with a deviation of 3.24. For N = 4096, the
HomomorphicEncryption.org standard allows log q up to 109 at 128-bit security. Ours is 64.

Every random choice about a block is derived from the encryptor's key and the block's number. A
block computed twice, as by a retried task, therefore gives the same ciphertext.
"""

from functools import cached_property, lru_cache

import numpy as np

from fedscreen.arrays import Array, Floats, Words
from fedscreen.crypto import ring
from fedscreen.crypto.randomness import Stream, derive
from fedscreen.crypto.ring import N
from fedscreen.errors import FedscreenError

NOISE = 3.25  # the deviation of e
TERNARY_NORM = N**0.5  # no ternary polynomial is longer


def public_polynomial(seed: bytes, block: int) -> Words:
    """a_t, which is uniform and the same for all who have the seed."""
    return Stream(derive(seed, "public polynomial"), block).words(N)


@lru_cache(maxsize=256)
def public_spectra(seed: bytes, block: int, limbs: int = 2) -> ring.Spectrum:
    """a_t, transformed. Callers share the array, so it is read-only."""
    spectra = ring.forward_words(public_polynomial(seed, block), limbs)
    spectra.flags.writeable = False
    return spectra


class Encryptor:
    """A secret for each of `width` columns. Under one key, a block number is never used twice."""

    def __init__(self, seed: bytes, key: bytes, width: int = 1) -> None:
        self._seed = seed
        self._key = key
        self._secrets = Stream(derive(key, "ring secrets")).ternary(width, N)

    @cached_property
    def spectra(self) -> ring.Spectrum:
        """The secrets, transformed."""
        return ring.forward(self._secrets)

    @ring.unbuffered()
    def encrypt(self, block: int, x: Array, scale: float, out: Words) -> None:
        """Encrypt one block, of columns × N values: reals, rounded at `scale`, or words as such."""
        a = public_spectra(self._seed, block)[:, None]
        noise = Stream(derive(self._key, "encryption noise"), block)
        dither = Stream(derive(self._key, "rounding"), block)
        for tile in ring.tiles(len(x)):
            plain = x[tile]
            if plain.dtype == np.float64:
                plain = dither.round(plain, scale).astype(np.int64).view(np.uint64)
            elif plain.dtype != np.uint64:
                plain = plain.astype(np.uint64) * np.uint64(scale)
            noisy = noise.noise(*plain.shape).view(np.uint64)
            noisy += plain
            np.add(ring.backward_words(a * self.spectra[tile]), noisy, out=out[tile])

    @ring.unbuffered()
    def encrypt_blocks(self, first: int, x: Words) -> Words:
        """Encrypt blocks × N words, numbered from `first`, under the only column's secret."""
        noise = Stream(derive(self._key, "encryption noise"), first)
        out = x + noise.noise(*x.shape).view(np.uint64)
        blocks = range(first, first + len(x))
        for tile in ring.tiles(len(x)):
            spectra = np.stack([public_spectra(self._seed, t) for t in blocks[tile]], axis=1)
            spectra *= self.spectra
            out[tile] += ring.backward_words(spectra)
        return out

    @ring.unbuffered()
    def decrypt(self, r: Words, v: Words) -> Words:
        """v - r·s, for replies of N words each, under the only column's secret."""
        out = v.copy()
        for tile in ring.tiles(len(r)):
            spectra = ring.forward_words(r[tile])
            spectra *= self.spectra
            out[tile] -= ring.backward_words(spectra)
        return out

    def decrypt_sums(self, r: Words, sums: Words, word_bytes: int) -> Words:
        """sums_jk - ⟨r_k, s_j⟩ for the first len(sums) columns. r came in so many bytes a word."""
        return sums - inner_products(r, self._secrets[: len(sums)], TERNARY_NORM, word_bytes).T


def limbs_for(norm: float) -> int:
    """The limbs that a word needs, for exact products with whole columns of this length.

    A block's L1 norm is at most √N = 2^6 times its length. So a signed limb of 32 bits, against a
    length of 2^15, gives sums within 2^52, which a double holds. One of 16 bits allows 2^31.
    """
    return 2 if norm <= 2**15 else 4


def inner_products(words: Words, small: Floats, norm: float, word_bytes: int = 8) -> Words:
    """words · smallᵀ for one block, where no row of `small` is longer than `norm`.

    Any error is under the noise of words that came in `word_bytes`: that of 6 bytes is 2^14.
    """
    exact_bits = 0 if word_bytes <= 6 else 64 // limbs_for(norm)
    return ring.inner_products(words, small, exact_bits)


def check_norms(squares: Floats, limit: float) -> None:
    """An overflow modulo q would be silent, so each side bounds its own columns' lengths."""
    if not np.all(squares <= limit**2):
        raise FedscreenError("A column is outside the encrypted product's range; the job stopped.")
