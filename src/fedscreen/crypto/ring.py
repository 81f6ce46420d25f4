"""Exact arithmetic in Z_q[x]/(x^N + 1), for N = 4096 and q = 2^64, by floating-point FFT.

A polynomial is stored with coefficient j at index 2j and coefficient j + N/2 at index 2j + 1.
Read as N/2 complex numbers it is its own remainder modulo x^(N/2) - i, and a twist turns the
product there into a cyclic one. Inner products do not care about the order of the coefficients.

A 64-bit factor is split into limbs, small enough for every product to be exact in a double.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import numpy as np
from numpy.typing import NDArray

from fedscreen.arrays import Array, Floats, Words
from fedscreen.errors import FedscreenError

N = 4096
Spectrum = NDArray[np.complex128]

_TILE = 8  # polynomials at a time, so that the work stays in the processor's cache
_STRETCH = N // 4  # of a block, multiplied at a time for the same reason
_TWIST = np.exp(1j * np.pi * np.arange(N // 2) / N)
_TWISTS = np.outer(_TWIST, [1, 1j]).ravel()  # of each coefficient
_UNTWIST = _TWIST.conj() / (N // 2)
# Adding this rounds a double below 2^50 to a number of halves, which then sits in its low bits.
_ROUNDER = np.float64(1.5 * 2**51)
# An error of over 1/4 leaves an odd number of halves, and an overflow or NaN another exponent.
_FAULT_BITS = (~_ROUNDER.view(np.uint64) >> np.uint64(52) << np.uint64(52)) | np.uint64(1)


def forward(polynomials: Floats) -> Spectrum:
    """The spectrum of each polynomial along the last axis. Products are then pointwise."""
    twisted = np.ascontiguousarray(polynomials).view(np.complex128) * _TWIST
    return np.fft.fft(twisted, out=twisted)


def forward_words(words: Words, limbs: int = 2) -> Spectrum:
    """As `forward`, for each limb of polynomials of words. The limbs lie along a new first axis."""
    return forward(signed_limbs(words, limbs))


def forward_by_frequency(polynomials: Floats) -> Spectrum:
    """As `forward`, with the frequencies along the first axis."""
    spectra = _by_frequency(polynomials.shape[:-1])
    np.fft.fft(polynomials.view(np.complex128) * _TWIST, out=np.moveaxis(spectra, 0, -1))
    return spectra


def forward_bins(codes: Array, bins: int, weights: Array | None = None) -> Spectrum:
    """Frequencies × blocks × bins: the spectra of 1, or the weight, where `codes` holds that bin.

    `codes` is blocks × N. A higher code is in no bin.
    """
    places = np.minimum(codes, np.intp(bins)) * (N // 2) + np.arange(N) // 2
    terms = np.broadcast_to(_TWISTS if weights is None else _TWISTS * weights, codes.shape)
    spectra = _by_frequency((len(codes), bins))
    twisted = np.empty((bins + 1, N // 2), np.complex128)
    flat = twisted.reshape(-1)
    for block, (at, values) in enumerate(zip(places, terms, strict=True)):
        flat.view(np.uint8).fill(0)
        flat[at[::2]] = values[::2]
        flat[at[1::2]] += values[1::2]
        np.fft.fft(twisted[:bins], out=spectra[:, block].T)
    return spectra


def backward(spectrum: Spectrum) -> Words:
    """The integer polynomials with this spectrum, modulo q, in the spectrum's own memory."""
    np.fft.ifft(spectrum, norm="forward", out=spectrum)
    spectrum *= _UNTWIST
    values = spectrum.view(np.float64)
    values += _ROUNDER
    halves = values.view(np.int64)
    if np.bitwise_or.reduce(values.view(np.uint64), axis=None) & _FAULT_BITS:
        raise FedscreenError("The ring arithmetic lost precision, so the job was stopped.")
    halves -= _ROUNDER.view(np.int64)
    halves >>= 1
    return halves.view(np.uint64)


def signed_limbs(words: Words, limbs: int) -> Floats:
    """Each word as so many limbs that are centred on zero, lowest first, along a new first axis."""
    bits = -(-64 // limbs)
    half = 1 << (bits - 1)
    offset = sum(half << bits * limb for limb in range(limbs - 1))
    rest = (words + np.uint64(offset)).view(np.int64)
    parts = np.empty((limbs, *words.shape))
    for part in parts[:-1]:
        np.subtract(rest & (2 * half - 1), half, out=part)
        rest >>= bits
    parts[-1] = rest
    return parts


def joined_limbs(limbs: Words) -> Words:
    """The inverse of `signed_limbs`, modulo q."""
    *lower, total = limbs
    for limb in reversed(lower):
        total = total << np.uint64(-(-64 // len(limbs)))
        total += limb
    return cast(Words, total)


def backward_words(spectra: Spectrum) -> Words:
    """The inverse of `forward_words`. Overwrites its argument."""
    return joined_limbs(backward(spectra))


def inner_products(words: Words, small: Floats, bits: int) -> Words:
    """words · smallᵀ modulo q, where each row of `small` has an L1 norm within 2^(54 - bits).

    The top `bits` of each word are multiplied exactly: with 32, so is the rest. With 16 the rest is
    left to floating point, which on pseudorandom words errs by under a tenth of the row's length:
    a thirtieth of the noise of encryption. With 0 it errs by 2^12 lengths, and takes half the time.
    """
    # The first len(words) rows are of the low bits, and any others of the top bits.
    sums = np.zeros((2 * len(words) if bits else len(words), len(small)))
    limbs = np.empty((len(sums), _STRETCH))
    for start in range(0, N, _STRETCH):
        part = words[:, start : start + _STRETCH]
        limbs[: len(words)] = (part << np.uint64(bits)).view(np.int64)
        if bits:
            rounded = np.add(part, np.uint64(1 << (63 - bits)), order="C")
            limbs[len(words) :] = rounded.view(f"<i{bits // 8}")[:, 64 // bits - 1 :: 64 // bits]
        sums += limbs @ small[:, start : start + _STRETCH].T
    low = sums[: len(words)] * 2.0**-bits
    low -= np.floor(low * 2.0**-64 + 0.5) * 2.0**64
    total: Words = low.clip(-(2.0**63), 2.0**63 - 2**10).astype(np.int64).view(np.uint64)
    if bits:
        total += sums[len(words) :].astype(np.int64).view(np.uint64) << np.uint64(64 - bits)
    return total


def tiles(count: int, size: int = _TILE) -> list[slice]:
    """Consecutive slices that cover so many polynomials, a few at a time."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@contextmanager
def unbuffered() -> Iterator[None]:
    """numpy copies rows shorter than its buffer before it broadcasts, which doubles the cost."""
    with np.errstate():
        np.setbufsize(256)
        yield


def _by_frequency(shape: tuple[int, ...]) -> Spectrum:
    # Frequencies a power of two apart in memory would crowd into the same lines of the cache.
    padded = np.empty((N // 2, math.prod(shape) + 4), np.complex128)
    return padded[:, :-4].reshape(N // 2, *shape)
