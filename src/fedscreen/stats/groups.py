"""The groups by period and label whose bins are counted. A person counts once in each period.

Every count that opens is a sum of groups, and none may differ from the totals by only a few people.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fedscreen.model.arrays import Array, Bools, Ints
from fedscreen.model.guards import GROUP_ROWS
from fedscreen.stats.divergence import SMALL_SAMPLE

UNLABELLED = 2  # the class after good and bad
UNDATED = -1


@dataclass(frozen=True)
class Rows:
    """A value for each row. Of a person's rows, the one that should count comes first."""

    period: Ints
    kind: Ints  # good, bad or unlabelled; with no label, all are good
    person: Ints
    is_in_totals: Bools


def are_first(values: Array) -> Bools:
    """Whether each is the first of its value."""
    found = np.zeros(len(values), bool)
    found[np.unique(values, return_index=True)[1]] = True
    return found


def padded_slots(periods: int, rows: int) -> int:
    """Room for the most runs of periods that these rows could make."""
    return min(periods, rows // SMALL_SAMPLE)


def pool(rows: Rows, min_rows: int) -> tuple[list[tuple[int, int]], Ints]:
    """The first and last period of each run, and each row's run, or -1 if it counts in none.

    A run of neighbouring periods has 300 people, or `min_rows`, and of each class none or 30.
    The unlabelled pool nothing: where they are too few, they are left out.
    """
    period = rows.period.copy()
    if not np.any(period != UNDATED):
        return [], period
    largest = np.bincount(period[period != UNDATED]).argmax()
    for kind in range(UNLABELLED):
        strays = (period == UNDATED) & rows.is_in_totals & (rows.kind == kind)
        if strays.sum() < max(GROUP_ROWS, min_rows):
            period[strays] = largest
    while True:
        runs, run = _runs(period, rows, max(SMALL_SAMPLE, min_rows))
        if not (are_exposed := _few_beside_the_totals(rows, run)).any():
            return runs, run
        period[are_exposed] = UNDATED


def pool_sizes(sizes: Ints) -> list[tuple[int, int]]:
    """Runs of 300 rows, from each period's."""
    return _pooled(sizes, lambda first, last: sizes[first : last + 1].sum() >= SMALL_SAMPLE)


def _pooled(sizes: Ints, is_enough: Callable[[int, int], bool]) -> list[tuple[int, int]]:
    """A run that falls short takes in the next period. A short last run joins the one before."""
    runs: list[tuple[int, int]] = []
    for last in np.flatnonzero(sizes).tolist():
        first = last if not runs or is_enough(*runs[-1]) else runs.pop()[0]
        runs.append((first, last))
    while runs and not is_enough(*runs[-1]):
        last = runs.pop()[1]
        runs[-1:] = [(first, last) for first, _ in runs[-1:]]
    return runs


def _runs(period: Ints, rows: Rows, least: int) -> tuple[list[tuple[int, int]], Ints]:
    order = np.argsort(period, kind="stable")
    starts = np.searchsorted(period[order], np.arange(period.max() + 2))
    has_repeats = len(np.unique(rows.person)) < len(period)

    def members(first: int, last: int) -> Ints:
        found = order[starts[first] : starts[last + 1]]
        if not has_repeats:
            return found
        found = np.sort(found)
        return found[are_first(rows.person[found])]

    def is_enough(first: int, last: int) -> bool:
        sizes = np.bincount(rows.kind[members(first, last)])
        is_few = (sizes > 0) & (sizes < GROUP_ROWS)
        return bool(sizes[~is_few].sum() >= least and not is_few[:UNLABELLED].any())

    runs, run = _pooled(np.diff(starts), is_enough), np.full(len(period), -1)
    for number, span in enumerate(runs):
        counted = members(*span)
        is_unlabelled = rows.kind[counted] == UNLABELLED
        run[counted if is_unlabelled.sum() >= GROUP_ROWS else counted[~is_unlabelled]] = number
    return runs, run


def _few_beside_the_totals(rows: Rows, run: Ints) -> Bools:
    """People's further rows of a class, if the runs less the totals would show under 30 people."""
    found = np.zeros(len(run), bool)
    for kind in range(UNLABELLED):
        counted = (run >= 0) & (rows.kind == kind)
        further, chosen = counted & ~rows.is_in_totals, counted & rows.is_in_totals
        sizes = [np.bincount(run[some], minlength=run.max() + 1) for some in (further, chosen)]
        if min(np.minimum(*sizes).sum(), len(np.unique(rows.person[further]))) < GROUP_ROWS:
            found |= further
    return found
