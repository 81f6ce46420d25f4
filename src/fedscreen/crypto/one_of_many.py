"""Keys for oblivious transfers of one message among many (Kolesnikov and Kumaresan, CRYPTO 2013).

This is `extension` with the code of the chosen message's number as each row's code:

    chooser     has T, and sends T ⊕ T' ⊕ code(choice)
    sender      has q = T ⊕ (code(choice) ∧ s). Its key for message v is q ⊕ (code(v) ∧ s).

So the chosen message's key is T, and any other differs from T by (code(choice) ⊕ code(v)) ∧ s. A
code is the Walsh-Hadamard word of each byte of the number, so any two differ in 128 places, and
that difference holds 128 of the sender's secret bits.

A public random linear map then condenses each key to one block, for `pads`. Being linear, it is
applied once for each transfer and once for each v. Those 128 bits meet a random square matrix,
whose kernel has two members on average, so this costs one bit of security.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fedscreen.arrays import Array, Words
from fedscreen.crypto.extension import ReceiverKeys, SenderKeys
from fedscreen.crypto.randomness import Stream
from fedscreen.crypto.ring import tiles

_DIGIT_WIDTH = 256  # bits of code for each byte of a message's number
_BYTES = np.arange(256)
_PARITIES = np.bitwise_count(_BYTES[:, None] & _BYTES) & 1
_HADAMARD = np.packbits(_PARITIES, axis=1, bitorder="little").view(np.uint64)
_CACHED_KEYS = 1 << 12  # condensed at a time, so that the work stays in the processor's cache


def width(messages: int) -> int:
    """The base transfers that a choice among so many takes, and the bits that it sends."""
    return _DIGIT_WIDTH * max(-(-(messages - 1).bit_length() // 8), 1)


def codes(numbers: Array, bits: int) -> Words:
    """Numbers × words, for codes of this width."""
    digits = range(bits // _DIGIT_WIDTH)
    wide = numbers.astype(np.intp)
    return np.hstack([_HADAMARD.take(wide >> 8 * digit & 255, axis=0) for digit in digits])


@dataclass(frozen=True)
class Chooser:
    """Its transfers come in batches, and no batch number may serve twice."""

    base: ReceiverKeys
    seed: bytes  # public, of the linear map

    def choose(self, batch: int, choices: Array) -> tuple[Words, Words]:
        """What to send, and the key of each chosen message."""
        t, pad = self.base.rows(batch, len(choices))
        return pad ^ codes(choices, len(self.base.zeros)), _condensed(self.seed, t)


@dataclass(frozen=True)
class Sender:
    """The key of a transfer's message v is its `keys` ⊕ the `offsets` of v."""

    base: SenderKeys
    seed: bytes

    def keys(self, batch: int, received: Words) -> Words:
        """One for each transfer, from what the chooser sent."""
        q = self.base.rows(batch, len(received)) ^ (received & self.base.secret)
        return _condensed(self.seed, q)

    def offsets(self, numbers: Array) -> Words:
        """One for each of these messages. They are as secret as s."""
        return _condensed(self.seed, codes(numbers, len(self.base.chosen)) & self.base.secret)


def _condensed(seed: bytes, rows: Words) -> Words:
    in_bytes = np.ascontiguousarray(rows).view(np.uint8)
    images = _images(seed, in_bytes.shape[1])
    out = np.zeros((len(rows), 2), np.uint64)
    for some in tiles(len(rows), _CACHED_KEYS):
        for image, values in zip(images, in_bytes[some].T, strict=True):
            out[some] ^= image.take(values, axis=0)
    return out


@lru_cache(maxsize=4)
def _images(seed: bytes, row_bytes: int) -> Words:
    """Under the linear map: the image of each value of each byte of a row."""
    images = np.zeros((row_bytes, 1, 2), np.uint64)
    for of_bit in Stream(seed).words(8, row_bytes, 1, 2):
        images = np.concatenate([images, images ^ of_bit], axis=1)
    return images
