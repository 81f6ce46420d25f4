"""Base transfers over the link, which start an extension for alignment or for shares."""

import numpy as np

from fedscreen.crypto import base_ot
from fedscreen.crypto.base_ot import POINT_BYTES
from fedscreen.crypto.extension import ReceiverKeys, SenderKeys
from fedscreen.crypto.randomness import Stream
from fedscreen.mpc.session import Session


def start_receiver(session: Session, width: int) -> ReceiverKeys:
    seed, sender = session.next_seed("base transfers"), base_ot.Sender()
    session.channel.send_array("base offer", sender.offer)
    replies = session.channel.receive_array("base replies", (width, POINT_BYTES), np.uint8)
    return ReceiverKeys(*sender.keys(seed, replies))


def start_sender(session: Session, width: int) -> SenderKeys:
    seed, secret = session.next_seed("base transfers"), Stream.fresh().words(width // 64)
    offer = session.channel.receive_array("base offer", (POINT_BYTES,), np.uint8)
    choices = np.unpackbits(secret.view(np.uint8), bitorder="little")
    replies, keys = base_ot.choose(seed, offer, choices)
    session.channel.send_array("base replies", replies)
    return SenderKeys(secret, keys)
