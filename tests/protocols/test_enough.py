import numpy as np
import pytest
from parties import protocol

from fedscreen.protocols.match.enough import has_enough
from fedscreen.protocols.match.row_order import RowOrder


@pytest.mark.parametrize(("matched", "is_enough"), [(0, False), (349, False), (350, True)])
def test_only_the_participant_learns_whether_the_match_reaches_both_parts(matched, is_enough):
    def party(session):
        rows = np.arange(1000)
        if session.initiating:
            rows[matched:] = -1
        order = RowOrder.of(session.workers.scratch, [rows])
        return has_enough(session, order, 50 if session.initiating else 300)

    assert protocol(party) == [None, is_enough]
