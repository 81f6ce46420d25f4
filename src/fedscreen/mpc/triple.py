"""A shared matrix V that grows a column at a time, and its products with shared vectors.

One Beaver triple serves every step: random U, random strictly lower-triangular R, and U·Rᵀ. With
E = V - U and f = c - R_s opened, both of which are uniform,

    V·c = E·c + U·f + U·R_s

Each column of U and each row of R masks one value. The triple is made a piece at a time.
Neither party learns anything.
"""

import numpy as np

from fedscreen.crypto.residues import MODULI
from fedscreen.mpc import exact_product
from fedscreen.mpc.shares import FRACTION_BITS, Arithmetic, Shared

PIECE = 128  # steps, at most


class GrowingMatrix:
    """Both parties alternate `append` and `times`. A close guess at the columns saves traffic."""

    def __init__(self, arithmetic: Arithmetic, rows: int, likely_columns: int) -> None:
        self._arithmetic = arithmetic
        self._piece = min(PIECE, likely_columns)
        self._v = self._u = Shared.zeros(rows, 0)
        self._e = np.zeros((len(MODULI), 0, rows), np.int64)
        self._width = 0
        self._used = 0  # the columns that have been opened under their masks

    @property
    def columns(self) -> Shared:
        return self._v[:, : self._width]

    def append(self, column: Shared) -> None:
        """Add a column, which is opened under its mask at the next `times`."""
        if self._width == self._v.shape[1]:
            rows = self._v.shape[0]
            self._v = Shared.concatenate([self._v, Shared.zeros(rows, self._piece)])
            self._u = Shared.concatenate([self._u, Shared.random(rows, self._piece)])
            self._e = np.pad(self._e, ((0, 0), (0, self._piece), (0, 0)))
        self._v[:, self._width] = column
        self._width += 1

    def times(self, c: Shared) -> Shared:
        """V·c at twice the fractional bits, once after each new column."""
        s = self._width
        rows = self._v.shape[0]
        if s == 0:
            return Shared.zeros(rows, bits=2 * FRACTION_BITS)
        if s != self._used + 1:
            raise ValueError("a mask would be used twice, or a column left unopened")
        at = self._used % self._piece
        if at == 0:
            self._make_piece()
        self._used = s
        opened = self._arithmetic.open_masked(
            Shared.concatenate([self._v[:, s - 1], c]),
            Shared.concatenate([self._u[:, s - 1], self._r[at, :s]]),
        )
        self._e[:, s - 1] = opened[:, :rows]
        f = opened[:, rows:]
        return c @ self._e[:, :s] + self._u[:, :s] @ f + self._ur[:, at]

    def _make_piece(self) -> None:
        stop = self._used + self._piece
        shape = (self._piece, stop)
        self._r = Shared.random(*shape) * np.tri(*shape, self._used, np.int64)
        self._ur = self._arithmetic.inner_products(self._u[:, :stop], self._r)


def traffic(rows: int, likely_columns: int, steps: int) -> int:
    """The bytes of the triple's pieces, for so many steps."""
    piece = min(PIECE, likely_columns)
    narrow, wide = sorted((rows, piece))
    starts = range(0, steps - 1, piece)
    return sum(2 * exact_product.traffic(narrow, wide, start + piece) for start in starts)
