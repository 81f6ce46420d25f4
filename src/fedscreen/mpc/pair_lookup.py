"""Shares of table[x, y] for many pairs. The initiator has the table and x, and the participant y.

For each pair the initiator draws a mask, and takes it from every entry of row x. It sends each of
those entries under a pad of its own, and the participant can take off only that of entry y
(`crypto.one_of_many`). The mask and the masked entry are shares modulo 2^16. Neither party learns
anything.
"""

from pathlib import Path

import numpy as np

from fedscreen.arrays import Array, Bytes, Words
from fedscreen.crypto import one_of_many
from fedscreen.crypto.one_of_many import Chooser, Sender
from fedscreen.crypto.pads import Pads
from fedscreen.crypto.randomness import Stream, fresh_key
from fedscreen.crypto.ring import tiles
from fedscreen.link.steps import Step
from fedscreen.mpc import transfers
from fedscreen.mpc.session import Session
from fedscreen.mpc.transfers import MASKED_CHOICES
from fedscreen.store.scratch import fetch, store

PADDED_ENTRIES = Step("padded entries", "initiator", "rows of a table, masked and under pads")

BITS = 16
_ENTRY = np.dtype("<u2")
_TASK_ENTRIES = 1 << 22  # 8 MB
_CACHED_ENTRIES = 1 << 14  # hidden at a time, so that the work stays in the processor's cache


def initiate(session: Session, table: Array, xs: Array, stage: str) -> Array:
    """Our share for each x. The table has whole numbers, and at most 256 in a row."""
    channel = session.channel
    entries = table.astype(_ENTRY)
    length = table.shape[1]
    sender = transfers.start_offerer(session, length)
    pads = transfers.new_pads(session, 1, None)
    chunks = tiles(len(xs), _TASK_ENTRIES // length)
    words = one_of_many.width(length) // 64
    received = (channel.receive_array(MASKED_CHOICES, (len(xs[c]), words), "<u8") for c in chunks)
    tasks = ((sender, batch, some, session.workers.scratch) for batch, some in enumerate(received))
    keys = list(session.workers.map(_sender_keys, tasks))

    masks = _fresh_masks(len(xs))
    hiding = (
        (sender, pads, path, chunk.start, entries, xs[chunk], masks[chunk])
        for path, chunk in zip(keys, chunks, strict=True)
    )
    for done, hidden in enumerate(session.workers.map(_hidden, hiding), 1):
        channel.send_array(PADDED_ENTRIES, hidden)
        session.observer.progress(stage, done, len(chunks))
    for path in keys:
        path.unlink()
    return masks


def participate(session: Session, length: int, ys: Bytes, stage: str) -> Array:
    """Our share for each y, where a row of the table has this length."""
    channel = session.channel
    chooser = transfers.start_chooser(session, length)
    pads = transfers.new_pads(session, 1, None)
    chunks = tiles(len(ys), _TASK_ENTRIES // length)
    tasks = ((chooser, pads, batch, c.start, length, ys[c]) for batch, c in enumerate(chunks))
    shares = np.empty(len(ys), _ENTRY)
    for chunk, (to_send, pad) in zip(chunks, session.workers.map(_choose, tasks), strict=True):
        channel.send_array(MASKED_CHOICES, to_send)
        shares[chunk] = pad

    for done, chunk in enumerate(chunks, 1):
        hidden = channel.receive_array(PADDED_ENTRIES, (len(ys[chunk]), length), _ENTRY)
        shares[chunk] ^= np.take_along_axis(hidden, ys[chunk, None], axis=1)[:, 0]
        session.observer.progress(stage, done, len(chunks))
    return shares


def traffic(pairs: int, length: int) -> int:
    """The bytes of one call."""
    return pairs * (one_of_many.width(length) // 8 + length * _ENTRY.itemsize)


def _fresh_masks(count: int) -> Array:
    return Stream(fresh_key()).bytes(count * _ENTRY.itemsize).view(_ENTRY)


def _choose(
    chooser: Chooser, pads: Pads, batch: int, first: int, length: int, ys: Bytes
) -> tuple[Words, Array]:
    """What to send, and the pad of each chosen entry."""
    to_send, keys = chooser.choose(batch, ys)
    numbers = np.arange(first, first + len(ys)) * length + ys
    return to_send, pads.numbered(keys, numbers)[:, 0].astype(_ENTRY)


def _sender_keys(sender: Sender, batch: int, received: Words, scratch: Path) -> Path:
    return store(scratch, sender.keys(batch, received))


def _hidden(
    sender: Sender, pads: Pads, keys: Path, first: int, entries: Array, xs: Array, masks: Array
) -> Array:
    """Pairs × the entries of a row."""
    length = entries.shape[1]
    at_once = _CACHED_ENTRIES // length
    key_of_pair = fetch(keys, np.uint64).reshape(-1, 2)
    offsets = np.tile(sender.offsets(np.arange(length)), (at_once, 1))
    hidden: Array = entries.take(xs, axis=0) - masks[:, None]
    for some in tiles(len(xs), at_once):
        entry_keys = key_of_pair[some].repeat(length, axis=0)
        entry_keys ^= offsets[: len(entry_keys)]
        pad = pads.chosen(entry_keys, (first + some.start) * length)
        hidden[some] ^= pad.astype(_ENTRY).reshape(-1, length)
    return hidden
