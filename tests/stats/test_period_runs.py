import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fedscreen.stats import period_runs


@settings(max_examples=200)
@given(st.lists(st.sampled_from([0, 1, 120, 299, 300, 400]), min_size=1, max_size=7))
def test_every_run_of_periods_has_300_people(sizes):
    period = np.repeat(np.arange(len(sizes)), sizes)
    runs, run = period_runs.pool(period, np.arange(len(period)), 10)
    assert len(runs) <= period_runs.most_runs(len(sizes), sum(sizes))
    assert np.all(np.bincount(run[run >= 0]) >= 300) and (sum(sizes) < 300 or run.min() == 0)


def test_a_short_period_takes_in_the_next_and_a_short_last_one_joins_the_one_before():
    assert period_runs.pool_sizes(np.array([55, 330, 430, 300, 9])) == [(0, 1), (2, 2), (3, 4)]


def test_a_person_counts_once_in_a_run():
    runs, run = period_runs.pool(np.repeat([0, 1], 200), np.r_[0:200, 100:300], 10)
    assert runs == [(0, 1)] and np.flatnonzero(run < 0).tolist() == list(range(200, 300))
