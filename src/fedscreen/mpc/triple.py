"""A shared matrix V that grows a column at a time, and its products with shared vectors.

One Beaver triple serves every step: random U, random strictly lower-triangular R, and U·Rᵀ. With
E = V - U and f = c - R_s opened, both of which are uniform,

    V·c = E·c + U·f + U·R_s

Each column of U and each row of R masks one value. The triple is made a piece at a time.
Neither party learns anything.
"""

import numpy as np

from fedscreen.arrays import Array, Ints
from fedscreen.crypto import residues
from fedscreen.crypto.residues import MODULI
from fedscreen.crypto.ring import tiles
from fedscreen.mpc import exact_product
from fedscreen.mpc.shares import FRACTION_BITS, Arithmetic, Shared

PIECE = 128  # steps, at most, in each piece after the first
_EXACT_TERMS = 256  # products of two residues, whose sum single precision still holds


class GrowingMatrix:
    """Both parties make the same calls. The first piece is for the likely number of columns."""

    def __init__(self, arithmetic: Arithmetic, rows: int, likely_columns: int) -> None:
        self._arithmetic = arithmetic
        self._likely_columns = likely_columns
        self._u = self._e = np.zeros((len(MODULI), 0, rows), np.float32)  # a column to a row
        self._new_columns: list[Shared] = []
        self._used = 0  # the columns that have been opened under their masks

    def append(self, column: Shared) -> None:
        """Add a column, which is opened under its mask at the next `times`."""
        self._new_columns.append(column)

    def times(self, c: Shared) -> Shared:
        """V·c at twice the fractional bits, at most once for each new column."""
        if not self._new_columns:
            raise ValueError("a mask would be used twice")
        new = slice(self._used, self._used + len(self._new_columns))
        s = self._used = new.stop
        if s > self._u.shape[1]:
            self._make_piece()
        at = s - 1 - self._u.shape[1]  # in the last piece, from its end
        r = self._r[:, at, :s]
        masks = np.hstack([self._u[:, new].reshape(len(MODULI), -1).astype(np.int64), r])
        values = Shared.concatenate([*self._new_columns, c])
        opened = self._arithmetic.open_masked(values, Shared(masks))
        self._new_columns = []
        self._e[:, new] = opened[:, :-s].reshape(self._e[:, new].shape)
        f = opened[:, -s:]
        c_share = residues.reduce(r + f) if self._arithmetic.session.initiating else r
        total = _combined(self._e, c_share) + _combined(self._u, f)
        return Shared(residues.reduce(total), 2 * FRACTION_BITS) + self._ur[:, at]

    def _make_piece(self) -> None:
        _, made, rows = self._u.shape
        stop = _stop(self._used, self._likely_columns)
        new = residues.uniform(stop - made, rows)
        self._u = np.concatenate([self._u, new], axis=1, dtype=np.float32)
        self._e = np.pad(self._e, ((0, 0), (0, stop - made), (0, 0)))
        shape = (stop - self._used + 1, stop)
        self._r = residues.uniform(*shape) * np.tri(*shape, self._used - 1, np.int64)
        u = Shared(self._u.astype(np.int64)).transpose()
        self._ur = self._arithmetic.inner_products(u, Shared(self._r))


def _stop(columns: int, likely_columns: int) -> int:
    """Where a piece that starts with so many columns ends. Each pays for all the rows again."""
    if columns <= likely_columns:
        return likely_columns
    return columns - 1 + min(PIECE, likely_columns)


def _combined(columns: Array, weights: Ints) -> Ints:
    """For each modulus, the sum of the first columns times these weights, unreduced."""
    factors = weights[:, None].astype(np.float32)
    total = np.zeros((len(MODULI), columns.shape[2]), np.int64)
    for some in tiles(weights.shape[1], _EXACT_TERMS):
        total += (factors[..., some] @ columns[:, some])[:, 0].astype(np.int64)
    return total


def traffic(rows: int, likely_columns: int, steps: int, first: int = 1) -> int:
    """The bytes of the triple's pieces, for so many columns, of which `first` come together."""
    total = 0
    while first < steps:
        stop = _stop(first, likely_columns)
        total += exact_product.traffic(rows, stop - first + 1, stop, products=2)
        first = stop + 1
    return total
