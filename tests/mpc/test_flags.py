import numpy as np
from dealing import compute, private
from word_shares import deal_words, total

from fedscreen.mpc import flags


def test_rows_times_flags_in_several_messages(monkeypatch):
    monkeypatch.setattr(flags, "PIECE_WORDS", 20)
    rng = np.random.default_rng(0)
    table = rng.integers(-(2**63), 2**63, (30, 3))
    are_set = rng.random(30) < 0.5

    def operation(arithmetic, shares):
        return flags.times_flags(arithmetic, shares, private(arithmetic.session, are_set))

    assert np.array_equal(total(compute(operation, deal_words(table))), table * are_set[:, None])


def test_shifting_down_keeps_the_sign_and_errs_by_a_unit():
    values = np.random.default_rng(0).integers(-(2**62), 2**62, 500)
    values = np.append(values, [-(2**62), -1, 0, 2**62 - 1])
    shares = compute(
        lambda arithmetic, x: flags.shifted_down(arithmetic, x, 35), deal_words(values, 53)
    )
    assert shares[0].bits == 35 and set(total(shares) - (values >> 18)) == {0, 1}


def test_widening_is_exact():
    values = np.arange(-(2**14), 2**14)
    shares = compute(
        lambda arithmetic, x: flags.widened(arithmetic, x.raw.astype(np.uint16)), deal_words(values)
    )
    assert np.array_equal(sum(shares).view(np.int64), values)


def test_the_nearest_whole_number_keeps_no_trace_of_the_error():
    rng = np.random.default_rng(0)
    whole = rng.integers(-(2**40), 2**40, 2000) << 20
    errors = np.append(rng.integers(-(2**18), 2**18, 1998), [-(2**18), 2**18 - 1])
    assert np.array_equal(
        total(compute(flags.nearest_whole, deal_words(whole + errors, 20))), whole
    )
