"""Integers modulo M ≈ 2^124, as residues modulo 16 small coprime numbers along the first axis.

Small moduli keep oblivious products cheap, and let an encrypted product be rounded exactly.
"""

import math
from typing import Any

import numpy as np

from fedscreen.crypto.randomness import Stream
from fedscreen.model.arrays import Array, Ints

MODULI = (256, 251, 243, 241, 239, 233, 229, 227, 223, 211, 199, 197, 193, 191, 181, 179)
M = math.prod(MODULI)

_LIMB_BITS = 42  # three limbs hold a number, and a sum of 16 limbs times residues fits 63 bits
_SHIFTS = (0, _LIMB_BITS, 2 * _LIMB_BITS)
_LIMB_MASK = (1 << _LIMB_BITS) - 1
_BASIS = [M // m * pow(M // m, -1, m) for m in MODULI]
_BASIS_LIMBS = np.array([[base >> shift & _LIMB_MASK for base in _BASIS] for shift in _SHIFTS])
_LIMB_WEIGHTS = np.array([[pow(2, shift, m) for shift in _SHIFTS] for m in MODULI])
_MODULI = np.array(MODULI)


def moduli(like: Array) -> Ints:
    """The moduli, shaped to broadcast against residues."""
    return _MODULI.reshape(-1, *[1] * (like.ndim - 1))


def reduce(residues: Array) -> Ints:
    reduced: Ints = residues.astype(np.int64, copy=False) % moduli(residues)
    return reduced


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
    words = Stream.fresh().words(len(MODULI), *shape)
    return (words % moduli(words).astype(np.uint64)).view(np.int64)
