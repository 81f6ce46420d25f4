import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from parties import protocol

from fedscreen.protocols import stability_index as psi_protocol
from fedscreen.stats.divergence import Histogram


@st.composite
def histogram_pairs(draw):
    size = draw(st.sampled_from([2, 3, 12, 127, 128]))
    counts = st.lists(st.sampled_from([0, 0, 0, 1, 9, 1000, 10**6]), min_size=size, max_size=size)
    pair = np.array([draw(counts), draw(counts)])
    pair[0, 0] += 50
    pair[1, draw(st.sampled_from([0, -1]))] += 50
    return pair


def through_protocol(pairs):
    expected, actual = (
        [(Histogram.of(rows), rows == 0) for rows in side] for side in zip(*pairs, strict=True)
    )
    found = protocol(
        lambda s: psi_protocol.initiate(s, expected, 6),
        lambda s: psi_protocol.participate(s, actual, 6),
    )[0]
    assert found == pytest.approx([oracle.divergence(*pair) for pair in pairs], abs=1e-5, rel=0)


@given(st.lists(histogram_pairs(), min_size=1, max_size=8))
def test_random_histograms(pairs):
    through_protocol(pairs)


def test_the_grossest_drifts_in_several_batches():
    first, last, spread = np.eye(128, dtype=int)[0], np.eye(128, dtype=int)[-1], np.ones(128, int)
    sides = [first * 50, last * 130_000_000, spread, spread * 1_000_000, first * 130_000_000]
    through_protocol([(e, a) for e in sides for a in sides] * 12)


def test_many_small_histograms():
    through_protocol(list(np.random.default_rng(0).integers(25, 500, (2500, 2, 2))))
