"""Shares of the joint correlation matrix, where the participant does not know the match.

It cannot centre or scale its columns on the match, so it brings raw parts W, a few for each
feature: a number's values and where they are present, or a text's levels. `mpc.masked_gram` and the
product give their sums of products over the match. Every column is then

    value - mean·presence        where mean = ⟨value, presence⟩ / ⟨presence, presence⟩

which centres it and puts a blank at the mean. A level is a value whose presence is itself and all
later levels, so a text's columns come out orthogonal. Last, each is divided by its length. Means
and lengths stay shares, and a column that is not wanted becomes zero.

The initiator learns which numbers are blank together, and both divisors under a blind. The
participant learns nothing.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from fedscreen.arrays import Bools, Ints
from fedscreen.config.limits import MAX_FEATURES
from fedscreen.crypto.ring import N
from fedscreen.errors import ProtocolError
from fedscreen.link.channel import Message
from fedscreen.mpc import bin_sums, masked_gram, product, tallies
from fedscreen.mpc.blocks import Matrix
from fedscreen.mpc.flags import times_flags
from fedscreen.mpc.oblivious import TRANSFERS
from fedscreen.mpc.private import Private, derived, owned
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import LIFT_BYTES, Arithmetic, Shared
from fedscreen.mpc.tallies import Runs
from fedscreen.mpc.words import WordShares
from fedscreen.protocols.bin_counts import REPLY_BYTES
from fedscreen.protocols.hidden_raw import moments
from fedscreen.protocols.hidden_raw.moments import BLINDED_COUNTS
from fedscreen.protocols.hidden_raw.strata import (
    GUARDS,
    Pooling,
    Strata,
    StrataShape,
    StratumCounts,
)
from fedscreen.protocols.matrix import shared_matrix, slot_filling, stored
from fedscreen.protocols.matrix.layout import Layout
from fedscreen.protocols.vif.pivots import Roots, to_unit_length

_GROWN_BITS = 4  # each raw part is lifted at 2^4 times its size, to keep the digits of short ones
_CROSS_ERROR = 1.1e-9  # the deviation of `product.CORRELATIONS`, as measured
_STAGE = "Centring in shares"


class ParticipantPatterns(Message, frozen=True):
    """For each number, which pattern of presence it has. Features often have theirs in common."""

    opens = GUARDS

    patterns: Annotated[
        tuple[Annotated[int, Meta(ge=0, le=MAX_FEATURES)], ...], Meta(max_length=MAX_FEATURES)
    ]


@dataclass(frozen=True)
class Choices:
    """What the initiator has decided, in private, about some of the participant's features."""

    without_extremes: frozenset[int]  # numbers whose extreme values did not match, so can go
    poolings: Mapping[int, Pooling]
    columns: Mapping[int, Bools]  # which of a feature's are wanted

    def only(self, chosen: Collection[int]) -> "Choices":
        """For these features, and no others."""
        return Choices(
            without_extremes=self.without_extremes.intersection(chosen),
            poolings={f: self.poolings[f] for f in chosen if f in self.poolings},
            columns={f: self.columns[f] for f in chosen},
        )


class Parts:
    """Shares of W's products with itself, and where each feature's parts are, which is public.

    First come the numbers' values, then their patterns of presence, and last the levels, since an
    entry's noise follows the later part and levels are short.
    """

    def __init__(self, session: Session, counts: StratumCounts, offered: Sequence[int]) -> None:
        shapes = {f: counts.shapes[f] for f in offered}
        strata = derived(counts.ours, lambda ours: {f: ours[f] for f in offered})
        patterns = _patterns(session, shapes, strata)
        self.whole: dict[int, int] = {}
        self.without_extremes: dict[int, int] = {}
        self.levels: dict[int, slice] = {}
        self.width = 0
        for feature in patterns:
            self.whole[feature] = self._take(1).start
            if shapes[feature].extreme:
                self.without_extremes[feature] = self._take(1).start
        first = self._take(len(set(patterns.values()))).start
        self.presence = {feature: first + pattern for feature, pattern in patterns.items()}
        for feature, shape in shapes.items():
            if shape.is_text:
                self.levels[feature] = self._take(shape.width + 1)

        self._session = session
        self._ours = derived(strata, lambda ours: _raw_parts(ours, counts.row_order.positions))
        self._product: product.Encrypting | product.Evaluating
        if self._ours is None:
            mask = counts.row_order.mask_column()
            self.gram, self._product = masked_gram.initiate(session, mask, self.width)
        else:
            self.gram, self._product = masked_gram.participate(session, self._ours)

    def low_powers(self, features: Ints) -> WordShares:
        """For each version of these numbers in turn, its products with its presence and itself."""
        values = np.arange(len(features))
        presences = np.array([self.presence[f] for f in features], np.int64)
        return self.gram[values[:, None], np.column_stack([presences, values])]

    def against(self, own: Private[Matrix], count: int) -> WordShares:
        """Parts × the initiator's columns. The narrower side encrypts."""
        if not 0 < count <= self.width:
            ours = owned(self._ours) if own is None else own
            return shared_matrix.cross_products(self._session, ours, count, self.width)
        if isinstance(self._product, product.Encrypting):
            return self._product.share(owned(own), masked_gram.STAGE).unopened.transpose()
        return self._product.share(count, masked_gram.STAGE).unopened

    def _take(self, count: int) -> slice:
        self.width += count
        return slice(self.width - count, self.width)


