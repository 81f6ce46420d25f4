"""The initiator's label and periods over the matched rows, and its match rates."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedscreen.model.arrays import Bools, Ints
from fedscreen.model.records import Match, MatchRate
from fedscreen.protocols.alignment import Matched
from fedscreen.protocols.counts import Indicators
from fedscreen.stats.divergence import SMALL_SAMPLE
from fedscreen.tables.dates import Periods
from fedscreen.tables.keys import Keys
from fedscreen.tables.label import Label
from fedscreen.workers.scratch import store


@dataclass(frozen=True)
class Sample:
    match: Match
    groups: Indicators  # the bad rows, if there is a label; then each used period
    bads: int | None
    period_rows: dict[str, int]  # of the used periods


def describe(
    label: Label | None,
    periods: Periods | None,
    keys: Keys,
    matched: Matched,
    their_rows: int,
    min_rows: int,
) -> Sample:
    rows, scratch = matched.rows(), matched.path.parent
    offered = keys.rows() if label or periods else rows[:0]
    match = Match(_rate(keys.count, matched.count), their_rows)
    cells: list[tuple[Path, int]] = []
    bads, period_rows = None, {}
    if label is not None:
        is_bad: Bools = label.read().numbers == 1
        bads, all_bads = (int(np.count_nonzero(is_bad[which])) for which in (rows, offered))
        match.by_label = {
            "bad": _rate(all_bads, bads),
            "good": _rate(keys.count - all_bads, matched.count - bads),
        }
        match.bad_rate_matched = bads / matched.count
        if keys.count > matched.count:
            match.bad_rate_unmatched = (all_bads - bads) / (keys.count - matched.count)
        cells.append((store(scratch, is_bad[rows].astype("<u2")), 1))
    if periods is not None:
        codes, names = periods.read(), periods.names
        sizes, all_sizes = (
            np.bincount(codes[which], minlength=len(names) + 1) for which in (rows, offered)
        )
        match.by_period = {
            name: _rate(int(all_sizes[i]), int(sizes[i]))
            for i, name in enumerate(names)
            if all_sizes[i]
        }
        used, home = used_periods(sizes, min_rows)
        grouped = home[codes[rows]]
        path, sizes = store(scratch, grouped.astype("<u2")), np.bincount(grouped)
        cells += [(path, index) for index in used]
        period_rows = {names[index]: int(sizes[index]) for index in used}
    return Sample(match, Indicators(cells, matched.count, "<u2"), bads, period_rows)


def used_periods(sizes: Ints, min_rows: int) -> tuple[list[int], Ints]:
    """The periods that are counted, and which period each one's rows count in. Blanks come last.

    The total less the periods would expose a few leftover rows, so they join the largest period.
    """
    is_used = sizes >= max(SMALL_SAMPLE, min_rows)
    is_used[-1] = False
    home = np.arange(len(sizes))
    if is_used.any() and sizes[~is_used].sum() < min_rows:
        home[~is_used] = np.argmax(sizes * is_used)
    return np.flatnonzero(is_used).tolist(), home


def _rate(rows: int, matched: int) -> MatchRate:
    return MatchRate(rows, matched, matched / rows if rows else 0.0)
