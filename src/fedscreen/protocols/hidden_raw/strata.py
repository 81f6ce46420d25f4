"""Coverage, constancy and the support guard, where the participant does not know the match.

The participant divides each feature's rows into strata: its common values or levels, the rest, its
extreme values, the blanks and each code. Their matched rows are counted on shares, with its noise,
and no such count opens. The initiator learns only the answers that it would otherwise be told, and
which levels of a text feature it must pool. The participant learns nothing.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta

from fedscreen.arrays import Bools, Floats, Ints
from fedscreen.config.limits import MAX_FEATURES, MAX_SPECIAL_CODES
from fedscreen.errors import ProtocolError
from fedscreen.link.channel import Message
from fedscreen.link.steps import Step
from fedscreen.mpc import bin_sums, tallies
from fedscreen.mpc.comparison import comparer_of
from fedscreen.mpc.private import Private, derived, owned
from fedscreen.mpc.product import COUNTS
from fedscreen.mpc.session import Session
from fedscreen.mpc.tallies import Runs
from fedscreen.mpc.words import WordShares
from fedscreen.privacy import promise
from fedscreen.protocols.bin_counts import REPLY_BYTES, STAGE
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.stats.bins import MAX_LEVELS

_OF_THE_OFFER = ("hidden-match", "covered-ids")
GUARDS = ("hidden-guards",)
CONSTANT_FEATURES = Step(
    "constant features", "participant", "which features are constant", opens=_OF_THE_OFFER
)
COVERAGE = Step("coverage", "participant", "one bit of each coverage", opens=_OF_THE_OFFER)
SUPPORT = Step(
    "support", "participant", "which numbers have support, or an extreme value", opens=GUARDS
)
SMALL_LEVELS = Step(
    "small levels", "participant", "which levels are rare, and the commonest", opens=GUARDS
)

_SINGLE, _MIXED, _EXTREME, _INFINITE, _ABSENT = range(5)
_COVERAGE_BITS = 10  # enough for 1,000 thousandths


class StrataShape(Message, frozen=True, array_like=True):
    """How many strata of each kind a feature has, in their order."""

    single: Annotated[int, Meta(ge=0, le=MAX_LEVELS)]  # one common value or level each
    mixed: Annotated[int, Meta(ge=0, le=2)]  # the other values or levels
    extreme: bool
    infinite: bool
    absent: Annotated[int, Meta(ge=0, le=MAX_SPECIAL_CODES + 1)]  # the blanks, and each code
    is_text: bool
    has_support: bool  # among all of the participant's rows

    @property
    def kinds(self) -> Ints:
        counts = (self.single, self.mixed, self.extreme, self.infinite, self.absent)
        return np.repeat((_SINGLE, _MIXED, _EXTREME, _INFINITE, _ABSENT), counts)

    @property
    def levels(self) -> Bools:
        """Of a text feature, levels × strata: each common one, the blanks, and last the others."""
        kinds = self.kinds
        rows = [*np.eye(self.single, len(kinds), dtype=bool), kinds == _ABSENT, kinds == _MIXED]
        return np.array([row for row in rows if row.any()])

    @property
    def usable(self) -> Bools:
        """Of a number feature, the strata that hold finite values."""
        return self.kinds < _INFINITE

    @property
    def width(self) -> int:
        """Its columns in the matrix."""
        if not self.has_support:
            return 0
        return len(self.levels) - 1 if self.is_text else 1

    def is_sound(self) -> bool:
        """Whether a feature could have these strata."""
        if not len(self.kinds):
            return False
        if self.is_text:
            is_plain = self.mixed < 2 and not (self.extreme or self.infinite)
            return is_plain and self.width <= MAX_LEVELS
        return bool(self.usable.any() or not self.has_support)


class ParticipantCells(Message, frozen=True):
    """The shape of each offered feature's strata, over all of the participant's rows."""

    opens = GUARDS

    features: Annotated[tuple[StrataShape, ...], Meta(max_length=MAX_FEATURES)]


@dataclass(frozen=True)
class UnitColumn:
    """A number column, centred and of unit length over all the participant's rows."""

    path: Path
    present: int  # its finite values
    effective: float  # its effective support


@dataclass(frozen=True)
class Strata:
    """What only the participant knows of one of its features."""

    shape: StrataShape
    path: Path  # each position's stratum
    rows: Ints  # in each stratum
    noise: Ints
    commonest: Ints  # the most rows that one value has, in each stratum
    versions: Sequence[UnitColumn] = ()  # whole, and if it has extreme values, without them
    pattern: bytes = b""  # equal for numbers that are finite in the same rows


@dataclass(frozen=True)
class Pooling:
    """Of a text feature's levels, those too small to stand alone and the one that they join."""

    leaving: Bools
    into: Bools

    @property
    def standing(self) -> Bools:
        return ~self.leaving | self.into

    @property
    def columns(self) -> Bools:
        """Each level that stands has a column, but for the last."""
        columns = self.standing
        columns[np.flatnonzero(columns)[-1]] = False
        return columns[:-1]


