"""Rows per bin of the participant's features, by the initiator's label and periods.

The initiator's groups are padded with empty ones to the number in its request. It encrypts their
0/1 columns, and the participant evaluates with those of its bins. Where groups overlap, a first
column has all their rows, and serves only the tests below.
While the counts are shares, each bin of under 10 matched rows joins another:

1. Small levels join the bin of other levels.
2. Bins in order of value are tested singly, in pairs, in fours and so on, for the shortest
   stretches that have 10 rows. A bin between those joins the next, or else the last.
3. Any other small bin goes to the feature's largest bin of values. Its coverage counts such rows as
   filled, so beside the blanks they could be told from the difference.
4. Running totals open, to the initiator alone, only at the ends of the stretches.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from fedscreen.crypto.ring import N
from fedscreen.link.channel import Message
from fedscreen.model.arrays import Bools, Ints, Words
from fedscreen.model.errors import ProtocolError
from fedscreen.model.guards import SMALL_CELL
from fedscreen.model.limits import MAX_BINS
from fedscreen.model.records import BinKind, BinRule, Extent
from fedscreen.mpc import cell_product, product, tallies
from fedscreen.mpc.cell_product import Codes, Encryptor, Evaluator
from fedscreen.mpc.comparison import comparer_of
from fedscreen.mpc.product import Matrix
from fedscreen.mpc.session import Session
from fedscreen.mpc.tallies import Runs
from fedscreen.protocols.lineup import Lineup, Mask

_STAGE = "Counting bins"
REPLY_BYTES = 6  # which adds 2^-16 of a row to a count
_GUARD_BYTES = 6_500  # for each bin


class BinShape(Message, frozen=True):
    """One feature's bins. The participant sends their extents only under `bin-edges`."""

    rule: BinRule
    kinds: Annotated[tuple[BinKind, ...], Meta(min_length=1, max_length=MAX_BINS)]
    extents: tuple[Extent | None, ...]
    singles: tuple[bool, ...]  # whether each holds one value, level or code, or the blanks
    coarse: bool = False

    def unnamed(self) -> "BinShape":
        """Without the cut points, codes and level names."""
        return msgspec.structs.replace(self, extents=(None,) * len(self.kinds))

    @property
    def ordered(self) -> int:
        """How many bins, from the first, lie in order of value."""
        return self.kinds.count("value") if self.rule in ("cuts", "values") else 0

    @property
    def stretches(self) -> list[range]:
        """Each bin, and then the ordered ones in pairs, fours and so on."""
        sizes, ordered = (
            (2 << i for i in range((self.ordered - 1).bit_length())),
            range(self.ordered),
        )
        longer = (ordered[at : at + size] for size in sizes for at in ordered[: -size // 2 : size])
        return [*(range(place, place + 1) for place in range(len(self.kinds))), *longer]

    @property
    def other(self) -> Bools:
        return np.isin(self.kinds, ["other"] * (self.rule == "levels"))

    def rare_levels(self, small: Bools) -> Bools:
        """Of the small bins, the levels that can move to a bin of other levels."""
        return small & np.isin(self.kinds, ["value"] * bool(self.other.any()))


@dataclass(frozen=True)
class Counted:
    """One feature's opened counts, once its small bins have joined others."""

    shape: BinShape
    spans: list[range]  # the bins that each column of the table is named for
    homes: Ints  # the column that each bin counts in
    table: Ints  # groups × spans
    is_constant: bool = False


def initiate(
    session: Session, groups: Matrix, sizes: Ints, features: int, overlap: bool
) -> tuple[list[Counted], Encryptor]:
    """Also returns this end of the product, which can sum further columns by the same bins."""
    shapes = [session.channel.receive(BinShape) for _ in range(features)]
    if not all(
        len(s.kinds) == len(s.extents) == len(s.singles) and _is_in_order(s) for s in shapes
    ):
        raise ProtocolError("a feature's bins do not add up")
    end = Encryptor(session, [len(shape.kinds) for shape in shapes], REPLY_BYTES)
    if not shapes:
        return [], end
    table = end.share(groups, product.COUNTS, _STAGE)
    counted = _release(session, shapes, table, sizes, groups.shape[1], overlap)
    sizes = sizes[overlap:]
    if any(np.any(c.table < 0) or not np.array_equal(c.table.sum(axis=1), sizes) for c in counted):
        raise ProtocolError("the bin counts are impossible")
    return counted, end


def participate(
    session: Session,
    features: Sequence[tuple[BinShape, Path]],
    places: int,
    groups: int,
    overlap: bool,
) -> Evaluator:
    """Takes each feature's shape and file of bins. It learns no count and no group."""
    for shape, _ in features:
        session.channel.send(shape)
    end = Evaluator(
        session,
        [Codes(path, len(shape.kinds)) for shape, path in features],
        places,
        REPLY_BYTES,
        _STAGE,
    )
    if features:
        _release(
            session,
            [shape for shape, _ in features],
            end.share(groups, product.COUNTS),
            np.zeros(groups, np.int64),
            places,
            overlap,
        )
    return end


def in_the_clear(shape: BinShape, table: Ints, rows: Ints) -> Counted:
    """The same for one of the initiator's own features. Final bins lose only the empty ones."""
    least = 1 if shape.rule == "final" else SMALL_CELL
    rare = shape.rare_levels(rows < least)
    rows = np.where(rare, 0, rows) + shape.other * rows[rare].sum()
    spans = _spans(shape, np.array([rows[stretch].sum() < least for stretch in shape.stretches]))
    homes = _homes(shape, spans, rare, int((rows * _hosts(shape, spans)).argmax()))
    return Counted(shape, spans, homes, table @ (homes[:, None] == np.arange(len(spans))))


def tally(session: Session, lineup: Lineup, codes: Sequence[Path], runs: Runs, rows: int) -> Words:
    """Shares of the matched rows in each cell."""
    table, lengths = np.zeros((len(runs.owners), 1), np.uint64), runs.lengths.tolist()
    is_last = runs.within == runs.lengths[runs.owners] - 1
    if session.initiating and not is_last.all():
        sizes = [length - 1 for length in lengths if length > 1]
        table[~is_last] = Encryptor(session, sizes, REPLY_BYTES).share(
            Mask(lineup), product.COUNTS, _STAGE
        )
    elif not is_last.all():
        files = [Codes(path, n - 1) for path, n in zip(codes, lengths, strict=True) if n > 1]
        table[~is_last] = Evaluator(session, files, lineup.places, REPLY_BYTES, _STAGE).share(
            1, product.COUNTS
        )
    return _completed(session, table, runs, np.array([rows]))[:, 0]


def traffic(groups: int, bins: int, places: int) -> int:
    """The bytes of counting, with the tests for small bins."""
    sums = cell_product.traffic(groups, bins, places, product.COUNTS)
    return sums + bins * (REPLY_BYTES * N + 48 * groups + _GUARD_BYTES)


def _completed(session: Session, table: Words, runs: Runs, sizes: Ints) -> Words:
    """A run's last cell follows from the sizes of the initiator's groups, even under no mask."""
    table[runs.starts + runs.lengths - 1] += tallies.private(session, sizes) - runs.sums(table)
    return table


def _release(
    session: Session,
    shapes: Sequence[BinShape],
    table: Words,
    sizes: Ints,
    places: int,
    overlap: bool,
) -> list[Counted]:
    runs, comparer = Runs([len(shape.kinds) for shape in shapes]), comparer_of(session)
    everyone = slice(1 if overlap else None)
    table, rows = _completed(session, table, runs, sizes), int(sizes[everyone].sum())
    with comparer.circuit("constant features"):
        is_all = comparer.not_(tallies.under(session, table[:, everyone].sum(axis=1), rows, places))
        singles = np.concatenate([shape.singles for shape in shapes])
        are_constant = comparer.any(is_all, singles, runs.owners, len(shapes)).tolist()

    rare = np.zeros(len(table), bool)
    if (is_text := np.array([shape.other.any() for shape in shapes])[runs.owners]).any():
        rare[is_text] = tallies.are_under(
            session, "small bins", table[is_text, everyone].sum(axis=1), SMALL_CELL
        )
        rare = np.concatenate(list(map(BinShape.rare_levels, shapes, runs.split(rare))))
        table = tallies.move(session, table, runs, rare, np.concatenate([s.other for s in shapes]))

    totals, stretches = table[:, everyone].sum(axis=1), [shape.stretches for shape in shapes]
    running = np.concatenate([np.zeros(1, np.uint64), totals.cumsum()])
    edges = np.array(
        [
            (at + s.start, at + s.stop)
            for at, some in zip(runs.starts, stretches, strict=True)
            for s in some
        ]
    )
    small = tallies.are_under(
        session, "small bins", np.diff(running[edges])[:, 0], SMALL_CELL, places
    )
    spans = list(map(_spans, shapes, Runs(list(map(len, stretches))).split(small)))

    strays, ends = np.ones(len(table), bool), np.zeros(len(table), bool)
    for at, some in zip(runs.starts, spans, strict=True):
        for span in some:
            strays[at + span.start : at + span.stop], ends[at + span.stop - 1] = False, True
    among = np.concatenate(list(map(_hosts, shapes, spans))) & np.isin(
        runs.owners, runs.owners[strays]
    )
    largest = tallies.largest(session, "largest bins", totals, runs, among, places)
    table = tallies.move(session, table[:, overlap:], runs, strays, largest)

    opened = runs.split(tallies.release(session, "rounded counts", runs.running(table), ends))
    parts = zip(
        shapes, spans, runs.split(rare), runs.split(largest), opened, are_constant, strict=True
    )
    return [
        Counted(
            shape,
            some,
            _homes(shape, some, pooled, int(host.argmax())),
            np.diff(sums[[span[-1] for span in some]], axis=0, prepend=0).T,
            is_constant,
        )
        for shape, some, pooled, host, sums, is_constant in parts
    ]


def _spans(shape: BinShape, small: Bools) -> list[range]:
    """From which of its stretches are small."""
    is_taken, stops = np.zeros(len(shape.kinds), bool), []
    for stretch in (s for s, is_small in zip(shape.stretches, small, strict=True) if not is_small):
        if not is_taken[stretch].any():
            is_taken[stretch] = True
            stops.append(stretch.stop)
    ordered = sorted(stop for stop in stops if stop <= shape.ordered)
    ordered[-1:] = [shape.ordered] * bool(ordered)
    spans = [range(start, stop) for start, stop in pairwise([0, *ordered])]
    return spans + [range(stop - 1, stop) for stop in stops if stop > shape.ordered]


def _hosts(shape: BinShape, spans: list[range]) -> Bools:
    """The bins of which the largest takes the strays."""
    stands = np.isin(range(len(shape.kinds)), [place for span in spans for place in span])
    of_values = stands & np.isin(shape.kinds, ("value", "other"))
    return of_values if of_values.any() else stands


def _homes(shape: BinShape, spans: list[range], rare: Bools, host: int) -> Ints:
    homes = np.full(len(shape.kinds), -1)
    for column, span in enumerate(spans):
        homes[span] = column
    homes[rare] = homes[shape.other.argmax()]
    return np.where(homes < 0, homes[host], homes)


def _is_in_order(shape: BinShape) -> bool:
    values = shape.kinds.count("value")
    return shape.kinds[:values] == ("value",) * values
