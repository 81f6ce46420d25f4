"""Protects the participant from an initiator's column that is built to single out one row.

Suppose that what its other columns leave of a column is almost all in one person's row. The joint
VIF is then the own VIF over 1 - h, where h is that person's leverage among the participant's
columns. With an own VIF of 4.99 and a limit of 5, the feature is dropped just if h is over 0.002,
which says whether that person's values are unusual. A digit, or the order of two drops, can be
aimed in the same way. So where the participant's columns add no more to such a VIF than one person
could, they count as adding nothing.

An initiator that holds a copy of one of those columns could mix it in, and so lift such a VIF past
that bar by a known amount. But the lifts of all its features must come out of that one column's
variance. So once more than four people are singled out, each one's bar rises by a quarter of their
row's fraction of the feature, and one copy can then lift only about four.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fedscreen.arrays import Bools, Floats
from fedscreen.stats.vif import DEPENDENT, PlainSweep

ROWS_PER_COLUMN = 32  # leverages sum to the column count, so no other row has over 1/32
_LARGE_FRACTION = 1 / 25  # of a column's residual, from which on it singles that person out
_FEW_PEOPLE = 4  # once more are singled out, the bar rises by a quarter of each one's fraction


def leverage_bits(leverage: float) -> int:
    """The greatest b, up to 40, for which a leverage is at most 2^-b."""
    return math.floor(-math.log2(min(max(leverage, 2.0**-40), 1)))


@dataclass(frozen=True)
class LoneRows:
    """The initiator's guard. It works in the clear, and `elimination` applies its bounds."""

    gram: Floats  # the correlations of the initiator's columns
    blocks: Mapping[int, Sequence[int]]  # each of its features' columns, in sweep order
    heavy_rows: Floats  # columns × the rows of highest leverage
    their_leverage_bits: int  # of the participant's 30th highest leverage, or an estimate of it
    their_columns: int
    rows: int
    dependent: float = DEPENDENT
    singled_out: set[int] = field(default_factory=set)  # among the heavy rows, so far

    def update_bounds(self, live: Bools) -> dict[int, tuple[float, float]]:
        """For each feature that rests on a row: its own log GVIF, and what one person can add."""
        inverse = np.zeros_like(self.gram)
        inverse[np.ix_(live, live)] = np.linalg.inv(self.gram[np.ix_(live, live)])
        residuals = inverse @ self.heavy_rows
        found = []
        for feature, block in self.blocks.items():
            if not (columns := [k for k in block if live[k]]):
                continue
            own = inverse[np.ix_(columns, columns)]
            # Each heavy row's fraction of what the other own columns leave of this feature.
            fractions = np.einsum(
                "ij,ij->j", residuals[columns], np.linalg.inv(own) @ residuals[columns]
            )
            fraction = float(fractions.max())
            by_person = fraction * 2.0**-self.their_leverage_bits
            # By chance alone the participant explains a χ² over the rows. A person counts only if
            # they stand out from its deviation.
            freedom = len(columns) * self.their_columns
            if by_person > math.sqrt(2 * freedom) / self.rows:
                allowance = 2 * (by_person + freedom / self.rows)
                found.append((feature, np.linalg.slogdet(own)[1], fraction, allowance))
                if fraction > _LARGE_FRACTION:
                    self.singled_out.add(int(fractions.argmax()))
        is_many = len(self.singled_out) > _FEW_PEOPLE
        return {
            feature: (log_gvif, allowance + (fraction / _FEW_PEOPLE if is_many else 0))
            for feature, log_gvif, fraction, allowance in found
        }

    def nearly_dependent(self) -> list[int]:
        """Own columns so near to dependence that one person could tip them."""
        sweep = PlainSweep(self.gram, 2 * self.dependent)
        return [k for block in self.blocks.values() for k in block if not sweep.add(k)]
