"""Shares of the product of two private values, by Gilboa's method (CRYPTO 1999) per modulus.

The holder of a makes one oblivious transfer for each bit a_i of each residue. For the other
party's b, that transfer shares a_i × 2^i·b (`crypto.pads`), and those shares add up to a·b. The
transfers are made once, and can then multiply a by any number of b's: each b costs only one byte
for each transfer, under pads of its own. Neither party learns anything.
"""

import math
from dataclasses import dataclass

import numpy as np

from fedscreen.arrays import Array, Bytes, Ints, Words
from fedscreen.crypto import residues
from fedscreen.crypto.pads import accept, offer
from fedscreen.crypto.residues import MODULI
from fedscreen.crypto.ring import tiles
from fedscreen.link.steps import Step
from fedscreen.mpc.private import Private, owned
from fedscreen.mpc.session import Session
from fedscreen.mpc.transfers import Correlated

PAD_CORRECTIONS = Step("pad corrections", "either", "multiples of a share, under pads")

TRANSFERS = 8 * len(MODULI)  # for one value
_CACHED_PADS = 1 << 14  # made at a time, so that the work stays in the processor's cache
_SHIFTS = np.arange(8, dtype=np.int32).reshape(1, 8, 1)


def square_bytes(length: int) -> int:
    """Of one v·vᵀ. A transfer takes 16 bytes, and then one for each number that it scales."""
    return TRANSFERS * length * (16 + length)


@dataclass(frozen=True)
class Committed:
    """The transfers for `count` private values, in the order moduli × bits × values."""

    keys: Words
    bits: Private[Bytes]  # the holder's
    depth: int  # bits in a residue
    count: int


class Multiplier:
    """One end of an extension in which the same party always holds a, and the other b."""

    def __init__(self, session: Session, transfers: Correlated) -> None:
        self._channel = session.channel
        self.transfers = transfers

    def commit(self, a: Private[Ints], count: int) -> Committed:
        """The transfers for `count` of the holder's values, given as residues."""
        bits = None
        if a is not None:
            bits = ((a.reshape(len(MODULI), 1, count) >> _SHIFTS) & 1).astype(np.uint8)
        keys = self.transfers.transfer(bits, TRANSFERS * count)
        return Committed(keys, bits, depth=8, count=count)

    def commit_flags(self, flags: Private[Ints], count: int, period: int = 1) -> Committed:
        """For zeros and ones that repeat along the moduli, so that equal ones share a transfer."""
        bits = None if flags is None else flags.reshape(len(MODULI), 1, count).astype(np.uint8)
        keys = self.transfers.transfer(None if bits is None else bits[:period], period * count)
        return Committed(np.tile(keys, (len(MODULI) // period, 1)), bits, depth=1, count=count)

    def times(self, committed: Committed, b: Private[Ints], length: int) -> Ints:
        """Unreduced shares of a[:, None]·b, where b has a row of `length` for each value of a."""
        pads = self.transfers.pads(length)
        shape = (len(MODULI), committed.depth, committed.count, length)
        each = committed.depth * committed.count  # transfers for one modulus
        shares = np.empty((len(MODULI), committed.count, length), np.int64)
        parts = tiles(len(MODULI), max(_CACHED_PADS // max(math.prod(shape[1:]), 1), 1))

        def as_residues(words: Words, part: slice) -> Array:
            by_modulus = np.ascontiguousarray(words).reshape(part.stop - part.start, *shape[1:])
            return residues.modulo(by_modulus, MODULI[part.start : part.stop]).astype(np.int32)

        if committed.bits is not None:
            received = self._channel.receive_array(PAD_CORRECTIONS, shape, np.uint8)
            for part in parts:
                keys = committed.keys[part.start * each : part.stop * each]
                chosen = as_residues(pads.chosen(keys, part.start * each), part)
                bits = committed.bits[part, ..., None]
                shares[part] = accept(chosen, bits, received[part]).sum(axis=1)
            return shares

        corrections = np.empty(shape, np.uint8)
        for part in parts:
            keys = committed.keys[part.start * each : part.stop * each]
            both = [as_residues(pad, part) for pad in pads.both(keys, part.start * each)]
            multiples = owned(b)[part, None].astype(np.int32) << _SHIFTS[:, : shape[1], :, None]
            unreduced, ours = offer(both, multiples)
            corrections[part] = residues.modulo(unreduced, MODULI[part.start : part.stop])
            shares[part] = ours.sum(axis=1)
        self._channel.send_array(PAD_CORRECTIONS, corrections)
        return shares
