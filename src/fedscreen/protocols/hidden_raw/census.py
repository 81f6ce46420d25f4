"""Coverage, constancy and the support guard, where the participant does not know the match.

The participant divides each feature's rows into cells, and their matched rows are counted on
shares, with its noise. No such count opens. The initiator learns only the answers that it would
otherwise be told, and which levels of a text feature it must pool.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta

from fedscreen.arrays import Bools, Floats, Ints, Words
from fedscreen.config.limits import MAX_FEATURES, MAX_SPECIAL_CODES
from fedscreen.errors import ProtocolError
from fedscreen.link.channel import Message
from fedscreen.mpc import old_tallies as tallies
from fedscreen.mpc.cell_product import Codes, Encryptor, Evaluator
from fedscreen.mpc.comparison import comparer_of
from fedscreen.mpc.old_tallies import Runs
from fedscreen.mpc.product import COUNTS
from fedscreen.mpc.session import Session
from fedscreen.privacy import promise
from fedscreen.protocols.bin_counts import REPLY_BYTES
from fedscreen.protocols.bin_counts import STAGE as _STAGE
from fedscreen.protocols.hidden_raw.strata import Pooling as Pooling
from fedscreen.protocols.match.row_order import Mask, RowOrder
from fedscreen.stats.bins import MAX_LEVELS

_SINGLE, _MIXED, _EXTREME, _INFINITE, _ABSENT = range(5)


class CellShape(Message, frozen=True, array_like=True):
    """How many cells of each kind a feature has, in their order."""

    single: Annotated[int, Meta(ge=0, le=MAX_LEVELS)]  # one common value or level each
    mixed: Annotated[int, Meta(ge=0, le=2)]  # the other values or levels
    extreme: bool
    infinite: bool
    absent: Annotated[int, Meta(ge=0, le=MAX_SPECIAL_CODES + 1)]  # the blanks, and each code
    is_text: bool
    has_support: bool  # among all of the participant's rows

    @property
    def kinds(self) -> Ints:
        return np.repeat(
            range(5), (self.single, self.mixed, self.extreme, self.infinite, self.absent)
        )

    @property
    def levels(self) -> Bools:
        """Of a text feature, levels × cells: each common one, the blanks, and last the others."""
        kinds = self.kinds
        rows = [*np.eye(self.single, len(kinds), dtype=bool), kinds == _ABSENT, kinds == _MIXED]
        return np.array([row for row in rows if row.any()])

    @property
    def usable(self) -> Bools:
        """Of a number feature, the cells that hold finite values."""
        return self.kinds < _INFINITE

    @property
    def width(self) -> int:
        return self.has_support * (len(self.levels) - 1 if self.is_text else 1)


class ParticipantCells(Message, frozen=True):
    """The shape of each offered feature, over all of the participant's rows."""

    features: Annotated[tuple[CellShape, ...], Meta(max_length=MAX_FEATURES)]


@dataclass(frozen=True)
class Version:
    """A number column, centred and of unit length over all the participant's rows."""

    path: Path
    present: int
    effective: float


@dataclass(frozen=True)
class Cells:
    """One of the participant's features."""

    shape: CellShape
    path: Path  # each place's cell
    rows: Ints  # in each cell
    noise: Ints
    commonest: Ints  # the most rows that one value has, in each cell
    versions: Sequence[Version] = ()  # whole, and if it has extreme values, without them
    pattern: bytes = b""  # equal for numbers that are finite in the same rows


