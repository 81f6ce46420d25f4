"""Rows per bin of the participant's features, by the initiator's label and periods.

The initiator's groups are one partition of the rows, padded with empty groups to the number in its
request. It encrypts their 0/1 columns, and the participant evaluates with those of its bins. The
counts open to the initiator alone.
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
from fedscreen.model.guards import SMALL_CELL
from fedscreen.model.limits import MAX_BINS, MAX_ROWS
from fedscreen.model.records import BinKind, Extent
from fedscreen.mpc import product
from fedscreen.mpc.session import Session
from fedscreen.workers.scratch import fetch

_STAGE = "Counting bins"
_BINS_PER_PRODUCT = 8192  # the evaluator holds 32 KB for each


class BinShape(Message, frozen=True):
    """One feature's bins. The participant sends their extents only under `bin-edges`."""

    rows: Annotated[
        tuple[Annotated[int, Meta(ge=SMALL_CELL, le=MAX_ROWS)], ...], Meta(max_length=MAX_BINS)
    ]
    kinds: tuple[BinKind, ...]
    coarse: bool
    extents: tuple[Extent | None, ...]

    def unnamed(self) -> "BinShape":
        return BinShape(self.rows, self.kinds, self.coarse, (None,) * len(self.rows))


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
    session: Session, groups: Path, sizes: Ints, features: int
) -> list[tuple[BinShape, Ints]]:
    """For each of their features, its bins and the rows of each group in each bin.

    `groups` holds each row's group. The last group and each last bin follow from the others, so
    they are left out of the product.
    """
    rows = int(sizes.sum())
    shapes = [session.channel.receive(BinShape) for _ in range(features)]
    for shape in shapes:
        if not len(shape.rows) == len(shape.kinds) == len(shape.extents) or sum(shape.rows) != rows:
            raise ProtocolError("a feature's bins do not add up")
    edges = np.cumsum([0, *(len(shape.rows) - 1 for shape in shapes)])
    columns = Indicators([(groups, group) for group in range(len(sizes) - 1)], rows, "<u2")
    counts = np.zeros((len(sizes) - 1, edges[-1]))
    for start in range(0, edges[-1] if columns.cells else 0, _BINS_PER_PRODUCT):
        part = counts[:, start : start + _BINS_PER_PRODUCT]
        share = product.encrypt(session, columns, part.shape[1], product.COUNTS, _STAGE)
        part[:] = share.take(session, "rounded counts")
    tables = []
    for shape, table in zip(
        shapes, np.hsplit(np.rint(counts).astype(np.int64), edges[1:]), strict=False
    ):
        table = np.column_stack([table, sizes[:-1] - table.sum(axis=1)])
        table = np.vstack([table, shape.rows - table.sum(axis=0)])
        if np.any(table < 0):
            raise ProtocolError("the bin counts are impossible")
        tables.append((shape, table))
    return tables


def participate(
    session: Session, features: Sequence[tuple[BinShape, Path]], rows: int, groups: int
) -> None:
    for shape, _ in features:
        session.channel.send(shape)
    cells = [(path, code) for shape, path in features for code in range(len(shape.rows) - 1)]
    for start in range(0, len(cells) if groups > 1 else 0, _BINS_PER_PRODUCT):
        bins = Indicators(cells[start : start + _BINS_PER_PRODUCT], rows, "u1")
        share = product.evaluate(session, bins, groups - 1, product.COUNTS, _STAGE)
        share.give(session, "rounded counts")
