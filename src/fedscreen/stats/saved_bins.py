"""A result's bins, as a definition that can bin other rows, and the result's rows in those."""

import math
from collections.abc import Sequence

import numpy as np

from fedscreen.arrays import Ints
from fedscreen.results.records import BinKind, Drift, Extent, Feature, Run
from fedscreen.stats.bins import Bins, Values

Part = tuple[BinKind, Extent | None, int]


def of(feature: Feature | Drift, by_period: bool = False) -> tuple[Bins, Ints] | None:
    """None if the result does not say what the bins hold. Blanks and codes stand alone again.

    The rows are people, or `by_period` each person once in each period.
    """
    runs = _runs(feature, by_period)
    parts = [part for run in runs for part in run]
    if not parts or any(kind in ("value", "special") and not extent for kind, extent, _ in parts):
        return None
    codes = tuple(
        e.value for kind, e, _ in parts if kind == "special" and e and e.value is not None
    )
    values = [some for run in runs if (some := [e for kind, e, _ in run if kind == "value" and e])]
    if feature.kind == "text":
        merged_bin_of = {
            level: home for home, run in enumerate(values) for e in run for level in _levels(e)
        }
        groups = tuple(merged_bin_of.values()) if len(merged_bin_of) > len(values) else ()
        definition = Bins("levels", levels=tuple(merged_bin_of), special=codes, groups=groups)
    elif any(kind == "other" for kind, _, _ in parts):
        definition = Bins("values", tuple(_inside(run[0]) for run in values), special=codes)
    else:
        definition = Bins("cuts", tuple(_inside(run[-1]) for run in values[:-1]), special=codes)
    counts = np.zeros(definition.size, np.int64)
    for kind, extent, rows in parts:
        counts[_home(definition, kind, extent)] += rows
    return definition, counts


def lack(record: Run) -> str:
    """Why a result may not say what a feature's bins hold."""
    if record.version.startswith("0.1"):
        return "Release 0.1 stored only the labels of bins, so run the job again."
    return "Bins need a label or periods, and the participant's need bin-edges."


def _runs(feature: Feature | Drift, by_period: bool) -> list[list[Part]]:
    """The parts of each bin."""
    if isinstance(feature, Feature) and (fine := feature.fine_bins):
        rows = (np.sum(cell.counts[:-1] if by_period else cell.counted_once) for cell in fine)
        parts = [(cell.kind, cell.definition, int(n)) for cell, n in zip(fine, rows, strict=True)]
        return [[parts[place] for place in cell.fine or ()] for cell in feature.bins or ()]
    return [[(cell.kind, cell.definition, cell.rows)] for cell in feature.bins or ()]


def _levels(extent: Extent) -> Sequence[str]:
    return extent.levels or [extent.level or ""]


def _inside(extent: Extent) -> float:
    """Its highest number."""
    return next((end for end in (extent.high, extent.value) if end is not None), math.inf)


def _home(definition: Bins, kind: BinKind, extent: Extent | None) -> int:
    if extent is None:
        return definition.size - 1 if kind == "missing" else definition.rest
    if kind == "value" and definition.rule == "levels":
        return int(definition.assign(Values(np.zeros(1), [_levels(extent)[0]]))[0])
    if kind == "special":
        return definition.rest + 1 + definition.special.index(extent.value)
    return int(definition.assign(Values(np.array([_inside(extent)])))[0])
