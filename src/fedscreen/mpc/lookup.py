"""Shares of mask·table[bin] for every row, where the initiator has the table and the mask.

The participant has each row's bin. For a block of N rows, let y_b be the 0/1 polynomial of bin b.

    initiator     c_b = a_b·s + e_b + table[b]    as a constant polynomial; c_0 encrypts zero
    participant   r = Σ a_b·y_b + e'              y_0 is secret and ternary, so r is pseudorandom
                  v = Σ c_b·y_b + P₁ - P₀         with the pads of `row_transfers`
    initiator     v - r·s = table[bin] + noise + P₁ - P₀

It multiplies that by its bit and takes away its pad, and the participant keeps P₀. The initiator
lacks one of the pads, so what it decrypts is uniform, noise and all. Each table has its own secret
s and lane of pads. Shares are modulo 2^64, and the noise has a deviation of about 320.
What it decrypts and P₀ - P₁ are shares too: of table[bin] in every row, whatever the mask.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import starmap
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


def initiate(
    session: Session, mask: Matrix, tables: Sequence[Words], keeps_values: bool = False
) -> list[Lanes]:
    """The masked lanes and then, if asked, the lanes with no mask."""
    channel, workers, key = session.channel, session.workers, fresh_key()
    seed, keys = session.next_seed("lookup"), row_transfers.transfer(session, mask)
    secrets = [derive(key, "table", lane) for lane in range(len(tables))]
    for ciphertexts in workers.map(
        _encrypt, ((seed, *pair) for pair in zip(secrets, tables, strict=True))
    ):
        channel.send_array("table ciphertexts", ciphertexts)

    def task(lane: int, rows: range) -> tuple[object, ...]:
        reply = channel.receive_array("masked lookups", (2, len(rows) // N, N), np.uint64)
        return rlwe.Encryptor(seed, secrets[lane], 1), keys, mask, lane, rows, reply, keeps_values

    pieces = _pieces(len(tables), mask.shape[1])
    return _lanes(session, pieces, workers.map(_unmask, starmap(task, pieces)), mask.shape[1])


def participate(
    session: Session,
    filled: Matrix,
    codes: Sequence[Path],
    sizes: Sequence[int],
    keeps_values: bool = False,
) -> list[Lanes]:
    """`codes` are files of each row's bin, in which a code past the table counts as zero."""
    channel, workers, key = session.channel, session.workers, fresh_key()
    seed, keys = session.next_seed("lookup"), row_transfers.transfer(session, filled)
    tables = [
        store(workers.scratch, channel.receive_array("table ciphertexts", (size + 1, N), np.uint64))
        for size in sizes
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
            channel.send_array("masked lookups", reply)
            yield paths

    return _lanes(session, pieces, answers(), filled.shape[1])


def traffic(tables: int, bins: int, rows: int) -> int:
    return 8 * N * (bins + tables) + 16 * (tables + 1) * -(-rows // N) * N


def _pieces(lanes: int, rows: int) -> list[tuple[int, range]]:
    padded = range(-(-rows // N) * N)
    return [
        (lane, padded[at : at + _CHUNK_ROWS])
        for lane in range(lanes)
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
    encryptor, plain = rlwe.Encryptor(seed, key, 1), np.zeros((1, N), np.uint64)
    ciphertexts = np.empty((len(table) + 1, 1, N), np.uint64)
    for index, entry in enumerate([0, *table]):
        plain[0, 0] = entry
        encryptor.encrypt(index, plain, 1, ciphertexts[index])
    return ciphertexts[:, 0]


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
    public = np.stack([rlwe.public_polynomial(seed, index) for index in range(len(ciphertexts))])
    spectra = ring.forward(ring.signed_limbs(np.stack([public, ciphertexts]), 32)).reshape(
        4, -1, N // 2
    )
    bins, known = range(len(ciphertexts) - 1), fetch(codes, np.uint8, rows.start, len(rows))
    blocks = np.pad(known, (0, len(rows) - len(known)), constant_values=len(bins)).reshape(-1, N)
    reply, secrets = (
        np.empty((2, *blocks.shape), np.uint64),
        Stream(derive(key, "block zero"), rows.start),
    )
    y, work = np.empty((2, *spectra.shape[1:]), np.complex128)
    for index, block in enumerate(blocks):
        y[0] = ring.forward(secrets.ternary(1, N))
        ring.forward_cells(block, bins, y[1:])
        sums = np.stack([np.multiply(part, y, out=work).sum(axis=0) for part in spectra])
        reply[:, index] = ring.from_limbs(sums.reshape(2, 2, -1), 32)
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
    reply: Words,
    keeps_values: bool,
) -> list[Path]:
    padded, (chosen,) = (
        encryptor.decrypt(*reply).reshape(-1),
        keys.pads(rows, range(lane, lane + 1)),
    )
    masked = padded * row_transfers.bits(mask, rows) - chosen[:, 0]
    return [store(keys.path.parent, share) for share in (masked, padded)[: 1 + keeps_values]]
