"""The four ways in which an evaluator combines ciphertexts. `reply` hides each result.

    InnerProducts       r_k = Σ conj(a_t)·y_tk      sums_jk = Σ ⟨c_tj, y_tk⟩      any columns y
    bin_polynomials     the same r                  sums_by_bin                   0/1 columns y
    look_up             r = Σ a_b·y_b               v = Σ c_b·y_b                 0/1 polynomials y
    weighted_sums       r = Σ w_j·a_j               v = Σ w_j·c_j                 whole numbers w

The protocols that use them, in `mpc`, say what the results mean.
"""

from collections.abc import Sequence

import numpy as np

from fedscreen.arrays import Array, Floats, Words
from fedscreen.crypto import ring, rlwe
from fedscreen.crypto.randomness import Stream, derive
from fedscreen.crypto.reply import Replies
from fedscreen.crypto.ring import N

MAX_NORM = 2.0**31  # of an evaluator's column; see `rlwe.limbs_for`
MAX_BLOCKS = 256  # that one `InnerProducts` may add up in floating point
# With these, a bin's column has a length of at most 2^4·√(2^6·N) = 2^13, so two limbs do.
MOST_WEIGHT = 16
MOST_BIN_BLOCKS = 64

# Chosen by measurement, so that the work stays in the processor's cache.
_BIN_BLOCKS_AT_ONCE = 11
_LOOKUPS_AT_ONCE = 13
_COLUMNS_TURNED_AT_ONCE = 16


