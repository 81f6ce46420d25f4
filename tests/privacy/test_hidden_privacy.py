"""What each side can read of the other under a hidden or covered match."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest
from oracle import looks_uniform
from parties import attempt, normal, repeated, screen
from views import BANKS, participants_view, protected, send_the_bitmap

from fedscreen.crypto.pads import accept, offer
from fedscreen.errors import RefusedError
from fedscreen.mpc import comparison, masked_gram, row_transfers
from fedscreen.protocols.bin_counts import Packing
from fedscreen.protocols.vif import elimination
from fedscreen.report.jobs import sentences


@pytest.mark.parametrize(
    ("values", "count", "leak"),
    [
        ("woe", 2, None),
        ("raw", 2, None),
        ("woe", 2, "bitmap"),
        ("woe", 3, None),
        ("raw", 3, None),
        ("raw", 2, "drop count"),
        ("woe", 2, "kept list"),
    ],
)
@pytest.mark.thorough_after(3)
def test_the_participants_view_is_the_same_whoever_the_customers_are(
    values, count, leak, tmp_path, monkeypatch
):
    if leak == "bitmap":
        send_the_bitmap(monkeypatch)
    if leak == "drop count":
        monkeypatch.setattr(elimination, "LEAST_ROUNDS", 1)
    banks = BANKS[:count]
    jobs, views = zip(
        *(
            participants_view(b, tmp_path, values=values, tell_kept=leak == "kept list")
            for b in banks
        ),
        strict=True,
    )
    for trait in (
        lambda job: job.result.matched_rows,
        lambda job: str(job.values("reason")),
        lambda job: str(job.values("df")),
    ):
        assert len(set(map(trait, jobs))) == len(jobs)
    assert len(jobs[0].steps) > len(jobs[1].steps)
    assert all(view == views[0] for view in views) == (leak is None)
    assert all(
        looks_uniform(jobs[0].transcript.payload(step, "initiator"))
        for step in ("masked choices", "ciphertexts", "code corrections")
    )


@pytest.mark.thorough
def test_a_refusal_that_depends_on_the_match_looks_like_any_other_job(tmp_path):
    few_bads = BANKS[0].assign(y=np.arange(2000) > 970)
    job, view = participants_view(few_bads, tmp_path)
    assert isinstance(job.result, RefusedError) and "29 bad" in str(job.result)
    assert view == participants_view(BANKS[0], tmp_path)[1]


@pytest.fixture
def opened(monkeypatch):
    """Every bit and count that opens to the initiator."""
    seen = []
    open_wires = comparison.Comparer.open
    unpack = Packing.unpack

    def opening(self, wires):
        bits = open_wires(self, wires)
        if bits is not None:
            seen.append((self._step, bits.tolist()))
        return bits

    def unpacking(self, words):
        counts = unpack(self, words)
        seen.append(("counts", counts.tolist()))
        return counts

    monkeypatch.setattr(comparison.Comparer, "open", opening)
    monkeypatch.setattr(Packing, "unpack", unpacking)
    return seen


@pytest.mark.parametrize("match", ["hidden", "shared"])
@pytest.mark.thorough_after(1)
def test_the_coverage_less_the_blanks_shows_no_small_count(match):
    theirs = {
        "coded": repeated((np.nan, 400), (-9, 3), (1, 200), (2, 197)),
        "text": repeated((None, 400), ("rare", 7), ("a", 200), ("b", 193)),
    }
    job = screen(
        {"y": [0, 1] * 400},
        theirs,
        label="y",
        special=-9,
        match=match,
        binning="quantile",
        values="raw",
    )
    for name in theirs:
        assert job[name].bins[-1].rows == round(800 * (1 - job[name].coverage))


@pytest.mark.thorough
def test_the_size_guard_does_not_show_how_many_matched():
    ours, theirs = normal(" ".join(f"x{i}" for i in range(66)), 1400), normal("b", 1400)
    told = []
    for matched in (300, 1400):
        ids = [*range(matched), *range(-1400, -matched)]
        job = screen(ours | {"id": ids}, theirs | {"id": range(1400)})
        told += [m for m in job.transcript.messages() if m["type"] == "InitiatorEntering"]
    assert told[0] == told[1]


@pytest.mark.parametrize("options", [{}, {"label": "y", "min_iv": 0}], ids=["raw", "woe"])
def test_flags_that_are_alike_only_in_the_match_get_one_digit(options):
    rng, place = np.random.default_rng(0), np.arange(12_000)
    f, g = (
        np.where(place < 6000, place < count, rng.random(12_000) < 0.02) for count in (126, 127)
    )
    job = screen({"y": (place[:6000] < 100) | (place[:6000] % 9 == 0)}, {"f": f, "g": g}, **options)
    assert job["f"].vif_digits == job["g"].vif_digits == 1


def test_without_bin_counts_no_count_opens(opened):
    seen = []
    for carriers in (20, 25):
        flag = repeated((1, carriers), (0, 600 - carriers), (1, 100 - carriers), (0, carriers))
        job = screen(
            normal("a"),
            {"flag": flag, "b": normal("b", 700)["b"]},
            policy={"allow": ["vif", "exact-counts"]},
        )
        assert job["flag"].not_assessed_code == "support"
        assert "noisy counts" not in job.transcript.kinds("participant")
        seen.append(opened.copy())
        opened.clear()
    assert seen[0] and seen[0] == seen[1]


@protected
def test_masked_rows_do_not_show_the_participants_values(is_protected, monkeypatch):
    if not is_protected:
        monkeypatch.setattr(masked_gram, "offer", lambda both, x: offer([p & 0 for p in both], x))
        monkeypatch.setattr(masked_gram, "accept", lambda pad, *rest: accept(pad & 0, *rest))
    theirs = normal("b")
    wire = screen(normal("a"), theirs).transcript.payload("masked rows")
    values = np.frombuffer(wire, np.int64).reshape(-1, 2)[:600, 0] / 2**34
    unit = (theirs["b"] - theirs["b"].mean()) / theirs["b"].std() / 600**0.5
    assert np.allclose(np.sort(values), np.sort(unit), atol=1e-6) != is_protected
    assert looks_uniform(wire) == is_protected


@protected
def test_the_choices_of_rows_do_not_show_the_mask(is_protected, monkeypatch):
    if not is_protected:
        choose = row_transfers._choose

        def bare(keys, mask, blocks):
            chosen, choices = choose(keys, mask, blocks)
            return chosen, choices ^ keys.rows(blocks.start, len(chosen))[1]

        monkeypatch.setattr(row_transfers, "_choose", bare)
    messages = attempt("screen", normal("a", 400), normal("b")).transcript.messages("initiator")
    (choices,) = (m["data"] for m in messages if m.get("shape") == [4096, 2])
    assert looks_uniform(choices) == is_protected


def covered(ours, theirs, **options):
    """The job, and the bucket that each named place stands for."""
    job = screen(ours, theirs, match="cover", **options)
    return job, np.unpackbits(np.frombuffer(job.transcript.payload("covered buckets"), np.uint8))


def bucket(key, count):
    digest = hashlib.blake2s(key.encode(), digest_size=16, person=b"fedscrID").digest()
    return int.from_bytes(digest[:8], "little") * count >> 64


@pytest.mark.thorough
def test_two_jobs_name_the_same_buckets_and_every_customer_matches():
    ids = [f"person-{row:07}" for row in range(50_000)]
    ours, theirs = normal("a") | {"id": [*ids[:500], *map(str, range(100))]}, normal("b", 50_000)
    first, named = covered(ours, theirs)
    second, again = covered(pd.DataFrame(ours | normal("c"))[::-1], normal("d", 49_000))
    _, narrower = covered(ours, theirs, cover=5)
    assert np.array_equal(named, again)
    assert np.array_equal(narrower.reshape(len(named), -1).any(axis=1), named)
    assert first.result.matched_rows == second.result.matched_rows == 500
    cover, inside = first.result.match.cover, named[[bucket(i, len(named)) for i in ids]].sum()
    assert (cover.covered, cover.participant, cover.matched) == (inside, 50_000, 500)
    assert 20 <= cover.ratio == inside / 600 < 40
    assert f"{500 / inside:.2%}, up from 1.00%" in " ".join(sentences(first.result))
    assert first.answered.disclosed[0] == "covered-ids"


@pytest.mark.parametrize("spell", ["2024-0{}-01".format, "20240{}".format])
@pytest.mark.thorough
def test_buckets_hold_a_person_in_every_month(spell):
    theirs = pd.DataFrame(
        {
            "month": [spell(1 + row % 4) for row in range(40_000)],
            "who": [f"p{row // 4}" for row in range(40_000)],
        }
    )
    ours = theirs[:4000:10].assign(a=normal("a", 400)["a"])
    job, named = covered(ours, theirs.assign(**normal("b", 40_000)), id=["month", "who"], cover=5)
    assert set(np.flatnonzero(named)) == {bucket(who, len(named)) for who in ours["who"]}
    (told,) = (m for m in job.transcript.messages() if m["type"] == "ParticipantCovered")
    assert (told["rows"], job.result.matched_rows) == (4 * told["people"], 400)
    assert job.result.match.cover.participant == 10_000


@pytest.mark.parametrize(
    ("match", "words"),
    [
        ("hidden", "Nothing of who"),
        ("cover", "A list of its own people"),
        ("shared", "Exactly which"),
    ],
)
@pytest.mark.thorough_after(1)
def test_the_audit_logs_say_what_the_participant_learnt(match, words, tmp_path):
    logs = tmp_path / "bank.jsonl", tmp_path / "vendor.jsonl"
    screen(normal("a"), normal("b"), match=match, audit_log=logs[0], peer={"audit_log": logs[1]})
    for line in (line for log in logs for line in log.read_text().splitlines()):
        entry = json.loads(line)
        assert entry["outcome"] == "asked" or entry["participant_learnt"][0].startswith(words)
