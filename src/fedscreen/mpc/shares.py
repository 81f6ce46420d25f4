"""Fixed-point arithmetic on additive shares modulo M ≈ 2^124. Each party holds only its own.

Both parties run the same code, and every operation that talks is a method of `Arithmetic`.
A value leaves the shares in two ways: rounded, or under a mask that makes it uniform.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedscreen.crypto import residues
from fedscreen.crypto.residues import MODULI, M
from fedscreen.model.arrays import Floats, Ints
from fedscreen.model.errors import LinkError
from fedscreen.model.settings import Role
from fedscreen.mpc import exact_product, product
from fedscreen.mpc.oblivious import Committed, Multiplier
from fedscreen.mpc.session import Session

FRACTION_BITS = 34
MAX_OPENED = 2.0**44  # a corrupted value is uniform modulo M, so it lands far above this
_BATCH_BYTES = 1 << 13  # for each transfer of a value, so a megabyte a batch
_BATCHES_IN_FLIGHT = 32


@dataclass(frozen=True)
class Shared:
    """Our share of an array of reals, scaled by 2^bits. Residues lie along a hidden first axis."""

    _residues: Ints
    bits: int = FRACTION_BITS

    @classmethod
    def of(cls, ours: Any, bits: int = FRACTION_BITS) -> "Shared":
        """Shares of the sum of what both parties pass. To share a private value, one passes 0."""
        return cls(residues.encode(ours, bits), bits)

    @classmethod
    def zeros(cls, *shape: int, bits: int = FRACTION_BITS) -> "Shared":
        return cls(np.zeros((len(MODULI), *shape), np.int64), bits)

    @classmethod
    def random(cls, *shape: int) -> "Shared":
        return cls(residues.uniform(*shape))

    @classmethod
    def concatenate(cls, parts: Sequence["Shared"]) -> "Shared":
        return cls(np.concatenate([part._residues for part in parts], axis=-1), parts[0].bits)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._residues.shape[1:])

    def __getitem__(self, at: Any) -> "Shared":
        return Shared(self._residues[:, *np.index_exp[at]], self.bits)

    def __setitem__(self, at: Any, value: "Shared") -> None:
        self._residues[:, *np.index_exp[at]] = self._same_scale(value)

    def __add__(self, other: "Shared") -> "Shared":
        return Shared(residues.reduce(self._residues + self._same_scale(other)), self.bits)

    def __sub__(self, other: "Shared") -> "Shared":
        return Shared(residues.reduce(self._residues - self._same_scale(other)), self.bits)

    def __mul__(self, public: Any) -> "Shared":
        """Times small public integers."""
        return Shared(residues.reduce(self._residues * public), self.bits)

    def __matmul__(self, public: Ints) -> "Shared":
        """A shared matrix times a public vector, or a shared vector times a public matrix."""
        pattern = "mis,ms->mi" if len(self.shape) == 2 else "ms,msi->mi"
        return Shared(residues.reduce(np.einsum(pattern, self._residues, public)), 2 * self.bits)

    def reshape(self, *shape: int) -> "Shared":
        return Shared(self._residues.reshape(len(MODULI), *shape), self.bits)

    def transpose(self) -> "Shared":
        return Shared(self._residues.swapaxes(-1, -2), self.bits)

    def sum(self, axis: int) -> "Shared":
        return Shared(residues.reduce(self._residues.sum(axis=axis + 1)), self.bits)

    def _same_scale(self, other: "Shared") -> Ints:
        if other.bits != self.bits:
            raise ValueError("shares at different scales")
        return other._residues


@dataclass(frozen=True)
class Factor:
    """One party's private number, ready to multiply shares."""

    owner: Role
    committed: Committed
    ours: Ints | None
    bits: int


