"""Squared lengths of shared vectors, without the 128 transfers that each square would take.

Long vectors that are known together share an encrypted product. For those that come one at a time,
that is done ahead on uniform masks z. Then e = x - z opens to both, which is uniform as each entry
of z masks one value, and

    ‖x‖² = ‖z‖² + ⟨e, x + z⟩

Neither party learns anything.
"""

from dataclasses import replace

import numpy as np

from fedscreen.arrays import Bools, Ints
from fedscreen.mpc import exact_product
from fedscreen.mpc.oblivious import square_bytes
from fedscreen.mpc.shares import Arithmetic, Shared


def of_runs(arithmetic: Arithmetic, x: Shared, counts: Ints) -> Shared:
    """The exact squared length of each of the runs that make up a vector. None may be empty."""
    lengths = Shared.zeros(len(counts), bits=2 * x.bits)
    is_long = _is_long(counts)
    in_long = np.repeat(is_long, counts)
    if len(short := counts[~is_long]):
        lengths[~is_long] = arithmetic.squares(x[~in_long]).sum_runs(np.cumsum(short) - short)
    if len(long := counts[is_long]):
        padded = Shared.zeros(len(long), long.max(), bits=x.bits)
        padded[np.arange(long.max()) < long[:, None]] = x[in_long]
        lengths[is_long] = arithmetic.grams(padded[:, None]).reshape(-1)
    return lengths


class Lengths:
    """For vectors that come in turn, with so many entries. Both parties make the same calls."""

    def __init__(self, arithmetic: Arithmetic, counts: Ints) -> None:
        self._arithmetic = arithmetic
        masks = Shared.random(counts.sum())
        lengths = of_runs(arithmetic, masks, counts)
        self._unused = (
            (masks[stop - count : stop], lengths[i : i + 1])
            for i, (count, stop) in enumerate(zip(counts, np.cumsum(counts), strict=True))
        )

    def of_next(self, x: Shared) -> Shared:
        """The exact squared length, as a vector of one."""
        mask, length = next(self._unused)
        opened = self._arithmetic.open_masked(x, mask)
        return length + replace(((x + mask) * opened).sum(0).reshape(1), bits=length.bits)


def traffic(counts: Ints) -> int:
    """The bytes of `of_runs`."""
    return _bytes(counts, _is_long(counts))


def _is_long(counts: Ints) -> Bools:
    """Which runs are cheaper by the product, which pads them all to the longest."""
    splits = (counts > most for most in (counts.max(initial=0), 0, 8, 16, 32, 64, 128))
    return min(splits, key=lambda is_long: _bytes(counts, is_long))


def _bytes(counts: Ints, is_long: Bools) -> int:
    total = square_bytes(1) * int(counts[~is_long].sum())
    if len(long := counts[is_long]):
        total += exact_product.gram_traffic(len(long), 1, int(long.max()))
    return total
