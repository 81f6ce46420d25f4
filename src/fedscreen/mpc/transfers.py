"""Oblivious transfers over the link: the base ones, and the extensions that they start.

A job makes 128 transfers on the curve, in which the initiator chooses. They start the extension in
which the participant chooses, and hashes of that one's rows are the base transfers of every other.
"""

import numpy as np

from fedscreen.arrays import Array, Bytes, Words
from fedscreen.crypto import base_ot, extension
from fedscreen.crypto.base_ot import POINT_BYTES
from fedscreen.crypto.extension import ReceiverKeys, SenderKeys
from fedscreen.crypto.randomness import Stream, derive
from fedscreen.link.channel import Channel
from fedscreen.mpc.session import Session

WIDTH = 128
_FIRST_ROWS, _BATCH_ROWS = 1 << 12, 1 << 16


def start_receiver(session: Session, width: int) -> ReceiverKeys:
    """For the initiator: both keys of `width` base transfers. The other calls `start_sender`."""
    seed, root = session.next_seed("base transfers"), participants(session)
    rows = root.transfer(None, width)
    return ReceiverKeys(_keys(seed, rows), _keys(seed, rows ^ root.secret))


def start_sender(session: Session, width: int, is_odd: bool = False) -> SenderKeys:
    """For the participant: one key of each base transfer, chosen by a fresh secret of its own."""
    seed, (secret, choices) = session.next_seed("base transfers"), _fresh_secret(width, is_odd)
    return SenderKeys(secret, _keys(seed, participants(session).transfer(choices, width)))


def participants(session: Session) -> "Correlated":
    """The job's one extension in which the participant holds the bits."""
    return session.once(_start_on_the_curve)


def initiators(session: Session, is_odd: bool = False) -> "Correlated":
    """A new extension in which the initiator holds them. Garbling needs a secret that `is_odd`."""
    if session.initiating:
        return Correlated(session.channel, start_receiver(session, WIDTH))
    return Correlated(session.channel, start_sender(session, WIDTH, is_odd))


def _start_on_the_curve(session: Session) -> "Correlated":
    channel, seed = session.channel, session.next_seed("base transfers")
    if not session.initiating:
        sender = base_ot.Sender()
        channel.send_array("base offer", sender.offer)
        replies = channel.receive_array("base replies", (WIDTH, POINT_BYTES), np.uint8)
        return Correlated(channel, ReceiverKeys(*sender.keys(seed, replies)))
    secret, choices = _fresh_secret(WIDTH, False)
    offer = channel.receive_array("base offer", (POINT_BYTES,), np.uint8)
    replies, keys = base_ot.choose(seed, offer, choices)
    channel.send_array("base replies", replies)
    return Correlated(channel, SenderKeys(secret, keys))


def _fresh_secret(width: int, is_odd: bool) -> tuple[Words, Bytes]:
    secret = Stream.fresh().words(width // 64)
    secret[0] |= np.uint64(is_odd)
    return secret, np.unpackbits(secret.view(np.uint8), bitorder="little")


def _keys(seed: bytes, rows: Words) -> list[bytes]:
    return [derive(seed, "base transfer", index, row.tobytes()) for index, row in enumerate(rows)]


class Correlated:
    """One end of an extension. For each of its bits, the holder gets the other's row ⊕ bit·secret.

    The rows come from streams that never restart, and each is handed out once. The holder's
    message stays in columns, which saves it a transposition.
    """

    def __init__(self, channel: Channel, base: ReceiverKeys | SenderKeys) -> None:
        self._channel = channel
        if isinstance(base, ReceiverKeys):
            keys = base.zeros + base.ones
        else:
            self.secret, keys = base.secret, base.chosen
            bits = np.unpackbits(base.secret.view(np.uint8), bitorder="little")
            self._secret_columns = -bits.astype(np.uint64)[:, None]
        self._streams, self._batch = [Stream(key) for key in keys], _FIRST_ROWS
        self._columns, self._rows = np.empty((WIDTH, 0), np.uint64), np.empty((0, 2), np.uint64)

    def transfer(self, bits: Array | None, count: int) -> Words:
        """Only the holder passes bits."""
        words = -(-count // 64)
        if words > self._columns.shape[1]:
            self._columns = extension.columns(self._streams, max(count, self._batch))
            self._batch = min(4 * self._batch, _BATCH_ROWS)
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
