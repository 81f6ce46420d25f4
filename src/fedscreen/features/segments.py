"""The held-out rows, divided by the levels of an own column or by period.

A person has one held-out row, so is in one segment of each division.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import asdict, replace

from fedscreen.arrays import Bools, Ints
from fedscreen.config.limits import MAX_SEGMENTS
from fedscreen.errors import Cause, InputError, RefusedError
from fedscreen.features.own_side import OwnSide
from fedscreen.privacy import guards
from fedscreen.results.gain import Rise, Segment
from fedscreen.stats import period_runs
from fedscreen.tables.dates import Periods
from fedscreen.tables.label import meaning
from fedscreen.tables.source import Source

_NOISY_CLASS_ROWS = 100  # with fewer, the noise alone is larger than a usual gain


@dataclass(frozen=True)
class Division:
    """Its arrays have an entry for each held-out row."""

    column: str
    levels: list[str | None]  # None is the blanks
    codes: Ints  # among the levels; one past them is in no segment
    is_bad: Bools
    least: int  # goods, and bads, that a segment needs
    is_by_period: bool = False

    @property
    def smaller_classes(self) -> Ints:
        """Each segment's goods or bads, whichever are fewer."""
        count = len(self.levels)
        classes = [np.bincount(self.codes, own, count + 1) for own in (~self.is_bad, self.is_bad)]
        return np.minimum(*classes)[:count].astype(np.int64)

    @property
    def are_measurable(self) -> Bools:
        return self.smaller_classes >= self.least

    def name(self, code: int) -> str:
        level = self.levels[code] or ""
        return level if self.is_by_period else f"{self.column}={level}"

    def measurable(self) -> list[Bools]:
        """The members of each segment that is large enough."""
        return [self.codes == code for code in np.flatnonzero(self.are_measurable)]


def by_columns(side: OwnSide, rows: Ints, is_bad: Bools) -> list[Division]:
    """`rows` are the numbers in the file of those held out."""
    source = side.data.source
    divisions = []
    for index in dict.fromkeys(source.find(n, "--segment") for n in side.settings.data.segment):
        levels, codes = _levels(source.around(index), index)
        divisions.append(Division(source.names[index], levels, codes[rows], is_bad, _least(side)))
    return divisions


def by_period(side: OwnSide, periods: Periods, most: int, rows: Ints, is_bad: Bools) -> Division:
    """Neighbours are joined into at most so many runs, each large enough. One alone is left out."""
    period = periods.read()[rows]
    held = np.setdiff1d(period, len(periods.names))
    length = math.ceil(len(held) / most) if most else len(held)
    spans = [held[at : at + length] for at in range(0, len(held), max(length, 1))]

    def members(first: int, last: int) -> Bools:
        return np.asarray((spans[first][0] <= period) & (period <= spans[last][-1]))

    def is_enough(first: int, last: int) -> bool:
        return bool(np.bincount(is_bad[members(first, last)], minlength=2).min() >= _least(side))

    runs = period_runs.pooled(np.ones(len(spans), np.int64), is_enough)
    runs = runs if len(runs) > 1 else []
    codes = np.full(len(rows), len(runs))
    levels: list[str | None] = []
    for code, (first, last) in enumerate(runs):
        codes[members(first, last)] = code
        ends = dict.fromkeys(periods.names[end] for end in (spans[first][0], spans[last][-1]))
        levels.append("..".join(ends))
    column = side.data.source.names[side.data.time or 0]
    return Division(column, levels, codes, is_bad, _least(side), is_by_period=True)


def records(
    divisions: Sequence[Division], is_matched: Bools, gains: Sequence[tuple[float, Rise]]
) -> tuple[list[Segment], list[Segment]]:
    """By level, and by period. `gains` has the own AUC and the gain of each measurable one."""
    by_level: list[Segment] = []
    by_period: list[Segment] = []
    remaining = iter(gains)
    for division in divisions:
        for code, is_measurable in enumerate(division.are_measurable):
            members = division.codes == code
            segment = Segment(
                name=division.name(code),
                column=division.column,
                level=division.levels[code],
                rows=int(members.sum()),
                bads=int(division.is_bad[members].sum()),
                matched=int(is_matched[members].sum()),
            )
            if is_measurable and (found := next(remaining, None)):
                own_auc = round(found[0], 3)
                auc = round(own_auc + found[1].gain, 3)
                segment = replace(segment, baseline_auc=own_auc, auc=auc, **asdict(found[1]))
            (by_period if division.is_by_period else by_level).append(segment)
    return by_level, by_period


def check(side: OwnSide, division: Division) -> None:
    """Say which segments are too small, before an approval is spent."""
    needed = f"{division.least} held-out bads and as many goods"
    small = [division.name(int(code)) for code in np.flatnonzero(~division.are_measurable)]
    if division.is_by_period:
        if not division.levels:
            side.observer.note(f"No gain by period is measured. That needs two, each of {needed}.")
    elif not division.are_measurable.any():
        raise RefusedError(
            f"Too few rows: no level of {division.column!r} has {needed}. Join some levels, use a "
            "larger sample, or leave out this --segment.",
            Cause.CLASSES,
        )
    elif small:
        side.observer.note(
            f"A segment needs {needed}, so no gain is measured for: {', '.join(map(repr, small))}."
        )


def _least(side: OwnSide) -> int:
    return guards.CLASS_ROWS if side.settings.job.counts_exactly else _NOISY_CLASS_ROWS


def _levels(source: Source, index: int) -> tuple[list[str | None], Ints]:
    """Numbers in order, then texts, then any blanks; and the level of each row of the file."""
    cell = source.cell(index, is_level=True)
    spellings = source.distinct(index, cell, most=MAX_SEGMENTS + 1)
    spellings.sort(key=lambda text: (isinstance(meaning(text), str), meaning(text), text))
    levels: list[str | None] = [*spellings]
    if source.one_row(f"count(*) - count({cell})")[0]:
        levels.append(None)
    if not 2 <= len(levels) <= MAX_SEGMENTS:
        found = "only one" if len(levels) < 2 else "more"
        raise InputError(
            f"--segment needs a column with 2 to {MAX_SEGMENTS} levels, and "
            f"{source.names[index]!r} has {found}. Give a column that names each row's group."
        )
    texts = source.texts(index, cell)
    return levels, texts.looked_up([*map(spellings.index, texts.levels or ()), len(spellings)])
