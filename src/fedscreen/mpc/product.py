"""Additive shares of XᵀY, where one party holds X and the other Y, over the same rows.

    encryptor   c_tj = a_t·s_j + e_tj + x_tj                                  `crypto.rlwe`
    evaluator   r_k = Σ_t conj(a_t)·y_tk     sums_jk = Σ_t ⟨c_tj, y_tk⟩       `crypto.evaluation`
                hides both, and keeps its mask as its share                   `crypto.reply`
    encryptor   sums_jk - ⟨r_k, s_j⟩ = ⟨x_j, y_k⟩ - mask_jk + noise of about 3.2·‖y_k‖

Block 0 encrypts zeros, and block t the rows from (t - 1)·N. The encryptor streams chunks of blocks
while the evaluator sums them up, so both work at once. Each learns only the other's shape.

r depends on no ciphertext, so it also serves later lots of columns X, each under fresh secrets.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from fedscreen.arrays import Array, Floats, Words
from fedscreen.crypto import rlwe
from fedscreen.crypto.evaluation import InnerProducts
from fedscreen.crypto.randomness import derive, fresh_key
from fedscreen.crypto.reply import Replies
from fedscreen.crypto.ring import N, tiles
from fedscreen.link.steps import Step
from fedscreen.mpc import top_bytes
from fedscreen.mpc.blocks import Matrix, as_slice, block_count, read_blocks, split
from fedscreen.mpc.session import Session
from fedscreen.mpc.words import WordShares

CIPHERTEXTS = Step("ciphertexts", "either", "columns under ring-LWE encryption")
REPLY_POLYNOMIALS = Step("reply polynomials", "either", "the re-randomised half of a reply")
MASKED_SUMS = Step("masked sums", "either", "encrypted sums, under a uniform mask")

LEAD = 2  # the chunks by which an `Arriving` matrix is ahead of its ciphertexts
_CHUNK_POLYNOMIALS = 960  # 30 MB of ciphertext for one task; the allocator would unmap 32
_CHUNK_BLOCKS = 64  # at most, so that a narrow matrix also makes several tasks
_READ_POLYNOMIALS = 512  # 16 MB of a matrix, read at a time
_GROUP = 256  # evaluator columns in one task and in one piece of the reply


@dataclass(frozen=True)
class FixedPoint:
    """The scales of one use of the product. A matrix of words is taken to be scaled already."""

    x_bits: int = 0
    y_bits: int = 0
    rounded_bits: int = 0  # the low bits that `Share.give` holds back; 0 if it must not be used
    x_norm: float = np.inf  # the most that a scaled column's length may be
    y_norm: float = 0
    word_bytes: int = 8  # of a ciphertext, on the link

    @property
    def reply_bytes(self) -> int:
        """For block 0 and the reply, whose noise is multiplied by a whole secret."""
        return min(self.word_bytes + 1, 8)


# Columns of length 1, with 1% to spare for rounding. A product is at most 2^61, and its noise of
# 3.2·2^29 is as large as the unit that a given share is rounded to.
CORRELATIONS = FixedPoint(
    x_bits=32, y_bits=29, rounded_bits=31, x_norm=1.01 * 2**32, y_norm=1.01 * 2**29
)
# 0/1 columns of under 2^27 rows, so a count stays under 2^63. Its noise is under 2^16.
COUNTS = FixedPoint(x_bits=36, y_bits=0, x_norm=2**49.49, y_norm=2**13.49)


@dataclass(frozen=True)
class Arriving:
    """An X that depends on what the evaluator sends for each of the `chunks`.

    The two take strict turns, so neither waits to send: `LEAD` chunks arrive, and from then on one
    more before each chunk of ciphertexts leaves.
    """

    shape: tuple[int, int]
    receive: Callable[[range], Matrix]  # gives an X of which only that chunk may be read


@dataclass(frozen=True)
class Share:
    """Our share of a product, with our columns along the first axis.

    Only its rounded form can be sent: the low bits hold noise that depends on the evaluator's
    columns. The share is uniform, so rounding adds to that noise a uniform error of one unit.
    """

    unopened: WordShares  # for further work on shares
    fixed: FixedPoint

    def diagonal(self) -> "Share":
        """Of a square product, each column with its own number only."""
        return Share(self.unopened.linear(np.diagonal), self.fixed)

    def give(self, session: Session, step: Step) -> None:
        """Send our share, rounded, so that the other side can `take` the product."""
        bits = self.fixed.rounded_bits
        if not bits:
            raise ValueError("this product has no rounding under which it may open")
        rounded = (self.unopened.raw + np.uint64(1 << (bits - 1))) >> np.uint64(bits)
        session.channel.send_array(step, rounded.T)

    def take(self, session: Session, step: Step) -> Floats:
        """Open the product with the share that the other side gives."""
        theirs = session.channel.receive_array(step, self.unopened.shape, np.uint64)
        total = self.unopened.raw + (theirs << np.uint64(self.fixed.rounded_bits))
        opened: Floats = total.view(np.int64) / 2.0**self.unopened.bits
        return opened


def multiply(
    session: Session, ours: Matrix, their_width: int, fixed: FixedPoint, stage: str = ""
) -> Share:
    """Where either side may encrypt, the narrower does: traffic grows with its width."""
    width = ours.shape[0]
    if width < their_width or (width == their_width and session.initiating):
        return encrypt(session, ours, their_width, fixed, stage)
    return evaluate(session, ours, their_width, fixed, stage)


def encrypt(
    session: Session, x: Matrix, their_width: int, fixed: FixedPoint, stage: str = ""
) -> Share:
    """The encryptor's share of XᵀY. The other side calls `evaluate`."""
    return Encrypting(session, their_width, fixed).share(x, stage)


