"""Whether enough rows matched, where only the initiator knows how many did.

The product of the two masks shares the count, and one comparison tests it against the sum of two
private parts. The participant learns that one bit, and the initiator nothing.
"""

from fedscreen.link.steps import Step
from fedscreen.mpc import product, tallies
from fedscreen.mpc.comparison import comparer_of
from fedscreen.mpc.private import Private, derived
from fedscreen.mpc.session import Session
from fedscreen.protocols.match.alignment import ANY_MATCH
from fedscreen.protocols.match.row_order import RowOrder

MATCH_SIZE = Step("match size", "participant", "a circuit that compares the count of matches")
ENOUGH_ROWS = Step("enough rows", "initiator", "whether enough rows matched", opens=ANY_MATCH)


def has_enough(session: Session, row_order: RowOrder, part: int) -> Private[bool]:
    """Private to the participant: whether the match has as many rows as both parts add up to."""
    multiply = product.encrypt if session.initiating else product.evaluate
    matched = multiply(session, row_order.mask_column(), 1, product.COUNTS).unopened[0]
    comparer = comparer_of(session)
    with comparer.circuit(MATCH_SIZE):
        (is_short,) = tallies.under(session, matched.minus(part), 0)
    return derived(comparer.tell_participant(ENOUGH_ROWS, is_short), lambda short: not short)
