"""Shares of the product of two private values, by Gilboa's method (CRYPTO 1999) per modulus.

The holder of a makes one oblivious transfer for each bit a_i of each residue. For the other
party's b, that transfer gives the holder pad_i + a_i·2^i·b, and the sums of these and of -pad_i
are the shares. The transfers are made once, and can then multiply a by any number of b's: each
b costs only one byte per transfer, under a pad with a tweak of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fedscreen.crypto import residues
from fedscreen.crypto.extension import Permutation
from fedscreen.crypto.residues import MODULI
from fedscreen.model.arrays import Ints, Words
from fedscreen.mpc import transfers
from fedscreen.mpc.session import Session

WIDTH = 128
TRANSFERS = 8 * len(MODULI)  # for one value
_BATCH_ROWS = 1 << 15
_SHIFTS = np.arange(8).reshape(1, 8, 1)


@dataclass(frozen=True)
class Committed:
    """The transfers for some private values. Only their holder has `bits`."""

    rows: Words
    bits: Ints | None
    depth: int


class _Rows:
    """Rows of the extension, each handed out once; the batch number never restarts."""

    def __init__(self, expand: Callable[[int, int], Words]) -> None:
        self._expand, self._batch = expand, 0
        self._stock = expand(0, _BATCH_ROWS)

    def take(self, count: int) -> Words:
        if count > len(self._stock):
            self._batch += 1
            rows = _BATCH_ROWS << min(self._batch, 3)  # a long job repays larger batches
            self._stock = self._expand(self._batch, max(count, rows))
        taken, self._stock = self._stock[:count], self._stock[count:]
        return taken


class Multiplier:
    """One end of an extension in which the same party always holds a."""

    def __init__(self, session: Session, holder: bool) -> None:
        self._channel = session.channel
        if holder:
            receiver = transfers.start_receiver(session, WIDTH)
            self._rows = _Rows(lambda batch, count: np.hstack(receiver.rows(batch, count)))
        else:
            sender = transfers.start_sender(session, WIDTH)
            self._rows, self._secret = _Rows(sender.rows), sender.secret
        self._permutation = Permutation(session.next_seed("transfer pads"))
        self._tweaks_used = 0

    def commit(self, a: Ints | None, count: int, depth: int = 8) -> Committed:
        """The transfers for `count` values. Only the holder passes residues, of `depth` bits."""
        rows = self._rows.take(len(MODULI) * depth * count)
        if a is None:
            choices = self._channel.receive_array("masked choices", rows.shape, np.uint64)
            return Committed(rows ^ (choices & self._secret), None, depth)
        bits = a.reshape(len(MODULI), 1, count) >> _SHIFTS[:, :depth] & 1
        codes = (-bits).reshape(-1, 1).view(np.uint64)
        self._channel.send_array("masked choices", rows[:, 2:] ^ codes)
        return Committed(rows[:, :2].copy(), bits, depth)

    def times(self, committed: Committed, b: Ints | None, length: int) -> Ints:
        """Shares of a[:, None]·b, for a row of `length` values of b beside each value of a."""
        depth = committed.depth
        shape = (len(MODULI), depth, len(committed.rows) // len(MODULI) // depth, length)
        tweaks = np.arange(len(committed.rows) * -(-length // 2), dtype=np.uint64)
        tweaks += np.uint64(self._tweaks_used)
        self._tweaks_used += len(tweaks)
        pads = self._pads(committed.rows, tweaks, shape)
        if committed.bits is not None:
            corrections = self._channel.receive_array("pad corrections", shape, np.uint8)
            return residues.reduce((pads + committed.bits[..., None] * corrections).sum(axis=1))
        if b is None:
            raise ValueError("the side without a must give b")
        others = self._pads(committed.rows ^ self._secret, tweaks, shape)
        multiples = b.astype(np.int32)[:, None] << _SHIFTS[:, :depth, :, None].astype(np.int32)
        corrections = _modulo(pads - others + multiples)
        self._channel.send_array("pad corrections", corrections.astype(np.uint8))
        return residues.reduce(-pads.sum(axis=1))

    def _pads(self, rows: Words, tweaks: Words, shape: tuple[int, ...]) -> Ints:
        hashed = self._permutation.hash(rows, tweaks.reshape(len(rows), -1))
        pads: Ints = _modulo(hashed.reshape(*shape[:3], -1)[..., : shape[3]]).astype(np.int32)
        return pads


def _modulo(values: Ints | Words) -> Ints:
    """Reduce in place. Dividing by one number at a time is several times faster than `%`."""
    for part, modulus in zip(values, MODULI, strict=True):
        part -= part // modulus * modulus
    return values  # type: ignore[return-value]
