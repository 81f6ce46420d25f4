import numpy as np
from dealing import private
from parties import protocol

from fedscreen.mpc import bin_sums
from fedscreen.protocols.bin_counts import REPLY_BYTES
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix import woe_matrix
from fedscreen.protocols.matrix.layout import Layout
from fedscreen.protocols.matrix.woe_tables import WoeTable
from fedscreen.store.scratch import store


def test_the_matrix_on_woe_keeps_its_error_when_few_of_many_match():
    """The unmatched crowd into the one bin that the match hardly has."""
    rng, positions, matched = np.random.default_rng(0), 150_000, 300
    codes = np.zeros((3, positions), np.uint8)
    codes[:, 10:matched] = rng.integers(1, 5, (3, matched - 10))
    entries = rng.standard_normal((3, 5)) + np.array([5, 0, 0, 0, 0])
    entries /= np.linalg.norm(np.take_along_axis(entries, codes[:, :matched], 1), axis=1)[:, None]
    entries = np.rint(entries * 2**26) / 2**26
    tables = {
        f: WoeTable(woes, np.ones((2, 5)), 1, np.arange(5), matched)
        for f, woes in enumerate(entries)
    }
    layout, rows = Layout({}, dict.fromkeys(tables, 1)), np.arange(positions)

    def share(session):
        scratch = session.workers.scratch
        if session.initiating:
            end = bin_sums.ColumnHolder(session, [5] * 3, REPLY_BYTES)
        else:
            files = [bin_sums.Codes(store(scratch, some), 5) for some in codes]
            end = bin_sums.BinHolder(session, files, positions, REPLY_BYTES, "")
        filled = np.where(rows < matched, rows, -1) if session.initiating else rows
        return woe_matrix.share(
            session,
            RowOrder.of(scratch, [filled]),
            end=end,
            tables=private(session, tables),
            own=private(session, np.empty((0, positions))),
            offered=layout,
            layout=layout,
            precision=woe_matrix.Precision.for_vif(positions),
        ).corner

    ours, theirs = protocol(share)
    columns = np.take_along_axis(entries, codes[:, :matched], 1)
    errors = ours.opened_with(theirs._residues) - columns @ columns.T
    assert np.abs(errors).max() < woe_matrix.VIF_ERROR
