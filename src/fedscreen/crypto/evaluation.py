"""The four ways in which an evaluator combines ciphertexts. `reply` hides each result.

    InnerProducts       r_k = Σ conj(a_t)·y_tk      sums_jk = Σ ⟨c_tj, y_tk⟩      any columns y
    bin_polynomials     the same r                  sums_by_bin                   0/1 columns y
    look_up             r = Σ a_b·y_b               v = Σ c_b·y_b                 0/1 polynomials y
    weighted_sums       r = Σ w_j·a_j               v = Σ w_j·c_j                 whole numbers w

The protocols that use them, in `mpc`, say what the results mean.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fedscreen.arrays import Array, Floats, Words
from fedscreen.crypto import ring, rlwe
from fedscreen.crypto.randomness import Stream
from fedscreen.crypto.reply import Replies
from fedscreen.crypto.ring import N

MAX_NORM = 2.0**31  # of an evaluator's column; see `rlwe.limbs_for`
MAX_BLOCKS = 256  # that one `InnerProducts` may add up in floating point
MOST_WEIGHT = 16
MOST_BIN_BLOCKS = 64
# Over so many blocks, a bin's product with uniform limbs of 13 bits has a deviation under 2^20.3.
# So a second bin can stand 25 bits higher in the same transform: the lower one would overflow at
# 13 deviations, and floating point errs by 0.013 where 0.25 is allowed.
_BIN_LIMBS = 5
_UPPER_BIN = 25

Binning = tuple[Array, Array | None, int]  # each row's code, any weights, and the number of bins

# Chosen by measurement, so that the work stays in the processor's cache.
_SPECTRA_AT_ONCE = 256
_COLUMNS_TURNED_AT_ONCE = 16


class InnerProducts:
    """Running sums over some blocks, for some of the evaluator's columns."""

    def __init__(
        self,
        seed: bytes,
        dither: bytes,
        shape: tuple[int, int],
        max_norm: float,
        word_bytes: int = 8,
    ) -> None:
        """`shape` counts the encryptor's columns and ours, none of which may pass `max_norm`.

        Each block of reals is rounded by the `Stream` of its number under `dither`.
        """
        self._seed = seed
        self._dither = dither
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
        for block, ciphertexts, unscaled, rows in zip(blocks, c, values, y, strict=True):
            if values.dtype == np.float64:
                Stream(self._dither, block).round(unscaled, scale, out=rows)
            else:
                np.multiply(unscaled, scale, out=rows)
            self.squares += np.vecdot(rows, rows)
            rlwe.check_norms(self.squares, self._max_norm)
            self.sums += rlwe.inner_products(ciphertexts, rows, self._max_norm, self._word_bytes)
        return y

    @ring.unbuffered()
    def transform(self, blocks: range, y: Floats) -> None:
        """Add to r what `absorb` gave."""
        self._blocks += len(blocks)
        if self._blocks > MAX_BLOCKS:
            raise ValueError("too many blocks for one set of floating-point sums")
        a = _conjugates(self._seed, blocks, self._limbs)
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
    seed: bytes, blocks: range, binnings: Sequence[Binning], replies: Replies | None
) -> Words:
    """For each bin, the part of r from these blocks, which is hidden if `replies` are given.

    Codes and weights are blocks × N. A bin's column is 1, or the weight, in its rows.
    """
    heaviest = max(1 if weights is None else np.abs(weights).max() for _, weights, _ in binnings)
    if len(blocks) > MOST_BIN_BLOCKS or heaviest > MOST_WEIGHT:
        raise ValueError("a column is too long for exact transforms")
    a = _conjugates(seed, blocks, _BIN_LIMBS).mT.copy()
    parts = []
    for codes, weights, bins in binnings:
        if weights is None:
            parts += _two_at_a_time(a, codes, bins)
        else:
            parts += map(ring.joined_limbs, _times_bins(a, codes, bins, weights))
    r = np.vstack(parts)
    if replies:
        for tile in ring.tiles(len(r)):
            r[tile] = replies[tile].hide_r(r[tile], is_conjugated=True)
    return r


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


