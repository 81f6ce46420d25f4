"""Private alignment of IDs by KKRT (Kolesnikov, Kumaresan, Rosulek, Trieu, CCS 2016).

Both sides split their ID digests into partitions by a keyed hash. In each partition:

1. The initiator cuckoo-hashes its digests into bins, and fills the empty bins with random codes.
2. OT extension gives it one pseudorandom value per bin, T_b, for that bin's ID and hash function.
   The participant can compute the value of any ID in any bin: q_b ⊕ (code ∧ s).
3. The participant shuffles its IDs among random padding and sends a row of three tags for each.
4. The initiator says which rows matched, but never by which tag: that would betray its other IDs.

Every partition has the same public size. The common row order is by partition and then by the
secret shuffle, so it says nothing about either file.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from fedscreen.crypto import kkrt
from fedscreen.crypto.extension import ReceiverKeys, SenderKeys
from fedscreen.crypto.kkrt import CODE_WORDS, HASHES
from fedscreen.crypto.randomness import Stream, derive, fresh_key
from fedscreen.model.arrays import KEY_RECORD, Bytes, Ints, Words
from fedscreen.model.errors import FedscreenError, ProtocolError
from fedscreen.mpc import transfers
from fedscreen.mpc.session import Session
from fedscreen.workers.scratch import fetch, new_path, store

PARTITION_IDS = 1 << 17
_Slices = list[tuple[Path, int, int]]


@dataclass(frozen=True)
class Matched:
    """This party's matched row numbers, in the common order."""

    path: Path
    count: int

    def rows(self) -> Ints:
        return fetch(self.path, np.int64)


@dataclass(frozen=True)
class _Plan:
    seed: bytes
    partitions: int
    initiator_ids: int  # in a partition, at most
    participant_ids: int
    scratch: Path

    @property
    def bins(self) -> int:
        return kkrt.bin_count(self.initiator_ids)

    def numbered(self, partition: int, bins: Ints) -> Words:
        """Bin numbers that no other partition uses."""
        return (bins + partition * self.bins).view(np.uint64)

    @property
    def tag_bytes(self) -> int:
        return kkrt.tag_bytes(self.partitions * self.initiator_ids * HASHES * self.participant_ids)


