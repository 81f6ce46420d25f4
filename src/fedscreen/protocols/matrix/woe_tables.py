"""What each side holds of the participant's WOE columns, once their bins are counted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import final

import numpy as np

from fedscreen.arrays import Array, Floats, Ints
from fedscreen.mpc.bin_sums import BinSummer
from fedscreen.mpc.blocks import Matrix
from fedscreen.mpc.private import Private, owned
from fedscreen.privacy import promise
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.stats.divergence import Histogram


@dataclass(frozen=True)
class WoeTable:
    """One feature's column, as a value for each bin. Only the initiator has it."""

    woes: Floats  # of the merged bins; centred and of length 1, or about that from noisy counts
    classes: Ints  # the goods and the bads in each
    length: float  # of the centred WOE, before that
    merged_bin_of: Ints  # for each of its owner's bins, the merged one
    support: int  # the rows off its commonest value, or 0 if noise alone could give so many

    @classmethod
    def of(cls, woes: Floats, classes: Ints, variances: Floats, merged_bin_of: Ints) -> "WoeTable":
        """`variances` are of the noise on each count. The length errs high, as words could wrap."""
        rows = classes.sum(axis=0)
        values = np.unique(woes, return_inverse=True)[1]
        centred = woes - woes @ rows.clip(0) / rows.clip(0).sum()
        errors = np.sqrt(Histogram.of(rows, 2 * variances).left)
        length = float(np.sqrt(centred**2 @ (rows.clip(0) + promise.SURE * errors)))
        by_value = Histogram.of(np.bincount(values, rows), 2 * np.bincount(values, variances))
        commonest = by_value.rows.argmax()
        support = int(by_value.total - by_value.rows[commonest])
        is_sure = support >= promise.CERTAIN * by_value.left[commonest] ** 0.5 and length > 1e-9
        return cls(
            woes=centred / length if is_sure else np.zeros(len(woes)),
            classes=classes.clip(0),
            length=length,
            merged_bin_of=merged_bin_of,
            support=support if is_sure else 0,
        )

    @property
    def entries(self) -> Floats:
        return self.woes[self.merged_bin_of]

    @property
    def effective_support(self) -> float:
        rows = self.classes.sum(axis=0)
        return float((self.woes**2 @ rows) ** 2 / (self.woes**4 @ rows))


@dataclass(frozen=True)
class WoeFeatures:
    """By position in the offer. Only the initiator has tables, and only the participant codes."""

    end: BinSummer
    tables: Private[Mapping[int, WoeTable]]

    @property
    def sizes(self) -> list[int]:
        """The bins of each."""
        return self.end.sizes


@final
@dataclass(frozen=True, kw_only=True)
class OwnColumns:
    """What the initiator brings to the matrix. Each set of rows is within the one before."""

    tables: Mapping[int, WoeTable]  # of the chosen features only
    matched: RowOrder  # all that this or a later step can want
    rows: RowOrder
    multiplied: RowOrder  # over which the participant's columns are multiplied by each other
    columns: Matrix  # over `rows`. Off `multiplied` only the gain's last one is not zero.


@dataclass(frozen=True)
class WoeValues:
    """Shares of some features' WOE in words, for scores. Only some positions hold a wanted row."""

    shares: Matrix
    word_bytes: int  # that are enough on the link
    units: Private[Mapping[int, tuple[int, float]]]  # a feature's column, and the WOE of 1 in it
    places: Private[Ints]  # the position of each wanted row
    is_joined: bool  # so that the participant does not know which of its rows is at a position

    def spread(self, values: Array, blank: float) -> Array:
        """For the initiator: from a value for each wanted row to one for each position."""
        spread = np.full(self.shares.shape[1], blank, values.dtype)
        spread[owned(self.places)] = values
        return spread
