"""Telling identifiers from quantities among whole numbers, however often each value repeats."""

import numpy as np

from fedscreen.arrays import Floats, Ints

HUNDREDS = 200  # distinct values
FIRST_MONTH = 1900_01
_NINE_DIGITS = 100_000_000
_ONE_LENGTH = 0.85  # stored as numbers, a tenth of account numbers lose a leading zero


def are_months(finite: Floats) -> bool:
    """Such as 202401."""
    in_range = (finite >= FIRST_MONTH) & (finite <= 2199_12)
    return bool(len(finite) and np.all(in_range) and np.all(np.isin(finite % 100, range(1, 13))))


def are_identifiers(values: Floats, counts: Ints, rows: int) -> bool:
    """From the distinct whole numbers in order, their counts, and the rows with any finite one."""
    # A few blanks written as 0 or -999 do not make a phone number a quantity.
    long = counts[values >= _NINE_DIGITS]
    if long.sum() > rows / 2 and len(long) > 0.9 * long.sum():
        return True
    if len(values) < HUNDREDS or counts.sum() < rows:
        return False
    lengths = np.bincount(np.log10(values[values >= 1e7]).astype(int))
    if lengths.max(initial=0) >= _ONE_LENGTH * len(values):
        return True
    # A quantity that fills its range repeats by chance, some values more than others.
    density = len(values) / (values[-1] - values[0] + 1)
    is_even = np.unique(counts, return_counts=True)[1].max() >= 0.99 * len(values)
    return bool((density >= 0.1 and is_even) or (density >= 0.5 and values[0] >= 10_000))
