"""Products of columns of small whole numbers that exist only as shares modulo 2^64.

With Z = A + B, where the initiator has A and the participant B:

    ZᵀZ = AᵀA + BᵀB + AᵀB + BᵀA              ZᵀX = AᵀX + BᵀX, for the initiator's X

Only AᵀB and BᵀX need `product`. Its evaluator's columns must be short, and B is uniform. So B is
cut into four limbs, and A is encrypted once for each, moved up by that limb's place. The noise is
then that of short columns. Neither party learns anything.
"""

import math
from functools import partial

import numpy as np

from fedscreen.arrays import Array, Words
from fedscreen.crypto import rlwe
from fedscreen.mpc import product
from fedscreen.mpc.blocks import Matrix, Reader, block_count, read_blocks, split
from fedscreen.mpc.private import Private
from fedscreen.mpc.product import FixedPoint
from fedscreen.mpc.session import Session
from fedscreen.mpc.words import WordShares

X_BITS = 27  # the scale of the initiator's columns, whose length is at most 1
_Z_BITS = 34
_GRAM_BITS = 62
_LIMBS = 4
_CROSS = FixedPoint(y_norm=1.01 * 2**X_BITS)
_TASK_POLYNOMIALS = 512  # 16 MB
_STAGE = "Encrypted product"


def gram(session: Session, shares: Matrix, length_bits: int) -> WordShares:
    """ZᵀZ, where each column is shorter than 2^length_bits, and counts as divided by that."""
    width, rows = shares.shape
    lowest = _GRAM_BITS - 2 * length_bits  # in a word, the place of a whole unit of the result
    limb_bits = _limb_bits(length_bits)
    fixed = FixedPoint(y_norm=2 ** (limb_bits - 1) * math.sqrt(rows) + rlwe.TERNARY_NORM)
    total = np.zeros((width, width), np.uint64)
    for limb in range(_LIMBS):
        words = moved_up(shares, lowest + limb * limb_bits)
        limbs = Reader(shares.shape, partial(_read_limb, shares, limb_bits, limb))
        if session.initiating:
            cross = product.encrypt(session, words, width, fixed, _STAGE).unopened.raw
        else:
            cross = product.evaluate(session, limbs, width, fixed, _STAGE).unopened.raw
        total += cross + cross.T + _in_the_clear(session, words, limbs, fixed)
    return WordShares(total, _GRAM_BITS).mirrored()


def cross(
    session: Session, shares: Matrix, length_bits: int, x: Private[Matrix], x_width: int
) -> WordShares:
    """ZᵀX, with Z as in `gram`. X is in whole numbers, at a scale of 2^X_BITS."""
    words = moved_up(shares, _Z_BITS - length_bits)
    if x is None:
        found = product.encrypt(session, words, x_width, _CROSS, _STAGE).unopened.raw
    else:
        found = product.evaluate(session, x, shares.shape[0], _CROSS, _STAGE).unopened.raw.T
        found += _in_the_clear(session, words, x, _CROSS)
    return WordShares(found, _Z_BITS + X_BITS)


def deviation(rows: int, length_bits: int, length: float) -> float:
    """Of any of those products, once a column of this length, as divided, is scaled to 1."""
    limbs_length = 2 ** _limb_bits(length_bits) * math.sqrt(_LIMBS * rows / 12)
    of_gram = 2 * rlwe.NOISE * limbs_length / 2**_GRAM_BITS / length**2
    # X was rounded at random, with a variance of 1/6.
    of_cross = math.hypot(rlwe.NOISE / 2**_Z_BITS / length, 6**-0.5 / 2**X_BITS)
    return max(of_gram, of_cross)


def traffic(width: int, x_width: int, rows: int) -> int:
    """The bytes of `gram` and `cross`."""
    return _LIMBS * product.traffic(width, width, rows) + product.traffic(width, x_width, rows)


def moved_up(shares: Matrix, bits: int) -> Reader:
    """Shares of the same columns times 2^bits."""
    return Reader(shares.shape, partial(_read_moved, shares, bits))


def _limb_bits(length_bits: int) -> int:
    """Between them the limbs cover all the bits of B that stay within a word."""
    return math.ceil((64 - _GRAM_BITS + 2 * length_bits) / _LIMBS)


def _read_moved(shares: Matrix, bits: int, columns: slice, rows: slice) -> Array:
    return shares[columns, rows] << np.uint64(bits)


def _read_limb(shares: Matrix, bits: int, limb: int, columns: slice, rows: slice) -> Array:
    """Limbs are centred on zero."""
    half = 1 << (bits - 1)
    offset = sum(half << bits * lower for lower in range(limb + 1))
    digits = (shares[columns, rows] + np.uint64(offset)) >> np.uint64(bits * limb)
    return (digits & np.uint64(2 * half - 1)).view(np.int64) - half


def _in_the_clear(session: Session, words: Matrix, small: Matrix, fixed: FixedPoint) -> Words:
    """Our own words × our own short columns."""
    blocks_each = _TASK_POLYNOMIALS // max(words.shape[0], small.shape[0])
    chunks = split(range(block_count(words.shape[1])), blocks_each)
    parts = session.workers.map(_products, ((words, small, c, fixed.y_norm) for c in chunks))
    return sum(parts, np.zeros((words.shape[0], small.shape[0]), np.uint64))


def _products(words: Matrix, small: Matrix, blocks: range, norm: float) -> Words:
    total = np.zeros((words.shape[0], small.shape[0]), np.uint64)
    for ours, short in zip(read_blocks(words, blocks), read_blocks(small, blocks), strict=True):
        total += rlwe.inner_products(ours, short.astype(np.float64), norm)
    return total
