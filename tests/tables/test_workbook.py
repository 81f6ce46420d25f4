import openpyxl
import pytest
import xlwt
from reading import HEADER, ROWS, features_of, read, workbook

from fedscreen.errors import InputError


def test_xlsx(tmp_path, clean):
    with_errors = [["#N/A" if cell is None else cell for cell in row] for row in ROWS]
    assert read(workbook(tmp_path / "a.xlsx", [["Loan book"], [], HEADER, *with_errors])) == clean
    shifted = [[None, *row] for row in [HEADER, *ROWS]]
    both = workbook(tmp_path / "b.xlsx", [["notes"]], shifted)
    assert read(both, sheet="part 1") == clean
    with pytest.raises(InputError, match=r"'Part 0', 'Part 1'.*--sheet"):
        read(both)


def test_xls(tmp_path, clean):
    book, day = xlwt.Workbook(), xlwt.easyxf(num_format_str="yyyy-mm-dd")
    sheet = book.add_sheet("data")
    for r, row in enumerate([HEADER, *ROWS]):
        for c, cell in enumerate(row):
            sheet.write(r, c, cell, *([day] if c == 1 else []))
    book.save(tmp_path / "a.xls")
    assert read(tmp_path / "a.xls") == clean


def test_a_workbook_keeps_tiny_numbers_and_refuses_long_numeric_ids(tmp_path):
    path = workbook(
        tmp_path / "a.xlsx", [["id", "x"], [123456789012345, 1.23456789e-12], [1234567890123456, 2]]
    )
    assert read(path, id=None, time=None, columns="x")["x"] == [1.23456789e-12, 2]
    with pytest.raises(InputError, match=r"line 3.*spreadsheet"):
        read(path, time=None)


def test_merged_cells_and_a_note_beside_the_table(tmp_path):
    rows = [
        ["Loan book"],
        ["region", "x", None, "odds", 50],
        *(["north", n % 7] for n in range(90)),
    ]
    book = openpyxl.load_workbook(path := workbook(tmp_path / "a.xlsx", rows))
    for cells in ("A1:B1", "A3:A47", "A48:A92"):
        book["Part 0"].merge_cells(cells)
    book.save(path)
    assert features_of(path) == {"region": ["north"] * 90, "x": [n % 7 for n in range(90)]}


def test_a_note_right_beside_a_table_and_a_sparse_column_apart_from_it(tmp_path):
    rows = [["a", "b", None, None, "sparse"], *([n % 3, 1, None, None, n % 2] for n in range(30))]
    rows += [[n % 3, 1] for n in range(60)]
    rows[4][2] = "check this"
    found = features_of(workbook(tmp_path / "a.xlsx", rows))
    assert (list(found), found["sparse"]) == (["a", "b", "sparse"], [0, 1] * 15 + [None] * 60)


def test_formulas_that_were_never_worked_out_are_named(tmp_path):
    rows = [["a", "twice"], *([n, f"=2*A{n + 2}"] for n in range(30))]
    path = workbook(tmp_path / "a.xlsx", rows)
    with pytest.raises(InputError, match="'twice' has formulas with no saved values"):
        features_of(path)
    assert features_of(path, exclude="twice") == {"a": [*range(30)]}
