"""The common order of rows: places in the participant's shuffle, which a party fills or not.

The participant fills every place but its padding. The initiator fills those that matched, and under
a hidden match which those are is its secret. Its columns are zero elsewhere, so any sum of products
is a sum over the match.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedscreen.arrays import Array, Bools, Ints
from fedscreen.crypto.ring import N
from fedscreen.mpc.product import Matrix
from fedscreen.store.scratch import fetch, new_path


@dataclass(frozen=True)
class RowOrder:
    """One party's rows in the common order. It holds paths, so a task can take it."""

    path: Path  # this party's row numbers, in order of place
    mask: Path  # for each place, whether one of them stands there
    starts: Ints  # the rows before each block of N places, and last their count
    positions: int

    @classmethod
    def of(cls, scratch: Path, parts: Iterable[Ints]) -> "RowOrder":
        """From the row at each place, or -1."""
        path, mask = new_path(scratch), new_path(scratch)
        with path.open("wb") as rows, mask.open("wb") as filled:
            for part in parts:
                rows.write(part[part >= 0].data)
                filled.write((part >= 0).data)
        positions = mask.stat().st_size
        blocks = (np.count_nonzero(fetch(mask, bool, at, N)) for at in range(0, positions, N))
        return cls(path, mask, np.cumsum([0, *blocks]), positions)

    @property
    def count(self) -> int:
        return int(self.starts[-1])

    def rows(self) -> Ints:
        """The numbers of its rows in the file, in order of place."""
        return fetch(self.path, np.int64)

    def subset(self, is_kept: Bools) -> "RowOrder":
        """Some of its rows, in the same places."""
        if is_kept.all():
            return self
        return RowOrder.of(self.path.parent, [self.spread(np.where(is_kept, self.rows(), -1), -1)])

    def positions_in(self, whole: "RowOrder") -> Ints:
        """Where its rows stand among those of the row order that it is a `subset` of."""
        return np.flatnonzero(fetch(self.mask, bool)[fetch(whole.mask, bool)])

    def spread(self, values: Array, blank: float) -> Array:
        """From a value for each row to one for each place."""
        if self.count == self.positions:
            return values
        spread = np.full(self.positions, blank, values.dtype)
        spread[fetch(self.mask, bool)] = values
        return spread


@dataclass(frozen=True)
class Mask:
    """The one column that says which places are filled."""

    row_order: RowOrder

    @property
    def shape(self) -> tuple[int, int]:
        return 1, self.row_order.positions

    def __getitem__(self, at: tuple[slice, slice]) -> Bools:
        positions = range(self.row_order.positions)[at[1]]
        return fetch(self.row_order.mask, bool, positions.start, len(positions))[None]


@dataclass(frozen=True)
class ZeroPadded:
    """Columns over our rows, as columns over all positions. Read from the start of a block."""

    matrix: Matrix
    row_order: RowOrder
    columns: Sequence[int] | None = None  # where to find each; -1 for a column of zeros

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[0] if self.columns is None else len(
            self.columns
        ), self.row_order.positions

    def __getitem__(self, at: tuple[slice, slice]) -> Array:
        filled = Mask(self.row_order)[at][0]
        first = int(self.row_order.starts[(at[1].start or 0) // N])
        rows = slice(first, first + int(np.count_nonzero(filled)))
        if self.columns is None:
            values = self.matrix[at[0], rows]
        else:
            wanted = np.array(self.columns[at[0]])
            values = np.pad(self.matrix[: wanted.max() + 1, rows], ((0, 1), (0, 0)))[wanted]
        if filled.all():
            return values
        scattered: Array = np.pad(values, ((0, 0), (1, 0))).take(filled.cumsum() * filled, axis=1)
        return scattered
