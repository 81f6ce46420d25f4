"""Shares of Wᵀ·diag(m)·W, for the participant's columns W and the initiator's 0/1 mask m.

The participant rounds W to whole numbers w. One transfer a row (`row_transfers`) then shares m·w:

    participant   has pads P₀ and P₁, sends c = P₀ - P₁ + w, and keeps b = -P₀
    initiator     has the pad of its bit, and keeps a = P_m + m·c

The result is aᵀw, by the encrypted product, plus bᵀw, which the participant has alone. All is
modulo 2^64. Each pass runs to its end before the next, with its results in scratch.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedscreen.arrays import Array, Words
from fedscreen.crypto import ring
from fedscreen.crypto.randomness import Stream, fresh_key
from fedscreen.crypto.ring import N
from fedscreen.mpc import product, row_transfers
from fedscreen.mpc.product import Matrix, read_blocks
from fedscreen.mpc.row_transfers import RowKeys
from fedscreen.mpc.session import Session
from fedscreen.store.scratch import fetch, store

BITS = 61
_ROUNDED_BITS = 27  # few, since the product's noise weighs most where few rows match
_SHIFT = np.uint64(BITS - 2 * _ROUNDED_BITS)
_WHOLE = product.FixedPoint(0, 0, rounded_bits=0, x_norm=0, y_norm=1.01 * 2**_ROUNDED_BITS)
# The deviation of an entry, from encryption and from rounding, for columns of length 1.
NOISE, ROUNDING = 3.3 * 2.0 ** (_ROUNDED_BITS - BITS), 0.58 * 2.0**-_ROUNDED_BITS
_CHUNK_POLYNOMIALS = 512
_STAGE = "Masking rows"


@dataclass(frozen=True)
class _Plan:
    keys: RowKeys
    width: int
    rows: int
    scratch: Path

    @property
    def chunk_blocks(self) -> int:
        return min(max(_CHUNK_POLYNOMIALS // self.width, 1), -(-self.rows // N))

    @property
    def chunks(self) -> list[range]:
        blocks = range(-(-self.rows // N))
        return [blocks[at : at + self.chunk_blocks] for at in blocks[:: self.chunk_blocks]]


@dataclass(frozen=True)
class _Blocks:
    """A file of blocks × columns × N for each chunk, as a matrix that is read by whole blocks."""

    plan: _Plan
    files: list[Path]
    dtype: str

    @property
    def shape(self) -> tuple[int, int]:
        return self.plan.width, self.plan.chunks[-1].stop * N

    def __getitem__(self, at: tuple[slice, slice]) -> Array:
        columns, rows = range(self.shape[0])[at[0]], range(self.shape[1])[at[1]]
        parts = []
        for block in range(rows.start // N, rows.stop // N):
            file, within = divmod(block, self.plan.chunk_blocks)
            start = (within * self.plan.width + columns.start) * N
            parts.append(
                fetch(self.files[file], self.dtype, start, len(columns) * N).reshape(-1, N)
            )
        return np.hstack(parts)


def share(session: Session, ours: Matrix, width: int, stage: str) -> Words:
    """`ours` is the mask, or W with no column longer than 1. The scale is 2^BITS."""
    plan = _Plan(
        row_transfers.transfer(session, ours), width, ours.shape[1], session.workers.scratch
    )
    found = (_initiate if session.initiating else _participate)(session, plan, ours, stage)
    # An entry's noise follows the length of its later column.
    return np.triu(found) + np.triu(found, 1).T


def traffic(width: int, rows: int) -> int:
    """The bytes of one `share`."""
    return (8 * width + 16) * -(-rows // N) * N + product.traffic(width, width, rows)


def _initiate(session: Session, plan: _Plan, mask: Matrix, stage: str) -> Words:
    channel, workers = session.channel, session.workers

    def corrections(blocks: range) -> Words:
        return channel.receive_array("masked rows", (len(blocks), N, plan.width), np.uint64)

    files: list[Path] = []
    for path in workers.map(_unmask, ((plan, mask, b, corrections(b)) for b in plan.chunks)):
        files.append(path)
        session.observer.progress(_STAGE, len(files), len(plan.chunks))
    found = product.encrypt(session, _Blocks(plan, files, "<u8"), plan.width, _WHOLE, stage)
    for path in files:
        path.unlink()
    return found.for_arithmetic()


def _participate(session: Session, plan: _Plan, columns: Matrix, stage: str) -> Words:
    channel, dither = session.channel, fresh_key()
    tasks = ((plan, dither, columns, blocks) for blocks in plan.chunks)
    files: list[Path] = []
    own = np.zeros((plan.width, plan.width), np.uint64)
    for corrections, path, part in session.workers.map(_mask, tasks):
        channel.send_array("masked rows", corrections)
        files.append(path)
        own += part
        session.observer.progress(_STAGE, len(files), len(plan.chunks))
    found = product.evaluate(session, _Blocks(plan, files, "<i4"), plan.width, _WHOLE, stage)
    return found.for_arithmetic().T + own


def _mask(plan: _Plan, dither: bytes, columns: Matrix, blocks: range) -> tuple[Words, Path, Words]:
    whole = np.empty((len(blocks), plan.width, N), np.int32)
    corrections = np.empty((len(blocks), N, plan.width), np.uint64)
    own = np.zeros((plan.width, plan.width), np.uint64)
    for i, (block, values) in enumerate(zip(blocks, read_blocks(columns, blocks), strict=True)):
        whole[i] = rounded = Stream(dither, block).round(values, 2.0**_ROUNDED_BITS)
        zeros, ones = plan.keys.pads(range(block * N, (block + 1) * N), range(plan.width))
        np.subtract(zeros, ones, out=corrections[i])
        corrections[i] += whole[i].T.astype(np.uint64) << _SHIFT
        own -= ring.inner_products(np.ascontiguousarray(zeros.T), rounded, 16)
    return corrections, store(plan.scratch, whole), own


def _unmask(plan: _Plan, mask: Matrix, blocks: range, corrections: Words) -> Path:
    shares, bits = np.empty((len(blocks), plan.width, N), np.uint64), read_blocks(mask, blocks)
    for i, block in enumerate(blocks):
        (chosen,) = plan.keys.pads(range(block * N, (block + 1) * N), range(plan.width))
        shares[i] = (chosen + corrections[i] * bits[i].T).T
    return store(plan.scratch, shares)
