"""What each side can read in `evaluate`. Each recovery works only with its rule off."""

import numpy as np
import pandas as pd
import pytest
from gain import BY_PART
from oracle import looks_uniform
from parties import Transcript, evaluate, protocol
from readings import assert_advantage
from scipy.special import expit
from test_hidden_privacy import BANKS, participants_view, send_the_bitmap
from test_privacy import zeroed

from fedscreen.crypto import rlwe
from fedscreen.crypto.randomness import Stream, derive
from fedscreen.crypto.ring import N
from fedscreen.errors import RefusedError
from fedscreen.features import gain, newton
from fedscreen.mpc import cell_product, product, weighted_sum
from fedscreen.protocols.gain import forward
from fedscreen.report.gains import leading
from fedscreen.store.scratch import fetch, store

protected = pytest.mark.parametrize("is_protected", [True, False])


@protected
@pytest.mark.thorough_after(1)
def test_the_participants_view_is_the_same_whoever_matched_and_is_held_out(
    is_protected, tmp_path, monkeypatch
):
    if not is_protected:
        send_the_bitmap(monkeypatch)
    no_held_bads = BANKS[0].assign(y=lambda t: np.where((t.id < 1000) & (t.id % 3 == 0), 0, t.y))
    banks = [
        bank.assign(part=bank.id % (3 + i % 2) == 0)
        for i, bank in enumerate([BANKS[0], BANKS[1], no_held_bads])
    ]
    jobs, views = zip(
        *(participants_view(b, tmp_path, "evaluate", holdout_where="part=true") for b in banks),
        strict=True,
    )
    first, second = (job.result.gain.models[-1].features for job in jobs[:2])
    assert first != second and isinstance(jobs[2].result, RefusedError)
    assert "held-out part of the match" in str(jobs[2].result)
    assert all(view == views[0] for view in views) == is_protected
    for step in (
        "ciphertexts",
        "table ciphertexts",
        "reply polynomials",
        "masked sums",
        "masked scores",
    ):
        assert looks_uniform(jobs[0].transcript.payload(step, "initiator")), step
    assert looks_uniform(jobs[0].transcript.payload("moved scores"))


def weighted(weight):
    """The transcript, the public seed, and each side's share of weight × 5."""
    transcript, column = Transcript(), np.full((1, N), 5 << 30, np.uint64)

    def initiator(session):
        (path,) = weighted_sum.initiate(
            session, column * np.uint64(0), np.array([[weight]], np.uint64), 8
        )
        return derive(session._seed, "weighted sum", 1), fetch(path, "<u8")

    (seed, ours), theirs = protocol(
        initiator, lambda s: fetch(weighted_sum.participate(s, column, 1, 8)[0], "<u8"), transcript
    )
    return transcript, seed, ours, theirs


@protected
def test_the_reply_does_not_confirm_a_guess_at_a_coefficient(is_protected, monkeypatch):
    if not is_protected:
        zeroed(monkeypatch, "ternary", float)
    transcript, seed, ours, theirs = weighted(77)
    reply = np.frombuffer(transcript.payload("masked scores"), np.uint64)[:N]
    assert looks_uniform((reply - 77 * rlwe.public_polynomial(seed, 1)).tobytes()) == is_protected
    assert (ours + theirs) / 2**30 == pytest.approx(77 * 5, abs=1e-4)


@protected
def test_the_participants_share_is_not_the_score(is_protected, monkeypatch):
    if not is_protected:
        words = Stream.words
        monkeypatch.setattr(
            Stream, "words", lambda s, *shape: words(s, *shape) * np.uint64(shape != (1, N))
        )
    assert looks_uniform(weighted(77)[3].tobytes()) == is_protected


