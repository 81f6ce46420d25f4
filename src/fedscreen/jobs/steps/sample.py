"""The initiator's label and periods over some of its rows: their groups, and its match rates."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fedscreen.jobs.steps.profile import Binned
from fedscreen.model import guards
from fedscreen.model.arrays import Bools, Ints
from fedscreen.model.measurements import Fine
from fedscreen.model.records import Match, MatchRate
from fedscreen.protocols import counts
from fedscreen.protocols.counts import Counted
from fedscreen.protocols.lineup import Lineup
from fedscreen.stats import bins, fine_bins, groups
from fedscreen.stats.groups import UNLABELLED
from fedscreen.stats.measures import Reach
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
    counts_unlabelled: bool
    held_out: Path | None = None  # a flag for each row of the file

    @property
    def names(self) -> list[str]:
        return self.periods.names if self.periods else []

    @property
    def shape(self) -> tuple[int, int]:
        """Slots and classes. No match or label changes it.

        The slots are for runs of periods, the undated rows, and last any held-out rows.
        """
        classes = 2 + self.counts_unlabelled if self.label else 1
        return groups.padded_slots(len(self.names), self.keys.count) + bool(self.held_out), classes

    def everyone(self, scratch: Path) -> "Sample":
        return divide(self, every_row(self.keys, scratch), 0)


@dataclass(frozen=True)
class Sample:
    rows: Lineup  # those that are in a group
    labelled: Lineup  # of those, less any that are held out; with no label, all
    groups: Path  # each row's, counted along `sizes`
    sizes: Ints  # slots × good, bad and any unlabelled
    cells: Ints  # periods × classes, of all the rows before any pooling; the undated come last
    runs: list[tuple[int, int]]  # the first and last period of the first slots
    names: list[str]  # of all periods
    held: Lineup  # the labelled rows that are held out, which are in none of the `cells`
    held_cells: Ints | None = None

    @property
    def period_names(self) -> list[str]:
        return _run_names(self.names, self.runs)

    @property
    def period_rows(self) -> dict[str, int]:
        return dict(zip(self.period_names, self.sizes.sum(axis=1).tolist(), strict=False))

    def classes(self) -> Ints:
        return np.asarray(fetch(self.groups, "<u2") % self.sizes.shape[1], np.int64)

    def is_held(self) -> Bools:
        last = len(self.sizes) - (self.held_cells is not None)
        return np.asarray(fetch(self.groups, "<u2") >= last * self.sizes.shape[1])

    def is_labelled(self) -> Bools:
        return (self.classes() < UNLABELLED) & ~self.is_held()

    def require_classes(self, where: str) -> None:
        parts = {where: self.sizes}
        if self.held_cells is not None:
            parts = {
                f"the training part of {where}": self.sizes[:-1],
                f"the held-out part of {where}": self.sizes[-1:],
            }
        for name, sizes in parts.items() if self.sizes.shape[1] > 1 else ():
            guards.require_classes(int(sizes[:, 1].sum()), int(sizes[:, 0].sum()), name)

    def at(self, rows: Lineup) -> "Sample":
        """The same rows in other places."""
        held = self.held if self.held_cells is None else rows.subset(self.is_held())
        return replace(self, rows=rows, labelled=rows.subset(self.is_labelled()), held=held)

    def count(self, binned: Binned) -> Counted:
        """Rows of each group in each bin, for a feature on the initiator's own side."""
        assigned, size = fetch(binned.path, np.uint8), len(binned.shape.kinds)
        table = bins.cross_count(assigned, size, fetch(self.groups, "<u2"), self.sizes.size)
        return counts.in_the_clear(binned.shape, table)

    def labelled_codes(self, binned: Binned) -> Path:
        if self.labelled.count == self.rows.count:
            return binned.path
        return store(binned.path.parent, fetch(binned.path, np.uint8)[self.is_labelled()])

    def fine(self, counted: Counted) -> Fine:
        shape, table = counted.shape, counted.table.reshape(*self.sizes.shape, -1)
        kinds = tuple(shape.kinds[span.start] for span in counted.spans)
        extents = tuple(fine_bins.joined(shape.extents[s.start : s.stop]) for s in counted.spans)
        # Change inside a bin is invisible, so one that holds nearly every value is a blind spot.
        rows = table.sum(axis=(0, 1)) * np.isin(kinds, ("value", "other"))
        is_wide = [len(span) > 1 or not shape.singles[span.start] for span in counted.spans]
        is_coarse = shape.coarse or (
            shape.rule != "final" and (rows * is_wide).max() > bins.COARSE_SHARE * rows.sum()
        )
        held, table = (None, table) if self.held_cells is None else (table[-1, :2], table[:-1])
        return Fine(
            shape.rule,
            kinds,
            extents,
            table[[*range(len(self.runs)), -1]],
            self.period_names,
            bool(is_coarse),
            held,
        )


