"""Some of the initiator's rows, in the two tables whose bins are counted; and its match rates.

The totals hold one row for each person, by label and by whether it is held out. The periods hold
one for each person and period, by label.
"""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fedscreen.arrays import Bools, Ints
from fedscreen.features.profile import Binned
from fedscreen.mpc.blocks import Matrix
from fedscreen.privacy import guards
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix import stored
from fedscreen.results.records import Match, MatchRate
from fedscreen.stats import bins, chance, period_runs
from fedscreen.stats.fitting import OfferedRows
from fedscreen.stats.period_runs import UNDATED, UNLABELLED
from fedscreen.store.scratch import fetch, store
from fedscreen.tables.dates import Periods
from fedscreen.tables.keys import Keys
from fedscreen.tables.label import Label
from fedscreen.tables.people import SET_ASIDE, People


@dataclass(frozen=True)
class Grouping:
    """What divides the initiator's rows."""

    label: Label | None
    periods: Periods | None
    keys: Keys
    people: People
    counts_unlabelled: bool
    held_out: Path | None = None  # a flag for each row of the file
    first_held_period: int | None = None  # from which on no row trains

    @property
    def names(self) -> list[str]:
        return self.periods.names if self.periods else []

    @property
    def totals_shape(self) -> tuple[int, int]:
        return 2 if self.held_out else 1, 2 if self.label else 1

    @property
    def periods_shape(self) -> tuple[int, int]:
        """The most runs of periods, and the classes. No match or label changes it."""
        classes = 2 + self.counts_unlabelled if self.label else 1
        return period_runs.most_runs(len(self.names), self.keys.count), classes

    @property
    def group_count(self) -> int:
        return math.prod(self.totals_shape) + math.prod(self.periods_shape)

    def everyone(self, scratch: Path) -> "Sample":
        return divide(self, every_row(self.keys, scratch), 0)


@dataclass(frozen=True)
class Groups:
    path: Path  # each row's, counted along `sizes`, or one past the last
    sizes: Ints

    @classmethod
    def of(cls, scratch: Path, part: Ints, kind: Ints, shape: tuple[int, int]) -> "Groups":
        """A part of -1 is in none."""
        count = shape[0] * shape[1]
        group = np.where(part < 0, count, part * shape[1] + kind)
        sizes = np.bincount(group, minlength=count + 1)[:-1].reshape(shape)
        return cls(store(scratch, group.astype("<u2")), sizes)

    def read(self) -> Ints:
        return fetch(self.path, "<u2")


@dataclass(frozen=True)
class Sample:
    rows: RowOrder  # those that are in a group
    chosen: RowOrder  # of those, the one that stands for each person
    training: RowOrder  # the chosen with a label, less any that are held out; with no label, all
    held: RowOrder  # the chosen with a label that are held out
    totals: Groups  # training and any held out × good and bad
    periods: Groups  # runs × good, bad and any unlabelled
    runs: list[tuple[int, int]]  # the first and last period of each that has rows
    training_runs: int  # the rest are out of time
    names: list[str]  # of all periods
    # Of all the rows, whether or not they are in a group:
    people: Ints  # good, bad and unlabelled
    dated: Ints  # in each period
    comparable: Ints  # the same, less those held out of a period that trains

    @property
    def period_names(self) -> list[str]:
        return _run_names(self.names, self.runs)

    @property
    def period_rows(self) -> dict[str, int]:
        return dict(zip(self.period_names, self.periods.sizes.sum(axis=1).tolist(), strict=False))

    @property
    def sizes(self) -> Ints:
        """Of every group: those of the totals, and then those by period."""
        return np.append(self.totals.sizes, self.periods.sizes)

    def columns(self) -> Matrix:
        """A 0/1 column for each group."""
        tables = self.totals, self.periods
        groups = [(table.path, group) for table in tables for group in range(table.sizes.size)]
        return stored.indicators(groups, self.rows.count, "<u2")

    def is_bad(self) -> Bools:
        """For the rows in the totals."""
        return np.asarray(self.totals.read() % 2 == 1)

    def is_training(self) -> Bools:
        return np.asarray(self.totals.read() < self.totals.sizes.shape[1])

    def require_classes(self, where: str) -> None:
        parts, classes = self.totals.sizes.shape
        names = [f"the {part} part of {where}" for part in ("training", "held-out")]
        for part, (goods, bads) in enumerate(self.totals.sizes.tolist() if classes > 1 else ()):
            guards.require_classes(bads, goods, names[part] if parts > 1 else where)

    def at(self, rows: RowOrder) -> "Sample":
        """The same rows at other positions."""
        chosen, training, held = (
            rows.subset(fetch(some.mask, bool)[fetch(self.rows.mask, bool)])
            for some in (self.chosen, self.training, self.held)
        )
        return replace(self, rows=rows, chosen=chosen, training=training, held=held)

    def count(self, binned: Binned) -> Ints:
        """Groups × bins, for a feature on the initiator's own side."""
        assigned = fetch(binned.path, np.uint8)
        size = len(binned.shape.kinds)
        tables = (some for some in (self.totals, self.periods) if some.sizes.size)
        return np.vstack(
            [bins.cross_count(assigned, size, t.read(), t.sizes.size + 1)[:-1] for t in tables]
        )

    def training_codes(self, binned: Binned) -> Path:
        if self.training.count == self.rows.count:
            return binned.path
        return store(binned.path.parent, fetch(binned.path, np.uint8)[self.is_training()])


