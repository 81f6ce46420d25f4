import numpy as np
import oracle
import pytest

from fedscreen.privacy import digits


@pytest.mark.parametrize("places", [1, 2, 3])
def test_bisection_finds_the_rounded_vif(places):
    vifs = np.append(10 ** np.random.default_rng(0).uniform(0, 4, 500), [1, 1.5, 9.95, 99.95, 9999])
    search = digits.Bisection(np.full(len(vifs), places), is_over=np.zeros(len(vifs), bool))
    for stride in digits.strides(10_000):
        search.climb(stride, vifs >= search.edges(stride))
    expected = [oracle.rounded(vif, places, rows=300_000) for vif in vifs]
    assert search.vifs().tolist() == pytest.approx(expected, rel=1e-12)
    assert [digits.rounded(vif, places, 10_000) for vif in vifs] == expected


def test_nothing_is_asked_of_a_vif_that_is_over_or_has_no_digits():
    search = digits.Bisection(np.array([0, 3, 3]), is_over=np.array([False, True, False]))
    assert np.isinf(search.edges(4)).tolist() == [True, True, False]
    assert search.vifs()[1] == np.inf


@pytest.mark.parametrize(
    ("support", "rows", "allowed"),
    [(1e5, 2999, 1), (99, 3000, 1), (100, 3000, 2), (9999, 10**6, 2), (10_000, 10**6, 3)],
)
def test_digits_follow_the_support_and_the_rows(support, rows, allowed):
    assert digits.allowed(support, rows) == allowed
