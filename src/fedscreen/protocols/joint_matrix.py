"""Shares of the joint correlation matrix, where both sides know which rows matched."""

from fedscreen.mpc import product
from fedscreen.mpc.oblivious import TRANSFERS
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.protocols.vif_method import Columns, Layout


def share(arithmetic: Arithmetic, ours: Columns, layout: Layout) -> Shared:
    """Each side knows its own corner, and the encrypted product gives the rest."""
    session, split = arithmetic.session, layout.width("initiator")
    size = split + layout.width("participant")
    matrix, own = (
        Shared.zeros(size, size),
        slice(split) if session.initiating else slice(split, size),
    )
    matrix[own, own] = Shared.of(ours.gram)
    if 0 < split < size:
        words = product.multiply(
            session, ours.matrix, size - len(ours.gram), product.CORRELATIONS, "Encrypted product"
        )
        cross = arithmetic.lift(words)
        matrix[:split, split:], matrix[split:, :split] = cross, cross.transpose()
    return matrix


def traffic(layout: Layout, rows: int) -> int:
    narrow, wide = sorted((layout.width("initiator"), layout.width("participant")))
    lift = narrow * wide * 17 * TRANSFERS // 8
    return product.traffic(narrow, wide, rows) + lift if narrow else 0
