"""Oblivious-transfer extension (Ishai, Kilian, Nissim, Petrank, CRYPTO 2003), row by row.

Each base key expands to one column of a bit matrix. The receiver holds both keys of every pair,
and so matrices T and T'. The sender holds the keys picked by its secret bits s, and so Q.

    receiver   sends u_i = T_i ⊕ T'_i ⊕ code_i
    sender     q_i = Q_i ⊕ (u_i ∧ s) = T_i ⊕ (code_i ∧ s)

A code of all zeros or all ones gives a correlated transfer; a pseudorandom one gives KKRT.
"""

from dataclasses import dataclass, field

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from fedscreen.arrays import Words
from fedscreen.crypto.randomness import Stream
from fedscreen.crypto.ring import unbuffered

_TILE_WORDS = 1 << 16  # transposed at a time, to stay in cache


@dataclass(frozen=True)
class ReceiverKeys:
    """Both keys of every base transfer."""

    zeros: list[bytes] = field(repr=False)
    ones: list[bytes] = field(repr=False)

    def rows(self, batch: int, count: int) -> tuple[Words, Words]:
        """T and T ⊕ T'. No batch number may serve two different sets of codes."""
        t = _expand(self.zeros, batch, count)
        pad = _expand(self.ones, batch, count)
        pad ^= t
        return t, pad


@dataclass(frozen=True)
class SenderKeys:
    """The secret bits s, and the base key that each of them chose."""

    secret: Words = field(repr=False)
    chosen: list[bytes] = field(repr=False)

    def rows(self, batch: int, count: int) -> Words:
        """Q, for the same batch number and count as the receiver's rows."""
        return _expand(self.chosen, batch, count)


class Permutation:
    """AES under a known key, on arrays whose rows are whole 128-bit blocks."""

    def __init__(self, key: bytes) -> None:
        self._cipher = Cipher(algorithms.AES(key[:16]), modes.ECB()).encryptor()

    def __call__(self, blocks: Words) -> Words:
        """Each block enciphered by itself."""
        out = np.empty(blocks.size + 2, np.uint64)  # the library asks for one spare block
        data = np.ascontiguousarray(blocks).reshape(-1)
        self._cipher.update_into(data.view(np.uint8).data, out.view(np.uint8).data)
        return out[:-2].reshape(blocks.shape)

    def hash(self, blocks: Words, tweaks: Words) -> Words:
        """π(π(x) ⊕ tweak) ⊕ π(x) (Guo, Katz, Wang, Yu, S&P 2020): n blocks, n × m tweaks."""
        once = self(blocks)
        mixed = np.empty((*tweaks.shape, 2), np.uint64)
        np.bitwise_xor(once[:, :1], tweaks, out=mixed[..., 0])
        mixed[..., 1] = once[:, 1:]
        twice = self(mixed)
        mixed[..., 0] = once[:, :1]
        twice ^= mixed
        return twice


def columns(streams: list[Stream], count: int) -> Words:
    """The next `count` rows of the bit matrix, or up to 63 more, with a column for each stream."""
    words = np.empty((len(streams), -(-count // 64)), np.uint64)
    for stream, column in zip(streams, words, strict=True):
        stream.fill(column.view(np.uint8))
    return words


def _expand(keys: list[bytes], batch: int, count: int) -> Words:
    return transpose(columns([Stream(key, batch) for key in keys], count))[:count]


@unbuffered()
def transpose(matrix: Words) -> Words:
    """Transpose a bit matrix of 64·g rows and 64·w columns, by swapping ever smaller squares."""
    groups = len(matrix) // 64
    words = matrix.shape[1]
    out = np.empty((words, 64, groups), np.uint64)
    step = _TILE_WORDS // len(matrix)
    for start in range(0, words, step):
        # Bit position first, so that every operation below runs over long contiguous stretches.
        tile = matrix[:, start : start + step].reshape(groups, 64, -1).swapaxes(0, 1).copy()
        size = 32
        mask = 0xFFFF_FFFF  # the low half of every run of 2·size bits
        while size:
            halves = tile.reshape(32 // size, 2, -1)
            upper = halves[:, 0]
            lower = halves[:, 1]
            swap = upper >> np.uint64(size)
            swap ^= lower
            swap &= np.uint64(mask)
            lower ^= swap
            swap <<= np.uint64(size)
            upper ^= swap
            size >>= 1
            mask ^= (mask << size) & (2**64 - 1)
        out[start : start + step] = tile.transpose(2, 0, 1)
    return out.reshape(-1, groups)
