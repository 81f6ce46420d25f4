import numpy as np
import pandas as pd
import pytest
import scorecard
from fitted import cases
from scipy import stats

from fedscreen.stats import chance


@pytest.mark.parametrize("df", [1, 2, 9, 30, 127])
def test_the_chi_squared_tail_is_scipys(df):
    for statistic in (0.01, df, 3 * df + 20, 2000):
        assert chance.chi_squared_tail(statistic, df) == pytest.approx(stats.chi2.sf(statistic, df))


def test_on_exact_counts_the_test_for_noise_is_scipys_g_test():
    values, label = map(pd.Series, cases({0: (300, 30), 1: (200, 35), 2: (40, 2)}))
    found = chance.no_relation(np.array([300, 200, 40]), np.array([30, 35, 2]), np.zeros(3))
    assert found == pytest.approx(scorecard.p_value(values, label))


@pytest.mark.parametrize(("freedom", "candidates"), [(1, 10), (5, 200), (30, 1)])
def test_random_columns_pass_the_entry_bar_about_once_in_forty(freedom, candidates):
    passing = candidates * stats.chi2.sf(chance.entry_bar(freedom, candidates), freedom)
    assert 1 / 60 < passing < 1 / 38
