"""How many digits of a VIF may open, so that one person seldom changes any of them.

A column's effective support, (Σx²)²/Σx⁴, is about the number of rows that it rests on. One of them
moves a VIF by about one part in that many, so more digits need more support.
"""

import math
from typing import final

import numpy as np

from fedscreen.arrays import Bools, Floats, Ints

MOST_DIGITS = 3
ROWS_PER_UNIT = 30  # two columns that differ in one row have a VIF of about the row count
SUPPORTS = (100, 10_000)  # for two digits, and for three
RESIDUAL_ALLOWANCE = 3  # ordinary heavy tails are thinner still in a residual
_FEW_ROWS = 3_000  # in a smaller sample, every VIF has one digit
# Boundaries lie this much below the halves, so that a VIF of exactly 1.5 rounds up in every run.
_BIAS = 1 - 1e-7


def allowed(support: float, rows: int) -> int:
    """The digits of a column with this effective support."""
    return 1 if rows < _FEW_ROWS else 1 + sum(bool(support >= least) for least in SUPPORTS)


def edges(support: float, trusted_vif: float) -> list[float]:
    """The local VIFs past which a residual might have too little support for two and three digits.

    With the same few rows behind it, a residual's support falls with the square of the VIF.
    """
    return [
        trusted_vif * math.sqrt(RESIDUAL_ALLOWANCE * max(support, 1) / least) for least in SUPPORTS
    ]


def ceiling(rows: int) -> float:
    """A VIF above this opens only as over."""
    return rows / ROWS_PER_UNIT


def rounded(vif: float, digits: int, highest: float) -> float:
    """What opens of a VIF; infinity if it is over the highest."""
    return math.inf if vif > highest else float(f"{vif / _BIAS:.{digits}g}")


def strides(highest: float) -> list[int]:
    """The halving steps of a `Bisection`, enough for the most digits of any VIF up to `highest`."""
    rungs = 9 * 10 ** (MOST_DIGITS - 1) * math.ceil(math.log10(highest)) + 1
    return [1 << bit for bit in reversed(range(int(rungs).bit_length()))]


@final
class Bisection:
    """Finds rounded VIFs by asking which side of an edge each lies on.

    It climbs a ladder of the numbers with so many digits: 1.0, 1.1, ... 9.9, 10, 11, ... Each edge
    lies halfway between two rungs, so every answer follows from the rounded VIF.
    """

    def __init__(self, digits: Ints, is_over: Bools) -> None:
        """Nothing is asked of a VIF with 0 digits, or of one that is over the ceiling."""
        self._is_over = is_over
        self._is_asked = (digits > 0) & ~is_over
        self._one = 10 ** (np.maximum(digits, 1) - 1)  # in units of the last digit
        self._rungs = np.zeros(len(digits), np.int64)

    def edges(self, stride: int) -> Floats:
        """The least VIFs that round to so many rungs higher; infinity where none is asked."""
        higher = self._rungs + stride
        halfway = (self._value(higher - 1) + self._value(higher)) / 2
        return np.where(self._is_asked, halfway * _BIAS, np.inf)

    def climb(self, stride: int, is_past_edge: Bools) -> None:
        """Take the answers to `edges`."""
        self._rungs[is_past_edge] += stride

    def vifs(self) -> Floats:
        """After all the `strides`, as `rounded` would give them."""
        return np.where(self._is_over, np.inf, self._value(self._rungs))

    def _value(self, rungs: Ints) -> Floats:
        decade, step = np.divmod(rungs, 9 * self._one)
        # A long stride on a short ladder would overflow, and 10^20 is past any VIF.
        return np.asarray((self._one + step) * 10.0 ** np.minimum(decade, 20) / self._one)
