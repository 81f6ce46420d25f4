"""Shares of x·yᵀ for two private matrices of residues, from one encrypted product.

A residue modulo m is encrypted at scale 2^64/m, so the product wraps around exactly as it should.
The 16 moduli share the product on a 4 × 4 grid: modulus (i, j) has rows of its own, non-zero only
in x's group i and y's group j.

The noise stays under a quarter of a unit, so with a quarter added the two shares' fractions sum to
under a half, past a whole number. They carry if either is a half or more. `Arithmetic` settles
that carry with one transfer, which makes the result exact and lets most of each word stay behind.
The steps are those of `product`, and neither party learns anything.
"""

import numpy as np

from fedscreen.arrays import Array, Ints
from fedscreen.crypto import residues
from fedscreen.crypto.residues import MODULI
from fedscreen.mpc import product, transfers
from fedscreen.mpc.session import Session

_GRID = 4
_CARRY_BYTES = transfers.KEY_BYTES + 1  # one transfer, and its correction


def traffic(narrow: int, wide: int, inner: int) -> int:
    """The bytes of one product, with its carries."""
    total = product.traffic(_GRID * narrow, _GRID * wide, len(MODULI) * inner, _fixed(inner))
    return total + _CARRY_BYTES * len(MODULI) * narrow * wide


def encrypt(session: Session, x: Ints, their_rows: int) -> tuple[Ints, Ints]:
    """Our share of x·yᵀ less the carries, and 1 where our fraction is a half or more."""
    grid = np.zeros((_GRID, x.shape[1], len(MODULI), x.shape[2]), np.uint64)
    for n, m in enumerate(MODULI):
        grid[n // _GRID, :, n] = np.array([v * 2**64 // m for v in range(m)], np.uint64)[x[n]]
    columns = grid.reshape(_GRID * x.shape[1], -1)
    share = product.encrypt(session, columns, _GRID * their_rows, _fixed(x.shape[2]))
    return _in_units(share.unopened.raw, 1 / 4)


def evaluate(session: Session, y: Ints, their_rows: int) -> tuple[Ints, Ints]:
    """As `encrypt`, for the side that holds y."""
    grid = np.zeros((_GRID, y.shape[1], len(MODULI), y.shape[2]), np.int16)
    for n, m in enumerate(MODULI):
        grid[n % _GRID, :, n] = (y[n] + m // 2) % m - m // 2
    columns = grid.reshape(_GRID * y.shape[1], -1)
    share = product.evaluate(session, columns, _GRID * their_rows, _fixed(y.shape[2]))
    return _in_units(share.unopened.raw.T, 0)


def _fixed(inner: int) -> product.FixedPoint:
    """However long y's rows are, a quarter of a unit is over nine deviations of the noise."""
    word_bytes = 3 if inner <= 512 else 4
    return product.FixedPoint(y_norm=2**15, word_bytes=word_bytes)


def _in_units(words: Array, offset: float) -> tuple[Ints, Ints]:
    """For each modulus m, of word·m / 2^64 + offset: the whole part, and the next bit."""
    grid = words.reshape(_GRID, len(words) // _GRID, _GRID, -1).swapaxes(1, 2)
    # The top 48 bits are plenty, and leave room to multiply by m.
    tops = (grid.reshape(len(MODULI), *grid.shape[2:]) >> np.uint64(16)).view(np.int64)
    halves = (tops * residues.moduli(tops) + int(offset * 2**48)) >> 47
    return halves >> 1, halves & 1
