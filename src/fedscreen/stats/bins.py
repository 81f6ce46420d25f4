"""A column's values, and definitions of bins: learning them with no label, and applying them."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from fedscreen.arrays import Array, Bytes, Floats, Ints
from fedscreen.config.limits import MAX_BINS, MAX_LEVEL
from fedscreen.privacy.guards import SMALL_CELL
from fedscreen.results.features import Bin, BinKind, Extent

MAX_LEVELS = 50
COARSE_SHARE = 0.9  # change inside a bin is invisible, so one with this share is a blind spot
INFINITY = 1e300  # stands for it, so that it is binned and sent like any number
_BLOCK = 1 << 16  # rows, which stay in the cache while they meet every cut
_NEAR = 0.05  # of the gap to the nearest other value


@dataclass(frozen=True)
class Values:
    """One column. NaN is missing; in a text column each number is an index into `levels`."""

    numbers: Floats
    levels: list[str] | None = None

    def take(self, rows: Ints) -> "Values":
        return Values(self.numbers.take(rows), self.levels)

    def as_missing(self, codes: tuple[float, ...]) -> "Values":
        """The same column with these special codes blanked."""
        if self.levels is not None:
            codes = tuple(i for i, level in enumerate(self.levels) if as_number(level) in codes)
        if not codes:
            return self
        return Values(np.where(np.isin(self.numbers, codes), np.nan, self.numbers), self.levels)

    def present(self) -> Floats:
        missing = np.isnan(self.numbers)
        return self.numbers[~missing] if missing.any() else self.numbers

    def finite(self) -> "Values":
        """The same column with its infinities blanked."""
        is_infinite = np.isinf(self.numbers)
        return Values(np.where(is_infinite, np.nan, self.numbers)) if is_infinite.any() else self

    def looked_up(self, table: ArrayLike) -> Array:
        """Each row's entry in a table that has one for each level, and a last one for blanks."""
        indices = np.empty(len(self.numbers), np.uint32)
        np.fmin(self.numbers, len(self.levels or ()), out=indices, casting="unsafe")
        return np.asarray(table)[indices]

    def level_counts(self) -> Ints:
        return np.bincount(self.present().astype(np.intp), minlength=len(self.levels or ()))


