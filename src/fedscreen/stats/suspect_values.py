"""Numbers that are not quantities: identifiers, months, special codes and extreme values."""

import re

import numpy as np

from fedscreen.arrays import Floats, Ints
from fedscreen.privacy.guards import SMALL_CELL

HUNDREDS = 200  # distinct values
FIRST_MONTH = 1900_01
_NINE_DIGITS = 100_000_000
_ONE_LENGTH = 0.85  # stored as numbers, a tenth of account numbers lose a leading zero
_MOST_CODES = 3  # at one end
_CODE_LIKE = re.compile(r"-?(9{2,}[6-9]|8{3,}|7{3,})|-99")
_GAP = 30  # times as far from the median as any other value


def are_months(finite: Floats) -> bool:
    """Whether all are like 202401."""
    in_range = (finite >= FIRST_MONTH) & (finite <= 2199_12)
    return bool(len(finite) and np.all(in_range) and np.all(np.isin(finite % 100, range(1, 13))))


def are_identifiers(values: Floats, counts: Ints, rows: int) -> bool:
    """`values` are a column's distinct whole numbers in order; `rows` have any finite number."""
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


def likely_codes(finite: Floats) -> list[float]:
    """Repeated values at either end that stand apart from the rest, such as -9, 98 or 365243."""
    codes: list[float] = []
    if len(finite):
        codes += _codes_at_the_top(finite, sign=1)
        codes += _codes_at_the_top(-finite, sign=-1)
    return sorted(codes)


def _codes_at_the_top(values: Floats, sign: int) -> list[float]:
    """Peel off repeated whole numbers until one stands apart. The column is `sign` times these."""
    rest = values
    peeled: list[float] = []
    while len(peeled) < _MOST_CODES:
        top = float(rest.max())
        if not top or top % 1 or (rows := np.count_nonzero(rest == top)) < 3 or rows == len(rest):
            break
        peeled.append(sign * top)
        rest = rest[rest < top]
        gap = top - rest.max()
        is_far = gap / 2 > np.ptp(rest) > 1
        is_only_negative = sign < 0 and top > 0 >= rest.max() and gap > 1
        is_spike = rows >= max(SMALL_CELL, 0.005 * len(values))
        if is_far or is_only_negative or (is_spike and _CODE_LIKE.fullmatch(f"{sign * top:.15g}")):
            return peeled
    return []


def fence(ordered: Floats, least_share: float) -> tuple[float, float] | None:
    """The range of a column's usual values, if others lie far beyond a gap.

    Those count only if they leave the usual ones under this share of the sum of squares, and so
    with too few digits in fixed point.
    """
    if not len(ordered) or ordered[0] == ordered[-1]:
        return None
    median = ordered[len(ordered) // 2]
    scale = max(ordered[-1] / 2 - median / 2, median / 2 - ordered[0] / 2)
    near = 2.001 * (scale / _GAP)  # distances are halved, so that none overflows
    low, equal = ordered.searchsorted([median - near, median], "left")
    above, high = ordered.searchsorted([median, median + near], "right")
    if 2 * (high - low) <= len(ordered) + above - equal:  # most others are far from the median
        return None
    distances = np.abs(ordered / 2 - median / 2)
    distances = distances[distances > 0] / scale
    middle = len(distances) // 2
    distances.sort()
    squares = np.cumsum(distances**2)
    is_end = (distances[middle + 1 :] > _GAP * distances[middle:-1]) & (
        squares[middle:-1] < least_share * squares[-1]
    )
    if not is_end.any():
        return None
    radius = scale * (4 * distances[middle + is_end.argmax()])
    return float(median - radius), float(median + radius)
