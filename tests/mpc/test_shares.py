"""Each operation on shares against Python integers."""

import numpy as np
import pytest
from dealing import compute, deal, integers, private, value
from hypothesis import given, settings
from hypothesis import strategies as st
from parties import ROLES, Transcript
from views import protected

from fedscreen.crypto import residues
from fedscreen.crypto.residues import M
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.mpc.words import WordShares


@given(integers(100, 5), integers(100, 5))
def test_add_and_subtract(a, b):
    x, y = deal(a), deal(b)
    assert value(x[r] + y[r] * 3 for r in x) == [p + 3 * q for p, q in zip(a, b, strict=True)]
    assert value(x[r] - y[r] for r in x) == [p - q for p, q in zip(a, b, strict=True)]


def test_private_numbers_are_added_on_one_side():
    first, second = deal([[5, 6], [7, 8]]).values()
    shares = first.plus([2.0**-34, 0]).minus(None), second.plus(None).minus(2.0**-33)
    assert value(shares) == [[4, 4], [6, 6]]


def test_scales_must_agree():
    with pytest.raises(ValueError, match="scales"):
        Shared.zeros(1) + Shared.zeros(1, bits=68)


@pytest.mark.parametrize("given", [None, 1.0])
def test_only_the_owner_gives_private_numbers_and_it_must(given):
    with pytest.raises(ValueError, match="the initiator must give"):
        compute(lambda arithmetic: arithmetic.commit("initiator", given, count=1))


@settings(max_examples=4)
@given(integers(45, 7), integers(45, 7))
def test_each_row_times_its_own_factor_and_truncate(a, b):
    def operation(arithmetic, x):
        factors = private(arithmetic.session, np.array(b) / 2**34)
        exact = arithmetic.scale(x, arithmetic.commit("initiator", factors, len(b)))
        kept = arithmetic.keep_rows(x, private(arithmetic.session, np.array(b) > 0))
        return exact, arithmetic.times_private(x, factors), kept

    exact, truncated, kept = zip(*compute(operation, deal(a)), strict=True)
    assert value(exact) == [p * q for p, q in zip(a, b, strict=True)]
    assert value(kept) == [p * (q > 0) for p, q in zip(a, b, strict=True)]
    for got, p, q in zip(value(truncated), a, b, strict=True):
        assert got - (p * q >> 34) in (0, 1)


@pytest.mark.parametrize("owner", ROLES)
@settings(max_examples=3)
@given(integers(60), st.integers(-(2**50), 2**50))
def test_one_private_factor_scales_many_vectors(owner, a, k):
    def operation(arithmetic, x):
        factor = arithmetic.commit(owner, private(arithmetic.session, k / 2**34, owner), count=1)
        return arithmetic.scale(x, factor), arithmetic.scale(x[:1], factor)

    whole, first = zip(*compute(operation, deal(a)), strict=True)
    assert value(whole) == [v * k for v in a]
    assert value(first) == [a[0] * k]


@pytest.mark.parametrize(("count", "length"), [(1, 1), (600, 1), (3, 4), (5, 49)])
def test_outer_squares(count, length):
    v = np.random.default_rng(0).integers(-(2**50), 2**50, (count, length)).astype(object)
    shares = compute(lambda arithmetic, x: arithmetic.outer_squares([x])[0], deal(v))
    assert value(shares) == (v[:, :, None] * v[:, None, :]).tolist()


@pytest.mark.parametrize(
    "shape",
    [
        (1, 1, 1),
        (5, 3, 7),
        (2, 9, 300),
        (3, 4, 513),
        (1, 40, 256),
        (2, 2, 2100),
        pytest.param((30, 40, 512), marks=pytest.mark.thorough),
    ],
)
def test_matrix_product_is_exact(shape):
    x, y = (residues.join(residues.uniform(rows, shape[2])) for rows in shape[:2])
    shares = compute(Arithmetic.inner_products, deal(x), deal(y))
    assert (np.array(value(shares), object) % M).tolist() == (x.dot(y.T) % M).tolist()


def test_matrix_product_is_exact_with_the_longest_rows():
    """Each share is about half of every pair's product, where the noise is greatest."""
    low, high = np.split(np.array(residues.MODULI), 2)
    halves = np.tile(low * high // 2, 2)[:, None, None]
    share = Shared(residues.reduce(np.broadcast_to(halves, (16, 6, 1024))))
    both = dict.fromkeys(ROLES, share)
    x = 2 * residues.join(share._residues)
    found = np.array(value(compute(Arithmetic.inner_products, both, both)), object)
    assert (found % M).tolist() == (x.dot(x.T) % M).tolist()


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 12, 40), (70, 1, 9), (2, 50, 3)])
def test_each_matrix_gets_its_own_gram(shape):
    x = np.random.default_rng(0).integers(-(2**50), 2**50, shape).astype(object)
    assert value(compute(Arithmetic.grams, deal(x))) == [m.dot(m.T).tolist() for m in x]


@protected
def test_a_late_factor_scales_exactly_and_travels_under_a_mask(is_protected, monkeypatch):
    x = deal([[3, -(2**40)], [5, 7]])
    if not is_protected:
        monkeypatch.setattr(residues, "uniform", lambda *shape: np.zeros((16, *shape), np.int64))

    def operation(arithmetic, shares):
        values = private(arithmetic.session, np.array([-1.5, 0]))
        return arithmetic.scale_late(shares, arithmetic.reserve(2), values, bits=1)

    transcript = Transcript()
    assert value(compute(operation, x, transcript=transcript)) == [[-9, 3 * 2**40], [0, 0]]
    seen = np.frombuffer(transcript.payload("masked factors"), np.uint8).reshape(16, 2)
    assert all(2**90 < n < M - 2**90 for n in residues.join(seen)) == is_protected


def test_a_private_matrix_times_a_shared_one():
    rng = np.random.default_rng(0)
    x, y = (rng.integers(-(2**44), 2**44, (rows, 5)) for rows in (4, 3))

    def operation(arithmetic, shares):
        return arithmetic.private_products(private(arithmetic.session, x / 2**34), 4, shares)

    assert value(compute(operation, deal(y.tolist()))) == x.astype(object).dot(y.T).tolist()


def lifted(values, masks, bits):
    first = np.array(masks, np.uint64)
    second = np.array(values, np.int64).view(np.uint64) - first
    words = {"initiator": WordShares(first, bits), "participant": WordShares(second, bits)}
    return value(compute(Arithmetic.lift, words))


@settings(max_examples=4)
@given(integers(61, 12), st.lists(st.integers(0, 2**64 - 1), min_size=12, max_size=12))
def test_lift(values, masks):
    for got, expected in zip(lifted(values, masks, bits=61), values, strict=True):
        assert got - (expected >> 27) in (0, 1)


def test_lift_from_a_scale_coarser_than_that_of_shares():
    """As the ranking's histograms are, from 2^24 rows."""
    values = [-(2**61), -5, 0, 2**61]
    assert lifted(values, [3, 2**63, 7, 2**64 - 1], bits=31) == [8 * number for number in values]
