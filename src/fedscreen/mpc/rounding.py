"""Shared numbers opened to the initiator, rounded exactly: nothing finer can be averaged."""

import numpy as np

from fedscreen.arrays import Bools, Floats
from fedscreen.link.steps import Step
from fedscreen.mpc.comparison import Window, comparer_of
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared

_FRACTION = 16
_MAGNITUDES = Window(34, _FRACTION)
_DECADES = 7


def floors(
    session: Session, step: Step | str, x: Shared, scales: Floats, offset: float, bits: int
) -> Floats:
    """⌊x·scale + offset⌋, within ±2^bits, for private scales. One of 0 opens nothing."""
    arithmetic, comparer = session.once(Arithmetic), comparer_of(session)
    scaled = arithmetic.truncate(arithmetic.scale(x, arithmetic.factor("initiator", scales)))
    with comparer.circuit(step):
        shifted = scaled + arithmetic.private(np.full(x.shape, offset))
        return comparer.floors(shifted, Window(bits, _FRACTION)).astype(np.float64)


def to_units(session: Session, step: Step | str, x: Shared, units: Floats, asked: Bools) -> Floats:
    """To the nearest multiple, of which there are at most 1,000 either way."""
    return np.round(floors(session, step, x, asked / units, 0.5, 10) * units, 12)


def two_digits(
    session: Session, step: Step | str, x: Shared, finest: float, asked: Bools
) -> Floats:
    """Of a vector, but never in units finer than `finest`."""
    arithmetic, comparer, count = session.once(Arithmetic), comparer_of(session), x.shape[0]
    edges = 99.5 * finest * 10.0 ** np.arange(_DECADES)
    known = arithmetic.scale(x, arithmetic.flags(asked)).reshape(count, 1)
    both = Shared.concatenate([known] * _DECADES + [known * -1] * _DECADES)
    with comparer.circuit(step):
        wires = comparer.negative(
            both - arithmetic.private(np.tile(edges, (count, 2))), _MAGNITUDES
        )
        is_within = comparer.reveal(comparer.and_(wires[:, :_DECADES], wires[:, _DECADES:]))
    return to_units(session, step, x, finest * 10.0 ** (~is_within).sum(axis=1), asked)
