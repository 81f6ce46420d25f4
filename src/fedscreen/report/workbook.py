"""report.xlsx: the verdict, then a sheet for each table."""

import io
from typing import Any

import xlsxwriter

from fedscreen.model.records import Screening, Stability
from fedscreen.model.settings import Language
from fedscreen.report import contents, verdict
from fedscreen.report.table import Rounded, Table
from fedscreen.report.words import localise, say

_NUMBER_FORMATS = {
    "text": "General",
    "count": "#,##0",
    "percent": "0.0%",
    "> ": '"> "#,##0',
    "0": "#,##0",
    "1": "0.0",
    "2": "0.00",
    "3": "0.000",
    "4": "0.0000",
}
_SHEET_ROWS = 1_048_575


def render(record: Screening | Stability, lang: Language) -> bytes:
    buffer = io.BytesIO()
    # In memory, since the library's temporary files would outlive a crash.
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        formats = {
            style: book.add_format({"num_format": code}) for style, code in _NUMBER_FORMATS.items()
        }
        formats["heading"] = book.add_format({"bold": True, "bg_color": "#E8EDF3", "bottom": 1})
        summary = book.add_worksheet(say("Verdict", lang))
        summary.set_column(0, 0, 100)
        for row, sentence in enumerate(verdict.sentences(record, lang)):
            _write_text(summary, row, 0, sentence, formats["text" if row else "heading"])
        for table in contents.of(record).values():
            _fill(book.add_worksheet(say(table.title, lang)), table, formats, lang)
    return buffer.getvalue()


def _fill(sheet: Any, table: Table, formats: dict[str, Any], lang: Language) -> None:
    for place, (column, heading) in enumerate(zip(table.fields, table.headings(lang), strict=True)):
        _write_text(sheet, 0, place, heading, formats["heading"])
        widest = len(heading.encode()) + 2
        for row, cells in enumerate(table.rows[:_SHEET_ROWS], 1):
            cell = localise(cells[place], lang)
            if isinstance(cell, str) and cell:
                _write_text(sheet, row, place, cell, formats["text"])
                widest = max(widest, len(cell.encode()))
            elif isinstance(cell, Rounded):
                sheet.write_number(row, place, cell, formats[cell.prefix or f"{cell.decimals}"])
            elif isinstance(cell, int | float):
                sheet.write_number(row, place, cell, formats[column.style])
        sheet.set_column(place, place, min(max(widest + 2, 10), 70))
    sheet.freeze_panes(1, 1)
    sheet.autofilter(0, 0, min(len(table.rows), _SHEET_ROWS), len(table.fields) - 1)


def _write_text(sheet: Any, row: int, place: int, text: str, style: Any) -> None:
    """Never with `write`, which makes formulas and links of some text."""
    if text.startswith("<r>"):  # which older XlsxWriters take for their own markup
        sheet.write_rich_string(row, place, text[0], text[1], text[2:], style)
    else:
        sheet.write_string(row, place, text, style)
