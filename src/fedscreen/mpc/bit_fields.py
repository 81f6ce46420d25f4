"""Small numbers packed side by side into words. XOR shares of the words are shares of each."""

from collections.abc import Iterable, Sequence

import numpy as np

from fedscreen.arrays import Bytes, Words


def word_count(widths: Sequence[int]) -> int:
    """That fields of so many bits take."""
    return -(-sum(widths) // 64)


def pack(fields: Iterable[Bytes], widths: Sequence[int]) -> Words:
    """From an array for each field to one with a last axis of words. Higher bits are cut off."""
    words: list[Words] = []
    used = 64  # bits of the last word
    for field, width in zip(fields, widths, strict=True):
        values = (field & np.uint8(2**width - 1)).astype(np.uint64)
        if used < 64:
            words[-1] |= values << np.uint64(used)
        used += width
        if used > 64:
            used -= 64
            words.append(values >> np.uint64(width - used))
    return np.stack(words, axis=-1)


def unpack(words: Words, widths: Sequence[int]) -> Bytes:
    """The inverse of `pack`, with the fields along the first axis."""
    by_word = np.ascontiguousarray(np.moveaxis(words, -1, 0))
    fields = np.empty((len(widths), *words.shape[:-1]), np.uint8)
    start = 0
    for field, width in zip(fields, widths, strict=True):
        word, bit = divmod(start, 64)
        values = by_word[word] >> np.uint64(bit)
        if bit + width > 64:
            values |= by_word[word + 1] << np.uint64(64 - bit)
        field[:] = values & np.uint64(2**width - 1)
        start += width
    return fields
