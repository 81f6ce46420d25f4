"""One sheet of a workbook as comma-separated text, so that it is read like any other file."""

import csv
import re
import zipfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook
from xlsxwriter.utility import xl_cell_to_rowcol

from fedscreen.errors import InputError
from fedscreen.results.notes import Note, note
from fedscreen.tables.source import find_name

_Cell = tuple[int, int]
# A column of side notes has at most so many cells, all within so many rows of the top.
_NOTE_CELLS = 10
_NOTE_ROWS = 50
# A formula with no value. One that gave empty text has the type "str".
_UNSAVED = re.compile(
    rb'<c r="([A-Z]+)(?![^>]*"str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)


def to_text(
    path: Path, title: str, sheet: str | None, target: Path
) -> tuple[list[Note], frozenset[int]]:
    """Write the sheet with a line for each row. Returns notes, and the columns that lack values."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            parsed = cache(book.get_sheet_by_name)
            if sheet is None:
                names = [name for name in names if parsed(name).start] or names
            index = find_name(names, sheet) if sheet else 0
            if index is None or (not sheet and len(names) != 1):
                listed = f"{title} has the sheets {', '.join(map(repr, names))}"
                raise InputError(f"{listed}. Choose one with --sheet.", flags=["--sheet"])
            found = parsed(names[index])
            rows = found.to_python(skip_empty_area=False)
            merged = found.merged_cell_ranges
    except CalamineError as error:
        raise InputError(f"{title} is not a readable workbook: {error}. Save it again.") from None
    if merged is None:
        raise InputError(f"The merged cells of {title} cannot be read. Save it as xlsx or CSV.")
    texts = [list(map(_text, row)) for row in rows]
    notes = [
        note("sheet", sheet=repr(names[index])),
        *_unmerge(texts, merged),
        *_drop_side_notes(texts),
    ]
    with target.open("w", encoding="utf-8", newline="") as out:
        csv.writer(out).writerows(texts)
    return notes, _unsaved_columns(path, book.sheet_names.index(names[index]))


def _unsaved_columns(path: Path, sheet: int) -> frozenset[int]:
    """Those with formulas that no spreadsheet has worked out. The library reads them as blanks."""
    member = f"xl/worksheets/sheet{sheet + 1}.xml"
    if not zipfile.is_zipfile(path) or not zipfile.Path(path, member).exists():
        return frozenset()
    cells = zipfile.Path(path, member).read_bytes()
    letters = set(_UNSAVED.findall(cells)) if b"</f>" in cells else ()
    return frozenset(xl_cell_to_rowcol(f"{column.decode()}1")[1] for column in letters)


def _unmerge(rows: list[list[str]], merged: Iterable[tuple[_Cell, _Cell]]) -> list[Note]:
    """A merged cell has its value in every cell that it covers, unless it is a title."""
    filled = 0
    for (top, left), (bottom, right) in merged:
        value = "".join(rows[top][left : left + 1]) if top < len(rows) else ""
        if value and not (right > left and sum(map(bool, rows[top])) == 1):
            filled += 1
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [value] * len(row[left : right + 1])
    return [note("merged-cells", count=f"{filled:,}")] if filled else []


def _drop_side_notes(rows: list[list[str]]) -> list[Note]:
    """Cut off the few cells that stand apart, to the right of the top of a long table."""
    filled = [[n for n, cell in enumerate(column) if cell] for column in zip(*rows, strict=True)]
    table_width = 0
    for index, lines in enumerate(filled, 1):
        if len(lines) > _NOTE_CELLS or max(lines, default=0) > _NOTE_ROWS:
            table_width = index
    gap = next((i for i in range(table_width, len(filled)) if not filled[i]), None)
    if gap is None or not table_width:
        return []
    for row in rows:
        del row[gap:]
    cells = sum(map(len, filled[gap:]))
    return [note("side-cells", column=gap, count=cells)] if cells else []


def _text(value: object) -> str:
    if type(value) is not float and type(value) is not int:
        return " ".join(str(value).splitlines())
    if value % 1:
        return repr(value)
    # A cell keeps 15 digits. Longer numbers get the spelling that marks an ID as damaged.
    return str(int(value)) if abs(value) < 1e15 else f"{value:.16E}"