def share(
    session: Session,
    parts: Parts,
    *,
    own: Private[Matrix],
    offered: Layout,
    layout: Layout,
    choices: Private[Choices],
) -> tuple[Shared, Shared]:
    """The participant's rows of the matrix: against the initiator's columns `own`, and its own."""
    arithmetic = session.once(Arithmetic)
    split = layout.width("initiator")
    size = layout.width("participant")
    with_own = parts.against(own, split)

    session.observer.progress(_STAGE, 0, 1)
    table = WordShares.concatenate([with_own, parts.gram], axis=1)
    rows = _values_and_presences(session, table, parts, offered, layout, choices)
    columns = rows[:, split:].transpose()
    corner = _values_and_presences(session, columns, parts, offered, layout, choices)
    cross = arithmetic.lift(WordShares(rows[:, :split].raw, rows.bits - _GROWN_BITS))
    gram = arithmetic.lift(WordShares(corner.raw, corner.bits - 2 * _GROWN_BITS))

    wanted = derived(choices, lambda choices: _wanted_columns(layout, choices))
    values = np.arange(size)
    presences = size + values
    by_root = Roots(session, BLINDED_COUNTS, gram[presences, presences], wanted)
    means = by_root.divide(by_root.divide(gram[values, presences]))

    def centred(x: Shared) -> Shared:
        return x[:size] - arithmetic.times(x[size:], means)

    both = centred(Shared.concatenate([cross, gram]))
    scaled = to_unit_length(session, both[:, :split], centred(both[:, split:].transpose()), wanted)
    session.observer.progress(_STAGE, 1, 1)
    return scaled


def error(
    number_fractions: Sequence[float],
    level_fractions: Sequence[float],
    level_rows: int,
    positions: int,
) -> float:
    """The worst correlation's deviation, from the least that the match holds of each column.

    An error in W grows by the factor that brings a column back to length 1 in the match.
    """
    of_numbers = min(number_fractions, default=math.inf) ** -0.5
    of_levels = min(level_fractions, default=math.inf) ** -0.5
    # Once it is centred, the smallest level has a squared length of at least half its rows.
    of_smallest = _level_unit(positions) * math.sqrt(2 / level_rows) if level_fractions else 0
    noise = masked_gram.NOISE * max(of_numbers**2, of_smallest * of_levels)
    rounding = masked_gram.ROUNDING * of_numbers
    return float(noise + rounding + _CROSS_ERROR * max(of_numbers, of_smallest))


def traffic(offered: Layout, layout: Layout, positions: int, is_most: bool) -> int:
    """The bytes of `share` and of the steps that lead up to it: the most, or else the least."""
    split = layout.width("initiator")
    columns = layout.width("participant")
    features = len(offered.participant)
    numbers = sum(width == 1 for width in offered.participant.values())
    offered_width = offered.width("participant")
    parts = offered_width + features
    strata = offered_width - numbers
    if is_most:
        strata += 12 * numbers  # each has about so many common values, and blanks of its own
    else:
        parts -= max(numbers - 1, 0)  # all have one pattern of presence
    total = bin_sums.traffic(1, strata, positions, product.COUNTS) + strata * REPLY_BYTES * N
    total += 25_000 * features  # measured, of its circuits
    total += moments.traffic(numbers, offered_width, positions)
    total += masked_gram.traffic(parts, positions)
    total += shared_matrix.cross_traffic(split, parts, positions)
    total -= 8 * N * parts if 0 < split <= parts else 0  # the reply's polynomials serve again
    total += slot_filling.traffic(offered, layout, split + parts + 2 * columns, more_rows=1)
    total += 2 * columns * (split + 2 * columns) * LIFT_BYTES
    # Centring and scaling, with about 200 bytes for each transfer to commit to the factors.
    return total + columns * TRANSFERS * (4 * split + 10 * columns + 200)