class StratumCounts:
    """Shares of the matched rows in every stratum. Both parties make the same calls."""

    def __init__(
        self,
        session: Session,
        row_order: RowOrder,
        *,
        deviation: float,
        rows: Private[int],
        texts: Private[Sequence[bool]],
        ours: Private[Sequence[Strata]],
    ) -> None:
        """`rows` is the size of the match, and `ours` are private to the participant.

        `texts` says which features were offered as text, and `deviation` is that of the noise.
        """
        self.row_order = row_order
        self.rows = rows
        self.ours = ours
        self._session = session
        self._deviation = deviation
        if ours is None:
            self.shapes = session.channel.receive(ParticipantCells).features
            is_as_offered = [shape.is_text for shape in self.shapes] == list(owned(texts))
            if not (is_as_offered and all(shape.is_sound() for shape in self.shapes)):
                raise ProtocolError("the strata do not fit the features")
        else:
            self.shapes = tuple(strata.shape for strata in ours)
            session.channel.send(ParticipantCells(self.shapes))
        self._runs = Runs([len(shape.kinds) for shape in self.shapes])
        self._kinds = _joined(shape.kinds for shape in self.shapes)
        self._exact = self._count()
        self._noisy = self._exact.plus(self._for_each_stratum(lambda strata: strata.noise))
        # A noisy count from here up is taken to be the whole match.
        self._nearly_all = derived(rows, lambda rows: rows - promise.margin(deviation, rows))

    def constancy(self) -> Private[Bools]:
        """For each feature, whether one value, or the blanks, or one code, holds every match."""
        if not self.shapes:
            return derived(self.rows, lambda _: np.empty(0, bool))
        comparer = comparer_of(self._session)
        asked = np.isin(self._kinds, (_SINGLE, _ABSENT)) if self._session.initiating else None
        with comparer.circuit(CONSTANT_FEATURES):
            is_all = comparer.not_(tallies.under(self._session, self._noisy, self._nearly_all))
            return comparer.open_any(is_all, asked, self._runs.owners, len(self.shapes))

    def coverage(self) -> Private[Floats]:
        """For each feature, to 0.1%, by bisection. Blanks that noise could give are not missed."""
        if not self.shapes:
            return derived(self.rows, lambda _: np.empty(0))
        present = self._rows_outside(self._kinds == _ABSENT)
        least = derived(self.rows, _least_rows_by_thousandth)
        found = np.zeros(len(self.shapes), np.int64)
        for bit in reversed(range(_COVERAGE_BITS)):
            tried = found + (1 << bit)
            limits = None if least is None else np.minimum(least[tried], owned(self._nearly_all))
            is_under = tallies.are_under(self._session, COVERAGE, present, limits)
            if is_under is not None:
                found = np.where(is_under, found, tried)
        return np.minimum(found, 1000) / 1000 if self._session.initiating else None

    def present(self, features: Ints) -> WordShares:
        """The matched rows in which these numbers are finite. Having no noise, none may open."""
        return self._sums(self._exact, self._kinds < _INFINITE)[features]

    def support(
        self, features: Sequence[int], least: Private[Ints]
    ) -> Private[tuple[Bools, Bools]]:
        """Whether each of these numbers has its support, and whether an extreme value matched.

        It needs `least` finite rows off its commonest value, and a `least` of 0 asks nothing. No
        value in a stratum has more rows than the stratum, or than it has in the whole file.
        """
        if not features:
            return derived(least, lambda _: (np.empty(0, bool), np.empty(0, bool)))
        session = self._session
        comparer = comparer_of(session)
        strata = np.flatnonzero(np.isin(self._runs.owners, features) & (self._kinds < _INFINITE))
        owners = np.searchsorted(features, self._runs.owners[strata])
        is_extreme = self._kinds[strata] == _EXTREME
        commonest = tallies.zeros(len(self._kinds)).plus(
            self._for_each_stratum(lambda strata: strata.commonest)
        )
        bounds = WordShares.concatenate([self._noisy[None, strata], commonest[None, strata]])
        others = self._rows_outside(self._kinds >= _INFINITE)[features][owners] - bounds
        summed = [1 + int(np.sum(~self.shapes[f].usable)) for f in features]
        limits = derived(least, lambda least: self._surely(least, summed)[owners])
        asked = derived(least, lambda least: least[owners] > 0)
        with comparer.circuit(SUPPORT):
            are_few = comparer.and_(*tallies.under(session, others, limits))
            lacks = comparer.open_any(are_few, asked, owners, len(features))
            is_there = comparer.not_(tallies.under(session, self._exact[strata[is_extreme]], 1))
            asked = derived(asked, lambda asked: (asked & ~owned(lacks)[owners])[is_extreme])
            has_extreme = comparer.open_any(is_there, asked, owners[is_extreme], len(features))
        return derived(lacks, lambda lacks: (~lacks, owned(has_extreme)))

    def pool(
        self, features: Sequence[int], least: Private[Ints]
    ) -> tuple[Private[list[Pooling]], WordShares]:
        """How to pool these texts' levels, as `stats.encoding.level_groups` does in the clear.

        Also each level's rows afterwards: those that matched, and those in the whole file.
        """
        if not features:
            return derived(least, lambda _: []), tallies.zeros(0, 2)
        session = self._session
        shapes = [self.shapes[f] for f in features]
        runs = Runs([len(shape.levels) for shape in shapes])
        table = self._rows_by_level(features)
        absent = np.array([shape.absent for shape in shapes])

        # A small level leaves. So do the rare levels that have no stratum of their own, and every
        # level of a feature that is not asked, as their limit is one that no count reaches.
        limits = None
        if least is not None:
            is_rest = runs.is_last & np.array([shape.mixed > 0 for shape in shapes])[runs.owners]
            may_stand = (least > 0)[runs.owners] & ~is_rest
            alone = self._surely(least, np.maximum(absent, 1))
            limits = np.where(may_stand, alone[runs.owners], 2 * owned(self.rows))
        leaving = tallies.are_under(session, SMALL_LEVELS, table[:, 0], limits)
        table, pools = tallies.gather(session, table, runs, leaving)

        # Those that left become one level, or if that is small too they join the commonest.
        if leaving is not None:
            limits = self._surely(owned(least), np.bincount(runs.owners, leaving) + absent)
        is_small = tallies.are_under(session, SMALL_LEVELS, pools[:, 0], limits)
        among = None
        if leaving is not None:
            has_pool = np.isin(runs.owners, runs.owners[leaving])
            among = ~leaving & has_pool & owned(is_small)[runs.owners]
        commonest = tallies.largest(session, SMALL_LEVELS, table[:, 0], runs, among)
        into = None
        poolings = None
        if leaving is not None:
            is_first = leaving & (runs.running(leaving.astype(np.int64)) == 1)
            into = np.where(owned(is_small)[runs.owners], owned(commonest), is_first)
            poolings = list(map(Pooling, runs.split(leaving), runs.split(into)))
        return poolings, tallies.pour(session, table, pools, runs, into)

    def _count(self) -> WordShares:
        """The matched rows in each stratum. A feature's last stratum follows from the others."""
        runs = self._runs
        counted = [(f, int(length) - 1) for f, length in enumerate(runs.lengths) if length > 1]
        counts = tallies.zeros(len(runs.owners))
        if counted and self.ours is None:
            encryptor = bin_sums.ColumnHolder(self._session, [n for _, n in counted], REPLY_BYTES)
            mask = self.row_order.mask_column()
            counts[~runs.is_last] = encryptor.share(mask, COUNTS, STAGE)[:, 0]
        elif counted:
            files = [bin_sums.Codes(owned(self.ours)[f].path, n) for f, n in counted]
            positions = self.row_order.positions
            evaluator = bin_sums.BinHolder(self._session, files, positions, REPLY_BYTES, STAGE)
            counts[~runs.is_last] = evaluator.share(1, COUNTS)[:, 0]
        counts[runs.is_last] = self._all_rows() - runs.sums(counts)
        return counts

    def _rows_by_level(self, features: Sequence[int]) -> WordShares:
        """Levels × 2: the noisy count of matched rows, and the rows in the whole file."""
        by_feature = self._runs.split(self._noisy)
        parts = []
        for feature in features:
            levels = self.shapes[feature].levels
            part = tallies.zeros(len(levels), 2)
            part[:, 0] = by_feature[feature].linear(levels.dot)
            if self.ours is not None:
                part[:, 1] = part[:, 1].plus(levels @ self.ours[feature].rows)
            parts.append(part)
        return WordShares.concatenate(parts)

    def _all_rows(self) -> WordShares:
        return tallies.zeros(len(self.shapes)).plus(self.rows)

    def _rows_outside(self, strata: Bools) -> WordShares:
        """Each feature's matched rows outside these strata, with the noise of only those."""
        return self._all_rows() - self._sums(self._noisy, strata)

    def _sums(self, counts: WordShares, strata: Bools) -> WordShares:
        return self._runs.sums(counts.linear(lambda words: words * strata))

    def _for_each_stratum(self, field: Callable[[Strata], Ints]) -> Private[Ints]:
        return derived(self.ours, lambda ours: _joined(map(field, ours)))

    def _surely(self, least: Ints, summed: Iterable[float]) -> Ints:
        """Limits for sums of so many noisy counts, which a column with no variance cannot pass."""
        pairs = zip(least.tolist(), summed, strict=True)
        return np.array([promise.surely_some(rows, self._deviation, n) for rows, n in pairs])


def _joined(parts: Iterable[Ints]) -> Ints:
    return np.concatenate([np.empty(0, np.int64), *parts])


def _least_rows_by_thousandth(rows: int) -> Floats:
    """For each k, the fewest rows whose share of these rounds to k/1000 or more."""
    least: Floats = np.ceil((np.arange(2**_COVERAGE_BITS) - 0.5) * rows / 1000)
    least += [round(n / rows, 3) < k / 1000 for k, n in enumerate(least.tolist())]  # exact halves
    return least
