"""Shares of the sums of one party's columns in each of the other's bins.

This is `product`, with its steps, where the evaluator's columns are 0/1 and those of one file of
codes never overlap. So its sums of ciphertexts are a sparse product. Its polynomials r depend on no
ciphertext, so they go first, and once. Any number of lots of columns can follow, each under fresh
secrets (see `crypto.reply`).

The `ColumnHolder` encrypts, and learns how many bins each file has. The `BinHolder` evaluates, and
learns how many columns there are. The initiator can be either.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from fedscreen.arrays import Array, Words
from fedscreen.crypto import evaluation, rlwe
from fedscreen.crypto.randomness import fresh_key
from fedscreen.crypto.reply import Replies
from fedscreen.crypto.ring import N, tiles
from fedscreen.mpc import product, top_bytes
from fedscreen.mpc.blocks import Matrix, block_count, split
from fedscreen.mpc.product import MASKED_SUMS, REPLY_POLYNOMIALS, FixedPoint
from fedscreen.mpc.session import Session
from fedscreen.mpc.words import WordShares
from fedscreen.store.scratch import fetch, store

MOST_WEIGHT = evaluation.MOST_WEIGHT
NO_BIN = 255  # the code of a position that holds no row
_TASK_FILES = 32
_FILES_AT_ONCE = 8  # in one matrix product, or one task of transforms


@dataclass(frozen=True)
class Codes:
    """One file of the evaluator's: which of its bins each row is in."""

    path: Path  # a byte for each row; one past the bins counts in none
    bins: int
    weights: Path | None = None  # a signed byte for each row, in place of 1

    def read(self, blocks: range) -> evaluation.Binning:
        """With the codes and any weights as blocks × N. Block t holds the rows from t·N."""
        weights = _read_padded(self.weights, np.int8, blocks, 0) if self.weights else None
        return _read_padded(self.path, np.uint8, blocks, NO_BIN), weights, self.bins


class ColumnHolder:
    """The side with the columns."""

    def __init__(self, session: Session, sizes: Sequence[int], reply_bytes: int) -> None:
        """Takes in the polynomials of files with so many bins, sent in `reply_bytes` a word."""
        self.sizes = list(sizes)
        self._session = session
        self._seed = session.next_seed("bin sums")
        self._reply_bytes = reply_bytes
        self._polynomials = []
        for size in sizes:
            r = top_bytes.receive(session.channel, REPLY_POLYNOMIALS, (size, N), reply_bytes)
            self._polynomials.append(store(session.workers.scratch, r))

    def share(
        self, x: Matrix, fixed: FixedPoint, stage: str, needs: Sequence[int] = ()
    ) -> WordShares:
        """Each column's sum in each bin, as bins × columns.

        Where a file `needs` only so many of the first columns, its other shares are zero.
        """
        encryptor = product.send_ciphertexts(self._session, self._seed, x, fixed, stage)
        needs = needs or [x.shape[0]] * len(self.sizes)
        shares = np.zeros((sum(self.sizes), x.shape[0]), np.uint64)
        for files, bins, parts in _batches(self.sizes, needs):
            sums = np.zeros((max(needs[files]), bins.stop - bins.start), np.uint64)
            for part in parts:
                sums[part] = self._session.channel.receive_array(
                    MASKED_SUMS, sums[part].shape, np.uint64
                )
            r = np.concatenate([fetch(path, "<u8") for path in self._polynomials[files]])
            found = encryptor.decrypt_sums(r.reshape(-1, N), sums, self._reply_bytes)
            for part in parts:
                shares[bins].T[part] = found[part]
        return WordShares(shares, fixed.x_bits)


