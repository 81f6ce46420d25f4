import numpy as np
from dealing import private
from parties import protocol
from word_shares import deal_words

from fedscreen.config.limits import MAX_ROWS
from fedscreen.link.steps import Step
from fedscreen.mpc import (
    tallies,
)

ANSWER = Step("answer", "participant", "a circuit")
COUNTS = np.array([0, 29, 30, 30, MAX_ROWS, 7, 9, 9])
RUNS = tallies.Runs([4, 1, 3])


def opened(function):
    dealt = deal_words(COUNTS << tallies.BITS, tallies.BITS)
    ours, theirs = protocol(lambda session: function(session, dealt[session.role]))
    assert theirs is None
    return np.flatnonzero(ours).tolist()


def test_counts_under_a_private_limit():
    assert opened(lambda s, x: tallies.are_under(s, ANSWER, x, private(s, 30))) == [0, 1, 5, 6, 7]


def test_the_first_of_the_largest_in_each_run():
    among = np.array([1, 1, 1, 1, 0, 1, 0, 1], bool)
    assert opened(lambda s, x: tallies.largest(s, ANSWER, x, RUNS, private(s, among))) == [2, 4, 7]
