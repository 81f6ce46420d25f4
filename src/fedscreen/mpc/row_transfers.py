"""One random oblivious transfer for each row, in which the initiator chooses by its mask.

The participant gets two pads for a row, P₀ and P₁, and the initiator the one of its bit. A pad is a
hash of the transfer's key under a tweak from the row and a lane, so each lane has pads of its own.
"""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fedscreen.arrays import Words
from fedscreen.crypto.extension import Permutation, ReceiverKeys, SenderKeys
from fedscreen.crypto.ring import N
from fedscreen.mpc import transfers
from fedscreen.mpc.product import Matrix
from fedscreen.mpc.session import Session
from fedscreen.store.scratch import fetch, new_path

_CHUNK_ROWS = 32 * N


@dataclass(frozen=True)
class RowKeys:
    """For whole blocks of rows."""

    seed: bytes
    path: Path
    secret: Words | None = field(repr=False)  # the participant's

    def pads(self, rows: range, table_columns: range) -> list[Words]:
        """Rows × lanes: the chosen pads, or both. One hash serves an even lane and the next."""
        keys, pairs = (
            fetch(self.path, "<u8", 2 * rows.start, 2 * len(rows)).reshape(-1, 2),
            range(table_columns.start // 2, -(-table_columns.stop // 2)),
        )
        tweaks = np.arange(rows.start, rows.stop, dtype=np.uint64)[:, None] << np.uint64(32)
        tweaks = tweaks + np.array(pairs, np.uint64)
        both = [keys] if self.secret is None else [keys, keys ^ self.secret]
        hashed = (Permutation(self.seed).hash(some, tweaks).reshape(len(rows), -1) for some in both)
        return [words[:, table_columns.start % 2 :][:, : len(table_columns)] for words in hashed]


def transfer(session: Session, mask: Matrix) -> RowKeys:
    """The participant passes any matrix with as many rows."""
    channel, workers, rows = session.channel, session.workers, range(-(-mask.shape[1] // N) * N)
    chunks = [rows[start : start + _CHUNK_ROWS] for start in rows[::_CHUNK_ROWS]]
    seed, path, secret = session.next_seed("row pads"), new_path(workers.scratch), None
    with path.open("wb") as file:
        if session.initiating:
            receiver = transfers.start_receiver(session, transfers.WIDTH)
            for keys, choices in workers.map(
                _choose, ((receiver, mask, chunk) for chunk in chunks)
            ):
                channel.send_array("masked choices", choices)
                file.write(keys.data)
        else:
            sender = transfers.start_sender(session, transfers.WIDTH)
            tasks = (
                (sender, chunk, channel.receive_array("masked choices", (len(chunk), 2), np.uint64))
                for chunk in chunks
            )
            file.writelines(keys.data for keys in workers.map(_offer, tasks))
            secret = sender.secret
    return RowKeys(seed, path, secret)


def bits(mask: Matrix, rows: range) -> Words:
    """The mask in these rows, as words, with zeros past its end."""
    found = mask[:, rows.start : rows.stop][0]
    return np.pad(found, (0, len(rows) - len(found))).astype(np.uint64)


def _choose(keys: ReceiverKeys, mask: Matrix, rows: range) -> tuple[Words, Words]:
    chosen, pad = keys.rows(rows.start, len(rows))
    return chosen, pad ^ -bits(mask, rows)[:, None]


def _offer(keys: SenderKeys, rows: range, choices: Words) -> Words:
    return keys.rows(rows.start, len(rows)) ^ choices & keys.secret
