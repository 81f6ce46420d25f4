"""One sheet of a workbook as comma-separated text, so that it is read like any other file."""

import csv
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from fedscreen.model.errors import InputError
from fedscreen.tables.source import find_name


def to_text(path: Path, sheet: str | None, target: Path) -> str:
    """Write the sheet with one line for each of its rows, and return its name."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            if sheet is None:
                names = [name for name in names if book.get_sheet_by_name(name).start] or names
            index = find_name(names, sheet) if sheet else 0 if len(names) == 1 else None
            if index is None:
                listed = ", ".join(map(repr, names))
                raise InputError(f"{path.name} has the sheets {listed}. Choose one with --sheet.")
            rows = book.get_sheet_by_name(names[index]).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(
            f"{path.name} is not a readable workbook: {error}. Save it again."
        ) from None
    with target.open("w", encoding="utf-8", newline="") as out:
        csv.writer(out).writerows(map(_text, row) for row in rows)
    return names[index]


def _text(value: object) -> str:
    if isinstance(value, float | int) and not isinstance(value, bool) and value % 1 == 0:
        # A cell keeps 15 digits. Longer numbers get the spelling that marks an ID as damaged.
        return str(int(value)) if abs(value) < 1e15 else f"{value:.16E}"
    return " ".join(str(value).splitlines())
