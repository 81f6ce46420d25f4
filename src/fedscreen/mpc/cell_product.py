"""Shares of the sums of one party's columns in each of the other's cells.

This is `product` where the evaluator's columns are 0/1 and, for one file of codes, never overlap.
So its sums of ciphertexts are a sparse product. Its polynomials r depend on no ciphertext, so
they go first, and once: further columns, under secrets of their own, are as if they had been in the
first lot.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedscreen.arrays import Array, Floats, Words
from fedscreen.crypto import ring, rlwe
from fedscreen.crypto.randomness import Stream, derive, fresh_key
from fedscreen.crypto.ring import N
from fedscreen.mpc import product, top_bytes
from fedscreen.mpc.product import FixedPoint, Matrix
from fedscreen.mpc.session import Session
from fedscreen.store.scratch import fetch, store

MOST_WEIGHT = 16
_TASK_BLOCKS = 64  # so that a weighted column's length stays under 2^15
_TASK_FILES, _FILES_AT_ONCE = 32, 8
_CELLS_AT_ONCE, _BLOCKS_AT_ONCE = 8, 32  # so that the work stays in cache
NO_CELL = 255  # the code of a place that holds no row


@dataclass(frozen=True)
class Codes:
    """One file of the evaluator's: which of its cells each row is in."""

    path: Path  # a byte for each row; one past the cells counts in none
    cells: int
    weights: Path | None = None  # a signed byte for each row, in place of 1

    def read(self, blocks: range) -> tuple[Array, Array | None]:
        """Block t holds the rows from (t - 1)·N."""
        start, count = max(blocks.start - 1, 0) * N, len(blocks) * N
        codes = fetch(self.path, np.uint8, start, count)
        short = (0, count - len(codes))
        if not (short[1] or self.weights):
            return codes, None
        weights = (
            np.pad(fetch(self.weights, np.int8, start, count), short) if self.weights else None
        )
        return np.pad(codes, short, constant_values=NO_CELL), weights


class Encryptor:
    """The side with the columns. It learns how many cells each file has, and nothing else."""

    def __init__(self, session: Session, sizes: Sequence[int], reply_bytes: int) -> None:
        """Takes in the polynomials of files with so many cells, sent in `reply_bytes` a word."""
        self._reply_bytes = reply_bytes
        self._session, self._seed, self.sizes = session, session.next_seed("cell product"), sizes
        self._replies = [
            store(
                session.workers.scratch,
                top_bytes.receive(session.channel, "reply polynomials", (size, N), reply_bytes),
            )
            for size in sizes
        ]

    def share(
        self,
        x: Matrix,
        fixed: FixedPoint,
        stage: str,
        needs: Sequence[int] = (),
    ) -> Words:
        """Our share of each column's sum in each cell, as cells × columns.

        Where a file `needs` only so many of the first columns, its other shares are zero.
        """
        session, key, width = self._session, fresh_key(), x.shape[0]
        product.send_ciphertexts(session, self._seed, key, x, fixed, stage)
        encryptor, shares = rlwe.Encryptor(self._seed, key, width), list[Words]()
        needs = needs or [width] * len(self.sizes)
        for first in range(0, len(needs), _FILES_AT_ONCE):
            some = slice(first, first + _FILES_AT_ONCE)
            masked = [
                session.channel.receive_array("masked sums", (count, size), np.uint64).T
                for size, count in zip(self.sizes[some], needs[some], strict=True)
            ]
            r = np.concatenate([fetch(path, "<u8") for path in self._replies[some]]).reshape(-1, N)
            found = encryptor.share(r, _stacked(masked, max(needs[some])).T, self._reply_bytes).T
            parts = np.split(found, np.cumsum(self.sizes[some]))
            shares += [part[:, :count] for part, count in zip(parts, needs[some], strict=False)]
        return _stacked(shares, width)


class Evaluator:
    """The side with the cells. It sees only ciphertexts, and its shares are its own masks."""

    def __init__(
        self, session: Session, files: Sequence[Codes], rows: int, reply_bytes: int, stage: str
    ) -> None:
        """Sends each cell's polynomial, which costs one transform for each block."""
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
            top_bytes.send(session.channel, "reply polynomials", r, reply_bytes)
            session.observer.progress(stage, done, len(files))

    def share(
        self,
        width: int,
        fixed: FixedPoint,
        addend: Matrix | None = None,
        needs: Sequence[int] = (),
    ) -> Words:
        """Cells × columns, of the encrypted columns plus any `addend` of words."""
        channel, files = self._session.channel, self.files
        needs = needs or [width] * len(files)
        groups = [slice(at, at + _TASK_FILES) for at in range(0, len(files), _TASK_FILES)]

        def tasks() -> Iterator[tuple[object, ...]]:
            for blocks in product.chunks(width, self._rows):
                c = product.receive_ciphertexts(self._session, blocks, width, fixed)
                added = product.in_blocks(addend, range(width), blocks) if addend else ()
                for batch, words in added:
                    c[batch.start - blocks.start :][: len(batch)] += words
                zero, by_row = None if blocks.start else c[0], _by_row(c[not blocks.start :], fixed)
                for some in groups:
                    yield self._keys[some], files[some], needs[some], fixed, blocks, zero, by_row

        sums: list[Words] = []
        for index, part in enumerate(self._session.workers.map(_sums, tasks())):
            if index < len(groups):
                sums.append(part)
            else:
                sums[index % len(groups)] += part
        masks = []
        for some, totals in zip(groups, sums, strict=True):
            ends = np.cumsum([codes.cells for codes in files[some]])
            for total, count in zip(np.split(totals, ends), needs[some], strict=False):
                masks.append(Stream.fresh().words(len(total), count))
                channel.send_array("masked sums", (total[:, :count] - masks[-1]).T)
        return _stacked(masks, width)


