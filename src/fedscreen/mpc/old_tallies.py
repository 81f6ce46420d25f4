"""Shared counts, as the encrypted product leaves them: modulo 2^64, with a little noise.

A table has a row for each cell, in a run for each feature. The initiator may learn whether a count
is under a limit, and move rows in private. The participant learns none
of those answers or choices, so its arguments are void unless a function says otherwise.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fedscreen.arrays import Bools, Words
from fedscreen.config.limits import MAX_ROWS
from fedscreen.crypto.garbling import Wires
from fedscreen.mpc import flags, product
from fedscreen.mpc.comparison import Window, comparer_of
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.mpc.words import WordShares

BITS = product.COUNTS.x_bits
_RUNS_AT_ONCE = 256


class Runs:
    """How a table's rows divide among features. It is public, so its methods work on shares."""

    def __init__(self, lengths: Sequence[int]) -> None:
        self.lengths = np.array(lengths, np.int64)
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.owners = np.repeat(np.arange(len(lengths)), self.lengths)
        self.within = np.arange(len(self.owners)) - self.starts[self.owners]

    def sums(self, table: Words) -> Words:
        """A row for each run."""
        sums = np.zeros((len(self.lengths), *table.shape[1:]), np.uint64)
        np.add.at(sums, self.owners, table)
        return sums

    def running(self, table: Words) -> Words:
        """Each row plus those before it in its run."""
        totals = table.cumsum(axis=0)
        running: Words = totals - (totals - table)[self.starts[self.owners]]
        return running

    def split(self, values: Any) -> list[Any]:
        """A view of each run."""
        return [
            values[at : at + length] for at, length in zip(self.starts, self.lengths, strict=True)
        ]


def of(values: Any) -> Words:
    """Shares of the sum of what both parties pass."""
    words: Words = np.rint(np.asarray(values) * 2.0**BITS).astype(np.int64).view(np.uint64)
    return words


def private(session: Session, values: Any) -> Words:
    """Shares of the initiator's values. The participant passes any of the same shape."""
    return of(np.asarray(values) * session.initiating)


def lifted(session: Session, counts: Words, most: int, unit_bits: int = 0) -> Shared:
    """As shares for arithmetic, in units of 2^unit_bits."""
    arithmetic, middle = session.once(Arithmetic), np.full(counts.shape, most // 2)
    centred = arithmetic.lift(counts - private(session, middle), BITS + unit_bits)
    return centred + arithmetic.private(middle / 2**unit_bits)


def under(session: Session, counts: Words, limits: Any, most: int = MAX_ROWS) -> Wires:
    """Inside a circuit. A count must be a quarter away from its limit, as whole numbers are.

    A public `most` that no count or limit passes makes the circuit smaller.
    """
    excess = counts - private(session, np.broadcast_to(limits, counts.shape) - 0.5)
    return comparer_of(session).negative(WordShares(excess, BITS), Window(most.bit_length(), 3))


def are_under(
    session: Session, step: Any, counts: Words, limits: Any, most: int = MAX_ROWS
) -> Bools:
    """Opens `under` to the initiator."""
    comparer = comparer_of(session)
    with comparer.circuit(step):
        return comparer.reveal(under(session, counts, limits, most))


def largest(
    session: Session, step: Any, counts: Words, runs: Runs, among: Bools, most: int = MAX_ROWS
) -> Bools:
    """In each run, the first of the largest counts `among` those, or with none its first."""
    comparer, found = comparer_of(session), np.zeros(len(counts), bool)
    ranked = times_flags(session.once(Arithmetic), counts[:, None].copy(), among)[:, 0]
    for first in range(0, len(runs.lengths), _RUNS_AT_ONCE):
        starts, lengths = (
            a[first : first + _RUNS_AT_ONCE, None] for a in (runs.starts, runs.lengths)
        )
        within = np.arange(lengths.max())
        scores = ranked[starts + np.minimum(within, lengths - 1)] - private(session, within / 2**8)
        with comparer.circuit(step):
            best = comparer.argmax(WordShares(scores, BITS), Window(most.bit_length(), 10))
        found[starts[:, 0] + np.minimum(best, lengths[:, 0] - 1)] = True
    return found


def gather(session: Session, table: Words, runs: Runs, leaving: Bools) -> tuple[Words, Words]:
    """The table with the leaving rows at zero, and their sum in each run."""
    left = times_flags(session.once(Arithmetic), table.copy(), leaving)
    return table - left, runs.sums(left)


def pour(session: Session, table: Words, pools: Words, runs: Runs, into: Bools) -> Words:
    """The table with each run's pool added to its row that is `into`."""
    return table + times_flags(session.once(Arithmetic), pools[runs.owners], into)


def move(session: Session, table: Words, runs: Runs, leaving: Bools, into: Bools) -> Words:
    """In each run, the leaving rows join the one that is `into`."""
    return pour(session, *gather(session, table, runs, leaving), runs, into)


def times_flags(arithmetic: Arithmetic, rows: Words, chosen: Bools) -> Words:
    """OLD FORM."""
    private = chosen if arithmetic.session.initiating else None
    return flags.times_flags(arithmetic, WordShares(rows, 0), private).raw
