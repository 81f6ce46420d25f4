"""Shares of the sums of one party's columns in each of the other's cells.

This is `product` where the evaluator's columns are 0/1 and, for one file of codes, never overlap.
So its sums of ciphertexts need no multiplication. Its polynomials r depend on no ciphertext, so
they go first, and once: further columns, under secrets of their own, are as if they had been in the
first lot.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedscreen.crypto import ring, rlwe
from fedscreen.crypto.randomness import Stream, derive, fresh_key
from fedscreen.crypto.ring import N
from fedscreen.link.channel import Channel
from fedscreen.model.arrays import Array, Floats, Words
from fedscreen.mpc import product
from fedscreen.mpc.product import FixedPoint, Matrix
from fedscreen.mpc.session import Session
from fedscreen.workers.scratch import fetch, store

MOST_WEIGHT = 16
_TASK_BLOCKS = 64  # so that a weighted column's length stays under 2^15
_TASK_FILES = 64
_CELLS_AT_ONCE = 32
_NO_CELL = 255


@dataclass(frozen=True)
class Codes:
    path: Path  # a byte for each row; one past the cells counts in none
    cells: int
    weights: Path | None = None  # a signed byte for each row, in place of 1

    def read(self, blocks: range) -> tuple[Array, Array | None]:
        """Block t holds the rows from (t - 1)·N."""
        start, count = (blocks.start - 1) * N, len(blocks) * N
        codes = fetch(self.path, np.uint8, start, count)
        short = (0, count - len(codes))
        weights = (
            np.pad(fetch(self.weights, np.int8, start, count), short) if self.weights else None
        )
        return np.pad(codes, short, constant_values=_NO_CELL), weights


class Encryptor:
    def __init__(self, session: Session, sizes: Sequence[int]) -> None:
        """The other side has files of codes with so many cells."""
        self._session, self._seed, self.sizes = session, session.next_seed("cell product"), sizes
        self._replies = [
            store(
                session.workers.scratch,
                session.channel.receive_array("reply polynomials", (size, N), np.uint64),
            )
            for size in sizes
        ]

    def share(
        self,
        x: Matrix,
        fixed: FixedPoint,
        stage: str,
        word_bytes: int = 8,
        needs: Sequence[int] = (),
    ) -> Words:
        """Cells × columns. Sending fewer bytes of each word adds noise of that size.

        Where a file `needs` only so many of the first columns, its other shares are zero.
        """
        session, key, width = self._session, fresh_key(), x.shape[0]
        for chunk, ciphertexts in enumerate(
            product.ciphertexts(session, self._seed, key, x, fixed, stage)
        ):
            _send(session.channel, ciphertexts, word_bytes, not chunk)
        encryptor, shares = rlwe.Encryptor(self._seed, key, width), []
        for size, path, count in zip(
            self.sizes, self._replies, needs or [width] * len(self.sizes), strict=True
        ):
            masked = session.channel.receive_array("masked sums", (count, size), np.uint64)
            shares.append(encryptor.share(fetch(path, "<u8").reshape(size, N), masked).T)
        return _stacked(shares, width)


class Evaluator:
    def __init__(self, session: Session, files: Sequence[Codes], rows: int, stage: str) -> None:
        self._session, self.files, self._rows = session, files, rows
        self._seed, key = session.next_seed("cell product"), fresh_key()
        self._keys = [derive(key, "block zero", index) for index in range(len(files))]
        blocks = range(1, 1 + -(-rows // N))
        parts = [blocks[at : at + _TASK_BLOCKS] for at in range(0, len(blocks), _TASK_BLOCKS)]
        tasks = (
            (self._seed, *own, part)
            for own in zip(self._keys, files, strict=True)
            for part in parts
        )
        results = session.workers.map(_reply, tasks)
        for done, codes in enumerate(files, 1):
            r = Stream.fresh().noise(codes.cells, N).view(np.uint64)
            for _ in parts:
                r += next(results)
            session.channel.send_array("reply polynomials", r)
            session.observer.progress(stage, done, len(files))

    def share(
        self,
        width: int,
        word_bytes: int = 8,
        addend: Matrix | None = None,
        needs: Sequence[int] = (),
    ) -> Words:
        """Cells × columns, of the encrypted columns plus any `addend` of words."""
        channel, files, needs = (
            self._session.channel,
            self.files,
            needs or [width] * len(self.files),
        )
        groups = [slice(at, at + _TASK_FILES) for at in range(0, len(files), _TASK_FILES)]

        def tasks() -> Iterator[tuple[object, ...]]:
            for blocks in product.chunks(width, self._rows):
                ciphertexts = _receive(
                    channel, (len(blocks), width, N), word_bytes, not blocks.start
                )
                for batch, added in (
                    product.in_blocks(addend, range(width), blocks) if addend else ()
                ):
                    ciphertexts[batch.start - blocks.start :][: len(batch)] += added
                for group in groups:
                    yield self._keys[group], files[group], needs[group], blocks, ciphertexts

        sums = [
            np.zeros((codes.cells, count), np.uint64)
            for codes, count in zip(files, needs, strict=True)
        ]
        for index, parts in enumerate(self._session.workers.map(_sums, tasks())):
            for total, part in zip(sums[groups[index % len(groups)]], parts, strict=True):
                total += part
        for total in sums:
            mask = Stream.fresh().words(*total.shape)
            channel.send_array("masked sums", (total - mask).T)
            total[:] = mask
        return _stacked(sums, width)


End = Encryptor | Evaluator


def traffic(width: int, cells: int, rows: int, word_bytes: int = 8) -> int:
    """Of one `share`. The polynomials that go first are 8·N bytes for each cell."""
    return width * N * (8 + word_bytes * -(-rows // N)) + 8 * width * cells


def _send(channel: Channel, words: Words, word_bytes: int, has_block_zero: bool) -> None:
    """Block 0 goes whole: every cell multiplies all of it, so its noise would outweigh the rest."""
    whole = len(words) if word_bytes == 8 else int(has_block_zero)
    channel.send_array("ciphertexts", words[:whole])
    rounded = words[whole:] + np.uint64((1 << 64 - 8 * word_bytes) // 2)
    channel.send_array("ciphertexts", rounded.view(np.uint8).reshape(-1, 8)[:, 8 - word_bytes :])


def _receive(
    channel: Channel, shape: tuple[int, int, int], word_bytes: int, has_block_zero: bool
) -> Words:
    whole = shape[0] if word_bytes == 8 else int(has_block_zero)
    first = channel.receive_array("ciphertexts", (whole, *shape[1:]), np.uint64)
    if whole == shape[0]:
        return first
    words = np.zeros(shape, np.uint64)
    words[:whole], rest = first, words[whole:].view(np.uint8).reshape(-1, 8)
    rest[:, 8 - word_bytes :] = channel.receive_array(
        "ciphertexts", (len(rest), word_bytes), np.uint8
    )
    return words


def _stacked(parts: Sequence[Words], width: int) -> Words:
    return np.vstack([np.pad(part, ((0, 0), (0, width - part.shape[1]))) for part in parts])


def _block_zero(key: bytes, cells: int) -> Floats:
    return Stream(key).ternary(cells, N)


@ring.unbuffered()
def _reply(seed: bytes, key: bytes, codes: Codes, blocks: range) -> Words:
    """Σ conj(a_t)·y_t over these blocks, for each cell. The first task adds block 0."""
    found, weights = codes.read(blocks)
    if weights is not None and np.abs(weights).max() > MOST_WEIGHT:
        raise ValueError("a weight is too large for exact transforms")
    public = {t: rlwe.public_spectra(seed, t).conj() for t in (0, *blocks)}
    zero = _block_zero(key, codes.cells) if blocks.start == 1 else None
    r = np.empty((codes.cells, N), np.uint64)
    for first in range(0, codes.cells, _CELLS_AT_ONCE):
        cells = range(first, min(first + _CELLS_AT_ONCE, codes.cells))
        sums, work = np.zeros((2, 2, len(cells), N // 2), np.complex128)
        if zero is not None:
            sums += public[0][:, None] * ring.forward(zero[first : cells.stop])
        for start, block in zip(range(0, len(found), N), blocks, strict=True):
            rows = slice(start, start + N)
            y = ring.forward_cells(
                found[rows], cells, work[0], None if weights is None else weights[rows]
            )
            for limb, a in enumerate(public[block]):
                sums[limb] += np.multiply(y, a, out=work[1])
        r[first : cells.stop] = ring.from_limbs(sums, 32)
    return r


def _sums(
    keys: Sequence[bytes], files: Sequence[Codes], needs: Sequence[int], blocks: range, c: Words
) -> list[Words]:
    width, sums = (
        max(needs),
        [np.zeros((f.cells, n), np.uint64) for f, n in zip(files, needs, strict=True)],
    )
    if blocks.start == 0:
        secrets = np.vstack(
            [_block_zero(key, codes.cells) for key, codes in zip(keys, files, strict=True)]
        )
        parts = np.split(
            ring.inner_products(c[0, :width], secrets, 32).T, np.cumsum([f.cells for f in files])
        )
        sums = [part[:, :count] for part, count in zip(parts, needs, strict=False)]
        blocks, c = blocks[1:], c[1:]
    by_row = np.ascontiguousarray(c[:, :width].transpose(0, 2, 1)).reshape(-1, width)
    for codes, total in zip(files, sums, strict=True) if blocks else ():
        found, weights = codes.read(blocks)
        order, ends = (
            np.argsort(found, kind="stable"),
            np.bincount(found, minlength=codes.cells).cumsum(),
        )
        for cell, rows in enumerate(np.split(order, ends[: codes.cells])[:-1]):
            members = by_row[rows, : total.shape[1]]
            total[cell] += (
                members.sum(axis=0)
                if weights is None
                else weights[rows].astype(np.uint64) @ members
            )
    return sums
