import math
from fractions import Fraction

import numpy as np
import pytest

from fedscreen.crypto import cuckoo
from fedscreen.errors import FedscreenError


def test_each_layout_gives_every_bucket_one_position_of_a_stripe():
    first, second = (cuckoo.buckets_of(bytes(32), number, 320) for number in (0, 1))
    assert np.array_equal(np.sort(first), np.arange(960).reshape(3, -1))
    assert np.mean(first == second) < 0.02 and np.mean(first[0] == first[1] - 320) < 0.02


def test_the_bound_is_the_stated_sum():
    exact = sum(
        math.comb(300, k) * math.comb(600, k - 1) * Fraction(k - 1, 600) ** (3 * k)
        for k in range(4, 301)
    )
    assert cuckoo.failure(300, 200) == pytest.approx(float(exact), rel=1e-9)


@pytest.mark.parametrize(("wanted", "stripe"), [(4, 2), (6, 3), (9, 5)])
def test_where_failures_can_be_counted_they_are_within_the_bound(wanted, stripe):
    """Each position is in a stripe of its own, so that any two can meet."""
    trials = 1500
    failures = 0
    for trial in range(trials):
        seed = trial.to_bytes(32)
        options = np.array([cuckoo.buckets_of(seed, n, stripe)[:, 0] for n in range(wanted)])
        try:
            found = cuckoo.match(options, stripe)
        except FedscreenError:
            failures += 1
        else:
            assert len(set(found)) == wanted and (options == found[:, None]).any(axis=1).all()
    assert failures / trials <= cuckoo.failure(wanted, stripe) < 1


def test_a_position_with_no_bucket_is_an_error():
    with pytest.raises(FedscreenError, match="found no bucket"):
        cuckoo.match(np.tile([0, 64, 128], (4, 1)), 64)
