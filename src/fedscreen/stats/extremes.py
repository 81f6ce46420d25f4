"""Values so far out that, in fixed point, they would leave no digits for the rest of a column."""

import numpy as np

from fedscreen.arrays import Floats

_GAP = 30  # times as far from the median as any other value


def fence(ordered: Floats, least_share: float) -> tuple[float, float] | None:
    """The range of the rest, if values beyond a gap leave it under this share of the squares."""
    if not len(ordered) or ordered[0] == ordered[-1]:
        return None
    median = ordered[len(ordered) // 2]
    scale = max(ordered[-1] / 2 - median / 2, median / 2 - ordered[0] / 2)
    ends = [median - 2.001 * (scale / _GAP), median, median + 2.001 * (scale / _GAP)]
    (low, equal, _), (_, above, high) = (ordered.searchsorted(ends, s) for s in ("left", "right"))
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
    reach = scale * (4 * distances[middle + is_end.argmax()])
    return float(median - reach), float(median + reach)
