import numpy as np
import oracle
import pytest

from fedscreen.crypto import ring, rlwe
from fedscreen.crypto.randomness import Stream
from fedscreen.crypto.reply import Replies
from fedscreen.crypto.ring import N

KEY = bytes(range(32))


def secrets_of(replies):
    """a_0·u + e' of each reply."""
    zeros = np.zeros((len(replies.numbers), N), np.uint64)
    return replies.hide_r(zeros, is_conjugated=False)


def test_a_reply_adds_a_ring_lwe_sample():
    replies = Replies(KEY, KEY, range(2))
    for hidden, u in zip(secrets_of(replies), replies._u, strict=True):
        noise = (hidden - oracle.ring_product(rlwe.public_polynomial(KEY, 0), u)).view(np.int64)
        assert set(u) == {-1, 0, 1} and 0.6 < np.mean(u != 0) < 0.73
        assert np.abs(noise).max() <= 21 and 9.5 < noise.var() < 11.5


def test_secrets_follow_from_the_number_alone_and_no_two_numbers_share_any():
    replies = Replies(KEY, KEY, range(6))
    apart = [secrets_of(replies[start : start + 2]) for start in (0, 2, 4)]
    assert np.array_equal(np.vstack(apart), secrets_of(replies))
    assert np.abs(np.corrcoef(replies._u.reshape(24, -1)) - np.eye(24)).max() < 0.2


@pytest.mark.parametrize("limbs", [2, 4])
@pytest.mark.parametrize("is_conjugated", [False, True])
def test_words_and_spectra_are_hidden_alike(limbs, is_conjugated):
    replies = Replies(KEY, KEY, range(3))
    r = Stream(KEY).words(3, N)
    of_spectra = replies.hide_r(ring.forward_words(r, limbs), is_conjugated=is_conjugated)
    assert np.array_equal(of_spectra, replies.hide_r(r, is_conjugated=is_conjugated))


def test_two_replies_cannot_have_one_number():
    with pytest.raises(ValueError, match="number of its own"):
        Replies(KEY, KEY, range(1)).hide_r(np.zeros((2, N), np.uint64), is_conjugated=False)
