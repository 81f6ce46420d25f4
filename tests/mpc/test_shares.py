"""Each operation on shares against Python integers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import looks_uniform
from parties import Transcript, protocol

from fedscreen.crypto import residues
from fedscreen.crypto.extension import Permutation
from fedscreen.crypto.residues import MODULI, M
from fedscreen.errors import LinkError
from fedscreen.mpc import compaction, top_bytes, triple
from fedscreen.mpc.compaction import compact
from fedscreen.mpc.comparison import Comparer, Window
from fedscreen.mpc.picking import Choice
from fedscreen.mpc.shares import Arithmetic, Shared


def integers(bits, size=None):
    return st.lists(st.integers(-(2**bits), 2**bits), min_size=size or 1, max_size=size or 9)


def deal(values, bits=34):
    values = np.array(values, object)
    first = residues.uniform(*values.shape)
    second = residues.reduce(residues.split(values) - first)
    return {"initiator": Shared(first, bits), "participant": Shared(second, bits)}


def value(shares):
    total = sum(residues.join(share._residues) for share in shares)
    return ((total + M // 2) % M - M // 2).tolist()


def compute(operation, *dealt, transcript=None):
    def party(session):
        return operation(Arithmetic(session), *(shares[session.role] for shares in dealt))

    return protocol(party, transcript=transcript)


@given(integers(123))
def test_residues_round_trip(values):
    assert residues.split(values).T.tolist() == [[v % m for m in MODULI] for v in values]
    assert residues.join(residues.split(values)).tolist() == [v % M for v in values]


@given(integers(100, 5), integers(100, 5))
def test_add_and_subtract(a, b):
    x, y = deal(a), deal(b)
    assert value(x[r] + y[r] * 3 for r in x) == [p + 3 * q for p, q in zip(a, b, strict=True)]
    assert value(x[r] - y[r] for r in x) == [p - q for p, q in zip(a, b, strict=True)]


def test_scales_must_agree():
    with pytest.raises(ValueError, match="scales"):
        Shared.zeros(1) + Shared.zeros(1, bits=68)


@settings(max_examples=6)
@given(integers(45, 7), integers(45, 7))
def test_each_row_times_its_own_factor_and_truncate(a, b):
    def operation(arithmetic, x):
        exact = arithmetic.scale(x, arithmetic.factor("initiator", np.array(b) / 2**34))
        return exact, arithmetic.truncate(exact)

    exact, truncated = zip(*compute(operation, deal(a)), strict=True)
    assert value(exact) == [p * q for p, q in zip(a, b, strict=True)]
    for got, p, q in zip(value(truncated), a, b, strict=True):
        assert got - (p * q >> 34) in (0, 1)


@settings(max_examples=6)
@given(integers(60), st.integers(-(2**50), 2**50), st.sampled_from(["initiator", "participant"]))
def test_one_private_factor_scales_many_vectors(a, k, owner):
    def operation(arithmetic, x):
        factor = arithmetic.factor(owner, k / 2**34 if arithmetic.session.role == owner else 0.5)
        return arithmetic.scale(x, factor), arithmetic.scale(x[:1], factor)

    whole, first = zip(*compute(operation, deal(a)), strict=True)
    assert value(whole) == [v * k for v in a]
    assert value(first) == [a[0] * k]


@pytest.mark.parametrize(("count", "length"), [(1, 1), (600, 1), (3, 4), (5, 49)])
def test_outer_squares(count, length):
    v = np.random.default_rng(0).integers(-(2**50), 2**50, (count, length)).astype(object)
    shares = compute(lambda arithmetic, x: arithmetic.outer_squares([x])[0], deal(v))
    assert value(shares) == (v[:, :, None] * v[:, None, :]).tolist()


@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 3, 7), (2, 9, 300), (30, 40, 512), (3, 4, 513)])
def test_matrix_product_is_exact(shape):
    x, y = (residues.join(residues.uniform(rows, shape[2])) for rows in shape[:2])
    shares = compute(Arithmetic.inner_products, deal(x), deal(y))
    assert (np.array(value(shares), object) % M).tolist() == (x.dot(y.T) % M).tolist()


@settings(max_examples=6)
@given(integers(61, 12), st.lists(st.integers(0, 2**64 - 1), min_size=12, max_size=12))
def test_lift(values, masks):
    first = np.array(masks, np.uint64).reshape(3, 4)
    second = np.array(values, np.int64).view(np.uint64).reshape(3, 4) - first
    words = {"initiator": first, "participant": second}
    shares = compute(lambda arithmetic, w: arithmetic.lift(w, 61), words)
    for got, expected in zip(np.ravel(value(shares)), values, strict=True):
        assert got - (expected >> 27) in (0, 1)


def in_circuit(operation, *dealt, transcript=None):
    """The initiator's answer, where the participant passes no private input that means anything."""

    def run(arithmetic, *shares):
        comparer = Comparer(arithmetic)
        with comparer.circuit("answer"):
            return operation(comparer, *shares)

    return compute(run, *dealt, transcript=transcript)[0]


