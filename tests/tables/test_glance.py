"""However few rows are looked at first, a column is judged as if all had been."""

import pytest
from reading import load

from fedscreen.tables import glance

STARTS = [["1", "20", None], ["1.5", "NA"], ["1,5", "7"], ["1.234", "3"], [None], ["a", "1"]]
ENDS = [None, "9", "2.5", "2.345", "2,5", "1_0", " NA ", "nan", "-inf", "007", "x", " 5", "1e16"]


@pytest.mark.parametrize("few_rows", [0, 100])
def test_a_late_cell_counts_as_an_early_one(few_rows, monkeypatch):
    columns = [[*(start * 20)[:20], end] for start in STARTS for end in ENDS]
    table = {f"x{index}": cells for index, cells in enumerate(columns)}
    source = load(table, text=list(table))[0].source
    whole = glance.glances(source, range(len(columns)))
    monkeypatch.setattr(glance, "_FIRST_ROWS", 10)
    monkeypatch.setattr(glance, "FEW_ROWS", few_rows)
    for index, found in glance.glances(source, range(len(columns))).items():
        if whole[index].has_words:
            assert found.has_words
        else:
            assert repr(found) == repr(whole[index])
