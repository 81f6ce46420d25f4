import numpy as np
import oracle
import pytest

from fedscreen.stats import bins, drift

ROWS = np.array([300, 300, 300, 100])
BINS = bins.described(["value"] * 3 + ["missing"], [None] * 4, ROWS)


@pytest.mark.parametrize(
    ("shares", "is_ordered", "text"),
    [
        ([0.2, 0.2, 0.2, 0.4], True, "blanks rose from 10% to 40%"),
        ([0.1, 0.3, 0.5, 0.1], True, "values moved up"),
        ([0.5, 0.3, 0.1, 0.1], True, "values moved down"),
        ([0.15, 0.6, 0.15, 0.1], True, "bin 2 went from 30% to 60%"),
        ([None, 0.45, 0.45, 0.1], False, "bin 1 went from 30% to almost no rows"),
    ],
)
def test_the_cause_is_what_moved_most_rows(shares, is_ordered, text):
    assert drift.cause(BINS, ROWS, shares, is_ordered).text == text


def test_a_bin_that_shows_no_share_gets_the_rest_of_the_psi():
    psi = oracle.divergence(ROWS, [0, 450, 450, 100])
    parts = drift.psi_parts(ROWS, [None, 0.45, 0.45, 0.1], psi)
    assert parts[1:] == [0.061, 0.061, 0] and sum(parts) == pytest.approx(psi, abs=0.002)
