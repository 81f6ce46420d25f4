import itertools

import numpy as np
import pytest
import scorecard
from hypothesis import given, settings
from hypothesis import strategies as st

from fedscreen.stats import optimal_bins
from fedscreen.stats.divergence import Histogram


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(st.integers(1, 400), st.sampled_from([0, 3, 10, 29, 30, 60, 200])),
        min_size=1,
        max_size=8,
    ),
    st.integers(1, 8),
    st.sampled_from([30, 5000]),
)
def test_bins_equal_a_search_of_every_merge(fine, most, apart):
    (goods, bads), count = np.sum(fine, axis=0) + apart, len(fine)
    inner = (c for size in range(most) for c in itertools.combinations(range(1, count), size))
    scores = [
        scorecard.score(scorecard.runs_of(fine, (0, *cuts, count)), goods, bads) for cuts in inner
    ]
    runs = (
        Histogram.of(np.append(rows, apart)).runs(np.arange(count)) for rows in np.transpose(fine)
    )
    edges = optimal_bins.best_edges(*runs, most)
    if any(score is not None for score in scores):
        best = max(score for score in scores if score is not None)
        assert scorecard.score(scorecard.runs_of(fine, edges), goods, bads) == pytest.approx(
            best, abs=1e-12
        )
    assert len(edges) <= most + 1 and (edges == [0, count] or scores != [None] * len(scores))
