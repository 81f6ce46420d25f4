"""Shares of flag·table[bin] for every row, where the initiator has the table and the 0/1 flags.

The participant has each row's bin. For a block of N rows, let y_b be the 0/1 polynomial of bin b.

    initiator     c_b = a_b·s + e_b + table[b], a constant polynomial     `crypto.rlwe`
    participant   r = Σ a_b·y_b       v = Σ c_b·y_b                       `crypto.evaluation`
                  hides both, with P₁ - P₀ as the mask                    `crypto.reply`
    initiator     v - r·s = table[bin] + noise + P₀ - P₁

P₀ and P₁ are the pads of one transfer for each row, in which the initiator chose by its flag. So
what it decrypts is the correction of `crypto.pads` for bit × value, and is uniform to it, noise and
all. That and P₁ - P₀ are shares too: of table[bin] in every row, whatever the flag.

Each table has its own secret s and its own pads. A result's error is about 100 times that of one
word of a ciphertext. The participant learns how many tables there are, and the initiator nothing.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedscreen.arrays import Words
from fedscreen.crypto import evaluation, rlwe
from fedscreen.crypto.pads import Pads, accept, offer
from fedscreen.crypto.randomness import derive, fresh_key
from fedscreen.crypto.reply import Replies
from fedscreen.crypto.ring import N
from fedscreen.link.steps import Step
from fedscreen.mpc import row_transfers, top_bytes, transfers
from fedscreen.mpc.bin_sums import Codes
from fedscreen.mpc.blocks import Matrix, as_slice, block_count, in_files, split, stacked
from fedscreen.mpc.row_transfers import RowKeys
from fedscreen.mpc.session import Session
from fedscreen.store.scratch import fetch, store

TABLE_CIPHERTEXTS = Step("table ciphertexts", "initiator", "each table's entries, encrypted")
MASKED_LOOKUPS = Step("masked lookups", "participant", "each row's encrypted entry, under pads")

_CHUNK_ROWS = 64 * N  # a reply of 4 MB from one task
_STAGE = "Looking up WOE"


@dataclass(frozen=True)
class WordBytes:
    """On the link, of a word of c_b, of r and of v."""

    table: int = 8
    r: int = 8
    v: int = 8

    @classmethod
    def within(cls, noise: float, rows: int) -> "WordBytes":
        """Each adds at most this noise to a column's product with any other of length 1."""
        # The error in r meets a ternary secret, whose squares sum to 2N/3. That in the table meets
        # a ternary u and N ones of y; and an entry's own is the same in all its rows, so adds up.
        return cls(
            table=top_bytes.fewest(noise / math.sqrt(5 / 3 * N + rows)),
            r=top_bytes.fewest(noise / math.sqrt(2 / 3 * N)),
            v=top_bytes.fewest(noise),
        )


@dataclass(frozen=True)
class LookedUp:
    """Our shares, as words at the tables' scale, with a column for each table. All are uniform."""

    on_match: Matrix
    on_all_rows: Matrix | None  # if they were kept


def initiate(
    session: Session,
    flags: Matrix,
    tables: Sequence[Words],
    sizes: WordBytes,
    keeps_all_rows: bool = False,
) -> LookedUp:
    """The flags are one 0/1 column."""
    channel = session.channel
    rows = flags.shape[1]
    seed = session.next_seed("lookup")
    keys = row_transfers.transfer(session, flags, rows)
    key = fresh_key()
    secrets = [derive(key, "table", index) for index in range(len(tables))]
    encryptions = ((seed, secret, table) for secret, table in zip(secrets, tables, strict=True))
    for ciphertexts in session.workers.map(_encrypt, encryptions):
        top_bytes.send(channel, TABLE_CIPHERTEXTS, ciphertexts, sizes.table)

    def tasks() -> Iterator[tuple[object, ...]]:
        for secret in secrets:
            pads = transfers.new_pads(session, 1, keys.secret)
            for blocks in _chunks(rows):
                r = top_bytes.receive(channel, MASKED_LOOKUPS, (len(blocks), N), sizes.r)
                v = top_bytes.receive(channel, MASKED_LOOKUPS, (len(blocks), N), sizes.v)
                yield rlwe.Encryptor(seed, secret), r, v, keys, pads, flags, blocks, keeps_all_rows

    return _collect(session, session.workers.map(_decrypt, tasks()), len(tables), rows)


