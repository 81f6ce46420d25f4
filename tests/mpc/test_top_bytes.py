import numpy as np
import pytest
from parties import Transcript, protocol

from fedscreen.link.steps import Step
from fedscreen.mpc import (
    top_bytes,
)

CUT = Step("cut", "initiator", "some words")


@pytest.mark.parametrize("size", range(1, 9))
def test_words_cut_to_their_top_bytes_are_rounded_and_that_much_shorter(size):
    words, wire = np.random.default_rng(0).integers(0, 2**64, (50, 40), np.uint64).T, Transcript()
    _, found = protocol(
        lambda session: top_bytes.send(session.channel, CUT, words, size),
        lambda session: top_bytes.receive(session.channel, CUT, words.shape, size),
        wire,
    )
    errors = (found - words).view(np.int64)
    assert len(wire.payload("cut")) == size * words.size
    assert np.abs(errors).max() <= 2 ** (64 - 8 * size) // 2
    assert size == 8 or errors.std() == pytest.approx(top_bytes.noise(size), rel=0.05)
