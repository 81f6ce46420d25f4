"""One pass over a participant's feature under a hidden match: its fine bins and its cells."""

import hashlib
from dataclasses import dataclass

import numpy as np

from fedscreen.jobs.steps.profile import (
    Binned,
    Levels,
    Numbers,
    Preparation,
    Readable,
    binned,
    encode,
)
from fedscreen.model.arrays import Bytes, Floats, Ints
from fedscreen.model.guards import SUPPORT
from fedscreen.protocols import tails
from fedscreen.protocols.cells import Cells, CellShape, Version
from fedscreen.stats import bins, encoding, extremes
from fedscreen.stats.bins import MAX_LEVELS, Values

_COMMON_VALUES = 30
_NEARLY_ALL = 0.01
_SCRAMBLER = np.uint64(0x9E37_79B9_7F4A_7C15)


@dataclass(frozen=True)
class HiddenProfile:
    likely_codes: list[float]
    binned: Binned | None
    encoded: Numbers | Levels  # over all the rows, less any extreme values
    cells: Cells


def profile(column: Readable, preparation: Preparation, their_rows: int) -> HiddenProfile:
    raw = column.read(preparation.lineup.rows())
    values = raw.as_missing(column.special)
    found = binned(raw, column, preparation) if preparation.bins else None
    is_absent = np.isnan(values.numbers)
    absent = np.unique(raw.numbers[is_absent], return_inverse=True)[1]
    if raw.levels is not None:
        encoded = encode(values, preparation)
        return HiddenProfile([], found, encoded, _level_cells(values, absent, encoded, preparation))
    finite = values.finite()
    ordered = np.sort(finite.present())
    # A match of usual size could not keep the last rung of the rest.
    usual = min(their_rows / len(raw.numbers), 1)
    fence = extremes.fence(ordered, min(4.0 ** (1 - tails.RUNGS[-1]) / usual, _NEARLY_ALL))
    numbers = [encode(finite, preparation)]
    if fence:
        is_inside = (finite.numbers >= fence[0]) & (finite.numbers <= fence[1])
        tame = encode(Values(np.where(is_inside, finite.numbers, np.nan)), preparation)
        numbers, fence = ([*numbers, tame], fence) if tame.width(SUPPORT) else (numbers, None)
    cells = _number_cells(values.numbers, ordered, fence, absent, numbers, preparation)
    return HiddenProfile(encoding.likely_codes(ordered), found, numbers[-1], cells)


def _level_cells(
    values: Values, absent: Ints, encoded: Numbers | Levels, preparation: Preparation
) -> Cells:
    counts = values.level_counts()
    named = bins.frequent(counts, SUPPORT)[: MAX_LEVELS - bool(len(absent))]
    has_rest = bool(counts.sum() > counts[named].sum())
    cell_of = np.full(len(counts) + 1, len(named), np.uint8)
    cell_of[named] = range(len(named))
    codes = cell_of[np.nan_to_num(values.numbers, nan=len(counts)).astype(np.intp)]
    codes[np.isnan(values.numbers)] = len(named) + has_rest + absent
    kinds = (len(named), int(has_rest), False, False, int(absent.max(initial=-1)) + 1)
    shape = CellShape(*kinds, is_text=True, has_support=encoded.width(SUPPORT) > 0)
    rows = np.bincount(codes)
    return Cells(shape, preparation.store_codes(codes), rows, rows)


def _number_cells(
    numbers: Floats,
    ordered: Floats,
    fence: tuple[float, float] | None,
    absent: Ints,
    versions: list[Numbers | Levels],
    preparation: Preparation,
) -> Cells:
    inside = ordered[(ordered >= fence[0]) & (ordered <= fence[1])] if fence else ordered
    starts = np.flatnonzero(np.append(len(inside) > 0, inside[1:] != inside[:-1]))
    repeats = np.diff(starts, append=len(inside))
    common = np.flatnonzero(repeats >= SUPPORT)
    common = common[np.argsort(-repeats[common], kind="stable")[:_COMMON_VALUES]]
    most_repeats = int(np.delete(repeats, common).max(initial=0))
    # Where the other values repeat often too, a match that has several of them fills two cells.
    mixed = (most_repeats > 0) + (most_repeats >= SUPPORT)
    codes: Bytes = np.full(len(numbers), len(common), np.uint8)
    if mixed == 2:
        codes += ((numbers + 0.0).view(np.uint64) * _SCRAMBLER >> np.uint64(63)).astype(np.uint8)
    for cell, value in enumerate(inside[starts[common]]):
        np.putmask(codes, numbers == value, cell)
    is_infinite, cell = np.isinf(numbers), len(common) + mixed
    if fence:
        codes[(numbers < fence[0]) | (numbers > fence[1])] = cell
    codes[is_infinite] = cell + bool(fence)
    codes[np.isnan(numbers)] = cell + bool(fence) + is_infinite.any() + absent
    shape = CellShape(
        len(common),
        mixed,
        bool(fence),
        bool(is_infinite.any()),
        int(absent.max(initial=-1)) + 1,
        is_text=False,
        has_support=versions[0].width(SUPPORT) > 0,
    )
    rows = np.bincount(codes, minlength=len(shape.kinds))
    commonest = rows.copy()
    commonest[len(common) : cell] = most_repeats
    if fence:
        outside = ordered[(ordered < fence[0]) | (ordered > fence[1])]
        commonest[cell] = np.unique(outside, return_counts=True)[1].max()
    pattern = hashlib.sha256(np.packbits(np.isfinite(numbers)).data).digest()
    forms = [Version(v.path, len(ordered), v.effective_support(SUPPORT)) for v in versions]
    return Cells(shape, preparation.store_codes(codes), rows, commonest, forms, pattern)
