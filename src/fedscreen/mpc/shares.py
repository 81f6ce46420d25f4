"""Fixed-point arithmetic on additive shares modulo M ≈ 2^124. Each party holds only its own.

A real x is held as two numbers that add up to round(x·2^bits) modulo M, each as its residues modulo
16 moduli of one byte (`crypto.residues`). Sums, and products with public numbers, are local
(`Shared`). Every operation that needs messages is a method of `Arithmetic`, which both parties
call alike. A product's scale is the sum of its factors', and `truncate` brings it back.

Nobody learns anything here: a value leaves the shares only under a mask that makes it uniform.
A `Shared` opens only in `comparison`. Counts open in `bin_counts`, and the match in `alignment`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fedscreen.arrays import Array, Bools, Bytes, Floats, Ints, Words
from fedscreen.config.settings import Role
from fedscreen.crypto import residues
from fedscreen.crypto.residues import MODULI, M
from fedscreen.errors import LinkError
from fedscreen.link.steps import Step
from fedscreen.mpc import exact_product, transfers
from fedscreen.mpc.oblivious import Committed, Multiplier
from fedscreen.mpc.private import Private
from fedscreen.mpc.session import Session
from fedscreen.mpc.transfers import Correlated
from fedscreen.mpc.words import WordShares

MASKED_VALUES = Step("masked values", "either", "shares less a uniform mask that is used once")
MASKED_FACTORS = Step("masked factors", "initiator", "its numbers less a uniform mask, used once")

# A product has twice these bits, which leaves 2^56 of M for its size and for `truncate` to succeed.
FRACTION_BITS = 34
MAX_OPENED = 2.0**46  # a corrupted value is uniform modulo M, so it lands far above this
LIFT_BYTES = 16 + len(MODULI)  # for each value: one transfer, and a correction for each modulus
_BATCH_BYTES = 1 << 13  # for each of a value's 128 transfers, so a megabyte a batch
_BATCHES_IN_FLIGHT = 32
_Commit = Callable[[Private[Ints], int], Committed]


@dataclass(frozen=True)
class Shared:
    """Our share of an array of reals, scaled by 2^bits. Residues lie along a hidden first axis."""

    _residues: Ints
    bits: int = FRACTION_BITS

    @classmethod
    def of(cls, ours: Any, bits: int = FRACTION_BITS) -> "Shared":
        """Shares of the sum of what both parties pass."""
        return cls(residues.encode(ours, bits), bits)

    @classmethod
    def zeros(cls, *shape: int, bits: int = FRACTION_BITS) -> "Shared":
        """Shares of zero, which hide nothing until something random is added."""
        return cls(np.zeros((len(MODULI), *shape), np.int64), bits)

    @classmethod
    def random(cls, *shape: int, bits: int = FRACTION_BITS) -> "Shared":
        """Shares of uniform numbers that neither party knows, if both call it."""
        return cls(residues.uniform(*shape), bits)

    @classmethod
    def concatenate(cls, parts: Sequence["Shared"]) -> "Shared":
        """Along the last axis. All parts must be at one scale."""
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

    def plus(self, values: Private[ArrayLike]) -> "Shared":
        """With one party's private numbers added, which are broadcast to this shape."""
        if values is None:
            return self
        return self + Shared.of(np.broadcast_to(values, self.shape), self.bits)

    def minus(self, values: Private[ArrayLike]) -> "Shared":
        """With one party's private numbers subtracted."""
        return self if values is None else self.plus(-np.asarray(values, np.float64))

    def __mul__(self, public: Any) -> "Shared":
        """Times small public integers."""
        return Shared(residues.reduce(self._residues * public), self.bits)

    def diagonal(self) -> "Shared":
        """A copy of the diagonal of the last two axes."""
        return Shared(self._residues.diagonal(axis1=-2, axis2=-1).copy(), self.bits)

    def reshape(self, *shape: int) -> "Shared":
        """The same numbers in another shape, as a view where numpy can give one."""
        return Shared(self._residues.reshape(len(MODULI), *shape), self.bits)

    def transpose(self) -> "Shared":
        """A view with the last two axes swapped."""
        return Shared(self._residues.swapaxes(-1, -2), self.bits)

    def sum(self, axis: int) -> "Shared":
        """Along one axis, counted from the front. It needs no message."""
        return Shared(residues.reduce(self._residues.sum(axis=axis + 1)), self.bits)

    def sum_runs(self, starts: Sequence[int] | Ints) -> "Shared":
        """Along the first axis, the sums of the runs that begin at these indices."""
        return Shared(residues.reduce(np.add.reduceat(self._residues, starts, 1)), self.bits)

    def finer(self, bits: int) -> "Shared":
        """The same numbers at a scale of up to 2^50 times this one."""
        return Shared((self * 2 ** (bits - self.bits))._residues, bits)

    def words(self, bits: int) -> Words:
        """Our share modulo 2^64 at a scale of 2^bits. It fails as `truncate` can."""
        centred = _centred(residues.join(self._residues))
        return (centred >> self.bits - bits & 2**64 - 1).astype(np.uint64)

    def plus_as_bytes(self, row: "Shared") -> Bytes:
        """A table plus one row, with each value's residues side by side."""
        total = self._residues.astype(np.uint16)
        total += self._same_scale(row).astype(np.uint16)[:, None]
        reduced = np.minimum(total, total - residues.moduli(total).astype(np.uint16))
        return np.ascontiguousarray(np.moveaxis(reduced, 0, -1), np.uint8)

    def rounded_share(self, bits: int) -> Bytes:
        """What the other side needs to open these numbers, at a precision of 2^-bits."""
        shift = self.bits - bits
        rounded = (residues.join(self._residues) + (1 << shift >> 1)) >> shift << shift
        return residues.split(rounded).astype(np.uint8)

    def opened_with(self, theirs: Ints) -> Floats:
        """The numbers, given the other share. One beyond `MAX_OPENED` is an error."""
        total = _centred(residues.join(residues.reduce(self._residues + theirs)))
        opened: Floats = (total / 2**self.bits).astype(np.float64)
        if np.any(np.abs(opened) > MAX_OPENED):
            raise impossible()
        return opened

    def _same_scale(self, other: "Shared") -> Ints:
        if other.bits != self.bits:
            raise ValueError("shares at different scales")
        return other._residues


