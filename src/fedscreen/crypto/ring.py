"""Exact arithmetic in Z_q[x]/(x^N + 1), for N = 4096 and q = 2^64, by floating-point FFT.

A polynomial is stored with coefficient j in slot 2j and coefficient j + N/2 in slot 2j + 1.
Read as N/2 complex numbers it is its own remainder modulo x^(N/2) - i, and a twist turns the
product there into a cyclic one. Inner products do not care about the order of the slots.

A 64-bit factor is split into limbs, small enough for every product to be exact in a double.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import numpy as np
from numpy.typing import NDArray

from fedscreen.model.arrays import Array, Floats, Words
from fedscreen.model.errors import FedscreenError

N = 4096
Spectrum = NDArray[np.complex128]

_STRETCH = N // 4  # of a block, multiplied at a time
_TWIST = np.exp(1j * np.pi * np.arange(N // 2) / N)
_UNTWIST = _TWIST.conj() / (N // 2)
# Adding this rounds a double below 2^51 to an integer, which then sits in its low bits.
_ROUNDER = np.float64(1.5 * 2**52)


def forward(polynomials: Floats) -> Spectrum:
    twisted = np.ascontiguousarray(polynomials).view(np.complex128) * _TWIST
    return np.fft.fft(twisted, out=twisted)


def forward_cells(
    codes: Array, cells: range, out: Spectrum, weights: Array | None = None
) -> Spectrum:
    """As `forward`, of each cell's polynomial: 1, or the weight, where `codes` holds that cell."""
    out[:] = 0
    for half, twist in enumerate((_TWIST, 1j * _TWIST)):
        own = codes[half::2]
        at = np.flatnonzero((own >= cells.start) & (own < cells.stop))
        out[own[at] - cells.start, at] += (
            twist[at] if weights is None else twist[at] * weights[half::2][at]
        )
    return np.fft.fft(out, out=out)


def forward_by_frequency(polynomials: Floats) -> Spectrum:
    """As `forward`, with the frequencies along the first axis."""
    spectra = np.empty((N // 2, *polynomials.shape[:-1]), np.complex128)
    np.fft.fft(polynomials.view(np.complex128) * _TWIST, out=np.moveaxis(spectra, 0, -1))
    return spectra


def backward(spectrum: Spectrum) -> Words:
    """The integer polynomials with this spectrum, modulo q. Overwrites its argument."""
    np.fft.ifft(spectrum, norm="forward", out=spectrum)
    spectrum *= _UNTWIST
    values = spectrum.view(np.float64)
    rounded = values + _ROUNDER
    values -= rounded - _ROUNDER
    errors = values.reshape(-1)
    # The sum of squares is the quicker test, and nearly always settles it.
    if not (errors @ errors < 0.25**2 or np.abs(errors).max() < 0.25):
        raise FedscreenError("The ring arithmetic lost precision, so the job was stopped.")
    words = rounded.view(np.uint64)
    words -= _ROUNDER.view(np.uint64)
    return words


def signed_limbs(words: Words, bits: int) -> Floats:
    """Limbs in [-2^(bits-1), 2^(bits-1)), lowest first, along a new first axis."""
    half = 1 << bits - 1
    offset = sum(half << shift for shift in range(0, 64, bits))
    parts = (words + np.uint64(offset)).view(f"<u{bits // 8}").reshape(*words.shape, -1)
    return np.ascontiguousarray(np.moveaxis(parts, -1, 0), np.float64) - half


def from_limbs(spectra: Spectrum, bits: int) -> Words:
    """Σ backward(spectra[l])·2^(bits·l). Overwrites its argument."""
    *lower, total = backward(spectra)
    for limb in reversed(lower):
        total <<= np.uint64(bits)
        total += limb
    return cast(Words, total)


def inner_products(words: Words, small: Floats, bits: int) -> Words:
    """words · smallᵀ modulo q. Exact if each row of `small` has an L1 norm within 2^(53 - bits)."""
    parts = np.ascontiguousarray(words).view(f"<u{bits // 8}").reshape(*words.shape, -1)
    sums = np.zeros((64 // bits * len(words), len(small)))
    for start in range(0, N, _STRETCH):
        limbs = np.ascontiguousarray(parts[:, start : start + _STRETCH].transpose(2, 0, 1), float)
        sums += limbs.reshape(-1, _STRETCH) @ small[:, start : start + _STRETCH].T
    exact = sums.astype(np.int64).view(np.uint64).reshape(-1, len(words), len(small))
    total: Words = (exact << np.arange(0, 64, bits, dtype=np.uint64)[:, None, None]).sum(axis=0)
    return total


@contextmanager
def unbuffered() -> Iterator[None]:
    """numpy copies rows shorter than its buffer before it broadcasts, which doubles the cost."""
    with np.errstate():
        np.setbufsize(N // 4)
        yield
