"""A key-value store whose lookup is a XOR of rows (PaXoS: Pinkas, Rosulek, Trieu, Yanai, 2020).

A key picks one row in each third of the table, and any of 44 dense rows at its end. Filling the
table is solving those equations over GF(2). Nearly always every key can be peeled off in turn, by
a row that it alone picks; Gaussian elimination takes whatever is left.

It fails only if some keys' picks cancel. The expected number of sets whose three picks cancel is
under 3/1000, and their dense picks then cancel too with probability 2^-44.
"""

import math
from dataclasses import dataclass

import numpy as np

from fedscreen.arrays import Ints, Words
from fedscreen.crypto.extension import Permutation
from fedscreen.crypto.randomness import derive
from fedscreen.errors import FedscreenError

DENSE_ROWS = 44
_WINDOW = 11  # dense rows whose every sum is tabulated
_LEAST_THIRD = 1024  # so that the bound of 3/1000 above also holds for few keys


def third(keys: int) -> int:
    """The rows in each of the three sparse parts of a table for so many keys."""
    # Peeling succeeds from about 1.23 rows for each key.
    return max(_LEAST_THIRD, math.ceil(1.3 * keys / 3))


def size(keys: int) -> int:
    """All the rows of a table for at most so many keys."""
    return 3 * third(keys) + DENSE_ROWS


@dataclass(frozen=True)
class Picks:
    """The rows whose XOR is each key's value."""

    sparse: Ints  # 3 × keys
    dense: Ints  # a bit for each dense row

    def __getitem__(self, at: slice | Ints) -> "Picks":
        return Picks(self.sparse[:, at], self.dense[at])


def picks(seed: bytes, digests: Words, rows: int) -> Picks:
    """For a table of this `size`. They follow from the seed and each digest alone."""
    span = np.uint64((rows - DENSE_ROWS) // 3)
    words = [Permutation(derive(seed, "store picks", half))(digests) for half in (0, 1)]
    sparse = [words[h // 2][:, h % 2] % span + span * np.uint64(h) for h in range(3)]
    dense = words[1][:, 1] >> np.uint64(64 - DENSE_ROWS)
    return Picks(np.stack(sparse).view(np.int64), dense.view(np.int64))


class Lookup:
    """Reads a table. A key that was not encoded gives a XOR of unrelated rows."""

    def __init__(self, table: Words) -> None:
        self._table = table
        windows = table[-DENSE_ROWS:].reshape(-1, _WINDOW, table.shape[1])
        self._sums = np.zeros((len(windows), 1 << _WINDOW, table.shape[1]), np.uint64)
        for bit in range(_WINDOW):
            self._sums[:, 1 << bit : 2 << bit] = self._sums[:, : 1 << bit] ^ windows[:, bit, None]

    def __call__(self, wanted: Picks) -> Words:
        """The value of each key."""
        values = _sparse_sum(self._table, wanted.sparse)
        for index, sums in enumerate(self._sums):
            window = (wanted.dense >> (index * _WINDOW)) & (2**_WINDOW - 1)
            values ^= sums.take(window, axis=0)
        return values


def encode(keys: Picks, values: Words, rows: int) -> Words:
    """A table in which each of these distinct keys looks up its value, or else an error.

    The table shows its keys, so it must travel under a pad.
    """
    table = np.zeros((rows, values.shape[1]), np.uint64)
    layers, core = _peel(keys.sparse, rows)
    if len(core):
        _eliminate(keys[core], values[core], table)
        dense = Picks(np.zeros_like(keys.sparse), keys.dense)
        values = values ^ Lookup(table)(dense) ^ table[0]  # three picks of row 0 leave it once
    whole_rows = table.view(f"V{table[0].nbytes}")[:, 0]
    for peeled, own_rows in reversed(layers):
        wanted = _sparse_sum(table, keys.sparse[:, peeled]) ^ values.take(peeled, axis=0)
        whole_rows[own_rows] = wanted.view(whole_rows.dtype)[:, 0]
    return table


def _sparse_sum(table: Words, sparse: Ints) -> Words:
    values: Words = table.take(sparse[0], axis=0)
    values ^= table.take(sparse[1], axis=0)
    values ^= table.take(sparse[2], axis=0)
    return values


def _peel(sparse: Ints, rows: int) -> tuple[list[tuple[Ints, Ints]], Ints]:
    """Layers of keys, each with a row that no later key picks; and the keys that have none."""
    layers = []
    left = np.arange(sparse.shape[1])
    degrees = np.bincount(sparse.reshape(-1), minlength=rows).astype(np.int32)
    while len(left):
        is_alone = degrees.take(sparse) == 1
        is_free = is_alone[0] | is_alone[1] | is_alone[2]
        if not len(free := np.flatnonzero(is_free)):
            break
        layers.append((left[free], sparse[is_alone[:, free].argmax(axis=0), free]))
        np.subtract.at(degrees, sparse[:, free].reshape(-1), np.int32(1))
        left = left[~is_free]
        sparse = sparse.compress(~is_free, axis=1)
    return layers, left


def _eliminate(keys: Picks, values: Words, table: Words) -> None:
    """An equation is one long integer: its value in the low bits, and its picks above."""
    value_bits = 8 * table[0].nbytes
    first_dense = len(table) - DENSE_ROWS
    pivots: dict[int, int] = {}
    for sparse, dense, value in zip(keys.sparse.T.tolist(), keys.dense, values, strict=True):
        picked = sum(1 << row for row in sparse) | int(dense) << first_dense
        equation = picked << value_bits | int.from_bytes(value.tobytes())
        while (top := equation.bit_length()) in pivots:
            equation ^= pivots[top]
        if top <= value_bits:
            raise FedscreenError(
                "The IDs did not fit their table, a rare chance. Run the job again."
            )
        pivots[top] = equation
    for top, equation in sorted(pivots.items()):
        known = (equation >> value_bits).to_bytes(-(-len(table) // 8), "little")
        rows = np.flatnonzero(np.unpackbits(np.frombuffer(known, np.uint8), bitorder="little"))
        value = np.frombuffer((equation % 2**value_bits).to_bytes(value_bits // 8), np.uint64)
        table[top - 1 - value_bits] = value ^ np.bitwise_xor.reduce(table[rows])
