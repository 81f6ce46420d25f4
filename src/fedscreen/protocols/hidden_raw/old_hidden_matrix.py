"""Shares of the joint correlation matrix, where the participant does not know the match.

It cannot centre or scale its columns on the match, so it brings raw parts W, a few for each
feature: a number's values and where they are present, or a text's levels. `mpc.masked_gram` and the
product give their sums of products over the match. Every column is then

    value - mean·presence        where mean = ⟨value, presence⟩ / ⟨presence, presence⟩

which centres it and puts a blank at the mean. A level is a value whose presence is itself and all
later levels, so a text's columns come out orthogonal. Last, each is divided by its length. Means
and lengths stay shares, and a column that is not wanted becomes zero.
"""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from fedscreen.arrays import Bools, Words
from fedscreen.config.limits import MAX_FEATURES
from fedscreen.errors import ProtocolError
from fedscreen.link.channel import Message
from fedscreen.mpc import masked_gram, product
from fedscreen.mpc import old_tallies as tallies
from fedscreen.mpc.old_tallies import Runs, times_flags
from fedscreen.mpc.product import Matrix
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.protocols.hidden_raw.census import Cells, CellShape
from fedscreen.protocols.match.row_order import Mask, RowOrder
from fedscreen.protocols.matrix import slots
from fedscreen.protocols.matrix.layout import Layout
from fedscreen.protocols.matrix.stored import Stored
from fedscreen.protocols.vif.pivots import Roots, to_unit_length

_GROWN_BITS = 4  # each raw part is lifted at 2^4 times its size, to keep the digits of short ones
_CROSS_ERROR = 1.1e-9
_STAGE = "Encrypted product"


class ParticipantPatterns(Message, frozen=True):
    """For each number, which pattern of presence it has. Features often have theirs in common."""

    patterns: Annotated[
        tuple[Annotated[int, Meta(ge=0, le=MAX_FEATURES)], ...], Meta(max_length=MAX_FEATURES)
    ]


Choices = Any


