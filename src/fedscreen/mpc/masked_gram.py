"""Shares of Wᵀ·diag(m)·W, for the participant's columns W and the initiator's 0/1 mask m.

The participant rounds W to whole numbers w. One transfer for each row (`row_transfers`) then shares
m × w as `crypto.pads` says: the initiator gets a, and the participant b. The initiator encrypts a
as it arrives, the participant adds b to the ciphertexts, and the encrypted product gives (a + b)ᵀw.
Its upper triangle is kept, so that an entry's noise follows the length of its later column.
Neither party learns anything.

The product stays open, so that the initiator's own columns can meet the same w for less work.
"""

from functools import partial

import numpy as np

from fedscreen.arrays import Words
from fedscreen.crypto.pads import Pads, accept, offer
from fedscreen.crypto.randomness import Stream
from fedscreen.crypto.ring import N, unbuffered
from fedscreen.link.steps import Step
from fedscreen.mpc import product, row_transfers, transfers
from fedscreen.mpc.blocks import Matrix, Reader, block_count, by_block
from fedscreen.mpc.row_transfers import RowKeys
from fedscreen.mpc.session import Session
from fedscreen.mpc.words import WordShares

MASKED_ROWS = Step("masked rows", "participant", "every row's values, under pads")

BITS = 61  # the scale of the result, as of `product.CORRELATIONS`
_W_BITS = 27  # few, since the product's noise weighs most where few rows match
_SHARE_BITS = BITS - _W_BITS
_PRODUCT = product.FixedPoint(
    x_bits=_SHARE_BITS, y_bits=_W_BITS, x_norm=1.01 * 2**_SHARE_BITS, y_norm=1.01 * 2**_W_BITS
)
# The deviation of an entry, for columns of length 1. Encryption adds 3.3·‖w‖ units. Random rounding
# has a variance of 1/6 in each of the two factors, and √(1/3) = 0.58.
NOISE = 3.3 * 2.0 ** (_W_BITS - BITS)
ROUNDING = 0.58 * 2.0**-_W_BITS
STAGE = "Encrypted product"


def initiate(session: Session, mask: Matrix, width: int) -> tuple[WordShares, product.Encrypting]:
    """Width × width, and the product, both at a scale of 2^BITS. The mask is one 0/1 column."""
    keys = row_transfers.transfer(session, mask, mask.shape[1])
    pads = transfers.new_pads(session, width, keys.secret)
    shape = (width, block_count(mask.shape[1]) * N)

    def receive(chunk: range) -> Reader:
        blocks = product.rows_of(chunk)
        corrections = session.channel.receive_array(MASKED_ROWS, (len(blocks), N, width), np.uint64)
        return by_block(shape, partial(_accept, keys, pads, mask, blocks.start, corrections))

    end = product.Encrypting(session, width, _PRODUCT)
    return end.share(product.Arriving(shape, receive), STAGE).unopened.mirrored(), end


def participate(session: Session, columns: Matrix) -> tuple[WordShares, product.Evaluating]:
    """As `initiate`. No column may be longer than 1, or differ at all between two reads."""
    width, rows = columns.shape
    keys = row_transfers.transfer(session, None, rows)
    pads = transfers.new_pads(session, width, keys.secret)
    end = product.Evaluating(session, columns, _PRODUCT)
    tasks = ((keys, pads, end.dither, columns, chunk) for chunk in product.chunks(width, rows))
    offers = session.workers.map(_offer, tasks)

    def send_chunk() -> None:
        if (corrections := next(offers, None)) is not None:
            session.channel.send_array(MASKED_ROWS, corrections)

    b = by_block((width, block_count(rows) * N), partial(_kept, keys, pads))
    return end.share(width, STAGE, b, send_chunk).unopened.transpose().mirrored(), end


def traffic(width: int, rows: int) -> int:
    """The bytes of one call."""
    each_row = 8 * width + transfers.KEY_BYTES
    return each_row * block_count(rows) * N + product.traffic(width, width, rows)


@unbuffered()
def _offer(keys: RowKeys, pads: Pads, dither: bytes, columns: Matrix, chunk: range) -> Words:
    """One chunk's corrections, for w as the product rounds it."""
    width = columns.shape[0]
    blocks = product.rows_of(chunk)
    corrections = np.empty((len(blocks), N, width), np.uint64)
    # numpy turns a matrix several times faster where its rows are not a power of two long.
    w = np.empty((width, N + 16))[:, :N]
    for some, batch in product.batches(columns, range(width), chunk):
        for number, values in zip(chunk[some], batch, strict=True):
            block = number - 1
            Stream(dither, number).round(values, 2.0**_W_BITS, out=w)
            scaled = w.T.astype(np.int64, order="C").view(np.uint64)
            scaled <<= np.uint64(_SHARE_BITS - _W_BITS)
            both = pads.both(*keys.read(range(block, block + 1)))
            corrections[block - blocks.start] = offer(both, scaled)[0]
    return corrections


def _accept(
    keys: RowKeys, pads: Pads, mask: Matrix, first: int, corrections: Words, block: int
) -> Words:
    """One block of a, from the corrections of the blocks from `first`."""
    blocks = range(block, block + 1)
    chosen = pads.chosen(*keys.read(blocks))
    return accept(chosen, row_transfers.bits(mask, blocks), corrections[block - first]).T


def _kept(keys: RowKeys, pads: Pads, block: int) -> Words:
    """One block of b. Hashing again costs less than scratch."""
    return -pads.chosen(*keys.read(range(block, block + 1))).T