def participate(
    session: Session,
    files: Sequence[Codes],
    rows: int,
    sizes: WordBytes,
    keeps_all_rows: bool = False,
) -> LookedUp:
    """Takes each row's bin for each table. A code past the table looks up zero."""
    channel = session.channel
    seed = session.next_seed("lookup")
    keys = row_transfers.transfer(session, None, rows)
    key = fresh_key()
    tables = []
    for codes in files:
        table = top_bytes.receive(channel, TABLE_CIPHERTEXTS, (codes.bins + 1, N), sizes.table)
        tables.append(store(session.workers.scratch, table))

    def tasks() -> Iterator[tuple[object, ...]]:
        for index, (table, codes) in enumerate(zip(tables, files, strict=True)):
            pads = transfers.new_pads(session, 1, keys.secret)
            replies = Replies(seed, derive(key, "table", index), range(block_count(rows)))
            for blocks in _chunks(rows):
                yield replies[as_slice(blocks)], table, codes, keys, pads, keeps_all_rows

    def answers() -> Iterator[list[Path]]:
        for (r, v), paths in session.workers.map(_answer, tasks()):
            top_bytes.send(channel, MASKED_LOOKUPS, r, sizes.r)
            top_bytes.send(channel, MASKED_LOOKUPS, v, sizes.v)
            yield paths

    return _collect(session, answers(), len(files), rows)


def traffic(tables: int, bins: int, rows: int, sizes: WordBytes) -> int:
    """The bytes of one lookup, with so many bins in all."""
    each_row = transfers.KEY_BYTES + tables * (sizes.r + sizes.v)
    return N * (sizes.table * (bins + tables) + each_row * block_count(rows))


def _chunks(rows: int) -> list[range]:
    return split(range(block_count(rows)), _CHUNK_ROWS // N)


def _collect(session: Session, results: Iterable[list[Path]], tables: int, rows: int) -> LookedUp:
    """`results` are the files of `_store`, for each table and each of its chunks in turn."""
    chunks = _chunks(rows)
    files = []
    for paths in results:
        files.append(paths)
        session.observer.progress(_STAGE, len(files), tables * len(chunks))

    def columns(kind: int) -> Matrix:
        paths = [pair[kind] for pair in files]
        by_table = (paths[as_slice(own)] for own in split(range(len(paths)), len(chunks)))
        return stacked([in_files(own, chunks, (1, rows), "<u8") for own in by_table])

    return LookedUp(on_match=columns(0), on_all_rows=columns(1) if len(files[0]) > 1 else None)


def _store(keys: RowKeys, on_match: Words, on_all_rows: Words, keeps_all_rows: bool) -> list[Path]:
    kept = [on_match, on_all_rows] if keeps_all_rows else [on_match]
    return [store(keys.path.parent, shares) for shares in kept]


def _encrypt(seed: bytes, key: bytes, table: Words) -> Words:
    plain = np.zeros((len(table) + 1, N), np.uint64)
    plain[1:, 0] = table
    return rlwe.Encryptor(seed, key).encrypt_blocks(0, plain)


def _answer(
    replies: Replies, table: Path, codes: Codes, keys: RowKeys, pads: Pads, keeps_all_rows: bool
) -> tuple[Words, list[Path]]:
    """The reply for the blocks that the replies are numbered by, and files of our shares."""
    blocks = replies.numbers
    # The entry itself is added to these corrections under the encryption.
    corrections, share = offer(pads.both(*keys.read(blocks)), 0)
    mask = -corrections.reshape(-1, N)
    ciphertexts = fetch(table, "<u8").reshape(-1, N)
    reply = evaluation.look_up(ciphertexts, codes.read(blocks)[0], replies, mask)
    return reply, _store(keys, share, mask, keeps_all_rows)


def _decrypt(
    encryptor: rlwe.Encryptor,
    r: Words,
    v: Words,
    keys: RowKeys,
    pads: Pads,
    flags: Matrix,
    blocks: range,
    keeps_all_rows: bool,
) -> list[Path]:
    corrections = encryptor.decrypt(r, v).reshape(-1, 1)
    share = accept(pads.chosen(*keys.read(blocks)), row_transfers.bits(flags, blocks), corrections)
    return _store(keys, share, corrections, keeps_all_rows)
