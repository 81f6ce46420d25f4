"""The rows of a shared table that the initiator chooses in private, moved to the top in order.

A chosen row must move up by the number of unchosen rows before it. Layer j moves it by 2^j if that
bit of its distance is set; taking the lowest bit first, no two chosen rows ever meet. In each layer
every row x becomes x + flag·(the row 2^j below - x), by `flags`. Neither party learns anything.
"""

from collections.abc import Iterator
from itertools import repeat

import numpy as np

from fedscreen.arrays import Bools
from fedscreen.mpc import transfers
from fedscreen.mpc.flags import times_flags
from fedscreen.mpc.private import Private
from fedscreen.mpc.shares import Arithmetic
from fedscreen.mpc.words import WordShares


def move_to_top(arithmetic: Arithmetic, table: WordShares, chosen: Private[Bools]) -> WordShares:
    """The table with the chosen rows first. Those after them are copies of any rows."""
    table = table.linear(np.copy)
    for shift, flags in layers(len(table), chosen):
        table[:-shift] += times_flags(arithmetic, table[shift:] - table[:-shift], flags)
    return table


def layers(rows: int, chosen: Private[Bools]) -> Iterator[tuple[int, Private[Bools]]]:
    """For each layer: how far rows move, and which take the value of the row so far below them."""
    flags = repeat(None) if chosen is None else _flags_by_layer(chosen)
    return zip(_shifts(rows), flags, strict=False)


def traffic(rows: int, length: int) -> int:
    """The bytes of `move_to_top`, for rows of so many words."""
    return sum((rows - shift) * (8 * length + transfers.KEY_BYTES) for shift in _shifts(rows))


def _shifts(rows: int) -> list[int]:
    return [1 << layer for layer in range((rows - 1).bit_length())]


def _flags_by_layer(chosen: Bools) -> Iterator[Bools]:
    standing = np.flatnonzero(chosen)
    distances = standing - np.arange(len(standing))
    for shift in _shifts(len(chosen)):
        moves = (distances & shift) > 0
        standing[moves] -= shift
        flags = np.zeros(len(chosen) - shift, bool)
        flags[standing[moves]] = True
        yield flags
