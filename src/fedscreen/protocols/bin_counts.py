"""Rows in each bin of the participant's features, for each of the initiator's groups.

A group is a class of the label within a period. The initiator pads its groups with empty ones to
the number in its request, and encrypts their 0/1 columns. `mpc.bin_sums` shares their sums in each
bin. The participant adds its noise to its share of every count, and gives that share up.

The initiator learns the shape of each feature's bins and the noisy counts. The participant learns
nothing.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from fedscreen.arrays import Floats, Ints
from fedscreen.config.limits import MAX_BINS
from fedscreen.crypto.ring import N
from fedscreen.errors import ProtocolError
from fedscreen.link.channel import Message
from fedscreen.link.steps import Step
from fedscreen.mpc import bin_sums
from fedscreen.mpc.bin_sums import BinHolder, Codes, ColumnHolder
from fedscreen.mpc.blocks import Matrix
from fedscreen.mpc.product import COUNTS, Share
from fedscreen.mpc.session import Session
from fedscreen.mpc.tallies import Runs
from fedscreen.results.features import BinKind, BinRule, Extent

NOISY_COUNTS = Step(
    "noisy counts", "participant", "its share of each count, with noise", opens=("bin-counts",)
)

STAGE = "Counting bins"
REPLY_BYTES = 6  # which adds 2^-16 of a row to a count


class BinShape(Message, frozen=True):
    """One feature's kinds of bin, and only under `bin-edges` their extents"""

    rule: BinRule
    kinds: Annotated[tuple[BinKind, ...], Meta(min_length=1, max_length=MAX_BINS)]
    extents: tuple[Extent | None, ...]
    singles: tuple[bool, ...]  # whether each holds one value, level or code, or the blanks

    def declared(self) -> Step:
        """It opens more if it names any bin."""
        opens = "bin-edges" if any(self.extents) else "bin-counts"
        return replace(super().declared(), sender="participant", opens=(opens,), is_result=False)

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
) -> tuple[list[tuple[BinShape, Ints]], ColumnHolder]:
    """Each feature's bins and its groups × bins; and this end, which can sum more by those bins."""
    shapes = [session.channel.receive(BinShape) for _ in range(features)]
    if not all(shape.is_sound() for shape in shapes):
        raise ProtocolError("a feature's bins do not add up")
    end = ColumnHolder(session, [len(shape.kinds) for shape in shapes], REPLY_BYTES)
    if not shapes:
        return [], end
    opened = Share(end.share(groups, COUNTS, STAGE), COUNTS).take(session, NOISY_COUNTS)
    tables = Runs(end.sizes).split(np.rint(opened).astype(np.int64))
    return [(shape, table.T) for shape, table in zip(shapes, tables, strict=True)], end


def participate(
    session: Session,
    features: Sequence[tuple[BinShape, Path]],
    noise: Sequence[Floats],
    positions: int,
) -> BinHolder:
    """Takes each feature's shape, file of bins and groups × bins of noise. Returns this end."""
    for shape, _ in features:
        session.channel.send(shape)
    files = [Codes(path, len(shape.kinds)) for shape, path in features]
    end = BinHolder(session, files, positions, REPLY_BYTES, STAGE)
    if features:
        added = np.rint(np.hstack(noise))
        counts = end.share(len(added), COUNTS).transpose()
        Share(counts.plus(added), COUNTS).give(session, NOISY_COUNTS)
    return end


def traffic(groups: int, bins: int, positions: int) -> int:
    """The bytes of counting."""
    each_bin = REPLY_BYTES * N + 8 * groups  # its polynomial, and the shares that are given
    return bin_sums.traffic(groups, bins, positions, COUNTS) + bins * each_bin
