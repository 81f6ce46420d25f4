"""How many digits a participant's VIF may have, and can have, where it does not know the match.

Both follow from sums of powers over the match, which stay shares. The initiator learns whether a
feature's effective support (`stats.digits`) reaches 100 and 10,000, and, only where it is unusually
low, the match's share of the column's squares to a factor of 4. Fixed point errs by a part of the
whole column, so that share sets the error of a correlation.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedscreen.arrays import Array, Bools, Floats, Ints, Words
from fedscreen.mpc import old_tallies as tallies
from fedscreen.mpc import product
from fedscreen.mpc.comparison import Window, comparer_of
from fedscreen.mpc.product import Matrix
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.privacy import digits
from fedscreen.protocols.hidden_raw.census import Version
from fedscreen.protocols.match.row_order import Mask, RowOrder
from fedscreen.protocols.matrix.stored import Stored
from fedscreen.protocols.vif.pivots import Roots

RUNGS = np.arange(1, 8)  # a share of at least 4^-rung
_SUPPORTS = np.array(digits.SUPPORTS)
_SUMS = product.FixedPoint(31, 30, rounded_bits=0, x_norm=2.0**63, y_norm=1.01 * 2**30)
_SLACK = 4096  # the fourth moment is raised by this part, for what cancels in it
_WINDOW = Window(50, 12)
_STAGE = "Summing powers"


@dataclass(frozen=True)
class Tests:
    """Margins, a row for each thing tested. One that is negative fails for its owner."""

    margins: Shared
    owners: Ints
    asked: Bools


@dataclass(frozen=True)
class _Powers:
    """Each column to some powers, each scaled to a sum of magnitudes of at most 1."""

    columns: Matrix
    scales: Floats  # columns × powers
    are_even: bool  # the second and fourth, or else the first four

    @property
    def shape(self) -> tuple[int, int]:
        return self.scales.size, self.columns.shape[1]

    def __getitem__(self, at: tuple[slice, slice]) -> Floats:
        """The product reads a multiple of four columns at a time."""
        each = self.scales.shape[1]
        some = slice(at[0].start // each, at[0].stop // each)
        first = self.columns[some, at[1]]
        base = first * first if self.are_even else first
        powers = np.empty((len(base), each, base.shape[1]))
        powers[:, 0] = base
        for power in range(1, each):
            np.multiply(powers[:, power - 1], base, out=powers[:, power])
        powers *= self.scales[some, :, None]
        return powers.reshape(-1, base.shape[1])


class Tails:
    """Both parties make the same calls. Only the participant passes columns."""

    def __init__(self, session: Session, row_order: RowOrder, rows: int) -> None:
        self._session, self._row_order, self._rows = session, row_order, rows
        self._arithmetic = session.once(Arithmetic)
        self._noise = 3 * math.sqrt(rows) / 2**_SUMS.y_bits + 1e-8  # six deviations of a sum

    def of_numbers(
        self, ours: Sequence[Version], present: Words, owners: Ints, asked: Bools
    ) -> tuple[Tests, Tests]:
        """Of support and of share. With z a column at a mean square of 1, and μ its matched mean:

        support = Σ(z - μ)² · variance / mean of (z - μ)⁴
        """
        arithmetic, count = self._arithmetic, len(owners)
        if not count:
            return _none(owners, asked)
        unit_bits = (
            self._row_order.positions.bit_length() // 2
        )  # keeps a count's blinded form in range
        units = -(-self._row_order.positions >> unit_bits)
        places = units << unit_bits
        supports = np.array([version.effective for version in ours] or np.ones(count))
        fills = np.array([version.present / places for version in ours] or np.ones(count))
        ones = np.ones(count)
        scales = np.column_stack([ones / math.sqrt(places), ones, np.sqrt(supports), supports])
        columns = Stored.of([(version.path, None) for version in ours], self._row_order.positions)
        sums = self._sums(_Powers(columns, scales, False))
        sums[:, 3] += arithmetic.private(8 * self._noise * ones)
        rows = tallies.lifted(self._session, present, self._row_order.positions, unit_bits)
        roots = Roots(self._session, "blinded counts", rows, asked)
        means = roots.divide(roots.divide(sums * units))

        # For the support, z is shrunk to a mean fourth power of 1.
        shrink = (supports / places) ** 0.25
        factors = np.column_stack([shrink, shrink**2, shrink, shrink, shrink**2, fills])
        parts = Shared.concatenate([means[:, :3], sums[:, :2], means[:, :1]]).reshape(-1)
        scaled = arithmetic.scale(parts, arithmetic.factor("participant", factors))
        scaled = arithmetic.truncate(scaled).reshape(count, 6)
        mean, second, fourth = scaled[:, 0], scaled[:, 1], means[:, 3]
        by_mean = arithmetic.times(scaled[:, [0, 2, 3]], mean)
        variance, squares = second - by_mean[:, 0], (scaled[:, 4] - by_mean[:, 2]) * places
        central = fourth - by_mean[:, 1] * 4
        central += arithmetic.times(second * 6 - by_mean[:, 0] * 3, by_mean[:, 0])
        spread = arithmetic.times(squares, variance) * _SLACK
        support = _wide(spread, 2) - _wide(central * _SLACK + fourth, 2) * _SUPPORTS

        # Taking a mean away magnifies the error by about 1 + μ².
        by_mean = arithmetic.times(Shared.concatenate([sums[:, :1], scaled[:, 5:]]), means[:, 0])
        whole = by_mean[:, 1] + arithmetic.private(ones)
        share = self._over_rungs(sums[:, 1] - by_mean[:, 0], whole)
        return Tests(support, owners, asked), Tests(share, owners, asked)

    def of_levels(self, rows: Words, owners: Ints, asked: Bools) -> tuple[Tests, Tests]:
        """From each level's matched rows, and its rows in the whole file."""
        if not len(owners):
            return _none(owners, asked)
        lifted = tallies.lifted(self._session, rows, self._row_order.positions)
        least = self._arithmetic.private(np.tile(_SUPPORTS - 0.5, (len(owners), 1)))
        return (
            Tests(_wide(lifted[:, 0], 2) - least, owners, asked),
            Tests(self._over_rungs(lifted[:, 0], lifted[:, 1]), owners, asked),
        )

    def of_residuals(
        self, ours: Matrix | None, supports: Floats, owners: Ints, asked: Bools
    ) -> Tests:
        """What the participant's other columns leave of each, as fitted on all its rows."""
        arithmetic, ones = self._arithmetic, np.ones(len(owners))
        scales = np.column_stack([ones, supports])
        sums = self._sums(_Powers(ours or Mask(self._row_order), scales, True))
        factor = arithmetic.factor("participant", digits.RESIDUAL_ALLOWANCE * supports)
        spread = arithmetic.times(
            arithmetic.truncate(arithmetic.scale(sums[:, 0], factor)), sums[:, 0]
        )
        fourth = sums[:, 1] + arithmetic.private(self._noise * ones)
        return Tests((_wide(spread, 2) - _wide(fourth, 2) * _SUPPORTS) * 2**16, owners, asked)

    def supports(self, tests: Sequence[Tests], owners: int) -> Ints:
        """For each owner, the highest of 0, 100 and 10,000 that it reaches, where that matters."""
        matters = [digits.allowed(s, self._rows) > digits.allowed(0, self._rows) for s in _SUPPORTS]
        fails = self._any("effective supports", tests, np.array(matters), owners)
        found: Ints = np.where(fails.cumsum(axis=1), 0, _SUPPORTS).max(axis=1)
        return found

    def shares(self, tests: Sequence[Tests], owners: int) -> Floats:
        """For each owner, a share that the match has at least, or 0 if under the last rung."""
        usual = self._rows / self._row_order.positions / 4
        are_asked = (usual >= 4.0**-RUNGS) | (RUNGS[-1] == RUNGS)
        fails = self._any("precision", tests, are_asked, owners)
        found: Floats = np.where(are_asked & ~fails, 4.0**-RUNGS, 0).max(axis=1)
        return found

    def _sums(self, powers: _Powers) -> Shared:
        session, width = self._session, powers.shape[0]
        if session.initiating:
            share = product.encrypt(session, Mask(self._row_order), width, _SUMS, _STAGE)
        else:
            share = product.evaluate(session, powers, 1, _SUMS, _STAGE)
        words = share.for_arithmetic().reshape(powers.scales.shape)
        return self._arithmetic.lift(words, _SUMS.x_bits + _SUMS.y_bits)

    def _over_rungs(self, part: Shared, whole: Shared) -> Shared:
        return (_wide(part, len(RUNGS)) * 4**RUNGS - _wide(whole, len(RUNGS))) * 2**8

    def _any(self, step: str, tests: Sequence[Tests], columns: Bools, owners: int) -> Bools:
        comparer = comparer_of(self._session)
        margins = Shared.concatenate([test.margins.transpose() for test in tests]).transpose()
        asked: Array = np.concatenate([test.asked for test in tests])[:, None] & columns
        with comparer.circuit(step):
            wires = comparer.negative(margins, _WINDOW)
            return comparer.any(wires, asked, np.concatenate([t.owners for t in tests]), owners)


def traffic(numbers: int, columns: int, places: int) -> int:
    """The bytes of all the tests, about."""
    sums = product.traffic(1, 4 * numbers, places) * bool(numbers) + product.traffic(
        1, 2 * columns, places
    )
    return sums + 125_000 * numbers + 40_000 * columns


def _none(owners: Ints, asked: Bools) -> tuple[Tests, Tests]:
    return Tests(Shared.zeros(0, 2), owners, asked), Tests(
        Shared.zeros(0, len(RUNGS)), owners, asked
    )


def _wide(vector: Shared, columns: int) -> Shared:
    return Shared.concatenate([vector.reshape(vector.shape[0], 1)] * columns)
