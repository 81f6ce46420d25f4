import pytest
from dealing import compute, deal, private, value

from fedscreen.crypto import residues
from fedscreen.mpc.picking import Choice


@pytest.mark.parametrize("row", [0, 4])
def test_a_row_is_picked_from_two_tables(row):
    tables = [residues.join(residues.uniform(5, length)) // 4 for length in (7, 1)]

    def operation(arithmetic, *shares):
        choice = Choice(arithmetic, private(arithmetic.session, row), 5)
        return [choice.pick(table) for table in shares]

    picked = zip(*compute(operation, *map(deal, tables)), strict=True)
    assert list(map(value, picked)) == [table[row].tolist() for table in tables]
