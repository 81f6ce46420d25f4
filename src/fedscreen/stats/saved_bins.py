"""A result's bins, as a definition that can bin other rows.

A definition keeps the blanks, each code and "other" apart, even where the report merged them.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fedscreen.arrays import Ints
from fedscreen.results.drift import Drift
from fedscreen.results.features import BinKind, Extent, Feature, Kind
from fedscreen.results.records import Run
from fedscreen.stats.bins import Bins, Values


class _Part(NamedTuple):
    """A fine bin."""

    kind: BinKind
    extent: Extent | None
    reported: int | None  # the report's bin that holds it
    rows: int = 0


def of(feature: Feature | Drift, by_period: bool = False) -> tuple[Bins, Ints] | None:
    """With the result's rows in each bin. None if it does not say what the bins hold.

    The rows are people, or `by_period` each person once in each period.
    """
    parts = _parts(feature, by_period)
    if (definition := _definition(feature.kind, parts)) is None:
        return None
    counts = np.zeros(definition.size, np.int64)
    for part in parts:
        counts[_bin_of(definition, part)] += part.rows
    return definition, counts


def as_reported(feature: Feature) -> tuple[Bins, list[int | None]] | None:
    """With the report's bin for each of the definition's, or None where it counted no such row."""
    parts = _parts(feature, by_period=False)
    if feature.fine_bins:
        parts += [
            _Part(stray.kind, stray.definition, reported if stray.has_rows else None)
            for reported, whole in enumerate(feature.bins or ())
            for i in whole.fine or ()
            for stray in feature.fine_bins[i].strays
        ]
    if (definition := _definition(feature.kind, parts)) is None:
        return None
    holders = {_bin_of(definition, part): part.reported for part in parts}
    return definition, [holders.get(i) for i in range(definition.size)]


def lack(record: Run) -> str:
    """Why a result may not say what a feature's bins hold."""
    if record.version.startswith("0.1"):
        return "Release 0.1 stored only the labels of bins, so run the job again."
    if "bin-counts" not in record.disclosed:
        return "A job has bins only with --label or --time."
    if "bin-edges" in record.disclosed:
        return "A feature has no bins if it is constant, or if too few rows matched."
    return (
        "The vendor did not disclose its cut points and levels. Ask it to add bin-edges to allow "
        "under [policy], and run the job again."
    )


def _parts(feature: Feature | Drift, by_period: bool) -> list[_Part]:
    wholes = enumerate(feature.bins or ())
    if isinstance(feature, Drift) or not (fine := feature.fine_bins):
        return [_Part(whole.kind, whole.definition, i, whole.rows) for i, whole in wholes]
    rows = [int(np.sum(each.counts[:-1] if by_period else each.counted_once)) for each in fine]
    return [
        _Part(fine[i].kind, fine[i].definition, reported, rows[i])
        for reported, whole in wholes
        for i in whole.fine or ()
    ]


def _definition(kind: Kind, parts: Sequence[_Part]) -> Bins | None:
    if not parts or any(part.kind in ("value", "special") and not part.extent for part in parts):
        return None
    codes = tuple(part.extent.ends[1] for part in parts if part.kind == "special" and part.extent)
    values = [(p.extent, p.reported) for p in parts if p.kind == "value" and p.extent]
    if kind == "text":
        runs = list(dict.fromkeys(reported for _, reported in values))
        bin_of = {level: runs.index(reported) for e, reported in values for level in e.named_levels}
        groups = tuple(bin_of.values()) if len(bin_of) > len(runs) else ()
        return Bins("levels", levels=tuple(bin_of), special=codes, groups=groups)
    tops = sorted((_highest(extent), reported) for extent, reported in values)
    if any(part.kind == "other" for part in parts):
        return Bins("values", tuple(top for top, _ in tops), special=codes)
    cuts = (top for (top, reported), (_, following) in pairwise(tops) if reported != following)
    return Bins("cuts", tuple(cuts), special=codes)


def _highest(extent: Extent) -> float:
    """A bin of one value may have a range too, and then its cut is the top of that."""
    return extent.ends[1] if extent.high is None else extent.high


def _bin_of(definition: Bins, part: _Part) -> int:
    if (extent := part.extent) is None:
        return definition.size - 1 if part.kind == "missing" else definition.rest
    if part.kind == "special":
        return definition.rest + 1 + definition.special.index(extent.value)
    if definition.rule == "levels":
        return int(definition.assign(Values(np.zeros(1), extent.named_levels))[0])
    return int(definition.assign(Values(np.array([_highest(extent)])))[0])
