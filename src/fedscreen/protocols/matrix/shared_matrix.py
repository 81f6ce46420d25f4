"""Shares of the joint correlation matrix, where both sides know which rows matched.

Each side knows its own corner, and the encrypted product gives the rest. If the participant offers
more features than it has slots, the chosen rows and columns are then moved into those in private.
Neither party learns anything.
"""

from collections.abc import Collection

from fedscreen.mpc import product
from fedscreen.mpc.blocks import Matrix
from fedscreen.mpc.private import Private
from fedscreen.mpc.product import CORRELATIONS
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import LIFT_BYTES, Arithmetic, Shared
from fedscreen.mpc.words import WordShares
from fedscreen.protocols.matrix import slot_filling
from fedscreen.protocols.matrix.layout import Columns, Layout, ranges

_BITS = CORRELATIONS.x_bits + CORRELATIONS.y_bits
_STAGE = "Choosing features in private"


def share(
    arithmetic: Arithmetic,
    ours: Columns,
    offered: Layout,
    layout: Layout,
    chosen: Private[Collection[int]],
) -> Shared:
    """The square matrix of `layout`, with the initiator's columns first."""
    session = arithmetic.session
    split = layout.width("initiator")
    offered_width = offered.width("participant")
    size = split + layout.width("participant")
    initiators_gram = ours.gram if session.initiating else None
    participants_gram = None if session.initiating else ours.gram
    chosen = chosen if session.initiating else None  # OLD FORM

    def in_slots(table: WordShares) -> WordShares:
        spans = zip(offered.participant, ranges(offered.participant.values()), strict=True)
        blocks = {feature: table[span.start : span.stop] for feature, span in spans}
        return slot_filling.fill(arithmetic, blocks, offered, layout, chosen)

    cross = cross_products(session, ours.matrix, split, offered_width)
    matrix = Shared.zeros(size, size)
    matrix[:split, :split] = Shared.zeros(split, split).plus(initiators_gram)
    if layout.participant is offered.participant:
        matrix[split:, split:] = matrix[split:, split:].plus(participants_gram)
        matrix[split:, :split] = arithmetic.lift(cross)
    else:
        session.observer.progress(_STAGE, 0, 1)
        corner = WordShares.zeros(offered_width, offered_width, bits=_BITS).plus(participants_gram)
        rows = in_slots(WordShares.concatenate([cross, corner], axis=1))
        corner = in_slots(rows[:, split:].transpose())
        matrix[split:] = arithmetic.lift(WordShares.concatenate([rows[:, :split], corner], axis=1))
        session.observer.progress(_STAGE, 1, 1)
    matrix[:split, split:] = matrix[split:, :split].transpose()
    return matrix


def cross_products(
    session: Session, ours: Matrix, initiators: int, participants: int
) -> WordShares:
    """The participant's columns × the initiator's, where each side has so many of length 1."""
    if not initiators:
        return WordShares.zeros(participants, 0, bits=_BITS)
    their_width = participants if session.initiating else initiators
    found = product.multiply(session, ours, their_width, CORRELATIONS, "Encrypted product").unopened
    return found.transpose() if session.initiating else found


def cross_traffic(initiators: int, participants: int, rows: int) -> int:
    """The bytes of `cross_products`."""
    narrow, wide = sorted((initiators, participants))
    return product.traffic(narrow, wide, rows) if initiators else 0


def traffic(offered: Layout, layout: Layout, rows: int) -> int:
    """The bytes of `share`."""
    split = layout.width("initiator")
    offered_width = offered.width("participant")
    columns = layout.width("participant")
    lifted = columns * (split + columns if columns < offered_width else split)
    filling = slot_filling.traffic(offered, layout, split + offered_width + columns)
    return cross_traffic(split, offered_width, rows) + filling + lifted * LIFT_BYTES
