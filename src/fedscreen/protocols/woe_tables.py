"""What each side holds of the participant's WOE columns, once their bins are counted."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fedscreen.model.arrays import Floats, Ints
from fedscreen.mpc.cell_product import Encryptor, End


@dataclass(frozen=True)
class WoeTable:
    """One feature's column, as a value for each bin. Only the initiator has it."""

    woes: Floats  # of the merged bins, centred and of length 1 over the rows
    rows: Ints
    length: float  # of the centred WOE, before that
    homes: Ints  # for each of its owner's bins, the merged one

    @property
    def entries(self) -> Floats:
        return self.woes[self.homes]

    @property
    def support(self) -> int:
        """The rows off its commonest value."""
        return int(
            self.rows.sum()
            - np.bincount(np.unique(self.woes, return_inverse=True)[1], self.rows).max()
        )

    @property
    def effective_support(self) -> float:
        return float(1 / (self.woes**4 @ self.rows))


@dataclass(frozen=True)
class WoeFeatures:
    """By place in the offer. Only the initiator has tables, and only the participant codes."""

    end: End
    tables: Mapping[int, WoeTable]

    @property
    def sizes(self) -> list[int]:
        """The bins of each."""
        end = self.end
        return (
            list(end.sizes) if isinstance(end, Encryptor) else [codes.cells for codes in end.files]
        )
