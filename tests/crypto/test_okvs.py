import math

import numpy as np
import pytest

from fedscreen.config.limits import MAX_ROWS
from fedscreen.crypto import okvs
from fedscreen.crypto.randomness import Stream
from fedscreen.errors import FedscreenError
from fedscreen.protocols.match import alignment


@pytest.mark.parametrize(("keys", "rows"), [(0, 3116), (2000, 3116), (2700, 3116), (40, 47)])
def test_the_store_holds_every_key_even_where_peeling_fails(keys, rows):
    stream = Stream(bytes(32))
    picks, values = okvs.picks(bytes(32), stream.words(keys, 2), rows), stream.words(keys, 8)
    assert bool(len(okvs._peel(picks.sparse, rows)[1])) == (keys > 0.82 * rows)
    assert np.array_equal(okvs.Lookup(okvs.encode(picks, values, rows))(picks), values)


def test_a_store_that_cannot_be_filled_is_an_error():
    stream = Stream(bytes(32))
    with pytest.raises(FedscreenError, match="did not fit"):
        okvs.encode(okvs.picks(bytes(32), stream.words(48, 2), 47), stream.words(48, 8), 47)


@pytest.mark.parametrize("keys", [10, 1000, 2363, 2400, 10_000, 140_000])
def test_the_store_fails_with_a_chance_under_two_to_the_minus_forty(keys):
    """k keys pick each of t rows an even number of times with chance ≤ k!·cosh(z)^t / (z·t)^k."""
    t, k = okvs.third(keys), np.arange(2, keys + 1, 2)
    log_factorials = np.cumsum(np.log(np.arange(keys + 1).clip(1)))
    z = np.sqrt(k / t)[:, None] * np.linspace(1, 1.6, 25)
    even = log_factorials[k] + (t * np.log(np.cosh(z)) - k[:, None] * np.log(z * t)).min(axis=1)
    pairings = log_factorials[k] - log_factorials[k // 2] - k / 2 * math.log(2 * t)
    sets = log_factorials[keys] - log_factorials[k] - log_factorials[keys - k]
    expected = np.exp(sets + 3 * np.minimum(even, pairings)).sum()
    most_partitions = MAX_ROWS / alignment.PARTITION_IDS
    assert expected < 0.003 and most_partitions * expected / 2**okvs.DENSE_ROWS < 2**-42
