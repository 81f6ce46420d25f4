"""What each side can read in the join. Each reading works only with its protection removed."""

import queue

import numpy as np
import pytest
from dealing import private
from gain import BY_PART
from joining import always_join
from oracle import looks_uniform
from parties import Transcript, protocol
from views import BANKS, participants_view, protected

from fedscreen.crypto import cuckoo
from fedscreen.crypto.extension import ReceiverKeys
from fedscreen.crypto.one_of_many import Chooser, Sender
from fedscreen.crypto.pads import Pads
from fedscreen.crypto.randomness import Stream
from fedscreen.mpc import join, narrowing, pair_lookup, transfers
from fedscreen.mpc.bin_sums import Codes
from fedscreen.mpc.join import JoinSizes
from fedscreen.protocols import bin_counts
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix import joined_matrix
from fedscreen.store.scratch import fetch, store

SIZES = JoinSizes(positions=6_400, most_rows=300, columns=8)
CODES = np.random.default_rng(0).integers(0, 2, (8, SIZES.positions), np.uint8)
WANTED = np.arange(7, SIZES.positions, 22)
ROWS = CODES.T.copy().view(np.uint64)[:, 0]  # as the join packs fields of eight bits
TABLE = np.arange(32 * 32).reshape(32, 32)
XS, YS = np.random.default_rng(1).integers(0, 32, (2, 3_000), np.uint8)


def joined(transcript):
    """The initiator's share of each wanted row, of which half are then narrowed to."""

    def party(session):
        if session.initiating:
            ours = join.initiate(session, SIZES, [256] * 8, WANTED)
        else:
            files = [Codes(store(session.workers.scratch, column), 256) for column in CODES]
            ours = join.participate(session, SIZES, files)
        rows = private(session, WANTED[::2])
        list(narrowing.to_rows(session, ours, rows, 150))
        return fetch(ours.files[0], np.uint64)[ours.buckets]

    return protocol(party, transcript=transcript)[0]


def looked_up(transcript):
    return protocol(
        lambda session: pair_lookup.initiate(session, TABLE, XS, ""),
        lambda session: pair_lookup.participate(session, 32, YS, ""),
        transcript,
    )


def without_pads(monkeypatch):
    pads = Pads._hash
    monkeypatch.setattr(Pads, "_hash", lambda *a: pads(*a) & 0)


def with_one_key_for_all_messages(monkeypatch):
    offsets = Sender.offsets
    monkeypatch.setattr(Sender, "offsets", lambda *a: offsets(*a) & 0)


@pytest.fixture
def seen(monkeypatch):
    """What the chooser knows: its choices and keys, and the public layouts and pads."""
    known = {}
    choose = Chooser.choose
    options = join._options
    numbered = Pads.numbered

    def choosing(self, batch, choices):
        sent, known["keys"] = choose(self, batch, choices)
        known["choices"] = choices
        return sent, known["keys"]

    def with_section(section, *rest):
        known["buckets"] = section.buckets(range(SIZES.positions))
        return options(section, *rest)

    def with_pads(self, *rest):
        known["pads"] = self
        return numbered(self, *rest)

    monkeypatch.setattr(Chooser, "choose", choosing)
    monkeypatch.setattr(join, "_options", with_section)
    monkeypatch.setattr(Pads, "numbered", with_pads)
    return known


@pytest.mark.parametrize("remove", [None, without_pads, with_one_key_for_all_messages])
def test_a_buckets_key_opens_no_second_row(remove, seen, monkeypatch):
    """Two rows of a bucket have one mask, so the pair would show how their bins differ."""
    if remove:
        remove(monkeypatch)
    transcript = Transcript()
    joined(transcript)
    wire = np.frombuffer(transcript.payload("joined rows"), np.uint64)
    buckets = seen["buckets"].ravel()
    tried = wire ^ seen["pads"].chosen(seen["keys"][buckets], 0)[:, 0]
    order = np.argsort(buckets, kind="stable").reshape(SIZES.buckets, -1)
    differences = np.bitwise_xor.reduce(tried[order[:, :2]], axis=1)
    truth = np.bitwise_xor.reduce(np.tile(ROWS, 3)[order[:, :2]], axis=1)
    assert np.mean(differences == truth) > 0.5 if remove else not np.any(differences == truth)
    assert looks_uniform(differences.tobytes()) == (remove is None)


