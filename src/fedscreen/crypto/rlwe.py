"""Multi-secret ring-LWE (as in Bae et al., CRYPTO 2024), for inner products of long columns.

Rows go in blocks of N. All columns share the public a_t of block t, and column j has a secret s_j:

    encryptor   c_tj = a_t·s_j + e_tj + x_tj                   block 0 encrypts zeros
    evaluator   b_jk = Σ_t ⟨c_tj, y_tk⟩ - mask_jk              y_0k is secret and ternary
                r_k  = Σ_t conj(a_t)·y_tk + e'_k               so r_k is a ring-LWE sample
    encryptor   b_jk - ⟨r_k, s_j⟩ = ⟨x_j, y_k⟩ - mask_jk + noise of about 3.2·‖y_k‖

Every random choice about a block is derived from a party's key for this product and the block's
number. A block computed twice, as by a retried task, therefore gives the same ciphertext.
"""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from fedscreen.arrays import Array, Floats, Words
from fedscreen.crypto import ring
from fedscreen.crypto.randomness import Stream, derive
from fedscreen.crypto.ring import N
from fedscreen.errors import FedscreenError

MAX_NORM = 2.0**31  # of an evaluator's column
MAX_BLOCKS = 256  # that one Evaluator may add up in floating point
_TILE = 8  # columns at a time, so that the work stays in the processor's cache


def public_polynomial(seed: bytes, block: int) -> Words:
    """a_t, which is uniform and the same for all who have the seed."""
    return Stream(derive(seed, "public polynomial"), block).words(N)


@lru_cache(maxsize=256)
def public_spectra(seed: bytes, block: int) -> ring.Spectrum:
    """Of a_t's two limbs. Callers share the array, so it is read-only."""
    spectra = ring.forward(ring.signed_limbs(public_polynomial(seed, block), 32))
    spectra.flags.writeable = False
    return spectra


class Encryptor:
    """A secret for each of `width` columns. Under one key, a block number is never used twice."""

    def __init__(self, seed: bytes, key: bytes, width: int) -> None:
        self._seed, self._key = seed, key
        self._secrets = Stream(derive(key, "ring secrets")).ternary(width, N)

    @cached_property
    def _spectra(self) -> ring.Spectrum:
        return ring.forward(self._secrets)

    @ring.unbuffered()
    def encrypt(self, block: int, x: Array, scale: float, out: Words) -> None:
        """Encrypt columns × N values: reals, rounded at `scale`, or words as they are."""
        a = public_spectra(self._seed, block)[:, None]
        noise = Stream(derive(self._key, "encryption noise"), block)
        dither = Stream(derive(self._key, "rounding"), block)
        for start in range(0, len(x), _TILE):
            tile = slice(start, start + _TILE)
            plain = x[tile]
            if plain.dtype == np.float64:
                plain = dither.round(plain, scale).astype(np.int64).view(np.uint64)
            elif plain.dtype != np.uint64:
                plain = plain.astype(np.uint64) * np.uint64(scale)
            noisy = noise.noise(*plain.shape).view(np.uint64)
            noisy += plain
            np.add(ring.from_limbs(a * self._spectra[tile], 32), noisy, out=out[tile])

    @ring.unbuffered()
    def encrypt_blocks(self, first: int, x: Words) -> Words:
        """Encrypt blocks × N words, numbered from `first`, under the only column's secret."""
        noise = Stream(derive(self._key, "encryption noise"), first)
        out = x + noise.noise(*x.shape).view(np.uint64)
        for start in range(0, len(x), _TILE):
            blocks = range(first, first + len(x))[start : start + _TILE]
            spectra = np.stack([public_spectra(self._seed, block) for block in blocks], axis=1)
            spectra *= self._spectra
            out[start : start + _TILE] += ring.from_limbs(spectra, 32)
        return out

    @ring.unbuffered()
    def decrypt(self, r: Words, c: Words) -> Words:
        """c - r·s, for blocks × N words under the only column's secret."""
        out = c.copy()
        for start in range(0, len(r), _TILE):
            spectra = ring.forward(ring.signed_limbs(r[start : start + _TILE], 32))
            spectra *= self._spectra
            out[start : start + _TILE] -= ring.from_limbs(spectra, 32)
        return out

    def share(self, r: Words, b: Words, word_bytes: int = 8) -> Words:
        """b_jk - ⟨r_k, s_j⟩ for the first len(b) columns, where r came in so many bytes a word."""
        bits = exact_bits(N**0.5, word_bytes)
        return b - ring.inner_products(r, self._secrets[: len(b)], bits).T