def every_row(keys: Keys, scratch: Path) -> RowOrder:
    return RowOrder.of(scratch, [keys.rows()])


def divide(grouping: Grouping, row_order: RowOrder, min_rows: int) -> Sample:
    """Put these rows into groups. Periods of under `min_rows` people are joined into runs."""
    rows = row_order.rows()
    scratch = row_order.path.parent
    periods = len(grouping.names)
    # A row's turn is 0 if it stands for its person.
    person, turn = grouping.people.of(rows)
    period = grouping.periods.read()[rows] if grouping.periods else np.zeros_like(rows)
    period[(period == periods) | (turn == SET_ASIDE)] = UNDATED
    kind = np.zeros_like(rows)  # good, bad or unlabelled
    is_held = np.zeros(len(rows), bool)
    if grouping.label:
        kind = np.nan_to_num(grouping.label.read(rows).numbers, nan=UNLABELLED).astype(np.int64)
    if grouping.held_out:
        is_held = fetch(grouping.held_out, bool)[rows]
    part = np.where((turn == 0) & (kind < UNLABELLED), is_held, -1)  # training or held out
    dated = np.bincount(period[period != UNDATED], minlength=periods)

    # The periods that train, and those after them, are pooled apart.
    first_held = grouping.first_held_period
    is_late = period >= (periods if first_held is None else first_held)
    period[is_held & ~is_late] = UNDATED
    is_counted = kind < grouping.periods_shape[1]
    run = np.full(len(rows), -1)
    runs: list[list[tuple[int, int]]] = []
    for stage in (~(is_held | is_late), is_held | is_late):
        order = np.flatnonzero(stage & is_counted)
        order = order[np.argsort(turn[order], kind="stable")]
        found, run_of_row = period_runs.pool(period[order], person[order], min_rows)
        run[order] = np.where(run_of_row < 0, -1, run_of_row + sum(map(len, runs)))
        runs.append(found)

    is_in = (part >= 0) | (run >= 0)
    return Sample(
        rows=row_order.subset(is_in),
        chosen=row_order.subset(is_in & (turn == 0)),
        training=row_order.subset(part == 0),
        held=row_order.subset(part == 1),
        totals=Groups.of(scratch, part[is_in], kind[is_in], grouping.totals_shape),
        periods=Groups.of(scratch, run[is_in], kind[is_in], grouping.periods_shape),
        runs=runs[0] + runs[1],
        training_runs=len(runs[0]),
        names=grouping.names,
        people=np.bincount(kind[turn == 0], minlength=3),
        dated=dated,
        comparable=np.bincount(period[period != UNDATED], minlength=periods),
    )


def offered_rows(offered: Sample, matched: Sample) -> OfferedRows:
    runs = period_runs.pool_sizes(offered.comparable)
    counted_in = np.full(len(offered.names), len(matched.runs))
    for run, (first, last) in enumerate(matched.runs):
        counted_in[first : last + 1] = run
    spans = [slice(first, last + 1) for first, last in runs]
    table = [
        np.bincount(counted_in[span], matched.comparable[span], len(matched.runs) + 1)
        for span in spans
    ]
    return OfferedRows(
        _run_names(offered.names, runs),
        np.array([offered.comparable[span].sum() for span in spans]),
        np.array(table, np.int64).reshape(len(spans), len(matched.runs) + 1),
        offered.totals.sizes.sum(axis=1),
    )


def unmatched_periods(offered: Sample, matched: Sample) -> list[str]:
    """Those with rows of which none is counted, so that no PSI or IV speaks of them."""
    is_counted = np.zeros(len(offered.names), bool)
    for first, last in matched.runs:
        is_counted[first : last + 1] = True
    lacking = (offered.comparable > 0) & ~(is_counted & (matched.comparable > 0))
    return [offered.names[period] for period in np.flatnonzero(lacking & bool(matched.runs))]


def match_rates(offered: Sample, matched: Sample, their_rows: int, good_weight: float) -> Match:
    def rates(names: list[str], rows: Ints, found: Ints) -> dict[str, MatchRate]:
        triples = zip(names, rows.tolist(), found.tolist(), strict=True)
        return {
            name: MatchRate(count, hits, hits / count) for name, count, hits in triples if count
        }

    rows = int(offered.people.sum())
    found = int(matched.people.sum())
    match = Match(MatchRate(rows, found, found / rows), their_rows)
    if offered.totals.sizes.shape[1] > 1:
        order = [1, 0, UNLABELLED]
        names = ["bad", "good", "unlabelled"]
        match.by_label = rates(names, offered.people[order], matched.people[order])
        weigh_bad_rates(match, good_weight)
    if offered.names:
        match.by_period = rates(offered.names, offered.dated, matched.dated)
        is_dated = offered.dated > 0
        hits = matched.dated[is_dated].astype(float)
        dated = offered.dated[is_dated]
        match.rate_fall = chance.fall(hits, dated, dated > 0)
    return match


def weigh_bad_rates(match: Match, good_weight: float) -> None:
    def bad_rate(bads: int, goods: int) -> float | None:
        return bads / (bads + good_weight * goods) if bads + goods else None

    if match.by_label:
        bad = match.by_label["bad"]
        good = match.by_label["good"]
        match.bad_rate_matched = bad_rate(bad.matched, good.matched)
        match.bad_rate_unmatched = bad_rate(bad.rows - bad.matched, good.rows - good.matched)


def _run_names(names: list[str], runs: list[tuple[int, int]]) -> list[str]:
    return [names[first] + (f"..{names[last]}" if last > first else "") for first, last in runs]