class Arithmetic:
    def __init__(self, session: Session) -> None:
        self.session = session
        # An extension each way lets either party's number scale a whole vector in one message.
        self._multipliers = {
            owner: Multiplier(session, holder=owner == session.role)
            for owner in ("initiator", "participant")
        }

    def truncate(self, x: Shared, bits: int = FRACTION_BITS) -> Shared:
        """Each party shifts its own share, which must be random, as those of any product are.

        The result is off by at most a unit, or with probability |x|/M wholly wrong.
        """
        ours, shift = residues.join(x._residues), x.bits - bits
        shifted = ours >> shift if self.session.initiating else -(-ours % M >> shift)
        return Shared(residues.split(shifted), bits)

    def factor(self, owner: Role, value: float, bits: int = FRACTION_BITS) -> Factor:
        """Only the owner's `value` counts."""
        ours = residues.encode([value], bits) if owner == self.session.role else None
        return Factor(owner, self._multipliers[owner].commit(ours, 1), ours, bits)

    def scale(self, x: Shared, factor: Factor) -> Shared:
        """A shared vector times a private number."""
        own, multiplier = x._residues[:, None], self._multipliers[factor.owner]
        cross = multiplier.times(factor.committed, own, x.shape[0])
        if factor.ours is not None:
            cross += own * factor.ours[..., None]
        return Shared(residues.reduce(cross[:, 0]), x.bits + factor.bits)

    def multiply(self, x: Shared, y: Shared) -> Shared:
        """The elementwise product of two shared vectors."""
        a, b = x._residues, y._residues
        first, second = (a, b) if self.session.initiating else (b, a)
        cross = self._private_products([np.hstack([first, second])[..., None]], outer=False)[0]
        return Shared(residues.reduce(a * b + sum(np.hsplit(cross[..., 0], 2))), x.bits + y.bits)

    def outer_squares(self, groups: Sequence[Shared]) -> list[Shared]:
        """For each array of n vectors v of one length, the n matrices v·vᵀ."""
        own = [group._residues for group in groups]
        squares = []
        for group, v, cross in zip(groups, own, self._private_products(own, True), strict=True):
            cross = cross.reshape(*v.shape, v.shape[-1])
            total = v[..., :, None] * v[..., None, :] + cross + cross.swapaxes(-1, -2)
            squares.append(Shared(residues.reduce(total), 2 * group.bits))
        return squares

    def inner_products(self, x: Shared, y: Shared) -> Shared:
        """The exact matrix product x·yᵀ."""
        a, b = x._residues, y._residues
        if x.shape[0] > y.shape[0]:  # the narrower side encrypts
            return self.inner_products(y, x).transpose()
        total = (a.astype(np.float64) @ b.astype(np.float64).swapaxes(1, 2)).astype(np.int64)
        for owner in ("initiator", "participant"):
            if owner == self.session.role:
                total += exact_product.encrypt(self.session, a, y.shape[0])
            else:
                total += exact_product.evaluate(self.session, b, x.shape[0])
        return Shared(residues.reduce(total), x.bits + y.bits)

    def lift(self, share: product.Share) -> Shared:
        """From shares modulo 2^64 of values within ±2^62. The initiator's columns come first."""
        initiating, words = self.session.initiating, share.for_arithmetic()
        words = words + np.uint64(2**62) if initiating else words.T
        # The sum now lies in [0, 2^63), so the shares wrapped if either has its top bit set.
        top = residues.encode(words.reshape(-1) >> np.uint64(63), 0)
        both = self._private_products([top[..., None]], outer=False, depth=1)[0][..., 0]
        unwrapped = residues.split(words.reshape(-1).astype(object) - initiating * 2**62)
        unwrapped -= (top - both) * residues.split([2**64])
        exact = Shared(residues.reduce(unwrapped), share.fixed.x_bits + share.fixed.y_bits)
        return self.truncate(exact).reshape(*words.shape)

    def open_rounded(self, x: Shared, bits: int, step: str) -> Floats | None:
        """Open to the initiator alone, at a precision of 2^-bits."""
        shift, ours = x.bits - bits, residues.join(x._residues)
        if not self.session.initiating:
            rounded = (ours + (1 << shift >> 1)) >> shift << shift
            self.session.channel.send_array(step, residues.split(rounded).astype(np.uint8))
            return None
        theirs = self.session.channel.receive_array(step, x._residues.shape, np.uint8)
        centred = (ours + residues.join(theirs.astype(np.int64)) + M // 2) % M - M // 2
        opened: Floats = (centred / 2**x.bits).astype(np.float64)
        if np.any(np.abs(opened) > MAX_OPENED):
            raise impossible()
        return opened

    def open_masked(self, x: Shared, mask: Shared) -> Ints:
        """Open the residues of x - mask to both, for a random mask that is used only here."""
        channel, ours = self.session.channel, (x - mask)._residues
        channel.send_array("masked values", ours.astype(np.uint8))
        return residues.reduce(ours + channel.receive_array("masked values", ours.shape, np.uint8))

    def _private_products(self, groups: list[Ints], outer: bool, depth: int = 8) -> list[Ints]:
        """Shares of the initiator's residues times the participant's, many to a round trip.

        Each group is moduli × n × length. With `outer`, every value of a row meets the whole row.
        """
        multiplier, initiating = self._multipliers["initiator"], self.session.initiating
        batches = []
        for index, group in enumerate(groups):
            length = group.shape[2]
            step = max(_BATCH_BYTES // (length * (16 + length)), 1)
            batches += [(index, group[:, at : at + step]) for at in range(0, group.shape[1], step)]
        results = [[np.empty((len(MODULI), 0, group.shape[2]), np.int64)] for group in groups]
        for start in range(0, len(batches), _BATCHES_IN_FLIGHT):
            window = batches[start : start + _BATCHES_IN_FLIGHT]
            commitments = [
                multiplier.commit(part if initiating else None, math.prod(part.shape[1:]), depth)
                for _, part in window
            ]
            for (index, part), committed in zip(window, commitments, strict=True):
                rows = np.repeat(part, part.shape[2], axis=1) if outer else part
                results[index].append(multiplier.times(committed, rows, part.shape[2]))
        return [np.concatenate(parts, axis=1) for parts in results]


def impossible() -> LinkError:
    return LinkError(
        "A secret-shared value came out impossible: a rounding failed, which is a rare chance, "
        "or a share was damaged. Run the job again; if it recurs, features form a long chain of "
        "near-dependencies, so leave some out."
    )
