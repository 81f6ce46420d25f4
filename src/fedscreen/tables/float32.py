"""Numbers stored in 32 bits, as they are spelt: a 32-bit 0.1 must meet the other side's 0.1.

Going by way of text is slow, so only the very small and the very large do, and numpy does the rest.
"""

import numpy as np

from fedscreen.arrays import Floats

_SMALL = 2.0**-20
_LARGE = 2.0**24
_BLOCK = 1 << 15  # rows, which stay in the cache
_POWERS = np.array([float(10**exponent) for exponent in range(16)])


def as_double(column: str) -> str:
    """SQL for numbers that `respell` completes."""
    is_quick = f"abs({column})::DOUBLE BETWEEN {_SMALL} AND {_LARGE} OR {column} = 0"
    return f"(CASE WHEN {is_quick} THEN {column}::DOUBLE ELSE {column}::VARCHAR::DOUBLE END)"


def respell(numbers: Floats, but: tuple[float, ...] = ()) -> None:
    """Give each, in place, the value of the shortest decimal that has the same 32 bits."""
    for start in range(0, len(numbers), _BLOCK):
        block = numbers[start : start + _BLOCK]
        size = np.abs(block)
        is_due = (size >= _SMALL) & (size < _LARGE) & (block != np.rint(block))
        is_due &= ~np.isin(block, but)
        block[is_due] = _shortest(block[is_due])


def _shortest(numbers: Floats) -> Floats:
    """Rounding to six digits finds any shorter spelling too, and nine are always enough."""
    narrow = numbers.astype(np.float32)
    whole_digits = np.floor(np.log10(np.abs(numbers))).astype(np.intp) + 1
    found = numbers
    for digits in (9, 8, 7, 6):
        power = _POWERS.take(digits - whole_digits, mode="clip")
        scaled = numbers * power
        nearest = np.rint(scaled)
        rounded = nearest / power
        is_tie = np.abs(nearest - scaled) == 0.5  # which DuckDB spells in full
        fits = rounded.astype(np.float32) == narrow
        found = np.where(fits, np.where(is_tie, numbers, rounded), found)
    return found