def evaluate(
    session: Session, y: Matrix, their_width: int, fixed: FixedPoint, stage: str = ""
) -> Share:
    """The evaluator's share of XᵀY, which is uniform. Raises if a column passes its norm."""
    return Evaluating(session, y, fixed).share(their_width, stage)


class Encrypting:
    """The encryptor's end of any number of products with one Y."""

    def __init__(self, session: Session, their_width: int, fixed: FixedPoint) -> None:
        self._session = session
        self._fixed = fixed
        self._seed = session.next_seed("product")
        self._groups = split(range(their_width), _GROUP)
        self._r: dict[range, Words] = {}

    def share(self, x: Matrix | Arriving, stage: str) -> Share:
        """As `encrypt`, for the next lot of columns."""
        channel = self._session.channel
        fixed = self._fixed
        size = fixed.reply_bytes
        encryptor = send_ciphertexts(self._session, self._seed, x, fixed, stage)
        shares = []
        for group in self._groups:
            if group not in self._r:
                self._r[group] = top_bytes.receive(
                    channel, REPLY_POLYNOMIALS, (len(group), N), size
                )
            sums = top_bytes.receive(channel, MASKED_SUMS, (x.shape[0], len(group)), size)
            shares.append(encryptor.decrypt_sums(self._r[group], sums, size))
        return Share(WordShares(np.hstack(shares), fixed.x_bits + fixed.y_bits), fixed)