End = Encryptor | Evaluator


def traffic(width: int, cells: int, rows: int, fixed: FixedPoint) -> int:
    """The bytes of one `share`, without the polynomials that go first."""
    return product.ciphertext_traffic(width, rows, fixed) + 8 * width * cells


def _stacked(parts: Sequence[Words], width: int) -> Words:
    stacked, start = np.zeros((sum(map(len, parts)), width), np.uint64), 0
    for part in parts:
        stacked[start : start + len(part), : part.shape[1]] = part
        start += len(part)
    return stacked


def _block_zero(key: bytes, cells: int) -> Floats:
    return Stream(key).ternary(cells, N)


@ring.unbuffered()
def _reply(seed: bytes, key: bytes, codes: Codes, blocks: range) -> Words:
    """Σ conj(a_t)·y_t over these blocks, for each cell. The first task adds block 0."""
    found, weights = codes.read(blocks)
    if weights is not None and np.abs(weights).max() > MOST_WEIGHT:
        raise ValueError("a weight is too large for exact transforms")
    sums = np.zeros((codes.cells, 2, N // 2), np.complex128)
    for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
        some = slice(start, start + _BLOCKS_AT_ONCE)
        public = np.stack([rlwe.public_spectra(seed, t) for t in blocks[some]], axis=1).conj()
        by = None if weights is None else weights.reshape(-1, N)[some]
        spectra = ring.forward_cells(found.reshape(-1, N)[some], codes.cells, by)
        work = np.empty_like(public[0])
        for limbs, y in zip(sums, spectra, strict=True):
            for total, a in zip(limbs, public, strict=True):
                total += np.add.reduce(np.multiply(a, y, out=work))
    r = np.empty((codes.cells, N), np.uint64)
    zero = _block_zero(key, codes.cells) if blocks.start == 1 else None
    a = rlwe.public_spectra(seed, 0).conj()[:, None]
    for start in range(0, codes.cells, _CELLS_AT_ONCE):
        some = slice(start, start + _CELLS_AT_ONCE)
        by_limb = sums[some].swapaxes(0, 1).copy()
        if zero is not None:
            by_limb += a * ring.forward(zero[some])
        r[some] = ring.from_limbs(by_limb, 32)
    return r


def _sums(
    keys: Sequence[bytes],
    files: Sequence[Codes],
    needs: Sequence[int],
    fixed: FixedPoint,
    blocks: range,
    zero: Words | None,
    by_row: Array,
) -> Words:
    """Cells × the columns that any file needs: the sums of a chunk, with any block 0 apart."""
    from scipy.sparse import csc_array  # slow to load, and most jobs never come here

    by_row, blocks = np.ascontiguousarray(by_row[:, : max(needs)]), blocks[not blocks.start :]
    parts = []
    for first in range(0, len(files), _FILES_AT_ONCE):
        some = files[first : first + _FILES_AT_ONCE]
        starts = np.cumsum([0, *(codes.cells for codes in some)], dtype=np.int32)
        cells = np.empty((len(by_row), len(some)), np.int32)
        entries = np.empty(cells.shape, by_row.dtype)
        for place, codes in enumerate(some):
            found, weights = codes.read(blocks)
            cells[:, place] = np.minimum(found, codes.cells - 1) + starts[place]
            entries[:, place] = (found < codes.cells) * (1 if weights is None else weights)
        ends = np.arange(0, cells.size + 1, len(some), dtype=np.int32)
        y = csc_array((entries.ravel(), cells.ravel(), ends), shape=(starts[-1], len(by_row)))
        parts.append(y @ by_row)
    sums: Words = np.vstack(parts, dtype=np.uint64)
    sums <<= np.uint64(64 - 8 * by_row.itemsize)
    if zero is not None:
        secrets = np.vstack([_block_zero(k, f.cells) for k, f in zip(keys, files, strict=True)])
        bits = rlwe.exact_bits(N**0.5, fixed.reply_bytes)
        sums += ring.inner_products(zero[: max(needs)], secrets, bits).T
    return sums


def _by_row(ciphertexts: Words, fixed: FixedPoint) -> Array:
    """Rows × columns. Where only half of a word was sent, halves are summed, at twice the speed."""
    blocks, width, _ = ciphertexts.shape
    is_halved = fixed.word_bytes <= 4
    rows = np.empty((blocks, N, width), np.uint32 if is_halved else np.uint64)
    for start in range(0, width, 16):  # a few columns at a time, to stay in cache
        part = ciphertexts[:, start : start + 16]
        part = part + np.uint64(2**31) >> np.uint64(32) if is_halved else part
        rows[..., start : start + 16] = part.swapaxes(1, 2)
    return rows.reshape(-1, width)
