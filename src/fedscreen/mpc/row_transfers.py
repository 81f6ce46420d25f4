"""One correlated transfer for each row, in which the initiator chooses by its mask.

This is `transfers.Correlated` for so many rows that workers make the keys, and keep them in a file.
Its one step is `transfers.MASKED_CHOICES`, and neither party learns anything.
"""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fedscreen.arrays import Words
from fedscreen.crypto.extension import ReceiverKeys, SenderKeys
from fedscreen.crypto.ring import N
from fedscreen.mpc import transfers
from fedscreen.mpc.blocks import Matrix, block_count, read_blocks, split
from fedscreen.mpc.private import Private
from fedscreen.mpc.session import Session
from fedscreen.mpc.transfers import MASKED_CHOICES
from fedscreen.store.scratch import fetch, new_path, writing_to

_TASK_BLOCKS = 32  # 2 MB of keys


@dataclass(frozen=True)
class RowKeys:
    """This side's key for every row, up to the end of the last block."""

    path: Path
    secret: Private[Words] = field(repr=False)  # the participant's

    def read(self, blocks: range) -> tuple[Words, int]:
        """The keys of these blocks' rows and the number of the first, as `Pads` takes them."""
        first = blocks.start * N
        return fetch(self.path, "<u8", 2 * first, 2 * len(blocks) * N).reshape(-1, 2), first


def transfer(session: Session, mask: Private[Matrix], rows: int) -> RowKeys:
    """The mask is one 0/1 column."""
    channel = session.channel
    chunks = split(range(block_count(rows)), _TASK_BLOCKS)
    path = new_path(session.workers.scratch)
    with writing_to(path.parent), path.open("wb") as file:
        if mask is not None:
            receiver = transfers.start_receiver(session, transfers.WIDTH)
            choosing = ((receiver, mask, blocks) for blocks in chunks)
            for keys, choices in session.workers.map(_choose, choosing):
                channel.send_array(MASKED_CHOICES, choices)
                file.write(keys.data)
            return RowKeys(path, None)
        sender = transfers.start_sender(session, transfers.WIDTH)
        tasks = (
            (sender, blocks, channel.receive_array(MASKED_CHOICES, (len(blocks) * N, 2), np.uint64))
            for blocks in chunks
        )
        file.writelines(keys.data for keys in session.workers.map(_offer, tasks))
        return RowKeys(path, sender.secret)


def bits(mask: Matrix, blocks: range) -> Words:
    """The mask in these blocks as rows × 1, with zeros past its end."""
    return read_blocks(mask, blocks).reshape(-1, 1).astype(np.uint64)


def _choose(base: ReceiverKeys, mask: Matrix, blocks: range) -> tuple[Words, Words]:
    keys, pad = base.rows(blocks.start, len(blocks) * N)
    return keys, pad ^ -bits(mask, blocks)


def _offer(base: SenderKeys, blocks: range, choices: Words) -> Words:
    return base.rows(blocks.start, len(blocks) * N) ^ (choices & base.secret)
