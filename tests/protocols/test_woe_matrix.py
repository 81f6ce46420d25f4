import numpy as np
import pytest
from dealing import private
from parties import protocol

from fedscreen.mpc import bin_sums
from fedscreen.mpc.join import JoinSizes
from fedscreen.protocols.bin_counts import REPLY_BYTES
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix import woe_builders
from fedscreen.protocols.matrix.layout import Layout
from fedscreen.protocols.matrix.woe_matrix import VIF_ERROR
from fedscreen.protocols.matrix.woe_tables import OwnColumns, WoeTable
from fedscreen.store.scratch import store


def errors(builder, codes, entries, at, own):
    """The worst entry's, for tables of entries and own columns over the matched positions `at`."""
    features, positions = codes.shape
    bins = entries.shape[1]
    tables = {
        f: WoeTable(woes, np.ones((2, bins)), 1, np.arange(bins), len(at))
        for f, woes in enumerate(entries)
    }
    layout = Layout({-1: len(own)}, dict.fromkeys(tables, 1))

    def share(session):
        scratch = session.workers.scratch
        if session.initiating:
            end = bin_sums.ColumnHolder(session, [bins] * features, REPLY_BYTES)
        else:
            files = [bin_sums.Codes(store(scratch, some), bins) for some in codes]
            end = bin_sums.BinHolder(session, files, positions, REPLY_BYTES, "")
        rows = RowOrder.of(scratch, [np.where(np.isin(np.arange(positions), at), 0, -1)])
        ours = OwnColumns(tables=tables, matched=rows, rows=rows, multiplied=rows, columns=own)
        found = builder.share(session, end, private(session, ours), layout, layout)
        return found.cross, found.corner

    ours, theirs = protocol(share)
    opened = np.hstack([a.opened_with(b._residues) for a, b in zip(ours, theirs, strict=True)])
    columns = np.take_along_axis(entries, codes[:, at], 1)
    worst = np.abs(opened - columns @ np.vstack([own, columns]).T).max()
    return worst, builder.error(tables.values())


def unit_tables(entries, codes):
    return entries / np.linalg.norm(np.take_along_axis(entries, codes, 1), axis=1)[:, None]


def test_the_matrix_on_woe_keeps_its_error_when_few_of_many_match():
    """The unmatched crowd into the one bin that the match hardly has."""
    rng, positions, matched = np.random.default_rng(0), 150_000, 300
    codes = np.zeros((3, positions), np.uint8)
    codes[:, 10:matched] = rng.integers(1, 5, (3, matched - 10))
    entries = rng.standard_normal((3, 5)) + np.array([5, 0, 0, 0, 0])
    entries = np.rint(unit_tables(entries, codes[:, :matched]) * 2**26) / 2**26
    by_lookup, _ = woe_builders.for_vif(JoinSizes(positions, matched, 3))
    own = np.full((1, matched), matched**-0.5)
    assert errors(by_lookup, codes, entries, np.arange(matched), own)[0] < VIF_ERROR


@pytest.mark.parametrize(("matched", "carriers"), [(2_000, 700), (100_000, 30)])
@pytest.mark.thorough_after(1)
def test_after_a_join_it_keeps_the_stated_error_for_the_rounded_woe(matched, carriers):
    rng = np.random.default_rng(0)
    positions = 3 * matched
    at = np.sort(rng.choice(positions, matched, replace=False))
    codes = rng.integers(0, 4, (3, positions), np.uint8)
    codes[0] = np.isin(np.arange(positions), at[:carriers])
    whole = rng.integers(-5_000, 5_000, (3, 4))
    whole[0, 0] = 5
    whole[:, 1] = 2**14 - 1
    own = rng.standard_normal((2, matched))
    own /= np.linalg.norm(own, axis=1)[:, None]
    _, by_join = woe_builders.for_vif(JoinSizes(positions, matched, 3))
    worst, stated = errors(by_join, codes, unit_tables(whole, codes[:, at]), at, own)
    assert worst < stated < (3e-8 if carriers > 30 else 2e-7)