class HiddenMatrix:
    """Both parties make the same calls."""

    def __init__(
        self,
        session: Session,
        row_order: RowOrder,
        shapes: Mapping[int, CellShape],
        ours: Mapping[int, Cells],
    ) -> None:
        """`shapes` are of the offered features, and `ours` are the participant's cells of those."""
        self._session, self._arithmetic = session, session.once(Arithmetic)
        self._row_order, self._shapes, self._ours = row_order, shapes, ours
        self._numbers = [f for f, shape in shapes.items() if not shape.is_text]
        if session.initiating:
            patterns = session.channel.receive(ParticipantPatterns).patterns
            if len(patterns) != len(self._numbers) or set(patterns) != set(
                range(len(set(patterns)))
            ):
                raise ProtocolError("the patterns do not fit the features")
        else:
            known: dict[bytes, int] = {}
            patterns = tuple(known.setdefault(ours[f].pattern, len(known)) for f in self._numbers)
            session.channel.send(ParticipantPatterns(patterns))
        self._patterns = dict(zip(self._numbers, patterns, strict=True))

    def share(
        self, own: Matrix | None, offered: Layout, layout: Layout, choices: Choices
    ) -> tuple[Shared, Shared]:
        """The participant's rows of the matrix: against the initiator's columns, and its own."""
        session, arithmetic, split = self._session, self._arithmetic, layout.width("initiator")
        raw, width = self._raw(), self._places()[1]
        table = (
            masked_gram.participate(session, raw, _STAGE)
            if raw
            else masked_gram.initiate(session, Mask(self._row_order), width, _STAGE)
        ).raw
        if split:
            others = width if session.initiating else split
            found = product.multiply(
                session, own or raw or Mask(self._row_order), others, product.CORRELATIONS, _STAGE
            )
            cross = found.for_arithmetic()
            table = np.hstack([cross.T if session.initiating else cross, table])

        session.observer.progress("Centring in shares", 0, 1)
        rows = self._values_and_presences(table, offered, layout, choices)
        corner = self._values_and_presences(rows[:, split:].T, offered, layout, choices)
        cross_part = arithmetic.lift(rows[:, :split], masked_gram.BITS - _GROWN_BITS)
        gram = arithmetic.lift(corner, masked_gram.BITS - 2 * _GROWN_BITS)
        wanted, size = _wanted_columns(layout, choices), layout.width("participant")
        each = np.arange(size)

        rows_present = Roots(session, "blinded counts", gram[size + each, size + each], wanted)
        means = rows_present.divide(rows_present.divide(gram[each, size + each]))
        both = Shared.concatenate([cross_part, gram])
        both = both[:size] - arithmetic.times(both[size:], means)
        gram = both[:, split:].transpose()
        gram = gram[:size] - arithmetic.times(gram[size:], means)

        scaled = to_unit_length(session, both[:, :split], gram, wanted)
        session.observer.progress("Centring in shares", 1, 1)
        return scaled

    def _places(self) -> tuple[dict[int, list[int]], int]:
        """Where each feature's parts are in W, and its width.

        Levels come last, since an entry's noise follows the later part, and levels are short.
        """
        shapes, places, at = self._shapes, {}, 0
        for f in self._numbers:
            places[f], at = [at, at + shapes[f].extreme], at + 1 + shapes[f].extreme
        for f, pattern in self._patterns.items():
            places[f].append(at + pattern)
        at += len(set(self._patterns.values()))
        for f, shape in shapes.items():
            if shape.is_text:
                places[f], at = list(range(at, at + shape.width + 1)), at + shape.width + 1
        return places, at

    def _raw(self) -> Stored | None:
        if self._session.initiating:
            return None
        numbers = [self._ours[f] for f in self._numbers]
        patterns = {cells.pattern: cells for cells in numbers}.values()
        # A power of two, so that levels are not rounded.
        level = 1 / level_unit(self._row_order.positions)
        return Stored.of(
            [
                *((version.path, None) for cells in numbers for version in cells.versions),
                *(
                    (c.path, c.shape.usable[None] / math.sqrt(c.versions[0].present))
                    for c in patterns
                ),
                *(
                    (c.path, np.where(c.shape.levels, level, 0.0))
                    for c in self._ours.values()
                    if c.shape.is_text
                ),
            ],
            self._row_order.positions,
        )

    def _values_and_presences(
        self, table: Words, offered: Layout, layout: Layout, choices: Choices
    ) -> Words:
        """From a row for each part to a value for each column of a slot, and then its presence."""
        session, places = self._session, self._places()[0]
        if twins := [f for f in self._numbers if self._shapes[f].extreme]:
            table, (whole, tame, _) = table.copy(), np.array([places[f] for f in twins]).T
            flags = np.isin(twins, list(choices.without_extremes))
            table[whole] += times_flags(self._arithmetic, table[tame] - table[whole], flags)

        # A number goes as two levels that add up to its presence.
        def levels(f: int) -> Words:
            rows = table[places[f]]
            return rows if self._shapes[f].is_text else np.stack([rows[0], rows[2] - rows[0]])

        blocks = {f: levels(f) for f in offered.participant}
        rows = slots.fill(self._arithmetic, blocks, offered, layout, choices.columns.keys())
        runs = Runs([width + 1 for width in layout.participant.values()])
        if any(shape.is_text for shape in self._shapes.values()):
            leaving, into = np.zeros((2, len(rows)), bool)
            for f, start in zip(layout.participant, runs.starts, strict=True):
                if pooling := choices.poolings.get(f):
                    run = slice(start, start + len(pooling.into))
                    leaving[run], into[run] = pooling.leaving, pooling.into
            rows = tallies.move(session, rows, runs, leaving, into)
        presences = runs.sums(rows)[runs.owners] - runs.running(rows) + rows
        has_column = runs.within < runs.lengths[runs.owners] - 1
        return np.vstack([rows[has_column], presences[has_column]])


def _wanted_columns(layout: Layout, choices: Choices) -> Bools:
    return np.concatenate(
        [choices.columns.get(f, np.zeros(width, bool)) for f, width in layout.participant.items()]
    )


def level_unit(places: int) -> int:
    """A power of two that no 0/1 column over these places is longer than."""
    return 1 << math.isqrt(places - 1).bit_length()
