"""The rows of a shared table that the initiator chooses in private, moved to the top in order.

A chosen row must move up by the number of unchosen rows before it. Layer j moves it by 2^j if that
bit of its distance is set; taking the lowest bit first, no two chosen rows ever meet. Each place of
each layer is x += flag·(the row 2^j below - x), which for the participant's share is one oblivious
transfer. Shares are modulo 2^64.
"""

import numpy as np

from fedscreen.arrays import Bools, Words
from fedscreen.crypto.extension import Permutation
from fedscreen.mpc.shares import Arithmetic

SHIFT_BYTES = 16 + 8  # for each word of `shifted_down`
_PIECE_WORDS, _SHIFTED_AT_ONCE = 1 << 16, 1 << 19


def compact(arithmetic: Arithmetic, table: Words, chosen: Bools, count: int) -> Words:
    """The first `count` rows afterwards. Those past the chosen ones are copies of any rows."""
    table, places = table.copy(), np.flatnonzero(chosen)
    distances = places - np.arange(len(places))
    for layer in range((len(table) - 1).bit_length()):
        shift, moves = 1 << layer, (distances >> layer & 1).astype(bool)
        places[moves] -= shift
        flags = np.zeros(len(table) - shift, bool)
        flags[places[moves]] = True
        table[:-shift] += times_flags(arithmetic, table[shift:] - table[:-shift], flags)
    return table[:count]


def traffic(rows: int, length: int) -> int:
    """The bytes of `compact`, for rows of so many words."""
    return sum((rows - (1 << j)) * (8 * length + 16) for j in range((rows - 1).bit_length()))


def shifted_down(arithmetic: Arithmetic, words: Words, bits: int) -> Words:
    """Shares of x / 2^bits, to within a unit, from shares of an x within ±2^62."""
    initiating, shift = arithmetic.session.initiating, np.uint64(bits)
    flat = words.reshape(-1) + np.uint64(2**62 * initiating)
    for start in range(0, len(flat), _SHIFTED_AT_ONCE):
        part = flat[start : start + _SHIFTED_AT_ONCE]
        # The sum lies in [0, 2^63), so the shares wrapped if either has its top bit set.
        top = part >> np.uint64(63)
        both = times_flags(arithmetic, top[:, None] * np.uint64(not initiating), top.astype(bool))
        part >>= shift
        part -= top - both[:, 0] << np.uint64(64) - shift
    return flat.reshape(words.shape) - np.uint64(((2**62 >> bits) - 1) * initiating)


def times_flags(arithmetic: Arithmetic, rows: Words, flags: Bools) -> Words:
    """Fresh shares of each row times the initiator's private flag. Overwrites `rows`."""
    session, transfers = arithmetic.session, arithmetic.transfers("initiator")
    keys = transfers.transfer(flags.astype(np.int64) if session.initiating else None, len(rows))
    permutation, length = Permutation(session.next_seed("compaction")), rows.shape[1]
    blocks, step = -(-length // 2), max(_PIECE_WORDS // length, 1)

    def pads(some: Words, start: int) -> Words:
        tweaks = np.arange(start * blocks, (start + len(some)) * blocks, dtype=np.uint64)
        hashed = permutation.hash(some, tweaks.reshape(len(some), blocks))
        return hashed.reshape(len(some), -1)[:, :length]

    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        ours = pads(keys[part], start)
        if session.initiating:
            corrections = session.channel.receive_array("moved rows", ours.shape, np.uint64)
            rows[part] = ours + flags[part, None] * (corrections + rows[part])
        else:
            others = pads(keys[part] ^ transfers.secret, start)
            session.channel.send_array("moved rows", ours - others + rows[part])
            rows[part] = -ours
    return rows
