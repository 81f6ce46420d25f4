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
    session: Session,
    ours: Columns,
    offered: Layout,
    layout: Layout,
    chosen: Private[Collection[int]],
) -> tuple[Shared, Shared]:
    """The participant's rows of the matrix: against the initiator's columns, and its own."""
    arithmetic = session.once(Arithmetic)
    split = layout.width("initiator")
    width = offered.width("participant")
    participants_gram = None if session.initiating else ours.gram
    cross = cross_products(session, ours.matrix, split, width)
    if len(layout.participant) == len(offered.participant):
        return arithmetic.lift(cross), Shared.zeros(width, width).plus(participants_gram)

    def in_slots(table: WordShares) -> WordShares:
        spans = zip(offered.participant, ranges(offered.participant.values()), strict=True)
        blocks = {feature: table[span.start : span.stop] for feature, span in spans}
        return slot_filling.fill(arithmetic, blocks, offered, layout, chosen)

    session.observer.progress(_STAGE, 0, 1)
    corner = WordShares.zeros(width, width, bits=_BITS).plus(participants_gram)
    rows = in_slots(WordShares.concatenate([cross, corner], axis=1))
    corner = in_slots(rows[:, split:].transpose())
    both = arithmetic.lift(WordShares.concatenate([rows[:, :split], corner], axis=1))
    session.observer.progress(_STAGE, 1, 1)
    return both[:, :split], both[:, split:]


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
