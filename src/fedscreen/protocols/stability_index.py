"""The population stability index of two private histograms, opened to the initiator alone.

The initiator holds the expected ratios e, and the participant the actual ratios a. For one bin,

    (a - e)·(ln a - ln e) = u·v     u = (e·ln e, -ln e, -e, 1)     v = (1, a, ln a, a·ln a)

so a PSI is one inner product of two private vectors, and no logarithm is taken on shares. The
encrypted product turns it into two additive shares, and a circuit opens their sum, rounded exactly.
What the participant's noise adds on average comes off its a·ln a.

A bin that is rare on both sides must add nothing, though neither knows the other's rare bins.
So u is followed by -u, and v by v, each masked to its owner's rare bins.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fedscreen.arrays import Array, Bools, Floats, Ints, Words
from fedscreen.crypto.ring import N
from fedscreen.errors import ProtocolError
from fedscreen.mpc import product
from fedscreen.mpc.comparison import InWords, Window, comparer_of
from fedscreen.mpc.session import Session
from fedscreen.stats.divergence import Histogram

Side = tuple[Histogram, Bools]  # and which of its bins are rare

# The product holds values under 64. With this many rows in each histogram a PSI is under 60.
LEAST_ROWS = 50
_MOST = 60
_BITS = 57
_BALANCE = np.array([[1], [64], [1], [64]])  # moves precision to where v is rounded
_ENTRIES = 8  # for each bin
_BATCH_BINS, _BATCH_PAIRS = 1 << 14, 1 << 11
_MOST_ENCRYPTED = 16  # columns; this keeps an evaluator's column within its norm
_STAGE = "PSI under secret sharing"


def initiate(session: Session, expected: Sequence[Side], decimals: int) -> list[float]:
    """One PSI for each of our histograms, against the participant's in the same position."""
    results, unit_bits = list[float](), (10**decimals).bit_length()
    for batch, width in _batches(session, expected):
        # At this scale, a power of two is a unit of the last decimal.
        vectors = [_expected_vector(*side) * 10**decimals / 2**unit_bits for side in batch]
        x = _Grid(vectors, np.arange(len(batch)) % width)
        share = product.encrypt(
            session, x, -(-len(batch) // width), _fixed(decimals)
        ).for_arithmetic()
        results += _rounded(session, share.T.reshape(-1)[: len(batch)], decimals).tolist()
    if not all(abs(psi) < _MOST for psi in results):
        raise ProtocolError("a PSI is impossible")
    return [max(psi, 0.0) for psi in results]


def participate(session: Session, actual: Sequence[Side], decimals: int) -> None:
    """Our histograms, each with the initiator's bins. We learn nothing."""
    fixed = _fixed(decimals)
    for batch, width in _batches(session, actual):
        y = _Grid([_actual_vector(*side, fixed) for side in batch], np.arange(len(batch)) // width)
        share = product.evaluate(session, y, width, fixed).for_arithmetic()
        _rounded(session, share.reshape(-1)[: len(batch)], decimals)


def _fixed(decimals: int) -> product.FixedPoint:
    """The coarser v is, the less encryption adds, and the more surely a PSI repeats."""
    y_bits = 8 + 2 * decimals
    return product.FixedPoint(_BITS - y_bits, y_bits, rounded_bits=0, x_norm=2**50, y_norm=2**31)


def _rounded(session: Session, shares: Words, decimals: int) -> Floats:
    comparer, unit_bits = comparer_of(session), (10**decimals).bit_length()
    bits = _BITS - unit_bits
    halfway = InWords(shares + np.uint64(session.initiating << bits - 1), bits)
    with comparer.circuit("rounded PSI"):
        return comparer.floors(halfway, Window(63 - bits, 20)) / 10.0**decimals


def _expected_vector(histogram: Histogram, is_rare: Bools) -> Floats:
    e = histogram.shares
    u = np.stack([e * np.log(e), -np.log(e), -e, np.ones_like(e)]) / _BALANCE
    return np.concatenate([u, -u * is_rare]).reshape(-1)


def _actual_vector(histogram: Histogram, is_rare: Bools, fixed: product.FixedPoint) -> Floats:
    a = histogram.shares
    v = np.stack([np.ones_like(a), a, np.log(a), a * np.log(a) - histogram.excess()]) * _BALANCE
    # Rounded once, before it is repeated, so that the two terms of a rare bin cancel exactly.
    v = np.rint(v * 2.0**fixed.y_bits) / 2.0**fixed.y_bits
    return np.concatenate([v, v * is_rare]).reshape(-1)


def _batches(session: Session, histograms: Sequence[Side]) -> Iterator[tuple[list[Side], int]]:
    """Batches for one product each, with the number of encrypted columns that costs least."""
    batch: list[Side] = []
    bins = 0
    for done, side in enumerate(histograms, 1):
        batch.append(side)
        bins += len(side[1])
        if bins >= _BATCH_BINS or len(batch) == _BATCH_PAIRS or done == len(histograms):
            width = round(math.sqrt(len(batch) / (2 + _ENTRIES * bins // N)))
            yield batch, min(max(width, 1), _MOST_ENCRYPTED)
            session.observer.progress(_STAGE, done, len(histograms))
            batch, bins = [], 0


class _Grid:
    """Many inner products in one: each pair of columns, one a side, shares rows of its own."""

    def __init__(self, vectors: list[Floats], columns: Ints) -> None:
        self._values = np.concatenate(vectors)
        self._columns = np.repeat(columns, [len(vector) for vector in vectors])
        self.shape = (int(columns.max()) + 1, len(self._values))

    def __getitem__(self, at: tuple[slice, slice]) -> Array:
        wanted = np.arange(self.shape[0])[at[0], None]
        return np.where(wanted == self._columns[at[1]], self._values[at[1]], 0.0)
