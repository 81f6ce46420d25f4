"""Three public layouts of positions into buckets, and a bucket of its own for each wanted position.

Each layout has m buckets. The positions are cut into stripes of m, and each layout deals every
stripe out by a random permutation of its own. So a bucket holds one position of every stripe, and
a position is in three buckets.

By Hall's theorem, n positions can each have their own bucket unless some k of them have all their
buckets among k - 1. Each needs one in every layout, so k ≥ 4. In a layout, k positions all fall in
j given buckets with a chance of at most (j/m)^k, and over the three that is greatest if the j are
equal. So, whichever positions are wanted,

    chance of failure ≤ Σ C(n, k) · C(3m, k - 1) · ((k - 1) / 3m)^3k,     over k from 4 to n

`stripe` makes m so large that this sum is small enough: 3m is about 3·n at 300, and 1.6·n from
5,000 up. The permutations come from sorting random words, and ties make none of them likelier than
exp(m³/2^64) times its due. Over 2^27 positions that is under 2 in all, which `stripe` allows for.
"""

import math
from functools import cache

import numpy as np

from fedscreen.arrays import Ints
from fedscreen.crypto.randomness import Stream
from fedscreen.errors import FedscreenError

LAYOUTS = 3
MOST_WANTED = 1 << 17  # and a little padding, so that m stays under 2^17
_STEP = 64  # m is a multiple of this
_TIES = 2


@cache
def stripe(wanted: int, risk: float) -> int:
    """The buckets in each layout, with which a matching fails with a chance under `risk`."""
    steps = wanted // 2 // _STEP + 1
    while _TIES * failure(wanted, steps * _STEP) >= risk:
        steps += steps // 50 + 1
    return steps * _STEP


def failure(wanted: int, stripe: int) -> float:
    """The sum above, or 1 if a term reaches that."""
    buckets = LAYOUTS * stripe
    log_factorials = np.cumsum(np.log(np.arange(buckets + 1).clip(1)))
    k = np.arange(LAYOUTS + 1, wanted + 1)
    ways = log_factorials[wanted] - log_factorials[k] - log_factorials[wanted - k]
    ways += log_factorials[buckets] - log_factorials[k - 1] - log_factorials[buckets - k + 1]
    terms = ways + LAYOUTS * k * np.log((k - 1) / buckets)
    return min(math.fsum(np.exp(terms.clip(max=0))), 1)


def buckets_of(seed: bytes, number: int, stripe: int) -> Ints:
    """Layouts × the positions of this stripe. Buckets are numbered across the layouts."""
    # A word's low bits are its index, so that any way of sorting gives the same order.
    low = np.uint64((1 << (stripe - 1).bit_length()) - 1)
    words = Stream(seed, number).words(LAYOUTS, stripe) & ~low
    words |= np.arange(stripe, dtype=np.uint64)
    words.sort()
    words &= low
    return words.view(np.int64) + stripe * np.arange(LAYOUTS)[:, None]


def match(options: Ints, stripe: int) -> Ints:
    """From the buckets of each wanted position, as positions × layouts, to one for each."""
    from scipy.sparse import csgraph, csr_array  # it is slow to load

    ends = np.arange(0, options.size + 1, LAYOUTS, dtype=np.int32)
    edges = np.ones(options.size, bool), options.ravel().astype(np.int32), ends
    graph = csr_array(edges, shape=(len(options), LAYOUTS * stripe))
    buckets: Ints = csgraph.maximum_bipartite_matching(graph, perm_type="column")
    if (buckets < 0).any():
        raise FedscreenError("A matched row found no bucket, a rare chance. Run the job again.")
    return buckets
