"""The initiator's label and periods over some of its rows: their groups, and its match rates."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fedscreen.jobs.steps.profile import Binned
from fedscreen.model.arrays import Ints
from fedscreen.model.measurements import Measured
from fedscreen.model.records import Match, MatchRate
from fedscreen.protocols.counts import BinShape
from fedscreen.protocols.lineup import Lineup
from fedscreen.stats import bins, groups, measures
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

    def count(self, binned: Binned) -> Ints:
        """Rows of each group in each bin, for a feature on the initiator's own side."""
        assigned, size = fetch(binned.path, np.uint8), len(binned.shape.rows)
        return bins.cross_count(assigned, size, fetch(self.groups, "<u2"), self.sizes.size)

    def measure(self, feature: Measured, shape: BinShape, counts: Ints) -> Measured:
        feature = replace(
            feature,
            bins=bins.described(shape.kinds, shape.extents, shape.rows),
            is_coarse=shape.coarse,
        )
        counts = counts.reshape(*self.sizes.shape, -1)
        if self.sizes.shape[1] == 2:
            goods, bads = counts.sum(axis=0)
            feature = measures.against_label(feature, bads, goods)
        if names := self.period_names:
            feature = measures.over_time(feature, names, counts[: len(names)].sum(axis=1))
        return feature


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
