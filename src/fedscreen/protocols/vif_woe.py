"""The `sealed` method on WOE. The guards follow from the counts, which the initiator has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedscreen.model import guards
from fedscreen.model.arrays import Floats, Ints
from fedscreen.model.records import Unassessed
from fedscreen.mpc.product import Matrix
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Shared
from fedscreen.protocols import woe_matrix
from fedscreen.protocols.lineup import Lineup
from fedscreen.protocols.vif_method import Layout, Terms
from fedscreen.protocols.vif_slotted import Chosen, Slotted
from fedscreen.stats import lone_rows


@dataclass(frozen=True)
class WoeTable:
    woes: Floats  # of the merged bins, centred and of length 1 over the rows
    rows: Ints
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


class Woe(Slotted):
    def __init__(
        self,
        terms: Terms,
        lineup: Lineup,
        rows: int,
        own_features: int,
        sizes: Sequence[int],
        tables: Mapping[int, WoeTable],
        codes: Sequence[Path],
    ) -> None:
        """Each of the participant's features has so many bins, a table here, and codes there."""
        super().__init__(
            terms, lineup, rows, dict.fromkeys(range(own_features), 1), [1] * len(sizes)
        )
        self._sizes, self._tables, self._codes = sizes, tables, codes

    def vet(self, session: Session, least: Mapping[int, int]) -> dict[int, Unassessed]:
        return {
            f: "support"
            for f in least
            if f not in self._tables or self._tables[f].support < least[f]
        }

    def _chosen(self, features: Sequence[int]) -> Chosen:
        tables = {f: self._tables[f] for f in features}
        # No row's leverage is known, so it is taken as that of each feature's furthest bin at once.
        leverage = sum(float(np.max(table.woes**2)) for table in tables.values())
        return Chosen(
            {f: np.ones(1, bool) for f in tables},
            {f: table.effective_support for f, table in tables.items()},
            dict.fromkeys(tables, 1),
            woe_matrix.error(self._rows),
            lone_rows.reach(max(leverage, 1 / guards.SUPPORT)),
        )

    def _their_rows(
        self,
        session: Session,
        own: Matrix | None,
        offered: Layout,
        layout: Layout,
        chosen: Sequence[int],
    ) -> tuple[Shared, Shared]:
        named = self._named(offered)
        sizes = {f: self._sizes[place] for place, f in named.items()}
        tables = {named[place]: self._tables[place].entries for place in chosen}
        codes = {f: self._codes[place] for place, f in named.items() if self._codes}
        return woe_matrix.share(session, self._lineup, own, offered, layout, sizes, tables, codes)