class Bins(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """In order: a bin up to each cut, or for each value or level; the rest; each code; missing."""

    rule: Literal["cuts", "values", "levels"]
    numbers: Annotated[tuple[float, ...], Meta(max_length=10 * MAX_BINS)] = ()
    levels: tuple[Annotated[str, Meta(max_length=MAX_LEVEL)], ...] = ()
    special: tuple[float, ...] = ()
    groups: tuple[Annotated[int, Meta(ge=0, le=MAX_BINS)], ...] = ()  # if any, each level's bin

    @property
    def rest(self) -> int:
        """The bin above the last cut, or of all other values or levels."""
        return max(self.groups) + 1 if self.groups else len(self.numbers) + len(self.levels)

    @property
    def size(self) -> int:
        return self.rest + len(self.special) + 2

    @property
    def value_bins(self) -> int:
        return self.rest + (self.rule == "cuts")

    @property
    def _bin_of_level(self) -> dict[str, int]:
        return dict(zip(self.levels, self.groups or range(len(self.levels)), strict=True))

    def is_sound(self) -> bool:
        return (
            self.size <= MAX_BINS
            and not (self.numbers if self.rule == "levels" else self.levels)
            and all(map(math.isfinite, self.numbers + self.special))
            and all(low < high for low, high in pairwise(self.numbers))
            and len(set(self.levels)) == len(self.levels)
            and len(self.groups) in (0, len(self.levels))
            and len(set(self.special)) == len(self.special)
        )

    def kinds(self) -> list[BinKind]:
        rest: BinKind = "value" if self.rule == "cuts" else "other"
        values: list[BinKind] = ["value"] * self.rest
        codes: list[BinKind] = ["special"] * len(self.special)
        return [*values, rest, *codes, "missing"]

    def extents(self) -> list[Extent | None]:
        regular: list[Extent | None]
        if self.rule == "cuts":
            regular = [Extent(low, high) for low, high in pairwise([None, *self.numbers, None])]
        else:
            regular = [Extent(value=number) for number in self.numbers]
            members: list[list[str]] = [[] for _ in range(self.rest - len(self.numbers))]
            for level, index in self._bin_of_level.items():
                members[index].append(level)
            regular += [*map(of_levels, members), None]
        return [*regular, *(Extent(value=code) for code in self.special), None]

    def assign(self, column: Values, is_tolerant: bool = False) -> Bytes:
        """Each row's bin. Be tolerant where the column and the bins come from different files."""
        values = column.numbers
        missing = self.size - 1
        codes = {code: self.rest + 1 + i for i, code in enumerate(self.special)}
        if column.levels is not None:
            named = self._bin_of_level
            table = [
                named.get(level, codes.get(as_number(level), self.rest) if codes else self.rest)
                for level in column.levels
            ]
            return column.looked_up(np.array([*table, missing], np.uint8))
        spans = self._tolerant_spans() if is_tolerant else [(n, n) for n in self.numbers]
        lows, highs = np.reshape(spans, (-1, 2, 1)).transpose(1, 0, 2)
        has_infinities = np.isinf(values).any()
        assigned = np.full(len(values), self.rest, np.uint8)
        for start in range(0, len(values), _BLOCK):
            block = values[start : start + _BLOCK]
            block = block.clip(-INFINITY, INFINITY) if has_infinities else block
            bins = assigned[start : start + _BLOCK]
            if self.rule == "cuts":
                (block > highs).view(np.uint8).sum(axis=0, dtype=np.uint8, out=bins)
            else:
                for index, is_within in enumerate((block >= lows) & (block <= highs)):
                    np.putmask(bins, is_within, index)
            for code, index in codes.items():
                np.putmask(bins, block == code, index)
            np.putmask(bins, np.isnan(block), missing)
        return assigned

    def _tolerant_spans(self) -> list[tuple[float, float]]:
        """For each cut or value, the range that counts as equal to it."""
        if self.rule != "values":
            return [_spellings(number) for number in self.numbers]
        gaps = np.diff(self.numbers, prepend=-np.inf, append=np.inf)
        return [
            (n - _NEAR * gap, n + _NEAR * gap) if gap < INFINITY / 2 else _spellings(n)
            for n, gap in zip(self.numbers, np.minimum(gaps[:-1], gaps[1:]), strict=True)
        ]

    def is_coarse(self, counts: Ints) -> bool:
        """Whether nearly all rows lie in one bin that can hold many values."""
        wide = counts[: self.rest + 1] if self.rule == "cuts" else counts[self.rest : self.rest + 1]
        return bool(wide.max() > COARSE_SHARE * counts.sum())


def learn(
    column: Values,
    count: int,
    special: tuple[float, ...],
    rows_a_cut: int = 0,
    least: int = SMALL_CELL,
) -> Bins:
    """A bin for each level or value with `least` rows, or for many values `count` quantile bins.

    Each cut is a real value, so `rows_a_cut` allows only one for so many rows.
    """
    column = column.as_missing(special)
    if column.levels is not None:
        names = column.levels
        common = frequent(column.level_counts(), least)
        levels = tuple(names[i] for i in common if len(names[i]) <= MAX_LEVEL)
        return Bins("levels", levels=levels, special=special)
    ordered = in_order(column)
    starts = [0]  # of the first few distinct values
    while starts[-1] < len(ordered) and len(starts) <= count:
        starts.append(int(np.searchsorted(ordered, ordered[starts[-1]], "right")))
    if starts[-1] == len(ordered):
        values = (ordered[starts[i]] for i in sorted(frequent(np.diff(starts), least)))
        return Bins("values", tuple(map(float, values)), special=special)
    count = min(count, len(ordered) // rows_a_cut) if rows_a_cut else count
    ranks = [-(-i * len(ordered) // count) - 1 for i in range(1, count)]
    second_largest = ordered[np.searchsorted(ordered, ordered[-1]) - 1]
    cuts = np.unique(np.minimum(ordered[ranks], second_largest))
    return Bins("cuts", tuple(cuts.tolist()), special=special)


def in_order(column: Values) -> Floats:
    """Its values that are not blank, sorted."""
    ordered = np.sort(column.present())
    return ordered.clip(-INFINITY, INFINITY, out=ordered)


def labels(kinds: Sequence[BinKind], extents: Sequence[Extent | None]) -> list[str]:
    """A distinct label for each bin. Those whose extent is withheld are numbered."""
    taken = {"missing", "other", *(extent.level for extent in extents if extent)}

    def label(number: int, kind: BinKind, extent: Extent | None) -> str:
        if kind in ("missing", "other"):
            return kind
        if extent is None:
            return f"{'code' if kind == 'special' else 'bin'} {number}"
        if extent.levels:
            return " | ".join(extent.levels)
        if extent.value is not None:
            return _spelt(extent.value)
        if (level := extent.level) is None:
            low = "-inf" if extent.low is None else _spelt(extent.low)
            return f"({low}, inf)" if extent.high is None else f"({low}, {_spelt(extent.high)}]"
        while extent.level in ("missing", "other") and level in taken:
            level = f'"{level}"'
        return level

    return [label(i + 1, kind, extents[i]) for i, kind in enumerate(kinds)]


def described(
    kinds: Sequence[BinKind], extents: Sequence[Extent | None], rows: Sequence[int]
) -> list[Bin]:
    """Bins as a result holds them."""
    return [
        Bin(label, kinds[i], rows[i], definition=extents[i])
        for i, label in enumerate(labels(kinds, extents))
    ]


def of_levels(levels: list[str]) -> Extent:
    return Extent(level=levels[0]) if len(levels) == 1 else Extent(levels=levels)


def frequent(counts: Ints, least: int) -> list[int]:
    """The commonest levels that have `least` rows, by descending count, then by position."""
    return [int(i) for i in np.argsort(-counts, kind="stable")[:MAX_LEVELS] if counts[i] >= least]


def cross_count(bins: Bytes, size: int, groups: Ints, group_count: int) -> Ints:
    """Groups × bins: the rows in each."""
    pairs = groups.astype(np.intp) * size + bins
    return np.bincount(pairs, minlength=group_count * size).reshape(group_count, size)


def _spelt(number: float) -> str:
    if abs(number) >= INFINITY:
        return str(number * math.inf)
    return f"{number:.0f}" if 1e15 <= abs(number) < 2**53 else f"{number:.15g}"


def _spellings(number: float) -> tuple[float, float]:
    """The range that one value covers when files store it to 15 digits, or in 32 bits."""
    twins = [number]
    if number % 1:  # so it is also within the range of 32 bits
        single = np.float32(number)
        narrow = [float(single), float(str(single))]
        twins = narrow if number in narrow else twins
    # A little over half of the 15th digit, but never the next whole number.
    margin = min(0.6 * 10.0 ** (math.floor(math.log10(abs(number))) - 14), 0.4) if number else 0
    return min(twins) - margin, max(twins) + margin


def as_number(level: str) -> float:
    with suppress(ValueError):
        return float(level)
    return math.nan
