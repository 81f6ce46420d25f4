"""An existing score as terms of a regression. Only its order matters, and not its scale."""

import numpy as np

from fedscreen.arrays import Bools, Floats
from fedscreen.privacy.guards import SMALL_CELL, SUPPORT

_LOGISTIC_DEVIATION = np.pi / np.sqrt(3)
_BENDS = (-1, 0, 1)  # in deviations
_BEND_SCALE = 0.25  # small, so that the penalty keeps the line straight unless the rows insist
_END_VALUES = 5  # bureaus write several codes beyond one end, such as 9001 to 9003
_SPIKE = 5  # times the rows of a usual value


def of(values: Floats, codes: tuple[float, ...], is_training: Bools) -> list[Floats]:
    """A line in the log-odds of its rank, with three bends; and a flag for each possible code.

    Those are the blanks, the declared codes, and the common values at either end. There are no
    terms at all if nearly all training rows have one value.
    """
    is_blank = np.isnan(values)
    distinct, counts = np.unique(values[~is_blank & ~np.isin(values, codes)], return_counts=True)
    is_end = np.zeros(len(distinct), bool)
    is_end[:_END_VALUES] = is_end[-_END_VALUES:] = True
    usual = np.median(counts[~is_end]) if not is_end.all() else np.inf
    spikes = distinct[is_end & (counts >= max(SUPPORT, _SPIKE * usual))]
    line = _line(values, ~is_blank & ~np.isin(values, [*codes, *spikes]), is_training)
    if line is None:
        return []
    flags = [is_blank, *(values == code for code in np.union1d(codes, distinct[is_end]))]
    return [
        line,
        *(flag.astype(np.float64) for flag in flags if flag[is_training].sum() >= SMALL_CELL),
        *(_BEND_SCALE * np.abs(line - at) for at in _BENDS),
    ]


def _line(values: Floats, is_ranked: Bools, is_training: Bools) -> Floats | None:
    """Zero in the other rows, and clipped so that nobody stands out."""
    _, place, counts = np.unique(values[is_ranked], return_inverse=True, return_counts=True)
    shares = ((counts.cumsum() - counts / 2) / counts.sum())[place]
    ranked = np.log(shares / (1 - shares)) / _LOGISTIC_DEVIATION
    ordered = np.sort(ranked[is_training[is_ranked]])
    if len(ordered) < 2 * SUPPORT or ordered[SUPPORT - 1] == ordered[-SUPPORT]:
        return None
    line = np.zeros(len(values))
    line[is_ranked] = ranked.clip(ordered[SUPPORT - 1], ordered[-SUPPORT])
    return line
