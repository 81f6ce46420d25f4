"""The lookup's transcript, and ways to read a person on WOE. Each works only with its rule off."""

import numpy as np
import oracle
import pandas as pd
import pytest
import scorecard
from oracle import looks_uniform
from parties import Transcript, protocol, screen
from readings import assert_advantage, drop_order, let_one_row_decide, show_every_digit
from views import protected, zeroed

from fedscreen.crypto import rlwe
from fedscreen.crypto.randomness import derive
from fedscreen.crypto.ring import N
from fedscreen.mpc import lookup, row_transfers
from fedscreen.store.scratch import store

TABLE = np.array([5, 7, 11], np.uint64) << np.uint64(35)
WHOLE = lookup.WordBytes()


def looked_up(codes, mask, table=TABLE):
    """The transcript, the public seed, and both parties' shares."""
    transcript = Transcript()

    def initiator(session):
        return derive(session._seed, "lookup", 1), lookup.initiate(
            session, mask[None], [table], WHOLE
        )[0][:, :][0]

    def participant(session):
        path = store(session.workers.scratch, codes.astype(np.uint8))
        return lookup.participate(session, mask[None], [path], [len(table)], WHOLE)[0][:, :][0]

    (seed, ours), theirs = protocol(initiator, participant, transcript)
    return transcript, seed, ours, theirs


def words(transcript, step):
    return np.frombuffer(transcript.payload(step), np.uint64).reshape(-1, N)


CODES, MASK = np.arange(N) % 4, np.arange(N) % 5 > 0


def test_the_shares_add_up_to_the_masked_entries_within_the_stated_noise():
    _, _, ours, theirs = looked_up(CODES, MASK)
    errors = (ours + theirs - np.append(TABLE, np.uint64(0))[CODES] * MASK).view(np.int64)
    assert not errors[~MASK].any() and 250 < errors[MASK].std() < 336


@protected
def test_ciphertexts_do_not_show_the_table(is_protected, monkeypatch):
    if not is_protected:
        zeroed(monkeypatch, "ternary", float)
    sent = words(looked_up(CODES, MASK)[0], "table ciphertexts")
    assert np.allclose(sent[1:, 0] / 2**35, [5, 7, 11]) != is_protected
    assert looks_uniform(sent.tobytes()) == is_protected


@protected
def test_ciphertexts_carry_noise(is_protected, monkeypatch):
    if not is_protected:
        zeroed(monkeypatch, "noise", np.int64)
    transcript, seed, *_ = looked_up(CODES, MASK, TABLE * np.uint64(0))
    c, a = words(transcript, "table ciphertexts"), [rlwe.public_polynomial(seed, i) for i in (0, 1)]
    assert (
        np.array_equal(oracle.ring_product(c[0], a[1]), oracle.ring_product(c[1], a[0]))
        != is_protected
    )


@protected
def test_the_reply_does_not_confirm_a_guess_at_the_bins(is_protected, monkeypatch):
    if not is_protected:
        zeroed(monkeypatch, "ternary", float)
    transcript, seed, *_ = looked_up(CODES, MASK)
    guess = sum(
        oracle.ring_product(rlwe.public_polynomial(seed, b + 1), b == CODES) for b in range(3)
    )
    assert looks_uniform((words(transcript, "masked lookups")[0] - guess).tobytes()) == is_protected


@protected
def test_the_reply_carries_noise(is_protected, monkeypatch):
    """Without it, dividing by the first public polynomial would test a guess."""
    zeroed(monkeypatch, "ternary", float)
    if not is_protected:
        zeroed(monkeypatch, "noise", np.int64)
    reply = words(looked_up(CODES * 0 + 3, MASK)[0], "masked lookups")[0]
    assert (9.5 < reply.view(np.int64).var() < 11.5) == is_protected


@protected
def test_what_the_initiator_decrypts_is_uniform_on_and_off_the_match(is_protected, monkeypatch):
    if not is_protected:
        pads = row_transfers.RowKeys.pads
        monkeypatch.setattr(
            row_transfers.RowKeys, "pads", lambda *a: [p * np.uint64(0) for p in pads(*a)]
        )
    seen, decrypt = [], rlwe.Encryptor.decrypt
    monkeypatch.setattr(rlwe.Encryptor, "decrypt", lambda *a: seen.append(decrypt(*a)) or seen[-1])
    _, _, ours, _ = looked_up(CODES, MASK)
    for view in (seen[0][0][MASK], seen[0][0][~MASK], ours[MASK], (seen[0][0] + ours)[~MASK]):
        assert looks_uniform(view.tobytes()) == is_protected
    assert (
        np.allclose(seen[0][0].view(np.int64) / 2**35, np.array([5, 7, 11, 0])[CODES], atol=1e-6)
        != is_protected
    )


