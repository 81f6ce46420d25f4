"""Rows per bin of the participant's features, by the initiator's label and periods.

The initiator's groups are padded with empty ones to the number in its request. It encrypts their
0/1 columns, and the participant evaluates with those of its bins. The participant then adds its
noise to its share of every count, and gives that share up.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from fedscreen.arrays import Floats, Ints, Words
from fedscreen.config.limits import MAX_BINS
from fedscreen.crypto.ring import N
from fedscreen.errors import ProtocolError
from fedscreen.link.channel import Message
from fedscreen.mpc import cell_product, product, tallies
from fedscreen.mpc.cell_product import Codes, Encryptor, Evaluator
from fedscreen.mpc.product import COUNTS, Matrix
from fedscreen.mpc.session import Session
from fedscreen.mpc.tallies import Runs
from fedscreen.protocols.match.row_order import Mask, RowOrder
from fedscreen.results.records import BinKind, BinRule, Extent

_STAGE = "Counting bins"
REPLY_BYTES = 6  # which adds 2^-16 of a row to a count


class BinShape(Message, frozen=True):
    """One feature's bins. The participant sends their extents only under `bin-edges`."""

    rule: BinRule
    kinds: Annotated[tuple[BinKind, ...], Meta(min_length=1, max_length=MAX_BINS)]
    extents: tuple[Extent | None, ...]
    singles: tuple[bool, ...]  # whether each holds one value, level or code, or the blanks

    def unnamed(self) -> "BinShape":
        """Without the cut points, codes and level names."""
        return msgspec.structs.replace(self, extents=(None,) * len(self.kinds))

    def is_sound(self) -> bool:
        """Whether its parts fit each other, with the bins of values first."""
        values = self.kinds.count("value")
        is_in_order = self.kinds[:values] == ("value",) * values
        return is_in_order and len(self.kinds) == len(self.extents) == len(self.singles)


def initiate(
    session: Session, groups: Matrix, features: int
) -> tuple[list[tuple[BinShape, Ints]], Encryptor]:
    """Each feature's bins and its groups × bins; and this end, which can sum more by those bins."""
    shapes = [session.channel.receive(BinShape) for _ in range(features)]
    if not all(shape.is_sound() for shape in shapes):
        raise ProtocolError("a feature's bins do not add up")
    sizes = [len(shape.kinds) for shape in shapes]
    end = Encryptor(session, sizes, REPLY_BYTES)
    if not shapes:
        return [], end
    opened = product.Share(end.share(groups, COUNTS, _STAGE), COUNTS).take(session, "noisy counts")
    tables = Runs(sizes).split(np.rint(opened).astype(np.int64))
    return [(shape, table.T) for shape, table in zip(shapes, tables, strict=True)], end


def participate(
    session: Session,
    features: Sequence[tuple[BinShape, Path]],
    noise: Sequence[Floats],
    places: int,
) -> Evaluator:
    """Takes each feature's shape, file of bins and groups × bins of noise. It learns nothing."""
    for shape, _ in features:
        session.channel.send(shape)
    files = [Codes(path, len(shape.kinds)) for shape, path in features]
    end = Evaluator(session, files, places, REPLY_BYTES, _STAGE)
    if features:
        added = tallies.of(np.rint(np.hstack(noise)))
        product.Share(end.share(len(added), COUNTS).T + added, COUNTS).give(session, "noisy counts")
    return end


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


def traffic(groups: int, bins: int, places: int) -> int:
    """The bytes of counting."""
    return cell_product.traffic(groups, bins, places, COUNTS) + bins * (
        REPLY_BYTES * N + 8 * groups
    )
