import numpy as np
import pytest
from oracle import looks_uniform
from parties import Transcript, protocol

from fedscreen.crypto.reply import Replies
from fedscreen.crypto.ring import N
from fedscreen.errors import FedscreenError
from fedscreen.link.steps import Step
from fedscreen.mpc import product

SHARE = Step("share", "participant", "a rounded share")


def opened(x, y, use=product.CORRELATIONS, transcript=None):
    return protocol(
        lambda s: product.multiply(s, x, len(y), use).take(s, SHARE),
        lambda s: product.multiply(s, y, len(x), use).give(s, SHARE),
        transcript,
    )[0]


def hard_columns(rows):
    rng, at = np.random.default_rng(rows), np.arange(rows)
    columns = np.array(
        [
            at % 10 == 0,
            np.sort(rng.standard_normal(rows)),
            np.cos(2 * np.pi * at / 64) + at % 2,
            rng.standard_cauchy(rows),
            np.exp(3 * rng.standard_normal(rows)),
        ],
        float,
    )
    columns -= columns.mean(axis=1, keepdims=True)
    return columns / np.linalg.norm(columns, axis=1, keepdims=True)


@pytest.mark.parametrize("rows", [3, N - 1, N, N + 1, 2 * N, 63 * N, 63 * N + 1, 1_100_000])
@pytest.mark.thorough_after(7)
def test_error_bound_on_hard_columns_and_at_block_edges(rows):
    x = hard_columns(rows)
    assert np.abs(opened(x, x) - x @ x.T).max() < 5e-9


@pytest.mark.parametrize(
    ("ours", "theirs", "encryptor"), [(2, 300, "initiator"), (4, 3, "participant")]
)
def test_the_narrower_side_encrypts_at_eight_bytes_a_value(ours, theirs, encryptor):
    rng, transcript = np.random.default_rng(0), Transcript()
    x, y = (rng.standard_normal((width, 2 * N)) / 100 for width in (ours, theirs))
    assert np.abs(opened(x, y, transcript=transcript) - x @ y.T).max() < 5e-9
    assert len(transcript.payload("ciphertexts", encryptor)) == 8 * min(ours, theirs) * 3 * N


def test_later_lots_need_no_polynomials_and_have_secrets_and_masks_of_their_own():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((6, N)) / 70
    y = rng.standard_normal((300, N)) / 70
    lots = [x, x, x[:1]]
    transcript = Transcript()

    def encryptor(session):
        end = product.Encrypting(session, len(y), product.CORRELATIONS)
        return [end.share(lot, "").unopened for lot in lots]

    def evaluator(session):
        end = product.Evaluating(session, y, product.CORRELATIONS)
        return [end.share(len(lot), "").unopened.transpose() for lot in lots]

    ours, theirs = protocol(encryptor, evaluator, transcript)
    for lot, our, their in zip(lots, ours, theirs, strict=True):
        assert np.abs((our + their).raw.view(np.int64) / 2**our.bits - lot @ y.T).max() < 5e-9
    assert len(transcript.payload("reply polynomials")) == 8 * len(y) * N
    sent = np.frombuffer(transcript.payload("ciphertexts"), np.uint64).reshape(-1, N)
    assert looks_uniform((sent[:12] - sent[12:24]).tobytes())
    assert looks_uniform((theirs[0] - theirs[1]).raw.tobytes())


def test_counts_are_exact():
    rng = np.random.default_rng(0)
    x, y = (
        rng.random((3, 300_000)) < [[0], [0.5], [1]],
        rng.random((4, 300_000)) < [[0], [0.1], [0.9], [1]],
    )
    ours, theirs = protocol(
        lambda session: product.encrypt(session, x, len(y), product.COUNTS).unopened,
        lambda session: product.evaluate(session, y, len(x), product.COUNTS).unopened.transpose(),
    )
    counts = np.rint((ours + theirs).raw.view(np.int64) / 2**ours.bits)
    assert np.array_equal(counts, x.astype(int) @ y.T.astype(int))


@pytest.mark.parametrize(("x_scale", "y_scale"), [(1.1, 1), (1, 1.1), (np.nan, 1), (1, np.nan)])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_column_out_of_range_is_an_error_not_an_overflow(x_scale, y_scale):
    x = hard_columns(1000)
    with pytest.raises(FedscreenError, match="range"):
        opened(x * x_scale, x * y_scale)


def test_a_block_computed_twice_gives_the_same_bytes():
    x, seed, key, use = hard_columns(2 * N), b"s" * 32, b"k" * 32, product.CORRELATIONS
    whole = product._encrypt(seed, key, x, range(3), use)[0]
    assert np.array_equal(product._encrypt(seed, key, x, range(2, 3), use)[0], whole[2:])
    first = product._evaluate(Replies(seed, key, range(5)), x, range(3), whole, use, True)
    second = product._evaluate(Replies(seed, key, range(5)), x, range(3), whole, use, True)
    assert np.array_equal(first[1], second[1])
    assert np.array_equal(first[2], second[2])


def test_a_share_with_no_rounding_cannot_be_given():
    x = hard_columns(10)
    with pytest.raises(ValueError, match="no rounding"):
        opened(x, x, product.FixedPoint(x_bits=32, y_bits=29, y_norm=2**30))


def test_a_chunk_that_holds_only_block_zero(monkeypatch):
    monkeypatch.setattr(product, "_CHUNK_POLYNOMIALS", 5)
    x = hard_columns(N + 1)
    assert np.abs(opened(x, x) - x @ x.T).max() < 5e-9
