"""The population stability index of two private histograms, opened to the initiator alone.

The initiator holds the expected ratios e, and the participant the actual ratios a. For one bin,

    (a - e)·(ln a - ln e) = u·v     u = (e·ln e, -ln e, -e, 1)     v = (1, a, ln a, a·ln a)

so a PSI is one inner product of two private vectors, and no logarithm is taken on shares. The
encrypted product turns it into two additive shares, and a circuit opens their sum, rounded exactly.
What the participant's noise adds on average comes off its a·ln a.

A bin that is rare on both sides must add nothing, though neither knows the other's rare bins.
So u is followed by -u, and v by v, each masked to its owner's rare bins.

The initiator learns each rounded PSI, and no term for a single bin. The participant learns nothing.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from fedscreen.arrays import Bools, Floats, Ints
from fedscreen.crypto.ring import N
from fedscreen.errors import ProtocolError
from fedscreen.link.steps import Step
from fedscreen.mpc import product
from fedscreen.mpc.blocks import Reader
from fedscreen.mpc.comparison import Window, comparer_of
from fedscreen.mpc.private import Private, owned
from fedscreen.mpc.session import Session
from fedscreen.mpc.words import WordShares
from fedscreen.stats.divergence import Histogram

ROUNDED_PSI = Step("rounded PSI", "participant", "each PSI, rounded", opens=("stability",))

Side = tuple[Histogram, Bools]  # and which of its bins are rare

# The product holds values under 64. With this many rows in each histogram a PSI is under 60.
LEAST_ROWS = 50
_MOST = 60
_BITS = 57  # so that ±2^6 fills a word
_BALANCE = np.array([[1], [64], [1], [64]])  # moves precision to where v is rounded
_ENTRIES = 8  # for each bin
_BATCH_BINS = 1 << 14  # 32 blocks of rows in one product
_BATCH_PAIRS = 1 << 11  # in one circuit
_FRACTION_BITS = 20  # of the last decimal, that the circuit adds before it rounds
_MOST_ENCRYPTED = 16  # columns; this keeps an evaluator's column within its norm
_STAGE = "PSI under secret sharing"


def initiate(session: Session, expected: Sequence[Side], decimals: int) -> list[float]:
    """One PSI for each of our histograms, against the participant's in the same position."""
    results: list[float] = []
    for batch, width in _batches(session, expected):
        # At this scale, a power of two is a unit of the last decimal.
        scale = 10**decimals / 2 ** _unit_bits(decimals)
        x = _grid(
            [_expected_vector(*side) * scale for side in batch], np.arange(len(batch)) % width
        )
        shares = product.encrypt(session, x, -(-len(batch) // width), _fixed(decimals)).unopened
        units = _open_rounded(session, shares.transpose().reshape(-1)[: len(batch)], decimals)
        results += (owned(units) / 10.0**decimals).tolist()
    if not all(abs(psi) < _MOST for psi in results):
        raise ProtocolError("a PSI is impossible")
    return [max(psi, 0.0) for psi in results]


def participate(session: Session, actual: Sequence[Side], decimals: int) -> None:
    """Our histograms, each with the initiator's bins. We learn nothing."""
    fixed = _fixed(decimals)
    for batch, width in _batches(session, actual):
        y = _grid([_actual_vector(*side, fixed) for side in batch], np.arange(len(batch)) // width)
        shares = product.evaluate(session, y, width, fixed).unopened
        _open_rounded(session, shares.reshape(-1)[: len(batch)], decimals)


def _fixed(decimals: int) -> product.FixedPoint:
    """The coarser v is, the less encryption adds, and the more surely a PSI repeats."""
    y_bits = 8 + 2 * decimals
    return product.FixedPoint(x_bits=_BITS - y_bits, y_bits=y_bits, x_norm=2**50, y_norm=2**31)


def _unit_bits(decimals: int) -> int:
    return int(10**decimals).bit_length()


def _open_rounded(session: Session, shares: WordShares, decimals: int) -> Private[Ints]:
    """Each PSI in whole units of its last decimal."""
    comparer = comparer_of(session)
    in_units = WordShares(shares.raw, shares.bits - _unit_bits(decimals))
    halfway = in_units.plus(0.5 if session.initiating else None)
    with comparer.circuit(ROUNDED_PSI):
        return comparer.open_floors(halfway, Window(63 - in_units.bits, _FRACTION_BITS))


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
            # An encrypted column costs its blocks, and one of the evaluator's a block of reply.
            width = round(math.sqrt(len(batch) / (2 + _ENTRIES * bins // N)))
            yield batch, min(max(width, 1), _MOST_ENCRYPTED)
            session.observer.progress(_STAGE, done, len(histograms))
            batch = []
            bins = 0


def _grid(vectors: list[Floats], columns: Ints) -> Reader:
    """Many inner products in one: each vector has rows of its own, in the column that is given."""
    values = np.concatenate(vectors)
    column_of = np.repeat(columns, [len(vector) for vector in vectors])
    return Reader((int(columns.max()) + 1, len(values)), partial(_read_grid, values, column_of))


def _read_grid(values: Floats, column_of: Ints, columns: slice, rows: slice) -> Floats:
    wanted = np.arange(columns.start, columns.stop)[:, None]
    return np.where(wanted == column_of[rows], values[rows], 0.0)
