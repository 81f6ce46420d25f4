"""Private alignment of IDs, with one tag for each of the participant's.

This is the oblivious function of KKRT (Kolesnikov, Kumaresan, Rosulek, Trieu, CCS 2016) over a
key-value store (`crypto.okvs`). Both sides split their ID digests into partitions by a keyed hash.
In each partition:

1. The initiator fills a table D in which each of its IDs looks up its own pseudorandom code.
2. OT extension gives it a random table T, and the participant Q = T ⊕ (D ∧ s), for its secret s.
3. The participant's tag for an ID is a hash of Q[ID] ⊕ (code ∧ s). That is T[ID] if the initiator
   holds the ID, and otherwise hides behind at least 128 bits of s.
4. It sends the tags in sorted order, among random padding, and that is the common order of rows.

Every partition has the same public size. The initiator learns which of its IDs the participant
has. The participant learns nothing, unless it is then told.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from fedscreen.arrays import KEY_RECORD, Bytes, Ints, Words
from fedscreen.crypto import kkrt, okvs
from fedscreen.crypto.extension import ReceiverKeys, SenderKeys
from fedscreen.crypto.kkrt import CODE_WORDS
from fedscreen.crypto.randomness import Stream, derive, fresh_key
from fedscreen.errors import FedscreenError, ProtocolError
from fedscreen.link.steps import Step
from fedscreen.mpc import transfers
from fedscreen.mpc.session import Session
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.store.scratch import fetch, store

ANY_MATCH = ("hidden-match", "covered-ids", "matched-ids")
CODE_CORRECTIONS = Step("code corrections", "initiator", "its table of codes, under a pad")
TAGS = Step("tags", "participant", "a tag for each ID, among padding", opens=ANY_MATCH)
MATCHED_ROWS = Step("matched rows", "initiator", "which rows matched", opens=("matched-ids",))

PARTITION_IDS = 1 << 17  # a table of 11 MB for one task
_CACHED_IDS = 1 << 12  # tagged at a time, so that the work stays in the processor's cache
_STAGE = "Aligning IDs"
_Slices = list[tuple[Path, int, int]]  # where one partition's records start and stop in each file


@dataclass(frozen=True)
class _Plan:
    seed: bytes
    partitions: int
    initiator_ids: int  # in a partition, at most
    participant_ids: int
    scratch: Path

    @classmethod
    def of(cls, seed: bytes, initiator_ids: int, participant_ids: int, scratch: Path) -> "_Plan":
        partitions = -(-max(initiator_ids, participant_ids) // PARTITION_IDS)
        return cls(
            seed=seed,
            partitions=partitions,
            initiator_ids=kkrt.padded_size(initiator_ids, partitions),
            participant_ids=kkrt.padded_size(participant_ids, partitions),
            scratch=scratch,
        )

    @property
    def table_rows(self) -> int:
        return okvs.size(self.initiator_ids)

    @property
    def tag_bytes(self) -> int:
        return kkrt.tag_bytes(self.partitions * self.initiator_ids * self.participant_ids)

    @property
    def packed_bytes(self) -> int:
        return kkrt.packed_size(self.participant_ids, self.tag_bytes)


def align(session: Session, records: Sequence[Path], ours: int, theirs: int) -> RowOrder:
    """`records` are files of KEY_RECORD; `ours` and `theirs` count the IDs."""
    counts = (ours, theirs) if session.initiating else (theirs, ours)
    plan = _Plan.of(session.next_seed("alignment"), *counts, session.workers.scratch)
    session.observer.progress(_STAGE, 0, 2 * plan.partitions)
    files = list(session.workers.map(_split, ((plan, path) for path in records)))
    slices = [[(path, *spans[p]) for path, spans in files] for p in range(plan.partitions)]
    placed = (_initiate if session.initiating else _participate)(session, plan, slices)
    return RowOrder.of(plan.scratch, (fetch(path, np.int64) for path in placed))


def tell_match(session: Session, row_order: RowOrder) -> RowOrder:
    """The initiator says which positions matched, and both sides keep only those."""
    filled = fetch(row_order.mask, bool)
    rows = row_order.rows()
    if session.initiating:
        session.channel.send_array(MATCHED_ROWS, np.packbits(filled))
    else:
        bits = session.channel.receive_array(MATCHED_ROWS, (-(-len(filled) // 8),), np.uint8)
        matched = np.unpackbits(bits, count=len(filled)).view(bool)
        if np.any(matched & ~filled):
            raise ProtocolError("a row of padding was said to match")
        rows = rows[matched[filled]]
    return RowOrder.of(session.workers.scratch, [rows])


def positions(initiator_ids: int, participant_ids: int) -> int:
    """The length of the common order: the participant's IDs and its padding."""
    plan = _Plan.of(b"", initiator_ids, participant_ids, Path())
    return plan.partitions * plan.participant_ids


def traffic(initiator_ids: int, participant_ids: int) -> int:
    """The bytes of `align`."""
    plan = _Plan.of(b"", initiator_ids, participant_ids, Path())
    return plan.partitions * (8 * CODE_WORDS * plan.table_rows + plan.packed_bytes)


