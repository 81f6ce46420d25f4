import pytest
from dealing import compute, deal, private, value

from fedscreen.crypto import residues
from fedscreen.mpc.picking import Choice, pick_run


@pytest.mark.parametrize("row", [0, 4])
def test_a_row_is_picked_from_two_tables(row):
    tables = [residues.join(residues.uniform(5, length)) // 4 for length in (7, 1)]

    def operation(arithmetic, *shares):
        choice = Choice(arithmetic, private(arithmetic.session, row), 5)
        return [choice.pick(table) for table in shares]

    picked = zip(*compute(operation, *map(deal, tables)), strict=True)
    assert list(map(value, picked)) == [table[row].tolist() for table in tables]


@pytest.mark.parametrize("first", [0, 2, 4])
def test_a_run_of_rows_is_picked(first):
    table = residues.join(residues.uniform(7, 2)) // 4

    def operation(arithmetic, shares):
        return pick_run(arithmetic, shares, private(arithmetic.session, first), 3)

    run = sorted(range(first, first + 3), key=lambda row: row % 3)
    assert value(compute(operation, deal(table))) == table[run].tolist()
