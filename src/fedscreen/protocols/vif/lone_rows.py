"""Keeping one person from deciding a VIF of the initiator's.

What its other columns leave of a column can rest on one row. The joint VIF is then the own VIF over
1 - h, where h is that person's leverage among the participant's columns. Rounding does not hide h
from a file whose own VIFs were set at a boundary, or equal to each other: the digit, the limit or
the order of the drops would show it. So where the participant's columns add no more to such a VIF
than one person could, they count as adding nothing.

A column that both sides hold lets a file add a known amount to each such VIF, to pass that bar. But
those amounts come out of the column's variance, so a higher bar leaves room for few people. It
applies once the features rest on more than a few.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fedscreen.arrays import Bools, Floats
from fedscreen.stats.vif import DEPENDENT, PlainSweep

ROWS_PER_COLUMN = 32  # leverages sum to the column count, so no other row has over 1/32
_FEW_PEOPLE, _LARGE_SHARE = 4, 1 / 25


def reach(leverage: float) -> int:
    """A leverage, rounded up to a power of two, as minus its exponent."""
    return math.floor(-math.log2(min(max(leverage, 2.0**-40), 1)))


@dataclass(frozen=True)
class LoneRows:
    gram: Floats  # of the initiator's columns
    blocks: Mapping[int, Sequence[int]]  # in sweep order
    heavy_rows: Floats  # columns × the rows of highest leverage
    their_reach: int  # of its 30th highest leverage, above the mean
    their_columns: int
    rows: int
    dependent: float = DEPENDENT
    singled_out: set[int] = field(default_factory=set)  # among the heavy rows, so far

    def bounds(self, live: Bools) -> dict[int, tuple[float, float]]:
        """For each feature that rests on a row: its own log GVIF, and what one person can add."""
        inverse = np.zeros_like(self.gram)
        inverse[np.ix_(live, live)] = np.linalg.inv(self.gram[np.ix_(live, live)])
        residuals, found = inverse @ self.heavy_rows, []
        for feature, block in self.blocks.items():
            if columns := [k for k in block if live[k]]:
                own, theirs = inverse[np.ix_(columns, columns)], residuals[columns]
                shares = np.einsum("ij,ij->j", theirs, np.linalg.inv(own) @ theirs)
                share = float(shares.max())
                # By chance alone the participant explains a χ² over the rows.
                person, chance = share * 2.0**-self.their_reach, len(columns) * self.their_columns
                if person > math.sqrt(2 * chance) / self.rows:
                    found.append((feature, own, share, 2 * (person + chance / self.rows)))
                    self.singled_out.update([int(shares.argmax())] * (share > _LARGE_SHARE))
        is_many = len(self.singled_out) > _FEW_PEOPLE
        return {
            feature: (np.linalg.slogdet(own)[1], allowance + is_many * share / _FEW_PEOPLE)
            for feature, own, share, allowance in found
        }

    def nearly_dependent(self) -> list[int]:
        """Own columns so near to dependence that one person could tip them."""
        sweep = PlainSweep(self.gram, 2 * self.dependent)
        return [k for block in self.blocks.values() for k in block if not sweep.add(k)]
