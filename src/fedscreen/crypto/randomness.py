"""Secrets come from the operating system, and AES-CTR expands them where many are needed."""

import hashlib
import math
from os import urandom

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from fedscreen.arrays import Bytes, Floats, Ints, Words

KEY_BYTES = 32
TRITS_IN_A_WORD = 4  # a word modulo 3^4 = 81 is uniform to within 2^-57
_TRITS = np.arange(81)[:, None] // 3 ** np.arange(TRITS_IN_A_WORD) % 3 - 1.0
_ZEROS = memoryview(bytes(1 << 18))


def fresh_key() -> bytes:
    """32 secret bytes from the operating system."""
    return urandom(KEY_BYTES)


def derive(key: bytes, purpose: str, *parts: int | bytes) -> bytes:
    """A key for one purpose. Parts are length-prefixed, so different calls never collide."""
    state = hashlib.blake2b(key=key, digest_size=KEY_BYTES, person=b"fedscreen")
    for part in (purpose.encode(), *parts):
        data = part if isinstance(part, bytes) else int(part).to_bytes(8, "little")
        state.update(len(data).to_bytes(8, "little") + data)
    return state.digest()


class Stream:
    """Pseudorandom values. Each index under one key is an independent stream."""

    def __init__(self, key: bytes, index: int = 0, skipped_words: int = 0) -> None:
        if skipped_words % 2:
            raise ValueError("a stream starts at a whole block of AES")
        counter = index.to_bytes(8, "big") + (skipped_words // 2).to_bytes(8, "big")
        self._cipher = Cipher(algorithms.AES(key), modes.CTR(counter)).encryptor()

    @classmethod
    def fresh(cls) -> "Stream":
        """Under a key that is used nowhere else."""
        return cls(fresh_key())

    def fill(self, out: Bytes) -> Bytes:
        """Overwrite `out` with the next bytes, which are never given again."""
        for start in range(0, len(out), len(_ZEROS)):
            piece = out[start : start + len(_ZEROS)]
            self._cipher.update_into(_ZEROS[: len(piece)], piece.data)
        return out

    def bytes(self, *shape: int) -> Bytes:
        """Uniform bytes."""
        return self.fill(np.empty(math.prod(shape), np.uint8)).reshape(shape)

    def words(self, *shape: int) -> Words:
        """Uniform 64-bit words."""
        return self.bytes(8 * math.prod(shape)).view("<u8").reshape(shape)

    def ternary(self, *shape: int) -> Floats:
        """Uniform on -1, 0 and 1."""
        count = math.prod(shape)
        words = self.words(-(-count // TRITS_IN_A_WORD))
        words -= words // np.uint64(81) * np.uint64(81)  # several times faster than %
        return _TRITS.take(words.view(np.int64), axis=0).reshape(-1)[:count].reshape(shape)

    def noise(self, *shape: int) -> Ints:
        """Centred binomial with variance 10.5: 42 coin flips, less their mean."""
        flips = self.words(*shape)
        flips &= np.uint64(2**42 - 1)
        return (np.bitwise_count(flips).view(np.int8) - np.int8(21)).astype(np.int64)

    def normal(self, *shape: int) -> Floats:
        """Of mean 0 and deviation 1, by Box and Muller's method."""
        radius, angle = (self.words(2, *shape) + 0.5) / 2.0**64
        return np.asarray(np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle))

    def below(self, limit: int, *shape: int) -> Ints:
        """Uniform whole numbers from 0 to limit - 1."""
        return (self.words(*shape) % np.uint64(limit)).astype(np.int64)

    def round(self, values: Floats, scale: float, out: Floats | None = None) -> Floats:
        """⌊v·scale + u⌋ for columns × rows, with a fresh uniform u for each row.

        Rounding to nearest is biased on 0/1 columns. The u hide nothing, so columns share them.
        """
        out = np.multiply(values, scale, out=out)
        out += self.bytes(2 * values.shape[-1]).view("<u2") * 2.0**-16
        return np.floor(out, out=out)
