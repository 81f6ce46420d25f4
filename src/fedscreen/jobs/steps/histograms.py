"""The row-wise tasks of `stability`: a column's rows in each period and bin."""

from pathlib import Path

import numpy as np

from fedscreen.model.arrays import Ints
from fedscreen.model.guards import SMALL_CELL
from fedscreen.model.records import Unanswered
from fedscreen.stats import bins, encoding
from fedscreen.stats.bins import Bins
from fedscreen.tables.dates import Periods
from fedscreen.tables.features import Column
from fedscreen.workers.scratch import fetch, store


def group(periods: Periods | None, rows: int, scratch: Path) -> tuple[Path | None, Ints]:
    """A file of each row's period, and the periods' sizes. Blank dates come last."""
    if periods is None:
        return None, np.array([rows])
    codes = periods.read()
    return store(scratch, codes.astype("<u2")), np.bincount(codes, minlength=len(periods.names) + 1)


def _histograms(
    definition: Bins, values: bins.Values, groups: Path | None, group_count: int
) -> Ints:
    assigned = definition.assign(values, is_tolerant=True)
    if groups is None:
        return np.bincount(assigned, minlength=definition.size)[None]
    return bins.cross_count(assigned, definition.size, fetch(groups, "<u2"), group_count)


def learn(
    column: Column,
    bin_count: int,
    special: tuple[float, ...],
    groups: Path | None,
    group_count: int,
) -> tuple[Bins, Ints, float | None]:
    values = column.read()
    definition = bins.learn(values, bin_count, special, SMALL_CELL)
    code = (
        encoding.likely_code(values.as_missing(special).present())
        if column.kind == "number"
        else None
    )
    return definition, _histograms(definition, values, groups, group_count), code


def count(
    column: Column,
    definition: Bins,
    special: tuple[float, ...],
    groups: Path | None,
    group_count: int,
) -> Ints | Unanswered:
    values = column.read().as_missing(tuple(set(special) - set(definition.special)))
    if (column.kind == "text") != (definition.rule == "levels") and len(values.present()):
        return "other-type"
    return _histograms(definition, values, groups, group_count)
