"""How many digits of a VIF may open, so that no one person can be read from them."""

import math

import numpy as np

from fedscreen.arrays import Floats, Ints

MOST_DIGITS = 3
ROWS_PER_UNIT = 30  # two columns that differ in one row have a VIF of about the row count
SUPPORTS = (100, 10_000)  # for two digits, and for three
RESIDUAL_ALLOWANCE = 3  # ordinary heavy tails are thinner still in a residual
_FEW_ROWS = 3_000
# Boundaries lie this much below the halves, so that a VIF of exactly 1.5 rounds up in every run.
_BIAS = 1 - 1e-7


def allowed(support: float, rows: int) -> int:
    """For a column of this effective support."""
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


def rungs(highest: float) -> int:
    """How many numbers of the most digits there are from 1 to past `highest`."""
    return int(9 * 10 ** (MOST_DIGITS - 1) * math.ceil(math.log10(highest)) + 1)


def value(rung: Ints, digits: Ints) -> Floats:
    """The numbers with these digits, counted from 1: 1.0, 1.1, ... 9.9, 10, 11, ..."""
    unit = 10 ** (digits - 1)
    decade, step = np.divmod(rung, 9 * unit)
    values: Floats = (unit + step) * 10.0 ** np.minimum(decade, 20) / unit
    return values


def lower_edge(rung: Ints, digits: Ints) -> Floats:
    """The least number that rounds to this rung, which is not the first."""
    return (value(rung - 1, digits) + value(rung, digits)) / 2 * _BIAS


def rounded(vif: float, digits: int, highest: float) -> float:
    """What opens of a VIF; infinity if it is over the highest."""
    return math.inf if vif > highest else float(f"{vif / _BIAS:.{digits}g}")
