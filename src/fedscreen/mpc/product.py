"""Additive shares of XᵀY, where one party holds X and the other Y. `crypto.rlwe` has the algebra.

The encryptor streams its columns in chunks of row blocks while the evaluator sums them up, so
both work at once. The evaluator's one reply leaves each of them with a share.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedscreen.arrays import Array, Floats, Words
from fedscreen.crypto import rlwe
from fedscreen.crypto.randomness import derive, fresh_key
from fedscreen.crypto.ring import N
from fedscreen.link.steps import Step
from fedscreen.mpc import top_bytes
from fedscreen.mpc.blocks import Matrix as Matrix
from fedscreen.mpc.session import Session
from fedscreen.mpc.words import WordShares

_CHUNK_POLYNOMIALS = 1024  # 32 MB of ciphertext for one task
_CHUNK_BLOCKS = 64
_GROUP = 256  # evaluator columns in one task and in one piece of the reply
_READ_POLYNOMIALS = 512


@dataclass(frozen=True)
class Combined:
    """Weighted sums of columns, which are formed only inside the task that reads them."""

    columns: Matrix
    weights: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return self.weights.shape[1], self.columns.shape[1]

    def __getitem__(self, at: tuple[slice, slice]) -> Floats:
        return self.weights[:, at[0]].T @ self.columns[:, at[1]]


@dataclass(frozen=True)
class FixedPoint:
    """The fixed point of one use of the product. Norms bound a scaled column's length."""

    x_bits: int
    y_bits: int
    rounded_bits: int = 0
    x_norm: float = np.inf
    y_norm: float = 0
    word_bytes: int = 8  # of a ciphertext, on the link

    @property
    def reply_bytes(self) -> int:
        """For block 0 and the reply, whose noise is multiplied by a whole secret."""
        return min(self.word_bytes + 1, 8)


CORRELATIONS = FixedPoint(32, 29, rounded_bits=31, x_norm=1.01 * 2**32, y_norm=1.01 * 2**29)
COUNTS = FixedPoint(36, 0, rounded_bits=34, x_norm=2**49.49, y_norm=2**13.49)


@dataclass(frozen=True)
class Share:
    """Our share of the product, with our columns along the first axis.

    Only its rounded form can be sent: the low bits hold noise that depends on the keys.
    """

    _words: Words
    fixed: FixedPoint

    @property
    def unopened(self) -> WordShares:
        """For further work on shares."""
        return WordShares(self._words, self.fixed.x_bits + self.fixed.y_bits)

    def diagonal(self) -> "Share":
        """Of a square product, each column with its own number only."""
        return Share(self._words.diagonal(), self.fixed)

    def give(self, session: Session, step: Step | str) -> None:
        """Send our share, rounded, so that the other side can `take` the product."""
        bits = np.uint64(self.fixed.rounded_bits)
        rounded = (self._words + (np.uint64(1) << bits - np.uint64(1))) >> bits
        session.channel.send_array(step, rounded.T)

    def take(self, session: Session, step: Step | str) -> Floats:
        """Open the product with the share that the other side gives."""
        theirs = session.channel.receive_array(step, self._words.shape, np.uint64)
        total = self._words + (theirs << np.uint64(self.fixed.rounded_bits))
        opened: Floats = total.view(np.int64) / 2.0 ** (self.fixed.x_bits + self.fixed.y_bits)
        return opened

    def for_arithmetic(self) -> Words:
        """The words themselves, for conversion to another kind of share."""
        return self._words


def multiply(
    session: Session, ours: Matrix, theirs: int, fixed: FixedPoint, stage: str = ""
) -> Share:
    """Where either side may encrypt, the narrower does: traffic grows with its width."""
    width = ours.shape[0]
    we_encrypt = width < theirs or (width == theirs and session.initiating)
    return (encrypt if we_encrypt else evaluate)(session, ours, theirs, fixed, stage)


def encrypt(
    session: Session, x: Matrix, their_width: int, fixed: FixedPoint, stage: str = ""
) -> Share:
    """The encryptor's share of XᵀY. The other side calls `evaluate`, and learns only X's shape."""
    channel, width, size = session.channel, x.shape[0], fixed.reply_bytes
    seed, key = session.next_seed("product"), fresh_key()
    send_ciphertexts(session, seed, key, x, fixed, stage)

    encryptor, shares = rlwe.Encryptor(seed, key, width), []
    for group in _groups(their_width, width):
        r = top_bytes.receive(channel, "reply polynomials", (len(group), N), size)
        b = top_bytes.receive(channel, "masked sums", (width, len(group)), size)
        shares.append(encryptor.share(r, b, size))
    return Share(np.hstack(shares), fixed)


def send_ciphertexts(
    session: Session, seed: bytes, key: bytes, x: Matrix, fixed: FixedPoint, stage: str
) -> None:
    """Stream X in `chunks`, under a fresh `key`. No chunk leaves once a column is too long."""
    parts, squares = chunks(*x.shape), np.zeros(x.shape[0])
    tasks = ((seed, key, x, blocks, fixed) for blocks in parts)
    for done, (words, part) in enumerate(session.workers.map(_encrypt, tasks), 1):
        squares += part
        rlwe.check_norms(squares, fixed.x_norm)
        for some, size in _sizes(parts[done - 1], fixed):
            top_bytes.send(session.channel, "ciphertexts", words[some], size)
        if stage:
            session.observer.progress(stage, done, len(parts))


def receive_ciphertexts(session: Session, blocks: range, width: int, fixed: FixedPoint) -> Words:
    """The next chunk, as blocks × columns × N."""
    parts = [
        top_bytes.receive(session.channel, "ciphertexts", (len(blocks[some]), width, N), size)
        for some, size in _sizes(blocks, fixed)
    ]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _sizes(blocks: range, fixed: FixedPoint) -> list[tuple[slice, int]]:
    if blocks.start or fixed.word_bytes == fixed.reply_bytes:
        return [(slice(None), fixed.word_bytes)]
    return [(slice(1), fixed.reply_bytes), (slice(1, None), fixed.word_bytes)]


