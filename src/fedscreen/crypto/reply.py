"""The re-randomised reply, on which the privacy of the evaluator's input rests.

The evaluator has combined ciphertexts with private multipliers y. Its result must go back to the
encryptor, who has the secret s. Sent as it is, the result would show y twice: r = Σ a_t·y_t is a
public function of y, and what decrypts is the answer plus a noise that depends on y. So it adds a
fresh encryption of a mask, made from block 0, whose c_0 = a_0·s + e_0 encrypts zero:

    r' = r + a_0·u + e'            u is ternary, e' is noise, and both are secret and used once
    v' = v + c_0·u - mask          the mask is uniform modulo q, and is the evaluator's share

    v' - r'·s = answer + noise - mask        which is the encryptor's share

Why the encryptor learns nothing of y, if it follows the protocol:

1. a_0·u + e' is a ring-LWE sample with the parameters of `rlwe`. a_0 comes from the public seed,
   which neither party chose. So r' cannot be told from uniform, whatever r is.
2. The mask makes v' exactly uniform and independent of all else, the noise included. No flooding
   is needed for as long as the mask stays a share. Where it is given up, `mpc.product.Share`
   rounds it first, to hide the part of the noise that depends on the keys.

Where only inner products are wanted, a_t is conjugated, since ⟨a·s, y⟩ = ⟨s, conj(a)·y⟩. Then v is
one word for each of the encryptor's secrets, each with a mask of its own, and one r' serves them
all, even secrets that are drawn later: r' does not depend on them, and their v' is uniform too.
Where rows are packed (`packing`), v is some coefficients for each secret, each with its own mask.

Nothing computed from ciphertexts may go to the encryptor unless it has passed through this file.
All is linear, so of an r that is summed in parts, it is enough that one part does.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fedscreen.arrays import Array, Floats, Words
from fedscreen.crypto import ring, rlwe
from fedscreen.crypto.packing import slot_starts
from fedscreen.crypto.randomness import TRITS_IN_A_WORD, Stream, derive
from fedscreen.crypto.ring import N


@dataclass(frozen=True)
class Replies:
    """The secrets u and e' of some replies, each of which follows from the key and its number.

    The key must be fresh for each run of a protocol, and each r needs a number of its own.
    Polynomials are passed as replies × N words, or still transformed, which saves work.
    """

    seed: bytes  # public, of the polynomials a_t
    key: bytes = field(repr=False)
    numbers: range

    def __getitem__(self, some: slice) -> "Replies":
        return replace(self, numbers=self.numbers[some])

    def hide_r(self, r: Array, *, is_conjugated: bool) -> Words:
        """r + a_0·u + e', with a_0 conjugated for inner products."""
        a = rlwe.public_spectra(self.seed, 0, 2 if r.dtype == np.uint64 else len(r))
        noise = Stream(derive(self.key, "reply noise"), skipped_words=self.numbers.start * N)
        hidden = self._plus_multiple(r, a.conj() if is_conjugated else a)
        hidden += noise.noise(len(self.numbers), N).view(np.uint64)
        return hidden

    def hide_v(self, v: Array, zero: ring.Spectrum, mask: Words) -> Words:
        """v + c_0·u - mask, for whole polynomials. The encryptor must know nothing of the mask."""
        return self._plus_multiple(v, zero) - mask

    def hide_sums(self, sums: Words, zeros: Words, word_bytes: int) -> tuple[Words, Words]:
        """sums + ⟨c_0, u⟩ - mask, and the fresh mask. Both are encrypted columns × replies.

        `zeros` is block 0 of those columns, which came in so many bytes a word.
        """
        mask = Stream.fresh().words(*sums.shape)
        hiding = rlwe.inner_products(zeros, self._u, rlwe.TERNARY_NORM, word_bytes)
        return sums + hiding - mask, mask

    def hide_slots(self, starts: Words, zeros: Words) -> tuple[Words, Words]:
        """As `hide_sums`, for the `slot_starts` of v. Each lot has its own run of the replies."""
        u = self._u_spectra.reshape(1, len(starts), starts.shape[2], -1)
        mask = Stream.fresh().words(*starts.shape)
        return starts + slot_starts(zeros[None], u, starts.shape[3]) - mask, mask

    @cached_property
    def _u(self) -> Floats:
        skipped = self.numbers.start * N // TRITS_IN_A_WORD
        stream = Stream(derive(self.key, "reply multiplier"), skipped_words=skipped)
        return stream.ternary(len(self.numbers), N)

    @cached_property
    def _u_spectra(self) -> ring.Spectrum:
        return ring.forward(self._u)

    def _plus_multiple(self, polynomials: Array, factor: ring.Spectrum) -> Words:
        """polynomials + factor·u"""
        if polynomials.shape[-2] != len(self.numbers):
            raise ValueError("each reply needs a number of its own")
        multiple = factor[:, None] * self._u_spectra
        if polynomials.dtype == np.uint64:
            return ring.backward_words(multiple) + polynomials
        multiple += polynomials
        return ring.backward_words(multiple)
