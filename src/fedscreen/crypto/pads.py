"""Every kind of oblivious transfer, made from the correlated one by one scheme of pads.

After a correlated transfer (`extension`), the sender has a key K and a secret Δ, and the chooser
has K ⊕ bit·Δ. The tweakable hash H turns those into pads that are unrelated to each other:

    random transfer     sender    P₀ = H(K, tweak)   P₁ = H(K ⊕ Δ, tweak)
                        chooser   P_bit, and nothing of the other pad
    bit × value         sender    sends c = P₀ - P₁ + value, and keeps -P₀
                        chooser   keeps P_bit + bit·c, so that the two add up to bit·value
    one row of many     sender    sends each row under its transfer's P₁, and one bit is set

The chooser lacks one of the pads, so c is uniform to it.

No tweak may repeat under one key of H. So each use of some transfers has a key of its own, and the
hashes of one use are simply numbered: those of transfer 0, then those of transfer 1, and so on.
"""

from dataclasses import dataclass, field

import numpy as np

from fedscreen.arrays import Array, Words
from fedscreen.crypto.extension import Permutation


@dataclass(frozen=True)
class Pads:
    """One use of some transfers, with a pad of `length` words for each.

    Methods take the keys of consecutive transfers, and the number of the first within this use.
    """

    seed: bytes  # public, and of this use alone
    length: int
    secret: Words | None = field(repr=False)  # Δ, which only the sender has

    def chosen(self, keys: Words, first: int) -> Words:
        """For the chooser: P_bit, as transfers × length."""
        return self._hash(keys, first)

    def for_zero(self, keys: Words, first: int) -> Words:
        """For the sender: P₀."""
        return self._hash(keys, first)

    def for_one(self, keys: Words, first: int) -> Words:
        """For the sender: P₁."""
        if self.secret is None:
            raise ValueError("only the sender has both pads")
        return self._hash(keys ^ self.secret, first)

    def _hash(self, keys: Words, first: int) -> Words:
        hashes = -(-self.length // 2)  # each gives two words
        tweaks = np.arange(first * hashes, (first + len(keys)) * hashes, dtype=np.uint64)
        hashed = Permutation(self.seed).hash(keys, tweaks.reshape(len(keys), hashes))
        return hashed.reshape(len(keys), 2 * hashes)[:, : self.length]


def offer(for_zero: Array, for_one: Array, values: Array | int) -> tuple[Array, Array]:
    """The sender's half of bit × value: the corrections to send, and its own share."""
    corrections = for_zero - for_one
    corrections += values
    return corrections, -for_zero


def accept(chosen: Array, bits: Array, corrections: Array) -> Array:
    """The chooser's share of bit × value."""
    share: Array = chosen + bits * corrections
    return share
