"""A shared matrix V that grows a column at a time, and its products with shared vectors.

One Beaver triple serves every step: random U, random strictly lower-triangular R, and U·Rᵀ. With
E = V - U and f = c - R_s opened, both of which are uniform,

    V·c = E·c + U·f + U·R_s

Each column of U and each row of R masks one value. The triple is made a piece at a time.
"""

import numpy as np

from fedscreen.crypto.residues import MODULI
from fedscreen.mpc import exact_product
from fedscreen.mpc.shares import FRACTION_BITS, Arithmetic, Shared

PIECE = 128  # steps, at most


class GrowingMatrix:
    def __init__(self, arithmetic: Arithmetic, rows: int, most_columns: int) -> None:
        self._arithmetic = arithmetic
        self._v, self._u = Shared.zeros(rows, most_columns), Shared.random(rows, most_columns)
        self._e = np.zeros((len(MODULI), most_columns, rows), np.int64)
        self._width = self._used = 0

    @property
    def columns(self) -> Shared:
        return self._v[:, : self._width]

    def append(self, column: Shared) -> None:
        self._v[:, self._width] = column
        self._width += 1

    def times(self, c: Shared) -> Shared:
        """V·c at twice the fractional bits, once after each new column."""
        s, rows = self._width, self._v.shape[0]
        if s == 0:
            return Shared.zeros(rows, bits=2 * FRACTION_BITS)
        if s != self._used + 1:
            raise ValueError("a mask would be used twice, or a column left unopened")
        at = self._used % _piece(rows)
        if at == 0:
            self._make_piece()
        self._used = s
        opened = self._arithmetic.open_masked(
            Shared.concatenate([self._v[:, s - 1], c]),
            Shared.concatenate([self._u[:, s - 1], self._r[at, :s]]),
        )
        self._e[:, s - 1], f = opened[:, :rows], opened[:, rows:]
        return c @ self._e[:, :s] + self._u[:, :s] @ f + self._ur[:, at]

    def _make_piece(self) -> None:
        stop = min(self._used + _piece(self._v.shape[0]), self._v.shape[1])
        shape = (stop - self._used, stop)
        self._r = Shared.random(*shape) * np.tri(*shape, self._used, np.int64)
        self._ur = self._arithmetic.inner_products(self._u[:, :stop], self._r)


def _piece(rows: int) -> int:
    """A step for each row, and some to spare: few jobs drop over a quarter of their columns."""
    return min(PIECE, rows + rows // 4 + 2)


def traffic(rows: int, most_columns: int, steps: int) -> int:
    total = 0
    for start in range(0, steps - 1, _piece(rows)):
        stop = min(start + _piece(rows), most_columns)
        narrow, wide = sorted((rows, stop - start))
        total += 2 * exact_product.traffic(narrow, wide, stop)
    return total
