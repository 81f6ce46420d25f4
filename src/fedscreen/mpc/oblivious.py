"""Shares of the product of two private values, by Gilboa's method (CRYPTO 1999) per modulus.

The holder of a makes one oblivious transfer for each bit a_i of each residue. For the other
party's b, that transfer gives the holder pad_i + a_i·2^i·b, and the sums of these and of -pad_i
are the shares. The transfers are made once, and can then multiply a by any number of b's: each
b costs only one byte per transfer, under a pad with a tweak of its own.
"""

import math
from dataclasses import dataclass

import numpy as np

from fedscreen.arrays import Array, Bytes, Ints, Words
from fedscreen.crypto import residues
from fedscreen.crypto.extension import Permutation
from fedscreen.crypto.residues import MODULI
from fedscreen.mpc.session import Session
from fedscreen.mpc.transfers import Correlated

TRANSFERS = 8 * len(MODULI)  # for one value
_CACHED_PADS = 1 << 14
_SHIFTS = np.arange(8, dtype=np.int32).reshape(1, 8, 1)


@dataclass(frozen=True)
class Committed:
    """The transfers for some private values. Only their holder has `bits`."""

    rows: Words
    bits: Bytes | None
    depth: int

    @property
    def count(self) -> int:
        return len(self.rows) // len(MODULI) // self.depth


class Multiplier:
    """One end of an extension in which the same party always holds a."""

    def __init__(self, session: Session, transfers: Correlated) -> None:
        self._channel = session.channel
        self.transfers = transfers
        self._permutation = Permutation(session.next_seed("transfer pads"))
        self._tweaks_used = 0

    def commit(self, a: Ints | None, count: int, depth: int = 8) -> Committed:
        """The transfers for `count` values. Only the holder passes residues, of `depth` bits."""
        bits = None if a is None else a.reshape(len(MODULI), 1, count) >> _SHIFTS[:, :depth] & 1
        rows = self.transfers.transfer(bits, len(MODULI) * depth * count)
        return Committed(rows, None if bits is None else bits.astype(np.uint8), depth)

    def commit_flags(self, flags: Ints | None, count: int) -> Committed:
        """For zeros and ones, whose residues are alike, so that one transfer serves them all."""
        bits = None if flags is None else flags.reshape(len(MODULI), 1, count).astype(np.uint8)
        rows = self.transfers.transfer(None if flags is None else flags[0], count)
        return Committed(np.tile(rows, (len(MODULI), 1)), bits, 1)

    def times(self, committed: Committed, b: Ints | None, length: int) -> Ints:
        """Unreduced shares of a[:, None]·b, where b has a row of `length` for each value of a."""
        shape = (len(MODULI), committed.depth, committed.count, length)
        rows = committed.rows.reshape(len(MODULI), -1, 2)
        shares = np.empty((len(MODULI), committed.count, length), np.int64)
        # A few moduli at a time, so that the work stays in the processor's cache.
        step = max(_CACHED_PADS // max(math.prod(shape[1:]), 1), 1)
        parts = [slice(start, start + step) for start in range(0, len(MODULI), step)]
        if committed.bits is not None:
            received = self._channel.receive_array("pad corrections", shape, np.uint8)
            for part in parts:
                pads = self._pads(rows[part], self._tweaks(rows[part], length), part, shape)
                shares[part] = (pads + committed.bits[part, ..., None] * received[part]).sum(axis=1)
            return shares
        if b is None:
            raise ValueError("the side without a must give b")
        corrections = np.empty(shape, np.uint8)
        for part in parts:
            tweaks = self._tweaks(rows[part], length)
            pads = self._pads(rows[part], tweaks, part, shape)
            others = self._pads(rows[part] ^ self.transfers.secret, tweaks, part, shape)
            multiples = b[part, None].astype(np.int32) << _SHIFTS[:, : shape[1], :, None]
            corrections[part] = residues.modulo(
                pads - others + multiples, MODULI[part.start : part.stop]
            )
            shares[part] = -pads.sum(axis=1)
        self._channel.send_array("pad corrections", corrections)
        return shares

    def _tweaks(self, rows: Words, length: int) -> Words:
        """Fresh ones for each row. A hash gives two pads."""
        start, count = self._tweaks_used, rows.size // 2
        self._tweaks_used += count * -(-length // 2)
        return np.arange(start, self._tweaks_used, dtype=np.uint64).reshape(count, -1)

    def _pads(self, rows: Words, tweaks: Words, part: slice, shape: tuple[int, ...]) -> Array:
        hashed = self._permutation.hash(rows.reshape(-1, 2), tweaks)
        words = hashed.reshape(len(rows), *shape[1:3], -1)[..., : shape[3]]
        return residues.modulo(np.ascontiguousarray(words), MODULI[part.start : part.stop]).astype(
            np.int32
        )
