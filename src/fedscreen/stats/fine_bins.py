"""Fine bins, which their owner learns with no label or match, and the initiator then merges.

Plain deciles would lose half of a feature's IV where the customers are its top fifth.
"""

import math
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise

import numpy as np

from fedscreen.arrays import Ints
from fedscreen.privacy.guards import SMALL_CELL
from fedscreen.results.features import Extent
from fedscreen.stats import bins
from fedscreen.stats.bins import Bins, Values

STEPS = 20  # a cut at every 5% of the rows
_FEW_VALUES = 30  # up to so many, each has a bin
MOST_OFFSET = 30  # ranks by which a cut can move
_SLACK = 15  # the fewest ranks, either way, within which it is rounded
_TAILS = 0.05 / 2 ** np.arange(1, 6)  # further cuts at 2.5%, 1.25% ... 0.16% from each end


def to_count(wanted: int, is_optimal: bool) -> int:
    """The bins to ask for, since optimal ones are merged from at least `STEPS`."""
    return max(wanted, STEPS) if is_optimal else wanted


def learn(
    column: Values, count: int, special: tuple[float, ...], offsets: Ints | None = None
) -> tuple[Bins, list[float | None], bool]:
    """Cuts that leave 10 rows a bin; each bin's only value, if any; whether values are few.

    With secret `offsets`, each cut moves by so many ranks, and is then rounded.
    """
    ordered = bins.in_order(column.as_missing(special))
    ends = np.flatnonzero(ordered[:-1] < ordered[1:]) + 1  # the rows up to each possible cut
    has_few = len(ends) < max(_FEW_VALUES, count)
    if not has_few:
        steps = count * math.ceil(STEPS / count)
        tails = _TAILS[1 / steps > _TAILS]
        shares = np.sort([*tails, *np.arange(1, steps) / steps, *1 - tails])
        ranks = np.ceil((shares * len(ordered)).round(6))
        ranks = ranks if offsets is None else np.sort(ranks + offsets[: len(ranks)])
        ends = ends[np.minimum(np.searchsorted(ends, ranks), len(ends) - 1)]
    least = SMALL_CELL if offsets is None else 2 * _SLACK + extra_rows(offsets)
    edges = [0]
    for end in ends.tolist():
        if min(end - edges[-1], len(ordered) - end) >= least:
            edges.append(end)
    edges.append(len(ordered))
    cuts = [float(ordered[edge - 1]) for edge in edges[1:-1]]
    if offsets is not None:
        widths = np.diff(edges)
        slacks = np.maximum(np.minimum(widths[:-1], widths[1:]) // 4, _SLACK)
        inner = np.array(edges[1:-1], np.int64)
        windows = zip(ordered[inner - slacks], ordered[inner + slacks - 1], strict=True)
        cuts = sorted({_shortest(float(low), float(high)) for low, high in windows})
        edges = [0, *np.searchsorted(ordered, cuts, "right").tolist(), len(ordered)]
    only: list[float | None] = []
    for start, stop in pairwise(edges):
        is_single = stop - start >= SMALL_CELL and ordered[start] == ordered[stop - 1]
        only.append(float(ordered[start]) if is_single else None)
    return Bins("cuts", tuple(cuts), special=special), only, has_few


def extra_rows(offsets: Ints | None) -> int:
    """The secret further rows that a bin needs, so that nobody knows if one person tipped it."""
    return 0 if offsets is None else int(offsets[-1] % 10)


def _shortest(low: float, high: float) -> float:
    """The lowest of the numbers in [low, high) that have the fewest digits."""
    start = Decimal(repr(low))
    for exponent in range(Decimal(max(-low, high)).adjusted() + 1, -400, -1):
        rounded = float(math.ceil(start.scaleb(-exponent)) * Decimal(10) ** exponent)
        if rounded < high:
            return rounded + 0.0
    return low


def quantile_starts(rows: Ints, count: int, are_values: bool) -> list[int]:
    """Where each of about `count` equal runs of these bins starts.

    Single values are cut as in the clear, at the first to reach each rank; others at the nearest.
    """
    if len(rows) <= count:
        return list(range(len(rows)))
    ends = rows.cumsum()[:-1]
    ranks = np.arange(1, count) * rows.sum() / count
    cuts = np.searchsorted(ends, ranks) if are_values else abs(ends - ranks[:, None]).argmin(axis=1)
    return [0, *(np.unique(np.minimum(cuts, len(ends) - 1)) + 1).tolist()]


def thinned(definition: Bins, column: Values, most: int) -> Bins:
    """With at most so many bins of values: even runs of cuts, or else the first."""
    numbers = definition.numbers[:most]
    if definition.rule == "cuts":
        rows = np.bincount(definition.assign(column), minlength=definition.size)
        starts = quantile_starts(rows[: definition.value_bins], most, are_values=False)
        numbers = tuple(definition.numbers[start - 1] for start in starts[1:])
    return Bins(definition.rule, numbers, definition.levels[:most], definition.special)


def joined(extents: Sequence[Extent | None]) -> Extent | None:
    """The extent of neighbours in value, or of any levels, as one bin."""
    first = extents[0]
    last = extents[-1]
    if len(extents) == 1 or first is None or last is None:
        return first
    if not first.named_levels:
        return Extent(first.low, last.high)
    return bins.of_levels([level for e in extents if e for level in e.named_levels])
