"""Shares of words times the initiator's private zeros and ones, and shifts that are built on that.

The initiator multiplies its own share by its flag. For the participant's share, one oblivious
transfer gives shares of flag × value (`crypto.pads`). Neither party learns anything.
"""

import numpy as np

from fedscreen.arrays import Array, Bools, Words
from fedscreen.crypto.pads import accept, offer
from fedscreen.crypto.ring import tiles
from fedscreen.link.steps import Step
from fedscreen.mpc import transfers
from fedscreen.mpc.private import Private
from fedscreen.mpc.shares import Arithmetic
from fedscreen.mpc.words import WordShares

MOVED_ROWS = Step("moved rows", "participant", "rows of shares, under pads")

SHIFT_BYTES = transfers.KEY_BYTES + 8  # for each word of `shifted_down`
PIECE_WORDS = 1 << 16  # in one message
_SHIFTED_AT_ONCE = 1 << 19  # whose keys take 8 MB


def times_flags(arithmetic: Arithmetic, rows: WordShares, flags: Private[Bools]) -> WordShares:
    """Fresh shares of each row of a table where its flag is set, and of zero elsewhere."""
    channel = arithmetic.session.channel
    extension = arithmetic.transfers("initiator")
    keys = extension.transfer(flags, len(rows))
    pads = extension.pads(rows.shape[1])
    out = np.empty(rows.shape, np.uint64)
    for part in tiles(len(rows), max(PIECE_WORDS // pads.length, 1)):
        ours = rows.raw[part]
        if flags is None:
            corrections, out[part] = offer(pads.both(keys[part], part.start), ours)
            channel.send_array(MOVED_ROWS, corrections)
        else:
            chosen = pads.chosen(keys[part], part.start)
            corrections = channel.receive_array(MOVED_ROWS, ours.shape, np.uint64)
            out[part] = accept(chosen, flags[part, None], corrections + ours)
    return WordShares(out, rows.bits)


def shifted_down(arithmetic: Arithmetic, x: WordShares, bits: int) -> WordShares:
    """The numbers at the coarser scale 2^bits, to within a unit. As words they are within ±2^62."""
    # Both shares are cut, which loses a unit on average.
    unit = np.uint64(arithmetic.session.initiating)
    return WordShares(_shifted(arithmetic, x.raw, x.bits - bits) + unit, bits)


def widened(arithmetic: Arithmetic, shares: Array) -> Words:
    """From shares modulo 2^16 of whole numbers within ±2^14, to shares of them modulo 2^64."""
    return _shifted(arithmetic, shares.astype(np.uint64) << np.uint64(48), 48)


def nearest_whole(arithmetic: Arithmetic, x: WordShares) -> WordShares:
    """Exactly the whole numbers that x is within a quarter of, with no trace of the difference.

    With a quarter added, the two shares' fractions sum to under a half, past a whole number. So
    they carry just if either is a half or more.
    """
    raised = x.plus(0.25 if arithmetic.session.initiating else None).raw
    halves = raised.reshape(-1) >> np.uint64(x.bits - 1)
    whole = (halves >> np.uint64(1)) + _either(arithmetic, halves & np.uint64(1))
    return WordShares(whole.reshape(x.shape) << np.uint64(x.bits), x.bits)


def _shifted(arithmetic: Arithmetic, words: Words, shift: int) -> Words:
    # With 2^62 added the sum lies in [0, 2^63), so the shares wrapped if either's top bit is set.
    offset = np.uint64(2**62 if arithmetic.session.initiating else 0)
    flat = words.reshape(-1) + offset
    for some in tiles(len(flat), _SHIFTED_AT_ONCE):
        wrapped = _either(arithmetic, flat[some] >> np.uint64(63))
        flat[some] = (flat[some] >> np.uint64(shift)) - (wrapped << np.uint64(64 - shift))
    flat -= offset >> np.uint64(shift)
    return flat.reshape(words.shape)


def _either(arithmetic: Arithmetic, bits: Words) -> Words:
    """Shares of our bit OR the other side's, which is their sum less their product."""
    if arithmetic.session.initiating:
        both = times_flags(arithmetic, WordShares.zeros(len(bits), 1, bits=0), bits.astype(bool))
    else:
        both = times_flags(arithmetic, WordShares(bits[:, None], 0), None)
    return bits - both.raw[:, 0]
