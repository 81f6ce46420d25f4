"""How many digits a participant's VIF may have, and can have, where it does not know the match.

Both follow from sums of powers over the match, which stay shares. The initiator learns whether a
feature's effective support (`privacy.digits`) reaches 100 and 10,000. Only where it is unusually
low, it learns the match's fraction of the column's squares, to a factor of 4. Fixed point errs by a
part of the whole column, so that fraction sets the error of a correlation. The participant learns
nothing.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedscreen.arrays import Bools, Floats, Ints
from fedscreen.link.steps import Step
from fedscreen.mpc import product, tallies
from fedscreen.mpc.blocks import Matrix, Reader
from fedscreen.mpc.comparison import Window, comparer_of
from fedscreen.mpc.private import Private, derived, owned
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.mpc.words import WordShares
from fedscreen.privacy import digits
from fedscreen.protocols.hidden_raw.strata import GUARDS, UnitColumn
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix import stored
from fedscreen.protocols.vif.pivots import Roots

BLINDED_COUNTS = Step(
    "blinded counts", "participant", "each number's finite rows, under a blind", opens=("vif",)
)
EFFECTIVE_SUPPORTS = Step(
    "effective supports", "participant", "how many digits each VIF may have", opens=("vif",)
)
PRECISION = Step(
    "precision", "participant", "whether the match has little of a feature's variance", opens=GUARDS
)

# A fraction of at least 4^-rung. At the last, a correlation errs by 4e-6 (`hidden_matrix.error`).
RUNGS = np.arange(1, 8)
_SUPPORTS = np.array(digits.SUPPORTS)
# Each power is scaled to a sum of at most 1, so it stands at 2^61 and can be lifted.
_SUMS = product.FixedPoint(x_bits=31, y_bits=30, x_norm=2.0**63, y_norm=1.01 * 2**30)
# The fourth central moment is m₄ - 4μ·m₃ + 6μ²·m₂ - 3μ⁴, and must err high. It takes in the errors
# of all four sums, by factors of up to 1, 4, 6 and 4, whose squares add up to about 8².
_FOURTH_MOMENT_ERRORS = 8
_SLACK = 2**12  # it is also raised by this part of m₄, for the digits that cancel in it
# A comparison errs by 2^-11. Margins are magnified until that is lost in their own errors: to 2^-27
# of a sum, which is under its noise, and to 2^-19 of a fraction that is wanted to a factor of 4.
_RESIDUAL_MAGNIFIER = 2**16
_FRACTION_MAGNIFIER = 2**8
_WINDOW = Window(50, 12)  # a support of 2^27 rows, magnified, with room to spare
_STAGE = "Summing powers"


@dataclass(frozen=True)
class Margins:
    """A row for each column that is tested. A negative margin fails for that column's feature."""

    of_support: Shared  # one for each of `digits.SUPPORTS`
    of_fraction: Shared | None  # one for each rung
    features: Ints
    asked: Private[Bools]


