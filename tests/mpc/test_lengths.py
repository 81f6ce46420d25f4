import numpy as np
import pytest
from dealing import compute, deal, value
from parties import Transcript
from views import protected

from fedscreen.crypto import residues
from fedscreen.mpc import lengths


def vectors(counts):
    rng = np.random.default_rng(0)
    return [rng.integers(-(2**50), 2**50, count).astype(object) for count in counts]


@pytest.mark.parametrize("counts", [[], [1, 3], [90] * 35, [2, 400, 1, 300, 7, 399]])
def test_runs_have_their_exact_lengths_at_the_estimated_cost(counts):
    runs = vectors(counts)
    counts = np.array(counts, np.int64)
    transcript = Transcript()
    x = deal([entry for run in runs for entry in run])
    shares = compute(lambda a, x: lengths.of_runs(a, x, counts), x, transcript=transcript)
    assert value(shares) == [run.dot(run) for run in runs]
    assert len(transcript.everything()) == pytest.approx(lengths.traffic(counts), abs=20_000)


@protected
def test_vectors_in_turn_open_only_under_masks_of_their_own(is_protected, monkeypatch):
    (vector,) = vectors([5])
    dealt = deal(vector)
    if not is_protected:
        monkeypatch.setattr(residues, "uniform", lambda *shape: np.ones((16, *shape), np.int64))

    def operation(arithmetic, x):
        in_turn = lengths.Lengths(arithmetic, np.array([5, 5]))
        return in_turn.of_next(x), in_turn.of_next(x)

    transcript = Transcript()
    for shares in zip(*compute(operation, dealt, transcript=transcript), strict=True):
        assert value(shares) == [vector.dot(vector)]
    first, second = (
        np.frombuffer(transcript.payload("masked values", role), np.uint8).reshape(2, 16, 5)
        for role in ("initiator", "participant")
    )
    once, again = (residues.join(residues.reduce(e)) for e in first.astype(int) + second)
    assert all(2**90 < gap < residues.M - 2**90 for gap in abs(once - again)) == is_protected
