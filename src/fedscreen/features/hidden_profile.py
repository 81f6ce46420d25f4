"""One pass over a participant's feature under a hidden match: its fine bins and its cells."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from fedscreen.arrays import Bytes, Floats, Ints
from fedscreen.features.profile import Binned, Levels, Numbers, Preparation, binned, encode
from fedscreen.privacy.guards import SUPPORT
from fedscreen.protocols.hidden_raw import extreme_values
from fedscreen.protocols.hidden_raw.census import Cells, CellShape, Version
from fedscreen.stats import bins, encoding, extremes
from fedscreen.stats.bins import MAX_LEVELS, Values
from fedscreen.tables.features import Column

_COMMON_VALUES = 30
_NEARLY_ALL = 0.01
_SCRAMBLER = np.uint64(0x9E37_79B9_7F4A_7C15)


@dataclass(frozen=True)
class HiddenProfile:
    likely_codes: list[float]
    binned: Binned | None
    encoded: Numbers | Levels  # over all the rows, less any extreme values
    cells: Cells


def profile(column: Column, preparation: Preparation, their_rows: int) -> HiddenProfile:
    read = preparation.read(column)
    raw, found = read.raw, binned(read, column, preparation)
    values = raw.as_missing(column.special)
    is_absent = np.isnan(values.numbers)
    absent = np.unique(raw.numbers[is_absent], return_inverse=True)[1]
    if raw.levels is not None:
        encoded = encode(values, preparation)
        counts = read.reference.as_missing(column.special).level_counts()
        shape, codes = _level_cells(values, counts, absent, encoded)
        return HiddenProfile([], found, encoded, _cells(column.name, shape, codes, preparation))
    finite = values.finite()
    ordered = np.sort(finite.present())
    # A match of usual size could not keep the last rung of the rest.
    usual = min(their_rows / len(raw.numbers), 1)
    fence = extremes.fence(ordered, min(4.0 ** (1 - extreme_values.RUNGS[-1]) / usual, _NEARLY_ALL))
    numbers = [encode(finite, preparation)]
    if fence:
        is_inside = (finite.numbers >= fence[0]) & (finite.numbers <= fence[1])
        tame = encode(Values(np.where(is_inside, finite.numbers, np.nan)), preparation)
        numbers, fence = ([*numbers, tame], fence) if tame.width(SUPPORT) else (numbers, None)
    shape, codes, commonest = _number_cells(values.numbers, ordered, fence, absent, numbers[0])
    cells = replace(
        _cells(column.name, shape, codes, preparation),
        commonest=commonest,
        versions=[Version(v.path, len(ordered), v.effective_support(SUPPORT)) for v in numbers],
        pattern=hashlib.sha256(np.packbits(np.isfinite(values.numbers)).data).digest(),
    )
    return HiddenProfile(encoding.likely_codes(ordered), found, numbers[-1], cells)


def _cells(name: str, shape: CellShape, codes: Bytes, preparation: Preparation) -> Cells:
    rows, blurring = np.bincount(codes, minlength=len(shape.kinds)), preparation.blurring
    noise = blurring.of_tests(name, codes, len(rows)) if blurring else rows * 0
    return Cells(shape, preparation.store_codes(codes), rows, noise, rows)


def _level_cells(
    values: Values, counts: Ints, absent: Ints, encoded: Numbers | Levels
) -> tuple[CellShape, Bytes]:
    """The levels that have cells go by their `counts` in the whole file."""
    named = bins.frequent(counts, SUPPORT)[: MAX_LEVELS - bool(len(absent))]
    has_rest = bool(np.delete(values.level_counts(), named).any())
    cell_of = np.full(len(counts) + 1, len(named), np.uint8)
    cell_of[named] = range(len(named))
    codes = cell_of[np.nan_to_num(values.numbers, nan=len(counts)).astype(np.intp)]
    codes[np.isnan(values.numbers)] = len(named) + has_rest + absent
    kinds = (len(named), int(has_rest), False, False, int(absent.max(initial=-1)) + 1)
    return CellShape(*kinds, is_text=True, has_support=encoded.width(SUPPORT) > 0), codes


def _number_cells(
    numbers: Floats,
    ordered: Floats,
    fence: tuple[float, float] | None,
    absent: Ints,
    whole: Numbers | Levels,
) -> tuple[CellShape, Bytes, Ints]:
    """Also the most rows that one value has in each cell, where that is not all of them."""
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
        has_support=whole.width(SUPPORT) > 0,
    )
    commonest = np.full(len(shape.kinds), len(numbers))
    commonest[len(common) : cell] = most_repeats
    if fence:
        outside = ordered[(ordered < fence[0]) | (ordered > fence[1])]
        commonest[cell] = np.unique(outside, return_counts=True)[1].max()
    return shape, codes, commonest