class MomentTests:
    """Both parties make the same calls. `rows` is the size of the match."""

    def __init__(self, session: Session, row_order: RowOrder, rows: Private[int]) -> None:
        self._session = session
        self._arithmetic = session.once(Arithmetic)
        self._row_order = row_order
        self._rows = rows
        # Six deviations of a sum: each row is rounded by half a unit, and encryption adds 1.5e-9.
        self._noise = derived(rows, lambda rows: 3 * math.sqrt(rows) / 2**_SUMS.y_bits + 1e-8)

    def of_numbers(
        self,
        ours: Private[Sequence[UnitColumn]],
        present: WordShares,
        low_powers: WordShares,
        features: Ints,
        asked: Private[Bools],
    ) -> Margins:
        """`ours` are the participant's columns, and `present` their finite rows in the match.
        `low_powers` are each one's sum over √(its finite rows in the file), and its sum of squares.
        They err by no more than the sums that are made here.

        With z a column at a mean square of 1, and μ its mean over the match,

            effective support = Σ(z - μ)² · variance / mean of (z - μ)⁴
        """
        arithmetic = self._arithmetic
        count = len(features)
        if not count:
            return _no_margins(features, asked)
        # Rows are counted in units of about their root, which keeps a blinded count in range.
        positions = self._row_order.positions
        unit_bits = positions.bit_length() // 2
        units = -(-positions >> unit_bits)
        total = units << unit_bits

        powers = factors = rescaling = None
        if ours is not None:
            supports = np.array([column.effective for column in ours])
            fills = np.array([column.present / total for column in ours])
            rescaling = np.sqrt(fills)
            columns = stored.columns([(column.path, None) for column in ours], positions)
            powers = _powers(columns, supports, lower=3)
            # For the support, z is shrunk to a mean fourth power of 1.
            shrink = (supports / total) ** 0.25
            factors = np.column_stack([shrink, shrink**2, shrink, shrink, shrink**2, fills]).ravel()
        sums = Shared.concatenate([arithmetic.lift(low_powers), self._sums(powers, count)])
        sums[:, 0] = arithmetic.times_private(sums[:, 0], rescaling, owner="participant")
        sums[:, 3] = sums[:, 3].plus(derived(self._noise, lambda n: _FOURTH_MOMENT_ERRORS * n))
        rows = tallies.lifted(self._session, present, positions, unit_bits)
        roots = Roots(self._session, BLINDED_COUNTS, rows, asked)
        means = roots.divide(roots.divide(sums * units))

        unscaled = Shared.concatenate([means[:, :3], sums[:, :2], means[:, :1]]).reshape(-1)
        scaled = arithmetic.times_private(unscaled, factors, owner="participant").reshape(count, 6)
        m1, m2, m3, sum1, sum2, filled_mean = (scaled[:, index] for index in range(6))
        m4 = means[:, 3]
        m1_squared, m1_m3, m1_sum1 = self._times([m1, m3, sum1], m1)
        central = m4 - m1_m3 * 4 + arithmetic.times(m2 * 6 - m1_squared * 3, m1_squared)
        spread = arithmetic.times((sum2 - m1_sum1) * total, m2 - m1_squared)
        of_support = _repeated(spread * _SLACK) - _repeated(central * _SLACK + m4) * _SUPPORTS

        # Taking a mean away magnifies the error by about 1 + μ².
        of_the_mean, mean_squared = self._times([sums[:, 0], filled_mean], means[:, 0])
        whole = mean_squared + arithmetic.constant(np.ones(count))
        return Margins(of_support, _over_rungs(sums[:, 1] - of_the_mean, whole), features, asked)

    def of_levels(self, rows: WordShares, features: Ints, asked: Private[Bools]) -> Margins:
        """From each level's matched rows, which are its support, and its rows in the whole file."""
        if not len(features):
            return _no_margins(features, asked)
        lifted = tallies.lifted(self._session, rows, self._row_order.positions)
        least = self._arithmetic.constant(np.tile(_SUPPORTS - 0.5, (len(features), 1)))
        of_fraction = _over_rungs(lifted[:, 0], lifted[:, 1])
        return Margins(_repeated(lifted[:, 0]) - least, of_fraction, features, asked)

    def of_residuals(
        self, ours: Private[tuple[Matrix, Floats]], features: Ints, asked: Private[Bools]
    ) -> Margins:
        """Of what the participant's other columns leave of each, as fitted on all its rows.

        `ours` are its residuals and their effective supports there. In the match: (Σr²)²/Σr⁴.
        """
        arithmetic = self._arithmetic
        powers = factors = None
        if ours is not None:
            residuals, supports = ours
            powers = _powers(residuals, supports, lower=2)
            factors = digits.RESIDUAL_ALLOWANCE * supports
        sums = self._sums(powers, len(features))
        scaled = arithmetic.times_private(sums[:, 0], factors, owner="participant")
        spread = arithmetic.times(scaled, sums[:, 0])
        margins = _repeated(spread) - _repeated(sums[:, 1].plus(self._noise)) * _SUPPORTS
        return Margins(margins * _RESIDUAL_MAGNIFIER, None, features, asked)

    def open_supports(self, tests: Sequence[Margins], features: int) -> Private[Ints]:
        """For each feature, the highest of 0, 100 and 10,000 that it has, where that matters."""
        matters = None
        if (rows := self._rows) is not None:
            matters = np.array(
                [digits.allowed(s, rows) > digits.allowed(0, rows) for s in _SUPPORTS]
            )
        margins = [test.of_support for test in tests]
        fails = self._open_failures(EFFECTIVE_SUPPORTS, margins, tests, matters, features)
        return derived(fails, lambda f: np.where(f.cumsum(axis=1), 0, _SUPPORTS).max(axis=1))

    def open_fractions(self, tests: Sequence[Margins], features: int) -> Private[Floats]:
        """For each feature, a fraction that the match has at least, or 0 if under the last rung."""
        asked = None
        if self._rows is not None:
            # Rungs above a quarter of the usual fraction would tell of an ordinary column.
            usual = self._rows / self._row_order.positions
            asked = (usual / 4 >= 4.0**-RUNGS) | (RUNGS[-1] == RUNGS)
        margins = [owned(test.of_fraction) for test in tests]
        fails = self._open_failures(PRECISION, margins, tests, asked, features)
        return derived(fails, lambda f: np.where(owned(asked) & ~f, 4.0**-RUNGS, 0).max(axis=1))

    def _sums(self, powers: Private[Matrix], count: int) -> Shared:
        """The sums over the match of the participant's powers, as count × 2."""
        if powers is None:
            mask = self._row_order.mask_column()
            share = product.encrypt(self._session, mask, 2 * count, _SUMS, _STAGE)
        else:
            share = product.evaluate(self._session, powers, 1, _SUMS, _STAGE)
        return self._arithmetic.lift(share.unopened.reshape(count, 2))

    def _times(self, vectors: Sequence[Shared], factor: Shared) -> list[Shared]:
        """Several vectors times one, in one exchange."""
        columns = Shared.concatenate([vector.reshape(-1, 1) for vector in vectors])
        products = self._arithmetic.times(columns, factor)
        return [products[:, index] for index in range(len(vectors))]

    def _open_failures(
        self,
        step: Step,
        margins: Sequence[Shared],
        tests: Sequence[Margins],
        columns: Private[Bools],
        features: int,
    ) -> Private[Bools]:
        """Features × columns: whether any margin that is asked, by row and column, is negative."""
        comparer = comparer_of(self._session)
        stacked = Shared.concatenate([part.transpose() for part in margins]).transpose()
        owners = np.concatenate([test.features for test in tests])
        asked = None
        if columns is not None:
            asked = np.concatenate([owned(test.asked) for test in tests])[:, None] & columns
        with comparer.circuit(step):
            return comparer.open_any(comparer.negative(stacked, _WINDOW), asked, owners, features)


