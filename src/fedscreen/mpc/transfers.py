"""Oblivious transfers over the link: the base ones, and the extension that they start."""

import numpy as np

from fedscreen.crypto import base_ot, extension
from fedscreen.crypto.base_ot import POINT_BYTES
from fedscreen.crypto.extension import ReceiverKeys, SenderKeys
from fedscreen.crypto.randomness import Stream
from fedscreen.model.arrays import Ints, Words
from fedscreen.mpc.session import Session

WIDTH = 128
_BATCH_ROWS = 1 << 16


def start_receiver(session: Session, width: int) -> ReceiverKeys:
    seed, sender = session.next_seed("base transfers"), base_ot.Sender()
    session.channel.send_array("base offer", sender.offer)
    replies = session.channel.receive_array("base replies", (width, POINT_BYTES), np.uint8)
    return ReceiverKeys(*sender.keys(seed, replies))


def start_sender(session: Session, width: int, is_odd: bool = False) -> SenderKeys:
    seed, secret = session.next_seed("base transfers"), Stream.fresh().words(width // 64)
    secret[0] |= np.uint64(is_odd)
    offer = session.channel.receive_array("base offer", (POINT_BYTES,), np.uint8)
    choices = np.unpackbits(secret.view(np.uint8), bitorder="little")
    replies, keys = base_ot.choose(seed, offer, choices)
    session.channel.send_array("base replies", replies)
    return SenderKeys(secret, keys)


class Correlated:
    """One end of an extension. For each of its bits, the holder gets the other's row ⊕ bit·secret.

    The rows come from streams that never restart, and each is handed out once. The holder's
    message stays in columns, which saves it a transposition.
    """

    def __init__(self, session: Session, holder: bool, is_odd: bool = False) -> None:
        """Garbling needs a secret that `is_odd`."""
        self._channel = session.channel
        if holder:
            receiver = start_receiver(session, WIDTH)
            keys = receiver.zeros + receiver.ones
        else:
            sender = start_sender(session, WIDTH, is_odd)
            self.secret, keys = sender.secret, sender.chosen
            bits = np.unpackbits(sender.secret.view(np.uint8), bitorder="little")
            self._secret_columns = -bits.astype(np.uint64)[:, None]
        self._streams = [Stream(key) for key in keys]
        self._columns, self._rows = np.empty((WIDTH, 0), np.uint64), np.empty((0, 2), np.uint64)

    def transfer(self, bits: Ints | None, count: int) -> Words:
        """Only the holder passes bits."""
        words = -(-count // 64)
        if words > self._columns.shape[1]:
            self._columns = extension.columns(self._streams, max(count, _BATCH_ROWS))
            if bits is not None:
                zeros, ones = np.split(self._columns, 2)
                self._rows, self._columns = extension.transpose(zeros), zeros ^ ones
        columns, self._columns = self._columns[:, :words], self._columns[:, words:]
        if bits is None:
            choices = self._channel.receive_array("masked choices", columns.shape, np.uint64)
            return extension.transpose(columns ^ (choices & self._secret_columns))[:count]
        padded = np.zeros(64 * words, bool)
        padded[:count] = bits.reshape(-1)
        codes = np.packbits(padded, bitorder="little").view(np.uint64)
        self._channel.send_array("masked choices", columns ^ codes)
        rows, self._rows = self._rows[:count], self._rows[64 * words :]
        return rows