class Census:
    """Both parties make the same calls. The participant's arguments and answers are void."""

    def __init__(
        self,
        session: Session,
        row_order: RowOrder,
        rows: int,
        texts: Sequence[bool],
        ours: Sequence[Cells],
        deviation: float,
    ) -> None:
        """`rows` is the size of the match, and `ours` are the participant's."""
        self._session, self.rows, self.ours, self._deviation = session, rows, ours, deviation
        if session.initiating:
            self.shapes = session.channel.receive(ParticipantCells).features
            if [shape.is_text for shape in self.shapes] != list(texts) or not all(
                map(_is_sound, self.shapes)
            ):
                raise ProtocolError("the cells do not fit the features")
        else:
            self.shapes = tuple(cells.shape for cells in ours)
            session.channel.send(ParticipantCells(self.shapes))
        self._runs = runs = Runs([len(shape.kinds) for shape in self.shapes])
        self._kinds = np.concatenate([np.empty(0, int), *(shape.kinds for shape in self.shapes)])
        self._exact = tally(session, row_order, [cells.path for cells in ours], runs, rows)
        self._counts = self._exact + tallies.of(
            np.concatenate([c.noise for c in ours]) if ours else 0
        )
        self._margin = promise.margin(deviation, rows)

    def constancy(self) -> Bools:
        """Whether one value, or the blanks, or one code, holds every matched row."""
        if not self.shapes:
            return np.empty(0, bool)
        comparer, is_one_value = (
            comparer_of(self._session),
            np.isin(self._kinds, (_SINGLE, _ABSENT)),
        )
        with comparer.circuit("constant features"):
            is_all = comparer.not_(
                tallies.under(self._session, self._counts, self.rows - self._margin)
            )
            return comparer.any(is_all, is_one_value, self._runs.owners, len(self.shapes))

    def coverage(self) -> Floats:
        """To 0.1%. Blanks that noise alone could give are not missed."""
        if not self.shapes:
            return np.empty(0)
        session, rows, present = self._session, self.rows, self._rest(self._kinds == _ABSENT)
        least = np.ceil((np.arange(1024) - 0.5) * rows / 1000)  # rows, for each thousandth
        least += [round(n / rows, 3) < k / 1000 for k, n in enumerate(least.tolist())]
        found = np.zeros(len(self.shapes), np.int64)
        for bit in reversed(range(10)):
            limits = np.minimum(least[found + (1 << bit)], rows - self._margin)
            found += ~tallies.are_under(session, "coverage", present, limits) << bit
        return np.minimum(found, 1000) / 1000

    def present(self, features: Sequence[int]) -> Words:
        """Shares of the matched rows in which these numbers are finite, which no test may read."""
        return self._runs.sums(self._exact * (self._kinds < _INFINITE))[features]

    def _rest(self, left_out: Bools) -> Words:
        """Each feature's rows outside these cells, with the noise of only those."""
        return tallies.private(self._session, [self.rows]) - self._runs.sums(
            self._counts * left_out
        )

    def support(self, features: Sequence[int], least: Ints, asked: Bools) -> tuple[Bools, Bools]:
        """Whether each of these numbers has its support, and whether an extreme value matched.

        No value in a cell has more rows than the cell, or than it has in the whole file.
        """
        if not features:
            return asked, asked
        session, comparer = self._session, comparer_of(self._session)
        is_listed = np.isin(self._runs.owners, features)
        cells = np.flatnonzero(is_listed & (self._kinds < _INFINITE))
        owners = np.searchsorted(features, self._runs.owners[cells])
        commonest = np.zeros(len(self._counts))
        if not session.initiating:
            commonest = np.concatenate([commonest[:0], *(c.commonest for c in self.ours)])
        bounds = np.stack([self._counts[cells], tallies.of(commonest[cells])])
        is_extreme = self._kinds[cells] == _EXTREME
        present = self._rest(self._kinds >= _INFINITE)[features]
        least = self._surely(least, [1 + int(np.sum(~self.shapes[f].usable)) for f in features])
        with comparer.circuit("support"):
            are_few = tallies.under(session, present[owners] - bounds, least[owners])
            lacks = comparer.any(comparer.and_(*are_few), asked[owners], owners, len(features))
            is_there = comparer.not_(tallies.under(session, self._exact[cells[is_extreme]], 1))
            owners = owners[is_extreme]
            return ~lacks, comparer.any(is_there, (asked & ~lacks)[owners], owners, len(features))

    def pool(
        self, features: Sequence[int], least: Ints, asked: Bools
    ) -> tuple[list[Pooling], Words]:
        """As `stats.encoding.level_groups`. Also shares of each level's rows afterwards.

        The first column has its matched rows, and the second its rows in the whole file.
        """
        if not features:
            return [], np.empty((0, 2), np.uint64)
        session, shapes = self._session, [self.shapes[f] for f in features]
        runs, by_feature = (
            Runs([len(shape.levels) for shape in shapes]),
            self._runs.split(self._counts),
        )
        table = np.zeros((len(runs.owners), 2), np.uint64)
        for f, rows in zip(features, runs.split(table), strict=True):
            rows[:, 0] = self.shapes[f].levels @ by_feature[f]
            rows[:, 1] = (
                0 if session.initiating else tallies.of(self.shapes[f].levels @ self.ours[f].rows)
            )
        is_rest = (
            runs.within == np.array([len(s.levels) - s.mixed for s in shapes], int)[runs.owners]
        )
        alone = self._surely(least, [max(shape.absent, 1) for shape in shapes])
        limits = np.where(asked[runs.owners] & ~is_rest, alone[runs.owners], 2 * self.rows)
        leaving = tallies.are_under(session, "small levels", table[:, 0], limits)
        table, pools = tallies.gather(session, table, runs, leaving)
        pooled = self._surely(least, np.bincount(runs.owners, leaving) + [s.absent for s in shapes])
        is_small = tallies.are_under(session, "small levels", pools[:, 0], pooled)
        among = ~leaving & np.isin(runs.owners, runs.owners[leaving]) & is_small[runs.owners]
        commonest = tallies.largest(session, "small levels", table[:, 0], runs, among)
        is_first = runs.running(leaving.astype(np.uint64)) == 1
        into = np.where(is_small[runs.owners], commonest, leaving & is_first)
        poolings = list(map(Pooling, runs.split(leaving), runs.split(into)))
        return poolings, tallies.pour(session, table, pools, runs, into)

    def _surely(self, least: Ints, cells: Iterable[float]) -> Ints:
        """Limits for sums of so many noisy cells, which a column with no variance cannot pass."""
        pairs = zip(least.tolist(), cells, strict=True)
        return np.array([promise.surely_some(rows, self._deviation, n) for rows, n in pairs])


def _is_sound(shape: CellShape) -> bool:
    if not len(shape.kinds):
        return False
    if shape.is_text:
        is_plain = shape.mixed < 2 and not (shape.extreme or shape.infinite)
        return is_plain and shape.width <= MAX_LEVELS
    return bool(shape.usable.any() or not shape.has_support)


def tally(
    session: Session, row_order: RowOrder, codes: Sequence[Path], runs: Runs, rows: int
) -> Words:
    """Shares of the matched rows in each cell. A run's last follows from the others."""
    table, lengths = np.zeros((len(runs.owners), 1), np.uint64), runs.lengths.tolist()
    is_last = runs.within == runs.lengths[runs.owners] - 1
    if session.initiating and not is_last.all():
        sizes = [length - 1 for length in lengths if length > 1]
        table[~is_last] = Encryptor(session, sizes, REPLY_BYTES).share(
            Mask(row_order), COUNTS, _STAGE
        )
    elif not is_last.all():
        files = [Codes(path, n - 1) for path, n in zip(codes, lengths, strict=True) if n > 1]
        end = Evaluator(session, files, row_order.positions, REPLY_BYTES, _STAGE)
        table[~is_last] = end.share(1, COUNTS)
    table[is_last] = tallies.private(session, [rows]) - runs.sums(table)
    return table[:, 0]
