"""What the encryptor sees of each kind of reply, and what the evaluator sees of ciphertexts.

Each check also runs with its protection removed, and must then fail.
"""

import numpy as np
import oracle
import pytest
from oracle import looks_uniform
from parties import Transcript, protocol
from views import protected, zeroed

from fedscreen.crypto import evaluation, rlwe
from fedscreen.crypto.pads import Pads
from fedscreen.crypto.randomness import derive
from fedscreen.crypto.reply import Replies
from fedscreen.crypto.ring import N
from fedscreen.mpc import bin_sums, exact_product, lookup, product, weighted_sum
from fedscreen.store.scratch import store

CODES = (np.arange(N) % 4).astype(np.uint8)
MASK = np.arange(N) % 5 > 0
TABLE = np.array([5, 7, 11], np.uint64) << np.uint64(35)
WIDTH = 128  # enough shares of one bin to judge


class Run:
    """One protocol on one block. The encryptor's inputs are zeros, unless they are a table."""

    def __init__(self, purpose, initiator, participant):
        self.transcript = Transcript()

        def first(session):
            self.seed = derive(session._seed, purpose, 1)
            return initiator(session)

        self.shares = protocol(first, participant, self.transcript)

    def words(self, step):
        return np.frombuffer(self.transcript.payload(step), np.uint64).reshape(-1, N)

    def inner_product_r(self, column):
        """What r is for this column of the evaluator's, before it is hidden."""
        products = evaluation.InnerProducts(self.seed, bytes(32), (1, 1), 2**13)
        products.transform(range(1, 2), column[None, None].astype(float))
        return products.r(None)[0]


def codes_of(session, bins):
    return [bin_sums.Codes(store(session.workers.scratch, CODES), bins)]


def of_product():
    """Like the next three: r less a right guess, the encryptor's share, and its ciphertexts."""
    run = Run(
        "product",
        lambda s: product.encrypt(s, np.zeros((WIDTH, N)), 1, product.COUNTS).unopened.raw,
        lambda s: product.evaluate(s, MASK[None], WIDTH, product.COUNTS),
    )
    rest = run.words("reply polynomials")[0] - run.inner_product_r(MASK)
    return rest, run.shares[0], (run.seed, run.words("ciphertexts")[::WIDTH])


def of_bin_sums():
    run = Run(
        "bin sums",
        lambda s: (
            bin_sums.ColumnHolder(s, [2], 8).share(np.zeros((WIDTH, N)), product.COUNTS, "").raw
        ),
        lambda s: bin_sums.BinHolder(s, codes_of(s, 2), N, 8, "").share(WIDTH, product.COUNTS),
    )
    rest = run.words("reply polynomials")[0] - run.inner_product_r(CODES == 0)
    return rest, run.shares[0], (run.seed, run.words("ciphertexts")[::WIDTH])


def looked_up(table):
    def initiator(session):
        found = lookup.initiate(session, MASK[None], [table], lookup.WordBytes(), True)
        return found.on_match[:, :][0], found.on_all_rows[:, :][0]

    return Run(
        "lookup", initiator, lambda s: lookup.participate(s, codes_of(s, 3), N, lookup.WordBytes())
    )


def of_lookup():
    run = looked_up(np.zeros(3, np.uint64))
    guess = sum(
        oracle.ring_product(rlwe.public_polynomial(run.seed, b + 1), b == CODES) for b in range(3)
    )
    rest = run.words("masked lookups")[0] - guess
    return rest, run.shares[0][1], (run.seed, run.words("table ciphertexts"))


def of_weighted_sum():
    zeros = np.zeros((1, N), np.uint64)
    run = Run(
        "weighted sum",
        lambda s: weighted_sum.initiate(s, zeros, np.array([[77]], np.uint64), 8),
        lambda s: weighted_sum.participate(s, zeros, 1, 8)[:, :],
    )
    rest = run.words("masked scores")[0] - 77 * rlwe.public_polynomial(run.seed, 1)
    return rest, run.shares[1], (run.seed, run.words("ciphertexts"))


each_protocol = pytest.mark.parametrize(
    "view", [of_product, of_bin_sums, of_lookup, of_weighted_sum]
)


@protected
@each_protocol
def test_the_reply_does_not_confirm_a_guess_at_the_input(view, is_protected, monkeypatch):
    if not is_protected:
        zeroed(monkeypatch, "ternary", float)
    assert looks_uniform(view()[0].tobytes()) == is_protected


