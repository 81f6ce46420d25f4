"""The `sealed` method on raw values, where the participant does not know the match.

What it would work out alone comes from shares: the support guard (`cells`), its digits (`tails`)
and its corner of the matrix (`hidden_matrix`).
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from fedscreen.arrays import Floats
from fedscreen.config.limits import MAX_FEATURES
from fedscreen.errors import ProtocolError
from fedscreen.link.channel import Message
from fedscreen.mpc.product import Combined, Matrix
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Shared
from fedscreen.privacy import digits as ladder
from fedscreen.privacy import guards
from fedscreen.protocols.hidden_raw import hidden_matrix
from fedscreen.protocols.hidden_raw.census import Census
from fedscreen.protocols.hidden_raw.extreme_values import Tails
from fedscreen.protocols.hidden_raw.hidden_matrix import Choices, HiddenMatrix
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.vif import lone_rows
from fedscreen.protocols.vif.method import Columns, Layout, Terms
from fedscreen.protocols.vif.slotted import Chosen, Slotted
from fedscreen.results.records import Unassessed
from fedscreen.stats.bins import MAX_LEVELS

_RANKS = guards.SUPPORT * 2 ** np.arange(8)


class ParticipantSpread(Message, frozen=True):
    """Of all its rows: each feature's columns and VIF, and the 30th, 60th ... highest leverage."""

    columns: Annotated[
        tuple[Annotated[int, Meta(ge=1, le=MAX_LEVELS)], ...], Meta(max_length=MAX_FEATURES)
    ]
    vif_bits: tuple[Annotated[int, Meta(ge=0, le=40)], ...]  # rounded up to a power of two
    reaches: tuple[Annotated[int, Meta(ge=0, le=40)], ...]


@dataclass(frozen=True)
class _Vetted:
    """What the initiator has learnt of the participant's features that can enter."""

    choices: Choices
    supports: Mapping[int, int]
    shares: Mapping[int, float]
    trusted: Mapping[int, float]
    reach: int


