"""Ciphertext words on the link, cut to their top bytes where the low ones would be only noise.

Anyone could round a ciphertext, so this tells the other side nothing. It adds `noise` to each word.
"""

import math
from collections.abc import Iterator

import numpy as np

from fedscreen.arrays import Array, Bytes, Words
from fedscreen.link.channel import Channel
from fedscreen.link.steps import Step


def noise(size: int) -> float:
    """The deviation of the error in a word that is sent in `size` bytes."""
    return 2.0 ** (64 - 8 * size) / math.sqrt(12)


def fewest(most_noise: float) -> int:
    """The least size whose noise is within this."""
    return next((size for size in range(1, 8) if noise(size) <= most_noise), 8)


def send(channel: Channel, step: Step, words: Words, size: int) -> None:
    """Send each word rounded to its top `size` bytes. From 8 up, that is all of it."""
    if size >= 8:
        channel.send_array(step, words)
        return
    rounded = np.add(words, np.uint64(1 << (63 - 8 * size)), order="C")
    packed = np.empty(size * words.size, np.uint8)
    for part, plane in _planes(rounded, packed, size):
        plane[:] = part
    channel.send_array(step, packed)


def receive(channel: Channel, step: Step, shape: tuple[int, ...], size: int) -> Words:
    """The words of one `send`, with zeros for the bytes that were left out."""
    if size >= 8:
        return channel.receive_array(step, shape, np.uint64)
    words = np.zeros(shape, np.uint64)
    packed = channel.receive_array(step, (size * words.size,), np.uint8)
    for part, plane in _planes(words, packed, size):
        part[:] = plane
    return words


def _planes(words: Words, packed: Bytes, size: int) -> Iterator[tuple[Array, Array]]:
    """Views of the same bytes in both, from the top, in the widths that numpy copies quickly."""
    done = 0
    for width in (width for width in (4, 2, 1) if size & width):
        part = words.reshape(-1).view(f"<u{width}")[(8 - done) // width - 1 :: 8 // width]
        yield part, packed[done * words.size : (done + width) * words.size].view(part.dtype)
        done += width
