"""Garbled comparisons against plain ones. The participant must get no answer."""

import numpy as np
import pytest
from dealing import deal, deal_reals, integers, opened, private
from hypothesis import given, settings
from hypothesis import strategies as st
from parties import Transcript

from fedscreen.crypto import residues
from fedscreen.errors import LinkError
from fedscreen.link.steps import Step
from fedscreen.mpc.comparison import Window, comparer_of

ANSWER = Step("answer", "participant", "a test's circuit")


def in_circuit(operation, *dealt, transcript=None):
    """The operation takes the comparer, a function that makes a value private, and the shares."""

    def run(session, *shares):
        comparer = comparer_of(session)
        with comparer.circuit(ANSWER):
            return operation(comparer, lambda value: private(session, np.array(value)), *shares)

    return opened(run, *dealt, transcript=transcript)


@pytest.mark.parametrize("copies", [1, 40])  # few are compared by a tree, and many by a chain
@settings(max_examples=3)
@given(integers(40))
def test_signs(copies, values):
    values = [*(v for v in values if v), -1, 2, 2**40, -(2**40)] * copies
    found = in_circuit(lambda c, _, x: c.open(c.negative(x, Window(7, 34))), deal(values))
    assert found.tolist() == [v < 0 for v in values]


@settings(max_examples=10)
@given(
    st.lists(st.sampled_from([-9, -1, 1, 5, 5.05, 5.09, 5.3]), min_size=1, max_size=11),
    st.randoms(),
)
def test_the_highest_positive_number_with_ties_by_precedence(values, random):
    order = random.sample(range(len(values)), len(values))
    tied = [i for i, v in enumerate(values) if v > 0 and v > max(values) - 0.1]
    found = in_circuit(
        lambda c, ours, x: c.open_highest(x, Window(7, 22), 0.1, ours(order)), deal_reals(values)
    )
    assert found == max(tied, key=order.__getitem__, default=None)


@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (30, 33)])
def test_argmax(shape):
    values = np.random.default_rng(0).integers(-(2**60), 2**60, shape)
    found = in_circuit(lambda c, _, x: c.open_argmax(x, Window(32, 20)), deal(values.tolist()))
    assert found.tolist() == values.argmax(axis=1).tolist()


def test_any_of_each_owners_wires_that_are_asked():
    owners = np.array([2, 0, 2, 2, 3, 0, 3])
    is_set = [False, False, False, True, True, False, False]
    asked = [True, True, True, True, False, True, True]
    found = in_circuit(lambda c, ours: c.open_any(c.input(ours(is_set), 7), ours(asked), owners, 4))
    assert found.tolist() == [False, False, True, False]


def open_some(wanted, claimed):
    return lambda c, ours, x: c.open_where(c.input(ours(wanted), len(wanted)), ours(claimed), x, 10)


@settings(max_examples=3)
@given(integers(60, 3))
def test_opening_is_rounded_and_only_where_the_initiator_chose(values):
    transcript, wanted = Transcript(), [True, False, True]
    found = in_circuit(open_some(wanted, wanted), deal(values), transcript=transcript)
    errors = np.abs(found - np.array(values) / 2**34)
    assert np.isnan(errors[1]) and errors[wanted].max() <= 2**-11 + 1e-8
    assert not transcript.payload("answer", "initiator")
    sent = residues.join(deal(values)["participant"].rounded_share(10).astype(int))
    assert not (sent % 2**24).any()


def test_what_was_not_chosen_cannot_be_opened():
    with pytest.raises(LinkError, match="impossible"):
        in_circuit(open_some([False] * 4, [True] * 4), deal([5, 6, 7, 8]))


@pytest.mark.parametrize("modulus", [0, 7, 15])
def test_a_corrupted_share_does_not_open(modulus):
    shares = deal([5, 6])
    shares["participant"]._residues[modulus, 0] ^= 1
    with pytest.raises(LinkError, match="impossible"):
        in_circuit(open_some([True] * 2, [True] * 2), shares)
