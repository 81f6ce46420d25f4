"""Which of the participant's features can enter the matrix, and with how many digits.

1. `strata` tests each number's support, and pools each text's small levels.
2. The participant tells how its columns spread over all its rows, to a factor of 2.
3. `moments` tests the effective supports and the precision in the match.

The initiator learns those answers, and no count. The participant learns nothing.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from fedscreen.arrays import Bools, Floats, Ints
from fedscreen.config.limits import MAX_FEATURES
from fedscreen.errors import ProtocolError
from fedscreen.link.channel import Message
from fedscreen.mpc.blocks import Matrix, combined
from fedscreen.mpc.private import Private, derived, owned
from fedscreen.mpc.session import Session
from fedscreen.privacy import digits, guards
from fedscreen.protocols.hidden_raw import hidden_matrix
from fedscreen.protocols.hidden_raw.hidden_matrix import Choices
from fedscreen.protocols.hidden_raw.moments import MomentTests
from fedscreen.protocols.hidden_raw.strata import Pooling, StratumCounts
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix.layout import Columns
from fedscreen.protocols.vif import lone_rows
from fedscreen.results.features import Unassessed
from fedscreen.stats.bins import MAX_LEVELS

# A match of 1/2^k of the file has its 30th highest leverage at about the file's 30·2^k-th.
_RANKS = guards.SUPPORT * 2 ** np.arange(8)
_MOST_BITS = 40
_Bits = Annotated[int, Meta(ge=0, le=_MOST_BITS)]


class ParticipantSpread(Message, frozen=True):
    """Of all its rows: each feature's columns and VIF, and the 30th, 60th ... highest leverage."""

    opens = ("vif",)

    columns: Annotated[
        tuple[Annotated[int, Meta(ge=1, le=MAX_LEVELS)], ...], Meta(max_length=MAX_FEATURES)
    ]
    vif_bits: tuple[_Bits, ...]  # rounded up to a power of two
    leverage_bits: tuple[_Bits, ...]  # as in `lone_rows.leverage_bits`


@dataclass(frozen=True)
class Vetted:
    """What the initiator has learnt. Features go by their position in the participant's offer."""

    unassessed: dict[int, Unassessed]
    choices: Choices
    supports: Mapping[int, int]  # effective: at least 0, 100 or 10,000
    fractions: Mapping[int, float]  # of a feature's squares, that the match has at least
    trusted: Mapping[int, float]  # the VIF over the whole file, rounded up
    leverage_bits: int  # of the match's 30th highest leverage
    rows: int
    positions: int

    def error(self, features: Collection[int]) -> float:
        """The deviation of the worst correlation among these features."""
        texts = [f for f in features if f in self.choices.poolings]
        numbers = [f for f in features if f not in texts]
        level_rows = guards.SUPPORT
        if digits.allowed(digits.SUPPORTS[0], self.rows) > digits.allowed(0, self.rows):
            # Only then were the supports tested.
            level_rows = max(min((self.supports[f] for f in texts), default=0), level_rows)
        return hidden_matrix.error(
            number_fractions=[self.fractions[f] for f in numbers],
            level_fractions=[self.fractions[f] for f in texts],
            level_rows=level_rows,
            positions=self.positions,
        )


