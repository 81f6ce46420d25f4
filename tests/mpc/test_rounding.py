import numpy as np
from dealing import deal_reals, opened, private

from fedscreen.link.steps import Step
from fedscreen.mpc import rounding

ANSWER = Step("answer", "participant", "a test's circuit")


def test_the_nearest_whole_number_at_a_private_scale():
    scales = np.array([1, 1, 1, 1, 1000, 0])
    found = opened(
        lambda session, x: rounding.nearest(session, ANSWER, x, private(session, scales)),
        deal_reals([2.499, 2.501, -2.499, -2.501, 0.9996, 77]),
    )
    assert found.tolist() == [2, 3, -2, -3, 1000, 0]


def test_two_digits_but_no_finer_than_asked():
    shown = {0.004: 0, 0.126: 0.13, 0.994: 0.99, 0.996: 1, 1.26: 1.3, -1249: -1200, 87654: 88000}
    asked = np.array([*[True] * len(shown), False])
    found = opened(
        lambda session, x: rounding.two_digits(session, ANSWER, x, 0.01, private(session, asked)),
        deal_reals([*shown, 55]),
    )
    assert found.tolist() == [*shown.values(), 0]