def exact_bits(norm: float, word_bytes: int) -> int:
    """For `ring.inner_products`, so that its error is lost in the noise of such words."""
    # A block's L1 norm is at most 64 times its L2 norm.
    return 0 if word_bytes <= 6 else 32 if norm <= 2**15 else 16


class Evaluator:
    """Running sums over some blocks, for some of the evaluator's columns."""

    def __init__(
        self, seed: bytes, key: bytes, shape: tuple[int, int], max_norm: float, word_bytes: int = 8
    ) -> None:
        """`shape` counts the encryptor's columns and ours, none of which may pass `max_norm`."""
        self._seed, self._key, self._max_norm = seed, key, min(max_norm, MAX_NORM)
        self._bits, self._exact_bits = exact_bits(max_norm, 8), exact_bits(max_norm, word_bytes)
        self._tiles = [slice(at, at + _TILE) for at in range(0, shape[1], _TILE)]
        self._spectra: list[Any] = [0] * len(self._tiles)  # each frequencies × limbs × columns
        self._blocks = 0
        self.b = np.zeros(shape, np.uint64)
        self.squares = np.zeros(shape[1])

    def rerandomise(self, c: Words) -> None:
        """Take in block 0, whose secret multiplier hides the evaluator's columns in the reply."""
        y = Stream(derive(self._key, "block zero")).ternary(1, len(self.squares), N)
        self._absorb(range(1), c[None], y)

    @ring.unbuffered()
    def absorb(self, blocks: range, c: Words, y: Array, scale: float) -> None:
        """Take in blocks × columns × N values: reals, rounded at `scale`, or whole numbers."""
        rounded = np.empty(y.shape)
        for block, values, out in zip(blocks, y, rounded, strict=True):
            dither = Stream(derive(self._key, "rounding"), block)
            for tile in self._tiles:
                if y.dtype == np.float64:
                    dither.round(values[tile], scale, out=out[tile])
                else:
                    np.multiply(values[tile], scale, out=out[tile])
        self._absorb(blocks, c, rounded)

    def _absorb(self, blocks: range, c: Words, y: Floats) -> None:
        self.squares += np.vecdot(y, y).sum(axis=0)
        self._blocks += len(blocks)
        check_norms(self.squares, self._max_norm)
        if self._blocks > MAX_BLOCKS:
            raise ValueError("too many blocks for one set of floating-point sums")
        for ciphertexts, values in zip(c, y, strict=True):
            self.b += ring.inner_products(ciphertexts, values, self._exact_bits)
        public = np.stack([public_polynomial(self._seed, block) for block in blocks])
        a = ring.forward_by_frequency(ring.signed_limbs(public, self._bits)).conj()
        for index, tile in enumerate(self._tiles):
            # At each frequency, the sum over blocks is one small matrix product.
            self._spectra[index] += a @ ring.forward_by_frequency(y[:, tile])

    @ring.unbuffered()
    def r(self) -> Words:
        """The part of r from the blocks taken in."""
        by_limb = (np.moveaxis(spectra, 0, -1).copy() for spectra in self._spectra)
        return np.concatenate([ring.from_limbs(spectra, self._bits) for spectra in by_limb])


def hide_reply(r: Words, b: Words) -> tuple[Words, Words, Words]:
    """The noisy r and masked b to send, and the mask, which is the evaluator's share."""
    mask = Stream.fresh().words(*b.shape)
    return r + Stream.fresh().noise(*r.shape).view(np.uint64), b - mask, mask


def check_norms(squares: Floats, limit: float) -> None:
    """An overflow modulo q would be silent, so each side bounds its own columns."""
    if not np.all(squares <= limit**2):
        raise FedscreenError("A column is outside the encrypted product's range; the job stopped.")
