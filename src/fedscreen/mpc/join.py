"""XOR shares of the participant's rows at the positions that the initiator wants.

The positions are cut into sections, which bounds the memory. In each section:

1. Three public layouts put every position in three buckets, and the initiator gives each wanted
   position a bucket of its own (`crypto.cuckoo`).
2. For each bucket it chooses one of the positions there (`crypto.one_of_many`). For a bucket that
   it does not need, it chooses the first.
3. The participant draws a mask for each bucket. It sends every row once for each layout, under the
   mask of its bucket and under the pad of its place in that bucket.
4. The initiator can take one pad off in each bucket. What is left is its share, and the mask is the
   participant's.

The initiator gets one row under each mask, so all that it sees is uniform. The participant sees
only choices under pads, as many whoever is wanted. Neither party learns anything.

Where the buckets would be no fewer than the positions, each position is its own bucket and nothing
is sent: the participant's rows are its share, and the initiator's is zero.

The common order is a random shuffle, so a section holds about its share of any set of rows. A
section with too many, or a position with no bucket, is an error and never a lost row. Those of the
join and of one narrower set of rows have a chance of under 2^-42 each, and so 2^-40 together.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from fedscreen.arrays import Bytes, Ints, Words
from fedscreen.crypto import cuckoo, kkrt, one_of_many
from fedscreen.crypto.cuckoo import LAYOUTS
from fedscreen.crypto.one_of_many import Sender
from fedscreen.crypto.pads import Pads
from fedscreen.crypto.randomness import Stream, derive
from fedscreen.crypto.ring import tiles
from fedscreen.errors import FedscreenError
from fedscreen.link.steps import Step
from fedscreen.mpc import bit_fields, transfers
from fedscreen.mpc.bin_sums import Codes
from fedscreen.mpc.blocks import split
from fedscreen.mpc.private import Private
from fedscreen.mpc.session import Session
from fedscreen.mpc.transfers import MASKED_CHOICES
from fedscreen.store.scratch import fetch, store

JOINED_ROWS = Step("joined rows", "participant", "every row's bins, masked and under pads")

RISK = 2.0**-42
STAGE = "Joining in shares"
_SECTION_CELLS = 1 << 24  # wanted rows × columns, which at 8 bytes each take 128 MB
_TASK_BYTES = 1 << 24
_CACHED_WORDS = 1 << 15  # hidden at a time, so that the work stays in the processor's cache


@dataclass(frozen=True)
class JoinSizes:
    """What both sides know of a join."""

    positions: int
    most_rows: int  # that the initiator can want
    columns: int  # the most that a later step holds for each of those

    @cached_property
    def sections(self) -> list[range]:
        """Runs of positions, all but the last of one length."""
        rows_each = min(cuckoo.MOST_WANTED, _SECTION_CELLS // self.columns)
        count = math.ceil(self.most_rows / rows_each)
        return split(range(self.positions), math.ceil(self.positions / count))

    def room(self, rows: int) -> int:
        """For a section's part of so many rows."""
        length = len(self.sections[0])
        return min(kkrt.padded_size(rows, self.positions / length, RISK), length)

    def narrowed(self, rows: int) -> int:
        """The room of all the sections together."""
        return len(self.sections) * self.room(rows)

    @property
    def stripe(self) -> int:
        return cuckoo.stripe(self.room(self.most_rows), RISK / len(self.sections))

    @property
    def is_needed(self) -> bool:
        """Whether the positions are more than the buckets would be, which is 1.5·n at least."""
        length = len(self.sections[0])
        return length > 1.5 * self.room(self.most_rows) and length > LAYOUTS * self.stripe

    @property
    def buckets(self) -> int:
        """In each section. They are a multiple of 64, as a stripe is."""
        if self.is_needed:
            return LAYOUTS * self.stripe
        return 64 * math.ceil(len(self.sections[0]) / 64)

    @property
    def stripes(self) -> int:
        """In the longest section, and so the positions in a bucket."""
        return math.ceil(len(self.sections[0]) / self.stripe)

    def spans(self, positions: Ints, rows: int) -> list[slice]:
        """Each section's part of these positions, which are in order and at most so many."""
        spans = [slice(*positions.searchsorted([s.start, s.stop])) for s in self.sections]
        if max(span.stop - span.start for span in spans) > self.room(rows):
            raise FedscreenError("A section of rows overflowed, a rare chance. Run the job again.")
        return spans


