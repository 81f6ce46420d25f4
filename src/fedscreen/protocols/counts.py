"""Rows per bin of the participant's features, by the initiator's label and periods.

The initiator encrypts its 0/1 columns and the participant evaluates with those of its bins. The
counts open to the initiator alone, and the participant sees only how many columns there were.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta

from fedscreen.link.channel import Message
from fedscreen.model.arrays import Bools, Ints
from fedscreen.model.errors import ProtocolError
from fedscreen.model.limits import MAX_BINS, MAX_LEVEL, MAX_PERIODS, MAX_ROWS
from fedscreen.model.records import BinKind
from fedscreen.mpc import product
from fedscreen.mpc.session import Session
from fedscreen.stats.bins import SMALL_CELL
from fedscreen.workers.scratch import fetch

_STAGE = "Counting bins"
_BINS_PER_PRODUCT = 8192  # the evaluator holds 32 KB for each


class ParticipantBins(Message, frozen=True):
    """One feature's bins. The labels are sent only under `bin-edges`."""

    rows: Annotated[
        tuple[Annotated[int, Meta(ge=SMALL_CELL, le=MAX_ROWS)], ...], Meta(max_length=MAX_BINS)
    ]
    kinds: tuple[BinKind, ...]
    coarse: bool
    labels: tuple[Annotated[str, Meta(max_length=MAX_LEVEL)], ...] | None


class InitiatorGroups(Message, frozen=True):
    count: Annotated[int, Meta(ge=0, le=MAX_PERIODS + 1)]


@dataclass(frozen=True)
class Indicators:
    """0/1 columns, each of which says where a file of codes holds one code."""

    cells: Sequence[tuple[Path, int]]
    rows: int
    dtype: str

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.cells), self.rows

    def __getitem__(self, at: tuple[slice, slice]) -> Bools:
        cells, rows = self.cells[at[0]], range(self.rows)[at[1]]
        codes = {path: fetch(path, self.dtype, rows.start, len(rows)) for path in dict(cells)}
        return np.stack([codes[path] == code for path, code in cells])


def initiate(
    session: Session, groups: Indicators, features: int
) -> list[tuple[ParticipantBins, Ints]]:
    """For each of their features, its bins and the rows of each group in each bin."""
    session.channel.send(InitiatorGroups(len(groups.cells)))
    shapes = [session.channel.receive(ParticipantBins) for _ in range(features)]
    for shape in shapes:
        sizes = {len(shape.rows), len(shape.kinds), len(shape.labels or shape.rows)}
        if len(sizes) > 1 or sum(shape.rows) != groups.rows:
            raise ProtocolError("a feature's bins do not add up")
    # Each feature's last bin follows from the others, so it is left out of the product.
    edges = np.cumsum([0, *(len(shape.rows) - 1 for shape in shapes)])
    counts = np.zeros((len(groups.cells), edges[-1]))
    for start in range(0, edges[-1] if groups.cells else 0, _BINS_PER_PRODUCT):
        part = counts[:, start : start + _BINS_PER_PRODUCT]
        share = product.encrypt(session, groups, part.shape[1], product.COUNTS, _STAGE)
        part[:] = share.take(session, "rounded counts")
    totals = np.array(session.workers.run(_group_sizes, groups), np.int64)
    tables = []
    for shape, table in zip(
        shapes, np.hsplit(np.rint(counts).astype(np.int64), edges[1:]), strict=False
    ):
        table = np.column_stack([table, totals - table.sum(axis=1)])
        if np.any((table < 0) | (table > shape.rows)):
            raise ProtocolError("the bin counts are impossible")
        tables.append((shape, table))
    return tables


def participate(
    session: Session, features: Sequence[tuple[ParticipantBins, Path]], rows: int
) -> None:
    groups = session.channel.receive(InitiatorGroups).count
    for shape, _ in features:
        session.channel.send(shape)
    cells = [(path, code) for shape, path in features for code in range(len(shape.rows) - 1)]
    for start in range(0, len(cells) if groups else 0, _BINS_PER_PRODUCT):
        bins = Indicators(cells[start : start + _BINS_PER_PRODUCT], rows, "u1")
        share = product.evaluate(session, bins, groups, product.COUNTS, _STAGE)
        share.give(session, "rounded counts")


def _group_sizes(groups: Indicators) -> list[int]:
    sizes = {path: np.bincount(fetch(path, groups.dtype)) for path in dict(groups.cells)}
    return [int(sizes[path][code]) for path, code in groups.cells]
