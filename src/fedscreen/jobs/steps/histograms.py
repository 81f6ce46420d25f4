"""The row-wise tasks of `stability`: a column's rows in each period and bin."""

from pathlib import Path

import numpy as np

from fedscreen.model.arrays import Floats, Ints
from fedscreen.model.guards import SMALL_CELL
from fedscreen.model.records import Extent, Unanswered
from fedscreen.stats import bins, encoding
from fedscreen.stats.bins import Bins
from fedscreen.tables.dates import Periods
from fedscreen.tables.features import Column
from fedscreen.workers.scratch import fetch, store

_MANY_VALUES = 100
_NARROW = 0.03  # of the interquartile range; a tenth of a normal column spans 0.19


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
    groups: Path | None,
    group_count: int,
) -> tuple[Bins, Ints, list[float]]:
    values = column.read()
    definition = column.cuts or bins.learn(values, bin_count, column.special, SMALL_CELL)
    finite = values.as_missing(column.special).finite().present()
    codes = encoding.likely_codes(finite) if column.kind == "number" else []
    return definition, _histograms(definition, values, groups, group_count), codes


def count(
    column: Column,
    definition: Bins,
    groups: Path | None,
    group_count: int,
) -> Ints | Unanswered:
    values = column.read().as_missing(tuple(set(column.special) - set(definition.special)))
    if (column.kind == "text") != (definition.rule == "levels") and len(values.present()):
        return "other-type"
    counts = _histograms(definition, values, groups, group_count)
    rows = counts.sum(axis=0)
    few = np.flatnonzero((rows > 0) & (rows < SMALL_CELL))
    if len(few) and column.kind == "number":
        aimed = np.intersect1d(
            few, _pinpoints(definition, values.finite().present(), column.special)
        )
        counts[:, rows.argmax()] += counts[:, aimed].sum(axis=1)
        counts[:, aimed] = 0
    return counts


def _pinpoints(definition: Bins, present: Floats, own_codes: tuple[float, ...]) -> Ints:
    """Bins so narrow that, where values are nearly unique, they ask whether one person is there."""
    if len(np.unique(present)) < _MANY_VALUES:
        return np.empty(0, np.int64)
    narrow = _NARROW * np.ptp(np.quantile(present, [0.25, 0.75], method="nearest"))

    def is_pinpoint(extent: Extent | None) -> bool:
        if extent is None or extent.low is None or extent.high is None:
            return extent is not None and extent.value not in (None, *own_codes)
        return bool(extent.high - extent.low <= narrow)

    return np.flatnonzero(list(map(is_pinpoint, definition.extents())))
