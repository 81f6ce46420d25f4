"""Shared numbers opened to the initiator, rounded exactly, so that nothing finer can be averaged.

The initiator scales each number in private, and a circuit opens only the nearest whole number. A
number that is not asked for has a scale of 0. The participant learns nothing.
"""

import numpy as np

from fedscreen.arrays import Bools, Floats
from fedscreen.link.steps import Step
from fedscreen.mpc.comparison import Window, comparer_of
from fedscreen.mpc.private import Private, derived, owned
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared

_FRACTION = 16  # so a boundary is blurred by 2^-15 of a unit
_MAGNITUDES = Window(34, _FRACTION)
_DECADES = 7  # by which the unit of `two_digits` can exceed the finest
_UNITS_BITS = 10  # 1,024 units either way hold two digits, and an AUC in thousandths


def nearest(
    session: Session, step: Step, x: Shared, scales: Private[Floats], bits: int = _UNITS_BITS
) -> Private[Floats]:
    """The whole number nearest to each x·scale, which must lie within ±2^bits."""
    arithmetic = session.once(Arithmetic)
    comparer = comparer_of(session)
    shifted = arithmetic.times_private(x, scales) + arithmetic.constant([0.5])
    with comparer.circuit(step):
        floors = comparer.open_floors(shifted, Window(bits, _FRACTION))
    return derived(floors, lambda floors: floors.astype(np.float64))


def two_digits(
    session: Session, step: Step, x: Shared, finest: float, asked: Private[Bools]
) -> Private[Floats]:
    """A vector to two significant digits, but in units no finer than `finest`; 0 if not asked."""
    arithmetic = session.once(Arithmetic)
    comparer = comparer_of(session)

    # Each number's decade opens first. It follows from the digits, so it tells nothing more.
    edges = 99.5 * finest * 10.0 ** np.arange(_DECADES)  # from which on a third digit is needed
    column = arithmetic.keep_rows(x, asked).reshape(-1, 1)
    both_signs = Shared.concatenate([column] * _DECADES + [column * -1] * _DECADES)
    with comparer.circuit(step):
        below = comparer.negative(both_signs - arithmetic.constant([[*edges, *edges]]), _MAGNITUDES)
        is_within = comparer.open(comparer.and_(below[:, :_DECADES], below[:, _DECADES:]))

    units = derived(is_within, lambda is_within: finest * 10.0 ** (~is_within).sum(axis=1))
    counts = nearest(session, step, x, derived(units, lambda units: owned(asked) / units))
    return derived(counts, lambda counts: np.round(counts * owned(units), 12))
