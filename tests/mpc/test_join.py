import numpy as np
import pytest
from dealing import private
from parties import Transcript, protocol
from scipy import stats

from fedscreen.config.limits import MAX_FEATURES, MAX_ROWS
from fedscreen.crypto import cuckoo
from fedscreen.errors import FedscreenError
from fedscreen.mpc import join, narrowing
from fedscreen.mpc.bin_sums import Codes
from fedscreen.mpc.join import JoinSizes
from fedscreen.mpc.narrowing import Among
from fedscreen.store.scratch import store


@pytest.mark.parametrize(
    ("positions", "most_rows", "matched", "bins", "section_rows"),
    [
        (5_001, 300, 300, [2, 30, 128, 1, 5] * 4, None),
        (90_001, 300, 1, [32, 33, 3], None),  # over 256 positions in a bucket
        (20_003, 2_000, 1_990, [30] * 13, 700),
        (100, 100, 100, [4, 4, 4], None),  # each position is its own bucket
        (2_003, 2_000, 1_990, [4, 4, 4], 700),
    ],
)
def test_the_chosen_fields_of_the_chosen_rows_are_shared(
    positions, most_rows, matched, bins, section_rows, monkeypatch
):
    monkeypatch.setattr(join, "_TASK_BYTES", 1 << 17)
    if section_rows:
        monkeypatch.setattr(cuckoo, "MOST_WANTED", section_rows)
    rng = np.random.default_rng(0)
    codes = np.array([rng.integers(0, count, positions) for count in bins], np.uint8)
    wanted = np.sort(np.append(rng.choice(positions - 1, matched - 1, False), positions - 1))
    some = wanted[::-3][::-1]
    sizes = JoinSizes(positions, most_rows, len(bins))
    others = range(1, len(bins))
    transcript = Transcript()

    def party(session):
        if session.initiating:
            joined = join.initiate(session, sizes, bins, wanted)
        else:
            files = [store(session.workers.scratch, column) for column in codes]
            joined = join.participate(session, sizes, list(map(Codes, files, bins)))
        is_last = private(session, np.equal(others, others[-1]))
        fields = [Among([0], 1, None), Among(others, 1, is_last)]
        slotted = narrowing.to_slots(session, joined, fields)
        rows = private(session, some)
        return list(narrowing.to_rows(session, slotted, rows, most_rows // 2))

    ours, theirs = protocol(party, transcript=transcript)
    found = [(a.shares ^ b.shares)[:, a.places] for a, b in zip(ours, theirs, strict=True)]
    assert len(found) == (3 if section_rows else 1)
    assert np.array_equal(np.hstack(found), codes[[0, -1]][:, some])
    widths = [join.width_of(count) for count in bins]
    expected = join.traffic(sizes, sum(widths))
    expected += narrowing.traffic(sizes, len(others), 1, max(widths), most_rows // 2)
    assert len(transcript.everything()) == pytest.approx(expected, rel=0.05, abs=80_000)


def test_a_section_with_too_many_rows_is_an_error(monkeypatch):
    monkeypatch.setattr(cuckoo, "MOST_WANTED", 1_000)
    with pytest.raises(FedscreenError, match="overflowed"):
        JoinSizes(100_000, 2_000, 1).spans(np.arange(2_000), 2_000)


@pytest.mark.parametrize("columns", [3, MAX_FEATURES])
@pytest.mark.parametrize(
    "rows", [300, 301, 512, 1_000, 4_999, 20_000, 2**17, 2**17 + 1, 10**6, MAX_ROWS // 2]
)
def test_no_row_lacks_a_place_but_once_in_2_to_the_40(rows, columns):
    sizes = JoinSizes(MAX_ROWS, rows, columns)
    sections = len(sizes.sections)
    share = len(sizes.sections[0]) / MAX_ROWS
    overflows = [stats.binom.sf(sizes.room(count), count, share) for count in (rows, rows // 5)]
    ties = np.exp(cuckoo.LAYOUTS * sizes.stripes * sizes.stripe**3 / 2**64)
    unmatched = ties * cuckoo.failure(sizes.room(rows), sizes.stripe)
    assert sections * (sum(overflows) + unmatched) < 2**-40
    assert sizes.buckets < (3.3 if rows < 4_999 else 1.65) * sizes.room(rows)
