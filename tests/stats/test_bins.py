"""One sample's bins, applied to another, as `stability` does."""

import numpy as np
import oracle
import pytest
from fitted import column
from parties import repeated

from fedscreen.results.features import Extent
from fedscreen.stats import bins, divergence
from fedscreen.stats.divergence import Histogram

BLANK = np.nan
TENS = np.repeat(np.arange(1, 101), 10)
HALVES = repeated((1, 500), (2, 500))
LEVELS = repeated(("A", 500), ("B", 500))


def psi(expected, actual, count=10):
    definition = bins.learn(column(expected), count, ())
    assigned = [definition.assign(column(side), is_tolerant=True) for side in (expected, actual)]
    rows = [np.bincount(some, minlength=definition.size) for some in assigned]
    return divergence.total(*map(Histogram.of, rows))[0]


@pytest.mark.parametrize(
    ("expected", "actual", "count", "answer"),
    [
        (HALVES, repeated((1, 1000)), 10, 3.79700),
        (repeated((0, 900), (1, 100)), repeated((0, 600), (1, 400)), 10, 0.53753),
        (repeated((0, 1000)), repeated((0, 500), (1, 500)), 10, 3.79700),
        (TENS, TENS + 20, 2, 0.16946),
        (TENS, TENS + 20, 4, 0.43944),
        (HALVES[50:-50] + [BLANK] * 100, HALVES[::2] + [BLANK] * 500, 10, 0.87889),
        (HALVES, repeated((BLANK, 1000)), 10, 14.49795),
        (LEVELS, repeated((BLANK, 1000)), 10, 14.49795),
        (LEVELS, repeated(("A", 400), ("B", 400), ("C", 200)), 10, 1.23993),
        (repeated((1, 15000), (2, 15000)), repeated((1, 150), (2, 150)), 10, 0),
    ],
)
def test_small_cases(expected, actual, count, answer):
    assert psi(expected, actual, count) == pytest.approx(answer, abs=5e-6)


@pytest.mark.parametrize(
    "values", [np.arange(1, 6) / 7, np.arange(30) / 30, np.arange(1, 6) / 10, np.arange(30) / 100]
)
def test_the_way_a_number_is_stored_is_no_drift(values):
    exact = np.tile(values, 30)
    copies = [[float(f"{v:.15g}") for v in exact]]
    if np.array_equal(exact, exact.round(2)):
        copies += [exact.astype("f4"), exact.astype("f4").astype("f8")]
    for copy in copies:
        assert psi(exact, copy) == psi(copy, exact) == 0


@pytest.mark.parametrize("base", [10**14, 10**15 + 10])
def test_large_whole_numbers_stay_apart(base):
    expected = repeated((base + 1, 900), (base + 2, 100))
    actual = repeated((base + 1, 100), (base + 2, 900))
    assert psi(expected, actual) == pytest.approx(oracle.divergence([900, 100], [100, 900]))
    definition = bins.learn(column(expected), 10, ())
    labels = bins.labels(definition.kinds(), definition.extents())
    assert labels == [str(base + 1), str(base + 2), "other", "missing"]


@pytest.mark.parametrize(("shift", "is_same"), [(0.001, True), (0.0074, True), (0.0076, False)])
def test_a_number_near_a_known_value_joins_its_bin(shift, is_same):
    rates = np.tile([4.35, 4.75, 4.9, 5.5], 150)
    assert (psi(rates, rates + shift) == 0) == is_same


def test_a_level_called_missing_is_told_from_the_blanks():
    extents = [Extent(level='"missing"'), Extent(level="missing"), None]
    labels = bins.labels(["value", "value", "missing"], extents)
    assert labels == ['"missing"', '""missing""', "missing"]


@pytest.mark.parametrize(("lowest", "label"), [(0, "stable"), (0.1, "watch"), (0.2501, "shifted")])
def test_bands(lowest, label):
    assert divergence.band(lowest, False) == label
    assert divergence.band(lowest, True) == "small-sample"
