"""Exact shares of x·yᵀ for two private matrices of residues, from one encrypted product.

A residue modulo m is encrypted at scale 2^64/m, so the product wraps around exactly as it should
and each party can round its share back to a residue. The 16 moduli share the product on a 4 × 4
grid: modulus (i, j) has rows of its own, non-zero only in x's group i and y's group j.
"""

import numpy as np

from fedscreen.crypto import residues
from fedscreen.crypto.residues import MODULI
from fedscreen.model.arrays import Array, Ints
from fedscreen.mpc import product
from fedscreen.mpc.session import Session

_RESIDUES = product.FixedPoint(0, 0, rounded_bits=56, x_norm=0, y_norm=2**15)
_GRID = 4


def traffic(narrow: int, wide: int, inner: int) -> int:
    return product.traffic(_GRID * narrow, _GRID * wide, len(MODULI) * inner)


def encrypt(session: Session, x: Ints, their_rows: int) -> Ints:
    grid = np.zeros((_GRID, x.shape[1], len(MODULI), x.shape[2]), np.uint64)
    for n, m in enumerate(MODULI):
        grid[n // _GRID, :, n] = np.array([v * 2**64 // m for v in range(m)], np.uint64)[x[n]]
    columns = grid.reshape(_GRID * x.shape[1], -1)
    share = product.encrypt(session, columns, _GRID * their_rows, _RESIDUES)
    return _round_to_residues(share.for_arithmetic())


def evaluate(session: Session, y: Ints, their_rows: int) -> Ints:
    grid = np.zeros((_GRID, y.shape[1], len(MODULI), y.shape[2]), np.int16)
    for n, m in enumerate(MODULI):
        grid[n % _GRID, :, n] = (y[n] + m // 2) % m - m // 2
    columns = grid.reshape(_GRID * y.shape[1], -1)
    share = product.evaluate(session, columns, _GRID * their_rows, _RESIDUES)
    return _round_to_residues(share.for_arithmetic().T)


def _round_to_residues(words: Array) -> Ints:
    """round(share·m / 2^64), in integers. The noise is some 2^40 times too small to matter."""
    grid = words.reshape(_GRID, len(words) // _GRID, _GRID, -1).swapaxes(1, 2)
    cells = grid.reshape(len(MODULI), *grid.shape[2:])
    m, half = residues.moduli(cells).astype(np.uint64), np.uint64(32)
    scaled = (cells >> half) * m + ((cells & np.uint64(2**32 - 1)) * m >> half)
    return residues.reduce((scaled + np.uint64(2**31)) >> half)