def align(session: Session, records: Sequence[Path], ours: int, theirs: int) -> Matched:
    """`records` are files of KEY_RECORD; `ours` and `theirs` count the IDs."""
    partitions = -(-max(ours, theirs) // PARTITION_IDS)
    counts = (ours, theirs) if session.initiating else (theirs, ours)
    first, second = (kkrt.padded_size(count, partitions) for count in counts)
    plan = _Plan(session.next_seed("alignment"), partitions, first, second, session.workers.scratch)
    session.observer.progress("Aligning IDs", 0, 2 * partitions)
    files = list(session.workers.map(_split, ((plan, path) for path in records)))
    slices = [[(path, *spans[p]) for path, spans in files] for p in range(partitions)]
    matched, count = new_path(plan.scratch), 0
    with matched.open("wb") as file:
        for rows in (_initiate if session.initiating else _participate)(session, plan, slices):
            file.write(fetch(rows, np.int64).data)
            count += rows.stat().st_size // 8
    return Matched(matched, count)


def _initiate(session: Session, plan: _Plan, slices: list[_Slices]) -> list[Path]:
    channel, workers, progress = session.channel, session.workers, session.observer.progress
    keys, secret = transfers.start_receiver(session, 64 * CODE_WORDS), fresh_key()
    ours = []
    tasks = ((plan, keys, secret, index, part) for index, part in enumerate(slices))
    for corrections, tags, rows in workers.map(_encode, tasks):
        channel.send_array("code corrections", corrections)
        ours.append((tags, rows))
        progress("Aligning IDs", len(ours), 2 * plan.partitions)

    shape = (plan.participant_ids, HASHES, plan.tag_bytes)
    comparisons = ((plan, *own, channel.receive_array("tags", shape, np.uint8)) for own in ours)
    hits, matched = [], []
    for hit, rows in workers.map(_compare, comparisons):
        hits.append(hit)
        matched.append(rows)
        progress("Aligning IDs", plan.partitions + len(hits), 2 * plan.partitions)
    channel.send_array("matched rows", np.stack(hits))
    return matched


def _participate(session: Session, plan: _Plan, slices: list[_Slices]) -> list[Path]:
    channel, workers, progress = session.channel, session.workers, session.observer.progress
    keys, secret = transfers.start_sender(session, 64 * CODE_WORDS), fresh_key()
    shape = (plan.bins, CODE_WORDS)
    tasks = (
        (plan, keys, secret, index, part, channel.receive_array("code corrections", shape, "<u8"))
        for index, part in enumerate(slices)
    )
    ours = []
    for tagged in workers.map(_tag, tasks):
        ours.append(tagged)
        progress("Aligning IDs", len(ours), 2 * plan.partitions)
    for done, (tags, _) in enumerate(ours, 1):
        channel.send_array("tags", fetch(tags, np.uint8).reshape(-1, HASHES, plan.tag_bytes))
        progress("Aligning IDs", plan.partitions + done, 2 * plan.partitions)

    shape = (plan.partitions, -(-plan.participant_ids // 8))
    hits = channel.receive_array("matched rows", shape, np.uint8)
    picks = ((plan, rows, hit) for (_, rows), hit in zip(ours, hits, strict=True))
    return list(workers.map(_pick, picks))


def _split(plan: _Plan, path: Path) -> tuple[Path, list[tuple[int, int]]]:
    """Sort a file of records by partition, and say where each partition lies in it."""
    records = fetch(path, KEY_RECORD)
    homes = kkrt.partition_of(plan.seed, records["digest"], plan.partitions).astype(np.uint16)
    edges = np.cumsum([0, *np.bincount(homes, minlength=plan.partitions)]).tolist()
    ordered = records.take(np.argsort(homes, kind="stable"), axis=0)
    return store(plan.scratch, ordered), list(pairwise(edges))


def _gather(slices: _Slices, room: int) -> tuple[Words, Ints]:
    parts = [fetch(path, KEY_RECORD, start, stop - start) for path, start, stop in slices]
    records = np.concatenate(parts)
    if len(records) > room:
        raise FedscreenError("A partition of IDs overflowed, a rare chance. Run the job again.")
    return records["digest"].copy(), records["row"].copy()


def _encode(
    plan: _Plan, keys: ReceiverKeys, secret: bytes, index: int, slices: _Slices
) -> tuple[Words, Path, Path]:
    digests, rows = _gather(slices, plan.initiator_ids)
    stream = Stream(derive(secret, "cuckoo table"), index)
    candidates = np.stack([kkrt.positions(plan.seed, digests, h, plan.bins) for h in range(HASHES)])
    which = kkrt.cuckoo(candidates, plan.bins, stream)
    bins = candidates[which, np.arange(len(rows))]
    codes = stream.words(plan.bins, CODE_WORDS)
    for h in range(HASHES):
        placed = np.flatnonzero(which == h)
        code = kkrt.codes(plan.seed, digests.take(placed, axis=0), h)
        codes.view("V64")[bins[placed], 0] = code.view("V64")[:, 0]
    values, corrections = keys.rows(index, plan.bins)
    corrections ^= codes
    tags = kkrt.tags(
        plan.seed, plan.numbered(index, bins), values.take(bins, axis=0), plan.tag_bytes
    )
    return corrections, store(plan.scratch, tags), store(plan.scratch, rows)


def _tag(
    plan: _Plan, keys: SenderKeys, secret: bytes, index: int, slices: _Slices, corrections: Words
) -> tuple[Path, Path]:
    digests, rows = _gather(slices, plan.participant_ids)
    stream = Stream(derive(secret, "shuffle and padding"), index)
    padding = plan.participant_ids - len(rows)
    order = stream.permutation(plan.participant_ids)
    digests = np.concatenate([digests, stream.words(padding, 2)]).take(order, axis=0)
    rows = np.concatenate([rows, np.full(padding, -1)])[order]
    q = keys.rows(index, plan.bins)
    q ^= corrections & keys.secret
    tags = np.empty((len(rows), HASHES), f"V{plan.tag_bytes}")
    for h in range(HASHES):
        bins = kkrt.positions(plan.seed, digests, h, plan.bins)
        values = kkrt.codes(plan.seed, digests, h)
        values &= keys.secret
        values ^= q.take(bins, axis=0)
        hashed = kkrt.tags(plan.seed, plan.numbered(index, bins), values, plan.tag_bytes)
        tags[:, h] = hashed.view(tags.dtype)[:, 0]
    return store(plan.scratch, tags), store(plan.scratch, rows)


def _compare(plan: _Plan, tags: Path, rows: Path, theirs: Bytes) -> tuple[Bytes, Path]:
    ours = fetch(tags, np.uint8).reshape(-1, plan.tag_bytes)
    found = kkrt.find(ours, theirs.reshape(-1, plan.tag_bytes)).reshape(-1, HASHES)
    partner = np.maximum.reduce(list(found.T))
    hit = partner >= 0
    if np.bincount(partner[hit], minlength=1).max() > 1:
        raise ProtocolError("one ID matched twice")
    return np.packbits(hit), store(plan.scratch, fetch(rows, np.int64)[partner[hit]])


def _pick(plan: _Plan, rows: Path, hits: Bytes) -> Path:
    picked = fetch(rows, np.int64)[np.unpackbits(hits, count=plan.participant_ids).view(bool)]
    if (picked < 0).any():
        raise ProtocolError("a row of padding was said to match")
    return store(plan.scratch, picked)
