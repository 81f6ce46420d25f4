"""`--match cover`: the participant goes on with only the people in hash buckets that are named.

A bucket is the top bits of a digest of the person alone. With a date in it, someone covered in
every month would be a customer. The digest has no key and buckets nest, so a customer has the same
people beside them in every job and with every partner, and jobs cannot be intersected.

The participant learns the buckets, and can test any ID against them. The initiator learns how many
of the participant's rows and people are in them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta

from fedscreen.arrays import KEY_RECORD, Ints, Words
from fedscreen.config.limits import MAX_ROWS
from fedscreen.link.channel import Message
from fedscreen.link.steps import Step
from fedscreen.mpc.session import Session
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.store.scratch import fetch, store

COVERED_BUCKETS = Step(
    "covered buckets", "initiator", "the hash buckets of its people", opens=("covered-ids",)
)


class ParticipantCovered(Message, frozen=True):
    """How much of its file lies in the named buckets."""

    opens = ("covered-ids",)

    rows: Annotated[int, Meta(ge=0, le=MAX_ROWS)]
    people: Annotated[int, Meta(ge=0, le=MAX_ROWS)]


@dataclass(frozen=True)
class People:
    """A side's keys, and whose each is."""

    records: Sequence[Path]  # files of KEY_RECORD
    words: Sequence[Path]  # for each record, the digest of its person


def bucket_bits(initiator_people: int, participant_people: int, cover: int) -> int:
    """The narrowest buckets that hold `cover` of the participant's people for each other one."""
    wanted = cover * initiator_people
    bits = 0
    while covered_share(initiator_people, bits + 1) * participant_people >= wanted:
        bits += 1
    return bits


def covered_share(initiator_people: int, bits: int) -> float:
    """The expected share of the 2^bits buckets that so many people fill."""
    return -math.expm1(initiator_people * math.log1p(-(2.0**-bits))) if bits else 1.0


def initiate(session: Session, people: People, bits: int) -> ParticipantCovered:
    """Name the buckets that hold our people."""
    named = np.zeros(1 << bits, bool)
    for buckets in session.workers.map(_buckets, ((path, bits) for path in people.words)):
        named[buckets] = True
    session.channel.send_array(COVERED_BUCKETS, np.packbits(named))
    return session.channel.receive(ParticipantCovered)


def participate(session: Session, people: People, bits: int) -> tuple[People, ParticipantCovered]:
    """Our people in the named buckets, whose count the initiator is told."""
    workers = session.workers
    packed = session.channel.receive_array(COVERED_BUCKETS, (-(-(1 << bits) // 8),), np.uint8)
    named = store(workers.scratch, packed)
    files = zip(people.records, people.words, strict=True)
    parts = list(workers.map(_inside, ((named, bits, *paths) for paths in files)))
    inside = People([records for records, _ in parts], [words for _, words in parts])
    rows = sum(path.stat().st_size for path in inside.records) // KEY_RECORD.itemsize
    told = ParticipantCovered(rows, workers.run(count, inside))
    session.channel.send(told)
    return inside, told


def count(people: People, among: RowOrder | None = None) -> int:
    """The distinct people, of all or of some rows."""
    words = np.concatenate([fetch(path, np.uint64) for path in people.words])
    if among is not None:
        rows = np.concatenate([fetch(path, KEY_RECORD)["row"] for path in people.records])
        words = words[np.isin(rows, among.rows())]
    words.sort()
    return len(words) - int(np.count_nonzero(words[1:] == words[:-1]))


def _buckets(path: Path, bits: int) -> Ints:
    words: Words = fetch(path, np.uint64)
    # In two shifts, as one by all 64 bits is undefined.
    return (words >> np.uint64(1) >> np.uint64(63 - bits)).view(np.int64)


def _inside(named: Path, bits: int, records: Path, words: Path) -> tuple[Path, Path]:
    buckets = _buckets(words, bits)
    is_inside = (fetch(named, np.uint8)[buckets >> 3] >> (7 - buckets % 8) & 1).astype(bool)
    kept_records = store(named.parent, fetch(records, KEY_RECORD)[is_inside])
    return kept_records, store(named.parent, fetch(words, np.uint64)[is_inside])
