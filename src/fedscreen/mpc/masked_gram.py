"""Shares of Wᵀ·diag(m)·W, for the participant's columns W and the initiator's 0/1 mask m.

The participant rounds W to whole numbers w. One transfer for each row (`row_transfers`) then shares
m × w as `crypto.pads` says: the initiator gets a, and the participant b. The result is aᵀw, by the
encrypted product, plus bᵀw, which the participant has alone. Each pass runs to its end before the
next, with its results in scratch. Neither party learns anything.

The product stays open, so that the initiator's own columns can meet the same w for less work.
"""

from pathlib import Path

import numpy as np

from fedscreen.arrays import Words
from fedscreen.crypto import rlwe
from fedscreen.crypto.pads import Pads, accept, offer
from fedscreen.crypto.randomness import Stream, fresh_key
from fedscreen.crypto.ring import N
from fedscreen.link.steps import Step
from fedscreen.mpc import product, row_transfers, transfers
from fedscreen.mpc.blocks import Matrix, block_count, in_files, read_blocks, split
from fedscreen.mpc.row_transfers import RowKeys
from fedscreen.mpc.session import Session
from fedscreen.mpc.words import WordShares
from fedscreen.store.scratch import store

MASKED_ROWS = Step("masked rows", "participant", "every row's values, under pads")

BITS = 61  # the scale of the result, as of `product.CORRELATIONS`
_W_BITS = 27  # few, since the product's noise weighs most where few rows match
_SHARE_BITS = BITS - _W_BITS
# w and a are whole already, so the product scales only the columns of a later lot.
_PRODUCT = product.FixedPoint(
    x_bits=_SHARE_BITS, x_norm=1.01 * 2**_SHARE_BITS, y_norm=1.01 * 2**_W_BITS
)
# The deviation of an entry, for columns of length 1. Encryption adds 3.3·‖w‖ units. Random rounding
# has a variance of 1/6 in each of the two factors, and √(1/3) = 0.58.
NOISE = 3.3 * 2.0 ** (_W_BITS - BITS)
ROUNDING = 0.58 * 2.0**-_W_BITS
_CHUNK_POLYNOMIALS = 512  # 16 MB for one task
_MASKING = "Masking rows"
STAGE = "Encrypted product"


def initiate(session: Session, mask: Matrix, width: int) -> tuple[WordShares, product.Encrypting]:
    """Width × width, and the product, both at a scale of 2^BITS. The mask is one 0/1 column."""
    keys = row_transfers.transfer(session, mask, mask.shape[1])
    pads = transfers.new_pads(session, width, keys.secret)
    chunks = _chunks(width, mask.shape[1])

    def task(blocks: range) -> tuple[object, ...]:
        corrections = session.channel.receive_array(MASKED_ROWS, (len(blocks), N, width), np.uint64)
        return keys, pads, mask, blocks, corrections

    files = []
    for path in session.workers.map(_accept, map(task, chunks)):
        files.append(path)
        session.observer.progress(_MASKING, len(files), len(chunks))
    a = in_files(files, chunks, (width, chunks[-1].stop * N), "<u8")
    end = product.Encrypting(session, width, _PRODUCT)
    found = end.share(a, STAGE)
    for path in files:
        path.unlink()
    return _symmetric(found.unopened.raw), end


def participate(session: Session, columns: Matrix) -> tuple[WordShares, product.Evaluating]:
    """As `initiate`. No column may be longer than 1."""
    width, rows = columns.shape
    keys = row_transfers.transfer(session, None, rows)
    pads = transfers.new_pads(session, width, keys.secret)
    chunks = _chunks(width, rows)
    dither = fresh_key()
    tasks = ((keys, pads, dither, columns, blocks) for blocks in chunks)
    files = []
    own = np.zeros((width, width), np.uint64)
    for corrections, path, own_part in session.workers.map(_offer, tasks):
        session.channel.send_array(MASKED_ROWS, corrections)
        files.append(path)
        own += own_part
        session.observer.progress(_MASKING, len(files), len(chunks))
    w = in_files(files, chunks, (width, chunks[-1].stop * N), "<i4")
    end = product.Evaluating(session, w, _PRODUCT)
    return _symmetric(end.share(width, STAGE).unopened.raw.T + own), end


def traffic(width: int, rows: int) -> int:
    """The bytes of one call."""
    each_row = 8 * width + transfers.KEY_BYTES
    return each_row * block_count(rows) * N + product.traffic(width, width, rows)


def _chunks(width: int, rows: int) -> list[range]:
    return split(range(block_count(rows)), _CHUNK_POLYNOMIALS // width)


def _symmetric(words: Words) -> WordShares:
    """From the upper triangle, so that an entry's noise follows the length of its later column."""
    return WordShares(words, BITS).mirrored()


def _offer(
    keys: RowKeys, pads: Pads, dither: bytes, columns: Matrix, blocks: range
) -> tuple[Words, Path, Words]:
    """For one chunk: the corrections, a file of w, and bᵀw."""
    width = columns.shape[0]
    w = np.empty((len(blocks), width, N), np.int32)
    corrections = np.empty((len(blocks), N, width), np.uint64)
    own = np.zeros((width, width), np.uint64)
    for index, values in enumerate(read_blocks(columns, blocks)):
        rounded = Stream(dither, blocks[index]).round(values, 2.0**_W_BITS)
        w[index] = rounded
        # numpy turns a matrix several times faster where its rows are not a power of two long.
        scaled = np.pad(w[index], ((0, 0), (0, 16)))[:, :N].T.astype(np.uint64, order="C")
        scaled <<= np.uint64(_SHARE_BITS - _W_BITS)
        row_keys = keys.read(blocks[index : index + 1])
        corrections[index], b = offer(pads.both(*row_keys), scaled)
        own += rlwe.inner_products(np.ascontiguousarray(b.T), rounded, _PRODUCT.y_norm)
    return corrections, store(keys.path.parent, w), own


def _accept(keys: RowKeys, pads: Pads, mask: Matrix, blocks: range, corrections: Words) -> Path:
    """A file of a, for one chunk."""
    a = np.empty((len(blocks), pads.length, N), np.uint64)
    for index, block in enumerate(split(blocks, 1)):
        chosen = pads.chosen(*keys.read(block))
        a[index] = accept(chosen, row_transfers.bits(mask, block), corrections[index]).T
    return store(keys.path.parent, a)
