"""From the shares of a join, those of the fields and rows that the initiator chooses in private.

Both are moved to the top by the layers of `compaction`, here on XOR shares: first the fields, and
then the rows. The participant sees only the room that they get. Neither party learns anything.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fedscreen.arrays import Bools, Bytes, Ints, Words
from fedscreen.crypto.ring import tiles
from fedscreen.mpc import bit_fields, compaction
from fedscreen.mpc.flags import MOVED_ROWS, PIECE_WORDS
from fedscreen.mpc.join import Joined, JoinSizes
from fedscreen.mpc.private import Private, derived, owned
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic
from fedscreen.store.scratch import fetch, store

_IN_WHOLE_WORDS = 64  # so many fields of any width; the buckets are a multiple of it


@dataclass(frozen=True)
class Among:
    """Some fields, of which the chosen go into so many slots, in order. Others fill the rest."""

    fields: Sequence[int]
    slots: int
    is_chosen: Private[Bools]


@dataclass(frozen=True)
class Narrowed:
    """One section."""

    shares: Bytes  # slots × room
    places: Private[Ints]  # in the room, of each of its chosen rows. The others hold anything.


def to_slots(session: Session, joined: Joined, fields: Sequence[Among]) -> Joined:
    """The same rows, with a field for each slot."""
    arithmetic = session.once(Arithmetic)
    width = max(joined.widths)
    widths = [width] * sum(among.slots for among in fields)
    files = []
    for file in joined.files:
        offered = bit_fields.unpack(_table(joined, file), joined.widths)
        slots = np.vstack([_in_slots(arithmetic, offered, among, width) for among in fields])
        files.append(store(session.workers.scratch, bit_fields.pack(slots, widths)))
    return replace(joined, widths=widths, files=files)


def to_rows(
    session: Session, joined: Joined, positions: Private[Ints], most_rows: int
) -> Iterator[Narrowed]:
    """Each section in turn. The positions are some of those that were joined, in order."""
    sizes = joined.sizes
    room = sizes.room(most_rows)
    is_moved = room < len(sizes.sections[0])
    spans = derived(positions, lambda positions: sizes.spans(positions, most_rows))
    for number, file in enumerate(joined.files):
        is_chosen = places = None
        if positions is not None:
            among_joined = owned(joined.positions).searchsorted(positions[owned(spans)[number]])
            buckets = owned(joined.buckets)[among_joined]
            is_chosen = np.bincount(buckets, minlength=sizes.buckets) > 0
            places = is_chosen.cumsum()[buckets] - 1 if is_moved else buckets
        rows = _table(joined, file)
        if is_moved:
            rows = _moved_to_top(session.once(Arithmetic), rows, is_chosen, room)
        yield Narrowed(bit_fields.unpack(rows[:room], joined.widths), places)


def traffic(sizes: JoinSizes, fields: int, slots: int, width: int, most_rows: int) -> int:
    """The bytes of `to_slots` and `to_rows`, for fields of so many bits."""
    total = compaction.traffic(fields, slots, sizes.buckets * width // 64) if slots < fields else 0
    if (room := sizes.room(most_rows)) < len(sizes.sections[0]):
        total += compaction.traffic(sizes.buckets, room, bit_fields.word_count([width] * slots))
    return len(sizes.sections) * total


def _table(joined: Joined, file: Path) -> Words:
    return fetch(file, "<u8").reshape(joined.sizes.buckets, -1)


def _in_slots(arithmetic: Arithmetic, offered: Bytes, among: Among, width: int) -> Bytes:
    """Slots × buckets."""
    fields = offered[among.fields]
    if not 0 < among.slots < len(fields):
        return fields[: among.slots]
    widths = [width] * _IN_WHOLE_WORDS
    packed = bit_fields.pack(fields.reshape(len(fields), len(widths), -1).swapaxes(0, 1), widths)
    moved = _moved_to_top(arithmetic, packed.reshape(len(fields), -1), among.is_chosen, among.slots)
    slots = bit_fields.unpack(moved.reshape(among.slots, -1, width), widths)
    return slots.swapaxes(0, 1).reshape(among.slots, -1)


def _moved_to_top(arithmetic: Arithmetic, table: Words, chosen: Private[Bools], room: int) -> Words:
    """As `compaction.move_to_top`, with the XOR form of bit × value. It overwrites the table."""
    channel = arithmetic.session.channel
    extension = arithmetic.transfers("initiator")
    for layer in compaction.layers(len(table), chosen, room):
        keys = extension.transfer(layer.flags, len(layer.takers))
        pads = extension.pads(table.shape[1])
        # A giver lies below its taker, so it is read before its own part is written.
        for part in tiles(len(keys), max(PIECE_WORDS // pads.length, 1)):
            taking = table.take(layer.takers[part], axis=0)
            ours = table.take(layer.givers[part], axis=0) ^ taking
            if layer.flags is None:
                for_zero, for_one = pads.both(keys[part], part.start)
                channel.send_array(MOVED_ROWS, for_zero ^ for_one ^ ours)
                taking ^= for_zero
            else:
                ours ^= channel.receive_array(MOVED_ROWS, ours.shape, np.uint64)
                ours *= layer.flags[part, None]
                taking ^= pads.chosen(keys[part], part.start) ^ ours
            table[layer.takers[part]] = taking
    return table[:room]