@protected
def test_the_row_that_a_key_opens_is_masked(is_protected, monkeypatch):
    if not is_protected:
        monkeypatch.setattr(join, "_fresh_masks", lambda *shape: np.zeros(shape, np.uint64))
    shares = joined(Transcript())
    assert np.mean(shares == ROWS[WANTED]) == (0 if is_protected else 1)
    assert looks_uniform(shares.tobytes()) == is_protected


@protected
@pytest.mark.parametrize(("run", "chooser"), [(joined, "initiator"), (looked_up, "participant")])
def test_choices_travel_under_pads(run, chooser, is_protected, seen, monkeypatch):
    if not is_protected:
        choose = Chooser.choose

        def bare(self, batch, choices):
            sent, keys = choose(self, batch, choices)
            return sent ^ self.base.rows(batch, len(choices))[1], keys

        monkeypatch.setattr(Chooser, "choose", bare)
    transcript = Transcript()
    run(transcript)
    shape = [len(seen["choices"]), 4]
    (sent,) = (m["data"] for m in transcript.messages(chooser) if m.get("shape") == shape)
    bits = np.unpackbits(np.frombuffer(sent, np.uint8), bitorder="little").reshape(-1, 256)
    read = bits[:, 2 ** np.arange(8)] @ 2 ** np.arange(8)
    assert (np.mean(read == seen["choices"]) < 0.02) == is_protected


@protected
def test_narrowing_does_not_show_the_participants_shares(is_protected, monkeypatch):
    """They are zeros here, so that only the pads stand between them and the link."""
    monkeypatch.setattr(join, "_fresh_masks", lambda *shape: np.zeros(shape, np.uint64))
    if not is_protected:
        without_pads(monkeypatch)
    transcript = Transcript()
    joined(transcript)
    assert looks_uniform(transcript.payload("moved rows")) == is_protected


@pytest.mark.parametrize("remove", [None, without_pads, with_one_key_for_all_messages])
def test_a_pairs_key_opens_no_second_entry(remove, seen, monkeypatch):
    """A row has one mask, so two entries would show a difference in WOE, and so the labels."""
    if remove:
        remove(monkeypatch)
    transcript = Transcript()
    looked_up(transcript)
    wire = np.frombuffer(transcript.payload("padded entries"), np.uint16)
    tried = wire ^ seen["pads"].chosen(seen["keys"].repeat(32, axis=0), 0)[:, 0].astype(np.uint16)
    steps = np.diff(tried.reshape(-1, 32))
    assert (np.mean(steps == 1) < 0.001) == looks_uniform(steps.tobytes()) == (remove is None)


@protected
def test_the_entry_that_a_key_opens_is_masked(is_protected, monkeypatch):
    if not is_protected:
        monkeypatch.setattr(pair_lookup, "_fresh_masks", lambda count: np.zeros(count, np.uint16))
    _, theirs = looked_up(Transcript())
    assert (np.mean(theirs == TABLE[XS, YS]) < 0.002) == is_protected
    assert looks_uniform(theirs.tobytes()) == is_protected


@protected
def test_no_error_of_encryption_opens_with_the_counts(is_protected, monkeypatch):
    """The initiator knows each row's error, so their sum in a bin would test who is in it."""
    if not is_protected:
        monkeypatch.setattr(bin_counts, "nearest_whole", lambda _, sums: sums)
    packing = bin_counts.Packing.cheapest(2, SIZES.positions, len(WANTED), 0)
    shape = bin_counts.BinShape("cuts", ("value",) * 2, (None,) * 2, (False,) * 2)
    opened = []
    unpack = bin_counts.Packing.unpack
    monkeypatch.setattr(bin_counts.Packing, "unpack", lambda *a: opened.append(a[1]) or unpack(*a))

    def initiator(session):
        filled = np.where(np.isin(np.arange(SIZES.positions), WANTED), 0, -1)
        rows = RowOrder.of(session.workers.scratch, [filled])
        bin_counts.initiate(session, packing, rows, np.ones((2, len(WANTED)), bool), 8)

    def participant(session):
        features = [(shape, store(session.workers.scratch, column)) for column in CODES]
        bin_counts.participate(session, packing, features, [np.zeros((2, 2))] * 8)

    protocol(initiator, participant)
    assert (opened[0] % 2**packing.fixed.x_bits).any() != is_protected


def score_only_those_that_entered(monkeypatch):
    """With no padding to the number of rounds."""
    values = joined_matrix.JoinedShares.values
    entered = queue.Queue()

    def unpadded(self, session, rows, tables, _):
        if session.initiating:
            entered.put(len(tables))
        count = len(tables) if session.initiating else entered.get(timeout=60)
        return values(self, session, rows, tables, count)

    monkeypatch.setattr(joined_matrix.JoinedShares, "values", unpadded)


