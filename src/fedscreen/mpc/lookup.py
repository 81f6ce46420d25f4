"""Shares of mask·table[bin] for every row, where the initiator has the table and the mask.

The participant has each row's bin. For a block of N rows, let y_b be the 0/1 polynomial of bin b.

    initiator     c_b = a_b·s + e_b + table[b]    as a constant polynomial; c_0 encrypts zero
    participant   r = Σ a_b·y_b + e'              y_0 is secret and ternary, so r is pseudorandom
                  v = Σ c_b·y_b + P₁ - P₀         with the pads of `row_transfers`
    initiator     v - r·s = table[bin] + noise + P₁ - P₀

It multiplies that by its bit and takes away its pad, and the participant keeps P₀. The initiator
lacks one of the pads, so what it decrypts is uniform, noise and all. Each table has its own secret
s and lane of pads. Shares are modulo 2^64, and the noise is 100 times a word's.
What it decrypts and P₀ - P₁ are shares too: of table[bin] in every row, whatever the mask.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path

import numpy as np

from fedscreen.arrays import Words
from fedscreen.crypto import ring, rlwe
from fedscreen.crypto.randomness import Stream, derive, fresh_key
from fedscreen.crypto.ring import N
from fedscreen.mpc import row_transfers, top_bytes
from fedscreen.mpc.product import Matrix
from fedscreen.mpc.row_transfers import RowKeys
from fedscreen.mpc.session import Session
from fedscreen.store.scratch import fetch, fetch_into, store

_BLOCKS_AT_ONCE = 13
_CHUNK_ROWS = 64 * N
_STAGE = "Looking up WOE"


@dataclass(frozen=True)
class WordBytes:
    """On the link, of a word of c_b, of r and of v."""

    table: int = 8
    r: int = 8
    v: int = 8

    @classmethod
    def within(cls, noise: float, rows: int) -> "WordBytes":
        """Each adds at most this to a column's product with any other of length 1."""
        # An entry's own noise is the same in all its rows, so it adds up.
        gains = math.sqrt(5 / 3 * N + rows), math.sqrt(2 / 3 * N), 1
        return cls(*(top_bytes.fewest(noise / gain) for gain in gains))


@dataclass(frozen=True)
class Lanes:
    """Our shares, a column for each table."""

    files: Sequence[Sequence[Path]]  # for each chunk of rows
    rows: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.files), self.rows

    def __getitem__(self, at: tuple[slice, slice]) -> Words:
        table_columns, rows = self.files[at[0]], range(self.rows)[at[1]]
        out, start = np.empty((len(table_columns), len(rows)), np.uint64), rows.start
        while start < rows.stop:
            chunk, within = divmod(start, _CHUNK_ROWS)
            count = min(_CHUNK_ROWS - within, rows.stop - start)
            for files, column in zip(table_columns, out, strict=True):
                fetch_into(files[chunk], within, column[start - rows.start :][:count])
            start += count
        return out


def initiate(
    session: Session,
    mask: Matrix,
    tables: Sequence[Words],
    sizes: WordBytes,
    keeps_values: bool = False,
) -> list[Lanes]:
    """Our shares, all uniform: the masked lanes and then, if asked, the lanes with no mask."""
    channel, workers, key = session.channel, session.workers, fresh_key()
    seed, keys = session.next_seed("lookup"), row_transfers.transfer(session, mask)
    secrets = [derive(key, "table", lane) for lane in range(len(tables))]
    for ciphertexts in workers.map(
        _encrypt, ((seed, *pair) for pair in zip(secrets, tables, strict=True))
    ):
        top_bytes.send(channel, "table ciphertexts", ciphertexts, sizes.table)

    def task(lane: int, rows: range) -> tuple[object, ...]:
        shape = len(rows) // N, N
        reply = [top_bytes.receive(channel, "masked lookups", shape, n) for n in (sizes.r, sizes.v)]
        return rlwe.Encryptor(seed, secrets[lane], 1), keys, mask, lane, rows, reply, keeps_values

    pieces = _pieces(len(tables), mask.shape[1])
    return _lanes(session, pieces, workers.map(_unmask, starmap(task, pieces)), mask.shape[1])


