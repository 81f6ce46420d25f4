"""Every kind of oblivious transfer, made from the correlated one by one scheme of pads.

After a correlated transfer (`extension`), the sender has a key K and a secret Δ, and the chooser
has K ⊕ bit·Δ. The tweakable hash H turns those into pads that are unrelated to each other:

    random transfer     sender    P₀ = H(K, tweak)   P₁ = H(K ⊕ Δ, tweak)
                        chooser   P_bit, and nothing of the other pad
    bit × value         sender    sends c = P₀ - P₁ + value, and keeps -P₀
                        chooser   keeps P_bit + bit·c, so that the two add up to bit·value
    one row of many     sender    sends each row under its transfer's P₁, and one bit is set

The chooser lacks one of the pads, so c is uniform to it. For XOR shares, ⊕ stands for + and -.
With the keys of `one_of_many`, each message counts as a transfer, and its pad is H(its key, tweak).

No tweak may repeat under one key of H. So each use of some transfers has a key of its own, and the
hashes of one use are simply numbered: those of transfer 0, then those of transfer 1, and so on.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fedscreen.arrays import Array, Ints, Words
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
        return self._hash(Permutation(self.seed), keys, self._tweaks(first, len(keys)))

    def numbered(self, keys: Words, numbers: Ints) -> Words:
        """As `chosen`, for transfers that need not be consecutive."""
        tweaks = self._tweaks(0, 1)
        tweaks = tweaks + numbers.astype(np.uint64)[:, None] * np.uint64(tweaks.size)
        return self._hash(Permutation(self.seed), keys, tweaks)

    def both(self, keys: Words, first: int) -> tuple[Words, Words]:
        """For the sender: P₀ and P₁."""
        permutation = Permutation(self.seed)
        tweaks = self._tweaks(first, len(keys))
        for_zero = self._hash(permutation, keys, tweaks)
        return for_zero, self._hash(permutation, self._flipped(keys), tweaks)

    def for_one(self, keys: Words, first: int) -> Words:
        """For the sender: P₁ alone."""
        return self.chosen(self._flipped(keys), first)

    def _flipped(self, keys: Words) -> Words:
        if self.secret is None:
            raise ValueError("only the sender has both pads")
        return keys ^ self.secret

    def _tweaks(self, first: int, count: int) -> Words:
        hashes = -(-self.length // 2)  # each gives two words
        numbers = np.arange(first * hashes, (first + count) * hashes, dtype=np.uint64)
        return numbers.reshape(count, hashes)

    def _hash(self, permutation: Permutation, keys: Words, tweaks: Words) -> Words:
        hashed = permutation.hash(keys, tweaks)
        return hashed.reshape(len(keys), 2 * tweaks.shape[1])[:, : self.length]


def offer(both: Sequence[Array], values: Array | int) -> tuple[Array, Array]:
    """The sender's half of bit × value: the corrections to send, and its own share."""
    for_zero, for_one = both
    corrections = for_zero - for_one
    corrections += values
    return corrections, -for_zero


def accept(chosen: Array, bits: Array, corrections: Array) -> Array:
    """The chooser's share of bit × value."""
    share: Array = chosen + bits * corrections
    return share