class BinHolder:
    """The side with the bins. It sees only ciphertexts, and its shares are its own masks."""

    def __init__(
        self, session: Session, files: Sequence[Codes], rows: int, reply_bytes: int, stage: str
    ) -> None:
        """Sends each bin's polynomial, which costs half a transform for each block."""
        self.files = files
        self.sizes = [codes.bins for codes in files]
        self._session = session
        self._rows = rows
        self._replies = Replies(session.next_seed("bin sums"), fresh_key(), range(sum(self.sizes)))
        parts = split(range(block_count(rows)), evaluation.MOST_BIN_BLOCKS)
        groups = tiles(len(files), _FILES_AT_ONCE)
        spans = _spans([sum(self.sizes[group]) for group in groups])
        tasks = (
            (self._replies[bins], files[group], blocks)
            for group, bins in zip(groups, spans, strict=True)
            for blocks in parts
        )
        results = session.workers.map(_polynomials, tasks)
        for number, group in enumerate(groups):
            r = np.zeros((sum(self.sizes[group]), N), np.uint64)
            for done in range(number * len(parts) + 1, (number + 1) * len(parts) + 1):
                r += next(results)
                session.observer.progress(stage, done, len(groups) * len(parts))
            for bins in _spans(self.sizes[group]):
                top_bytes.send(session.channel, REPLY_POLYNOMIALS, r[bins], reply_bytes)

    def share(
        self, width: int, fixed: FixedPoint, addend: Matrix | None = None, needs: Sequence[int] = ()
    ) -> WordShares:
        """As the encryptor's `share`, of its columns plus any `addend` of our own words."""
        needs = needs or [width] * len(self.sizes)
        groups = tiles(len(self.files), _TASK_FILES)
        zeros = np.empty((width, N), np.uint64)

        def tasks() -> Iterator[tuple[object, ...]]:
            for chunk in product.chunks(width, self._rows):
                c = product.receive_ciphertexts(self._session, chunk, width, fixed)
                if addend is not None:
                    for some, words in product.batches(addend, range(width), chunk):
                        c[some] += words
                if chunk.start == 0:
                    zeros[:] = c[0]
                    c = c[1:]
                blocks = range(chunk.stop - 1 - len(c), chunk.stop - 1)
                by_row = evaluation.by_row(c, fixed.word_bytes)
                for group in groups:
                    yield self.files[group], blocks, by_row, max(needs[group])

        sums = np.zeros((sum(self.sizes), width), np.uint64)
        spans = _spans([sum(self.sizes[group]) for group in groups])
        for index, found in enumerate(self._session.workers.map(_sums, tasks())):
            sums[spans[index % len(groups)], : found.shape[1]] += found

        shares = np.zeros_like(sums)
        for files, bins, parts in _batches(self.sizes, needs):
            needed = slice(max(needs[files]))
            hidden, mask = self._replies[bins].hide_sums(
                sums[bins, needed].T, zeros[needed], fixed.reply_bytes
            )
            for part in parts:
                self._session.channel.send_array(MASKED_SUMS, hidden[part])
                shares[bins].T[part] = mask[part]
        return WordShares(shares, fixed.x_bits)


BinSummer = ColumnHolder | BinHolder


def traffic(width: int, bins: int, rows: int, fixed: FixedPoint) -> int:
    """The bytes of one `share`, without the polynomials that go first."""
    return product.ciphertext_traffic(width, rows, fixed) + 8 * width * bins


def deviation(rows: int, fixed: FixedPoint, reply_bytes: int) -> float:
    """Of the error in a sum over so many rows."""
    of_words = math.hypot(top_bytes.noise(fixed.word_bytes), rlwe.NOISE) * math.sqrt(rows)
    # Block 0 and r each meet a ternary polynomial. Both products also err in floating point.
    cut = top_bytes.noise(fixed.reply_bytes), top_bytes.noise(reply_bytes)
    of_reply = math.hypot(*cut, top_bytes.noise(6)) * math.sqrt(2 / 3 * N)
    return math.hypot(of_words, of_reply)


def _spans(sizes: Sequence[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]


def _batches(
    sizes: Sequence[int], needs: Sequence[int]
) -> Iterator[tuple[slice, slice, list[tuple[slice, slice]]]]:
    """A few files at a time: which, their bins, and each one's part of their columns × bins."""
    batches = tiles(len(sizes), _FILES_AT_ONCE)
    for files, bins in zip(batches, _spans([sum(sizes[b]) for b in batches]), strict=True):
        yield files, bins, list(zip(map(slice, needs[files]), _spans(sizes[files]), strict=True))


def _read_padded(path: Path, dtype: type, blocks: range, blank: int) -> Array:
    values = fetch(path, dtype, blocks.start * N, len(blocks) * N)
    if missing := len(blocks) * N - len(values):
        values = np.pad(values, (0, missing), constant_values=blank)
    return values.reshape(-1, N)


def _polynomials(replies: Replies, files: Sequence[Codes], blocks: range) -> Words:
    """The part of r from these blocks of rows. The first part hides the whole.

    A task has several files so that they share the transforms of the blocks' public polynomials.
    """
    encrypted = range(blocks.start + 1, blocks.stop + 1)
    binnings = [codes.read(blocks) for codes in files]
    hiding = replies if blocks.start == 0 else None
    return evaluation.bin_polynomials(replies.seed, encrypted, binnings, hiding)


def _sums(files: Sequence[Codes], blocks: range, by_row: Array, columns: int) -> Words:
    """Bins × the first so many columns: the sums of ciphertexts over these blocks of rows."""
    by_row = np.ascontiguousarray(by_row[:, :columns])
    parts = [
        evaluation.sums_by_bin(by_row, [codes.read(blocks) for codes in files[some]])
        for some in tiles(len(files), _FILES_AT_ONCE)
    ]
    return np.vstack(parts)
