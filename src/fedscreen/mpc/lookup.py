"""Shares of mask·table[bin] for every row, where the initiator has the table and the mask.

The participant has each row's bin. For a block of N rows, let y_b be the 0/1 polynomial of bin b.

    initiator     c_b = a_b·s + e_b + table[b]        as a constant polynomial; c_0 encrypts zero
    participant   r = Σ a_b·y_b + e'                  y_0 is secret and ternary, so r is
    pseudorandom
                  v = Σ c_b·y_b + P₁ - P₀             with the pads of `row_transfers`
    initiator     v - r·s = table[bin] + noise + P₁ - P₀

It multiplies that by its bit and takes away its pad, and the participant keeps P₀. The initiator
lacks one of the pads, so what it decrypts is uniform, noise and all. Each table has its own secret
s and lane of pads. Shares are modulo 2^64, and the noise has a deviation of about 320.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedscreen.crypto import ring, rlwe
from fedscreen.crypto.randomness import Stream, derive, fresh_key
from fedscreen.crypto.ring import N
from fedscreen.model.arrays import Words
from fedscreen.mpc import row_transfers
from fedscreen.mpc.product import Matrix
from fedscreen.mpc.row_transfers import RowKeys
from fedscreen.mpc.session import Session
from fedscreen.workers.scratch import fetch, store

NOISE = 320
_CHUNK_ROWS = 64 * N
_BLOCKS_AT_ONCE = 4
_STAGE = "Looking up WOE"


@dataclass(frozen=True)
class Lanes:
    """Our shares, a column for each table."""

    files: Sequence[Sequence[Path]]  # for each chunk of rows
    rows: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.files), self.rows

    def __getitem__(self, at: tuple[slice, slice]) -> Words:
        lanes, rows = self.files[at[0]], range(self.rows)[at[1]]
        out, start = np.empty((len(lanes), len(rows)), np.uint64), rows.start
        while start < rows.stop:
            chunk, within = divmod(start, _CHUNK_ROWS)
            count = min(_CHUNK_ROWS - within, rows.stop - start)
            for files, column in zip(lanes, out, strict=True):
                column[start - rows.start :][:count] = fetch(files[chunk], "<u8", within, count)
            start += count
        return out


def initiate(session: Session, mask: Matrix, tables: Sequence[Words]) -> Lanes:
    channel, workers, seed, key = (
        session.channel,
        session.workers,
        session.next_seed("lookup"),
        fresh_key(),
    )
    keys, secrets = (
        row_transfers.transfer(session, mask),
        [derive(key, "table", i) for i in range(len(tables))],
    )
    for ciphertexts in workers.map(
        _encrypt, ((seed, *pair) for pair in zip(secrets, tables, strict=True))
    ):
        channel.send_array("table ciphertexts", ciphertexts)
    pieces = _pieces(len(tables), mask.shape[1])
    tasks = (
        (
            rlwe.Encryptor(seed, secrets[lane], 1),
            keys,
            mask,
            lane,
            rows,
            channel.receive_array("masked lookups", (2, len(rows) // N, N), np.uint64),
        )
        for lane, rows in pieces
    )
    files: list[list[Path]] = [[] for _ in tables]
    for done, ((lane, _), path) in enumerate(
        zip(pieces, workers.map(_unmask, tasks), strict=True), 1
    ):
        files[lane].append(path)
        session.observer.progress(_STAGE, done, len(pieces))
    return Lanes(files, mask.shape[1])


def participate(
    session: Session, filled: Matrix, codes: Sequence[Path], sizes: Sequence[int]
) -> Lanes:
    """`codes` are files of each row's bin, in which a code past the table counts as zero."""
    channel, workers, seed, key = (
        session.channel,
        session.workers,
        session.next_seed("lookup"),
        fresh_key(),
    )
    keys = row_transfers.transfer(session, filled)
    tables = [
        store(workers.scratch, channel.receive_array("table ciphertexts", (size + 1, N), np.uint64))
        for size in sizes
    ]
    pieces = _pieces(len(codes), filled.shape[1])
    tasks = (
        (seed, derive(key, "table", lane), keys, tables[lane], codes[lane], lane, rows)
        for lane, rows in pieces
    )
    files: list[list[Path]] = [[] for _ in codes]
    for done, ((lane, _), (reply, path)) in enumerate(
        zip(pieces, workers.map(_answer, tasks), strict=True), 1
    ):
        channel.send_array("masked lookups", reply)
        files[lane].append(path)
        session.observer.progress(_STAGE, done, len(pieces))
    return Lanes(files, filled.shape[1])


def traffic(tables: int, bins: int, rows: int) -> int:
    return 8 * N * (bins + tables) + 16 * (tables + 1) * -(-rows // N) * N


def _pieces(lanes: int, rows: int) -> list[tuple[int, range]]:
    padded = range(-(-rows // N) * N)
    return [
        (lane, padded[at : at + _CHUNK_ROWS])
        for lane in range(lanes)
        for at in padded[::_CHUNK_ROWS]
    ]


def _encrypt(seed: bytes, key: bytes, table: Words) -> Words:
    encryptor, plain = rlwe.Encryptor(seed, key, 1), np.zeros((1, N), np.uint64)
    ciphertexts = np.empty((len(table) + 1, 1, N), np.uint64)
    for index, entry in enumerate([0, *table]):
        plain[0, 0] = entry
        encryptor.encrypt(index, plain, 1, ciphertexts[index])
    return ciphertexts[:, 0]


@ring.unbuffered()
def _answer(
    seed: bytes, key: bytes, keys: RowKeys, table: Path, codes: Path, lane: int, rows: range
) -> tuple[Words, Path]:
    ciphertexts = fetch(table, "<u8").reshape(-1, N)
    public = np.stack([rlwe.public_polynomial(seed, index) for index in range(len(ciphertexts))])
    limbs = ring.signed_limbs(np.stack([public, ciphertexts]), 32).reshape(4, -1, N)
    spectra, bins = (
        ring.forward_by_frequency(limbs),
        np.arange(len(ciphertexts) - 1, dtype=np.uint8),
    )
    known = fetch(codes, np.uint8, rows.start, len(rows))
    blocks = np.pad(known, (0, len(rows) - len(known)), constant_values=len(bins)).reshape(-1, N)
    reply, secrets = (
        np.empty((2, *blocks.shape), np.uint64),
        Stream(derive(key, "block zero"), rows.start),
    )
    for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
        some = blocks[start : start + _BLOCKS_AT_ONCE]
        y = np.empty((len(ciphertexts), *some.shape))
        y[0], y[1:] = secrets.ternary(*some.shape), some == bins[:, None, None]
        sums = np.moveaxis(spectra @ ring.forward_by_frequency(y), 0, -1).copy()
        reply[:, start : start + len(some)] = ring.from_limbs(sums.reshape(2, 2, len(some), -1), 32)
    zeros, ones = (pad.reshape(blocks.shape) for pad in keys.pads(rows, range(lane, lane + 1)))
    reply[0] += Stream(derive(key, "reply noise"), rows.start).noise(*blocks.shape).view(np.uint64)
    reply[1] += ones - zeros
    return reply, store(codes.parent, zeros)


def _unmask(
    encryptor: rlwe.Encryptor, keys: RowKeys, mask: Matrix, lane: int, rows: range, reply: Words
) -> Path:
    padded, (chosen,) = (
        encryptor.decrypt(*reply).reshape(-1),
        keys.pads(rows, range(lane, lane + 1)),
    )
    return store(keys.path.parent, padded * row_transfers.bits(mask, rows) - chosen[:, 0])
