"""Each key's 128-bit BLAKE2s. Hold-outs and stored sketches rest on it, so it cannot change.

hashlib takes one key at a time and holds Python's lock. So keys that fit one block are hashed many
at once in numpy, as RFC 7693 sets out, and only longer ones go to hashlib.
"""

import hashlib
from functools import reduce

import numpy as np

from fedscreen.arrays import Array, Words
from fedscreen.tables import packed

_PERSON = b"fedscrID"
_SIZE = 16
_BLOCK = 64
_BATCH = 1 << 17  # keys; with fewer, threads would spend their time passing the lock
_PLAIN = bytes(range(32, 127)).translate(None, b"'\\")  # which `ascii` leaves as they are
_IV = (np.sqrt([2, 3, 5, 7, 11, 13, 17, 19]) % 1 * 2**32).astype(np.uint32)
_START = _IV ^ np.frombuffer(bytes([_SIZE, 0, 1, 1]).ljust(24, b"\0") + _PERSON, "<u4")
# In hexadecimal: the words of the state that each mixing takes, and each round's message words.
_MIXED = ("048c", "159d", "26ae", "37bf", "05af", "16bc", "278d", "349e")
_SIGMA = (
    "0123456789abcdef",
    "ea489fd61c02b753",
    "b8c052fdae367194",
    "7931dcbe265a40f8",
    "905724afe1bc683d",
    "2c6a0b834d75fe19",
    "c51fed4a0763928b",
    "db7ec13950f4862a",
    "6fe9b308c2d714a5",
    "a2847615fb9e3cd0",
)


def of(parts: list[Array]) -> Words:
    """Two words for each key, from the packed texts of each part."""
    keys = parts[0] if len(parts) == 1 else _as_tuples(parts)
    if keys.dtype == object or keys.itemsize > _BLOCK:
        return _one_by_one(keys)
    digests = np.empty((len(keys), _SIZE // 4), "<u4")
    for start in range(0, len(keys), _BATCH):
        digests[start : start + _BATCH] = _of_one_block(keys[start : start + _BATCH]).T
    return digests.view("<u8")


def _as_tuples(parts: list[Array]) -> Array:
    """As `ascii` spells a tuple, so that ("ab", "c") is not ("a", "bc")."""
    pieces: list[Array | bytes] = [b"("]
    for texts in parts:
        if texts.dtype == object or texts.tobytes().translate(None, b"\0" + _PLAIN):
            pieces += [packed.of(ascii(text.decode()) for text in texts.tolist()), b", "]
        else:
            pieces += [b"'", texts, b"'", b", "]
    return np.asarray(reduce(np.add, [*pieces[:-1], b")"]))


def _one_by_one(keys: Array) -> Words:
    fresh = hashlib.blake2s(digest_size=_SIZE, person=_PERSON)
    digests = bytearray()
    for key in keys.tolist():
        state = fresh.copy()
        state.update(key)
        digests += state.digest()
    return np.frombuffer(digests, "<u8").reshape(-1, 2)


def _of_one_block(keys: Array) -> Array:
    """The digests' 32-bit words, with a column for each key."""
    words = -(-keys.itemsize // 4)  # the later ones are zero
    message = keys.astype(f"S{4 * words}").view("<u4").reshape(-1, words).T.copy()
    state = _aligned(16, len(keys))
    state[:] = np.concatenate([_START, _IV])[:, None]
    state[12] ^= np.strings.str_len(keys).astype(np.uint32)
    state[14] = ~state[14]  # which marks the last block
    spare = _aligned(1, len(keys))[0]
    for sigma in _SIGMA:
        order = (int(digit, 16) for digit in sigma)
        for mixed in _MIXED:
            a, b, c, d = (state[int(digit, 16)] for digit in mixed)
            for first, second in ((16, 12), (8, 7)):
                a += b
                if (word := next(order)) < words:
                    a += message[word]
                d ^= a
                _rotate(d, first, spare)
                c += d
                b ^= c
                _rotate(b, second, spare)
    return np.asarray(_START[:4, None] ^ state[:4] ^ state[8:12])


def _aligned(rows: int, columns: int) -> Array:
    """Words that start on a cache line, where numpy is a fifth faster."""
    room = np.empty(rows * columns + 16, np.uint32)
    start = -room.ctypes.data % 64 // room.itemsize
    return room[start : start + rows * columns].reshape(rows, columns)


def _rotate(words: Array, bits: int, spare: Array) -> None:
    np.right_shift(words, bits, out=spare)
    words <<= 32 - bits
    words |= spare
