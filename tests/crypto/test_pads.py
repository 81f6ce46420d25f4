import numpy as np
import pytest

from fedscreen.crypto.pads import Pads, accept, offer
from fedscreen.crypto.randomness import Stream

KEY = bytes(range(32))


def transfers(length, count=40):
    """Both ends of some correlated transfers, and the chooser's bits."""
    stream = Stream(KEY)
    keys = stream.words(count, 2)
    secret = stream.words(2)
    bits = stream.words(count, 1) & np.uint64(1)
    return Pads(KEY, length, secret), keys, Pads(KEY, length, None), keys ^ (bits * secret), bits


@pytest.mark.parametrize("length", [1, 2, 7])
def test_the_shares_add_up_to_bit_times_value(length):
    sender, keys, chooser, chosen_keys, bits = transfers(length)
    values = Stream(KEY, 1).words(len(keys), length)
    corrections, kept = offer(sender.both(keys, 5), values)
    assert np.array_equal(
        accept(chooser.chosen(chosen_keys, 5), bits, corrections) + kept, bits * values
    )


def test_a_pad_follows_from_its_number_and_equal_keys_give_distinct_pads():
    sender, keys, *_ = transfers(5)
    keys[:] = keys[0]
    pads = np.array(sender.both(keys, 0))
    assert len(np.unique(pads)) == pads.size
    assert np.array_equal(sender.for_one(keys[7:9], 7), pads[1, 7:9])


def test_the_chooser_has_only_one_pad():
    _, _, chooser, keys, _ = transfers(1)
    with pytest.raises(ValueError, match="only the sender"):
        chooser.both(keys, 0)