@pytest.mark.parametrize(
    ("name", "is_protected"), [("evaluate", True), ("evaluate", False), ("screen", True)]
)
@pytest.mark.thorough_after(1)
def test_the_participants_view_is_the_same_whoever_matched_passed_and_is_held_out(
    name, is_protected, tmp_path, monkeypatch
):
    always_join(monkeypatch)
    options = {"exclude": ["part"]} if name == "screen" else BY_PART
    if not is_protected:
        score_only_those_that_entered(monkeypatch)
    banks = [
        bank.assign(part=np.where(bank.id % (3 + i) == 0, "test", "train"))
        for i, bank in enumerate(BANKS[:2])
    ]
    jobs, views = zip(
        *(participants_view(bank, tmp_path, name, **options) for bank in banks), strict=True
    )
    for trait in (lambda job: job.result.matched_rows, lambda job: str(job.values("reason"))):
        assert len(set(map(trait, jobs))) == 2
    assert (views[0] == views[1]) == is_protected
    assert jobs[0].transcript.payload("joined rows")
    for step in ("masked choices", "padded entries", "ciphertexts"):
        assert looks_uniform(jobs[0].transcript.payload(step, "initiator")), step


def one_batch_number(monkeypatch):
    for side, name in ((Chooser, "choose"), (Sender, "keys")):
        method = getattr(side, name)
        monkeypatch.setattr(side, name, lambda self, _, rest, method=method: method(self, 0, rest))


def one_mask_for_all_sections(monkeypatch):
    monkeypatch.setattr(join, "_fresh_masks", lambda *shape: Stream(bytes(32)).words(*shape))


def one_mask_for_all_lookups(monkeypatch):
    fixed = Stream(bytes(32)).bytes(1 << 20).view(np.uint16)
    monkeypatch.setattr(pair_lookup, "_fresh_masks", lambda count: fixed[:count])


def one_set_of_pads(monkeypatch):
    monkeypatch.setattr(transfers, "new_pads", lambda _, *rest: Pads(bytes(32), *rest))


@pytest.mark.parametrize(
    ("reuse", "repeated"),
    [
        (None, set()),
        (one_batch_number, {"batches"}),
        (one_mask_for_all_sections, {"masks"}),
        (one_mask_for_all_lookups, {"masks"}),
        (one_set_of_pads, {"tweaks"}),
    ],
)
def test_nothing_serves_twice_across_sections_and_chunks(reuse, repeated, monkeypatch):
    monkeypatch.setattr(cuckoo, "MOST_WANTED", 150)
    monkeypatch.setattr(join, "_TASK_BYTES", 1)
    monkeypatch.setattr(pair_lookup, "_TASK_ENTRIES", 1 << 14)
    if reuse:
        reuse(monkeypatch)
    used = {"batches": [], "masks": [], "tweaks": []}

    def record(owner, name, kind, uses):
        function = getattr(owner, name)

        def recording(*arguments):
            found = function(*arguments)
            used[kind].extend(uses(found, *arguments))
            return found

        monkeypatch.setattr(owner, name, recording)

    def of_messages(_, pads, keys, first):
        return [(pads.seed, number) for number in range(first, first + len(keys))]

    record(ReceiverKeys, "rows", "batches", lambda _, base, batch, count: [(base.zeros[0], batch)])
    for module in (join, pair_lookup):
        record(module, "_fresh_masks", "masks", lambda masks, *_: [masks.tobytes()[:16]])
    record(Pads, "chosen", "tweaks", of_messages)
    sizes = JoinSizes(SIZES.positions, SIZES.most_rows, SIZES.columns)

    def initiator(session):
        join.initiate(session, sizes, [2], WANTED)
        for _ in range(2):
            pair_lookup.initiate(session, TABLE, XS, "")

    def participant(session):
        join.participate(session, sizes, [Codes(store(session.workers.scratch, CODES[0]), 2)])
        for _ in range(2):
            pair_lookup.participate(session, 32, YS, "")

    protocol(initiator, participant)
    assert len(used["batches"]) == 2 + 2 * 6 and len(used["masks"]) == 2 + 2
    assert len(used["tweaks"]) == 3 * SIZES.positions + 2 * 32 * len(XS)
    assert {kind for kind, uses in used.items() if len(set(uses)) < len(uses)} == repeated
