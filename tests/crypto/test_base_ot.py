import numpy as np
import pytest
from nacl.bindings import crypto_core_ed25519_add

from fedscreen.crypto import base_ot
from fedscreen.errors import ProtocolError

KEY = bytes(range(32))


def test_base_transfers_give_the_chosen_key_only():
    sender, choices = base_ot.Sender(), np.array([0, 1, 1, 0], np.uint8)
    replies, chosen = base_ot.choose(KEY, sender.offer, choices)
    pairs = list(zip(*sender.keys(KEY, replies), strict=True))
    assert chosen == [pair[choice] for pair, choice in zip(pairs, choices, strict=True)]
    assert len({key for pair in pairs for key in pair}) == 8


@pytest.mark.parametrize(
    "flaw", ["identity", "small order", "off curve", "mixed order", "not canonical"]
)
def test_bad_points_are_refused(flaw):

    order_two = (2**255 - 20).to_bytes(32, "little")
    point = {
        "identity": (1).to_bytes(32, "little"),
        "small order": order_two,
        "off curve": (2).to_bytes(32, "little"),
        "mixed order": crypto_core_ed25519_add(base_ot.Sender().offer.tobytes(), order_two),
        "not canonical": b"\xff" * 32,
    }[flaw]
    array = np.frombuffer(point, np.uint8)
    with pytest.raises(ProtocolError):
        base_ot.choose(KEY, array, np.zeros(1, np.uint8))
    with pytest.raises(ProtocolError):
        base_ot.Sender().keys(KEY, array[None])