class Hidden(Slotted):
    """Takes the census of the participant's cells, which both sides have already made."""

    def __init__(
        self,
        terms: Terms,
        row_order: RowOrder,
        census: Census,
        own_widths: Mapping[int, int],
        columns: Callable[[Iterable[int]], Columns] | None = None,
    ) -> None:
        """The participant passes a way to get some features' columns, over all its rows."""
        super().__init__(
            terms, row_order, census.rows, own_widths, [shape.width for shape in census.shapes]
        )
        self._census, self._columns = census, columns

    def vet(self, session: Session, least: Mapping[int, int]) -> dict[int, Unassessed]:
        """Tests support and precision on shares. The initiator learns the answers, and no count."""
        census, rows, offered = self._census, self._rows, list(self.offered)
        if not offered:
            return {}
        numbers, texts = (
            [f for f in offered if census.shapes[f].is_text == t] for t in (False, True)
        )
        needs = np.array([least.get(f, 0) for f in range(len(census.shapes))])
        has_support, has_extreme = census.support(numbers, needs[numbers], needs[numbers] > 0)
        poolings, level_rows = census.pool(texts, needs[texts], needs[texts] > 0)
        columns = {f: np.ones(1, bool) for f, has in zip(numbers, has_support, strict=True) if has}
        columns |= {f: pooling.columns for f, pooling in zip(texts, poolings, strict=True)}
        columns = {f: wanted for f, wanted in columns.items() if f in least and wanted.any()}
        tamed = frozenset(
            f
            for f, has in zip(numbers, has_extreme, strict=True)
            if census.shapes[f].extreme and not has
        )
        choices = Choices(tamed, dict(zip(texts, poolings, strict=True)), columns)

        summing = Tails(session, self._row_order, rows)
        versions = [(f, v) for f in numbers for v in range(1 + census.shapes[f].extreme)]
        owners = np.array([f for f, _ in versions], np.int64)
        of_numbers = summing.of_numbers(
            [version for f in numbers if census.ours for version in census.ours[f].versions],
            census.present(owners.tolist()),
            owners,
            np.array([f in columns and v == (f in tamed) for f, v in versions], bool),
        )
        owners = np.repeat(np.array(texts, np.int64), [len(p.into) for p in poolings])
        standing = np.concatenate([np.empty(0, bool), *(p.standing for p in poolings)])
        of_levels = summing.of_levels(level_rows, owners, standing & np.isin(owners, list(columns)))
        told, residuals, supports = self._spread(session)
        owners = np.repeat(offered, told.columns)
        of_residuals = summing.of_residuals(
            residuals, supports, owners, np.isin(owners, list(columns))
        )
        reached = summing.supports([of_numbers[0], of_levels[0], of_residuals], len(needs))
        shares = summing.shares([of_numbers[1], of_levels[1]], len(needs))
        self._vetted = _Vetted(
            choices,
            {f: int(reached[f]) * (2 * sum(told.columns) < rows) for f in columns},
            {f: float(shares[f]) for f in columns},
            {f: 2.0**bits for f, bits in zip(offered, told.vif_bits, strict=True)},
            _reach(told.reaches, self._row_order.positions / rows),
        )
        return {
            f: "precision" if f in columns else "levels" if f in texts else "support"
            for f in offered
            if f in least and not (f in columns and shares[f])
        }

    def _spread(self, session: Session) -> tuple[ParticipantSpread, Combined | None, Floats]:
        if self._columns is None:
            told = session.channel.receive(ParticipantSpread)
            if not len(told.columns) == len(told.vif_bits) == len(self.offered) or len(
                told.reaches
            ) != len(_RANKS):
                raise ProtocolError("the spread does not fit the features")
            return told, None, np.ones(sum(told.columns))
        ours = self._columns(self.offered)
        spread, mean = ours.spread(int(_RANKS[-1])), len(ours.gram) / self._row_order.count
        vifs = np.maximum.reduceat(
            spread.residuals.diagonal() ** 2, np.cumsum([0, *ours.widths[:-1]])
        )
        bits = np.ceil(np.log2(vifs)).clip(0, 40).astype(int).tolist()
        highest = np.sort(spread.leverages)[::-1].take(_RANKS - 1, mode="clip")
        told = ParticipantSpread(
            tuple(ours.widths), tuple(bits), tuple(lone_rows.reach(h - mean) for h in highest)
        )
        session.channel.send(told)
        return told, Combined(ours.matrix, spread.residuals), spread.residual_supports

    def _chosen(self, features: Sequence[int]) -> Chosen:
        vetted, rows = self._vetted, self._rows
        numbers, texts = (
            [f for f in features if (f in vetted.choices.poolings) == t] for t in (False, True)
        )
        is_tested = ladder.allowed(ladder.SUPPORTS[0], rows) > ladder.allowed(0, rows)
        level_rows = max(
            min((vetted.supports[f] for f in texts), default=0) * is_tested, guards.SUPPORT
        )
        shares = [[vetted.shares[f] for f in some] for some in (numbers, texts)]
        error = hidden_matrix.error(shares[0], shares[1], level_rows, self._row_order.positions)
        return Chosen(
            {f: vetted.choices.columns[f] for f in features},
            vetted.supports,
            vetted.trusted,
            error,
            vetted.reach,
        )

    def _their_rows(
        self,
        session: Session,
        own: Matrix | None,
        offered: Layout,
        layout: Layout,
        chosen: Sequence[int],
    ) -> tuple[Shared, Shared]:
        census, named, found = self._census, self._named(offered), self._vetted.choices
        choices = Choices(
            frozenset(named[f] for f in chosen if f in found.tamed),
            {named[f]: found.poolings[f] for f in chosen if f in found.poolings},
            {named[f]: found.columns[f] for f in chosen},
        )
        shapes = {f: census.shapes[place] for place, f in named.items()}
        cells = {f: census.ours[place] for place, f in named.items() if census.ours}
        return HiddenMatrix(session, self._row_order, shapes, cells).share(
            own, offered, layout, choices
        )


def _reach(reaches: Sequence[int], ratio: float) -> int:
    """The match's 30th highest leverage, if it is like the file; at least that of a rare flag."""
    rank = min(math.floor(math.log2(ratio)), len(reaches) - 1)
    return lone_rows.reach(max(2.0 ** -reaches[rank] * ratio, 1 / guards.SUPPORT))
