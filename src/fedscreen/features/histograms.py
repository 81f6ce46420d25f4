"""The row-wise tasks of `stability`: a column's rows in each period and bin."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from fedscreen.arrays import Ints
from fedscreen.privacy.guards import SMALL_CELL
from fedscreen.privacy.noise import Noise
from fedscreen.protocols.stability_index import Side
from fedscreen.results.drift import Unanswered
from fedscreen.results.features import Extent
from fedscreen.stats import bins, drift, suspect_values
from fedscreen.stats.bins import Bins
from fedscreen.store.pool import Workers
from fedscreen.store.scratch import fetch, store
from fedscreen.tables import digests
from fedscreen.tables.dataset import Dataset
from fedscreen.tables.dates import Periods
from fedscreen.tables.features import Column

_MANY_VALUES = 100  # distinct ones, from which a narrow bin can single out a person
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
    column: Column, bin_count: int, groups: Path | None, group_count: int
) -> tuple[Bins, Ints, list[float]]:
    """The initiator's bins of a column, its periods × bins, and any likely special codes."""
    values = column.read()
    definition = column.cuts or bins.learn(values, bin_count, column.special, SMALL_CELL)
    finite = values.as_missing(column.special).finite().present()
    codes = suspect_values.likely_codes(finite) if column.kind == "number" else []
    return definition, _histograms(definition, values, groups, group_count), codes


@dataclass(frozen=True)
class Tables:
    """The histograms that the participant makes of each column: of all rows, then of periods."""

    groups: Path | None  # each row's period
    sizes: Ints  # of every period
    periods: list[int]  # those that are answered
    noises: list[Noise]  # for each histogram
    strangers: Ints  # for each, the rows that are added or taken away

    @classmethod
    def of_rows(
        cls,
        data: Dataset,
        workers: Workers,
        groups: Path | None,
        sizes: Ints,
        periods: Mapping[str, int],
        noise: Noise,
    ) -> "Tables":
        """Old periods are answered again and again, so each one's noise follows from its rows."""
        if not noise.deviation:
            none = noise.strangers(1 + len(periods), 1)
            return cls(groups, sizes, list(periods.values()), [noise] * len(none), none)
        words = digests.of_rows(data.features, data.summary.rows, workers)
        order = np.argsort(words)
        of_row = fetch(groups, "<u2")[order] if groups else order
        members = {"": order} | {name: order[of_row == i] for name, i in periods.items()}
        noises = [
            noise.of("rows", name.encode(), digests.of_set(words[rows]))
            for name, rows in members.items()
        ]
        strangers = [
            rows[n.strangers(1, len(rows))[0]]
            for rows, n in zip(members.values(), noises, strict=True)
        ]
        return cls(groups, sizes, list(periods.values()), noises, np.array(strangers))

    @property
    def rows(self) -> list[int]:
        return [int(self.sizes.sum()), *self.sizes[self.periods].tolist()]


def count(column: Column, definition: Bins, tables: Tables) -> list[Side] | Unanswered:
    """The participant's histograms of a column in the initiator's bins, each with its noise."""
    values = column.read().as_missing(tuple(set(column.special) - set(definition.special)))
    if (column.kind == "text") != (definition.rule == "levels") and len(values.present()):
        return "other-type"
    counts = _histograms(definition, values, tables.groups, len(tables.sizes))
    counts = np.vstack([counts.sum(axis=0), counts[tables.periods]])
    few = np.flatnonzero((counts[0] > 0) & (counts[0] < SMALL_CELL))
    # With noise, `drift.noisy` hides every bin of a few rows, levels included.
    if len(few) and values.levels is None and not tables.noises[0].deviation:
        aimed = np.intersect1d(few, _pinpoints(definition, values, column.special))
        counts[:, counts[0].argmax()] += counts[:, aimed].sum(axis=1)
        counts[:, aimed] = 0
    asked = column.name.casefold().encode(), msgspec.json.encode(definition)
    found = []
    for exact, rows, noise, strangers in zip(
        counts, tables.rows, tables.noises, tables.strangers, strict=True
    ):
        theirs = definition.assign(values.take(strangers), is_tolerant=True)
        added = noise.of("bins", *asked, exact.tobytes()).table(theirs[None], definition.size)[0]
        found.append(drift.noisy(exact + added, drift.rounded_size(rows), noise.deviation))
    return found


def _pinpoints(definition: Bins, values: bins.Values, own_codes: tuple[float, ...]) -> Ints:
    """Bins that can ask whether one person is there: narrow ones, among nearly unique values."""
    present = values.finite().present()
    if len(np.unique(present)) < _MANY_VALUES:
        return np.empty(0, np.int64)
    narrow = _NARROW * np.ptp(np.quantile(present, [0.25, 0.75], method="nearest"))

    def is_pinpoint(extent: Extent | None) -> bool:
        if extent is None or extent.low is None or extent.high is None:
            return extent is not None and extent.value not in (None, *own_codes)
        return bool(extent.high - extent.low <= narrow)

    return np.flatnonzero(list(map(is_pinpoint, definition.extents())))
