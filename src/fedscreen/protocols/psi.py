"""The population stability index of two private histograms, opened to the initiator alone.

The initiator holds the expected ratios e, and the participant the actual ratios a. For one bin,

    (a - e)·(ln a - ln e) = u·v     u = (e·ln e, -ln e, -e, 1)     v = (1, a, ln a, a·ln a)

so a PSI is one inner product of two private vectors, and no logarithm is taken on shares. The
encrypted product turns it into two additive shares, and the participant sends its own, rounded.

A bin that is empty on both sides must add nothing, though neither knows the other's empty bins.
So u is followed by -u, and v by v, each masked to its owner's empty bins.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fedscreen.crypto.randomness import Stream
from fedscreen.crypto.ring import N
from fedscreen.model.arrays import Array, Floats, Ints
from fedscreen.model.errors import ProtocolError
from fedscreen.mpc import product
from fedscreen.mpc.session import Session
from fedscreen.stats.divergence import ratios

# The product holds values under 64. With this many rows in each histogram a PSI is under 60.
LEAST_ROWS = 50
_FIXED = product.FixedPoint(37, 20, rounded_bits=40, x_norm=2**50, y_norm=2**31)
_BALANCE = np.array([[1], [64], [1], [64]])  # moves precision to where v is rounded
_ENTRIES = 8  # for each bin
_BATCH_BINS, _BATCH_PAIRS = 1 << 14, 1 << 11
_MOST_ENCRYPTED = 16  # columns; this keeps an evaluator's column within its norm
_STAGE = "PSI under secret sharing"


def initiate(session: Session, expected: Sequence[Ints]) -> list[float]:
    """One PSI for each of our histograms, against the participant's in the same position."""
    results: list[float] = []
    for batch, width in _batches(session, expected):
        vectors = [_expected_vector(counts) for counts in batch]
        x = _Grid(vectors, np.arange(len(batch)) % width)
        share = product.encrypt(session, x, -(-len(batch) // width), _FIXED)
        results += share.take(session, "rounded PSI").T.reshape(-1)[: len(batch)].tolist()
    if results and min(results) < -1e-3:
        raise ProtocolError("a PSI is negative")
    return [max(psi, 0.0) for psi in results]


def participate(session: Session, actual: Sequence[Ints]) -> None:
    """Our histograms, each with the initiator's bins and at least `LEAST_ROWS`.

    We learn nothing.
    """
    for batch, width in _batches(session, actual):
        vectors = [_actual_vector(counts) for counts in batch]
        y = _Grid(vectors, np.arange(len(batch)) // width)
        product.evaluate(session, y, width, _FIXED).give(session, "rounded PSI")


def _expected_vector(counts: Ints) -> Floats:
    e = ratios(counts)
    u = np.stack([e * np.log(e), -np.log(e), -e, np.ones_like(e)]) / _BALANCE
    return np.concatenate([u, -u * (counts == 0)]).reshape(-1)


def _actual_vector(counts: Ints) -> Floats:
    a = ratios(counts)
    v = np.stack([np.ones_like(a), a, np.log(a), a * np.log(a)]) * _BALANCE
    # Rounded once, before it is repeated, so that the two terms of an empty bin cancel exactly.
    v = Stream.fresh().round(v, 2.0**_FIXED.y_bits) / 2.0**_FIXED.y_bits
    return np.concatenate([v, v * (counts == 0)]).reshape(-1)


def _batches(session: Session, histograms: Sequence[Ints]) -> Iterator[tuple[list[Ints], int]]:
    """Batches for one product each, with the number of encrypted columns that costs least."""
    if any(counts.sum() < LEAST_ROWS for counts in histograms):
        raise ValueError("too few rows for the product's range")
    batch: list[Ints] = []
    bins = 0
    for done, counts in enumerate(histograms, 1):
        batch.append(counts)
        bins += len(counts)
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
