"""Shares of the joint correlation matrix, where both sides know which rows matched.

Each side knows its own corner, and the encrypted product gives the rest. If the participant offers
more features than it has slots, the chosen rows and columns are then moved into those in private.
"""

from collections.abc import Collection, Mapping

import numpy as np

from fedscreen.model.arrays import Words
from fedscreen.mpc import compaction, product
from fedscreen.mpc.oblivious import TRANSFERS
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.protocols import slots
from fedscreen.protocols.slots import Kind
from fedscreen.protocols.vif_method import Columns, Layout

_FIXED = product.CORRELATIONS
_BITS = _FIXED.x_bits + _FIXED.y_bits


def slotted(offered: Layout, counts: Mapping[Kind, int], chosen: Collection[int]) -> Layout:
    """The matrix's layout. A slot that no chosen feature fills takes the number of another."""
    theirs: dict[int, int] = {}
    for kind, features in slots.kinds(offered.participant, offered.keep).items():
        if counts[kind] < len(features):
            features = sorted(features, key=lambda f: f not in chosen)[: counts[kind]]
        theirs |= dict.fromkeys(features, kind[1])
    if len(theirs) == len(offered.participant):
        return offered
    return Layout(offered.initiator, theirs, offered.keep)


def share(
    arithmetic: Arithmetic, ours: Columns, offered: Layout, layout: Layout, chosen: Collection[int]
) -> Shared:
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
    if layout is offered:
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
    split, wide, slot_columns = (
        layout.width("initiator"),
        offered.width("participant"),
        layout.width("participant"),
    )
    total = product.traffic(min(split, wide), max(split, wide), rows) if split else 0
    lifted = split + slot_columns * (layout is not offered)
    for (_, width), features in slots.kinds(offered.participant, offered.keep).items():
        if not layout.participant.keys() >= set(features):
            total += compaction.traffic(len(features), width * (split + wide + slot_columns))
    return total + slot_columns * lifted * 17 * TRANSFERS // 8


def _fill(
    arithmetic: Arithmetic, table: Words, offered: Layout, layout: Layout, chosen: Collection[int]
) -> Words:
    """From a row for each offered column to a row for each column of a slot."""
    blocks, parts = offered.blocks("participant"), []
    for features in slots.kinds(offered.participant, offered.keep).values():
        count = sum(feature in layout.participant for feature in features)
        rows = table[[column for f in features for column in blocks[f]]].reshape(len(features), -1)
        if 0 < count < len(features):
            rows = compaction.compact(arithmetic, rows, np.isin(features, list(chosen)), count)
        parts.append(rows[:count].reshape(-1, table.shape[1]))
    return np.vstack(parts)