def flags_and_label(rng, rows, count=16):
    """Rare flags, of which row 0 has every other one, and a label under which all of them pass."""
    flags = {f"f{i}": rng.permutation(rows) < rng.integers(40, 101) for i in range(count)}
    for i, flag in enumerate(flags.values()):
        flag[0] = i % 2
    return flags, 0.1 + 0.5 * np.any(list(flags.values()), axis=0)


ON_WOE = {"label": "y", "binning": "quantile", "min_iv": 0}


@protected
@pytest.mark.parametrize("holder", ["both sides", "the initiator"])
@pytest.mark.thorough_after(2)
def test_two_columns_that_differ_in_one_person(holder, is_protected, monkeypatch):
    """Together they add that person as a column, which raises the VIFs of their flags."""
    if not is_protected:
        show_every_digit(monkeypatch)
    readings, truth, rows = [], [], 6000
    for seed in range(3 if is_protected else 1):
        rng = np.random.default_rng(seed)
        (flags, risk), old = flags_and_label(rng, rows), rng.random(rows) < 0.5
        ours = {"y": rng.random(rows) < risk + 0.2 * old, "old": old}
        twin = {"twin": old ^ (np.arange(rows) == 0)}
        job = screen(
            *((ours, flags | twin) if holder == "both sides" else (ours | twin, flags)), **ON_WOE
        )
        assert len(job.steps) == 1
        readings += [job[name].vif / job[name].vif_final for name in flags]
        truth += [flag[0] for flag in flags.values()]
    assert_advantage(readings, truth, is_protected)


@protected
def test_two_of_the_participants_flags_that_differ_in_one_row(is_protected, monkeypatch):
    if not is_protected:
        show_every_digit(monkeypatch)
    named, runs, rows = 0, 5 if is_protected else 2, 3000
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        x, flag = (
            0.8 * rng.standard_normal((14, rows)) + 0.6 * rng.standard_normal(rows),
            rng.random(rows) < 0.1,
        )
        person, ours = (
            rng.choice(np.flatnonzero(~flag)),
            {f"x{i}": column for i, column in enumerate(x)},
        )
        label = x.mean(axis=0) + flag + rng.standard_normal(rows) > 1
        job = screen(
            ours | {"y": label}, {"f": flag, "g": flag | (np.arange(rows) == person)}, **ON_WOE
        )
        woes = np.array([scorecard.job_woes(job[name], pd.Series(v)) for name, v in ours.items()])
        unit = (woes.T - woes.mean(axis=1)) / woes.std(axis=1) / rows**0.5
        duals = np.linalg.solve(unit.T @ unit, unit.T).T
        patterns = duals**2 / (1 - (unit * duals).sum(axis=1, keepdims=True))
        rises = [job[name].vif - job[name].vif_final for name in ours]
        named += ((patterns - rises) ** 2).sum(axis=1).argmin() == person
    assert named == (0 if is_protected else runs)


@protected
def test_the_order_of_drops_among_pairs_that_each_differ_in_one_person(is_protected, monkeypatch):
    if not is_protected:
        let_one_row_decide(monkeypatch)
    rng, rows, people = np.random.default_rng(0), 4096, 6
    ours = {f"a{i}": np.arange(rows) >> i + 3 & 1 for i in range(people)}
    ours |= {f"b{i}": ours[f"a{i}"] ^ (np.arange(rows) == i) for i in range(people)}
    flag = (rng.random(rows) < 0.03) & (np.arange(rows) > 512)
    label = rng.random(rows) < 0.05 + 0.4 * flag + 0.04 * sum(ours.values())
    truth = np.arange(people) % 2 == 1
    jobs = [
        screen(ours | {"y": label}, {"flag": np.append(t, flag[people:])}, **ON_WOE)
        for t in (truth, ~truth)
    ]
    assert_advantage(
        [drop_order(job, i) for job in jobs for i in range(people)], [*truth, *~truth], is_protected
    )
