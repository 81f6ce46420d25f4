"""Keeping one held-out person from deciding an AUC or a step of the ROC.

The initiator knows each row's own part of the score, and from the counts how the participant's part
is spread. So it can tell in advance how many people each figure would really be about. A file could
set one person apart from all the rest, and read their bins from a figure that only they can move.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedscreen.model.arrays import Bools, Floats, Ints

_LEAST_VARIANCE = 10 / 4  # of a running count: that of ten people who could each be on either side
_MOST_SHARE = 1 / 5  # of the AUC's variance, for one person
_GRID = 4  # points in a cell


@dataclass(frozen=True)
class Outlook:
    """Arrays have a row for the goods and one for the bads, and a column for each cell."""

    expected: Floats  # the matched rows at or below it
    are_uncertain: Bools
    is_spread: bool


def outlook(
    own_parts: Floats, is_bad: Bools, unmatched: Floats, terms: Sequence[tuple[Floats, Ints]]
) -> Outlook:
    """All in cells. Each term has its values and their rows, and is taken as independent."""
    cells = unmatched.shape[1]
    chances, first = np.ones(1), 0
    for values, rows in terms:
        points = np.rint(values * _GRID).astype(np.int64)
        chances, first = (
            np.convolve(chances, np.bincount(points - points.min(), rows / rows.sum())),
            first + points.min(),
        )
    starts, homes = np.unique(np.rint(own_parts * _GRID).astype(np.int64), return_inverse=True)
    people = np.array([np.bincount(homes, own, len(starts)) for own in (~is_bad, is_bad)])
    # For a row that starts at each point, the chance that it ends at or below each cell.
    edges = _GRID * np.arange(cells) + _GRID // 2 - starts[:, None] - first
    below = np.append(0, chances.cumsum())[edges.clip(0, len(chances))]
    below[:, -1] = 1
    within = np.diff(below, prepend=0)
    counts = people @ within + unmatched
    places = (
        (counts.cumsum(axis=1) - counts / 2) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    )[::-1]
    variances = (places**2 @ within.T - (places @ within.T) ** 2) / np.maximum(
        counts.sum(axis=1, keepdims=True), 1
    ) ** 2
    is_spread = (variances * (people > 0)).max(initial=0) <= _MOST_SHARE * (
        variances * people
    ).sum() + 1e-12
    return Outlook(
        people @ below, people @ (below * (1 - below)) >= _LEAST_VARIANCE, bool(is_spread)
    )
