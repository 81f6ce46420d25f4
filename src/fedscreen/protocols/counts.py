"""Rows per bin of the participant's features, by the initiator's label and periods.

The initiator's groups are one partition of the matched rows, padded with empty groups to the number
in its request. It encrypts their 0/1 columns, and the participant evaluates with those of its bins.
While the counts are shares, each bin of under 10 matched rows joins another:

1. Small levels join the bin of other levels. So do numbers' bins, in their first, if all are small.
2. Any small bin that has no neighbour in value to join goes to the feature's largest.
3. Running totals open, to the initiator alone, only at the end of a bin of 10 rows or more.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from fedscreen.link.channel import Message
from fedscreen.model.arrays import Bools, Ints, Words
from fedscreen.model.errors import ProtocolError
from fedscreen.model.guards import SMALL_CELL
from fedscreen.model.limits import MAX_BINS
from fedscreen.model.records import BinKind, Extent
from fedscreen.mpc import product, tallies
from fedscreen.mpc.product import Matrix
from fedscreen.mpc.session import Session
from fedscreen.mpc.tallies import Runs
from fedscreen.protocols.stored import Indicators

_STAGE = "Counting bins"
_CELLS_PER_PRODUCT = 8192  # the evaluator holds 32 KB for each
_GUARD_BYTES = 9000  # for each bin


class BinShape(Message, frozen=True):
    """One feature's bins. The participant sends their extents only under `bin-edges`."""

    rule: Literal["final", "cuts", "values", "levels"]  # all but the first are for merging
    kinds: Annotated[tuple[BinKind, ...], Meta(min_length=1, max_length=MAX_BINS)]
    extents: tuple[Extent | None, ...]
    coarse: bool = False

    def unnamed(self) -> "BinShape":
        return BinShape(self.rule, self.kinds, (None,) * len(self.kinds), self.coarse)

    @property
    def ordered(self) -> int:
        """How many bins, from the first, lie in order of value."""
        return self.kinds.count("value") if self.rule in ("cuts", "values") else 0


@dataclass(frozen=True)
class Counted:
    shape: BinShape
    spans: list[range]  # the bins that each column of the table stands for
    table: Ints  # groups × spans


def initiate(session: Session, groups: Matrix, sizes: Ints, features: int) -> list[Counted]:
    shapes = [session.channel.receive(BinShape) for _ in range(features)]
    if any(len(shape.kinds) != len(shape.extents) for shape in shapes):
        raise ProtocolError("a feature's bins do not add up")
    if not shapes:
        return []
    runs = Runs([len(shape.kinds) for shape in shapes])
    spans, totals = _release(session, shapes, tally(session, groups, runs, sizes))
    counted = []
    for shape, kept, running in zip(shapes, spans, runs.split(totals), strict=True):
        table = np.diff(running[[span[-1] for span in kept]], axis=0, prepend=0).T
        if np.any(table < 0) or not np.array_equal(table.sum(axis=1), sizes):
            raise ProtocolError("the bin counts are impossible")
        counted.append(Counted(shape, kept, table))
    return counted


def participate(
    session: Session, features: Sequence[tuple[BinShape, Path]], places: int, groups: int
) -> None:
    for shape, _ in features:
        session.channel.send(shape)
    if shapes := [shape for shape, _ in features]:
        runs = Runs([len(shape.kinds) for shape in shapes])
        cells = all_but_last([path for _, path in features], runs, places)
        _release(session, shapes, tally(session, cells, runs, np.zeros(groups, np.int64)))


def all_but_last(codes: Sequence[Path], runs: Runs, places: int) -> Indicators:
    lengths = zip(codes, runs.lengths.tolist(), strict=True)
    return Indicators([(path, code) for path, n in lengths for code in range(n - 1)], places)


def tally(session: Session, ours: Matrix, runs: Runs, sizes: Ints) -> Words:
    """Shares of cells × groups. A run's last cell follows from the initiator's groups' sizes."""
    table = np.zeros((len(runs.owners), len(sizes)), np.uint64)
    is_last = runs.within == runs.lengths[runs.owners] - 1
    counted = np.flatnonzero(~is_last)
    for start in range(0, len(counted), _CELLS_PER_PRODUCT):
        part = counted[start : start + _CELLS_PER_PRODUCT]
        if isinstance(ours, Indicators):
            some = Indicators(ours.cells[start : start + len(part)], ours.rows)
            share = product.evaluate(session, some, len(sizes), product.COUNTS, _STAGE)
            table[part] = share.for_arithmetic()
        else:
            share = product.encrypt(session, ours, len(part), product.COUNTS, _STAGE)
            table[part] = share.for_arithmetic().T
    table[is_last] = tallies.private(session, sizes) - runs.sums(table)
    return table


def traffic(groups: int, bins: int, places: int) -> int:
    products = -(-bins // _CELLS_PER_PRODUCT)
    ciphertexts = products * product.traffic(groups, 0, places)
    return ciphertexts + product.traffic(0, bins, 0) + bins * (56 * groups + _GUARD_BYTES)


def _release(
    session: Session, shapes: Sequence[BinShape], table: Words
) -> tuple[list[list[range]], Ints]:
    runs = Runs([len(shape.kinds) for shape in shapes])

    def small_bins() -> list[Bools]:
        return runs.split(tallies.are_under(session, "small bins", table.sum(axis=1), SMALL_CELL))

    leaving, into = map(np.concatenate, zip(*map(_pooling, shapes, small_bins()), strict=True))
    table = tallies.move(session, table, runs, leaving, into)

    small = small_bins()
    spans = list(map(_spans, shapes, small))
    strays = np.ones(len(table), bool)
    for start, kept in zip(runs.starts, spans, strict=True):
        strays[[start + place for span in kept for place in span]] = False
    among = ~np.concatenate(small) & np.isin(runs.owners, runs.owners[strays])
    largest = tallies.largest(session, "largest bins", table.sum(axis=1), runs, among)
    table = tallies.move(session, table, runs, strays, largest)

    ends = np.zeros(len(table), bool)
    ends[
        [start + span[-1] for start, kept in zip(runs.starts, spans, strict=True) for span in kept]
    ] = True
    return spans, tallies.release(session, "rounded counts", runs.running(table), ends)


def _pooling(shape: BinShape, small: Bools) -> tuple[Bools, Bools]:
    """Which bins leave, and which they join."""
    places, kinds = np.arange(len(small)), np.array(shape.kinds)
    if shape.rule == "levels" and "other" in shape.kinds:
        return small & (kinds == "value"), places == shape.kinds.index("other")
    return (places < shape.ordered) & small[: shape.ordered].all(), places == 0


def _spans(shape: BinShape, small: Bools) -> list[range]:
    """A small bin in order of value joins the next large one, or else the last."""
    large = np.flatnonzero(~small).tolist()
    stops = [place + 1 for place in large if place < shape.ordered]
    stops[-1:] = [shape.ordered] * bool(stops)
    spans = [range(start, stop) for start, stop in zip([0, *stops], stops, strict=False)]
    return spans + [range(place, place + 1) for place in large if place >= shape.ordered]
