import numpy as np
import oracle
import pytest
from scipy import stats

from fedscreen.crypto.randomness import Stream

KEY = bytes(range(32))


def test_samplers_have_the_stated_distributions():

    stream, size = Stream(KEY), 1_000_000
    values, counts = np.unique(stream.ternary(size), return_counts=True)
    assert values.tolist() == [-1, 0, 1] and stats.chisquare(counts).pvalue > 1e-3
    noise = stream.noise(size)
    expected = np.diff([0, *stats.binom.cdf(np.arange(9, 33), 42, 0.5), 1])
    assert stats.chisquare(np.bincount(noise.clip(-12, 12) + 12), expected * size).pvalue > 1e-3
    assert noise.var() == pytest.approx(10.5, rel=0.01)
    rounded = stream.round(np.full(size, -0.3), 4)
    assert set(rounded) == {-2, -1} and rounded.mean() == pytest.approx(-1.2, abs=0.002)
    assert oracle.looks_uniform(stream.words(size).tobytes())


def test_the_stream_is_aes_256_in_counter_mode():
    assert Stream(bytes(32)).bytes(16).tobytes().hex() == "dc95c078a2408989ad48a21492842087"


def test_skipping_words_goes_on_in_the_same_stream():
    assert np.array_equal(Stream(KEY, 3, skipped_words=6).words(4), Stream(KEY, 3).words(10)[6:])
    with pytest.raises(ValueError, match="whole block"):
        Stream(KEY, skipped_words=1)