@pytest.mark.parametrize("copies", [1, 40])  # few are compared by a tree, and many by a chain
@settings(max_examples=5)
@given(integers(40))
def test_signs(copies, values):
    values = [*(v for v in values if v), -1, 2, 2**40, -(2**40)] * copies
    found = in_circuit(lambda c, x: c.reveal(c.negative(x, Window(7, 34))), deal(values))
    assert found.tolist() == [v < 0 for v in values]


@settings(max_examples=12)
@given(
    st.lists(st.sampled_from([-9, -1, 1, 5, 5.05, 5.09, 5.3]), min_size=1, max_size=11),
    st.randoms(),
)
def test_the_highest_positive_number_with_ties_by_precedence(values, random):
    order = np.array(random.sample(range(len(values)), len(values)))
    shares = deal([int(v * 2**34) for v in values])
    tied = [i for i, v in enumerate(values) if v > 0 and v > max(values) - 0.1]
    found = in_circuit(lambda c, x: c.highest(x, Window(7, 22), 0.1, order), shares)
    assert found == max(tied, key=order.__getitem__, default=None)


@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (30, 33)])
def test_argmax(shape):
    values = np.random.default_rng(0).integers(-(2**60), 2**60, shape)
    found = in_circuit(lambda c, x: c.argmax(x, Window(32, 20)), deal(values.tolist()))
    assert found.tolist() == values.argmax(axis=1).tolist()


def open_some(wanted, claimed):
    return lambda c, x: c.open_where(c.private(np.array(wanted)), np.array(claimed), x, 10)


@settings(max_examples=6)
@given(integers(60, 3))
def test_opening_is_rounded_and_only_where_the_initiator_chose(values):
    transcript, wanted = Transcript(), [True, False, True]
    opened = in_circuit(open_some(wanted, wanted), deal(values), transcript=transcript)
    errors = np.abs(opened - np.array(values) / 2**34)
    assert np.isnan(errors[1]) and errors[wanted].max() <= 2**-11 + 1e-8
    assert not transcript.payload("answer", "initiator")
    assert not (
        residues.join(deal(values)["participant"].rounded_share(10).astype(int)) % 2**24
    ).any()


def test_what_was_not_chosen_cannot_be_opened():
    with pytest.raises(LinkError, match="impossible"):
        in_circuit(open_some([False] * 4, [True] * 4), deal([5, 6, 7, 8]))


@pytest.mark.parametrize("modulus", [0, 7, 15])
def test_a_corrupted_share_does_not_open(modulus):
    shares = deal([5, 6])
    shares["participant"]._residues[modulus, 0] ^= 1
    with pytest.raises(LinkError, match="impossible"):
        in_circuit(open_some([True] * 2, [True] * 2), shares)


