"""One pass over a participant's feature under a hidden match: its fine bins and its strata."""

import hashlib
from dataclasses import replace

import numpy as np

from fedscreen.arrays import Bytes, Floats, Ints
from fedscreen.features.encoded import Levels, Numbers
from fedscreen.features.profile import Preparation, Profile, binned, encode
from fedscreen.privacy.guards import SUPPORT
from fedscreen.protocols.hidden_raw import moments
from fedscreen.protocols.hidden_raw.strata import Strata, StrataShape, UnitColumn
from fedscreen.stats import bins, suspect_values
from fedscreen.stats.bins import MAX_LEVELS, Values
from fedscreen.tables.features import Column

_COMMON_VALUES = 30
_NEARLY_ALL = 0.01
_SCRAMBLER = np.uint64(0x9E37_79B9_7F4A_7C15)  # 2⁶⁴ over the golden ratio, which mixes bits well


def profile(column: Column, preparation: Preparation, their_rows: int) -> Profile:
    """Its columns are over all of its rows, less any extreme values."""
    read = preparation.read(column)
    raw = read.raw
    found = binned(read, column, preparation)
    values = raw.as_missing(column.special)
    is_absent = np.isnan(values.numbers)
    absent = np.unique(raw.numbers[is_absent], return_inverse=True)[1]
    if raw.levels is not None:
        encoded = encode(values, preparation)
        counts = read.reference.as_missing(column.special).level_counts()
        shape, codes = _level_strata(values, counts, absent, encoded)
        return Profile([], found, encoded, strata=_strata(column.name, shape, codes, preparation))
    finite = values.finite()
    ordered = np.sort(finite.present())
    # A match of usual size could not keep the last rung of the rest.
    usual = min(their_rows / len(raw.numbers), 1)
    fence = suspect_values.fence(ordered, min(4.0 ** (1 - moments.RUNGS[-1]) / usual, _NEARLY_ALL))
    numbers = [encode(finite, preparation)]
    if fence:
        is_inside = (finite.numbers >= fence[0]) & (finite.numbers <= fence[1])
        without_extremes = encode(Values(np.where(is_inside, finite.numbers, np.nan)), preparation)
        if without_extremes.width(SUPPORT):
            numbers.append(without_extremes)
        else:
            fence = None
    shape, codes, commonest = _number_strata(values.numbers, ordered, fence, absent, numbers[0])
    strata = replace(
        _strata(column.name, shape, codes, preparation),
        commonest=commonest,
        versions=[UnitColumn(v.path, len(ordered), v.effective_support(SUPPORT)) for v in numbers],
        pattern=hashlib.sha256(np.packbits(np.isfinite(values.numbers)).data).digest(),
    )
    return Profile(suspect_values.likely_codes(ordered), found, numbers[-1], strata=strata)


def _strata(name: str, shape: StrataShape, codes: Bytes, preparation: Preparation) -> Strata:
    rows = np.bincount(codes, minlength=len(shape.kinds))
    blurring = preparation.blurring
    noise = blurring.test_noise(name, codes, len(rows)) if blurring else np.zeros_like(rows)
    return Strata(shape, preparation.store_codes(codes), rows, noise, rows)


def _level_strata(
    values: Values, counts: Ints, absent: Ints, encoded: Numbers | Levels
) -> tuple[StrataShape, Bytes]:
    """The levels that have strata go by their `counts` in the whole file."""
    named = bins.frequent(counts, SUPPORT)[: MAX_LEVELS - bool(len(absent))]
    has_rest = bool(np.delete(values.level_counts(), named).any())
    stratum_of = np.full(len(counts) + 1, len(named), np.uint8)
    stratum_of[named] = range(len(named))
    codes = stratum_of[np.nan_to_num(values.numbers, nan=len(counts)).astype(np.intp)]
    codes[np.isnan(values.numbers)] = len(named) + has_rest + absent
    kinds = (len(named), int(has_rest), False, False, int(absent.max(initial=-1)) + 1)
    return StrataShape(*kinds, is_text=True, has_support=encoded.width(SUPPORT) > 0), codes


def _number_strata(
    numbers: Floats,
    ordered: Floats,
    fence: tuple[float, float] | None,
    absent: Ints,
    whole: Numbers | Levels,
) -> tuple[StrataShape, Bytes, Ints]:
    """Also the most rows that one value has in each stratum, where that is not all of them."""
    inside = ordered[(ordered >= fence[0]) & (ordered <= fence[1])] if fence else ordered
    # Only values that repeat are listed, since most numbers have few of those.
    edges = np.flatnonzero(np.diff(inside[1:] == inside[:-1], prepend=False, append=False))
    starts = edges[::2]
    repeats = edges[1::2] - starts + 1
    common = np.flatnonzero(repeats >= SUPPORT)
    common = common[np.argsort(-repeats[common], kind="stable")[:_COMMON_VALUES]]
    most_repeats = int(np.delete(repeats, common).max(initial=len(inside) > repeats.sum()))
    # Where the other values repeat often too, a match that has several of them fills two strata.
    mixed = (most_repeats > 0) + (most_repeats >= SUPPORT)
    codes: Bytes = np.full(len(numbers), len(common), np.uint8)
    if mixed == 2:
        codes += ((numbers + 0.0).view(np.uint64) * _SCRAMBLER >> np.uint64(63)).astype(np.uint8)
    for stratum, value in enumerate(inside[starts[common]]):
        np.putmask(codes, numbers == value, stratum)
    is_infinite = np.isinf(numbers)
    stratum = len(common) + mixed
    if fence:
        codes[(numbers < fence[0]) | (numbers > fence[1])] = stratum
    codes[is_infinite] = stratum + bool(fence)
    codes[np.isnan(numbers)] = stratum + bool(fence) + is_infinite.any() + absent
    shape = StrataShape(
        len(common),
        mixed,
        bool(fence),
        bool(is_infinite.any()),
        int(absent.max(initial=-1)) + 1,
        is_text=False,
        has_support=whole.width(SUPPORT) > 0,
    )
    commonest = np.full(len(shape.kinds), len(numbers))
    commonest[len(common) : stratum] = most_repeats
    if fence:
        outside = ordered[(ordered < fence[0]) | (ordered > fence[1])]
        commonest[stratum] = np.unique(outside, return_counts=True)[1].max()
    return shape, codes, commonest