@protected
@each_protocol
def test_the_reply_carries_noise(view, is_protected, monkeypatch):
    """Without it, dividing by the first public polynomial would test a guess."""
    zeroed(monkeypatch, "ternary", float)
    if not is_protected:
        zeroed(monkeypatch, "noise", np.int64)
    rest = view()[0].view(np.int64)
    assert 9.5 < rest.var() < 11.5 if is_protected else not rest.any()


@protected
@each_protocol
def test_the_encryptors_share_of_zero_looks_uniform(view, is_protected, monkeypatch):
    if not is_protected:
        hide_v = Replies.hide_v
        hide_sums = Replies.hide_sums
        monkeypatch.setattr(Replies, "hide_v", lambda *a: hide_v(*a) + a[-1])
        monkeypatch.setattr(Replies, "hide_sums", lambda *a: (sum(hide_sums(*a)), a[1]))
    assert looks_uniform(view()[1].tobytes()) == is_protected


@protected
@each_protocol
def test_ciphertexts_of_zero_look_uniform(view, is_protected, monkeypatch):
    if not is_protected:
        zeroed(monkeypatch, "ternary", float)
    _, ciphertexts = view()[2]
    assert looks_uniform(ciphertexts.tobytes()) == is_protected


@protected
@each_protocol
def test_ciphertexts_carry_noise(view, is_protected, monkeypatch):
    """Without it c_0·a_1 = c_1·a_0, and linear algebra gives the secret."""
    if not is_protected:
        zeroed(monkeypatch, "noise", np.int64)
    seed, c = view()[2]
    a = [rlwe.public_polynomial(seed, block) for block in (0, 1)]
    is_linear = np.array_equal(oracle.ring_product(c[0], a[1]), oracle.ring_product(c[1], a[0]))
    assert is_linear != is_protected


def packed_zeros():
    zeros = np.zeros((16, 20, 30), np.int64)
    return Run(
        "exact product",
        lambda s: exact_product.encrypt(s, zeros, 20),
        lambda s: exact_product.evaluate(s, zeros, 20),
    )


@protected
@pytest.mark.parametrize("step", ["ciphertexts", "reply polynomials"])
def test_packed_zeros_travel_as_uniform_words(step, is_protected, monkeypatch):
    if not is_protected:
        zeroed(monkeypatch, "ternary", float)
    assert looks_uniform(packed_zeros().transcript.payload(step)) == is_protected


@protected
def test_the_encryptors_share_of_packed_zeros_looks_uniform(is_protected, monkeypatch):
    if not is_protected:
        hide_slots = Replies.hide_slots
        monkeypatch.setattr(Replies, "hide_slots", lambda *a: (sum(hide_slots(*a)), a[1]))
    tops = packed_zeros().shares[0] >> np.uint64(48)
    assert looks_uniform(tops.astype(np.uint16).tobytes()) == is_protected


@protected
def test_ciphertexts_do_not_show_the_table(is_protected, monkeypatch):
    if not is_protected:
        zeroed(monkeypatch, "ternary", float)
    sent = looked_up(TABLE).words("table ciphertexts")
    assert np.allclose(sent[1:, 0] / 2**35, [5, 7, 11]) != is_protected


@protected
def test_what_the_initiator_looks_up_is_uniform_on_and_off_the_match(is_protected, monkeypatch):
    if not is_protected:
        pads = Pads._hash
        monkeypatch.setattr(Pads, "_hash", lambda *a: pads(*a) & 0)
    share, decrypted = looked_up(TABLE).shares[0]
    for seen in (decrypted[MASK], decrypted[~MASK], share[MASK], (decrypted - share)[~MASK]):
        assert looks_uniform(seen.tobytes()) == is_protected
    entries = np.array([5, 7, 11, 0])[CODES]
    assert np.allclose(decrypted.view(np.int64) / 2**35, entries, atol=1e-6) != is_protected


def test_each_lot_of_columns_has_secrets_and_masks_of_its_own():
    def encryptor(session):
        end = bin_sums.ColumnHolder(session, [2], 8)
        return [end.share(np.ones((WIDTH, N)), product.COUNTS, "") for _ in range(2)]

    def evaluator(session):
        end = bin_sums.BinHolder(session, codes_of(session, 2), N, 8, "")
        return [end.share(WIDTH, product.COUNTS) for _ in range(2)]

    run = Run("bin sums", encryptor, evaluator)
    ours, theirs = run.shares
    first, second = run.words("ciphertexts").reshape(2, -1)
    assert looks_uniform((first - second).tobytes())
    assert looks_uniform((theirs[0] - theirs[1]).raw.tobytes())
    assert (ours[1] + theirs[1]).raw / 2**36 == pytest.approx(np.full((2, WIDTH), N / 4))
