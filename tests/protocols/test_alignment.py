import hashlib

import numpy as np
import pytest
from parties import Transcript, protocol

from fedscreen.crypto import kkrt
from fedscreen.errors import FedscreenError
from fedscreen.protocols.match import alignment
from fedscreen.store.scratch import store


def aligned(ours, theirs, transcript=None):
    """Each side's matched IDs, in its idea of the common order."""

    def party(ids, other):
        digests = b"".join(hashlib.sha256(str(i).encode()).digest()[:16] for i in ids)
        rows = np.arange(len(ids), dtype=np.uint64)
        records = np.column_stack([np.frombuffer(digests, np.uint64).reshape(-1, 2), rows])

        def run(session):
            files = [store(session.workers.scratch, part) for part in np.array_split(records, 3)]
            row_order = alignment.align(session, files, len(ids), len(other))
            return np.array(ids)[alignment.tell_match(session, row_order).rows()]

        return run

    return [ids.tolist() for ids in protocol(party(ours, theirs), party(theirs, ours), transcript)]


@pytest.mark.parametrize("partition", [1 << 17, 3000])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (range(1), range(1)),
        (range(100), range(100, 200)),
        (range(20_000), range(5_000, 23_000)),
        (range(3), range(20_000)),
        (range(20_000), range(19_998, 20_002)),
    ],
)
def test_both_get_exactly_the_common_ids_in_one_order(ours, theirs, partition, monkeypatch):
    monkeypatch.setattr(alignment, "PARTITION_IDS", partition)
    first, second = aligned(ours, theirs)
    assert first == second
    assert sorted(first) == sorted(set(ours) & set(theirs))


@pytest.mark.parametrize("is_shuffled", [True, False])
def test_the_common_order_says_nothing_of_either_file(is_shuffled, monkeypatch):
    if not is_shuffled:
        pack = kkrt.sort_and_pack
        monkeypatch.setattr(kkrt, "sort_and_pack", lambda t: (np.arange(len(t)), pack(t)[1]))
    order = aligned(range(5000), range(5000))[1]
    assert (abs(np.corrcoef(order, range(5000))[0, 1]) < 0.06) == is_shuffled


def test_message_sizes_depend_on_the_two_counts_alone(monkeypatch):
    monkeypatch.setattr(alignment, "PARTITION_IDS", 1000)
    sizes = []
    for start in (0, 2500, 9000):
        transcript = Transcript()
        aligned(range(5000), range(start, start + 4000), transcript)
        sizes.append(sorted((sender, len(frame)) for sender, frame in transcript.frames))
    assert sizes[0] == sizes[1] == sizes[2]


def test_each_id_costs_the_participant_one_tag():
    transcript = Transcript()
    aligned(range(1000), range(100_000), transcript)
    assert len(transcript.payload("tags")) < 7.3 * 100_000


def test_an_overfull_partition_is_an_error_and_drops_no_id(monkeypatch):
    monkeypatch.setattr(alignment, "PARTITION_IDS", 1000)
    monkeypatch.setattr(kkrt, "padded_size", lambda ids, partitions: ids // partitions)
    with pytest.raises(FedscreenError, match="overflowed"):
        aligned(range(5000), range(5000))