@dataclass(frozen=True)
class Factor:
    """One party's private numbers, ready to multiply shares any number of times."""

    owner: Role
    committed: Committed
    ours: Private[Ints]  # their residues
    bits: int


class Arithmetic:
    """The operations that need messages. None tells either party anything of its inputs."""

    def __init__(self, session: Session) -> None:
        self.session = session
        # An extension each way lets either party's number scale a whole vector in one message.
        self._multipliers: dict[Role, Multiplier] = {
            "initiator": Multiplier(session, transfers.initiators(session)),
            "participant": Multiplier(session, transfers.participants(session)),
        }

    def truncate(self, x: Shared, bits: int = FRACTION_BITS) -> Shared:
        """Each party shifts its own share, which must be random, as those of any product are.

        The result is off by at most a unit, or with probability |x|/M wholly wrong.
        """
        if self.session.initiating:
            return Shared(residues.shifted(x._residues, x.bits - bits), bits)
        return Shared(residues.shifted((x * -1)._residues, x.bits - bits), bits) * -1

    def constant(self, values: ArrayLike) -> Shared:
        """Shares of public numbers."""
        return Shared.zeros(*np.shape(values)).plus(values if self.session.initiating else None)

    def commit(
        self, owner: Role, values: Private[ArrayLike], count: int, bits: int = FRACTION_BITS
    ) -> Factor:
        """Prepare `count` numbers that are private to `owner`, for `scale`."""
        ours = self._encoded(owner, values, count, bits)
        return Factor(owner, self._multipliers[owner].commit(ours, count), ours, bits)

    def commit_flags(self, flags: Private[ArrayLike], count: int) -> Factor:
        """As `commit`, for the initiator's zeros and ones, which take one transfer each."""
        ours = self._encoded("initiator", flags, count, bits=0)
        committed = self._multipliers["initiator"].commit_flags(ours, count)
        return Factor("initiator", committed, ours, bits=0)

    def scale(self, x: Shared, factor: Factor) -> Shared:
        """Each row of x times its own private number, or all of x times the only one. Exact."""
        own = x._residues.reshape(len(MODULI), factor.committed.count, -1)
        cross = self._multipliers[factor.owner].times(factor.committed, own, own.shape[2])
        if factor.ours is not None:
            cross += own * factor.ours[..., None]
        return Shared(residues.reduce(cross), x.bits + factor.bits).reshape(*x.shape)

    def reserve(self, count: int) -> Factor:
        """Uniform numbers of the initiator's, for one `scale_late`."""
        ours = residues.uniform(count) if self.session.initiating else None
        return Factor("initiator", self._multipliers["initiator"].commit(ours, count), ours, bits=0)

    def scale_late(self, x: Shared, reserved: Factor, values: Private[Floats], bits: int) -> Shared:
        """As `scale`, where the initiator need not wait for an answer once it has its values.

        It sends them less the reserved numbers, which is uniform, and both multiply by that.
        """
        product = self.scale(x, reserved)
        shape = (len(MODULI), x.shape[0], 1)
        if reserved.ours is None:
            rest = self.session.channel.receive_array(MASKED_FACTORS, shape, np.uint8)
        else:
            rest = residues.reduce(residues.encode(values, bits) - reserved.ours).reshape(shape)
            self.session.channel.send_array(MASKED_FACTORS, rest.astype(np.uint8))
        return Shared((product + x * rest)._residues, x.bits + bits)

    def times_private(
        self,
        x: Shared,
        values: Private[ArrayLike],
        bits: int = FRACTION_BITS,
        owner: Role = "initiator",
    ) -> Shared:
        """Each row of x times its own private number, which is taken to 2^-bits. Truncated."""
        return self.truncate(self.scale(x, self.commit(owner, values, x.shape[0], bits)))

    def keep_rows(self, x: Shared, flags: Private[Bools]) -> Shared:
        """The rows whose private flag is set, and zeros in place of the others."""
        return self.scale(x, self.commit_flags(flags, x.shape[0]))

    def times(self, x: Shared, numbers: Shared) -> Shared:
        """Each row of x times its own shared number, of which each party's share is a factor."""
        parts = []
        for owner in self._multipliers:
            ours = numbers._residues if owner == self.session.role else None
            committed = self._multipliers[owner].commit(ours, numbers.shape[0])
            parts.append(self.scale(x, Factor(owner, committed, ours, numbers.bits)))
        return self.truncate(parts[0] + parts[1])

    def squares(self, x: Shared) -> Shared:
        """The exact square of each number."""
        return self.outer_squares([x.reshape(-1, 1)])[0].reshape(*x.shape)

    def transfers(self, holder: Role) -> Correlated:
        """The extension in which this party chooses, for protocols that make their own pads."""
        return self._multipliers[holder].transfers

    def outer_squares(self, groups: Sequence[Shared]) -> list[Shared]:
        """For each array of n vectors v of one length, the n exact matrices v·vᵀ."""
        own = [group._residues for group in groups]
        crosses = self._by_transfers(own, self._multipliers["initiator"].commit, _BATCH_BYTES)
        squares = []
        for group, v, cross in zip(groups, own, crosses, strict=True):
            cross = cross.reshape(*v.shape, v.shape[-1])
            total = v[..., :, None] * v[..., None, :] + cross + cross.swapaxes(-1, -2)
            squares.append(Shared(residues.reduce(total), 2 * group.bits))
        return squares

    def inner_products(self, x: Shared, y: Shared) -> Shared:
        """The exact matrix product x·yᵀ."""
        products = [  # the owner's share of x by the other's of y
            exact_product.encrypt(self.session, x._residues, y.shape[0])
            if owner == self.session.role
            else exact_product.evaluate(self.session, y._residues, x.shape[0])
            for owner in self._multipliers
        ]
        total = _local_product(x._residues, y._residues) + self._with_carries(np.add(*products))
        return Shared(residues.reduce(total), x.bits + y.bits)

    def gram(self, x: Shared) -> Shared:
        """x·xᵀ, for half the cost of `inner_products`."""
        return self.grams(x[None])[0]

    def grams(self, x: Shared) -> Shared:
        """The `gram` of each matrix along the first axis."""
        cross = self._with_carries(exact_product.matching(self.session, x._residues))
        own = _local_product(x._residues, x._residues)
        return Shared(residues.reduce(own + cross + cross.swapaxes(-1, -2)), 2 * x.bits)

    def private_products(self, x: Private[Floats], count: int, y: Shared) -> Shared:
        """x·yᵀ, where the `count` rows of x are the initiator's, for as much as `gram`."""
        if x is None:
            total = self._with_carries(exact_product.evaluate(self.session, y._residues, count))
        else:
            ours = residues.encode(x, FRACTION_BITS)
            total = self._with_carries(exact_product.encrypt(self.session, ours, y.shape[0]))
            total += _local_product(ours, y._residues)
        return Shared(residues.reduce(total), FRACTION_BITS + y.bits)

    def lift(self, x: WordShares) -> Shared:
        """From shares modulo 2^64 whose sums lie within ±2^62."""
        offset = 2**62 if self.session.initiating else 0
        shifted = x.raw.reshape(-1) + np.uint64(offset)
        # The sum now lies in [0, 2^63), so the shares wrapped if either has its top bit set.
        top = residues.encode(shifted >> np.uint64(63), 0)
        wrapped = self._either(top, self._multipliers["initiator"].commit_flags)
        total = residues.of_words(shifted) - residues.split([offset])
        exact = Shared(residues.reduce(total - wrapped * residues.split([2**64])), x.bits)
        scaled = self.truncate(exact) if x.bits >= FRACTION_BITS else exact.finer(FRACTION_BITS)
        return scaled.reshape(*x.shape)

    def open_masked(self, x: Shared, mask: Shared) -> Ints:
        """Open the residues of x - mask to both, for a random mask that is used only here."""
        channel = self.session.channel
        ours = (x - mask)._residues
        channel.send_array(MASKED_VALUES, ours.astype(np.uint8))
        return residues.reduce(ours + channel.receive_array(MASKED_VALUES, ours.shape, np.uint8))

    def _encoded(
        self, owner: Role, values: Private[ArrayLike], count: int, bits: int
    ) -> Private[Ints]:
        if (values is not None) != (owner == self.session.role):
            raise ValueError(f"the {owner} must give these values, and nobody else")
        return None if values is None else residues.encode(np.reshape(values, count), bits)

    def _with_carries(self, words: Words) -> Ints:
        """Complete the shares of `exact_product`, whose two fractions may add up to a unit."""
        whole, halves = exact_product.in_units(words, 1 / 4 if self.session.initiating else 0)
        commit = partial(self._multipliers["initiator"].commit_flags, period=exact_product.PAIRS)
        return (whole + self._either(halves, commit)).reshape(len(MODULI), *words.shape[1:])

    def _either(self, bits: Ints, commit: _Commit) -> Ints:
        """Shares of a OR b = a + b - a·b, for each party's bits, with a row for each modulus."""
        # These take one pad for each residue, not eight, so a batch holds eight times more.
        (both,) = self._by_transfers([bits[..., None]], commit, 8 * _BATCH_BYTES)
        return bits - both[..., 0]

    def _by_transfers(self, groups: list[Ints], commit: _Commit, size: int) -> list[Ints]:
        """Shares of the initiator's residues times the participant's, many to a round trip.

        Each group is moduli × n × length, and every value of a row meets the whole row.
        """
        multiplier = self._multipliers["initiator"]
        batches = []
        for index, group in enumerate(groups):
            length = group.shape[2]
            step = max(size // (length * (16 + length)), 1)
            batches += [(index, group[:, at : at + step]) for at in range(0, group.shape[1], step)]
        results = [[np.empty((len(MODULI), 0, group.shape[2]), np.int64)] for group in groups]
        for start in range(0, len(batches), _BATCHES_IN_FLIGHT):
            window = batches[start : start + _BATCHES_IN_FLIGHT]
            commitments = [
                commit(part if self.session.initiating else None, math.prod(part.shape[1:]))
                for _, part in window
            ]
            for (index, part), committed in zip(window, commitments, strict=True):
                rows = np.repeat(part, part.shape[2], axis=1)
                results[index].append(multiplier.times(committed, rows, part.shape[2]))
        return [np.concatenate(parts, axis=1) for parts in results]


def _local_product(a: Ints, b: Ints) -> Ints:
    """a·bᵀ for each modulus. Residues are bytes, so the sums are exact in floating point."""
    return (a.astype(np.float64) @ b.astype(np.float64).swapaxes(-1, -2)).astype(np.int64)


def _centred(integers: Array) -> Array:
    centred: Array = (integers + M // 2) % M - M // 2
    return centred


def impossible() -> LinkError:
    """The error for an opened value that no honest run can give."""
    return LinkError(
        "A secret-shared value came out impossible: a rounding failed, which is a rare chance, "
        "or a share was damaged. Run the job again."
    )
