"""Shares of the joint correlation matrix, where both sides know which rows matched.

Each side knows its own corner, and the encrypted product gives the rest. If the participant offers
more features than it has slots, the chosen rows and columns are then moved into those in private.
"""

from collections.abc import Collection

import numpy as np

from fedscreen.arrays import Words
from fedscreen.mpc import product
from fedscreen.mpc.shares import LIFT_BYTES, Arithmetic, Shared
from fedscreen.protocols.matrix import slots
from fedscreen.protocols.vif.method import Columns, Layout, ranges

_FIXED = product.CORRELATIONS
_BITS = _FIXED.x_bits + _FIXED.y_bits


def share(
    arithmetic: Arithmetic, ours: Columns, offered: Layout, layout: Layout, chosen: Collection[int]
) -> Shared:
    """The square matrix of `layout`, in shares. Only the initiator knows which were `chosen`."""
    session, split, wide = (
        arithmetic.session,
        layout.width("initiator"),
        offered.width("participant"),
    )
    size = split + layout.width("participant")
    matrix, cross = Shared.zeros(size, size), np.zeros((wide, split), np.uint64)
    if split:
        others = wide if session.initiating else split
        found = product.multiply(session, ours.matrix, others, _FIXED, "Encrypted product")
        cross = found.for_arithmetic().T if session.initiating else found.for_arithmetic()
    if session.initiating:
        matrix[:split, :split] = Shared.of(ours.gram)
    if layout.participant is offered.participant:
        if not session.initiating:
            matrix[split:, split:] = Shared.of(ours.gram)
        matrix[split:, :split] = arithmetic.lift(cross, _BITS)
    else:
        session.observer.progress("Choosing features in private", 0, 1)
        gram = np.zeros((wide, wide)) if session.initiating else ours.gram
        corner = np.rint(gram * 2.0**_BITS).astype(np.int64).view(np.uint64)
        rows = _fill(arithmetic, np.hstack([cross, corner]), offered, layout, chosen)
        corner = _fill(arithmetic, rows[:, split:].T, offered, layout, chosen)
        matrix[split:] = arithmetic.lift(np.hstack([rows[:, :split], corner]), _BITS)
        session.observer.progress("Choosing features in private", 1, 1)
    matrix[:split, split:] = matrix[split:, :split].transpose()
    return matrix


def traffic(offered: Layout, layout: Layout, rows: int) -> int:
    """The bytes of `share`."""
    split, wide = layout.width("initiator"), offered.width("participant")
    columns = layout.width("participant")
    total = product.traffic(min(split, wide), max(split, wide), rows) if split else 0
    total += slots.traffic(offered, layout, 0, split + wide + columns)
    return total + columns * (split + columns * (columns < wide)) * LIFT_BYTES


def _fill(
    arithmetic: Arithmetic, table: Words, offered: Layout, layout: Layout, chosen: Collection[int]
) -> Words:
    spans = zip(offered.participant, ranges(offered.participant.values()), strict=True)
    blocks = {feature: table[span.start : span.stop] for feature, span in spans}
    return slots.fill(arithmetic, blocks, offered, layout, chosen)