def every_row(keys: Keys, scratch: Path) -> Lineup:
    return Lineup.of(scratch, [keys.rows()])


def divide(grouping: Grouping, lineup: Lineup, min_rows: int) -> Sample:
    rows, (slots, classes) = lineup.rows(), grouping.shape
    period = grouping.periods.read()[rows] if grouping.periods else np.zeros_like(rows)
    kind, kinds = np.zeros_like(rows), 3 if grouping.label else 1
    if grouping.label:
        kind = np.nan_to_num(grouping.label.read(rows).numbers, nan=UNLABELLED).astype(np.int64)
    is_held = (
        fetch(grouping.held_out, bool)[rows] if grouping.held_out else np.zeros(len(rows), bool)
    )
    cells, held_cells = (
        np.bincount(
            (period * kinds + kind)[part], minlength=(len(grouping.names) + 1) * kinds
        ).reshape(-1, kinds)
        for part in (~is_held, is_held)
    )
    runs, home = groups.pool(cells[:, :classes], min_rows, slots - bool(grouping.held_out))
    slot = np.pad(home, ((0, 0), (0, kinds - classes)), constant_values=-1)[period, kind]
    slot[is_held] = np.where(kind[is_held] < UNLABELLED, slots - 1, -1)
    group, counted = (slot * classes + kind)[slot >= 0], lineup.subset(slot >= 0)
    sizes = np.bincount(group, minlength=slots * classes).reshape(slots, classes)
    path, nobody = store(lineup.path.parent, group.astype("<u2")), Lineup.of(lineup.path.parent, [])
    whole = Sample(
        counted,
        counted,
        path,
        sizes,
        cells,
        runs,
        grouping.names,
        nobody,
        held_cells if grouping.held_out else None,
    )
    return whole.at(counted)


def reach(offered: Sample, matched: Sample) -> Reach:
    rows, found = (sample.cells[:-1].sum(axis=1) for sample in (offered, matched))
    runs, _ = groups.pool(np.append(rows, 0)[:, None], 0, 1)
    counted_in = np.full(len(rows), len(matched.runs))
    for slot, (first, last) in enumerate(matched.runs):
        counted_in[first : last + 1] = slot
    spans = [slice(first, last + 1) for first, last in runs]
    table = [np.bincount(counted_in[s], found[s], len(matched.runs) + 1) for s in spans]
    return Reach(
        _run_names(offered.names, runs),
        np.array([rows[span].sum() for span in spans]),
        np.array(table, np.int64).reshape(len(spans), len(matched.runs) + 1),
    )


def unmatched_periods(offered: Sample, matched: Sample) -> list[str]:
    """Those with rows of which none is counted, so that no PSI or IV speaks of them."""
    has_rows, has_counted = (
        offered.cells[:-1].any(axis=1),
        matched.cells[:-1, : matched.sizes.shape[1]].any(axis=1),
    )
    return [offered.names[period] for period in np.flatnonzero(has_rows & ~has_counted)]


def match_rates(offered: Sample, matched: Sample, their_rows: int, good_weight: float) -> Match:
    def rate(at: tuple[int | slice, int | slice]) -> MatchRate:
        rows, found = (
            sum(
                int(cells[at].sum())
                for cells in (sample.cells, sample.held_cells)
                if cells is not None
            )
            for sample in (offered, matched)
        )
        return MatchRate(rows, found, found / rows if rows else 0.0)

    every = slice(None)
    match = Match(rate((every, every)), their_rows)
    if offered.cells.shape[1] > 1:
        rates = {
            name: rate((every, kind))
            for name, kind in (("bad", 1), ("good", 0), ("unlabelled", UNLABELLED))
        }
        match.by_label = {name: found for name, found in rates.items() if found.rows}
        weigh_bad_rates(match, good_weight)
    if offered.names:
        rates = {name: rate((i, every)) for i, name in enumerate(offered.names)}
        match.by_period = {name: found for name, found in rates.items() if found.rows}
    return match


def weigh_bad_rates(match: Match, good_weight: float) -> None:
    def bad_rate(bads: int, goods: int) -> float | None:
        return bads / (bads + good_weight * goods) if bads + goods else None

    if match.by_label:
        bad, good = match.by_label["bad"], match.by_label["good"]
        match.bad_rate_matched = bad_rate(bad.matched, good.matched)
        match.bad_rate_unmatched = bad_rate(bad.rows - bad.matched, good.rows - good.matched)


def _run_names(names: list[str], runs: list[tuple[int, int]]) -> list[str]:
    return [names[first] + (f"..{names[last]}" if last > first else "") for first, last in runs]
