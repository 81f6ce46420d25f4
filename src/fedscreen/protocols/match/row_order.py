"""The common order of rows: positions in the participant's shuffle, which a party fills or not.

The participant fills every position but its padding. The initiator fills those that matched, and
under a hidden match which those are is its secret. Its columns are zero elsewhere, so any sum of
products is a sum over the match.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from fedscreen.arrays import Array, Bools, Ints
from fedscreen.crypto.ring import N
from fedscreen.mpc.blocks import Matrix, Reader
from fedscreen.store.scratch import fetch, new_path, writing_to


@dataclass(frozen=True)
class RowOrder:
    """One party's rows in the common order. It holds paths, so a task can take it."""

    path: Path  # this party's row numbers, in order of position
    mask: Path  # for each position, whether one of them stands there
    starts: Ints  # the rows before each block of N positions, and last their count
    positions: int

    @classmethod
    def of(cls, scratch: Path, parts: Iterable[Ints]) -> "RowOrder":
        """From the row at each position, or -1 where there is none."""
        path = new_path(scratch)
        mask = new_path(scratch)
        with writing_to(scratch), path.open("wb") as rows, mask.open("wb") as filled:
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
        """The numbers of its rows in the file, in order of position."""
        return fetch(self.path, np.int64)

    def at(self) -> Ints:
        """The positions of its rows."""
        return np.flatnonzero(fetch(self.mask, bool))

    def subset(self, is_kept: Bools) -> "RowOrder":
        """Some of its rows, in the same positions."""
        if is_kept.all():
            return self
        return RowOrder.of(self.path.parent, [self.spread(np.where(is_kept, self.rows(), -1), -1)])

    def positions_in(self, whole: "RowOrder") -> Ints:
        """Where its rows stand among those of the row order that it is a `subset` of."""
        return np.flatnonzero(fetch(self.mask, bool)[fetch(whole.mask, bool)])

    def spread(self, values: Array, blank: float) -> Array:
        """From a value for each row to one for each position."""
        if self.count == self.positions:
            return values
        spread = np.full(self.positions, blank, values.dtype)
        spread[fetch(self.mask, bool)] = values
        return spread

    def mask_column(self) -> Reader:
        """The one 0/1 column that says which positions are filled."""
        return Reader((1, self.positions), self._read_mask)

    def zero_padded(self, matrix: Matrix) -> Reader:
        """Columns over our rows, as columns over all positions with zeros in the unfilled ones."""
        if matrix.shape[1] != self.count:
            raise ValueError("the columns are not over these rows")
        return Reader((matrix.shape[0], self.positions), partial(self._read_padded, matrix))

    def _read_mask(self, _: slice, positions: slice) -> Bools:
        return fetch(self.mask, bool, positions.start, positions.stop - positions.start)[None]

    def _read_padded(self, matrix: Matrix, columns: slice, positions: slice) -> Array:
        block, skipped = divmod(positions.start, N)
        from_block = fetch(self.mask, bool, block * N, positions.stop - block * N)
        filled = from_block[skipped:]
        first = int(self.starts[block]) + int(np.count_nonzero(from_block[:skipped]))
        # With no row here, one is read all the same, so that the zeros are of the right type.
        count = max(int(np.count_nonzero(filled)), 1)
        first = min(first, self.count - count)
        values = matrix[columns, first : first + count]
        if filled.all():
            return values
        padded: Array = values.take(filled.cumsum() - 1, axis=1, mode="clip")
        padded[:, ~filled] = 0
        return padded
