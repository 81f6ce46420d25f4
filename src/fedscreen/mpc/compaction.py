"""The rows of a shared table that the initiator chooses in private, moved to the top in order.

A chosen row must move up by the number of unchosen rows before it. Layer j moves it by 2^j if that
bit of its distance is set; taking the lowest bit first, no two chosen rows ever meet. In each layer
a row x becomes x + flag·(the row 2^j below - x), by `flags`. Neither party learns anything.

What is then left of a distance is a multiple of 2^(j+1). So only the rows that are such a distance
from the room at the top take part.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedscreen.arrays import Bools, Ints
from fedscreen.mpc import transfers
from fedscreen.mpc.flags import times_flags
from fedscreen.mpc.private import Private
from fedscreen.mpc.shares import Arithmetic
from fedscreen.mpc.words import WordShares


@dataclass(frozen=True)
class Layer:
    """Each of the takers takes the value of its giver, if its flag is set."""

    takers: Ints
    givers: Ints
    flags: Private[Bools]


def move_to_top(
    arithmetic: Arithmetic, table: WordShares, chosen: Private[Bools], room: int
) -> WordShares:
    """So many rows, of which the chosen are the first. Those after them are copies of any rows."""
    table = table.linear(np.copy)
    for layer in layers(len(table), chosen, room):
        differences = table[layer.givers] - table[layer.takers]
        table[layer.takers] += times_flags(arithmetic, differences, layer.flags)
    return table[:room]


def layers(rows: int, chosen: Private[Bools], room: int) -> Iterator[Layer]:
    """Only the flags depend on which rows are chosen."""
    standing = np.flatnonzero(() if chosen is None else chosen)
    if len(standing) > room:
        raise ValueError("more rows are chosen than there is room for")
    distances = standing - np.arange(len(standing))
    for shift in _shifts(rows):
        takers = np.flatnonzero(np.arange(rows - shift) & (2 * shift - 1) < room)
        moves = (distances & shift) > 0
        standing[moves] -= shift
        is_arrival = np.zeros(rows, bool)
        is_arrival[standing[moves]] = True
        yield Layer(takers, takers + shift, None if chosen is None else is_arrival[takers])


def traffic(rows: int, room: int, length: int) -> int:
    """The bytes of `move_to_top`, for rows of so many words."""
    takers = 0
    for shift in _shifts(rows):
        runs, rest = divmod(rows - shift, 2 * shift)
        takers += runs * min(room, 2 * shift) + min(room, rest)
    return takers * (8 * length + transfers.KEY_BYTES)


def _shifts(rows: int) -> list[int]:
    return [1 << layer for layer in range((rows - 1).bit_length())]
