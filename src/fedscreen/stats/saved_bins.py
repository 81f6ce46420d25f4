"""A result's bins, as a definition that can bin other rows, and the result's rows in those."""

import numpy as np

from fedscreen.arrays import Ints
from fedscreen.results.drift import Drift
from fedscreen.results.features import BinKind, Extent, Feature
from fedscreen.results.records import Run
from fedscreen.stats.bins import Bins, Values

Part = tuple[BinKind, Extent | None, int]  # a fine bin and its rows


def of(feature: Feature | Drift, by_period: bool = False) -> tuple[Bins, Ints] | None:
    """None if the result does not say what the bins hold. Blanks and codes stand alone again.

    The rows are people, or `by_period` each person once in each period.
    """
    merged = _parts_by_bin(feature, by_period)
    parts = [part for some in merged for part in some]
    if not parts or any(kind in ("value", "special") and not extent for kind, extent, _ in parts):
        return None
    codes = tuple(extent.ends[1] for kind, extent, _ in parts if kind == "special" and extent)
    values = [
        run for some in merged if (run := [e for kind, e, _ in some if kind == "value" and e])
    ]
    if feature.kind == "text":
        bin_of = {level: i for i, run in enumerate(values) for e in run for level in e.named_levels}
        groups = tuple(bin_of.values()) if len(bin_of) > len(values) else ()
        definition = Bins("levels", levels=tuple(bin_of), special=codes, groups=groups)
    elif any(kind == "other" for kind, _, _ in parts):
        definition = Bins("values", tuple(_highest(run[0]) for run in values), special=codes)
    else:
        definition = Bins("cuts", tuple(_highest(run[-1]) for run in values[:-1]), special=codes)
    counts = np.zeros(definition.size, np.int64)
    for kind, extent, rows in parts:
        counts[_bin_of(definition, kind, extent)] += rows
    return definition, counts


def lack(record: Run) -> str:
    """Why a result may not say what a feature's bins hold."""
    if record.version.startswith("0.1"):
        return "Release 0.1 stored only the labels of bins, so run the job again."
    return "Bins need a label or periods, and the participant's need bin-edges."


def _parts_by_bin(feature: Feature | Drift, by_period: bool) -> list[list[Part]]:
    if isinstance(feature, Drift) or not feature.fine_bins:
        return [[(b.kind, b.definition, b.rows)] for b in feature.bins or ()]
    parts = [
        (b.kind, b.definition, int(np.sum(b.counts[:-1] if by_period else b.counted_once)))
        for b in feature.fine_bins
    ]
    return [[parts[i] for i in b.fine or ()] for b in feature.bins or ()]


def _highest(extent: Extent) -> float:
    """A bin of one value may have a range too, and then its cut is the top of that."""
    return extent.ends[1] if extent.high is None else extent.high


def _bin_of(definition: Bins, kind: BinKind, extent: Extent | None) -> int:
    if extent is None:
        return definition.size - 1 if kind == "missing" else definition.rest
    if kind == "special":
        return definition.rest + 1 + definition.special.index(extent.value)
    if definition.rule == "levels":
        return int(definition.assign(Values(np.zeros(1), extent.named_levels))[0])
    return int(definition.assign(Values(np.array([_highest(extent)])))[0])