def _initiate(session: Session, plan: _Plan, slices: list[_Slices]) -> list[Path]:
    """For each partition, a file of our row at each position, or -1."""
    channel = session.channel
    keys = transfers.start_receiver(session, 64 * CODE_WORDS)
    ours = []
    tasks = ((plan, keys, index, part) for index, part in enumerate(slices))
    for corrections, tags, rows in session.workers.map(_encode, tasks):
        channel.send_array(CODE_CORRECTIONS, corrections)
        ours.append((tags, rows))
        session.observer.progress(_STAGE, len(ours), 2 * plan.partitions)

    shape = (plan.packed_bytes,)
    placed = []
    comparisons = ((plan, *own, channel.receive_array(TAGS, shape, np.uint8)) for own in ours)
    for rows in session.workers.map(_compare, comparisons):
        placed.append(rows)
        session.observer.progress(_STAGE, plan.partitions + len(placed), 2 * plan.partitions)
    return placed


def _participate(session: Session, plan: _Plan, slices: list[_Slices]) -> list[Path]:
    """As `_initiate`."""
    channel = session.channel
    keys = transfers.start_sender(session, 64 * CODE_WORDS)
    secret = fresh_key()
    shape = (plan.table_rows, CODE_WORDS)
    tasks = (
        (plan, keys, secret, index, part, channel.receive_array(CODE_CORRECTIONS, shape, "<u8"))
        for index, part in enumerate(slices)
    )
    ours = []
    for tagged in session.workers.map(_tag, tasks):
        ours.append(tagged)
        session.observer.progress(_STAGE, len(ours), 2 * plan.partitions)
    for done, (tags, _) in enumerate(ours, 1):
        channel.send_array(TAGS, fetch(tags, np.uint8))
        session.observer.progress(_STAGE, plan.partitions + done, 2 * plan.partitions)
    return [rows for _, rows in ours]


def _split(plan: _Plan, path: Path) -> tuple[Path, list[tuple[int, int]]]:
    """Sort a file of records by partition, and say where each partition lies in it."""
    records = fetch(path, KEY_RECORD)
    partition = kkrt.partition_of(plan.seed, records["digest"], plan.partitions).astype(np.uint16)
    edges = np.cumsum([0, *np.bincount(partition, minlength=plan.partitions)]).tolist()
    ordered = records.take(np.argsort(partition, kind="stable"), axis=0)
    return store(plan.scratch, ordered), list(pairwise(edges))


def _gather(slices: _Slices, room: int) -> tuple[Words, Ints]:
    parts = [fetch(path, KEY_RECORD, start, stop - start) for path, start, stop in slices]
    records = np.concatenate(parts)
    if len(records) > room:
        raise FedscreenError("A partition of IDs overflowed, a rare chance. Run the job again.")
    return records["digest"].copy(), records["row"].copy()


def _tags(plan: _Plan, digests: Words, table: Words, secret: Words | None = None) -> Bytes:
    """The initiator's from T; or with the secret s, the participant's from Q."""
    lookup = okvs.Lookup(table)
    picks = okvs.picks(plan.seed, digests, plan.table_rows)
    tags = np.empty((len(digests), plan.tag_bytes), np.uint8)
    for start in range(0, len(digests), _CACHED_IDS):
        some = slice(start, start + _CACHED_IDS)
        values = lookup(picks[some])
        if secret is not None:
            values ^= kkrt.codes(plan.seed, digests[some]) & secret
        tags[some] = kkrt.tags(plan.seed, digests[some, 0], values, plan.tag_bytes)
    return tags


def _encode(
    plan: _Plan, keys: ReceiverKeys, index: int, slices: _Slices
) -> tuple[Words, Path, Path]:
    """Steps 1 and 2: the corrections to send, and files of the initiator's tags and rows."""
    digests, rows = _gather(slices, plan.initiator_ids)
    picks = okvs.picks(plan.seed, digests, plan.table_rows)
    table, corrections = keys.rows(index, plan.table_rows)
    corrections ^= okvs.encode(picks, kkrt.codes(plan.seed, digests), plan.table_rows)
    return corrections, store(plan.scratch, _tags(plan, digests, table)), store(plan.scratch, rows)


def _tag(
    plan: _Plan, keys: SenderKeys, secret: bytes, index: int, slices: _Slices, corrections: Words
) -> tuple[Path, Path]:
    """Steps 3 and 4: files of the participant's packed tags, and of its rows in their order."""
    digests, rows = _gather(slices, plan.participant_ids)
    padding = plan.participant_ids - len(rows)
    digests = np.concatenate([digests, Stream(derive(secret, "padding"), index).words(padding, 2)])
    table = keys.rows(index, plan.table_rows)
    table ^= corrections & keys.secret
    order, packed = kkrt.sort_and_pack(_tags(plan, digests, table, keys.secret))
    rows = np.concatenate([rows, np.full(padding, -1)])
    return store(plan.scratch, packed), store(plan.scratch, rows[order])


def _compare(plan: _Plan, tags: Path, rows: Path, packed: Bytes) -> Path:
    """A file of the initiator's row for each of the participant's tags, or -1."""
    ours = fetch(tags, np.uint8).reshape(-1, plan.tag_bytes)
    partner = kkrt.find(ours, kkrt.unpack(packed, plan.participant_ids, plan.tag_bytes))
    if np.bincount(partner[partner >= 0], minlength=1).max() > 1:
        raise ProtocolError("one ID matched twice")
    return store(plan.scratch, np.append(fetch(rows, np.int64), -1)[partner])