class Evaluating:
    """The evaluator's end. Only the first product pays for the transforms of Y."""

    def __init__(self, session: Session, y: Matrix, fixed: FixedPoint) -> None:
        self._session = session
        self._y = y
        self._fixed = fixed
        self._replies = Replies(session.next_seed("product"), fresh_key(), range(y.shape[0]))
        self._needs_r = True
        self.dither = _dither(self._replies)  # as in `InnerProducts`

    def share(
        self,
        their_width: int,
        stage: str,
        addend: Matrix | None = None,
        send_chunk: Callable[[], None] = lambda: None,
    ) -> Share:
        """As `evaluate`, against the next lot of columns plus any `addend` of our own words.

        If that lot is `Arriving`, `send_chunk` sends its next chunk, as long as one is left.
        """
        session = self._session
        fixed = self._fixed
        width, rows = self._y.shape
        needs_r = self._needs_r
        self._needs_r = False
        # Against few columns the transforms cost most, and go faster many blocks at a time.
        groups = tiles(width, _GROUP if their_width > 4 else _GROUP // 4)
        zeros = np.empty((their_width, N), np.uint64)

        def tasks() -> Iterator[tuple[object, ...]]:
            parts = chunks(their_width, rows)
            for _ in range(LEAD):
                send_chunk()
            for done, blocks in enumerate(parts, 1):
                send_chunk()
                theirs = receive_ciphertexts(session, blocks, their_width, fixed)
                if blocks.start == 0:
                    zeros[:] = theirs[0]
                for group in groups:
                    yield self._replies[group], self._y, blocks, theirs, fixed, needs_r, addend
                if stage:
                    session.observer.progress(stage, done, len(parts))

        r = np.zeros((width, N), np.uint64)
        sums = np.zeros((their_width, width), np.uint64)
        squares = np.full(width, rlwe.TERNARY_NORM**2)  # the reply's multiplier adds noise too
        for group, r_part, sums_part, squares_part in session.workers.map(_evaluate, tasks()):
            if r_part is not None:
                r[group] += r_part
            sums[:, group] += sums_part
            squares[group] += squares_part
        rlwe.check_norms(squares, fixed.y_norm)

        masks = []
        for group in tiles(width, _GROUP):
            hidden, mask = self._replies[group].hide_sums(sums[:, group], zeros, fixed.reply_bytes)
            if needs_r:
                top_bytes.send(session.channel, REPLY_POLYNOMIALS, r[group], fixed.reply_bytes)
            top_bytes.send(session.channel, MASKED_SUMS, hidden, fixed.reply_bytes)
            masks.append(mask)
        return Share(WordShares(np.hstack(masks).T, fixed.x_bits + fixed.y_bits), fixed)


def send_ciphertexts(
    session: Session, seed: bytes, x: Matrix | Arriving, fixed: FixedPoint, stage: str
) -> rlwe.Encryptor:
    """Stream X under fresh secrets, and return them. No chunk leaves once a column is too long."""
    key = fresh_key()
    parts = chunks(*x.shape)
    squares = np.zeros(x.shape[0])
    if isinstance(x, Arriving):
        workers = replace(session.workers, tasks_at_once=LEAD)
        tasks = ((seed, key, x.receive(blocks), blocks, fixed) for blocks in parts)
    else:
        workers = session.workers
        tasks = ((seed, key, x, blocks, fixed) for blocks in parts)
    for index, (ciphertexts, squares_part) in enumerate(workers.map(_encrypt, tasks)):
        squares += squares_part
        rlwe.check_norms(squares, fixed.x_norm)
        for some, size in _word_sizes(parts[index], fixed):
            top_bytes.send(session.channel, CIPHERTEXTS, ciphertexts[some], size)
        if stage:
            session.observer.progress(stage, index + 1, len(parts))
    return rlwe.Encryptor(seed, key, x.shape[0])


def receive_ciphertexts(session: Session, blocks: range, width: int, fixed: FixedPoint) -> Words:
    """The next of the `chunks`, as blocks × columns × N."""
    parts = [
        top_bytes.receive(session.channel, CIPHERTEXTS, (len(blocks[some]), width, N), size)
        for some, size in _word_sizes(blocks, fixed)
    ]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def chunks(width: int, rows: int) -> list[range]:
    """The blocks of each piece of the stream, for so many encrypted columns."""
    return split(range(1 + block_count(rows)), min(_CHUNK_POLYNOMIALS // width, _CHUNK_BLOCKS))


def batches(matrix: Matrix, columns: range, chunk: range) -> Iterator[tuple[slice, Array]]:
    """A chunk's rows, a few blocks at a time: where in the chunk, and blocks × columns × N."""
    within = range(1 if chunk.start == 0 else 0, len(chunk))
    for batch in split(within, _READ_POLYNOMIALS // len(columns)):
        some = as_slice(batch)
        yield some, read_blocks(matrix, rows_of(chunk[some]), as_slice(columns))


def rows_of(chunk: range) -> range:
    """The blocks of a matrix that these blocks of ciphertext hold."""
    return range(max(chunk.start - 1, 0), chunk.stop - 1)


def traffic(narrow: int, wide: int, rows: int, fixed: FixedPoint = CORRELATIONS) -> int:
    """The bytes that one product sends."""
    return ciphertext_traffic(narrow, rows, fixed) + fixed.reply_bytes * wide * (N + narrow)


def ciphertext_traffic(width: int, rows: int, fixed: FixedPoint) -> int:
    """The bytes of `send_ciphertexts`."""
    return width * N * (fixed.reply_bytes + fixed.word_bytes * block_count(rows))


def _word_sizes(chunk: range, fixed: FixedPoint) -> list[tuple[slice, int]]:
    """The parts of a chunk, each with the bytes that are sent of a word."""
    if chunk.start or fixed.word_bytes == fixed.reply_bytes:
        return [(slice(None), fixed.word_bytes)]
    return [(slice(1), fixed.reply_bytes), (slice(1, None), fixed.word_bytes)]


def _encrypt(
    seed: bytes, key: bytes, x: Matrix, chunk: range, fixed: FixedPoint
) -> tuple[Words, Floats]:
    """One chunk's ciphertexts, and each scaled column's sum of squares in it."""
    width = x.shape[0]
    scale = 2.0**fixed.x_bits
    encryptor = rlwe.Encryptor(seed, key, width)
    ciphertexts = np.empty((len(chunk), width, N), np.uint64)
    squares = np.zeros(width)
    if chunk.start == 0:
        encryptor.encrypt(0, np.zeros((width, N), np.uint64), scale, ciphertexts[0])
    for some, values in batches(x, range(width), chunk):
        for block, rows, out in zip(chunk[some], values, ciphertexts[some], strict=True):
            encryptor.encrypt(block, rows, scale, out)
        if np.isfinite(fixed.x_norm) and values.dtype != np.uint64:  # words may wrap around
            squares += np.vecdot(values, values, dtype=np.float64).sum(axis=0) * scale**2
    return ciphertexts, squares


def _dither(replies: Replies) -> bytes:
    return derive(replies.key, "rounding")


def _evaluate(
    replies: Replies,
    y: Matrix,
    chunk: range,
    ciphertexts: Words,
    fixed: FixedPoint,
    needs_r: bool,
    addend: Matrix | None = None,
) -> tuple[slice, Words | None, Words, Floats]:
    """For the columns that the replies are numbered by: one chunk's r, sums and squares."""
    columns = replies.numbers
    shape = (ciphertexts.shape[1], len(columns))
    products = InnerProducts(replies.seed, _dither(replies), shape, fixed.y_norm, fixed.word_bytes)
    for some, values in batches(y, columns, chunk):
        c = ciphertexts[some]
        if addend is not None:
            c = np.add(c, read_blocks(addend, rows_of(chunk[some])), order="C")
        rounded = products.absorb(chunk[some], c, values, 2.0**fixed.y_bits)
        if needs_r:
            products.transform(chunk[some], rounded)
    hiding = replies if chunk.start == 0 else None  # the first part hides the whole
    return (
        as_slice(columns),
        products.r(hiding) if needs_r else None,
        products.sums,
        products.squares,
    )
