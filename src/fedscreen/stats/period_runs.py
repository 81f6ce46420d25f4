"""The runs of periods in which bins are counted. A person counts once in each."""

from collections.abc import Callable

import numpy as np

from fedscreen.arrays import Array, Bools, Ints
from fedscreen.stats.divergence import SMALL_SAMPLE

UNLABELLED = 2  # the class after good and bad
UNDATED = -1
Run = tuple[int, int]  # its first and last period


def are_first(values: Array) -> Bools:
    """Whether each is the first of its value."""
    found = np.zeros(len(values), bool)
    found[np.unique(values, return_index=True)[1]] = True
    return found


def most_runs(periods: int, rows: int) -> int:
    """The most runs of periods that these rows could make."""
    return min(periods, rows // SMALL_SAMPLE)


def pool(period: Ints, person: Ints, min_rows: int) -> tuple[list[Run], Ints]:
    """Runs of 300 people, or `min_rows`; and each row's run, or -1 if it counts in none.

    Of a person's rows in one run, the first counts.
    """
    order = np.argsort(period, kind="stable")
    starts = np.searchsorted(period[order], np.arange(period.max(initial=0) + 2))
    has_repeats = not np.diff(np.sort(person)).all()  # far quicker than `np.unique`

    def members(first: int, last: int) -> Ints:
        found = order[starts[first] : starts[last + 1]]
        if not has_repeats:
            return found
        found = np.sort(found)
        return found[are_first(person[found])]

    least = max(SMALL_SAMPLE, min_rows)
    run = np.full(len(period), -1)
    runs = pooled(np.diff(starts), lambda first, last: len(members(first, last)) >= least)
    for number, span in enumerate(runs):
        run[members(*span)] = number
    return runs, run


def pool_sizes(sizes: Ints) -> list[Run]:
    """Runs of 300 rows, from each period's."""
    return pooled(sizes, lambda first, last: sizes[first : last + 1].sum() >= SMALL_SAMPLE)


def pooled(sizes: Ints, is_enough: Callable[[int, int], bool]) -> list[Run]:
    """A run that falls short takes in the next period. A short last run joins the one before."""
    runs: list[Run] = []
    for last in np.flatnonzero(sizes).tolist():
        first = last if not runs or is_enough(*runs[-1]) else runs.pop()[0]
        runs.append((first, last))
    while runs and not is_enough(*runs[-1]):
        last = runs.pop()[1]
        runs[-1:] = [(first, last) for first, _ in runs[-1:]]
    return runs