def _patterns(
    session: Session, shapes: Mapping[int, StrataShape], ours: Private[Mapping[int, Strata]]
) -> dict[int, int]:
    """Each number's pattern of presence, which the participant numbers from 0 and tells."""
    numbers = [feature for feature, shape in shapes.items() if not shape.is_text]
    if ours is None:
        patterns = session.channel.receive(ParticipantPatterns).patterns
        distinct = set(patterns)
        if len(patterns) != len(numbers) or distinct != set(range(len(distinct))):
            raise ProtocolError("the patterns do not fit the features")
    else:
        known: dict[bytes, int] = {}
        patterns = tuple(known.setdefault(ours[f].pattern, len(known)) for f in numbers)
        session.channel.send(ParticipantPatterns(patterns))
    return dict(zip(numbers, patterns, strict=True))


def _raw_parts(features: Mapping[int, Strata], positions: int) -> Matrix:
    """The participant's W, in the order of `Parts`. No part is longer than 1."""
    numbers = [strata for strata in features.values() if not strata.shape.is_text]
    parts: list[stored.Part] = [(v.path, None) for strata in numbers for v in strata.versions]
    for strata in {strata.pattern: strata for strata in numbers}.values():
        presence = strata.shape.usable[None] / math.sqrt(strata.versions[0].present)
        parts.append((strata.path, presence))
    for strata in features.values():
        if strata.shape.is_text:
            parts.append((strata.path, strata.shape.levels / _level_unit(positions)))
    return stored.columns(parts, positions)


def _level_unit(positions: int) -> int:
    """No 0/1 column is longer than this. It is a power of two, so that levels are not rounded."""
    return 1 << math.isqrt(positions - 1).bit_length()


def _values_and_presences(
    session: Session,
    table: WordShares,
    parts: Parts,
    offered: Layout,
    layout: Layout,
    choices: Private[Choices],
) -> WordShares:
    """From a row for each part to one for each column in the slots, and then for its presence."""
    arithmetic = session.once(Arithmetic)
    if features := list(parts.without_extremes):
        whole = [parts.whole[f] for f in features]
        changes = table[list(parts.without_extremes.values())] - table[whole]
        flags = derived(choices, lambda choices: np.isin(features, list(choices.without_extremes)))
        table = table.linear(np.copy)
        table[whole] += times_flags(arithmetic, changes, flags)

    def as_levels(feature: int) -> WordShares:
        """A number goes as two levels that add up to its presence."""
        if feature in parts.levels:
            return table[parts.levels[feature]]
        value = table[None, parts.whole[feature]]
        return WordShares.concatenate([value, table[None, parts.presence[feature]] - value])

    blocks = {feature: as_levels(feature) for feature in offered.participant}
    chosen = derived(choices, lambda choices: choices.columns.keys())
    rows = slot_filling.fill(arithmetic, blocks, offered, layout, chosen)
    runs = Runs([width + 1 for width in layout.participant.values()])
    if parts.levels:
        pooling = derived(choices, lambda choices: _pooling_of_slots(layout, choices))
        rows, pools = tallies.gather(session, rows, runs, derived(pooling, lambda p: p.leaving))
        rows = tallies.pour(session, rows, pools, runs, derived(pooling, lambda p: p.into))
    presences = runs.sums(rows)[runs.owners] - rows.linear(runs.running) + rows
    return WordShares.concatenate([rows[~runs.is_last], presences[~runs.is_last]])


def _pooling_of_slots(layout: Layout, choices: Choices) -> Pooling:
    """Of all the slots' levels in turn. Only those of a chosen text feature move."""
    each = []
    for feature, width in layout.participant.items():
        none = np.zeros(width + 1, bool)
        each.append(choices.poolings.get(feature, Pooling(leaving=none, into=none)))
    return Pooling(
        leaving=np.concatenate([pooling.leaving for pooling in each]),
        into=np.concatenate([pooling.into for pooling in each]),
    )


def _wanted_columns(layout: Layout, choices: Choices) -> Bools:
    return np.concatenate(
        [choices.columns.get(f, np.zeros(width, bool)) for f, width in layout.participant.items()]
    )
