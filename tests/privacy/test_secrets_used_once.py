"""In a whole job, no pad's tweak and no reply's secret serves twice."""

from collections import defaultdict

import numpy as np
import pytest
from dealing import compute, private
from oracle import looks_uniform
from parties import Transcript, evaluate, normal, screen
from views import protected

from fedscreen.crypto.pads import Pads
from fedscreen.crypto.reply import Replies
from fedscreen.crypto.ring import N
from fedscreen.mpc import lookup, masked_gram, product, transfers, weighted_sum
from fedscreen.mpc.compaction import move_to_top
from fedscreen.mpc.picking import Choice
from fedscreen.mpc.shares import Shared
from fedscreen.mpc.words import WordShares


def two_blocks_in_two_chunks(job, monkeypatch):
    monkeypatch.setattr(lookup, "_CHUNK_ROWS", N)
    monkeypatch.setattr(product, "_CHUNK_POLYNOMIALS", 1)
    monkeypatch.setattr(weighted_sum, "_CHUNK_POLYNOMIALS", 1)
    ours = normal("a", N + 1)
    theirs = normal("b c", N + 1)
    if job == "evaluate":
        evaluate(ours | {"y": ours["a"] + theirs["b"] > 0}, theirs, label="y", exact=False)
    else:
        screen(ours, theirs | {"t": np.resize(["x", "y", "z"], N + 1)})


@pytest.mark.parametrize(
    ("job", "is_protected"), [("evaluate", True), ("screen", True), ("screen", False)]
)
def test_no_tweak_repeats_under_one_key_and_no_reply_number(job, is_protected, monkeypatch):
    if not is_protected:
        monkeypatch.setattr(transfers, "new_pads", lambda _, *rest: Pads(bytes(32), *rest))
    tweaks = defaultdict(list)
    numbers = []
    real_tweaks = Pads._tweaks
    real_hide_r = Replies.hide_r

    def recorded_tweaks(self, first, count):
        found = real_tweaks(self, first, count)
        tweaks[self.seed, self.secret is None].append(found.ravel())
        return found

    def recorded_hide_r(self, *arguments, **options):
        numbers.extend((self.key, number) for number in self.numbers)
        return real_hide_r(self, *arguments, **options)

    class Unrecorded(Pads):
        _tweaks = real_tweaks

    def kept(keys, pads, block, real=masked_gram._kept):
        """The sender works out its own share a second time, and sends nothing under it."""
        return real(keys, Unrecorded(**vars(pads)), block)

    monkeypatch.setattr(masked_gram, "_kept", kept)
    monkeypatch.setattr(Pads, "_tweaks", recorded_tweaks)
    monkeypatch.setattr(Replies, "hide_r", recorded_hide_r)
    two_blocks_in_two_chunks(job, monkeypatch)
    by_key = [np.concatenate(parts) for parts in tweaks.values()]
    assert all(len(np.unique(used)) == len(used) for used in by_key) == is_protected
    assert len(set(numbers)) == len(numbers) > 20


@protected
def test_moved_and_picked_rows_travel_under_pads(is_protected, monkeypatch):
    if not is_protected:
        pads = Pads._hash
        monkeypatch.setattr(Pads, "_hash", lambda *a: pads(*a) & 0)
    transcript = Transcript()

    def operation(arithmetic):
        chosen = private(arithmetic.session, np.arange(50) > 40)
        move_to_top(arithmetic, WordShares.zeros(50, 20, bits=0), chosen, 9)
        Choice(arithmetic, private(arithmetic.session, 3), 50).pick(Shared.zeros(50, 40))

    compute(operation, transcript=transcript)
    for step in ("moved rows", "padded rows"):
        assert looks_uniform(transcript.payload(step)) == is_protected