def evaluate(
    session: Session, y: Matrix, their_width: int, fixed: FixedPoint, stage: str = ""
) -> Share:
    """The evaluator's share of XᵀY, which is uniform. Raises if a column passes its norm."""
    channel, width = session.channel, y.shape[0]
    seed, key = session.next_seed("product"), fresh_key()
    parts, groups = chunks(their_width, y.shape[1]), _groups(width, their_width)

    def tasks() -> Iterator[tuple[object, ...]]:
        for done, blocks in enumerate(parts, 1):
            theirs = receive_ciphertexts(session, blocks, their_width, fixed)
            for group in groups:
                yield seed, derive(key, "columns", group.start), y, blocks, group, theirs, fixed
            if stage:
                session.observer.progress(stage, done, len(parts))

    r, b = np.zeros((width, N), np.uint64), np.zeros((their_width, width), np.uint64)
    squares = np.zeros(width)
    for columns, r_part, b_part, squares_part in session.workers.map(_evaluate, tasks()):
        r[columns] += r_part
        b[:, columns] += b_part
        squares[columns] += squares_part
    rlwe.check_norms(squares, fixed.y_norm)

    masks = []
    for group in groups:
        columns = slice(group.start, group.stop)
        noisy, masked, mask = rlwe.hide_reply(r[columns], b[:, columns])
        top_bytes.send(channel, "reply polynomials", noisy, fixed.reply_bytes)
        top_bytes.send(channel, "masked sums", masked, fixed.reply_bytes)
        masks.append(mask)
    return Share(np.hstack(masks).T, fixed)


def traffic(narrow: int, wide: int, rows: int, fixed: FixedPoint = CORRELATIONS) -> int:
    """The bytes that one product sends."""
    return ciphertext_traffic(narrow, rows, fixed) + fixed.reply_bytes * wide * (N + narrow)


def ciphertext_traffic(width: int, rows: int, fixed: FixedPoint) -> int:
    """The bytes of `send_ciphertexts`."""
    return width * N * (fixed.reply_bytes + fixed.word_bytes * -(-rows // N))


def chunks(width: int, rows: int) -> list[range]:
    """Block 0 holds zeros, and block t the rows from (t - 1)·N."""
    blocks = range(1 + -(-rows // N))
    size = min(max(_CHUNK_POLYNOMIALS // width, 1), _CHUNK_BLOCKS)
    return [blocks[start : start + size] for start in range(0, len(blocks), size)]


def _groups(width: int, encrypted: int) -> list[range]:
    """Against few columns the transforms cost most, and they go faster many blocks at a time."""
    size = _GROUP if encrypted > 4 else _GROUP // 4
    return [range(width)[start : start + size] for start in range(0, width, size)]


def in_blocks(matrix: Matrix, columns: range, blocks: range) -> Iterator[tuple[range, Array]]:
    """All blocks but block 0, a few at a time, as blocks × columns × N padded with zeros."""
    step = max(_READ_POLYNOMIALS // len(columns), 1)
    for first in range(max(blocks.start, 1), blocks.stop, step):
        batch = range(first, min(first + step, blocks.stop))
        rows = range(first - 1, batch.stop - 1)
        yield batch, read_blocks(matrix, rows, slice(columns.start, columns.stop))


def read_blocks(matrix: Matrix, blocks: range, columns: slice = slice(None)) -> Array:
    """Blocks × columns × N, padded with zeros. Here block t holds the rows from t·N."""
    values = matrix[columns, blocks.start * N : blocks.stop * N]
    if short := len(blocks) * N - values.shape[1]:
        values = np.pad(values, ((0, 0), (0, short)))
    return values.reshape(len(values), len(blocks), N).swapaxes(0, 1)


def _encrypt(
    seed: bytes, key: bytes, x: Matrix, blocks: range, fixed: FixedPoint
) -> tuple[Words, Floats]:
    width, scale = x.shape[0], 2.0**fixed.x_bits
    encryptor, squares = rlwe.Encryptor(seed, key, width), np.zeros(width)
    ciphertexts = np.empty((len(blocks), width, N), np.uint64)
    if blocks.start == 0:
        encryptor.encrypt(0, np.zeros((width, N), np.uint64), scale, ciphertexts[0])
    for batch, values in in_blocks(x, range(width), blocks):
        for block, rows in zip(batch, values, strict=True):
            encryptor.encrypt(block, rows, scale, ciphertexts[block - blocks.start])
        if np.isfinite(fixed.x_norm) and values.dtype != np.uint64:  # words may wrap around
            squares += np.vecdot(values, values, dtype=np.float64).sum(axis=0) * scale**2
    return ciphertexts, squares


def _evaluate(
    seed: bytes,
    key: bytes,
    y: Matrix,
    blocks: range,
    group: range,
    ciphertexts: Words,
    fixed: FixedPoint,
) -> tuple[slice, Words, Words, Floats]:
    shape = ciphertexts.shape[1], len(group)
    evaluator = rlwe.Evaluator(seed, key, shape, fixed.y_norm, fixed.word_bytes)
    if blocks.start == 0:
        evaluator.rerandomise(ciphertexts[0])
    for batch, values in in_blocks(y, group, blocks):
        theirs = ciphertexts[batch.start - blocks.start :][: len(batch)]
        evaluator.absorb(batch, theirs, values, 2.0**fixed.y_bits)
    return slice(group.start, group.stop), evaluator.r(), evaluator.b, evaluator.squares
