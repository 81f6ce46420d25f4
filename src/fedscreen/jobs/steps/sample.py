"""The initiator's label and periods over some of its rows: their groups, and its match rates."""

from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from fedscreen.jobs.steps.profile import Binned
from fedscreen.model.arrays import Ints
from fedscreen.model.measurements import Measured
from fedscreen.model.records import Match, MatchRate
from fedscreen.protocols.counts import BinShape, Counted
from fedscreen.protocols.lineup import Lineup
from fedscreen.stats import bins, fine_bins, groups, measures
from fedscreen.tables.dates import Periods
from fedscreen.tables.keys import Keys
from fedscreen.tables.label import Label
from fedscreen.workers.scratch import fetch, store


@dataclass(frozen=True)
class Grouping:
    """What divides the initiator's rows."""

    label: Label | None
    periods: Periods | None
    keys: Keys

    @property
    def shape(self) -> tuple[int, int]:
        """Slots for runs of periods, and classes. No match or label changes it."""
        periods = len(self.periods.names) if self.periods else 0
        return groups.padded_slots(periods, self.keys.count), 2 if self.label else 1


@dataclass(frozen=True)
class Sample:
    rows: Lineup
    groups: Path  # each row's, counted along `sizes`
    sizes: Ints  # slots × classes, good before bad
    cells: Ints  # periods × classes, before any pooling; the undated come last
    period_names: list[str]  # of the first slots

    @property
    def period_rows(self) -> dict[str, int]:
        return dict(zip(self.period_names, self.sizes.sum(axis=1).tolist(), strict=False))

    def count(self, binned: Binned) -> Counted:
        """Rows of each group in each bin, for a feature on the initiator's own side."""
        assigned, size = fetch(binned.path, np.uint8), len(binned.shape.kinds)
        table = bins.cross_count(assigned, size, fetch(self.groups, "<u2"), self.sizes.size)
        return Counted(binned.shape, [range(place, place + 1) for place in range(size)], table)

    def measure(self, feature: Measured, counted: Counted, bin_count: int) -> Measured:
        shape, counts = _merged(counted, bin_count)
        described = bins.described(shape.kinds, shape.extents, counts.sum(axis=0).tolist())
        feature = replace(feature, bins=described, is_coarse=shape.coarse)
        counts = counts.reshape(*self.sizes.shape, -1)
        if self.sizes.shape[1] == 2:
            goods, bads = counts.sum(axis=0)
            feature = measures.against_label(feature, bads, goods)
        if names := self.period_names:
            feature = measures.over_time(feature, names, counts[: len(names)].sum(axis=1))
        return feature


def _merged(counted: Counted, count: int) -> tuple[BinShape, Ints]:
    """Fine bins in order of value become about `count` equal ones."""
    shape, spans, rows = counted.shape, counted.spans, counted.table.sum(axis=0)
    ordered = sum(span.start < shape.ordered for span in spans)
    starts = fine_bins.quantile_starts(rows[:ordered], count, shape.rule == "values")
    starts += range(ordered, len(spans))
    runs = [slice(spans[a].start, spans[b - 1].stop) for a, b in pairwise([*starts, len(spans)])]
    kinds = tuple(shape.kinds[run.start] for run in runs)
    table = np.add.reduceat(counted.table, starts, axis=1)
    if shape.rule == "final":
        return BinShape(
            "final", kinds, tuple(shape.extents[run.start] for run in runs), shape.coarse
        ), table
    filled = [
        (kind, n)
        for kind, n in zip(kinds, table.sum(axis=0), strict=True)
        if kind in ("value", "other")
    ]
    wide = [n for kind, n in filled if kind == "other" or shape.rule == "cuts"]
    is_coarse = max(wide, default=0) > bins.COARSE_SHARE * sum(n for _, n in filled)
    extents = tuple(fine_bins.joined(shape.extents[run]) for run in runs)
    return BinShape("final", kinds, extents, bool(is_coarse)), table


def every_row(keys: Keys, scratch: Path) -> Lineup:
    return Lineup.of(scratch, [keys.rows()])


def divide(grouping: Grouping, matched: Lineup, min_rows: int) -> Sample:
    rows, (slots, classes) = matched.rows(), grouping.shape
    names = grouping.periods.names if grouping.periods else []
    cell = grouping.periods.read()[rows] * classes if grouping.periods else np.zeros_like(rows)
    if grouping.label:
        cell += grouping.label.read().numbers[rows] == 1
    cells = np.bincount(cell, minlength=(len(names) + 1) * classes).reshape(-1, classes)
    runs, home = groups.pool(cells, min_rows, slots)
    group = (home * classes + np.arange(classes)).reshape(-1)[cell]
    return Sample(
        matched,
        store(matched.path.parent, group.astype("<u2")),
        np.bincount(group, minlength=slots * classes).reshape(slots, classes),
        cells,
        [names[first] + (f"..{names[last]}" if last > first else "") for first, last in runs],
    )


def match_rates(grouping: Grouping, offered: Sample, matched: Sample, their_rows: int) -> Match:
    def rate(at: tuple[int | slice, int | slice]) -> MatchRate:
        rows, found = int(offered.cells[at].sum()), int(matched.cells[at].sum())
        return MatchRate(rows, found, found / rows if rows else 0.0)

    every = slice(None)
    match = Match(rate((every, every)), their_rows)
    if grouping.label:
        bad, overall = rate((every, 1)), match.overall
        match.by_label = {"bad": bad, "good": rate((every, 0))}
        match.bad_rate_matched = bad.matched / overall.matched
        if overall.rows > overall.matched:
            match.bad_rate_unmatched = (bad.rows - bad.matched) / (overall.rows - overall.matched)
    if grouping.periods:
        rates = {name: rate((i, every)) for i, name in enumerate(grouping.periods.names)}
        match.by_period = {name: found for name, found in rates.items() if found.rows}
    return match
