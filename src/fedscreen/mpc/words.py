"""Additive shares modulo 2^64, as the encrypted product leaves them.

They cost less than `shares.Shared`, but can only be added, moved and compared. To multiply them,
`Arithmetic.lift` turns them into that kind.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fedscreen.arrays import Words
from fedscreen.mpc.private import Private


@dataclass(frozen=True)
class WordShares:
    """Our share of an array of reals. Modulo 2^64, both sides' `raw` add up to those × 2^bits."""

    raw: Words
    bits: int

    @classmethod
    def zeros(cls, *shape: int, bits: int) -> "WordShares":
        """Shares of zero, which hide nothing until something random is added."""
        return cls(np.zeros(shape, np.uint64), bits)

    @classmethod
    def concatenate(cls, parts: Sequence["WordShares"], axis: int = 0) -> "WordShares":
        """As numpy's function. All parts must be at one scale."""
        first = parts[0]
        return cls(np.concatenate([first._same_scale(part) for part in parts], axis), first.bits)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.raw.shape

    def __len__(self) -> int:
        return len(self.raw)

    def __getitem__(self, at: Any) -> "WordShares":
        return WordShares(self.raw[at], self.bits)

    def __setitem__(self, at: Any, value: "WordShares") -> None:
        self.raw[at] = self._same_scale(value)

    def __add__(self, other: "WordShares") -> "WordShares":
        return WordShares(self.raw + self._same_scale(other), self.bits)

    def __sub__(self, other: "WordShares") -> "WordShares":
        return WordShares(self.raw - self._same_scale(other), self.bits)

    def plus(self, values: Private[ArrayLike]) -> "WordShares":
        """These numbers plus one party's. If both parties pass values, both are added."""
        if values is None:
            return self
        return WordShares(self.raw + encode(values, self.bits), self.bits)

    def minus(self, values: Private[ArrayLike]) -> "WordShares":
        """As `plus`, with the sign turned."""
        return self if values is None else self.plus(-np.asarray(values))

    def linear(self, function: Callable[[Words], Words]) -> "WordShares":
        """Apply a public function that only moves, repeats, adds or subtracts the numbers."""
        return WordShares(function(self.raw), self.bits)

    def transpose(self) -> "WordShares":
        """A view with the axes reversed."""
        return self.linear(np.transpose)

    def reshape(self, *shape: int) -> "WordShares":
        """The same numbers in another shape."""
        return WordShares(self.raw.reshape(shape), self.bits)

    def mirrored(self) -> "WordShares":
        """The symmetric matrix that has this one's upper triangle."""
        return WordShares(np.triu(self.raw) + np.triu(self.raw, 1).T, self.bits)

    def words(self, bits: int) -> Words:
        """Our share at a coarser scale. Its top `self.bits - bits` bits then mean nothing."""
        return self.raw >> np.uint64(self.bits - bits)

    def _same_scale(self, other: "WordShares") -> Words:
        if other.bits != self.bits:
            raise ValueError("shares at different scales")
        return other.raw


def encode(values: ArrayLike, bits: int) -> Words:
    """Reals as words in two's complement, rounded to a scale of 2^bits."""
    words: Words = np.rint(np.asarray(values) * 2.0**bits).astype(np.int64).view(np.uint64)
    return words
