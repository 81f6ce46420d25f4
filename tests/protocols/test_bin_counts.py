import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from parties import protocol

from fedscreen.config.limits import MAX_ROWS
from fedscreen.protocols import bin_counts
from fedscreen.protocols.bin_counts import BinShape, Packing
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.store.scratch import store


@given(st.integers(1, 40), st.integers(300, MAX_ROWS), st.floats(0, 1), st.integers(0, 50_000))
def test_counts_at_both_ends_of_their_range_are_packed_and_come_back(groups, rows, part, margin):
    most = max(int(rows * part), 1)
    packing = Packing.cheapest(groups, rows, most, margin)
    counts = np.random.default_rng(0).choice([-margin, 0, most + margin], (groups, 30))
    assert np.array_equal(packing.unpack(packing.pack(counts)), counts)


def test_twelve_months_against_a_long_file_take_under_four_bytes_a_group():
    packing = Packing.cheapest(28, 20_400_000, 100_000, 60)
    assert packing.columns * packing.word_bytes / 28 <= 3.5


@pytest.mark.parametrize("word_bytes", [4, 5, 6, 7, 8])
def test_counts_are_exact_with_every_row_in_one_bin(word_bytes, monkeypatch):
    positions = 20_000
    rng = np.random.default_rng(0)
    codes = np.array([np.zeros(positions), rng.integers(0, 9, positions)], np.uint8)
    at = np.sort(rng.choice(positions, 900, replace=False))
    groups = rng.random((7, 900)) < [[1], [0], [1], [0.5], [0.1], [0.9], [1]]
    noise = rng.integers(-60, 61, (2, 7, 9))
    packing = Packing(7, positions, margin=60, count_bits=10, word_bytes=word_bytes)
    shape = BinShape("cuts", ("value",) * 9, (None,) * 9, (False,) * 9)
    errors = []
    nearest_whole = bin_counts.nearest_whole

    def recording(arithmetic, sums):
        errors.append(sums.raw.copy())
        return nearest_whole(arithmetic, sums)

    monkeypatch.setattr(bin_counts, "nearest_whole", recording)

    def initiator(session):
        filled = np.where(np.isin(np.arange(positions), at), 0, -1)
        rows = RowOrder.of(session.workers.scratch, [filled])
        return bin_counts.initiate(session, packing, rows, groups, 2)[0]

    def participant(session):
        features = [(shape, store(session.workers.scratch, column)) for column in codes]
        bin_counts.participate(session, packing, features, list(noise))

    opened, _ = protocol(initiator, participant)
    exact = groups.astype(int) @ (codes[:, at, None] == np.arange(9))
    assert np.array_equal([table for _, table in opened], exact + noise)
    in_units = (sum(errors) - packing.pack(np.hstack(exact))).view(np.int64)
    assert in_units.std() < 2**packing.fixed.x_bits / 4 / 9
