"""Many texts as an array of their UTF-8, with no Python object for each where numpy can do without.

numpy pads every text to the longest, with zeros. So one that is long or holds a zero makes
objects of all.
"""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fedscreen.arrays import Array, Ints

_WIDEST = 128  # bytes


def of(texts: Iterable[str]) -> Array:
    encoded = list(map(str.encode, texts))
    return split(b"".join(encoded), np.fromiter(map(len, encoded), np.int64))


def split(joined: bytes, lengths: Ints) -> Array:
    """From the texts one after another."""
    width = int(lengths.max(initial=1))
    ends = lengths.cumsum()
    if width > _WIDEST or b"\0" in joined:
        return np.array([joined[start:end] for start, end in pairwise([0, *ends.tolist()])], object)
    if len(joined) == width * len(lengths):
        return np.frombuffer(joined, f"S{width}")
    rows = sliding_window_view(np.frombuffer(joined + bytes(width), np.uint8), width)[
        ends - lengths
    ]
    rows *= np.tri(width + 1, width, -1, np.uint8).take(lengths, axis=0)
    return np.frombuffer(rows, f"S{width}")
