import numpy as np
import pytest

from fedscreen.crypto import one_of_many
from fedscreen.crypto.extension import ReceiverKeys, SenderKeys
from fedscreen.crypto.one_of_many import Chooser, Sender
from fedscreen.crypto.randomness import Stream, fresh_key


def dealt(messages):
    width = one_of_many.width(messages)
    pairs = [[fresh_key() for _ in range(width)] for _ in range(2)]
    secret = Stream.fresh().words(width // 64)
    bits = np.unpackbits(secret.view(np.uint8), bitorder="little")
    chosen = [pairs[bit][index] for index, bit in enumerate(bits)]
    seed = fresh_key()
    return Chooser(ReceiverKeys(*pairs), seed), Sender(SenderKeys(secret, chosen), seed)


@pytest.mark.parametrize("messages", [1, 2, 256, 257, 70_000])
def test_the_chooser_has_the_key_of_its_message_and_of_no_other(messages):
    chooser, sender = dealt(messages)
    choices = np.append(np.random.default_rng(0).integers(0, messages, 20), [0, messages - 1])
    sent, keys = chooser.choose(3, choices)
    of_messages = sender.keys(3, sent)[:, None] ^ sender.offsets(np.arange(messages))
    is_known = (of_messages == keys[:, None]).all(axis=2)
    assert np.array_equal(is_known, np.arange(messages) == choices[:, None])


def test_any_two_codes_differ_in_128_bits():
    numbers = np.append(np.arange(600), [2**16, 2**16 + 1])
    codes = one_of_many.codes(numbers, one_of_many.width(2**16 + 2))
    distances = np.bitwise_count(codes[:, None] ^ codes).sum(axis=2)
    assert distances[~np.eye(len(codes), dtype=bool)].min() == 128


def test_condensing_keeps_nearly_all_of_those_bits():
    def rank(rows):
        basis = []
        for row in rows:
            for known in basis:
                row = min(row, row ^ known)
            basis += [row] if row else []
        return len(basis)

    units = np.packbits(np.eye(256, dtype=bool), axis=1, bitorder="little").view(np.uint64)
    images = one_of_many._condensed(fresh_key(), units)
    codes = one_of_many.codes(np.arange(1, 32), 256)
    ranks = [
        rank(int.from_bytes(image.tobytes()) for image in images[(units & code).any(axis=1)])
        for code in codes
    ]
    assert min(ranks) >= 123 and np.mean(ranks) > 126.5
