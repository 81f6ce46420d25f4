import numpy as np
import pytest
from parties import Transcript, protocol

from fedscreen.mpc import pair_lookup


@pytest.mark.parametrize("length", [2, 32, 128])
def test_the_shares_add_up_to_each_pairs_entry(length, monkeypatch):
    monkeypatch.setattr(pair_lookup, "_TASK_ENTRIES", 1 << 16)
    rng = np.random.default_rng(0)
    table = rng.integers(-(2**15), 2**15, (70, length))
    xs = rng.integers(0, 70, 5_001)
    ys = rng.integers(0, length, 5_001, np.uint8)
    transcript = Transcript()
    ours, theirs = protocol(
        lambda session: pair_lookup.initiate(session, table, xs, ""),
        lambda session: pair_lookup.participate(session, length, ys, ""),
        transcript,
    )
    assert np.array_equal((ours + theirs).view(np.int16), table[xs, ys])
    expected = pair_lookup.traffic(5_001, length)
    assert len(transcript.everything()) == pytest.approx(expected, abs=15_000)