def participate(
    session: Session,
    filled: Matrix,
    codes: Sequence[Path],
    bins: Sequence[int],
    sizes: WordBytes,
    keeps_values: bool = False,
) -> list[Lanes]:
    """As `initiate`. `codes` are files of each row's bin; a code past the table counts as zero."""
    channel, workers, key = session.channel, session.workers, fresh_key()
    seed, keys = session.next_seed("lookup"), row_transfers.transfer(session, filled)
    tables = [
        store(
            workers.scratch,
            top_bytes.receive(channel, "table ciphertexts", (count + 1, N), sizes.table),
        )
        for count in bins
    ]
    pieces = _pieces(len(codes), filled.shape[1])
    tasks = (
        (
            seed,
            derive(key, "table", lane),
            keys,
            tables[lane],
            codes[lane],
            lane,
            rows,
            keeps_values,
        )
        for lane, rows in pieces
    )

    def answers() -> Iterator[list[Path]]:
        for reply, paths in workers.map(_answer, tasks):
            top_bytes.send(channel, "masked lookups", reply[0], sizes.r)
            top_bytes.send(channel, "masked lookups", reply[1], sizes.v)
            yield paths

    return _lanes(session, pieces, answers(), filled.shape[1])


def traffic(tables: int, bins: int, rows: int, sizes: WordBytes) -> int:
    """The bytes of one lookup, with so many bins in all."""
    each_row = 16 + tables * (sizes.r + sizes.v)
    return N * (sizes.table * (bins + tables) + each_row * -(-rows // N))


def _pieces(table_columns: int, rows: int) -> list[tuple[int, range]]:
    padded = range(-(-rows // N) * N)
    return [
        (lane, padded[at : at + _CHUNK_ROWS])
        for lane in range(table_columns)
        for at in padded[::_CHUNK_ROWS]
    ]


def _lanes(
    session: Session, pieces: Sequence[tuple[int, range]], results: Iterable[list[Path]], rows: int
) -> list[Lanes]:
    files: dict[int, list[list[Path]]] = {}
    for done, ((lane, _), paths) in enumerate(zip(pieces, results, strict=True), 1):
        files.setdefault(lane, []).append(paths)
        session.observer.progress(_STAGE, done, len(pieces))
    kinds = range(len(files[0][0]))
    return [
        Lanes([[paths[kind] for paths in lane] for lane in files.values()], rows) for kind in kinds
    ]


def _encrypt(seed: bytes, key: bytes, table: Words) -> Words:
    plain = np.zeros((len(table) + 1, N), np.uint64)
    plain[1:, 0] = table
    return rlwe.Encryptor(seed, key, 1).encrypt_blocks(0, plain)


@ring.unbuffered()
def _answer(
    seed: bytes,
    key: bytes,
    keys: RowKeys,
    table: Path,
    codes: Path,
    lane: int,
    rows: range,
    keeps_values: bool,
) -> tuple[Words, list[Path]]:
    ciphertexts = fetch(table, "<u8").reshape(-1, N)
    public = np.stack([rlwe.public_spectra(seed, index) for index in range(len(ciphertexts))])
    theirs = ring.forward(ring.signed_limbs(ciphertexts, 32)).swapaxes(0, 1)
    hiding, *entries = np.stack([public, theirs], axis=2).reshape(
        -1, 4, 1, N // 2
    )  # limbs × (a, c)
    known = fetch(codes, np.uint8, rows.start, len(rows))
    blocks = np.pad(known, (0, len(rows) - len(known)), constant_values=len(entries)).reshape(-1, N)
    reply = np.empty((2, *blocks.shape), np.uint64)
    secrets = Stream(derive(key, "block zero"), rows.start)
    for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
        some = blocks[start : start + _BLOCKS_AT_ONCE]
        sums = hiding * ring.forward(secrets.ternary(len(some), N))
        work = np.empty_like(sums)
        for entry, y in zip(entries, ring.forward_cells(some, len(entries)), strict=True):
            sums += np.multiply(entry, y, out=work)
        reply[:, start : start + len(some)] = ring.from_limbs(sums.reshape(2, 2, -1, N // 2), 32)
    zeros, ones = (pad.reshape(blocks.shape) for pad in keys.pads(rows, range(lane, lane + 1)))
    reply[0] += Stream(derive(key, "reply noise"), rows.start).noise(*blocks.shape).view(np.uint64)
    reply[1] += ones - zeros
    return reply, [
        store(codes.parent, share) for share in (zeros, zeros - ones)[: 1 + keeps_values]
    ]


def _unmask(
    encryptor: rlwe.Encryptor,
    keys: RowKeys,
    mask: Matrix,
    lane: int,
    rows: range,
    reply: Sequence[Words],
    keeps_values: bool,
) -> list[Path]:
    padded, (chosen,) = (
        encryptor.decrypt(*reply).reshape(-1),
        keys.pads(rows, range(lane, lane + 1)),
    )
    masked = padded * row_transfers.bits(mask, rows) - chosen[:, 0]
    return [store(keys.path.parent, share) for share in (masked, padded)[: 1 + keeps_values]]