@dataclass(frozen=True)
class Joined:
    """Our shares: a row of `bit_fields` for each bucket. Those that nobody wants hold anything."""

    sizes: JoinSizes
    widths: list[int]  # of each field
    files: list[Path]  # one for each section
    positions: Private[Ints]  # that are wanted, in order
    buckets: Private[Ints]  # of each of those, within its section


@dataclass(frozen=True)
class _Section:
    positions: range
    stripe: int
    widths: list[int]
    seed: bytes  # public, of its layouts
    pads: Pads

    @property
    def row_bytes(self) -> int:
        return -(-sum(self.widths) // 8)

    def pieces(self) -> list[range]:
        """Runs of whole stripes, counted from the section's start, each for one task."""
        stripes = _TASK_BYTES // (LAYOUTS * self.stripe * 8 * (self.pads.length + 1))
        return split(range(len(self.positions)), max(stripes, 1) * self.stripe)

    def buckets(self, piece: range) -> Ints:
        """Layouts × positions."""
        numbers = range(piece.start // self.stripe, -(-piece.stop // self.stripe))
        stripes = [cuckoo.buckets_of(self.seed, number, self.stripe) for number in numbers]
        return np.hstack(stripes)[:, : len(piece)]


def width_of(bins: int) -> int:
    """The bits of a field that holds one of so many bins."""
    return max((bins - 1).bit_length(), 1)


def initiate(session: Session, sizes: JoinSizes, bins: Sequence[int], positions: Ints) -> Joined:
    """Each of the participant's files of codes has so many bins. The positions are in order."""
    channel = session.channel
    widths = [width_of(count) for count in bins]
    if not sizes.is_needed:
        zeros = np.zeros((sizes.buckets, bit_fields.word_count(widths)), np.uint64)
        files = [store(session.workers.scratch, zeros)] * len(sizes.sections)
        return Joined(sizes, widths, files, positions, positions % len(sizes.sections[0]))
    chooser = transfers.start_chooser(session, sizes.stripes)
    spans = sizes.spans(positions, sizes.most_rows)
    files = []
    all_buckets = []
    for number, section in enumerate(_sections(session, sizes, widths)):
        # Steps 1 and 2.
        wanted = positions[spans[number]] - section.positions.start
        pieces = section.pieces()
        parts = [slice(*wanted.searchsorted([piece.start, piece.stop])) for piece in pieces]
        tasks = ((section, piece, wanted[part]) for piece, part in zip(pieces, parts, strict=True))
        options = np.vstack(list(session.workers.map(_options, tasks)))
        buckets = session.workers.run(cuckoo.match, options, section.stripe)
        choices = np.zeros(sizes.buckets, np.int64)
        choices[buckets] = wanted // section.stripe
        to_send, keys = session.workers.run(chooser.choose, number, choices)
        channel.send_array(MASKED_CHOICES, to_send)

        # Step 4.
        layouts = buckets // section.stripe
        shares = np.zeros((sizes.buckets, section.pads.length), np.uint64)
        in_bytes = shares.view(np.uint8)[:, : section.row_bytes]
        for piece, part in zip(pieces, parts, strict=True):
            shape = (LAYOUTS, len(piece), section.row_bytes)
            rows = channel.receive_array(JOINED_ROWS, shape, np.uint8)
            in_bytes[buckets[part]] = rows[layouts[part], wanted[part] - piece.start]
            session.observer.progress(STAGE, section.positions.start + piece.stop, sizes.positions)
        numbers = layouts * np.int64(len(section.positions)) + wanted
        shares[buckets] ^= section.pads.numbered(keys[buckets], numbers)
        files.append(store(session.workers.scratch, shares))
        all_buckets.append(buckets)
    return Joined(sizes, widths, files, positions, np.concatenate(all_buckets))


def participate(session: Session, sizes: JoinSizes, codes: Sequence[Codes]) -> Joined:
    """Each file has a code for every position."""
    channel = session.channel
    scratch = session.workers.scratch
    widths = [width_of(file.bins) for file in codes]
    if not sizes.is_needed:
        whole = ((codes, widths, section, sizes.buckets, scratch) for section in sizes.sections)
        return Joined(sizes, widths, list(session.workers.map(_as_share, whole)), None, None)
    sender = transfers.start_offerer(session, sizes.stripes)
    shape = (sizes.buckets, one_of_many.width(sizes.stripes) // 64)
    files = []
    for number, section in enumerate(_sections(session, sizes, widths)):
        # Steps 2 and 3.
        received = channel.receive_array(MASKED_CHOICES, shape, np.uint64)
        keys = store(scratch, session.workers.run(sender.keys, number, received))
        files.append(store(scratch, _fresh_masks(sizes.buckets, section.pads.length)))
        pieces = section.pieces()
        tasks = ((section, piece, sender, codes, keys, files[-1]) for piece in pieces)
        for piece, rows in zip(pieces, session.workers.map(_hidden, tasks), strict=True):
            channel.send_array(JOINED_ROWS, rows)
            session.observer.progress(STAGE, section.positions.start + piece.stop, sizes.positions)
    return Joined(sizes, widths, files, positions=None, buckets=None)


def traffic(sizes: JoinSizes, bits: int) -> int:
    """The bytes of one join, of rows with so many bits."""
    if not sizes.is_needed:
        return 0
    choices = len(sizes.sections) * sizes.buckets * one_of_many.width(sizes.stripes) // 8
    return choices + LAYOUTS * sizes.positions * -(-bits // 8)


def _sections(session: Session, sizes: JoinSizes, widths: list[int]) -> Iterator[_Section]:
    seed = session.next_seed("layouts")
    for number, positions in enumerate(sizes.sections):
        pads = transfers.new_pads(session, bit_fields.word_count(widths), None)
        yield _Section(positions, sizes.stripe, widths, derive(seed, "section", number), pads)


def _fresh_masks(buckets: int, words: int) -> Words:
    return Stream.fresh().words(buckets, words)


def _packed(codes: Sequence[Codes], widths: list[int], positions: range) -> Words:
    fields = (fetch(file.path, np.uint8, positions.start, len(positions)) for file in codes)
    return bit_fields.pack(fields, widths)


def _as_share(
    codes: Sequence[Codes], widths: list[int], positions: range, buckets: int, scratch: Path
) -> Path:
    rows = _packed(codes, widths, positions)
    return store(scratch, np.pad(rows, ((0, buckets - len(rows)), (0, 0))))


def _options(section: _Section, piece: range, wanted: Ints) -> Ints:
    return section.buckets(piece).T[wanted - piece.start]


def _hidden(
    section: _Section, piece: range, sender: Sender, codes: Sequence[Codes], keys: Path, masks: Path
) -> Bytes:
    """Layouts × the piece's positions × bytes."""
    rows = _packed(codes, section.widths, section.positions[piece.start : piece.stop])
    key_of_bucket = fetch(keys, np.uint64).reshape(-1, 2)
    mask_of_bucket = fetch(masks, np.uint64).reshape(len(key_of_bucket), -1)
    stripes = np.arange(piece.start, piece.stop, section.stripe) // section.stripe
    offsets = sender.offsets(stripes).repeat(section.stripe, axis=0)
    out = np.empty((LAYOUTS, len(piece), section.row_bytes), np.uint8)
    for layout, buckets in enumerate(section.buckets(piece)):
        first = layout * len(section.positions) + piece.start
        for some in tiles(len(piece), max(_CACHED_WORDS // section.pads.length, 1)):
            hidden = mask_of_bucket.take(buckets[some], axis=0)
            hidden ^= rows[some]
            message_keys = key_of_bucket.take(buckets[some], axis=0) ^ offsets[some]
            hidden ^= section.pads.chosen(message_keys, first + some.start)
            out[layout, some] = hidden.view(np.uint8)[:, : section.row_bytes]
    return out
