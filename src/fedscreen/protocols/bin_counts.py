"""Rows in each bin of the participant's features, for each of the initiator's groups.

A group is a class of the label within a period. The initiator pads its groups with empty ones to
the number in its request, and encrypts their 0/1 columns, a few side by side in each word.
`mpc.bin_sums` shares their sums in each bin. Those are rounded exactly while still in shares, since
the error of encryption is a sum over the bin's own rows. The participant adds its noise to its
share of every count, and gives that share up.

The initiator learns the shape of each feature's bins and the noisy counts. The participant learns
nothing.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from fedscreen.arrays import Array, Floats, Ints, Words
from fedscreen.config.limits import MAX_BINS
from fedscreen.crypto.ring import N
from fedscreen.errors import ProtocolError
from fedscreen.link.channel import Message
from fedscreen.link.steps import Step
from fedscreen.mpc import bin_sums
from fedscreen.mpc.bin_sums import BinHolder, Codes, ColumnHolder
from fedscreen.mpc.blocks import Matrix, Reader
from fedscreen.mpc.flags import SHIFT_BYTES, nearest_whole
from fedscreen.mpc.product import FixedPoint
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic
from fedscreen.mpc.tallies import Runs
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.results.features import BinKind, BinRule, Extent

NOISY_COUNTS = Step(
    "noisy counts", "participant", "its share of each count, with noise", opens=("bin-counts",)
)

STAGE = "Counting bins"
REPLY_BYTES = 6  # which adds an error of 2^20 to a sum
_DEVIATIONS = 9  # so that under one rounding in 2^61 fails


class BinShape(Message, frozen=True):
    """One feature's kinds of bin, and only under `bin-edges` their extents and blank words"""

    rule: BinRule
    kinds: Annotated[tuple[BinKind, ...], Meta(min_length=1, max_length=MAX_BINS)]
    extents: tuple[Extent | None, ...]
    singles: tuple[bool, ...]  # whether each holds one value, level or code, or the blanks
    missing_words: tuple[str, ...] | None = None

    def declared(self) -> Step:
        """It opens more if it names any bin."""
        opens = "bin-edges" if any(self.extents) or self.missing_words else "bin-counts"
        return replace(super().declared(), sender="participant", opens=(opens,), is_result=False)

    def unnamed(self) -> "BinShape":
        """Without the cut points, codes, level names and words for a blank."""
        return msgspec.structs.replace(self, extents=(None,) * len(self.kinds), missing_words=None)

    def is_sound(self) -> bool:
        """Whether its parts fit each other, with the bins of values first."""
        values = self.kinds.count("value")
        is_in_order = self.kinds[:values] == ("value",) * values
        return is_in_order and len(self.kinds) == len(self.extents) == len(self.singles)


@dataclass(frozen=True)
class Packing:
    """How the groups' counts stand side by side in words, above the error of their sums."""

    groups: int
    positions: int
    margin: int  # that no noise passes
    count_bits: int
    word_bytes: int

    @classmethod
    def cheapest(cls, groups: int, positions: int, most_rows: int, margin: int) -> "Packing":
        """For counts of up to `most_rows`, before the noise."""
        count_bits = (most_rows + 2 * margin).bit_length()
        options = [cls(groups, positions, margin, count_bits, size) for size in range(1, 9)]
        fitting = [packing for packing in options if packing.in_a_word > 0]
        return min(fitting, key=lambda packing: packing.columns * packing.word_bytes)

    @property
    def in_a_word(self) -> int:
        return (64 - self.fixed.x_bits) // self.count_bits

    @property
    def columns(self) -> int:
        return -(-self.groups // self.in_a_word)

    @property
    def fixed(self) -> FixedPoint:
        """A quarter of its unit is so many deviations of the error, with all rows in one bin."""
        sizes = FixedPoint(word_bytes=self.word_bytes)
        error = bin_sums.deviation(self.positions, sizes, REPLY_BYTES)
        return replace(sizes, x_bits=math.ceil(math.log2(4 * _DEVIATIONS * error)))

    def pack(self, counts: Array) -> Words:
        """From whole numbers, with the groups along the first axis, to columns of words."""
        words = np.zeros((-(-len(counts) // self.in_a_word), counts.shape[1]), np.uint64)
        for place in range(self.in_a_word):
            some = counts[place :: self.in_a_word].astype(np.int64).view(np.uint64)
            words[: len(some)] += some << np.uint64(self.fixed.x_bits + place * self.count_bits)
        return words

    def unpack(self, words: Words) -> Ints:
        """The inverse of `pack`."""
        raised = words + self.pack(np.full((self.groups, 1), self.margin))
        places = self.fixed.x_bits + np.arange(self.in_a_word, dtype=np.uint64) * self.count_bits
        counts: Ints = (raised[:, None] >> places[:, None]).view(np.int64) % 2**self.count_bits
        return counts.reshape(-1, words.shape[1])[: self.groups] - self.margin


def initiate(
    session: Session, packing: Packing, rows: RowOrder, groups: Matrix, features: int
) -> tuple[list[tuple[BinShape, Ints]], ColumnHolder]:
    """Each feature's bins and its groups × bins; and this end, which can sum more by those bins."""
    shapes = [session.channel.receive(BinShape) for _ in range(features)]
    if not all(shape.is_sound() for shape in shapes):
        raise ProtocolError("a feature's bins do not add up")
    end = ColumnHolder(session, [len(shape.kinds) for shape in shapes], REPLY_BYTES)
    if not shapes:
        return [], end
    packed = Reader((packing.columns, rows.count), partial(_read_packed, packing, groups))
    sums = end.share(rows.zero_padded(packed), packing.fixed, STAGE).transpose()
    ours = nearest_whole(session.once(Arithmetic), sums).raw
    theirs = session.channel.receive_array(NOISY_COUNTS, ours.shape, np.uint64)
    tables = Runs(end.sizes).split(packing.unpack(ours + theirs).T)
    return [(shape, table.T) for shape, table in zip(shapes, tables, strict=True)], end


def participate(
    session: Session,
    packing: Packing,
    features: Sequence[tuple[BinShape, Path]],
    noise: Sequence[Floats],
) -> BinHolder:
    """Takes each feature's shape, file of bins and groups × bins of noise. Returns this end."""
    for shape, _ in features:
        session.channel.send(shape)
    files = [Codes(path, len(shape.kinds)) for shape, path in features]
    end = BinHolder(session, files, packing.positions, REPLY_BYTES, STAGE)
    if features:
        sums = end.share(packing.columns, packing.fixed).transpose()
        ours = nearest_whole(session.once(Arithmetic), sums).raw
        session.channel.send_array(NOISY_COUNTS, ours + packing.pack(np.rint(np.hstack(noise))))
    return end


def traffic(packing: Packing, bins: int) -> int:
    """The bytes of counting."""
    # A bin's polynomial, and for each column its rounding and the share that is given.
    each_bin = REPLY_BYTES * N + (SHIFT_BYTES + 8) * packing.columns
    summing = bin_sums.traffic(packing.columns, bins, packing.positions, packing.fixed)
    return summing + bins * each_bin


def _read_packed(packing: Packing, groups: Matrix, columns: slice, rows: slice) -> Words:
    wanted = slice(columns.start * packing.in_a_word, columns.stop * packing.in_a_word)
    return packing.pack(groups[wanted, rows])
