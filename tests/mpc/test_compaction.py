import numpy as np
from dealing import compute, private
from hypothesis import given, settings
from hypothesis import strategies as st
from word_shares import deal_words, total

from fedscreen.mpc.compaction import move_to_top


@settings(max_examples=12)
@given(st.lists(st.booleans(), min_size=1, max_size=40), st.integers(0, 2))
def test_the_chosen_rows_come_first_in_their_order(chosen, spare):
    room = max(sum(chosen) + spare, 1)
    table = np.random.default_rng(0).integers(-(2**63), 2**63, (len(chosen), 3))

    def operation(arithmetic, shares):
        return move_to_top(arithmetic, shares, private(arithmetic.session, np.array(chosen)), room)

    assert np.array_equal(
        total(compute(operation, deal_words(table)))[: sum(chosen)], table[chosen]
    )