def vet(
    session: Session,
    counts: StratumCounts,
    offered: Sequence[int],
    parts: hidden_matrix.Parts | None,
    least: Private[Mapping[int, int]],
    columns: Private[Columns],
) -> Private[Vetted]:
    """`least` is the support that each feature needs, and names only those that are wanted.

    `columns` are private to the participant: those of the offered features, over all its rows.
    """
    shapes = counts.shapes
    positions = counts.row_order.positions
    if parts is None:  # nothing is offered
        nothing = Choices(frozenset(), {}, {})
        return derived(
            counts.rows, lambda rows: Vetted({}, nothing, {}, {}, {}, 0, rows, positions)
        )
    numbers = [f for f in offered if not shapes[f].is_text]
    texts = [f for f in offered if shapes[f].is_text]

    def needed(features: list[int]) -> Private[Ints]:
        return derived(least, lambda least: np.array([least.get(f, 0) for f in features], np.int64))

    # Step 1.
    answers = counts.support(numbers, needed(numbers))
    poolings, level_rows = counts.pool(texts, needed(texts))
    choices = None
    if least is not None:
        pooled = dict(zip(texts, owned(poolings), strict=True))
        choices = _choices(counts, least, numbers, *owned(answers), pooled)

    # Steps 2 and 3. A number with extreme values is tested both ways, and only one way is asked.
    tests = MomentTests(session, counts.row_order, counts.rows)
    versions = [(f, v > 0) for f in numbers for v in range(2 if shapes[f].extreme else 1)]
    of_version = np.array([f for f, _ in versions], np.int64)
    of_numbers = tests.of_numbers(
        derived(counts.ours, lambda ours: [v for f in numbers for v in ours[f].versions]),
        counts.present(of_version),
        parts.low_powers(of_version),
        of_version,
        derived(choices, lambda choices: _versions_asked(choices, versions)),
    )
    of_level = np.repeat(np.array(texts, np.int64), [len(shapes[f].levels) for f in texts])
    of_levels = tests.of_levels(level_rows, of_level, derived(choices, _levels_asked))
    told, residuals = _spread(session, counts.row_order, len(offered), columns)
    of_column = np.repeat(offered, told.columns)
    asked = derived(choices, lambda choices: np.isin(of_column, list(choices.columns)))
    of_residuals = tests.of_residuals(residuals, of_column, asked)
    supports = tests.open_supports([of_numbers, of_levels, of_residuals], len(shapes))
    fractions = tests.open_fractions([of_numbers, of_levels], len(shapes))
    if choices is None or supports is None or fractions is None:
        return None

    rows = owned(counts.rows)
    if 2 * sum(told.columns) >= rows:  # so many columns could leave a residual on a few rows
        supports[:] = 0
    unassessed: dict[int, Unassessed] = {}
    for feature in (f for f in offered if f in owned(least)):
        if feature not in choices.columns:
            unassessed[feature] = "levels" if shapes[feature].is_text else "support"
        elif not fractions[feature]:
            unassessed[feature] = "precision"
    return Vetted(
        unassessed=unassessed,
        choices=choices,
        supports={f: int(supports[f]) for f in choices.columns},
        fractions={f: float(fractions[f]) for f in choices.columns},
        trusted={f: 2.0**bits for f, bits in zip(offered, told.vif_bits, strict=True)},
        leverage_bits=_leverage_bits_in_match(told.leverage_bits, positions / rows),
        rows=rows,
        positions=positions,
    )


def _choices(
    counts: StratumCounts,
    wanted: Collection[int],
    numbers: Sequence[int],
    has_support: Bools,
    has_extreme: Bools,
    poolings: Mapping[int, Pooling],
) -> Choices:
    columns = {f: np.array([has]) for f, has in zip(numbers, has_support, strict=True)}
    columns |= {f: pooling.columns for f, pooling in poolings.items()}
    unmatched = (f for f, has in zip(numbers, has_extreme, strict=True) if not has)
    return Choices(
        without_extremes=frozenset(f for f in unmatched if counts.shapes[f].extreme),
        poolings=poolings,
        columns={f: some for f, some in columns.items() if f in wanted and some.any()},
    )


def _versions_asked(choices: Choices, versions: Sequence[tuple[int, bool]]) -> Bools:
    """Of each feature, and whether that is the version without its extreme values."""
    asked = [
        feature in choices.columns and is_without == (feature in choices.without_extremes)
        for feature, is_without in versions
    ]
    return np.array(asked, bool)


def _levels_asked(choices: Choices) -> Bools:
    parts = (pooling.standing & (f in choices.columns) for f, pooling in choices.poolings.items())
    return np.concatenate([np.empty(0, bool), *parts])


def _spread(
    session: Session, row_order: RowOrder, features: int, ours: Private[Columns]
) -> tuple[ParticipantSpread, Private[tuple[Matrix, Floats]]]:
    """What the participant tells. Also, private to it, its residuals and their supports."""
    if ours is None:
        told = session.channel.receive(ParticipantSpread)
        lengths = (len(told.columns), len(told.vif_bits), len(told.leverage_bits))
        if lengths != (features, features, len(_RANKS)):
            raise ProtocolError("the spread does not fit the features")
        return told, None
    spread = ours.spread(int(_RANKS[-1]))
    starts = np.cumsum([0, *ours.widths[:-1]])
    vifs = np.maximum.reduceat(spread.residuals.diagonal() ** 2, starts)
    highest = np.sort(spread.leverages)[::-1].take(_RANKS - 1, mode="clip")
    mean_leverage = len(ours.gram) / row_order.count
    told = ParticipantSpread(
        columns=tuple(ours.widths),
        vif_bits=tuple(np.ceil(np.log2(vifs)).clip(0, _MOST_BITS).astype(int).tolist()),
        leverage_bits=tuple(
            lone_rows.leverage_bits(leverage - mean_leverage) for leverage in highest
        ),
    )
    session.channel.send(told)
    return told, (combined(ours.matrix, spread.residuals), spread.residual_supports)


def _leverage_bits_in_match(leverage_bits: Sequence[int], ratio: float) -> int:
    """The match's 30th highest leverage, if it is like the file; at least that of a rare flag."""
    rank = min(math.floor(math.log2(ratio)), len(leverage_bits) - 1)
    return lone_rows.leverage_bits(max(2.0 ** -leverage_bits[rank] * ratio, 1 / guards.SUPPORT))