class InnerProducts:
    """Running sums over some blocks, for some of the evaluator's columns."""

    def __init__(
        self, seed: bytes, key: bytes, shape: tuple[int, int], max_norm: float, word_bytes: int = 8
    ) -> None:
        """`shape` counts the encryptor's columns and ours, none of which may pass `max_norm`."""
        self._seed = seed
        self._rounding_key = derive(key, "rounding")
        self._max_norm = min(max_norm, MAX_NORM)
        self._word_bytes = word_bytes
        self._limbs = rlwe.limbs_for(max_norm)
        self._blocks = 0
        self._tiles = ring.tiles(shape[1])
        self._spectra = [
            np.zeros((N // 2, self._limbs, tile.stop - tile.start), np.complex128)
            for tile in self._tiles
        ]
        self.sums = np.zeros(shape, np.uint64)
        self.squares = np.zeros(shape[1])

    @ring.unbuffered()
    def absorb(self, blocks: range, c: Words, values: Array, scale: float) -> Floats:
        """Add blocks × columns × N values to the sums, and give them as rounded at `scale`."""
        y = np.empty(values.shape)
        for block, unscaled, out in zip(blocks, values, y, strict=True):
            dither = Stream(self._rounding_key, block)
            for tile in self._tiles:
                if values.dtype == np.float64:
                    dither.round(unscaled[tile], scale, out=out[tile])
                else:
                    np.multiply(unscaled[tile], scale, out=out[tile])
        self.squares += np.vecdot(y, y).sum(axis=0)
        rlwe.check_norms(self.squares, self._max_norm)
        for ciphertexts, rows in zip(c, y, strict=True):
            self.sums += rlwe.inner_products(ciphertexts, rows, self._max_norm, self._word_bytes)
        return y

    @ring.unbuffered()
    def transform(self, blocks: range, y: Floats) -> None:
        """Add to r what `absorb` gave."""
        self._blocks += len(blocks)
        if self._blocks > MAX_BLOCKS:
            raise ValueError("too many blocks for one set of floating-point sums")
        public = np.stack([rlwe.public_polynomial(self._seed, block) for block in blocks])
        a = ring.forward_by_frequency(ring.signed_limbs(public, self._limbs)).conj()
        for spectra, tile in zip(self._spectra, self._tiles, strict=True):
            # At each frequency, the sum over blocks is one small matrix product.
            spectra += a @ ring.forward_by_frequency(y[:, tile])

    @ring.unbuffered()
    def r(self, replies: Replies | None) -> Words:
        """The part of r from the blocks taken in, which is hidden if `replies` are given."""
        parts = [
            _part_of_r(np.moveaxis(spectra, 0, -1), replies and replies[tile])
            for spectra, tile in zip(self._spectra, self._tiles, strict=True)
        ]
        return np.concatenate(parts)


@ring.unbuffered()
def bin_polynomials(
    seed: bytes,
    blocks: range,
    codes: Array,
    weights: Array | None,
    bins: int,
    replies: Replies | None,
) -> Words:
    """For each bin, the part of r from these blocks, which is hidden if `replies` are given.

    `codes` and any `weights` are blocks × N. A bin's column is 1, or the weight, in its rows.
    """
    if len(blocks) > MOST_BIN_BLOCKS or (
        weights is not None and np.abs(weights).max() > MOST_WEIGHT
    ):
        raise ValueError("a column is too long for exact transforms")
    sums = np.zeros((bins, 2, N // 2), np.complex128)
    for some in ring.tiles(len(blocks), _BIN_BLOCKS_AT_ONCE):
        public = np.stack([rlwe.public_spectra(seed, t) for t in blocks[some]], axis=1).conj()
        spectra = ring.forward_bins(codes[some], bins, None if weights is None else weights[some])
        work = np.empty_like(public[0])
        for limbs, y in zip(sums, spectra, strict=True):
            for total, a in zip(limbs, public, strict=True):
                total += np.add.reduce(np.multiply(a, y, out=work))
    parts = [
        _part_of_r(sums[tile].swapaxes(0, 1), replies and replies[tile])
        for tile in ring.tiles(bins)
    ]
    return np.concatenate(parts)


def by_row(ciphertexts: Words, word_bytes: int) -> Array:
    """Blocks × columns × N words as rows × columns, for `sums_by_bin`.

    Where at most half of each word was sent, only that half is kept, which doubles the speed.
    """
    blocks, width, _ = ciphertexts.shape
    is_halved = word_bytes <= 4
    rows = np.empty((blocks, N, width), np.uint32 if is_halved else np.uint64)
    for tile in ring.tiles(width, _COLUMNS_TURNED_AT_ONCE):
        part = ciphertexts[:, tile]
        if is_halved:
            part = (part + np.uint64(2**31)) >> np.uint64(32)
        rows[..., tile] = part.swapaxes(1, 2)
    return rows.reshape(-1, width)


def sums_by_bin(rows: Array, binnings: Sequence[tuple[Array, Array | None, int]]) -> Words:
    """Bins × columns: the sum of `rows` in each bin of each binning in turn.

    A binning is each row's code, any weights, and the number of bins. A higher code is in none.
    """
    # On wide rows this is twice as fast as anything in numpy. It is slow to load.
    from scipy.sparse import csc_array

    indices = np.empty((len(rows), len(binnings)), np.int32)
    entries = np.empty(indices.shape, rows.dtype)
    total_bins = 0
    for index, (codes, weights, bins) in enumerate(binnings):
        indices[:, index] = np.minimum(codes.ravel(), bins - 1) + np.int32(total_bins)
        entries[:, index] = ((codes < bins) * (1 if weights is None else weights)).ravel()
        total_bins += bins
    ends = np.arange(0, indices.size + 1, len(binnings), dtype=np.int32)
    y = csc_array((entries.ravel(), indices.ravel(), ends), shape=(total_bins, len(rows)))
    sums: Words = (y @ rows).astype(np.uint64, copy=False)
    sums <<= np.uint64(64 - 8 * rows.itemsize)
    return sums


@ring.unbuffered()
def look_up(table: Words, codes: Array, replies: Replies, mask: Words) -> Words:
    """The hidden r and v, each blocks × N, of the entry of an encrypted table in every row.

    `table` is block 0 and then a block for each bin. `codes` and `mask` are blocks × N.
    """
    public = np.stack([rlwe.public_spectra(replies.seed, t) for t in range(len(table))])
    theirs = ring.forward_words(table).swapaxes(0, 1)
    entries = np.stack([public, theirs], axis=1)[1:, :, :, None]  # bins × (a, c) × limbs
    hidden = np.empty((2, *codes.shape), np.uint64)
    for some in ring.tiles(len(codes), _LOOKUPS_AT_ONCE):
        sums = np.zeros((2, 2, len(codes[some]), N // 2), np.complex128)
        work = np.empty_like(sums)
        for entry, y in zip(entries, ring.forward_bins(codes[some], len(entries)), strict=True):
            sums += np.multiply(entry, y, out=work)
        these = replies[some]
        hidden[0, some] = these.hide_r(sums[0], is_conjugated=False)
        hidden[1, some] = these.hide_v(sums[1], theirs[0], mask[some])
    return hidden


def weighted_sums(
    zero: Words, first: int, c: Words, weights: Words, replies: Replies, mask: Words
) -> Words:
    """The hidden r and v, each blocks × sets × N as `mask` is, of each set of weights.

    `c` is blocks × columns × N under one secret, and its polynomials are numbered from `first`.
    """
    sets, width = weights.shape
    zero_spectra = ring.forward_words(zero)
    hidden = np.empty((2, *mask.shape), np.uint64)
    for block, ciphertexts in enumerate(c):
        numbers = range(first + block * width, first + (block + 1) * width)
        public = np.stack([rlwe.public_polynomial(replies.seed, t) for t in numbers])
        these = replies[block * sets : (block + 1) * sets]
        hidden[0, block] = these.hide_r(weighted(weights, public), is_conjugated=False)
        v = weighted(weights, ciphertexts)
        hidden[1, block] = these.hide_v(v, zero_spectra, mask[block])
    return hidden


def weighted(weights: Words, rows: Words) -> Words:
    """weights @ rows, which on integers this does more quickly."""
    sums: Words = np.einsum("sj,jn->sn", weights, rows)
    return sums


def _part_of_r(spectra: ring.Spectrum, replies: Replies | None) -> Words:
    if replies is None:
        return ring.backward_words(spectra.copy())
    return replies.hide_r(spectra, is_conjugated=True)
