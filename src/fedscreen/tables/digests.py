"""Digests that follow from a table's values alone, however the file was saved.

They tell whether data has changed, and never leave their party. A row's is no cryptographic hash.
"""

import hashlib
import zlib
from collections.abc import Sequence

import numpy as np

from fedscreen.arrays import KEY_RECORD, Floats, Words
from fedscreen.store.pool import Workers
from fedscreen.store.scratch import fetch
from fedscreen.tables.dataset import Dataset
from fedscreen.tables.features import Column

_ODD = np.uint64(0x9E37_79B9_7F4A_7C15)  # 2^64 over the golden ratio, the usual mixing factor


def of_rows(columns: Sequence[Column], rows: int, workers: Workers) -> Words:
    """A 64-bit word for each row, whatever the order of the columns."""
    return sum(workers.map(_of_column, ((c,) for c in columns)), np.zeros(rows, np.uint64))


def of_set(words: Words) -> bytes:
    """The SHA-256 of these words, whatever their order."""
    return hashlib.sha256(np.sort(words).data).digest()


def of_dataset(data: Dataset, workers: Workers, *more: Floats) -> bytes:
    """Of its features, its keys, and any further values for each row."""
    words = of_rows(data.features, data.summary.rows, workers)
    for number, values in enumerate(more):
        words += _mixed(values, number)
    if data.keys:
        words[data.keys.rows()] += np.concatenate(
            [fetch(path, KEY_RECORD)["digest"][:, 0] for path in data.keys.files]
        )
    return of_set(words)


def _of_column(column: Column) -> Words:
    values = column.read()
    numbers = values.numbers
    if values.levels is not None:
        spelt = [*(zlib.crc32(level.encode()) for level in values.levels), np.nan]
        numbers = values.looked_up(spelt)
    return _mixed(numbers, zlib.crc32(column.name.casefold().encode()))


def _mixed(numbers: Floats, salt: int) -> Words:
    # Every NaN is given the same bits, and -0.0 those of 0.0.
    words = np.where(np.isnan(numbers), np.nan, numbers + 0.0).view(np.uint64) + np.uint64(salt)
    for _ in range(3):
        words ^= words >> np.uint64(32)
        words *= _ODD
    return words
