"""Shared counts, as the encrypted product leaves them: in words, with a little noise.

A table's rows lie in runs, one for each feature. The initiator may learn whether a count is under a
limit, under a step of the caller's, and may move rows in private. The participant learns nothing.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fedscreen.arrays import Array, Bools
from fedscreen.config.limits import MAX_ROWS
from fedscreen.crypto.garbling import Wires
from fedscreen.crypto.ring import tiles
from fedscreen.link.steps import Step
from fedscreen.mpc import product
from fedscreen.mpc.comparison import Window, comparer_of
from fedscreen.mpc.flags import times_flags
from fedscreen.mpc.private import Private, owned
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.mpc.words import WordShares

BITS = product.COUNTS.x_bits
_RUNS_AT_ONCE = 256  # in one circuit
_TIE_BITS = 8  # a run has under 2^8 rows, so its order fits below a whole count


class Runs:
    """How a table's rows divide among features, which is public."""

    def __init__(self, lengths: Sequence[int]) -> None:
        self.lengths = np.array(lengths, np.int64)
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.owners = np.repeat(np.arange(len(lengths)), self.lengths)  # each row's run
        self.within = np.arange(len(self.owners)) - self.starts[self.owners]
        self.is_last = self.within == self.lengths[self.owners] - 1

    def sums(self, table: WordShares) -> WordShares:
        """A row for each run, which is the sum of its rows."""
        sums = WordShares.zeros(len(self.lengths), *table.shape[1:], bits=table.bits)
        np.add.at(sums.raw, self.owners, table.raw)
        return sums

    def running(self, table: Array) -> Array:
        """Each row plus those before it in its run."""
        totals = table.cumsum(axis=0)
        running: Array = totals - (totals - table)[self.starts[self.owners]]
        return running

    def split(self, values: Any) -> list[Any]:
        """A view of each run."""
        stops = self.starts + self.lengths
        return [values[start:stop] for start, stop in zip(self.starts, stops, strict=True)]


def zeros(*shape: int) -> WordShares:
    """Shares of zero at the scale of counts."""
    return WordShares.zeros(*shape, bits=BITS)


def lifted(session: Session, counts: WordShares, most: int, unit_bits: int = 0) -> Shared:
    """Counts of up to `most` as shares for arithmetic, in units of 2^unit_bits."""
    # A count may reach 2^63 as a word, and only ±2^62 can be lifted, so it is centred meanwhile.
    middle = most // 2 if session.initiating else 0
    centred = WordShares(counts.minus(middle).raw, counts.bits + unit_bits)
    return session.once(Arithmetic).lift(centred).plus(middle / 2**unit_bits)


def under(session: Session, counts: WordShares, limits: Private[ArrayLike]) -> Wires:
    """Inside a circuit: a wire for each whole count, set if it is under the initiator's limit."""
    if session.initiating:
        counts = counts.minus(np.asarray(owned(limits)) - 0.5)
    # The comparison errs by 2^-2, and a whole number is a half away.
    return comparer_of(session).negative(counts, Window(MAX_ROWS.bit_length(), 3))


def are_under(
    session: Session, step: Step, counts: WordShares, limits: Private[ArrayLike]
) -> Private[Bools]:
    """Opens `under` to the initiator."""
    comparer = comparer_of(session)
    with comparer.circuit(step):
        return comparer.open(under(session, counts, limits))


def largest(
    session: Session, step: Step, counts: WordShares, runs: Runs, among: Private[Bools]
) -> Private[Bools]:
    """Marks in each run the first of the largest counts `among` those, or with none its first."""
    comparer = comparer_of(session)
    candidates = times_flags(session.once(Arithmetic), counts[:, None], among)[:, 0]
    found = np.zeros(len(counts), bool)
    for some in tiles(len(runs.lengths), _RUNS_AT_ONCE):
        lasts = runs.lengths[some] - 1
        within = np.arange(lasts.max() + 1)
        # A short run repeats its last row. Later rows are lowered a little, to break ties.
        scores = candidates[runs.starts[some, None] + np.minimum(within, lasts[:, None])]
        scores = scores.minus(within / 2**_TIE_BITS if session.initiating else None)
        with comparer.circuit(step):
            best = comparer.open_argmax(scores, Window(MAX_ROWS.bit_length(), _TIE_BITS + 2))
        if best is not None:
            found[runs.starts[some] + np.minimum(best, lasts)] = True
    return found if session.initiating else None


def gather(
    session: Session, table: WordShares, runs: Runs, leaving: Private[Bools]
) -> tuple[WordShares, WordShares]:
    """The table with the leaving rows at zero, and their sum in each run."""
    left = times_flags(session.once(Arithmetic), table, leaving)
    return table - left, runs.sums(left)


def pour(
    session: Session, table: WordShares, pools: WordShares, runs: Runs, into: Private[Bools]
) -> WordShares:
    """The table with each run's pool added to its row that is `into`."""
    return table + times_flags(session.once(Arithmetic), pools[runs.owners], into)
