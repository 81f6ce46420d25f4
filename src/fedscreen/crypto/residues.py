"""Integers modulo M ≈ 2^124, as residues modulo 16 small coprime numbers along the first axis.

Small moduli keep oblivious products cheap, and let an encrypted product be rounded exactly.
"""

import math
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from fedscreen.arrays import Array, Ints
from fedscreen.crypto.randomness import Stream

MODULI = (256, 251, 243, 241, 239, 233, 229, 227, 223, 211, 199, 197, 193, 191, 181, 179)
M = math.prod(MODULI)

_LIMB_BITS = 42  # three limbs hold a number, and a sum of 16 limbs times residues fits 63 bits
_SHIFTS = (0, _LIMB_BITS, 2 * _LIMB_BITS)
_LIMB_MASK = (1 << _LIMB_BITS) - 1
# Of the Chinese remainder theorem: each is 1 modulo its own modulus, and 0 modulo the others.
_BASIS = [M // m * pow(M // m, -1, m) for m in MODULI]
_BASIS_LIMBS = np.array([[base >> shift & _LIMB_MASK for base in _BASIS] for shift in _SHIFTS])
_LIMB_WEIGHTS = np.array([[pow(2, shift, m) for shift in _SHIFTS] for m in MODULI])
_MODULI = np.array(MODULI)
_MANY = 1 << 9  # values, from which dividing by one modulus at a time beats `%`
# The same in four digits of 32 bits, whose sums a double holds exactly. Last, each basis over M.
_DIGITS = np.arange(0, 128, 32)
_BASIS_DIGITS = np.array(
    [*([base >> int(at) & 2**32 - 1 for base in _BASIS] for at in _DIGITS), [b / M for b in _BASIS]]
)
_M_DIGITS = np.array([[M >> int(at) & 2**32 - 1] for at in _DIGITS])


def moduli(like: Array) -> Ints:
    """The moduli, shaped to broadcast against residues."""
    return _MODULI.reshape(-1, *[1] * (like.ndim - 1))


def reduce(residues: Array) -> Ints:
    """Any integers, brought into [0, m) for each modulus."""
    return modulo(residues.astype(np.int64), MODULI)


def modulo(values: Array, some: tuple[int, ...]) -> Array:
    """Reduce in place, each part along the first axis by its own of these moduli."""
    if values[0].size < _MANY:
        values %= np.array(some, values.dtype).reshape(-1, *[1] * (values.ndim - 1))
    else:
        for part, modulus in zip(values, some, strict=True):
            part -= part // modulus * modulus
    return values


def shifted(residues: Ints, bits: int) -> Ints:
    """The residues of ⌊x / 2^bits⌋, for the x in [0, M) that has these reduced residues."""
    sums = _BASIS_DIGITS @ residues.reshape(len(MODULI), -1).astype(np.float64)
    # The count of M's is estimated a little high, so it is right or one too many.
    digits = _carried(sums[:-1].astype(np.int64) - _M_DIGITS * (sums[-1] + 1e-9).astype(np.int64))
    if (is_short := digits[-1] < 0).any():
        digits = _carried(digits + _M_DIGITS * is_short)
    digits[bits // 32] >>= bits % 32
    return reduce(_digit_weights(bits) @ digits.astype(np.float64)).reshape(residues.shape)


def _carried(digits: Ints) -> Ints:
    for low, high in pairwise(digits):
        high += low >> 32
    digits[:-1] &= 2**32 - 1
    return digits


@cache
def _digit_weights(bits: int) -> Array:
    """Moduli × digits: what a unit of each digit is worth after the shift; 0 if it is all gone."""
    worths = [2 ** max(int(at) - bits, 0) if at + 32 > bits else 0 for at in _DIGITS]
    return np.array([[worth % m for worth in worths] for m in MODULI], float)


def of_words(words: Array) -> Ints:
    """The residues of unsigned 64-bit words."""
    return modulo(np.repeat(words[None], len(MODULI), axis=0), MODULI).view(np.int64)


def split(integers: Any) -> Ints:
    """The residues of an array of Python integers."""
    numbers = np.asarray(integers, object)
    flat = numbers.reshape(-1) % M
    limbs = np.array([flat >> shift & _LIMB_MASK for shift in _SHIFTS], np.int64)
    return reduce(_LIMB_WEIGHTS @ limbs).reshape(len(MODULI), *numbers.shape)


def join(residues: Ints) -> Array:
    """The Python integers in [0, M) with these residues."""
    low, middle, high = (_BASIS_LIMBS @ residues.reshape(len(MODULI), -1)).astype(object)
    numbers: Array = (low + (middle << _SHIFTS[1]) + (high << _SHIFTS[2])) % M
    return numbers.reshape(residues.shape[1:])


def encode(values: Any, bits: int) -> Ints:
    """The residues of reals in fixed point."""
    scaled = np.rint(np.asarray(values, np.float64) * 2.0**bits)
    if np.all(np.abs(scaled) < 2.0**62):
        return reduce(np.broadcast_to(scaled.astype(np.int64), (len(MODULI), *scaled.shape)))
    return split(np.vectorize(int, [object])(scaled))


def uniform(*shape: int) -> Ints:
    """Residues of fresh secret numbers, uniform modulo M."""
    return modulo(Stream.fresh().words(len(MODULI), *shape), MODULI).view(np.int64)
