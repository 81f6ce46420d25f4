"""Square roots and logarithms of shared pivots, through a blind.

A pivot p is the diagonal entry by which a step of a sweep divides. The participant draws a fresh ρ,
and ρ²·p opens to the initiator. Then

    column / √p = (ρ·column) · 1/√(ρ²·p)              log p = log(ρ²·p) - log ρ²

so each party holds one factor of the root, and one term of the logarithm. The initiator learns p
only to within the blind, and the participant learns nothing, not even which pivots opened.

An exact pivot would be a subset sum over rows. ρ² is the product of two blinds, each log-uniform
over a factor of 256. One alone has sharp ends, by which r openings would locate p to 1/r of its
span; with two it takes r².
"""

import numpy as np

from fedscreen.arrays import Bools, Floats
from fedscreen.crypto.garbling import Wires
from fedscreen.crypto.randomness import Stream
from fedscreen.link.steps import Step
from fedscreen.mpc.comparison import comparer_of
from fedscreen.mpc.private import Private, derived, owned
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import FRACTION_BITS, Arithmetic, Factor, Shared, impossible

BLINDED_PIVOTS = Step("blinded pivots", "participant", "pivots under a blind", ("vif", "gain"))
BLINDED_VARIANCES = Step(
    "blinded variances", "participant", "columns' variances under a blind", ("vif",)
)

BLIND_BITS = 8  # ρ lies in [1, 2^8)
_OPENED_BITS = 30  # the lowest four of a share's 34 hold the errors of truncation, and stay shut
_SCALE_BITS = FRACTION_BITS + 12  # 1/√(ρ²·p) can be 2^-8 or less, and must keep its digits


class Blinded:
    """Some rows, each ending in its pivot. Both parties `load`, open, and then use the roots."""

    _opened: Private[Floats]  # ρ²·p, or NaN where it did not open

    def __init__(self, session: Session, count: int) -> None:
        """Commits to the blinds, which can travel before the rows are ready."""
        self._session = session
        self._arithmetic = session.once(Arithmetic)
        self._count = count
        self._blinds = None if session.initiating else fresh_blinds(count)
        self._by_blinds = self._arithmetic.commit("participant", self._blinds, count)

    def load(self, rows: Shared) -> None:
        """Multiply each row by ρ, and its pivot by ρ². Once only, as a blind serves one pivot."""
        blinded = self._times(rows, [self._by_blinds])
        self._rows = blinded[:, :-1]
        self._pivots = self._times(blinded[:, -1], [self._by_blinds])

    def open(self, wanted: Wires, are_wanted: Private[Bools]) -> Private[Floats]:
        """In a circuit: ρ²·p where the wire is set, else NaN. Each p must be positive."""
        comparer = comparer_of(self._session)
        self._opened = comparer.open_where(wanted, are_wanted, self._pivots, _OPENED_BITS)
        if self._opened is not None and np.any(self._opened <= 0):
            raise impossible()
        return self._opened

    def open_chosen(self, step: Step, are_wanted: Private[Bools], least: float = 0) -> None:
        """Open those that the initiator chooses. One under `least` shows a damaged share."""
        comparer = comparer_of(self._session)
        with comparer.circuit(step):
            opened = self.open(comparer.input(are_wanted, self._count), are_wanted)
        if opened is not None and np.any(opened < least):
            raise impossible()

    def logarithms(self) -> Shared:
        """log p where the pivot opened. Elsewhere it is -log ρ², within ±12."""
        if self._blinds is not None:
            return Shared.of(-2 * np.log(self._blinds))
        return Shared.of(np.nan_to_num(np.log(owned(self._opened))))

    def over_roots(self) -> Shared:
        """Each row, without its pivot, over √p where that opened, and zero elsewhere."""
        return self._times(self._rows, self._inverse_roots(are_large=True))

    def _inverse_roots(self, are_large: bool) -> list[Factor]:
        """Factors of 1/√(ρ²·p). For a huge pivot, a second gives the digits that one lacks."""
        first = rest = None
        if self._opened is not None:
            exact = np.nan_to_num(self._opened**-0.5)
            first = np.rint(exact * 2**_SCALE_BITS) / 2**_SCALE_BITS
            rest = exact / np.where(first > 0, first, 1)
        return [
            self._arithmetic.commit("initiator", part, self._count, _SCALE_BITS)
            for part in ([first, rest] if are_large else [first])
        ]

    def _times(self, x: Shared, factors: list[Factor]) -> Shared:
        for factor in factors:
            x = self._arithmetic.truncate(self._arithmetic.scale(x, factor))
        return x


class SmallPivots(Blinded):
    """For pivots of at most 1. All that needs an answer is sent ahead, which saves a round trip."""

    def __init__(self, session: Session, count: int) -> None:
        super().__init__(session, count)
        over_blinds = derived(self._blinds, np.reciprocal)
        self._over_blinds = self._arithmetic.commit("participant", over_blinds, count)

    def load(self, rows: Shared) -> None:
        """Also reserves the initiator's factors."""
        self._reserved = self._arithmetic.reserve(self._count)
        super().load(rows)

    def over_roots_and_roots(self) -> tuple[Shared, Shared]:
        """Once only: `over_roots`, and the very roots by which it divided, or zeros."""
        arithmetic = self._arithmetic
        factors = derived(self._opened, lambda opened: np.nan_to_num(opened**-0.5))
        rows = arithmetic.scale_late(self._rows, self._reserved, factors, _SCALE_BITS)
        del self._reserved
        roots = derived(self._opened, lambda opened: np.nan_to_num(opened**0.5))
        unblinded = self._times(Shared.zeros(self._count).plus(roots), [self._over_blinds])
        return arithmetic.truncate(rows), unblinded


class Roots(Blinded):
    """Divides rows by the square roots of positive numbers, or makes them zero if not wanted."""

    def __init__(
        self, session: Session, step: Step, numbers: Shared, are_wanted: Private[Bools]
    ) -> None:
        super().__init__(session, numbers.shape[0])
        self.load(numbers.reshape(-1, 1))
        self.open_chosen(step, are_wanted)
        self._factors = [self._by_blinds, *self._inverse_roots(are_large=False)]

    def divide(self, rows: Shared) -> Shared:
        """One row for each number. It may be called again, and opens nothing more."""
        return self._times(rows, self._factors)


def to_unit_length(
    session: Session, cross: Shared, gram: Shared, are_wanted: Private[Bools]
) -> tuple[Shared, Shared]:
    """Some columns' products with others and with each other, once each has length 1 or is zero."""
    count, others = cross.shape
    lengths = Roots(session, BLINDED_VARIANCES, gram.diagonal(), are_wanted)
    both = lengths.divide(Shared.concatenate([cross, gram]))
    gram = lengths.divide(both[:, others:].transpose())
    upper = np.triu_indices(count, 1)
    gram[upper[::-1]] = gram[upper]  # exactly symmetric, whatever the truncations did
    return both[:, :others], gram


def fresh_blinds(count: int) -> Floats:
    """The participant's secret values of ρ, each exact in fixed point."""
    exponent = (Stream.fresh().words(2, count) / 2.0**64).mean(axis=0)
    units: Floats = np.floor(2.0 ** (BLIND_BITS * exponent + FRACTION_BITS))
    return units / 2.0**FRACTION_BITS