@pytest.mark.parametrize("removed", [None, "ternary", "noise"])
def test_the_polynomials_of_the_cells_hide_who_is_in_them(removed, monkeypatch):
    if removed:
        zeroed(monkeypatch, "ternary", float)
    if removed == "noise":
        zeroed(monkeypatch, "noise", np.int64)
    codes, transcript = (np.arange(N) % 3).astype(np.uint8), Transcript()

    def encryptor(session):
        end = cell_product.Encryptor(session, [2], 8)
        return end._seed, [end.share(np.ones((1, N)), product.COUNTS, "") for _ in "12"]

    def evaluator(session):
        end = cell_product.Evaluator(
            session, [cell_product.Codes(store(session.workers.scratch, codes), 2)], N, 8, ""
        )
        return [end.share(1, product.COUNTS) for _ in "12"]

    (seed, ours), theirs = protocol(encryptor, evaluator, transcript)
    assert (np.array(ours) + theirs)[..., 0] / 2**36 == pytest.approx(np.array([[1366, 1365]] * 2))
    sent = np.frombuffer(transcript.payload("ciphertexts"), np.uint64).reshape(2, -1)
    assert removed or looks_uniform((sent[0] - sent[1]).tobytes()), "each lot has its own secrets"
    guess = rlwe.Evaluator(seed, b"k" * 32, (1, 1), 2**13)
    guess.absorb(range(1, 2), np.zeros((1, 1, N), np.uint64), (codes == 0)[None, None], 1)
    rest = np.frombuffer(transcript.payload("reply polynomials"), np.uint64)[:N] - guess.r()[0]
    assert (looks_uniform(rest.tobytes()), rest.any()) == (not removed, removed != "noise")


def flags_and_label(seed, rows, person, share=0.1):
    rng = np.random.default_rng(seed)
    flags = rng.random((3, rows)) < share
    flags[:, person] = np.roll([1, 0, seed % 2], seed)
    return flags, rng.random(rows) < expit(-1.8 + np.array([2.2, 2, 1.8]) @ flags)


@protected
def test_an_own_column_that_rests_on_three_people(is_protected, monkeypatch):
    """If two are known, what each flag changes in its coefficient is the third's flag."""
    if not is_protected:
        monkeypatch.setattr(gain, "_PEOPLE_IN_A_UNIT", 0)
    seen, changes = [], forward.Forward.changes

    def recorded(self, *arguments):
        found = changes(self, *arguments)
        seen.extend(found[1:2] if self._session.initiating else ())
        return found

    monkeypatch.setattr(forward.Forward, "changes", recorded)
    readings, truth, row = [], [], np.arange(2500)
    for seed in range(4):
        flags, y = flags_and_label(seed, 2500, 200)
        flags[:, 201:203], y[:203] = False, row[:203] % 2
        vendor = pd.DataFrame(flags.T * 1).add_prefix("f").assign(id=row)[200:]
        bank = {"id": row, "y": y, "s": row < 203, "part": np.where(row < 1700, "train", "test")}
        job = evaluate(bank, vendor, **BY_PART, sizes=[1, 2, 3])
        sizes = list(dict.fromkeys([len(leading(job.result).features), 1, 2, 3]))
        readings += [*-np.diff([0, *np.array(seen[-3:])[np.argsort(sizes)]])]
        truth += [flags[int(name[1]), 200] for name in job.result.gain.models[-1].features]
    assert_advantage(readings, truth, is_protected)


@protected
def test_an_own_column_that_is_the_label_for_all_but_one_person(is_protected, monkeypatch):
    """The slope is then that person's, so a flag enters if they carry it."""
    if not is_protected:
        monkeypatch.setattr(newton, "_MOST_RESIDUAL", 1)
    readings, truth, row = [], [], np.arange(6000)
    for seed in range(3):
        flags, y = flags_and_label(seed, 6000, 0, 0.012)
        y[0] = True
        bank = {
            "id": row,
            "y": y,
            "s": np.where(row < 5000, y & (row > 0), row % 2) * 1.0,
            "part": np.where(row < 5000, "train", "test"),
        }
        job = evaluate(
            bank,
            pd.DataFrame(flags.T * 1).add_prefix("f").assign(id=row),
            **BY_PART,
            sizes=1,
        )
        readings += [job[f"f{i}"].entry is not None for i in range(3)]
        truth += [*flags[:, 0]]
    assert_advantage(np.array(readings, float), truth, is_protected)


def test_two_own_columns_that_differ_in_one_person_adjust_as_one(monkeypatch):
    steps, prepare = [], newton.prepare
    monkeypatch.setattr(newton, "prepare", lambda *a: steps.append(prepare(*a)) or steps[-1])
    (flags, y), row = flags_and_label(0, 1500, 0), np.arange(1500)
    old = y ^ (row % 3 == 0)
    bank = {
        "id": row,
        "y": y,
        "old": old,
        "twin": old ^ (row == 0),
        "part": np.where(row < 1000, "train", "test"),
    }
    evaluate(bank, {"id": row, "f": flags[0]}, **BY_PART)
    assert np.count_nonzero(steps[0].peaks) == 2 and steps[0].peaks.max() < 0.1
