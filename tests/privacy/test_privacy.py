"""What really crosses the link. Each check also runs with its protection removed, and must fail."""

import hashlib

import numpy as np
import pytest
from oracle import looks_uniform
from parties import attempt, normal, screen
from views import protected, zeroed

from fedscreen.crypto import extension, garbling, kkrt, randomness, residues
from fedscreen.crypto.pads import Pads
from fedscreen.crypto.randomness import derive
from fedscreen.crypto.ring import N

IDS = [f"person-{row:07}" for row in range(600)]


def digests(ids):
    return [hashlib.blake2s(i.encode(), digest_size=16, person=b"fedscrID").digest() for i in ids]


def holds_any(haystack, needles):
    """Whether the first eight bytes of any needle stand anywhere in the haystack."""
    wanted = np.frombuffer(b"".join(needle[:8] for needle in needles), np.uint64)
    views = (np.frombuffer(haystack, np.uint64, (len(haystack) - at) // 8, at) for at in range(8))
    return any(np.isin(view, wanted).any() for view in views)


@pytest.mark.parametrize("method", ["sealed", "open", "regression"])
@pytest.mark.thorough_after(1)
def test_no_id_digest_or_value_is_in_the_transcript(method):
    ours, theirs = normal("a b"), normal("c d")
    wire = screen(ours, theirs, method=method).transcript.everything()
    needles = [i.encode()[-8:] for i in IDS] + digests(IDS)
    for name in ("md5", "sha1", "sha256"):
        hashes = [hashlib.new(name, i.encode()) for i in IDS]
        needles += [h.digest() for h in hashes] + [h.hexdigest().encode() for h in hashes]
    for values in (ours | theirs).values():
        needles += [value.tobytes()[::order] for value in values for order in (1, -1)]
        needles += [repr(float(value)).encode() for value in values]
    assert not holds_any(wire, needles)
    assert holds_any(wire[:999] + digests(IDS)[7] + wire[999:], needles)


@protected
def test_the_code_of_a_guessed_id_cannot_be_found(is_protected, monkeypatch):
    if not is_protected:
        monkeypatch.setattr(extension, "_expand", lambda keys, _, n: np.zeros((n, 8), np.uint64))
        monkeypatch.setattr(kkrt, "find", lambda ours, theirs: np.full(len(theirs), -1))

    transcript = attempt("screen", normal("a"), normal("b"), method="open").transcript
    first, second = (
        transcript.messages(role)[0]["contribution"] for role in ("initiator", "participant")
    )
    seed = derive(derive(first, "public seed", second), "alignment", 1)
    guessed = np.frombuffer(b"".join(digests(IDS)), np.uint64).reshape(-1, 2)
    codes = [code.tobytes() for code in kkrt.codes(seed, guessed)]
    assert holds_any(transcript.payload("code corrections"), codes) != is_protected
    assert looks_uniform(transcript.payload("tags")[-3600:])


@protected
def test_ciphertexts_do_not_show_their_values(is_protected, monkeypatch):
    if not is_protected:
        zeroed(monkeypatch, "ternary", float)
    ours = {"a": np.random.default_rng(0).exponential(size=600)}
    wire = screen(ours, normal("b c"), method="open").transcript.payload("ciphertexts")
    values = np.frombuffer(wire, np.int64)[3 * N :][:600] / 2**32
    standardised = (ours["a"] - ours["a"].mean()) / ours["a"].std() / 600**0.5
    assert np.allclose(np.sort(values), np.sort(standardised), atol=1e-6) != is_protected


def test_an_opened_share_has_lost_its_low_bits():
    wire = screen(normal("a b c"), normal("d e f"), method="open").transcript
    assert np.frombuffer(wire.payload("rounded correlations"), np.uint64).max() < 2 ** (64 - 31)


@protected
def test_two_runs_differ(is_protected, real_secrets, monkeypatch):
    if not is_protected:
        monkeypatch.setattr(randomness, "urandom", lambda size: b"\1" * size)
    first, second = (screen(normal("a"), normal("b"), method="open").transcript for _ in "12")
    for step in ("base replies", "code corrections", "tags", "ciphertexts", "masked sums"):
        assert (first.payload(step) != second.payload(step)) == is_protected


def residues_look_uniform(transcript, step):
    pieces = [m["data"] for m in transcript.messages() if m.get("step") == step]
    values = np.hstack([np.frombuffer(piece, np.uint8).reshape(16, -1) for piece in pieces])
    for row, modulus in zip(values, residues.MODULI, strict=True):
        counts, mean = np.bincount(row, minlength=modulus), len(row) / modulus
        if ((counts - mean) ** 2).sum() / mean > modulus + 7 * (2 * modulus) ** 0.5:
            return False
    return True


@protected
def test_values_opened_under_the_triple_hide_the_sweep(is_protected, monkeypatch):
    if not is_protected:
        monkeypatch.setattr(residues, "uniform", lambda *shape: np.zeros((16, *shape), np.int64))
    transcript = screen(normal("a b c"), normal("d e f")).transcript
    halves = [
        np.hstack(
            [
                np.frombuffer(m["data"], np.uint8).reshape(16, -1)
                for m in transcript.messages(role)
                if m.get("step") == "masked values"
            ]
        )
        for role in ("initiator", "participant")
    ]
    opened = residues.join(residues.reduce(halves[0].astype(int) + halves[1]))
    assert (min(min(v, residues.M - v) for v in opened) > 2**100) == is_protected


@protected
def test_transfers_hide_the_factors(is_protected, monkeypatch):
    if not is_protected:
        pads = Pads._hash
        monkeypatch.setattr(Pads, "_hash", lambda *a: pads(*a) & 0)
    transcript = attempt("screen", normal("a b c d"), normal("e f g h")).transcript
    assert looks_uniform(transcript.payload("masked choices"))
    assert residues_look_uniform(transcript, "pad corrections") == is_protected


@protected
def test_garbled_gates_hide_the_participants_bits(is_protected, monkeypatch):
    """The participant's labels are public zeros, so only the hash stands between a gate and Δ."""
    if not is_protected:
        monkeypatch.setattr(garbling.Gates, "_hash", lambda self, labels: labels * np.uint64(0))
    transcript = attempt("screen", normal("a b"), normal("c d")).transcript
    assert looks_uniform(transcript.payload("match size")) == is_protected


def test_errors_cross_the_link_as_a_bare_code():

    job = attempt("screen", normal("a"), normal("b"), keep="secret_name")
    assert "secret_name" in str(job.result)
    assert job.transcript.messages("initiator")[-1] == {
        "type": "Abort",
        "cause": "input",
        "outputs": [],
    }
