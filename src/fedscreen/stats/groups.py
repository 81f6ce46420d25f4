"""The one partition of the rows, by label and period, whose groups are counted.

Every count that opens is a sum of groups, so no difference of counts is about under 30 people.
"""

import numpy as np

from fedscreen.model.arrays import Ints
from fedscreen.model.guards import GROUP_ROWS
from fedscreen.stats.divergence import SMALL_SAMPLE

UNLABELLED = 2  # the class after good and bad


def padded_slots(periods: int, rows: int) -> int:
    """Room for the most runs of periods that these rows could make, and for the undated rows."""
    return min(periods, rows // SMALL_SAMPLE) + 1


def pool(sizes: Ints, min_rows: int, slots: int) -> tuple[list[tuple[int, int]], Ints]:
    """The first and last period of each run, and the slot that each period's class counts in.

    `sizes` is periods × classes, with the undated rows last, as is their slot. A run of
    neighbouring periods has 300 rows, or `min_rows`, and of each class either none or 30.
    A third class is the unlabelled. They pool nothing: where they are too few, their slot is -1.
    """
    sizes, undated = sizes[:-1].copy(), sizes[-1]
    home = np.full((len(sizes) + 1, len(undated)), slots - 1)
    home[:, UNLABELLED:] = -1
    if not sizes.any():
        return [], home
    largest = int(sizes.sum(axis=1).argmax())
    strays = undated < max(GROUP_ROWS, min_rows)
    strays[UNLABELLED:] = False
    sizes[largest] += undated * strays

    def is_enough(run: list[int]) -> bool:
        rows = sizes[run].sum(axis=0)
        is_few = (rows > 0) & (rows < GROUP_ROWS)
        return bool(
            rows[~is_few].sum() >= max(SMALL_SAMPLE, min_rows) and not is_few[:UNLABELLED].any()
        )

    runs: list[list[int]] = [[]]
    for period in np.flatnonzero(sizes.any(axis=1)).tolist():
        if is_enough(runs[-1]):
            runs.append([])
        runs[-1].append(period)
    while not is_enough(runs[-1]):
        if len(runs) == 1:
            return [], home
        runs[-2:] = [runs[-2] + runs[-1]]
    for slot, run in enumerate(runs):
        home[run] = slot
        if sizes[run, UNLABELLED:].sum() < GROUP_ROWS:
            home[run, UNLABELLED:] = -1
    home[-1, strays] = home[largest, strays]
    return [(run[0], run[-1]) for run in runs], home
