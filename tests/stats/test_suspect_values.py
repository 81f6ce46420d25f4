import numpy as np
import pytest

from fedscreen.stats import suspect_values

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("usual", "added", "codes"),
    [
        (RNG.integers(50, 95, 570), [-9] * 30, [-9]),
        (RNG.poisson(0.4, 591), [96] * 4 + [98] * 5, [96, 98]),
        (-RNG.integers(1, 9000, 500), [365243] * 100, [365243]),
        (RNG.integers(0, 80, 360), [-9] * 40 + [-7] * 200, [-9, -7]),
        (RNG.integers(0, 990, 600), [999] * 20, [999]),
        (RNG.integers(5000, 6000, 300), [0] * 300, []),
        (RNG.poisson(2, 600), [], []),
        (np.exp(RNG.normal(9, 2, 600)).round(), [], []),
        (RNG.choice([1, 2, 3, 4, 5, 6, 12, 18, 24], 600), [], []),
        (RNG.integers(-2, 9, 600), [], []),
        ([], [7] * 30, []),
        ([], [], []),
    ],
)
def test_likely_codes(usual, added, codes):
    assert suspect_values.likely_codes(np.append(usual, added).astype(float)) == codes


def test_only_values_beyond_a_gap_are_fenced_off():
    usual = np.linspace(-1, 1, 999)
    assert suspect_values.fence(usual, 0.01) is None
    low, high = suspect_values.fence(np.append(usual, 1e9), 0.01)
    assert -10 < low <= -1 and 1 <= high < 10
