"""Oblivious transfers over the link: the base ones, and the extensions that they start.

A job makes 128 transfers on the curve, in which the initiator chooses. They start the extension in
which the participant chooses. Any other takes its base transfers from hashes of the rows of one in
the opposite direction. An extension gives correlated transfers, and `crypto.pads` makes every other
kind from those. Neither party learns anything: the chooser's bits travel under a pad that the
sender lacks.
"""

import numpy as np

from fedscreen.arrays import Array, Bytes, Words
from fedscreen.crypto import base_ot, extension, one_of_many
from fedscreen.crypto.base_ot import POINT_BYTES
from fedscreen.crypto.extension import ReceiverKeys, SenderKeys
from fedscreen.crypto.one_of_many import Chooser, Sender
from fedscreen.crypto.pads import Pads
from fedscreen.crypto.randomness import Stream, derive
from fedscreen.link.steps import Step
from fedscreen.mpc.private import Private
from fedscreen.mpc.session import Session

BASE_OFFER = Step("base offer", "participant", "a point of the curve")
BASE_REPLIES = Step("base replies", "initiator", "a point that hides each of 128 choices")
MASKED_CHOICES = Step("masked choices", "either", "the bits of oblivious transfers, under pads")

WIDTH = 128  # bits in a key, which is the level of security
KEY_BYTES = WIDTH // 8  # that one transfer costs on the link
# Keys are made ahead in batches, which grow so that a short job makes few.
_FIRST_BATCH = 1 << 12
_LARGEST_BATCH = 1 << 16


def start_receiver(session: Session, width: int) -> ReceiverKeys:
    """Both keys of `width` base transfers. The other side calls `start_sender`."""
    seed = session.next_seed("base transfers")
    root = participants(session) if session.initiating else session.once(initiators)
    rows = root.transfer(None, width)
    return ReceiverKeys(_keys(seed, rows), _keys(seed, rows ^ root.secret))


def start_sender(session: Session, width: int, is_odd: bool = False) -> SenderKeys:
    """One key of each base transfer, chosen by a fresh secret of this side's."""
    seed = session.next_seed("base transfers")
    root = session.once(initiators) if session.initiating else participants(session)
    secret, choices = _fresh_secret(width, is_odd)
    return SenderKeys(secret, _keys(seed, root.transfer(choices, width)))


def start_chooser(session: Session, messages: int) -> Chooser:
    """For transfers of one among so many messages. The other side calls `start_offerer`."""
    base = start_receiver(session, one_of_many.width(messages))
    return Chooser(base, session.next_seed("one of many"))


def start_offerer(session: Session, messages: int) -> Sender:
    """The other end of `start_chooser`, with a fresh secret."""
    base = start_sender(session, one_of_many.width(messages))
    return Sender(base, session.next_seed("one of many"))


def participants(session: Session) -> "Correlated":
    """The job's one extension in which the participant holds the bits."""
    return session.once(_start_on_the_curve)


def initiators(session: Session, is_odd: bool = False) -> "Correlated":
    """A new extension in which the initiator holds them. Garbling needs a secret that `is_odd`."""
    if session.initiating:
        return Correlated(session, start_receiver(session, WIDTH))
    return Correlated(session, start_sender(session, WIDTH, is_odd))


def new_pads(session: Session, length: int, secret: Words | None) -> Pads:
    """For one use of some transfers. Every `Pads` is made here, so no two have the same seed."""
    return Pads(session.next_seed("pads"), length, secret)


def _start_on_the_curve(session: Session) -> "Correlated":
    channel = session.channel
    seed = session.next_seed("base transfers")
    if not session.initiating:
        sender = base_ot.Sender()
        channel.send_array(BASE_OFFER, sender.offer)
        replies = channel.receive_array(BASE_REPLIES, (WIDTH, POINT_BYTES), np.uint8)
        return Correlated(session, ReceiverKeys(*sender.keys(seed, replies)))
    secret, choices = _fresh_secret(WIDTH, is_odd=False)
    offer = channel.receive_array(BASE_OFFER, (POINT_BYTES,), np.uint8)
    replies, keys = base_ot.choose(seed, offer, choices)
    channel.send_array(BASE_REPLIES, replies)
    return Correlated(session, SenderKeys(secret, keys))


def _fresh_secret(width: int, is_odd: bool) -> tuple[Words, Bytes]:
    """The secret as words, and as bits."""
    secret = Stream.fresh().words(width // 64)
    secret[0] |= np.uint64(is_odd)
    return secret, np.unpackbits(secret.view(np.uint8), bitorder="little")


def _keys(seed: bytes, rows: Words) -> list[bytes]:
    return [derive(seed, "base transfer", index, row.tobytes()) for index, row in enumerate(rows)]


class Correlated:
    """One end of an extension. For each of its bits, the chooser gets the other's key ⊕ bit·secret.

    The keys come from streams that never restart, and each is handed out once. The chooser's
    message stays in columns, which saves it a transposition.
    """

    def __init__(self, session: Session, base: ReceiverKeys | SenderKeys) -> None:
        self._session = session
        self._chooses = isinstance(base, ReceiverKeys)
        if isinstance(base, ReceiverKeys):
            base_keys = base.zeros + base.ones
        else:
            base_keys = base.chosen
            self.secret = base.secret
            bits = np.unpackbits(base.secret.view(np.uint8), bitorder="little")
            self._secret_columns = -bits.astype(np.uint64)[:, None]
        self._streams = [Stream(key) for key in base_keys]
        self._batch = _FIRST_BATCH
        self._columns = np.empty((WIDTH, 0), np.uint64)
        self._keys = np.empty((0, 2), np.uint64)

    def pads(self, length: int) -> Pads:
        """For one more use of transfers from this extension, with so many words in a pad."""
        return new_pads(self._session, length, None if self._chooses else self.secret)

    def transfer(self, bits: Private[Array], count: int) -> Words:
        """This side's key of each of `count` new transfers. The bits are the chooser's."""
        if self._chooses == (bits is None):
            raise ValueError("the chooser, and no other, must give the bits")
        channel = self._session.channel
        words = -(-count // 64)
        if words > self._columns.shape[1]:
            self._columns = extension.columns(self._streams, max(count, self._batch))
            self._batch = min(4 * self._batch, _LARGEST_BATCH)
            if self._chooses:
                zeros, ones = np.split(self._columns, 2)
                self._keys = extension.transpose(zeros)
                self._columns = zeros ^ ones
        columns = self._columns[:, :words]
        self._columns = self._columns[:, words:]
        if bits is None:
            choices = channel.receive_array(MASKED_CHOICES, columns.shape, np.uint64)
            return extension.transpose(columns ^ (choices & self._secret_columns))[:count]
        padded = np.zeros(64 * words, bool)
        padded[:count] = bits.reshape(-1)
        codes = np.packbits(padded, bitorder="little").view(np.uint64)
        channel.send_array(MASKED_CHOICES, columns ^ codes)
        keys = self._keys[:count]
        self._keys = self._keys[64 * words :]
        return keys