@pytest.mark.parametrize("row", [0, 4])
def test_a_row_is_picked_from_two_tables(row):
    tables = [residues.join(residues.uniform(5, length)) // 4 for length in (7, 1)]

    def operation(arithmetic, *shares):
        choice = Choice(arithmetic, row * arithmetic.session.initiating, 5)
        return [choice.pick(table) for table in shares]

    picked = zip(*compute(operation, *map(deal, tables)), strict=True)
    assert list(map(value, picked)) == [table[row].tolist() for table in tables]


@settings(max_examples=12)
@given(st.lists(st.booleans(), min_size=1, max_size=40))
def test_compaction(chosen):
    table, mask = np.random.default_rng(0).integers(0, 2**64, (2, len(chosen), 3), np.uint64)

    def operation(arithmetic, words):
        return compact(
            arithmetic, words, np.array(chosen) & arithmetic.session.initiating, sum(chosen)
        )

    first, second = compute(operation, {"initiator": mask, "participant": table - mask})
    assert np.array_equal(first + second, table[chosen])


@pytest.mark.parametrize("is_protected", [True, False])
def test_moved_and_picked_rows_travel_under_pads(is_protected, monkeypatch):
    if not is_protected:
        monkeypatch.setattr(
            Permutation, "hash", lambda self, b, t: np.zeros((*t.shape, 2), np.uint64)
        )
    transcript = Transcript()

    def operation(arithmetic):
        compact(arithmetic, np.zeros((50, 20), np.uint64), np.arange(50) > 40, 9)
        Choice(arithmetic, 3, 50).pick(Shared.zeros(50, 40))

    compute(operation, transcript=transcript)
    for step in ("moved rows", "padded rows"):
        assert looks_uniform(transcript.payload(step)) == is_protected


def test_growing_matrix_across_pieces_of_its_triple(monkeypatch):
    monkeypatch.setattr(triple, "PIECE", 3)
    rng = np.random.default_rng(1)
    v, c = (rng.integers(-(2**40), 2**40, shape).astype(object) for shape in ((4, 8), (8,)))

    def operation(arithmetic, columns, weights):
        matrix, products = triple.GrowingMatrix(arithmetic, 4, 8), []
        for s in range(8):
            matrix.append(columns[:, s])
            products.append(matrix.times(weights[: s + 1]))
        with pytest.raises(ValueError, match="twice"):
            matrix.times(weights)
        return products

    for s, shares in enumerate(zip(*compute(operation, deal(v), deal(c)), strict=True), 1):
        assert value(shares) == v[:, :s].dot(c[:s]).tolist()


@pytest.mark.parametrize("bits", [0, 1, 27, 32, 34, 54, 64, 100])
def test_shifting_residues_is_shifting_the_number(bits):
    edges = [0, 1, 2**32, 2**64 - 1, 2**90, M // 2, M - 2**95, M - 2**90, M - 2, M - 1]
    values = np.array([*edges, *residues.join(residues.uniform(600))], object)
    found = residues.join(residues.shifted(residues.split(values), bits))
    assert found.tolist() == (values >> bits).tolist()


def test_shifting_words_down_keeps_their_sign_and_errs_by_a_unit():
    rng = np.random.default_rng(0)
    values = np.append(rng.integers(-(2**62), 2**62, 500), [-(2**62), -1, 0, 2**62 - 1])
    mask = rng.integers(0, 2**64, len(values), np.uint64)
    ours, theirs = protocol(
        *(
            lambda session, share=share: compaction.shifted_down(Arithmetic(session), share, 18)
            for share in (mask, values.view(np.uint64) - mask)
        )
    )
    assert set((ours + theirs).view(np.int64) - (values >> 18)) == {0, 1}


@pytest.mark.parametrize("size", range(1, 9))
def test_words_cut_to_their_top_bytes_are_rounded_and_that_much_shorter(size):
    words, wire = np.random.default_rng(0).integers(0, 2**64, (50, 40), np.uint64).T, Transcript()
    _, found = protocol(
        lambda session: top_bytes.send(session.channel, "cut", words, size),
        lambda session: top_bytes.receive(session.channel, "cut", words.shape, size),
        wire,
    )
    errors = (found - words).view(np.int64)
    assert len(wire.payload("cut")) == size * words.size
    assert np.abs(errors).max() <= 2 ** (64 - 8 * size) // 2
    assert size == 8 or errors.std() == pytest.approx(top_bytes.noise(size), rel=0.05)


def test_lift_from_a_scale_coarser_than_that_of_shares():
    """As the ranking's histograms are, from 2^24 rows."""
    values, first = np.array([-(2**61), -5, 0, 2**61]), np.array([3, 2**63, 7, 2**64 - 1], "u8")
    words = {"initiator": first, "participant": values.view(np.uint64) - first}
    shares = compute(lambda arithmetic, w: arithmetic.lift(w, 31), words)
    assert value(shares) == [8 * int(number) for number in values]
