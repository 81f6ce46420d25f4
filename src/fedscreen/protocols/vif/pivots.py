"""Square roots and logarithms of shared pivots, through a blind.

The participant draws a fresh ρ, and ρ²·p opens to the initiator. Then

    column / √|p| = (ρ·column) · 1/√|ρ²·p|              log p = log(ρ²·p) - log ρ²

so each party holds one factor of the root, and one term of the logarithm. An exact pivot would be a
subset sum over rows. ρ² is the product of two blinds, each log-uniform over a factor of 256. One
alone has sharp ends, by which r openings would place p to 1/r of its span; with two it takes r².
"""

import numpy as np

from fedscreen.arrays import Bools, Floats
from fedscreen.crypto.garbling import Wires
from fedscreen.crypto.randomness import Stream
from fedscreen.link.steps import Step
from fedscreen.mpc.comparison import Comparer, comparer_of
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import FRACTION_BITS, Arithmetic, Factor, Shared, impossible

BLIND_BITS = 8  # ρ lies in [1, 2^8)
_OPENED_BITS = 30
_SCALE_BITS = FRACTION_BITS + 12


class Blinded:
    """Columns, each followed by its pivot. Both parties make the same calls."""

    def __init__(self, arithmetic: Arithmetic, count: int) -> None:
        """Commits to the blinds, which can travel before the columns are ready."""
        self._arithmetic, self._blinds = arithmetic, fresh_blinds(count)
        self._factor = arithmetic.factor("participant", self._blinds)

    def load(self, columns_and_pivots: Shared) -> None:
        """Take a row for each blind, ending in its pivot.

        Once only, as a blind serves one pivot.
        """
        once = self._times(columns_and_pivots, [self._factor])
        self._columns, self._pivots = once[:, :-1], self._times(once[:, -1], [self._factor])

    def open(self, comparer: Comparer, wanted: Wires, are_wanted: Bools, sign: int = 1) -> Floats:
        """The magnitudes of the wanted blinded pivots, which must have this sign; else NaN."""
        opened = comparer.open_where(wanted, are_wanted, self._pivots, _OPENED_BITS)
        self._opened = sign * opened
        if np.any(self._opened <= 0):
            raise impossible()
        return self._opened

    def open_of_inverse(self, comparer: Comparer, are_wanted: Bools, sign: int) -> None:
        """Where the initiator alone says which are wanted. Such a pivot is at least 1."""
        with comparer.circuit("blinded pivots"):
            opened = self.open(comparer, comparer.private(are_wanted), are_wanted, sign)
        if np.any(opened < 0.9):
            raise impossible()

    def logarithms(self) -> Shared:
        """Of the pivots that opened. The others are meaningless, and within ±12."""
        if self._arithmetic.session.initiating:
            return Shared.of(np.nan_to_num(np.log(self._opened)))
        return Shared.of(-2 * np.log(self._blinds))

    def unit_columns(self, are_large: bool) -> Shared:
        """column / √|p| where the pivot opened, and zero elsewhere."""
        return self._times(self._columns, self._scales(are_large))

    def _scales(self, are_large: bool) -> list[Factor]:
        """A pivot of the inverse can be huge; a second factor gives the digits that one lacks."""
        scales = np.nan_to_num(self._opened**-0.5)
        first = np.rint(scales * 2**_SCALE_BITS) / 2**_SCALE_BITS
        parts = [first, scales / np.where(first > 0, first, 1)] if are_large else [first]
        return [self._arithmetic.factor("initiator", part, _SCALE_BITS) for part in parts]

    def _times(self, x: Shared, factors: list[Factor]) -> Shared:
        for factor in factors:
            x = self._arithmetic.truncate(self._arithmetic.scale(x, factor))
        return x


class Roots(Blinded):
    """Divides rows by the square roots of positive numbers, or makes them zero if not wanted."""

    def __init__(
        self, session: Session, step: Step | str, numbers: Shared, are_wanted: Bools
    ) -> None:
        super().__init__(session.once(Arithmetic), numbers.shape[0])
        self.load(numbers.reshape(-1, 1))
        comparer = comparer_of(session)
        with comparer.circuit(step):
            self.open(comparer, comparer.private(are_wanted), are_wanted)
        self._factors = [self._factor, *self._scales(are_large=False)]

    def divide(self, rows: Shared) -> Shared:
        """One row for each number. It may be called again, and opens nothing more."""
        return self._times(rows, self._factors)


def to_unit_length(
    session: Session, cross: Shared, gram: Shared, are_wanted: Bools
) -> tuple[Shared, Shared]:
    """Some columns' products with others and with each other, once each has length 1 or is zero."""
    split, each = cross.shape[1], np.arange(len(are_wanted))
    lengths = Roots(session, "blinded variances", gram[each, each], are_wanted)
    both = lengths.divide(Shared.concatenate([cross, gram]))
    gram = lengths.divide(both[:, split:].transpose())
    upper = np.triu_indices(len(each), 1)
    gram[upper[::-1]] = gram[upper]
    return both[:, :split], gram


def fresh_blinds(count: int) -> Floats:
    """Secret values of ρ, each exact in fixed point."""
    exponent = (Stream.fresh().words(2, count) / 2.0**64).mean(axis=0)
    units: Floats = np.floor(2.0 ** (BLIND_BITS * exponent + FRACTION_BITS))
    return units / 2.0**FRACTION_BITS
