import numpy as np
from parties import protocol

from fedscreen.crypto.ring import N
from fedscreen.mpc import (
    bin_sums,
    lookup,
)
from fedscreen.store.scratch import store


def test_the_shares_add_up_to_the_entries_within_the_stated_noise(monkeypatch):
    monkeypatch.setattr(lookup, "_CHUNK_ROWS", 2 * N)
    rng = np.random.default_rng(0)
    rows = 3 * N - 7
    tables = rng.integers(0, 2**63, (2, 3)).astype(np.uint64)
    codes = rng.integers(0, 4, (2, rows), np.uint8)  # a code of 3 is past the table
    mask = rng.random(rows) < 0.8

    def read(found):
        return np.array([found.on_match[:, :], found.on_all_rows[:, :]])

    def initiator(session):
        return read(lookup.initiate(session, mask[None], tables, lookup.WordBytes(), True))

    def participant(session):
        files = [bin_sums.Codes(store(session.workers.scratch, some), 3) for some in codes]
        return read(lookup.participate(session, files, rows, lookup.WordBytes(), True))

    entries = np.take_along_axis(np.pad(tables, ((0, 0), (0, 1))), codes, axis=1)
    masked, unmasked = sum(protocol(initiator, participant))
    errors = (masked - entries * mask).view(np.int64)
    assert not errors[:, ~mask].any() and 250 < errors[:, mask].std() < 336
    assert 250 < (unmasked - entries).view(np.int64).std() < 336