def traffic(numbers: int, columns: int, positions: int) -> int:
    """The bytes of all the tests, about. Those on shares are as measured."""
    total = product.traffic(1, 2 * columns, positions) + 40_000 * columns
    if numbers:
        total += product.traffic(1, 2 * numbers, positions) + 127_000 * numbers
    return total


def _no_margins(features: Ints, asked: Private[Bools]) -> Margins:
    return Margins(Shared.zeros(0, len(_SUPPORTS)), Shared.zeros(0, len(RUNGS)), features, asked)


def _repeated(vector: Shared, columns: int = len(_SUPPORTS)) -> Shared:
    return Shared.concatenate([vector.reshape(-1, 1)] * columns)


def _over_rungs(part: Shared, whole: Shared) -> Shared:
    margins = _repeated(part, len(RUNGS)) * 4**RUNGS - _repeated(whole, len(RUNGS))
    return margins * _FRACTION_MAGNIFIER


def _powers(columns: Matrix, supports: Floats, lower: int) -> Reader:
    """Each column's square or cube and then its fourth power, scaled to sums of at most 1."""
    read = partial(_read_powers, columns, supports, lower)
    return Reader((2 * len(supports), columns.shape[1]), read)


def _read_powers(
    columns: Matrix, supports: Floats, lower: int, wanted: slice, rows: slice
) -> Floats:
    some = slice(wanted.start // 2, -(-wanted.stop // 2))
    values = columns[some, rows]
    powers = np.empty((len(values), 2, values.shape[1]))
    # A column at a time, so that the work stays in the processor's cache.
    for column, support, (low, fourth) in zip(values, supports[some], powers, strict=True):
        np.multiply(np.square(column, out=low), math.sqrt(support), out=fourth)
        if lower == 3:
            np.multiply(fourth, column, out=low)
        np.square(fourth, out=fourth)
    return powers.reshape(-1, values.shape[1])[wanted.start % 2 :][: wanted.stop - wanted.start]
