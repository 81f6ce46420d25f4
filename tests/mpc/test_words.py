import pytest
from word_shares import deal_words, total

from fedscreen.mpc.words import WordShares


def test_private_values_are_added_at_the_scale_of_the_shares():
    ours, theirs = deal_words([8, -8], bits=2).values()
    assert total([ours.plus([0.25, 1]).minus(2), theirs.plus(None).minus(None)]).tolist() == [
        1,
        -12,
    ]


@pytest.mark.parametrize(
    "operation",
    [
        lambda x, y: x + y,
        lambda x, y: x - y,
        lambda x, y: x.__setitem__(slice(None), y),
        lambda x, y: WordShares.concatenate([x, y]),
    ],
)
def test_scales_must_agree(operation):
    with pytest.raises(ValueError, match="scales"):
        operation(WordShares.zeros(2, bits=36), WordShares.zeros(2, bits=61))