def sums_by_bin(rows: Array, binnings: Sequence[Binning]) -> Words:
    """Bins × columns: the sum of `rows` in each bin of each binning. A higher code is in none."""
    # On wide rows this is twice as fast as anything in numpy. It is slow to load.
    from scipy.sparse import csc_array

    indices = np.empty((len(rows), len(binnings)), np.int32)
    entries = np.ones(indices.shape, rows.dtype)
    # Each binning gets one more bin, for the rows that are in none.
    stops = np.cumsum([bins + 1 for _, _, bins in binnings], dtype=np.int32)
    for index, (codes, weights, bins) in enumerate(binnings):
        indices[:, index] = np.minimum(codes.ravel(), bins) + (stops[index] - bins - 1)
        if weights is not None:
            entries[:, index] = weights.ravel()
    ends = np.arange(0, indices.size + 1, len(binnings), dtype=np.int32)
    y = csc_array((entries.ravel(), indices.ravel(), ends), shape=(stops[-1], len(rows)))
    sums: Words = np.delete(y @ rows, stops - 1, axis=0).astype(np.uint64, copy=False)
    sums <<= np.uint64(64 - 8 * rows.itemsize)
    return sums


@ring.unbuffered()
def look_up(table: Words, codes: Array, replies: Replies, mask: Words) -> Words:
    """The hidden r and v, each blocks × N, of the entry of an encrypted table in every row.

    `table` is block 0 and then a block for each bin. `codes` and `mask` are blocks × N.
    """
    public = np.stack([rlwe.public_spectra(replies.seed, t) for t in range(len(table))])
    theirs = ring.forward_words(table).swapaxes(0, 1)
    bins = len(table) - 1
    entries = np.hstack([public, theirs])[1:].transpose(2, 0, 1).copy()  # limbs of a, then of c
    hidden = np.empty((2, *codes.shape), np.uint64)
    for some in _blocks_at_once(len(codes), bins):
        sums = (ring.forward_bins(codes[some], bins) @ entries).T
        these = replies[some]
        hidden[0, some] = these.hide_r(sums[:2], is_conjugated=False)
        hidden[1, some] = these.hide_v(sums[2:], theirs[0], mask[some])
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


def _conjugates(seed: bytes, blocks: range, limbs: int) -> ring.Spectrum:
    """Frequencies × limbs × blocks, of the public polynomials."""
    public = np.stack([rlwe.public_polynomial(seed, block) for block in blocks])
    return ring.forward_by_frequency(ring.signed_limbs(public, limbs)).conj()


def _blocks_at_once(blocks: int, bins: int) -> list[slice]:
    return ring.tiles(blocks, -(-_SPECTRA_AT_ONCE // bins))


def _times_bins(a: ring.Spectrum, codes: Array, bins: int, weights: Array) -> Iterator[Words]:
    """For each bin, limbs × N: the sum over blocks of `a` times its column."""
    sums = np.zeros((N // 2, bins, _BIN_LIMBS), np.complex128)
    for some in _blocks_at_once(len(codes), bins):
        sums += ring.forward_bins(codes[some], bins, weights[some]).mT @ a[:, some]
    return (ring.backward(limbs.T.copy()) for limbs in sums.swapaxes(0, 1))


def _two_at_a_time(a: ring.Spectrum, codes: Array, bins: int) -> list[Words]:
    """Each bin's part of r, from half as many transforms."""
    parts = []
    weights = np.take([1.0, 2.0**_UPPER_BIN], codes & 1)
    for both in _times_bins(a, codes >> 1, -(-bins // 2), weights):
        upper = ((both.view(np.int64) + 2 ** (_UPPER_BIN - 1)) >> _UPPER_BIN).view(np.uint64)
        upper_words = ring.joined_limbs(upper)
        parts += [ring.joined_limbs(both) - (upper_words << _UPPER_BIN), upper_words]
    return parts[:bins]


def _part_of_r(spectra: ring.Spectrum, replies: Replies | None) -> Words:
    if replies is None:
        return ring.backward_words(spectra.copy())
    return replies.hide_r(spectra, is_conjugated=True)
